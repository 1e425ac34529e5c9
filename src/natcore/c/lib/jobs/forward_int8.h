/* Preparing samples for training in 8 bits: a stack's rough outputs, and their stored form. */
#pragma once
#include "../stack/executor.h"

typedef struct {
    const natcore_stack *stack;
    const natcore_sparse *preconditioner; /* or NULL */
    const natcore_samples *x;
    int8_weights int8;
    real *out;
} rough_task;

typedef struct {
    executor exec;
    real *rows, *raw;
    unsigned_factor stored;
} rough_worker;

INLINE int count_raw_values(const rough_task *t) {
    return t->preconditioner ? t->preconditioner->n_columns : inputs_of(t->stack);
}

static void rough_plan(const void *task, void *worker, arena *memory) {
    const rough_task *t = task;
    rough_worker *w = worker;
    plan_executor(&w->exec, t->stack, (executor_needs){.int8 = &t->int8}, memory);
    w->rows = take_rows(memory, MAX(count_raw_values(t), outputs_of(t->stack)));
    w->stored = take_int8_panel(memory, inputs_of(t->stack));
    w->raw = take_panel_if(t->preconditioner != NULL, memory, count_raw_values(t));
}

static void load_preconditioned(const rough_task *t, rough_worker *w, piece part) {
    const natcore_sparse *sparse = t->preconditioner;
    const pooling weights = {.weights = {.n_rows = sparse->n_rows},
                             .start = (int *)sparse->starts,
                             .filter = (int *)sparse->columns,
                             .weight = (real *)sparse->weights};
    read_rows(t->x, part, sparse->n_columns, w->rows);
    rows_to_panel(w->rows, sparse->n_columns, part.width, w->raw);
    set_piece(&w->exec, part);
    pool(&weights, w->raw, part.width, bottom(&w->exec)->value);
}

static void rough_work(const void *task, void *worker, int64_t block) {
    const rough_task *t = task;
    rough_worker *w = worker;
    const piece part = piece_of(t->x->n, block * BLOCK, BLOCK);
    if (t->preconditioner) {
        load_preconditioned(t, w, part);
    } else if (takes_stored(&w->exec, t->x)) {
        read_int8_panel(t->x, part, inputs_of(t->stack), w->rows, w->stored);
        load_stored(&w->exec, part, &w->stored, NULL);
    } else {
        read_rows(t->x, part, inputs_of(t->stack), w->rows);
        load_rows(&w->exec, part, w->rows);
    }
    forward_pass(&w->exec);
    write_panel(top(&w->exec)->value, part, outputs_of(t->stack), w->rows, t->out);
}

static int run_forward_int8(const natcore_stack *stack, const natcore_sparse *preconditioner,
                            const natcore_samples *x, void *out, int n_threads) {
    static const job steps = {.worker_size = sizeof(rough_worker),
                              .plan = rough_plan,
                              .prepare = prepare_executor,
                              .work = rough_work};
    const natcore_stack_layer *first = &stack->layers[0];
    rough_task task = {.stack = stack, .preconditioner = preconditioner, .x = x, .out = out};
    if (kind_of(first) == &gain_kind) task.int8 = list_gain_matrices(first);
    if (kind_of(first) == &linear_kind) task.int8 = list_filters(first, (filter_uses){0});

    arena measure = {0};
    plan_int8_weights(&task.int8, &measure);
    arena memory = {.base = natcore_borrow_shared(measure.used + 1)};
    if (!memory.base) return NATCORE_NO_MEMORY;
    plan_int8_weights(&task.int8, &memory);
    int status = round_weights(&task.int8, n_threads);
    if (!status) status = natcore_run(&steps, &task, count_blocks(x->n), n_threads);
    natcore_return_shared();
    return status;
}

typedef struct {
    natcore_samples x;
    int n_inputs;
    real *out;
} encode_task;

typedef struct {
    real *rows, *panel;
    unsigned_factor rounded;
} encode_worker;

static void encode_plan(const void *task, void *worker, arena *memory) {
    const int n_inputs = ((const encode_task *)task)->n_inputs;
    encode_worker *w = worker;
    w->rows = take_rows(memory, n_inputs);
    w->panel = take_panel(memory, n_inputs);
    w->rounded = take_int8_panel(memory, n_inputs);
}

static void encode_work(const void *task, void *worker, int64_t block) {
    const encode_task *t = task;
    const encode_worker *w = worker;
    const piece part = piece_of(t->x.n, block * BLOCK, BLOCK);
    read_rows(&t->x, part, t->n_inputs, w->rows);
    rows_to_panel(w->rows, t->n_inputs, part.width, w->panel);
    round_panel(w->panel, t->n_inputs, part.width, w->rounded);
    write_panel((real *)w->rounded.quads, part, count_stored_words(t->n_inputs), w->rows, t->out);
}

static int run_encode_int8(const float *x, int64_t n, int n_inputs, void *out, int n_threads) {
    static const job steps = {
        .worker_size = sizeof(encode_worker), .plan = encode_plan, .work = encode_work};
    const encode_task task = {.x = {.values = x, .n = n}, .n_inputs = n_inputs, .out = out};
    return natcore_run(&steps, &task, count_blocks(n), n_threads);
}
