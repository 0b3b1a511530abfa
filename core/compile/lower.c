/* Lowers an entry point and its bodies to instructions and segments; model.h has the idea. */
#include <stdlib.h>

#include "core/compile/model.h"
#include "core/compile/shape_program.h"

typedef struct lowering {
    call *call;
    tenon_model *model;
    entry_point *entry;
    arena temporary;
    bool *is_lowered; /* for each scope */
} lowering;

/* One graph that is being lowered. */
typedef struct level {
    scope *scope;
    uint32_t *value_of; /* by tensor id */
    extraction x;
} level;

static arena *lasting(const lowering *l)
{
    return &l->model->net.memory;
}

static tenon_status new_value(lowering *l, const tenon_tensor *t, uint32_t *value)
{
    *value = l->model->value_count;
    return ARENA_APPEND(l->call, lasting(l), l->model->values, l->model->value_count,
                        {.tensor = t, .backend = ANY_BACKEND});
}

/* All entry points share one value for each state. */
static tenon_status find_state(lowering *l, const tenon_tensor *state, uint32_t *value)
{
    tenon_model *model = l->model;
    while (model->state_count < tensor_of(state)->state_id)
        TENON_TRY(ARENA_APPEND(l->call, lasting(l), model->state_values, model->state_count, NO_VALUE));
    uint32_t *known = &model->state_values[tensor_of(state)->state_id - 1];
    if (*known == NO_VALUE)
        TENON_TRY(new_value(l, state, known));
    model->values[ *value = *known].is_lasting = true;
    return TENON_OK;
}

static tenon_status find_value(lowering *l, const level *at, const tenon_tensor *t, uint32_t *value)
{
    uint32_t *known = &at->value_of[t->id];
    if (*known == NO_VALUE && t->kind == TENON_TENSOR_CONSTANT) {
        tensor_of(t)->is_kept = true;
        TENON_TRY(constant_make_own(l->call, at->scope->graph, tensor_of(t), NULL));
        TENON_TRY(new_value(l, t, known));
        l->model->values[*known].is_constant = true;
    }
    if (*known == NO_VALUE)
        TENON_TRY(t->kind == TENON_TENSOR_STATE ? find_state(l, t, known) : new_value(l, t, known));
    *value = *known;
    return TENON_OK;
}

static tenon_status find_values(lowering *l, const level *at, arena *memory,
                                const tenon_tensor *const *tensors, uint32_t count, uint32_t **values)
{
    if (!(*values = arena_alloc(l->call, memory, count, sizeof **values)))
        return TENON_ERROR_MEMORY;
    for (uint32_t i = 0; i < count; i++)
        TENON_TRY(find_value(l, at, tensors[i], &(*values)[i]));
    return TENON_OK;
}

static tenon_status emit(lowering *l, opcode code, uint32_t from, uint32_t to, const tenon_node *node)
{
    return ARENA_APPEND(l->call, lasting(l), l->entry->code, l->entry->instruction_count,
                        {code, from, to, node});
}

/* Makes the jump at `position` go to the next instruction that is emitted. */
static void land_here(const lowering *l, uint32_t position)
{
    l->entry->code[position].to = l->entry->instruction_count;
}

static tenon_status add_segment(lowering *l, const scope *within, graph *g, segment **result)
{
    segment *s = *result = arena_alloc(l->call, lasting(l), 1, sizeof *s);
    if (!s)
        return TENON_ERROR_MEMORY;
    *s = (segment){.body = within->depth ? within->name : "", .graph = g};
    g->origin = (uint64_t)(within - l->model->net.scopes) << 32 | l->entry->segment_count;
    list_init(&s->plans);
    TENON_TRY(emit(l, RUN, l->entry->segment_count, 0, NULL));
    return ARENA_APPEND(l->call, lasting(l), l->entry->segments, l->entry->segment_count, s);
}

