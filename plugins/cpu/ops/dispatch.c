/* Picks the tuned lowering of an operator. Each is tried in turn; if all decline, the reference kernel
 * runs. */
#include "ops.h"

static cpu_build_fn *const builders[TENON_OP_COUNT][2] = {
    [TENON_OP_CONV] = {cpu_build_depthwise, cpu_build_conv},
    [TENON_OP_DEPTHWISE_CONV] = {cpu_build_depthwise, cpu_build_conv},
    [TENON_OP_TRANSPOSE_CONV] = {cpu_build_transpose_conv},
    [TENON_OP_MAX_POOL] = {cpu_build_pool},
    [TENON_OP_AVERAGE_POOL] = {cpu_build_pool},
    [TENON_OP_FULLY_CONNECTED] = {cpu_build_constant_product},
    [TENON_OP_MATMUL] = {cpu_build_constant_product, cpu_build_matmul},
    [TENON_OP_MATMUL_INTEGER] = {cpu_build_constant_product},
    [TENON_OP_ATTENTION] = {cpu_build_attention},
    [TENON_OP_SAFE_ATTENTION] = {cpu_build_attention},
    [TENON_OP_LSTM] = {cpu_build_recurrent},
    [TENON_OP_GRU] = {cpu_build_recurrent},
    [TENON_OP_RNN] = {cpu_build_recurrent},
    [TENON_OP_DYNAMIC_QUANTIZE] = {cpu_build_dynamic_quantize},
    [TENON_OP_REDUCE_SUM] = {cpu_build_reduce},
    [TENON_OP_REDUCE_MEAN] = {cpu_build_reduce},
    [TENON_OP_REDUCE_MAX] = {cpu_build_reduce},
    [TENON_OP_REDUCE_MIN] = {cpu_build_reduce},
    [TENON_OP_ARG_MAX] = {cpu_build_arg_max},
    [TENON_OP_SOFTMAX] = {cpu_build_along_axis},
    [TENON_OP_LOG_SOFTMAX] = {cpu_build_along_axis},
    [TENON_OP_L2_NORMALIZE] = {cpu_build_along_axis},
    [TENON_OP_BATCH_NORM] = {cpu_build_batch_norm},
    [TENON_OP_LAYER_NORM] = {cpu_build_layer_norm},
    [TENON_OP_RESIZE] = {cpu_build_resize},
    [TENON_OP_RESHAPE] = {cpu_build_view},
    [TENON_OP_SQUEEZE] = {cpu_build_view},
    [TENON_OP_UNSQUEEZE] = {cpu_build_view},
    [TENON_OP_TRANSPOSE] = {cpu_build_transpose},
    [TENON_OP_SLICE] = {cpu_build_slice},
    [TENON_OP_PAD] = {cpu_build_pad},
    [TENON_OP_TILE] = {cpu_build_repeat},
    [TENON_OP_EXPAND] = {cpu_build_repeat},
    [TENON_OP_CONCAT] = {cpu_build_concat},
};

static bool has_empty_data(const tenon_node *node)
{
    for (uint32_t i = 0; i < node->input_count; i++) {
        bool may_be_empty = i > 0 && tenon_op_family(node->op) == TENON_FAMILY_MOVE;
        if (node->inputs[i] && !node->inputs[i]->bytes && !may_be_empty)
            return true;
    }
    return !node->outputs[0]->bytes;
}

static bool has_vast_data(const tenon_node *node)
{
    for (uint32_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] && tenon_elements(node->inputs[i]) > CPU_MAX_ELEMENTS)
            return true;
    return tenon_elements(node->outputs[0]) > CPU_MAX_ELEMENTS;
}

/* The kernels round only to nearest, with ties away from zero or to even. */
static bool states_other_rounding(const tenon_node *node)
{
    return states_rounding(node) && tenon_attr_int(node, TENON_ATTR_ROUNDING) > TENON_ROUNDING_HALF_EVEN;
}

/* The reference kernels compute such a node in floats and then round, and not as TensorFlow Lite does. */
static bool rounds_real_result(const tenon_node *node)
{
    return states_rounding(node) && node->outputs[0]->quant.count;
}

bool cpu_build_tuned(struct cpu_builder *builder, const struct cpu_fusion_group *group)
{
    if (tenon_node_has_type(group->node, TENON_TYPE_FLOAT64) || has_empty_data(group->node) ||
        has_vast_data(group->node) || states_other_rounding(group->node))
        return false;
    if (group->node->id < builder->exact_before && tenon_rounds_floats(group->node))
        return false;
    tenon_family family = tenon_op_family(group->node->op);
    /* Only conversions and tables give the reference kernel's bits for such a node. */
    if (builder->plugin->exact && rounds_real_result(group->node) && family != TENON_FAMILY_CONVERT)
        return family == TENON_FAMILY_BINARY && cpu_build_table(builder, group);
    switch (family) {
    case TENON_FAMILY_UNARY: return cpu_build_table(builder, group) || cpu_build_unary(builder, group);
    case TENON_FAMILY_BINARY: return cpu_build_table(builder, group) || cpu_build_binary(builder, group);
    case TENON_FAMILY_CONVERT: return cpu_build_table(builder, group) || cpu_build_convert(builder, group);
    default: break;
    }
    cpu_build_fn *const *tried = builders[group->node->op];
    return (tried[0] && tried[0](builder, group)) || (tried[1] && tried[1](builder, group));
}
