/* One thread's sums towards a block's gradient, and how they are merged. */
#pragma once
#include "outer_sum.h"

enum { N_TALLIES = 3 };

/* It must be the first member of a worker. */
typedef struct {
    outer_sum filters, pooling;
    real *coefficients;
    double constant;
    double tallies[N_TALLIES]; /* the loss, and whatever else the objective counts */
} gradient_sums;

INLINE ptrdiff_t count_coefficients(const natcore_block *b) {
    return (ptrdiff_t)b->n_units * b->n_coefficients;
}

static gradient_sums plan_gradient(const natcore_block *b, int paired, arena *memory) {
    gradient_sums g = {.filters = plan_outer_sum(b->n_filters, b->n_inputs, paired, memory)};
    if (b->pooling) g.pooling = plan_outer_sum(b->n_units, b->n_filters, paired, memory);
    g.coefficients = TAKE(memory, real, count_coefficients(b));
    return g;
}

INLINE void add_coefficients(gradient_sums *g, const natcore_block *b, int unit, vec *sums) {
    for (int k = 0; k < b->n_coefficients; k++) {
        g->coefficients[(ptrdiff_t)unit * b->n_coefficients + k] += sum_lanes(sums[k]);
        sums[k] = splat(0);
    }
}

static void finish_gradient(gradient_sums *g, const natcore_block *b) {
    flush(&g->filters);
    if (b->pooling) flush(&g->pooling);
}

static double merge_tally(void *const *workers, int n_workers, int which) {
    double total = 0;
    for (int w = 0; w < n_workers; w++) total += ((gradient_sums *)workers[w])->tallies[which];
    return total;
}

static void merge_gradient(const natcore_block *b, void *const *workers, int n_workers, int rank,
                           real scale, real *out) {
    merge_outer(workers, offsetof(gradient_sums, filters), n_workers, rank, scale, out);
    out += (ptrdiff_t)b->n_filters * b->n_inputs;
    if (b->pooling) {
        merge_outer(workers, offsetof(gradient_sums, pooling), n_workers, rank, scale, out);
        out += (ptrdiff_t)b->n_units * b->n_filters;
    }
    if (rank) return;
    ptrdiff_t n = count_coefficients(b);
    clear(out, n + 1);
    for (int w = 0; w < n_workers; w++) {
        const gradient_sums *g = workers[w];
        for (ptrdiff_t i = 0; i < n; i++) out[i] += scale * g->coefficients[i];
        out[n] += scale * g->constant;
    }
}
