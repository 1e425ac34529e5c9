/* A pool of threads that OpenMP starts and places, but that stay in one parallel region.
 *
 * Plain OpenMP is slow when the machine is shared, as by two fits at once. At the end of a region
 * it waits for every thread, and spins for milliseconds while it does. That takes the processor
 * from the very thread that it waits for, and a library cannot change it: OMP_WAIT_POLICY is read
 * once, when OpenMP loads. Here a waiting thread yields to any other, soon sleeps, and is not
 * waited for unless it has begun: the caller runs the shares that no thread of the pool has taken.
 * `make bench-neighbors` measures this, and docs/explanation/speed.md has the result.
 *
 * The region belongs to a thread of its own, the owner. A new thread also gets a new OpenMP team,
 * so it does not matter if the process was forked from one that had used OpenMP. In a build
 * without OpenMP, the owner starts the threads itself, and the system places them. */
#include "thread_pool.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <time.h>

#ifdef _OPENMP
#include <omp.h>
#endif

#include "aligned.h"

static int forked;

#ifndef _WIN32
static void note_fork(void) { forked = 1; }

__attribute__((constructor)) static void watch_for_forks(void) {
    pthread_atfork(NULL, NULL, note_fork);
}
#endif

int natcore_is_forked(void) { return forked; }

/* Waking takes tens of microseconds, so stay awake between the kernels of a training step. */
enum { SPIN_NANOSECONDS = 400000 };

/* A number that one thread waits on. Each has a cache line of its own. */
typedef struct {
    _Alignas(64) atomic_int value;
    atomic_int has_sleeper;
    pthread_mutex_t lock;
    pthread_cond_t changed;
} flag;

enum { IDLE, PENDING, STOPPED };

typedef struct {
    flag states[NATCORE_MAX_SHARES]; /* by thread; the owner's is the first */
    flag n_unfinished;
    int size;
    pthread_t owner;
    share_function *function;
    void *context;
} thread_pool;

static void set_up_flag(flag *f) {
    atomic_init(&f->value, 0);
    atomic_init(&f->has_sleeper, 0);
    pthread_mutex_init(&f->lock, NULL);
    pthread_cond_init(&f->changed, NULL);
}

static void tear_down_flag(flag *f) {
    pthread_mutex_destroy(&f->lock);
    pthread_cond_destroy(&f->changed);
}

static void wake(flag *f) {
    if (!f->has_sleeper) return;
    pthread_mutex_lock(&f->lock);
    pthread_mutex_unlock(&f->lock); /* the sleeper is now either waiting, or has yet to look */
    pthread_cond_signal(&f->changed);
}

static long long nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/* Wait until the flag is zero, or until it is not. */
static void wait_until(flag *f, int is_zero) {
    long long deadline = nanoseconds() + SPIN_NANOSECONDS;
    while ((f->value == 0) != is_zero) {
        if (nanoseconds() < deadline) {
            sched_yield();
            continue;
        }
        pthread_mutex_lock(&f->lock);
        f->has_sleeper = 1;
        if ((f->value == 0) != is_zero) pthread_cond_wait(&f->changed, &f->lock);
        f->has_sleeper = 0;
        pthread_mutex_unlock(&f->lock);
    }
}

/* Run a share, unless another thread has taken it. */
static void try_share(thread_pool *pool, int share) {
    int expected = PENDING;
    if (!atomic_compare_exchange_strong(&pool->states[share].value, &expected, IDLE)) return;
    pool->function(pool->context, share);
    if (--pool->n_unfinished.value == 0) wake(&pool->n_unfinished);
}

/* The owner has the caller's number, so none of its shares is ever pending. */
static void wait_for_shares(thread_pool *pool, int share) {
    while (pool->states[share].value != STOPPED) {
        wait_until(&pool->states[share], 0);
        try_share(pool, share);
    }
}

#ifdef _OPENMP

static void *run_threads(void *argument) {
    thread_pool *pool = argument;
#pragma omp parallel num_threads(pool->size)
    wait_for_shares(pool, omp_get_thread_num());
    return NULL;
}

/* Inside the caller's own parallel region, the processors are taken. */
static int is_nested(void) { return omp_get_active_level() >= omp_get_max_active_levels(); }

#else

enum { STACK_BYTES = 8 << 20 }; /* as on Linux; macOS would give half a megabyte */

typedef struct {
    thread_pool *pool;
    int share;
    pthread_t thread;
} worker;

static void *run_worker(void *argument) {
    const worker *own = argument;
    wait_for_shares(own->pool, own->share);
    return NULL;
}

/* If the system refuses a thread, the caller runs that thread's shares. */
static void *run_threads(void *argument) {
    thread_pool *pool = argument;
    worker workers[NATCORE_MAX_SHARES];
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    int share = 1;
    for (; share < pool->size; share++) {
        worker *next = &workers[share];
        *next = (worker){.pool = pool, .share = share};
        if (pthread_create(&next->thread, &attributes, run_worker, next) != 0) break;
    }
    pthread_attr_destroy(&attributes);
    for (int started = 1; started < share; started++) pthread_join(workers[started].thread, NULL);
    return NULL;
}

static int is_nested(void) { return 0; }

#endif

static void free_pool(thread_pool *pool) {
    for (int i = 0; i < pool->size; i++) tear_down_flag(&pool->states[i]);
    tear_down_flag(&pool->n_unfinished);
    free_aligned(pool);
}

static void stop_pool(void *argument) {
    thread_pool *pool = argument;
    if (!pool || forked) return; /* a child has only the memory of its parent's threads */
    for (int i = 0; i < pool->size; i++) {
        pool->states[i].value = STOPPED;
        wake(&pool->states[i]);
    }
    pthread_join(pool->owner, NULL);
    free_pool(pool);
}

static thread_pool *create_pool(int size) {
    thread_pool *pool = allocate_aligned(_Alignof(thread_pool), sizeof(thread_pool));
    if (!pool) return NULL;
    pool->size = size;
    for (int i = 0; i < size; i++) set_up_flag(&pool->states[i]);
    set_up_flag(&pool->n_unfinished);
    if (pthread_create(&pool->owner, NULL, run_threads, pool) == 0) return pool;
    free_pool(pool);
    return NULL;
}

static pthread_key_t pool_key;

__attribute__((constructor)) static void stop_pools_with_their_callers(void) {
    pthread_key_create(&pool_key, stop_pool);
}

/* The calling thread's pool, or NULL if the system gives no more threads. */
static thread_pool *pool_of_at_least(int size) {
    thread_pool *pool = pthread_getspecific(pool_key);
    if (!pool || pool->size < size) {
        stop_pool(pool);
        pool = create_pool(size);
        pthread_setspecific(pool_key, pool);
    }
    return pool;
}

void natcore_run_shares(share_function *function, void *context, int n_shares) {
    int is_shared = n_shares > 1 && !forked && !is_nested();
    thread_pool *pool = is_shared ? pool_of_at_least(n_shares) : NULL;
    if (!pool) {
        for (int share = 0; share < n_shares; share++) function(context, share);
        return;
    }
    pool->function = function;
    pool->context = context;
    pool->n_unfinished.value = n_shares - 1;
    for (int share = 1; share < n_shares; share++) {
        pool->states[share].value = PENDING;
        wake(&pool->states[share]);
    }
    function(context, 0);
    for (int share = n_shares - 1; share > 0; share--) try_share(pool, share);
    wait_until(&pool->n_unfinished, 1);
}
