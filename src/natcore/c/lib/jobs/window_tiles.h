/* Feature maps with work shared between overlapping windows.
 *
 * A tile is up to BLOCK rows of windows, one in each lane. Its first layer is a convolution along
 * those rows, which is one matrix product for each frequency. The filters are real, so a transform
 * carries two rows at once, as its real and imaginary parts. */
#pragma once
#include "../block/window_moments.h"
#include "each_window.h"
#include "filter_spectra.h"

/* A transform's rounding follows the whole tile's contrast. A window whose response is this many
 * times weaker than that contrast could give, such as a flat one, is computed by itself. */
#define FAINTEST_SHARED 1e-3
#define SMALLEST_SAFE BY_TYPE(1e-30, 1e-290) /* clear of the numbers that are flushed to zero */

typedef struct {
    maps_task maps; /* first, so that this is a task for a window_worker too */
    filter_spectra filters;
    int length;         /* of a transform */
    int tile_columns;   /* of windows */
    double norm_energy; /* of the filters that measure a window's strength */
} tiles_task;

typedef struct {
    window_worker plain;
    real *signal;    /* a panel: one scanline of the tile */
    real *spectra;   /* for each frequency, a panel with two lines for each scanline */
    real *responses; /* a panel for each filter of a bank */
    real *squares;   /* a panel, with a line for each column of windows */
    real *strengths; /* the same as [row][column] */
    real *outputs;   /* the projection's, [filter][row][column] */
    window_moments moments;
    real *energies; /* for the taper, [row][column] */
} tile_worker;

typedef struct {
    window_place corner;
    int n_rows, n_columns;
} tile;

INLINE int count_tile_columns(const window_grid *grid, int length) {
    const natcore_windows *s = &grid->sizes;
    return MIN(grid->n_columns, (length - s->window_width) / s->column_stride + 1);
}

INLINE int64_t count_window_tiles(const window_grid *grid, int tile_columns) {
    return grid->n_frames * count_blocks(grid->n_rows) * count_parts(grid->n_columns, tile_columns);
}

static tile tile_numbered(const tiles_task *t, int64_t number) {
    const window_grid *grid = &t->maps.grid;
    const int64_t across = count_parts(grid->n_columns, t->tile_columns);
    const int64_t down = count_blocks(grid->n_rows);
    const window_place corner = {.frame = number / across / down,
                                 .row = number / across % down * BLOCK,
                                 .column = number % across * t->tile_columns};
    return (tile){.corner = corner,
                  .n_rows = MIN(BLOCK, grid->n_rows - corner.row),
                  .n_columns = MIN(t->tile_columns, grid->n_columns - corner.column)};
}

INLINE int pixels_across(const window_grid *grid, tile at) {
    return (at.n_columns - 1) * grid->sizes.column_stride + grid->sizes.window_width;
}

/* A cache line more, so that the filters' panels do not share sets. */
INLINE ptrdiff_t response_step(const tiles_task *t) {
    return t->length * BLOCK + CACHE_LINE / sizeof(real);
}
INLINE ptrdiff_t output_row_step(const tiles_task *t) { return round_up(t->tile_columns, LANES); }
INLINE ptrdiff_t spectrum_step(const tiles_task *t) { return 2 * t->filters.n_scanlines * BLOCK; }

static void tile_plan(const void *task, void *worker, arena *memory) {
    const tiles_task *t = task;
    tile_worker *w = worker;
    const ptrdiff_t map_size = BLOCK * output_row_step(t);
    const ptrdiff_t read_past = LANES * t->maps.grid.sizes.column_stride * BLOCK; /* by transpose */
    window_plan(task, &w->plain, memory);
    w->signal = take_panel(memory, t->length);
    w->spectra = TAKE(memory, real, t->length * spectrum_step(t));
    w->responses = TAKE(memory, real, BANK_SIZE * response_step(t) + read_past);
    w->squares = take_panel(memory, t->tile_columns);
    w->strengths = TAKE(memory, real, map_size);
    w->outputs = TAKE(memory, real, t->filters.weights.projection.n_rows * map_size);
    w->moments = take_window_moments(memory, t->length);
    w->energies = TAKE(memory, real, map_size);
}

typedef struct {
    real offset, amplitude;
} tile_range;