static tenon_status lower_segment(lowering *l, level *at, const tenon_node *first, const tenon_node *end)
{
    const tenon_tensor **ports;
    segment *s;
    graph *g = at->x.into = graph_create_like(l->call, at->scope->graph);
    TENON_TRY(network_adopt(l->call, &l->model->net, g));
    g->public.is_inner = true;
    TENON_TRY(segment_extract(l->call, &at->x, first, end, &ports));
    TENON_TRY(add_segment(l, at->scope, g, &s));
    return find_values(l, at, lasting(l), ports, g->public.input_count + g->public.output_count, &s->values);
}

static tenon_status lower_graph(lowering *l, scope *own, const uint32_t *inputs, const uint32_t *results);

static tenon_status fail_as_altered(const lowering *l, const tenon_node *node)
{
    return FAIL(l->call, TENON_ERROR_PLUGIN, node, "a pass has made it disagree with its bodies");
}

static tenon_status find_body(lowering *l, const level *at, const tenon_node *node, uint32_t index,
                              scope **body)
{
    const network *net = &l->model->net;
    uint32_t number = (uint32_t)tenon_attr_int_at(node, TENON_ATTR_BODIES, index);
    *body = &net->scopes[number < net->scope_count ? number : 0];
    if (!(*body)->depth || !(*body)->graph || &net->scopes[(*body)->parent] != at->scope ||
        l->is_lowered[number])
        return fail_as_altered(l, node);
    l->is_lowered[number] = true;
    return TENON_OK;
}

static bool are_alike(const tenon_port *ports, const tenon_tensor *const *tensors, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        if (ports[i].tensor->type != tensors[i]->type ||
            !tenon_quant_equal(&ports[i].tensor->quant, &tensors[i]->quant))
            return false;
    return true;
}

static tenon_status lower_if(lowering *l, const level *at, const tenon_node *node, const uint32_t *inputs,
                             const uint32_t *outputs)
{
    uint32_t jump = l->entry->instruction_count, taken = 1;
    TENON_TRY(emit(l, JUMP_UNLESS, inputs[0], 0, node));
    for (uint32_t i = 0; i < 2; i++) {
        scope *branch;
        TENON_TRY(find_body(l, at, node, i, &branch));
        const tenon_graph *g = &branch->graph->public;
        if (g->input_count > node->input_count - taken || g->output_count != node->output_count ||
            !are_alike(g->inputs, node->inputs + taken, g->input_count) ||
            !are_alike(g->outputs, node->outputs, g->output_count))
            return fail_as_altered(l, node);
        TENON_TRY(lower_graph(l, branch, inputs + taken, outputs));
        taken += g->input_count;
        TENON_TRY(i ? TENON_OK : emit(l, JUMP, 0, 0, node));
        land_here(l, jump);
        jump = l->entry->instruction_count - 1;
    }
    return TENON_OK;
}

static bool is_loop_body(const tenon_graph *g, const tenon_node *node, uint32_t carried)
{
    return g->input_count == node->input_count - 1 && g->output_count == 1 + node->output_count &&
           carried <= g->input_count && carried <= node->output_count &&
           g->outputs[0].tensor->type == TENON_TYPE_BOOL &&
           are_alike(g->inputs, node->inputs + 1, g->input_count) &&
           are_alike(g->inputs, node->outputs, carried) &&
           are_alike(g->outputs + 1, node->outputs, node->output_count);
}

/* The loop's outputs hold the carried values. A turn writes their next values elsewhere, since it still reads
 * the present ones, and they are copied back at its end. */
