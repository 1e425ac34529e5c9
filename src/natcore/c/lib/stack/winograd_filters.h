/* A window and its linear layer, over whole maps, by Winograd's method: the filters' outputs, the
 * grad of the map below, and the gradient of the weights. */
#pragma once
#include "../block/map_tiles.h"

/* With fewer features or filters, the transforms cost more than they save. */
enum { FEWEST_WINOGRAD_FEATURES = 16 };
enum { MOST_TILES_PER_ITEM = 48, TILES_PER_ROUND = 192 };

typedef struct {
    matrix weights; /* [filter][row][column][feature], and last in each the bias */
    window_layout windows;
    int n_features, n_taps;
    point_matrices forwards;  /* [channel][filter] */
    point_matrices backwards; /* [filter][channel], with the taps reversed; it may be absent */
    real *bias;
} winograd_filters;

static int suits_winograd(const window_layout *windows, int n_features, int n_filters) {
    const int n_taps = windows->side / windows->stride;
    if (windows->is_mirrored || windows->side % windows->stride) return 0;
    if (n_taps < 2 || n_taps > MOST_TAPS) return 0;
    if (MIN(n_features, n_filters) < FEWEST_WINOGRAD_FEATURES) return 0;

    /* A small map fills only a part of its tiles. */
    const int64_t n_tiles =
        count_parts(windows->n_down, TILE_OUTPUTS) * count_parts(windows->n_across, TILE_OUTPUTS);
    const int64_t n_places = (int64_t)windows->n_down * windows->n_across;
    return n_tiles * count_entries(n_taps) < n_places * n_taps * n_taps;
}

INLINE int count_cell_channels(const winograd_filters *f) {
    return f->windows.stride * f->windows.stride * f->n_features;
}

static winograd_filters plan_winograd(matrix weights, window_layout windows, int n_features,
                                      int runs_backward, arena *memory) {
    winograd_filters f = {.weights = weights,
                          .windows = windows,
                          .n_features = n_features,
                          .n_taps = windows.side / windows.stride};
    const int n_channels = count_cell_channels(&f);
    f.forwards = take_points(memory, f.n_taps, n_channels, weights.n_rows);
    if (runs_backward) f.backwards = take_points(memory, f.n_taps, weights.n_rows, n_channels);
    f.bias = TAKE(memory, real, round_up(weights.n_rows, LANES));
    return f;
}

/* Which of a filter's weights belongs to a tap and a channel. */
INLINE int weight_index(const winograd_filters *f, int tap_row, int tap_column, int channel) {
    const int stride = f->windows.stride;
    const int phase = channel / f->n_features;
    const int row = tap_row * stride + phase / stride;
    const int column = tap_column * stride + phase % stride;
    return (row * f->windows.side + column) * f->n_features + channel % f->n_features;
}

/* ---- Transforming the filters ---- */

INLINE vec gather_lanes(const real *from, ptrdiff_t step, int count) {
    vec lanes = splat(0);
    for (int l = 0; l < MIN(count, LANES); l++) lanes[l] = from[l * step];
    return lanes;
}

static void transform_channel(const winograd_filters *f, int channel) {
    const matrix w = f->weights;
    vector_tile tile;
    for (int filter = 0; filter < w.n_rows; filter += LANES) {
        const real *own = w.values + filter * w.row_step;
        for (int i = 0; i < f->n_taps; i++)
            for (int j = 0; j < f->n_taps; j++)
                tile[i][j] = gather_lanes(own + weight_index(f, i, j, channel), w.row_step,
                                          w.n_rows - filter);
        taps_to_points(f->n_taps, tile);
        put_points(tile, f->n_taps, f->forwards, channel, filter);
    }
}

static void transform_reversed_filter(const winograd_filters *f, int filter) {
    const real *own = f->weights.values + filter * f->weights.row_step;
    const int last = f->n_taps - 1;
    vector_tile tile;
    for (int first = 0; first < count_cell_channels(f); first += f->n_features)
        for (int feature = 0; feature < f->n_features; feature += LANES) {
            for (int i = 0; i <= last; i++)
                for (int j = 0; j <= last; j++) {
                    const real *weights =
                        own + weight_index(f, last - i, last - j, first) + feature;
                    tile[i][j] = gather_lanes(weights, 1, f->n_features - feature);
                }
            taps_to_points(f->n_taps, tile);
            put_points(tile, f->n_taps, f->backwards, filter, first + feature);
        }
}

static void transform_filters_work(const void *task, void *worker, int64_t item) {
    (void)worker;
    const int n_channels = count_cell_channels(task);
    if (item < n_channels)
        transform_channel(task, item);
    else
        transform_reversed_filter(task, item - n_channels);
}

