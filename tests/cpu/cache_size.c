/* The cache of one core on a made-up machine: two little cores with their own, and three big that share. */
#include <limits.h>
#include <stdio.h>

#include "plugins/cpu/cpu.h"
#include "tests/support/suite.h"

static char root[PATH_MAX];

static void put(int cpu, const char *attribute, const char *text)
{
    char name[128];
    snprintf(name, sizeof name, "sys/devices/system/cpu/cpu%d/cache/index2/%s", cpu, attribute);
    const char *written = write_temporary(name, text, strlen(text));
    snprintf(root, sizeof root, "%.*s", (int)(strlen(written) - strlen(name) - 1), written);
}

static size_t kibibytes(int first, int last, size_t threads)
{
    cpu_set_t affinity;
    CPU_ZERO(&affinity);
    for (int cpu = first; cpu <= last; cpu++)
        CPU_SET(cpu, &affinity);
    return cpu_cache_size(root, &affinity, threads) >> 10;
}

TEST(the_cache_is_a_threads_share_of_a_big_cores)
{
    static const char *const masks[] = {"0,00000001\n", "0,00000002\n", "0,0000001c\n"};
    for (int cpu = 0; cpu < 5; cpu++) {
        put(cpu, "size", cpu < 2 ? "128K\n" : "1536K\n");
        put(cpu, "shared_cpu_map", masks[cpu_min(cpu, 2)]);
    }
    CHECK(kibibytes(0, 4, 1) == 1536);
    CHECK(kibibytes(0, 4, 2) == 768);
    CHECK(kibibytes(0, 4, 5) == 512);
    CHECK(kibibytes(0, 1, 2) == 128);
    CHECK(kibibytes(5, 6, 1) == 0);
}
