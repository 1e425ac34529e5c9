#include "parallel.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "crew.h"
#include "natcore.h"
#include "processors.h"

enum { MAX_WORKER_BYTES = 2048 };

/* Scratch outlives a call, since faulting in fresh pages costs as much as a training step. Under
 * AddressSanitizer none is kept, so that its bounds are those of the call. */
#ifdef __SANITIZE_ADDRESS__
#define MAX_KEPT_BYTES 1
#else
#define MAX_KEPT_BYTES (64 << 20)
#endif

/* A calling thread's memory for each of its workers. */
typedef struct {
    char *memory[NATCORE_MAX_SHARES];
    size_t bytes[NATCORE_MAX_SHARES];
} scratch;

static pthread_key_t scratch_key;

static void drop_scratch(scratch *kept, int share) {
    free(kept->memory[share]);
    kept->memory[share] = NULL;
    kept->bytes[share] = 0;
}

static void drop_all_scratch(void *kept) {
    for (int share = 0; share < NATCORE_MAX_SHARES; share++) drop_scratch(kept, share);
    free(kept);
}

__attribute__((constructor)) static void set_up(void) {
    pthread_key_create(&scratch_key, drop_all_scratch);
}

/* At least `bytes` for each of the first shares, or NULL. */
static scratch *scratch_for(int n_shares, size_t bytes) {
    scratch *kept = pthread_getspecific(scratch_key);
    if (!kept) {
        kept = calloc(1, sizeof(scratch));
        if (!kept) return NULL;
        pthread_setspecific(scratch_key, kept);
    }
    for (int share = 0; share < n_shares; share++) {
        if (kept->bytes[share] >= bytes) continue;
        drop_scratch(kept, share);
        void *fresh;
        if (posix_memalign(&fresh, 64, bytes)) {
            while (share-- > 0) drop_scratch(kept, share);
            return NULL;
        }
        kept->memory[share] = fresh;
        kept->bytes[share] = bytes;
    }
    return kept;
}

/* Round to nearest, trap nothing, and flush subnormals, which are slow on x86. */
static unsigned enter_float_mode(void) {
#ifdef __x86_64__
    unsigned saved = _mm_getcsr();
    _mm_setcsr(0x9fc0);
    return saved;
#else
    return 0;
#endif
}

static void leave_float_mode(unsigned saved) {
#ifdef __x86_64__
    _mm_setcsr(saved);
#else
    (void)saved;
#endif
}

typedef struct {
    const job *steps;
    const void *task;
    int64_t n_items;
    int n_workers;
    scratch *kept;
    void *workers[NATCORE_MAX_SHARES];
    atomic_llong next_item;
} team;

/* Jobs that add up sums deal their items in a fixed order. The others take whichever is next. */
static int64_t item_after(team *t, int64_t item) {
    return t->steps->merge ? item + t->n_workers : t->next_item++;
}

static void work_share(void *context, int rank) {
    team *t = context;
    const job *steps = t->steps;
    int64_t item = item_after(t, rank - t->n_workers);
    if (item >= t->n_items) return;
    unsigned mode = enter_float_mode();
    arena memory = {t->kept->memory[rank], 0};
    void *worker = take_bytes(&memory, steps->worker_size);
    t->workers[rank] = worker;
    memset(worker, 0, steps->worker_size);
    if (steps->plan) steps->plan(t->task, worker, &memory);
    if (steps->prepare) steps->prepare(t->task, worker);
    for (; item < t->n_items; item = item_after(t, item)) steps->work(t->task, worker, item);
    if (steps->finish) steps->finish(t->task, worker);
    leave_float_mode(mode);
}

static void merge_share(void *context, int rank) {
    team *t = context;
    unsigned mode = enter_float_mode();
    t->steps->merge(t->task, t->workers, t->n_workers, rank);
    leave_float_mode(mode);
}

int natcore_run(const job *steps, const void *task, int64_t n_items, int n_threads) {
    if (n_items < 1) return NATCORE_OK;
    _Alignas(64) char trial_worker[MAX_WORKER_BYTES] = {0};
    if (steps->worker_size > sizeof trial_worker) return NATCORE_INVALID;
    arena measure = {NULL, 0};
    take_bytes(&measure, steps->worker_size + 1);
    if (steps->plan) steps->plan(task, trial_worker, &measure);

    int n_workers = n_threads;
    if (n_workers < 1 || natcore_is_forked() || !natcore_has_openmp())
        n_workers = natcore_default_threads();
    if (n_workers > NATCORE_MAX_SHARES) n_workers = NATCORE_MAX_SHARES;
    if (n_workers > n_items) n_workers = (int)n_items;
    scratch *kept = scratch_for(n_workers, measure.used);
    if (!kept) return NATCORE_NO_MEMORY;

    team t = {
        .steps = steps, .task = task, .n_items = n_items, .n_workers = n_workers, .kept = kept};
    natcore_run_shares(work_share, &t, n_workers);
    if (steps->merge) natcore_run_shares(merge_share, &t, n_workers);
    if (measure.used > MAX_KEPT_BYTES)
        for (int share = 0; share < n_workers; share++) drop_scratch(kept, share);
    return NATCORE_OK;
}

int natcore_default_threads(void) { return natcore_is_forked() ? 1 : natcore_usable_threads(); }

#ifdef _OPENMP
int natcore_has_openmp(void) { return 1; }
#else
int natcore_has_openmp(void) { return 0; }
#endif
