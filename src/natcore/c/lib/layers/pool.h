/* Squared pooling with its logarithm: out = ln(1 + V in^2). */
#pragma once
#include "pooled_squares.h"

CHECK_STATE(pooled_squares);

static int pool_is_valid(const natcore_stack_layer *spec) {
    return has_shape(spec->arrays[0], spec->n_outputs, spec->n_inputs);
}

static void pool_plan(layer *self, arena *memory) {
    *(pooled_squares *)self->state = plan_pooled_squares(self, memory);
}

static void pool_prepare(layer *self) {
    prepare_pooling(&((pooled_squares *)self->state)->weights);
}

static void pool_forward(const layer *self, int width) {
    const pooled_squares p = *(pooled_squares *)self->state;
    const buffers out = *self->out;
    squares_forward(self, p, width);
    EACH_ENTRY (i, self->n_outputs, width) AT(out.value + i) = logarithm(1 + AT(p.sums + i));
}

static void pool_backward(const layer *self, int width) {
    const pooled_squares p = *(pooled_squares *)self->state;
    const buffers out = *self->out;
    EACH_ENTRY (i, self->n_outputs, width)
        AT(p.sum_grad + i) = AT(out.grad + i) / (1 + AT(p.sums + i));
    squares_backward(self, p, width);
}

static void pool_tangent(const layer *self, int width) {
    const pooled_squares p = *(pooled_squares *)self->state;
    const buffers out = *self->out;
    squares_tangent(self, p, width);
    EACH_ENTRY (i, self->n_outputs, width)
        AT(out.tangent + i) = AT(p.sum_tangent + i) / (1 + AT(p.sums + i));
}

static void pool_backward_tangent(const layer *self, int width) {
    const pooled_squares p = *(pooled_squares *)self->state;
    const buffers out = *self->out;
    EACH_ENTRY (i, self->n_outputs, width) {
        vec through_grad = AT(out.grad_tangent + i) / (1 + AT(p.sums + i));
        AT(p.sum_grad_tangent + i) = through_grad - AT(p.sum_grad + i) * AT(out.tangent + i);
    }
    squares_backward_tangent(self, p, width);
}

static void pool_accumulate(const layer *self, accumulator_writer *writer, const residuals *r,
                            int width) {
    squares_accumulate(self, *(pooled_squares *)self->state, writer, r, width);
}

static void pool_accumulate_tangent(const layer *self, accumulator_writer *writer,
                                    const real present[BLOCK], int width) {
    squares_accumulate_tangent(self, *(pooled_squares *)self->state, writer, present, width);
}

static const layer_kind pool_kind = {
    .name = "pool",
    .n_learned = 1,
    .n_matrices = 1,
    .is_valid = pool_is_valid,
    .plan = pool_plan,
    .prepare = pool_prepare,
    .forward = pool_forward,
    .backward = pool_backward,
    .tangent = pool_tangent,
    .backward_tangent = pool_backward_tangent,
    .accumulate = pool_accumulate,
    .accumulate_tangent = pool_accumulate_tangent,
};
