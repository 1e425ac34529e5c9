/* Feature maps the plain way: each window is copied out, and runs through the stack as a sample. */
#pragma once
#include "../block/windows.h"
#include "../stack/taper.h"

typedef struct {
    const natcore_stack *stack;
    window_grid grid;
    int piece_size;
} maps_task;

/* Windows wait until there are enough to fill a panel. */
typedef struct {
    executor exec;
    real *rows;
    int n_waiting;
    window_place waiting[BLOCK];
} window_worker;

static void window_plan(const void *task, void *worker, arena *memory) {
    const maps_task *t = task;
    window_worker *w = worker;
    plan_executor(&w->exec, t->stack, (executor_needs){0}, memory);
    w->rows = take_rows(memory, inputs_of(t->stack));
    w->n_waiting = 0;
}

static void respond_to_waiting(const maps_task *t, window_worker *w) {
    if (!w->n_waiting) return;
    const int n_inputs = inputs_of(t->stack);
    const piece part = piece_of(w->n_waiting, 0, BLOCK);
    real *outputs[BLOCK];
    for (int i = 0; i < part.count; i++) {
        read_window(&t->grid, w->waiting[i], w->rows + i * row_stride(n_inputs));
        outputs[i] = window_output(&t->grid, w->waiting[i]);
    }
    clear_spare_rows(part, n_inputs, w->rows);
    load_rows(&w->exec, part, w->rows);
    forward_pass(&w->exec);
    taper_outputs(&w->exec);
    for (int unit = 0; unit < outputs_of(t->stack); unit++) {
        const real *line = LINE(top(&w->exec)->value, unit);
        for (int i = 0; i < part.count; i++) outputs[i][unit * t->grid.sizes.unit_step] = line[i];
    }
    w->n_waiting = 0;
}

static void add_waiting(const maps_task *t, window_worker *w, window_place at) {
    w->waiting[w->n_waiting++] = at;
    if (w->n_waiting == BLOCK) respond_to_waiting(t, w);
}

static void window_work(const void *task, void *worker, int64_t item) {
    const maps_task *t = task;
    const piece part = piece_of(count_windows(&t->grid), item * t->piece_size, t->piece_size);
    for (int i = 0; i < part.count; i++)
        add_waiting(t, worker, window_numbered(&t->grid, part.first + i));
    respond_to_waiting(t, worker);
}

static int run_each_window(maps_task task, int n_threads) {
    static const job steps = {.worker_size = sizeof(window_worker),
                              .plan = window_plan,
                              .prepare = prepare_executor,
                              .work = window_work};
    const int64_t n = count_windows(&task.grid);
    task.piece_size = choose_piece_size(n, TILE_VECTORS * LANES, n_threads);
    return natcore_run(&steps, &task, count_parts(n, task.piece_size), n_threads);
}
