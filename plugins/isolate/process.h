/* The helper process: starting it, noticing its end, and leaving nothing of it. */
#ifndef ISOLATE_PROCESS_H
#define ISOLATE_PROCESS_H

#include "plugins/common/clock.h"
#include "protocol.h"

enum { MAX_UNREAPED = 8, MAX_OUTCOME_BYTES = 96 };
#define MILLISECOND 1000000
#define SECOND (INT64_C(1000) * MILLISECOND)

/* Starts zeroed. */
typedef struct process {
    pid_t id; /* 0 while there is none */
    int socket;
    pid_t unreaped[MAX_UNREAPED]; /* killed, but stuck in the kernel */
    uint32_t unreaped_count;
} process;

tenon_status process_start(tenon_call *call, process *p, const char *program, const char *plugin_name);
bool process_has_ended(const process *p);
/* Gives it this long to end, then kills it and its children, and reaps it. `outcome` says what became of it,
 * such as "exited with status 3". Returns whether it exited by itself with status 0. */
bool process_stop(process *p, uint64_t wait_ns, char outcome[MAX_OUTCOME_BYTES]);
/* For the child of a fork(): forgets the parent's helper, without a word to it. */
void process_disown(process *p);
/* Reaps those that were stuck and no longer are. */
void process_reap_stuck(process *p);

#endif
