/* What the process holds. Its children count in all but the heap, and theirs as mapped. */
#ifndef TESTS_FOOTPRINT_H
#define TESTS_FOOTPRINT_H

#include <stdbool.h>

typedef struct footprint {
    long heap_blocks, heap_bytes;
    long mapped_bytes; /* without the heap; under a sanitizer, which maps for itself, of files only */
    long processes, threads, descriptors;
} footprint;

/* Only the heap, which is quick. */
footprint heap_footprint(void);
footprint take_footprint(void);
bool heap_has_grown(const footprint *before);
/* Prints both if they differ. `with_memory` compares heap and mappings too. */
bool footprint_is_back_at(const footprint *before, bool with_memory);
void print_footprint(const char *title, const footprint *taken);

#endif
