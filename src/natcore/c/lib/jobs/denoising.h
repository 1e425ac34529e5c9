/* Denoising score matching. With the error, score less target, held fixed, the loss's gradient is
 * that of error . score, which one tangent pass gives. */
#pragma once
#include "../block/jitter.h"
#include "../stack/objective.h"

typedef struct {
    objective_worker base;
    real *copy_rows, *target_rows;
} denoising_worker;

static void denoising_plan(const void *task, void *worker, arena *memory) {
    const objective_task *t = task;
    denoising_worker *w = worker;
    plan_objective(t, &w->base, (executor_needs){.score = 1, .tangents = 1}, memory);
    w->copy_rows = take_rows(memory, inputs_of(t->stack));
    w->target_rows = take_rows(memory, inputs_of(t->stack));
}

/* Add up the loss. The input's tangent arrives as the target, and leaves as the weighted error. */
static void find_error(objective_worker *w, const copy_geometry *geometry) {
    const buffers in = *bottom(&w->exec);
    const int n = w->exec.layers[0].n_inputs;
    EACH_VECTOR (l, w->exec.width) {
        const vec weight = AT(geometry->weight + l);
        const vec outwards = inner_products(in.value, in.grad, n, l);
        const vec radial_share = outwards * AT(geometry->inverse_square + l);
        vec squares = AT(geometry->hidden_squares + l) - radial_share * outwards;
        for (ptrdiff_t i = l; i < (ptrdiff_t)n * BLOCK; i += BLOCK) {
            const vec error = AT(in.grad + i) - AT(in.tangent + i);
            squares += error * error;
            AT(in.tangent + i) = weight * (error - radial_share * AT(in.value + i));
        }
        add_metric(w, 0, l, weight * squares / 2);
    }
}

static void denoising_work(const void *task, void *worker, int64_t item) {
    const objective_task *t = task;
    const natcore_jitter *jitter = ((const jitter_task *)task)->jitter;
    const denoising_worker *own = worker;
    objective_worker *w = worker;
    const int n = inputs_of(t->stack);
    const piece part = begin_data(t, w, item);
    for (int draw = 0; draw < jitter->n_draws; draw++) {
        copy_geometry geometry;
        jitter_rows(jitter, part, draw, n, w->rows, own->copy_rows, own->target_rows, &geometry);
        load_rows(&w->exec, part, own->copy_rows);
        find_score(&w->exec);
        rows_to_panel(own->target_rows, n, part.width, bottom(&w->exec)->tangent);
        find_error(w, &geometry);
        accumulate_along_tangent(&w->exec, &w->writer);
    }
    end_piece(&w->writer);
}

static int run_denoising(const natcore_stack *stack, const natcore_samples *data,
                         const natcore_jitter *jitter, double *loss, void *gradient,
                         int n_threads) {
    static const job steps = {.worker_size = sizeof(denoising_worker),
                              .plan = denoising_plan,
                              .prepare = prepare_executor,
                              .work = denoising_work};
    const objective_sizes sizes = {.n_blocks = count_blocks(data->n),
                                   .n_products = PRODUCTS_PER_TANGENT * jitter->n_draws,
                                   .divisor = (double)data->n * jitter->n_draws,
                                   .int8 = jitter->int8,
                                   .uses = {.backward = 1}};
    jitter_task task;
    double metrics[N_METRICS] = {0};
    task.jitter = jitter;
    init_objective(&task.base, stack, data, sizes, gradient);
    const int status = run_objective(steps, &task.base, metrics, n_threads);
    *loss = metrics[0] / sizes.divisor;
    return status;
}
