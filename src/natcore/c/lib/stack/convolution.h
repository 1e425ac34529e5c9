/* A convolutional network: a stack over whole images, cut at its windows into stages. Most stages
 * are ordinary stacks, which run at each of their windows, and whose outputs make the next map.
 *
 * A blur, or filters that suit Winograd's method, are instead a stage of their own, which works on
 * whole maps. The layers after them are then a stage whose windows are single places.
 *
 * Only what is costly to find again is kept from one pass to the next: the maps, and the outputs
 * of the filters that a stage runs at its windows. The top stage keeps none. */
#pragma once
#include "blurred_maps.h"
#include "objective.h"
#include "winograd_filters.h"

typedef struct {
    image_map value, grad, tangent, grad_tangent; /* as in layer.h's buffers */
} map_buffers;

typedef enum { AT_WINDOWS, AT_PLACES, BY_WINOGRAD, BY_BLURRING } stage_method;

typedef struct {
    stage_method method;
    int first; /* in the whole stack; AT_PLACES starts with the layer that was run below */
    int n_layers;
    window_layout windows;
    int64_t n_places;
    map_buffers below;
    real *filtered;         /* [block][filter][BLOCK] */
    real *filtered_tangent; /* likewise; on the way down, the grad's tangent takes its place */
    winograd_filters winograd;
} conv_stage;

typedef struct {
    const natcore_stack *stack;
    int n_stages;
    image_map grad_output; /* at the top; its values may be NULL */
    conv_stage stages[NATCORE_MAX_LAYERS];
} conv_network;

INLINE const conv_stage *top_stage(const conv_network *t) { return &t->stages[t->n_stages - 1]; }

INLINE int works_on_maps(const conv_stage *s) {
    return s->method == BY_WINOGRAD || s->method == BY_BLURRING;
}

static void add_stage(conv_network *t, stage_method method, int first, window_layout windows,
                      image_map below) {
    t->stages[t->n_stages++] =
        (conv_stage){.method = method,
                     .first = first,
                     .windows = windows,
                     .n_places = below.n_images * windows.n_down * windows.n_across,
                     .below = {.value = below}};
}

static void set_image_count(conv_network *t, int64_t n_images) {
    for (conv_stage *s = t->stages; s <= top_stage(t); s++) {
        s->below.value.n_images = n_images;
        s->n_places = n_images * s->windows.n_down * s->windows.n_across;
    }
}

static image_map outputs_as_map(const conv_network *t, const conv_stage *s) {
    return (image_map){.n_images = s->below.value.n_images,
                       .height = s->windows.n_down,
                       .width = s->windows.n_across,
                       .n_features = t->stack->layers[s->first + s->n_layers - 1].n_outputs};
}

static window_layout lay_out_windows(const natcore_stack_layer *spec, const image_map *below,
                                     int is_unpadded) {
    const int side = spec->settings[WINDOW_SIDE];
    const int stride = spec->settings[WINDOW_STRIDE];
    const int n_lost = is_unpadded ? side - 1 : 0; /* places at which no window can start */
    return (window_layout){.side = side,
                           .stride = stride,
                           .margin = is_unpadded ? 0 : (side - stride) / 2,
                           .n_down = count_parts(below->height - n_lost, stride),
                           .n_across = count_parts(below->width - n_lost, stride),
                           .n_values = spec->n_outputs};
}

static stage_method choose_method(const natcore_stack_layer *spec, const window_layout *windows,
                                  int n_features) {
    if (kind_of(spec) == &blur_kind) return BY_BLURRING;
    return suits_winograd(windows, n_features, spec->n_outputs) ? BY_WINOGRAD : AT_WINDOWS;
}

static void add_stage_at_places(conv_network *t) {
    conv_stage *on_maps = &t->stages[t->n_stages - 1];
    on_maps->n_layers = 1;
    const image_map outputs = outputs_as_map(t, on_maps);
    const window_layout places = {.side = 1,
                                  .stride = 1,
                                  .n_down = outputs.height,
                                  .n_across = outputs.width,
                                  .n_values = outputs.n_features};
    add_stage(t, AT_PLACES, on_maps->first, places, outputs);
}

