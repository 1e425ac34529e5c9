/* Denoising score matching for whole images. First each image's miss is found. That is then its
 * tangent, which rises through the storeys; the gradient follows on the way down again. */
#pragma once
#include "denoising.h"
#include "image_score.h"

enum { BLOCKS_A_ROUND = 8 }; /* windows are long, and more of them outgrow the cache */

/* From the tangent of the storey's windows to that of its filters. */
static void filter_tangents(const sweep_task *t, sweep_worker *w, piece part) {
    walker *walk = &w->base.walk;
    const lattice *windows = &t->storey->windows;
    gather_windows(windows, &t->storey->below.tangent, part, 0, w->tangent_rows);
    rows_to_panel(w->tangent_rows, windows->n_values, part.width, bottom(walk)->tangent);
    walk->layers[0].kind->tangent(&walk->layers[0], part.width);
}

static void tangent_rise_work(const void *task, void *worker, int64_t block) {
    const sweep_task *t = task;
    walker *walk = worker;
    const piece part = piece_of(t->storey->n_places, block * BLOCK, BLOCK);
    forward_again(t, worker, part);
    filter_tangents(t, worker, part);
    keep_filtered(walk, walk->junctions[1].tangent, part, t->storey->filtered_tangent);
    tangents_from(walk, 1);
    hand_up(worker, top(walk)->tangent, part, &t->above->tangent);
}

static int rise_along_tangent(const tower *t, const storey *s, int n_threads) {
    static const job steps = {.worker_size = sizeof(sweep_worker),
                              .plan = sweep_plan,
                              .prepare = prepare_objective,
                              .work = tangent_rise_work};
    sweep_task task;
    open_sweep(&task, t, s, (walk_needs){.tangents = 1});
    return natcore_run(&steps, &task, count_blocks(s->n_places), n_threads);
}

/* The filters' gradient needs their windows only as rows. */
static void recall_tangents(const sweep_task *t, sweep_worker *w, piece part) {
    const storey *s = t->storey;
    walker *walk = &w->base.walk;
    gather_windows(&s->windows, &s->below.value, part, 1, w->base.rows);
    gather_windows(&s->windows, &s->below.tangent, part, 0, w->tangent_rows);
    bottom(walk)->rows = w->base.rows;
    recall_filtered(walk, s->filtered_tangent, part, walk->junctions[1].tangent);
}

static void storey_learn_work(const void *task, void *worker, int64_t item) {
    const sweep_task *t = task;
    const storey *s = t->storey;
    sweep_worker *w = worker;
    walker *walk = &w->base.walk;
    desk *d = &w->base.desk;
    begin_piece(d, item);
    const piece part = piece_of(s->n_places, d->first, d->books->piece_size);
    if (part.count) {
        find_pulls(t, w, part);
        if (t->above)
            recall_tangents(t, w, part);
        else
            filter_tangents(t, w, part);
        bottom(walk)->tangent_rows = w->tangent_rows;
        tangents_from(walk, 1);
        const image_map *from_above = t->above ? &t->above->pull_tangent : NULL;
        take_from_above(w, from_above, part, top(walk)->pull_tangent);
        learn_from_tangents(walk, d);
        if (s->below.pull_tangent.values && walk->first_learned == 0)
            keep_filtered(walk, walk->junctions[1].pull_tangent, part, s->filtered_tangent);
    }
    end_piece(d);
}

/* Filters are linear, so the pull's tangent passes down through them as a pull does. */
static void tangent_descend_work(const void *task, void *worker, int64_t item) {
    const sweep_task *t = task;
    walker *walk = worker;
    for (int64_t block = 0; block < blocks_a_band(t->storey); block++) {
        const piece part = block_of_band(t, item, block);
        if (!part.count) return;
        recall_filtered(walk, t->storey->filtered_tangent, part, walk->junctions[1].pull);
        walk->layers[0].kind->backward(&walk->layers[0], part.width);
        hand_down(t, worker, part, &t->storey->below.pull_tangent);
    }
}

