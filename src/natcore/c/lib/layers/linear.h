/* Linear filters: out = W in. */
#pragma once
#include "layer.h"

enum { FILTERS, TRANSPOSED_FILTERS };

/* For 8-bit products. */
typedef struct {
    unsigned_factor input, grad;
} linear_state;
CHECK_STATE(linear_state);

static int linear_is_valid(const natcore_stack_layer *spec) {
    return has_shape(spec->arrays[0], spec->n_outputs, spec->n_inputs);
}

typedef struct {
    int backward, in_quarters;
} filter_uses;

static int8_weights list_filters(const natcore_stack_layer *spec, filter_uses uses) {
    const matrix weights = matrix_of(spec->arrays[0]);
    int8_weights listed = {.n_matrices = 1 + uses.backward};
    listed.matrices[FILTERS] = (int8_matrix){.weights = weights, .in_quarters = uses.in_quarters};
    listed.matrices[TRANSPOSED_FILTERS] = (int8_matrix){.weights = transposed(weights)};
    return listed;
}

static void linear_plan(layer *self, arena *memory) {
    linear_state *state = self->state;
    if (!self->int8) return;
    state->input = take_int8_panel(memory, self->n_inputs);
    state->grad = take_int8_panel(memory, self->n_outputs);
}

/* out = W in */
static void apply_filters(const layer *self, real *in, int width, real *out) {
    const linear_state *state = self->state;
    if (!self->int8) {
        gemm(panel_product(matrix_of(self->spec->arrays[0]), in, width, out));
        return;
    }
    round_panel(in, self->n_inputs, width, state->input);
    multiply_int8(&self->int8->matrices[FILTERS], state->input, width, out);
}

/* out = W' in */
static void apply_transposed_filters(const layer *self, real *in, int width, real *out) {
    const linear_state *state = self->state;
    if (!self->int8) {
        gemm(panel_product(transposed(matrix_of(self->spec->arrays[0])), in, width, out));
        return;
    }
    round_panel(in, self->n_outputs, width, state->grad);
    multiply_int8(&self->int8->matrices[TRANSPOSED_FILTERS], state->grad, width, out);
}

/* Fill the panels with the outputs for the four samples that each input stands for. */
static void filter_quartet(const layer *self, const quartet *q, int width) {
    const linear_state *state = self->state;
    if (self->int8) round_panel(self->in->value, self->n_inputs, width, state->input);
    for (int i = 0; i < QUARTERS; i++) {
        const int from = quarter_start(self->n_inputs, i);
        const int to = quarter_start(self->n_inputs, i + 1);
        const matrix quarter = columns_of(matrix_of(self->spec->arrays[0]), from, to);
        real *out = q->panels[i];
        if (self->int8)
            multiply_int8_part(&self->int8->matrices[FILTERS], state->input, from, to, width, out);
        else
            gemm(panel_product(quarter, LINE(self->in->value, from), width, out));
    }
    hadamard(q, width);
}

static void linear_forward(const layer *self, int width) {
    if (self->in->rounded)
        multiply_int8(&self->int8->matrices[FILTERS], *self->in->rounded, width, self->out->value);
    else
        apply_filters(self, self->in->value, width, self->out->value);
}

static void linear_backward(const layer *self, int width) {
    apply_transposed_filters(self, self->out->grad, width, self->in->grad);
}

static void linear_tangent(const layer *self, int width) {
    apply_filters(self, self->in->tangent, width, self->out->tangent);
}

static void linear_backward_tangent(const layer *self, int width) {
    apply_transposed_filters(self, self->out->grad_tangent, width, self->in->grad_tangent);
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
    .forward = linear_forward,
    .backward = linear_backward,
    .tangent = linear_tangent,
    .backward_tangent = linear_backward_tangent,
    .accumulate = linear_accumulate,
    .accumulate_tangent = linear_accumulate_tangent,
};
