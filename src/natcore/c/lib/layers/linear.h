/* Linear filters: out = W in. */
#pragma once
#include "layer.h"

typedef struct {
    linear_map forwards, backwards;
} linear_record;
CHECK_RECORD(linear_record);

static int linear_is_sound(const natcore_stack_layer *given) {
    return has_shape(given->arrays[0], given->n_outputs, given->n_inputs);
}

static void linear_plan(layer *self, arena *memory) {
    linear_record *own = self->own;
    const matrix weights = matrix_of(self->given->arrays[0]);
    own->forwards = plan_linear_map(weights, self->paired, memory);
    own->backwards =
        plan_linear_map(transposed(weights), self->paired && self->runs_backward, memory);
}

static void linear_prepare(layer *self) {
    linear_record *own = self->own;
    prepare_linear_map(&own->forwards);
    prepare_linear_map(&own->backwards);
}

static void linear_forward(const layer *self, int width) {
    const linear_record *own = self->own;
    apply_linear_map(&own->forwards, self->in->value, width, self->out->value);
}

static void linear_backward(const layer *self, int width) {
    const linear_record *own = self->own;
    apply_linear_map(&own->backwards, self->out->pull, width, self->in->pull);
}

static void linear_tangent(const layer *self, int width) {
    const linear_record *own = self->own;
    apply_linear_map(&own->forwards, self->in->tangent, width, self->out->tangent);
}

static void linear_backward_tangent(const layer *self, int width) {
    const linear_record *own = self->own;
    apply_linear_map(&own->backwards, self->out->pull_tangent, width, self->in->pull_tangent);
}

static void linear_learn(const layer *self, desk *d, const residuals *r, int width) {
    const factor pull = {.panel = self->out->pull};
    const factor input = {.panel = self->in->value, .rows = self->in->rows};
    enter_outer(d, self->account, pull, input, r->thinned, width);
}

static void linear_learn_tangent(const layer *self, desk *d, const real present[BLOCK], int width) {
    const factor pull = {.panel = self->out->pull};
    const factor pull_tangent = {.panel = self->out->pull_tangent};
    const factor input = {.panel = self->in->value, .rows = self->in->rows};
    const factor input_tangent = {.panel = self->in->tangent, .rows = self->in->tangent_rows};
    enter_outer(d, self->account, pull, input_tangent, present, width);
    enter_outer(d, self->account, pull_tangent, input, present, width);
}

static const layer_kind linear_kind = {
    .name = "linear",
    .n_learned = 1,
    .n_matrices = 1,
    .learns_without_backward = 1,
    .is_sound = linear_is_sound,
    .plan = linear_plan,
    .prepare = linear_prepare,
    .forward = linear_forward,
    .backward = linear_backward,
    .tangent = linear_tangent,
    .backward_tangent = linear_backward_tangent,
    .learn = linear_learn,
    .learn_tangent = linear_learn_tangent,
};
