/* Divisive normalization: out = in / sqrt(s^2 + U in^2), with s the semi-saturation constants. */
#pragma once
#include "pooled_squares.h"

enum { NORMALIZE_POOL, NORMALIZE_SEMISATURATION };

typedef struct {
    pooled_squares pool;
    real *gain;   /* 1 / sqrt(s^2 + U in^2) */
    real *growth; /* the gain's tangent, over the gain */
} normalize_state;
CHECK_STATE(normalize_state);

static int normalize_is_valid(const natcore_stack_layer *spec) {
    const int n = spec->n_inputs;
    return spec->n_outputs == n && has_shape(spec->arrays[NORMALIZE_POOL], n, n) &&
           has_shape(spec->arrays[NORMALIZE_SEMISATURATION], 1, n);
}

static void normalize_plan(layer *self, arena *memory) {
    normalize_state *state = self->state;
    state->pool = plan_pooled_squares(self, memory);
    state->gain = take_panel(memory, self->n_outputs);
    state->growth = take_panel_if(self->runs_tangent, memory, self->n_outputs);
}

static void normalize_prepare(layer *self) {
    prepare_pooling(&((normalize_state *)self->state)->pool.weights);
}

static void normalize_forward(const layer *self, int width) {
    const normalize_state state = *(normalize_state *)self->state;
    const real *semisaturation = self->spec->arrays[NORMALIZE_SEMISATURATION].values;
    const buffers in = *self->in;
    const buffers out = *self->out;
    squares_forward(self, state.pool, width);
    vec gains[BLOCK / LANES] = {0};
    for (int unit = 0; unit < self->n_outputs; unit++) {
        const real s = semisaturation[unit];
        const int is_as_before =
            unit && state.pool.weights.is_uniform && s == semisaturation[unit - 1];
        EACH_REGISTER (l, width) {
            const ptrdiff_t i = (ptrdiff_t)unit * BLOCK + l;
            if (!is_as_before) gains[l / LANES] = inverse_root(s * s + AT(state.pool.sums + i));
            AT(state.gain + i) = gains[l / LANES];
            AT(out.value + i) = gains[l / LANES] * AT(in.value + i);
        }
    }
}

static void normalize_backward(const layer *self, int width) {
    const normalize_state state = *(normalize_state *)self->state;
    const buffers in = *self->in;
    const buffers out = *self->out;
    EACH_ENTRY (i, self->n_outputs, width) {
        vec gain = AT(state.gain + i);
        AT(state.pool.sum_grad + i) = -gain * gain / 2 * AT(out.grad + i) * AT(out.value + i);
    }
    squares_backward(self, state.pool, width);
    EACH_ENTRY (i, self->n_inputs, width) AT(in.grad + i) += AT(state.gain + i) * AT(out.grad + i);
}

static void normalize_tangent(const layer *self, int width) {
    const normalize_state state = *(normalize_state *)self->state;
    const buffers in = *self->in;
    const buffers out = *self->out;
    squares_tangent(self, state.pool, width);
    EACH_ENTRY (i, self->n_outputs, width) {
        vec gain = AT(state.gain + i);
        vec growth = -gain * gain / 2 * AT(state.pool.sum_tangent + i);
        AT(state.growth + i) = growth;
        AT(out.tangent + i) = gain * AT(in.tangent + i) + growth * AT(out.value + i);
    }
}

static void normalize_backward_tangent(const layer *self, int width) {
    const normalize_state state = *(normalize_state *)self->state;
    const buffers in = *self->in;
    const buffers out = *self->out;
    EACH_ENTRY (i, self->n_outputs, width) {
        vec gain = AT(state.gain + i);
        vec product_tangent =
            AT(out.grad_tangent + i) * AT(out.value + i) + AT(out.grad + i) * AT(out.tangent + i);
        vec through_gain = 2 * AT(state.growth + i) * AT(state.pool.sum_grad + i);
        AT(state.pool.sum_grad_tangent + i) = through_gain - gain * gain / 2 * product_tangent;
    }
    squares_backward_tangent(self, state.pool, width);
    EACH_ENTRY (i, self->n_inputs, width) {
        vec direct = AT(out.grad_tangent + i) + AT(state.growth + i) * AT(out.grad + i);
        AT(in.grad_tangent + i) += AT(state.gain + i) * direct;
    }
}

static void accumulate_semisaturation(const layer *self, accumulator_writer *writer,
                                      const real *sum_grad, const real weight[BLOCK], int width) {
    const real *semisaturation = self->spec->arrays[NORMALIZE_SEMISATURATION].values;
    real *lines = LINE(writer->lines, self->line);
    EACH_ENTRY (i, self->n_outputs, width)
        AT(lines + i) += 2 * semisaturation[i / BLOCK] * AT(sum_grad + i) * AT(weight + i % BLOCK);
}

static void normalize_accumulate(const layer *self, accumulator_writer *writer, const residuals *r,
                                 int width) {
    const normalize_state *state = self->state;
    squares_accumulate(self, state->pool, writer, r, width);
    accumulate_semisaturation(self, writer, state->pool.sum_grad, r->exact, width);
}

static void normalize_accumulate_tangent(const layer *self, accumulator_writer *writer,
                                         const real present[BLOCK], int width) {
    const normalize_state *state = self->state;
    squares_accumulate_tangent(self, state->pool, writer, present, width);
    accumulate_semisaturation(self, writer, state->pool.sum_grad_tangent, present, width);
}

static const layer_kind normalize_kind = {
    .name = "normalise",
    .n_learned = 2,
    .n_matrices = 1,
    .is_valid = normalize_is_valid,
    .plan = normalize_plan,
    .prepare = normalize_prepare,
    .forward = normalize_forward,
    .backward = normalize_backward,
    .tangent = normalize_tangent,
    .backward_tangent = normalize_backward_tangent,
    .accumulate = normalize_accumulate,
    .accumulate_tangent = normalize_accumulate_tangent,
};
