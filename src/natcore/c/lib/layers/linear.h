/* Linear filters: out = W in. */
#pragma once
#include "layer.h"

typedef struct {
    linear_map forwards, backward;
} linear_state;
CHECK_STATE(linear_state);

static int linear_is_valid(const natcore_stack_layer *spec) {
    return has_shape(spec->arrays[0], spec->n_outputs, spec->n_inputs);
}

static void linear_plan(layer *self, arena *memory) {
    linear_state *state = self->state;
    const matrix weights = matrix_of(self->spec->arrays[0]);
    state->forwards = plan_linear_map(weights, self->paired, memory);
    state->backward =
        plan_linear_map(transposed(weights), self->paired && self->runs_backward, memory);
}

static void linear_prepare(layer *self) {
    linear_state *state = self->state;
    prepare_linear_map(&state->forwards);
    prepare_linear_map(&state->backward);
}

static void linear_forward(const layer *self, int width) {
    const linear_state *state = self->state;
    apply_linear_map(&state->forwards, self->in->value, width, self->out->value);
}

static void linear_backward(const layer *self, int width) {
    const linear_state *state = self->state;
    apply_linear_map(&state->backward, self->out->grad, width, self->in->grad);
}

static void linear_tangent(const layer *self, int width) {
    const linear_state *state = self->state;
    apply_linear_map(&state->forwards, self->in->tangent, width, self->out->tangent);
}

static void linear_backward_tangent(const layer *self, int width) {
    const linear_state *state = self->state;
    apply_linear_map(&state->backward, self->out->grad_tangent, width, self->in->grad_tangent);
}

static void linear_accumulate(const layer *self, accumulator_writer *writer, const residuals *r,
                              int width) {
    const factor grad = {.panel = self->out->grad};
    const factor input = {.panel = self->in->value, .rows = self->in->rows};
    write_outer_product(writer, self->matrix_index, grad, input, r->thinned, width);
}

static void linear_accumulate_tangent(const layer *self, accumulator_writer *writer,
                                      const real present[BLOCK], int width) {
    const factor grad = {.panel = self->out->grad};
    const factor grad_tangent = {.panel = self->out->grad_tangent};
    const factor input = {.panel = self->in->value, .rows = self->in->rows};
    const factor input_tangent = {.panel = self->in->tangent, .rows = self->in->tangent_rows};
    write_outer_product(writer, self->matrix_index, grad, input_tangent, present, width);
    write_outer_product(writer, self->matrix_index, grad_tangent, input, present, width);
}

static const layer_kind linear_kind = {
    .name = "linear",
    .n_learned = 1,
    .n_matrices = 1,
    .accumulates_without_backward = 1,
    .is_valid = linear_is_valid,
    .plan = linear_plan,
    .prepare = linear_prepare,
    .forward = linear_forward,
    .backward = linear_backward,
    .tangent = linear_tangent,
    .backward_tangent = linear_backward_tangent,
    .accumulate = linear_accumulate,
    .accumulate_tangent = linear_accumulate_tangent,
};
