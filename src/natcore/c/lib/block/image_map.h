/* Features at every place of some images, and the windows through which a layer sees them. */
#pragma once
#include <stdlib.h>

#include "samples.h"

/* [image][row][column][feature]. Each row ends in a spare vector, so that the last numbers of a
 * window can be moved as a whole one. */
typedef struct {
    real *values;
    int64_t n_images;
    int height, width, n_features;
} image_map;

INLINE ptrdiff_t map_row_size(const image_map *m) { return (ptrdiff_t)m->width * m->n_features; }
INLINE ptrdiff_t map_row_step(const image_map *m) { return map_row_size(m) + LANES; }
INLINE int64_t count_map_rows(const image_map *m) { return m->n_images * m->height; }

/* Rows are counted on through all the images. */
INLINE real *map_row(const image_map *m, int64_t row) { return m->values + row * map_row_step(m); }

static image_map take_map(image_map like, arena *memory) {
    like.values = TAKE(memory, real, count_map_rows(&like) * map_row_step(&like));
    return like;
}

static void clear_map_row(const void *task, void *worker, int64_t row) {
    (void)worker;
    clear(map_row(task, row), map_row_step(task));
}

static int clear_map(const image_map *m, int n_threads) {
    static const job steps = {.work = clear_map_row};
    return natcore_run(&steps, m, count_map_rows(m), n_threads);
}

static void fill_map(const real *dense, const image_map *m) {
    for (int64_t row = 0; row < count_map_rows(m); row++)
        copy(dense + row * map_row_size(m), map_row_size(m), map_row(m, row));
}

/* Copy the map into a dense array, or add it to what that holds. */
static void read_map(const image_map *m, int adds, real *dense) {
    for (int64_t row = 0; row < count_map_rows(m); row++, dense += map_row_size(m)) {
        const real *values = map_row(m, row);
        if (adds)
            for (ptrdiff_t i = 0; i < map_row_size(m); i++) dense[i] += values[i];
        else
            copy(values, map_row_size(m), dense);
    }
}

/* Places are numbered in reading order, on through all the images. */
INLINE void move_places(const image_map *m, piece part, real *rows, const int outwards) {
    const int n = m->n_features;
    int column = part.first % m->width;
    real *place = map_row(m, part.first / m->width) + (ptrdiff_t)column * n;
    for (int i = 0; i < part.count; i++, rows += row_stride(n)) {
        for (int f = 0; f < n; f += LANES) {
            if (outwards)
                store_lanes(AT(rows + f), n - f, place + f);
            else
                AT(rows + f) = AT(place + f);
        }
        place += n;
        if (++column < m->width) continue;
        column = 0;
        place += map_row_step(m) - map_row_size(m);
    }
}

static void put_places(real *rows, piece part, const image_map *m) {
    move_places(m, part, rows, 1);
}

static void get_places(const image_map *m, piece part, real *rows) {
    move_places(m, part, rows, 0);
    clear_spare_rows(part, m->n_features, rows);
}

/* Where windows lie. The first starts `margin` places before the map's corner. */
typedef struct {
    int side, stride, margin;
    int is_mirrored; /* beyond the edges; if not, the map is zero there */
    int n_down, n_across;
    int n_values; /* in a window's vector, which may have one more than it covers */
} window_layout;

enum { OUTSIDE = -1 };

INLINE int locate(const window_layout *l, int index, int length) {
    if (index >= 0 && index < length) return index;
    if (!l->is_mirrored) return OUTSIDE;
    const int period = MAX(1, 2 * (length - 1));
    const int wrapped = abs(index) % period;
    return MIN(wrapped, period - wrapped);
}

/* Inwards, up to a vector more is written. Outwards, zeros are added that far. */
INLINE void move_run(real *in_map, real *in_window, int n, int outwards) {
    if (!outwards) {
        for (int i = 0; i < n; i += LANES) AT(in_window + i) = AT(in_map + i);
        return;
    }
    int i = 0;
    for (; i + LANES <= n; i += LANES) AT(in_map + i) += AT(in_window + i);
    if (i == n) return;
    vec lane;
    UNROLL for (int k = 0; k < LANES; k++) lane[k] = k;
    AT(in_map + i) += CHOOSE(lane < (real)(n - i), (vec)AT(in_window + i), splat(0));
}

INLINE void move_window(const window_layout *l, const image_map *m, int64_t place, real *window,
                        int outwards) {
    const int n = m->n_features;
    const int64_t window_row = place / l->n_across;
    const int64_t first_row = window_row / l->n_down * m->height;
    const int top = window_row % l->n_down * l->stride - l->margin;
    const int left = place % l->n_across * l->stride - l->margin;
    const int is_within = left >= 0 && left + l->side <= m->width;
    if (is_within && top >= 0 && top + l->side <= m->height) { /* as nearly all are */
        real *corner = map_row(m, first_row + top) + (ptrdiff_t)left * n;
        const ptrdiff_t row_step = map_row_step(m);
        const int side = l->side;
        for (int r = 0; r < side; r++)
            move_run(corner + r * row_step, window + r * side * n, side * n, outwards);
        return;
    }
    const int places_per_run = is_within ? l->side : 1;
    for (int r = 0; r < l->side; r++) {
        const int row = locate(l, top + r, m->height);
        for (int c = 0; c < l->side; c += places_per_run) {
            const int column = locate(l, left + c, m->width);
            real *run = window + (r * l->side + c) * n;
            if (row != OUTSIDE && column != OUTSIDE)
                move_run(map_row(m, first_row + row) + (ptrdiff_t)column * n, run,
                         places_per_run * n, outwards);
            else if (!outwards)
                clear(run, places_per_run * n);
        }
    }
}

/* Copy windows into rows. Each ends in `last`, if its vector has room for that. */
static void gather_windows(const window_layout *l, const image_map *m, piece part, real last,
                           real *rows) {
    const int n_covered = l->side * l->side * m->n_features;
    for (int i = 0; i < part.count; i++) {
        real *window = rows + i * row_stride(l->n_values);
        move_window(l, m, part.first + i, window, 0);
        AT(window + n_covered) = splat(0);
        if (l->n_values > n_covered) window[n_covered] = last;
    }
    clear_spare_rows(part, l->n_values, rows);
}

static void add_windows(const window_layout *l, const image_map *m, piece part, real *rows) {
    for (int i = 0; i < part.count; i++)
        move_window(l, m, part.first + i, rows + i * row_stride(l->n_values), 1);
}