/* Filters that are blind to an offset are spared it, and its rounding. */
static tile_range range_of_tile(const tiles_task *t, tile at) {
    const window_grid *grid = &t->maps.grid;
    const int n_rows = (at.n_rows - 1) * grid->sizes.row_stride + grid->sizes.window_height;
    const int n_values = pixels_across(grid, at) * grid->sizes.n_channels;
    real low = INFINITY;
    real high = -INFINITY;
    for (int frame = 0; frame < grid->sizes.window_frames; frame++)
        for (int row = 0; row < n_rows; row++) {
            const real *values = window_line(grid, at.corner, frame, row);
            for (int i = 0; i < n_values; i++) {
                low = MIN(values[i], low);
                high = MAX(values[i], high);
            }
        }
    const real offset = t->filters.weights.remove_dc ? low / 2 + high / 2 : 0;
    return (tile_range){.offset = offset, .amplitude = MAX(high - offset, offset - low)};
}

static void read_signal(const tiles_task *t, tile at, int scanline, real offset, real *signal) {
    const window_grid *grid = &t->maps.grid;
    const int n_channels = grid->sizes.n_channels;
    const int frame = scanline / n_channels / grid->sizes.window_height;
    const int row = scanline / n_channels % grid->sizes.window_height;
    const int n_pixels = pixels_across(grid, at);
    clear(signal, t->length * BLOCK);
    for (int lane = 0; lane < at.n_rows; lane++) {
        const int image_row = lane * grid->sizes.row_stride + row;
        const real *pixels = window_line(grid, at.corner, frame, image_row) + scanline % n_channels;
        for (int i = 0; i < n_pixels; i++) LINE(signal, i)[lane] = pixels[i * n_channels] - offset;
    }
}

/* Each scanline's spectrum Z meets the filters' cosine sums, and i Z their sine sums. Past the
 * middle frequency, those are the sums of its mirror image, and the sine's sign changes. */
static void transform_tile(const tiles_task *t, tile_worker *w, tile at, real offset) {
    const fourier_plan *fourier = &t->filters.fourier;
    const double taper_contrast = t->filters.weights.taper_contrast;
    const int n_pixels = pixels_across(&t->maps.grid, at);
    clear_window_moments(w->moments, n_pixels);
    for (int scanline = 0; scanline < t->filters.n_scanlines; scanline++) {
        read_signal(t, at, scanline, offset, w->signal);
        if (taper_contrast) add_window_moments(w->moments, w->signal, n_pixels, 1 / taper_contrast);
        to_spectrum(fourier, w->signal);
        for (int frequency = 0; frequency < t->length; frequency++) {
            const real *z = LINE(w->signal, fourier->line_of[frequency]);
            real *panel = w->spectra + frequency * spectrum_step(t);
            copy(z, BLOCK, LINE(panel, 2 * scanline));
            times_i(z, frequency <= t->length / 2 ? 1 : -1, LINE(panel, 2 * scanline + 1));
        }
    }
}

/* They pass through the panel of squares, which is not yet in use. */
static void find_tile_energies(const tiles_task *t, tile_worker *w, tile at) {
    const natcore_windows *sizes = &t->maps.grid.sizes;
    for (int column = 0; column < at.n_columns; column++) {
        const int first = column * sizes->column_stride;
        find_mean_squares(w->moments, first, first + sizes->window_width, inputs_of(t->maps.stack),
                          t->filters.weights.remove_dc, LINE(w->squares, column));
    }
    transpose(w->squares, BLOCK, at.n_columns, BLOCK, w->energies, output_row_step(t));
}

static void multiply_spectra(const tiles_task *t, tile_worker *w, int number, int first_scanline) {
    for (int frequency = 0; frequency < count_frequencies(t->length); frequency++) {
        const int both[2] = {frequency, (t->length - frequency) % t->length};
        for (int i = 0; i < (both[0] == both[1] ? 1 : 2); i++) {
            const real *panel = w->spectra + both[i] * spectrum_step(t);
            gemm((product){.a = bank_at_frequency(&t->filters, number, frequency),
                           .b = LINE(panel, 2 * first_scanline),
                           .b_step = BLOCK,
                           .c = LINE(w->responses, t->filters.fourier.line_of[both[i]]),
                           .c_step = response_step(t),
                           .width = BLOCK});
        }
    }
}

/* The norm's filters measure a window's strength; where there are none, the projection's do. */
INLINE int measures_strength(const filter_spectra *f, filter_bank bank) {
    return !bank.is_projecting || !f->weights.norm_factor.n_rows;
}

