/* Running a job that sums over samples, a round at a time. */
#pragma once
#include "desk.h"
#include "settle.h"

enum { SMALLEST_PIECE = 4 };

/* `pieces` has an item for each piece of a round, which it writes at a desk. The rest is optional,
 * for objectives that keep more than the ledger does. */
typedef struct {
    job pieces;
    void (*plan_shared)(void *task, arena *memory);
    int (*before)(void *task, int n_threads);
    int (*after_round)(void *task, int n_threads);
    int (*after)(void *task, int n_threads);
} summing_job;

static void plan_all_shared(const summing_job *steps, void *task, ledger *books, arena *memory) {
    plan_ledger(books, memory);
    if (steps->plan_shared) steps->plan_shared(task, memory);
}

static int run_round(const summing_job *steps, void *task, ledger *books, int n_threads) {
    books->round_blocks = MIN(books->most_blocks, books->n_blocks - books->round_start);
    const int n_places = books->round_blocks * BLOCK;
    books->piece_size = choose_piece_size(n_places, SMALLEST_PIECE, n_threads);
    int status = natcore_run(&steps->pieces, task, n_places / books->piece_size, n_threads);
    if (!status) status = settle_round(books, n_threads);
    if (!status && steps->after_round) status = steps->after_round(task, n_threads);
    return status;
}

static void write_line_results(const ledger *books) {
    for (int i = 0; i < books->n_line_runs; i++) {
        const line_run run = books->line_runs[i];
        for (int k = 0; k < run.n_lines; k++)
            run.result[k] = books->scale * books->totals[run.first + k];
    }
}

/* Fill in every result of a ledger whose memory has been planned. */
static int run_rounds(const summing_job *steps, void *task, ledger *books, int n_threads) {
    int status = NATCORE_OK;
    books->round_start = 0;
    while (!status && books->round_start < books->n_blocks) {
        status = run_round(steps, task, books, n_threads);
        books->round_start += books->most_blocks;
    }
    if (!status) write_line_results(books);
    return status;
}

/* The same in memory of its own, and with the tallies, which are not scaled. */
static int sum_over_samples(const summing_job *steps, void *task, ledger *books,
                            double tallies[N_TALLIES], int n_threads) {
    arena measure = {0};
    plan_all_shared(steps, task, books, &measure);
    arena memory = {.base = natcore_borrow_shared(measure.used)};
    if (!memory.base) return NATCORE_NO_MEMORY;
    plan_all_shared(steps, task, books, &memory);

    const unsigned mode = natcore_enter_float_mode();
    int status = steps->before ? steps->before(task, n_threads) : NATCORE_OK;
    if (!status) status = run_rounds(steps, task, books, n_threads);
    if (!status) memcpy(tallies, books->totals, N_TALLIES * sizeof(double));
    if (!status && steps->after) status = steps->after(task, n_threads);
    natcore_leave_float_mode(mode);
    natcore_return_shared();
    return status;
}
