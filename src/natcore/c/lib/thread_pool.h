/* Each calling thread has a pool of others to share its work. */
#pragma once

enum { NATCORE_MAX_SHARES = 1024 };

typedef void share_function(void *context, int share);

/* Run shares 0 to n_shares - 1, each once and on any thread, and return when all are done. */
void natcore_run_shares(share_function *function, void *context, int n_shares);

/* Whether this is a forked child, which has no pool. */
int natcore_is_forked(void);
