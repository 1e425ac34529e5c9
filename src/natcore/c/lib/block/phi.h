/* The scalar functions phi(t) of natcore_phi, with the derivatives that the objectives need.
 * Everything is inlined, so a caller pays only for the fields that it reads. */
#pragma once
#include "../vector/functions.h"
#include "natcore.h"

typedef struct {
    vec value, first, second, third;
} curve;

/* The hat function on [-1, 1], integrated twice: a ramp with a rounded corner at 0. */
INLINE curve rounded_ramp(vec s) {
    vec hat = at_least(1 - magnitude(s), 0), half_square = hat * hat * (real)0.5;
    return (curve){at_least(s, 0) + half_square * hat * (real)(1. / 3),
                   CHOOSE(s > 0, 1 - half_square, half_square), hat,
                   CHOOSE(hat > 0, CHOOSE(s > 0, splat(-1), splat(1)), hat)};
}

INLINE curve phi_at(const natcore_block *block, int unit, vec t) {
    if (block->phi == NATCORE_ROOT) {
        vec g = -exponential(t * (real)0.5);
        return (curve){g, g * (real)0.5, g * (real)0.25, g * (real)0.125};
    }
    const real *own = (const real *)block->coefficients + (ptrdiff_t)unit * block->n_coefficients;
    if (block->phi == NATCORE_LOG) return (curve){-own[0] * t, splat(-own[0]), {0}, {0}};
    if (block->phi == NATCORE_THRESHOLD) {
        logistic f = logistic_at(4 * (t + own[0]));
        vec second = 4 * f.sigmoid * (1 - f.sigmoid);
        return (curve){f.softplus * (real)0.25, f.sigmoid, second, second * (4 - 8 * f.sigmoid)};
    }
    real spacing = block->knot_spacing, density = 1 / spacing;
    vec s = t * density;
    curve sum = {own[0] * s, splat(own[0]), {0}, {0}};
    for (int k = 1; k < block->n_coefficients; k++) {
        real bend = own[k] - own[k - 1];
        s -= 1;
        curve ramp = rounded_ramp(s);
        sum.value += bend * ramp.value, sum.first += bend * ramp.first;
        sum.second += bend * ramp.second, sum.third += bend * ramp.third;
    }
    return (curve){sum.value * spacing, sum.first, sum.second * density,
                   sum.third * (density * density)};
}

/* Add to `sums` the derivative in each coefficient of a loss whose derivatives in phi's value,
 * first and second derivative are `pull`. `at` is phi at t; its value is not read. */
INLINE void pull_coefficients(const natcore_block *block, vec t, curve at, curve pull, vec *sums) {
    if (block->phi == NATCORE_THRESHOLD)
        sums[0] += pull.value * at.first + pull.first * at.second + pull.second * at.third;
    if (block->phi == NATCORE_LOG) sums[0] -= pull.value * t + pull.first;
    if (block->phi != NATCORE_SPLINE) return;
    real spacing = block->knot_spacing, density = 1 / spacing;
    vec s = t * density, previous = pull.value * t + pull.first;
    for (int k = 1; k < block->n_coefficients; k++) {
        s -= 1;
        curve ramp = rounded_ramp(s);
        vec next = pull.value * spacing * ramp.value + pull.first * ramp.first +
                   pull.second * density * ramp.second;
        sums[k - 1] += previous - next;
        previous = next;
    }
    sums[block->n_coefficients - 1] += previous;
}
