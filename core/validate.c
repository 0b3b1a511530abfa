/* Checks of a whole graph, after which backends can trust it. */
#include "core/graph.h"
#include "core/rules.h"
#include "core/text.h"

enum { UNSEEN, AVAILABLE, UPDATED };

tenon_status tensor_check_shape(call *c, tensor *checked, const tenon_node *node)
{
    tenon_tensor *t = &checked->public;
    if (t->shape.rank < TENON_UNKNOWN || t->shape.rank > TENON_MAX_RANK)
        return FAIL(c, TENON_ERROR_LIMIT, node, "tensor '%s' has rank %d; the most is %d", t->name,
                    t->shape.rank, TENON_MAX_RANK);
    /* Empty axes count as 1 here, so that no product of dimensions can overflow later. */
    uint64_t bound = t->type == TENON_TYPE_UNKNOWN ? 1 : tenon_type_bytes(t->type);
    for (int32_t i = 0; i < TENON_MAX_RANK; i++) {
        if (i >= t->shape.rank)
            t->shape.dims[i] = 0;
        if (t->shape.dims[i] < TENON_UNKNOWN)
            return FAIL(c, invalid_graph(c), node, "tensor '%s' has a dimension of %d", t->name,
                        t->shape.dims[i]);
        if (t->shape.dims[i] > 1 && (bound *= (uint64_t)t->shape.dims[i]) > TENSOR_MOST_BYTES)
            return FAIL(c, TENON_ERROR_LIMIT, node, "tensor '%s' (%s) is larger than 2 GiB", t->name,
                        describe(t->type, &t->shape).text);
    }
    t->bytes =
        tenon_shape_is_known(&t->shape) ? tenon_shape_elements(&t->shape) * tenon_type_bytes(t->type) : 0;
    if (t->quant.count > 1 && t->shape.rank >= 0) {
        int32_t channels = t->quant.axis < t->shape.rank ? t->shape.dims[t->quant.axis] : 0;
        if (channels != TENON_UNKNOWN && (uint32_t)channels != t->quant.count)
            return FAIL(c, invalid_graph(c), node, "tensor '%s' (%s) has %u scales along axis %d", t->name,
                        describe(t->type, &t->shape).text, t->quant.count, t->quant.axis);
    }
    return TENON_OK;
}

static tenon_status check_available(call *c, const tenon_tensor *used, const tenon_node *user)
{
    if (used->kind == TENON_TENSOR_PLACEHOLDER ? user && user->op == TENON_OP_CUSTOM
                                               : tensor_of(used)->mark != UNSEEN)
        return TENON_OK;
    return FAIL(c, invalid_graph(c), user, "tensor '%s' is used %s", used->name,
                used->producer ? "before it is computed" : "but nothing gives it a value");
}

static tenon_status require_constant(call *c, const tenon_node *node, const tenon_tensor *parameter)
{
    bool done;
    TENON_TRY(graph_fold(c, parameter, &done));
    if (done)
        return TENON_OK;
    if (c->graph->search_too_deep && !tensor_of(parameter)->depends_on_data)
        return FAIL(c, TENON_ERROR_LIMIT, node,
                    "'%s' decides a shape, and the arithmetic behind it is more than %d nodes deep",
                    parameter->name, FOLD_MOST_DEPTH);
    return FAIL(c, TENON_ERROR_UNSUPPORTED, node,
                "data-dependent shapes are not supported: '%s' decides a shape, and cannot be computed "
                "from constants and input shapes by the plugins that are loaded",
                parameter->name);
}

static tenon_status resolve_node(call *c, const tenon_node *node)
{
    for (uint32_t i = 0; i < node->input_count; i++) {
        const tenon_tensor *input = node->inputs[i];
        if (input && input->kind != TENON_TENSOR_CONSTANT && signature_is_parameter(node->op, i))
            TENON_TRY(require_constant(c, node, input));
    }
    for (uint32_t i = 0; i < node->output_count; i++)
        if (!tenon_shape_is_known(&node->outputs[i]->shape))
            return FAIL(c, TENON_ERROR_UNSUPPORTED, node, "the shape of '%s' is not known before the run",
                        node->outputs[i]->name);
    bool done;
    return node->op == TENON_OP_SHAPE ? graph_fold(c, node->outputs[0], &done) : TENON_OK;
}

