#include "parallel.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#ifdef __linux__
#include <sys/mman.h>
#endif
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "aligned.h"
#include "natcore.h"
#include "thread_pool.h"

enum { MAX_WORKER_BYTES = 16384, SHARED = NATCORE_MAX_SHARES };

/* Scratch outlives a call, since faulting in fresh pages costs as much as a training step. Under
 * AddressSanitizer none is kept, so that its bounds are those of the call. */
#if defined(__SANITIZE_ADDRESS__) || defined(FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION)
#define MAX_KEPT_BYTES 1
#else
#define MAX_KEPT_BYTES (64 << 20)
#endif

/* A calling thread's memory for each of its workers, and last the memory that they share. */
typedef struct {
    char *memory[SHARED + 1];
    size_t bytes[SHARED + 1];
} scratch;

static pthread_key_t scratch_key;

static void drop_scratch(scratch *kept, int share) {
    free_aligned(kept->memory[share]);
    kept->memory[share] = NULL;
    kept->bytes[share] = 0;
}

static void drop_all_scratch(void *kept) {
    for (int share = 0; share <= SHARED; share++) drop_scratch(kept, share);
    free(kept);
}

__attribute__((constructor)) static void set_up(void) {
    pthread_key_create(&scratch_key, drop_all_scratch);
}

/* As NumPy does, ask Linux for huge pages, which take far less time to fault in. */
static void *allocate_scratch(size_t bytes) {
#ifdef MADV_HUGEPAGE
    enum { HUGE_PAGE = 2 << 20 };
    if (bytes >= 2 * HUGE_PAGE) {
        void *memory = allocate_aligned(HUGE_PAGE, bytes);
        if (memory) madvise(memory, bytes, MADV_HUGEPAGE);
        return memory;
    }
#endif
    return allocate_aligned(CACHE_LINE, bytes);
}

/* At least `bytes` for each share from `first` to before `end`, or NULL. */
static scratch *scratch_for(int first, int end, size_t bytes) {
    scratch *kept = pthread_getspecific(scratch_key);
    if (!kept) {
        kept = calloc(1, sizeof(scratch));
        if (!kept) return NULL;
        pthread_setspecific(scratch_key, kept);
    }
    for (int share = first; share < end; share++) {
        if (kept->bytes[share] >= bytes) continue;
        drop_scratch(kept, share);
        void *fresh = allocate_scratch(bytes);
        if (!fresh) {
            while (share-- > first) drop_scratch(kept, share);
            return NULL;
        }
        kept->memory[share] = fresh;
        kept->bytes[share] = bytes;
    }
    return kept;
}

char *natcore_borrow_shared(size_t bytes) {
    scratch *kept = scratch_for(SHARED, SHARED + 1, bytes);
    return kept ? kept->memory[SHARED] : NULL;
}

void natcore_return_shared(void) {
    scratch *kept = pthread_getspecific(scratch_key);
    if (kept && kept->bytes[SHARED] > MAX_KEPT_BYTES) drop_scratch(kept, SHARED);
}

#if defined(__x86_64__)
enum { SUBNORMALS_ARE_ZERO = 0x40 };
enum { WORKING_MODE = _MM_MASK_MASK | _MM_FLUSH_ZERO_ON | SUBNORMALS_ARE_ZERO };
static unsigned get_float_mode(void) { return _mm_getcsr(); }
static void set_float_mode(unsigned mode) { _mm_setcsr(mode); }
#elif defined(__aarch64__)
enum { WORKING_MODE = 1 << 24 }; /* flush to zero */
static unsigned get_float_mode(void) {
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}
static void set_float_mode(unsigned mode) {
    __asm__ volatile("msr fpcr, %0" : : "r"((uint64_t)mode));
}
#else
enum { WORKING_MODE };
static unsigned get_float_mode(void) { return WORKING_MODE; }
static void set_float_mode(unsigned mode) { (void)mode; }
#endif

unsigned natcore_enter_float_mode(void) {
    const unsigned saved = get_float_mode();
    set_float_mode(WORKING_MODE);
    return saved;
}

void natcore_leave_float_mode(unsigned saved) { set_float_mode(saved); }

typedef struct {
    const job *steps;
    const void *task;
    int64_t n_items;
    scratch *kept;
    atomic_llong next_item;
} running_job;

static void work_share(void *context, int share) {
    running_job *t = context;
    const job *steps = t->steps;
    int64_t item = t->next_item++;
    if (item >= t->n_items) return;
    unsigned mode = natcore_enter_float_mode();
    arena memory = {.base = t->kept->memory[share]};
    void *worker = take_bytes(&memory, steps->worker_size);
    memset(worker, 0, steps->worker_size);
    if (steps->plan) steps->plan(t->task, worker, &memory);
    if (steps->prepare) steps->prepare(t->task, worker);
    for (; item < t->n_items; item = t->next_item++) steps->work(t->task, worker, item);
    natcore_leave_float_mode(mode);
}

int natcore_count_workers(int n_threads) {
    if (n_threads < 1 || natcore_is_forked()) n_threads = natcore_default_threads();
    return n_threads < NATCORE_MAX_SHARES ? n_threads : NATCORE_MAX_SHARES;
}

int natcore_run(const job *steps, const void *task, int64_t n_items, int n_threads) {
    if (n_items < 1) return NATCORE_OK;
    _Alignas(CACHE_LINE) char trial_worker[MAX_WORKER_BYTES];
    _Alignas(CACHE_LINE) char trial_state[MAX_STATE_BYTES];
    if (steps->worker_size > sizeof trial_worker) return NATCORE_INVALID;
    memset(trial_worker, 0, steps->worker_size);
    arena measure = {.trial_state = trial_state};
    take_bytes(&measure, steps->worker_size + 1);
    if (steps->plan) steps->plan(task, trial_worker, &measure);

    int n_workers = natcore_count_workers(n_threads);
    if (n_workers > n_items) n_workers = (int)n_items;
    scratch *kept = scratch_for(0, n_workers, measure.used);
    if (!kept) return NATCORE_NO_MEMORY;

    running_job t = {.steps = steps, .task = task, .n_items = n_items, .kept = kept};
    natcore_run_shares(work_share, &t, n_workers);
    if (measure.used > MAX_KEPT_BYTES)
        for (int share = 0; share < n_workers; share++) drop_scratch(kept, share);
    return NATCORE_OK;
}
