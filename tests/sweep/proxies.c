#include "tests/sweep/proxies.h"

#include <dlfcn.h>

#include "tools/conform/proxy.h"

static proxy_faults faults = {.counted = PROXY_HOST_CALLS | PROXY_PLUGIN_CALLS};
static proxy proxies[MAX_PLUGINS];
static tenon_builtin builtins[MAX_PLUGINS];
static void *libraries[MAX_PLUGINS];
static uint32_t count;

const tenon_builtin *proxies_start(const stage *on, bool (*refuses)(const char *plugin, const char *call))
{
    proxies_stop();
    faults.refuses = refuses;
    for (; count < stage_local_plugins(on); count++) {
        REQUIRE((libraries[count] = stage_load_library(on, count)));
        tenon_plugin_entry_fn *entry = (tenon_plugin_entry_fn *)dlsym(libraries[count], "tenon_plugin_entry");
        REQUIRE(entry && proxy_start(&proxies[count], entry, &faults));
        builtins[count] = (tenon_builtin){on->plugins[count], proxies[count].entry};
    }
    return builtins;
}

void proxies_stop(void)
{
    while (count) {
        proxy_stop(&proxies[--count]);
        dlclose(libraries[count]);
    }
}
