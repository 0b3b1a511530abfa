#include "core/compile/plan.h"

#include <stdlib.h>

#include "core/graph/validate.h"
#include "core/model/infer.h"

static tenon_status copy_with_shapes(call *c, plan *p, const tenon_shape *shapes)
{
    const graph *original = p->net->graph;
    if (!(p->graph = graph_create(c, original->public.importer, original->shared)))
        return TENON_ERROR_MEMORY;
    c->context.graph = &p->graph->public;
    TENON_TRY(graph_copy_from(c, p->graph, original));
    for (uint32_t i = 0; i < p->graph->public.input_count; i++)
        TENON_TRY(tensor_set_shape(c, tensor_of(p->graph->public.inputs[i].tensor), &shapes[i], NULL));
    return TENON_OK;
}

static tenon_status expose_tensors(call *c, graph *g)
{
    for (const tenon_node *node = g->public.first; node; node = node->next)
        for (uint32_t i = 0; i < node->output_count; i++)
            TENON_TRY(graph_add_port(
                c, g, false, &(tenon_port){.name = node->outputs[i]->name, .tensor = node->outputs[i]}));
    return TENON_OK;
}

static tenon_status build(call *c, plan *p, const tenon_shape *shapes)
{
    SCOPE_CONTEXT(c);
    c->context.notes = &p->notes;
    network *net = p->net;
    if (net->has_free_dims)
        TENON_TRY(copy_with_shapes(c, p, shapes));
    else
        p->graph = net->graph;
    TENON_TRY(infer_graph(c, net, p->graph, true));
    TENON_TRY(passes_run(c, net, p->graph, TENON_STAGE_SHAPES));
    if (net->facts.flags & TENON_MODEL_EXPOSE_TENSORS)
        TENON_TRY(expose_tensors(c, p->graph));
    tenon_status status = call_flush(c, plan_place_nodes(c, p));
    plan_end_graph(c, p);
    TENON_TRY(status);
    return plan_lay_out(c, p);
}

tenon_status plan_create(call *c, network *net, weight_cache *weights, const tenon_shape *shapes,
                         plan **result)
{
    plan *p = *result = checked_calloc(c, 1, sizeof *p);
    if (!p)
        return TENON_ERROR_MEMORY;
    list_init(&p->link);
    p->net = net;
    p->weights = weights;
    tenon_status status = call_flush(c, build(c, p, shapes));
    if (status != TENON_OK) {
        plan_destroy(c, p);
        *result = NULL;
    }
    return status;
}

void plan_end_graph(call *c, const plan *p)
{
    for (uint32_t i = 0; i < p->net->backend_count; i++)
        plugin_end_graph(c, p->net->backends[i], &p->graph->public);
}

void plan_destroy(call *c, plan *p)
{
    SCOPE_CONTEXT(c);
    c->context.phase = TENON_PHASE_TEARDOWN;
    c->context.graph = p->graph ? &p->graph->public : NULL;
    c->context.notes = NULL;
    for (uint32_t i = p->partition_count; i--;)
        partition_destroy(c, p->partitions[i]);
    if (p->graph != p->net->graph)
        graph_destroy(p->graph);
    list_remove(&p->link);
    arena_free(&p->notes.memory);
    free(p);
}
