/* Responses to a grid of Gabor stimuli that are never built, for a stack that starts with a gain.
 *
 * A complex Gabor is an outer product, down(row) * across(column). A filter is first summed down
 * its columns, which all stimuli at one height share, then across. Every phase is a mix of the real
 * and imaginary parts. The Gabor at 180 degrees less an orientation differs only in the sign of
 * down's imaginary part, so its response comes from the same sums. The first half of a panel's
 * lanes are pairs of height and orientation, and the second half are their mirror images. */
#pragma once
#include "../stack/taper.h"

#define GABOR_COLUMNS 12          /* centers an item, which bounds the scratch */
#define COMPLEX (2 * BLOCK)       /* a line of real parts, then one of imaginary parts */
#define GABOR_REACH BY_TYPE(6, 9) /* in sigmas, past which the window is lost in rounding */
enum { REAL_SQUARES, IMAGINARY_SQUARES, CROSS_PRODUCTS, N_NORM_SUMS };

typedef struct {
    const natcore_stack *stack;
    const natcore_gabors *gabors;
    gain_weights gain;
    real norm_unit;
    int n_computed; /* the first orientations; the others are their mirror images */
    int64_t n_lanes, n_column_groups;
    real *out;
} gabor_task;

typedef struct {
    double re, im;
} complex_number;

/* Sums over a complex Gabor's pixels g, from which each phase's contrast follows. */
typedef struct {
    complex_number values, squares; /* of g and g^2 */
    double power;                   /* of |g|^2 */
} gabor_sums;

typedef struct {
    executor exec;
    real *rows;
    real *down, *across, *partial; /* in a line, the real parts and then the imaginary */
    double *envelope;
    real *y;          /* [center][filter][COMPLEX] */
    real *norms;      /* [center][N_NORM_SUMS][BLOCK], summed over the norm factor's rows */
    gabor_sums *sums; /* [center][BLOCK] */
    int n_centers;
    span down_window, windows[GABOR_COLUMNS];
} gabor_worker;

static void gabor_plan(const void *task, void *worker, arena *memory) {
    const gabor_task *t = task;
    gabor_worker *w = worker;
    const size_t centers = MIN(GABOR_COLUMNS, t->gabors->n_columns);
    plan_executor(&w->exec, t->stack, (executor_needs){0}, memory);
    w->rows = take_rows(memory, outputs_of(t->stack));
    w->down = TAKE(memory, real, (size_t)t->gabors->height * BLOCK);
    w->across = TAKE(memory, real, centers * t->gabors->width * BLOCK);
    w->partial = TAKE(memory, real, (size_t)t->gabors->width * BLOCK);
    w->envelope = TAKE(memory, double, MAX(t->gabors->height, t->gabors->width));
    w->y = TAKE(memory, real, centers * t->gain.projection.n_rows * COMPLEX);
    w->norms = TAKE(memory, real, centers * N_NORM_SUMS * BLOCK);
    w->sums = TAKE(memory, gabor_sums, centers * BLOCK);
}

