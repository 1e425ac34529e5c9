/* A weighted mean of log p, with its gradient: the shortest objective, and a pattern for new ones.
 */
#pragma once
#include "../stack/objective.h"

typedef struct {
    objective_task base;
    const double *weights;
} mean_task;

static void mean_plan(const void *task, void *worker, arena *memory) {
    plan_objective(task, worker, (executor_needs){0}, memory);
}

static void mean_work(const void *task, void *worker, int64_t item) {
    const objective_task *t = task;
    const double *weights = ((const mean_task *)task)->weights;
    objective_worker *w = worker;
    const piece part = begin_data(t, w, item);
    residuals r;
    mark_present(part.count, r.exact);
    for (int i = 0; weights && i < part.count; i++) r.exact[i] = weights[part.first + i];
    copy(r.exact, BLOCK, r.thinned);
    find_log_p(&w->exec, part, w->rows);
    EACH_VECTOR (l, part.width) add_metric(w, 0, l, AT(r.exact + l) * AT(w->exec.log_p + l));
    if (t->gradient.is_wanted) {
        backward_pass(&w->exec);
        accumulate(&w->exec, &w->writer, &r);
    }
    end_piece(&w->writer);
}

static int run_mean_log_p(const natcore_stack *stack, const natcore_samples *data,
                          const double *weights, double *mean, void *gradient, int n_threads) {
    static const job steps = {.worker_size = sizeof(objective_worker),
                              .plan = mean_plan,
                              .prepare = prepare_executor,
                              .work = mean_work};
    const objective_sizes sizes = {
        .n_blocks = count_blocks(data->n), .n_products = 1, .divisor = data->n};
    mean_task task = {.weights = weights};
    double metrics[N_METRICS] = {0};
    init_objective(&task.base, stack, data, sizes, gradient);
    const int status = run_objective(steps, &task.base, metrics, n_threads);
    *mean = metrics[0] / sizes.divisor;
    return status;
}
