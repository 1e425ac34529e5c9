/* Score matching in its three forms. docs/mathematics.md derives the terms.
 *
 * With phi1 and phi2 the derivatives of phi in u, a = V' phi1 and c = 2 y a, the score is W' c. The
 * miss is the score less its target, which is zero except when denoising. */
#pragma once
#include "../block/block.h"
#include "../block/curvature.h"
#include "../block/gradient.h"
#include "../vector/random.h"

typedef struct {
    const natcore_block *block;
    const natcore_samples *data;
    const natcore_score_options *options;
    int has_trace;
    double *loss;
    real *gradient;
} matching_task;

typedef struct {
    gradient_sums sums;
    block_state state;
    linear back;
    curvature trace;
    real *x_rows, *miss_rows, *filter_rows, *unit_rows;
    real *miss, *target, *a, *c, *filtered_miss, *d_a, *phi2, *q, *d_u;
    real *present;
    real *inverse_norm, *radial; /* on the sphere: 1 / |x|^2 and x' score; else 0 */
} matching_worker;

static void matching_plan(const void *task, void *worker, arena *memory) {
    const matching_task *t = task;
    const natcore_block *b = t->block;
    matching_worker *w = worker;
    int paired = use_pairs(t->options->bfloat16 && !t->has_trace);
    int d = b->n_inputs, n = b->n_filters, units = b->n_units;
    w->sums = plan_gradient(b, paired, memory);
    w->state = plan_block(b, paired, memory);
    w->back = plan_linear(b->filters, d, n, 1, paired, memory);
    if (t->has_trace) plan_curvature(&w->trace, b, memory);
    w->x_rows = take_rows(memory, d), w->miss_rows = take_rows(memory, d);
    w->filter_rows = take_rows(memory, n), w->unit_rows = take_rows(memory, units);
    w->miss = take_panel(memory, d), w->target = take_panel(memory, d);
    w->a = take_panel(memory, n), w->c = take_panel(memory, n);
    w->filtered_miss = take_panel(memory, n), w->d_a = take_panel(memory, n);
    w->phi2 = take_panel(memory, units), w->q = take_panel(memory, units);
    w->d_u = take_panel(memory, units), w->present = TAKE(memory, real, BLOCK);
    w->inverse_norm = TAKE(memory, real, BLOCK), w->radial = TAKE(memory, real, BLOCK);
}

static void matching_prepare(const void *task, void *worker) {
    const matching_task *t = task;
    matching_worker *w = worker;
    prepare_block(&w->state);
    prepare_linear(&w->back);
    if (t->has_trace) prepare_curvature(&w->trace, t->block);
    clear(w->sums.coefficients, count_coefficients(t->block));
    clear(w->inverse_norm, BLOCK), clear(w->radial, BLOCK);
}

static void corrupt(const matching_task *t, matching_worker *w, int64_t block, int count) {
    const natcore_noise noise = {.seed = t->options->seed, .first = t->options->first};
    const int d = t->block->n_inputs;
    const real sigma = t->options->sigma;
    for (int i = 0; i < count; i++) {
        real *e = w->miss_rows + i * row_stride(d), *x = w->x_rows + i * row_stride(d);
        draw_sample(&noise, block * BLOCK + i, d, e);
        for (int j = 0; j < d; j += LANES) AT(x + j) += sigma * AT(e + j), AT(e + j) *= -1 / sigma;
    }
    clear_rows_from(w->miss_rows, count, d);
    rows_to_panel(w->miss_rows, d, w->target);
}

/* From x to c. state.slope holds phi1. */
static void find_pulls(matching_worker *worker) {
    activate(&worker->state);
    const block_state s = worker->state;
    const matching_worker w = *worker;
    for (int h = 0; h < s.block.n_units; h++)
        EACH_VECTOR (l) {
            ptrdiff_t i = (ptrdiff_t)h * BLOCK + l;
            curve phi = phi_at(&s.block, h, AT(s.t + i));
            vec dt = 1 / (1 + AT(s.u + i)), here = AT(w.present + l);
            AT(s.slope + i) = here * phi.first * dt;
            AT(w.phi2 + i) = here * (phi.second - phi.first) * dt * dt;
        }
    spread(&s.pools, s.slope, w.a);
    EACH_ENTRY (i, s.block.n_filters) AT(w.c + i) = 2 * AT(s.y + i) * AT(w.a + i);
}

