#pragma once
#include "../block/panel.h"
#include "../vector/random.h"

typedef struct {
    const natcore_noise *noise;
    int64_t n;
    int n_inputs;
    real *out;
} noise_task;

static void noise_plan(const void *task, void *worker, arena *memory) {
    *(real **)worker = TAKE(memory, real, row_stride(((const noise_task *)task)->n_inputs));
}

static void noise_work(const void *task, void *worker, int64_t block) {
    const noise_task *t = task;
    real *row = *(real **)worker;
    for (int64_t i = block * BLOCK; i < MIN((block + 1) * BLOCK, t->n); i++) {
        draw_sample(t->noise, i, t->n_inputs, row);
        memcpy(t->out + i * t->n_inputs, row, t->n_inputs * sizeof(real));
    }
}

static int run_draw_noise(natcore_dtype dtype, const natcore_noise *noise, int64_t n, int n_inputs,
                          void *out, int n_threads) {
    (void)dtype;
    static const job steps = {
        .worker_size = sizeof(real *), .plan = noise_plan, .work = noise_work};
    const noise_task task = {.noise = noise, .n = n, .n_inputs = n_inputs, .out = out};
    return natcore_run(&steps, &task, count_blocks(n), n_threads);
}