static int transform_filters(const winograd_filters *f, int n_threads) {
    static const job steps = {.work = transform_filters_work};
    const matrix w = f->weights;
    clear(f->bias, round_up(w.n_rows, LANES));
    for (int i = 0; i < w.n_rows; i++) f->bias[i] = w.values[i * w.row_step + w.n_columns - 1];
    const int n_items = count_cell_channels(f) + (f->backwards.values ? w.n_rows : 0);
    return natcore_run(&steps, f, n_items, n_threads);
}

/* ---- Either way through the filters ---- */

typedef struct {
    cell_map in, out;
    point_matrices filters;
    const real *bias;
    tile_grid grid;
    int tiles_per_item;
} correlation_task;

typedef struct {
    point_matrices in, out; /* [tile][channel] */
} correlation_worker;

static void correlation_plan(const void *task, void *worker, arena *memory) {
    const correlation_task *t = task;
    correlation_worker *w = worker;
    w->in = take_points(memory, t->grid.n_taps, t->tiles_per_item, count_channels(&t->in));
    w->out = take_points(memory, t->grid.n_taps, t->tiles_per_item, count_channels(&t->out));
}

static void correlation_work(const void *task, void *worker, int64_t item) {
    const correlation_task *t = task;
    const correlation_worker *w = worker;
    const int64_t first = item * t->tiles_per_item;
    const int count = MIN(t->tiles_per_item, t->grid.n_tiles - first);
    const int n_channels = count_channels(&t->in);
    for (int i = 0; i < count; i++) load_input_tile(&t->in, t->grid, first + i, w->in, i);
    for (int entry = 0; entry < count_entries(t->grid.n_taps); entry++)
        gemm(
            (product){.a = padded_matrix(entry_of(w->in, entry), count, n_channels, w->in.row_step),
                      .b = entry_of(t->filters, entry),
                      .b_step = t->filters.row_step,
                      .c = entry_of(w->out, entry),
                      .c_step = w->out.row_step,
                      .width = count_channels(&t->out)});
    for (int i = 0; i < count; i++)
        store_output_tile(w->out, i, t->bias, &t->out, t->grid, first + i);
}

/* Each item reads all the filters, so items are as large as an even share allows. */
static int correlate(correlation_task task, int n_taps, int n_threads) {
    static const job steps = {.worker_size = sizeof(correlation_worker),
                              .plan = correlation_plan,
                              .work = correlation_work};
    task.grid = tiles_over(&task.out, n_taps);
    const int64_t n_tiles = task.grid.n_tiles;
    const int64_t fewest_items = count_parts(n_tiles, MOST_TILES_PER_ITEM);
    const int64_t n_shares = round_up(fewest_items, natcore_count_workers(n_threads));
    task.tiles_per_item = round_up(count_parts(n_tiles, n_shares), TILE_ROWS);
    return natcore_run(&steps, &task, count_parts(n_tiles, task.tiles_per_item), n_threads);
}

INLINE cell_map cells_below(const winograd_filters *f, const image_map *below) {
    return (cell_map){.map = *below, .stride = f->windows.stride, .margin = f->windows.margin};
}

static int winograd_forward(const winograd_filters *f, const image_map *below, int has_bias,
                            const image_map *above, int n_threads) {
    const correlation_task task = {.in = cells_below(f, below),
                                   .out = {.map = *above, .stride = 1},
                                   .filters = f->forwards,
                                   .bias = has_bias ? f->bias : NULL};
    return correlate(task, f->n_taps, n_threads);
}

/* That too is a correlation. Cells that lie wholly before the map's corner are skipped. */
static int winograd_backward(const winograd_filters *f, const image_map *above,
                             const image_map *below, int n_threads) {
    const int stride = f->windows.stride;
    const int n_skipped = f->windows.margin / stride;
    const correlation_task task = {
        .in = {.map = *above, .stride = 1, .margin = f->n_taps - 1 - n_skipped},
        .out = {.map = *below, .stride = stride, .margin = f->windows.margin % stride},
        .filters = f->backwards};
    return correlate(task, f->n_taps, n_threads);
}

/* ---- The weights' gradient ----
 * In a round, threads first transform its tiles, and then each sums an entry over them in order. */

typedef struct {
    const winograd_filters *filters;
    point_matrices inputs, grads; /* of a round: [tile][channel] and [tile][filter] */
    point_matrices sums;          /* [channel][filter] */
    real *bias_sums;
    int is_started;
} winograd_gradient;

static winograd_gradient plan_winograd_gradient(const winograd_filters *f, arena *memory) {
    const int n_channels = count_cell_channels(f);
    const int n_filters = f->weights.n_rows;
    winograd_gradient g = {.filters = f};
    g.inputs = take_points(memory, f->n_taps, TILES_PER_ROUND, n_channels);
    g.grads = take_points(memory, f->n_taps, TILES_PER_ROUND, n_filters);
    g.sums = take_points(memory, f->n_taps, n_channels, n_filters);
    g.bias_sums = TAKE(memory, real, round_up(n_filters, LANES));
    return g;
}

