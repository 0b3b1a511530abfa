#ifndef TESTS_PROXIES_H
#define TESTS_PROXIES_H

#include "tests/sweep/scenarios.h"

/* Gives a built-in proxy for each of the stage's plugins, which asks `refuses` before each call to or from
 * the plugin that can fail. One set exists at a time. */
const tenon_builtin *proxies_start(const stage *on, bool (*refuses)(const char *plugin, const char *call));
void proxies_stop(void);

#endif
