/* Fixed gain control, as in natcore.h: out = radius P v / |F v|, with v the centered input.
 * With rho = 1 / |F v| and w = rho F v, the other passes are
 *
 *     grad of v       = radius rho P' grad - rho (grad . out) F' w
 *     tangent of out  = radius rho P tangent - rho (w . F tangent) out
 */
#pragma once
#include "layer.h"

/* Rows of the triangular factor that are multiplied at once: fewer waste less on its zeros. */
#define NORM_STRIP (2 * TILE_ROWS)

enum { GAIN_PROJECTION, GAIN_NORM_FACTOR, GAIN_MEAN };
enum { GAIN_RADIUS, GAIN_REMOVE_DC, GAIN_TAPER_CONTRAST };

typedef struct {
    matrix projection, norm_factor;
    const real *mean;
    real radius;
    real taper_contrast; /* for stack/taper.h */
    int remove_dc;
} gain_weights;

typedef struct {
    gain_weights weights;
    real *centered;
    unsigned_factor rounded;        /* the same, for 8-bit products */
    real *units;                    /* one line: what each centered sample was multiplied by */
    real *white, *white_tangent;    /* w */
    real *inverse_norm;             /* one line: 1 / |F v| */
    real *growth;                   /* one line: the norm's tangent, over the norm */
    real *output_part, *white_part; /* of a grad, on its way through P' and F' */
} gain_state;
CHECK_STATE(gain_state);

static int gain_is_valid(const natcore_stack_layer *spec) {
    const natcore_array norm_factor = spec->arrays[GAIN_NORM_FACTOR];
    const natcore_array mean = spec->arrays[GAIN_MEAN];
    return has_shape(spec->arrays[GAIN_PROJECTION], spec->n_outputs, spec->n_inputs) &&
           (!norm_factor.n_rows ||
            has_shape(norm_factor, MAX(norm_factor.n_rows, 1), spec->n_inputs)) &&
           (!mean.n_rows || has_shape(mean, 1, spec->n_inputs)) &&
           spec->settings[GAIN_TAPER_CONTRAST] >= 0;
}

static gain_weights gain_weights_of(const natcore_stack_layer *spec) {
    const natcore_array norm_factor = spec->arrays[GAIN_NORM_FACTOR];
    const natcore_array mean = spec->arrays[GAIN_MEAN];
    const int n_norm = MIN(norm_factor.n_rows, spec->n_inputs); /* further rows are all zero */
    return (gain_weights){.projection = matrix_of(spec->arrays[GAIN_PROJECTION]),
                          .norm_factor = dense_matrix(norm_factor.values, n_norm, spec->n_inputs),
                          .mean = mean.n_rows ? mean.values : NULL,
                          .radius = spec->settings[GAIN_RADIUS],
                          .taper_contrast = spec->settings[GAIN_TAPER_CONTRAST],
                          .remove_dc = spec->settings[GAIN_REMOVE_DC] != 0};
}

/* Only the forward pass uses them. */
static int8_weights list_gain_matrices(const natcore_stack_layer *spec) {
    const gain_weights g = gain_weights_of(spec);
    int8_weights listed = {.n_matrices = 2};
    listed.matrices[GAIN_PROJECTION] = (int8_matrix){.weights = g.projection};
    listed.matrices[GAIN_NORM_FACTOR] = (int8_matrix){.weights = g.norm_factor, .is_triangular = 1};
    return listed;
}

static void gain_plan(layer *self, arena *memory) {
    gain_state *state = self->state;
    state->weights = gain_weights_of(self->spec);
    const int n_norm = state->weights.norm_factor.n_rows;
    state->centered = take_panel(memory, self->n_inputs);
    if (self->int8) state->rounded = take_int8_panel(memory, self->n_inputs);
    state->units = TAKE(memory, real, BLOCK);
    state->white = take_panel(memory, n_norm);
    state->inverse_norm = TAKE(memory, real, BLOCK);
    state->growth = TAKE(memory, real, BLOCK);
    state->white_tangent = take_panel_if(self->runs_tangent, memory, n_norm);
    state->output_part = take_panel_if(self->runs_backward, memory, self->n_outputs);
    state->white_part = take_panel_if(self->runs_backward, memory, n_norm);
}

/* The power of two that brings a magnitude to about 1. Multiplying by it is exact. */
INLINE vec unit_for(vec size) {
    const bits exponent_field = (bits)splat(INFINITY);
    const real smallest = BY_TYPE(0x1p-126, 0x1p-1022);
    size = at_most(at_least(size, smallest), 1 / smallest);
    return 1 / (vec)((bits)size & exponent_field);
}

