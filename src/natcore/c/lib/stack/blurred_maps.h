/* A window and its blur, over whole maps. An item is a row of the map that is written. */
#pragma once
#include "../block/image_map.h"

typedef struct {
    const real *taps; /* [side][side] */
    window_layout windows;
    const image_map *below, *above;
} blur_task;

/* to += tap * from, for one place's features. */
INLINE void add_place(real tap, const real *from, int n_features, real *to) {
    for (int f = 0; f < n_features; f++) to[f] += tap * from[f];
}

/* One row of taps, between a row of each map. */
INLINE void blur_along(const blur_task *t, const real *taps, real *below, real *above,
                       const int is_backward) {
    const window_layout *l = &t->windows;
    const ptrdiff_t n = t->below->n_features;
    for (int place = 0; place < l->n_across; place++)
        for (int c = 0; c < l->side; c++) {
            const int column = locate(l, place * l->stride - l->margin + c, t->below->width);
            if (column == OUTSIDE) continue;
            if (is_backward)
                add_place(taps[c], above + place * n, n, below + column * n);
            else
                add_place(taps[c], below + column * n, n, above + place * n);
        }
}

static void blur_row(const void *task, void *worker, int64_t row) {
    (void)worker;
    const blur_task *t = task;
    const window_layout *l = &t->windows;
    const int64_t first_below = row / l->n_down * t->below->height;
    const int top = row % l->n_down * l->stride - l->margin;
    real *above = map_row(t->above, row);
    clear(above, map_row_step(t->above));
    for (int r = 0; r < l->side; r++) {
        const int source = locate(l, top + r, t->below->height);
        if (source == OUTSIDE) continue;
        blur_along(t, t->taps + r * l->side, map_row(t->below, first_below + source), above, 0);
    }
}

static void blur_row_backward(const void *task, void *worker, int64_t row) {
    (void)worker;
    const blur_task *t = task;
    const window_layout *l = &t->windows;
    const int64_t first_above = row / t->below->height * l->n_down;
    const int own = row % t->below->height;
    real *below = map_row(t->below, row);
    clear(below, map_row_step(t->below));
    for (int i = 0; i < l->n_down; i++)
        for (int r = 0; r < l->side; r++)
            if (locate(l, i * l->stride - l->margin + r, t->below->height) == own)
                blur_along(t, t->taps + r * l->side, below, map_row(t->above, first_above + i), 1);
}

static int blur_forward(blur_task task, int n_threads) {
    static const job steps = {.work = blur_row};
    return natcore_run(&steps, &task, count_map_rows(task.above), n_threads);
}

static int blur_backward(blur_task task, int n_threads) {
    static const job steps = {.work = blur_row_backward};
    return natcore_run(&steps, &task, count_map_rows(task.below), n_threads);
}
