/* The log density of whole images, which is summed over every stage's places, and its score. */
#pragma once
#include "../stack/convolution.h"

typedef struct {
    stage_task base;
    image_map outputs; /* its values may be NULL */
    real *log_p;       /* of each place, or NULL */
} forward_stage_task;

static void forward_stage_work(const void *task, void *worker, int64_t block) {
    const forward_stage_task *t = task;
    const conv_stage *s = t->base.stage;
    executor *exec = worker;
    const piece part = piece_of(s->n_places, block * BLOCK, BLOCK);
    forward_from_windows(&t->base, worker, part);
    if (s->filtered) save_filtered(exec, exec->buffers[1].value, part, s->filtered);
    if (t->outputs.values) store_outputs(worker, top(exec)->value, part, &t->outputs);
    if (!t->log_p) return;
    sum_terms(exec);
    copy(exec->log_p, part.count, t->log_p + part.first);
}

static int forward_stage(const conv_network *t, const conv_stage *s, image_map outputs, real *log_p,
                         int n_threads) {
    if (works_on_maps(s)) return map_forward(t, s, &s->below.value, 1, &outputs, n_threads);
    forward_stage_task task;
    init_stage_task(&task.base, t, s, (executor_needs){.terms = log_p != NULL});
    task.outputs = outputs;
    task.log_p = log_p;
    return run_in_blocks(forward_stage_work, &task.base, n_threads);
}

static void backward_stage_work(const void *task, void *worker, int64_t item) {
    const stage_task *t = task;
    for (int64_t block = 0; block < blocks_per_band(t->stage); block++) {
        const piece part = block_of_band(t, item, block);
        if (!part.count) return;
        find_grads(t, worker, part);
        scatter_input_grad(t, worker, part, &t->stage->below.grad);
    }
}

static void backward_places_work(const void *task, void *worker, int64_t block) {
    const stage_task *t = task;
    stage_worker *w = worker;
    const piece part = piece_of(t->stage->n_places, block * BLOCK, BLOCK);
    find_grads(t, w, part);
    store_places(bottom(&w->base.exec)->grad, part, w->base.rows, &t->stage->below.grad);
}

static int backward_stage(const conv_network *t, const conv_stage *s, int n_threads) {
    if (works_on_maps(s)) return map_backward(t, s, &s[1].below.grad, &s->below.grad, n_threads);
    stage_task task;
    init_stage_task(&task, t, s, (executor_needs){.terms = 1, .score = 1});
    if (s->method == AT_PLACES) return run_in_blocks(backward_places_work, &task, n_threads);
    return run_in_bands(backward_stage_work, &task, &s->below.grad, n_threads);
}

/* After the forward pass of every stage but the top. */
static int backward_stages(const conv_network *t, int n_threads) {
    int status = NATCORE_OK;
    for (int i = t->n_stages - 1; i >= 0 && !status; i--)
        status = backward_stage(t, &t->stages[i], n_threads);
    return status;
}

/* What is asked of some images; any of the three may be NULL. */
typedef struct {
    conv_network network;
    real *out, *score;
    const real *grad_output; /* or NULL */
    double *log_p;
    int adds_score;  /* to what `score` holds */
    int needs_grads; /* of the maps, even if there is no `score` */
    image_map top_outputs;
    real *log_p_of_places;
} image_request;

static void plan_request(image_request *r, arena *memory) {
    plan_network(&r->network, (executor_needs){.score = r->score || r->needs_grads}, memory);
    if (r->out)
        r->top_outputs = take_map(outputs_as_map(&r->network, top_stage(&r->network)), memory);
    if (r->grad_output)
        r->network.grad_output =
            take_map(outputs_as_map(&r->network, top_stage(&r->network)), memory);
    if (r->log_p) r->log_p_of_places = TAKE(memory, real, r->network.stages[0].n_places);
}

static void add_up_log_p(const image_request *r, const conv_stage *s) {
    const int64_t places_per_image = s->n_places / s->below.value.n_images;
    for (int64_t place = 0; place < s->n_places; place++)
        r->log_p[place / places_per_image] += r->log_p_of_places[place];
}

