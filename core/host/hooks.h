/* Delivers failure records to the debug-fail hooks. Nothing here allocates. */
#ifndef TENON_CORE_HOOKS_H
#define TENON_CORE_HOOKS_H

#include <pthread.h>

#include "core/base/call.h"

enum { MAX_HOOKS = 32, HOOKS_MAX_WAITING = 8 };

typedef struct hooks {
    pthread_mutex_t lock; /* recursive, so that a failure inside a hook can be seen and dropped */
    bool dispatching;
    tenon_scene base; /* what every scene starts from */
    uint32_t count;
    uint32_t mark_count;
    struct {
        tenon_hook hook;
        const void *owner; /* its plugin, or NULL for the application */
        uint32_t mark;     /* its place among a model's marks, if it makes any */
        bool live;         /* once its plugin has opened */
    } entries[MAX_HOOKS];

    /* Records wait here for the hooks of plugins that have yet to open. */
    bool queueing;
    uint32_t missed_count; /* may exceed the queue */
    tenon_failure waiting[HOOKS_MAX_WAITING];
} hooks;

void hooks_init(hooks *all);
/* For the child of a fork, where the thread that held it may be gone. */
void hooks_renew_lock(hooks *all);
void hooks_destroy(hooks *all);
/* Makes the call's failures go to these hooks. */
void hooks_listen(hooks *all, call *c);
tenon_status hooks_add(call *c, hooks *all, const tenon_hook *hook, const void *owner);
/* Lets an opened plugin's hooks hear, starting with the records that waited. */
void hooks_activate(hooks *all, const void *owner);
void hooks_withdraw(hooks *all, const void *owner);
bool hooks_held_by(const hooks *all, const void *owner);
/* Lets each hook that has `mark_source` fill its one of the mark_count marks. */
void hooks_mark_source(const hooks *all, const tenon_source *source, tenon_mark *marks);

#endif