static void convolve_bank(const tiles_task *t, tile_worker *w, tile at, int number) {
    const filter_bank bank = bank_numbered(&t->filters, number);
    const int stride = t->maps.grid.sizes.column_stride;
    multiply_spectra(t, w, number, bank.first_scanline);
    for (int filter = 0; filter < bank.filters.n_rows; filter++) {
        real *response = w->responses + filter * response_step(t);
        from_spectrum(&t->filters.fourier, response);
        if (measures_strength(&t->filters, bank))
            for (int column = 0; column < at.n_columns; column++)
                EACH_VECTOR (l, BLOCK) {
                    const vec value = AT(LINE(response, column * stride) + l);
                    AT(LINE(w->squares, column) + l) += value * value;
                }
        if (bank.is_projecting) {
            real *map = w->outputs + (bank.first_filter + filter) * BLOCK * output_row_step(t);
            transpose(response, stride * BLOCK, at.n_columns, BLOCK, map, output_row_step(t));
        }
    }
}

/* From the first layer's products to the maps, for a piece of one row of the tile. */
static void finish_piece(const tiles_task *t, tile_worker *w, tile at, int row, piece part) {
    const gain_weights g = t->filters.weights;
    const ptrdiff_t start = row * output_row_step(t) + part.first;
    executor *exec = &w->plain.exec;
    real scale[BLOCK];
    EACH_VECTOR (l, part.width) {
        const vec inverse = inverse_root(AT(w->strengths + start + l));
        AT(scale + l) = g.norm_factor.n_rows ? g.radius * inverse : splat(1);
    }
    for (int filter = 0; filter < g.projection.n_rows; filter++) {
        const real *products = w->outputs + filter * BLOCK * output_row_step(t) + start;
        real *line = LINE(exec->layers[0].out->value, filter);
        EACH_VECTOR (l, part.width) AT(line + l) = AT(products + l) * AT(scale + l);
    }
    set_piece(exec, part);
    forward_from_second(exec);
    if (is_tapered(exec)) apply_taper(exec, w->energies + start, top(exec)->value);
    real *maps = window_output(&t->maps.grid, at.corner);
    maps += row * t->maps.grid.sizes.row_step + part.first;
    for (int unit = 0; unit < outputs_of(t->maps.stack); unit++)
        copy(LINE(top(exec)->value, unit), part.count, maps + unit * t->maps.grid.sizes.unit_step);
}

static void redo_faint_windows(const tiles_task *t, tile_worker *w, tile at, double amplitude) {
    const double faintest = FAINTEST_SHARED * amplitude;
    const double least = MAX(faintest * faintest * t->norm_energy, SMALLEST_SAFE);
    for (int row = 0; row < at.n_rows; row++)
        for (int column = 0; column < at.n_columns; column++) {
            const real strength = w->strengths[row * output_row_step(t) + column];
            if (strength > least && strength < INFINITY && amplitude > SMALLEST_SAFE) continue;
            const window_place place = {.frame = at.corner.frame,
                                        .row = at.corner.row + row,
                                        .column = at.corner.column + column};
            add_waiting(&t->maps, &w->plain, place);
        }
    respond_to_waiting(&t->maps, &w->plain);
}

static void tile_work(const void *task, void *worker, int64_t item) {
    const tiles_task *t = task;
    tile_worker *w = worker;
    const tile at = tile_numbered(t, item);
    const tile_range range = range_of_tile(t, at);
    transform_tile(t, w, at, range.offset);
    if (is_tapered(&w->plain.exec)) find_tile_energies(t, w, at);
    clear(w->squares, output_row_step(t) * BLOCK);
    for (int bank = 0; bank < t->filters.n_banks; bank++) convolve_bank(t, w, at, bank);
    transpose(w->squares, BLOCK, at.n_columns, BLOCK, w->strengths, output_row_step(t));
    for (int row = 0; row < at.n_rows; row++)
        for (int column = 0; column < at.n_columns; column += BLOCK)
            finish_piece(t, w, at, row, piece_of(at.n_columns, column, BLOCK));
    redo_faint_windows(t, w, at, range.amplitude);
}

static const job tile_steps = {.worker_size = sizeof(tile_worker),
                               .plan = tile_plan,
                               .prepare = prepare_executor,
                               .work = tile_work};

/* The spectra's memory must have been taken. */
static int run_tiles(tiles_task *t, int n_threads) {
    filter_spectra *f = &t->filters;
    const int status = find_spectra(f, t->length, n_threads);
    if (status) return status;
    t->norm_energy = 0;
    for (int bank = 0; bank < f->n_banks; bank++)
        if (measures_strength(f, bank_numbered(f, bank))) t->norm_energy += f->energies[bank];
    return natcore_run(&tile_steps, t, count_window_tiles(&t->maps.grid, t->tile_columns),
                       n_threads);
}
