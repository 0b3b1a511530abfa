/* The parts of a plugin's descriptor that are the same in every shipped plugin. */
#ifndef COMMON_ENTRY_H
#define COMMON_ENTRY_H

#include <tenon/plugin.h>

/* Defines tenon_plugin_entry(). `table` is the array of options; further members of tenon_plugin follow. */
#define DEFINE_PLUGIN(plugin_name, table, ...)                                                               \
    const tenon_plugin *tenon_plugin_entry(uint32_t oldest_abi, uint32_t newest_abi)                         \
    {                                                                                                        \
        (void)oldest_abi, (void)newest_abi;                                                                  \
        static const tenon_plugin plugin = {.size = sizeof plugin,                                           \
                                            .abi_version = TENON_ABI_VERSION,                                \
                                            .name = (plugin_name),                                           \
                                            .version = PACKAGE_VERSION,                                      \
                                            .options = (table),                                              \
                                            .option_count = sizeof(table) / sizeof *(table),                 \
                                            __VA_ARGS__};                                                    \
        return &plugin;                                                                                      \
    }

/* The `knows` of a backend with TENON_BACKEND_CUSTOM_ONLY. */
static inline bool knows_only_custom(void *self, tenon_op op)
{
    (void)self;
    return op == TENON_OP_CUSTOM;
}

#endif