/* For a stack that starts with a window. */
static void cut_at_windows(conv_network *t, const natcore_stack *stack,
                           const natcore_images *images) {
    image_map below = {.n_images = images->n,
                       .height = images->height,
                       .width = images->width,
                       .n_features = inputs_of(stack)};
    *t = (conv_network){.stack = stack};
    for (int i = 0; i < stack->n_layers; i++) {
        const natcore_stack_layer *spec = &stack->layers[i];
        if (kind_of(spec) != &window_kind) {
            t->stages[t->n_stages - 1].n_layers++;
            continue;
        }
        if (i) below = outputs_as_map(t, top_stage(t));
        window_layout windows = lay_out_windows(spec, &below, images->is_unpadded);
        windows.is_mirrored = i == 0;
        add_stage(t, choose_method(spec + 1, &windows, below.n_features), i + 1, windows, below);
        if (works_on_maps(top_stage(t))) add_stage_at_places(t);
    }
}

/* For a stack with no windows: one stage, at every square patch that lies within a gray image. */
static void over_all_patches(conv_network *t, const natcore_stack *stack, int64_t n_images,
                             int height, int width) {
    const int side = lround(sqrt(inputs_of(stack)));
    const window_layout patches = {.side = side,
                                   .stride = 1,
                                   .n_down = height - side + 1,
                                   .n_across = width - side + 1,
                                   .n_values = inputs_of(stack)};
    const image_map images = {
        .n_images = n_images, .height = height, .width = width, .n_features = 1};
    *t = (conv_network){.stack = stack};
    add_stage(t, AT_WINDOWS, 0, patches, images);
    t->stages[0].n_layers = stack->n_layers;
}

/* The filters come first, so that they stay in place if the number of images changes. */
static void plan_network(conv_network *t, executor_needs needs, arena *memory) {
    for (conv_stage *s = t->stages; s <= top_stage(t); s++) {
        if (s->method != BY_WINOGRAD) continue;
        const matrix weights = matrix_of(t->stack->layers[s->first].arrays[0]);
        s->winograd =
            plan_winograd(weights, s->windows, s->below.value.n_features, needs.score, memory);
    }
    for (conv_stage *s = t->stages; s <= top_stage(t); s++) {
        const image_map like = s->below.value;
        const natcore_stack_layer *filters = &t->stack->layers[s->first];
        const size_t n_filtered = count_blocks(s->n_places) * filters->n_outputs * BLOCK;
        const int keeps_filtered = s->method == AT_WINDOWS;
        s->below.value = take_map(like, memory);
        if (!needs.score) continue;
        s->below.grad = take_map(like, memory);
        if (keeps_filtered && s < top_stage(t)) s->filtered = TAKE(memory, real, n_filtered);
        if (!needs.tangents) continue;
        s->below.tangent = take_map(like, memory);
        if (s > t->stages) s->below.grad_tangent = take_map(like, memory);
        if (keeps_filtered && t->n_stages > 1) s->filtered_tangent = TAKE(memory, real, n_filtered);
    }
}

/* ---- The stages that work on whole maps. They are linear, but for the filters' bias. ---- */

/* Once, before any pass. */
static int prepare_network(const conv_network *t, int n_threads) {
    int status = NATCORE_OK;
    for (const conv_stage *s = t->stages; s <= top_stage(t) && !status; s++)
        if (s->method == BY_WINOGRAD) status = transform_filters(&s->winograd, n_threads);
    return status;
}

INLINE blur_task blur_of(const conv_network *t, const conv_stage *s, const image_map *below,
                         const image_map *above) {
    const real *taps = t->stack->layers[s->first].arrays[0].values;
    return (blur_task){.taps = taps, .windows = s->windows, .below = below, .above = above};
}

