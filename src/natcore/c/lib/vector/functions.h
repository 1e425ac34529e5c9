/* exp, log and what is built on them. NaN goes through. */
#pragma once
#include "simd.h"

#define MANTISSA_BITS BY_TYPE(23, 52)
#define LN2 0.693147180559945309417
/* Adding this leaves a small integer in the low bits of the mantissa. */
#define ROUNDER ((real)BY_TYPE(0x1.8p23, 0x1.8p52))

/* Saturates where the result would leave the normal numbers. */
INLINE vec exponential(vec x) {
    x = at_most(at_least(x, BY_TYPE(-86, -700)), BY_TYPE(86, 700));
    vec shifted = x * (real)(1 / LN2) + ROUNDER, n = shifted - ROUNDER;
    vec r = x - n * (real)0.693359375 + n * (real)2.1219444005469058277e-4;
    static const double taylor[] = {1.,
                                    1.,
                                    1. / 2,
                                    1. / 6,
                                    1. / 24,
                                    1. / 120,
                                    1. / 720,
                                    1. / 5040,
                                    1. / 40320,
                                    1. / 362880,
                                    1. / 3628800,
                                    1. / 39916800,
                                    1. / 479001600,
                                    1. / 6227020800};
    enum { DEGREE = BY_TYPE(7, 13) };
    vec sum = splat(taylor[DEGREE]);
    UNROLL for (int k = DEGREE - 1; k >= 0; k--) sum = sum * r + (real)taylor[k];
    return sum * (vec)(((bits)shifted << MANTISSA_BITS) + (bits)splat(1));
}

/* For positive normal x: x = 2^e m with m near 1, and ln m = 2 artanh((m - 1) / (m + 1)). */
INLINE vec logarithm(vec x) {
    bits biased = ((bits)x + ((bits)splat(1) - (bits)splat(0.70710678118654752))) >> MANTISSA_BITS;
    bits exponent = biased - BY_TYPE(127, 1023);
    vec m = (vec)((bits)x - (exponent << MANTISSA_BITS));
    vec e = (vec)(exponent + (bits)splat(ROUNDER)) - ROUNDER;
    enum { LAST = BY_TYPE(9, 21) };
    vec s = (m - 1) / (m + 1), s2 = s * s, sum = splat(2. / LAST);
    UNROLL for (int k = LAST - 2; k >= 1; k -= 2) sum = sum * s2 + (real)(2. / k);
    return sum * s + (e * (real)LN2 + (x - x));
}

typedef struct {
    vec softplus, sigmoid;
} logistic;

INLINE logistic logistic_at(vec x) {
    vec tail = exponential(-magnitude(x));
    return (logistic){at_least(x, 0) + logarithm(1 + tail),
                      CHOOSE(x < 0, tail, splat(1)) / (1 + tail)};
}
