/* A weighted mean of whole images' log p, with its gradient. The grads of all maps are found first,
 * as for the score. Each place then counts as a sample, with the weight of its image. */
#pragma once
#include "match_images.h"

typedef struct {
    stage_task base;
    const double *weights; /* of the images, or NULL */
    real unused_constant;  /* a stage would count the constant once for each place */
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
        if (t->base.above) gather_windows(&s->windows, &s->below.value, part, 1, w->base.rows);
        bottom(&w->base.exec)->rows = w->base.rows;
        accumulate(&w->base.exec, writer, &r);
    }
    end_piece(writer);
}

static void init_mean_stage(mean_stage_task *task, const conv_network *t, const conv_stage *s,
                            real *gradient, arena *memory) {
    stack_gradient *own = &task->base.base.gradient;
    init_stage_sums(&task->base, t, s, (executor_needs){.terms = 1}, gradient);
    own->constant_line = add_lines(&own->acc, 1, &task->unused_constant);
    plan_accumulator(&own->acc, memory);
}

/* The most that the maps and any one stage's accumulator take. */
static size_t measure_mean(image_request *r, real *gradient) {
    arena measure = {0};
    plan_request(r, &measure);
    size_t most = measure.used;
    for (const conv_stage *s = r->network.stages; gradient && s <= top_stage(&r->network); s++) {
        mean_stage_task task;
        arena with_accumulator = measure;
        init_mean_stage(&task, &r->network, s, gradient, &with_accumulator);
        most = MAX(most, with_accumulator.used);
    }
    return most;
}

static int accumulate_stages(const conv_network *t, const double *weights, real *gradient,
                             arena spare, int n_threads) {
    const summing_job steps = {.pieces = stage_job(mean_stage_work)};
    int status = NATCORE_OK;
    for (const conv_stage *s = t->stages; s <= top_stage(t) && !status; s++) {
        mean_stage_task task = {.weights = weights};
        stack_gradient *own = &task.base.base.gradient;
        arena memory = spare;
        init_mean_stage(&task, t, s, gradient, &memory);
        if (find_first_learned(&task.base.layers, own) == s->n_layers) continue;
        status = run_rounds(&steps, &task, &own->acc, n_threads);
    }
    return status;
}

static int run_mean_log_p_images(const natcore_stack *stack, const natcore_images *images,
                                 const double *weights, double *log_p, void *gradient,
                                 int n_threads) {
    image_request r = {.log_p = log_p, .needs_grads = gradient != NULL};
    cut_at_windows(&r.network, stack, images);
    arena memory = {.base = natcore_borrow_shared(measure_mean(&r, gradient))};
    if (!memory.base) return NATCORE_NO_MEMORY;
    plan_request(&r, &memory);

    const unsigned mode = natcore_enter_float_mode();
    int status = run_request(&r, images->values, n_threads);
    if (gradient && !status)
        status = accumulate_stages(&r.network, weights, gradient, memory, n_threads);
    natcore_leave_float_mode(mode);
    natcore_return_shared();
    if (!gradient) return status;

    double total_weight = 0;
    for (int64_t image = 0; image < images->n; image++) total_weight += weight_of(weights, image);
    *constant_in(stack, gradient) = total_weight / images->n;
    return status;
}
