/* Where each learned array of a stack lies in the accumulator, and in the flat gradient. */
#pragma once
#include "../layers/kinds.h"

typedef struct {
    int matrix_index, line, term_line;
} layer_offsets;

typedef struct {
    accumulator acc;
    int is_wanted; /* if not, the accumulator holds the metrics alone */
    int constant_line;
    layer_offsets offsets[NATCORE_MAX_LAYERS];
} stack_gradient;

INLINE ptrdiff_t size_of(natcore_array array) { return (ptrdiff_t)array.n_rows * array.n_columns; }

INLINE ptrdiff_t count_coefficients(const natcore_stack_layer *spec) {
    return spec->term.is_present ? (ptrdiff_t)spec->n_outputs * spec->term.n_coefficients : 0;
}

static ptrdiff_t count_parameters(const natcore_stack_layer *spec) {
    ptrdiff_t count = count_coefficients(spec);
    for (int i = 0; i < spec->n_learned; i++) count += size_of(spec->arrays[i]);
    return count;
}

static layer_offsets add_layer_sums(accumulator *acc, const natcore_stack_layer *spec,
                                    real *result) {
    const int n_matrices = kind_of(spec)->n_matrices;
    const real *end = result + count_parameters(spec);
    layer_offsets offsets = {.matrix_index = acc->n_matrices};
    for (int i = 0; i < n_matrices; i++) {
        add_matrix(acc, spec->arrays[i].n_rows, spec->arrays[i].n_columns, result);
        result += size_of(spec->arrays[i]);
    }
    offsets.line = add_lines(acc, end - result, result);
    offsets.term_line = acc->n_lines - count_coefficients(spec);
    return offsets;
}

/* The accumulator must be initialized. Returns the end of the layers' part of `flat`. */
static real *add_stack_sums(stack_gradient *gradient, const natcore_stack *stack, real *flat) {
    gradient->is_wanted = 1;
    for (int i = 0; i < stack->n_layers; i++) {
        const natcore_stack_layer *spec = &stack->layers[i];
        if (i < stack->n_fixed)
            clear(flat, count_parameters(spec));
        else
            gradient->offsets[i] = add_layer_sums(&gradient->acc, spec, flat);
        flat += count_parameters(spec);
    }
    return flat;
}

/* The same with the constant. `flat` may be NULL. */
static void init_gradient(stack_gradient *gradient, const natcore_stack *stack, real *flat) {
    gradient->is_wanted = 0;
    if (!flat) return;
    real *constant = add_stack_sums(gradient, stack, flat);
    gradient->constant_line = add_lines(&gradient->acc, 1, constant);
}
