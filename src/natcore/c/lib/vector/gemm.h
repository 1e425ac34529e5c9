/* The matrix product. A is read one number at a time, so it can have any strides and is never
 * packed; B and C are read in whole vectors along their rows. */
#pragma once
#include "natcore.h"
#include "simd.h"

#define TILE_ROWS 6
#if VECTOR_BITS == 512 || defined(__aarch64__)
#define TILE_VECTORS 4 /* 32 registers */
#else
#define TILE_VECTORS 2
#endif

/* C (m x n) = A (m x k) B (k x n), with n rounded up to whole vectors. */
typedef struct {
    int m, n, k;
    const real *a;
    ptrdiff_t a_row, a_column;
    const real *b;
    ptrdiff_t b_row;
    real *c;
    ptrdiff_t c_row;
    int add;    /* to what C holds */
    int paired; /* each number of A and B is two bfloat16 that are neighbours along k */
} product;

/* A short last tile repeats A's last row, which spares a kernel for each height. */
#define DEFINE_GEMM(name, attributes, multiply_add)                                              \
    INLINE attributes void name##_tile(const product *p, int row, int column, const int width) { \
        int height = MIN(TILE_ROWS, p->m - row);                                                 \
        const real *a[TILE_ROWS], *b = p->b + column;                                            \
        real *c = p->c + row * p->c_row + column;                                                \
        vec sum[TILE_ROWS][TILE_VECTORS];                                                        \
        UNROLL for (int i = 0; i < TILE_ROWS; i++) {                                             \
            a[i] = p->a + (row + MIN(i, height - 1)) * p->a_row;                                 \
            UNROLL for (int j = 0; j < width; j++) {                                             \
                sum[i][j] = splat(0);                                                            \
                __builtin_prefetch(c + MIN(i, height - 1) * p->c_row + j * LANES, 1);            \
            }                                                                                    \
        }                                                                                        \
        const ptrdiff_t a_column = p->a_column, b_row = p->b_row, end = p->k * a_column;         \
        for (ptrdiff_t at = 0; at != end; at += a_column, b += b_row) {                          \
            vec right[TILE_VECTORS];                                                             \
            UNROLL for (int j = 0; j < width; j++) right[j] = AT(b + j * LANES);                 \
            UNROLL for (int i = 0; i < TILE_ROWS; i++) {                                         \
                vec left = splat(a[i][at]);                                                      \
                UNROLL for (int j = 0; j < width; j++) sum[i][j] =                               \
                    multiply_add(sum[i][j], left, right[j]);                                     \
            }                                                                                    \
        }                                                                                        \
        const ptrdiff_t c_row = p->c_row;                                                        \
        const int add = p->add;                                                                  \
        UNROLL for (int i = 0; i < TILE_ROWS; i++) if (i < height)                               \
            UNROLL for (int j = 0; j < width; j++) {                                             \
            real *out = c + i * c_row + j * LANES;                                               \
            if (add) sum[i][j] += AT(out);                                                       \
            AT(out) = sum[i][j];                                                                 \
        }                                                                                        \
    }                                                                                            \
    static __attribute__((noinline)) attributes void name(const product *p) {                    \
        for (int column = 0; column < p->n; column += TILE_VECTORS * LANES) {                    \
            int width = (p->n - column + LANES - 1) / LANES;                                     \
            for (int row = 0; row < p->m; row += TILE_ROWS) {                                    \
                if (width >= TILE_VECTORS)                                                       \
                    name##_tile(p, row, column, TILE_VECTORS);                                   \
                else if (width == 1)                                                             \
                    name##_tile(p, row, column, 1);                                              \
                else if (width == 2)                                                             \
                    name##_tile(p, row, column, 2);                                              \
                else                                                                             \
                    name##_tile(p, row, column, TILE_VECTORS - 1);                               \
            }                                                                                    \
        }                                                                                        \
    }

#define MULTIPLY_ADD(sum, a, b) ((sum) + (a) * (b))
DEFINE_GEMM(gemm_plain, , MULTIPLY_ADD)

#if VECTOR_BITS == 512 && REAL_BITS == 32 && defined(COMPILER_HAS_BFLOAT16)
#define CAN_PAIR 1
#define BFLOAT16 __attribute__((target("avx512bf16")))
#define DOT_PAIRS(sum, a, b) _mm512_dpbf16_ps(sum, (__m512bh)(a), (__m512bh)(b))
DEFINE_GEMM(gemm_paired, BFLOAT16, DOT_PAIRS)

INLINE vec pair_up(vec even, vec odd) {
    return (vec)((((bits)even + 0x8000) >> 16) | (((bits)odd + 0x8000) & 0xffff0000));
}

/* Pair neighbours along a row of n numbers. `to` needs room for whole vectors. */
static BFLOAT16 void pair_along(const real *from, int n, real *to) {
    for (int i = 0; i < n; i += 2 * LANES) {
        uint32_t mask = n - i >= 32 ? ~0u : (1u << (n - i)) - 1;
        vec low = _mm512_maskz_loadu_ps(mask, from + i);
        vec high = mask >> 16 ? (vec)_mm512_maskz_loadu_ps(mask >> 16, from + i + LANES) : splat(0);
        AT(to + i / 2) = (vec)_mm512_cvtne2ps_pbh(high, low);
    }
}
#else
#define CAN_PAIR 0
#define gemm_paired gemm_plain
#define pair_up(even, odd) ((void)(odd), (even))
#define pair_along(from, n, to) ((void)(from), (void)(to))
#endif

INLINE int use_pairs(int wanted) { return CAN_PAIR && wanted && natcore_has_bfloat16(); }
#define GEMM(...) gemm(&(product){__VA_ARGS__})

static inline void gemm(const product *p) {
    if (p->paired)
        gemm_paired(p);
    else
        gemm_plain(p);
}
