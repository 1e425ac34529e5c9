/* sums = V in^2, with V a layer's first array: the part that pooling and normalising share.
 * The layer fills in sum_pull and sum_pull_tangent, and these passes do the rest. */
#pragma once
#include "../block/pooling.h"
#include "layer.h"

typedef struct {
    pooling weights;
    real *squares, *sums;
    real *square_pull, *sum_pull;
    real *square_tangent, *sum_tangent;
    real *sum_pull_tangent;
} pooled_squares;

static pooled_squares plan_pooled_squares(const layer *self, arena *memory) {
    pooled_squares p = {.weights = plan_pooling(matrix_of(self->given->arrays[0]), memory)};
    p.squares = take_panel(memory, self->n_inputs);
    p.sums = take_panel(memory, self->n_outputs);
    p.square_pull = take_panel_if(self->runs_backward, memory, self->n_inputs);
    p.sum_pull = take_panel_if(self->runs_backward, memory, self->n_outputs);
    p.square_tangent = take_panel_if(self->runs_tangent, memory, self->n_inputs);
    p.sum_tangent = take_panel_if(self->runs_tangent, memory, self->n_outputs);
    p.sum_pull_tangent = take_panel_if(self->runs_backward_tangent, memory, self->n_outputs);
    return p;
}

static void squares_forward(const layer *self, pooled_squares p, int width) {
    const junction in = *self->in;
    EACH_ENTRY (i, self->n_inputs, width) AT(p.squares + i) = AT(in.value + i) * AT(in.value + i);
    pool(&p.weights, p.squares, width, p.sums);
}

static void squares_backward(const layer *self, pooled_squares p, int width) {
    const junction in = *self->in;
    spread(&p.weights, p.sum_pull, width, p.square_pull);
    EACH_ENTRY (i, self->n_inputs, width)
        AT(in.pull + i) = 2 * AT(in.value + i) * AT(p.square_pull + i);
}

static void squares_tangent(const layer *self, pooled_squares p, int width) {
    const junction in = *self->in;
    EACH_ENTRY (i, self->n_inputs, width)
        AT(p.square_tangent + i) = 2 * AT(in.value + i) * AT(in.tangent + i);
    pool(&p.weights, p.square_tangent, width, p.sum_tangent);
}

static void squares_backward_tangent(const layer *self, pooled_squares p, int width) {
    const junction in = *self->in;
    spread(&p.weights, p.sum_pull_tangent, width, in.pull_tangent);
    EACH_ENTRY (i, self->n_inputs, width) {
        vec through_pull = AT(in.value + i) * AT(in.pull_tangent + i);
        vec through_value = AT(in.tangent + i) * AT(p.square_pull + i);
        AT(in.pull_tangent + i) = 2 * (through_pull + through_value);
    }
}

static void squares_learn(const layer *self, pooled_squares p, desk *d, const residuals *r,
                          int width) {
    const factor pull = {.panel = p.sum_pull};
    const factor squares = {.panel = p.squares};
    enter_outer(d, self->account, pull, squares, r->thinned, width);
}

static void squares_learn_tangent(const layer *self, pooled_squares p, desk *d,
                                  const real present[BLOCK], int width) {
    const factor pull = {.panel = p.sum_pull};
    const factor pull_tangent = {.panel = p.sum_pull_tangent};
    const factor squares = {.panel = p.squares};
    const factor square_tangent = {.panel = p.square_tangent};
    enter_outer(d, self->account, pull, square_tangent, present, width);
    enter_outer(d, self->account, pull_tangent, squares, present, width);
}
