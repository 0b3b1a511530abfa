/* The number of threads that `threads = 0` stands for. */
#ifndef TENON_CONFIG_PROCESSORS_H
#define TENON_CONFIG_PROCESSORS_H

#include <sched.h>
#include <stdint.h>

/* Counts the processors in `affinity` that are not little cores, up to the cgroups' CPU quota. At least 1.
 * /proc and /sys are looked for under `root`, which is "" except in tests. A missing file sets no limit. */
uint32_t processors_usable(const char *root, const cpu_set_t *affinity);

#endif
