/* The `time_first` setting. A cache that is stored as [T,B,G,D] grows by adding bytes at its end, so its
 * present can lie where its past does. Only shapes and attributes change, since the other operands of its
 * nodes have one layout. */
#include "core/model/network.h"

enum { CACHE_RANK = 4 };

static int32_t time_axis(const tenon_node *node)
{
    return tenon_attr_int(node, TENON_ATTR_TIME_AXIS);
}

/* Whether all that read it, but for the update itself, can take another layout. */
static bool has_willing_users(const tenon_tensor *t, const tenon_node *update)
{
    for (uint32_t i = 0; i < t->user_count; i++) {
        const tenon_node *user = t->users[i];
        uint32_t operand = tensor_of(t)->user_inputs[i];
        if (user->op == TENON_OP_GROUPED_ATTENTION
                ? (operand != 1 && operand != 2) || time_axis(user) != time_axis(update)
                : operand || (user != update && user->op != TENON_OP_SHAPE))
            return false;
    }
    return t->shape.rank == CACHE_RANK && t->quant.count <= 1;
}

/* The node that makes an output of this input, if they are a cache that can grow. */
static const tenon_node *find_update(const tenon_tensor *past)
{
    for (uint32_t i = 0; i < past->user_count; i++) {
        const tenon_node *update = past->users[i];
        if (update->op != TENON_OP_CACHE_UPDATE)
            continue;
        const tenon_tensor *present = update->outputs[0];
        bool is_cache = !past->output_uses && !tensor_of(past)->sizes && present->output_uses == 1 &&
                        !tensor_of(present)->output_uses->is_update && has_willing_users(past, update) &&
                        has_willing_users(present, update) && past->shape.dims[time_axis(update)] < 0;
        return is_cache ? update : NULL;
    }
    return NULL;
}

static tenon_status set_attr(call *c, graph *g, const tenon_node *node, tenon_attr_key key,
                             const int32_t *values, uint32_t count)
{
    tenon_attr *attrs = arena_alloc(c, &g->memory, node->attr_count + 1, sizeof *attrs);
    if (!attrs || !(values = arena_copy(c, &g->memory, values, count * sizeof *values)))
        return TENON_ERROR_MEMORY;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < node->attr_count; i++)
        if (node->attrs[i].key != key)
            attrs[kept++] = node->attrs[i];
    attrs[kept] = (tenon_attr){key, count, values};
    node_of(node)->public.attrs = attrs;
    node_of(node)->public.attr_count = kept + 1;
    return TENON_OK;
}

static void move_to_front(void *items, size_t each, uint32_t index)
{
    char moved[sizeof(void *)];
    memcpy(moved, (char *)items + index * each, each);
    memmove((char *)items + each, items, index * each);
    memcpy(items, moved, each);
}

static tenon_status turn_port(call *c, graph *g, const tenon_port *port, uint32_t axis)
{
    const tenon_tensor *t = port->tensor;
    move_to_front(tensor_of(t)->public.shape.dims, sizeof *t->shape.dims, axis);
    move_to_front((void *)port->dim_names, sizeof *port->dim_names, axis);
    for (uint32_t i = 0; i < t->user_count; i++) {
        int32_t axes[TENON_MAX_RANK] = {0};
        bool is_shape = t->users[i]->op == TENON_OP_SHAPE;
        int32_t count = is_shape ? tenon_axes(t->users[i], CACHE_RANK, axes) : 1;
        for (int32_t j = 0; is_shape && j < count; j++)
            axes[j] = axes[j] == (int32_t)axis ? 0 : axes[j] + (axes[j] < (int32_t)axis);
        TENON_TRY(set_attr(c, g, t->users[i], is_shape ? TENON_ATTR_AXES : TENON_ATTR_TIME_AXIS, axes,
                           (uint32_t)count));
    }
    return TENON_OK;
}

/* A session starts with an empty cache, for a batch of one. Files often leave the size of a head free, but
 * the rows show it. */
static tenon_status turn_cache(call *c, graph *g, const tenon_kv_cache *cache)
{
    const tenon_port *past = &g->public.inputs[cache->input], *present = &g->public.outputs[cache->output];
    TENON_TRY(turn_port(c, g, past, cache->axis));
    TENON_TRY(turn_port(c, g, present, cache->axis));
    input_sizes sizes = {past->tensor->shape, {.rank = TENON_UNKNOWN}};
    const tenon_shape *rows = &present->tensor->producer->inputs[1]->shape;
    for (int32_t i = 2; rows->rank == CACHE_RANK && i < CACHE_RANK; i++)
        if (sizes.first.dims[i] < 0)
            sizes.first.dims[i] = rows->dims[i];
    sizes.first.dims[0] = 0;
    sizes.first.dims[1] = sizes.first.dims[1] < 0 ? 1 : sizes.first.dims[1];
    tensor_of(past->tensor)->sizes = arena_copy(c, &g->memory, &sizes, sizeof sizes);
    return tensor_of(past->tensor)->sizes ? TENON_OK : TENON_ERROR_MEMORY;
}

tenon_status caches_put_time_first(call *c, network *net, graph *g)
{
    uint32_t found = ++g->walk;
    for (uint32_t i = 0; i < g->public.input_count; i++) {
        tensor *past = tensor_of(g->public.inputs[i].tensor);
        const tenon_node *update = find_update(&past->public);
        if (!update)
            continue;
        tensor *present = tensor_of(update->outputs[0]);
        past->last_walk = present->last_walk = found;
        TENON_TRY(ARENA_APPEND(
            c, &net->memory, net->caches, net->cache_count,
            {sizeof(tenon_kv_cache), i, present->output_uses->index, (uint32_t)time_axis(update)}));
    }
    /* Keys and values have one layout. If that cannot be kept up, no cache is turned. */
    for (const tenon_node *node = g->public.first; net->cache_count && node; node = node->next)
        if (node->op == TENON_OP_GROUPED_ATTENTION && (tensor_of(node->inputs[1])->last_walk == found) !=
                                                          (tensor_of(node->inputs[2])->last_walk == found))
            net->cache_count = 0;
    for (uint32_t i = 0; i < net->cache_count; i++)
        TENON_TRY(turn_cache(c, g, &net->caches[i]));
    return TENON_OK;
}
