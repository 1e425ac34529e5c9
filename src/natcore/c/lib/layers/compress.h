/* A logarithm that keeps the sign: out = sign(in) ln(1 + gain |in|). */
#pragma once
#include "layer.h"

static int compress_is_valid(const natcore_stack_layer *spec) {
    return spec->n_outputs == spec->n_inputs && spec->settings[0] > 0;
}

INLINE vec with_sign_of(vec x, vec size) { return CHOOSE(x < 0, -size, size); }

INLINE vec compression_slope(vec x, real gain) { return gain / (1 + gain * magnitude(x)); }

static void compress_forward(const layer *self, int width) {
    const real gain = self->spec->settings[0];
    const buffers in = *self->in;
    const buffers out = *self->out;
    EACH_ENTRY (i, self->n_outputs, width) {
        vec x = AT(in.value + i);
        AT(out.value + i) = with_sign_of(x, logarithm(1 + gain * magnitude(x)));
    }
}

static void times_compression_slope(const layer *self, const real *from, int width, real *to) {
    const real gain = self->spec->settings[0];
    const real *x = self->in->value;
    EACH_ENTRY (i, self->n_outputs, width)
        AT(to + i) = compression_slope(AT(x + i), gain) * AT(from + i);
}

static void compress_backward(const layer *self, int width) {
    times_compression_slope(self, self->out->grad, width, self->in->grad);
}

static void compress_tangent(const layer *self, int width) {
    times_compression_slope(self, self->in->tangent, width, self->out->tangent);
}

static void compress_backward_tangent(const layer *self, int width) {
    const real gain = self->spec->settings[0];
    const buffers in = *self->in;
    const buffers out = *self->out;
    times_compression_slope(self, out.grad_tangent, width, in.grad_tangent);
    EACH_ENTRY (i, self->n_outputs, width) {
        vec x = AT(in.value + i);
        vec slope = compression_slope(x, gain);
        vec curvature = -with_sign_of(x, slope * slope);
        AT(in.grad_tangent + i) += curvature * AT(in.tangent + i) * AT(out.grad + i);
    }
}

static const layer_kind compress_kind = {
    .name = "compress",
    .is_valid = compress_is_valid,
    .forward = compress_forward,
    .backward = compress_backward,
    .tangent = compress_tangent,
    .backward_tangent = compress_backward_tangent,
};
