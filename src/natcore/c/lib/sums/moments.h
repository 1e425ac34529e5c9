/* The gradient of the costly part of the Hessian's trace: the sum over samples and units h of
 * 4 phi2 q, where q = p' G p, p = V_h * y and G = W W', with phi2 and y held fixed.
 *
 * It follows from each unit's moments, the sum of phi2 y y' over samples. Only the rows of its k
 * non-zero weights are needed, so a unit costs k n_filters a sample, and the gradient still reaches
 * its zero weights. Units are cut into groups by the problem alone, and each group has its sums. */
#pragma once
#include "accumulator.h"

#define FULL_SHARE 0.7 /* of weights that are not zero, past which a unit is treated as full */
enum { MOST_GROUPS = 64, WEIGHTS_PER_GROUP = 24, MOST_GROUP_VALUES = 1 << 26 };
enum { MOMENT_STRIP = 2 * TILE_ROWS, FEWEST_MOMENT_ROWS = 8 * TILE_ROWS };

/* Matrices that have a column for each filter have rows `step` apart. */
typedef struct {
    matrix filters, pooling;
    const accumulator *acc;
    int n_groups;
    ptrdiff_t step;
    real *padded_filters, *filters_across; /* W and W' */
    real *weights;                         /* V */
    real *gram;

    real *y, *phi2; /* the round's, as [block][line][BLOCK] */
    real *y_rows;
    int64_t n_samples;

    real *weight_sums;
    real *half_sums; /* [group][filter][step]: the gradient in G is their sum, plus its transpose */
    char *is_touched; /* [group][filter]: rows that are not, count as zero */
    real *half_sum;
    const double *diagonal_grads; /* more of the gradient in G */
    real *filter_gradient;
} moments;

INLINE int count_non_zero(const real *values, int n) {
    int count = 0;
    for (int i = 0; i < n; i++) count += values[i] != 0;
    return count;
}

INLINE int is_full(int n_weights, int n_filters) { return n_weights > FULL_SHARE * n_filters; }

static void init_moments(moments *m, matrix filters, matrix pooling, const accumulator *acc,
                         int64_t n_samples) {
    const int n = filters.n_rows;
    const int n_weights = count_non_zero(pooling.values, pooling.n_rows * n);
    const int by_memory = MOST_GROUP_VALUES / ((int64_t)n * n);
    const int by_work = MIN(n_weights / WEIGHTS_PER_GROUP, pooling.n_rows);
    *m = (moments){.filters = filters, .pooling = pooling, .acc = acc, .n_samples = n_samples};
    m->n_groups = MAX(1, MIN(MOST_GROUPS, MIN(by_memory, by_work)));
    m->step = row_stride(n);
}

static void plan_moments(moments *m, int has_gradient, arena *memory) {
    const size_t n = m->filters.n_rows;
    const size_t n_units = m->pooling.n_rows;
    const size_t n_places = (size_t)m->acc->most_blocks * BLOCK;
    m->padded_filters = TAKE(memory, real, round_up(n, LANES) * row_stride(m->filters.n_columns));
    m->filters_across = TAKE(memory, real, round_up(m->filters.n_columns, LANES) * m->step);
    m->gram = TAKE(memory, real, n * m->step);
    if (!has_gradient) return;
    m->weights = TAKE(memory, real, n_units * m->step);
    m->y = TAKE(memory, real, n_places * n);
    m->phi2 = TAKE(memory, real, n_places * n_units);
    m->y_rows = TAKE(memory, real, n_places * m->step);
    m->weight_sums = TAKE(memory, real, n_units * m->step);
    m->half_sums = TAKE(memory, real, m->n_groups * n * m->step);
    m->is_touched = TAKE(memory, char, m->n_groups *n);
    m->half_sum = TAKE(memory, real, n * m->step);
}

static void copy_padded(matrix from, int n_rows, real *to) {
    const ptrdiff_t step = row_stride(from.n_columns);
    clear(to, n_rows * step);
    for (ptrdiff_t i = 0; i < from.n_rows; i++)
        copy(from.values + i * from.row_step, from.n_columns, to + i * step);
}

INLINE span strip_of_filters(const moments *m, int64_t item) {
    return (span){.from = item * MOMENT_STRIP,
                  .to = MIN((item + 1) * MOMENT_STRIP, m->filters.n_rows)};
}

static int run_on_strips(const job *steps, const moments *m, int n_threads) {
    return natcore_run(steps, m, count_parts(m->filters.n_rows, MOMENT_STRIP), n_threads);
}

