/* OpenMP starts and places the helpers, but they stay in one parallel region and wait in our way.
 *
 * At the end of a region, OpenMP waits for every thread, and spins for milliseconds while it does.
 * On a busy machine that takes the processor from the very thread that it waits for, and a library
 * cannot change it. Here a waiting thread gives way to any other, soon sleeps, and is not waited
 * for unless it has begun: the caller runs the shares that no helper has taken.
 *
 * The region belongs to a thread of its own, the host. A new thread also gets a new team, so it
 * does not matter if the process was forked from one that had used OpenMP. */
#include "crew.h"

#include <pthread.h>

#include "aligned.h"

static int forked;

#ifndef _WIN32
static void note_fork(void) { forked = 1; }

__attribute__((constructor)) static void watch_for_forks(void) {
    pthread_atfork(NULL, NULL, note_fork);
}
#endif

int natcore_is_forked(void) { return forked; }

static void run_alone(share_function *function, void *context, int n_shares) {
    for (int share = 0; share < n_shares; share++) function(context, share);
}

#ifdef _OPENMP

#include <omp.h>
#include <sched.h>
#include <stdatomic.h>
#include <time.h>

/* Waking a sleeper takes tens of microseconds, so stay up between the kernels of a training step.
 */
enum { WAKEFUL_NANOSECONDS = 400000 };

/* A number that one thread waits on. Each has a cache line of its own. */
typedef struct {
    _Alignas(64) atomic_int value;
    atomic_int has_sleeper;
    pthread_mutex_t lock;
    pthread_cond_t changed;
} flag;

enum { IDLE, OFFERED, DISMISSED };

typedef struct {
    flag offers[NATCORE_MAX_SHARES]; /* by helper; the host's is the first */
    flag n_unfinished;
    int size;
    pthread_t host;
    share_function *function;
    void *context;
} crew;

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
    long long bedtime = nanoseconds() + WAKEFUL_NANOSECONDS;
    while ((f->value == 0) != is_zero) {
        if (nanoseconds() < bedtime) {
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
static void try_share(crew *c, int share) {
    int expected = OFFERED;
    if (!atomic_compare_exchange_strong(&c->offers[share].value, &expected, IDLE)) return;
    c->function(c->context, share);
    if (--c->n_unfinished.value == 0) wake(&c->n_unfinished);
}

/* The host stands in the caller's place, and is offered nothing. */
static void help(crew *c, int share) {
    while (c->offers[share].value != DISMISSED) {
        wait_until(&c->offers[share], 0);
        try_share(c, share);
    }
}

static void *host(void *argument) {
    crew *c = argument;
#pragma omp parallel num_threads(c->size)
    help(c, omp_get_thread_num());
    return NULL;
}

static void release(crew *c) {
    for (int i = 0; i < c->size; i++) tear_down_flag(&c->offers[i]);
    tear_down_flag(&c->n_unfinished);
    free_aligned(c);
}

static void dismiss(void *argument) {
    crew *c = argument;
    if (!c || forked) return; /* a child has only the memory of its parent's threads */
    for (int i = 0; i < c->size; i++) {
        c->offers[i].value = DISMISSED;
        wake(&c->offers[i]);
    }
    pthread_join(c->host, NULL);
    release(c);
}

static crew *hire(int size) {
    crew *c = allocate_aligned(_Alignof(crew), sizeof(crew));
    if (!c) return NULL;
    c->size = size;
    for (int i = 0; i < size; i++) set_up_flag(&c->offers[i]);
    set_up_flag(&c->n_unfinished);
    if (pthread_create(&c->host, NULL, host, c) == 0) return c;
    release(c);
    return NULL;
}

static pthread_key_t crew_key;

__attribute__((constructor)) static void dismiss_crews_with_their_callers(void) {
    pthread_key_create(&crew_key, dismiss);
}

/* The calling thread's crew, or NULL if the system gives no more threads. */
static crew *crew_of_at_least(int size) {
    crew *c = pthread_getspecific(crew_key);
    if (!c || c->size < size) {
        dismiss(c);
        c = hire(size);
        pthread_setspecific(crew_key, c);
    }
    return c;
}

void natcore_run_shares(share_function *function, void *context, int n_shares) {
    /* Inside the caller's own parallel region, the processors are taken. */
    int is_nested = omp_get_active_level() >= omp_get_max_active_levels();
    crew *c = n_shares > 1 && !forked && !is_nested ? crew_of_at_least(n_shares) : NULL;
    if (!c) {
        run_alone(function, context, n_shares);
        return;
    }
    c->function = function;
    c->context = context;
    c->n_unfinished.value = n_shares - 1;
    for (int share = 1; share < n_shares; share++) {
        c->offers[share].value = OFFERED;
        wake(&c->offers[share]);
    }
    function(context, 0);
    for (int share = n_shares - 1; share > 0; share--) try_share(c, share);
    wait_until(&c->n_unfinished, 1);
}

#else

void natcore_run_shares(share_function *function, void *context, int n_shares) {
    run_alone(function, context, n_shares);
}

#endif
