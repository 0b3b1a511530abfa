#include "config/processors.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

/* The first two numbers in a file. Each is 0 if the file lacks it or cannot be read. */
typedef struct numbers {
    long long first, second;
} numbers;

static numbers read_numbers(const char *folder, const char *name)
{
    char path[PATH_MAX];
    numbers found = {0};
    FILE *file = snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_MAX ? fopen(path, "re") : NULL;
    if (!file)
        return found;
    if (fscanf(file, "%lld %lld", &found.first, &found.second) < 1)
        found = (numbers){0};
    fclose(file);
    return found;
}

/* A step ends when its slowest thread does, so little cores hold the others back. They are those of the
 * lowest capacity, as the kernel's scheduler rates them, if that is under two thirds of the highest. That
 * is more than a difference in clock speed alone usually makes. */
static uint32_t count_without_little_cores(const char *root, const cpu_set_t *affinity)
{
    long long lowest = LLONG_MAX, highest = 0;
    int slowest_count = 0;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, affinity))
            continue;
        char name[64];
        snprintf(name, sizeof name, "sys/devices/system/cpu/cpu%d/cpu_capacity", cpu);
        long long capacity = read_numbers(root, name).first;
        if (capacity <= 0)
            return CPU_COUNT(affinity);
        slowest_count = capacity < lowest ? 1 : slowest_count + (capacity == lowest);
        lowest = MIN(lowest, capacity);
        highest = MAX(highest, capacity);
    }
    return CPU_COUNT(affinity) - (lowest < highest / 3 * 2 ? slowest_count : 0);
}

/* Lowers `count` to the quota of the group and of each above it, rounded up to whole processors. A container
 * may see only the end of its group's path mounted, and then the quota is found at the top. */
static uint32_t limit_to_quota(uint32_t count, const char *root, bool is_v2, char *group)
{
    for (;;) {
        char folder[PATH_MAX];
        snprintf(folder, sizeof folder, "%s/sys/fs/cgroup%s%s", root, is_v2 ? "" : "/cpu", group);
        /* Without a quota, the first word is "max" in version 2, and -1 in version 1. */
        numbers quota = read_numbers(folder, is_v2 ? "cpu.max" : "cpu.cfs_quota_us");
        long long period = is_v2 ? quota.second : read_numbers(folder, "cpu.cfs_period_us").first;
        if (quota.first > 0 && period > 0)
            count = MIN(count, (quota.first - 1) / period + 1);
        char *slash = strrchr(group, '/');
        if (!slash)
            return count;
        *slash = '\0';
    }
}

uint32_t processors_usable(const char *root, const cpu_set_t *affinity)
{
    uint32_t count = count_without_little_cores(root, affinity);
    char line[PATH_MAX];
    snprintf(line, sizeof line, "%s/proc/self/cgroup", root);
    FILE *groups = fopen(line, "re");
    /* A line is "ID:CONTROLLER,...:GROUP". That of version 2 names no controller. */
    while (groups && fgets(line, sizeof line, groups)) {
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":"), *group = strsep(&rest, "\n");
        for (const char *name; group && (name = strsep(&controllers, ","));)
            if (!*name || strcmp(name, "cpu") == 0)
                count = limit_to_quota(count, root, !*name, group);
    }
    if (groups)
        fclose(groups);
    return MAX(count, 1);
}
