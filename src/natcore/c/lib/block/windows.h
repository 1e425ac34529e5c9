/* The windows of a natcore_windows: where each lies in the image, and in the maps. */
#pragma once
#include "panel.h"

/* A window's place, counted in windows. */
typedef struct {
    int64_t frame;
    int row, column;
} window_place;

typedef struct {
    natcore_windows sizes; /* with the steps filled in */
    int64_t n_frames;      /* of the maps */
    int n_rows, n_columns;
    const real *image;
    real *maps;
} window_grid;

static window_grid window_grid_of(const natcore_windows *given, const real *image, real *maps) {
    window_grid grid = {
        .sizes = *given,
        .n_frames = given->n_frames - given->window_frames + 1,
        .n_rows = (given->height - given->window_height) / given->row_stride + 1,
        .n_columns = (given->width - given->window_width) / given->column_stride + 1,
        .image = image,
        .maps = maps};
    natcore_windows *s = &grid.sizes;
    if (!s->row_step) s->row_step = grid.n_columns;
    if (!s->frame_step) s->frame_step = grid.n_rows * s->row_step;
    if (!s->unit_step) s->unit_step = grid.n_frames * s->frame_step;
    return grid;
}

INLINE int64_t count_windows(const window_grid *grid) {
    return grid->n_frames * grid->n_rows * grid->n_columns;
}

/* In reading order. */
INLINE window_place window_numbered(const window_grid *grid, int64_t number) {
    const int64_t row = number / grid->n_columns;
    return (window_place){
        .frame = row / grid->n_rows, .row = row % grid->n_rows, .column = number % grid->n_columns};
}

/* The start of one row of one frame of a window. */
INLINE const real *window_line(const window_grid *grid, window_place at, int frame, int row) {
    const natcore_windows *s = &grid->sizes;
    const int64_t image_row = (at.frame + frame) * s->height + at.row * s->row_stride + row;
    return grid->image + (image_row * s->width + at.column * s->column_stride) * s->n_channels;
}

/* Where its first unit's output goes. */
INLINE real *window_output(const window_grid *grid, window_place at) {
    return grid->maps + at.frame * grid->sizes.frame_step + at.row * grid->sizes.row_step +
           at.column;
}

/* Copy a window as a sample, padded with zeros to whole vectors. */
static void read_window(const window_grid *grid, window_place at, real *sample) {
    const natcore_windows *s = &grid->sizes;
    const int line_length = s->window_width * s->n_channels;
    for (int frame = 0; frame < s->window_frames; frame++)
        for (int row = 0; row < s->window_height; row++) {
            copy(window_line(grid, at, frame, row), line_length, sample);
            sample += line_length;
        }
    AT(sample) = splat(0);
}
