/* Polling, for the kernels whose work can be far more than a pass over their tensors. */
#ifndef CPU_REFERENCE_POLLING_H
#define CPU_REFERENCE_POLLING_H

#include <tenon/plugin.h>

enum { REFERENCE_WORK_PER_POLL = 1 << 18 }; /* estimate: work between checks for cancellation */

typedef struct reference_poller {
    tenon_call *call;
    uint64_t work;       /* since the last poll */
    tenon_status status; /* of the first poll that failed, which reference_run() returns */
} reference_poller;

/* Adds `work` elements to the count, and polls when enough have passed. On false the kernel must return. */
static inline bool reference_may_continue(reference_poller *poller, uint64_t work)
{
    poller->work += work + 1;
    if (poller->work >= REFERENCE_WORK_PER_POLL && poller->status == TENON_OK) {
        poller->work = 0;
        poller->status = poller->call->host->poll(poller->call);
    }
    return poller->status == TENON_OK;
}

#endif
