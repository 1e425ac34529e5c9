/* What all objectives over a stack have in common. Each of these is the first member of the
 * objective's own task or worker. */
#pragma once
#include "../sums/rounds.h"
#include "executor.h"

typedef struct {
    const natcore_stack *stack;
    const natcore_samples *data;
    stack_gradient gradient;
    int8_weights int8;
} objective_task;

/* For the objectives that make noisy copies of their data. */
typedef struct {
    objective_task base;
    const natcore_jitter *jitter;
} jitter_task;

typedef struct {
    executor exec;
    accumulator_writer writer;
    real *rows; /* of the input */
} objective_worker;

/* How the work is cut up, and what the sums are divided by. */
typedef struct {
    int64_t n_blocks;
    int n_products;
    double divisor;
    int int8;
    filter_uses uses; /* of the first layer */
} objective_sizes;

static void init_objective(objective_task *t, const natcore_stack *stack,
                           const natcore_samples *data, objective_sizes sizes, real *gradient) {
    const int n_products = gradient ? sizes.n_products : 1;
    t->stack = stack;
    t->data = data;
    init_accumulator(&t->gradient.acc, sizes.n_blocks, n_products, 1 / sizes.divisor, sizes.int8);
    init_gradient(&t->gradient, stack, gradient);

    /* Only the first layer's input is known to be white enough for 8 bits. */
    const natcore_stack_layer *first = &stack->layers[0];
    const int is_int8 = kind_of(first) == &linear_kind && use_int8(sizes.int8);
    t->int8 = is_int8 ? list_filters(first, sizes.uses) : (int8_weights){0};
    if (gradient && stack->n_fixed == 0)
        t->gradient.acc.matrices[0].in_quarters = sizes.uses.in_quarters;
}

static void plan_shared_filters(void *task, arena *memory) {
    plan_int8_weights(&((objective_task *)task)->int8, memory);
}

static int round_shared_filters(void *task, int n_threads) {
    return round_weights(&((objective_task *)task)->int8, n_threads);
}

static int run_objective(job pieces, objective_task *t, double metrics[N_METRICS], int n_threads) {
    const summing_job steps = {
        .pieces = pieces, .plan_shared = plan_shared_filters, .before = round_shared_filters};
    return sum_over_samples(&steps, t, &t->gradient.acc, metrics, n_threads);
}

static void plan_objective(const objective_task *t, objective_worker *w, executor_needs needs,
                           arena *memory) {
    needs.terms = 1;
    needs.int8 = &t->int8;
    needs.gradient = &t->gradient;
    plan_executor(&w->exec, t->stack, needs, memory);
    plan_writer(&w->writer, &t->gradient.acc, memory);
    w->rows = take_rows(memory, inputs_of(t->stack));
}

/* Begin an item, in a job whose blocks are those of the data, and read its rows. */
static piece begin_data(const objective_task *t, objective_worker *w, int64_t item) {
    begin_piece(&w->writer, item);
    const piece part = piece_of(t->data->n, w->writer.first, t->gradient.acc.piece_size);
    read_rows(t->data, part, inputs_of(t->stack), w->rows);
    return part;
}

static void find_log_p(executor *exec, piece part, const real *rows) {
    load_rows(exec, part, rows);
    forward_pass(exec);
    sum_terms(exec);
}

INLINE void add_metric(objective_worker *w, int which, int lane, vec amount) {
    AT(LINE(w->writer.lines, which) + lane) += amount;
}
