/* Scores of all patches of an image. Neighbouring patches already lie side by side, as in a panel.
 * An item is a band of patches as high as one patch; even and odd bands take turns, so no two
 * threads write to one pixel. */
#pragma once
#include "../block/block.h"

typedef struct {
    const natcore_block *block;
    const real *image, *window;
    int height, width, size, parity;
    real *out;
} image_task;

static void image_plan(const void *task, void *worker, arena *memory) {
    *(block_state *)worker = plan_block(((const image_task *)task)->block, 0, memory);
}

static void image_prepare(const void *task, void *worker) {
    block_state *s = worker;
    prepare_block(s);
    clear(s->x, (ptrdiff_t)((const image_task *)task)->block->n_inputs * BLOCK);
}

/* Move between lanes [lane, lane + run) of the panel and the patches that start at `corner`. */
static void move_patches(const image_task *t, real *panel, int lane, int run, ptrdiff_t corner,
                         int outwards) {
    for (int c = 0; c < t->size; c++)
        for (int r = 0; r < t->size; r++) {
            ptrdiff_t pixel = corner + (ptrdiff_t)r * t->width + c;
            real *restrict line = LINE(panel, r * t->size + c) + lane, *restrict out = t->out + pixel;
            real weight = t->window[r * t->size + c];
            if (outwards) for (int i = 0; i < run; i++) out[i] += weight * line[i];
            else memcpy(line, t->image + pixel, run * sizeof(real));
        }
}

static void move_block(const image_task *t, real *panel, int64_t first, int count, int outwards) {
    int across = t->width - t->size + 1;
    for (int lane = 0, run; lane < count; lane += run) {
        int64_t row = (first + lane) / across, column = (first + lane) % across;
        run = MIN(count - lane, across - column);
        move_patches(t, panel, lane, run, row * t->width + column, outwards);
    }
}

static void image_work(const void *task, void *worker, int64_t item) {
    const image_task *t = task;
    block_state *s = worker;
    int64_t across = t->width - t->size + 1, top = (2 * item + t->parity) * t->size;
    int64_t end = MIN(top + t->size, t->height - t->size + 1) * across;
    for (int64_t first = top * across; first < end; first += BLOCK) {
        int count = MIN(BLOCK, end - first);
        move_block(t, s->x, first, count, 0);
        activate(s);
        apply_phi(s, NULL);
        pull_to_filters(s);
        pull_to_inputs(s);
        move_block(t, s->x, first, count, 1);
    }
}

static int run_image_score(const natcore_block *block, const void *image, int height, int width,
                           int size, const void *window, void *out, int n_threads) {
    static const job steps = {sizeof(block_state), image_plan, image_prepare, .work = image_work};
    int status = NATCORE_OK, n_bands = height / size;
    for (int parity = 0; parity < 2 && !status; parity++) {
        image_task task = {block, image, window, height, width, size, parity, out};
        status = natcore_run(&steps, &task, (n_bands + 1 - parity) / 2, n_threads);
    }
    return status;
}
