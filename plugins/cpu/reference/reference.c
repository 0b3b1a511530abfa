/* Chooses between the integer kernels and the two widths of the plain ones. */
#include "reference.h"

#include "kernels.h"

static bool has_integer_kernel(const tenon_node *node)
{
    return (!plain_states_rounding(node) || node->op == TENON_OP_QUANTIZE) && quantized_takes(node);
}

static const plain_kernels *plain_kernels_for(const tenon_node *node)
{
    return tenon_node_has_type(node, TENON_TYPE_FLOAT64) ? &plain_kernels_float64 : &plain_kernels_float32;
}

/* `exact` changes nothing: quantized/ takes all that TensorFlow Lite defines and that involves rounding. */
tenon_status reference_supports(tenon_call *call, const tenon_node *node, bool exact)
{
    (void)exact;
    return has_integer_kernel(node) ? TENON_OK : plain_kernels_for(node)->supports(call, node);
}

size_t reference_scratch(const tenon_node *node)
{
    if (plain_has_results(node) && has_integer_kernel(node))
        return quantized_scratch(node);
    return plain_kernels_for(node)->scratch(node);
}

tenon_status reference_run(const reference_task *task)
{
    const tenon_node *node = task->node;
    if (!plain_has_results(node))
        return TENON_OK;
    reference_pace pace = {.call = task->call};
    reference_task paced = *task;
    paced.pace = &pace;
    TENON_TRY(has_integer_kernel(node) ? quantized_run(&paced) : plain_kernels_for(node)->run(&paced));
    return pace.status;
}