/* For each sample, the unit of its largest value, or of the mean's if that is larger. */
static vec unit_of_samples(const gain_weights *g, const real *x) {
    vec largest = splat(0);
    for (int i = 0; i < g->projection.n_columns; i++) {
        vec size = magnitude(AT(LINE(x, i)));
        largest = CHOOSE(size > largest, size, largest);
        if (g->mean) largest = at_least(largest, fabs(g->mean[i]));
    }
    return unit_for(largest);
}

/* The same for the norm's factor, which is large if it was fitted to faint data. */
static real unit_of_factor(const gain_weights *g) {
    real largest = 0;
    if (!g->norm_factor.n_rows) return 1;
    for (int i = 0; i < g->norm_factor.n_columns; i++)
        largest = MAX(largest, fabs(g->norm_factor.values[i]));
    return largest > 0 ? unit_for(splat(largest))[0] : 1;
}

/* Center one vector of samples, and return the unit that they are now in. Where the norm will be
 * divided out, they are brought to a size whose squares can neither overflow nor vanish. */
static vec center(gain_weights g, const real *x, real *centered) {
    const int n = g.projection.n_columns;
    const vec unit = g.norm_factor.n_rows ? unit_of_samples(&g, x) : splat(1);
    vec first = splat(0);
    vec offset = splat(0);
    if (g.remove_dc) {
        /* Measuring from the first value makes a flat sample exactly zero. */
        first = AT(x) * unit;
        for (int i = 0; i < n; i++) offset += AT(LINE(x, i)) * unit - first;
        offset /= (real)n;
    }
    for (int i = 0; i < n; i++) {
        vec value = AT(LINE(x, i)) * unit - first - offset;
        AT(LINE(centered, i)) = g.mean ? value - g.mean[i] * unit : value;
    }
    return unit;
}

/* out = F in */
static void apply_factor(matrix factor, const real *in, int width, real *out) {
    for (int row = 0; row < factor.n_rows; row += NORM_STRIP) {
        matrix strip = rows_of(factor, row, MIN(row + NORM_STRIP, factor.n_rows));
        strip = columns_of(strip, row, factor.n_columns);
        gemm(panel_product(strip, LINE(in, row), width, LINE(out, row)));
    }
}

/* out += F' in */
static void add_factor_transposed(matrix factor, const real *in, int width, real *out) {
    for (int row = 0; row < factor.n_columns; row += NORM_STRIP) {
        const int end = MIN(row + NORM_STRIP, factor.n_columns);
        matrix strip =
            columns_of(rows_of(transposed(factor), row, end), 0, MIN(end, factor.n_rows));
        product p = panel_product(strip, in, width, LINE(out, row));
        p.add = 1;
        gemm(p);
    }
}

INLINE void scale_samples(real *panel, int features, int lane, vec scale) {
    for (int i = 0; i < features; i++) AT(LINE(panel, i) + lane) *= scale;
}

/* P v into the layer's output, and F v into `white`. */
static void project(const layer *self, int width) {
    const gain_state *state = self->state;
    if (!self->int8) {
        gemm(panel_product(state->weights.projection, state->centered, width, self->out->value));
        apply_factor(state->weights.norm_factor, state->centered, width, state->white);
        return;
    }
    const int8_matrix *matrices = self->int8->matrices;
    round_panel(state->centered, self->n_inputs, width, state->rounded);
    multiply_int8(&matrices[GAIN_PROJECTION], state->rounded, width, self->out->value);
    multiply_int8(&matrices[GAIN_NORM_FACTOR], state->rounded, width, state->white);
}

static void gain_forward(const layer *self, int width) {
    const gain_state state = *(gain_state *)self->state;
    const gain_weights g = state.weights;
    const int n_norm = g.norm_factor.n_rows;
    real *out = self->out->value;
    EACH_VECTOR (l, width) AT(state.units + l) = center(g, self->in->value + l, state.centered + l);
    project(self, width);
    if (!n_norm) return;

    const real factor_unit = unit_of_factor(&g);
    EACH_VECTOR (l, width) {
        vec squares = splat(0);
        for (int i = 0; i < n_norm; i++) {
            vec white = AT(LINE(state.white, i) + l) * factor_unit;
            squares += white * white;
        }
        const vec inverse = inverse_root(squares) * factor_unit;
        AT(state.inverse_norm + l) = inverse * AT(state.units + l);
        scale_samples(out, self->n_outputs, l, g.radius * inverse);
        if (self->runs_backward || self->runs_tangent)
            scale_samples(state.white, n_norm, l, inverse);
    }
}

