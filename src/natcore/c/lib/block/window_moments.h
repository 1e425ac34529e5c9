/* The mean square of each window of a tile, from sums that overlapping windows share.
 * They are in double, since a faint window's variance is a small difference of large sums. */
#pragma once
#include "panel.h"

/* For each pixel along the tile, a line with a lane for each row of windows. */
typedef struct {
    double *sums, *squares;
} window_moments;

static window_moments take_window_moments(arena *memory, int n_pixels) {
    window_moments moments;
    moments.sums = TAKE(memory, double, (size_t)n_pixels *BLOCK);
    moments.squares = TAKE(memory, double, (size_t)n_pixels *BLOCK);
    return moments;
}

static void clear_window_moments(window_moments moments, int n_pixels) {
    memset(moments.sums, 0, sizeof(double) * n_pixels * BLOCK);
    memset(moments.squares, 0, sizeof(double) * n_pixels * BLOCK);
}

/* Add one frame, row and channel of the windows, times `scale`. */
static void add_window_moments(window_moments moments, const real *panel, int n_pixels,
                               double scale) {
    for (int i = 0; i < n_pixels * BLOCK; i++) {
        const double value = panel[i] * scale;
        moments.sums[i] += value;
        moments.squares[i] += value * value;
    }
}

/* Of the windows from pixel `first` up to `end`, of `n_values` each; about their averages, or 0. */
static void find_mean_squares(window_moments moments, int first, int end, int n_values,
                              int about_average, real out[BLOCK]) {
    double sums[BLOCK] = {0};
    double squares[BLOCK] = {0};
    for (int i = first; i < end; i++)
        for (int lane = 0; lane < BLOCK; lane++) {
            sums[lane] += LINE(moments.sums, i)[lane];
            squares[lane] += LINE(moments.squares, i)[lane];
        }
    for (int lane = 0; lane < BLOCK; lane++) {
        const double average = about_average ? sums[lane] / n_values : 0;
        out[lane] = squares[lane] / n_values - average * average;
    }
}
