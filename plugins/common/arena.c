#include "arena.h"

/* Chunks double in size, so that a small arena wastes little and a large one seldom calls the host. */
enum { MIN_CHUNK_BYTES = 1 << 10, MAX_CHUNK_BYTES = 32 << 10, MIN_ALIGNMENT = 16 };

/* The chunk's memory follows this header. */
struct arena_chunk {
    struct arena_chunk *next;
};

static char *add_chunk(struct arena *arena, tenon_call *call, size_t bytes)
{
    const tenon_host *host = call->host;
    struct arena_chunk *chunk =
        (arena->is_temporary ? host->alloc_temporary : host->alloc)(call, 1, sizeof *chunk + bytes);
    if (!chunk)
        return NULL;
    chunk->next = arena->chunks;
    arena->chunks = chunk;
    return (char *)(chunk + 1);
}

static size_t padding(const char *address, size_t alignment)
{
    return -(uintptr_t)address % alignment;
}

void *plugin_arena_alloc(struct arena *arena, tenon_call *call, size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 2) {
        tenon_record(call, TENON_ERROR_MEMORY, NULL, "cannot allocate %zu objects of %zu bytes", count, size);
        return NULL;
    }
    size_t alignment = count > 1 && bytes > TENON_ALIGNMENT ? TENON_ALIGNMENT : MIN_ALIGNMENT;
    size_t needed = bytes + alignment;
    if (needed > arena->left) {
        size_t chunk_bytes = arena->chunk_bytes ? 2 * arena->chunk_bytes : MIN_CHUNK_BYTES;
        if (chunk_bytes > MAX_CHUNK_BYTES)
            chunk_bytes = MAX_CHUNK_BYTES;
        /* A large object gets a chunk of its own, and the current chunk stays in use. */
        bool is_large = needed > chunk_bytes / 2;
        char *memory = add_chunk(arena, call, is_large ? needed : chunk_bytes);
        if (!memory)
            return NULL;
        if (is_large)
            return memory + padding(memory, alignment);
        arena->next = memory;
        arena->left = arena->chunk_bytes = chunk_bytes;
    }
    size_t taken = padding(arena->next, alignment) + bytes;
    arena->next += taken;
    arena->left -= taken;
    return arena->next - bytes;
}

void plugin_arena_free(struct arena *arena, tenon_call *call)
{
    for (struct arena_chunk *chunk = arena->chunks, *next; chunk; chunk = next) {
        next = chunk->next;
        call->host->free(call, chunk);
    }
    *arena = (struct arena){.is_temporary = arena->is_temporary};
}
