/* A weighted mean of whole images' log p, with its gradient. The grads of all maps are found first,
 * as for the score. Each place then counts as a sample, with the weight of its image. */
#pragma once
#include "../stack/stage_sums.h"
#include "evaluate_images.h"

typedef struct {
    stage_task base;
    const double *weights; /* of the images, or NULL */
} mean_stage_task;

INLINE double weight_of(const double *weights, int64_t image) {
    return weights ? weights[image] : 1;
}

static void mean_stage_work(const void *task, void *worker, int64_t item) {
    const mean_stage_task *t = task;
    const conv_stage *s = t->base.stage;
    const int64_t places_per_image = s->n_places / s->below.value.n_images;
    stage_worker *w = worker;
    accumulator_writer *writer = &w->base.writer;
    begin_piece(writer, item);
    const piece part = piece_of(s->n_places, writer->first, writer->acc->piece_size);
    if (part.count) {
        residuals r;
        mark_present(part.count, r.exact);
        for (int i = 0; i < part.count; i++)
            r.exact[i] = weight_of(t->weights, (part.first + i) / places_per_image);
        copy(r.exact, BLOCK, r.thinned);
        find_grads(&t->base, w, part);
        sum_terms(&w->base.exec); /* a term's own gradient can need its values */
        if (s->filtered) gather_windows(&s->windows, &s->below.value, part, 1, w->base.rows);
        bottom(&w->base.exec)->rows = w->base.rows;
        accumulate(&w->base.exec, writer, &r);
    }
    end_piece(writer);
}

static int sum_weighted(const conv_network *t, const conv_stage *s, const double *weights,
                        gradient_space space, int n_threads) {
    if (works_on_maps(s)) {
        const gradient_factors factors = {
            .below = &s->below.value, .grad = &s[1].below.grad, .has_bias = 1, .weights = weights};
        return sum_over_maps(t, s, &factors, 1, space, n_threads);
    }
    mean_stage_task task = {.weights = weights};
    init_stage_sums(&task.base, t, s, (executor_needs){.terms = 1}, space.gradient);
    return sum_over_places(&task.base, mean_stage_work, space.spare, n_threads);
}

static int run_mean_log_p_images(const natcore_stack *stack, const natcore_images *images,
                                 const double *weights, double *log_p, void *gradient,
                                 int n_threads) {
    image_request r = {.log_p = log_p, .needs_grads = gradient != NULL};
    cut_at_windows(&r.network, stack, images);
    arena measure = {0};
    plan_request(&r, &measure);
    const size_t for_sums = measure_sums(&r.network, (executor_needs){0}, gradient);
    arena memory = {.base = natcore_borrow_shared(measure.used + for_sums)};
    if (!memory.base) return NATCORE_NO_MEMORY;
    plan_request(&r, &memory);

    const unsigned mode = natcore_enter_float_mode();
    int status = prepare_network(&r.network, n_threads);
    if (!status) status = run_request(&r, images->values, n_threads);
    const gradient_space space = {.gradient = gradient, .spare = memory};
    for (int i = 0; gradient && i < r.network.n_stages && !status; i++)
        status = sum_weighted(&r.network, &r.network.stages[i], weights, space, n_threads);
    natcore_leave_float_mode(mode);
    natcore_return_shared();
    if (!gradient) return status;

    double total_weight = 0;
    for (int64_t image = 0; image < images->n; image++) total_weight += weight_of(weights, image);
    *constant_in(stack, gradient) = total_weight / images->n;
    return status;
}
