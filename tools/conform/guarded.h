/* Memory between guard bytes, which show stray writes, and beyond those guard pages, on which any access
 * crashes. */
#ifndef TOOLS_CONFORM_GUARDED_H
#define TOOLS_CONFORM_GUARDED_H

#include <sys/queue.h>
#include <tenon/plugin.h>

enum { GUARD_BYTE = 0xa5, GUARD_BYTES = 256 };

typedef struct guarded_memory {
    LIST_ENTRY(guarded_memory) link;
    char *data;
    size_t bytes;
    char *start; /* of what can be touched */
    char *end;
    char what[64];
    const char *sealed; /* why none of it may be touched now, or NULL */
} guarded_memory;

/* With `slack` 0 it ends at a page's end, as nearly as `alignment` allows, so that reading past it crashes.
 * `what` names it in findings. */
guarded_memory *guarded_new(size_t bytes, size_t alignment, size_t slack, const char *what);
/* Accepts NULL. */
void guarded_free(guarded_memory *freed);
/* Makes any access crash, with `reason` in the finding. NULL allows access again. */
void guarded_seal(guarded_memory *sealed, const char *reason);
/* Makes a finding and returns false if guard bytes were written. */
bool guarded_is_intact(const guarded_memory *checked);
/* The same, for guard bytes from `start` to `data` and from the end of that to `end`. */
bool guards_are_intact(const char *start, const char *data, size_t bytes, const char *end, const char *what);
/* For a signal handler. Leaves the text alone unless the address is in or beside guarded memory. */
void guarded_explain(const void *address, char *text, size_t capacity);

/* `bytes` is not 0. */
static inline bool is_filled_with(const void *data, size_t bytes, int filler)
{
    return *(const uint8_t *)data == filler && memcmp(data, (const uint8_t *)data + 1, bytes - 1) == 0;
}

/* Each block is guarded, and is checked when it is freed. */
extern const tenon_allocator guarded_allocator;

#endif
