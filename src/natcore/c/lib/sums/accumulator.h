/* Sums over samples that have the same bits at any thread count.
 *
 * No thread keeps a sum of its own. In a round of samples, threads first work on pieces, and write
 * what each sample contributes to that sample's own place in the accumulator (writer.h). Then they
 * work on parts of the result, and add up each number in the samples' order (reduce.h).
 *
 * A matrix's gradient is a sum of outer products, of which only the factors are written, each pair
 * in a slot. Any other number has a line, with a place for each sample. */
#pragma once
#include "../block/int8_weights.h"

enum { MAX_MATRICES = 2 * NATCORE_MAX_LAYERS, MAX_LINE_RUNS = 4 * NATCORE_MAX_LAYERS };
enum { N_METRICS = 3 };      /* the first lines: the loss, and whatever else an objective counts */
enum { ROUND_SLOTS = 4096 }; /* fewer make threads wait more often; more overflow the cache */

/* What a slot's outer product adds to. The values from FIRST_QUARTER up are quarters of columns. */
enum { NO_COLUMNS, ALL_COLUMNS, FIRST_QUARTER };

/* Slots run by block, then by which of a sample's products they hold, then by sample. A piece
 * moves the slots that it uses to the front of its own, which keeps their order. */
typedef struct {
    int n_rows, n_columns;
    int in_quarters;    /* whether any slot may add to a quarter alone */
    real *left, *right; /* [slot][slot_size] */
    char *columns;      /* [slot] */
    real *result;       /* [n_rows][n_columns] */
} matrix_sum;

typedef struct {
    int first, n_lines;
    real *result;
} line_run;

typedef struct {
    int n_products; /* the most outer products that one sample gives a matrix */
    int int8;       /* whether the factors may be rounded to bytes */
    double scale;   /* of the results */
    int n_matrices, n_line_runs, n_lines;
    matrix_sum matrices[MAX_MATRICES];
    line_run line_runs[MAX_LINE_RUNS];
    real *lines;    /* [block][line][BLOCK] */
    double *totals; /* [line], not scaled */

    int64_t n_blocks;
    int most_blocks; /* in a round */
    int64_t round_start;
    int round_blocks, piece_size;
} accumulator;

static void init_accumulator(accumulator *acc, int64_t n_blocks, int n_products, double scale,
                             int int8) {
    const int64_t n_rounds = count_parts(n_blocks * BLOCK * n_products, ROUND_SLOTS);
    acc->n_blocks = n_blocks;
    acc->most_blocks = count_parts(n_blocks, n_rounds);
    acc->n_products = n_products;
    acc->scale = scale;
    acc->int8 = int8;
    acc->n_matrices = 0;
    acc->n_line_runs = 0;
    acc->n_lines = N_METRICS;
}

/* Returns its index in `matrices`. */
static int add_matrix(accumulator *acc, int n_rows, int n_columns, real *result) {
    acc->matrices[acc->n_matrices] =
        (matrix_sum){.n_rows = n_rows, .n_columns = n_columns, .result = result};
    return acc->n_matrices++;
}

/* Returns the number of the first. Without `result`, their sums are left in `totals` alone. */
static int add_lines(accumulator *acc, int n_lines, real *result) {
    const int first = acc->n_lines;
    acc->n_lines += n_lines;
    if (result)
        acc->line_runs[acc->n_line_runs++] =
            (line_run){.first = first, .n_lines = n_lines, .result = result};
    return first;
}

INLINE ptrdiff_t slot_size(int features) { return round_up(features, CACHE_LINE / sizeof(real)); }

static void plan_accumulator(accumulator *acc, arena *memory) {
    const size_t n_slots = (size_t)acc->most_blocks * BLOCK * acc->n_products;
    for (int i = 0; i < acc->n_matrices; i++) {
        matrix_sum *a = &acc->matrices[i];
        a->left = TAKE(memory, real, n_slots * slot_size(a->n_rows));
        a->right = TAKE(memory, real, n_slots * slot_size(a->n_columns));
        a->columns = TAKE(memory, char, n_slots);
    }
    acc->lines = TAKE(memory, real, (size_t)acc->most_blocks * acc->n_lines * BLOCK);
    acc->totals = TAKE(memory, double, acc->n_lines);
}

typedef struct {
    int from, to;
} span;

INLINE span span_of(const matrix_sum *a, int columns) {
    if (columns == ALL_COLUMNS) return (span){.from = 0, .to = a->n_columns};
    const int quarter = columns - FIRST_QUARTER;
    return (span){.from = quarter_start(a->n_columns, quarter),
                  .to = quarter_start(a->n_columns, quarter + 1)};
}
