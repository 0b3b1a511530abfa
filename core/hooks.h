/* Delivers failure records to the debug-fail hooks. Nothing here allocates. */
#ifndef TENON_CORE_HOOKS_H
#define TENON_CORE_HOOKS_H

#include <pthread.h>

#include "core/call.h"

enum { HOOKS_MOST = 32, HOOKS_MOST_WAITING = 8 };

typedef struct hooks {
    pthread_mutex_t lock; /* recursive, so that a failure inside a hook can be seen and dropped */
    bool dispatching;
    uint32_t count;
    struct {
        tenon_hook hook;
        const struct plugin *owner; /* NULL: the application */
        bool live;                  /* once its plugin has opened */
    } entries[HOOKS_MOST];

    /* Records wait here for the hooks of plugins that have yet to open. */
    bool queueing;
    uint32_t missed_count; /* may exceed the queue */
    tenon_failure waiting[HOOKS_MOST_WAITING];
} hooks;

void hooks_init(hooks *all);
void hooks_destroy(hooks *all);
tenon_status hooks_add(call *c, const tenon_hook *given, const struct plugin *owner);
/* Lets an opened plugin's hooks hear, starting with the records that waited. */
void hooks_activate(hooks *all, const struct plugin *owner);
void hooks_withdraw(hooks *all, const struct plugin *owner);
bool hooks_held_by(const hooks *all, const struct plugin *owner);
void hooks_dispatch(const call *c, const tenon_failure *record, const tenon_node *node);

#endif
