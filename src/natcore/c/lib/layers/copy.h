/* out = in. It stands in for a layer that has been run over whole maps, and carries its term. No
 * stack from outside may have one. */
#pragma once
#include "layer.h"

static int copy_is_valid(const natcore_stack_layer *spec) {
    (void)spec;
    return 0;
}

static void copy_lanes(const layer *self, const real *from, int width, real *to) {
    EACH_ENTRY (i, self->n_outputs, width) AT(to + i) = AT(from + i);
}

static void copy_forward(const layer *self, int width) {
    copy_lanes(self, self->in->value, width, self->out->value);
}

static void copy_backward(const layer *self, int width) {
    copy_lanes(self, self->out->grad, width, self->in->grad);
}

static void copy_tangent(const layer *self, int width) {
    copy_lanes(self, self->in->tangent, width, self->out->tangent);
}

static const layer_kind copy_kind = {
    .name = "copy",
    .is_valid = copy_is_valid,
    .forward = copy_forward,
    .backward = copy_backward,
    .tangent = copy_tangent,
};
