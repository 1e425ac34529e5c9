/* The energy of each polarity: out = max(in - t, 0)^2, and after those max(-in - t, 0)^2. */
#pragma once
#include "layer.h"

static int polarities_is_valid(const natcore_stack_layer *spec) {
    return spec->n_outputs == 2 * spec->n_inputs && spec->settings[0] >= 0;
}

/* How far an input lies beyond the threshold, on each side. */
typedef struct {
    vec on, off;
} excesses;

INLINE excesses excesses_at(const layer *self, ptrdiff_t i) {
    const real threshold = self->spec->settings[0];
    vec x = AT(self->in->value + i);
    return (excesses){.on = at_least(x - threshold, 0), .off = at_least(-x - threshold, 0)};
}

/* From an entry of the first half of the outputs to its partner in the second. */
INLINE ptrdiff_t off_half(const layer *self) { return (ptrdiff_t)self->n_inputs * BLOCK; }

static void polarities_forward(const layer *self, int width) {
    real *on = self->out->value;
    real *off = on + off_half(self);
    EACH_ENTRY (i, self->n_inputs, width) {
        const excesses e = excesses_at(self, i);
        AT(on + i) = e.on * e.on;
        AT(off + i) = e.off * e.off;
    }
}

static void down_both_slopes(const layer *self, const real *on, int width, real *to) {
    const real *off = on + off_half(self);
    EACH_ENTRY (i, self->n_inputs, width) {
        const excesses e = excesses_at(self, i);
        AT(to + i) = 2 * (e.on * AT(on + i) - e.off * AT(off + i));
    }
}

static void polarities_backward(const layer *self, int width) {
    down_both_slopes(self, self->out->grad, width, self->in->grad);
}

static void polarities_tangent(const layer *self, int width) {
    real *on = self->out->tangent;
    real *off = on + off_half(self);
    EACH_ENTRY (i, self->n_inputs, width) {
        const excesses e = excesses_at(self, i);
        vec twice = 2 * AT(self->in->tangent + i);
        AT(on + i) = e.on * twice;
        AT(off + i) = -e.off * twice;
    }
}

static void polarities_backward_tangent(const layer *self, int width) {
    const buffers in = *self->in;
    const real *on_grad = self->out->grad;
    const real *off_grad = on_grad + off_half(self);
    down_both_slopes(self, self->out->grad_tangent, width, in.grad_tangent);
    EACH_ENTRY (i, self->n_inputs, width) {
        const excesses e = excesses_at(self, i);
        vec of_on = CHOOSE(e.on > 0, (vec)AT(on_grad + i), splat(0));
        vec of_off = CHOOSE(e.off > 0, (vec)AT(off_grad + i), splat(0));
        AT(in.grad_tangent + i) += 2 * (of_on + of_off) * AT(in.tangent + i);
    }
}

static const layer_kind polarities_kind = {
    .name = "polarities",
    .is_valid = polarities_is_valid,
    .forward = polarities_forward,
    .backward = polarities_backward,
    .tangent = polarities_tangent,
    .backward_tangent = polarities_backward_tangent,
};
