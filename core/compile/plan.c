#include "core/compile/plan.h"

#include <stdlib.h>

#include "core/compile/shape_program.h"
#include "core/graph/copy.h"
#include "core/graph/edit.h"
#include "core/graph/validate.h"
#include "core/model/fold.h"
#include "core/model/infer.h"

tenon_status expose_tensors(call *c, const network *net, graph *g)
{
    if (!(net->facts.flags & TENON_MODEL_EXPOSE_TENSORS))
        return TENON_OK;
    for (const tenon_node *node = g->public.first; node; node = node->next)
        for (uint32_t i = 0; i < node->output_count; i++)
            TENON_TRY(graph_add_port(
                c, g, false, &(tenon_port){.name = node->outputs[i]->name, .tensor = node->outputs[i]}));
    return TENON_OK;
}

static tenon_status begin_plan(call *c, network *net, weight_cache *weights, plan **result)
{
    plan *p = *result = checked_calloc(c, 1, sizeof *p);
    if (!p)
        return TENON_ERROR_MEMORY;
    list_init(&p->link);
    p->net = net;
    p->weights = weights;
    c->context.phase = TENON_PHASE_COMPILE;
    c->context.notes = &p->notes;
    return TENON_OK;
}

static tenon_status finish_plan(call *c, tenon_status status, plan **result)
{
    status = call_flush(c, status);
    if (status != TENON_OK && *result) {
        plan_destroy(c, *result);
        *result = NULL;
    }
    return status;
}

static tenon_status copy_graph(call *c, plan *p, const graph *original)
{
    if (!(p->graph = graph_create_like(c, original)))
        return TENON_ERROR_MEMORY;
    p->owns_graph = true;
    TENON_TRY(graph_copy_from(c, p->graph, original));
    mark_shape_arithmetic(p->graph);
    return TENON_OK;
}

/* The hooks get the graph whose inputs the application gave. */
static tenon_status resolve(call *c, plan *p)
{
    if (!p->graph->public.is_inner)
        c->context.graph = &p->graph->public;
    TENON_TRY(infer_graph(c, p->net, p->graph, true));
    return passes_run(c, p->net, p->graph, TENON_STAGE_SHAPES);
}

static tenon_status compile(call *c, plan *p)
{
    tenon_status status = call_flush(c, plan_place_nodes(c, p));
    plan_end_graph(c, p);
    TENON_TRY(status);
    return plan_lay_out(c, p);
}

/* Sessions have values only for the ports and states that the model had once it was loaded. */
static tenon_status check_ports(call *c, plan *p, const tenon_graph *before, uint32_t last_state_id)
{
    const tenon_graph *now = &p->graph->public;
    p->added_outputs = now->output_count - before->output_count;
    if (now->input_count == before->input_count && now->update_count == before->update_count &&
        p->graph->shared->last_state_id == last_state_id)
        return TENON_OK;
    return FAIL(c, TENON_ERROR_PLUGIN, NULL,
                "a pass added an input or a state for one set of shapes; it should do so once for the model");
}

static tenon_status build_fixed(call *c, plan *p, graph *g)
{
    const tenon_graph before = g->public;
    uint32_t last_state_id = g->shared->last_state_id;
    p->graph = g;
    TENON_TRY(resolve(c, p));
    TENON_TRY(before.is_inner ? check_ports(c, p, &before, last_state_id) : expose_tensors(c, p->net, g));
    return compile(c, p);
}

tenon_status plan_create_fixed(call *c, network *net, weight_cache *weights, graph *g, plan **result)
{
    SCOPE_CONTEXT(c);
    tenon_status status = begin_plan(c, net, weights, result);
    return finish_plan(c, status == TENON_OK ? build_fixed(c, *result, g) : status, result);
}

/* The input stays as a port, and its users read a constant. */
static tenon_status fix_value(call *c, graph *g, const tenon_tensor *input, const void *value)
{
    tensor *constant;
    tenon_tensor_spec spec = {.kind = TENON_TENSOR_CONSTANT,
                              .type = input->type,
                              .shape = input->shape,
                              .source_index = input->source_index,
                              .quant = input->quant,
                              .name = input->name};
    TENON_TRY(edit_add_tensor(c, g, &spec, &constant));
    void *data = constant_allocate(c, constant, NULL);
    if (!data)
        return TENON_ERROR_MEMORY;
    memcpy(data, value, input->bytes);
    return edit_replace_uses(c, g, input, &constant->public);
}

