/* Responses to a grid of Gabor stimuli that are never built.
 *
 * A complex Gabor is an outer product, down(row) * across(column). A filter is first summed down
 * its columns, which all stimuli at one height share, then across. Every phase is a mix of the real
 * and imaginary parts. The lanes of a panel are pairs of height and orientation. */
#pragma once
#include "../block/network.h"

#define GABOR_COLUMNS 12    /* centres an item, which bounds the scratch */
#define COMPLEX (2 * BLOCK) /* a line of real parts, then one of imaginary parts */

typedef struct {
    const natcore_network *network;
    natcore_layer layer;
    const natcore_gabors *gabors;
    int64_t n_lanes, n_column_groups;
    real *out;
} gabor_task;

typedef struct {
    upper_layers upper;
    real *down, *across, *partial;
    real *y;     /* [centre][filter][COMPLEX] */
    real *norms; /* [centre][re^2, im^2, re im][BLOCK], summed over the norm factor's rows */
    int n_centres, from[GABOR_COLUMNS], to[GABOR_COLUMNS]; /* where each window is not negligible */
    real unit;                                             /* that the norms are measured in */
} gabor_worker;

static void gabor_plan(const void *task, void *worker, arena *memory) {
    const gabor_task *t = task;
    gabor_worker *w = worker;
    size_t centres = MIN(GABOR_COLUMNS, t->gabors->n_columns);
    w->upper = plan_upper_layers(t->network, t->layer, memory);
    w->down = TAKE(memory, real, (size_t)t->gabors->height * COMPLEX);
    w->across = TAKE(memory, real, centres * t->gabors->width * COMPLEX);
    w->partial = TAKE(memory, real, (size_t)t->gabors->width * COMPLEX);
    w->y = TAKE(memory, real, centres * t->network->layer1.n_outputs * COMPLEX);
    w->norms = TAKE(memory, real, centres * 3 * BLOCK);
}

static void gabor_prepare(const void *task, void *worker) {
    (void)task;
    prepare_upper_layers(&((gabor_worker *)worker)->upper);
}

/* One lane of a one-dimensional complex Gabor. The carrier turns by a fixed step. */
static void fill_factor(double centre, double wave, double sigma, int n, real *out) {
    double re = cos(wave * centre), im = -sin(wave * centre), step_re = cos(wave),
           step_im = sin(wave);
    for (int i = 0; i < n; i++, out += COMPLEX) {
        double distance = (i - centre) / sigma, window = exp(-distance * distance / 2);
        out[0] = window * re, out[BLOCK] = window * im;
        double turned = re * step_re - im * step_im;
        im = re * step_im + im * step_re, re = turned;
    }
}

static void fill_factors(const gabor_task *t, gabor_worker *w, int64_t first_lane,
                         int first_centre) {
    const natcore_gabors *g = t->gabors;
    double wave = 2 * M_PI * g->frequency, reach = BY_TYPE(6, 9) * g->sigma;
    w->n_centres = MIN(GABOR_COLUMNS, g->n_columns - first_centre);
    for (int l = 0; l < BLOCK; l++) {
        int64_t lane = MIN(first_lane + l, t->n_lanes - 1);
        double angle = g->orientations[lane % g->n_orientations];
        fill_factor(g->rows[lane / g->n_orientations], wave * cos(angle), g->sigma, g->height,
                    w->down + l);
        for (int c = 0; c < w->n_centres; c++)
            fill_factor(g->columns[first_centre + c], wave * sin(angle), g->sigma, g->width,
                        w->across + (ptrdiff_t)c * g->width * COMPLEX + l);
    }
    for (int c = 0; c < w->n_centres; c++) {
        double centre = fmin(fmax(g->columns[first_centre + c], 0), g->width - 1);
        w->from[c] = fmax(floor(centre - reach), 0), w->to[c] = fmin(centre + reach + 2, g->width);
    }
}

/* Respond with one image-shaped filter whose first `skipped` rows are zero. */
static void respond(const natcore_gabors *g, gabor_worker *w, const real *filter, int skipped,
                    real *out, ptrdiff_t centre_stride) {
    GEMM(g->width, COMPLEX, g->height - skipped, filter + skipped * g->width, 1, g->width,
         w->down + skipped * COMPLEX, COMPLEX, w->partial, COMPLEX);
    for (int c = 0; c < w->n_centres; c++) {
        vec re[BLOCK / LANES] = {0}, im[BLOCK / LANES] = {0};
        for (int i = w->from[c]; i < w->to[c]; i++) {
            const real *a = w->partial + i * COMPLEX;
            const real *b = w->across + ((ptrdiff_t)c * g->width + i) * COMPLEX;
            EACH_VECTOR (l) {
                re[l / LANES] =
                    re[l / LANES] + AT(a + l) * AT(b + l) - AT(a + BLOCK + l) * AT(b + BLOCK + l);
                im[l / LANES] =
                    im[l / LANES] + AT(a + l) * AT(b + BLOCK + l) + AT(a + BLOCK + l) * AT(b + l);
            }
        }
        real *to = out + c * centre_stride;
        EACH_VECTOR (l) AT(to + l) = re[l / LANES], AT(to + BLOCK + l) = im[l / LANES];
    }
}

