/* Where one thread writes a piece of samples into the ledger. */
#pragma once
#include "../block/samples.h"
#include "../vector/random.h"
#include "ledger.h"

typedef struct {
    const ledger *books;
    int64_t first; /* the piece's first sample, among all of the job's blocks */
    int place;     /* and within the round */
    real *lines;   /* a panel, to which layers and objectives add */
    real *left_rows, *right_rows;
    unsigned char turns[MAX_ACCOUNTS]; /* taken so far */
} desk;

static void plan_desk(desk *d, const ledger *books, arena *memory) {
    int most_rows = 0;
    int most_columns = 0;
    for (int i = 0; i < books->n_accounts; i++) {
        most_rows = MAX(most_rows, books->accounts[i].n_rows);
        most_columns = MAX(most_columns, books->accounts[i].n_columns);
    }
    d->books = books;
    d->lines = take_panel(memory, books->n_lines);
    d->left_rows = take_rows(memory, most_rows);
    d->right_rows = take_rows(memory, most_columns);
}

INLINE ptrdiff_t first_slot(const desk *d, int turn) {
    return (d->place / BLOCK * d->books->n_turns + turn) * BLOCK + d->place % BLOCK;
}

static void begin_piece(desk *d, int64_t item) {
    const ledger *books = d->books;
    const int width = round_up(books->piece_size, LANES);
    real *lines = d->lines;
    d->place = item * books->piece_size;
    d->first = books->round_start * BLOCK + d->place;
    EACH_ENTRY (i, books->n_lines, width) AT(lines + i) = splat(0);
    for (int i = 0; i < books->n_accounts; i++) {
        for (int turn = 0; turn < books->n_turns; turn++)
            memset(books->accounts[i].columns + first_slot(d, turn), NO_COLUMNS, books->piece_size);
        d->turns[i] = 0;
    }
}

/* Copy the piece's lanes of a panel into [block][line][BLOCK], which covers the round. */
static void file_panel(const desk *d, const real *panel, int n_lines, real *round) {
    const int size = d->books->piece_size;
    real *block = LINE(round, (ptrdiff_t)(d->place / BLOCK) * n_lines);
    if (size == BLOCK) {
        copy(panel, (ptrdiff_t)n_lines * BLOCK, block);
        return;
    }
    for (int i = 0; i < n_lines; i++) copy(LINE(panel, i), size, LINE(block, i) + d->place % BLOCK);
}

static void end_piece(desk *d) { file_panel(d, d->lines, d->books->n_lines, d->books->lines); }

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

/* Add weight * left right' to some columns of an account, for each sample whose weight is not 0. */
static void enter_columns(desk *d, int number, int columns, factor left, factor right,
                          const real weight[BLOCK], int width) {
    const account a = d->books->accounts[number];
    const int count = MIN(width, d->books->piece_size);
    const span part = span_of(&a, columns);
    const ptrdiff_t left_step = row_stride(a.n_rows);
    const ptrdiff_t right_step = row_stride(a.n_columns);
    const real *left_rows = rows_of_factor(left, a.n_rows, width, d->left_rows);
    const real *right_rows = rows_of_factor(right, a.n_columns, width, d->right_rows);
    ptrdiff_t slot = first_slot(d, d->turns[number]++);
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

static void enter_outer(desk *d, int number, factor left, factor right, const real weight[BLOCK],
                        int width) {
    enter_columns(d, number, ALL_COLUMNS, left, right, weight, width);
}

/* A loss's derivative in each sample's log p. Outer products are costly, so they take `thinned`,
 * which has the same mean and more zeros. */
typedef struct {
    real exact[BLOCK], thinned[BLOCK];
} residuals;

/* A residual below `floor` is raised to it, or else dropped. Lane i uses draw `first + i * step`.
 */
static void thin(residuals *r, int count, real floor, uint64_t seed, uint64_t first, int step) {
    copy(r->exact, BLOCK, r->thinned);
    for (int i = 0; i < count; i++) {
        const real size = fabs(r->exact[i]);
        if (!(size < floor)) continue;
        const int is_kept = draw_uniform(seed, first + (uint64_t)i * step) * floor < size;
        r->thinned[i] = is_kept ? copysign(floor, r->exact[i]) : 0;
    }
}
