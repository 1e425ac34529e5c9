/* The scalar functions phi(t) of natcore_phi, with the derivatives that the objectives need.
 * Everything is inlined, so a caller pays only for the fields that it reads. */
#pragma once
#include "../vector/functions.h"
#include "panel.h"

#define SHARPNESS ((real)4) /* of the threshold */
#define HALF ((real)0.5)

typedef struct {
    vec value, first, second, third;
    vec unscaled; /* the value of a curve that was scaled, before that */
} curve;

static int is_valid_term(const natcore_term *term) {
    const int n = term->n_coefficients;
    if (!term->is_present) return 1;
    switch (term->phi) {
        case NATCORE_ROOT:
            return n == 0;
        case NATCORE_THRESHOLD:
        case NATCORE_LOG:
        case NATCORE_LOG_COSH:
            return n == 1;
        case NATCORE_SCALED_THRESHOLD:
            return n == 2;
        case NATCORE_SPLINE:
            return n >= 1 && n <= NATCORE_MAX_KNOTS && term->knot_spacing > 0 &&
                   __builtin_isfinite(term->first_knot);
    }
    return 0;
}

INLINE const real *coefficients_of(const natcore_term *term, int unit) {
    return (const real *)term->coefficients + (ptrdiff_t)unit * term->n_coefficients;
}

INLINE curve scaled(curve f, real factor) {
    return (curve){.value = factor * f.value,
                   .first = factor * f.first,
                   .second = factor * f.second,
                   .third = factor * f.third,
                   .unscaled = f.value};
}

INLINE curve threshold_at(vec excess) {
    logistic f = logistic_at(SHARPNESS * excess);
    vec second = SHARPNESS * f.sigmoid * (1 - f.sigmoid);
    return (curve){.value = f.softplus / SHARPNESS,
                   .first = f.sigmoid,
                   .second = second,
                   .third = SHARPNESS * second * (1 - 2 * f.sigmoid)};
}

INLINE curve minus_log_cosh(vec t) {
    logistic f = logistic_at(2 * t);
    vec tanh = 2 * f.sigmoid - 1;
    vec flatness = 1 - tanh * tanh;
    return (curve){.value = t + (real)LN2 - f.softplus,
                   .first = -tanh,
                   .second = -flatness,
                   .third = 2 * tanh * flatness};
}

/* The hat function on [-1, 1], integrated twice: a ramp with a rounded corner at 0. */
INLINE curve rounded_ramp(vec s) {
    vec hat = at_least(1 - magnitude(s), 0);
    vec half_square = hat * hat * HALF;
    vec hat_slope = CHOOSE(s > 0, splat(-1), splat(1));
    return (curve){.value = at_least(s, 0) + half_square * hat * (real)(1. / 3),
                   .first = CHOOSE(s > 0, 1 - half_square, half_square),
                   .second = hat,
                   .third = CHOOSE(hat > 0, hat_slope, hat)};
}

INLINE curve spline_at(const natcore_term *term, const real *slopes, vec t) {
    const real spacing = term->knot_spacing;
    const real density = 1 / spacing;
    vec s = (t - (real)term->first_knot) * density;
    curve sum = {.value = slopes[0] * s, .first = splat(slopes[0])};
    for (int k = 1; k < term->n_coefficients; k++) {
        const real slope_change = slopes[k] - slopes[k - 1];
        s -= 1;
        curve ramp = rounded_ramp(s);
        sum.value += slope_change * ramp.value;
        sum.first += slope_change * ramp.first;
        sum.second += slope_change * ramp.second;
        sum.third += slope_change * ramp.third;
    }
    sum.value *= spacing;
    sum.second *= density;
    sum.third *= density * density;
    return sum;
}

INLINE curve phi_at(const natcore_term *term, int unit, vec t) {
    if (term->phi == NATCORE_ROOT) {
        vec g = -exponential(t * HALF);
        return (curve){.value = g, .first = g / 2, .second = g / 4, .third = g / 8};
    }
    const real *own = coefficients_of(term, unit);
    if (term->phi == NATCORE_LOG) return (curve){.value = -own[0] * t, .first = splat(-own[0])};
    if (term->phi == NATCORE_LOG_COSH) return scaled(minus_log_cosh(t), own[0]);
    if (term->phi == NATCORE_SPLINE) return spline_at(term, own, t);
    curve threshold = threshold_at(t + own[0]);
    return term->phi == NATCORE_THRESHOLD ? threshold : scaled(threshold, own[1]);
}

/* How a loss changes with a curve's value, first and second derivative, as `grad` has them. */
INLINE vec chain_rule(curve grad, vec value, vec first, vec second) {
    return grad.value * value + grad.first * first + grad.second * second;
}

/* Add that loss's derivative in each of a unit's coefficients to the lines that start at `sums`.
 * `at` is phi at t; its value is not read, nor any derivative that `grad` has no use for. */
INLINE void add_coefficient_grads(const natcore_term *term, int unit, vec t, curve at, curve grad,
                                  real *sums) {
    if (term->phi == NATCORE_ROOT) return;
    if (term->phi == NATCORE_LOG) {
        AT(sums) -= grad.value * t + grad.first;
        return;
    }
    if (term->phi == NATCORE_LOG_COSH) {
        curve plain = minus_log_cosh(t);
        AT(sums) += chain_rule(grad, plain.value, plain.first, plain.second);
        return;
    }
    if (term->phi != NATCORE_SPLINE) {
        AT(sums) += chain_rule(grad, at.first, at.second, at.third);
        if (term->phi == NATCORE_THRESHOLD) return;
        curve plain = threshold_at(t + coefficients_of(term, unit)[0]);
        AT(LINE(sums, 1)) += chain_rule(grad, plain.value, plain.first, plain.second);
        return;
    }
    const real spacing = term->knot_spacing;
    const real density = 1 / spacing;
    const int n_slopes = term->n_coefficients;
    const vec from_first_knot = t - (real)term->first_knot;
    vec s = from_first_knot * density;
    vec previous = grad.value * from_first_knot + grad.first;
    for (int k = 1; k < n_slopes; k++) {
        s -= 1;
        curve ramp = rounded_ramp(s);
        vec next = chain_rule(grad, spacing * ramp.value, ramp.first, density * ramp.second);
        AT(LINE(sums, k - 1)) += previous - next;
        previous = next;
    }
    AT(LINE(sums, n_slopes - 1)) += previous;
}
