/* Denoising score matching for whole square images, whose log p is the sum over all their patches.
 * First each image's miss is found. Each patch then has its part of that as its tangent, from
 * which the gradient follows as for a lone patch. */
#pragma once
#include "denoising.h"
#include "image_score.h"

typedef struct {
    objective_task base;
    const natcore_score_options *options;
    patch_grid grid;
    int64_t blocks_an_image;
    ptrdiff_t image_step;
    real *noisy, *misses; /* [image][image_step] */
    double loss;
} field_task;

static void field_plan_shared(void *task, arena *memory) {
    field_task *t = task;
    t->noisy = TAKE(memory, real, t->base.data->n * t->image_step);
    t->misses = TAKE(memory, real, t->base.data->n * t->image_step);
}

/* Add noise to an image, and start its miss at minus the target. */
static void corrupt_work(const void *task, void *worker, int64_t image) {
    (void)worker;
    const field_task *t = task;
    const natcore_noise normal = {.seed = t->options->seed, .first = t->options->first};
    const int n_pixels = t->grid.height * t->grid.width;
    const real sigma = t->options->sigma;
    real *noisy = t->noisy + image * t->image_step;
    real *miss = t->misses + image * t->image_step;
    read_row(t->base.data, image, n_pixels, noisy);
    draw_sample(&normal, image, n_pixels, miss);
    for (int i = 0; i < n_pixels; i += LANES) {
        AT(noisy + i) += sigma * AT(miss + i);
        AT(miss + i) /= sigma;
    }
}

/* Keep the miss only where a pixel lies in as many patches as it would in a larger image. */
static double trim_miss(patch_grid grid, real *miss) {
    const int margin = grid.size - 1;
    const int end = grid.width - margin;
    double squares = 0;
    for (int r = 0; r < grid.height; r++)
        for (int c = 0; c < grid.width; c++) {
            real *at = miss + r * grid.width + c;
            if (MIN(r, c) < margin || MAX(r, c) >= end) *at = 0;
            squares += *at * *at;
        }
    return squares / 2;
}

static int find_image_misses(void *task, int n_threads) {
    static const job corrupt = {.work = corrupt_work};
    field_task *t = task;
    const image_task scores = {.stack = t->base.stack,
                               .grid = t->grid,
                               .images = t->noisy,
                               .scores = t->misses,
                               .n_images = t->base.data->n,
                               .image_step = t->image_step,
                               .paired = t->base.gradient.books.paired};
    int status = natcore_run(&corrupt, t, scores.n_images, n_threads);
    if (!status) status = add_image_scores(scores, n_threads);
    for (int64_t image = 0; image < scores.n_images && !status; image++)
        t->loss += trim_miss(t->grid, t->misses + image * t->image_step);
    return status;
}

static void field_plan(const void *task, void *worker, arena *memory) {
    plan_objective(task, worker, (walk_needs){.tangents = 1}, memory);
}

static void field_work(const void *task, void *worker, int64_t item) {
    const field_task *t = task;
    objective_worker *w = worker;
    begin_piece(&w->desk, item);
    const int64_t places_an_image = t->blocks_an_image * BLOCK;
    const ptrdiff_t image = w->desk.first / places_an_image * t->image_step;
    const int n_patches = patches_down(t->grid) * patches_across(t->grid);
    const piece part =
        piece_of(n_patches, w->desk.first % places_an_image, w->desk.books->piece_size);
    take_up(&w->walk, part);
    gather_patches(t->grid, t->noisy + image, part, bottom(&w->walk)->value);
    gather_patches(t->grid, t->misses + image, part, bottom(&w->walk)->tangent);
    find_score(&w->walk);
    learn_along_tangent(&w->walk, &w->desk);
    end_piece(&w->desk);
}

/* The loss is known before the first round, so without a gradient one block will do. */
static int run_image_denoising(const natcore_stack *stack, const natcore_samples *data,
                               const natcore_score_options *options, double *loss, void *gradient,
                               int n_threads) {
    static const summing_job steps = {.pieces = {.worker_size = sizeof(objective_worker),
                                                 .plan = field_plan,
                                                 .prepare = prepare_objective,
                                                 .work = field_work},
                                      .plan_shared = field_plan_shared,
                                      .before = find_image_misses};
    const int side = options->image_side;
    field_task task;
    task.options = options;
    task.grid = (patch_grid){.size = lround(sqrt(inputs_of(stack))), .height = side, .width = side};
    task.blocks_an_image = count_blocks(patches_down(task.grid) * patches_across(task.grid));
    task.image_step = row_stride(side * side);
    task.loss = 0;
    const objective_sizes sizes = {.n_blocks = gradient ? data->n * task.blocks_an_image : 1,
                                   .n_turns = TURNS_A_TANGENT,
                                   .divisor = data->n,
                                   .bfloat16 = options->bfloat16};
    double tallies[N_TALLIES];
    open_objective(&task.base, stack, data, sizes, gradient);
    const int status =
        sum_over_samples(&steps, &task, &task.base.gradient.books, tallies, n_threads);
    *loss = task.loss / data->n;
    return status;
}
