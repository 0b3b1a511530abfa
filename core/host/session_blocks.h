/* The blocks that a session holds for its backends: their own, under keys, and scratch. */
#ifndef TENON_CORE_SESSION_BLOCKS_H
#define TENON_CORE_SESSION_BLOCKS_H

#include "core/host/allocator.h"

typedef struct session_block {
    struct session_block *older;
    block *block;
    bool is_scratch;
    char key[];
} session_block;

/* Starts zeroed. */
typedef struct session_blocks {
    session_block *newest;
} session_blocks;

/* Gives a scratch block of at least `bytes` from the plugin's default allocator: one that the session has, or
 * a new one. So backends share a block if the largest is asked for first. */
tenon_status session_blocks_scratch(call *c, session_blocks *all, plugin *who, size_t bytes, block **result);
void session_blocks_free(call *c, session_blocks *all);

/* The scratch of one call of `execute`. */
typedef struct scratch_space {
    const block *block; /* NULL if none was declared */
    size_t declared;
    size_t used;
} scratch_space;

#endif