/* From x to the miss. Returns the loss so far. */
static vec find_miss(const matching_task *t, matching_worker *worker) {
    find_pulls(worker);
    const matching_worker w = *worker;
    apply_linear(&w.back, w.c, w.miss);
    vec squares = {0};
    EACH_ENTRY (i, t->block->n_inputs) {
        if (!t->has_trace) AT(w.miss + i) -= AT(w.target + i);
        squares += AT(w.miss + i) * AT(w.miss + i);
    }
    return squares * (real)0.5;
}

/* The trace of the Hessian. It starts dy and adds to the sums in `trace`. */
static vec add_trace(const matching_task *t, matching_worker *w) {
    block_state *s = &w->state;
    curvature *c = &w->trace;
    vec total = {0};
    panel_to_rows(s->y, c->n, c->y_rows);
    clear(s->dy, (ptrdiff_t)c->n * BLOCK);
    for (int h = 0; h < t->block->n_units; h++) {
        unit_curvature(c, &s->pools, h, s->y, LINE(w->phi2, h), LINE(w->q, h),
                       t->gradient ? s->dy : NULL);
        EACH_VECTOR (l) total += 4 * AT(LINE(w->phi2, h) + l) * AT(LINE(w->q, h) + l);
    }
    settle(c, 0);
    for (int i = 0; i < c->n; i++) {
        vec sum = {0};
        EACH_VECTOR (l) sum += 2 * AT(LINE(w->a, i) + l);
        total += c->gram[i * (c->stride + 1)] * sum;
        c->d_gram[i * (c->stride + 1)] += sum_lanes(sum);
    }
    return total;
}

/* Take the radial parts out of the score and the trace. */
static vec restrict_to_sphere(matching_worker *w) {
    const block_state *s = &w->state;
    vec total = {0};
    EACH_VECTOR (l) {
        vec norm = {0}, radial = {0}, bent = {0};
        for (int i = 0; i < s->block.n_inputs; i++)
            norm += AT(LINE(s->x, i) + l) * AT(LINE(s->x, i) + l);
        for (int h = 0; h < s->block.n_units; h++) {
            vec u = AT(LINE(s->u, h) + l);
            radial += 2 * AT(LINE(s->slope, h) + l) * u;
            bent += 4 * AT(LINE(w->phi2, h) + l) * u * u;
        }
        vec inverse = CHOOSE(norm > 0, 1 / norm, splat(0));
        AT(w->inverse_norm + l) = inverse, AT(w->radial + l) = radial;
        total -= inverse * (radial * (radial * (real)0.5 + (real)s->block.n_inputs) + bent);
    }
    return total;
}

/* d_u arrives as the loss's derivative in phi1 through a, and leaves as its derivative in u. */
static void pull_through_phi(const matching_task *t, matching_worker *worker) {
    const matching_worker w = *worker;
    const block_state s = w.state;
    vec sums[NATCORE_MAX_KNOTS] = {0};
    for (int h = 0; h < s.block.n_units; h++) {
        EACH_VECTOR (l) {
            ptrdiff_t i = (ptrdiff_t)h * BLOCK + l;
            vec u = AT(s.u + i), dt = 1 / (1 + u), here = AT(w.present + l), phi2 = AT(w.phi2 + i);
            vec d_phi1 = AT(w.d_u + i), d_phi2 = {0}, direct = {0};
            curve phi = {0};
            if (t->has_trace || s.block.phi == NATCORE_THRESHOLD)
                phi = phi_at(&s.block, h, AT(s.t + i));
            if (t->has_trace) {
                vec inverse = AT(w.inverse_norm + l);
                vec d_radial = -2 * inverse * (AT(w.radial + l) + (real)s.block.n_inputs);
                d_phi1 += d_radial * u;
                d_phi2 = here * 4 * (AT(w.q + i) - inverse * u * u);
                direct = d_radial * AT(s.slope + i) - 8 * inverse * phi2 * u;
            }
            d_phi1 *= here, d_phi2 *= dt * dt;
            AT(w.d_u + i) =
                direct + d_phi1 * phi2 + d_phi2 * dt * (phi.third - 3 * phi.second + 2 * phi.first);
            pull_coefficients(&s.block, AT(s.t + i), phi,
                              (curve){.first = d_phi1 * dt - d_phi2, .second = d_phi2}, sums);
        }
        add_coefficients(&worker->sums, &s.block, h, sums);
    }
}

