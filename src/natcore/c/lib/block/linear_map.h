/* A dense matrix, or its transpose, applied to panels, optionally with bfloat16 products. */
#pragma once
#include "panel.h"

typedef struct {
    matrix weights;
    int paired;
    real *weight_pairs, *input_pairs;
} linear_map;

INLINE int count_pairs(int n) { return (n + 1) / 2; }
INLINE ptrdiff_t pair_stride(int n) { return round_up(n, 2 * LANES) / 2; }

static linear_map plan_linear_map(matrix weights, int paired, arena *memory) {
    linear_map map = {.weights = weights, .paired = paired};
    if (paired) {
        size_t size = pair_stride(weights.n_columns) * round_up(weights.n_rows, LANES);
        map.weight_pairs = TAKE(memory, real, size);
        map.input_pairs = take_panel(memory, count_pairs(weights.n_columns));
    }
    return map;
}

/* Pair each two rows of a matrix into one. */
static void pair_across(matrix from, real *to, ptrdiff_t to_step) {
    const int whole = from.n_columns / LANES * LANES;
    const int left_over = from.n_columns - whole;
    for (int row = 0; row < from.n_rows; row += 2) {
        const real *even = from.values + row * from.row_step;
        const real *odd = row + 1 < from.n_rows ? even + from.row_step : NULL;
        real *out = to + row / 2 * to_step;
        for (int c = 0; c < whole; c += LANES)
            AT(out + c) = pair_up(AT(even + c), odd ? (vec)AT(odd + c) : splat(0));
        if (!left_over) continue;
        vec last_even = splat(0);
        vec last_odd = splat(0);
        memcpy(&last_even, even + whole, left_over * sizeof(real));
        if (odd) memcpy(&last_odd, odd + whole, left_over * sizeof(real));
        AT(out + whole) = pair_up(last_even, last_odd);
    }
}

/* The weights with each two columns paired into one. They keep their order in memory. */
INLINE matrix paired_weights(const linear_map *map) {
    const matrix w = map->weights;
    const int n_pairs = count_pairs(w.n_columns);
    if (w.column_step == 1)
        return padded_matrix(map->weight_pairs, w.n_rows, n_pairs, pair_stride(w.n_columns));
    return transposed(
        padded_matrix(map->weight_pairs, n_pairs, w.n_rows, round_up(w.n_rows, LANES)));
}

static void prepare_linear_map(linear_map *map) {
    if (!map->paired) return;
    const matrix w = map->weights;
    const matrix pairs = paired_weights(map);
    if (w.column_step != 1) {
        pair_across(transposed(w), map->weight_pairs, pairs.column_step);
        return;
    }
    for (ptrdiff_t i = 0; i < w.n_rows; i++)
        pair_along(w.values + i * w.row_step, w.n_columns, map->weight_pairs + i * pairs.row_step);
}

/* The share of inputs [from, to) in the product. `from` is even, unless the range is empty. */
static void apply_linear_part(const linear_map *map, const real *in, int from, int to, int width,
                              real *out) {
    product p = panel_product(columns_of(map->weights, from, to), LINE(in, from), width, out);
    if (map->paired) {
        pair_across(padded_matrix(p.b, to - from, width, BLOCK), map->input_pairs, BLOCK);
        p.a = columns_of(paired_weights(map), from / 2, from / 2 + count_pairs(to - from));
        p.b = map->input_pairs;
        p.paired = 1;
    }
    gemm(p);
}

static void apply_linear_map(const linear_map *map, const real *in, int width, real *out) {
    apply_linear_part(map, in, 0, map->weights.n_columns, width, out);
}
