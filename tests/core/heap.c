#include "tests/core/heap.h"

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <tenon/types.h>

#ifdef __SANITIZE_ADDRESS__
#define REAL(name) __interceptor_##name
#define USABLE_BYTES(memory) 0
#else
#define REAL(name) __libc_##name
#define USABLE_BYTES(memory) ((long)malloc_usable_size(memory))
#endif
/* These run before the sanitizers are ready. */
#define UNCHECKED __attribute__((no_sanitize("address", "undefined")))

// NOLINTBEGIN(bugprone-reserved-identifier, readability-inconsistent-declaration-parameter-name)
void *REAL(malloc)(size_t bytes);
void *REAL(calloc)(size_t count, size_t bytes);
void *REAL(realloc)(void *memory, size_t bytes);
void *REAL(memalign)(size_t alignment, size_t bytes);
void REAL(free)(void *memory);

atomic_ulong heap_allocations;
atomic_ulong heap_bytes;
atomic_ulong heap_frees;
atomic_ulong heap_failing;
bool (*heap_refuses)(const void *caller);
atomic_long heap_live_blocks;
atomic_long heap_live_bytes;

UNCHECKED static bool may_allocate(size_t bytes, const void *caller)
{
    heap_bytes += bytes;
    if (++heap_allocations != heap_failing && !(heap_refuses && heap_refuses(caller)))
        return true;
    errno = ENOMEM;
    return false;
}

#define MAY_ALLOCATE(bytes) may_allocate(bytes, __builtin_return_address(0))

UNCHECKED static void *tally(void *memory, int change)
{
    if (memory) {
        heap_live_blocks += change;
        heap_live_bytes += change * USABLE_BYTES(memory);
    }
    return memory;
}

TENON_EXPORT UNCHECKED void *malloc(size_t bytes)
{
    return MAY_ALLOCATE(bytes) ? tally(REAL(malloc)(bytes), 1) : NULL;
}

TENON_EXPORT UNCHECKED void *calloc(size_t count, size_t bytes)
{
    return MAY_ALLOCATE(count * bytes) ? tally(REAL(calloc)(count, bytes), 1) : NULL;
}

TENON_EXPORT UNCHECKED void *realloc(void *memory, size_t bytes)
{
    return MAY_ALLOCATE(bytes) ? tally(REAL(realloc)(tally(memory, -1), bytes), 1) : NULL;
}

TENON_EXPORT UNCHECKED void *aligned_alloc(size_t alignment, size_t bytes)
{
    return MAY_ALLOCATE(bytes) ? tally(REAL(memalign)(alignment, bytes), 1) : NULL;
}

TENON_EXPORT UNCHECKED int posix_memalign(void **memory, size_t alignment, size_t bytes)
{
    return MAY_ALLOCATE(bytes) && (*memory = tally(REAL(memalign)(alignment, bytes), 1)) ? 0 : ENOMEM;
}

/* Never made to fail: the fake drivers take their kernel's memory from it. */
TENON_EXPORT UNCHECKED void *memalign(size_t alignment, size_t bytes)
{
    return tally(REAL(memalign)(alignment, bytes), 1);
}

TENON_EXPORT UNCHECKED void free(void *memory)
{
    heap_frees += memory != NULL;
    REAL(free)(tally(memory, -1));
}
// NOLINTEND(bugprone-reserved-identifier, readability-inconsistent-declaration-parameter-name)
