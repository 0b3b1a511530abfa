/* A model's cache of packed weights. An entry lives as long as any executable holds it. */
#ifndef TENON_CORE_WEIGHTS_H
#define TENON_CORE_WEIGHTS_H

#include "core/base/call.h"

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
} executable_memory;

void weights_release(call *c, executable_memory *holder);

#endif
