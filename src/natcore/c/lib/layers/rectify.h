/* Thresholded units: out = max(in, 0). With a softness h, the slope rises evenly from 0 to 1 as
 * the input goes from 0 to h. Score matching needs that, since it cannot see a sharp corner. */
#pragma once
#include "layer.h"

static int rectify_is_valid(const natcore_stack_layer *spec) {
    return spec->n_outputs == spec->n_inputs && spec->settings[0] >= 0;
}

INLINE real softness_of(const layer *self) { return self->spec->settings[0]; }

INLINE vec rectifier_slope(vec x, real softness) {
    if (softness == 0) return CHOOSE(x > 0, splat(1), splat(0));
    return at_most(at_least(x * (1 / softness), 0), 1);
}

static void rectify_forward(const layer *self, int width) {
    const real softness = softness_of(self);
    const buffers in = *self->in;
    const buffers out = *self->out;
    EACH_ENTRY (i, self->n_outputs, width) {
        vec x = AT(in.value + i);
        vec slope = rectifier_slope(x, softness);
        AT(out.value + i) = at_least(x - softness, 0) + softness / 2 * slope * slope;
    }
}

static void times_slope(const layer *self, const real *from, int width, real *to) {
    const real softness = softness_of(self);
    const real *x = self->in->value;
    EACH_ENTRY (i, self->n_outputs, width)
        AT(to + i) = rectifier_slope(AT(x + i), softness) * AT(from + i);
}

static void rectify_backward(const layer *self, int width) {
    times_slope(self, self->out->grad, width, self->in->grad);
}

static void rectify_tangent(const layer *self, int width) {
    times_slope(self, self->in->tangent, width, self->out->tangent);
}

static void rectify_backward_tangent(const layer *self, int width) {
    const real softness = softness_of(self);
    const buffers in = *self->in;
    const buffers out = *self->out;
    times_slope(self, out.grad_tangent, width, in.grad_tangent);
    if (softness == 0) return;
    EACH_ENTRY (i, self->n_outputs, width) {
        vec x = AT(in.value + i);
        vec curvature = CHOOSE((x > 0) & (x < softness), splat(1 / softness), splat(0));
        AT(in.grad_tangent + i) += curvature * AT(in.tangent + i) * AT(out.grad + i);
    }
}

static const layer_kind rectify_kind = {
    .name = "rectify",
    .is_valid = rectify_is_valid,
    .forward = rectify_forward,
    .backward = rectify_backward,
    .tangent = rectify_tangent,
    .backward_tangent = rectify_backward_tangent,
};
