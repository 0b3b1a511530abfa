/* A graph's storage and links. */
#include "core/graph/graph.h"

#include <stdlib.h>

#include "core/graph/constant.h"

graph *graph_create(call *c, const char *importer, graph_shared *shared)
{
    graph *g = checked_calloc(c, 1, sizeof *g);
    if (g) {
        g->public = (tenon_graph){.size = sizeof g->public, .importer = importer, .name = ""};
        g->shared = shared;
        g->budget_spent = &shared->spent_at_load;
        g->checked_count = UINT64_MAX;
    }
    return g;
}

graph *graph_create_like(call *c, const graph *other)
{
    graph *g = graph_create(c, other->public.importer, other->shared);
    if (g) {
        g->public.name = other->public.name;
        g->public.is_inner = other->public.is_inner;
        g->origin = other->origin;
        g->has_large_arithmetic = other->has_large_arithmetic;
        g->public.metadata = other->public.metadata;
        g->public.metadata_count = other->public.metadata_count;
    }
    return g;
}

void graph_release_constants(graph *g)
{
    for (uint32_t i = 0; i < g->public.tensor_count; i++) {
        tensor *t = tensor_of(g->public.tensors[i]);
        if (t && t->public.kind == TENON_TENSOR_CONSTANT && !t->is_kept)
            constant_release(t);
    }
}

void graph_number_nodes(graph *g)
{
    g->public.node_id_count = 0;
    for (const tenon_node *node = g->public.first; node; node = node->next)
        node_of(node)->public.id = g->public.node_id_count++;
}

void graph_destroy(graph *g)
{
    if (!g)
        return;
    for (uint32_t i = 0; i < g->public.tensor_count; i++)
        if (g->public.tensors[i])
            constant_release(tensor_of(g->public.tensors[i]));
    free(g->names.entries);
    arena_free(&g->node_memory);
    arena_free(&g->tensor_memory);
    arena_free(&g->memory);
    free(g);
}

static tenon_status list_tensor(call *c, graph *g, const tenon_tensor *listed)
{
    if (g->public.tensor_count == GRAPH_MAX_TENSORS)
        return FAIL(c, TENON_ERROR_LIMIT, NULL, "the graph has more than %d tensors", GRAPH_MAX_TENSORS);
    return ARENA_APPEND(c, &g->memory, g->public.tensors, g->public.tensor_count, listed);
}

tenon_status graph_skip_tensor(call *c, graph *g)
{
    return list_tensor(c, g, NULL);
}

tensor *graph_new_tensor(call *c, graph *g, const char *name)
{
    tensor *made = arena_alloc(c, &g->tensor_memory, 1, sizeof *made);
    if (!made)
        return NULL;
    made->public.size = sizeof made->public;
    made->public.id = g->public.tensor_count;
    return graph_name_tensor(c, g, made, name) || list_tensor(c, g, &made->public) ? NULL : made;
}

void graph_drop_tensor(graph *g, tensor *dropped)
{
    constant_release(dropped);
    ((const tenon_tensor **)g->public.tensors)[dropped->public.id] = NULL;
}

static void remove_use(graph_node *user, uint32_t index)
{
    tensor *used = tensor_of(user->public.inputs[index]);
    if (!used)
        return;
    const tenon_node **users = (const tenon_node **)used->public.users;
    uint32_t position = user->user_positions[index];
    uint32_t last = --used->public.user_count;
    users[position] = users[last];
    used->user_inputs[position] = used->user_inputs[last];
    node_of(users[position])->user_positions[used->user_inputs[position]] = position;
}

static tenon_status add_use(call *c, graph *g, graph_node *user, uint32_t index)
{
    tensor *used = tensor_of(user->public.inputs[index]);
    if (!used)
        return TENON_OK;
    uint32_t count = user->user_positions[index] = used->public.user_count;
    TENON_TRY(ARENA_APPEND(c, &g->memory, used->user_inputs, count, index));
    return ARENA_APPEND(c, &g->memory, used->public.users, used->public.user_count, &user->public);
}

tenon_status graph_set_input(call *c, graph *g, graph_node *user, uint32_t index, const tenon_tensor *input)
{
    remove_use(user, index);
    user->is_imported = false;
    ((const tenon_tensor **)user->public.inputs)[index] = input;
    g->edit_count++;
    return add_use(c, g, user, index);
}

