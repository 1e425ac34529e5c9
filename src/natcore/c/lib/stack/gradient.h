/* Where each learned array of a stack has its place: in the ledger, and in the flat gradient. */
#pragma once
#include "../layers/kinds.h"

typedef struct {
    int account, line, term_line;
} layer_places;

typedef struct {
    ledger books;
    int is_wanted; /* if not, the ledger holds the tallies alone */
    int constant_line;
    layer_places places[NATCORE_MAX_LAYERS];
} stack_gradient;

INLINE ptrdiff_t size_of(natcore_array array) { return (ptrdiff_t)array.n_rows * array.n_columns; }

INLINE ptrdiff_t count_coefficients(const natcore_stack_layer *given) {
    return given->term.is_present ? (ptrdiff_t)given->n_outputs * given->term.n_coefficients : 0;
}

static ptrdiff_t count_parameters(const natcore_stack_layer *given) {
    ptrdiff_t count = count_coefficients(given);
    for (int i = 0; i < given->n_learned; i++) count += size_of(given->arrays[i]);
    return count;
}

static layer_places open_layer(ledger *books, const natcore_stack_layer *given, real *result) {
    const int n_matrices = kind_of(given)->n_matrices;
    const real *end = result + count_parameters(given);
    layer_places places = {.account = books->n_accounts};
    for (int i = 0; i < n_matrices; i++) {
        open_account(books, given->arrays[i].n_rows, given->arrays[i].n_columns, result);
        result += size_of(given->arrays[i]);
    }
    places.line = open_lines(books, end - result, result);
    places.term_line = books->n_lines - count_coefficients(given);
    return places;
}

/* The ledger must be open. Returns the end of the layers' part of `flat`. */
static real *open_layers(stack_gradient *gradient, const natcore_stack *stack, real *flat) {
    gradient->is_wanted = 1;
    for (int i = 0; i < stack->n_layers; i++) {
        const natcore_stack_layer *given = &stack->layers[i];
        if (i < stack->n_fixed)
            clear(flat, count_parameters(given));
        else
            gradient->places[i] = open_layer(&gradient->books, given, flat);
        flat += count_parameters(given);
    }
    return flat;
}

/* The same with the constant. `flat` may be NULL. */
static void open_gradient(stack_gradient *gradient, const natcore_stack *stack, real *flat) {
    gradient->is_wanted = 0;
    if (!flat) return;
    real *constant = open_layers(gradient, stack, flat);
    gradient->constant_line = open_lines(&gradient->books, 1, constant);
}
