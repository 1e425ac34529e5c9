/* Noise-contrastive estimation: logistic regression between data and noise.
 * The noise's blocks come first, since as quartets they take longest. */
#pragma once
#include "../stack/objective.h"

enum { NCE_LOSS, NCE_DATA_ERRORS, NCE_NOISE_ERRORS };

typedef struct {
    objective_task base;
    const natcore_samples *noise;
    const natcore_nce_options *options;
    int in_quartets;
    int64_t n_drawn; /* rows of noise */
} nce_task;

typedef struct {
    objective_worker base;
    quartet quartet;
    unsigned_factor stored;
} nce_worker;

static void nce_plan(const void *task, void *worker, arena *memory) {
    const nce_task *t = task;
    nce_worker *w = worker;
    plan_objective(&t->base, &w->base, (executor_needs){0}, memory);
    w->stored = take_int8_panel(memory, inputs_of(t->base.stack));
    if (t->in_quartets) w->quartet = plan_quartet(t->base.stack->layers[0].n_outputs, memory);
}

/* Steps differ in `first`, so it goes into the seed, and their draws do not overlap. */
INLINE uint64_t thinning_seed(const nce_task *t) {
    return mix_bits(t->options->noise.seed, t->options->noise.first);
}

/* Add up the loss of the first `count` samples, and find its derivative in their log p. */
static void classify(const nce_task *t, objective_worker *w, int is_noise, int count, int member,
                     residuals *r) {
    const natcore_nce_options *options = t->options;
    const real sign = is_noise ? 1 : -1;
    const real log_ratio = log((double)t->noise->n / t->base.data->n);
    const real *x = bottom(&w->exec)->value;
    mark_present(count, r->exact);
    EACH_VECTOR (l, w->exec.width) {
        const vec here = AT(r->exact + l);
        vec logit = AT(w->exec.log_p + l);
        if (options->noise.radius == 0)
            logit += inner_products(x, x, inputs_of(t->base.stack), l) / 2;
        const logistic f = logistic_at(sign * (logit - log_ratio));
        add_metric(w, NCE_LOSS, l, here * f.softplus);
        add_metric(w, NCE_DATA_ERRORS + is_noise, l, CHOOSE(sign * logit < 0, splat(0), here));
        AT(r->exact + l) = here * sign * f.sigmoid;
    }
    thin(r, count, options->thinning, thinning_seed(t), w->writer.first * QUARTERS + member,
         QUARTERS);
}

static void load_given(const nce_task *t, nce_worker *worker, const natcore_samples *samples,
                       piece part) {
    objective_worker *w = &worker->base;
    const int n_inputs = inputs_of(t->base.stack);
    const int needs_panel = t->options->noise.radius == 0; /* for the Gaussian's own density */
    const int stays_in_bytes = takes_stored(&w->exec, samples) && !needs_panel;
    if (stays_in_bytes) read_int8_panel(samples, part, n_inputs, w->rows, worker->stored);
    read_rows(samples, part, n_inputs, w->rows);
    if (stays_in_bytes)
        load_stored(&w->exec, part, &worker->stored, w->rows);
    else
        load_rows(&w->exec, part, w->rows);
}

static void load_drawn(const nce_task *t, objective_worker *w, piece part) {
    const int n_inputs = inputs_of(t->base.stack);
    for (int i = 0; i < part.count; i++)
        draw_sample(&t->options->noise, part.first + i, n_inputs,
                    w->rows + i * row_stride(n_inputs));
    clear_spare_rows(part, n_inputs, w->rows);
    load_rows(&w->exec, part, w->rows);
}

static void nce_singly(const nce_task *t, objective_worker *w, int is_noise, piece part) {
    residuals r;
    forward_pass(&w->exec);
    sum_terms(&w->exec);
    classify(t, w, is_noise, part.count, 0, &r);
    if (!t->base.gradient.is_wanted) return;
    backward_pass(&w->exec);
    accumulate(&w->exec, &w->writer, &r);
}

/* A block of draws stands for four blocks of samples, of which the last ones may not be wanted. */
static int count_wanted(const nce_task *t, piece part, int member) {
    const int64_t block = part.first / BLOCK;
    const int64_t first = (QUARTERS * block + member) * BLOCK + part.first % BLOCK;
    return piece_of(t->noise->n, first, part.count).count;
}

/* A quartet enters the filters' gradient whole, so it is thinned by the norm of its residuals. */
static void weigh_quartets(const nce_task *t, const accumulator_writer *writer,
                           const real squares[BLOCK], int count, real weights[BLOCK]) {
    residuals norms;
    EACH_VECTOR (l, BLOCK) AT(norms.exact + l) = square_root(AT(squares + l));
    thin(&norms, count, t->options->thinning, ~thinning_seed(t), writer->first, 1);
    for (int i = 0; i < BLOCK; i++)
        weights[i] = norms.exact[i] == 0 ? 0 : norms.thinned[i] / norms.exact[i];
}

