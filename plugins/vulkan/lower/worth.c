/* Whether a part of a graph has enough work to pay for its way to the device and back. */
#include <strings.h>

#include "plugins/vulkan/lower/builder.h"

/* Multiply-adds that a processor does in the time of one submission. These are guesses. */
static const double least_work[] = {
    [DEVICE_MOBILE] = 2e6, [DEVICE_INTEGRATED] = 2e6, [DEVICE_DISCRETE] = 4e6, [DEVICE_SOFTWARE] = 0};

enum { ELEMENT_WORK = 4 /* to read or write one */ };

static double products_per_result(const tenon_node *node)
{
    const tenon_shape *x = &node->inputs[0]->shape, *y = &node->outputs[0]->shape;
    switch (node->op) {
    case TENON_OP_CONV:
    case TENON_OP_DEPTHWISE_CONV:
    case TENON_OP_TRANSPOSE_CONV:
    case TENON_OP_FULLY_CONNECTED:
        return (double)tenon_elements(node->inputs[1]) / (y->rank ? MAX(y->dims[y->rank - 1], 1) : 1);
    case TENON_OP_MATMUL: return x->dims[x->rank - 1 - tenon_attr_int(node, TENON_ATTR_TRANSPOSE_A)];
    case TENON_OP_BLOCK_MATMUL: return x->dims[x->rank - 1];
    case TENON_OP_ATTENTION:
    case TENON_OP_SAFE_ATTENTION: return 2.0 * node->inputs[1]->shape.dims[node->inputs[1]->shape.rank - 2];
    default: return 0;
    }
}

/* Infinite if a size is not known. */
static double work_of(const tenon_node *node)
{
    if (node_varies(node))
        return INFINITY;
    double work = (double)tenon_elements(node->outputs[0]) * (ELEMENT_WORK + products_per_result(node));
    for (uint32_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] && !tenon_is_constant(node->inputs[i]))
            work += ELEMENT_WORK * (double)tenon_elements(node->inputs[i]);
    return work;
}

tenon_status wants_partition(void *self, tenon_call *call, const tenon_partition *partition)
{
    const gpu *g = self;
    if (partition->node_count == partition->graph->node_count || !strcasecmp(g->settings.device, "software"))
        return TENON_OK;
    double least = g->settings.least_work ? (double)g->settings.least_work : least_work[g->caps.device_class];
    double work = 0;
    for (uint32_t i = 0; i < partition->node_count; i++)
        work += work_of(partition->nodes[i]);
    if (work < least)
        return tenon_decline(
            call, "about %.0f multiply-adds are not worth the transfer; `least_work` is %.0f", work, least);
    return TENON_OK;
}
