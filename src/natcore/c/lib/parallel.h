/* The one parallel driver. A job is split into items, and each thread has a worker: its scratch.
 * Any thread may take any item, so no result may depend on what a worker did before. */
#pragma once
#include <stddef.h>
#include <stdint.h>

enum { CACHE_LINE = 64, MAX_STATE_BYTES = 512 };

typedef struct {
    char *base; /* NULL while measuring */
    size_t used;
    void *trial_state;
} arena;

static inline void *take_bytes(arena *memory, size_t size) {
    void *start = memory->base ? memory->base + memory->used : NULL;
    memory->used += (size + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
    return start;
}
#define TAKE(memory, type, count) ((type *)take_bytes(memory, sizeof(type) * (size_t)(count)))

/* A structure that may be filled in even while measuring, though it then lasts only to the next. */
static inline void *take_state(arena *memory) {
    void *state = take_bytes(memory, MAX_STATE_BYTES);
    return state ? state : memory->trial_state;
}

typedef void work_function(const void *task, void *worker, int64_t item);

/* Only `work` is required. */
typedef struct {
    size_t worker_size;
    /* Runs twice, first to measure, so it must not touch what it takes. */
    void (*plan)(const void *task, void *worker, arena *memory);
    void (*prepare)(const void *task, void *worker);
    work_function *work;
} job;

int natcore_run(const job *steps, const void *task, int64_t n_items, int n_threads);

/* How many threads a job with enough items gets. */
int natcore_count_workers(int n_threads);

/* Memory that lasts from one job to the next, or NULL. A calling thread has one such piece. */
char *natcore_borrow_shared(size_t bytes);
void natcore_return_shared(void);

/* Round to nearest, trap nothing, and flush subnormals, which are slow on x86. Workers run so. */
unsigned natcore_enter_float_mode(void);
void natcore_leave_float_mode(unsigned saved);
