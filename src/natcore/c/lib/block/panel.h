/* The two layouts of a block of samples.
 *
 * A panel is [feature][BLOCK]: vectors run over samples, so every weight is a scalar, a sparse
 * matrix costs only its non-zeros, and no layer size needs to be a multiple of anything.
 * Rows are [BLOCK][row_stride(features)], for input, output and sums over samples. */
#pragma once
#include "../parallel.h"
#include "../vector/gemm.h"

#define BLOCK 64
#define EACH_VECTOR(lane) UNROLL for (int lane = 0; lane < BLOCK; lane += LANES)
#define EACH_ENTRY(at, features) \
    for (ptrdiff_t at = 0, end_ = (ptrdiff_t)(features) * BLOCK; at < end_; at += LANES)
#define LINE(panel, feature) ((panel) + (ptrdiff_t)(feature) * BLOCK)

/* Room for whole groups of noise, and an odd number of cache lines, so rows do not share sets. */
INLINE ptrdiff_t row_stride(int features) { return round_up(features, 64) + 64 / sizeof(real); }
INLINE int64_t count_blocks(int64_t n) { return (n + BLOCK - 1) / BLOCK; }
INLINE void clear(real *values, ptrdiff_t n) { memset(values, 0, n * sizeof(real)); }

INLINE real *take_panel(arena *memory, int features) {
    return TAKE(memory, real, round_up(features, LANES) * BLOCK);
}
INLINE real *take_rows(arena *memory, int features) {
    return TAKE(memory, real, row_stride(features) * BLOCK);
}

INLINE void rows_to_panel(const real *rows, int features, real *panel) {
    transpose(rows, row_stride(features), BLOCK, features, panel, BLOCK);
}

INLINE void panel_to_rows(real *panel, int features, real *rows) {
    clear(LINE(panel, features), (round_up(features, LANES) - features) * BLOCK);
    transpose(panel, BLOCK, features, BLOCK, rows, row_stride(features));
}

INLINE void clear_rows_from(real *rows, int first, int features) {
    clear(rows + first * row_stride(features), (BLOCK - first) * row_stride(features));
}

INLINE ptrdiff_t sample_bytes(const natcore_samples *samples, int features) {
    return features * (samples->bfloat16 ? 2 : sizeof(real));
}

INLINE const char *sample_at(const natcore_samples *samples, int64_t at, int features) {
    at = samples->index ? samples->index[at] : at;
    return (const char *)samples->values + at * sample_bytes(samples, features);
}

/* Copy one sample, padded with zeros to whole vectors. */
INLINE void read_row(const natcore_samples *samples, int64_t at, int features, real *row) {
    const char *from = sample_at(samples, at, features);
    AT(row + round_up(features, LANES) - LANES) = splat(0);
    if (!samples->bfloat16)
        memcpy(row, from, features * sizeof(real));
    else
        for (int j = 0; j < features; j++)
            row[j] = (union {
                         uint32_t u;
                         float f;
                     }){(uint32_t)((const uint16_t *)from)[j] << 16}
                         .f;
}

/* Copy a block's samples, padded with zeros, and return how many there are. */
static int read_rows(const natcore_samples *samples, int64_t block, int features, real *rows) {
    int count = MIN(BLOCK, samples->n - block * BLOCK);
    for (int i = 0; i < count; i++) {
        if (samples->index && i + 2 < count) {
            const char *later = sample_at(samples, block * BLOCK + i + 2, features);
            for (ptrdiff_t b = 0; b < sample_bytes(samples, features); b += 64)
                __builtin_prefetch(later + b);
        }
        read_row(samples, block * BLOCK + i, features, rows + i * row_stride(features));
    }
    clear_rows_from(rows, count, features);
    return count;
}

/* Write the first `count` samples of a panel to a dense array, by way of `rows`. */
static void write_panel(real *panel, int features, int count, real *rows, real *out) {
    panel_to_rows(panel, features, rows);
    for (int i = 0; i < count; i++)
        memcpy(out + (ptrdiff_t)i * features, rows + i * row_stride(features),
               features * sizeof(real));
}

/* 1 for each real sample and 0 for padding. */
INLINE void mark_present(int count, real present[BLOCK]) {
    for (int i = 0; i < BLOCK; i++) present[i] = i < count;
}
