/* Finds a graph's segments, copies them out, and decides how each is compiled. */
#include "core/compile/model.h"
#include "core/compile/shape_program.h"

/* Keys are drawn before a graph's first segment, so that they end none. */
static bool is_drawn_early(const tenon_node *node)
{
    return node->op == TENON_OP_RANDOM_KEY;
}

static bool is_within(const tenon_node *node, const tenon_node *first, const tenon_node *end)
{
    return node && !is_drawn_early(node) && node->id >= first->id && (!end || node->id < end->id);
}

static bool waits_for_data(const tenon_node *node, const tenon_node *first)
{
    for (uint32_t i = 0; i < node->input_count; i++) {
        const tenon_node *producer = node->inputs[i] ? node->inputs[i]->producer : NULL;
        if (is_within(producer, first, NULL) && !node_of(producer)->is_shape_arithmetic &&
            needs_value_of(node, i))
            return true;
    }
    return false;
}

const tenon_node *segment_end(const tenon_node *first)
{
    const tenon_node *node = first;
    while (node && (is_drawn_early(node) || (!is_control(node) && !waits_for_data(node, first))))
        node = node->next;
    return node;
}

static bool is_one_segment(graph *g)
{
    mark_shape_arithmetic(g);
    for (uint32_t i = 0; i < g->public.tensor_count; i++) {
        const tenon_tensor *t = g->public.tensors[i];
        if (t && tensor_of(t)->decides_shape &&
            (t->kind == TENON_TENSOR_INPUT || t->kind == TENON_TENSOR_STATE))
            return false;
    }
    return !g->op_counts[TENON_OP_RANDOM_KEY] && !segment_end(g->public.first);
}

bool graph_is_flat(graph *g)
{
    graph_number_nodes(g);
    g->has_large_arithmetic = true;
    return g->has_large_arithmetic = is_one_segment(g);
}

static bool leaves(const tenon_tensor *t, const tenon_node *first, const tenon_node *end)
{
    for (uint32_t i = 0; i < t->user_count; i++)
        if (!is_within(t->users[i], first, end))
            return true;
    return t->output_uses > 0;
}

tenon_status segment_extract(call *c, extraction *x, const tenon_node *first, const tenon_node *end,
                             const tenon_tensor ***ports)
{
    arena *memory = &x->into->memory;
    uint32_t count = 0;
    *ports = NULL;
    for (const tenon_node *node = first; node != end; node = node->next) {
        for (uint32_t i = 0; !is_drawn_early(node) && i < node->input_count; i++) {
            const tenon_tensor *t = node->inputs[i];
            if (!t || t->kind == TENON_TENSOR_CONSTANT || t->kind == TENON_TENSOR_PLACEHOLDER ||
                extracted(x, t))
                continue;
            TENON_TRY(extract_as_input(c, x, t));
            TENON_TRY(ARENA_APPEND(c, memory, *ports, count, t));
        }
        TENON_TRY(is_drawn_early(node) ? TENON_OK : extract_node(c, x, node));
    }
    for (const tenon_node *node = first; node != end; node = node->next) {
        for (uint32_t i = 0; !is_drawn_early(node) && i < node->output_count; i++) {
            const tenon_tensor *t = node->outputs[i];
            if (!leaves(t, first, end))
                continue;
            TENON_TRY(extract_port(c, x, false, &(tenon_port){.name = t->name, .tensor = t}));
            TENON_TRY(ARENA_APPEND(c, memory, *ports, count, t));
        }
    }
    return TENON_OK;
}

static bool has_fixed_shapes(const graph *g)
{
    for (uint32_t i = 0; i < g->public.input_count; i++) {
        const tenon_tensor *input = g->public.inputs[i].tensor;
        if (!tenon_shape_is_known(&input->shape) || tensor_of(input)->decides_shape)
            return false;
    }
    return true;
}

tenon_status segment_compile(call *c, tenon_model *model, segment *s)
{
    network *net = &model->net;
    mark_shape_arithmetic(s->graph);
    s->kind = TENON_SEGMENT_FIXED;
    if (has_fixed_shapes(s->graph))
        return plan_create_fixed(c, net, &model->weights, s->graph, &s->plan);
    if (!s->graph->public.is_inner)
        TENON_TRY(expose_tensors(c, net, s->graph));
    TENON_TRY(plan_create_open(c, net, &model->weights, s->graph, &s->plan));
    s->kind = s->plan ? TENON_SEGMENT_RESHAPED : TENON_SEGMENT_PER_SHAPE;
    model->compiles_later |= !s->plan || s->plan->has_fallback;
    return TENON_OK;
}
