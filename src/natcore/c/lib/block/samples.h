/* Pieces of the caller's samples, and copying them in and out. */
#pragma once
#include "int8_panel.h"

/* Samples `first` to before `first + count`, in the first lanes of panels. */
typedef struct {
    int64_t first;
    int count, width;
} piece;

/* Up to `size` of n samples. Past the end it is empty. */
INLINE piece piece_of(int64_t n, int64_t first, int size) {
    int count = MAX(0, MIN(size, n - first));
    return (piece){.first = first, .count = count, .width = round_up(count, LANES)};
}

/* Whole blocks are the fastest, but they are halved if threads would be idle. Since lanes are
 * independent, that changes no result. */
static int choose_piece_size(int64_t n, int smallest, int n_threads) {
    const int n_workers = natcore_count_workers(n_threads);
    int size = BLOCK;
    while (size > smallest && count_parts(n, size) < n_workers) size /= 2;
    return size;
}

INLINE ptrdiff_t sample_bytes(const natcore_samples *samples, int features) {
    return samples->int8 ? count_stored_words(features) * sizeof(uint32_t)
                         : features * sizeof(real);
}

INLINE const char *sample_at(const natcore_samples *samples, int64_t number, int features) {
    int64_t row = samples->index ? samples->index[number] : number;
    return (const char *)samples->values + row * sample_bytes(samples, features);
}

/* Copy one sample, padded with zeros to whole vectors. */
INLINE void read_row(const natcore_samples *samples, int64_t number, int features, real *row) {
    const char *from = sample_at(samples, number, features);
    AT(row + round_up(features, LANES) - LANES) = splat(0);
    if (samples->int8)
        decode_sample(from, features, row);
    else
        memcpy(row, from, features * sizeof(real));
}

INLINE void clear_spare_rows(piece part, int features, real *rows) {
    const ptrdiff_t stride = row_stride(features);
    clear(rows + part.count * stride, (part.width - part.count) * stride);
}

static void read_rows(const natcore_samples *samples, piece part, int features, real *rows) {
    enum { LOOK_AHEAD = 2 };
    for (int i = 0; i < part.count; i++) {
        if (samples->index && i + LOOK_AHEAD < part.count) {
            const char *later = sample_at(samples, part.first + i + LOOK_AHEAD, features);
            for (ptrdiff_t b = 0; b < sample_bytes(samples, features); b += CACHE_LINE)
                __builtin_prefetch(later + b);
        }
        read_row(samples, part.first + i, features, rows + i * row_stride(features));
    }
    clear_spare_rows(part, features, rows);
}

/* For samples that are stored in 8 bits. Spare lanes get a scale of zero. */
static void read_int8_panel(const natcore_samples *samples, piece part, int features,
                            real *spare_rows, unsigned_factor panel) {
    const int n_words = count_stored_words(features);
    const natcore_samples as_words = {.values = samples->values, .index = samples->index};
    read_rows(&as_words, part, n_words, spare_rows);
    rows_to_panel(spare_rows, n_words, part.width, (real *)panel.quads);
}

/* Write a panel to its place in a dense array of all samples, by way of `rows`. */
static void write_panel(real *panel, piece part, int features, real *rows, real *out) {
    panel_to_rows(panel, features, part.width, rows);
    for (int i = 0; i < part.count; i++)
        copy(rows + i * row_stride(features), features, out + (part.first + i) * features);
}

/* 1 for each real sample and 0 for padding. */
INLINE void mark_present(int count, real present[BLOCK]) {
    for (int i = 0; i < BLOCK; i++) present[i] = i < count;
}
