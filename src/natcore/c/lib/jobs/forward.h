#pragma once
#include "../block/network.h"

typedef struct {
    const natcore_network *network;
    natcore_layer layer;
    natcore_samples x;
    real *out;
} forward_task;

typedef struct {
    upper_layers upper;
    real *rows, *x;
} forward_worker;

static void forward_plan(const void *task, void *worker, arena *memory) {
    const forward_task *t = task;
    forward_worker *w = worker;
    w->upper = plan_upper_layers(t->network, t->layer, memory);
    w->rows = take_rows(memory, t->network->layer1.n_inputs);
    w->x = take_panel(memory, t->network->layer1.n_inputs);
}

static void forward_prepare(const void *task, void *worker) {
    (void)task;
    prepare_upper_layers(&((forward_worker *)worker)->upper);
}

static void forward_work(const void *task, void *worker, int64_t block) {
    const forward_task *t = task;
    forward_worker *w = worker;
    const natcore_gain *first = &t->network->layer1;
    int count = read_rows(&t->x, block, first->n_inputs, w->rows), width = round_up(count, LANES);
    rows_to_panel(w->rows, first->n_inputs, w->x);
    apply_gain(first, w->x, width, w->upper.y1);
    write_panel(apply_upper_layers(&w->upper, width), w->upper.n_units, count, w->upper.rows,
                t->out + block * BLOCK * w->upper.n_units);
}

static int run_forward(const natcore_network *network, natcore_layer layer, const void *x,
                       int64_t n, void *out, int n_threads) {
    static const job steps = {sizeof(forward_worker), forward_plan, forward_prepare,
                              .work = forward_work};
    forward_task task = {network, layer, {x, .n = n}, out};
    return natcore_run(&steps, &task, count_blocks(n), n_threads);
}