static int descend_along_tangent(const tower *t, const storey *s, int n_threads) {
    static const job steps = {.worker_size = sizeof(sweep_worker),
                              .plan = sweep_plan,
                              .prepare = prepare_objective,
                              .work = tangent_descend_work};
    sweep_task task;
    open_sweep(&task, t, s, (walk_needs){.score = 1});
    task.layers.n_layers = 1;
    return run_in_bands(&steps, &task, &s->below.pull_tangent, n_threads);
}

/* Each storey has a ledger of its own. They take turns in the memory that the tower leaves. */
static void open_learning(sweep_task *task, const tower *t, const storey *s, real *gradient,
                          arena *memory) {
    stack_gradient *own = &task->base.gradient;
    open_sweep(task, t, s, (walk_needs){.terms = 1, .tangents = 1, .gradient = own});
    for (int i = 0; i < s->first; i++) gradient += count_parameters(&t->stack->layers[i]);
    const double scale = 1.0 / s->below.value.n_images;
    open_ledger(&own->books, count_blocks(s->n_places), TURNS_A_TANGENT, scale, t->paired);
    own->books.most_blocks = MIN(own->books.most_blocks, BLOCKS_A_ROUND);
    open_layers(own, &task->layers, gradient);
    plan_ledger(&own->books, memory);
}

static int learn_from_misses(const tower *t, real *gradient, arena spare, int n_threads) {
    static const summing_job steps = {.pieces = {.worker_size = sizeof(sweep_worker),
                                                 .plan = sweep_plan,
                                                 .prepare = prepare_objective,
                                                 .work = storey_learn_work}};
    int status = NATCORE_OK;
    for (const storey *s = t->storeys; s < top_storey(t) && !status; s++)
        status = rise_along_tangent(t, s, n_threads);
    for (int i = t->n_storeys - 1; i >= 0 && !status; i--) {
        const storey *s = &t->storeys[i];
        sweep_task task;
        arena memory = spare;
        open_learning(&task, t, s, gradient, &memory);
        if (find_first_learned(&task.layers, &task.base.gradient) == s->n_layers) continue;
        status = run_rounds(&steps, &task, &task.base.gradient.books, n_threads);
        if (!status && i && !task.layers.n_fixed) status = descend_along_tangent(t, s, n_threads);
    }
    for (int i = 0; i < t->stack->n_layers; i++) gradient += count_parameters(&t->stack->layers[i]);
    *gradient = 0; /* the score does not depend on the constant */
    return status;
}

/* The memory that the tower leaves has no base if there is none. Otherwise it must be returned. */
static arena open_tower(tower *t, real *gradient) {
    const walk_needs needs = {.score = 1, .tangents = 1};
    arena measure = {0};
    plan_tower(t, needs, &measure);
    size_t most = measure.used;
    for (const storey *s = t->storeys; gradient && s <= top_storey(t); s++) {
        sweep_task task;
        arena with_ledger = measure;
        open_learning(&task, t, s, gradient, &with_ledger);
        most = MAX(most, with_ledger.used);
    }
    arena memory = {.base = natcore_borrow_shared(most)};
    if (memory.base) plan_tower(t, needs, &memory);
    return memory;
}

/* The images' tangent arrives as the target, and leaves as the miss: zero in a border. */
static double find_misses(const junction_maps *images, int border) {
    const image_map *misses = &images->tangent;
    const ptrdiff_t first = border * misses->n_features;
    const ptrdiff_t end = map_row_size(misses) - first;
    double squares = 0;
    for (int64_t row = 0; row < count_map_rows(misses); row++) {
        const int within_image = row % misses->height;
        const int counts = within_image >= border && within_image < misses->height - border;
        const real *score = map_row(&images->pull, row);
        real *miss = map_row(misses, row);
        for (ptrdiff_t i = 0; i < map_row_size(misses); i++) {
            miss[i] = counts && i >= first && i < end ? score[i] - miss[i] : 0;
            squares += miss[i] * miss[i];
        }
    }
    return squares / 2 / misses->n_images;
}

