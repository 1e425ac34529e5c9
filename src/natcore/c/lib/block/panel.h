/* The two layouts of a block of samples.
 *
 * A panel is [feature][BLOCK]: vectors run over samples, so every weight is a scalar, a sparse
 * matrix costs only its non-zeros, and no layer size needs to be a multiple of anything. Only its
 * first `width` lanes, a number of whole vectors, are in use. No lane affects another.
 * Rows are [BLOCK][row_stride(features)], for input, output and sums over samples. */
#pragma once
#include "../parallel.h"
#include "../vector/gemm.h"

#define BLOCK 64
#define HALF_BLOCK (BLOCK / 2)
#define LINE(panel, feature) ((panel) + (ptrdiff_t)(feature) * BLOCK)
#define EACH_VECTOR(lane, width) for (int lane = 0; lane < (width); lane += LANES)
#define EACH_ENTRY(at, features, width)                                                           \
    for (ptrdiff_t line_ = 0, end_ = (ptrdiff_t)(features) * BLOCK; line_ < end_; line_ += BLOCK) \
        for (ptrdiff_t at = line_; at < line_ + (width); at += LANES)
/* Unrolled, so that an array with a place for each vector can stay in registers. */
#define EACH_REGISTER(lane, width) \
    UNROLL for (int lane = 0; lane < BLOCK; lane += LANES) if (lane < (width))

/* Room for whole groups of noise, and an odd number of cache lines, so rows do not share sets. */
INLINE ptrdiff_t row_stride(int features) {
    return round_up(features, BLOCK) + CACHE_LINE / sizeof(real);
}

INLINE int64_t count_blocks(int64_t n) { return count_parts(n, BLOCK); }
INLINE void clear(real *values, ptrdiff_t n) { memset(values, 0, n * sizeof(real)); }
INLINE void copy(const real *from, ptrdiff_t n, real *to) { memcpy(to, from, n * sizeof(real)); }

INLINE real *take_panel(arena *memory, int features) {
    return TAKE(memory, real, round_up(features, LANES) * BLOCK);
}

INLINE real *take_rows(arena *memory, int features) {
    return TAKE(memory, real, row_stride(features) * BLOCK);
}

INLINE void rows_to_panel(const real *rows, int features, int width, real *panel) {
    transpose(rows, row_stride(features), width, features, panel, BLOCK);
}

INLINE void panel_to_rows(real *panel, int features, int width, real *rows) {
    clear(LINE(panel, features), (round_up(features, LANES) - features) * BLOCK);
    transpose(panel, BLOCK, features, width, rows, row_stride(features));
}

/* out = a in */
INLINE product panel_product(matrix a, const real *in, int width, real *out) {
    return (product){.a = a, .b = in, .b_step = BLOCK, .c = out, .c_step = BLOCK, .width = width};
}

/* The inner product of two panels' samples, for the vector of lanes that starts at `lane`. */
INLINE vec inner_products(const real *a, const real *b, int features, int lane) {
    vec sum = splat(0);
    for (int i = 0; i < features; i++) sum += AT(LINE(a, i) + lane) * AT(LINE(b, i) + lane);
    return sum;
}
