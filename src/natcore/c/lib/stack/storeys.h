/* A stack over whole images, cut at its windows into storeys. A storey is an ordinary stack, which
 * is walked at each of its windows, and whose outputs make the map that the next one looks at.
 *
 * Only what is costly to find again is kept from one sweep to the next: the maps, and the outputs
 * of a storey's first layer, which are its filters. The top storey keeps none. */
#pragma once
#include "../block/image_map.h"
#include "objective.h"

typedef struct {
    image_map value, pull, tangent, pull_tangent; /* as in a junction */
} junction_maps;

typedef struct {
    int first, n_layers; /* in the whole stack */
    lattice windows;
    int64_t n_places;
    junction_maps below;
    real *filtered;         /* [block][filter][BLOCK] */
    real *filtered_tangent; /* likewise; on the way down, the pull's tangent takes its place */
} storey;

typedef struct {
    const natcore_stack *stack;
    int n_storeys;
    int paired;
    storey storeys[NATCORE_MAX_LAYERS / 2];
} tower;

INLINE const storey *top_storey(const tower *t) { return &t->storeys[t->n_storeys - 1]; }

static void add_storey(tower *t, int first, lattice windows, image_map below) {
    t->storeys[t->n_storeys++] =
        (storey){.first = first,
                 .windows = windows,
                 .n_places = below.n_images * windows.n_down * windows.n_across,
                 .below = {.value = below}};
}

static image_map outputs_as_map(const tower *t, const storey *s) {
    return (image_map){.n_images = s->below.value.n_images,
                       .height = s->windows.n_down,
                       .width = s->windows.n_across,
                       .n_features = t->stack->layers[s->first + s->n_layers - 1].n_outputs};
}

/* For a stack that starts with a window. */
static void cut_at_windows(tower *t, const natcore_stack *stack, const natcore_images *images) {
    image_map below = {.n_images = images->n,
                       .height = images->height,
                       .width = images->width,
                       .n_features = inputs_of(stack)};
    *t = (tower){.stack = stack};
    for (int i = 0; i < stack->n_layers; i++) {
        const natcore_stack_layer *given = &stack->layers[i];
        if (kind_of(given) != &window_kind) {
            t->storeys[t->n_storeys - 1].n_layers++;
            continue;
        }
        if (i) below = outputs_as_map(t, top_storey(t));
        const int side = given->settings[WINDOW_SIDE];
        const int stride = given->settings[WINDOW_STRIDE];
        const lattice windows = {.side = side,
                                 .stride = stride,
                                 .margin = (side - stride) / 2,
                                 .is_mirrored = i == 0,
                                 .n_down = count_parts(below.height, stride),
                                 .n_across = count_parts(below.width, stride),
                                 .n_values = given->n_outputs};
        add_storey(t, i + 1, windows, below);
    }
}

/* For a stack with no windows: one storey, at every square patch that lies within a grey image. */
static void over_all_patches(tower *t, const natcore_stack *stack, int64_t n_images, int height,
                             int width) {
    const int side = lround(sqrt(inputs_of(stack)));
    const lattice patches = {.side = side,
                             .stride = 1,
                             .n_down = height - side + 1,
                             .n_across = width - side + 1,
                             .n_values = inputs_of(stack)};
    const image_map images = {
        .n_images = n_images, .height = height, .width = width, .n_features = 1};
    *t = (tower){.stack = stack};
    add_storey(t, 0, patches, images);
    t->storeys[0].n_layers = stack->n_layers;
}

static void plan_tower(tower *t, walk_needs needs, arena *memory) {
    for (storey *s = t->storeys; s <= top_storey(t); s++) {
        const image_map like = s->below.value;
        const size_t n_filtered =
            count_blocks(s->n_places) * t->stack->layers[s->first].n_outputs * BLOCK;
        s->below.value = take_map(like, memory);
        if (!needs.score) continue;
        s->below.pull = take_map(like, memory);
        if (s < top_storey(t)) s->filtered = TAKE(memory, real, n_filtered);
        if (!needs.tangents) continue;
        s->below.tangent = take_map(like, memory);
        if (s > t->storeys) s->below.pull_tangent = take_map(like, memory);
        if (t->n_storeys > 1) s->filtered_tangent = TAKE(memory, real, n_filtered);
    }
}

/* ---- A sweep over one storey's places ---- */

typedef struct {
    objective_task base;
    natcore_stack layers; /* the storey's own */
    const storey *storey;
    const junction_maps *above; /* NULL at the top */
    walk_needs needs;
    int parity; /* of the bands whose turn it is */
} sweep_task;

typedef struct {
    objective_worker base;
    real *tangent_rows, *output_rows;
} sweep_worker;

static void open_sweep(sweep_task *task, const tower *t, const storey *s, walk_needs needs) {
    task->layers.dtype = t->stack->dtype;
    task->layers.n_layers = s->n_layers;
    task->layers.n_fixed = MAX(0, t->stack->n_fixed - s->first);
    task->layers.constant = 0;
    memcpy(task->layers.layers, t->stack->layers + s->first,
           s->n_layers * sizeof(natcore_stack_layer));
    task->base.stack = &task->layers;
    task->storey = s;
    task->above = s < top_storey(t) ? &s[1].below : NULL;
    task->needs = needs;
    task->needs.paired = t->paired;
}

