/* The last bit of a float can decide which integer it becomes. So with `exact`, a node that rounds floats
 * before the last one that quantises them needs the reference kernel's bits too. */
#ifndef TENON_SDK_EXACT_H
#define TENON_SDK_EXACT_H

#include <tenon/sdk/values.h>

/* The id of the last node, from `node` on, that quantises a float; 0 if there is none. */
static inline uint32_t tenon_last_quantiser(const tenon_node *node)
{
    uint32_t last = 0;
    for (; node; node = node->next)
        if (node->op == TENON_OP_DYNAMIC_QUANTIZE ||
            (node->op == TENON_OP_QUANTIZE && tenon_type_is_float(node->inputs[0]->type)))
            last = node->id;
    return last;
}

/* Whether it has a float result whose last bit may depend on the kernel. */
static inline bool tenon_rounds_floats(const tenon_node *node)
{
    tenon_family family = tenon_op_family(node->op);
    if (family == TENON_FAMILY_MOVE || family == TENON_FAMILY_CONVERT ||
        node->op == TENON_OP_DYNAMIC_QUANTIZE)
        return false;
    for (uint32_t i = 0; i < node->output_count; i++)
        if (node->outputs[i] && tenon_type_is_float(node->outputs[i]->type))
            return true;
    return false;
}

#endif
