/* Squared pooling with its logarithm: out = ln(1 + V in^2). */
#pragma once
#include "pooled_squares.h"

CHECK_RECORD(pooled_squares);

static int pool_is_sound(const natcore_stack_layer *given) {
    return has_shape(given->arrays[0], given->n_outputs, given->n_inputs);
}

static void pool_plan(layer *self, arena *memory) {
    *(pooled_squares *)self->own = plan_pooled_squares(self, memory);
}

static void pool_prepare(layer *self) { prepare_pooling(&((pooled_squares *)self->own)->weights); }

static void pool_forward(const layer *self, int width) {
    const pooled_squares p = *(pooled_squares *)self->own;
    const junction out = *self->out;
    squares_forward(self, p, width);
    EACH_ENTRY (i, self->n_outputs, width) AT(out.value + i) = logarithm(1 + AT(p.sums + i));
}

static void pool_backward(const layer *self, int width) {
    const pooled_squares p = *(pooled_squares *)self->own;
    const junction out = *self->out;
    EACH_ENTRY (i, self->n_outputs, width)
        AT(p.sum_pull + i) = AT(out.pull + i) / (1 + AT(p.sums + i));
    squares_backward(self, p, width);
}

static void pool_tangent(const layer *self, int width) {
    const pooled_squares p = *(pooled_squares *)self->own;
    const junction out = *self->out;
    squares_tangent(self, p, width);
    EACH_ENTRY (i, self->n_outputs, width)
        AT(out.tangent + i) = AT(p.sum_tangent + i) / (1 + AT(p.sums + i));
}

static void pool_backward_tangent(const layer *self, int width) {
    const pooled_squares p = *(pooled_squares *)self->own;
    const junction out = *self->out;
    EACH_ENTRY (i, self->n_outputs, width) {
        vec through_pull = AT(out.pull_tangent + i) / (1 + AT(p.sums + i));
        AT(p.sum_pull_tangent + i) = through_pull - AT(p.sum_pull + i) * AT(out.tangent + i);
    }
    squares_backward_tangent(self, p, width);
}

static void pool_learn(const layer *self, desk *d, const residuals *r, int width) {
    squares_learn(self, *(pooled_squares *)self->own, d, r, width);
}

static void pool_learn_tangent(const layer *self, desk *d, const real present[BLOCK], int width) {
    squares_learn_tangent(self, *(pooled_squares *)self->own, d, present, width);
}

static const layer_kind pool_kind = {
    .name = "pool",
    .n_learned = 1,
    .n_matrices = 1,
    .is_sound = pool_is_sound,
    .plan = pool_plan,
    .prepare = pool_prepare,
    .forward = pool_forward,
    .backward = pool_backward,
    .tangent = pool_tangent,
    .backward_tangent = pool_backward_tangent,
    .learn = pool_learn,
    .learn_tangent = pool_learn_tangent,
};
