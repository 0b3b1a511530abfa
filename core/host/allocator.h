/* The allocator registry, and blocks, each of which keeps its allocator alive. */
#ifndef TENON_CORE_ALLOCATOR_H
#define TENON_CORE_ALLOCATOR_H

#include "core/host/frame.h"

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
    plugin *charged; /* whose memory_limit it counts against */
} block;

tenon_status allocator_register(call *c, plugin *owner, const tenon_allocator *given);
tenon_status allocator_register_heap(call *c, plugin_host *host);
tenon_status allocator_unregister(call *c, plugin *owner, const char *given);
/* Destroys an owner's allocators, newest first, and flushes their failures. No block may be left. */
void allocators_destroy(call *c, const plugin *owner);
void allocators_forget(const plugin *owner); /* without calling them, in the child of a fork() */
/* Names those that are registered; with a NULL owner, everyone's. */
void allocators_list(plugin_host *host, const plugin *owner, tenon_line_fn *each, void *self);

/* Holds the allocator that `name` means to the plugin `user`, as plugin.h of the ABI describes. With
 * `host_visible`, a default that is not gives way to one that is. */
tenon_status allocator_hold(call *c, const plugin *user, const char *name, bool host_visible,
                            allocator **found);
void allocator_drop(call *c, allocator *held);

/* These two are for a caller that has the host to itself. */
bool allocators_offered_by(const plugin *owner);
/* The owner of the allocator that the user's `allocator` key names, or NULL. */
const plugin *allocator_supplier_of(const plugin *user);

/* Chooses the allocator as allocator_hold() does, and charges the block to `user`. */
tenon_status block_allocate(call *c, plugin *user, const char *allocator_name, bool host_visible,
                            size_t bytes, block **result);
/* Accepts NULL. A failure goes to the hooks at once, and never displaces one that is pending. */
tenon_status block_free(call *c, block *freed);

#endif
