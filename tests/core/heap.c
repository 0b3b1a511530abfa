#include "tests/core/heap.h"

#include <errno.h>
#include <stdlib.h>
#include <tenon/types.h>

#ifdef __SANITIZE_ADDRESS__
#define REAL(name) __interceptor_##name
#else
#define REAL(name) __libc_##name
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
atomic_ulong heap_frees;
atomic_ulong heap_failing;

UNCHECKED static bool may_allocate(void)
{
    if (++heap_allocations != heap_failing)
        return true;
    errno = ENOMEM;
    return false;
}

TENON_EXPORT UNCHECKED void *malloc(size_t bytes)
{
    return may_allocate() ? REAL(malloc)(bytes) : NULL;
}

TENON_EXPORT UNCHECKED void *calloc(size_t count, size_t bytes)
{
    return may_allocate() ? REAL(calloc)(count, bytes) : NULL;
}

TENON_EXPORT UNCHECKED void *realloc(void *memory, size_t bytes)
{
    return may_allocate() ? REAL(realloc)(memory, bytes) : NULL;
}

TENON_EXPORT UNCHECKED void *aligned_alloc(size_t alignment, size_t bytes)
{
    return may_allocate() ? REAL(memalign)(alignment, bytes) : NULL;
}

TENON_EXPORT UNCHECKED int posix_memalign(void **memory, size_t alignment, size_t bytes)
{
    return (*memory = aligned_alloc(alignment, bytes)) ? 0 : ENOMEM;
}

TENON_EXPORT UNCHECKED void free(void *memory)
{
    heap_frees += memory != NULL;
    REAL(free)(memory);
}
// NOLINTEND(bugprone-reserved-identifier, readability-inconsistent-declaration-parameter-name)
