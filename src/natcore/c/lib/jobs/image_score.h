/* The log density of whole images, which is summed over every storey's places, and its score. */
#pragma once
#include "../stack/storeys.h"

typedef struct {
    sweep_task sweep;
    image_map outputs; /* its values may be NULL */
    real *log_p;       /* of each place, or NULL */
} rise_task;

static void rise_work(const void *task, void *worker, int64_t block) {
    const rise_task *t = task;
    const storey *s = t->sweep.storey;
    walker *walk = worker;
    const piece part = piece_of(s->n_places, block * BLOCK, BLOCK);
    forward_from_windows(&t->sweep, worker, part);
    if (s->filtered) keep_filtered(walk, walk->junctions[1].value, part, s->filtered);
    if (t->outputs.values) hand_up(worker, top(walk)->value, part, &t->outputs);
    if (!t->log_p) return;
    sum_terms(walk);
    copy(walk->log_p, part.count, t->log_p + part.first);
}

static int rise(const tower *t, const storey *s, image_map outputs, real *log_p, int n_threads) {
    static const job steps = {.worker_size = sizeof(sweep_worker),
                              .plan = sweep_plan,
                              .prepare = prepare_objective,
                              .work = rise_work};
    rise_task task;
    open_sweep(&task.sweep, t, s, (walk_needs){.terms = log_p != NULL});
    task.outputs = outputs;
    task.log_p = log_p;
    return natcore_run(&steps, &task, count_blocks(s->n_places), n_threads);
}

static void descend_work(const void *task, void *worker, int64_t item) {
    const sweep_task *t = task;
    for (int64_t block = 0; block < blocks_a_band(t->storey); block++) {
        const piece part = block_of_band(t, item, block);
        if (!part.count) return;
        find_pulls(t, worker, part);
        hand_down(t, worker, part, &t->storey->below.pull);
    }
}

/* After all storeys but the top have risen. */
static int descend_all(const tower *t, int n_threads) {
    static const job steps = {.worker_size = sizeof(sweep_worker),
                              .plan = sweep_plan,
                              .prepare = prepare_objective,
                              .work = descend_work};
    int status = NATCORE_OK;
    for (int i = t->n_storeys - 1; i >= 0 && !status; i--) {
        sweep_task task;
        open_sweep(&task, t, &t->storeys[i], (walk_needs){.terms = 1, .score = 1});
        status = run_in_bands(&steps, &task, &t->storeys[i].below.pull, n_threads);
    }
    return status;
}

/* From the images, which are the lowest map's values, to its pull. */
static int find_image_scores(const tower *t, int n_threads) {
    int status = NATCORE_OK;
    for (const storey *s = t->storeys; s < top_storey(t) && !status; s++)
        status = rise(t, s, s[1].below.value, NULL, n_threads);
    return status ? status : descend_all(t, n_threads);
}

/* What is asked of some images; any of the three may be NULL. */
typedef struct {
    tower tower;
    real *out, *score;
    double *log_p;
    image_map top_outputs;
    real *log_p_of_places;
} image_request;

static void plan_request(image_request *r, arena *memory) {
    plan_tower(&r->tower, (walk_needs){.score = r->score != NULL}, memory);
    if (r->out) r->top_outputs = take_map(outputs_as_map(&r->tower, top_storey(&r->tower)), memory);
    if (r->log_p) r->log_p_of_places = TAKE(memory, real, r->tower.storeys[0].n_places);
}

/* If it succeeds, the shared memory must be returned. */
static int open_request(image_request *r, const void *images) {
    arena measure = {0};
    plan_request(r, &measure);
    arena memory = {.base = natcore_borrow_shared(measure.used)};
    if (!memory.base) return NATCORE_NO_MEMORY;
    plan_request(r, &memory);
    fill_map(images, &r->tower.storeys[0].below.value);
    return NATCORE_OK;
}

static void add_up_log_p(const image_request *r, const storey *s) {
    const int64_t places_an_image = s->n_places / s->below.value.n_images;
    for (int64_t place = 0; place < s->n_places; place++)
        r->log_p[place / places_an_image] += r->log_p_of_places[place];
}

static int run_evaluate_images(const natcore_stack *stack, const natcore_images *images, void *out,
                               double *log_p, void *score, int n_threads) {
    image_request r = {.out = out, .log_p = log_p, .score = score};
    const tower *t = &r.tower;
    cut_at_windows(&r.tower, stack, images);
    int status = open_request(&r, images->values);
    if (status) return status;
    const unsigned mode = natcore_enter_float_mode();
    for (int64_t image = 0; log_p && image < images->n; image++) log_p[image] = stack->constant;
    for (const storey *s = t->storeys; s <= top_storey(t) && !status; s++) {
        const image_map outputs = s < top_storey(t) ? s[1].below.value : r.top_outputs;
        if (outputs.values || log_p) status = rise(t, s, outputs, r.log_p_of_places, n_threads);
        if (log_p && !status) add_up_log_p(&r, s);
    }
    if (score && !status) status = descend_all(t, n_threads);
    if (score && !status) empty_map(&t->storeys[0].below.pull, score);
    if (out && !status) empty_map(&r.top_outputs, out);
    natcore_leave_float_mode(mode);
    natcore_return_shared();
    return status;
}

static int run_image_score(const natcore_stack *stack, const void *image, int height, int width,
                           int size, void *out, int n_threads) {
    (void)size;
    image_request r = {.score = out};
    over_all_patches(&r.tower, stack, 1, height, width);
    int status = open_request(&r, image);
    if (status) return status;
    const unsigned mode = natcore_enter_float_mode();
    status = find_image_scores(&r.tower, n_threads);
    for (ptrdiff_t row = 0; row < height && !status; row++) {
        const real *pulls = map_row(&r.tower.storeys[0].below.pull, row);
        for (int column = 0; column < width; column++)
            r.score[row * width + column] += pulls[column];
    }
    natcore_leave_float_mode(mode);
    natcore_return_shared();
    return status;
}
