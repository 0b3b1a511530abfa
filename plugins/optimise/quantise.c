/* Turns float nodes between dequantize and quantize into quantised ones. First each dequantize sinks below
 * the nodes that only move data; then each quantize rises until it meets the node that computes its input. */
#include "optimise.h"

static bool is_8_bit(const tenon_tensor *tensor)
{
    return tensor->type == TENON_TYPE_INT8 || tensor->type == TENON_TYPE_UINT8;
}

/* The quantised tensor that this one is the real value of, or NULL. */
static const tenon_tensor *stored_form(const tenon_tensor *tensor)
{
    const tenon_node *node = made_by(tensor, TENON_OP_DEQUANTIZE);
    return node && node->inputs[0]->quant.count ? node->inputs[0] : NULL;
}

static const tenon_tensor *stored_activation(const tenon_tensor *tensor)
{
    const tenon_tensor *stored = stored_form(tensor);
    return stored && is_8_bit(stored) && stored->quant.count == 1 ? stored : NULL;
}

/* Whether each result is an element of the first input, or 0, whatever monotonic scale that is on. */
static bool only_picks(const tenon_node *node)
{
    double value = 0;
    switch (node->op) {
    case TENON_OP_TRANSPOSE:
    case TENON_OP_SLICE:
    case TENON_OP_GATHER: return true;
    case TENON_OP_PAD: return !tenon_input(node, 3) || (read_scalar(node->inputs[3], &value) && value == 0);
    case TENON_OP_MAX_POOL: return !is_clamped(node);
    case TENON_OP_RESIZE: return tenon_attr_int(node, TENON_ATTR_FILTER) == TENON_FILTER_NEAREST;
    default: return is_reshape(node->op);
    }
}

static void draft_picking_from(draft *d, const tenon_node *node, const tenon_tensor *x)
{
    draft_copy(d, node);
    d->inputs[0] = x;
    if (node->op == TENON_OP_PAD)
        d->input_count = 3;
}

/* Per-channel weights follow a transpose, and a reshape that splits or joins their channels evenly. */
static int32_t axis_after_reshape(const tenon_tensor *x, const tenon_shape *shape)
{
    size_t outer = tenon_shape_product(&x->shape, 0, x->quant.axis);
    for (int32_t axis = 0; axis < shape->rank; axis++)
        if ((uint32_t)shape->dims[axis] == x->quant.count && tenon_shape_product(shape, 0, axis) == outer)
            return axis;
    return -1;
}

static bool quant_after(const tenon_node *node, const tenon_tensor *x, tenon_quant *quant)
{
    const tenon_shape *shape = &node->outputs[0]->shape;
    *quant = x->quant;
    if (quant->count == 1)
        return true;
    if (!tenon_is_constant(x) || !tenon_shape_is_known(shape))
        return false;
    quant->axis = is_reshape(node->op) ? axis_after_reshape(x, shape) : -1;
    for (int32_t i = 0; node->op == TENON_OP_TRANSPOSE && i < shape->rank; i++)
        if (tenon_permutation_at(node, i) == x->quant.axis)
            quant->axis = i;
    return quant->axis >= 0;
}

static bool sink_dequantize(editor *ed, const tenon_node *node)
{
    const tenon_tensor *x = only_picks(node) ? stored_form(node->inputs[0]) : NULL;
    tenon_quant quant;
    if (!x || !(is_8_bit(x) || is_reshape(node->op)) || !quant_after(node, x, &quant))
        return false;
    draft d;
    draft_picking_from(&d, node, x);
    tenon_cursor at = tenon_take_out(ed->call, node);
    const tenon_tensor *picked = emit_draft(ed, &at, &d, tenon_new_tensor(ed->call, NULL, x->type, &quant));
    checked(ed,
            tenon_emit_into(&at, node->outputs[0], TENON_OP_DEQUANTIZE, TENON_INPUTS(picked), TENON_PLAIN));
    prune_inputs(ed, node);
    if (picked && picked->bytes <= x->bytes)
        fold_now(ed, picked);
    return true;
}

