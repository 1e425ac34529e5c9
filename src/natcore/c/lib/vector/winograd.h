/* Winograd's transforms for a tile of 4 x 4 outputs (Lavin and Gray, 2016). In the transformed
 * form, a correlation is one product for each entry of the tile: 36 in place of 144 for 3 x 3 taps,
 * and 25 in place of 64 for 2 x 2. The lanes of a vector are channels.
 *
 * The matrices evaluate polynomials at 0, 1, -1, 2, -2 if there are three taps, and infinity. */
#pragma once
#include "simd.h"

enum { TILE_OUTPUTS = 4, MOST_TAPS = 3, MOST_TILE_INPUTS = TILE_OUTPUTS + MOST_TAPS - 1 };
enum { POINT_ONE = 1 }; /* the entry that a tile of outputs adds up in, along each axis */

typedef vec vector_tile[MOST_TILE_INPUTS][MOST_TILE_INPUTS];
typedef double small_matrix[MOST_TILE_INPUTS][MOST_TILE_INPUTS];

/* Each has a row for each point. */
typedef struct {
    small_matrix inputs, taps, outputs;
} winograd_matrices;

/* clang-format off */
static const winograd_matrices for_two_taps = {
    .inputs = {{2, -1, -2,  1, 0},
               {0, -2, -1,  1, 0},
               {0,  2, -3,  1, 0},
               {0, -1,  0,  1, 0},
               {0,  2, -1, -2, 1}},
    .taps = {{1. / 2, 0}, {-1. / 2, -1. / 2}, {-1. / 6, 1. / 6}, {1. / 6, 1. / 3}, {0, 1}},
    .outputs = {{1, 0, 0, 0}, {1, 1, 1, 1}, {1, -1, 1, -1}, {1, 2, 4, 8}, {0, 0, 0, 1}}};

static const winograd_matrices for_three_taps = {
    .inputs = {{4,  0, -5,  0, 1, 0},
               {0, -4, -4,  1, 1, 0},
               {0,  4, -4, -1, 1, 0},
               {0, -2, -1,  2, 1, 0},
               {0,  2, -1, -2, 1, 0},
               {0,  4,  0, -5, 0, 1}},
    .taps = {{1. / 4, 0, 0}, {-1. / 6, -1. / 6, -1. / 6}, {-1. / 6, 1. / 6, -1. / 6},
             {1. / 24, 1. / 12, 1. / 6}, {1. / 24, -1. / 12, 1. / 6}, {0, 0, 1}},
    .outputs = {{1, 0, 0, 0}, {1, 1, 1, 1}, {1, -1, 1, -1}, {1, 2, 4, 8}, {1, -2, 4, -8},
                {0, 0, 0, 1}}};
/* clang-format on */

INLINE int count_points(int n_taps) { return TILE_OUTPUTS + n_taps - 1; }

/* Row `row` of m, or of its transpose, times n vectors that lie `step` apart. The matrix is known
 * when this is compiled, so its zeros cost nothing. */
INLINE vec combine(const small_matrix m, const int is_transposed, const int row, const vec *x,
                   const int step, const int n) {
    vec sum = splat(-0.0);
    UNROLL for (int k = 0; k < n; k++) {
        const real factor = is_transposed ? m[k][row] : m[row][k];
        if (factor != 0) sum += factor * x[k * step];
    }
    return sum;
}

/* tile = m tile m', from a side of n_in to one of n_out. */
INLINE void transform_both_axes(const small_matrix m, const int is_transposed, const int n_in,
                                const int n_out, vector_tile tile) {
    vector_tile half;
    UNROLL for (int j = 0; j < n_in; j++) {
        UNROLL for (int i = 0; i < n_out; i++) half[i][j] =
            combine(m, is_transposed, i, (vec *)tile + j, MOST_TILE_INPUTS, n_in);
    }
    UNROLL for (int i = 0; i < n_out; i++) {
        UNROLL for (int j = 0; j < n_out; j++) tile[i][j] =
            combine(m, is_transposed, j, half[i], 1, n_in);
    }
}

static void inputs_to_points(int n_taps, vector_tile tile) {
    if (n_taps == 2)
        transform_both_axes(for_two_taps.inputs, 0, count_points(2), count_points(2), tile);
    else
        transform_both_axes(for_three_taps.inputs, 0, count_points(3), count_points(3), tile);
}

static void taps_to_points(int n_taps, vector_tile tile) {
    if (n_taps == 2)
        transform_both_axes(for_two_taps.taps, 0, 2, count_points(2), tile);
    else
        transform_both_axes(for_three_taps.taps, 0, 3, count_points(3), tile);
}

static void points_to_outputs(int n_taps, vector_tile tile) {
    if (n_taps == 2)
        transform_both_axes(for_two_taps.outputs, 1, count_points(2), TILE_OUTPUTS, tile);
    else
        transform_both_axes(for_three_taps.outputs, 1, count_points(3), TILE_OUTPUTS, tile);
}

/* The transposes of the last two, which a gradient passes through. */

static void output_grads_to_points(int n_taps, vector_tile tile) {
    if (n_taps == 2)
        transform_both_axes(for_two_taps.outputs, 0, TILE_OUTPUTS, count_points(2), tile);
    else
        transform_both_axes(for_three_taps.outputs, 0, TILE_OUTPUTS, count_points(3), tile);
}

static void points_to_tap_grads(int n_taps, vector_tile tile) {
    if (n_taps == 2)
        transform_both_axes(for_two_taps.taps, 1, count_points(2), 2, tile);
    else
        transform_both_axes(for_three_taps.taps, 1, count_points(3), 3, tile);
}
