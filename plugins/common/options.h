/* Shorthand for a plugin's table of options. */
#ifndef COMMON_OPTIONS_H
#define COMMON_OPTIONS_H

#include <tenon/plugin.h>

/* The members that every option has. Others may follow it: {OPTION(INT, "n", "1", "Help"), .most = 8}. */
#define OPTION(kind, key, value, text)                                                                       \
    .size = sizeof(tenon_option), .type = TENON_OPTION_##kind, .name = (key), .default_value = (value),      \
    .help = (text)

#endif