static void nce_in_quartets(const nce_task *t, nce_worker *worker, piece part) {
    objective_worker *w = &worker->base;
    const quartet *q = &worker->quartet;
    const layer *filters = &w->exec.layers[0];
    const int filters_accumulate = w->exec.first_learned == 0;
    const real *grad = filters->out->grad;
    real *own_panel = filters->out->value;
    real squared_residuals[BLOCK] = {0};
    residuals r;
    filter_quartet(filters, q, part.width);
    for (int member = 0; member < QUARTERS; member++) {
        real *panel = q->panels[member];
        filters->out->value = panel;
        forward_from_second(&w->exec);
        sum_terms(&w->exec);
        classify(t, w, 1, count_wanted(t, part, member), member, &r);
        if (!t->base.gradient.is_wanted) continue;
        backward_pass(&w->exec);
        accumulate_from(&w->exec, &w->writer, &r, 1);
        if (!filters_accumulate) continue;
        EACH_VECTOR (l, part.width) AT(squared_residuals + l) += AT(r.exact + l) * AT(r.exact + l);
        for (int i = 0; i < q->n_filters; i++)
            EACH_VECTOR (l, part.width)
                AT(LINE(panel, i) + l) = AT(LINE(grad, i) + l) * AT(r.exact + l);
    }
    filters->out->value = own_panel;
    if (!filters_accumulate) return;

    real weights[BLOCK];
    weigh_quartets(t, &w->writer, squared_residuals, part.count, weights);
    hadamard(q, part.width);
    for (int quarter = 0; quarter < QUARTERS; quarter++) {
        const factor grads = {.panel = q->panels[quarter]};
        const factor draws = {.rows = w->rows};
        write_outer_columns(&w->writer, filters->matrix_index, FIRST_QUARTER + quarter, grads,
                            draws, weights, part.width);
    }
}

static void nce_work(const void *task, void *worker, int64_t item) {
    const nce_task *t = task;
    objective_worker *w = worker;
    const int size = t->base.gradient.acc.piece_size;
    const int64_t data_start = count_blocks(t->n_drawn) * BLOCK;
    begin_piece(&w->writer, item);
    if (w->writer.first >= data_start) {
        const piece part = piece_of(t->base.data->n, w->writer.first - data_start, size);
        load_given(t, worker, t->base.data, part);
        nce_singly(t, w, 0, part);
    } else {
        const piece part = piece_of(t->n_drawn, w->writer.first, size);
        if (t->noise->values)
            load_given(t, worker, t->noise, part);
        else
            load_drawn(t, w, part);
        if (t->in_quartets)
            nce_in_quartets(t, worker, part);
        else
            nce_singly(t, w, 1, part);
    }
    end_piece(&w->writer);
}

static int64_t count_quartet_draws(int64_t n_noise) {
    const int64_t whole_blocks = n_noise / (QUARTERS * BLOCK);
    return whole_blocks * BLOCK + MIN(BLOCK, n_noise % (QUARTERS * BLOCK));
}

static int run_nce(const natcore_stack *stack, const natcore_samples *data,
                   const natcore_samples *noise, const natcore_nce_options *options,
                   double result[3], void *gradient, int n_threads) {
    static const job steps = {.worker_size = sizeof(nce_worker),
                              .plan = nce_plan,
                              .prepare = prepare_executor,
                              .work = nce_work};
    nce_task task;
    task.noise = noise;
    task.options = options;
    task.in_quartets =
        options->quartets && !noise->values && kind_of(&stack->layers[0]) == &linear_kind;
    task.n_drawn = task.in_quartets ? count_quartet_draws(noise->n) : noise->n;
    const objective_sizes sizes = {.n_blocks = count_blocks(task.n_drawn) + count_blocks(data->n),
                                   .n_products = task.in_quartets ? QUARTERS : 1,
                                   .divisor = data->n,
                                   .int8 = options->int8,
                                   .uses = {.in_quarters = task.in_quartets}};
    init_objective(&task.base, stack, data, sizes, gradient);

    double metrics[N_METRICS] = {0};
    const int status = run_objective(steps, &task.base, metrics, n_threads);
    result[NCE_LOSS] = metrics[NCE_LOSS] / data->n;
    result[NCE_DATA_ERRORS] = metrics[NCE_DATA_ERRORS] / data->n;
    result[NCE_NOISE_ERRORS] = metrics[NCE_NOISE_ERRORS] / noise->n;
    return status;
}
