/* A model's cache of packed weights. An entry lives as long as any executable holds it. */
#ifndef TENON_CORE_WEIGHTS_H
#define TENON_CORE_WEIGHTS_H

#include "core/host/plugin.h"

/* Starts zeroed. Its owner lets one thread at a time compile or release. */
typedef struct weight_cache {
    void *tree; /* for tsearch() */
    atomic_size_t bytes;
} weight_cache;

/* What a backend asks for while it compiles one partition. */
typedef struct executable_memory {
    weight_cache *cache;
    struct weights_hold *holds;
    size_t scratch_bytes;
    /* Until weights_end(). */
    const tenon_digest *partition; /* names it in the cache on disk, or is NULL */
    struct weights_file *file;     /* its entry there */
    size_t next_record;
    bool has_looked;
    bool has_news; /* the backend has packed something that belongs in that entry */
} executable_memory;

/* Follows `compile`. If that succeeded, it brings the partition's entry on disk up to date, and otherwise it
 * releases the weights. */
void weights_end(call *c, const plugin *who, executable_memory *holder, tenon_status compiled);
void weights_release(call *c, executable_memory *holder);

#endif
