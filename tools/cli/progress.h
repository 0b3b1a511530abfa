/* A progress bar on standard error. It appears on a terminal once the work has taken a moment, and messages
 * and results print cleanly in between. */
#ifndef TOOLS_PROGRESS_H
#define TOOLS_PROGRESS_H

#include "tools/io/output.h"

/* Set the first two members. The clock starts at the first progress_show(). */
typedef struct progress {
    const char *title;
    bool is_logged; /* where there is no terminal, print a line every ten seconds */
    uint64_t started_ns, shown_ns;
} progress;

/* `share` runs from 0 to 1, or is negative if unknown. `doing` may be NULL, and is escaped. Cheap enough to
 * call for every step. */
void progress_show(progress *bar, double share, const char *doing);
void progress_end(progress *bar);

#endif
