#include "core/edit.h"

#include "core/model.h"
#include "core/rules.h"
#include "core/text.h"

static tenon_status may_edit(call *c)
{
    return c->stuck ? c->failure.status
                    : host_require(c, c->editing, "a graph edit", "by an importer or a pass");
}

/* Performs the edit unless an earlier one failed, and makes its own failure stay. */
#define EDIT(c, edit) stick(c, may_edit(c) != TENON_OK ? (c)->failure.status : (edit))

static tenon_status stick(call *c, tenon_status status)
{
    c->stuck = status != TENON_OK;
    return status;
}

static tenon_status check_member(call *c, const tenon_tensor *t)
{
    const tenon_graph *g = &c->graph->public;
    if (t && t->id < g->tensor_count && g->tensors[t->id] == t)
        return TENON_OK;
    return FAIL(c, TENON_ERROR_PLUGIN, NULL, "tensor '%s' is not in the graph", t ? t->name : "(null)");
}

static tenon_status check_live(call *c, const tenon_node *node)
{
    return node && !node->removed ? TENON_OK
                                  : FAIL(c, TENON_ERROR_PLUGIN, node, "the node is not in the graph");
}

static tenon_status copy_quant(call *c, tenon_tensor *t, const tenon_quant *given)
{
    static const int32_t least[TENON_TYPE_COUNT] = {[TENON_TYPE_INT8] = INT8_MIN,
                                                    [TENON_TYPE_INT16] = INT16_MIN,
                                                    [TENON_TYPE_INT32] = INT32_MIN,
                                                    [TENON_TYPE_INT64] = INT32_MIN};
    static const int32_t most[TENON_TYPE_COUNT] = {[TENON_TYPE_INT8] = INT8_MAX,
                                                   [TENON_TYPE_UINT8] = UINT8_MAX,
                                                   [TENON_TYPE_INT16] = INT16_MAX,
                                                   [TENON_TYPE_INT32] = INT32_MAX,
                                                   [TENON_TYPE_INT64] = INT32_MAX};
    if (!given->count)
        return TENON_OK;
    if (!most[t->type] || !given->scales || (given->count > 1 && given->axis < 0))
        return FAIL(c, invalid_graph(c), NULL, "tensor '%s' (%s) cannot be quantised along axis %d", t->name,
                    tenon_type_name(t->type), given->axis);
    float *scales = pool_take(c, &c->graph->memory, given->count, sizeof *scales);
    int32_t *zeros = pool_take(c, &c->graph->memory, given->count, sizeof *zeros);
    if (!scales || !zeros)
        return TENON_ERROR_MEMORY;
    memcpy(scales, given->scales, given->count * sizeof *scales);
    if (given->zero_points)
        memcpy(zeros, given->zero_points, given->count * sizeof *zeros);
    /* Converters give a channel of zero weights a scale of 0. */
    bool may_be_zero = t->kind == TENON_TENSOR_CONSTANT || given->count > 1;
    for (uint32_t i = 0; i < given->count; i++)
        if (!isfinite(scales[i]) || scales[i] < 0 || (scales[i] == 0 && !may_be_zero) ||
            zeros[i] < least[t->type] || zeros[i] > most[t->type])
            return FAIL(c, invalid_graph(c), NULL, "tensor '%s' (%s) has scale %g and zero point %d", t->name,
                        tenon_type_name(t->type), scales[i], zeros[i]);
    t->quant = (tenon_quant){given->count, given->count > 1 ? given->axis : 0, scales, zeros};
    return TENON_OK;
}

