/* What one thread needs to write a piece of samples into the accumulator. */
#pragma once
#include "../block/samples.h"
#include "../vector/random.h"
#include "accumulator.h"

typedef struct {
    const accumulator *acc;
    int64_t first; /* the piece's first sample, among all of the job's blocks */
    int place;     /* and within the round */
    real *lines;   /* a panel, to which layers and objectives add */
    real *left_rows, *right_rows;
    unsigned char n_written[MAX_MATRICES]; /* each matrix's products so far */
} accumulator_writer;

static void plan_writer(accumulator_writer *writer, const accumulator *acc, arena *memory) {
    int most_rows = 0;
    int most_columns = 0;
    for (int i = 0; i < acc->n_matrices; i++) {
        most_rows = MAX(most_rows, acc->matrices[i].n_rows);
        most_columns = MAX(most_columns, acc->matrices[i].n_columns);
    }
    writer->acc = acc;
    writer->lines = take_panel(memory, acc->n_lines);
    writer->left_rows = take_rows(memory, most_rows);
    writer->right_rows = take_rows(memory, most_columns);
}

INLINE ptrdiff_t first_slot(const accumulator_writer *writer, int nth) {
    return (writer->place / BLOCK * writer->acc->n_products + nth) * BLOCK + writer->place % BLOCK;
}

static void begin_piece(accumulator_writer *writer, int64_t item) {
    const accumulator *acc = writer->acc;
    const int width = round_up(acc->piece_size, LANES);
    real *lines = writer->lines;
    writer->place = item * acc->piece_size;
    writer->first = acc->round_start * BLOCK + writer->place;
    EACH_ENTRY (i, acc->n_lines, width) AT(lines + i) = splat(0);
    for (int i = 0; i < acc->n_matrices; i++) {
        for (int nth = 0; nth < acc->n_products; nth++)
            memset(acc->matrices[i].columns + first_slot(writer, nth), NO_COLUMNS, acc->piece_size);
        writer->n_written[i] = 0;
    }
}

/* Copy the piece's lanes of a panel into [block][line][BLOCK], which covers the round. */
static void store_panel(const accumulator_writer *writer, const real *panel, int n_lines,
                        real *round) {
    const int size = writer->acc->piece_size;
    real *block = LINE(round, (ptrdiff_t)(writer->place / BLOCK) * n_lines);
    if (size == BLOCK) {
        copy(panel, (ptrdiff_t)n_lines * BLOCK, block);
        return;
    }
    for (int i = 0; i < n_lines; i++)
        copy(LINE(panel, i), size, LINE(block, i) + writer->place % BLOCK);
}

static void end_piece(accumulator_writer *writer) {
    store_panel(writer, writer->lines, writer->acc->n_lines, writer->acc->lines);
}

/* A factor of an outer product. If its rows are at hand, the panel is not read. */
typedef struct {
    real *panel;
    const real *rows;
} factor;

static const real *rows_of_factor(factor f, int features, int width, real *spare_rows) {
    if (f.rows) return f.rows;
    panel_to_rows(f.panel, features, width, spare_rows);
    return spare_rows;
}

/* Add weight * left right' to some columns of a matrix, for each sample whose weight is not 0. */
static void write_outer_columns(accumulator_writer *writer, int number, int columns, factor left,
                                factor right, const real weight[BLOCK], int width) {
    const matrix_sum a = writer->acc->matrices[number];
    const int count = MIN(width, writer->acc->piece_size);
    const span part = span_of(&a, columns);
    const ptrdiff_t left_step = row_stride(a.n_rows);
    const ptrdiff_t right_step = row_stride(a.n_columns);
    const real *left_rows = rows_of_factor(left, a.n_rows, width, writer->left_rows);
    const real *right_rows = rows_of_factor(right, a.n_columns, width, writer->right_rows);
    ptrdiff_t slot = first_slot(writer, writer->n_written[number]++);
    for (int i = 0; i < count; i++) {
        if (weight[i] == 0) continue;
        const vec times = splat(weight[i]);
        real *left_slot = a.left + slot * slot_size(a.n_rows);
        real *right_slot = a.right + slot * slot_size(a.n_columns);
        for (int j = 0; j < a.n_rows; j += LANES)
            AT(left_slot + j) = times * AT(left_rows + i * left_step + j);
        for (int j = part.from; j < part.to; j += LANES)
            AT(right_slot + j) = AT(right_rows + i * right_step + j);
        a.columns[slot++] = columns;
    }
}

static void write_outer_product(accumulator_writer *writer, int number, factor left, factor right,
                                const real weight[BLOCK], int width) {
    write_outer_columns(writer, number, ALL_COLUMNS, left, right, weight, width);
}

/* A loss's derivative in each sample's log p. Outer products are costly, so they take `thinned`,
 * which has the same mean and more zeros. */
typedef struct {
    real exact[BLOCK], thinned[BLOCK];
} residuals;

/* A residual below `floor` is raised to it or dropped. Lane i uses draw `first + i * step`. */
static void thin(residuals *r, int count, real floor, uint64_t seed, uint64_t first, int step) {
    copy(r->exact, BLOCK, r->thinned);
    for (int i = 0; i < count; i++) {
        const real size = fabs(r->exact[i]);
        if (!(size < floor)) continue;
        const int is_kept = draw_uniform(seed, first + (uint64_t)i * step) * floor < size;
        r->thinned[i] = is_kept ? copysign(floor, r->exact[i]) : 0;
    }
}
