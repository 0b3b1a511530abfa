/* Memory that a plugin shares with a device or another process. A fork() would share it with the child too,
 * which could then write over the parent's inputs through a pointer that it already has. So the child gets a
 * copy of each tracked mapping, at the same address, as it does of all other memory. */
#ifndef COMMON_MAPPINGS_H
#define COMMON_MAPPINGS_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/mman.h>

/* Private memory, with further flags of mmap(). NULL if that fails. */
static inline void *map_zeros(void *at, size_t bytes, int flags)
{
    void *data = mmap(at, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
    return data == MAP_FAILED ? NULL : data;
}

/* Maps a new memory file of zeros, which can be sealed further but never resized. NULL with errno set if that
 * fails; EFBIG is the process's limit on the size of a file. */
void *map_memory_file(size_t bytes, int *fd);

/* `fd` is the memory's file, and in the child will be the copy's. If it is -1, only the pages that lie wholly
 * within the memory are copied. False if memory runs out. */
bool mapping_track(void *data, size_t bytes, int fd);
void mapping_untrack(const void *data); /* accepts memory that is not tracked */
/* Whether this process is a child that could not get a copy, or has closed a tracked file's descriptor. */
bool mappings_were_lost(void);

#endif
