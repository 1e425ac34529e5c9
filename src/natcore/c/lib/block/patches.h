/* All square patches of an image, in reading order. Neighbouring patches already lie side by side,
 * as in a panel, so moving them is a copy. */
#pragma once
#include "samples.h"

typedef struct {
    int size;          /* of a patch */
    int height, width; /* of the image */
} patch_grid;

INLINE int patches_across(patch_grid grid) { return grid.width - grid.size + 1; }
INLINE int patches_down(patch_grid grid) { return grid.height - grid.size + 1; }

INLINE void move_run(real *pixels, real *line, int n, int outwards) {
    int i = 0;
    for (; i + LANES <= n; i += LANES)
        if (outwards)
            AT(pixels + i) += AT(line + i);
        else
            AT(line + i) = AT(pixels + i);
    for (; i < n; i++)
        if (outwards)
            pixels[i] += line[i];
        else
            line[i] = pixels[i];
}

INLINE void move_patches(patch_grid grid, real *image, piece part, real *panel, int outwards) {
    const int across = patches_across(grid);
    int lane = 0;
    while (lane < part.count) {
        const int64_t row = (part.first + lane) / across;
        const int64_t column = (part.first + lane) % across;
        const int run = MIN(part.count - lane, across - column);
        for (int c = 0; c < grid.size; c++)
            for (int r = 0; r < grid.size; r++) {
                real *pixels = image + (row + r) * grid.width + column + c;
                move_run(pixels, LINE(panel, r * grid.size + c) + lane, run, outwards);
            }
        lane += run;
    }
}

/* Copy patches into a panel, padded with zeros. */
static void gather_patches(patch_grid grid, const real *image, piece part, real *panel) {
    if (part.count < part.width) clear(panel, (ptrdiff_t)grid.size * grid.size * BLOCK);
    move_patches(grid, (real *)image, part, panel, 0);
}

static void add_patches(patch_grid grid, real *image, piece part, real *panel) {
    move_patches(grid, image, part, panel, 1);
}
