/* A stack's outputs, log p and score. */
#pragma once
#include "../stack/taper.h"

typedef struct {
    const natcore_stack *stack;
    natcore_samples x, grad_output;
    real *out, *log_p, *score;
    int piece_size;
} evaluate_task;

typedef struct {
    executor exec;
    real *rows;
} evaluate_worker;

static void evaluate_plan(const void *task, void *worker, arena *memory) {
    const evaluate_task *t = task;
    evaluate_worker *w = worker;
    const executor_needs needs = {.terms = t->log_p || t->score, .score = t->score != NULL};
    plan_executor(&w->exec, t->stack, needs, memory);
    w->rows = take_rows(memory, MAX(inputs_of(t->stack), outputs_of(t->stack)));
}

static void write_density(const evaluate_task *t, executor *exec, piece part, real *rows) {
    const int n_outputs = outputs_of(t->stack);
    sum_terms(exec);
    if (t->log_p) copy(exec->log_p, part.count, t->log_p + part.first);
    if (!t->score) return;

    if (t->grad_output.values) {
        read_rows(&t->grad_output, part, n_outputs, rows);
        rows_to_panel(rows, n_outputs, part.width, top(exec)->grad);
        backward_through_taper(exec);
    } else {
        backward_pass(exec);
    }
    write_panel(bottom(exec)->grad, part, inputs_of(t->stack), rows, t->score);
}

static void evaluate_work(const void *task, void *worker, int64_t item) {
    const evaluate_task *t = task;
    executor *exec = &((evaluate_worker *)worker)->exec;
    real *rows = ((evaluate_worker *)worker)->rows;
    const piece part = piece_of(t->x.n, item * t->piece_size, t->piece_size);
    read_rows(&t->x, part, inputs_of(t->stack), rows);
    load_rows(exec, part, rows);
    forward_pass(exec);
    if (t->log_p || t->score) write_density(t, exec, part, rows);
    if (!t->out) return;

    taper_outputs(exec);
    write_panel(top(exec)->value, part, outputs_of(t->stack), rows, t->out);
}

static int run_evaluate(const natcore_stack *stack, const void *x, int64_t n,
                        const void *grad_output, void *out, void *log_p, void *score,
                        int n_threads) {
    static const job steps = {.worker_size = sizeof(evaluate_worker),
                              .plan = evaluate_plan,
                              .prepare = prepare_executor,
                              .work = evaluate_work};
    const evaluate_task task = {
        .stack = stack,
        .x = {.values = x, .n = n},
        .grad_output = {.values = grad_output, .n = n},
        .out = out,
        .log_p = log_p,
        .score = score,
        .piece_size = choose_piece_size(n, TILE_VECTORS * LANES, n_threads)};
    return natcore_run(&steps, &task, count_parts(n, task.piece_size), n_threads);
}
