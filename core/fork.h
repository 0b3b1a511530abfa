/* Carrying a runtime into the child of a fork().
 *
 * The core registers no fork handler, since it holds no process-wide state. Instead each call of the API
 * checks whose runtime this is, and the first one in a child puts it in order: it frees the locks that other
 * threads held, gives up the work that they had under way, and lets each plugin do the same. A plugin that
 * cannot carry on is left behind: the child never calls it again, not even to free what it owns. */
#ifndef TENON_CORE_FORK_H
#define TENON_CORE_FORK_H

#include "core/runtime.h"

tenon_status fork_watch(call *c);
void fork_unwatch(tenon_runtime *runtime);
/* Comes first in every call that may take a lock or reach a plugin. Accepts NULL. */
void fork_notice(tenon_runtime *runtime);

/* Starts a call that the application makes on a runtime. */
static inline void call_begin_in_runtime(call *c, tenon_runtime *runtime, tenon_phase phase,
                                         tenon_failure *why)
{
    fork_notice(runtime);
    call_begin(c, runtime, phase, why);
}

#endif
