/* Carries a runtime into the child of a fork().
 *
 * The core registers no fork handler, since it holds no process-wide state. Instead each call of the API
 * checks whose runtime this is, and the first one in a child puts it in order: it frees the locks that other
 * threads held, gives up the work that they had under way, and lets each plugin do the same. A plugin that
 * cannot carry on is left behind: the child never calls it again, not even to free what it owns. */
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/host/allocator.h"
#include "core/runtime/runtime.h"

/* The owner's id lies in a page that a fork clears, since a later process can get the id of an ended one. */
tenon_status fork_watch(call *c, tenon_runtime *runtime)
{
    atomic_int *owner = mmap(NULL, sizeof *owner, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (owner == MAP_FAILED)
        return out_of_memory(c, sizeof *owner);
    madvise(owner, sizeof *owner, MADV_WIPEONFORK);
    atomic_init(owner, getpid());
    runtime->owner = owner;
    return TENON_OK;
}

void fork_unwatch(tenon_runtime *runtime)
{
    if (runtime->owner)
        munmap(runtime->owner, sizeof *runtime->owner);
}

bool is_held_since_fork(pthread_mutex_t *lock)
{
    bool is_held = pthread_mutex_trylock(lock) != 0;
    if (!is_held)
        pthread_mutex_unlock(lock);
    return is_held;
}

static void repair_ledger(plugin *who)
{
    list_repair(&who->heap);
    list_repair(&who->blocks);
}

static void repair_host(tenon_runtime *runtime)
{
    plugin_host *host = &runtime->host;
    if (is_held_since_fork(&host->lock)) {
        list_repair(&host->allocators);
        repair_ledger(&host->application);
        for (uint32_t i = 0; i < runtime->plugin_count; i++)
            repair_ledger(runtime->plugins[i]);
        pthread_mutex_init(&host->lock, NULL);
    }
    hooks_renew_lock(&host->hooks);
}

static void leave_behind(plugin *who, const char *reason)
{
    who->left_behind = true;
    snprintf(who->failure.message, sizeof who->failure.message, "%s", reason);
    hooks_withdraw(&who->host->hooks, who);
}

/* A refusal is an answer, as a declined node is. The hooks hear of it when the child needs the plugin. */
static void tell_plugin(plugin *who)
{
    if (!who->descriptor.after_fork) {
        if (who->backend.execute || allocators_offered_by(who))
            leave_behind(who, "the plugin has no `after_fork` entry");
        return;
    }
    call c;
    frame f;
    call_begin(&c, TENON_PHASE_LOAD, NULL);
    hooks_listen(&who->host->hooks, &c);
    frame_enter(&f, &c, who, MODE_PLAIN, NULL);
    if (frame_leave(&f, who->descriptor.after_fork(&f.public, who->state)) != TENON_OK)
        leave_behind(who, c.failure.message);
}

static void tell_plugins(tenon_runtime *runtime)
{
    for (uint32_t i = 0; i < runtime->plugin_count; i++)
        if (runtime->plugins[i]->open && !runtime->plugins[i]->left_behind)
            tell_plugin(runtime->plugins[i]);
    for (uint32_t i = 0; i < runtime->plugin_count; i++) {
        plugin *who = runtime->plugins[i];
        const plugin *supplier = who->open ? allocator_supplier_of(who) : NULL;
        if (supplier && supplier->left_behind && !who->left_behind)
            leave_behind(who, "the allocator that its `allocator` key names stayed with the parent");
    }
}

/* While one thread of the child repairs the runtime, the owner's id is negative and the others wait. */
void fork_notice(tenon_runtime *runtime)
{
    int self = getpid();
    for (int owner; (owner = atomic_load(runtime->owner)) != self;) {
        if (owner == -self || !atomic_compare_exchange_strong(runtime->owner, &owner, -self)) {
            sched_yield();
            continue;
        }
        runtime->repairer = pthread_self();
        runtime->fork_count++;
        repair_host(runtime);
        demand_after_fork(runtime);
        runtime->opening = &runtime->host.application; /* so that a hook opens no plugin meanwhile */
        tell_plugins(runtime);
        runtime->opening = NULL;
        runtime->repairer = (pthread_t){0};
        atomic_store(runtime->owner, self);
    }
}

void notice_fork_outside_hooks(tenon_runtime *runtime)
{
    if (runtime->owner &&
        (atomic_load(runtime->owner) != -getpid() || !pthread_equal(runtime->repairer, pthread_self())))
        fork_notice(runtime);
}
