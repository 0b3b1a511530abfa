#include "core/fork.h"

#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/model.h"

/* The owner's id lies in a page that a fork clears, since a later process can get the id of an ended one. */
tenon_status fork_watch(call *c)
{
    atomic_int *owner = mmap(NULL, sizeof *owner, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (owner == MAP_FAILED)
        return out_of_memory(c, sizeof *owner);
    madvise(owner, sizeof *owner, MADV_WIPEONFORK);
    atomic_init(owner, getpid());
    c->runtime->owner = owner;
    return TENON_OK;
}

void fork_unwatch(tenon_runtime *runtime)
{
    if (runtime->owner)
        munmap(runtime->owner, sizeof *runtime->owner);
}

/* Returns whether a thread of the parent held it. */
static bool renew_lock(pthread_mutex_t *lock)
{
    if (pthread_mutex_trylock(lock) == 0)
        return pthread_mutex_unlock(lock), false;
    pthread_mutex_init(lock, NULL);
    return true;
}

static void repair_ledger(plugin *who)
{
    list_repair(&who->heap);
    list_repair(&who->blocks);
}

/* The other thread may have been amid the list of plans or the weight cache, so the child starts new ones.
 * The old plans still serve their sessions. They are never freed, nor is the model: that thread holds it. */
static void repair_model(tenon_model *model)
{
    if (!renew_lock(&model->lock) || !model->has_free_dims)
        return;
    list_init(&model->plans);
    model->weights = NULL;
}

static void repair_core(tenon_runtime *runtime)
{
    if (renew_lock(&runtime->lock)) {
        list_repair(&runtime->allocators);
        list_repair(&runtime->loaded_models);
        repair_ledger(&runtime->application);
        for (uint32_t i = 0; i < runtime->plugin_count; i++)
            repair_ledger(runtime->plugins[i]);
    }
    hooks_renew_lock(&runtime->hooks);
    for (list *at = runtime->loaded_models.next; at != &runtime->loaded_models; at = at->next)
        repair_model(CONTAINER_OF(at, tenon_model, link));
}

static void leave_behind(tenon_runtime *runtime, plugin *who, const char *reason)
{
    who->left_behind = true;
    snprintf(who->failure.message, sizeof who->failure.message, "%s", reason);
    hooks_withdraw(&runtime->hooks, who);
}

/* A refusal is an answer, as a declined node is. The hooks hear of it when the child needs the plugin. */
static void tell_plugin(tenon_runtime *runtime, plugin *who)
{
    call c;
    call_begin(&c, runtime, TENON_PHASE_LOAD, NULL);
    if (!who->descriptor.after_fork) {
        if (who->backend.execute || allocators_offered_by(runtime, who))
            leave_behind(runtime, who, "the plugin has no `after_fork` entry");
    } else if (INVOKE(&c, who, who->descriptor.after_fork(&c.public, who->state)) != TENON_OK) {
        leave_behind(runtime, who, c.failure.message);
    }
}

static void tell_plugins(tenon_runtime *runtime)
{
    for (uint32_t i = 0; i < runtime->plugin_count; i++)
        if (runtime->plugins[i]->open && !runtime->plugins[i]->left_behind)
            tell_plugin(runtime, runtime->plugins[i]);
    for (uint32_t i = 0; i < runtime->plugin_count; i++) {
        plugin *who = runtime->plugins[i];
        const plugin *supplier = who->open ? allocator_supplier_of(runtime, who) : NULL;
        if (supplier && supplier->left_behind && !who->left_behind)
            leave_behind(runtime, who, "the allocator that its `allocator` key names stayed with the parent");
    }
}

/* While one thread of the child repairs the runtime, the owner's id is negative and the others wait. */
void fork_notice(tenon_runtime *runtime)
{
    if (!runtime)
        return;
    int self = getpid();
    for (int owner; (owner = atomic_load(runtime->owner)) != self;) {
        if (owner == -self || !atomic_compare_exchange_strong(runtime->owner, &owner, -self)) {
            sched_yield();
            continue;
        }
        runtime->fork_count++;
        repair_core(runtime);
        tell_plugins(runtime);
        atomic_store(runtime->owner, self);
    }
}
