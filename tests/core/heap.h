/* Stands before the C library's allocator, to count its calls from every thread and to make one fail. */
#ifndef TESTS_HEAP_H
#define TESTS_HEAP_H

#include <stdatomic.h>

extern atomic_ulong heap_allocations;
extern atomic_ulong heap_frees;
/* The allocation that brings heap_allocations to this number fails. */
extern atomic_ulong heap_failing;

#endif
