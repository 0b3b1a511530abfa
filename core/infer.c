/* A custom node's outputs: as the first backend that knows the operator infers them, or else as the file has
 * them. */
#include <stdlib.h>

#include "core/model.h"
#include "core/rules.h"

/* Asks `claims_custom`, and then `infer` if there is a node. A backend may not edit the graph meanwhile. */
static tenon_status ask(call *c, plugin *who, const char *name, const tenon_node *node, tenon_type *types,
                        tenon_shape *shapes)
{
    const tenon_backend *backend = &who->backend;
    bool editing = c->editing;
    c->editing = false;
    tenon_status status = INVOKE(c, who, backend->claims_custom(backend->self, &c->public, name));
    if (status == TENON_OK && node) {
        for (uint32_t i = 0; i < node->output_count; i++) {
            types[i] = node->outputs[i]->type;
            shapes[i] = node->outputs[i]->shape;
        }
        status = INVOKE(c, who, backend->infer(backend->self, &c->public, node, types, shapes));
    }
    c->editing = editing;
    return status;
}

/* *who is NULL if each declines. */
static tenon_status ask_backends(call *c, const char *name, const tenon_node *node, tenon_type *types,
                                 tenon_shape *shapes, plugin **who)
{
    for (uint32_t i = 0; i < c->model->backend_count; i++) {
        *who = c->model->backends[i];
        if (!(*who)->open || !(*who)->backend.claims_custom)
            continue;
        tenon_status status = ask(c, *who, name, node, types, shapes);
        if (status != TENON_ERROR_UNSUPPORTED)
            return status;
        call_forget(c);
    }
    *who = NULL;
    return TENON_OK;
}

/* A failure stays, as that of an edit does. */
bool host_claims_custom(tenon_call *public, const char *custom_name)
{
    call *c = call_of(public);
    plugin *who = NULL;
    c->stuck = c->stuck ||
               host_require(c, c->editing, "claims_custom", "by an importer or a pass") != TENON_OK ||
               ask_backends(c, custom_name, NULL, NULL, NULL, &who) != TENON_OK;
    return who && !c->stuck;
}

/* The answer may come from another process. */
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
    output->public.shape = *shape;
    return tensor_check_shape(c, output, node);
}

tenon_status infer_custom(call *c, const tenon_node *node)
{
    tenon_shape *shapes = core_calloc(c, node->output_count, sizeof *shapes + sizeof(tenon_type));
    if (!shapes)
        return TENON_ERROR_MEMORY;
    tenon_type *types = (tenon_type *)(shapes + node->output_count);
    plugin *who;
    tenon_status status =
        ask_backends(c, tenon_attr_text(node, TENON_ATTR_CUSTOM_NAME), node, types, shapes, &who);
    for (uint32_t i = 0; i < node->output_count && status == TENON_OK && who; i++)
        status = set_output(c, who, node, i, types[i], &shapes[i]);
    free(shapes);
    TENON_TRY(status);
    for (uint32_t i = 0; i < node->output_count; i++)
        if (node->outputs[i]->type == TENON_TYPE_UNKNOWN)
            return FAIL(c, invalid_graph(c), node, "output %u has no type", i);
    return TENON_OK;
}
