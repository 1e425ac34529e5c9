/* Four noise samples for the matrix products of one.
 *
 * Isotropic noise keeps its distribution when some coordinates change sign. The inputs are cut into
 * quarters, and each row of a Hadamard matrix gives the quarters their signs. The four samples'
 * filter outputs are then sums and differences of the quarters' own, and so are their gradients. */
#pragma once
#include "panel.h"

enum { QUARTERS = 4 };

/* Panels of filters: one for each quarter, or for each of the four samples. */
typedef struct {
    real *panels[QUARTERS];
    int n_filters;
} quartet;

static quartet plan_quartet(int n_filters, arena *memory) {
    quartet q = {.n_filters = n_filters};
    for (int i = 0; i < QUARTERS; i++) q.panels[i] = take_panel(memory, n_filters);
    return q;
}

/* Whole vectors on every instruction set. */
INLINE int quarter_start(int n_inputs, int quarter) {
    return MIN(quarter * round_up(n_inputs, BLOCK) / QUARTERS, n_inputs);
}

/* From quarters to samples, or from samples to quarters. */
static void hadamard(const quartet *q, int width) {
    real *a = q->panels[0];
    real *b = q->panels[1];
    real *c = q->panels[2];
    real *d = q->panels[3];
    EACH_ENTRY (i, q->n_filters, width) {
        vec a_plus_b = AT(a + i) + AT(b + i);
        vec a_less_b = AT(a + i) - AT(b + i);
        vec c_plus_d = AT(c + i) + AT(d + i);
        vec c_less_d = AT(c + i) - AT(d + i);
        AT(a + i) = a_plus_b + c_plus_d;
        AT(b + i) = a_less_b + c_less_d;
        AT(c + i) = a_plus_b - c_plus_d;
        AT(d + i) = a_less_b - c_less_d;
    }
}
