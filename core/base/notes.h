/* Lines about a model that `tenon inspect` shows. */
#ifndef TENON_CORE_NOTES_H
#define TENON_CORE_NOTES_H

#include "core/base/arena.h"

enum { MAX_NOTES = 4096 };

/* Starts zeroed. */
typedef struct notes {
    arena memory;
    tenon_note_info *items;
    uint32_t count;
    tenon_line_fn *forward; /* if set, it gets each line, and none is kept */
    void *forward_self;
} notes;

/* Adds to the notes that the call's context names, if any. A repeated note is dropped, and so is one that
 * finds no memory: no work fails for it. Returns false only for a repeated one. */
bool notes_add(const call *c, const char *text);

#endif