static void sum_norms(const natcore_gain *gain, const natcore_gabors *g, gabor_worker *w) {
    _Alignas(64) real z[GABOR_COLUMNS * COMPLEX];
    clear(w->norms, w->n_centres * 3 * BLOCK);
    w->unit = gain->n_norm ? unit_of_factor(gain)[0] : 1;
    for (int row = 0; row < MIN(gain->n_norm, gain->n_inputs); row++) {
        respond(g, w, (const real *)gain->norm_factor + (ptrdiff_t)row * gain->n_inputs,
                row / g->width, z, COMPLEX);
        for (int c = 0; c < w->n_centres; c++)
            EACH_VECTOR (l) {
                vec re = AT(z + c * COMPLEX + l) * w->unit;
                vec im = AT(z + c * COMPLEX + BLOCK + l) * w->unit;
                real *sums = LINE(w->norms, 3 * c) + l;
                AT(sums) += re * re, AT(sums + BLOCK) += im * im, AT(sums + 2 * BLOCK) += re * im;
            }
    }
}

static void mix_phase(const natcore_gain *gain, gabor_worker *w, int centre, double phase) {
    const real a = cos(phase), b = -sin(phase);
    const real *y = w->y + (ptrdiff_t)centre * gain->n_outputs * COMPLEX;
    EACH_VECTOR (l) {
        const real *sums = LINE(w->norms, 3 * centre) + l;
        vec squares =
            a * a * AT(sums) + b * b * AT(sums + BLOCK) + 2 * a * b * AT(sums + 2 * BLOCK);
        vec scale = gain->n_norm ? gain_from_squares(gain, at_least(squares, 0)) : splat(1);
        scale *= w->unit;
        for (ptrdiff_t i = 0; i < gain->n_outputs; i++)
            AT(LINE(w->upper.y1, i) + l) =
                scale * (a * AT(y + i * COMPLEX + l) + b * AT(y + i * COMPLEX + BLOCK + l));
    }
}

static void gabor_work(const void *task, void *worker, int64_t item) {
    const gabor_task *t = task;
    gabor_worker *w = worker;
    const natcore_gabors *g = t->gabors;
    const natcore_gain *gain = &t->network->layer1;
    int64_t first_lane = item / t->n_column_groups * BLOCK;
    int first_centre = item % t->n_column_groups * GABOR_COLUMNS, units = w->upper.n_units;
    fill_factors(t, w, first_lane, first_centre);
    for (ptrdiff_t i = 0; i < gain->n_outputs; i++)
        respond(g, w, (const real *)gain->projection + i * gain->n_inputs, 0, w->y + i * COMPLEX,
                (ptrdiff_t)gain->n_outputs * COMPLEX);
    sum_norms(gain, g, w);
    for (int c = 0; c < w->n_centres; c++)
        for (int p = 0; p < g->n_phases; p++) {
            mix_phase(gain, w, c, g->phases[p]);
            panel_to_rows(apply_upper_layers(&w->upper, BLOCK), units, w->upper.rows);
            for (int l = 0; l < MIN(BLOCK, t->n_lanes - first_lane); l++) {
                int64_t lane = first_lane + l, n = g->n_orientations;
                int64_t stimulus = (lane / n * g->n_columns + first_centre + c) * n + lane % n;
                memcpy(t->out + (stimulus * g->n_phases + p) * units,
                       w->upper.rows + l * row_stride(units), units * sizeof(real));
            }
        }
}

static int run_gabor_grid(const natcore_network *network, natcore_layer layer,
                          const natcore_gabors *gabors, void *out, int n_threads) {
    static const job steps = {sizeof(gabor_worker), gabor_plan, gabor_prepare, .work = gabor_work};
    gabor_task task = {network,
                       layer,
                       gabors,
                       (int64_t)gabors->n_rows * gabors->n_orientations,
                       round_up(gabors->n_columns, GABOR_COLUMNS) / GABOR_COLUMNS,
                       out};
    return natcore_run(&steps, &task, count_blocks(task.n_lanes) * task.n_column_groups, n_threads);
}
