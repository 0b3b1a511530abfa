/* The parts of a plugin's descriptor that are the same in every shipped plugin. */
#ifndef COMMON_ENTRY_H
#define COMMON_ENTRY_H

#include <tenon/plugin.h>

/* Defines tenon_plugin_entry(). Further members of tenon_plugin follow the name. */
#define DEFINE_PLUGIN(plugin_name, ...)                                                                      \
    const tenon_plugin *tenon_plugin_entry(uint32_t oldest_abi, uint32_t newest_abi)                         \
    {                                                                                                        \
        (void)oldest_abi, (void)newest_abi;                                                                  \
        static const tenon_plugin plugin = {.size = sizeof plugin,                                           \
                                            .abi_version = TENON_ABI_VERSION,                                \
                                            .name = (plugin_name),                                           \
                                            .version = PACKAGE_VERSION,                                      \
                                            __VA_ARGS__};                                                    \
        return &plugin;                                                                                      \
    }

/* The members that every option has. Others may follow it: {OPTION(INT, "n", "1", "Help"), .most = 8}. */
#define OPTION(kind, key, value, text)                                                                       \
    .size = sizeof(tenon_option), .type = TENON_OPTION_##kind, .name = (key), .default_value = (value),      \
    .help = (text)

/* The members that give a plugin an array of options. */
#define WITH_OPTIONS(table) .options = (table), .option_count = sizeof(table) / sizeof *(table)

/* The `close` of a plugin whose state is one allocation. */
static inline tenon_status free_plugin_state(tenon_call *call, void *state)
{
    call->host->free(call, state);
    return TENON_OK;
}

/* The `knows` of a backend with TENON_BACKEND_CUSTOM_ONLY. */
static inline bool knows_only_custom(void *self, tenon_op op)
{
    (void)self;
    return op == TENON_OP_CUSTOM;
}

#endif