static int map_forward(const conv_network *t, const conv_stage *s, const image_map *below,
                       int has_bias, const image_map *above, int n_threads) {
    if (s->method == BY_BLURRING) return blur_forward(blur_of(t, s, below, above), n_threads);
    return winograd_forward(&s->winograd, below, has_bias, above, n_threads);
}

static int map_backward(const conv_network *t, const conv_stage *s, const image_map *above,
                        const image_map *below, int n_threads) {
    if (s->method == BY_BLURRING) return blur_backward(blur_of(t, s, below, above), n_threads);
    return winograd_backward(&s->winograd, above, below, n_threads);
}

/* ---- A pass over one stage's places ---- */

typedef struct {
    objective_task base;
    natcore_stack layers; /* the stage's own */
    const conv_stage *stage;
    const map_buffers *above;    /* NULL at the top */
    const image_map *grad_above; /* or NULL */
    executor_needs needs;
    int parity; /* of the bands whose turn it is */
} stage_task;

typedef struct {
    objective_worker base;
    real *tangent_rows, *output_rows;
} stage_worker;

static natcore_stack_layer copy_in_place_of(const natcore_stack_layer *spec) {
    return (natcore_stack_layer){.kind = "copy",
                                 .n_inputs = spec->n_outputs,
                                 .n_outputs = spec->n_outputs,
                                 .term = spec->term};
}

static void init_stage_task(stage_task *task, const conv_network *t, const conv_stage *s,
                            executor_needs needs) {
    task->layers.dtype = t->stack->dtype;
    task->layers.n_layers = s->n_layers;
    task->layers.n_fixed = MAX(0, t->stack->n_fixed - s->first);
    task->layers.constant = 0;
    memcpy(task->layers.layers, t->stack->layers + s->first,
           s->n_layers * sizeof(natcore_stack_layer));
    if (s->method == AT_PLACES) task->layers.layers[0] = copy_in_place_of(&task->layers.layers[0]);
    task->base.stack = &task->layers;
    task->stage = s;
    task->above = s < top_stage(t) ? &s[1].below : NULL;
    task->grad_above = t->grad_output.values ? &t->grad_output : NULL;
    if (task->above) task->grad_above = &task->above->grad;
    task->needs = needs;
}

static void stage_plan(const void *task, void *worker, arena *memory) {
    const stage_task *t = task;
    stage_worker *w = worker;
    plan_executor(&w->base.exec, &t->layers, t->needs, memory);
    if (t->needs.gradient) plan_writer(&w->base.writer, &t->needs.gradient->acc, memory);
    w->base.rows = take_rows(memory, inputs_of(&t->layers));
    w->tangent_rows = take_rows(memory, inputs_of(&t->layers));
    w->output_rows = take_rows(memory, outputs_of(&t->layers));
}

static job stage_job(work_function *work) {
    return (job){.worker_size = sizeof(stage_worker),
                 .plan = stage_plan,
                 .prepare = prepare_executor,
                 .work = work};
}

static int run_in_blocks(work_function *work, const stage_task *task, int n_threads) {
    const job steps = stage_job(work);
    return natcore_run(&steps, task, count_blocks(task->stage->n_places), n_threads);
}

/* The piece's first lane in a stage's saved panels. */
INLINE real *saved_lanes(const executor *exec, real *kept, piece part) {
    return LINE(kept, part.first / BLOCK * exec->layers[0].n_outputs) + part.first % BLOCK;
}

static void save_filtered(const executor *exec, const real *panel, piece part, real *kept) {
    real *lanes = saved_lanes(exec, kept, part);
    for (int i = 0; i < exec->layers[0].n_outputs; i++)
        if (part.count == BLOCK)
            copy(LINE(panel, i), BLOCK, LINE(lanes, i));
        else
            copy(LINE(panel, i), part.count, LINE(lanes, i));
}

