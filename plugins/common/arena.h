/* A bump allocator for many small objects that are all freed together. Its chunks come from the host, so
 * they count against the plugin's memory and the leak check sees them. */
#ifndef COMMON_ARENA_H
#define COMMON_ARENA_H

#include <tenon/plugin.h>

/* All zeros is an empty arena. */
struct arena {
    struct arena_chunk *chunks;
    char *next; /* the unused part of the current chunk */
    size_t left;
    size_t chunk_bytes; /* of the current chunk */
    bool is_temporary;  /* the core frees the chunks when the call returns, so plugin_arena_free() is optional
                         */
};

/* Zeroed memory for count * size bytes, aligned to 16 bytes, or to TENON_ALIGNMENT for an array that is
 * longer than that. Zero bytes are allowed. NULL means TENON_ERROR_MEMORY, whose cause the host has recorded.
 */
void *plugin_arena_alloc(struct arena *arena, tenon_call *call, size_t count, size_t size);

/* Frees everything that the arena gave out, and leaves it empty. */
void plugin_arena_free(struct arena *arena, tenon_call *call);

#endif
