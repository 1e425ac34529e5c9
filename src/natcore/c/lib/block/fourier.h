/* Fourier transforms down the lines of a panel. Each line is read as complex numbers: the first
 * half of its lanes are their real parts, and the second half their imaginary parts. */
#pragma once
#include "panel.h"

enum { LONGEST_TRANSFORM = 512 };

typedef struct {
    int length;                                              /* a power of two */
    real cosine[LONGEST_TRANSFORM], sine[LONGEST_TRANSFORM]; /* of 2 pi i / length */
    int line_of[LONGEST_TRANSFORM]; /* each frequency, in a spectrum: its bits in reverse */
} fourier_plan;

static void plan_fourier(fourier_plan *plan, int length) {
    const double whole_turn = 6.283185307179586;
    plan->length = length;
    for (int i = 0; i < length; i++) {
        plan->cosine[i] = cos(whole_turn * i / length);
        plan->sine[i] = sin(whole_turn * i / length);
        plan->line_of[i] = i ? plan->line_of[i / 2] / 2 + (i % 2) * (length / 2) : 0;
    }
}

/* (a, b) becomes (a + b, (a - b) exp(-i angle)). */
INLINE void split_pair(real *a, real *b, real cosine, real sine) {
    UNROLL EACH_VECTOR (l, HALF_BLOCK) {
        const int m = l + HALF_BLOCK;
        const vec re = AT(a + l) - AT(b + l);
        const vec im = AT(a + m) - AT(b + m);
        AT(a + l) += AT(b + l);
        AT(a + m) += AT(b + m);
        AT(b + l) = re * cosine + im * sine;
        AT(b + m) = im * cosine - re * sine;
    }
}

/* The reverse, times two. */
INLINE void join_pair(real *a, real *b, real cosine, real sine) {
    UNROLL EACH_VECTOR (l, HALF_BLOCK) {
        const int m = l + HALF_BLOCK;
        const vec re = AT(b + l) * cosine - AT(b + m) * sine;
        const vec im = AT(b + m) * cosine + AT(b + l) * sine;
        const vec a_re = AT(a + l);
        const vec a_im = AT(a + m);
        AT(a + l) = a_re + re;
        AT(a + m) = a_im + im;
        AT(b + l) = a_re - re;
        AT(b + m) = a_im - im;
    }
}

static void to_spectrum(const fourier_plan *plan, real *panel) {
    for (int half = plan->length / 2; half >= 1; half /= 2) {
        const int turn = plan->length / (2 * half);
        for (int start = 0; start < plan->length; start += 2 * half)
            for (int i = 0; i < half; i++)
                split_pair(LINE(panel, start + i), LINE(panel, start + i + half),
                           plan->cosine[i * turn], plan->sine[i * turn]);
    }
}

/* The reverse, times the length. */
static void from_spectrum(const fourier_plan *plan, real *panel) {
    for (int half = 1; half < plan->length; half *= 2) {
        const int turn = plan->length / (2 * half);
        for (int start = 0; start < plan->length; start += 2 * half)
            for (int i = 0; i < half; i++)
                join_pair(LINE(panel, start + i), LINE(panel, start + i + half),
                          plan->cosine[i * turn], plan->sine[i * turn]);
    }
}

/* to = sign i from, for one line. */
INLINE void times_i(const real *from, real sign, real *to) {
    EACH_VECTOR (l, HALF_BLOCK) {
        AT(to + l) = -sign * AT(from + l + HALF_BLOCK);
        AT(to + l + HALF_BLOCK) = sign * AT(from + l);
    }
}
