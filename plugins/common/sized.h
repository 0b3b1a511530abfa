/* Reading the ABI's structs, which start with their own size and grow at the end from release to release. */
#ifndef COMMON_SIZED_H
#define COMMON_SIZED_H

#include <stdint.h>
#include <string.h>

/* Copies as much of `from` as both versions of the struct have, and zeroes the rest. NULL gives all zeros. */
static inline void copy_sized(void *to, size_t capacity, const void *from)
{
    uint32_t size = from ? *(const uint32_t *)from : 0;
    memset(to, 0, capacity);
    if (size)
        memcpy(to, from, size < capacity ? size : capacity);
}

#endif
