/* The CPU plugin behind a proxy, for a helper process, whose calls the sweep counts with its own. */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/sweep/faults.h"
#include "tools/conform/proxy.h"

static fault_count *count;

static bool refuses(const char *plugin, const char *call)
{
    (void)plugin;
    return fault_count_strikes(count, FAULT_PLUGIN_CALL, call);
}

const tenon_plugin *tenon_plugin_entry(uint32_t oldest_abi, uint32_t newest_abi)
{
    static proxy_faults faults = {.counted = PROXY_HOST_CALLS | PROXY_PLUGIN_CALLS, .refuses = refuses};
    static proxy between;
    const char *path = getenv(FAULT_COUNT_VARIABLE);
    int fd = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    if (fd < 0)
        return NULL;
    count = mmap(NULL, sizeof *count, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
    void *cpu = dlopen(BUILD_DIR "/uninstalled/cpu.so", RTLD_NOW);
    void *entry = cpu ? dlsym(cpu, "tenon_plugin_entry") : NULL;
    if (count == MAP_FAILED || !entry || !proxy_start(&between, (tenon_plugin_entry_fn *)entry, &faults))
        return NULL;
    return between.entry(oldest_abi, newest_abi);
}
