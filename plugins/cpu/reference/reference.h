/* Plain kernels for every operator: the definition that tuned kernels and other backends are checked against.
 * They keep no state, allocate nothing and never read a tensor's `data`, so they run after its release. */
#ifndef CPU_REFERENCE_H
#define CPU_REFERENCE_H

#include "polling.h"

typedef struct reference_task {
    tenon_call *call; /* for tenon_fail() */
    const tenon_node *node;
    const void *const
        *inputs;          /* one for each of the node's, constants and parameters too; aligned for its type */
    void *const *outputs; /* overlap nothing */
    void *scratch;        /* reference_scratch() bytes, at TENON_ALIGNMENT */
    reference_pace *pace; /* set by reference_run() */
} reference_task;

/* TENON_OK, or tenon_decline() with the reason. With `exact` it declines a quantised node that TensorFlow
 * Lite defines and that it would round differently. */
tenon_status reference_supports(tenon_call *call, const tenon_node *node, bool exact);
size_t reference_scratch(const tenon_node *node);
/* Fails only on bad data, such as an index out of range, or if the run is stopped. */
tenon_status reference_run(const reference_task *task);

/* quantized/: integer kernels that equal TensorFlow Lite's reference kernels bit for bit. The functions above
 * use them for each node that they take. */
bool quantized_takes(const tenon_node *node);
size_t quantized_scratch(const tenon_node *node);
tenon_status quantized_run(const reference_task *task);

#endif
