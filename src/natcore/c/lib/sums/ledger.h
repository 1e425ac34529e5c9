/* Sums over samples that have the same bits at any thread count.
 *
 * No thread keeps a sum of its own. In a round of samples, threads first work on pieces, and write
 * what each sample contributes to that sample's own place in the ledger (desk.h). Then they work on
 * parts of the result, and add up each number in the samples' order (settle.h).
 *
 * A matrix of weights has an account: its gradient is a sum of outer products, of which only the
 * factors are written down. Any other number has a line, with a place for each sample. */
#pragma once
#include "../block/quartet.h"

enum { MAX_ACCOUNTS = 2 * NATCORE_MAX_LAYERS, MAX_LINE_RUNS = 4 * NATCORE_MAX_LAYERS };
enum { N_TALLIES = 3 };      /* the first lines: the loss, and whatever else an objective counts */
enum { ROUND_SLOTS = 4096 }; /* fewer make threads wait more often; more overflow the cache */

/* What a slot's outer product adds to. The values from FIRST_QUARTER up are quarters of columns. */
enum { NO_COLUMNS, ALL_COLUMNS, FIRST_QUARTER };

/* Slots run by block, then by turn, then by sample. A piece moves the slots that it uses to the
 * front of its own, which keeps their order. */
typedef struct {
    int n_rows, n_columns;
    int in_quarters;    /* whether any slot may add to a quarter alone */
    real *left, *right; /* [slot][slot_size] */
    char *columns;      /* [slot] */
    real *result;       /* [n_rows][n_columns] */
} account;

typedef struct {
    int first, n_lines;
    real *result;
} line_run;

typedef struct {
    int n_turns; /* the most outer products that one sample gives an account */
    int paired;
    double scale; /* of the results */
    int n_accounts, n_line_runs, n_lines;
    account accounts[MAX_ACCOUNTS];
    line_run line_runs[MAX_LINE_RUNS];
    real *lines;    /* [block][line][BLOCK] */
    double *totals; /* [line], not scaled */

    int64_t n_blocks;
    int most_blocks; /* in a round */
    int64_t round_start;
    int round_blocks, piece_size;
} ledger;

static void open_ledger(ledger *books, int64_t n_blocks, int n_turns, double scale, int paired) {
    const int64_t n_rounds = count_parts(n_blocks * BLOCK * n_turns, ROUND_SLOTS);
    books->n_blocks = n_blocks;
    books->most_blocks = count_parts(n_blocks, n_rounds);
    books->n_turns = n_turns;
    books->scale = scale;
    books->paired = paired;
    books->n_accounts = 0;
    books->n_line_runs = 0;
    books->n_lines = N_TALLIES;
}

/* Returns the account's number. */
static int open_account(ledger *books, int n_rows, int n_columns, real *result) {
    books->accounts[books->n_accounts] =
        (account){.n_rows = n_rows, .n_columns = n_columns, .result = result};
    return books->n_accounts++;
}

/* Returns the number of the first. Without `result`, their sums are left in `totals` alone. */
static int open_lines(ledger *books, int n_lines, real *result) {
    const int first = books->n_lines;
    books->n_lines += n_lines;
    if (result)
        books->line_runs[books->n_line_runs++] =
            (line_run){.first = first, .n_lines = n_lines, .result = result};
    return first;
}

INLINE ptrdiff_t slot_size(int features) { return round_up(features, CACHE_LINE / sizeof(real)); }

static void plan_ledger(ledger *books, arena *memory) {
    const size_t n_slots = (size_t)books->most_blocks * BLOCK * books->n_turns;
    for (int i = 0; i < books->n_accounts; i++) {
        account *a = &books->accounts[i];
        a->left = TAKE(memory, real, n_slots * slot_size(a->n_rows));
        a->right = TAKE(memory, real, n_slots * slot_size(a->n_columns));
        a->columns = TAKE(memory, char, n_slots);
    }
    books->lines = TAKE(memory, real, (size_t)books->most_blocks * books->n_lines * BLOCK);
    books->totals = TAKE(memory, double, books->n_lines);
}

typedef struct {
    int from, to;
} span;

INLINE span span_of(const account *a, int columns) {
    if (columns == ALL_COLUMNS) return (span){.from = 0, .to = a->n_columns};
    const int quarter = columns - FIRST_QUARTER;
    return (span){.from = quarter_start(a->n_columns, quarter),
                  .to = quarter_start(a->n_columns, quarter + 1)};
}
