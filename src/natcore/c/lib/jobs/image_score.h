/* The score of a whole image, whose log p is the sum over all its patches. An item is a band of
 * patches as high as one patch; even and odd bands take turns, so no two threads share a pixel. */
#pragma once
#include "../block/block.h"
#include "../block/patches.h"

typedef struct {
    const natcore_block *block;
    const real *image;
    patch_grid grid;
    int height, parity;
    real *out;
} image_task;

static void image_plan(const void *task, void *worker, arena *memory) {
    *(block_state *)worker = plan_block(((const image_task *)task)->block, 0, memory);
}

static void image_prepare(const void *task, void *worker) {
    (void)task;
    prepare_block(worker);
}

static void image_work(const void *task, void *worker, int64_t item) {
    const image_task *t = task;
    block_state *s = worker;
    int64_t size = t->grid.size, across = patches_across(t->grid),
            top = (2 * item + t->parity) * size;
    int64_t end = MIN(top + size, t->height - size + 1) * across;
    for (int64_t first = top * across; first < end; first += BLOCK) {
        int count = MIN(BLOCK, end - first);
        gather_patches(t->grid, t->image, first, count, s->x);
        activate(s);
        apply_phi(s, NULL);
        pull_to_filters(s);
        pull_to_inputs(s);
        add_patches(t->grid, t->out, first, count, s->x);
    }
}

static int run_image_score(const natcore_block *block, const void *image, int height, int width,
                           int size, void *out, int n_threads) {
    static const job steps = {sizeof(block_state), image_plan, image_prepare, .work = image_work};
    int status = NATCORE_OK, n_bands = height / size;
    for (int parity = 0; parity < 2 && !status; parity++) {
        image_task task = {block, image, {size, width}, height, parity, out};
        status = natcore_run(&steps, &task, (n_bands + 1 - parity) / 2, n_threads);
    }
    return status;
}