static void gram_work(const void *task, void *worker, int64_t item) {
    (void)worker;
    const moments *m = task;
    const span strip = strip_of_filters(m, item);
    gemm((product){.a = rows_of(m->filters, strip.from, strip.to),
                   .b = m->filters_across,
                   .b_step = m->step,
                   .c = m->gram + strip.from * m->step,
                   .c_step = m->step,
                   .width = m->filters.n_rows});
}

static int prepare_moments(moments *m, int n_threads) {
    static const job steps = {.work = gram_work};
    const int n = m->filters.n_rows;
    const int d = m->filters.n_columns;
    copy_padded(m->filters, round_up(n, LANES), m->padded_filters);
    transpose(m->padded_filters, row_stride(d), n, d, m->filters_across, m->step);
    if (m->weights) {
        copy_padded(m->pooling, m->pooling.n_rows, m->weights);
        clear(m->weight_sums, m->pooling.n_rows * m->step);
        memset(m->is_touched, 0, (size_t)m->n_groups * n);
    }
    return run_on_strips(&steps, m, n_threads);
}

/* ---- A round ---- */

/* A row of one unit's moments. A full unit's end at the diagonal, since they are symmetric. */
typedef struct {
    int unit, filter, is_full;
} moment_row;

typedef struct {
    int n_rows, most_rows;
    moment_row *rows;
    real *weighted; /* phi2 y, for a strip of rows */
    real *sums;     /* [row][step] */
} moments_worker;

static void moments_plan(const void *task, void *worker, arena *memory) {
    const moments *m = task;
    moments_worker *w = worker;
    w->most_rows = MAX(m->filters.n_rows, FEWEST_MOMENT_ROWS);
    w->rows = TAKE(memory, moment_row, w->most_rows);
    w->weighted = take_panel(memory, MOMENT_STRIP);
    w->sums = TAKE(memory, real, w->most_rows * m->step);
}

INLINE int row_length(const moments *m, moment_row row) {
    return row.is_full ? row.filter + 1 : m->filters.n_rows;
}

static void add_block_moments(const moments *m, moments_worker *w, ptrdiff_t block) {
    const int count = MIN(BLOCK, m->n_samples - (m->acc->round_start + block) * BLOCK);
    const real *all_y = LINE(m->y, block * m->filters.n_rows);
    const real *phi2 = LINE(m->phi2, block * m->pooling.n_rows);
    real *weighted = w->weighted;
    for (int first = 0; first < w->n_rows; first += MOMENT_STRIP) {
        const int height = MIN(MOMENT_STRIP, w->n_rows - first);
        int width = 0;
        for (int i = 0; i < height; i++) {
            const moment_row row = w->rows[first + i];
            const real *unit_phi2 = LINE(phi2, row.unit);
            const real *y = LINE(all_y, row.filter);
            EACH_VECTOR (l, BLOCK) AT(LINE(weighted, i) + l) = AT(unit_phi2 + l) * AT(y + l);
            width = MAX(width, row_length(m, row));
        }
        gemm((product){.a = padded_matrix(weighted, height, count, BLOCK),
                       .b = m->y_rows + block * BLOCK * m->step,
                       .b_step = m->step,
                       .c = w->sums + first * m->step,
                       .c_step = m->step,
                       .width = width,
                       .add = block > 0});
    }
}

static void use_moment_row(const moments *m, int group, moment_row row, real *sums) {
    const ptrdiff_t own_row = (ptrdiff_t)group * m->filters.n_rows + row.filter;
    const int length = row_length(m, row);
    const real *weights = m->weights + row.unit * m->step;
    const real *gram = m->gram + row.filter * m->step;
    const real weight = weights[row.filter];
    real *weight_sums = m->weight_sums + row.unit * m->step;
    real *half_sums = m->half_sums + own_row * m->step;
    if (!m->is_touched[own_row]) clear(half_sums, m->step);
    m->is_touched[own_row] = 1;
    if (row.is_full) {
        clear(sums + length, round_up(length, LANES) - length);
        sums[row.filter] /= 2; /* it is its own mirror image */
    }
    const real share_of_gram = (row.is_full ? 4 : 2) * weight;
    vec mirrored = splat(0);
    for (int i = 0; i < length; i += LANES) {
        const vec with_gram = 8 * AT(sums + i) * AT(gram + i);
        AT(half_sums + i) += share_of_gram * AT(sums + i) * AT(weights + i);
        AT(weight_sums + i) += weight * with_gram;
        mirrored += with_gram * AT(weights + i);
    }
    if (row.is_full) weight_sums[row.filter] += sum_lanes(mirrored);
}

