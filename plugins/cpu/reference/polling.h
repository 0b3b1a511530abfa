/* Polling, for the kernels whose work can be far more than a pass over their tensors. */
#ifndef CPU_REFERENCE_POLLING_H
#define CPU_REFERENCE_POLLING_H

#include <tenon/plugin.h>

enum { REFERENCE_WORK_FOR_A_POLL = 1 << 18 };

typedef struct reference_pace {
    tenon_call *call;
    uint64_t work;       /* since the last poll */
    tenon_status status; /* of the first poll that failed, which reference_run() returns */
} reference_pace;

/* Counts the elements that a part of the kernel visits. If this is false, it leaves its work unfinished. */
static inline bool reference_goes_on(reference_pace *pace, uint64_t work)
{
    pace->work += work + 1;
    if (pace->work >= REFERENCE_WORK_FOR_A_POLL && pace->status == TENON_OK) {
        pace->work = 0;
        pace->status = pace->call->host->poll(pace->call);
    }
    return pace->status == TENON_OK;
}

#endif
