#include "tests/cpu/single.h"

const tenon_quant *scaled(tenon_type type, tenon_quant *quant, const float *scale)
{
    *quant = (tenon_quant){1, 0, scale, NULL};
    return type == F32 ? NULL : quant;
}

static const tenon_tensor *operand_of(const tenon_cursor *at, const struct single *node, uint32_t index)
{
    static const float one = 1;
    tenon_quant store;
    const tenon_quant *quant = scaled(node->type, &store, &one);
    if (!index || !node->weight)
        return rig_input(at, node->type, node->shapes[index], quant);
    void *data;
    const tenon_tensor *constant =
        tenon_create_constant(at->call, NULL, node->type, node->shapes[index], quant, &data);
    REQUIRE(constant);
    memset(data, node->weight, constant->bytes);
    return constant;
}

void build_single(const tenon_cursor *at, void *argument)
{
    const struct single *node = argument;
    const tenon_tensor *operands[3] = {0}, *results[4] = {0};
    uint32_t count = 0, attr_count = 0;
    uint32_t result_count = node->op == TENON_OP_DETECT_BOXES ? 4 : node->op == TENON_OP_RNN ? 2 : 1;
    for (; count < COUNT(node->shapes) && node->shapes[count].rank; count++)
        operands[count] = operand_of(at, node, count);
    if (node->bias) {
        operands[2] =
            tenon_copy_constant(at->call, NULL, TENON_TYPE_INT32, TENON_SHAPE(1), NULL, &node->bias);
        count = 3;
    }
    while (attr_count < COUNT(node->attrs) && node->attrs[attr_count].count)
        attr_count++;
    float scale = node->output_scale > 0 ? node->output_scale : 1;
    tenon_quant quant;
    for (int round = 0; round <= node->repeats; round++) {
        for (uint32_t i = 0; i < result_count; i++)
            results[i] = tenon_new_tensor(at->call, NULL, node->type, scaled(node->type, &quant, &scale));
        tenon_emit_node(at, node->op, operands, count, node->attrs, attr_count, results, result_count);
        operands[0] = results[0];
    }
    for (uint32_t i = 0; i < result_count; i++)
        rig_output(at, results[i]);
}
