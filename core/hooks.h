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
    uint32_t mark_count;
    struct {
        tenon_hook hook;
        const struct plugin *owner; /* NULL: the application */
        uint32_t mark;              /* its place among a model's marks, if it makes any */
        bool live;                  /* once its plugin has opened */
    } entries[HOOKS_MOST];

    /* Records wait here for the hooks of plugins that have yet to open. */
    bool queueing;
    uint32_t missed_count; /* may exceed the queue */
    tenon_failure waiting[HOOKS_MOST_WAITING];
} hooks;

void hooks_init(hooks *all);
/* For the child of a fork, where the thread that held it may be gone. */
void hooks_renew_lock(hooks *all);
void hooks_destroy(hooks *all);
tenon_status hooks_add(call *c, const tenon_hook *given, const struct plugin *owner);
/* Lets an opened plugin's hooks hear, starting with the records that waited. */
void hooks_activate(tenon_runtime *runtime, const struct plugin *owner);
void hooks_withdraw(hooks *all, const struct plugin *owner);
bool hooks_held_by(const hooks *all, const struct plugin *owner);
/* The scene of a failure outside any model. Accepts NULL. */
tenon_scene hooks_scene(const tenon_runtime *runtime);
/* Fills in c->model's marks. */
tenon_status hooks_mark_source(call *c, const tenon_source *source);
void hooks_dispatch(const call *c, const tenon_failure *record, const tenon_node *node);

#endif