static tenon_status give_value(call *c, tensor *made, const tenon_tensor_spec *spec, void **writable)
{
    tenon_tensor *t = &made->public;
    bool is_constant = t->kind == TENON_TENSOR_CONSTANT;
    if (!tenon_shape_is_known(&t->shape))
        return FAIL(c, invalid_graph(c), NULL, "constant or state '%s' has no fixed shape", t->name);
    t->constant_id = is_constant ? ++c->model->last_constant_id : 0;
    if (writable) {
        TENON_TRY(effort_spend(c, t->bytes, t));
        return (*writable = constant_allocate(c, made, call_plugin(c))) ? TENON_OK : TENON_ERROR_MEMORY;
    }
    if (!is_constant && !spec->data)
        return TENON_OK;
    if (t->bytes && (!spec->data || spec->bytes < t->bytes))
        return FAIL(c, invalid_graph(c), NULL, "tensor '%s' (%s) needs %zu bytes, but has %zu", t->name,
                    describe(t->type, &t->shape).text, t->bytes, spec->data ? spec->bytes : 0);
    if (!t->bytes)
        return constant_allocate(c, made, NULL) ? TENON_OK : TENON_ERROR_MEMORY;
    bool borrows =
        is_constant && spec->flags & TENON_TENSOR_BORROWED && source_lends(c->model, spec->data, t->bytes);
    extent *from = borrows && c->model->extents ? extent_holding(c->model, spec->data, t->bytes) : NULL;
    TENON_TRY(constant_borrow(c, made, spec->data, from));
    return borrows ? TENON_OK : constant_make_own(c, made);
}

static tenon_status add_tensor(call *c, const tenon_tensor_spec *given, void **writable, tensor **result)
{
    tenon_tensor_spec spec;
    copy_sized(&spec, sizeof spec, given);
    if ((unsigned)spec.kind > TENON_TENSOR_PLACEHOLDER || (unsigned)spec.type >= TENON_TYPE_COUNT ||
        (spec.type == TENON_TYPE_UNKNOWN && spec.kind != TENON_TENSOR_COMPUTED))
        return FAIL(c, TENON_ERROR_PLUGIN, NULL, "a tensor has kind %d and type %d", spec.kind, spec.type);
    tensor *made = *result = graph_new_tensor(c, spec.name);
    if (!made)
        return c->failure.status;
    made->public.kind = spec.kind;
    made->public.type = spec.type;
    made->public.shape = spec.shape;
    made->public.source_index = spec.source_index;
    made->type_is_open = spec.type == TENON_TYPE_UNKNOWN;
    TENON_TRY(copy_quant(c, &made->public, &spec.quant));
    TENON_TRY(tensor_check_shape(c, made, NULL));
    if (spec.kind == TENON_TENSOR_CONSTANT || spec.kind == TENON_TENSOR_STATE)
        return give_value(c, made, &spec, writable);
    return host_require(c, !writable, "add_tensor", "with `writable` for a constant or state");
}

const tenon_tensor *host_add_tensor(tenon_call *public, const tenon_tensor_spec *given, void **writable)
{
    call *c = call_of(public);
    tensor *made = NULL;
    if (writable)
        *writable = NULL;
    return EDIT(c, add_tensor(c, given, writable, &made)) == TENON_OK ? &made->public : NULL;
}

static tenon_status copy_attrs(call *c, tenon_node *node, const tenon_node_spec *spec)
{
    tenon_attr *attrs = pool_take(c, &c->graph->memory, spec->attr_count, sizeof *attrs);
    if (!attrs)
        return TENON_ERROR_MEMORY;
    for (uint32_t i = 0; i < spec->attr_count; i++) {
        attrs[i] = spec->attrs[i];
        if ((unsigned)attrs[i].key >= TENON_ATTR_COUNT || attrs[i].count > INT32_MAX / 4)
            return FAIL(c, TENON_ERROR_PLUGIN, NULL, "attribute %d is unknown or too long", attrs[i].key);
        size_t each = attr_rows[attrs[i].key].type == TENON_ATTR_TYPE_BYTES ? 1 : 4;
        if (!(attrs[i].values = pool_copy(c, &c->graph->memory, attrs[i].values, attrs[i].count * each)))
            return TENON_ERROR_MEMORY;
    }
    node->attrs = attrs;
    node->attr_count = spec->attr_count;
    return TENON_OK;
}

