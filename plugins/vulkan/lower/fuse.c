/* Fusion of the nodes that follow an operation into its kernel. */
#include "plugins/vulkan/lower/builder.h"

bool set_activation(launch *l, const tenon_node *node)
{
    int32_t code = operation_code(node->op);
    if (!code || code >= DO_FIRST_BINARY)
        return false;
    l->s.p[P_ACTIVATION] = tenon_attr_int(node, TENON_ATTR_APPROXIMATE) ? DO_GELU_TANH : code;
    set_real(l, P_ALPHA, tenon_attr_float(node, code == DO_CLAMP ? TENON_ATTR_MIN : TENON_ATTR_ALPHA));
    set_real(l, P_BETA, tenon_attr_float(node, code == DO_CLAMP ? TENON_ATTR_MAX : TENON_ATTR_BETA));
    return true;
}

static void set_clamp(launch *l, enum parameter low, const tenon_node *node)
{
    set_real(l, low, tenon_attr_float(node, TENON_ATTR_MIN));
    set_real(l, low + 1, tenon_attr_float(node, TENON_ATTR_MAX));
}

/* The partition's next node if it is the only user of the float tensor `t`, which then need not be stored. */
static const tenon_node *sole_consumer(const builder *b, const tenon_tensor *t)
{
    uint32_t next = b->position + b->fused + 1;
    if (!b->program || next >= b->program->partition->node_count || t->type != TENON_TYPE_FLOAT32)
        return NULL;
    const tenon_node *node = b->program->partition->nodes[next];
    return tenon_sole_user(t) == node ? node : NULL;
}

void set_fused_result(builder *b, launch *l, bool residual)
{
    const tenon_tensor *y = b->node->outputs[0];
    set_clamp(l, P_LOW, b->node);
    set_rounding(b, l);

    const tenon_node *next = sole_consumer(b, y);
    if (residual && next && next->op == TENON_OP_ADD &&
        tenon_shape_equal(&next->inputs[0]->shape, &next->inputs[1]->shape)) {
        l->s.p[P_RESIDUAL] = 1;
        set_operand(l, SLOT_C, real_operand(b, next->inputs[next->inputs[0]->id == y->id]));
        set_clamp(l, P_SUM_LOW, next);
        y = next->outputs[0];
        b->fused++;
        next = sole_consumer(b, y);
    }
    if (next && set_activation(l, next)) {
        y = next->outputs[0];
        b->fused++;
    }
    set_operand(l, SLOT_Y, real_operand(b, y));
}
