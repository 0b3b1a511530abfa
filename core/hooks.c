#include "core/hooks.h"

#include <stdio.h>

#include "core/model.h"
#include "core/session.h"

static const tenon_scene empty_scene = {.size = sizeof empty_scene};

void hooks_init(hooks *all)
{
    pthread_mutexattr_t kind;
    pthread_mutexattr_init(&kind);
    pthread_mutexattr_settype(&kind, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(&all->lock, &kind);
    pthread_mutexattr_destroy(&kind);
    all->queueing = true;
}

void hooks_destroy(hooks *all)
{
    pthread_mutex_destroy(&all->lock);
}

tenon_status hooks_add(call *c, const tenon_hook *given, const plugin *owner)
{
    hooks *all = &c->runtime->hooks;
    tenon_hook hook;
    copy_sized(&hook, sizeof hook, given);
    if (!hook.hear)
        return FAIL(c, owner ? TENON_ERROR_PLUGIN : TENON_ERROR_ARGUMENT, NULL,
                    "a hook lacks its `hear` entry");
    if (all->count == HOOKS_MOST)
        return FAIL(c, TENON_ERROR_LIMIT, NULL, "a runtime takes at most %d hooks", HOOKS_MOST);
    all->entries[all->count].hook = hook;
    all->entries[all->count].owner = owner;
    all->entries[all->count++].live = !owner;
    return TENON_OK;
}

static void replay(const hooks *all, const tenon_hook *hook)
{
    for (uint32_t i = 0; i < all->missed_count && i < HOOKS_MOST_WAITING; i++)
        hook->hear(hook->self, &all->waiting[i], &empty_scene);
    if (all->missed_count > HOOKS_MOST_WAITING) {
        tenon_failure overflow = {.status = TENON_ERROR_LIMIT,
                                  .severity = TENON_SEVERITY_WARNING,
                                  .phase = TENON_PHASE_LOAD,
                                  .node_index = -1};
        snprintf(overflow.message, sizeof overflow.message, "%u more records came before this hook existed",
                 all->missed_count - HOOKS_MOST_WAITING);
        hook->hear(hook->self, &overflow, &empty_scene);
    }
}

void hooks_activate(hooks *all, const plugin *owner)
{
    for (uint32_t i = 0; i < all->count; i++) {
        if (all->entries[i].owner == owner) {
            all->entries[i].live = true;
            replay(all, &all->entries[i].hook);
        }
    }
}

void hooks_withdraw(hooks *all, const plugin *owner)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < all->count; i++)
        if (all->entries[i].owner != owner)
            all->entries[kept++] = all->entries[i];
    all->count = kept;
}

bool hooks_held_by(const hooks *all, const plugin *owner)
{
    for (uint32_t i = 0; i < all->count; i++)
        if (all->entries[i].owner == owner)
            return true;
    return false;
}

void hooks_dispatch(const call *c, const tenon_failure *record, const tenon_node *node)
{
    if (!c->runtime)
        return;
    hooks *all = &c->runtime->hooks;
    tenon_scene scene = {.size = sizeof scene,
                         .model_path = c->model ? c->model->path : NULL,
                         .graph = c->graph ? &c->graph->public : NULL,
                         .node = node,
                         .inputs = c->run ? c->session->spans : NULL};
    pthread_mutex_lock(&all->lock);
    if (!all->dispatching) {
        all->dispatching = true;
        for (uint32_t i = 0; i < all->count; i++)
            if (all->entries[i].live)
                all->entries[i].hook.hear(all->entries[i].hook.self, record, &scene);
        if (all->queueing && all->missed_count++ < HOOKS_MOST_WAITING)
            all->waiting[all->missed_count - 1] = *record;
        all->dispatching = false;
    }
    pthread_mutex_unlock(&all->lock);
}
