/* Lines about a model that `tenon inspect` shows. */
#ifndef TENON_CORE_NOTES_H
#define TENON_CORE_NOTES_H

#include "core/pool.h"

/* Starts zeroed. */
enum { MOST_NOTES = 4096 };

typedef struct notes {
    pool memory;
    tenon_note_info *items;
    uint32_t count;
} notes;

/* Adds to c->notes. A repeated note is dropped, and so is one that finds no memory: no work fails for it. */
void host_note(tenon_call *public, const char *format, va_list args);

#endif
