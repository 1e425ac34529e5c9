/* The spectra, along a window's width, of a gain's filters: its projection and its norm's factor.
 *
 * A filter has a "scanline" for each frame, row and channel, which runs along the window's width.
 * Filters are kept in banks. For each frequency up to the middle one, a bank is a matrix with a row
 * for each filter and two columns for each scanline: its sums against a cosine and a sine. */
#pragma once
#include "../block/fourier.h"
#include "../layers/gain.h"

enum { BANK_SIZE = 48 }; /* whole vectors, and whole tiles of a product */

typedef struct {
    gain_weights weights;
    int width, n_channels, n_scanlines;
    int n_projecting, n_banks; /* the projection's banks come first */
    fourier_plan fourier;
    real *values;
    double *energies; /* each bank's sum of squared weights */
} filter_spectra;

typedef struct {
    matrix filters;
    int first_filter;
    int first_scanline; /* the factor is triangular, so earlier ones are zero */
    int is_projecting;
} filter_bank;

static void describe_spectra(filter_spectra *f, const natcore_stack_layer *gain,
                             const natcore_windows *sizes) {
    f->weights = gain_weights_of(gain);
    f->width = sizes->window_width;
    f->n_channels = sizes->n_channels;
    f->n_scanlines = gain->n_inputs / f->width;
    f->n_projecting = count_parts(f->weights.projection.n_rows, BANK_SIZE);
    f->n_banks = f->n_projecting + count_parts(f->weights.norm_factor.n_rows, BANK_SIZE);
}

static filter_bank bank_numbered(const filter_spectra *f, int number) {
    const int is_projecting = number < f->n_projecting;
    const matrix all = is_projecting ? f->weights.projection : f->weights.norm_factor;
    const int first = (is_projecting ? number : number - f->n_projecting) * BANK_SIZE;
    const int n_zero_rows = is_projecting ? 0 : first / (f->width * f->n_channels);
    return (filter_bank){.filters = rows_of(all, first, MIN(first + BANK_SIZE, all.n_rows)),
                         .first_filter = first,
                         .first_scanline = n_zero_rows * f->n_channels,
                         .is_projecting = is_projecting};
}

INLINE int count_frequencies(int length) { return length / 2 + 1; }

/* The room for one bank. */
INLINE ptrdiff_t bank_values(const filter_spectra *f, int length) {
    return (ptrdiff_t)count_frequencies(length) * 2 * f->n_scanlines * BANK_SIZE;
}

static matrix bank_at_frequency(const filter_spectra *f, int number, int frequency) {
    const filter_bank bank = bank_numbered(f, number);
    const ptrdiff_t n_columns = 2 * (f->n_scanlines - bank.first_scanline);
    const real *start = f->values + number * bank_values(f, f->fourier.length);
    const real *values = start + frequency * n_columns * BANK_SIZE;
    return transposed(padded_matrix(values, n_columns, bank.filters.n_rows, BANK_SIZE));
}

typedef struct {
    real *waves[2]; /* cosines and sines, [frequency][column] */
    real *scanline; /* [column][filter] */
} spectra_worker;

static void spectra_plan(const void *task, void *worker, arena *memory) {
    const filter_spectra *f = task;
    spectra_worker *w = worker;
    for (int part = 0; part < 2; part++)
        w->waves[part] = TAKE(memory, real, count_frequencies(f->fourier.length) * f->width);
    w->scanline = TAKE(memory, real, f->width * BANK_SIZE);
}

/* They are divided by the length, which the way back multiplies by. */
static void spectra_prepare(const void *task, void *worker) {
    const filter_spectra *f = task;
    spectra_worker *w = worker;
    const int length = f->fourier.length;
    for (int frequency = 0; frequency < count_frequencies(length); frequency++)
        for (int column = 0; column < f->width; column++) {
            const int angle = frequency * column % length;
            w->waves[0][frequency * f->width + column] = f->fourier.cosine[angle] / length;
            w->waves[1][frequency * f->width + column] = f->fourier.sine[angle] / length;
        }
}

/* Copy one scanline of each filter, and return their sum of squares. */
static double read_scanline(const filter_spectra *f, matrix filters, int scanline, real *to) {
    const int row = scanline / f->n_channels;
    const int channel = scanline % f->n_channels;
    double energy = 0;
    clear(to, f->width * BANK_SIZE);
    for (int filter = 0; filter < filters.n_rows; filter++) {
        const real *pixels = filters.values + filter * filters.row_step;
        pixels += row * f->width * f->n_channels + channel;
        for (int column = 0; column < f->width; column++) {
            const double weight = pixels[column * f->n_channels];
            to[column * BANK_SIZE + filter] = weight;
            energy += weight * weight;
        }
    }
    return energy;
}

static void spectra_work(const void *task, void *worker, int64_t number) {
    const filter_spectra *f = task;
    spectra_worker *w = worker;
    const filter_bank bank = bank_numbered(f, number);
    const matrix lowest = bank_at_frequency(f, number, 0);
    const int n_frequencies = count_frequencies(f->fourier.length);
    real *column = (real *)lowest.values;
    double energy = 0;
    for (int scanline = bank.first_scanline; scanline < f->n_scanlines; scanline++) {
        energy += read_scanline(f, bank.filters, scanline, w->scanline);
        for (int part = 0; part < 2; part++) {
            gemm((product){.a = dense_matrix(w->waves[part], n_frequencies, f->width),
                           .b = w->scanline,
                           .b_step = BANK_SIZE,
                           .c = column,
                           .c_step = lowest.n_columns * BANK_SIZE,
                           .width = BANK_SIZE});
            column += BANK_SIZE;
        }
    }
    f->energies[number] = energy;
}

static void take_spectra(filter_spectra *f, int length, arena *memory) {
    f->values = TAKE(memory, real, f->n_banks * bank_values(f, length));
    f->energies = TAKE(memory, double, f->n_banks);
}

static int find_spectra(filter_spectra *f, int length, int n_threads) {
    static const job steps = {.worker_size = sizeof(spectra_worker),
                              .plan = spectra_plan,
                              .prepare = spectra_prepare,
                              .work = spectra_work};
    const unsigned mode = natcore_enter_float_mode();
    plan_fourier(&f->fourier, length);
    natcore_leave_float_mode(mode);
    return natcore_run(&steps, f, f->n_banks, n_threads);
}