/* The bias on the scale of the accumulators, or NULL if it does not fit there. */
static const tenon_tensor *integer_bias(editor *ed, const tenon_tensor *bias, const tenon_tensor *x,
                                        const tenon_quant *weights)
{
    tenon_call *call = ed->call;
    size_t count = tenon_elements(bias);
    float *scales = call->host->alloc_temporary(call, weights->count, sizeof *scales);
    int32_t *values = call->host->alloc_temporary(call, count, sizeof *values);
    bool fits = scales && values && count;
    ed->failed |= !scales || !values;
    for (size_t c = 0; fits && c < count; c++) {
        size_t channel = weights->count > 1 ? c : 0;
        scales[channel] = x->quant.scales[0] * weights->scales[channel];
        double steps = nearbyint((double)tenon_constant_real(bias, c) / scales[channel]);
        fits =
            isnormal(scales[channel]) && fabs(steps) < INT32_MAX / 2; /* the products need the other half */
        values[c] = fits ? (int32_t)steps : 0;
    }
    tenon_quant quant = {weights->count, 0, scales, NULL};
    const tenon_tensor *result =
        fits ? checked(ed, tenon_copy_constant(call, NULL, TENON_TYPE_INT32, bias->shape, &quant, values))
             : NULL;
    call->host->free(call, scales);
    call->host->free(call, values);
    return result;
}

static bool draft_weighted(editor *ed, draft *d, const tenon_node *node)
{
    const tenon_tensor *x = stored_activation(node->inputs[0]);
    const tenon_tensor *weights = stored_form(node->inputs[1]);
    const tenon_tensor *bias = tenon_input(node, 2);
    if (!x || !weights || !is_8_bit(weights) || (bias && !constant_behind(bias)) ||
        (weights->quant.count > 1 && weights->quant.axis != weights_channel_axis(node->op)))
        return false;
    draft_copy(d, node);
    d->inputs[0] = x;
    d->inputs[1] = weights;
    if (bias)
        d->inputs[2] = integer_bias(ed, constant_behind(bias), x, &weights->quant);
    return !bias || d->inputs[2];
}

/* How many inputs must be quantised for an operator without weights to be worth running so; 0 if it is not.
 */
static uint32_t quantised_inputs(tenon_op op)
{
    switch (op) {
    case TENON_OP_ADD:
    case TENON_OP_SUB:
    case TENON_OP_MUL:
    case TENON_OP_MATMUL: return 2;
    case TENON_OP_MAX_POOL:
    case TENON_OP_AVERAGE_POOL:
    case TENON_OP_RESIZE:
    case TENON_OP_REDUCE_MEAN: return 1;
    default: return tenon_op_family(op) == TENON_FAMILY_UNARY;
    }
}

/* Drafts the quantised form of a float node, for an output of this type. */
static bool draft_quantised(editor *ed, draft *d, const tenon_node *node, tenon_type type)
{
    uint32_t count = has_weights(node->op) ? 1 : quantised_inputs(node->op);
    if (!count)
        return false;
    draft_copy(d, node);
    for (uint32_t i = 0; i < count; i++) {
        d->inputs[i] = stored_activation(node->inputs[i]);
        if (!d->inputs[i] || d->inputs[i]->type != type)
            return false;
    }
    return !has_weights(node->op) || draft_weighted(ed, d, node);
}

static bool takes_rounding(tenon_op op)
{
    return has_weights(op) || quantised_inputs(op) == 2 || op == TENON_OP_AVERAGE_POOL ||
           op == TENON_OP_REDUCE_MEAN;
}