static void sweep_plan(const void *task, void *worker, arena *memory) {
    const sweep_task *t = task;
    sweep_worker *w = worker;
    plan_walker(&w->base.walk, &t->layers, t->needs, memory);
    if (t->needs.gradient) plan_desk(&w->base.desk, &t->needs.gradient->books, memory);
    w->base.rows = take_rows(memory, inputs_of(&t->layers));
    w->tangent_rows = take_rows(memory, inputs_of(&t->layers));
    w->output_rows = take_rows(memory, outputs_of(&t->layers));
}

/* The piece's first lane in a storey's kept panels. */
INLINE real *kept_lanes(const walker *walk, real *kept, piece part) {
    return LINE(kept, part.first / BLOCK * walk->layers[0].n_outputs) + part.first % BLOCK;
}

static void keep_filtered(const walker *walk, const real *panel, piece part, real *kept) {
    real *lanes = kept_lanes(walk, kept, part);
    for (int i = 0; i < walk->layers[0].n_outputs; i++)
        if (part.count == BLOCK)
            copy(LINE(panel, i), BLOCK, LINE(lanes, i));
        else
            copy(LINE(panel, i), part.count, LINE(lanes, i));
}

static void recall_filtered(const walker *walk, real *kept, piece part, real *panel) {
    const real *lanes = kept_lanes(walk, kept, part);
    const int n_filters = walk->layers[0].n_outputs;
    if (part.count == BLOCK) {
        copy(lanes, (ptrdiff_t)n_filters * BLOCK, panel);
        return;
    }
    clear_lanes(panel, n_filters, part.width);
    for (int i = 0; i < n_filters; i++) copy(LINE(lanes, i), part.count, LINE(panel, i));
}

static void forward_from_windows(const sweep_task *t, sweep_worker *w, piece part) {
    gather_windows(&t->storey->windows, &t->storey->below.value, part, 1, w->base.rows);
    take_up_rows(&w->base.walk, part, w->base.rows);
    walk_forward(&w->base.walk);
}

/* The same outputs, in a later sweep. The walk's input is set at the top storey alone. */
static void forward_again(const sweep_task *t, sweep_worker *w, piece part) {
    walker *walk = &w->base.walk;
    if (!t->above) {
        forward_from_windows(t, w, part);
        return;
    }
    take_up(walk, part);
    recall_filtered(walk, t->storey->filtered, part, walk->junctions[1].value);
    forward_from_second(walk);
}

static void hand_up(sweep_worker *w, real *panel, piece part, const image_map *above) {
    panel_to_rows(panel, above->n_features, part.width, w->output_rows);
    put_places(w->output_rows, part, above);
}

/* Fill a panel at the storey's top from a map, or with zeros if that is NULL. */
static void take_from_above(sweep_worker *w, const image_map *above, piece part, real *panel) {
    const walker *walk = &w->base.walk;
    const int n_outputs = walk->layers[walk->n_layers - 1].n_outputs;
    if (!above) {
        clear_lanes(panel, n_outputs, part.width);
        return;
    }
    get_places(above, part, w->output_rows);
    rows_to_panel(w->output_rows, n_outputs, part.width, panel);
}

static void find_pulls(const sweep_task *t, sweep_worker *w, piece part) {
    walker *walk = &w->base.walk;
    forward_again(t, w, part);
    find_slopes(walk);
    take_from_above(w, t->above ? &t->above->pull : NULL, part, top(walk)->pull);
    backward_from_pull(walk);
}

/* Add the pull on the walk's input to where its windows lie. */
static void hand_down(const sweep_task *t, sweep_worker *w, piece part, const image_map *below) {
    const lattice *windows = &t->storey->windows;
    panel_to_rows(bottom(&w->base.walk)->pull, windows->n_values, part.width, w->base.rows);
    add_windows(windows, below, part, w->base.rows);
}

/* ---- Bands ----
 * Windows overlap, so sweeps that hand down work on bands of places. Even and odd bands take
 * turns, and each is so high that no two of a turn touch the same row. */

INLINE int64_t blocks_a_band(const storey *s) {
    const int64_t n_rows = count_parts(s->windows.side, s->windows.stride) + 1;
    return count_blocks(n_rows * s->windows.n_across);
}

/* Empty past the last place. */
INLINE piece block_of_band(const sweep_task *t, int64_t item, int64_t block) {
    const int64_t band = 2 * item + t->parity;
    return piece_of(t->storey->n_places, (band * blocks_a_band(t->storey) + block) * BLOCK, BLOCK);
}

static int run_in_bands(const job *steps, sweep_task *task, const image_map *below, int n_threads) {
    const storey *s = task->storey;
    const int64_t n_bands = count_parts(count_blocks(s->n_places), blocks_a_band(s));
    int status = clear_map(below, n_threads);
    for (task->parity = 0; task->parity < 2 && !status; task->parity++)
        status = natcore_run(steps, task, (n_bands + 1 - task->parity) / 2, n_threads);
    return status;
}
