/* Denoising score matching for whole square images, whose log p is the sum over all their patches.
 * A first pass adds up the image's score. The second gives each patch its part of the image's miss,
 * from which the gradient follows as for a lone patch. An item is one image. */
#pragma once
#include "../block/patches.h"
#include "score_matching.h"

typedef struct {
    matching_task base;
    patch_grid grid;
} field_task;

typedef struct {
    matching_worker base;
    real *noisy, *miss;
} field_worker;

static void field_plan(const void *task, void *worker, arena *memory) {
    field_worker *w = worker;
    const int side = ((const field_task *)task)->grid.width;
    matching_plan(task, worker, memory);
    w->noisy = TAKE(memory, real, row_stride(side * side));
    w->miss = TAKE(memory, real, row_stride(side * side));
}

/* Keep the miss only where a pixel lies in as many patches as it would in a larger image. */
static double trim_miss(patch_grid grid, real *miss) {
    const int side = grid.width, margin = grid.size - 1;
    double squares = 0;
    for (int r = 0; r < side; r++)
        for (int c = 0; c < side; c++) {
            real *at = miss + r * side + c;
            if (MIN(r, c) < margin || r >= side - margin || c >= side - margin) *at = 0;
            squares += *at * *at;
        }
    return squares / 2;
}

static void field_work(const void *task, void *worker, int64_t item) {
    const matching_task *t = task;
    const patch_grid grid = ((const field_task *)task)->grid;
    matching_worker *w = worker;
    block_state *s = &w->state;
    real *noisy = ((field_worker *)worker)->noisy, *miss = ((field_worker *)worker)->miss;
    const int n_pixels = grid.width * grid.width, n = patches_across(grid) * patches_across(grid);
    const real sigma = t->options->sigma;
    read_row(t->data, item, n_pixels, noisy);
    draw_sample(&(natcore_noise){.seed = t->options->seed, .first = t->options->first}, item,
                n_pixels, miss);
    for (int i = 0; i < n_pixels; i++) noisy[i] += sigma * miss[i], miss[i] /= sigma;

    for (int first = 0; first < n; first += BLOCK) {
        gather_patches(grid, noisy, first, MIN(BLOCK, n - first), s->x);
        activate(s);
        apply_phi(s, NULL);
        pull_to_filters(s);
        apply_linear(&w->back, s->dy, w->miss);
        add_patches(grid, miss, first, MIN(BLOCK, n - first), w->miss);
    }
    w->sums.tallies[0] += trim_miss(grid, miss);
    for (int first = 0; first < n && t->gradient; first += BLOCK) {
        int count = MIN(BLOCK, n - first);
        mark_present(count, w->present);
        gather_patches(grid, noisy, first, count, s->x);
        gather_patches(grid, miss, first, count, w->miss);
        find_pulls(w);
        panel_to_rows(s->x, t->block->n_inputs, w->x_rows);
        matching_backward(t, w);
    }
}

static int run_score_matching(const natcore_block *block, const natcore_samples *data,
                              const natcore_score_options *options, double *loss, void *gradient,
                              int n_threads) {
    static const job patches = {sizeof(matching_worker), matching_plan,   matching_prepare,
                                matching_work,           matching_finish, matching_merge};
    static const job images = {sizeof(field_worker), field_plan,      matching_prepare,
                               field_work,           matching_finish, matching_merge};
    field_task task = {{block, data, options, options->form != NATCORE_DENOISING, loss, gradient},
                       {(int)lround(sqrt(block->n_inputs)), options->image_side}};
    if (!options->image_side) return natcore_run(&patches, &task, count_blocks(data->n), n_threads);
    if (task.base.has_trace || task.grid.size * task.grid.size != block->n_inputs ||
        options->image_side < 2 * task.grid.size - 1 || options->image_side > 1024)
        return NATCORE_INVALID;
    return natcore_run(&images, &task, data->n, n_threads);
}
