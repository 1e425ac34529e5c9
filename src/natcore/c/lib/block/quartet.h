/* Four noise samples for the matrix products of one.
 *
 * Isotropic noise keeps its distribution when some coordinates change sign. The inputs are cut into
 * quarters, and each row of a Hadamard matrix gives the quarters their signs. The four samples'
 * filter outputs are then sums and differences of the quarters' own, and so are their gradients. */
#pragma once
#include "linear.h"
#include "outer_sum.h"

typedef struct {
    real *panels[4]; /* of filters: one for each quarter, or for each of the four samples */
    real *left_pairs, *right_pairs;
} quartet;

static quartet plan_quartet(const linear *filters, arena *memory) {
    quartet q = {0};
    for (int i = 0; i < 4; i++) q.panels[i] = take_panel(memory, filters->n_out);
    if (filters->paired) {
        q.left_pairs = take_panel(memory, (filters->n_out + 1) / 2);
        q.right_pairs = take_rows(memory, filters->n_in);
    }
    return q;
}

/* Whole vectors on every instruction set. */
INLINE int quarter_start(int n_inputs, int quarter) {
    return MIN(quarter * round_up(n_inputs, 64) / 4, n_inputs);
}

static void hadamard(const quartet *q, int n_filters) {
    real *a = q->panels[0], *b = q->panels[1], *c = q->panels[2], *d = q->panels[3];
    EACH_ENTRY (i, n_filters) {
        vec ab = AT(a + i) + AT(b + i), a_b = AT(a + i) - AT(b + i);
        vec cd = AT(c + i) + AT(d + i), c_d = AT(c + i) - AT(d + i);
        AT(a + i) = ab + cd, AT(b + i) = a_b + c_d, AT(c + i) = ab - cd, AT(d + i) = a_b - c_d;
    }
}

/* Fill the panels with the filter outputs of the four samples that each sample of x stands for. */
static void filter_quartet(const quartet *q, const linear *filters, const real *x) {
    for (int i = 0; i < 4; i++)
        apply_linear_part(filters, x, quarter_start(filters->n_in, i),
                          quarter_start(filters->n_in, i + 1), q->panels[i]);
    hadamard(q, filters->n_out);
}

/* Add the filter gradient, given the loss's derivatives in those outputs, which are spoilt. */
static void add_quartet(const quartet *q, const real *x_rows, outer_sum *sum) {
    const ptrdiff_t stride = row_stride(sum->n);
    const int depth = sum->paired ? BLOCK / 2 : BLOCK;
    hadamard(q, sum->m);
    for (int i = 0; i < depth && sum->paired; i++)
        enqueue(x_rows, sum->n, 2 * i, 2 * i + 1, 1, 1, 1, q->right_pairs + i * stride);
    for (int i = 0; i < 4; i++) {
        int from = quarter_start(sum->n, i), to = quarter_start(sum->n, i + 1);
        if (sum->paired) pair_along(q->panels[i], sum->m * BLOCK, q->left_pairs);
        GEMM(sum->m, to - from, depth, sum->paired ? q->left_pairs : q->panels[i], depth, 1,
             (sum->paired ? q->right_pairs : x_rows) + from, stride, sum->total + from, stride,
             .add = sum->started, .paired = sum->paired);
    }
    sum->started = 1;
}
