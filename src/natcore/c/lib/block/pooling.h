/* A pooling matrix applied to panels, through its non-zeros when it is sparse. */
#pragma once
#include "panel.h"

#define DENSE_SHARE 0.2 /* of weights that are not zero, past which the plain product is faster */

typedef struct {
    matrix weights; /* [unit][filter] */
    int is_dense;
    int is_uniform; /* all its weights are equal, as in a gain control that every unit shares */
    int *start, *filter; /* unit h pools filter[start[h]] to filter[start[h + 1] - 1] */
    real *weight;
} pooling;

static pooling plan_pooling(matrix weights, arena *memory) {
    const size_t most = (size_t)weights.n_rows * weights.n_columns + LANES;
    pooling v = {.weights = weights};
    v.start = TAKE(memory, int, weights.n_rows + 1);
    v.filter = TAKE(memory, int, most);
    v.weight = TAKE(memory, real, most);
    return v;
}

static int are_all_equal(matrix weights) {
    for (ptrdiff_t i = 1; i < (ptrdiff_t)weights.n_rows * weights.n_columns; i++)
        if (weights.values[i] != weights.values[0]) return 0;
    return 1;
}

static void prepare_pooling(pooling *v) {
    v->is_uniform = are_all_equal(v->weights);
    const int n_units = v->weights.n_rows;
    const int n_filters = v->weights.n_columns;
    int *filter = v->filter;
    real *weight = v->weight;
    int count = 0;
    for (int h = 0; h < n_units; h++) {
        const real *row = v->weights.values + (ptrdiff_t)h * n_filters;
        v->start[h] = count;
        int i = 0;
#if VECTOR_BITS == 512 && REAL_BITS == 32
        const signed_words lane = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
        for (; i + LANES <= n_filters; i += LANES) {
            __mmask16 used = _mm512_cmp_ps_mask(AT(row + i), splat(0), _CMP_NEQ_UQ);
            AT(weight + count) = _mm512_maskz_compress_ps(used, AT(row + i));
            AT(filter + count) = _mm512_maskz_compress_ps(used, (vec)(lane + i));
            count += __builtin_popcount(used);
        }
#endif
        for (; i < n_filters; i++) {
            filter[count] = i;
            weight[count] = row[i];
            count += row[i] != 0;
        }
    }
    v->start[n_units] = count;
    v->is_dense = count > DENSE_SHARE * n_units * n_filters;
}

static void pool_uniformly(matrix weights, const real *in, int width, real *out) {
    vec sum[BLOCK / LANES] = {0};
    for (int i = 0; i < weights.n_columns; i++)
        EACH_REGISTER (l, width) sum[l / LANES] += AT(LINE(in, i) + l);
    for (int h = 0; h < weights.n_rows; h++)
        EACH_REGISTER (l, width) AT(LINE(out, h) + l) = weights.values[0] * sum[l / LANES];
}

/* by_unit = V by_filter */
static void pool(const pooling *given, const real *by_filter, int width, real *by_unit) {
    const pooling v = *given;
    if (v.is_uniform) {
        pool_uniformly(v.weights, by_filter, width, by_unit);
        return;
    }
    if (v.is_dense) {
        gemm(panel_product(v.weights, by_filter, width, by_unit));
        return;
    }
    for (int h = 0; h < v.weights.n_rows; h++) {
        vec sum[BLOCK / LANES] = {0};
        for (int k = v.start[h]; k < v.start[h + 1]; k++) {
            const real *in = LINE(by_filter, v.filter[k]);
            const vec weight = splat(v.weight[k]);
            EACH_REGISTER (l, width) sum[l / LANES] += weight * AT(in + l);
        }
        EACH_REGISTER (l, width) AT(LINE(by_unit, h) + l) = sum[l / LANES];
    }
}

/* by_filter = V' by_unit */
static void pool_transposed(const pooling *given, const real *by_unit, int width, real *by_filter) {
    const pooling v = *given;
    if (v.is_uniform) {
        pool_uniformly(transposed(v.weights), by_unit, width, by_filter);
        return;
    }
    if (v.is_dense) {
        gemm(panel_product(transposed(v.weights), by_unit, width, by_filter));
        return;
    }
    clear(by_filter, (ptrdiff_t)v.weights.n_columns * BLOCK);
    for (int h = 0; h < v.weights.n_rows; h++) {
        const int end = v.start[h + 1];
        vec unit[BLOCK / LANES] = {0};
        EACH_REGISTER (l, width) unit[l / LANES] = AT(LINE(by_unit, h) + l);
        for (int k = v.start[h]; k < end; k++) {
            real *out = LINE(by_filter, v.filter[k]);
            const vec weight = splat(v.weight[k]);
            EACH_REGISTER (l, width) AT(out + l) += weight * unit[l / LANES];
        }
    }
}
