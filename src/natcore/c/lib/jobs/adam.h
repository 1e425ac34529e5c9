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
    const real beta1 = o->beta1;
    const real beta2 = o->beta2;
    const real epsilon = o->epsilon;
    const real lower = o->lower;
    const real step_size = o->step_size / (1 - pow(o->beta1, o->step));
    const real unbias = 1 / (1 - pow(o->beta2, o->step));
    const real *gradient = t->gradient;
    real *means = t->first_moment;
    real *powers = t->second_moment;
    real *parameters = t->parameters;
    const int64_t end = MIN((item + 1) * ADAM_ITEM, t->n);
    for (int64_t i = item * ADAM_ITEM; i < end; i++) {
        real mean = beta1 * means[i] + (1 - beta1) * gradient[i];
        real power = beta2 * powers[i] + (1 - beta2) * gradient[i] * gradient[i];
        real spread = BY_TYPE(sqrtf, sqrt)(power * unbias) + epsilon;
        real moved = parameters[i] - step_size * mean / spread;
        means[i] = mean;
        powers[i] = power;
        parameters[i] = moved < lower ? lower : moved;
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
