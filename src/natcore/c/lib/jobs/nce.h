/* Noise-contrastive estimation: logistic regression between data and noise. */
#pragma once
#include "../block/block.h"
#include "../block/gradient.h"
#include "../block/quartet.h"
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
    quartet quartet;
    real *x_rows, *filter_rows, *unit_rows;
} nce_worker;

INLINE int in_quartets(const nce_task *t) { return t->options->quartets && !t->noise->values; }

static void nce_plan(const void *task, void *worker, arena *memory) {
    const nce_task *t = task;
    nce_worker *w = worker;
    int paired = use_pairs(t->options->bfloat16);
    w->state = plan_block(t->block, paired, memory);
    w->x_rows = take_rows(memory, t->block->n_inputs);
    if (in_quartets(t)) w->quartet = plan_quartet(&w->state.filters, memory);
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
    const real log_ratio = log(ratio);
    real present[BLOCK];
    mark_present(count, present);
    vec loss = {0}, errors = {0}, total = {0};
    EACH_VECTOR (l) {
        vec logit = AT(log_p + l), here = AT(present + l);
        if (t->options->noise.radius == 0)
            for (int i = 0; i < t->block->n_inputs; i++)
                logit += (real)0.5 * AT(LINE(w->state.x, i) + l) * AT(LINE(w->state.x, i) + l);
        logistic f = logistic_at(sign * (logit - log_ratio));
        loss += here * f.softplus;
        errors += CHOOSE(sign * logit < 0, splat(0), here);
        total += AT(residual + l) = here * sign * f.sigmoid;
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

/* From y to the loss, dy and all gradients but the filters'. `weight` is the thinned residual. */
static void nce_from_filters(const nce_task *t, nce_worker *w, int64_t label, int is_noise,
                             int count, real residual[BLOCK], real weight[BLOCK]) {
    const natcore_block b = *t->block;
    block_state *s = &w->state;
    real log_p[BLOCK];
    activate_units(s);
    apply_phi(s, log_p);
    nce_classify(t, w, is_noise, count, log_p, residual);
    if (!t->gradient) return;

    vec sums[NATCORE_MAX_KNOTS] = {0};
    for (int h = 0; h < b.n_units; h++) {
        EACH_VECTOR (l)
            pull_coefficients(&b, AT(LINE(s->t, h) + l),
                              (curve){.first = AT(LINE(s->slope, h) + l)},
                              (curve){.value = AT(residual + l)}, sums);
        add_coefficients(&w->sums, &b, h, sums);
    }
    memcpy(weight, residual, BLOCK * sizeof(real));
    if (t->options->thinning > 0) thin(t->options, label, weight);
    pull_to_filters(s);
    if (!b.pooling) return;
    panel_to_rows(s->slope, b.n_units, w->unit_rows);
    panel_to_rows(s->squares, b.n_filters, w->filter_rows);
    add_outer(&w->sums.pooling, w->unit_rows, w->filter_rows, weight);
}

static void nce_quartets(const nce_task *t, nce_worker *w, int64_t item, int64_t left) {
    block_state *s = &w->state;
    real residual[BLOCK], weight[BLOCK], *own = s->y;
    filter_quartet(&w->quartet, &s->filters, s->x);
    for (int i = 0; i < 4; i++, left -= BLOCK) {
        s->y = w->quartet.panels[i];
        nce_from_filters(t, w, 4 * item + i, 1, left < 0 ? 0 : MIN(left, BLOCK), residual, weight);
        for (int f = 0; f < t->block->n_filters && t->gradient; f++)
            EACH_VECTOR (l) AT(LINE(s->y, f) + l) = AT(LINE(s->dy, f) + l) * AT(residual + l);
    }
    s->y = own;
    if (t->gradient) add_quartet(&w->quartet, w->x_rows, &w->sums.filters);
}

static void nce_work(const void *task, void *worker, int64_t item) {
    const nce_task *t = task;
    nce_worker *w = worker;
    block_state *s = &w->state;
    int is_noise = item >= count_blocks(t->data->n);
    int64_t block = item - is_noise * count_blocks(t->data->n);
    int count = nce_read(t, is_noise, block, w->x_rows);
    rows_to_panel(w->x_rows, t->block->n_inputs, s->x);
    if (is_noise && in_quartets(t)) {
        nce_quartets(t, w, item, t->noise->n - 4 * BLOCK * block);
        return;
    }
    real residual[BLOCK], weight[BLOCK];
    apply_linear(&s->filters, s->x, s->y);
    nce_from_filters(t, w, item, is_noise, count, residual, weight);
    if (!t->gradient) return;
    panel_to_rows(s->dy, t->block->n_filters, w->filter_rows);
    add_outer(&w->sums.filters, w->filter_rows, w->x_rows, weight);
}

static void nce_finish(const void *task, void *worker) {
    const nce_task *t = task;
    if (t->gradient) finish_gradient(worker, t->block);
}

static void nce_merge(const void *task, void *const *workers, int n_workers, int rank) {
    const nce_task *t = task;
    if (t->gradient)
        merge_gradient(t->block, workers, n_workers, rank, 1. / t->data->n, t->gradient);
    for (int k = 0; k < N_TALLIES && !rank; k++)
        t->result[k] =
            merge_tally(workers, n_workers, k) / (k == NCE_NOISE_ERRORS ? t->noise : t->data)->n;
}

static int run_nce(const natcore_block *block, const natcore_samples *data,
                   const natcore_samples *noise, const natcore_nce_options *options,
                   double result[3], void *gradient, int n_threads) {
    static const job steps = {sizeof(nce_worker), nce_plan,   nce_prepare,
                              nce_work,           nce_finish, nce_merge};
    nce_task task = {block, data, noise, options, result, gradient};
    int64_t n_drawn = in_quartets(&task) ? (noise->n + 3) / 4 : noise->n;
    return natcore_run(&steps, &task, count_blocks(data->n) + count_blocks(n_drawn), n_threads);
}