static tenon_status build_for_key(call *c, plan *p, const graph *g, const char *key)
{
    uint32_t last_state_id = g->shared->last_state_id;
    TENON_TRY(copy_graph(c, p, g));
    p->graph->budget_spent = &p->budget_spent;
    if (!(p->key = arena_copy(c, &p->graph->memory, key, p->key_bytes = key_bytes(g))))
        return TENON_ERROR_MEMORY;
    for (uint32_t i = 0; i < g->public.input_count; i++) {
        const key_entry *entry = key_next(&key, g->public.inputs[i].tensor);
        tensor *input = tensor_of(p->graph->public.inputs[i].tensor);
        TENON_TRY(tensor_set_shape(c, &input->public, &entry->shape, NULL));
        if (tensor_of(g->public.inputs[i].tensor)->decides_shape)
            TENON_TRY(fix_value(c, p->graph, &input->public, entry->value));
    }
    TENON_TRY(resolve(c, p));
    TENON_TRY(check_ports(c, p, &g->public, last_state_id));
    return compile(c, p);
}

tenon_status plan_create_for_key(call *c, network *net, weight_cache *weights, const graph *g,
                                 const char *key, plan **result)
{
    SCOPE_CONTEXT(c);
    tenon_status status = begin_plan(c, net, weights, result);
    return finish_plan(c, status == TENON_OK ? build_for_key(c, *result, g, key) : status, result);
}

/* Leaves the plan as not open if the backend declines a node. */
static tenon_status build_open(call *c, plan *p, graph *g, uint32_t backend)
{
    TENON_TRY(copy_graph(c, p, g));
    TENON_TRY(take_shape_program(c, p->graph, &p->program, &p->program_count));
    graph_number_nodes(p->graph);
    for (const tenon_node *node = p->graph->public.first; node; node = node->next) {
        tenon_status status = INVOKE_BACKEND(c, p->net->backends[backend], MODE_PLACING, p->net, supports,
                                             &p->graph->public, node);
        if (status == TENON_OK)
            continue;
        if (status == TENON_ERROR_UNSUPPORTED)
            call_clear(c);
        status = call_flush(c, c->failure.status);
        plan_end_graph(c, p);
        return status;
    }
    p->is_open = true;
    if (is_last_resort(p->net, backend))
        graph_release_constants(g); /* so that each goes as soon as it is packed */
    return compile(c, p);
}

/* Backends for custom operators do not count, since an open plan has none of those. */
static bool has_fallback(const plan *p)
{
    const network *net = p->net;
    if (!p->partition_count || net->settings.fallback == FALLBACK_DENY)
        return false;
    for (uint32_t i = p->partitions[0]->backend + 1; i < net->backend_count; i++)
        if (net->backends[i]->open && !(net->backends[i]->backend.flags & TENON_BACKEND_CUSTOM_ONLY))
            return true;
    return false;
}

static tenon_status try_open(call *c, network *net, weight_cache *weights, graph *g, uint32_t backend,
                             plan **result)
{
    SCOPE_CONTEXT(c);
    if (begin_plan(c, net, weights, result) != TENON_OK)
        return call_flush(c, TENON_ERROR_MEMORY);
    TENON_TRY(finish_plan(c, build_open(c, *result, g, backend), result));
    if (!(*result)->is_open) {
        plan_destroy(c, *result);
        *result = NULL;
        return TENON_OK;
    }
    (*result)->has_fallback = has_fallback(*result);
    if (!(*result)->has_fallback)
        graph_release_constants(g);
    return TENON_OK;
}

tenon_status plan_create_open(call *c, network *net, weight_cache *weights, graph *g, plan **result)
{
    *result = NULL;
    /* Such a pass may add a custom operator when sessions are already reading the list of backends. */
    for (uint32_t i = 0; i < net->backend_count && passes_need_shapes(net); i++)
        TENON_TRY(demand_custom(c, net->runtime, &net->backends[i]));
    uint32_t backend = first_general_backend(net);
    if (!net->backends[backend]->backend.reshape || g->op_counts[TENON_OP_CUSTOM] ||
        !find_evaluator(net->runtime) || passes_need_shapes(net))
        return TENON_OK;
    if (is_last_resort(net, backend))
        return try_open(c, net, weights, g, backend, result);
    /* Only the hooks hear of a failure here, since plans for single shapes can still fall back. */
    call nested;
    call_begin_nested(&nested, c, NULL);
    nested.context = c->context;
    try_open(&nested, net, weights, g, backend, result);
    return TENON_OK;
}

void plan_end_graph(call *c, const plan *p)
{
    for (uint32_t i = 0; i < p->net->backend_count; i++)
        plugin_end_graph(c, p->net->backends[i], &p->graph->public);
}

void plan_destroy(call *c, plan *p)
{
    SCOPE_CONTEXT(c);
    c->context = (failure_context){.phase = TENON_PHASE_TEARDOWN,
                                   .model = c->context.model,
                                   .session = c->context.session,
                                   .facts = c->context.facts,
                                   .graph = p->graph ? &p->graph->public : NULL};
    for (uint32_t i = p->partition_count; i--;)
        partition_destroy(c, p->partitions[i]);
    if (p->owns_graph)
        graph_destroy(p->graph);
    arena_free(&p->notes.memory);
    free(p);
}
