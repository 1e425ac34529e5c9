/* Adding up a round of the accumulator, in tiles of each matrix and in runs of lines.
 * Every number is summed in the order of the slots, so the tiles may have any shape. */
#pragma once
#include "../vector/random.h"
#include "accumulator.h"

enum { QUEUE_DEPTH = 96, PACK_LOOK_AHEAD = 4, LINES_PER_ITEM = 128 };
enum { MOST_TILE_SIDE = 360, LEAST_TILE_SIDE = 48, ENOUGH_PER_THREAD = 3 };
enum { LEAST_INT8_SIDE = 32 }; /* of a matrix; below it, rounding takes as long as it saves */
_Static_assert(MOST_TILE_SIDE % TILE_ROWS == 0, "a band could outgrow its scratch");

/* A matrix's rows are cut into bands, and each section of its columns into strips. */
typedef struct {
    int n_bands, n_strips;
} tiling;

typedef struct {
    const accumulator *acc;
    tiling tilings[MAX_MATRICES];
    int first_tile[MAX_MATRICES + 1];
} reduce_task;

typedef struct {
    real *left, *right; /* [depth][step] */
    signed_factor rounded_left;
    unsigned_factor rounded_right;
    real *total;
    int *slots;
} reduce_worker;

/* No strip straddles two quarters. */
INLINE int count_sections(const matrix_sum *a) { return a->in_quarters ? QUARTERS : 1; }

INLINE span section_of(const matrix_sum *a, int section) {
    return span_of(a, a->in_quarters ? FIRST_QUARTER + section : ALL_COLUMNS);
}

INLINE int count_tiles(const matrix_sum *a, tiling t) {
    return t.n_bands * count_sections(a) * t.n_strips;
}

/* Each tile fetches its own share of every slot, which is slow. So tiles are as few and as square
 * as they can be, if every thread is to get the same number. */
static tiling choose_tiling(const matrix_sum *a, int n_workers) {
    const int n_columns = section_of(a, 0).to;
    tiling t = {.n_bands = count_parts(a->n_rows, MOST_TILE_SIDE),
                .n_strips = count_parts(n_columns, MOST_TILE_SIDE)};
    while (count_tiles(a, t) % n_workers && count_tiles(a, t) < ENOUGH_PER_THREAD * n_workers) {
        const int height = a->n_rows / t.n_bands;
        const int width = n_columns / t.n_strips;
        if (MAX(height, width) < LEAST_TILE_SIDE) break;
        if (height > width)
            t.n_bands++;
        else
            t.n_strips++;
    }
    return t;
}

/* One of n_parts nearly equal parts, each a multiple of `unit` long. Late ones may be empty. */
INLINE span part_of(span whole, int part, int n_parts, int unit) {
    const int n_units = count_parts(whole.to - whole.from, unit);
    const int from = whole.from + n_units * part / n_parts * unit;
    const int to = whole.from + n_units * (part + 1) / n_parts * unit;
    return (span){.from = MIN(from, whole.to), .to = MIN(to, whole.to)};
}

static void reduce_plan(const void *task, void *worker, arena *memory) {
    const reduce_task *t = task;
    const ptrdiff_t step = row_stride(MOST_TILE_SIDE);
    reduce_worker *w = worker;
    w->left = TAKE(memory, real, MAX(QUEUE_DEPTH, (int)SEGMENT) * step);
    w->right = TAKE(memory, real, MAX(QUEUE_DEPTH, (int)SEGMENT) * step);
    w->rounded_left.quads = TAKE(memory, uint32_t, (SEGMENT_QUADS * step));
    w->rounded_left.half_sums = TAKE(memory, uint32_t, step);
    w->rounded_left.scales = TAKE(memory, real, step);
    w->rounded_left.step = step;
    w->rounded_right.quads = TAKE(memory, uint32_t, (SEGMENT_QUADS * step));
    w->rounded_right.scales = TAKE(memory, real, step);
    w->rounded_right.step = step;
    w->total = TAKE(memory, real, MOST_TILE_SIDE * step);
    w->slots = TAKE(memory, int, t->acc->most_blocks * BLOCK * t->acc->n_products);
}

/* Copy a span of some slots' rows side by side, with rows of zeros up to a whole quad. */
static void pack(const real *rows, int features, span part, const int *slots, int n_slots,
                 real *queue) {
    const int n = part.to - part.from;
    const ptrdiff_t from_step = slot_size(features);
    const ptrdiff_t to_step = row_stride(n);
    for (int k = 0; k < n_slots; k++) {
        const real *from = rows + slots[k] * from_step + part.from;
        real *to = queue + k * to_step;
        if (k + PACK_LOOK_AHEAD < n_slots) {
            const real *later = rows + slots[k + PACK_LOOK_AHEAD] * from_step + part.from;
            for (int j = 0; j < n; j += CACHE_LINE / sizeof(real)) __builtin_prefetch(later + j);
        }
        for (int j = 0; j < n; j += LANES) AT(to + j) = AT(from + j);
    }
    clear(queue + n_slots * to_step, (round_up(n_slots, QUAD) - n_slots) * to_step);
}

static void multiply_queues(reduce_worker *w, product_shape shape, int add) {
    const ptrdiff_t step = row_stride(shape.width);
    const matrix left = padded_matrix(w->left, shape.depth, shape.n_rows, row_stride(shape.n_rows));
    gemm((product){.a = transposed(left),
                   .b = w->right,
                   .b_step = step,
                   .c = w->total,
                   .c_step = step,
                   .width = shape.width,
                   .add = add});
}

