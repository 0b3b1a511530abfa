/* Small allocations that are freed together. */
#ifndef TENON_CORE_POOL_H
#define TENON_CORE_POOL_H

#include "core/call.h"

/* Starts zeroed. */
typedef struct pool {
    struct pool_chunk *chunks;
    size_t room; /* in the newest chunk */
} pool;

/* Each gives NULL, with the cause in the call, if memory runs out. New memory is zeroed. */
void *pool_take(call *c, pool *from, size_t count, size_t bytes);
/* A NUL follows the copy. */
void *pool_copy(call *c, pool *from, const void *data, size_t bytes);
const char *pool_text(call *c, pool *from, const char *text);
/* Returns `items`, or a larger copy, with room for one more than `count`. The array only ever grows this way.
 */
void *pool_grow(call *c, pool *from, const void *items, uint32_t count, size_t bytes);
/* Adds `item` to the array that `items` points at, and counts it. */
tenon_status pool_append(call *c, pool *from, void *items, uint32_t *count, const void *item, size_t bytes);
void pool_free(pool *all);

/* The same for an array and its count as lvalues. The item, or its initialiser in braces, comes last. */
#define POOL_APPEND(c, from, items, count, ...)                                                              \
    pool_append(c, from, (void *)&(items), &(count), (__typeof__(*(items))[]){__VA_ARGS__}, sizeof *(items))

#endif