/* The maps whose products are summed. */
typedef struct {
    const image_map *below, *grad;
    int has_bias;
    const double *weights; /* of the images, or NULL */
} gradient_factors;

typedef struct {
    const winograd_gradient *sums;
    gradient_factors factors;
    cell_map below, grad;
    tile_grid grid;
    int64_t first;
    int count;
} tile_round;

static void transform_round_work(const void *task, void *worker, int64_t item) {
    (void)worker;
    const tile_round *t = task;
    const double *weights = t->factors.weights;
    const int first = item * TILE_ROWS;
    for (int i = first; i < MIN(first + TILE_ROWS, t->count); i++) {
        const int64_t tile = t->first + i;
        const real weight = weights ? weights[image_of_tile(t->grid, tile)] : 1;
        load_input_tile(&t->below, t->grid, tile, t->sums->inputs, i);
        load_grad_tile(&t->grad, t->grid, tile, weight, t->sums->grads, i);
    }
}

static void sum_entry_work(const void *task, void *worker, int64_t entry) {
    (void)worker;
    const tile_round *t = task;
    const winograd_gradient *g = t->sums;
    const int n_channels = count_channels(&t->below);
    const int n_filters = count_channels(&t->grad);
    const real *inputs = entry_of(g->inputs, entry);
    const real *grads = entry_of(g->grads, entry);
    gemm((product){.a = transposed(padded_matrix(inputs, t->count, n_channels, g->inputs.row_step)),
                   .b = grads,
                   .b_step = g->grads.row_step,
                   .c = entry_of(g->sums, entry),
                   .c_step = g->sums.row_step,
                   .width = n_filters,
                   .add = g->is_started});

    const int holds_totals = entry == POINT_ONE * count_points(t->grid.n_taps) + POINT_ONE;
    if (!holds_totals) return;
    if (!g->is_started) clear(g->bias_sums, round_up(n_filters, LANES));
    for (int i = 0; i < t->count && t->factors.has_bias; i++)
        for (int j = 0; j < n_filters; j += LANES)
            AT(g->bias_sums + j) += AT(grads + i * g->grads.row_step + j);
}

static int add_to_winograd_gradient(winograd_gradient *g, gradient_factors factors, int n_threads) {
    static const job transforming = {.work = transform_round_work};
    static const job summing = {.work = sum_entry_work};
    const winograd_filters *f = g->filters;
    tile_round t = {.sums = g,
                    .factors = factors,
                    .below = cells_below(f, factors.below),
                    .grad = {.map = *factors.grad, .stride = 1}};
    t.grid = tiles_over(&t.grad, f->n_taps);
    int status = NATCORE_OK;
    for (; t.first < t.grid.n_tiles && !status; t.first += TILES_PER_ROUND) {
        t.count = MIN(TILES_PER_ROUND, t.grid.n_tiles - t.first);
        status = natcore_run(&transforming, &t, count_parts(t.count, TILE_ROWS), n_threads);
        if (!status) status = natcore_run(&summing, &t, count_entries(f->n_taps), n_threads);
        g->is_started = 1;
    }
    return status;
}

typedef struct {
    const winograd_gradient *sums;
    real scale;
    real *result;
} tap_gradient_task;

/* An item is a vector of filters. */
static void tap_gradient_work(const void *task, void *worker, int64_t item) {
    (void)worker;
    const tap_gradient_task *t = task;
    const winograd_filters *f = t->sums->filters;
    const int first = item * LANES;
    const int count = MIN(LANES, f->weights.n_rows - first);
    const ptrdiff_t n_values = f->weights.n_columns;
    real *rows = t->result + first * n_values;
    vector_tile tile;
    for (int channel = 0; channel < count_cell_channels(f); channel++) {
        get_points(t->sums->sums, channel, first, f->n_taps, tile);
        points_to_tap_grads(f->n_taps, tile);
        for (int i = 0; i < f->n_taps; i++)
            for (int j = 0; j < f->n_taps; j++) {
                real *column = rows + weight_index(f, i, j, channel);
                for (int l = 0; l < count; l++) column[l * n_values] = t->scale * tile[i][j][l];
            }
    }
    for (int l = 0; l < count; l++)
        rows[l * n_values + n_values - 1] = t->scale * t->sums->bias_sums[first + l];
}

static int write_winograd_gradient(const winograd_gradient *g, real scale, real *result,
                                   int n_threads) {
    static const job steps = {.work = tap_gradient_work};
    const tap_gradient_task task = {.sums = g, .scale = scale, .result = result};
    return natcore_run(&steps, &task, count_parts(g->filters->weights.n_rows, LANES), n_threads);
}
