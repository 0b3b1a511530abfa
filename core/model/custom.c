/* A custom node's outputs: as the first backend that knows the operator infers them, or else as the file has
 * them. */
#include <stdlib.h>

#include "core/graph/schema.h"
#include "core/graph/validate.h"
#include "core/host/frame.h"
#include "core/model/infer.h"

/* Asks `claims_custom`, and then `infer` if there is a node. */
static tenon_status ask(call *c, plugin *who, const char *name, const tenon_node *node, tenon_type *types,
                        tenon_shape *shapes)
{
    TENON_TRY(INVOKE_BACKEND(c, who, MODE_PLAIN, NULL, claims_custom, name));
    if (!node)
        return TENON_OK;
    for (uint32_t i = 0; i < node->output_count; i++) {
        types[i] = node->outputs[i]->type;
        shapes[i] = node->outputs[i]->shape;
    }
    return INVOKE_BACKEND(c, who, MODE_PLAIN, NULL, infer, node, types, shapes);
}

/* *who is NULL if each declines. */
static tenon_status ask_backends(call *c, const network *net, const char *name, const tenon_node *node,
                                 tenon_type *types, tenon_shape *shapes, plugin **who)
{
    for (uint32_t i = 0; i < net->backend_count; i++) {
        TENON_TRY(demand_custom(c, net->runtime, &net->backends[i]));
        *who = net->backends[i];
        if (!(*who)->open || !(*who)->backend.claims_custom)
            continue;
        tenon_status status = ask(c, *who, name, node, types, shapes);
        if (status != TENON_ERROR_UNSUPPORTED)
            return status;
        call_clear(c);
    }
    *who = NULL;
    return TENON_OK;
}

tenon_status custom_is_claimed(call *c, const network *net, const char *name, bool *is_claimed)
{
    plugin *who;
    TENON_TRY(ask_backends(c, net, name, NULL, NULL, NULL, &who));
    *is_claimed = who != NULL;
    return TENON_OK;
}

/* The answer is checked, since it may come from another process. */
static tenon_status set_output(call *c, const plugin *who, const tenon_node *node, uint32_t index,
                               tenon_type type, const tenon_shape *shape)
{
    tensor *output = tensor_of(node->outputs[index]);
    bool is_valid = type != TENON_TYPE_UNKNOWN && (unsigned)type < TENON_TYPE_COUNT &&
                    (!output->public.quant.count || type == output->public.type) &&
                    shape->rank >= TENON_UNKNOWN && shape->rank <= TENON_MAX_RANK;
    for (int32_t i = 0; is_valid && i < shape->rank; i++)
        is_valid = shape->dims[i] >= TENON_UNKNOWN;
    if (!is_valid)
        return FAIL(c, TENON_ERROR_PLUGIN, node, "%s inferred an invalid type or shape for output %u",
                    who->info.name, index);
    output->public.type = type;
    return tensor_set_shape(c, &output->public, shape, node);
}

tenon_status infer_custom(call *c, const network *net, const tenon_node *node)
{
    tenon_shape *shapes = checked_calloc(c, node->output_count, sizeof *shapes + sizeof(tenon_type));
    if (!shapes)
        return TENON_ERROR_MEMORY;
    tenon_type *types = (tenon_type *)(shapes + node->output_count);
    plugin *who;
    tenon_status status =
        ask_backends(c, net, tenon_attr_text(node, TENON_ATTR_CUSTOM_NAME), node, types, shapes, &who);
    for (uint32_t i = 0; i < node->output_count && status == TENON_OK && who; i++)
        status = set_output(c, who, node, i, types[i], &shapes[i]);
    free(shapes);
    TENON_TRY(status);
    for (uint32_t i = 0; i < node->output_count; i++)
        if (node->outputs[i]->type == TENON_TYPE_UNKNOWN)
            return FAIL(c, invalid_graph(c), node, "output %u has no type", i);
    return TENON_OK;
}
