/* Chooses between the integer kernels and the two widths of the plain ones. */
#include "reference.h"

#include "kernels.h"

static const quantized_kernel *integer_kernel_for(const tenon_node *node)
{
    return !states_rounding(node) || node->op == TENON_OP_QUANTIZE ? quantized_kernel_for(node) : NULL;
}

static const plain_kernels *plain_kernels_for(const tenon_node *node)
{
    return tenon_node_has_type(node, TENON_TYPE_FLOAT64) ? &plain_kernels_float64 : &plain_kernels_float32;
}

tenon_status reference_supports(tenon_call *call, const tenon_node *node)
{
    return integer_kernel_for(node) ? TENON_OK : plain_kernels_for(node)->supports(call, node);
}

size_t reference_scratch(const tenon_node *node)
{
    const quantized_kernel *integer = integer_kernel_for(node);
    if (integer && plain_has_results(node))
        return integer->scratch ? integer->scratch(node) : 0;
    return plain_kernels_for(node)->scratch(node);
}

/* The SDK's geometry functions read parameters from a tensor's `data`, which the graph may have released.
 * So kernels get a copy of the node whose tensors point at the task's inputs. */
typedef struct stand_in {
    tenon_node node;
    tenon_tensor tensors[REFERENCE_MAX_INPUTS];
    const tenon_tensor *inputs[REFERENCE_MAX_INPUTS];
} stand_in;

static const tenon_node *with_data(stand_in *copy, const reference_task *task)
{
    copy->node = *task->node;
    copy->node.inputs = copy->inputs;
    for (uint32_t i = 0; i < task->node->input_count; i++) {
        copy->inputs[i] = NULL;
        if (!task->node->inputs[i])
            continue;
        copy->tensors[i] = *task->node->inputs[i];
        copy->tensors[i].data = task->inputs[i];
        copy->inputs[i] = &copy->tensors[i];
    }
    return &copy->node;
}

tenon_status reference_run(const reference_task *task)
{
    const tenon_node *node = task->node;
    if (!plain_has_results(node))
        return TENON_OK;
    reference_poller poller = {.call = task->call};
    stand_in copy;
    reference_task own = *task;
    own.node = node->input_count > REFERENCE_MAX_INPUTS ? node : with_data(&copy, task);
    own.graph_node = node;
    own.poller = &poller;
    const quantized_kernel *integer = integer_kernel_for(node);
    if (integer)
        integer->run(&own);
    else
        TENON_TRY(plain_kernels_for(node)->run(&own));
    return poller.status;
}
