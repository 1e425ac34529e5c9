/* Rounding columns of numbers to bytes, within the limits of int8_product.h. Each column has a
 * scale, which is the value of one level. Each lane of a vector is a column, whose numbers lie
 * `step` apart, and whose depth is a number of whole quads. */
#pragma once
#include "../int8_product.h"
#include "functions.h"

/* The norm of a half of a segment of ones, rounded up. */
enum { HALF_OF_ONES = 9 };
_Static_assert((HALF_OF_ONES * HALF_OF_ONES) > SEGMENT / 2, "it is too small");

/* Limits before rounding, which may move each number by up to a level. */
typedef struct {
    real largest, norm;
} level_limits;

static const level_limits signed_limits = {.largest = SIGNED_LARGEST - 1,
                                           .norm = SIGNED_NORM - HALF_OF_ONES};
static const level_limits unsigned_limits = {.largest = UNSIGNED_LARGEST - 1,
                                             .norm = UNSIGNED_NORM - HALF_OF_ONES};

/* The least scale that keeps up to one segment within the limits. It is NaN if any number is. */
INLINE vec find_scale(const real *column, ptrdiff_t step, int depth, level_limits limits) {
    vec sizes[QUAD] = {0};
    vec squares[QUAD] = {0};
    for (int k = 0; k < depth; k += QUAD) {
        UNROLL for (int i = 0; i < QUAD; i++) {
            const vec x = AT(column + (k + i) * step);
            sizes[i] = LARGER(magnitude(x), sizes[i]);
            squares[i] += x * x;
        }
    }
    const vec largest = LARGER(LARGER(sizes[0], sizes[1]), LARGER(sizes[2], sizes[3]));
    const vec first_half = squares[0] + squares[1];
    const vec second_half = squares[2] + squares[3];
    const vec by_norm = square_root(LARGER(first_half, second_half)) / limits.norm;

    /* Where the squares might have vanished or overflowed, assume the worst. */
    const vec by_worst_norm = largest * (HALF_OF_ONES / limits.norm);
    const vec by_any_norm =
        CHOOSE((largest > (real)0x1p-40) & (largest < (real)0x1p40), by_norm, by_worst_norm);
    const vec scale = at_least(LARGER(largest / limits.largest, by_any_norm), FLT_MIN);
    const vec total = first_half + second_half;
    return CHOOSE(total == total, scale, total);
}

/* Write the quads of column / scale + dither, in signed bytes. `dither` may be NULL, or has a
 * number from -1/2 to 1/2 for each depth. Returns the sums of the two halves, as the product takes
 * them. */
INLINE words round_to_quads(const real *column, ptrdiff_t step, int depth, vec scale,
                            const real *dither, uint32_t flipped_bits, uint32_t *quads,
                            ptrdiff_t quad_step) {
    const vec inverse = 1 / scale;
    words first_half = {0};
    words second_half = {0};
    for (int k = 0; k < depth; k += QUAD, quads += quad_step) {
        words levels[QUAD];
        words quad = {0};
        UNROLL for (int i = 0; i < QUAD; i++) {
            vec x = AT(column + (k + i) * step) * inverse;
            if (dither) x += dither[k + i];
            /* The nearest whole number is now in the low bits, which alone are used. */
            levels[i] = __builtin_convertvector((bits)(x + ROUNDER), words);
            quad |= (levels[i] & UINT8_MAX) << 8 * i;
        }
        WORDS_AT(quads) = quad ^ flipped_bits;
        first_half += levels[0] + levels[1];
        second_half += levels[2] + levels[3];
    }
    return (first_half & UINT16_MAX) | second_half << 16;
}

/* Up to one segment of the product's left factor, A. */
typedef struct {
    uint32_t *quads; /* [quad][step] */
    uint32_t *half_sums;
    real *scales;
    ptrdiff_t step;
} signed_factor;

/* The product's right factor, B, which may have many segments. */
typedef struct {
    uint32_t *quads; /* [quad][step] */
    real *scales;
    ptrdiff_t step;
} unsigned_factor;

/* Each column of `numbers` becomes a row of A. */
INLINE void round_signed(const real *numbers, ptrdiff_t step, int depth, int width,
                         const real *dither, signed_factor a) {
    for (int j = 0; j < width; j += LANES) {
        const vec scale = find_scale(numbers + j, step, depth, signed_limits);
        AT(a.scales + j) = scale;
        WORDS_AT(a.half_sums + j) =
            round_to_quads(numbers + j, step, depth, scale, dither, 0, a.quads + j, a.step);
    }
}

INLINE void round_unsigned(const real *numbers, ptrdiff_t step, int depth, int width,
                           const real *dither, unsigned_factor b) {
    const uint32_t plus_zero = UNSIGNED_ZERO * 0x01010101u; /* flipping the top bit adds it */
    for (int j = 0; j < width; j += LANES) {
        vec scale = splat(0);
        for (int k = 0; k < depth; k += SEGMENT) {
            const real *segment = numbers + k * step + j;
            const vec own = find_scale(segment, step, MIN(SEGMENT, depth - k), unsigned_limits);
            scale = CHOOSE((own > scale) | (own != own), own, scale);
        }
        AT(b.scales + j) = scale;
        round_to_quads(numbers + j, step, depth, scale, dither, plus_zero, b.quads + j, b.step);
    }
}

/* Only float32 stacks have 8-bit products. */
INLINE int use_int8(int is_wanted) { return REAL_BITS == 32 && is_wanted; }

typedef struct {
    int n_rows, depth, width;
} product_shape;

static void multiply_rounded(signed_factor a, unsigned_factor b, product_shape shape, int add,
                             real *c, ptrdiff_t c_step) {
    natcore_multiply_int8(&(int8_product){.a = a.quads,
                                          .half_sums = a.half_sums,
                                          .b = b.quads,
                                          .row_scales = (float *)a.scales,
                                          .column_scales = (float *)b.scales,
                                          .c = (float *)c,
                                          .a_step = a.step,
                                          .b_step = b.step,
                                          .c_step = c_step,
                                          .n_rows = shape.n_rows,
                                          .n_quads = count_parts(shape.depth, QUAD),
                                          .width = shape.width,
                                          .add = add});
}
