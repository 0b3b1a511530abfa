/* Memory between guard bytes, and beyond those between pages that cannot be touched. */
#ifndef TOOLS_CONFORM_FENCE_H
#define TOOLS_CONFORM_FENCE_H

#include <sys/queue.h>
#include <tenon/plugin.h>

enum { GUARD_BYTE = 0xa5, GUARD_BYTES = 256 };

typedef struct fence {
    LIST_ENTRY(fence) link;
    char *data;
    size_t bytes;
    char *start; /* of what can be touched */
    char *end;
    char what[64];
    const char *sealed; /* why none of it may be touched now, or NULL */
} fence;

/* With `slack` 0 it ends at a page's end, as nearly as `alignment` allows, so that reading past it crashes.
 * `what` names it in findings. */
fence *fence_new(size_t bytes, size_t alignment, size_t slack, const char *what);
/* Accepts NULL. */
void fence_free(fence *freed);
/* NULL opens it again. */
void fence_seal(fence *sealed, const char *reason);
/* Makes a finding and returns false if guard bytes were written. */
bool fence_is_intact(const fence *checked);
/* The same, for guard bytes from `start` to `data` and from the end of that to `end`. */
bool guards_are_intact(const char *start, const char *data, size_t bytes, const char *end, const char *what);
/* For a signal handler. Leaves the text alone if the address is near no fence. */
void fence_explain(const void *address, char *text, size_t capacity);

/* Each block is a fence, and is checked when it is freed. */
extern const tenon_allocator fence_allocator;

#endif
