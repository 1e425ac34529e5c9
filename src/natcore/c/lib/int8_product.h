/* The exact product of two matrices of bytes. int8_product.c is compiled once for each instruction
 * set, and all its forms give the same bits.
 *
 * Four bytes that are neighbors in the sum make a quad, which is one word. AVX2 adds the products
 * of a quad's first two bytes into one 16-bit sum, and those of its last two into another: we call
 * these its halves. By the Cauchy-Schwarz inequality, no such sum can overflow if each half of each
 * row of A, and of each column of B, has a norm within the limit below. vector/rounding.h sees to
 * that, for any input. */
#pragma once
#include <stddef.h>
#include <stdint.h>

/* A longer sum is cut into segments, since it would leave each byte fewer levels. */
enum { QUAD = 4, SEGMENT = 160, SEGMENT_QUADS = SEGMENT / QUAD };

enum { SIGNED_LARGEST = 64, SIGNED_NORM = 141 };
enum { UNSIGNED_LARGEST = 127, UNSIGNED_NORM = 232, UNSIGNED_ZERO = 128 };
_Static_assert((SIGNED_NORM * UNSIGNED_NORM) <= INT16_MAX, "a half's sum could overflow");
_Static_assert(2 * SIGNED_LARGEST * UINT8_MAX <= INT16_MAX, "two products could saturate");

/* C = diag(row_scales) A B diag(column_scales), for up to one segment. */
typedef struct {
    const uint32_t *a;         /* [quad][row], of signed bytes */
    const uint32_t *half_sums; /* [row], of two int16: the sums of the row's halves */
    const uint32_t *b;         /* [quad][column], of bytes that hold a value plus UNSIGNED_ZERO */
    const float *row_scales, *column_scales;
    float *c;
    ptrdiff_t a_step, b_step, c_step;
    int n_rows, n_quads;
    int width; /* of B and C, which is rounded up to whole vectors */
    int add;   /* to what C holds */
} int8_product;

typedef void int8_kernel(const int8_product *p);

/* In the form that dispatch.c has chosen. */
void natcore_multiply_int8(const int8_product *p);
