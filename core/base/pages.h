/* Memory that is about to be filled. A page fault costs more than filling the page, so pages are asked for
 * together, and huge where they fit. */
#ifndef TENON_CORE_PAGES_H
#define TENON_CORE_PAGES_H

#include <stddef.h>

/* Whole pages, for munmap(). These two return NULL if memory runs out. */
void *pages_map(size_t bytes);
/* Aligned to TENON_ALIGNMENT; a large block is mapped, and a small one comes from the heap. */
void *pages_allocate(size_t bytes);
void pages_free(void *data, size_t bytes); /* accepts NULL */

/* Returns the whole pages within the range to the system. Their contents are lost. */
void discard_pages(const void *data, size_t bytes);

#endif
