/* A layer's matrices in 8 bits. They are rounded once in a job, and all its threads share them. */
#pragma once
#include "int8_panel.h"
#include "quartet.h"

enum { ROUNDING_BAND = 16 }; /* rows an item */
enum { MAX_INT8_MATRICES = 2 };

/* Each row has a scale for each segment of its columns. */
typedef struct {
    matrix weights;
    int in_quarters;   /* so that no segment straddles two quarters of the columns */
    int is_triangular; /* zero below the diagonal */
    uint32_t *quads;   /* [quad][row] */
    uint32_t *half_sums;
    real *scales; /* both [segment][row] */
} int8_matrix;

typedef struct {
    int n_matrices; /* 0 for a layer that stays in float32 */
    int8_matrix matrices[MAX_INT8_MATRICES];
} int8_weights;

/* An odd number of cache lines, so that a row's quads do not share sets. */
INLINE ptrdiff_t quad_stride(int n_rows) { return row_stride(n_rows); }

static void plan_int8_weights(int8_weights *w, arena *memory) {
    for (int8_matrix *m = w->matrices; m < w->matrices + w->n_matrices; m++) {
        const ptrdiff_t stride = quad_stride(m->weights.n_rows);
        const int most_segments = count_parts(m->weights.n_columns, SEGMENT) + QUARTERS;
        m->quads = TAKE(memory, uint32_t, count_quads(m->weights.n_columns) * stride);
        m->half_sums = TAKE(memory, uint32_t, (most_segments * stride));
        m->scales = TAKE(memory, real, most_segments * stride);
    }
}

typedef struct {
    int number, from, to;
} segment;

/* Past the last column it is empty. */
static segment segment_from(const int8_matrix *m, int number, int from) {
    const int n_columns = m->weights.n_columns;
    int to = MIN(round_up(from + 1, SEGMENT), n_columns);
    for (int quarter = 1; m->in_quarters && quarter < QUARTERS; quarter++)
        if (quarter_start(n_columns, quarter) > from)
            to = MIN(to, quarter_start(n_columns, quarter));
    return (segment){.number = number, .from = from, .to = to};
}

#define EACH_SEGMENT(s, m) \
    for (segment s = segment_from(m, 0, 0); s.from < s.to; s = segment_from(m, s.number + 1, s.to))

INLINE signed_factor rows_in_segment(const int8_matrix *m, segment s, int first_row) {
    const ptrdiff_t stride = quad_stride(m->weights.n_rows);
    return (signed_factor){.quads = m->quads + s.from / QUAD * stride + first_row,
                           .half_sums = m->half_sums + s.number * stride + first_row,
                           .scales = m->scales + s.number * stride + first_row,
                           .step = stride};
}

/* The rest are zero there. */
INLINE int count_rows_in(const int8_matrix *m, segment s) {
    return m->is_triangular ? MIN(m->weights.n_rows, s.to) : m->weights.n_rows;
}

/* Copy a small matrix into `band`, transposed, with zeros up to whole quads and a whole band. */
static void fill_band(matrix part, real band[SEGMENT][ROUNDING_BAND]) {
    const int is_whole = part.n_rows == ROUNDING_BAND && part.n_columns % LANES == 0;
    if (is_whole && part.column_step == 1) {
        transpose(part.values, part.row_step, part.n_rows, part.n_columns, band[0], ROUNDING_BAND);
        return;
    }
    if (!is_whole) clear(band[0], SEGMENT * ROUNDING_BAND);
    for (int k = 0; k < part.n_columns; k++)
        for (int i = 0; i < part.n_rows; i++)
            band[k][i] = part.values[i * part.row_step + k * part.column_step];
}

INLINE int count_bands(const int8_matrix *m) {
    return count_parts(m->weights.n_rows, ROUNDING_BAND);
}

static void round_band(const void *task, void *worker, int64_t item) {
    (void)worker;
    const int8_matrix *m = ((const int8_weights *)task)->matrices;
    while (item >= count_bands(m)) item -= count_bands(m++);
    const int first = item * ROUNDING_BAND;
    const matrix rows = rows_of(m->weights, first, MIN(first + ROUNDING_BAND, m->weights.n_rows));
    _Alignas(CACHE_LINE) real band[SEGMENT][ROUNDING_BAND];
    EACH_SEGMENT (s, m) {
        if (first >= count_rows_in(m, s)) continue;
        const int depth = round_up(s.to - s.from, QUAD);
        fill_band(columns_of(rows, s.from, s.to), band);
        round_signed(band[0], ROUNDING_BAND, depth, ROUNDING_BAND, NULL,
                     rows_in_segment(m, s, first));
    }
}

static int round_weights(const int8_weights *w, int n_threads) {
    static const job steps = {.work = round_band};
    int n_bands = 0;
    for (int i = 0; i < w->n_matrices; i++) n_bands += count_bands(&w->matrices[i]);
    return natcore_run(&steps, w, n_bands, n_threads);
}

/* The share of inputs [from, to) in out = m in. The range is all of them, or else a quarter. */
static void multiply_int8_part(const int8_matrix *m, unsigned_factor in, int from, int to,
                               int width, real *out) {
    int add = m->is_triangular || from == to;
    if (add) clear(out, (ptrdiff_t)m->weights.n_rows * BLOCK);
    EACH_SEGMENT (s, m) {
        if (s.from < from || s.to > to) continue;
        const product_shape shape = {count_rows_in(m, s), s.to - s.from, width};
        unsigned_factor inputs = in;
        inputs.quads += s.from / QUAD * in.step;
        multiply_rounded(rows_in_segment(m, s, 0), inputs, shape, add, out, BLOCK);
        add = 1;
    }
}

static void multiply_int8(const int8_matrix *m, unsigned_factor in, int width, real *out) {
    multiply_int8_part(m, in, 0, m->weights.n_columns, width, out);
}
