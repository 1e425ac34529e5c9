/* Noise-contrastive estimation: logistic regression between data and noise. */
#pragma once
#include "../block/block.h"
#include "../block/gradient.h"
#include "../vector/random.h"

enum { NCE_LOSS, NCE_DATA_ERRORS, NCE_NOISE_ERRORS };

typedef struct {
    const natcore_block *block;
    const natcore_samples *data, *noise;
    const natcore_nce_options *options;
    double *result;
    real *gradient;
} nce_task;

typedef struct {
    gradient_sums sums;
    block_state state;
    real *x_rows, *filter_rows, *unit_rows;
} nce_worker;

static void nce_plan(const void *task, void *worker, arena *memory) {
    const nce_task *t = task;
    nce_worker *w = worker;
    int paired = use_pairs(t->options->bfloat16);
    w->state = plan_block(t->block, paired, memory);
    w->x_rows = take_rows(memory, t->block->n_inputs);
    if (!t->gradient) return;
    w->sums = plan_gradient(t->block, paired, memory);
    w->filter_rows = take_rows(memory, t->block->n_filters);
    w->unit_rows = take_rows(memory, t->block->n_units);
}

static void nce_prepare(const void *task, void *worker) {
    const nce_task *t = task;
    nce_worker *w = worker;
    prepare_block(&w->state);
    if (t->gradient) clear(w->sums.coefficients, count_coefficients(t->block));
}

static int nce_read(const nce_task *t, int is_noise, int64_t block, real *rows) {
    const natcore_samples *samples = is_noise ? t->noise : t->data;
    int d = t->block->n_inputs, count = MIN(BLOCK, samples->n - block * BLOCK);
    if (samples->values) return read_rows(samples, block, d, rows);
    for (int i = 0; i < count; i++)
        draw_sample(&t->options->noise, block * BLOCK + i, d, rows + i * row_stride(d));
    clear_rows_from(rows, count, d);
    return count;
}

/* Tally the loss, and find its derivative in each sample's log p. */
static void nce_classify(const nce_task *t, nce_worker *w, int is_noise, int count,
                         const real log_p[BLOCK], real residual[BLOCK]) {
    const real sign = is_noise ? 1 : -1, ratio = (double)t->noise->n / t->data->n;
    const real log_ratio = log(ratio), share = is_noise ? 1 / ratio : -1;
    real present[BLOCK];
    mark_present(count, present);
    vec loss = {0}, errors = {0}, total = {0};
    EACH_VECTOR(l) {
        vec logit = AT(log_p + l), here = AT(present + l);
        if (t->options->noise.radius == 0 && !t->options->likelihood)
            for (int i = 0; i < t->block->n_inputs; i++)
                logit += (real)0.5 * AT(LINE(w->state.x, i) + l) * AT(LINE(w->state.x, i) + l);
        logistic f = logistic_at(sign * (logit - log_ratio));
        loss += here * (t->options->likelihood ? share * logit : f.softplus);
        errors += CHOOSE(sign * logit < 0, splat(0), here);
        total += AT(residual + l) = here * (t->options->likelihood ? splat(share) : sign * f.sigmoid);
    }
    w->sums.tallies[NCE_LOSS] += sum_lanes(loss);
    w->sums.tallies[NCE_DATA_ERRORS + is_noise] += sum_lanes(errors);
    w->sums.constant += sum_lanes(total);
}

/* Systematic sampling: one draw a block, and each sample is still kept with its own probability. */
static void thin(const natcore_nce_options *options, int64_t item, real residual[BLOCK]) {
    const real floor = options->thinning;
    double credit = draw_uniform(options->noise.seed, options->noise.first + (uint64_t)item);
    for (int i = 0; i < BLOCK; i++) {
        if (!(fabs(residual[i]) < floor)) continue;
        credit += fabs(residual[i]) / floor;
        residual[i] = credit >= 1 ? copysign(floor, residual[i]) : 0;
        credit -= credit >= 1;
    }
}

static void nce_work(const void *task, void *worker, int64_t item) {
    const nce_task *t = task;
    nce_worker *w = worker;
    const natcore_block b = *t->block;
    block_state *s = &w->state;
    int64_t data_blocks = count_blocks(t->data->n);
    int is_noise = item >= data_blocks;
    int count = nce_read(t, is_noise, is_noise ? item - data_blocks : item, w->x_rows);
    real log_p[BLOCK], residual[BLOCK];
    rows_to_panel(w->x_rows, b.n_inputs, s->x);
    activate(s);
    apply_phi(s, log_p);
    nce_classify(t, w, is_noise, count, log_p, residual);
    if (!t->gradient) return;

    vec sums[NATCORE_MAX_KNOTS] = {0};
    for (int h = 0; h < b.n_units; h++) {
        EACH_VECTOR(l)
            pull_coefficients(&b, AT(LINE(s->t, h) + l), (curve){.first = AT(LINE(s->slope, h) + l)},
                              (curve){.value = AT(residual + l)}, sums);
        add_coefficients(&w->sums, &b, h, sums);
    }
    if (t->options->thinning > 0) thin(t->options, item, residual);
    pull_to_filters(s);
    panel_to_rows(s->dy, b.n_filters, w->filter_rows);
    add_outer(&w->sums.filters, w->filter_rows, w->x_rows, residual);
    if (!b.pooling) return;
    panel_to_rows(s->slope, b.n_units, w->unit_rows);
    panel_to_rows(s->squares, b.n_filters, w->filter_rows);
    add_outer(&w->sums.pooling, w->unit_rows, w->filter_rows, residual);
}

static void nce_finish(const void *task, void *worker) {
    const nce_task *t = task;
    if (t->gradient) finish_gradient(worker, t->block);
}

static void nce_merge(const void *task, void *const *workers, int n_workers, int rank) {
    const nce_task *t = task;
    if (t->gradient) merge_gradient(t->block, workers, n_workers, rank, 1. / t->data->n, t->gradient);
    for (int k = 0; k < N_TALLIES && !rank; k++)
        t->result[k] =
            merge_tally(workers, n_workers, k) / (k == NCE_NOISE_ERRORS ? t->noise : t->data)->n;
}

static int run_nce(const natcore_block *block, const natcore_samples *data,
                   const natcore_samples *noise, const natcore_nce_options *options,
                   double result[3], void *gradient, int n_threads) {
    static const job steps = {sizeof(nce_worker), nce_plan, nce_prepare, nce_work, nce_finish, nce_merge};
    nce_task task = {block, data, noise, options, result, gradient};
    return natcore_run(&steps, &task, count_blocks(data->n) + count_blocks(noise->n), n_threads);
}