/* Its signature was checked when it was added, and no edit can change that. */
static tenon_status check_node(call *c, const tenon_node *node, bool resolve)
{
    bool reads_data = node->op == TENON_OP_CUSTOM;
    for (uint32_t i = 0; i < node->input_count; i++) {
        if (!node->inputs[i])
            continue;
        TENON_TRY(check_available(c, node->inputs[i], node));
        reads_data |= node->op != TENON_OP_SHAPE && tensor_of(node->inputs[i])->depends_on_data;
    }
    TENON_TRY(rules_apply(c, node));
    for (uint32_t i = 0; i < node->output_count; i++) {
        tensor_of(node->outputs[i])->mark = AVAILABLE;
        tensor_of(node->outputs[i])->depends_on_data = reads_data;
    }
    return resolve ? resolve_node(c, node) : TENON_OK;
}

static tenon_status check_update(call *c, const tenon_update *update)
{
    const tenon_tensor *state = update->state;
    const tenon_tensor *value = update->value;
    TENON_TRY(check_available(c, value, NULL));
    if (tensor_of(state)->mark == UPDATED)
        return FAIL(c, invalid_graph(c), NULL, "state '%s' is updated twice", state->name);
    tensor_of(state)->mark = UPDATED;
    if (value->type == state->type && (!tenon_shape_is_known(&value->shape) || value->bytes == state->bytes))
        return TENON_OK;
    return FAIL(c, invalid_graph(c), NULL, "state '%s' is %s, but its new value is %s", state->name,
                describe(state->type, &state->shape).text, describe(value->type, &value->shape).text);
}

static void remove_unused_tensors(graph *g)
{
    for (uint32_t i = 0; i < g->public.tensor_count; i++) {
        tensor *t = tensor_of(g->public.tensors[i]);
        bool is_port = t && (t->public.kind == TENON_TENSOR_INPUT ? t->mark != UNSEEN : t->mark == UPDATED);
        if (t && !is_port && !t->public.producer && !t->public.user_count && !t->public.output_uses)
            graph_drop_tensor(g, t);
    }
}

static tenon_status check_graph(call *c, bool resolve)
{
    const tenon_graph *g = &c->graph->public;
    for (uint32_t i = 0; i < g->tensor_count; i++) {
        tensor *t = tensor_of(g->tensors[i]);
        if (!t)
            continue;
        t->mark = t->public.kind == TENON_TENSOR_CONSTANT || t->public.kind == TENON_TENSOR_STATE;
        t->depends_on_data = t->public.kind != TENON_TENSOR_CONSTANT;
    }
    for (uint32_t i = 0; i < g->input_count; i++) {
        tensor *input = tensor_of(g->inputs[i].tensor);
        if (input->mark != UNSEEN)
            return FAIL(c, invalid_graph(c), NULL, "tensor '%s' is listed twice as an input",
                        input->public.name);
        input->mark = AVAILABLE;
    }
    for (const tenon_node *node = g->first; node; node = node->next)
        TENON_TRY(check_node(c, node, resolve));
    if (g->output_count == 0)
        return FAIL(c, invalid_graph(c), NULL, "the model has no outputs");
    for (uint32_t i = 0; i < g->output_count; i++)
        TENON_TRY(check_available(c, g->outputs[i].tensor, NULL));
    for (uint32_t i = 0; i < g->update_count; i++)
        TENON_TRY(check_update(c, &g->updates[i]));
    return TENON_OK;
}

tenon_status graph_validate(call *c, bool resolve)
{
    graph *g = c->graph;
    if (g->checked_count != g->edit_count)
        TENON_TRY(check_graph(c, resolve));
    else if (resolve) /* the rules would find what they found before */
        for (const tenon_node *node = g->public.first; node; node = node->next)
            TENON_TRY(resolve_node(c, node));
    g->checked_count = g->edit_count;
    remove_unused_tensors(g);
    return TENON_OK;
}
