/* A weighted sum over the places of a window, for each feature by itself. It follows a window, as
 * filters do, and has no use for the 1 in which that ends. Its passes work on whole maps, and are
 * in stack/blurred_maps.h. */
#pragma once
#include "layer.h"

static int blur_is_valid(const natcore_stack_layer *spec) {
    const natcore_array taps = spec->arrays[0];
    return has_shape(taps, 1, taps.n_columns) &&
           spec->n_inputs == (int64_t)taps.n_columns * spec->n_outputs + 1;
}

static const layer_kind blur_kind = {.name = "blur", .is_valid = blur_is_valid};
