/* Denoising score matching for whole images. First each image's error is found. That is then its
 * tangent, which passes up through the stages; the gradient follows on the way down again. */
#pragma once
#include "../stack/stage_sums.h"
#include "evaluate_images.h"

/* From the tangent of the stage's windows to that of its filters. */
static void filter_tangents(const stage_task *t, stage_worker *w, piece part) {
    executor *exec = &w->base.exec;
    const window_layout *windows = &t->stage->windows;
    gather_inputs(t->stage, &t->stage->below.tangent, part, 0, w->tangent_rows);
    rows_to_panel(w->tangent_rows, windows->n_values, part.width, bottom(exec)->tangent);
    exec->layers[0].kind->tangent(&exec->layers[0], part.width);
}

static void tangent_stage_work(const void *task, void *worker, int64_t block) {
    const stage_task *t = task;
    executor *exec = worker;
    const piece part = piece_of(t->stage->n_places, block * BLOCK, BLOCK);
    forward_again(t, worker, part);
    filter_tangents(t, worker, part);
    if (t->stage->filtered)
        save_filtered(exec, exec->buffers[1].tangent, part, t->stage->filtered_tangent);
    tangents_from(exec, 1);
    store_outputs(worker, top(exec)->tangent, part, &t->above->tangent);
}

static int tangent_stage(const conv_network *t, const conv_stage *s, int n_threads) {
    if (works_on_maps(s))
        return map_forward(t, s, &s->below.tangent, 0, &s[1].below.tangent, n_threads);
    stage_task task;
    init_stage_task(&task, t, s, (executor_needs){.tangents = 1});
    return run_in_blocks(tangent_stage_work, &task, n_threads);
}

/* The filters' gradient needs their windows only as rows. */
static void restore_tangents(const stage_task *t, stage_worker *w, piece part) {
    const conv_stage *s = t->stage;
    executor *exec = &w->base.exec;
    gather_windows(&s->windows, &s->below.value, part, 1, w->base.rows);
    gather_windows(&s->windows, &s->below.tangent, part, 0, w->tangent_rows);
    bottom(exec)->rows = w->base.rows;
    restore_filtered(exec, s->filtered_tangent, part, exec->buffers[1].tangent);
}

/* The grad's tangent at the first layer's outputs. */
static void pass_tangent_down(const conv_stage *s, stage_worker *w, piece part) {
    real *panel = w->base.exec.buffers[1].grad_tangent;
    if (s->method == AT_PLACES)
        store_places(panel, part, w->base.rows, &s->below.grad_tangent);
    else
        save_filtered(&w->base.exec, panel, part, s->filtered_tangent);
}

static void stage_accumulate_work(const void *task, void *worker, int64_t item) {
    const stage_task *t = task;
    const conv_stage *s = t->stage;
    stage_worker *w = worker;
    executor *exec = &w->base.exec;
    accumulator_writer *writer = &w->base.writer;
    begin_piece(writer, item);
    const piece part = piece_of(s->n_places, writer->first, writer->acc->piece_size);
    if (part.count) {
        find_grads(t, w, part);
        if (s->filtered)
            restore_tangents(t, w, part);
        else
            filter_tangents(t, w, part);
        bottom(exec)->tangent_rows = w->tangent_rows;
        tangents_from(exec, 1);
        const image_map *from_above = t->above ? &t->above->grad_tangent : NULL;
        load_from_above(w, from_above, part, top(exec)->grad_tangent);
        accumulate_from_tangents(exec, writer);
        if (s->below.grad_tangent.values && exec->first_learned == 0) pass_tangent_down(s, w, part);
    }
    end_piece(writer);
}

/* Filters are linear, so the grad's tangent passes down through them as a grad does. */
static void backward_tangent_stage_work(const void *task, void *worker, int64_t item) {
    const stage_task *t = task;
    executor *exec = worker;
    for (int64_t block = 0; block < blocks_per_band(t->stage); block++) {
        const piece part = block_of_band(t, item, block);
        if (!part.count) return;
        restore_filtered(exec, t->stage->filtered_tangent, part, exec->buffers[1].grad);
        exec->layers[0].kind->backward(&exec->layers[0], part.width);
        scatter_input_grad(t, worker, part, &t->stage->below.grad_tangent);
    }
}

static int backward_tangent_stage(const conv_network *t, const conv_stage *s, int n_threads) {
    if (s->method == AT_PLACES) return NATCORE_OK;
    if (works_on_maps(s))
        return map_backward(t, s, &s[1].below.grad_tangent, &s->below.grad_tangent, n_threads);
    stage_task task;
    init_stage_task(&task, t, s, (executor_needs){.score = 1});
    task.layers.n_layers = 1;
    return run_in_bands(backward_tangent_stage_work, &task, &s->below.grad_tangent, n_threads);
}

