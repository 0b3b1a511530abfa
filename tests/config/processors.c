/* What `threads = 0` comes to on made-up machines. */
#include "config/processors.h"
#include "tests/support/suite.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

static char root[PATH_MAX];
static int machines;

static void put(const char *name, const char *text)
{
    char path[256];
    snprintf(path, sizeof path, "machine%d/%s", machines, name);
    const char *written = write_temporary(path, text, strlen(text));
    snprintf(root, sizeof root, "%.*s", (int)(strlen(written) - strlen(name) - 1), written);
}

static void new_machine(const char *groups)
{
    machines++;
    put("proc/self/cgroup", groups);
}

static uint32_t usable(unsigned mask)
{
    cpu_set_t affinity;
    CPU_ZERO(&affinity);
    for (int cpu = 0; cpu < 8; cpu++)
        if (mask >> cpu & 1)
            CPU_SET(cpu, &affinity);
    return processors_usable(root, &affinity);
}

TEST(without_the_kernels_files_the_affinity_mask_counts)
{
    strcpy(root, SOURCE_DIR "/absent");
    CHECK(usable(0xff) == 8 && usable(0x15) == 3 && usable(0) == 1);
}

TEST(the_tightest_quota_of_cgroup_v2_counts)
{
    new_machine("0::/slice/service\n");
    put("sys/fs/cgroup/slice/service/cpu.max", "max 100000\n");
    CHECK(usable(0xff) == 8);
    put("sys/fs/cgroup/slice/service/cpu.max", "400000 100000\n");
    CHECK(usable(0xff) == 4 && usable(0x03) == 2);
    put("sys/fs/cgroup/slice/cpu.max", "125000 50000\n");
    CHECK(usable(0xff) == 3);

    new_machine("0::/\n");
    put("sys/fs/cgroup/cpu.max", "10000 100000\n");
    CHECK(usable(0xff) == 1);
    put("sys/fs/cgroup/cpu.max", "10000 0\n");
    CHECK(usable(0xff) == 8);
}

TEST(the_quota_of_cgroup_v1_counts)
{
    new_machine("5:cpuset:/other\nno colon\n4:cpuacct,cpu:/docker/a:b\n1:name=systemd:/other\n0::/other\n");
    put("sys/fs/cgroup/cpu/other/cpu.cfs_period_us", "100000\n");
    put("sys/fs/cgroup/cpu/other/cpu.cfs_quota_us", "100000\n");
    put("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
    put("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
    CHECK(usable(0xff) == 8);
    /* Inside the container, its own group is the top of the mount. */
    put("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "300000\n");
    CHECK(usable(0xff) == 3);
    put("sys/fs/cgroup/cpu/docker/a:b/cpu.cfs_period_us", "50000\n");
    put("sys/fs/cgroup/cpu/docker/a:b/cpu.cfs_quota_us", "100000\n");
    CHECK(usable(0xff) == 2);
}

static void put_capacities(const char *const *capacities)
{
    new_machine("");
    for (int cpu = 0; capacities[cpu]; cpu++) {
        char name[64];
        snprintf(name, sizeof name, "sys/devices/system/cpu/cpu%d/cpu_capacity", cpu);
        put(name, capacities[cpu]);
    }
}

TEST(little_cores_count_only_where_there_are_no_others)
{
    put_capacities((const char *[]){"1024", "400", "400", "600", "400", NULL});
    CHECK(usable(0x1f) == 2);
    CHECK(usable(0x16) == 3);
    CHECK(usable(0x03) == 1);
    CHECK(usable(0x3f) == 6); /* the last one's capacity is unknown */
    put_capacities((const char *[]){"900", "900", "1024", NULL});
    CHECK(usable(0x07) == 3);
}