static const tenon_tensor *emit_quantize_like(editor *ed, const tenon_cursor *at, const tenon_node *quantize,
                                              const tenon_tensor *x)
{
    draft d;
    draft_copy(&d, quantize);
    d.inputs[0] = x;
    const tenon_tensor *y = emit_draft(ed, at, &d, tensor_like(ed, quantize->outputs[0]));
    fold_now(ed, y);
    return y;
}

static void raise_above_concat(editor *ed, const tenon_node *quantize, const tenon_node *concat)
{
    const tenon_tensor **inputs =
        ed->call->host->alloc_temporary(ed->call, concat->input_count, sizeof *inputs);
    if (!inputs) {
        ed->failed = true;
        return;
    }
    tenon_take_out(ed->call, quantize);
    tenon_cursor at = tenon_cursor_before(ed->call, concat);
    for (uint32_t i = 0; i < concat->input_count; i++)
        inputs[i] = emit_quantize_like(ed, &at, quantize, concat->inputs[i]);
    at = tenon_take_out(ed->call, concat);
    checked(ed, tenon_emit_into(&at, quantize->outputs[0], TENON_OP_CONCAT, inputs, concat->input_count,
                                concat->attrs, concat->attr_count));
    ed->call->host->free(ed->call, inputs);
    prune_inputs(ed, concat);
}

static void requantise_directly(editor *ed, const tenon_node *quantize, const tenon_tensor *stored)
{
    if (stored_alike(stored, quantize->outputs[0])) {
        bypass_node(ed, quantize, stored);
        return;
    }
    draft d;
    draft_copy(&d, quantize);
    d.inputs[0] = stored;
    replace_node(ed, quantize, &d);
}

static bool raise_quantize(editor *ed, const tenon_node *quantize)
{
    const tenon_tensor *x = quantize->inputs[0];
    const tenon_tensor *y = quantize->outputs[0];
    const tenon_node *producer = x->producer;
    if (!is_float32(x) || y->quant.count != 1 || !is_8_bit(y))
        return false;
    if (stored_activation(x)) {
        requantise_directly(ed, quantize, stored_activation(x));
        return true;
    }
    if (!producer || !tenon_sole_user(x))
        return false;
    if (producer->op == TENON_OP_CONCAT) {
        raise_above_concat(ed, quantize, producer);
        return true;
    }
    draft d;
    if (only_picks(producer) && producer->inputs[0]->producer && tenon_sole_user(producer->inputs[0])) {
        tenon_cursor at = tenon_cursor_before(ed->call, producer);
        draft_picking_from(&d, producer, emit_quantize_like(ed, &at, quantize, producer->inputs[0]));
    } else if (!draft_quantised(ed, &d, producer, y->type)) {
        return false;
    } else if (takes_rounding(d.op)) {
        draft_set(&d, TENON_INTS(ROUNDING, tenon_attr_int(quantize, TENON_ATTR_ROUNDING)));
    }
    absorb_user(ed, (feed){producer, NULL}, quantize, &d);
    return true;
}

static bool fold_node(editor *ed, const tenon_node *node)
{
    if (node->op == TENON_OP_QUANTIZE)
        return raise_quantize(ed, node);
    /* No quantize has taken this one's result, so that stays float. The products need not. */
    draft d;
    if (!has_weights(node->op) || !draft_weighted(ed, &d, node))
        return false;
    replace_node(ed, node, &d);
    return true;
}

static uint32_t count_quantised_layers(const tenon_graph *graph)
{
    uint32_t count = 0;
    for (const tenon_node *node = graph->first; node; node = node->next)
        count += has_weights(node->op) && node->inputs[0]->quant.count;
    return count;
}

void sink_dequantisation(editor *ed)
{
    sweep_forward(ed, sink_dequantize);
}

void fold_quantisation(editor *ed)
{
    uint32_t before = count_quantised_layers(ed->graph);
    sweep_backward(ed, fold_node);
    uint32_t after = count_quantised_layers(ed->graph);
    note_count(ed, "layers with weights made 8-bit", after > before ? after - before : 0);
}
