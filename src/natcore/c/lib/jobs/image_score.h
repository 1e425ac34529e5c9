/* The score of whole images, whose log p is the sum over all their patches. An item is a band of
 * patches as high as one patch; even and odd bands take turns, so no two threads share a pixel. */
#pragma once
#include "../block/patches.h"
#include "../stack/walker.h"

typedef struct {
    const natcore_stack *stack;
    patch_grid grid;
    const real *images;
    real *scores; /* which are added to */
    int64_t n_images;
    ptrdiff_t image_step;
    int paired;
    int parity;
} image_task;

INLINE int count_bands(const image_task *t) {
    const int all_bands = count_parts(patches_down(t->grid), t->grid.size);
    return (all_bands + 1 - t->parity) / 2;
}

static void image_plan(const void *task, void *worker, arena *memory) {
    const image_task *t = task;
    plan_walker(worker, t->stack, (walk_needs){.terms = 1, .score = 1, .paired = t->paired},
                memory);
}

static void image_prepare(const void *task, void *worker) {
    (void)task;
    prepare_walker(worker);
}

static void image_work(const void *task, void *worker, int64_t item) {
    const image_task *t = task;
    walker *walk = worker;
    const ptrdiff_t image = item / count_bands(t) * t->image_step;
    const int64_t band = 2 * (item % count_bands(t)) + t->parity;
    const int64_t first_row = band * t->grid.size;
    const int64_t end_row = MIN(first_row + t->grid.size, patches_down(t->grid));
    const int64_t across = patches_across(t->grid);
    for (int64_t first = first_row * across; first < end_row * across; first += BLOCK) {
        const piece part = piece_of(end_row * across, first, BLOCK);
        take_up(walk, part);
        gather_patches(t->grid, t->images + image, part, bottom(walk)->value);
        find_score(walk);
        add_patches(t->grid, t->scores + image, part, bottom(walk)->pull);
    }
}

static int add_image_scores(image_task task, int n_threads) {
    static const job steps = {.worker_size = sizeof(walker),
                              .plan = image_plan,
                              .prepare = image_prepare,
                              .work = image_work};
    int status = NATCORE_OK;
    for (task.parity = 0; task.parity < 2 && !status; task.parity++)
        status = natcore_run(&steps, &task, task.n_images * count_bands(&task), n_threads);
    return status;
}

static int run_image_score(const natcore_stack *stack, const void *image, int height, int width,
                           int size, void *out, int n_threads) {
    const image_task task = {.stack = stack,
                             .grid = {.size = size, .height = height, .width = width},
                             .images = image,
                             .scores = out,
                             .n_images = 1};
    return add_image_scores(task, n_threads);
}
