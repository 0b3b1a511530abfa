/* The allocator registry, and blocks, each of which keeps its allocator alive. */
#ifndef TENON_CORE_ALLOCATOR_H
#define TENON_CORE_ALLOCATOR_H

#include "core/fork.h"

typedef struct allocator {
    list link;
    tenon_allocator table;
    plugin *owner;
    bool registered;
    size_t holds; /* its blocks, and those who are about to allocate */
    char name[];
} allocator;

typedef struct block {
    tenon_block public;
    list link; /* in its plugin's ledger, if the plugin has to free it */
    allocator *from;
    plugin *charged; /* or NULL */
} block;

/* Registers "heap". */
tenon_status allocators_init(call *c);
/* Destroys an owner's allocators, newest first, and settles their failures in the call. No block may be left.
 */
void allocators_destroy(call *c, const plugin *owner);

/* Holds the allocator that `name` means to the plugin `user`, as plugin.h describes; `user` may be NULL.
 * With `host_visible`, a default that is not gives way to one that is. */
tenon_status allocator_hold(call *c, const plugin *user, const char *name, bool host_visible,
                            allocator **found);
void allocator_drop(call *c, allocator *held);

/* These two are for a caller that has the runtime to itself. */
bool allocators_offered_by(tenon_runtime *runtime, const plugin *owner);
/* The owner of the allocator that the user's `allocator` key names, or NULL. */
const plugin *allocator_supplier_of(tenon_runtime *runtime, const plugin *user);

tenon_status block_allocate_from(call *c, allocator *held, plugin *charged, size_t bytes, block **result);
tenon_status block_allocate(call *c, plugin *user, const char *allocator_name, size_t bytes, block **result);
/* Accepts NULL. A failure goes to the hooks at once, and never displaces one that is pending. */
tenon_status block_free(call *c, block *freed);

tenon_status host_register_allocator(tenon_call *public, const tenon_allocator *table);
tenon_status host_unregister_allocator(tenon_call *public, const char *name);

#endif
