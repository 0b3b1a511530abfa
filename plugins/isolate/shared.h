/* Memory that the helper can map. */
#ifndef ISOLATE_SHARED_H
#define ISOLATE_SHARED_H

#include <tenon/plugin.h>

/* Fails with errno's cause: "cannot `what`: ...". */
tenon_status fail_with_errno(tenon_call *call, const char *what);

/* Sets `fd` and `data` for block->bytes zeroed bytes. The file can be sealed further, but never resized, so
 * the helper cannot make the mapping fault. */
tenon_status shared_create_file(tenon_call *call, tenon_block *block);
/* The same for memory that stays in use, of which the child of a fork() gets its own copy. */
tenon_status shared_create(tenon_call *call, tenon_block *block);
void shared_destroy(const tenon_block *block); /* accepts one whose `data` is NULL */
/* Registers the allocator from which the core takes a session's arena. */
tenon_status shared_register(tenon_call *call, void *self);

#endif
