/* All square patches of an image, in reading order. Neighbouring patches already lie side by side,
 * as in a panel, so moving them is a copy. */
#pragma once
#include "panel.h"

typedef struct {
    int size, width; /* of a patch and of the image */
} patch_grid;

INLINE int patches_across(patch_grid grid) { return grid.width - grid.size + 1; }

INLINE void move_patches(patch_grid grid, real *image, int64_t first, int count, real *panel,
                         int outwards) {
    const int across = patches_across(grid);
    for (int lane = 0, run; lane < count; lane += run) {
        int64_t row = (first + lane) / across, column = (first + lane) % across;
        run = MIN(count - lane, across - column);
        for (int c = 0; c < grid.size; c++)
            for (int r = 0; r < grid.size; r++) {
                real *pixels = image + (row + r) * grid.width + column + c;
                real *line = LINE(panel, r * grid.size + c) + lane;
                int i = 0;
                for (; i + LANES <= run; i += LANES)
                    if (outwards)
                        AT(pixels + i) += AT(line + i);
                    else
                        AT(line + i) = AT(pixels + i);
                for (; i < run; i++)
                    if (outwards)
                        pixels[i] += line[i];
                    else
                        line[i] = pixels[i];
            }
    }
}

/* Copy `count` patches into a panel, padded with zeros. */
static void gather_patches(patch_grid grid, const real *image, int64_t first, int count,
                           real *panel) {
    if (count < BLOCK) clear(panel, (ptrdiff_t)grid.size * grid.size * BLOCK);
    move_patches(grid, (real *)image, first, count, panel, 0);
}

static void add_patches(patch_grid grid, real *image, int64_t first, int count, real *panel) {
    move_patches(grid, image, first, count, panel, 1);
}