static void restore_filtered(const executor *exec, real *kept, piece part, real *panel) {
    const real *lanes = saved_lanes(exec, kept, part);
    const int n_filters = exec->layers[0].n_outputs;
    if (part.count == BLOCK) {
        copy(lanes, (ptrdiff_t)n_filters * BLOCK, panel);
        return;
    }
    clear_lanes(panel, n_filters, part.width);
    for (int i = 0; i < n_filters; i++) copy(LINE(lanes, i), part.count, LINE(panel, i));
}

static void gather_inputs(const conv_stage *s, const image_map *below, piece part, real last,
                          real *rows) {
    if (s->method == AT_PLACES)
        get_places(below, part, rows);
    else
        gather_windows(&s->windows, below, part, last, rows);
}

static void forward_from_windows(const stage_task *t, stage_worker *w, piece part) {
    gather_inputs(t->stage, &t->stage->below.value, part, 1, w->base.rows);
    load_rows(&w->base.exec, part, w->base.rows);
    forward_pass(&w->base.exec);
}

/* The same outputs, in a later pass. The executor's input is set only if none were kept. */
static void forward_again(const stage_task *t, stage_worker *w, piece part) {
    executor *exec = &w->base.exec;
    if (!t->stage->filtered) {
        forward_from_windows(t, w, part);
        return;
    }
    set_piece(exec, part);
    restore_filtered(exec, t->stage->filtered, part, exec->buffers[1].value);
    forward_from_second(exec);
}

static void store_places(real *panel, piece part, real *rows, const image_map *m) {
    panel_to_rows(panel, m->n_features, part.width, rows);
    put_places(rows, part, m);
}

static void store_outputs(stage_worker *w, real *panel, piece part, const image_map *above) {
    store_places(panel, part, w->output_rows, above);
}

/* Fill a panel at the stage's top from a map, or with zeros if that is NULL. */
static void load_from_above(stage_worker *w, const image_map *above, piece part, real *panel) {
    const executor *exec = &w->base.exec;
    const int n_outputs = exec->layers[exec->n_layers - 1].n_outputs;
    if (!above) {
        clear_lanes(panel, n_outputs, part.width);
        return;
    }
    get_places(above, part, w->output_rows);
    rows_to_panel(w->output_rows, n_outputs, part.width, panel);
}

static void find_grads(const stage_task *t, stage_worker *w, piece part) {
    executor *exec = &w->base.exec;
    forward_again(t, w, part);
    find_slopes(exec);
    load_from_above(w, t->grad_above, part, top(exec)->grad);
    backward_from_grad_output(exec);
}

/* Add the input's grad to where its windows lie. */
static void scatter_input_grad(const stage_task *t, stage_worker *w, piece part,
                               const image_map *below) {
    const window_layout *windows = &t->stage->windows;
    panel_to_rows(bottom(&w->base.exec)->grad, windows->n_values, part.width, w->base.rows);
    add_windows(windows, below, part, w->base.rows);
}

/* ---- Bands ----
 * Windows overlap, so passes that scatter work on bands of places. Even and odd bands take turns,
 * and each is so high that no two of a turn touch the same row. */

INLINE int64_t blocks_per_band(const conv_stage *s) {
    const int64_t n_rows = count_parts(s->windows.side, s->windows.stride) + 1;
    return count_blocks(n_rows * s->windows.n_across);
}

/* Empty past the last place. */
INLINE piece block_of_band(const stage_task *t, int64_t item, int64_t block) {
    const int64_t band = 2 * item + t->parity;
    return piece_of(t->stage->n_places, (band * blocks_per_band(t->stage) + block) * BLOCK, BLOCK);
}

static int run_in_bands(work_function *work, stage_task *task, const image_map *below,
                        int n_threads) {
    const job steps = stage_job(work);
    const conv_stage *s = task->stage;
    const int64_t n_bands = count_parts(count_blocks(s->n_places), blocks_per_band(s));
    int status = clear_map(below, n_threads);
    for (task->parity = 0; task->parity < 2 && !status; task->parity++)
        status = natcore_run(&steps, task, (n_bands + 1 - task->parity) / 2, n_threads);
    return status;
}
