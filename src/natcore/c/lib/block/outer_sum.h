/* A sum over samples of outer products, which is what every weight gradient is. Samples queue up
 * until a matrix product pays, so a caller can leave any of them out at no cost. */
#pragma once
#include "panel.h"

#define QUEUE_DEPTH 128

typedef struct {
    int m, n, paired, queued, started;
    real *left, *right;
    real *total; /* [m][row_stride(n)] */
} outer_sum;

static outer_sum plan_outer_sum(int m, int n, int paired, arena *memory) {
    outer_sum s = {m, n, .paired = paired};
    s.left = TAKE(memory, real, QUEUE_DEPTH * row_stride(m));
    s.right = TAKE(memory, real, QUEUE_DEPTH * row_stride(n));
    s.total = TAKE(memory, real, m * row_stride(n));
    return s;
}

/* Bring `total` up to date. */
static void flush(outer_sum *s) {
    if (s->started && !s->queued) return;
    GEMM(s->m, s->n, s->queued, s->left, 1, row_stride(s->m), s->right, row_stride(s->n), s->total,
         row_stride(s->n), .add = s->started, .paired = s->paired);
    s->started = 1, s->queued = 0;
}

INLINE void enqueue(const real *rows, int n, int first, int second, real first_weight,
                    real second_weight, int paired, real *to) {
    const real *a = rows + first * row_stride(n), *b = rows + second * row_stride(n);
    if (CAN_PAIR && paired)
        for (int j = 0; j < n; j += LANES)
            AT(to + j) = pair_up(AT(a + j) * first_weight, AT(b + j) * second_weight);
    else
        for (int j = 0; j < n; j += LANES) AT(to + j) = AT(a + j) * first_weight;
}

/* Add weight * left right' for each row whose weight is not zero. */
static void add_outer(outer_sum *s, const real *left, const real *right, const real weight[BLOCK]) {
    int kept[BLOCK], count = 0;
    for (int i = 0; i < BLOCK; i++) kept[count] = i, count += weight[i] != 0;
    for (int k = 0; k < count; k += 1 + s->paired) {
        int alone = k + 1 == count, a = kept[k], b = kept[k + !alone];
        enqueue(left, s->m, a, b, weight[a], alone ? 0 : weight[b], s->paired,
                s->left + s->queued * row_stride(s->m));
        enqueue(right, s->n, a, b, 1, 1, s->paired, s->right + s->queued * row_stride(s->n));
        if (++s->queued == QUEUE_DEPTH) flush(s);
    }
}

/* Write this thread's share of the rows of scale * (the sum of all workers' totals) to a dense
 * matrix. Each worker has its outer_sum `offset` bytes in. */
static void merge_outer(void *const *workers, size_t offset, int n_workers, int rank, real scale,
                        real *out) {
    const outer_sum *first = (const outer_sum *)((char *)workers[0] + offset);
    int64_t m = first->m, n = first->n;
    for (int64_t i = m * rank / n_workers; i < m * (rank + 1) / n_workers; i++) {
        real *restrict row = out + i * n;
        for (int w = 0; w < n_workers; w++) {
            const real *part = ((const outer_sum *)((char *)workers[w] + offset))->total;
            part += i * row_stride(n);
            if (w)
                for (int j = 0; j < n; j++) row[j] += scale * part[j];
            else
                for (int j = 0; j < n; j++) row[j] = scale * part[j];
        }
    }
}
