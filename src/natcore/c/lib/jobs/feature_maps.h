/* A stack's outputs at every window of an image, by whichever way is the less work. The choice
 * depends on the sizes alone, so that the bits do not depend on the threads. */
#pragma once
#include "window_tiles.h"

#define MAPS_MEMORY 200e6 /* bytes, for the spectra and all threads' scratch */

enum {
    WIDTHS_PER_TRANSFORM = 4, /* at most; longer ones save little, and outgrow the cache */
    COST_PER_FFT_STAGE = 3    /* of a transform, for each number, in a product's multiplications */
};

static double cost_of_each_window(const tiles_task *t) {
    const gain_weights g = t->filters.weights;
    const double n_inputs = g.projection.n_columns;
    const double n_norm = g.norm_factor.n_rows;
    const double per_window = n_inputs * (g.projection.n_rows + n_norm) - n_norm * n_norm / 2;
    return per_window * count_windows(&t->maps.grid);
}

/* Finding the filters' spectra costs about as much as one more tile. */
static double cost_of_tiles(const tiles_task *t) {
    const filter_spectra *f = &t->filters;
    const double transform = COST_PER_FFT_STAGE * log2(t->length);
    double per_number = 2 * transform * f->n_scanlines;
    for (int number = 0; number < f->n_banks; number++) {
        const filter_bank bank = bank_numbered(f, number);
        per_number +=
            bank.filters.n_rows * (2 * (f->n_scanlines - bank.first_scanline) + transform);
    }
    return per_number * t->length * BLOCK *
           (count_window_tiles(&t->maps.grid, t->tile_columns) + 1);
}

static void set_length(tiles_task *t, int length) {
    t->length = length;
    t->tile_columns = count_tile_columns(&t->maps.grid, length);
}

static size_t measure_spectra(tiles_task *t) {
    arena trial = {0};
    take_spectra(&t->filters, t->length, &trial);
    return trial.used;
}

/* How many threads the memory allows. */
static int count_affordable(tiles_task *t) {
    _Alignas(CACHE_LINE) char state[MAX_STATE_BYTES];
    arena trial = {.trial_state = state};
    tile_worker worker;
    tile_plan(t, &worker, &trial);
    return MAX(0, (MAPS_MEMORY - measure_spectra(t)) / trial.used);
}

/* The length of transform that costs least, or 0 if it is better to have none. */
static int choose_length(tiles_task *t) {
    const natcore_windows *sizes = &t->maps.grid.sizes;
    if (t->filters.weights.mean || sizes->column_stride >= sizes->window_width) return 0;
    double least_cost = cost_of_each_window(t);
    int best = 0;
    for (int length = 2; length <= LONGEST_TRANSFORM; length *= 2) {
        if (length <= sizes->window_width) continue;
        if (length / 2 >= WIDTHS_PER_TRANSFORM * sizes->window_width) break;
        set_length(t, length);
        const double cost = cost_of_tiles(t);
        if (cost < least_cost && count_affordable(t)) {
            least_cost = cost;
            best = length;
        }
    }
    return best;
}

static int run_feature_maps(const natcore_stack *stack, const natcore_windows *windows,
                            const void *image, void *out, int n_threads) {
    tiles_task task = {.maps = {.stack = stack, .grid = window_grid_of(windows, image, out)}};
    if (kind_of(&stack->layers[0]) != &gain_kind) return run_each_window(task.maps, n_threads);
    describe_spectra(&task.filters, &stack->layers[0], windows);
    const int length = choose_length(&task);
    if (!length) return run_each_window(task.maps, n_threads);

    set_length(&task, length);
    n_threads = MIN(natcore_count_workers(n_threads), count_affordable(&task));
    arena shared = {.base = natcore_borrow_shared(measure_spectra(&task))};
    if (!shared.base) return NATCORE_NO_MEMORY;
    take_spectra(&task.filters, length, &shared);
    const int status = run_tiles(&task, n_threads);
    natcore_return_shared();
    return status;
}
