/* A dense matrix, or its transpose, applied to panels, optionally with bfloat16 products. */
#pragma once
#include "panel.h"

typedef struct {
    int n_out, n_in, transposed, paired;
    const real *matrix;
    real *matrix_pairs, *input_pairs;
} linear;

INLINE ptrdiff_t pair_stride(int n) { return round_up(n, 2 * LANES) / 2; }

/* `matrix` is [n_out][n_in], or [n_in][n_out] if transposed. */
static linear plan_linear(const real *matrix, int n_out, int n_in, int transposed, int paired,
                          arena *memory) {
    linear map = {n_out, n_in, transposed, paired, matrix, NULL, NULL};
    if (paired) {
        map.matrix_pairs = TAKE(memory, real, pair_stride(n_in) * round_up(n_out, LANES));
        map.input_pairs = take_panel(memory, (n_in + 1) / 2);
    }
    return map;
}

/* Pair each two rows of a dense matrix into one. */
static void pair_across(const real *from, int rows, int columns, real *to) {
    ptrdiff_t whole = columns / LANES * LANES, stride = round_up(columns, LANES);
    for (int r = 0; r < rows; r += 2, from += 2 * (ptrdiff_t)columns, to += stride) {
        int both = r + 1 < rows;
        for (int c = 0; c < whole; c += LANES)
            AT(to + c) = pair_up(AT(from + c), both ? (vec)AT(from + columns + c) : splat(0));
        if (whole == columns) continue;
        vec even = {0}, odd = {0};
        memcpy(&even, from + whole, (columns - whole) * sizeof(real));
        if (both) memcpy(&odd, from + columns + whole, (columns - whole) * sizeof(real));
        AT(to + whole) = pair_up(even, odd);
    }
}

static void prepare_linear(linear *map) {
    if (map->paired && map->transposed)
        pair_across(map->matrix, map->n_in, map->n_out, map->matrix_pairs);
    else if (map->paired)
        for (ptrdiff_t i = 0; i < map->n_out; i++)
            pair_along(map->matrix + i * map->n_in, map->n_in,
                       map->matrix_pairs + i * pair_stride(map->n_in));
}

/* The share of inputs [from, to) in the product. `from` is even, unless the range is empty. */
static void apply_linear_part(const linear *map, const real *in, int from, int to, real *out) {
    product p = {map->n_out,           BLOCK,          to - from, map->matrix,
                 .b = LINE(in, from),  .b_row = BLOCK, .c = out,  .c_row = BLOCK,
                 .paired = map->paired};
    ptrdiff_t stride = map->transposed ? map->n_out : map->n_in;
    if (map->paired) {
        pair_across(p.b, p.k, BLOCK, map->input_pairs);
        p.k = (p.k + 1) / 2, p.a = map->matrix_pairs, p.b = map->input_pairs, from /= 2;
        stride = map->transposed ? round_up(map->n_out, LANES) : pair_stride(map->n_in);
    }
    p.a_row = map->transposed ? 1 : stride;
    p.a_column = map->transposed ? stride : 1;
    p.a += from * p.a_column;
    gemm(&p);
}

static void apply_linear(const linear *map, const real *in, real *out) {
    apply_linear_part(map, in, 0, map->n_in, out);
}