/* to = P' output_part + F' white_part */
static void backward_through_matrices(const gain_state *state, int width, real *to) {
    gemm(panel_product(transposed(state->weights.projection), state->output_part, width, to));
    add_factor_transposed(state->weights.norm_factor, state->white_part, width, to);
}

/* Centering needs no pass of its own: where it removes the average, P and F are blind to that. */
static void gain_backward(const layer *self, int width) {
    const gain_state state = *(gain_state *)self->state;
    const int n_norm = state.weights.norm_factor.n_rows;
    const buffers out = *self->out;
    if (!n_norm) {
        gemm(panel_product(transposed(state.weights.projection), out.grad, width, self->in->grad));
        return;
    }
    EACH_VECTOR (l, width) {
        const vec inverse = AT(state.inverse_norm + l);
        const vec scale = state.weights.radius * inverse;
        const vec along = inner_products(out.grad, out.value, self->n_outputs, l);
        for (int i = 0; i < self->n_outputs; i++)
            AT(LINE(state.output_part, i) + l) = scale * AT(LINE(out.grad, i) + l);
        for (int i = 0; i < n_norm; i++)
            AT(LINE(state.white_part, i) + l) = -inverse * along * AT(LINE(state.white, i) + l);
    }
    backward_through_matrices(&state, width, self->in->grad);
}

static void gain_tangent(const layer *self, int width) {
    const gain_state state = *(gain_state *)self->state;
    const int n_norm = state.weights.norm_factor.n_rows;
    const buffers out = *self->out;
    gemm(panel_product(state.weights.projection, self->in->tangent, width, out.tangent));
    if (!n_norm) return;
    apply_factor(state.weights.norm_factor, self->in->tangent, width, state.white_tangent);
    EACH_VECTOR (l, width) {
        const vec inverse = AT(state.inverse_norm + l);
        const vec scale = state.weights.radius * inverse;
        const vec growth = inverse * inner_products(state.white, state.white_tangent, n_norm, l);
        AT(state.growth + l) = growth;
        for (ptrdiff_t i = l; i < (ptrdiff_t)self->n_outputs * BLOCK; i += BLOCK)
            AT(out.tangent + i) = scale * AT(out.tangent + i) - growth * AT(out.value + i);
        for (ptrdiff_t i = l; i < (ptrdiff_t)n_norm * BLOCK; i += BLOCK)
            AT(state.white_tangent + i) =
                inverse * AT(state.white_tangent + i) - growth * AT(state.white + i);
    }
}

static void gain_backward_tangent(const layer *self, int width) {
    const gain_state state = *(gain_state *)self->state;
    const int n_norm = state.weights.norm_factor.n_rows;
    const int n = self->n_outputs;
    const buffers out = *self->out;
    if (!n_norm) {
        const matrix back = transposed(state.weights.projection);
        gemm(panel_product(back, out.grad_tangent, width, self->in->grad_tangent));
        return;
    }
    EACH_VECTOR (l, width) {
        const vec inverse = AT(state.inverse_norm + l);
        const vec scale = state.weights.radius * inverse;
        const vec growth = AT(state.growth + l);
        const vec along = inner_products(out.grad, out.value, n, l);
        const vec along_tangent = inner_products(out.grad_tangent, out.value, n, l) +
                                  inner_products(out.grad, out.tangent, n, l);
        const vec of_white = -inverse * (along_tangent - growth * along);
        const vec of_white_tangent = -inverse * along;
        for (ptrdiff_t i = l; i < (ptrdiff_t)n * BLOCK; i += BLOCK)
            AT(state.output_part + i) =
                scale * (AT(out.grad_tangent + i) - growth * AT(out.grad + i));
        for (ptrdiff_t i = l; i < (ptrdiff_t)n_norm * BLOCK; i += BLOCK)
            AT(state.white_part + i) =
                of_white * AT(state.white + i) + of_white_tangent * AT(state.white_tangent + i);
    }
    backward_through_matrices(&state, width, self->in->grad_tangent);
}

static const layer_kind gain_kind = {
    .name = "gain",
    .is_valid = gain_is_valid,
    .plan = gain_plan,
    .forward = gain_forward,
    .backward = gain_backward,
    .tangent = gain_tangent,
    .backward_tangent = gain_backward_tangent,
};
