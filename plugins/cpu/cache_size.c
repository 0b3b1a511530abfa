/* The size of the second-level cache as the kernel has it, since the C library knows it only on x86. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "cpu.h"

/* A core's third cache follows the two of its first level. */
static bool read_attribute(const char *root, int cpu, const char *name, char *text, int capacity)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/sys/devices/system/cpu/cpu%d/cache/index2/%s", root, cpu, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    bool found = fgets(text, capacity, file);
    fclose(file);
    return found;
}

static size_t share_of_cache(const char *root, int cpu, size_t threads)
{
    char size[32], mask[CPU_SETSIZE / 2]; /* such as "512K", and "00000000,000000f0" */
    if (!read_attribute(root, cpu, "size", size, sizeof size))
        return 0;
    size_t cores = 0;
    if (threads > 1 && read_attribute(root, cpu, "shared_cpu_map", mask, sizeof mask))
        for (char *rest = mask; rest;)
            cores += __builtin_popcountl(strtoul(strsep(&rest, ","), NULL, 16));
    return (strtoul(size, NULL, 10) << 10) / cpu_max(cpu_min(cores, threads), 1);
}

size_t cpu_cache_size(const char *root, const cpu_set_t *affinity, size_t threads)
{
    int first = 0, last = CPU_SETSIZE - 1;
    while (first < last && !CPU_ISSET(first, affinity))
        first++;
    while (first < last && !CPU_ISSET(last, affinity))
        last--;
    /* Busy threads are moved to the big cores, which are numbered first or last. */
    return cpu_max(share_of_cache(root, first, threads), share_of_cache(root, last, threads));
}