INLINE complex_number complex_product(complex_number a, complex_number b) {
    return (complex_number){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

static gabor_sums sums_of_outer_product(gabor_sums down, gabor_sums across) {
    return (gabor_sums){.values = complex_product(down.values, across.values),
                        .squares = complex_product(down.squares, across.squares),
                        .power = down.power * across.power};
}

static gabor_sums conjugate(gabor_sums sums) {
    sums.values.im = -sums.values.im;
    sums.squares.im = -sums.squares.im;
    return sums;
}

static void fill_envelope(double center, double sigma, int n, double *envelope) {
    for (int i = 0; i < n; i++) {
        const double distance = (i - center) / sigma;
        envelope[i] = exp(-distance * distance / 2);
    }
}

/* One lane of a one-dimensional complex Gabor. The carrier turns by a fixed step. */
static gabor_sums fill_factor(double center, double wave, const double *envelope, int n,
                              real *out) {
    const double step_re = cos(wave);
    const double step_im = sin(wave);
    double re = cos(wave * center);
    double im = -sin(wave * center);
    gabor_sums sums = {0};
    for (ptrdiff_t i = 0; i < n; i++) {
        const double window = envelope[i];
        out[i * BLOCK] = window * re;
        out[i * BLOCK + HALF_BLOCK] = window * im;
        sums.values.re += window * re;
        sums.values.im += window * im;
        sums.squares.re += window * window * (re * re - im * im);
        sums.squares.im += window * window * 2 * re * im;
        sums.power += window * window;
        const double next_re = re * step_re - im * step_im;
        im = re * step_im + im * step_re;
        re = next_re;
    }
    return sums;
}

/* The pixels of an axis that a Gabor reaches. */
static span reach_of(double center, double sigma, int n) {
    const double nearest = fmin(fmax(center, 0), n - 1);
    const double reach = GABOR_REACH * sigma;
    return (span){.from = fmax(floor(nearest - reach), 0), .to = fmin(nearest + reach + 2, n)};
}

static void fill_factors(const gabor_task *t, gabor_worker *w, int64_t first_lane,
                         int first_center) {
    const natcore_gabors *g = t->gabors;
    const double wave = 2 * M_PI * g->frequency;
    gabor_sums downs[HALF_BLOCK];
    double waves_across[HALF_BLOCK];
    w->down_window = (span){.from = g->height, .to = 0};
    for (int l = 0; l < HALF_BLOCK; l++) {
        const int64_t lane = MIN(first_lane + l, t->n_lanes - 1);
        const double angle = g->orientations[lane % t->n_computed];
        const double center = g->rows[lane / t->n_computed];
        const span reach = reach_of(center, g->sigma, g->height);
        w->down_window.from = MIN(w->down_window.from, reach.from);
        w->down_window.to = MAX(w->down_window.to, reach.to);
        fill_envelope(center, g->sigma, g->height, w->envelope);
        downs[l] = fill_factor(center, wave * cos(angle), w->envelope, g->height, w->down + l);
        waves_across[l] = wave * sin(angle);
    }
    w->n_centers = MIN(GABOR_COLUMNS, g->n_columns - first_center);
    for (int c = 0; c < w->n_centers; c++) {
        const double center = g->columns[first_center + c];
        real *factors = LINE(w->across, c * g->width);
        w->windows[c] = reach_of(center, g->sigma, g->width);
        fill_envelope(center, g->sigma, g->width, w->envelope);
        for (int l = 0; l < HALF_BLOCK; l++) {
            const gabor_sums across =
                fill_factor(center, waves_across[l], w->envelope, g->width, factors + l);
            w->sums[c * BLOCK + l] = sums_of_outer_product(downs[l], across);
            w->sums[c * BLOCK + HALF_BLOCK + l] =
                sums_of_outer_product(conjugate(downs[l]), across);
        }
    }
}

/* Sum the products of two factors over a window, for as many lanes as fit in registers. */
enum { VECTORS_ACROSS = 2 };
INLINE void sum_across(const real *a, const real *b, span window, real *out) {
    vec re_re[VECTORS_ACROSS] = {0};
    vec im_im[VECTORS_ACROSS] = {0};
    vec re_im[VECTORS_ACROSS] = {0};
    vec im_re[VECTORS_ACROSS] = {0};
    for (int i = window.from; i < window.to; i++) {
        UNROLL for (int k = 0; k < VECTORS_ACROSS; k++) {
            const real *left = LINE(a, i) + k * LANES;
            const real *right = LINE(b, i) + k * LANES;
            re_re[k] += AT(left) * AT(right);
            im_im[k] += AT(left + HALF_BLOCK) * AT(right + HALF_BLOCK);
            re_im[k] += AT(left) * AT(right + HALF_BLOCK);
            im_re[k] += AT(left + HALF_BLOCK) * AT(right);
        }
    }
    UNROLL for (int k = 0; k < VECTORS_ACROSS; k++) {
        real *own = out + k * LANES;
        real *mirrored = own + HALF_BLOCK;
        AT(own) = re_re[k] - im_im[k];
        AT(own + BLOCK) = re_im[k] + im_re[k];
        AT(mirrored) = re_re[k] + im_im[k];
        AT(mirrored + BLOCK) = re_im[k] - im_re[k];
    }
}

/* Respond with one image-shaped filter whose first `skipped` rows are zero. */
static void respond(const natcore_gabors *g, gabor_worker *w, const real *filter, int skipped,
                    real *out, ptrdiff_t center_step) {
    const int from = MAX(skipped, w->down_window.from);
    const matrix picture =
        rows_of(dense_matrix(filter, g->height, g->width), from, w->down_window.to);
    gemm(panel_product(transposed(picture), LINE(w->down, from), BLOCK, w->partial));
    for (int c = 0; c < w->n_centers; c++)
        for (int l = 0; l < HALF_BLOCK; l += VECTORS_ACROSS * LANES)
            sum_across(w->partial + l, LINE(w->across, c * g->width) + l, w->windows[c],
                       out + c * center_step + l);
}

static void sum_norms(const gabor_task *t, gabor_worker *w) {
    const matrix factor = t->gain.norm_factor;
    const real unit = t->norm_unit;
    _Alignas(CACHE_LINE) real z[GABOR_COLUMNS * COMPLEX];
    clear(w->norms, w->n_centers * N_NORM_SUMS * BLOCK);
    const int n_reached = MIN(factor.n_rows, w->down_window.to * t->gabors->width);
    for (int row = 0; row < n_reached; row++) {
        respond(t->gabors, w, factor.values + row * factor.row_step, row / t->gabors->width, z,
                COMPLEX);
        for (int c = 0; c < w->n_centers; c++) {
            real *sums = LINE(w->norms, N_NORM_SUMS * c);
            EACH_VECTOR (l, BLOCK) {
                const vec re = AT(z + c * COMPLEX + l) * unit;
                const vec im = AT(z + c * COMPLEX + BLOCK + l) * unit;
                AT(LINE(sums, REAL_SQUARES) + l) += re * re;
                AT(LINE(sums, IMAGINARY_SQUARES) + l) += im * im;
                AT(LINE(sums, CROSS_PRODUCTS) + l) += re * im;
            }
        }
    }
}

/* Fill in the first layer's outputs. */
static void mix_phase(const gabor_task *t, gabor_worker *w, int center, double phase) {
    const real a = cos(phase);
    const real b = -sin(phase);
    const int n_filters = t->gain.projection.n_rows;
    const real *y = w->y + (ptrdiff_t)center * n_filters * COMPLEX;
    const real *sums = LINE(w->norms, N_NORM_SUMS * center);
    real *out = w->exec.layers[0].out->value;
    EACH_VECTOR (l, BLOCK) {
        const vec squares = a * a * AT(LINE(sums, REAL_SQUARES) + l) +
                            b * b * AT(LINE(sums, IMAGINARY_SQUARES) + l) +
                            2 * a * b * AT(LINE(sums, CROSS_PRODUCTS) + l);
        vec scale = splat(1);
        if (t->gain.norm_factor.n_rows)
            scale = t->gain.radius * inverse_root(at_least(squares, 0)) * t->norm_unit;
        for (ptrdiff_t i = 0; i < n_filters; i++) {
            const vec mixed = a * AT(y + i * COMPLEX + l) + b * AT(y + i * COMPLEX + BLOCK + l);
            AT(LINE(out, i) + l) = scale * mixed;
        }
    }
}

/* A stimulus is the real part of exp(i phase) g. */
static void taper_responses(const gabor_task *t, gabor_worker *w, int center, double phase) {
    const complex_number turn = {cos(phase), sin(phase)};
    const complex_number twice = complex_product(turn, turn);
    const double n_pixels = inputs_of(t->stack);
    const double unit = t->gain.taper_contrast;
    real energies[BLOCK];
    for (int l = 0; l < BLOCK; l++) {
        const gabor_sums sums = w->sums[center * BLOCK + l];
        const double squares = (sums.power + complex_product(twice, sums.squares).re) / 2;
        const double sum = t->gain.remove_dc ? complex_product(turn, sums.values).re : 0;
        energies[l] = (squares - sum * sum / n_pixels) / n_pixels / unit / unit;
    }
    apply_taper(&w->exec, energies, top(&w->exec)->value);
}

static void write_responses(const gabor_task *t, gabor_worker *w, int64_t first_lane, int column,
                            int phase) {
    const natcore_gabors *g = t->gabors;
    const int n_units = outputs_of(t->stack);
    panel_to_rows(top(&w->exec)->value, n_units, BLOCK, w->rows);
    for (int l = 0; l < BLOCK; l++) {
        const int64_t lane = first_lane + l % HALF_BLOCK;
        const int64_t row = lane / t->n_computed;
        const int computed = lane % t->n_computed;
        const int orientation = l < HALF_BLOCK ? computed : g->n_orientations - computed;
        const int is_derived = orientation >= t->n_computed && orientation < g->n_orientations;
        if (lane >= t->n_lanes || (l >= HALF_BLOCK && !is_derived)) continue;
        const int64_t center = row * g->n_columns + column;
        const int64_t stimulus = (center * g->n_orientations + orientation) * g->n_phases + phase;
        copy(w->rows + l * row_stride(n_units), n_units, t->out + stimulus * n_units);
    }
}

static void gabor_work(const void *task, void *worker, int64_t item) {
    const gabor_task *t = task;
    gabor_worker *w = worker;
    const natcore_gabors *g = t->gabors;
    const matrix filters = t->gain.projection;
    const int64_t first_lane = item / t->n_column_groups * HALF_BLOCK;
    const int first_center = item % t->n_column_groups * GABOR_COLUMNS;
    set_piece(&w->exec, (piece){.count = BLOCK, .width = BLOCK});
    fill_factors(t, w, first_lane, first_center);
    for (ptrdiff_t i = 0; i < filters.n_rows; i++)
        respond(g, w, filters.values + i * filters.row_step, 0, w->y + i * COMPLEX,
                (ptrdiff_t)filters.n_rows * COMPLEX);
    sum_norms(t, w);
    for (int c = 0; c < w->n_centers; c++)
        for (int phase = 0; phase < g->n_phases; phase++) {
            mix_phase(t, w, c, g->phases[phase]);
            forward_from_second(&w->exec);
            if (is_tapered(&w->exec)) taper_responses(t, w, c, g->phases[phase]);
            write_responses(t, w, first_lane, first_center + c, phase);
        }
}

/* About half, if they are spread evenly over 180 degrees from 0; and otherwise all. */
static int count_computed_orientations(const natcore_gabors *g) {
    const int n = g->n_orientations;
    for (int i = 1; i < n; i++)
        if (!(fabs(g->orientations[i] + g->orientations[n - i] - M_PI) < 1e-14)) return n;
    return MIN(n, n / 2 + 1);
}

static int run_gabor_grid(const natcore_stack *stack, const natcore_gabors *gabors, void *out,
                          int n_threads) {
    static const job steps = {.worker_size = sizeof(gabor_worker),
                              .plan = gabor_plan,
                              .prepare = prepare_executor,
                              .work = gabor_work};
    if (kind_of(&stack->layers[0]) != &gain_kind) return NATCORE_INVALID;
    const gain_weights gain = gain_weights_of(&stack->layers[0]);
    if (gain.mean) return NATCORE_INVALID;
    const int n_computed = count_computed_orientations(gabors);
    const gabor_task task = {.stack = stack,
                             .gabors = gabors,
                             .gain = gain,
                             .norm_unit = unit_of_factor(&gain),
                             .n_computed = n_computed,
                             .n_lanes = (int64_t)gabors->n_rows * n_computed,
                             .n_column_groups = count_parts(gabors->n_columns, GABOR_COLUMNS),
                             .out = out};
    const int64_t n_items = count_parts(task.n_lanes, HALF_BLOCK) * task.n_column_groups;
    return natcore_run(&steps, &task, n_items, n_threads);
}
