/* Responses to a grid of Gabor stimuli that are never built, for a stack that starts with a gain.
 *
 * A complex Gabor is an outer product, down(row) * across(column). A filter is first summed down
 * its columns, which all stimuli at one height share, then across. Every phase is a mix of the real
 * and imaginary parts. The lanes of a panel are pairs of height and orientation. */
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
    real *down, *across, *partial;
    real *y;          /* [center][filter][COMPLEX] */
    real *norms;      /* [center][N_NORM_SUMS][BLOCK], summed over the norm factor's rows */
    gabor_sums *sums; /* [center][BLOCK] */
    int n_centers;
    span windows[GABOR_COLUMNS];
} gabor_worker;

static void gabor_plan(const void *task, void *worker, arena *memory) {
    const gabor_task *t = task;
    gabor_worker *w = worker;
    const size_t centers = MIN(GABOR_COLUMNS, t->gabors->n_columns);
    plan_executor(&w->exec, t->stack, (executor_needs){0}, memory);
    w->rows = take_rows(memory, outputs_of(t->stack));
    w->down = TAKE(memory, real, (size_t)t->gabors->height * COMPLEX);
    w->across = TAKE(memory, real, centers * t->gabors->width * COMPLEX);
    w->partial = TAKE(memory, real, (size_t)t->gabors->width * COMPLEX);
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

/* One lane of a one-dimensional complex Gabor. The carrier turns by a fixed step. */
static gabor_sums fill_factor(double center, double wave, double sigma, int n, real *out) {
    const double step_re = cos(wave);
    const double step_im = sin(wave);
    double re = cos(wave * center);
    double im = -sin(wave * center);
    gabor_sums sums = {0};
    for (ptrdiff_t i = 0; i < n; i++) {
        const double distance = (i - center) / sigma;
        const double window = exp(-distance * distance / 2);
        out[i * COMPLEX] = window * re;
        out[i * COMPLEX + BLOCK] = window * im;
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

static void fill_factors(const gabor_task *t, gabor_worker *w, int64_t first_lane,
                         int first_center) {
    const natcore_gabors *g = t->gabors;
    const double wave = 2 * M_PI * g->frequency;
    const double reach = GABOR_REACH * g->sigma;
    w->n_centers = MIN(GABOR_COLUMNS, g->n_columns - first_center);
    for (int l = 0; l < BLOCK; l++) {
        const int64_t lane = MIN(first_lane + l, t->n_lanes - 1);
        const double angle = g->orientations[lane % g->n_orientations];
        const gabor_sums down = fill_factor(g->rows[lane / g->n_orientations], wave * cos(angle),
                                            g->sigma, g->height, w->down + l);
        for (int c = 0; c < w->n_centers; c++) {
            const gabor_sums across =
                fill_factor(g->columns[first_center + c], wave * sin(angle), g->sigma, g->width,
                            w->across + (ptrdiff_t)c * g->width * COMPLEX + l);
            w->sums[c * BLOCK + l] = sums_of_outer_product(down, across);
        }
    }
    for (int c = 0; c < w->n_centers; c++) {
        const double center = fmin(fmax(g->columns[first_center + c], 0), g->width - 1);
        w->windows[c].from = fmax(floor(center - reach), 0);
        w->windows[c].to = fmin(center + reach + 2, g->width);
    }
}

/* Respond with one image-shaped filter whose first `skipped` rows are zero. */
static void respond(const natcore_gabors *g, gabor_worker *w, const real *filter, int skipped,
                    real *out, ptrdiff_t center_step) {
    const matrix picture = rows_of(dense_matrix(filter, g->height, g->width), skipped, g->height);
    gemm((product){.a = transposed(picture),
                   .b = w->down + skipped * COMPLEX,
                   .b_step = COMPLEX,
                   .c = w->partial,
                   .c_step = COMPLEX,
                   .width = COMPLEX});
    for (int c = 0; c < w->n_centers; c++) {
        vec re[BLOCK / LANES] = {0};
        vec im[BLOCK / LANES] = {0};
        for (int i = w->windows[c].from; i < w->windows[c].to; i++) {
            const real *a = w->partial + i * COMPLEX;
            const real *b = w->across + ((ptrdiff_t)c * g->width + i) * COMPLEX;
            EACH_REGISTER (l, BLOCK) {
                re[l / LANES] += AT(a + l) * AT(b + l);
                re[l / LANES] -= AT(a + BLOCK + l) * AT(b + BLOCK + l);
                im[l / LANES] += AT(a + l) * AT(b + BLOCK + l);
                im[l / LANES] += AT(a + BLOCK + l) * AT(b + l);
            }
        }
        real *to = out + c * center_step;
        EACH_REGISTER (l, BLOCK) {
            AT(to + l) = re[l / LANES];
            AT(to + BLOCK + l) = im[l / LANES];
        }
    }
}

static void sum_norms(const gabor_task *t, gabor_worker *w) {
    const matrix factor = t->gain.norm_factor;
    const real unit = t->norm_unit;
    _Alignas(CACHE_LINE) real z[GABOR_COLUMNS * COMPLEX];
    clear(w->norms, w->n_centers * N_NORM_SUMS * BLOCK);
    for (int row = 0; row < factor.n_rows; row++) {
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
    for (int l = 0; l < MIN(BLOCK, t->n_lanes - first_lane); l++) {
        const int64_t row = (first_lane + l) / g->n_orientations;
        const int64_t orientation = (first_lane + l) % g->n_orientations;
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
    const int64_t first_lane = item / t->n_column_groups * BLOCK;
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

static int run_gabor_grid(const natcore_stack *stack, const natcore_gabors *gabors, void *out,
                          int n_threads) {
    static const job steps = {.worker_size = sizeof(gabor_worker),
                              .plan = gabor_plan,
                              .prepare = prepare_executor,
                              .work = gabor_work};
    if (kind_of(&stack->layers[0]) != &gain_kind) return NATCORE_INVALID;
    const gain_weights gain = gain_weights_of(&stack->layers[0]);
    if (gain.mean) return NATCORE_INVALID;
    const gabor_task task = {.stack = stack,
                             .gabors = gabors,
                             .gain = gain,
                             .norm_unit = unit_of_factor(&gain),
                             .n_lanes = (int64_t)gabors->n_rows * gabors->n_orientations,
                             .n_column_groups = count_parts(gabors->n_columns, GABOR_COLUMNS),
                             .out = out};
    return natcore_run(&steps, &task, count_blocks(task.n_lanes) * task.n_column_groups, n_threads);
}
