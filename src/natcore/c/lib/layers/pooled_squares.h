/* sums = V in^2, with V a layer's first array: the part that pooling and normalizing share.
 * The layer fills in sum_grad and sum_grad_tangent, and these passes do the rest. */
#pragma once
#include "../block/pooling.h"
#include "layer.h"

typedef struct {
    pooling weights;
    real *squares, *sums;
    real *square_grad, *sum_grad;
    real *square_tangent, *sum_tangent;
    real *sum_grad_tangent;
} pooled_squares;

static pooled_squares plan_pooled_squares(const layer *self, arena *memory) {
    pooled_squares p = {.weights = plan_pooling(matrix_of(self->spec->arrays[0]), memory)};
    p.squares = take_panel(memory, self->n_inputs);
    p.sums = take_panel(memory, self->n_outputs);
    p.square_grad = take_panel_if(self->runs_backward, memory, self->n_inputs);
    p.sum_grad = take_panel_if(self->runs_backward, memory, self->n_outputs);
    p.square_tangent = take_panel_if(self->runs_tangent, memory, self->n_inputs);
    p.sum_tangent = take_panel_if(self->runs_tangent, memory, self->n_outputs);
    p.sum_grad_tangent = take_panel_if(self->runs_backward_tangent, memory, self->n_outputs);
    return p;
}

static void squares_forward(const layer *self, pooled_squares p, int width) {
    const buffers in = *self->in;
    EACH_ENTRY (i, self->n_inputs, width) AT(p.squares + i) = AT(in.value + i) * AT(in.value + i);
    pool(&p.weights, p.squares, width, p.sums);
}

static void squares_backward(const layer *self, pooled_squares p, int width) {
    const buffers in = *self->in;
    pool_transposed(&p.weights, p.sum_grad, width, p.square_grad);
    EACH_ENTRY (i, self->n_inputs, width)
        AT(in.grad + i) = 2 * AT(in.value + i) * AT(p.square_grad + i);
}

static void squares_tangent(const layer *self, pooled_squares p, int width) {
    const buffers in = *self->in;
    EACH_ENTRY (i, self->n_inputs, width)
        AT(p.square_tangent + i) = 2 * AT(in.value + i) * AT(in.tangent + i);
    pool(&p.weights, p.square_tangent, width, p.sum_tangent);
}

static void squares_backward_tangent(const layer *self, pooled_squares p, int width) {
    const buffers in = *self->in;
    pool_transposed(&p.weights, p.sum_grad_tangent, width, in.grad_tangent);
    EACH_ENTRY (i, self->n_inputs, width) {
        vec through_grad = AT(in.value + i) * AT(in.grad_tangent + i);
        vec through_value = AT(in.tangent + i) * AT(p.square_grad + i);
        AT(in.grad_tangent + i) = 2 * (through_grad + through_value);
    }
}

static void squares_accumulate(const layer *self, pooled_squares p, accumulator_writer *writer,
                               const residuals *r, int width) {
    const factor grad = {.panel = p.sum_grad};
    const factor squares = {.panel = p.squares};
    write_outer_product(writer, self->matrix_index, grad, squares, r->thinned, width);
}

static void squares_accumulate_tangent(const layer *self, pooled_squares p,
                                       accumulator_writer *writer, const real present[BLOCK],
                                       int width) {
    const factor grad = {.panel = p.sum_grad};
    const factor grad_tangent = {.panel = p.sum_grad_tangent};
    const factor squares = {.panel = p.squares};
    const factor square_tangent = {.panel = p.square_tangent};
    write_outer_product(writer, self->matrix_index, grad, square_tangent, present, width);
    write_outer_product(writer, self->matrix_index, grad_tangent, squares, present, width);
}
