#include "optimise.h"

/* Deeper than any pattern. What is further away is left to the pass for dead nodes. */
enum { PRUNE_DEPTH = 16 };

uint32_t sweep_forward(builder *gb, rewrite_function *rewrite)
{
    uint32_t count = 0;
    for (const tenon_node *node = gb->graph->first; node; node = tenon_next_node(node))
        count += rewrite(gb, node);
    return count;
}

uint32_t sweep_backward(builder *gb, rewrite_function *rewrite)
{
    uint32_t count = 0;
    const tenon_node *done = NULL;
    for (;;) {
        const tenon_node *node = done ? done->previous : gb->graph->last;
        if (!node)
            break;
        count += rewrite(gb, node);
        done = node->removed ? done : node;
    }
    return count;
}

void note_count(builder *gb, const char *what, uint32_t count)
{
    if (count)
        tenon_note(gb->call, "%s: %u", what, (unsigned)count);
}

bool read_scalar(tensor t, double *value)
{
    if (!tenon_is_constant(t) || !tenon_type_is_float(t->type) || tenon_elements(t) != 1)
        return false;
    *value = tenon_constant_real(t, 0);
    return true;
}

tensor constant_behind(tensor t)
{
    if (made_by(t, TENON_OP_DEQUANTIZE))
        t = t->producer->inputs[0];
    return tenon_is_constant(t) ? t : NULL;
}

tensor transposed_matrix(tensor t)
{
    const tenon_node *node = made_by(t, TENON_OP_TRANSPOSE);
    tensor matrix = node ? node->inputs[0] : NULL;
    bool swaps = tenon_is_constant(matrix) && matrix->shape.rank == 2 && tenon_permutation_at(node, 0) == 1;
    return swaps && !matrix->quant.count && same_encoding(matrix, t) ? matrix : NULL;
}

uint32_t count_readers(tensor t)
{
    enum { MAX_SEARCHED = 16 };
    uint32_t count = tenon_use_count(t);
    for (uint32_t i = 0; t->user_count <= MAX_SEARCHED && i < t->user_count; i++)
        count -= t->users[i]->op == TENON_OP_SHAPE;
    return count;
}

bool fits_into(const tenon_shape *operand, const tenon_shape *shape)
{
    if (operand->rank < 0 || operand->rank > shape->rank)
        return false;
    for (int32_t i = 1; i <= operand->rank; i++) {
        int32_t size = operand->dims[operand->rank - i];
        if (size < 0 || (size != 1 && size != shape->dims[shape->rank - i]))
            return false;
    }
    return true;
}

void insert_before(builder *gb, const tenon_node *node)
{
    gb->at = tenon_cursor_before(gb->call, node);
}

void take_out(builder *gb, const tenon_node *node)
{
    gb->at = tenon_take_out(gb->call, node);
}

static bool is_dead(const tenon_node *node)
{
    for (uint32_t i = 0; i < node->output_count; i++)
        if (tenon_use_count(node->outputs[i]))
            return false;
    /* Without a key that nothing uses, the later ones would differ. */
    return node->op != TENON_OP_CUSTOM && node->op != TENON_OP_RANDOM_KEY;
}

static void prune(builder *gb, const tenon_node *removed, int depth)
{
    for (uint32_t i = 0; i < removed->input_count; i++) {
        tensor input = removed->inputs[i];
        if (!input || !gb->graph->tensors[input->id] || tenon_use_count(input))
            continue;
        const tenon_node *producer = input->producer;
        if (tenon_is_constant(input)) {
            require_ok(gb, tenon_delete_constant(gb->call, input));
        } else if (producer && depth < PRUNE_DEPTH && is_dead(producer)) {
            CALL_HOST(gb, remove_node, producer);
            prune(gb, producer, depth + 1);
        }
    }
}

void prune_inputs(builder *gb, const tenon_node *removed)
{
    prune(gb, removed, 0);
}

static bool remove_if_dead(builder *gb, const tenon_node *node)
{
    if (!is_dead(node))
        return false;
    CALL_HOST(gb, remove_node, node);
    prune_inputs(gb, node);
    return true;
}

void remove_dead_nodes(builder *gb)
{
    sweep_backward(gb, remove_if_dead);
}

bool fold_now(builder *gb, tensor t)
{
    const tenon_node *node = t->producer;
    if (!node)
        return tenon_is_constant(t);
    if (is_opaque(node))
        return false;
    for (uint32_t i = 0; node->op != TENON_OP_SHAPE && i < node->input_count; i++)
        if (node->inputs[i] && !tenon_is_constant(node->inputs[i]))
            return false;
    if (!gb->call->host->fold(gb->call, t))
        return false;
    prune_inputs(gb, node);
    return true;
}

void replace_node(builder *gb, const tenon_node *node, node_def replacement)
{
    take_out(gb, node);
    emit_into(gb, node->outputs[0], replacement);
    prune_inputs(gb, node);
}

void bypass_node(builder *gb, const tenon_node *node, tensor same)
{
    CALL_HOST(gb, replace_uses, node->outputs[0], same);
    remove_if_dead(gb, node);
}

fusion_source fusion_source_of(tensor t)
{
    fusion_source from = {tenon_sole_user(t) ? t->producer : NULL, NULL};
    if (from.producer && is_reshape(from.producer->op)) {
        tensor source = from.producer->inputs[0];
        from.reshape = from.producer;
        from.producer = tenon_sole_user(source) && same_encoding(source, t) ? source->producer : NULL;
    }
    return from;
}

void absorb_user(builder *gb, fusion_source from, const tenon_node *user, node_def fused)
{
    tensor result = from.reshape ? tensor_like(gb, user->outputs[0]) : user->outputs[0];
    take_out(gb, user);
    take_out(gb, from.producer);
    emit_into(gb, result, fused);
    if (from.reshape) {
        take_out(gb, from.reshape);
        emit_into(gb, user->outputs[0], with_input(gb, def_of(from.reshape), 0, result));
    }
    prune_inputs(gb, user);
    prune_inputs(gb, from.producer);
}

permutation permutation_of(const tenon_node *transpose)
{
    permutation order = {.rank = transpose->inputs[0]->shape.rank};
    for (int32_t i = 0; i < order.rank; i++)
        order.of[i] = tenon_permutation_at(transpose, i);
    return order;
}

permutation swapping_last_two(int32_t rank)
{
    permutation order = {.rank = rank};
    for (int32_t i = 0; i < rank; i++)
        order.of[i] = i < rank - 2 ? i : 2 * rank - 3 - i;
    return order;
}

tensor emit_transpose(builder *gb, tensor x, permutation order)
{
    tenon_quant quant = x->quant;
    for (int32_t i = 0; i < order.rank; i++)
        if (quant.count > 1 && order.of[i] == x->quant.axis)
            quant.axis = i;
    node_def d = NODE(TRANSPOSE, TENON_INPUTS(x), TENON_WITH(ARRAY_ATTR(PERMUTATION, order.of, order.rank)));
    /* A single scale is left to the rule: a constant's may be 0, which a new tensor cannot be given. */
    tensor y = quant.count > 1 ? emit_as(gb, x->type, &quant, d) : emit(gb, d);
    fold_now(gb, y);
    return y;
}