static tenon_status check_operands(call *c, const tenon_node *node)
{
    for (uint32_t i = 0; i < node->input_count; i++)
        if (node->inputs[i])
            TENON_TRY(check_member(c, node->inputs[i]));
    for (uint32_t i = 0; i < node->output_count; i++) {
        tensor *output = tensor_of(node->outputs[i]);
        TENON_TRY(check_member(c, node->outputs[i]));
        if (output->public.kind != TENON_TENSOR_COMPUTED || output->public.producer)
            return FAIL(c, invalid_graph(c), node, "output '%s' has a value already", output->public.name);
        output->public.producer = node; /* catches one that is listed twice */
    }
    return TENON_OK;
}

static tenon_status add_node(call *c, const tenon_node_spec *given, graph_node **result)
{
    pool *memory = &c->graph->memory;
    pool *near_nodes = &c->graph->node_memory;
    tenon_node_spec spec;
    copy_sized(&spec, sizeof spec, given);
    if ((unsigned)spec.op >= TENON_OP_COUNT)
        return FAIL(c, TENON_ERROR_PLUGIN, NULL, "operator %d is unknown to this version of Tenon", spec.op);
    if (spec.input_count > GRAPH_MOST_TENSORS || spec.output_count > GRAPH_MOST_TENSORS)
        return FAIL(c, TENON_ERROR_LIMIT, NULL, "a node has more than %d operands", GRAPH_MOST_TENSORS);
    while (spec.op != TENON_OP_CUSTOM && spec.op != TENON_OP_CONCAT && spec.input_count &&
           !spec.inputs[spec.input_count - 1])
        spec.input_count--;
    /* In the pool, because a failure's record points at it. */
    tenon_node *node = pool_take(c, memory, 1, sizeof *node);
    if (!node)
        return TENON_ERROR_MEMORY;
    *node = (tenon_node){
        .size = sizeof *node,
        .op = spec.op,
        .source_index = spec.source_index,
        .name = pool_text(c, memory, spec.name),
        .source_op = pool_text(c, memory, spec.source_op),
        .input_count = spec.input_count,
        .output_count = spec.output_count,
        .inputs = pool_copy(c, near_nodes, spec.inputs, spec.input_count * sizeof *spec.inputs),
        .outputs = pool_copy(c, near_nodes, spec.outputs, spec.output_count * sizeof *spec.outputs)};
    if (!node->name || !node->source_op || !node->inputs || !node->outputs)
        return TENON_ERROR_MEMORY;
    TENON_TRY(copy_attrs(c, node, &spec));
    TENON_TRY(signature_check(c, node));
    TENON_TRY(check_operands(c, node));
    while (spec.before && spec.before->removed)
        spec.before = spec.before->next;
    if (!(*result = graph_link_node(c, node, spec.before)))
        return c->failure.status;
    return rules_apply(c, &(*result)->public);
}

const tenon_node *host_add_node(tenon_call *public, const tenon_node_spec *given)
{
    call *c = call_of(public);
    graph_node *made = NULL;
    return EDIT(c, add_node(c, given, &made)) == TENON_OK ? &made->public : NULL;
}

static tenon_status add_port(call *c, bool is_input, const char *name, const tenon_tensor *t,
                             const char *const *dim_names)
{
    TENON_TRY(check_member(c, t));
    if (is_input && t->kind != TENON_TENSOR_INPUT)
        return FAIL(c, invalid_graph(c), NULL, "input '%s' has a value already", t->name);
    tenon_port port = {.name = pool_text(c, &c->graph->memory, name && *name ? name : t->name), .tensor = t};
    for (int32_t i = 0; dim_names && i < t->shape.rank; i++)
        if (dim_names[i] && *dim_names[i] &&
            !(port.dim_names[i] = pool_text(c, &c->graph->memory, dim_names[i])))
            return TENON_ERROR_MEMORY;
    return port.name ? graph_add_port(c, is_input, &port) : TENON_ERROR_MEMORY;
}

tenon_status host_add_input(tenon_call *public, const char *name, const tenon_tensor *input,
                            const char *const *dim_names)
{
    call *c = call_of(public);
    return EDIT(c, add_port(c, true, name, input, dim_names));
}

tenon_status host_add_output(tenon_call *public, const char *name, const tenon_tensor *output)
{
    call *c = call_of(public);
    return EDIT(c, add_port(c, false, name, output, NULL));
}

