#include "core/graph/copy.h"

#include "core/graph/constant.h"

static tenon_status copy_tensor(call *c, extraction *x, const tenon_tensor *original,
                                const tenon_tensor **result)
{
    if (!original || (*result = extracted(x, original)))
        return TENON_OK;
    tensor *copy = graph_new_tensor(c, x->into, original->name);
    if (!copy)
        return c->failure.status;
    uint32_t id = copy->public.id;
    copy->public = *original;
    copy->public.id = id;
    copy->public.producer = NULL;
    copy->public.users = NULL;
    copy->public.user_count = copy->public.output_uses = 0;
    copy->sizes = tensor_of(original)->sizes;
    copy->state_id = tensor_of(original)->state_id;
    copy->ruled_as = tensor_of(original)->ruled_as;
    copy->lists_dims = lists_dims(original);
    constant_share(copy, tensor_of(original));
    *result = x->copies[original->id] = &copy->public;
    return TENON_OK;
}

const tenon_tensor *extracted(const extraction *x, const tenon_tensor *original)
{
    const tenon_tensor *copy = x->copies[original->id];
    const tenon_graph *g = &x->into->public;
    return copy && copy->id < g->tensor_count && g->tensors[copy->id] == copy ? copy : NULL;
}

tenon_status extract_as_input(call *c, extraction *x, const tenon_tensor *original)
{
    tenon_port port = {.name = original->name};
    TENON_TRY(copy_tensor(c, x, original, &port.tensor));
    tensor *input = tensor_of(port.tensor);
    constant_release(input);
    input->public.kind = TENON_TENSOR_INPUT;
    input->state_id = 0;
    return graph_add_port(c, x->into, true, &port);
}

static tenon_status copy_operands(call *c, extraction *x, const tenon_tensor *const **operands,
                                  uint32_t count)
{
    const tenon_tensor **copies = arena_alloc(c, &x->into->node_memory, count, sizeof *copies);
    if (!copies)
        return TENON_ERROR_MEMORY;
    for (uint32_t i = 0; i < count; i++)
        TENON_TRY(copy_tensor(c, x, (*operands)[i], &copies[i]));
    *operands = copies;
    return TENON_OK;
}

tenon_status extract_node(call *c, extraction *x, const tenon_node *original)
{
    tenon_node copy = *original;
    TENON_TRY(copy_operands(c, x, &copy.inputs, copy.input_count));
    TENON_TRY(copy_operands(c, x, &copy.outputs, copy.output_count));
    return graph_link_node(c, x->into, &copy, NULL) ? TENON_OK : c->failure.status;
}

tenon_status extract_port(call *c, extraction *x, bool is_input, const tenon_port *original)
{
    tenon_port port = *original;
    TENON_TRY(copy_tensor(c, x, original->tensor, &port.tensor));
    return graph_add_port(c, x->into, is_input, &port);
}

tenon_status extract_update(call *c, extraction *x, const tenon_update *original)
{
    tenon_update update = {0};
    TENON_TRY(copy_tensor(c, x, original->state, &update.state));
    TENON_TRY(copy_tensor(c, x, original->value, &update.value));
    return graph_add_update(c, x->into, update.state, update.value);
}

tenon_status graph_copy_from(call *c, graph *g, const graph *original)
{
    const tenon_graph *from = &original->public;
    extraction x = {g, arena_alloc(c, &g->memory, from->tensor_count, sizeof *x.copies)};
    if (!x.copies)
        return TENON_ERROR_MEMORY;
    for (uint32_t i = 0; i < from->tensor_count; i++)
        TENON_TRY(from->tensors[i] ? copy_tensor(c, &x, from->tensors[i], &x.copies[i])
                                   : graph_skip_tensor(c, g));
    for (const tenon_node *node = from->first; node; node = node->next)
        TENON_TRY(extract_node(c, &x, node));
    for (uint32_t i = 0; i < from->input_count; i++)
        TENON_TRY(extract_port(c, &x, true, &from->inputs[i]));
    for (uint32_t i = 0; i < from->output_count; i++)
        TENON_TRY(extract_port(c, &x, false, &from->outputs[i]));
    for (uint32_t i = 0; i < from->update_count; i++)
        TENON_TRY(extract_update(c, &x, &from->updates[i]));
    return TENON_OK;
}
