/* Prints the default number of threads, and how many of four shares ran at the same time. */
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "natcore.h"
#include "thread_pool.h"

enum { N_SHARES = 4, PATIENCE_MILLISECONDS = 5000 };

static atomic_int n_begun, n_met;

static void do_nothing(void *context, int share) {}

static void wait_for_the_others(void *context, int share) {
    n_begun++;
    for (int i = 0; i < PATIENCE_MILLISECONDS && n_begun < N_SHARES; i++) usleep(1000);
    if (n_begun == N_SHARES) n_met++;
}

int main(void) {
    natcore_limit_default_threads(1);
    natcore_run_shares(do_nothing, NULL, 2); /* so that this pool must stop for a larger one */
    natcore_run_shares(wait_for_the_others, NULL, N_SHARES);
    printf("%d %d\n", natcore_default_threads(), n_met);
    return 0;
}