static tenon_status add_update(call *c, const tenon_tensor *state, const tenon_tensor *value)
{
    TENON_TRY(check_member(c, state));
    TENON_TRY(check_member(c, value));
    TENON_TRY(host_require(c, state->kind == TENON_TENSOR_STATE, "add_update", "on a state"));
    return graph_add_update(c, state, value);
}

tenon_status host_add_update(tenon_call *public, const tenon_tensor *state, const tenon_tensor *value)
{
    call *c = call_of(public);
    return EDIT(c, add_update(c, state, value));
}

static tenon_status add_metadata(call *c, const char *name, const void *data, size_t bytes)
{
    tenon_graph *g = &c->graph->public;
    TENON_TRY(host_require(c, c->public.phase == TENON_PHASE_IMPORT, "add_metadata", "by an importer"));
    if (!source_lends(c->model, data, bytes))
        data = pool_copy(c, &c->graph->memory, data, bytes);
    if (!data || !(name = pool_text(c, &c->graph->memory, name)))
        return TENON_ERROR_MEMORY;
    return POOL_APPEND(c, &c->graph->memory, g->metadata, g->metadata_count, {name, data, bytes});
}

tenon_status host_add_metadata(tenon_call *public, const char *name, const void *borrowed, size_t bytes)
{
    call *c = call_of(public);
    return EDIT(c, add_metadata(c, name, borrowed, bytes));
}

tenon_status host_remove_node(tenon_call *public, const tenon_node *node)
{
    call *c = call_of(public);
    TENON_TRY(EDIT(c, check_live(c, node)));
    graph_unlink_node(c->graph, node_of(node));
    return TENON_OK;
}

static tenon_status remove_tensor(call *c, const tenon_tensor *t)
{
    if (t && t->id < c->graph->public.tensor_count && !c->graph->public.tensors[t->id])
        return TENON_OK;
    TENON_TRY(check_member(c, t));
    if (t->user_count || t->output_uses || t->producer || t->kind == TENON_TENSOR_INPUT ||
        t->kind == TENON_TENSOR_STATE)
        return FAIL(c, TENON_ERROR_PLUGIN, t->user_count ? t->users[0] : t->producer,
                    "tensor '%s' cannot be deleted: it is in use", t->name);
    graph_drop_tensor(c->graph, tensor_of(t));
    return TENON_OK;
}

tenon_status host_remove_tensor(tenon_call *public, const tenon_tensor *removed)
{
    call *c = call_of(public);
    return EDIT(c, remove_tensor(c, removed));
}

tenon_status host_rename_tensor(tenon_call *public, const tenon_tensor *renamed, const char *name)
{
    call *c = call_of(public);
    TENON_TRY(EDIT(c, check_member(c, renamed)));
    return EDIT(c, graph_name_tensor(c, tensor_of(renamed), name));
}

static tenon_status replace_uses(call *c, const tenon_tensor *from, const tenon_tensor *to)
{
    TENON_TRY(check_member(c, from));
    TENON_TRY(check_member(c, to));
    if (from == to)
        return TENON_OK;
    if (from->output_uses && from->type != to->type)
        return FAIL(c, invalid_graph(c), NULL, "output '%s' would change its type", from->name);
    for (uint32_t left = from->user_count; left--;)
        TENON_TRY(graph_set_input(c, node_of(from->users[left]), tensor_of(from)->user_inputs[left], to));
    graph_move_outlets(c->graph, tensor_of(from), tensor_of(to));
    return TENON_OK;
}

tenon_status host_replace_uses(tenon_call *public, const tenon_tensor *from, const tenon_tensor *to)
{
    call *c = call_of(public);
    return EDIT(c, replace_uses(c, from, to));
}

bool host_fold(tenon_call *public, const tenon_tensor *folded)
{
    call *c = call_of(public);
    bool done = false;
    return EDIT(c, check_member(c, folded)) == TENON_OK &&
           EDIT(c, (c->pass_name ? graph_fold_if_cheap : graph_fold)(c, folded, &done)) == TENON_OK && done;
}
