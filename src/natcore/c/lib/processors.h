/* How many processors this process can keep busy. */
#pragma once

/* The processor time that the control groups under `root` allow, in processors, rounded up; or 0
 * if there is no limit. `root` is "" outside the tests. */
int natcore_processor_quota(const char *root);

/* OpenMP's number of threads if the user chose it, and otherwise as many as can run at once. */
int natcore_usable_threads(void);
