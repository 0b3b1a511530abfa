/* Without the kernels of quantized/, every quantised node is computed in float. */
#include "reference.h"

bool quantized_takes(const tenon_node *node)
{
    (void)node;
    return false;
}

size_t quantized_scratch(const tenon_node *node)
{
    (void)node;
    return 0;
}

tenon_status quantized_run(const reference_task *task)
{
    return tenon_decline(task->call, "there are no integer kernels");
}
