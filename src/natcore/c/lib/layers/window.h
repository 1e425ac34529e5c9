/* A square of neighboring places in a map, joined into one vector. It has no passes of its own:
 * the jobs on whole images cut the stack here (stack/convolution.h), and all others refuse it. */
#pragma once
#include "layer.h"

enum { WINDOW_SIDE, WINDOW_STRIDE };
enum { LARGEST_WINDOW_SIDE = 64 };

static int window_is_valid(const natcore_stack_layer *spec) {
    const double side = spec->settings[WINDOW_SIDE];
    const double stride = spec->settings[WINDOW_STRIDE];
    const double n_values = side * side * spec->n_inputs;
    const int are_whole = side == floor(side) && stride == floor(stride);
    return are_whole && stride >= 1 && stride <= side && side <= LARGEST_WINDOW_SIDE &&
           spec->n_outputs == n_values + 1 && !spec->term.is_present;
}

static const layer_kind window_kind = {.name = "window", .is_valid = window_is_valid};
