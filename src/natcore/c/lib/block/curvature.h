/* The costly part of the Hessian's trace, sum over units of 4 phi''(u) q, with its gradient.
 *
 * With G = W W' and p = V_h * y, q = p' G p. Only a unit's non-zero weights enter p, so a unit with
 * k of them costs k^2 for q and k n_filters for the gradient, which reaches its zero weights too.
 */
#pragma once
#include "outer_sum.h"
#include "pooling.h"

#define MOMENT_ROWS (8 * TILE_ROWS)

typedef struct {
    int n, d;                            /* filters, inputs */
    ptrdiff_t stride;                    /* of the matrices below that have n columns */
    real *filters, *filters_t, *weights; /* padded copies of W, W' and V */
    real *gram, *d_gram;                 /* d_gram is right on and below its diagonal */
    real *d_weights;
    real *sub_gram, *p, *z, *y_rows;
    /* Rows phi''_h y_j that wait to be multiplied by y', and their (h, j). */
    real *waiting, *moments;
    int n_waiting, unit_of[MOMENT_ROWS], filter_of[MOMENT_ROWS];
} curvature;

static void plan_curvature(curvature *c, const natcore_block *b, arena *memory) {
    int n = c->n = b->n_filters, d = c->d = b->n_inputs;
    c->stride = row_stride(n);
    c->filters = TAKE(memory, real, round_up(n, LANES) * row_stride(d));
    c->filters_t = TAKE(memory, real, round_up(d, LANES) * c->stride);
    c->weights = TAKE(memory, real, b->n_units * c->stride);
    c->d_weights = TAKE(memory, real, b->n_units * c->stride);
    c->gram = TAKE(memory, real, n * c->stride);
    c->d_gram = TAKE(memory, real, n * c->stride);
    c->sub_gram = TAKE(memory, real, (size_t)n * n);
    c->p = take_panel(memory, n), c->z = take_panel(memory, n), c->y_rows = take_rows(memory, n);
    c->waiting = take_panel(memory, MOMENT_ROWS);
    c->moments = TAKE(memory, real, MOMENT_ROWS * c->stride);
}

static void copy_padded(const real *from, int rows, int columns, real *to) {
    clear(to, rows * row_stride(columns));
    for (ptrdiff_t i = 0; i < rows; i++)
        memcpy(to + i * row_stride(columns), from + i * columns, columns * sizeof(real));
}

static void prepare_curvature(curvature *c, const natcore_block *b) {
    ptrdiff_t wide = row_stride(c->d);
    copy_padded(b->filters, c->n, c->d, c->filters);
    clear(c->filters + c->n * wide, (round_up(c->n, LANES) - c->n) * wide);
    copy_padded(b->pooling, b->n_units, c->n, c->weights);
    transpose(c->filters, wide, c->n, c->d, c->filters_t, c->stride);
    GEMM(c->n, c->n, c->d, c->filters, wide, 1, c->filters_t, c->stride, c->gram, c->stride);
    clear(c->d_gram, c->n * c->stride);
    clear(c->d_weights, b->n_units * c->stride);
}

/* Fold the waiting rows into d_gram and, unless only the lower triangle is wanted, d_weights. */
static void settle(curvature *c, int lower_only) {
    if (!c->n_waiting) return;
    const int columns = lower_only ? c->filter_of[c->n_waiting - 1] + 1 : c->n;
    const ptrdiff_t stride = c->stride;
    GEMM(c->n_waiting, columns, BLOCK, c->waiting, BLOCK, 1, c->y_rows, stride, c->moments, stride);
    for (int r = 0; r < c->n_waiting; r++) {
        int h = c->unit_of[r], j = c->filter_of[r];
        const real *v = c->weights + h * stride, *g = c->gram + j * stride;
        const real *moments = c->moments + r * stride, scale = 4 * v[j];
        real *d_v = c->d_weights + h * stride, *d_g = c->d_gram + j * stride;
        for (int i = 0; i < columns; i += LANES) {
            vec moment = scale * AT(moments + i);
            AT(d_g + i) += moment * AT(v + i);
            if (!lower_only) AT(d_v + i) += 2 * moment * AT(g + i);
        }
    }
    c->n_waiting = 0;
}

/* Find q for unit h. Unless dy is NULL, also add the gradients of 4 bend q, with bend held fixed.
 */
static void unit_curvature(curvature *c, const pooling *v, int h, const real *y,
                           const real bend[BLOCK], real q[BLOCK], real *dy) {
    const int *listed = v->filter + v->start[h], n_listed = v->start[h + 1] - v->start[h];
    /* A nearly full unit skips gathering its part of G, and gets its d_weights from z. */
    const int full = n_listed > 0.7 * c->n, k = full ? c->n : n_listed;
    const real *weights = c->weights + h * c->stride;
    real *p = c->p, *z = c->z;
    for (int a = 0; a < k; a++) {
        int i = full ? a : listed[a];
        real weight = weights[i];
        EACH_VECTOR (l) AT(LINE(p, a) + l) = weight * AT(LINE(y, i) + l);
        for (int b = 0; b < k && !full; b++)
            c->sub_gram[(ptrdiff_t)a * k + b] = c->gram[i * c->stride + listed[b]];
    }
    GEMM(k, BLOCK, k, full ? c->gram : c->sub_gram, full ? c->stride : k, 1, p, BLOCK, z, BLOCK);
    vec sum[BLOCK / LANES] = {0}, bends[BLOCK / LANES];
    for (int a = 0; a < k; a++)
        EACH_VECTOR (l) sum[l / LANES] += AT(LINE(p, a) + l) * AT(LINE(z, a) + l);
    EACH_VECTOR (l) AT(q + l) = sum[l / LANES], bends[l / LANES] = AT(bend + l);
    if (!dy) return;

    if (full) settle(c, 0);
    for (int a = 0; a < k; a++) {
        int i = full ? a : listed[a];
        real weight = 8 * weights[i], *row = LINE(c->waiting, c->n_waiting);
        vec own = splat(0);
        EACH_VECTOR (l) {
            vec bent = bends[l / LANES] * AT(LINE(y, i) + l), pooled = AT(LINE(z, a) + l);
            AT(LINE(dy, i) + l) += weight * bends[l / LANES] * pooled;
            AT(row + l) = bent;
            own += bent * pooled;
        }
        if (full) c->d_weights[h * c->stride + i] += 8 * sum_lanes(own);
        c->unit_of[c->n_waiting] = h, c->filter_of[c->n_waiting] = i;
        if (++c->n_waiting == (full ? 2 * TILE_ROWS : MOMENT_ROWS)) settle(c, full);
    }
    if (full) settle(c, 1);
}

/* Add what was gathered to flushed sums, taking d_gram back to the filters. */
static void finish_curvature(curvature *c, outer_sum *d_filters, outer_sum *d_pooling) {
    for (int j = 0; j < c->n; j++)
        for (int i = 0; i <= j; i++) {
            real both = 2 * c->d_gram[j * c->stride + i];
            c->d_gram[i * c->stride + j] = both, c->d_gram[j * c->stride + i] = both;
        }
    GEMM(c->n, c->d, c->n, c->d_gram, c->stride, 1, c->filters, row_stride(c->d), d_filters->total,
         row_stride(c->d), .add = 1);
    for (int h = 0; h < d_pooling->m; h++)
        for (int i = 0; i < c->n; i += LANES)
            AT(d_pooling->total + h * c->stride + i) += AT(c->d_weights + h * c->stride + i);
}
