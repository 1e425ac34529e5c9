/* What all objectives over a stack have in common. Each of these is the first member of the
 * objective's own task or worker. */
#pragma once
#include "../sums/rounds.h"
#include "executor.h"

typedef struct {
    const natcore_stack *stack;
    const natcore_samples *data;
    stack_gradient gradient;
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
    int bfloat16;
} objective_sizes;

static void init_objective(objective_task *t, const natcore_stack *stack,
                           const natcore_samples *data, objective_sizes sizes, real *gradient) {
    const int n_products = gradient ? sizes.n_products : 1;
    const int paired = use_pairs(sizes.bfloat16);
    t->stack = stack;
    t->data = data;
    init_accumulator(&t->gradient.acc, sizes.n_blocks, n_products, 1 / sizes.divisor, paired);
    init_gradient(&t->gradient, stack, gradient);
}

static void plan_objective(const objective_task *t, objective_worker *w, executor_needs needs,
                           arena *memory) {
    needs.terms = 1;
    needs.paired = t->gradient.acc.paired;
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
