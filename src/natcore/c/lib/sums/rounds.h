/* Running a job that sums over samples, a round at a time. */
#pragma once
#include "reduce.h"
#include "writer.h"

enum { SMALLEST_PIECE = 4 };

/* `pieces` has an item for each piece of a round, which it writes to the accumulator. The rest is
 * optional, for objectives that keep more than the accumulator does. */
typedef struct {
    job pieces;
    void (*plan_shared)(void *task, arena *memory);
    int (*before)(void *task, int n_threads);
    int (*after_round)(void *task, int n_threads);
    int (*after)(void *task, int n_threads);
} summing_job;

static void plan_all_shared(const summing_job *steps, void *task, accumulator *acc, arena *memory) {
    plan_accumulator(acc, memory);
    if (steps->plan_shared) steps->plan_shared(task, memory);
}

static int run_round(const summing_job *steps, void *task, accumulator *acc, int n_threads) {
    acc->round_blocks = MIN(acc->most_blocks, acc->n_blocks - acc->round_start);
    const int n_places = acc->round_blocks * BLOCK;
    acc->piece_size = choose_piece_size(n_places, SMALLEST_PIECE, n_threads);
    int status = natcore_run(&steps->pieces, task, n_places / acc->piece_size, n_threads);
    if (!status) status = reduce_round(acc, n_threads);
    if (!status && steps->after_round) status = steps->after_round(task, n_threads);
    return status;
}

static void write_line_results(const accumulator *acc) {
    for (int i = 0; i < acc->n_line_runs; i++) {
        const line_run run = acc->line_runs[i];
        for (int k = 0; k < run.n_lines; k++)
            run.result[k] = acc->scale * acc->totals[run.first + k];
    }
}

/* Fill in every result of an accumulator whose memory has been planned. */
static int run_rounds(const summing_job *steps, void *task, accumulator *acc, int n_threads) {
    int status = NATCORE_OK;
    acc->round_start = 0;
    while (!status && acc->round_start < acc->n_blocks) {
        status = run_round(steps, task, acc, n_threads);
        acc->round_start += acc->most_blocks;
    }
    if (!status) write_line_results(acc);
    return status;
}

/* The same in memory of its own, and with the metrics, which are not scaled. */
static int sum_over_samples(const summing_job *steps, void *task, accumulator *acc,
                            double metrics[N_METRICS], int n_threads) {
    arena measure = {0};
    plan_all_shared(steps, task, acc, &measure);
    arena memory = {.base = natcore_borrow_shared(measure.used)};
    if (!memory.base) return NATCORE_NO_MEMORY;
    plan_all_shared(steps, task, acc, &memory);

    const unsigned mode = natcore_enter_float_mode();
    int status = steps->before ? steps->before(task, n_threads) : NATCORE_OK;
    if (!status) status = run_rounds(steps, task, acc, n_threads);
    if (!status) memcpy(metrics, acc->totals, N_METRICS * sizeof(double));
    if (!status && steps->after) status = steps->after(task, n_threads);
    natcore_leave_float_mode(mode);
    natcore_return_shared();
    return status;
}
