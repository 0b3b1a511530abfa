#include "optimise.h"

/* Deeper than any pattern. What is further away is left to the pass for dead nodes. */
enum { PRUNE_DEPTH = 16 };

uint32_t sweep_forward(editor *ed, rewrite_function *rewrite)
{
    uint32_t count = 0;
    for (const tenon_node *node = ed->graph->first; node && !ed->failed; node = tenon_next_node(node))
        count += rewrite(ed, node);
    return count;
}

uint32_t sweep_backward(editor *ed, rewrite_function *rewrite)
{
    uint32_t count = 0;
    const tenon_node *done = NULL;
    while (!ed->failed) {
        const tenon_node *node = done ? done->previous : ed->graph->last;
        if (!node)
            break;
        count += rewrite(ed, node);
        done = node->removed ? done : node;
    }
    return count;
}

void note_count(editor *ed, const char *what, uint32_t count)
{
    if (count)
        tenon_note(ed->call, "%s: %u", what, (unsigned)count);
}

bool read_scalar(const tenon_tensor *tensor, double *value)
{
    if (!tenon_is_constant(tensor) || !tenon_type_is_float(tensor->type) || tenon_elements(tensor) != 1)
        return false;
    *value = tenon_constant_real(tensor, 0);
    return true;
}

const tenon_tensor *constant_behind(const tenon_tensor *tensor)
{
    if (made_by(tensor, TENON_OP_DEQUANTIZE))
        tensor = tensor->producer->inputs[0];
    return tenon_is_constant(tensor) ? tensor : NULL;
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

void draft_new(draft *d, tenon_op op, const tenon_tensor *const *inputs, uint32_t input_count)
{
    *d = (draft){.op = op};
    for (uint32_t i = 0; i < input_count && i < DRAFT_INPUTS; i++)
        draft_input(d, i, inputs[i]);
}

void draft_copy(draft *d, const tenon_node *node)
{
    draft_new(d, node->op, node->inputs, node->input_count);
    for (; d->attr_count < node->attr_count; d->attr_count++)
        d->attrs[d->attr_count] = node->attrs[d->attr_count];
}

void draft_input(draft *d, uint32_t index, const tenon_tensor *tensor)
{
    d->inputs[index] = tensor;
    if (index >= d->input_count)
        d->input_count = index + 1;
}

static uint32_t slot_of(const draft *d, tenon_attr_key key)
{
    uint32_t slot = 0;
    while (slot < d->attr_count && d->attrs[slot].key != key)
        slot++;
    return slot;
}

void draft_set(draft *d, tenon_attr attr)
{
    uint32_t slot = slot_of(d, attr.key);
    memcpy(d->values[slot], attr.values, attr.count * sizeof d->values[0][0]);
    d->attrs[slot] = tenon_make_attr(attr.key, d->values[slot], attr.count);
    d->attr_count += slot == d->attr_count;
}

static void clamp_bound(draft *d, tenon_attr_key key, float least, float most)
{
    uint32_t slot = slot_of(d, key);
    float before = tenon_attr_default(key);
    if (slot < d->attr_count)
        memcpy(&before, d->attrs[slot].values, sizeof before);
    float after = fminf(fmaxf(before, least), most);
    if (after != before)
        draft_set(d, tenon_make_attr(key, &after, 1));
}

void draft_clamp(draft *d, float least, float most)
{
    clamp_bound(d, TENON_ATTR_MIN, least, most);
    clamp_bound(d, TENON_ATTR_MAX, least, most);
}

const tenon_tensor *checked(editor *ed, const tenon_tensor *tensor)
{
    ed->failed |= !tensor;
    return tensor;
}

const tenon_tensor *tensor_like(editor *ed, const tenon_tensor *tensor)
{
    return checked(ed, tenon_new_tensor(ed->call, NULL, tensor->type, &tensor->quant));
}

const tenon_tensor *emit_draft(editor *ed, const tenon_cursor *at, const draft *d, const tenon_tensor *output)
{
    return checked(ed,
                   tenon_emit_into(at, output, d->op, d->inputs, d->input_count, d->attrs, d->attr_count));
}

static bool is_dead(const tenon_node *node)
{
    for (uint32_t i = 0; i < node->output_count; i++)
        if (tenon_use_count(node->outputs[i]))
            return false;
    return node->op != TENON_OP_CUSTOM;
}

static void prune(editor *ed, const tenon_node *removed, int depth)
{
    for (uint32_t i = 0; i < removed->input_count && !ed->failed; i++) {
        const tenon_tensor *input = removed->inputs[i];
        if (!input || !ed->graph->tensors[input->id] || tenon_use_count(input))
            continue;
        const tenon_node *producer = input->producer;
        if (tenon_is_constant(input)) {
            ed->failed |= tenon_delete_constant(ed->call, input) != TENON_OK;
        } else if (producer && depth < PRUNE_DEPTH && is_dead(producer)) {
            ed->failed |= ed->call->host->remove_node(ed->call, producer) != TENON_OK;
            prune(ed, producer, depth + 1);
        }
    }
}

void prune_inputs(editor *ed, const tenon_node *removed)
{
    prune(ed, removed, 0);
}

static bool remove_if_dead(editor *ed, const tenon_node *node)
{
    if (!is_dead(node))
        return false;
    ed->failed |= ed->call->host->remove_node(ed->call, node) != TENON_OK;
    prune_inputs(ed, node);
    return true;
}

void remove_dead_nodes(editor *ed)
{
    sweep_backward(ed, remove_if_dead);
}

bool fold_now(editor *ed, const tenon_tensor *tensor)
{
    const tenon_node *node = tensor ? tensor->producer : NULL;
    if (!node)
        return tenon_is_constant(tensor);
    for (uint32_t i = 0; node->op != TENON_OP_SHAPE && i < node->input_count; i++)
        if (node->inputs[i] && !tenon_is_constant(node->inputs[i]))
            return false;
    if (!ed->call->host->fold(ed->call, tensor))
        return false;
    prune_inputs(ed, node);
    return true;
}

void replace_node(editor *ed, const tenon_node *node, const draft *d)
{
    tenon_cursor at = tenon_take_out(ed->call, node);
    emit_draft(ed, &at, d, node->outputs[0]);
    prune_inputs(ed, node);
}

void bypass_node(editor *ed, const tenon_node *node, const tenon_tensor *same)
{
    ed->failed |= ed->call->host->replace_uses(ed->call, node->outputs[0], same) != TENON_OK;
    remove_if_dead(ed, node);
}

feed feed_of(const tenon_tensor *tensor)
{
    feed from = {tenon_sole_user(tensor) ? tensor->producer : NULL, NULL};
    if (from.producer && is_reshape(from.producer->op)) {
        const tenon_tensor *source = from.producer->inputs[0];
        from.reshape = from.producer;
        from.producer = tenon_sole_user(source) && stored_alike(source, tensor) ? source->producer : NULL;
    }
    return from;
}

void absorb_user(editor *ed, feed from, const tenon_node *user, const draft *d)
{
    const tenon_tensor *result = from.reshape ? tensor_like(ed, user->outputs[0]) : user->outputs[0];
    tenon_take_out(ed->call, user);
    tenon_cursor at = tenon_take_out(ed->call, from.producer);
    emit_draft(ed, &at, d, result);
    if (from.reshape) {
        draft reshape;
        draft_copy(&reshape, from.reshape);
        reshape.inputs[0] = result;
        at = tenon_take_out(ed->call, from.reshape);
        emit_draft(ed, &at, &reshape, user->outputs[0]);
    }
    prune_inputs(ed, user);
    prune_inputs(ed, from.producer);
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

const tenon_tensor *emit_transpose(editor *ed, const tenon_cursor *at, const tenon_tensor *x,
                                   permutation order)
{
    if (!x)
        return NULL;
    tenon_quant quant = x->quant;
    for (int32_t i = 0; i < order.rank; i++)
        if (quant.count > 1 && order.of[i] == x->quant.axis)
            quant.axis = i;
    const tenon_tensor *y = tenon_emit_into(
        at, tenon_new_tensor(ed->call, NULL, x->type, &quant), TENON_OP_TRANSPOSE, TENON_INPUTS(x),
        TENON_WITH(tenon_make_attr(TENON_ATTR_PERMUTATION, order.of, (uint32_t)order.rank)));
    fold_now(ed, y);
    return checked(ed, y);
}
