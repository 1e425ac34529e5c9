#pragma once
#include "../block/block.h"

typedef struct {
    const natcore_block *block;
    natcore_samples x, pull;
    real *t, *log_p, *score;
} evaluate_task;

typedef struct {
    block_state state;
    real *input_rows, *unit_rows, *pull;
} evaluate_worker;

static void evaluate_plan(const void *task, void *worker, arena *memory) {
    const natcore_block *b = ((const evaluate_task *)task)->block;
    evaluate_worker *w = worker;
    w->state = plan_block(b, 0, memory);
    w->input_rows = take_rows(memory, b->n_inputs);
    w->unit_rows = take_rows(memory, b->n_units);
    w->pull = take_panel(memory, b->n_units);
}

static void evaluate_prepare(const void *task, void *worker) {
    (void)task;
    prepare_block(&((evaluate_worker *)worker)->state);
}

static void evaluate_work(const void *task, void *worker, int64_t block) {
    const evaluate_task *t = task;
    evaluate_worker *w = worker;
    block_state *s = &w->state;
    int d = t->block->n_inputs, units = t->block->n_units;
    int count = read_rows(&t->x, block, d, w->input_rows);
    rows_to_panel(w->input_rows, d, s->x);
    activate(s);
    if (t->t) write_panel(s->t, units, count, w->unit_rows, t->t + block * BLOCK * units);
    if (!t->log_p && !t->score) return;
    real log_p[BLOCK];
    apply_phi(s, log_p);
    if (t->log_p) memcpy(t->log_p + block * BLOCK, log_p, count * sizeof(real));
    if (!t->score) return;
    if (t->pull.values) {
        read_rows(&t->pull, block, units, w->unit_rows);
        rows_to_panel(w->unit_rows, units, w->pull);
        EACH_ENTRY (i, units) AT(s->slope + i) += AT(w->pull + i);
    }
    pull_to_filters(s);
    pull_to_inputs(s);
    write_panel(s->x, d, count, w->input_rows, t->score + block * BLOCK * d);
}

static int run_evaluate(const natcore_block *block, const void *x, int64_t n, const void *pull,
                        void *t, void *log_p, void *score, int n_threads) {
    static const job steps = {sizeof(evaluate_worker), evaluate_plan, evaluate_prepare,
                              .work = evaluate_work};
    evaluate_task task = {block, {x, .n = n}, {pull, .n = n}, t, log_p, score};
    return natcore_run(&steps, &task, count_blocks(n), n_threads);
}
