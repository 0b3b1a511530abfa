/* A plugin with one fault, chosen when it is compiled. */
#include <tenon/plugin.h>

#ifndef ABI
#define ABI TENON_ABI_VERSION
#endif
#ifndef ENTRY
#define ENTRY tenon_plugin_entry
#endif

#ifdef NEEDS_MISSING_SYMBOL
tenon_status vendor_driver_open(void);
#endif

static tenon_status open_plugin(tenon_call *call, const tenon_setup *setup, void **state)
{
    (void)setup, (void)state;
#ifdef NEEDS_MISSING_SYMBOL
    TENON_TRY(vendor_driver_open());
#endif
    return call->host->register_backend(call, &(tenon_backend){.size = sizeof(tenon_backend)});
}

TENON_EXPORT const tenon_plugin *ENTRY(uint32_t oldest_abi, uint32_t newest_abi)
{
    (void)oldest_abi, (void)newest_abi;
    /* As if from a header whose struct ended before `close`. */
    static const tenon_plugin plugin = {offsetof(tenon_plugin, close), ABI, "odd", "1", .open = open_plugin};
    return &plugin;
}
