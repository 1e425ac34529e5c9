/* Denoising score matching. With the miss, score less target, held fixed, the loss's gradient is
 * that of miss . score, which one tangent walk gives. */
#pragma once
#include "../block/jitter.h"
#include "../stack/objective.h"

enum { TURNS_A_TANGENT = 2 };

typedef struct {
    objective_task base;
    const natcore_jitter *jitter;
} denoising_task;

typedef struct {
    objective_worker base;
    real *copy_rows, *target_rows;
} denoising_worker;

static void denoising_plan(const void *task, void *worker, arena *memory) {
    const objective_task *t = task;
    denoising_worker *w = worker;
    plan_objective(t, &w->base, (walk_needs){.score = 1, .tangents = 1}, memory);
    w->copy_rows = take_rows(memory, inputs_of(t->stack));
    w->target_rows = take_rows(memory, inputs_of(t->stack));
}

/* Tally the loss. The input's tangent arrives as the target, and leaves as the weighted miss. */
static void find_miss(objective_worker *w, const copy_notes *notes) {
    const junction in = *bottom(&w->walk);
    const int n = w->walk.layers[0].n_inputs;
    EACH_VECTOR (l, w->walk.width) {
        const vec weight = AT(notes->weight + l);
        const vec outwards = inner_products(in.value, in.pull, n, l);
        const vec radial_share = outwards * AT(notes->inverse_square + l);
        vec squares = AT(notes->hidden_squares + l) - radial_share * outwards;
        for (ptrdiff_t i = l; i < (ptrdiff_t)n * BLOCK; i += BLOCK) {
            const vec miss = AT(in.pull + i) - AT(in.tangent + i);
            squares += miss * miss;
            AT(in.tangent + i) = weight * (miss - radial_share * AT(in.value + i));
        }
        tally(w, 0, l, weight * squares / 2);
    }
}

static void denoising_work(const void *task, void *worker, int64_t item) {
    const objective_task *t = task;
    const natcore_jitter *jitter = ((const denoising_task *)task)->jitter;
    const denoising_worker *own = worker;
    objective_worker *w = worker;
    const int n = inputs_of(t->stack);
    const piece part = begin_data(t, w, item);
    for (int draw = 0; draw < jitter->n_draws; draw++) {
        copy_notes notes;
        jitter_rows(jitter, part, draw, n, w->rows, own->copy_rows, own->target_rows, &notes);
        take_up_rows(&w->walk, part, own->copy_rows);
        find_score(&w->walk);
        rows_to_panel(own->target_rows, n, part.width, bottom(&w->walk)->tangent);
        find_miss(w, &notes);
        learn_along_tangent(&w->walk, &w->desk);
    }
    end_piece(&w->desk);
}

static int run_denoising(const natcore_stack *stack, const natcore_samples *data,
                         const natcore_jitter *jitter, double *loss, void *gradient,
                         int n_threads) {
    static const summing_job steps = {.pieces = {.worker_size = sizeof(denoising_worker),
                                                 .plan = denoising_plan,
                                                 .prepare = prepare_objective,
                                                 .work = denoising_work}};
    const objective_sizes sizes = {.n_blocks = count_blocks(data->n),
                                   .n_turns = TURNS_A_TANGENT * jitter->n_draws,
                                   .divisor = (double)data->n * jitter->n_draws,
                                   .bfloat16 = jitter->bfloat16};
    denoising_task task;
    double tallies[N_TALLIES] = {0};
    task.jitter = jitter;
    open_objective(&task.base, stack, data, sizes, gradient);
    const int status =
        sum_over_samples(&steps, &task, &task.base.gradient.books, tallies, n_threads);
    *loss = tallies[0] / sizes.divisor;
    return status;
}
