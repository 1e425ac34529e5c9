/* The pooling matrix applied to panels, through its non-zeros when it is sparse. */
#pragma once
#include "panel.h"

typedef struct {
    int n_units, n_filters, dense;
    const real *matrix;
    int *start, *filter; /* unit h pools filter[start[h]] to filter[start[h + 1] - 1] */
    real *weight;
} pooling;

static pooling plan_pooling(const real *matrix, int n_units, int n_filters, arena *memory) {
    pooling v = {n_units, n_filters, .matrix = matrix};
    v.start = TAKE(memory, int, n_units + 1);
    v.filter = TAKE(memory, int, (size_t)n_units *n_filters + LANES);
    v.weight = TAKE(memory, real, (size_t)n_units * n_filters + LANES);
    return v;
}

static void prepare_pooling(pooling *v) {
    int count = 0;
    for (int h = 0; h < v->n_units; h++) {
        const real *row = v->matrix + (ptrdiff_t)h * v->n_filters;
        v->start[h] = count;
        int i = 0;
#if VECTOR_BITS == 512 && REAL_BITS == 32
        const signed_words lane = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
        for (; i + LANES <= v->n_filters; i += LANES) {
            __mmask16 used = _mm512_cmp_ps_mask(AT(row + i), splat(0), _CMP_NEQ_UQ);
            AT(v->weight + count) = _mm512_maskz_compress_ps(used, AT(row + i));
            AT(v->filter + count) = _mm512_maskz_compress_ps(used, (vec)(lane + i));
            count += __builtin_popcount(used);
        }
#endif
        for (; i < v->n_filters; i++) {
            v->filter[count] = i;
            v->weight[count] = row[i];
            count += row[i] != 0;
        }
    }
    v->start[v->n_units] = count;
    v->dense = count > 0.2 * v->n_units * v->n_filters;
}

/* by_unit = V by_filter */
static void pool(const pooling *v, const real *by_filter, real *by_unit) {
    if (v->dense) {
        GEMM(v->n_units, BLOCK, v->n_filters, v->matrix, v->n_filters, 1, by_filter, BLOCK, by_unit,
             BLOCK);
        return;
    }
    for (int h = 0; h < v->n_units; h++) {
        vec sum[BLOCK / LANES] = {0};
        for (int k = v->start[h]; k < v->start[h + 1]; k++)
            EACH_VECTOR (l) sum[l / LANES] += v->weight[k] * AT(LINE(by_filter, v->filter[k]) + l);
        EACH_VECTOR (l) AT(LINE(by_unit, h) + l) = sum[l / LANES];
    }
}

/* by_filter = V' by_unit */
static void spread(const pooling *v, const real *by_unit, real *by_filter) {
    if (v->dense) {
        GEMM(v->n_filters, BLOCK, v->n_units, v->matrix, 1, v->n_filters, by_unit, BLOCK, by_filter,
             BLOCK);
        return;
    }
    clear(by_filter, (ptrdiff_t)v->n_filters * BLOCK);
    for (int h = 0; h < v->n_units; h++) {
        vec unit[BLOCK / LANES];
        EACH_VECTOR (l) unit[l / LANES] = AT(LINE(by_unit, h) + l);
        for (int k = v->start[h], end = v->start[h + 1]; k < end; k++) {
            real weight = v->weight[k], *out = LINE(by_filter, v->filter[k]);
            EACH_VECTOR (l) AT(out + l) += weight * unit[l / LANES];
        }
    }
}
