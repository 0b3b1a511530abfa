/* Turns tensors that follow from constants and shapes into constants, through a plugin's evaluator. */
#include "core/model.h"
#include "core/rules.h"

enum { MOST_OUTPUTS = 4 };

static plugin *find_evaluator(const tenon_runtime *runtime)
{
    for (uint32_t i = 0; i < runtime->plugin_count; i++)
        if (runtime->plugins[i]->evaluator.evaluate)
            return runtime->plugins[i];
    return NULL;
}

/* The dimensions that a SHAPE node lists, or false while one is not known. */
static bool listed_dims(const tenon_node *node, int32_t dims[TENON_MAX_RANK])
{
    const tenon_shape *shape = &node->inputs[0]->shape;
    int32_t count = shape->rank < 0 ? 0 : tenon_axes(node, shape->rank, dims);
    for (int32_t i = 0; i < count; i++)
        if (dims[i] < 0 || dims[i] >= shape->rank || (dims[i] = shape->dims[dims[i]]) < 0)
            return false;
    return shape->rank >= 0;
}

/* Asked first, so that nothing is folded for the sake of a tensor that then cannot be. */
static bool is_foldable(graph *g, const tenon_tensor *asked, uint32_t depth)
{
    if (!asked || asked->kind == TENON_TENSOR_CONSTANT || tensor_of(asked)->found_in == g->search)
        return true;
    const tenon_node *node = asked->producer;
    if (!node || node->op == TENON_OP_CUSTOM)
        return false;
    if (depth == FOLD_MOST_DEPTH) {
        g->search_too_deep = true;
        return false;
    }
    int32_t dims[TENON_MAX_RANK];
    if (node->op == TENON_OP_SHAPE)
        return listed_dims(node, dims);
    for (uint32_t i = 0; i < node->input_count; i++)
        if (!is_foldable(g, node->inputs[i], depth + 1))
            return false;
    tensor_of(asked)->found_in = g->search;
    return true;
}

static tenon_status write_shape(const tenon_node *node, void *data)
{
    int32_t dims[TENON_MAX_RANK] = {0};
    listed_dims(node, dims);
    for (int32_t i = 0; data && i < node->outputs[0]->shape.dims[0]; i++) {
        if (node->outputs[0]->type == TENON_TYPE_INT32)
            ((int32_t *)data)[i] = dims[i];
        else
            ((int64_t *)data)[i] = dims[i];
    }
    return TENON_OK;
}

static tenon_status evaluate(call *c, plugin *who, const tenon_node *node, void *const *outputs)
{
    for (uint32_t i = 0; i < node->input_count; i++)
        if (node->inputs[i])
            TENON_TRY(constant_align(c, tensor_of(node->inputs[i])));
    return INVOKE(c, who, who->evaluator.evaluate(who->evaluator.self, &c->public, node, outputs));
}

static tenon_status pay_for(call *c, const tenon_node *node, bool only_if_cheap)
{
    for (uint32_t i = 0; i < node->output_count; i++)
        if (!tenon_shape_is_known(&node->outputs[i]->shape))
            return TENON_ERROR_UNSUPPORTED;
    uint64_t effort = effort_to_fold(node);
    if (only_if_cheap && !effort_can_spare(c, effort))
        return TENON_ERROR_UNSUPPORTED;
    return effort_spend(c, effort, node->outputs[0]);
}

static tenon_status fold_node(call *c, const tenon_node *node, bool only_if_cheap)
{
    TENON_TRY(rules_apply(c, node));
    plugin *who = node->op == TENON_OP_SHAPE ? NULL : find_evaluator(c->runtime);
    if (node->op != TENON_OP_SHAPE && (!who || c->depth == CALL_MOST_FRAMES))
        return TENON_ERROR_UNSUPPORTED;
    TENON_TRY(pay_for(c, node, only_if_cheap));
    void *outputs[MOST_OUTPUTS] = {0};
    tenon_status status = TENON_OK;
    for (uint32_t i = 0; i < node->output_count && status == TENON_OK; i++)
        if (!(outputs[i] = constant_allocate(c, tensor_of(node->outputs[i]), who)))
            status = TENON_ERROR_MEMORY;
    if (status == TENON_OK)
        status = who ? evaluate(c, who, node, outputs) : write_shape(node, outputs[0]);
    for (uint32_t i = 0; i < node->output_count; i++) {
        tensor *output = tensor_of(node->outputs[i]);
        if (status != TENON_OK) {
            constant_release(output);
            continue;
        }
        output->public.kind = TENON_TENSOR_CONSTANT;
        output->public.constant_id = ++c->model->last_constant_id;
    }
    TENON_TRY(status);
    graph_unlink_node(c->graph, node_of(node));
    return TENON_OK;
}

/* Goes no deeper than is_foldable() did. */
static tenon_status fold_tensor(call *c, const tenon_tensor *folded, bool only_if_cheap)
{
    if (!folded || folded->kind == TENON_TENSOR_CONSTANT)
        return TENON_OK;
    const tenon_node *node = folded->producer;
    for (uint32_t i = 0; i < node->input_count && node->op != TENON_OP_SHAPE; i++)
        TENON_TRY(fold_tensor(c, node->inputs[i], only_if_cheap));
    return fold_node(c, node, only_if_cheap);
}

static tenon_status fold(call *c, const tenon_tensor *folded, bool only_if_cheap, bool *done)
{
    c->graph->search++;
    c->graph->search_too_deep = false;
    tenon_status status = is_foldable(c->graph, folded, 0) ? fold_tensor(c, folded, only_if_cheap) : TENON_OK;
    *done = folded->kind == TENON_TENSOR_CONSTANT;
    if (status != TENON_ERROR_UNSUPPORTED)
        return status;
    call_forget(c);
    return TENON_OK;
}

tenon_status graph_fold(call *c, const tenon_tensor *folded, bool *done)
{
    return fold(c, folded, false, done);
}

tenon_status graph_fold_if_cheap(call *c, const tenon_tensor *folded, bool *done)
{
    return fold(c, folded, true, done);
}