static void add_pooling_term(matching_worker *w, real *by_unit, real *by_filter) {
    panel_to_rows(by_unit, w->state.block.n_units, w->unit_rows);
    panel_to_rows(by_filter, w->state.block.n_filters, w->filter_rows);
    add_outer(&w->sums.pooling, w->unit_rows, w->filter_rows, w->present);
}

static void add_filter_term(matching_worker *w, real *by_filter, const real *input_rows) {
    panel_to_rows(by_filter, w->state.block.n_filters, w->filter_rows);
    add_outer(&w->sums.filters, w->filter_rows, input_rows, w->present);
}

static void matching_backward(const matching_task *t, matching_worker *w) {
    const block_state s = w->state;
    const int n = s.block.n_filters, has_trace = t->has_trace;
    real *filtered = w->filtered_miss, *d_a = w->d_a, *a = w->a;
    apply_linear(&s.filters, w->miss, filtered);
    for (int i = 0; i < n; i++) {
        real own = has_trace ? w->trace.gram[i * (w->trace.stride + 1)] : 0;
        EACH_VECTOR (l)
            AT(LINE(d_a, i) + l) = 2 * (AT(LINE(filtered, i) + l) * AT(LINE(s.y, i) + l) + own);
    }
    pool(&s.pools, d_a, w->d_u);
    pull_through_phi(t, w);
    add_pooling_term(w, s.slope, d_a);
    add_pooling_term(w, w->d_u, s.squares);

    real *d_squares = d_a;
    spread(&s.pools, w->d_u, d_squares);
    EACH_ENTRY (i, n)
        AT(s.dy + i) = (has_trace ? (vec)AT(s.dy + i) : splat(0)) +
                       2 * (AT(filtered + i) * AT(a + i) + AT(s.y + i) * AT(d_squares + i));
    panel_to_rows(w->miss, s.block.n_inputs, w->miss_rows);
    add_filter_term(w, w->c, w->miss_rows);
    add_filter_term(w, s.dy, w->x_rows);
}

static void matching_work(const void *task, void *worker, int64_t block) {
    const matching_task *t = task;
    matching_worker *w = worker;
    int count = read_rows(t->data, block, t->block->n_inputs, w->x_rows);
    mark_present(count, w->present);
    if (!t->has_trace) corrupt(t, w, block, count);
    rows_to_panel(w->x_rows, t->block->n_inputs, w->state.x);
    vec loss = find_miss(t, w);
    if (t->has_trace) loss += add_trace(t, w);
    if (t->options->form == NATCORE_SPHERICAL) loss += restrict_to_sphere(w);
    w->sums.tallies[0] += sum_lanes(loss);
    if (t->gradient) matching_backward(t, w);
}

static void matching_finish(const void *task, void *worker) {
    const matching_task *t = task;
    matching_worker *w = worker;
    if (!t->gradient) return;
    finish_gradient(&w->sums, t->block);
    if (t->has_trace) finish_curvature(&w->trace, &w->sums.filters, &w->sums.pooling);
}

static void matching_merge(const void *task, void *const *workers, int n_workers, int rank) {
    const matching_task *t = task;
    if (t->gradient)
        merge_gradient(t->block, workers, n_workers, rank, 1. / t->data->n, t->gradient);
    if (!rank) *t->loss = merge_tally(workers, n_workers, 0) / t->data->n;
}
