#include "parallel.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#ifdef _OPENMP
#include <omp.h>
#endif
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "natcore.h"

enum { MAX_THREADS = 1024, MAX_WORKER_BYTES = 2048 };

/* Scratch outlives a call, since faulting in fresh pages costs as much as a training step. Under
 * AddressSanitizer none is kept, so that its bounds are those of the call. */
#ifdef __SANITIZE_ADDRESS__
#define MAX_KEPT_BYTES 1
#else
#define MAX_KEPT_BYTES (64 << 20)
#endif

static pthread_key_t scratch_key;
static _Thread_local size_t scratch_size;
static int forked;

static void note_fork(void) { forked = 1; }

__attribute__((constructor)) static void set_up(void) {
    pthread_key_create(&scratch_key, free);
    /* libgomp hangs in a forked child's first parallel region. */
    pthread_atfork(NULL, NULL, note_fork);
}

static void drop_scratch(void) {
    free(pthread_getspecific(scratch_key));
    pthread_setspecific(scratch_key, NULL);
    scratch_size = 0;
}

static char *scratch(size_t size) {
    if (size > scratch_size) {
        void *fresh;
        drop_scratch();
        if (posix_memalign(&fresh, 64, size)) return NULL;
        pthread_setspecific(scratch_key, fresh);
        scratch_size = size;
    }
    return pthread_getspecific(scratch_key);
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
    size_t bytes;
    atomic_llong next_item;
    atomic_int failed;
    void **workers;
} team;

/* A lone worker may be inside its caller's own parallel region, whose barrier is not ours. */
static void wait_for_team(int size) {
    if (size > 1) {
#ifdef _OPENMP
#pragma omp barrier
#endif
    }
}

static void run_member(team *t, int rank, int size) {
    const job *steps = t->steps;
    unsigned mode = enter_float_mode();
    arena memory = {scratch(t->bytes), 0};
    if (memory.base) {
        void *worker = t->workers[rank] = take_bytes(&memory, steps->worker_size);
        memset(worker, 0, steps->worker_size);
        if (steps->plan) steps->plan(t->task, worker, &memory);
        if (steps->prepare) steps->prepare(t->task, worker);
        for (int64_t item = rank; item < t->n_items;
             item = size + (steps->merge ? item : atomic_fetch_add(&t->next_item, 1)))
            steps->work(t->task, worker, item);
        if (steps->finish) steps->finish(t->task, worker);
    } else {
        t->failed = 1;
    }
    if (steps->merge) {
        wait_for_team(size);
        if (!t->failed) steps->merge(t->task, t->workers, size, rank);
    }
    if (t->bytes > MAX_KEPT_BYTES) {
        wait_for_team(size);
        drop_scratch();
    }
    leave_float_mode(mode);
}

int natcore_run(const job *steps, const void *task, int64_t n_items, int n_threads) {
    if (n_items < 1) return NATCORE_OK;
    _Alignas(64) char trial_worker[MAX_WORKER_BYTES] = {0};
    if (steps->worker_size > sizeof trial_worker) return NATCORE_INVALID;
    arena measure = {NULL, 0};
    take_bytes(&measure, steps->worker_size + 1);
    if (steps->plan) steps->plan(task, trial_worker, &measure);

    if (n_threads < 1 || forked) n_threads = natcore_default_threads();
    if (n_threads > MAX_THREADS) n_threads = MAX_THREADS;
    if (n_threads > n_items) n_threads = (int)n_items;
    void *workers[MAX_THREADS];
    team t = {steps, task, n_items, measure.used, 0, 0, workers};
#ifdef _OPENMP
    if (n_threads > 1) {
#pragma omp parallel num_threads(n_threads)
        run_member(&t, omp_get_thread_num(), omp_get_num_threads());
    } else
#endif
        run_member(&t, 0, 1);
    return t.failed ? NATCORE_NO_MEMORY : NATCORE_OK;
}

#ifdef _OPENMP
int natcore_has_openmp(void) { return 1; }
int natcore_default_threads(void) { return forked ? 1 : omp_get_max_threads(); }
#else
int natcore_has_openmp(void) { return 0; }
int natcore_default_threads(void) { return 1; }
#endif
