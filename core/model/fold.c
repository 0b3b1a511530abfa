#include "core/model/fold.h"

#include <sys/param.h>
#include <tenon/sdk/values.h>

#include "core/graph/constant.h"
#include "core/graph/validate.h"
#include "core/shape/rules.h"

typedef struct folding {
    call *call;
    graph *graph;
    plugin *evaluator; /* or NULL */
    fold_need need;
} folding;

/* A pass that works out a size may only bring to light a mistake that the model had all along. A failure is
 * then told as if the importer had met it. */
static void blame_model_if(call *c, bool is_to_blame)
{
    if (is_to_blame && c->context.phase == TENON_PHASE_PASS) {
        c->context.phase = TENON_PHASE_IMPORT;
        c->context.plugin = c->context.pass = NULL;
    }
}

/* Whether the node takes the place of one like it, which was too open for its rule to check in full. */
static bool was_unchecked(const tenon_node *node)
{
    for (uint32_t i = 0; i < node->output_count; i++)
        if (tensor_of(node->outputs[i])->ruled_as == node->op &&
            !tenon_shape_is_known(&node->outputs[i]->shape))
            return true;
    return false;
}

tenon_status apply_rule(call *c, const tenon_node *node)
{
    element_type types[MAX_RULE_OUTPUTS];
    tenon_shape shapes[MAX_RULE_OUTPUTS];
    SCOPE_CONTEXT(c);
    blame_model_if(c, node_of(node)->is_imported);
    TENON_TRY(derive_types(c, node, types));
    for (uint32_t i = 0; i < node->output_count; i++) {
        tensor_of(node->outputs[i])->public.type = types[i].type;
        tensor_of(node->outputs[i])->public.quant = types[i].quant;
    }
    blame_model_if(c, was_unchecked(node));
    TENON_TRY(derive_shapes(c, node, shapes));
    for (uint32_t i = 0; i < node->output_count; i++) {
        TENON_TRY(tensor_set_shape(c, &tensor_of(node->outputs[i])->public, &shapes[i], node));
        tensor_of(node->outputs[i])->ruled_as = node->op;
    }
    return TENON_OK;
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
static bool is_foldable(folding *f, const tenon_tensor *asked, uint32_t depth)
{
    if (!asked || asked->kind == TENON_TENSOR_CONSTANT || tensor_of(asked)->last_walk == f->graph->walk)
        return true;
    const tenon_node *node = asked->producer;
    if (!node || node->op == TENON_OP_CUSTOM || is_control(node) || depth == MAX_FOLD_DEPTH)
        return false;
    int32_t dims[TENON_MAX_RANK];
    if (node->op == TENON_OP_SHAPE)
        return listed_dims(node, dims);
    for (uint32_t i = 0; i < node->input_count; i++)
        if (!is_foldable(f, node->inputs[i], depth + 1))
            return false;
    tensor_of(asked)->last_walk = f->graph->walk;
    return true;
}

/* For operators that read their input many times, but have no multiply-adds. */
static uint64_t count_reads(const tenon_node *node)
{
    uint64_t results = tenon_elements(node->outputs[0]);
    uint64_t kernel = (uint64_t)tenon_attr_int_at(node, TENON_ATTR_KERNEL, 0) *
                      (uint64_t)tenon_attr_int_at(node, TENON_ATTR_KERNEL, 1);
    switch (node->op) {
    case TENON_OP_MAX_POOL:
    case TENON_OP_AVERAGE_POOL: return results * MIN(kernel, INT32_MAX);
    case TENON_OP_LRN:
        return results *
               MIN((uint64_t)tenon_attr_int(node, TENON_ATTR_WINDOW), tenon_elements(node->inputs[0]));
    case TENON_OP_DETECT_BOXES:
        return tenon_elements(node->inputs[1]) * (uint64_t)(tenon_attr_int_at(node, TENON_ATTR_LIMITS, 0) +
                                                            tenon_attr_int_at(node, TENON_ATTR_LIMITS, 2));
    case TENON_OP_FFT: return 256 * (uint64_t)tenon_elements(node->inputs[0]);
    case TENON_OP_UNIQUE: return 32 * (uint64_t)tenon_elements(node->inputs[0]);
    case TENON_OP_NON_MAX_SUPPRESSION:
        return (uint64_t)tenon_elements(node->outputs[1]) * (uint64_t)node->inputs[1]->shape.dims[2];
    default: return 0;
    }
}

uint64_t fold_cost(const tenon_node *node)
{
    uint64_t cost = count_macs(node) + count_reads(node);
    /* These read only the part of their first input that they give. */
    bool picks = node->op == TENON_OP_SHAPE || node->op == TENON_OP_SLICE || node->op == TENON_OP_GATHER;
    for (uint32_t i = picks; i < node->input_count; i++)
        cost += node->inputs[i] ? node->inputs[i]->bytes : 0;
    for (uint32_t i = 0; i < node->output_count; i++)
        cost += node->outputs[i]->bytes;
    return cost;
}

/* Here and below, TENON_ERROR_UNSUPPORTED leaves the node as it is. */
static tenon_status pay_for(const folding *f, const tenon_node *node)
{
    for (uint32_t i = 0; i < node->output_count; i++)
        if (!tenon_shape_is_known(&node->outputs[i]->shape))
            return TENON_ERROR_UNSUPPORTED;
    uint64_t cost = fold_cost(node);
    if (f->need == FOLD_IF_CHEAP && !budget_can_spare(f->graph, cost))
        return TENON_ERROR_UNSUPPORTED;
    return budget_spend(f->call, f->graph, cost, node->outputs[0]);
}

void write_shape(const tenon_node *node, void *data)
{
    int32_t dims[TENON_MAX_RANK] = {0};
    listed_dims(node, dims);
    for (int32_t i = 0; data && i < node->outputs[0]->shape.dims[0]; i++) {
        if (node->outputs[0]->type == TENON_TYPE_INT32)
            ((int32_t *)data)[i] = dims[i];
        else
            ((int64_t *)data)[i] = dims[i];
    }
}

/* `who` is NULL for a SHAPE node, which the core evaluates itself. */
static tenon_status evaluate(const folding *f, plugin *who, const tenon_node *node)
{
    void *outputs[MAX_RULE_OUTPUTS] = {0};
    for (uint32_t i = 0; i < node->output_count; i++)
        if (!(outputs[i] = constant_allocate(f->call, tensor_of(node->outputs[i]), who)))
            return TENON_ERROR_MEMORY;
    if (!who) {
        write_shape(node, outputs[0]);
        return TENON_OK;
    }
    for (uint32_t i = 0; i < node->input_count; i++)
        if (node->inputs[i])
            TENON_TRY(constant_align(f->call, f->graph, tensor_of(node->inputs[i]), who));
    return INVOKE(f->call, who, MODE_PLAIN, NULL, who->evaluator, evaluate, node, outputs);
}

static tenon_status fold_node(const folding *f, const tenon_node *node)
{
    TENON_TRY(apply_rule(f->call, node)); /* its inputs have just become constants */
    bool is_shape = node->op == TENON_OP_SHAPE;
    if (!is_shape && (!f->evaluator || f->call->plugin_depth == MAX_PLUGIN_DEPTH))
        return TENON_ERROR_UNSUPPORTED;
    TENON_TRY(pay_for(f, node));
    SCOPE_CONTEXT(f->call);
    blame_model_if(f->call, node_of(node)->is_imported);
    tenon_status status = evaluate(f, is_shape ? NULL : f->evaluator, node);
    for (uint32_t i = 0; i < node->output_count; i++) {
        tensor *output = tensor_of(node->outputs[i]);
        if (status != TENON_OK) {
            constant_release(output);
            continue;
        }
        output->public.kind = TENON_TENSOR_CONSTANT;
        output->public.constant_id = ++f->graph->shared->last_constant_id;
    }
    if (status == TENON_OK)
        graph_unlink_node(f->graph, node_of(node));
    return status;
}

/* Goes no deeper than is_foldable() did. */
static tenon_status fold_with_inputs(const folding *f, const tenon_tensor *folded)
{
    if (!folded || folded->kind == TENON_TENSOR_CONSTANT)
        return TENON_OK;
    const tenon_node *node = folded->producer;
    for (uint32_t i = 0; i < node->input_count && node->op != TENON_OP_SHAPE; i++)
        TENON_TRY(fold_with_inputs(f, node->inputs[i]));
    return fold_node(f, node);
}

plugin *find_evaluator(const tenon_runtime *runtime)
{
    for (uint32_t i = 0; i < runtime->plugin_count; i++)
        if (runtime->plugins[i]->evaluator.evaluate)
            return runtime->plugins[i];
    return NULL;
}

tenon_status fold_tensor(call *c, const tenon_runtime *runtime, graph *g, const tenon_tensor *folded,
                         fold_need need)
{
    folding f = {c, g, find_evaluator(runtime), need};
    g->walk++;
    tenon_status status = is_foldable(&f, folded, 0) ? fold_with_inputs(&f, folded) : TENON_OK;
    if (status != TENON_ERROR_UNSUPPORTED)
        return status;
    call_clear(c);
    return TENON_OK;
}
