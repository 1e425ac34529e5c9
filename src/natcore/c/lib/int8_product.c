/* Compiled once for each instruction set, under the name INT8_KERNEL: see meson.build. */
#include "int8_product.h"

#define REAL_BITS 32
#include "vector/simd.h"

/* Each form says how a lane of sums starts, takes in a quad of products, and ends as an int32.
 * Sums start below zero, by what UNSIGNED_ZERO will add to them. */
#if defined(__AVX2__) && !defined(__AVX512VNNI__)
#define HAS_SHORT_SUMS
#endif

#ifdef HAS_SHORT_SUMS
/* A lane is two 16-bit sums. They may wrap on the way, but they end within their range. */
typedef uint16_t lanes __attribute__((vector_size(VECTOR_BITS / 8)));
#if VECTOR_BITS == 512
#define INTRINSIC(name, a, b) _mm512_##name((__m512i)(a), (__m512i)(b))
#else
#define INTRINSIC(name, a, b) _mm256_##name((__m256i)(a), (__m256i)(b))
#endif

INLINE lanes start_sums(uint32_t half_sums) {
    return (lanes)(half_sums + (words){0}) * (uint16_t)-UNSIGNED_ZERO;
}

INLINE lanes add_quad(lanes sums, words a, words b) {
    sums += (lanes)INTRINSIC(maddubs_epi16, b, a);
    __asm__("" : "+v"(sums)); /* or GCC reorders the additions, and runs out of registers */
    return sums;
}

INLINE signed_words end_sums(lanes sums) {
    return (signed_words)INTRINSIC(madd_epi16, sums, 1 + (lanes){0});
}

#else
typedef signed_words lanes;

INLINE signed_words end_sums(lanes sums) { return sums; }

#ifdef __ARM_FEATURE_DOTPROD
/* Both factors are signed here, so UNSIGNED_ZERO is taken from each byte instead. */
INLINE lanes start_sums(uint32_t half_sums) {
    (void)half_sums;
    return (lanes){0};
}

INLINE lanes add_quad(lanes sums, words a, words b) {
    return (lanes)vdotq_s32((int32x4_t)sums, (int8x16_t)a, (int8x16_t)(b ^ 0x80808080));
}

#else
INLINE lanes start_sums(uint32_t half_sums) {
    const int total = (int16_t)half_sums + (int16_t)(half_sums >> 16);
    return -UNSIGNED_ZERO * total + (lanes){0};
}

INLINE lanes add_quad(lanes sums, words a, words b) {
#ifdef __AVX512VNNI__
    return (lanes)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)b, (__m512i)a);
#else
    UNROLL for (int shift = 0; shift < 32; shift += 8) sums +=
        (int8_t)(a[0] >> shift) * (lanes)(b >> shift & UINT8_MAX);
    return sums;
#endif
}
#endif
#endif

/* A tile's sums, a row of B, one quad of A and one product must all fit in registers. */
#if VECTOR_BITS == 512 || defined(USE_NEON)
enum { TILE_ROWS = 5, TILE_VECTORS = 4 };
#else
enum { TILE_ROWS = 5, TILE_VECTORS = 2 };
#endif

INLINE void multiply_tile(const int8_product *p, int row, int column, const int height,
                          const int n_vectors) {
    const ptrdiff_t a_step = p->a_step;
    const ptrdiff_t b_step = p->b_step;
    const uint32_t *a = p->a + row;
    const uint32_t *b = p->b + column;
    lanes sums[TILE_ROWS][TILE_VECTORS];
    UNROLL for (int i = 0; i < height; i++) {
        UNROLL for (int j = 0; j < n_vectors; j++) sums[i][j] = start_sums(p->half_sums[row + i]);
    }
    UNROLL_TWICE for (int quad = p->n_quads; quad > 0; quad--) {
        words right[TILE_VECTORS];
        UNROLL for (int j = 0; j < n_vectors; j++) right[j] = WORDS_AT(b + j * LANES);
        UNROLL for (int i = 0; i < height; i++) {
            const words left = a[i] + (words){0};
            UNROLL for (int j = 0; j < n_vectors; j++) {
                sums[i][j] = add_quad(sums[i][j], left, right[j]);
            }
        }
        a += a_step;
        b += b_step;
    }

    const float *row_scales = p->row_scales + row;
    const float *column_scales = p->column_scales + column;
    const ptrdiff_t c_step = p->c_step;
    const int add = p->add;
    float *c = p->c + row * c_step + column;
    UNROLL for (int i = 0; i < height; i++) {
        UNROLL for (int j = 0; j < n_vectors; j++) {
            float *out = c + i * c_step + j * LANES;
            vec value = __builtin_convertvector(end_sums(sums[i][j]), vec);
            value = value * row_scales[i] * AT(column_scales + j * LANES);
            if (add) value += AT(out);
            AT(out) = value;
        }
    }
}

INLINE void multiply_rows(const int8_product *p, int row, const int height) {
    const int n_vectors = count_parts(p->width, LANES);
    int done = 0;
    for (; done + TILE_VECTORS <= n_vectors; done += TILE_VECTORS)
        multiply_tile(p, row, done * LANES, height, TILE_VECTORS);
    for (; done < n_vectors; done++) multiply_tile(p, row, done * LANES, height, 1);
}

void INT8_KERNEL(const int8_product *p) {
    int row = 0;
    for (; row + TILE_ROWS <= p->n_rows; row += TILE_ROWS) multiply_rows(p, row, TILE_ROWS);
    for (; row < p->n_rows; row++) multiply_rows(p, row, 1);
}