graph_node *graph_link_node(call *c, graph *g, const tenon_node *prototype, const tenon_node *before)
{
    if (g->public.node_count == GRAPH_MAX_NODES || g->public.node_id_count == UINT32_MAX) {
        call_fail(c, TENON_ERROR_LIMIT, NULL, "the graph has more than %d nodes", GRAPH_MAX_NODES);
        return NULL;
    }
    graph_node *made = arena_alloc(c, &g->node_memory, 1, sizeof *made);
    if (!made ||
        !(made->user_positions = arena_alloc(c, &g->memory, prototype->input_count, sizeof(uint32_t))))
        return NULL;
    tenon_node *node = &made->public;
    *node = *prototype;
    node->id = g->public.node_id_count++;
    for (uint32_t i = 0; i < node->input_count; i++)
        if (add_use(c, g, made, i) != TENON_OK)
            return NULL;
    for (uint32_t i = 0; i < node->output_count; i++)
        tensor_of(node->outputs[i])->public.producer = node;
    node->next = before;
    node->previous = before ? before->previous : g->public.last;
    *(node->previous ? &node_of(node->previous)->public.next : &g->public.first) = node;
    *(before ? &node_of(before)->public.previous : &g->public.last) = node;
    g->public.node_count++;
    g->op_counts[node->op]++;
    g->edit_count++;
    return made;
}

void graph_unlink_node(graph *g, graph_node *unlinked)
{
    tenon_node *node = &unlinked->public;
    for (uint32_t i = 0; i < node->input_count; i++)
        remove_use(unlinked, i);
    for (uint32_t i = 0; i < node->output_count; i++)
        tensor_of(node->outputs[i])->public.producer = NULL;
    *(node->previous ? &node_of(node->previous)->public.next : &g->public.first) = node->next;
    *(node->next ? &node_of(node->next)->public.previous : &g->public.last) = node->previous;
    node->removed = true;
    g->public.node_count--;
    g->op_counts[node->op]--;
    g->edit_count++;
}

static tenon_status add_output_use(call *c, graph *g, tensor *leaving, uint32_t index, bool is_update)
{
    output_use *made = arena_alloc(c, &g->memory, 1, sizeof *made);
    if (!made)
        return TENON_ERROR_MEMORY;
    *made = (output_use){leaving->output_uses, index, is_update};
    leaving->output_uses = made;
    leaving->public.output_uses++;
    return TENON_OK;
}

tenon_status graph_add_port(call *c, graph *g, bool is_input, const tenon_port *port)
{
    if ((is_input ? g->public.input_count : g->public.output_count) == GRAPH_MAX_TENSORS)
        return FAIL(c, TENON_ERROR_LIMIT, NULL, "the graph has more than %d inputs or outputs",
                    GRAPH_MAX_TENSORS);
    g->edit_count++;
    if (is_input)
        return ARENA_APPEND(c, &g->memory, g->public.inputs, g->public.input_count, *port);
    TENON_TRY(ARENA_APPEND(c, &g->memory, g->public.outputs, g->public.output_count, *port));
    return add_output_use(c, g, tensor_of(port->tensor), g->public.output_count - 1, false);
}

tenon_status graph_add_update(call *c, graph *g, const tenon_tensor *state, const tenon_tensor *value)
{
    g->edit_count++;
    TENON_TRY(ARENA_APPEND(c, &g->memory, g->public.updates, g->public.update_count, {state, value}));
    return add_output_use(c, g, tensor_of(value), g->public.update_count - 1, true);
}

void graph_move_output_uses(graph *g, tensor *from, tensor *to)
{
    while (from->output_uses) {
        output_use *moved = from->output_uses;
        if (moved->is_update)
            ((tenon_update *)g->public.updates)[moved->index].value = &to->public;
        else
            ((tenon_port *)g->public.outputs)[moved->index].tensor = &to->public;
        from->output_uses = moved->next;
        moved->next = to->output_uses;
        to->output_uses = moved;
    }
    to->public.output_uses += from->public.output_uses;
    from->public.output_uses = 0;
    g->edit_count++;
}
