/* One vector type for each instruction set, through the vector extensions of GCC and Clang. */
#pragma once
#include <float.h>
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#ifdef __x86_64__
#include <immintrin.h>
#endif
#ifdef USE_NEON
#include <arm_neon.h>
#endif

#if defined(__AVX512F__)
#define VECTOR_BITS 512
#elif defined(__AVX2__)
#define VECTOR_BITS 256
#else
#define VECTOR_BITS 128
#endif
#define LANES (VECTOR_BITS / REAL_BITS)

#if REAL_BITS == 32
typedef float real;
typedef uint32_t real_bits;
#define BY_TYPE(single, twice) single
#else
typedef double real;
typedef uint64_t real_bits;
#define BY_TYPE(single, twice) twice
#endif

typedef real vec __attribute__((vector_size(VECTOR_BITS / 8)));
typedef real_bits bits __attribute__((vector_size(VECTOR_BITS / 8)));
typedef uint32_t words __attribute__((vector_size(LANES * 4)));
typedef int32_t signed_words __attribute__((vector_size(LANES * 4)));
typedef real loose_vec __attribute__((vector_size(VECTOR_BITS / 8), aligned(1), may_alias));
typedef uint32_t loose_words __attribute__((vector_size(LANES * 4), aligned(1), may_alias));

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")
#define UNROLL_TWICE _Pragma("GCC unroll 2")
#define AT(pointer) (*(loose_vec *)(pointer))
#define WORDS_AT(pointer) (*(loose_words *)(pointer))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

INLINE ptrdiff_t round_up(ptrdiff_t n, ptrdiff_t step) { return (n + step - 1) / step * step; }
INLINE int64_t count_parts(int64_t n, int64_t size) { return (n + size - 1) / size; }
INLINE vec splat(real value) { return value - (vec){0}; }

/* No more than `count` lanes, for where what follows belongs to something else. */
INLINE void store_lanes(vec x, int count, real *to) {
    if (count >= LANES)
        AT(to) = x;
    else
        memcpy(to, &x, count * sizeof(real));
}

INLINE vec choose_bits(bits mask, vec yes, vec no) {
    return (vec)((mask & (bits)yes) | (~mask & (bits)no));
}
#define CHOOSE(test, yes, no) choose_bits((bits)(test), yes, no)

/* Instructions that the extensions have no word for. LARGER and SMALLER pass a NaN in b on. */
#if VECTOR_BITS == 512
#define LARGER(a, b) BY_TYPE(_mm512_max_ps, _mm512_max_pd)(a, b)
#define SMALLER(a, b) BY_TYPE(_mm512_min_ps, _mm512_min_pd)(a, b)
#define ROOT(x) BY_TYPE(_mm512_sqrt_ps, _mm512_sqrt_pd)(x)
#elif VECTOR_BITS == 256
#define LARGER(a, b) BY_TYPE(_mm256_max_ps, _mm256_max_pd)(a, b)
#define SMALLER(a, b) BY_TYPE(_mm256_min_ps, _mm256_min_pd)(a, b)
#define ROOT(x) BY_TYPE(_mm256_sqrt_ps, _mm256_sqrt_pd)(x)
#elif defined(USE_NEON)
#define NEON(x) ((BY_TYPE(float32x4_t, float64x2_t))(x))
#define LARGER(a, b) (vec) BY_TYPE(vmaxq_f32, vmaxq_f64)(NEON(a), NEON(b))
#define SMALLER(a, b) (vec) BY_TYPE(vminq_f32, vminq_f64)(NEON(a), NEON(b))
#define ROOT(x) (vec) BY_TYPE(vsqrtq_f32, vsqrtq_f64)(NEON(x))
#else
#define LARGER(a, b) CHOOSE((b) < (a), a, b)
#define SMALLER(a, b) CHOOSE((b) > (a), a, b)
#endif

INLINE vec at_least(vec x, real bound) { return LARGER(splat(bound), x); }
INLINE vec at_most(vec x, real bound) { return SMALLER(splat(bound), x); }
INLINE vec magnitude(vec x) { return (vec)((bits)x & ~(bits)splat(-0.0)); }

INLINE vec square_root(vec x) {
#ifdef ROOT
    return ROOT(x);
#else
    for (int i = 0; i < LANES; i++) x[i] = BY_TYPE(sqrtf, sqrt)(x[i]);
    return x;
#endif
}

/* Zero for zero, so that a sample of zeros stays so when it is divided by its size. */
INLINE vec inverse_root(vec squares) {
    return CHOOSE(squares == 0, splat(0), 1 / square_root(squares));
}

#define ZIP2(i) (i), (i) + LANES
#define ZIP4(i) ZIP2(i), ZIP2(i + 1)
#define ZIP8(i) ZIP4(i), ZIP4(i + 2)
#define ZIP16(i) ZIP8(i), ZIP8(i + 4)
#if LANES == 16
#define ZIP_FROM ZIP16
#elif LANES == 8
#define ZIP_FROM ZIP8
#elif LANES == 4
#define ZIP_FROM ZIP4
#else
#define ZIP_FROM ZIP2
#endif
#ifdef __clang__
#define ZIP(a, b, start) __builtin_shufflevector(a, b, ZIP_FROM(start))
#else
#define ZIP(a, b, start) __builtin_shuffle(a, b, (bits){ZIP_FROM(start)})
#endif

INLINE real sum_lanes(vec x) {
    UNROLL for (int n = 1; n < LANES; n *= 2) x = ZIP(x, x, 0) + ZIP(x, x, LANES / 2);
    return x[0];
}

/* Both sizes are rounded up to whole vectors, for which both arrays must have room. */
static void transpose(const real *from, ptrdiff_t from_stride, int rows, int columns, real *to,
                      ptrdiff_t to_stride) {
    for (int r = 0; r < rows; r += LANES)
        for (int c = 0; c < columns; c += LANES) {
            vec tile[LANES], zipped[LANES];
            UNROLL for (int i = 0; i < LANES; i++) tile[i] = AT(from + (r + i) * from_stride + c);
            UNROLL for (int n = 1; n < LANES; n *= 2) {
                UNROLL for (int i = 0; i < LANES / 2; i++) {
                    zipped[2 * i] = ZIP(tile[i], tile[i + LANES / 2], 0);
                    zipped[2 * i + 1] = ZIP(tile[i], tile[i + LANES / 2], LANES / 2);
                }
                UNROLL for (int i = 0; i < LANES; i++) tile[i] = zipped[i];
            }
            UNROLL for (int i = 0; i < LANES; i++) AT(to + (c + i) * to_stride + r) = tile[i];
        }
}
