/* A weighted sum over the places of a window, for each feature by itself. It follows a window, as
 * filters do, and has no use for the 1 in which that ends. */
#pragma once
#include "layer.h"

static int blur_is_valid(const natcore_stack_layer *spec) {
    const natcore_array taps = spec->arrays[0];
    return has_shape(taps, 1, taps.n_columns) &&
           spec->n_inputs == (int64_t)taps.n_columns * spec->n_outputs + 1;
}

static void sum_places(const layer *self, const real *window, int width, real *sums) {
    const real *taps = self->spec->arrays[0].values;
    const int n_places = self->spec->arrays[0].n_columns;
    const ptrdiff_t place_step = (ptrdiff_t)self->n_outputs * BLOCK;
    EACH_ENTRY (i, self->n_outputs, width) AT(sums + i) = taps[0] * AT(window + i);
    for (int place = 1; place < n_places; place++) {
        const real *features = window + place * place_step;
        EACH_ENTRY (i, self->n_outputs, width) AT(sums + i) += taps[place] * AT(features + i);
    }
}

static void spread_over_places(const layer *self, const real *sums, int width, real *window) {
    const real *taps = self->spec->arrays[0].values;
    const int n_places = self->spec->arrays[0].n_columns;
    for (int place = 0; place < n_places; place++) {
        real *features = LINE(window, place * self->n_outputs);
        EACH_ENTRY (i, self->n_outputs, width) AT(features + i) = taps[place] * AT(sums + i);
    }
    EACH_VECTOR (l, width) AT(LINE(window, self->n_inputs - 1) + l) = splat(0);
}

static void blur_forward(const layer *self, int width) {
    sum_places(self, self->in->value, width, self->out->value);
}

static void blur_backward(const layer *self, int width) {
    spread_over_places(self, self->out->grad, width, self->in->grad);
}

static void blur_tangent(const layer *self, int width) {
    sum_places(self, self->in->tangent, width, self->out->tangent);
}

static void blur_backward_tangent(const layer *self, int width) {
    spread_over_places(self, self->out->grad_tangent, width, self->in->grad_tangent);
}

static const layer_kind blur_kind = {
    .name = "blur",
    .is_valid = blur_is_valid,
    .forward = blur_forward,
    .backward = blur_backward,
    .tangent = blur_tangent,
    .backward_tangent = blur_backward_tangent,
};
