#include "core/model/infer.h"

#include "core/graph/schema.h"
#include "core/graph/validate.h"
#include "core/model/fold.h"

static tenon_status fail_as_unfoldable(call *c, graph *g, const tenon_node *node,
                                       const tenon_tensor *parameter)
{
    if (!tensor_of(parameter)->depends_on_data && fold_is_too_deep(g, parameter))
        return FAIL(c, TENON_ERROR_LIMIT, node,
                    "'%s' decides a shape, and the arithmetic behind it is more than %d nodes deep",
                    parameter->name, MAX_FOLD_DEPTH);
    return FAIL(c, TENON_ERROR_UNSUPPORTED, node,
                "data-dependent shapes are not supported: '%s' decides a shape, and cannot be computed "
                "from constants and input shapes by the plugins that are loaded",
                parameter->name);
}

static tenon_status fold_parameters(call *c, const network *net, graph *g, const tenon_node *node, bool must)
{
    for (uint32_t left = schema_parameters(node); left; left &= left - 1) {
        const tenon_tensor *parameter = node->inputs[__builtin_ctz(left)];
        if (parameter->kind != TENON_TENSOR_CONSTANT)
            TENON_TRY(fold_tensor(c, net->runtime, g, parameter, FOLD_ALWAYS));
        if (must && parameter->kind != TENON_TENSOR_CONSTANT)
            return fail_as_unfoldable(c, g, node, parameter);
    }
    return TENON_OK;
}

tenon_status infer_node(call *c, const network *net, graph *g, const tenon_node *node)
{
    if (node->op == TENON_OP_CUSTOM)
        return infer_custom(c, net, node);
    TENON_TRY(fold_parameters(c, net, g, node, false));
    return apply_rule(c, node);
}

static tenon_status resolve_node(call *c, const network *net, graph *g, const tenon_node *node)
{
    TENON_TRY(fold_parameters(c, net, g, node, true));
    for (uint32_t i = 0; i < node->output_count; i++)
        if (!tenon_shape_is_known(&node->outputs[i]->shape))
            return FAIL(c, TENON_ERROR_UNSUPPORTED, node, "the shape of '%s' is not known before the run",
                        node->outputs[i]->name);
    return node->op == TENON_OP_SHAPE ? fold_tensor(c, net->runtime, g, node->outputs[0], FOLD_ALWAYS)
                                      : TENON_OK;
}

tenon_status infer_graph(call *c, const network *net, graph *g, bool resolve)
{
    bool has_changed = g->checked_count != g->edit_count;
    if (has_changed)
        TENON_TRY(graph_check_order(c, g));
    for (const tenon_node *node = g->public.first; node; node = node->next) {
        if (has_changed)
            TENON_TRY(infer_node(c, net, g, node));
        if (resolve)
            TENON_TRY(resolve_node(c, net, g, node));
    }
    TENON_TRY(graph_check_updates(c, g));
    g->checked_count = g->edit_count;
    graph_remove_unused_tensors(g);
    return TENON_OK;
}
