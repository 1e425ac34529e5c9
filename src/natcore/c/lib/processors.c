/* How many processors this process can keep busy. */
#define _GNU_SOURCE /* for sched_getaffinity */
#include <stdlib.h>

#include "natcore.h"
#include "thread_pool.h"

static int quota;

void natcore_limit_default_threads(int n_processors) { quota = n_processors; }

/* Zero stands for no limit. */
static int tighter(int a, int b) { return a > 0 && (b <= 0 || a < b) ? a : b; }

#ifdef _OPENMP

#include <omp.h>

static int threads_at_load; /* OpenMP's own choice, or 0 if it was the user's */

__attribute__((constructor)) static void note_threads_at_load(void) {
    int count = omp_get_max_threads();
    if (!getenv("OMP_NUM_THREADS") && count >= omp_get_num_procs()) threads_at_load = count;
}

static int processors_in_places(void) {
    if (omp_get_proc_bind() == omp_proc_bind_false) return 0;
    const int all_in_the_first = 2; /* omp_proc_bind_master, which newer versions call primary */
    int n_places = (int)omp_get_proc_bind() == all_in_the_first ? 1 : omp_get_num_places();
    int count = 0;
    for (int place = 0; place < n_places; place++) count += omp_get_place_num_procs(place);
    return count;
}

int natcore_default_threads(void) {
    if (natcore_is_forked() || omp_get_active_level() >= omp_get_max_active_levels()) return 1;
    int count = omp_get_max_threads();
    if (count == threads_at_load) {
        count = tighter(count, quota);
        count = tighter(count, processors_in_places());
        count = tighter(count, omp_get_num_procs()); /* the affinity mask, as it is now */
    }
    return tighter(count, omp_get_thread_limit());
}

int natcore_has_openmp(void) { return 1; }

#else

#ifdef _WIN32
#include <pthread.h>
static int count_processors(void) { return pthread_num_processors_np(); }
#elif defined(__linux__)
#include <sched.h>
static int count_processors(void) {
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 0;
}
#else
#include <unistd.h>
static int count_processors(void) { return (int)sysconf(_SC_NPROCESSORS_ONLN); }
#endif

static int requested;

__attribute__((constructor)) static void note_threads_at_load(void) {
    const char *setting = getenv("OMP_NUM_THREADS");
    requested = setting ? atoi(setting) : 0;
}

int natcore_default_threads(void) {
    if (natcore_is_forked()) return 1;
    if (requested > 0) return requested;
    int count = tighter(count_processors(), quota);
    return count > 0 ? count : 1;
}

int natcore_has_openmp(void) { return 0; }

#endif
