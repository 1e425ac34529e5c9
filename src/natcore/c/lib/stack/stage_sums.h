/* The gradient of a convolutional network, a stage at a time. Each stage has sums of its own, and
 * they take turns in the memory that the maps leave. */
#pragma once
#include "convolution.h"

enum { BLOCKS_PER_ROUND = 8 }; /* windows are long, and more of them outgrow the cache */

typedef struct {
    real *gradient; /* of the whole stack */
    arena spare;
} gradient_space;

static real *gradient_of_layer(const natcore_stack *stack, int position, real *gradient) {
    for (int i = 0; i < position; i++) gradient += count_parameters(&stack->layers[i]);
    return gradient;
}

INLINE real *constant_in(const natcore_stack *stack, real *gradient) {
    return gradient_of_layer(stack, stack->n_layers, gradient);
}

/* For a stage that runs at windows or places. */
static void init_stage_sums(stage_task *task, const conv_network *t, const conv_stage *s,
                            executor_needs needs, real *gradient) {
    stack_gradient *own = &task->base.gradient;
    needs.gradient = own;
    init_stage_task(task, t, s, needs);
    const int n_products = needs.tangents ? PRODUCTS_PER_TANGENT : 1;
    const double scale = 1.0 / s->below.value.n_images;
    init_accumulator(&own->acc, count_blocks(s->n_places), n_products, scale, 0);

    /* A copy has only the term of the layer that it stands for, and that comes last. */
    real *after_first = gradient_of_layer(t->stack, s->first + 1, gradient);
    add_stack_sums(own, &task->layers, after_first - count_parameters(&task->layers.layers[0]));
    own->constant_line = add_lines(&own->acc, 1, NULL); /* it would count once for each place */
    if (own->acc.n_matrices) own->acc.most_blocks = MIN(own->acc.most_blocks, BLOCKS_PER_ROUND);
}

static int sum_over_places(stage_task *task, work_function *work, arena spare, int n_threads) {
    const summing_job steps = {.pieces = stage_job(work)};
    stack_gradient *own = &task->base.gradient;
    if (find_first_learned(&task->layers, own) == task->layers.n_layers) return NATCORE_OK;
    plan_accumulator(&own->acc, &spare);
    return run_rounds(&steps, task, &own->acc, n_threads);
}

/* For a stage that works on whole maps. */
static int sum_over_maps(const conv_network *t, const conv_stage *s,
                         const gradient_factors *factors, int n_products, gradient_space space,
                         int n_threads) {
    if (s->method != BY_WINOGRAD) return NATCORE_OK;
    real *result = gradient_of_layer(t->stack, s->first, space.gradient);
    if (s->first < t->stack->n_fixed) {
        clear(result, size_of(t->stack->layers[s->first].arrays[0]));
        return NATCORE_OK;
    }
    winograd_gradient sums = plan_winograd_gradient(&s->winograd, &space.spare);
    int status = NATCORE_OK;
    for (int i = 0; i < n_products && !status; i++)
        status = add_to_winograd_gradient(&sums, factors[i], n_threads);
    const real scale = 1.0 / s->below.value.n_images;
    return status ? status : write_winograd_gradient(&sums, scale, result, n_threads);
}

/* The most bytes that any one stage's sums take, in a network that has been planned. */
static size_t measure_sums(const conv_network *t, executor_needs needs, real *gradient) {
    size_t most = 0;
    for (const conv_stage *s = t->stages; gradient && s <= top_stage(t); s++) {
        arena measure = {0};
        if (s->method == BY_WINOGRAD) plan_winograd_gradient(&s->winograd, &measure);
        if (!works_on_maps(s)) {
            stage_task task;
            init_stage_sums(&task, t, s, needs, gradient);
            plan_accumulator(&task.base.gradient.acc, &measure);
        }
        most = MAX(most, measure.used);
    }
    return most;
}
