/* Moving tiles of a map to and from Winograd's transformed form.
 *
 * Windows with a stride are first made into windows without one. The map is cut into cells of
 * stride x stride places, and a cell's channels are the features of all its places, its phases. */
#pragma once
#include "../vector/winograd.h"
#include "image_map.h"

/* The first cell starts `margin` places before the map's corner. Beyond its edges it is zero. */
typedef struct {
    image_map map;
    int stride, margin;
} cell_map;

INLINE int count_phases(const cell_map *m) { return m->stride * m->stride; }
INLINE int count_channels(const cell_map *m) { return count_phases(m) * m->map.n_features; }

/* Tiles are numbered in reading order, on through all the images. */
typedef struct {
    int n_taps;
    int n_down, n_across;
    int64_t n_tiles;
} tile_grid;

static tile_grid tiles_over(const cell_map *outputs, int n_taps) {
    const int pixels = TILE_OUTPUTS * outputs->stride;
    const int n_down = count_parts(outputs->map.height + outputs->margin, pixels);
    const int n_across = count_parts(outputs->map.width + outputs->margin, pixels);
    return (tile_grid){.n_taps = n_taps,
                       .n_down = n_down,
                       .n_across = n_across,
                       .n_tiles = outputs->map.n_images * n_down * n_across};
}

INLINE int count_entries(int n_taps) { return count_points(n_taps) * count_points(n_taps); }
INLINE int64_t image_of_tile(tile_grid grid, int64_t tile) {
    return tile / grid.n_down / grid.n_across;
}

/* A matrix for each entry of a transformed tile. The steps are odd numbers of cache lines. */
typedef struct {
    real *values;
    ptrdiff_t row_step, entry_step;
} point_matrices;

static point_matrices take_points(arena *memory, int n_taps, int n_rows, int n_columns) {
    const int line = CACHE_LINE / sizeof(real);
    const ptrdiff_t row_step = (count_parts(n_columns + LANES, line) | 1) * line;
    const ptrdiff_t entry_step = (n_rows | 1) * row_step;
    return (point_matrices){.values = TAKE(memory, real, count_entries(n_taps) * entry_step),
                            .row_step = row_step,
                            .entry_step = entry_step};
}

INLINE real *entry_of(point_matrices p, int entry) { return p.values + entry * p.entry_step; }

INLINE void put_points(vector_tile tile, int n_taps, point_matrices p, int row, int column) {
    real *to = p.values + row * p.row_step + column;
    for (int i = 0; i < count_points(n_taps); i++)
        for (int j = 0; j < count_points(n_taps); j++, to += p.entry_step) AT(to) = tile[i][j];
}

INLINE void get_points(point_matrices p, int row, int column, int n_taps, vector_tile tile) {
    const real *from = p.values + row * p.row_step + column;
    for (int i = 0; i < count_points(n_taps); i++)
        for (int j = 0; j < count_points(n_taps); j++, from += p.entry_step) tile[i][j] = AT(from);
}

/* The places of one phase in side x side cells, from a tile's corner; NULL beyond the edges. */
typedef real *tile_places[MOST_TILE_INPUTS][MOST_TILE_INPUTS];

static void find_places(const cell_map *m, tile_grid grid, int64_t tile, int phase, int side,
                        tile_places places) {
    const int pixels = TILE_OUTPUTS * m->stride;
    const int64_t first_row = image_of_tile(grid, tile) * m->map.height;
    const int top = tile / grid.n_across % grid.n_down * pixels + phase / m->stride - m->margin;
    const int left = tile % grid.n_across * pixels + phase % m->stride - m->margin;
    for (int i = 0; i < side; i++)
        for (int j = 0; j < side; j++) {
            const int row = top + i * m->stride;
            const int column = left + j * m->stride;
            const int is_within =
                row >= 0 && row < m->map.height && column >= 0 && column < m->map.width;
            places[i][j] = NULL;
            if (is_within)
                places[i][j] =
                    map_row(&m->map, first_row + row) + (ptrdiff_t)column * m->map.n_features;
        }
}

INLINE void read_tile(tile_places places, int side, int feature, vector_tile tile) {
    for (int i = 0; i < side; i++)
        for (int j = 0; j < side; j++)
            tile[i][j] = places[i][j] ? (vec)AT(places[i][j] + feature) : splat(0);
}

/* A last vector may run past its phase's features. The next phase then overwrites those lanes. */
static void load_input_tile(const cell_map *m, tile_grid grid, int64_t number, point_matrices to,
                            int row) {
    const int n_features = m->map.n_features;
    const int side = count_points(grid.n_taps);
    tile_places places;
    vector_tile tile;
    for (int phase = 0; phase < count_phases(m); phase++) {
        find_places(m, grid, number, phase, side, places);
        for (int f = 0; f < n_features; f += LANES) {
            read_tile(places, side, f, tile);
            inputs_to_points(grid.n_taps, tile);
            put_points(tile, grid.n_taps, to, row, phase * n_features + f);
        }
    }
}

/* For a map of one phase, times `weight`. */
static void load_grad_tile(const cell_map *m, tile_grid grid, int64_t number, real weight,
                           point_matrices to, int row) {
    tile_places places;
    vector_tile tile;
    find_places(m, grid, number, 0, TILE_OUTPUTS, places);
    for (int f = 0; f < m->map.n_features; f += LANES) {
        read_tile(places, TILE_OUTPUTS, f, tile);
        for (int i = 0; i < TILE_OUTPUTS; i++)
            for (int j = 0; j < TILE_OUTPUTS; j++) tile[i][j] *= weight;
        output_grads_to_points(grid.n_taps, tile);
        put_points(tile, grid.n_taps, to, row, f);
    }
}

/* `bias` has room for whole vectors, or is NULL. */
static void store_output_tile(point_matrices from, int row, const real *bias, const cell_map *m,
                              tile_grid grid, int64_t number) {
    const int n_features = m->map.n_features;
    tile_places places;
    vector_tile tile;
    for (int phase = 0; phase < count_phases(m); phase++) {
        find_places(m, grid, number, phase, TILE_OUTPUTS, places);
        for (int f = 0; f < n_features; f += LANES) {
            const vec offset = bias ? (vec)AT(bias + f) : splat(0);
            get_points(from, row, phase * n_features + f, grid.n_taps, tile);
            points_to_outputs(grid.n_taps, tile);
            for (int i = 0; i < TILE_OUTPUTS; i++)
                for (int j = 0; j < TILE_OUTPUTS; j++)
                    if (places[i][j])
                        store_lanes(tile[i][j] + offset, n_features - f, places[i][j] + f);
        }
    }
}
