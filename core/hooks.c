#include "core/hooks.h"

#include <stdio.h>

#include "core/model.h"
#include "core/session.h"

tenon_scene hooks_scene(const tenon_runtime *runtime)
{
    return (tenon_scene){.size = sizeof(tenon_scene),
                         .version = tenon_version(),
                         .runtime = runtime,
                         .setting = tenon_runtime_setting,
                         .plugin = tenon_runtime_plugin};
}

static tenon_scene scene_of(const call *c, const tenon_node *node)
{
    tenon_scene scene = hooks_scene(c->runtime);
    const tenon_model *model = c->model;
    if (model) {
        scene.model_flags = model->flags;
        scene.model_path = model->path;
        scene.model_name = model->name;
    }
    scene.graph = c->graph ? &c->graph->public : NULL;
    scene.node = node;
    scene.shapes = c->graph ? c->shapes : NULL;
    scene.inputs = c->run ? c->session->spans : NULL;
    scene.deadline_ns = c->session ? c->session->deadline_ns : 0;
    return scene;
}

void hooks_renew_lock(hooks *all)
{
    pthread_mutexattr_t kind;
    pthread_mutexattr_init(&kind);
    pthread_mutexattr_settype(&kind, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(&all->lock, &kind);
    pthread_mutexattr_destroy(&kind);
    all->dispatching = false;
}

void hooks_init(hooks *all)
{
    hooks_renew_lock(all);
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
    all->entries[all->count].mark = hook.mark_source ? all->mark_count++ : 0;
    all->entries[all->count++].live = !owner;
    return TENON_OK;
}

static void replay(const tenon_runtime *runtime, const tenon_hook *hook)
{
    const hooks *all = &runtime->hooks;
    tenon_scene scene = hooks_scene(runtime);
    for (uint32_t i = 0; i < all->missed_count && i < HOOKS_MOST_WAITING; i++)
        hook->hear(hook->self, &all->waiting[i], &scene);
    if (all->missed_count > HOOKS_MOST_WAITING) {
        tenon_failure overflow = {.status = TENON_ERROR_LIMIT,
                                  .severity = TENON_SEVERITY_WARNING,
                                  .phase = TENON_PHASE_LOAD,
                                  .node_index = -1};
        snprintf(overflow.message, sizeof overflow.message, "%u more records came before this hook existed",
                 all->missed_count - HOOKS_MOST_WAITING);
        hook->hear(hook->self, &overflow, &scene);
    }
}

void hooks_activate(tenon_runtime *runtime, const plugin *owner)
{
    hooks *all = &runtime->hooks;
    for (uint32_t i = 0; i < all->count; i++) {
        if (all->entries[i].owner == owner) {
            all->entries[i].live = true;
            replay(runtime, &all->entries[i].hook);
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

tenon_status hooks_mark_source(call *c, const tenon_source *source)
{
    const hooks *all = &c->runtime->hooks;
    if (all->mark_count &&
        !(c->model->marks = pool_take(c, &c->model->memory, all->mark_count, sizeof(tenon_mark))))
        return TENON_ERROR_MEMORY;
    for (uint32_t i = 0; i < all->count; i++) {
        const tenon_hook *hook = &all->entries[i].hook;
        if (hook->mark_source)
            hook->mark_source(hook->self, source, &c->model->marks[all->entries[i].mark]);
    }
    return TENON_OK;
}

void hooks_dispatch(const call *c, const tenon_failure *record, const tenon_node *node)
{
    if (!c->runtime)
        return;
    hooks *all = &c->runtime->hooks;
    tenon_scene scene = scene_of(c, node);
    pthread_mutex_lock(&all->lock);
    if (!all->dispatching) {
        all->dispatching = true;
        for (uint32_t i = 0; i < all->count; i++) {
            const tenon_hook *hook = &all->entries[i].hook;
            bool is_marked = hook->mark_source && c->model && c->model->marks;
            scene.mark = is_marked ? &c->model->marks[all->entries[i].mark] : NULL;
            if (all->entries[i].live)
                hook->hear(hook->self, record, &scene);
        }
        if (all->queueing && all->missed_count++ < HOOKS_MOST_WAITING)
            all->waiting[all->missed_count - 1] = *record;
        all->dispatching = false;
    }
    pthread_mutex_unlock(&all->lock);
}
