/* Conditional NCE: telling each sample from noisy copies of itself. */
#pragma once
#include "../block/jitter.h"
#include "../stack/objective.h"

enum { CONDITIONAL_LOSS, CONDITIONAL_ERRORS };

typedef struct {
    objective_worker base;
    real *copy_rows;
} conditional_worker;

static void conditional_plan(const void *task, void *worker, arena *memory) {
    const objective_task *t = task;
    conditional_worker *w = worker;
    plan_objective(t, &w->base, (executor_needs){0}, memory);
    w->copy_rows = take_rows(memory, inputs_of(t->stack));
}

static void conditional_work(const void *task, void *worker, int64_t item) {
    const objective_task *t = task;
    const natcore_jitter *jitter = ((const jitter_task *)task)->jitter;
    objective_worker *w = worker;
    real *copy_rows = ((conditional_worker *)worker)->copy_rows;
    const piece part = begin_data(t, w, item);
    const uint64_t seed = mix_bits(jitter->noise.seed, jitter->noise.first);
    real present[BLOCK];
    real data_log_p[BLOCK];
    residuals of_data = {0};
    mark_present(part.count, present);
    find_log_p(&w->exec, part, w->rows);
    copy(w->exec.log_p, part.width, data_log_p);

    for (int draw = 0; draw < jitter->n_draws; draw++) {
        residuals of_copy = {0};
        jitter_rows(jitter, part, draw, inputs_of(t->stack), w->rows, copy_rows, NULL, NULL);
        find_log_p(&w->exec, part, copy_rows);
        EACH_VECTOR (l, part.width) {
            const vec here = AT(present + l);
            const vec excess = AT(w->exec.log_p + l) - AT(data_log_p + l);
            const logistic f = logistic_at(excess);
            add_metric(w, CONDITIONAL_LOSS, l, here * f.softplus);
            add_metric(w, CONDITIONAL_ERRORS, l, CHOOSE(excess < 0, splat(0), here));
            AT(of_copy.exact + l) = here * f.sigmoid;
            AT(of_data.exact + l) -= here * f.sigmoid;
        }
        if (!t->gradient.is_wanted) continue;
        const uint64_t first_draw = part.first * jitter->n_draws + draw;
        thin(&of_copy, part.count, jitter->thinning, seed, first_draw, jitter->n_draws);
        /* The data lose just what the copies gain, so that the two cancel where they are alike. */
        for (int i = 0; i < part.count; i++) of_data.thinned[i] -= of_copy.thinned[i];
        backward_pass(&w->exec);
        accumulate(&w->exec, &w->writer, &of_copy);
    }
    if (t->gradient.is_wanted) {
        find_log_p(&w->exec, part, w->rows);
        backward_pass(&w->exec);
        accumulate(&w->exec, &w->writer, &of_data);
    }
    end_piece(&w->writer);
}

static int run_conditional_nce(const natcore_stack *stack, const natcore_samples *data,
                               const natcore_jitter *jitter, double result[2], void *gradient,
                               int n_threads) {
    static const job steps = {.worker_size = sizeof(conditional_worker),
                              .plan = conditional_plan,
                              .prepare = prepare_executor,
                              .work = conditional_work};
    const double n_copies = (double)data->n * jitter->n_draws;
    const objective_sizes sizes = {.n_blocks = count_blocks(data->n),
                                   .n_products = jitter->n_draws + 1,
                                   .divisor = n_copies / 2,
                                   .int8 = jitter->int8};
    jitter_task task;
    double metrics[N_METRICS] = {0};
    task.jitter = jitter;
    init_objective(&task.base, stack, data, sizes, gradient);
    const int status = run_objective(steps, &task.base, metrics, n_threads);
    result[CONDITIONAL_LOSS] = metrics[CONDITIONAL_LOSS] / sizes.divisor;
    result[CONDITIONAL_ERRORS] = metrics[CONDITIONAL_ERRORS] / n_copies;
    return status;
}
