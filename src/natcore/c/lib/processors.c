#include "processors.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef _OPENMP
#include <omp.h>
#endif

enum { PATH_BYTES = 4096 };

/* Zero stands for no limit. */
static int tighter(int a, int b) { return a > 0 && (b <= 0 || a < b) ? a : b; }

/* Read up to two numbers from the start of a file. Those that are not there stay as they are. */
static void read_numbers(const char *folder, const char *name, long long numbers[2]) {
    char path[2 * PATH_BYTES];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "r");
    if (!file) return;
    for (int i = 0; i < 2 && fscanf(file, "%lld", &numbers[i]) == 1; i++) continue;
    fclose(file);
}

static int quota_of_group(const char *folder) {
    long long numbers[3] = {0}; /* the quota and its period, with room for a stray third */
    read_numbers(folder, "cpu.max", numbers);          /* version 2 */
    read_numbers(folder, "cpu.cfs_quota_us", numbers); /* version 1 */
    read_numbers(folder, "cpu.cfs_period_us", numbers + 1);
    long long quota = numbers[0], period = numbers[1];
    return quota > 0 && period > 0 ? (int)((quota + period - 1) / period) : 0;
}

/* Every group above limits it too. In a container, only the topmost of them may be visible. */
static int quota_along(const char *root, const char *controllers, const char *group) {
    char folder[PATH_BYTES];
    int top = snprintf(folder, sizeof folder, "%s/sys/fs/cgroup/%s", root, controllers);
    if (top + strlen(group) >= sizeof folder) return 0;
    strcat(folder, group);
    int quota = quota_of_group(folder);
    for (char *slash; (slash = strrchr(folder + top, '/'));) {
        *slash = '\0';
        quota = tighter(quota, quota_of_group(folder));
    }
    return quota;
}

int natcore_processor_quota(const char *root) {
    char line[PATH_BYTES];
    snprintf(line, sizeof line, "%s/proc/self/cgroup", root);
    FILE *groups = fopen(line, "r");
    if (!groups) return 0;
    int quota = 0;
    while (fgets(line, sizeof line, groups)) { /* number:controllers:group */
        line[strcspn(line, "\n")] = '\0';
        char *controllers = strchr(line, ':');
        char *group = controllers ? strchr(++controllers, ':') : NULL;
        if (!group) continue;
        *group++ = '\0';
        quota = tighter(quota, quota_along(root, controllers, group));
    }
    fclose(groups);
    return quota;
}

#ifdef _OPENMP

static int threads_at_load; /* OpenMP's own choice, or 0 if it was the user's */
static int fixed_limit;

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

static void find_fixed_limit(void) {
    fixed_limit = tighter(natcore_processor_quota(""), processors_in_places());
}

int natcore_usable_threads(void) {
    if (omp_get_active_level() >= omp_get_max_active_levels()) return 1;
    int count = omp_get_max_threads();
    if (count == threads_at_load) {
        static pthread_once_t once = PTHREAD_ONCE_INIT;
        pthread_once(&once, find_fixed_limit);
        count = tighter(count, fixed_limit);
        count = tighter(count, omp_get_num_procs()); /* the affinity mask, as it is now */
    }
    return tighter(count, omp_get_thread_limit());
}

#else
int natcore_usable_threads(void) { return 1; }
#endif
