/* What a kind of layer must say about itself. docs/how-to/contribute.md shows how to add one. */
#pragma once
#include "../sums/writer.h"

/* The panels between two layers. Those that a job has no use for are NULL. */
typedef struct {
    real *value;
    real *grad;         /* the derivative of log p in the value */
    real *tangent;      /* how the value changes as the stack's input moves along its tangent */
    real *grad_tangent; /* how the grad changes then */
    const real *rows, *tangent_rows; /* the value and the tangent as rows, if they are at hand */
    const unsigned_factor *rounded;  /* the value in 8 bits, if it is at hand only in that form */
} buffers;

typedef struct layer_kind layer_kind;

typedef struct {
    const layer_kind *kind;
    const natcore_stack_layer *spec;
    int n_inputs, n_outputs;
    buffers *in, *out;
    const int8_weights *int8; /* or NULL, for products in the stack's own type */
    int runs_backward, runs_tangent, runs_backward_tangent;
    int matrix_index; /* of its first matrix, in the accumulator */
    int line;         /* the accumulator's first for its other arrays */
    void *state;      /* the kind's own, of up to MAX_STATE_BYTES */
} layer;

/* Passes run in this order, and each may use what the earlier ones left. */
struct layer_kind {
    const char *name;
    int n_learned;
    int n_matrices; /* the first learned arrays, up to two, whose gradients are outer products */
    int accumulates_without_backward; /* so that the lowest layer can skip its backward pass */

    int (*is_valid)(const natcore_stack_layer *spec);
    void (*plan)(layer *self, arena *memory); /* optional */
    void (*prepare)(layer *self);             /* optional */

    void (*forward)(const layer *self, int width);          /* in->value to out->value */
    void (*backward)(const layer *self, int width);         /* out->grad to in->grad */
    void (*tangent)(const layer *self, int width);          /* in->tangent to out->tangent */
    void (*backward_tangent)(const layer *self, int width); /* and so for grad_tangent, downwards */

    /* Write the gradient of log p in the learned arrays, times each sample's residual; or write
     * how that gradient changes along the tangent. Both are optional. */
    void (*accumulate)(const layer *self, accumulator_writer *writer, const residuals *r,
                       int width);
    void (*accumulate_tangent)(const layer *self, accumulator_writer *writer,
                               const real present[BLOCK], int width);
};

#define CHECK_STATE(type) _Static_assert(sizeof(type) <= MAX_STATE_BYTES, #type " is too large")

INLINE int has_shape(natcore_array array, int n_rows, int n_columns) {
    return array.values && array.n_rows == n_rows && array.n_columns == n_columns;
}

/* A panel for a pass that may not run. */
INLINE real *take_panel_if(int is_needed, arena *memory, int features) {
    return is_needed ? take_panel(memory, features) : NULL;
}
