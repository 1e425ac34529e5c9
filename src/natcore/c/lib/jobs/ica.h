/* FastICA's sums over samples. */
#pragma once
#include "../sums/rounds.h"

typedef struct {
    matrix filters;
    const natcore_samples *data;
    accumulator acc;
    int8_weights int8;
    int matrix_index, slope_line;
} ica_task;

typedef struct {
    accumulator_writer writer;
    unsigned_factor rounded;
    real *rows, *x, *y;
} ica_worker;

static void ica_plan(const void *task, void *worker, arena *memory) {
    const ica_task *t = task;
    ica_worker *w = worker;
    plan_writer(&w->writer, &t->acc, memory);
    w->rounded = take_int8_panel(memory, t->filters.n_columns);
    w->rows = take_rows(memory, t->filters.n_columns);
    w->x = take_panel(memory, t->filters.n_columns);
    w->y = take_panel(memory, t->filters.n_rows);
}

static void ica_plan_shared(void *task, arena *memory) {
    plan_int8_weights(&((ica_task *)task)->int8, memory);
}

static int ica_round_filters(void *task, int n_threads) {
    return round_weights(&((ica_task *)task)->int8, n_threads);
}

/* Fill in y, and the samples' rows. */
static void filter_samples(const ica_task *t, ica_worker *w, piece part) {
    const int n_inputs = t->filters.n_columns;
    const int is_int8 = t->int8.n_matrices > 0;
    const int stays_in_bytes = is_int8 && t->data->int8;
    if (stays_in_bytes) read_int8_panel(t->data, part, n_inputs, w->rows, w->rounded);
    read_rows(t->data, part, n_inputs, w->rows);
    if (!stays_in_bytes) rows_to_panel(w->rows, n_inputs, part.width, w->x);
    if (!is_int8) {
        gemm(panel_product(t->filters, w->x, part.width, w->y));
        return;
    }
    if (!stays_in_bytes) round_panel(w->x, n_inputs, part.width, w->rounded);
    multiply_int8(&t->int8.matrices[0], w->rounded, part.width, w->y);
}

static void ica_work(const void *task, void *worker, int64_t item) {
    const ica_task *t = task;
    ica_worker *w = worker;
    begin_piece(&w->writer, item);
    const piece part = piece_of(t->data->n, w->writer.first, t->acc.piece_size);
    real *y = w->y;
    real *slopes = LINE(w->writer.lines, t->slope_line);
    real present[BLOCK];
    mark_present(part.count, present);
    filter_samples(t, w, part);
    EACH_ENTRY (i, t->filters.n_rows, part.width) {
        vec tanh_y = 1 - 2 / (1 + exponential(2 * AT(y + i)));
        AT(y + i) = tanh_y;
        AT(slopes + i) = AT(present + i % BLOCK) * (1 - tanh_y * tanh_y);
    }
    write_outer_product(&w->writer, t->matrix_index, (factor){.panel = y},
                        (factor){.rows = w->rows}, present, part.width);
    end_piece(&w->writer);
}

static int run_ica_sums(natcore_dtype dtype, const void *filters, int n_filters, int n_inputs,
                        const natcore_samples *data, int int8, void *out, int n_threads) {
    (void)dtype;
    static const summing_job steps = {
        .pieces = {.worker_size = sizeof(ica_worker), .plan = ica_plan, .work = ica_work},
        .plan_shared = ica_plan_shared,
        .before = ica_round_filters};
    ica_task task = {.filters = dense_matrix(filters, n_filters, n_inputs), .data = data};
    real *slopes = (real *)out + (ptrdiff_t)n_filters * n_inputs;
    double metrics[N_METRICS];
    init_accumulator(&task.acc, count_blocks(data->n), 1, 1, int8);
    task.matrix_index = add_matrix(&task.acc, n_filters, n_inputs, out);
    task.int8 =
        (int8_weights){.n_matrices = use_int8(int8), .matrices = {{.weights = task.filters}}};
    task.slope_line = add_lines(&task.acc, n_filters, slopes);
    return sum_over_samples(&steps, &task, &task.acc, metrics, n_threads);
}