/* Most factors are small beside the largest, and rounding to nearest would lose them. With a
 * dither, each is rounded up or down by chance, so the product has no bias for any input. */
static void multiply_queues_in_int8(reduce_worker *w, product_shape shape, int add, uint64_t seed) {
    const ptrdiff_t step = row_stride(shape.width);
    const int depth = round_up(shape.depth, QUAD);
    real left_dither[SEGMENT] = {0};
    real right_dither[SEGMENT] = {0};
    for (int k = 0; k < shape.depth; k++) {
        left_dither[k] = draw_uniform(seed, 2 * k) - 0.5;
        right_dither[k] = draw_uniform(seed, 2 * k + 1) - 0.5;
    }
    round_signed(w->left, row_stride(shape.n_rows), depth, shape.n_rows, left_dither,
                 w->rounded_left);
    round_unsigned(w->right, step, depth, shape.width, right_dither, w->rounded_right);
    multiply_rounded(w->rounded_left, w->rounded_right, shape, add, w->total, step);
}

static void reduce_tile(const accumulator *acc, const matrix_sum *a, reduce_worker *w, int section,
                        span rows, span columns) {
    const int height = rows.to - rows.from;
    const int width = columns.to - columns.from;
    if (!height || !width) return;
    int n_used = 0;
    for (int slot = 0; slot < acc->round_blocks * BLOCK * acc->n_products; slot++) {
        w->slots[n_used] = slot;
        n_used += a->columns[slot] == ALL_COLUMNS || a->columns[slot] == FIRST_QUARTER + section;
    }
    const int is_int8 = use_int8(acc->int8) && MIN(a->n_rows, a->n_columns) >= LEAST_INT8_SIDE;
    const int batch = is_int8 ? (int)SEGMENT : QUEUE_DEPTH;
    const ptrdiff_t step = row_stride(width);
    if (!n_used) clear(w->total, height * step);
    for (int done = 0; done < n_used; done += batch) {
        const int *slots = w->slots + done;
        const product_shape shape = {height, MIN(batch, n_used - done), width};
        pack(a->left, a->n_rows, rows, slots, shape.depth, w->left);
        pack(a->right, a->n_columns, columns, slots, shape.depth, w->right);
        if (is_int8)
            multiply_queues_in_int8(w, shape, done > 0, mix_bits(acc->round_start, done));
        else
            multiply_queues(w, shape, done > 0);
    }
    /* Scaling is a step of its own, so that it cannot fuse with the sum in some places only. */
    const real scale = acc->scale;
    for (int i = 0; i < height; i++) {
        real *total = w->total + i * step;
        real *result = a->result + (ptrdiff_t)(rows.from + i) * a->n_columns + columns.from;
        for (int j = 0; j < width; j += LANES) AT(total + j) *= scale;
        if (acc->round_start == 0)
            copy(total, width, result);
        else
            for (int j = 0; j < width; j++) result[j] += total[j];
    }
}

static void reduce_lines(const accumulator *acc, int first) {
    for (int line = first; line < MIN(first + LINES_PER_ITEM, acc->n_lines); line++) {
        vec sum = splat(0);
        for (ptrdiff_t block = 0; block < acc->round_blocks; block++) {
            const real *places = LINE(acc->lines, block * acc->n_lines + line);
            vec of_block = splat(0);
            EACH_VECTOR (l, BLOCK) of_block += AT(places + l);
            sum += of_block;
        }
        if (acc->round_start == 0) acc->totals[line] = 0;
        acc->totals[line] += sum_lanes(sum);
    }
}

static void reduce_work(const void *task, void *worker, int64_t item) {
    const reduce_task *t = task;
    const accumulator *acc = t->acc;
    const int n_tiles = t->first_tile[acc->n_matrices];
    if (item >= n_tiles) {
        reduce_lines(acc, (item - n_tiles) * LINES_PER_ITEM);
        return;
    }
    int number = 0;
    while (item >= t->first_tile[number + 1]) number++;
    const matrix_sum *a = &acc->matrices[number];
    const int tile = item - t->first_tile[number];
    const int n_bands = t->tilings[number].n_bands;
    const int n_strips = t->tilings[number].n_strips;
    const int section = tile / n_bands / n_strips;
    const span all_rows = {.from = 0, .to = a->n_rows};
    const span rows = part_of(all_rows, tile % n_bands, n_bands, TILE_ROWS);
    const span columns = part_of(section_of(a, section), tile / n_bands % n_strips, n_strips,
                                 CACHE_LINE / sizeof(real));
    reduce_tile(acc, a, worker, section, rows, columns);
}

static int reduce_round(const accumulator *acc, int n_threads) {
    static const job steps = {
        .worker_size = sizeof(reduce_worker), .plan = reduce_plan, .work = reduce_work};
    const int n_workers = natcore_count_workers(n_threads);
    reduce_task task = {.acc = acc};
    for (int i = 0; i < acc->n_matrices; i++) {
        const matrix_sum *a = &acc->matrices[i];
        task.tilings[i] = choose_tiling(a, n_workers);
        task.first_tile[i + 1] = task.first_tile[i] + count_tiles(a, task.tilings[i]);
    }
    const int n_tiles = task.first_tile[acc->n_matrices];
    const int n_items = n_tiles + count_parts(acc->n_lines, LINES_PER_ITEM);
    return natcore_run(&steps, &task, n_items, n_threads);
}
