/* Stands before the C library's allocator, to count its calls from every thread and to make one fail. */
#ifndef TESTS_HEAP_H
#define TESTS_HEAP_H

#include <stdatomic.h>
#include <stdbool.h>

extern atomic_ulong heap_allocations;
extern atomic_ulong heap_bytes; /* asked for in all */
extern atomic_ulong heap_frees;
/* The allocation that brings heap_allocations to this number fails. */
extern atomic_ulong heap_failing;
/* If set, so does each for which this says so. `caller` is an address in the code that asks. */
extern bool (*heap_refuses)(const void *caller);
/* Not under a sanitizer, which allocates past these functions too. */
extern atomic_long heap_live_blocks;
extern atomic_long heap_live_bytes;

#endif