/* For a request that has been planned, and whose network has been prepared. */
static int run_request(const image_request *r, const real *images, int n_threads) {
    const conv_network *t = &r->network;
    int status = NATCORE_OK;
    for (int64_t image = 0; r->log_p && image < t->stages[0].below.value.n_images; image++)
        r->log_p[image] = t->stack->constant;
    fill_map(images, &t->stages[0].below.value);
    if (r->grad_output) fill_map(r->grad_output, &t->grad_output);
    for (const conv_stage *s = t->stages; s <= top_stage(t) && !status; s++) {
        const image_map outputs = s < top_stage(t) ? s[1].below.value : r->top_outputs;
        if (outputs.values || r->log_p)
            status = forward_stage(t, s, outputs, r->log_p_of_places, n_threads);
        if (r->log_p && !status && !works_on_maps(s)) add_up_log_p(r, s);
    }
    if ((r->score || r->needs_grads) && !status) status = backward_stages(t, n_threads);
    if (r->score && !status) read_map(&t->stages[0].below.grad, r->adds_score, r->score);
    if (r->out && !status) read_map(&r->top_outputs, 0, r->out);
    return status;
}

/* Images go through in groups, whose maps are small enough to stay near the processor.
 * A score's rounding depends on its place in a group, so their size cannot follow the threads. */
enum { GROUP_BYTES = 40 << 20 };

static size_t measure_request(image_request *r, int64_t n_images) {
    arena measure = {0};
    set_image_count(&r->network, n_images);
    plan_request(r, &measure);
    return measure.used;
}

static int64_t choose_group_size(image_request *r, int64_t n_images) {
    const size_t of_images = measure_request(r, n_images) - measure_request(r, 0);
    const int64_t n_groups = count_parts(of_images, GROUP_BYTES);
    return count_parts(n_images, n_groups);
}

INLINE ptrdiff_t count_values(const image_map *m) { return count_map_rows(m) * map_row_size(m); }

static void advance_past_group(image_request *r) {
    const image_map *images = &r->network.stages[0].below.value;
    if (r->out) r->out += count_values(&r->top_outputs);
    if (r->grad_output) r->grad_output += count_values(&r->network.grad_output);
    if (r->score) r->score += count_values(images);
    if (r->log_p) r->log_p += images->n_images;
}

static int evaluate_network(image_request *r, const real *images, int n_threads) {
    const int64_t n_images = r->network.stages[0].below.value.n_images;
    const int64_t group_size = choose_group_size(r, n_images);
    char *scratch = natcore_borrow_shared(measure_request(r, group_size));
    if (!scratch) return NATCORE_NO_MEMORY;

    const unsigned mode = natcore_enter_float_mode();
    int status = NATCORE_OK;
    for (int64_t done = 0; done < n_images && !status; done += group_size) {
        set_image_count(&r->network, MIN(group_size, n_images - done));
        plan_request(r, &(arena){.base = scratch});
        if (done == 0) status = prepare_network(&r->network, n_threads);
        if (!status) status = run_request(r, images, n_threads);
        images += count_values(&r->network.stages[0].below.value);
        advance_past_group(r);
    }
    natcore_leave_float_mode(mode);
    natcore_return_shared();
    return status;
}

static int run_evaluate_images(const natcore_stack *stack, const natcore_images *images, void *out,
                               double *log_p, void *score, int n_threads) {
    image_request r = {.out = out, .log_p = log_p, .score = score};
    cut_at_windows(&r.network, stack, images);
    return evaluate_network(&r, images->values, n_threads);
}

static int run_backward_images(const natcore_stack *stack, const natcore_images *images,
                               const void *grad_output, double *log_p, void *score, int n_threads) {
    image_request r = {.grad_output = grad_output, .log_p = log_p, .score = score};
    cut_at_windows(&r.network, stack, images);
    return evaluate_network(&r, images->values, n_threads);
}

static int run_image_score(const natcore_stack *stack, const void *image, int height, int width,
                           int size, void *out, int n_threads) {
    (void)size;
    image_request r = {.score = out, .adds_score = 1};
    over_all_patches(&r.network, stack, 1, height, width);
    return evaluate_network(&r, image, n_threads);
}
