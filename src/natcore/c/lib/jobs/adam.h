#pragma once
#include "../parallel.h"
#include "../vector/simd.h"
#include "natcore.h"

#define ADAM_ITEM 16384

typedef struct {
    const natcore_adam_options *options;
    int64_t n;
    const real *gradient;
    real *first_moment, *second_moment, *parameters;
} adam_task;

static void adam_work(const void *task, void *worker, int64_t item) {
    (void)worker;
    const adam_task *t = task;
    const natcore_adam_options *o = t->options;
    const real beta1 = o->beta1, beta2 = o->beta2, epsilon = o->epsilon, lower = o->lower;
    const real step_size = o->step_size / (1 - pow(o->beta1, o->step));
    const real unbias = 1 / (1 - pow(o->beta2, o->step));
    const real *g = t->gradient;
    real *m = t->first_moment, *v = t->second_moment, *p = t->parameters;
    for (int64_t i = item * ADAM_ITEM, end = MIN(i + ADAM_ITEM, t->n); i < end; i++) {
        real mean = beta1 * m[i] + (1 - beta1) * g[i],
             power = beta2 * v[i] + (1 - beta2) * g[i] * g[i];
        real moved = p[i] - step_size * mean / (BY_TYPE(sqrtf, sqrt)(power * unbias) + epsilon);
        m[i] = mean, v[i] = power, p[i] = moved < lower ? lower : moved;
    }
}

static int run_adam(natcore_dtype dtype, const natcore_adam_options *options, int64_t n,
                    const void *gradient, void *first_moment, void *second_moment, void *parameters,
                    int n_threads) {
    (void)dtype;
    static const job steps = {.work = adam_work};
    adam_task task = {options, n, gradient, first_moment, second_moment, parameters};
    return natcore_run(&steps, &task, round_up(n, ADAM_ITEM) / ADAM_ITEM, n_threads);
}