static void use_waiting_rows(const moments *m, moments_worker *w, int group) {
    for (int block = 0; block < m->acc->round_blocks; block++) add_block_moments(m, w, block);
    for (int i = 0; i < w->n_rows; i++) use_moment_row(m, group, w->rows[i], w->sums + i * m->step);
    w->n_rows = 0;
}

static void moments_work(const void *task, void *worker, int64_t group) {
    const moments *m = task;
    moments_worker *w = worker;
    const int n = m->filters.n_rows;
    const int first = m->pooling.n_rows * group / m->n_groups;
    const int end = m->pooling.n_rows * (group + 1) / m->n_groups;
    for (int unit = first; unit < end; unit++) {
        const real *weights = m->weights + unit * m->step;
        const int n_weights = count_non_zero(weights, n);
        const int full = is_full(n_weights, n);
        if (w->n_rows + (full ? n : n_weights) > w->most_rows) use_waiting_rows(m, w, group);
        for (int i = 0; i < n; i++)
            if (full || weights[i] != 0)
                w->rows[w->n_rows++] = (moment_row){.unit = unit, .filter = i, .is_full = full};
    }
    use_waiting_rows(m, w, group);
}

static int add_round_moments(const moments *m, int n_threads) {
    static const job steps = {
        .worker_size = sizeof(moments_worker), .plan = moments_plan, .work = moments_work};
    return natcore_run(&steps, m, m->n_groups, n_threads);
}

/* ---- The end ---- */

static void join_groups_work(const void *task, void *worker, int64_t item) {
    (void)worker;
    const moments *m = task;
    const int n = m->filters.n_rows;
    const span strip = strip_of_filters(m, item);
    for (int row = strip.from; row < strip.to; row++) {
        real *total = m->half_sum + row * m->step;
        clear(total, m->step);
        total[row] = m->diagonal_grads[row] / 2;
        for (ptrdiff_t own_row = row; own_row < (ptrdiff_t)m->n_groups * n; own_row += n) {
            const real *part = m->half_sums + own_row * m->step;
            if (m->is_touched[own_row])
                for (int i = 0; i < n; i += LANES) AT(total + i) += AT(part + i);
        }
    }
}

typedef struct {
    real *gram_grads, *filter_grads;
} filters_worker;

static void to_filters_plan(const void *task, void *worker, arena *memory) {
    const moments *m = task;
    filters_worker *w = worker;
    w->gram_grads = TAKE(memory, real, MOMENT_STRIP * m->filters.n_rows);
    w->filter_grads = TAKE(memory, real, MOMENT_STRIP * row_stride(m->filters.n_columns));
}

/* The gradient in W is twice that in G, times W. */
static void to_filters_work(const void *task, void *worker, int64_t item) {
    const moments *m = task;
    filters_worker *w = worker;
    const span strip = strip_of_filters(m, item);
    const int height = strip.to - strip.from;
    const int n = m->filters.n_rows;
    const int d = m->filters.n_columns;
    const real scale = 2 * m->acc->scale;
    for (int i = 0; i < height; i++) {
        const real *row = m->half_sum + (strip.from + i) * m->step;
        const real *column = m->half_sum + strip.from + i;
        for (int j = 0; j < n; j++)
            w->gram_grads[i * n + j] = scale * (row[j] + column[j * m->step]);
    }
    gemm((product){.a = dense_matrix(w->gram_grads, height, n),
                   .b = m->padded_filters,
                   .b_step = row_stride(d),
                   .c = w->filter_grads,
                   .c_step = row_stride(d),
                   .width = d});
    for (int i = 0; i < height; i++) {
        real *result = m->filter_gradient + (ptrdiff_t)(strip.from + i) * d;
        for (int j = 0; j < d; j++) result[j] += w->filter_grads[i * row_stride(d) + j];
    }
}

/* Add all that was gathered to the two gradients. */
static int finish_moments(moments *m, const double *diagonal_grads, real *filter_gradient,
                          real *pooling_gradient, int n_threads) {
    static const job join_groups = {.work = join_groups_work};
    static const job to_filters = {
        .worker_size = sizeof(filters_worker), .plan = to_filters_plan, .work = to_filters_work};
    const int n = m->filters.n_rows;
    const real scale = m->acc->scale;
    for (ptrdiff_t unit = 0; unit < m->pooling.n_rows; unit++)
        for (int i = 0; i < n; i++)
            pooling_gradient[unit * n + i] += scale * m->weight_sums[unit * m->step + i];
    m->diagonal_grads = diagonal_grads;
    m->filter_gradient = filter_gradient;
    const int status = run_on_strips(&join_groups, m, n_threads);
    return status ? status : run_on_strips(&to_filters, m, n_threads);
}
