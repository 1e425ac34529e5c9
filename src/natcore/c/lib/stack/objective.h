/* What all objectives over a stack have in common. Each of these is the first member of the
 * objective's own task or worker. */
#pragma once
#include "../sums/rounds.h"
#include "walker.h"

typedef struct {
    const natcore_stack *stack;
    const natcore_samples *data;
    stack_gradient gradient;
} objective_task;

typedef struct {
    walker walk;
    desk desk;
    real *rows; /* of the input */
} objective_worker;

/* How the work is cut up, and what the sums are divided by. */
typedef struct {
    int64_t n_blocks;
    int n_turns;
    double divisor;
    int bfloat16;
} objective_sizes;

static void open_objective(objective_task *t, const natcore_stack *stack,
                           const natcore_samples *data, objective_sizes sizes, real *gradient) {
    const int n_turns = gradient ? sizes.n_turns : 1;
    const int paired = use_pairs(sizes.bfloat16);
    t->stack = stack;
    t->data = data;
    open_ledger(&t->gradient.books, sizes.n_blocks, n_turns, 1 / sizes.divisor, paired);
    open_gradient(&t->gradient, stack, gradient);
}

static void plan_objective(const objective_task *t, objective_worker *w, walk_needs needs,
                           arena *memory) {
    needs.terms = 1;
    needs.paired = t->gradient.books.paired;
    needs.gradient = &t->gradient;
    plan_walker(&w->walk, t->stack, needs, memory);
    plan_desk(&w->desk, &t->gradient.books, memory);
    w->rows = take_rows(memory, inputs_of(t->stack));
}

static void prepare_objective(const void *task, void *worker) {
    (void)task;
    prepare_walker(&((objective_worker *)worker)->walk);
}

/* Begin an item, in a job whose blocks are those of the data, and read its rows. */
static piece begin_data(const objective_task *t, objective_worker *w, int64_t item) {
    begin_piece(&w->desk, item);
    const piece part = piece_of(t->data->n, w->desk.first, t->gradient.books.piece_size);
    read_rows(t->data, part, inputs_of(t->stack), w->rows);
    return part;
}

static void find_log_p(walker *walk, piece part, const real *rows) {
    take_up_rows(walk, part, rows);
    walk_forward(walk);
    sum_terms(walk);
}

INLINE void tally(objective_worker *w, int which, int lane, vec amount) {
    AT(LINE(w->desk.lines, which) + lane) += amount;
}
