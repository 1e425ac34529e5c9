/* Gain control and the layers of natcore_network, on panels whose first `width` samples count. */
#pragma once
#include "../vector/functions.h"
#include "pooling.h"

/* Rows of the triangular factor that are multiplied at once: fewer waste less on its zeros. */
#define NORM_STRIP (2 * TILE_ROWS)

INLINE vec gain_from_squares(const natcore_gain *gain, vec squares) {
    return CHOOSE(squares == 0, splat(0), (real)gain->radius / square_root(squares));
}

/* The power of two that brings a magnitude to about 1. Multiplying by it is exact. */
INLINE vec unit_for(vec size) {
    const bits exponent_field = (bits)splat(INFINITY);
    size = at_most(at_least(size, BY_TYPE(0x1p-126, 0x1p-1022)), BY_TYPE(0x1p126, 0x1p1022));
    return 1 / (vec)((bits)size & exponent_field);
}

/* For each sample, the unit of its largest value, or of the mean's if that is larger. */
static vec unit_of_samples(const natcore_gain *gain, const real *x) {
    const real *mean = gain->mean;
    vec largest = splat(0);
    for (int i = 0; i < gain->n_inputs; i++) {
        vec size = magnitude(AT(LINE(x, i)));
        largest = CHOOSE(size > largest, size, largest);
        if (mean) largest = at_least(largest, mean[i] < 0 ? -mean[i] : mean[i]);
    }
    return unit_for(largest);
}

/* Where the norm will be divided out, samples are also brought to a size whose squares can
 * neither overflow nor vanish. */
static void centre(const natcore_gain *gain, real *x, int width) {
    const real *mean = gain->mean;
    const int n = gain->n_inputs;
    if (!mean && !gain->remove_dc && !gain->n_norm) return;
    for (int l = 0; l < width; l += LANES) {
        vec unit = gain->n_norm ? unit_of_samples(gain, x + l) : splat(1);
        vec first = splat(0), offset = splat(0);
        if (gain->remove_dc) {
            /* Measuring from the first value makes a flat sample exactly zero. */
            first = AT(x + l) * unit;
            for (int i = 0; i < n; i++) offset += AT(LINE(x, i) + l) * unit - first;
            offset /= (real)n;
        }
        for (int i = 0; i < n; i++) {
            vec centred = AT(LINE(x, i) + l) * unit - first - offset;
            AT(LINE(x, i) + l) = mean ? centred - mean[i] * unit : centred;
        }
    }
}

/* The same for the norm's factor, which is large if it was fitted to faint data. */
static vec unit_of_factor(const natcore_gain *gain) {
    const real *first_row = gain->norm_factor;
    vec largest = splat(0);
    for (int i = 0; i < gain->n_inputs; i++)
        largest = at_least(largest, first_row[i] < 0 ? -first_row[i] : first_row[i]);
    return largest[0] > 0 ? unit_for(largest) : splat(1);
}

/* x is spoilt. */
static void apply_gain(const natcore_gain *gain, real *x, int width, real *out) {
    const int n = gain->n_inputs;
    centre(gain, x, width);
    GEMM(gain->n_outputs, width, n, gain->projection, n, 1, x, BLOCK, out, BLOCK);
    if (!gain->n_norm) return;
    _Alignas(64) real strip[NORM_STRIP * BLOCK];
    vec squares[BLOCK / LANES] = {0};
    const vec unit = unit_of_factor(gain);
    for (int row = 0; row < MIN(gain->n_norm, n); row += NORM_STRIP) {
        int height = MIN(NORM_STRIP, gain->n_norm - row);
        const real *corner = (const real *)gain->norm_factor + (ptrdiff_t)row * (n + 1);
        GEMM(height, width, n - row, corner, n, 1, LINE(x, row), BLOCK, strip, BLOCK);
        for (int i = 0; i < height; i++)
            for (int l = 0; l < width; l += LANES) {
                vec white = AT(LINE(strip, i) + l) * unit;
                squares[l / LANES] += white * white;
            }
    }
    for (int l = 0; l < BLOCK; l += LANES) {
        vec scale = gain_from_squares(gain, squares[l / LANES]) * unit;
        for (int i = 0; i < gain->n_outputs; i++)
            AT(LINE(out, i) + l) = l < width ? (vec)AT(LINE(out, i) + l) * scale : splat(0);
    }
}

typedef struct {
    const natcore_network *network;
    natcore_layer layer;
    int n_units;
    pooling pools;
    real *y1, *y2, *y3, *rows;
} upper_layers;

static upper_layers plan_upper_layers(const natcore_network *net, natcore_layer layer,
                                      arena *memory) {
    upper_layers s = {net, layer, net->layer1.n_outputs,
                      .y1 = take_panel(memory, net->layer1.n_outputs)};
    if (layer >= NATCORE_Y2) {
        s.pools = plan_pooling(net->pooling, net->n_pools, net->layer1.n_outputs, memory);
        s.y2 = take_panel(memory, s.n_units = net->n_pools);
    }
    if (layer >= NATCORE_DRIVE3) s.y3 = take_panel(memory, s.n_units = net->layer3.n_outputs);
    s.rows = take_rows(memory, s.n_units);
    return s;
}

static void prepare_upper_layers(upper_layers *s) {
    clear(s->y1, (ptrdiff_t)s->network->layer1.n_outputs * BLOCK);
    if (s->layer >= NATCORE_Y2) prepare_pooling(&s->pools);
}

/* From y1, which is spoilt, to the panel of the layer asked for. */
static real *apply_upper_layers(upper_layers *state, int width) {
    const upper_layers s = *state;
    if (s.layer == NATCORE_Y1) return s.y1;
    EACH_ENTRY (i, s.pools.n_filters) AT(s.y1 + i) *= AT(s.y1 + i);
    pool(&s.pools, s.y1, s.y2);
    EACH_ENTRY (i, s.pools.n_units) AT(s.y2 + i) = logarithm(1 + AT(s.y2 + i));
    if (s.layer == NATCORE_Y2) return s.y2;
    apply_gain(&s.network->layer3, s.y2, width, s.y3);
    if (s.layer == NATCORE_Y3)
        EACH_ENTRY (i, s.n_units) AT(s.y3 + i) = at_least(AT(s.y3 + i), 0);
    return s.y3;
}
