/* The one parallel driver. A job is split into items, and each thread has a worker: its scratch. */
#pragma once
#include <stddef.h>
#include <stdint.h>

typedef struct {
    char *base; /* NULL while measuring */
    size_t used;
} arena;

static inline void *take_bytes(arena *memory, size_t size) {
    void *start = memory->base ? memory->base + memory->used : NULL;
    memory->used += (size + 63) & ~(size_t)63;
    return start;
}
#define TAKE(memory, type, count) ((type *)take_bytes(memory, sizeof(type) * (size_t)(count)))

typedef struct {
    size_t worker_size;
    /* Runs twice, first to measure, so it must not touch what it takes. */
    void (*plan)(const void *task, void *worker, arena *memory);
    void (*prepare)(const void *task, void *worker);
    void (*work)(const void *task, void *worker, int64_t item);
    void (*finish)(const void *task, void *worker);
    /* Each thread adds up its share of all workers' sums. Jobs that have this step get their items
     * in a fixed order, which makes the sums repeatable. Only `work` is required. */
    void (*merge)(const void *task, void *const *workers, int n_workers, int rank);
} job;

int natcore_run(const job *steps, const void *task, int64_t n_items, int n_threads);
