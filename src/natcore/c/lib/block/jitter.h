/* The noisy copies of natcore_jitter. On a sphere of radius R, the copy of x is y = R z / |z| with
 * z = x + sigma e, and the score of that jitter is (|z| / R) (x - y (x . y) / R^2) / sigma^2.
 * Components that the model drops take part through one normal and one chi-squared draw. */
#pragma once
#include "../vector/random.h"
#include "samples.h"

/* What denoising needs to know of each copy, beside the score of its jitter. */
typedef struct {
    real inverse_square[BLOCK]; /* of its sphere's radius, or 0 */
    real hidden_squares[BLOCK]; /* of that score's hidden coordinates */
    real weight[BLOCK];         /* which measures a score as if on the noise's sphere */
} copy_geometry;

INLINE double row_product(const real *a, const real *b, int n) {
    vec sum = splat(0);
    for (int i = 0; i < n; i += LANES) sum += AT(a + i) * AT(b + i);
    return sum_lanes(sum);
}

/* `noisy` arrives holding e, and `sign` is that of this half of the pair. */
static void jitter_on_sphere(const natcore_jitter *jitter, uint64_t number, real sign, int n,
                             const real *x, real *noisy, real *target, copy_geometry *geometry,
                             int lane) {
    const natcore_noise *noise = &jitter->noise;
    const double visible_square = row_product(x, x, n);
    const double square = noise->n_hidden ? noise->radius * noise->radius : visible_square;
    const double radius = sqrt(square);
    const double sigma = jitter->sigma * radius / noise->radius;
    const real step = sign * sigma;
    for (int i = 0; i < n; i += LANES) AT(noisy + i) = AT(x + i) + step * AT(noisy + i);

    /* Of the hidden coordinates, all that matters is the part along their own direction, and the
     * length of the rest. */
    const double hidden = sqrt(fmax(square - visible_square, 0));
    double along = 0;
    double across_square = 0;
    if (noise->n_hidden) {
        real normals[NORMAL_GROUP];
        draw_normals(noise->seed, noise->first + number, JITTER_STREAM, 1, normals);
        along = hidden + step * normals[0];
    }
    if (noise->n_hidden > 1) {
        double squares = draw_chi_square(noise->seed, noise->first + number, noise->n_hidden - 1);
        across_square = sigma * sigma * squares;
    }
    const double length = sqrt(row_product(noisy, noisy, n) + along * along + across_square);
    const double shrink = length > 0 ? radius / length : 0;
    for (int i = 0; i < n; i += LANES) AT(noisy + i) *= (real)shrink;
    if (!target) return;

    const double inverse_square = square > 0 ? 1 / square : 0;
    const double cosine = (row_product(x, noisy, n) + hidden * along * shrink) * inverse_square;
    const double steepness = shrink > 0 ? 1 / (shrink * sigma * sigma) : 0;
    for (int i = 0; i < n; i += LANES)
        AT(target + i) = (real)steepness * (AT(x + i) - (real)cosine * AT(noisy + i));
    const double hidden_along = hidden - cosine * shrink * along;
    const double hidden_across_square = cosine * cosine * shrink * shrink * across_square;
    geometry->hidden_squares[lane] =
        steepness * steepness * (hidden_along * hidden_along + hidden_across_square);
    geometry->inverse_square[lane] = inverse_square;
    geometry->weight[lane] = square / (noise->radius * noise->radius);
}

static void jitter_in_space(real sigma, int n, const real *x, real *noisy, real *target) {
    for (int i = 0; i < n; i += LANES) {
        vec e = AT(noisy + i);
        AT(noisy + i) = AT(x + i) + sigma * e;
        if (target) AT(target + i) = e * (-1 / sigma);
    }
}

/* One copy of each row of x. `targets` gets the jitter's score; it and `notes` may both be NULL. */
static void jitter_rows(const natcore_jitter *jitter, piece part, int draw, int n, const real *x,
                        real *copies, real *targets, copy_geometry *geometry) {
    const natcore_noise normal = {.seed = jitter->noise.seed, .first = jitter->noise.first};
    const int n_pairs = (jitter->n_draws + 1) / 2;
    const real sign = draw % 2 ? -1 : 1;
    if (geometry) {
        *geometry = (copy_geometry){0};
        mark_present(part.count, geometry->weight);
    }
    for (int i = 0; i < part.count; i++) {
        const int64_t number = (part.first + i) * n_pairs + draw / 2;
        const ptrdiff_t at = i * row_stride(n);
        real *target = targets ? targets + at : NULL;
        draw_sample(&normal, number, n, copies + at);
        if (jitter->noise.radius)
            jitter_on_sphere(jitter, number, sign, n, x + at, copies + at, target, geometry, i);
        else
            jitter_in_space(sign * jitter->sigma, n, x + at, copies + at, target);
    }
    clear_spare_rows(part, n, copies);
    if (targets) clear_spare_rows(part, n, targets);
}
