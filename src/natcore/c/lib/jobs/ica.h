#pragma once
#include "../block/gradient.h"
#include "../block/linear.h"
#include "../vector/functions.h"

/* The sums have the layout of an unpooled block's gradient, less its constant. */
typedef struct {
    natcore_block block;
    const natcore_samples *data;
    int paired;
    real *out;
} ica_task;

typedef struct {
    gradient_sums sums;
    linear filters;
    real *x_rows, *y_rows, *x, *y;
} ica_worker;

static void ica_plan(const void *task, void *worker, arena *memory) {
    const ica_task *t = task;
    ica_worker *w = worker;
    int n = t->block.n_filters, d = t->block.n_inputs;
    w->sums = plan_gradient(&t->block, t->paired, memory);
    w->filters = plan_linear(t->block.filters, n, d, 0, t->paired, memory);
    w->x_rows = take_rows(memory, d), w->x = take_panel(memory, d);
    w->y_rows = take_rows(memory, n), w->y = take_panel(memory, n);
}

static void ica_prepare(const void *task, void *worker) {
    ica_worker *w = worker;
    prepare_linear(&w->filters);
    clear(w->sums.coefficients, ((const ica_task *)task)->block.n_filters);
}

static void ica_work(const void *task, void *worker, int64_t block) {
    const ica_task *t = task;
    ica_worker *w = worker;
    real present[BLOCK], *y = w->y;
    mark_present(read_rows(t->data, block, t->block.n_inputs, w->x_rows), present);
    rows_to_panel(w->x_rows, t->block.n_inputs, w->x);
    apply_linear(&w->filters, w->x, y);
    for (int i = 0; i < t->block.n_filters; i++) {
        vec slopes = {0};
        EACH_VECTOR (l) {
            vec g = AT(LINE(y, i) + l) = 1 - 2 / (1 + exponential(2 * AT(LINE(y, i) + l)));
            slopes += AT(present + l) * (1 - g * g);
        }
        add_coefficients(&w->sums, &t->block, i, &slopes);
    }
    panel_to_rows(y, t->block.n_filters, w->y_rows);
    add_outer(&w->sums.filters, w->y_rows, w->x_rows, present);
}

static void ica_finish(const void *task, void *worker) {
    finish_gradient(worker, &((const ica_task *)task)->block);
}

static void ica_merge(const void *task, void *const *workers, int n_workers, int rank) {
    const ica_task *t = task;
    merge_outer(workers, offsetof(gradient_sums, filters), n_workers, rank, 1, t->out);
    if (rank) return;
    real *slopes = t->out + (ptrdiff_t)t->block.n_filters * t->block.n_inputs;
    clear(slopes, t->block.n_filters);
    for (int w = 0; w < n_workers; w++)
        for (int i = 0; i < t->block.n_filters; i++)
            slopes[i] += ((const gradient_sums *)workers[w])->coefficients[i];
}

static int run_ica_sums(natcore_dtype dtype, const void *filters, int n_filters, int n_inputs,
                        const natcore_samples *data, int bfloat16, void *out, int n_threads) {
    static const job steps = {sizeof(ica_worker), ica_plan,   ica_prepare,
                              ica_work,           ica_finish, ica_merge};
    ica_task task = {{dtype, n_inputs, n_filters, n_filters, 1, .filters = filters},
                     data,
                     use_pairs(bfloat16),
                     out};
    return natcore_run(&steps, &task, count_blocks(data->n), n_threads);
}