static int sum_along_tangents(const conv_network *t, const conv_stage *s, gradient_space space,
                              int n_threads) {
    if (works_on_maps(s)) {
        const map_buffers *above = &s[1].below;
        const gradient_factors factors[] = {
            {.below = &s->below.tangent, .grad = &above->grad},
            {.below = &s->below.value, .grad = &above->grad_tangent, .has_bias = 1}};
        return sum_over_maps(t, s, factors, PRODUCTS_PER_TANGENT, space, n_threads);
    }
    stage_task task;
    init_stage_sums(&task, t, s, (executor_needs){.terms = 1, .tangents = 1}, space.gradient);
    return sum_over_places(&task, stage_accumulate_work, space.spare, n_threads);
}

static int accumulate_from_errors(const conv_network *t, gradient_space space, int n_threads) {
    int status = NATCORE_OK;
    for (const conv_stage *s = t->stages; s < top_stage(t) && !status; s++)
        status = tangent_stage(t, s, n_threads);
    for (int i = t->n_stages - 1; i >= 0 && !status; i--) {
        const conv_stage *s = &t->stages[i];
        const int learns_below = i && t->stack->n_fixed <= s->first;
        status = sum_along_tangents(t, s, space, n_threads);
        if (!status && learns_below) status = backward_tangent_stage(t, s, n_threads);
    }
    *constant_in(t->stack, space.gradient) = 0; /* the score does not depend on the constant */
    return status;
}

/* Returns the memory that the maps leave, to be given back; it has no base on failure. */
static arena allocate_network(conv_network *t, real *gradient) {
    const executor_needs needs = {.score = 1, .tangents = 1};
    arena measure = {0};
    plan_network(t, needs, &measure);
    arena memory = {.base = natcore_borrow_shared(measure.used + measure_sums(t, needs, gradient))};
    if (memory.base) plan_network(t, needs, &memory);
    return memory;
}

/* The images' tangent arrives as the target, and leaves as the error: zero in a border. */
static double find_errors(const map_buffers *images, int border) {
    const image_map *errors = &images->tangent;
    const ptrdiff_t first = border * errors->n_features;
    const ptrdiff_t end = map_row_size(errors) - first;
    double squares = 0;
    for (int64_t row = 0; row < count_map_rows(errors); row++) {
        const int within_image = row % errors->height;
        const int counts = within_image >= border && within_image < errors->height - border;
        const real *score = map_row(&images->grad, row);
        real *error = map_row(errors, row);
        for (ptrdiff_t i = 0; i < map_row_size(errors); i++) {
            error[i] = counts && i >= first && i < end ? score[i] - error[i] : 0;
            squares += error[i] * error[i];
        }
    }
    return squares / 2 / errors->n_images;
}

/* The lowest map holds the noisy images, and their targets as its tangent. */
static int match_image_scores(const conv_network *t, int border, double *loss, real *gradient,
                              arena spare, int n_threads) {
    int status = prepare_network(t, n_threads);
    for (const conv_stage *s = t->stages; s < top_stage(t) && !status; s++)
        status = forward_stage(t, s, s[1].below.value, NULL, n_threads);
    if (!status) status = backward_stages(t, n_threads);
    if (status) return status;
    *loss = find_errors(&t->stages[0].below, border);
    const gradient_space space = {.gradient = gradient, .spare = spare};
    return gradient ? accumulate_from_errors(t, space, n_threads) : NATCORE_OK;
}

static int run_match_images(const natcore_stack *stack, const natcore_images *images,
                            const void *targets, double *loss, void *gradient, int n_threads) {
    conv_network t;
    cut_at_windows(&t, stack, images);
    const arena spare = allocate_network(&t, gradient);
    if (!spare.base) return NATCORE_NO_MEMORY;
    const unsigned mode = natcore_enter_float_mode();
    fill_map(images->values, &t.stages[0].below.value);
    fill_map(targets, &t.stages[0].below.tangent);
    const int status = match_image_scores(&t, 0, loss, gradient, spare, n_threads);
    natcore_leave_float_mode(mode);
    natcore_return_shared();
    return status;
}

/* ---- For a stack that is summed over all patches, and draws its own noise ---- */

typedef struct {
    const natcore_samples *data;
    const natcore_score_options *options;
    const map_buffers *images;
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
    conv_network t;
    over_all_patches(&t, stack, data->n, options->image_side, options->image_side);
    const arena spare = allocate_network(&t, gradient);
    if (!spare.base) return NATCORE_NO_MEMORY;
    const unsigned mode = natcore_enter_float_mode();
    const corrupt_task task = {.data = data, .options = options, .images = &t.stages[0].below};
    const int border = t.stages[0].windows.side - 1;
    int status = natcore_run(&corrupt, &task, data->n, n_threads);
    if (!status) status = match_image_scores(&t, border, loss, gradient, spare, n_threads);
    natcore_leave_float_mode(mode);
    natcore_return_shared();
    return status;
}
