/* Counter-based noise: a sample depends on the seed and its own number, whatever the thread count,
 * vector width or type. The generator is Threefry-4x32 with 12 rounds (Salmon et al., 2011). */
#pragma once
#include "functions.h"
#include "natcore.h"

#define NORMAL_GROUP 64
/* Each attempt at a chi-square takes the next stream up from the hidden one. */
enum { JITTER_STREAM = -1, VISIBLE_STREAM, HIDDEN_STREAM };

INLINE void threefry(words x[4], uint64_t seed) {
    static const int turns[8][2] = {{10, 26}, {11, 21}, {13, 27}, {23, 5},
                                    {6, 20},  {17, 11}, {25, 10}, {18, 20}};
    uint32_t low = (uint32_t)seed, high = seed >> 32;
    const uint32_t key[5] = {low, high, 0, 0, 0x1BD11BDA ^ low ^ high};
    UNROLL for (int i = 0; i < 4; i++) x[i] += key[i];
    UNROLL for (int round = 0; round < 12; round++) {
        UNROLL for (int half = 0; half < 2; half++) {
            int a = 2 * half, b = (round + half) % 2 ? 3 : 1, turn = turns[round % 8][half];
            x[a] += x[b];
            x[b] = ((x[b] << turn) | (x[b] >> (32 - turn))) ^ x[a];
        }
        if (round % 4 == 3) {
            uint32_t count = round / 4 + 1;
            UNROLL for (int i = 0; i < 4; i++) x[i] += key[(count + i) % 5] + (i == 3 ? count : 0);
        }
    }
}

INLINE vec to_real(words x) { return __builtin_convertvector((signed_words)x, vec); }

/* Box-Muller over half a turn, where short series suffice; a spare bit picks the half. */
INLINE void box_muller(words for_radius, words for_angle, real *first, real *second) {
    vec uniform = (to_real(for_radius >> 1) + (real)0.5) * (real)0x1p-31;
    vec radius = square_root(-2 * logarithm(uniform)) * (1 - 2 * to_real(for_radius & 1));
    vec angle = to_real(for_angle) * (real)(M_PI * 0x1p-32), a2 = angle * angle;
    vec sine = splat(1), cosine = splat(1);
    UNROLL for (int k = 12; k > 0; k -= 2) {
        sine = 1 - a2 * (real)(1. / (k * (k + 1))) * sine;
        cosine = 1 - a2 * (real)(1. / (k * (k - 1))) * cosine;
    }
    AT(first) = radius * cosine;
    AT(second) = radius * angle * sine;
}

/* `out` needs room for whole groups. */
static void draw_normals(uint64_t seed, uint64_t sample, uint32_t stream, int n, real *out) {
    words lane, zero = {0};
    for (int i = 0; i < LANES; i++) lane[i] = i;
    for (int group = 0; group < n; group += NORMAL_GROUP)
        for (int i = 0; i < 16; i += LANES) {
            words x[4] = {lane + (uint32_t)(group / 4 + i), zero + (uint32_t)sample,
                          zero + (uint32_t)(sample >> 32), zero + stream};
            threefry(x, seed);
            real *at = out + group + i;
            box_muller(x[0], x[1], at, at + 16);
            box_muller(x[2], x[3], at + 32, at + 48);
        }
}

/* Marsaglia and Tsang's method. Two normals stand in for its uniform: ln U = -(a^2 + b^2) / 2. */
static double draw_chi_square(uint64_t seed, uint64_t sample, int degrees) {
    real normals[NORMAL_GROUP];
    for (uint32_t stream = HIDDEN_STREAM;; stream++) {
        draw_normals(seed, sample, stream, NORMAL_GROUP, normals);
        if (degrees == 1) return normals[0] * normals[0];
        double d = degrees / 2. - 1. / 3, c = 1 / sqrt(9 * d);
        for (const real *z = normals; z + 3 <= normals + NORMAL_GROUP; z += 3) {
            double root = 1 + c * z[0], v = root * root * root;
            if (v > 0 && -(z[1] * z[1] + z[2] * z[2] + z[0] * z[0]) / 2 < d * (1 - v + log(v)))
                return 2 * d * v;
        }
    }
}

/* One sample of natcore_noise. The rest of its last group is set to zero. */
static void draw_sample(const natcore_noise *noise, int64_t number, int n, real *out) {
    uint64_t sample = noise->first + (uint64_t)number;
    draw_normals(noise->seed, sample, VISIBLE_STREAM, n, out);
    memset(out + n, 0, (round_up(n, NORMAL_GROUP) - n) * sizeof(real));
    if (noise->radius == 0) return;
    vec squares = splat(0);
    for (int i = 0; i < n; i += LANES) squares += AT(out + i) * AT(out + i);
    double total = sum_lanes(squares);
    if (noise->n_hidden) total += draw_chi_square(noise->seed, sample, noise->n_hidden);
    real scale = total > 0 ? noise->radius / sqrt(total) : 0;
    for (int i = 0; i < n; i += LANES) AT(out + i) *= scale;
}

/* Two numbers to one that looks random, by SplitMix64's finalizer. */
static inline uint64_t mix_bits(uint64_t seed, uint64_t sample) {
    uint64_t z = seed * 0xd1342543de82ef95 + (sample + 1) * 0x9e3779b97f4a7c15;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
}

/* A uniform number in [0, 1). */
static inline double draw_uniform(uint64_t seed, uint64_t sample) {
    return (mix_bits(seed, sample) >> (64 - DBL_MANT_DIG)) * (DBL_EPSILON / 2);
}
