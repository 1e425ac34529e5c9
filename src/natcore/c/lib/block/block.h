/* Filter, square, pool, apply phi: the block of natcore_block, forwards and backwards. */
#pragma once
#include "linear.h"
#include "phi.h"
#include "pooling.h"

typedef struct {
    natcore_block block;
    linear filters;
    pooling pools;
    real *x, *y, *squares, *u, *t;
    real *slope; /* d phi / d t, until pull_to_filters makes it a derivative in u */
    real *dy;
} block_state;

static block_state plan_block(const natcore_block *block, int paired, arena *memory) {
    block_state s = {.block = *block};
    s.filters = plan_linear(block->filters, block->n_filters, block->n_inputs, 0, paired, memory);
    s.x = take_panel(memory, block->n_inputs);
    s.y = take_panel(memory, block->n_filters);
    s.t = take_panel(memory, block->n_units);
    s.slope = take_panel(memory, block->n_units);
    s.dy = take_panel(memory, block->n_filters);
    if (block->pooling) {
        s.pools = plan_pooling(block->pooling, block->n_units, block->n_filters, memory);
        s.squares = take_panel(memory, block->n_filters);
        s.u = take_panel(memory, block->n_units);
    }
    return s;
}

static void prepare_block(block_state *s) {
    prepare_linear(&s->filters);
    if (s->block.pooling) prepare_pooling(&s->pools);
}

/* From y to squares, u and t. */
static void activate_units(block_state *state) {
    const block_state s = *state;
    if (!s.block.pooling) {
        EACH_ENTRY (i, s.block.n_units) AT(s.t + i) = at_least(AT(s.y + i), 0);
        return;
    }
    EACH_ENTRY (i, s.block.n_filters) AT(s.squares + i) = AT(s.y + i) * AT(s.y + i);
    pool(&s.pools, s.squares, s.u);
    EACH_ENTRY (i, s.block.n_units) AT(s.t + i) = logarithm(1 + AT(s.u + i));
}

static void activate(block_state *s) {
    apply_linear(&s->filters, s->x, s->y);
    activate_units(s);
}

/* From t to slope, and to log_p unless it is NULL. */
INLINE void apply_phi(block_state *state, real *log_p) {
    const block_state s = *state;
    vec sum[BLOCK / LANES];
    EACH_VECTOR (l) sum[l / LANES] = splat(s.block.constant);
    for (int h = 0; h < s.block.n_units; h++)
        EACH_VECTOR (l) {
            curve phi = phi_at(&s.block, h, AT(LINE(s.t, h) + l));
            sum[l / LANES] += phi.value;
            AT(LINE(s.slope, h) + l) = phi.first;
        }
    if (log_p)
        EACH_VECTOR (l) AT(log_p + l) = sum[l / LANES];
}

/* From slope to dy. */
static void pull_to_filters(block_state *state) {
    const block_state s = *state;
    if (!s.block.pooling) {
        EACH_ENTRY (i, s.block.n_units)
            AT(s.dy + i) = CHOOSE(AT(s.y + i) > 0, AT(s.slope + i), splat(0));
        return;
    }
    EACH_ENTRY (i, s.block.n_units) AT(s.slope + i) /= 1 + AT(s.u + i);
    spread(&s.pools, s.slope, s.dy);
    EACH_ENTRY (i, s.block.n_filters) AT(s.dy + i) *= 2 * AT(s.y + i);
}

/* From dy to the score, which replaces x. */
static void pull_to_inputs(block_state *s) {
    const natcore_block *b = &s->block;
    GEMM(b->n_inputs, BLOCK, b->n_filters, b->filters, 1, b->n_inputs, s->dy, BLOCK, s->x, BLOCK);
}
