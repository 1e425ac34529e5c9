/* What a kind of layer must say about itself. docs/architecture.md shows how to add one. */
#pragma once
#include "../sums/desk.h"

/* The panels between two layers. Those that a job has no use for are NULL. */
typedef struct {
    real *value;
    real *pull;         /* the derivative of log p in the value */
    real *tangent;      /* how the value changes as the stack's input moves along its tangent */
    real *pull_tangent; /* how the pull changes then */
    const real *rows, *tangent_rows; /* the value and the tangent as rows, if they are at hand */
} junction;

typedef struct layer_kind layer_kind;

typedef struct {
    const layer_kind *kind;
    const natcore_stack_layer *given;
    int n_inputs, n_outputs;
    junction *in, *out;
    int paired;
    int runs_backward, runs_tangent, runs_backward_tangent;
    int account,
        line;  /* the first that the ledger has for its matrices, and for its other arrays */
    void *own; /* the kind's record, of up to MAX_RECORD_BYTES */
} layer;

/* Passes run in this order, and each may use what the earlier ones left. */
struct layer_kind {
    const char *name;
    int n_learned;
    int n_matrices; /* the first learned arrays, up to two, whose gradients are outer products */
    int learns_without_backward; /* so that the lowest layer need not pull its input */

    int (*is_sound)(const natcore_stack_layer *given);
    void (*plan)(layer *self, arena *memory); /* optional */
    void (*prepare)(layer *self);             /* optional */

    void (*forward)(const layer *self, int width);          /* in->value to out->value */
    void (*backward)(const layer *self, int width);         /* out->pull to in->pull */
    void (*tangent)(const layer *self, int width);          /* in->tangent to out->tangent */
    void (*backward_tangent)(const layer *self, int width); /* and so for pull_tangent, downwards */

    /* Enter the gradient of log p in the learned arrays, times each sample's residual; or enter
     * how that gradient changes along the tangent. Both are optional. */
    void (*learn)(const layer *self, desk *d, const residuals *r, int width);
    void (*learn_tangent)(const layer *self, desk *d, const real present[BLOCK], int width);
};

#define CHECK_RECORD(type) _Static_assert(sizeof(type) <= MAX_RECORD_BYTES, #type " is too large")

INLINE int has_shape(natcore_array array, int n_rows, int n_columns) {
    return array.values && array.n_rows == n_rows && array.n_columns == n_columns;
}

/* A panel for a pass that may not run. */
INLINE real *take_panel_if(int is_needed, arena *memory, int features) {
    return is_needed ? take_panel(memory, features) : NULL;
}