static tenon_status lower_while(lowering *l, const level *at, const tenon_node *node, uint32_t *inputs,
                                const uint32_t *outputs)
{
    scope *body;
    TENON_TRY(find_body(l, at, node, 0, &body));
    const tenon_graph *g = &body->graph->public;
    uint32_t carried = (uint32_t)tenon_attr_int(node, TENON_ATTR_CARRIED);
    if (!is_loop_body(g, node, carried))
        return fail_as_altered(l, node);
    uint32_t *results = arena_alloc(l->call, &l->temporary, g->output_count, sizeof *results);
    TENON_TRY(results ? new_value(l, g->outputs[0].tensor, &results[0]) : TENON_ERROR_MEMORY);
    TENON_TRY(emit(l, COPY, inputs[0], results[0], node));
    for (uint32_t i = 0; i < node->output_count; i++) {
        bool is_unchanged = i < carried && g->outputs[1 + i].tensor == g->inputs[i].tensor;
        results[1 + i] = NO_VALUE;
        TENON_TRY(is_unchanged ? TENON_OK : new_value(l, g->outputs[1 + i].tensor, &results[1 + i]));
        TENON_TRY(i < carried ? emit(l, COPY, inputs[1 + i], outputs[i], node)
                              : emit(l, START_STACK, results[1 + i], outputs[i], node));
    }
    memcpy(inputs + 1, outputs, carried * sizeof *inputs);
    uint32_t test = l->entry->instruction_count;
    TENON_TRY(emit(l, JUMP_UNLESS, results[0], 0, node));
    TENON_TRY(lower_graph(l, body, inputs + 1, results));
    for (uint32_t i = 0; i < node->output_count; i++)
        if (results[1 + i] != NO_VALUE)
            TENON_TRY(emit(l, i < carried ? COPY : PUSH, results[1 + i], outputs[i], node));
    TENON_TRY(emit(l, JUMP, 0, test, node));
    land_here(l, test);
    return TENON_OK;
}

static tenon_status lower_control(lowering *l, const level *at, const tenon_node *node)
{
    uint32_t *inputs, *outputs;
    TENON_TRY(find_values(l, at, &l->temporary, node->inputs, node->input_count, &inputs));
    TENON_TRY(find_values(l, at, &l->temporary, node->outputs, node->output_count, &outputs));
    if (node->op == TENON_OP_RANDOM_KEY)
        return emit(l, DRAW_KEY, inputs[0], outputs[0], node);
    TENON_TRY((node->op == TENON_OP_IF ? lower_if(l, at, node, inputs, outputs)
                                       : lower_while(l, at, node, inputs, outputs)));
    for (uint32_t i = 0; i < node->output_count; i++)
        TENON_TRY(emit(l, CHECK, outputs[i], i, node));
    return TENON_OK;
}

static tenon_status lower_nodes(lowering *l, level *at)
{
    graph *g = at->scope->graph;
    mark_shape_arithmetic(g);
    graph_number_nodes(g);
    for (const tenon_node *node = g->public.first; node; node = node->next)
        if (node->op == TENON_OP_RANDOM_KEY)
            TENON_TRY(lower_control(l, at, node));
    for (const tenon_node *node = g->public.first, *end; node; node = end) {
        end = is_control(node) ? node->next : segment_end(node);
        if (node->op != TENON_OP_RANDOM_KEY)
            TENON_TRY(is_control(node) ? lower_control(l, at, node) : lower_segment(l, at, node, end));
    }
    return TENON_OK;
}

/* `results` has a value for each of the graph's outputs and updates, or NO_VALUE where none is wanted. */
static tenon_status lower_graph(lowering *l, scope *own, const uint32_t *inputs, const uint32_t *results)
{
    if (own->failure)
        return emit(l, REFUSE, (uint32_t)(own - l->model->net.scopes), 0, NULL);
    const tenon_graph *g = &own->graph->public;
    uint32_t result_count = g->output_count + g->update_count;
    level at = {own,
                arena_alloc(l->call, &l->temporary, g->tensor_count, sizeof *at.value_of),
                {NULL, arena_alloc(l->call, &l->temporary, g->tensor_count, sizeof *at.x.copies)}};
    if (!at.value_of || !at.x.copies)
        return TENON_ERROR_MEMORY;
    memset(at.value_of, 0xff, g->tensor_count * sizeof *at.value_of);
    for (uint32_t i = 0; i < g->input_count; i++)
        at.value_of[g->inputs[i].tensor->id] = inputs[i];
    for (uint32_t i = 0; i < result_count; i++)
        if (result_at(g, i)->producer && at.value_of[result_at(g, i)->id] == NO_VALUE)
            at.value_of[result_at(g, i)->id] = results[i];
    TENON_TRY(lower_nodes(l, &at));
    for (uint32_t i = 0, value; i < result_count; i++) {
        TENON_TRY(find_value(l, &at, result_at(g, i), &value));
        if (results[i] != NO_VALUE && results[i] != value)
            TENON_TRY(emit(l, COPY, value, results[i], NULL));
    }
    return TENON_OK;
}

