/* A window and its blur, over whole maps. An item is a row of the map that is written. */
#pragma once
#include "../block/image_map.h"

enum { BLUR_VECTORS = 6 }; /* of features, summed at once */

typedef struct {
    const real *taps; /* [side][side] */
    window_layout windows;
    const image_map *below, *above;
} blur_task;

/* The places of one window that lie within the map, and their taps. */
typedef struct {
    const real **places;
    real *taps;
    int count;
} blur_worker;

static void blur_plan(const void *task, void *worker, arena *memory) {
    const int side = ((const blur_task *)task)->windows.side;
    blur_worker *w = worker;
    w->places = TAKE(memory, const real *, (side * side));
    w->taps = TAKE(memory, real, side * side);
}

static void list_places(const blur_task *t, int64_t row_above, int column_above, blur_worker *w) {
    const window_layout *l = &t->windows;
    const int64_t first_row = row_above / l->n_down * t->below->height;
    const int top = row_above % l->n_down * l->stride - l->margin;
    const int left = column_above * l->stride - l->margin;
    int count = 0;
    for (int r = 0; r < l->side; r++) {
        const int row = locate(l, top + r, t->below->height);
        if (row == OUTSIDE) continue;
        const real *values = map_row(t->below, first_row + row);
        for (int c = 0; c < l->side; c++) {
            const int column = locate(l, left + c, t->below->width);
            if (column == OUTSIDE) continue;
            w->places[count] = values + (ptrdiff_t)column * t->below->n_features;
            w->taps[count++] = t->taps[r * l->side + c];
        }
    }
    w->count = count;
}

/* A last vector may run into the next place, which is written later. */
INLINE void sum_listed(const blur_worker *w, int feature, const int n_vectors, real *out) {
    vec sums[BLUR_VECTORS] = {0};
    for (int k = 0; k < w->count; k++) {
        const real *from = w->places[k] + feature;
        UNROLL for (int j = 0; j < n_vectors; j++) sums[j] += w->taps[k] * AT(from + j * LANES);
    }
    UNROLL for (int j = 0; j < n_vectors; j++) AT(out + feature + j * LANES) = sums[j];
}

static void blur_row(const void *task, void *worker, int64_t row) {
    const blur_task *t = task;
    const int n = t->below->n_features;
    for (int column = 0; column < t->windows.n_across; column++) {
        real *out = map_row(t->above, row) + (ptrdiff_t)column * n;
        list_places(t, row, column, worker);
        int f = 0;
        for (; f + BLUR_VECTORS * LANES <= n; f += BLUR_VECTORS * LANES)
            sum_listed(worker, f, BLUR_VECTORS, out);
        for (; f < n; f += LANES) sum_listed(worker, f, 1, out);
    }
}

/* Add a row of the grad above, through one row of taps, to a row of the grad below. */
static void spread_along(const blur_task *t, const real *taps, const real *above, real *below) {
    const window_layout *l = &t->windows;
    const ptrdiff_t n = t->below->n_features;
    for (int place = 0; place < l->n_across; place++)
        for (int c = 0; c < l->side; c++) {
            const int column = locate(l, place * l->stride - l->margin + c, t->below->width);
            if (column == OUTSIDE) continue;
            const real tap = taps[c];
            for (int f = 0; f < n; f++) below[column * n + f] += tap * above[place * n + f];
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
                spread_along(t, t->taps + r * l->side, map_row(t->above, first_above + i), below);
}

static int blur_forward(blur_task task, int n_threads) {
    static const job steps = {
        .worker_size = sizeof(blur_worker), .plan = blur_plan, .work = blur_row};
    return natcore_run(&steps, &task, count_map_rows(task.above), n_threads);
}

static int blur_backward(blur_task task, int n_threads) {
    static const job steps = {.work = blur_row_backward};
    return natcore_run(&steps, &task, count_map_rows(task.below), n_threads);
}
