/* The helper process: starting it, noticing its end, and leaving nothing of it. */
#ifndef ISOLATE_PROCESS_H
#define ISOLATE_PROCESS_H

#include "protocol.h"

enum { MOST_UNREAPED = 8, MOST_FATE_BYTES = 96 };
#define MILLISECOND INT64_C(1000000)
#define SECOND (1000 * MILLISECOND)

/* Starts zeroed. */
typedef struct process {
    pid_t id; /* 0 while there is none */
    int socket;
    pid_t unreaped[MOST_UNREAPED]; /* killed, but stuck in the kernel */
    uint32_t unreaped_count;
} process;

int64_t monotonic_ns(void);

tenon_status process_start(tenon_call *call, process *p, const char *program, const char *plugin_name);
bool process_has_ended(const process *p);
/* Gives it this long to end, then kills it and its children, and reaps it. `fate` says what became of it,
 * such as "exited with status 3". Returns whether it exited by itself with status 0. */
bool process_stop(process *p, int64_t patience_ns, char fate[MOST_FATE_BYTES]);
/* For the child of a fork(): forgets the parent's helper, without a word to it. */
void process_disown(process *p);
/* Reaps those that were stuck and no longer are. */
void process_reap_stuck(process *p);

#endif