static tenon_status add_port_values(lowering *l)
{
    const tenon_graph *g = entry_graph(l->entry);
    uint32_t count = g->input_count + g->output_count + g->update_count, unused;
    if (!(l->entry->values = arena_alloc(l->call, lasting(l), count, sizeof *l->entry->values)))
        return TENON_ERROR_MEMORY;
    for (uint32_t i = 0; i < count; i++)
        TENON_TRY(new_value(l, i < g->input_count ? g->inputs[i].tensor : result_at(g, i - g->input_count),
                            &l->entry->values[i]));
    for (uint32_t i = 0; i < g->input_count + g->output_count; i++)
        l->model->values[l->entry->values[i]].is_lasting = true;
    for (uint32_t i = 0; i < g->tensor_count; i++)
        if (g->tensors[i] && g->tensors[i]->kind == TENON_TENSOR_STATE)
            TENON_TRY(find_state(l, g->tensors[i], &unused));
    return TENON_OK;
}

/* A flat graph gets its values last, since passes for its fixed shapes may add ports. */
static tenon_status compile_flat(lowering *l)
{
    segment *s;
    TENON_TRY(add_segment(l, l->entry->scope, l->entry->scope->graph, &s));
    TENON_TRY(segment_compile(l->call, l->model, s));
    TENON_TRY(add_port_values(l));
    s->values = l->entry->values;
    return TENON_OK;
}

static tenon_status compile_segments(lowering *l)
{
    const network *net = &l->model->net;
    entry_point *entry = l->entry;
    if (!(l->is_lowered = arena_alloc(l->call, &l->temporary, net->scope_count, sizeof *l->is_lowered)))
        return TENON_ERROR_MEMORY;
    TENON_TRY(expose_tensors(l->call, net, entry->scope->graph));
    TENON_TRY(add_port_values(l));
    TENON_TRY(lower_graph(l, entry->scope, entry->values, entry->values + entry_graph(entry)->input_count));
    for (uint32_t i = 0; i < net->scope_count; i++)
        if (net->scopes[i].graph && &net->scopes[net->scopes[i].entry] == entry->scope)
            graph_release_constants(net->scopes[i].graph);
    for (uint32_t i = 0; i < entry->segment_count; i++)
        TENON_TRY(segment_compile(l->call, l->model, entry->segments[i]));
    return TENON_OK;
}

/* A value lies in the memory of the most preferred backend that is known to touch it. */
static void choose_memory(tenon_model *model, const segment *s)
{
    for (uint32_t i = 0; s->plan && i < s->plan->value_slot_count; i++) {
        value_spec *value = &model->values[slot_value(model, s, s->plan, i)];
        if (s->plan->slots[i].backend < value->backend)
            value->backend = s->plan->slots[i].backend;
    }
}

tenon_status entry_compile(call *c, tenon_model *model, entry_point *entry)
{
    lowering l = {.call = c, .model = model, .entry = entry};
    entry->is_flat = graph_is_flat(entry->scope->graph);
    tenon_status status = entry->is_flat ? compile_flat(&l) : compile_segments(&l);
    arena_free(&l.temporary);
    for (uint32_t i = 0; status == TENON_OK && i < entry->segment_count; i++)
        choose_memory(model, entry->segments[i]);
    return status;
}