/* The lowest map holds the noisy images, and their targets as its tangent. */
static int match_image_scores(const tower *t, int border, double *loss, real *gradient, arena spare,
                              int n_threads) {
    const int status = find_image_scores(t, n_threads);
    if (status) return status;
    *loss = find_misses(&t->storeys[0].below, border);
    return gradient ? learn_from_misses(t, gradient, spare, n_threads) : NATCORE_OK;
}

static int run_match_images(const natcore_stack *stack, const natcore_images *images,
                            const void *targets, int bfloat16, double *loss, void *gradient,
                            int n_threads) {
    tower t;
    cut_at_windows(&t, stack, images);
    t.paired = use_pairs(bfloat16);
    const arena spare = open_tower(&t, gradient);
    if (!spare.base) return NATCORE_NO_MEMORY;
    const unsigned mode = natcore_enter_float_mode();
    fill_map(images->values, &t.storeys[0].below.value);
    fill_map(targets, &t.storeys[0].below.tangent);
    const int status = match_image_scores(&t, 0, loss, gradient, spare, n_threads);
    natcore_leave_float_mode(mode);
    natcore_return_shared();
    return status;
}

/* ---- For a stack that is summed over all patches, and draws its own noise ---- */

typedef struct {
    const natcore_samples *data;
    const natcore_score_options *options;
    const junction_maps *images;
} corrupt_task;

typedef struct {
    real *clean, *normals;
} corrupt_worker;

static void corrupt_plan(const void *task, void *worker, arena *memory) {
    const int side = ((const corrupt_task *)task)->options->image_side;
    corrupt_worker *w = worker;
    w->clean = TAKE(memory, real, row_stride(side * side));
    w->normals = TAKE(memory, real, row_stride(side * side));
}

static void corrupt_work(const void *task, void *worker, int64_t image) {
    const corrupt_task *t = task;
    const corrupt_worker *w = worker;
    const natcore_noise normal = {.seed = t->options->seed, .first = t->options->first};
    const int side = t->options->image_side;
    const real sigma = t->options->sigma;
    read_row(t->data, image, side * side, w->clean);
    draw_sample(&normal, image, side * side, w->normals);
    for (int row = 0; row < side; row++) {
        real *noisy = map_row(&t->images->value, image * side + row);
        real *target = map_row(&t->images->tangent, image * side + row);
        for (int column = 0; column < side; column++) {
            const real e = w->normals[row * side + column];
            noisy[column] = w->clean[row * side + column] + sigma * e;
            target[column] = -e / sigma;
        }
    }
}

/* A pixel counts only if it lies in as many patches as it would in a larger image. */
static int run_image_denoising(const natcore_stack *stack, const natcore_samples *data,
                               const natcore_score_options *options, double *loss, void *gradient,
                               int n_threads) {
    static const job corrupt = {
        .worker_size = sizeof(corrupt_worker), .plan = corrupt_plan, .work = corrupt_work};
    tower t;
    over_all_patches(&t, stack, data->n, options->image_side, options->image_side);
    t.paired = use_pairs(options->bfloat16);
    const arena spare = open_tower(&t, gradient);
    if (!spare.base) return NATCORE_NO_MEMORY;
    const unsigned mode = natcore_enter_float_mode();
    const corrupt_task task = {.data = data, .options = options, .images = &t.storeys[0].below};
    const int border = t.storeys[0].windows.side - 1;
    int status = natcore_run(&corrupt, &task, data->n, n_threads);
    if (!status) status = match_image_scores(&t, border, loss, gradient, spare, n_threads);
    natcore_leave_float_mode(mode);
    natcore_return_shared();
    return status;
}
