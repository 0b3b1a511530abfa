/* Matrix products that are more than that: attention, and fully connected layers. */
#include "algebra.h"

static const tenon_node *float_product(const tenon_tensor *tensor)
{
    const tenon_node *node = computed_by(tensor, TENON_OP_MATMUL);
    return node && is_float32(node->inputs[1]) && tensor->shape.rank >= 2 &&
                   !tenon_attr_int(node, TENON_ATTR_TRANSPOSE_A)
               ? node
               : NULL;
}

/* The product of queries and keys that the scores are a multiple of, if nothing else uses it. The caller
 * vouches for the users of the scores themselves. */
static const tenon_node *scores_behind(const tenon_tensor *scores, double *scale)
{
    *scale = 1;
    const tenon_tensor *operand = scaled_operand(scores, scale);
    if (!operand)
        return float_product(scores);
    operand = without_scale(operand, scale);
    return tenon_sole_user(operand) ? float_product(operand) : NULL;
}

static const tenon_node *masked_scores_behind(const tenon_tensor *logits, double *scale,
                                              const tenon_tensor **mask)
{
    const tenon_node *add = computed_by(logits, TENON_OP_ADD);
    *mask = NULL;
    if (!add)
        return scores_behind(logits, scale);
    for (uint32_t side = 0; side < 2; side++) {
        const tenon_node *scores =
            tenon_sole_user(add->inputs[side]) ? scores_behind(add->inputs[side], scale) : NULL;
        *mask = add->inputs[1 - side];
        if (scores && fits_into(&(*mask)->shape, &scores->outputs[0]->shape))
            return scores;
    }
    return NULL;
}

static const tenon_tensor *sole_operand(const tenon_tensor *tensor, tenon_op op)
{
    const tenon_node *node = made_only_for_one(tensor, op);
    return node ? node->inputs[0] : NULL;
}

static bool is_zeros(const tenon_tensor *tensor)
{
    if (made_by(tensor, TENON_OP_EXPAND))
        tensor = tensor->producer->inputs[0];
    if (!tenon_is_constant(tensor) || !is_float32(tensor))
        return false;
    for (size_t i = 0; i < tenon_elements(tensor); i++)
        if (tenon_constant_real(tensor, i) != 0)
            return false;
    return true;
}

/* PyTorch guards a softmax against rows of minus infinity:
 *     select(not(any(not(scores == -inf))), 0, softmax(scores)) */
static const tenon_node *guarded_softmax(const tenon_tensor *shares)
{
    const tenon_node *guard = made_only_for_one(shares, TENON_OP_SELECT);
    const tenon_node *softmax = guard ? made_only_for_one(guard->inputs[2], TENON_OP_SOFTMAX) : NULL;
    if (!softmax)
        return NULL;
    const tenon_tensor *scores = softmax->inputs[0];
    const tenon_tensor *any = sole_operand(guard->inputs[0], TENON_OP_NOT);
    const tenon_tensor *is_hidden = sole_operand(sole_operand(any, TENON_OP_REDUCE_MAX), TENON_OP_NOT);
    int32_t rank = scores->shape.rank;
    double bound;
    bool matches = sole_operand(is_hidden, TENON_OP_EQUAL) == scores && rank > 0 && any->shape.rank == rank &&
                   tenon_attr_int(any->producer, TENON_ATTR_KEEP_DIMS) &&
                   tenon_axes_mask(any->producer, rank) == 1U << (rank - 1) &&
                   read_scalar(is_hidden->producer->inputs[1], &bound) && bound == -INFINITY &&
                   tenon_attr_float(softmax, TENON_ATTR_BETA) == 1 &&
                   fits_into(&guard->inputs[1]->shape, &scores->shape) && is_zeros(guard->inputs[1]);
    return matches ? softmax : NULL;
}

static bool rewrite_attention(editor *ed, const tenon_node *node)
{
    if (node->op != TENON_OP_MATMUL || !float_product(node->outputs[0]) ||
        tenon_attr_int(node, TENON_ATTR_TRANSPOSE_B))
        return false;
    const tenon_node *guarded = guarded_softmax(node->inputs[0]);
    const tenon_node *softmax = guarded ? guarded : made_only_for_one(node->inputs[0], TENON_OP_SOFTMAX);
    int32_t rank = node->inputs[0]->shape.rank;
    if (!softmax || tenon_axis(softmax, rank) != rank - 1 ||
        tenon_use_count(softmax->inputs[0]) != (guarded ? 2 : 1))
        return false;
    double scale;
    double beta = tenon_attr_float(softmax, TENON_ATTR_BETA);
    const tenon_tensor *mask;
    const tenon_node *scores = masked_scores_behind(softmax->inputs[0], &scale, &mask);
    /* A product with constant weights is better off as a fully connected layer, which packs them. */
    if (!scores || (mask && beta != 1) || constant_behind(scores->inputs[1]) ||
        constant_behind(node->inputs[1]))
        return false;
    const tenon_tensor *queries = without_scale(scores->inputs[0], &scale);
    const tenon_tensor *keys = without_scale(scores->inputs[1], &scale);
    if (!isnormal((float)(scale * beta)))
        return false;

    tenon_cursor at = tenon_cursor_before(ed->call, scores);
    if (!tenon_attr_int(scores, TENON_ATTR_TRANSPOSE_B))
        keys = emit_transpose(ed, &at, keys, swapping_last_two(keys->shape.rank));
    draft d;
    draft_new(&d, guarded ? TENON_OP_SAFE_ATTENTION : TENON_OP_ATTENTION,
              TENON_INPUTS(queries, keys, node->inputs[1], mask));
    draft_set(&d, TENON_FLOATS(SCALE, (float)(scale * beta)));
    replace_node(ed, node, &d);
    return true;
}

void recognise_attention(editor *ed)
{
    sweep_forward(ed, rewrite_attention);
}

/* A bias that is added afterwards is left to fold_batch_norms(). */
static bool rewrite_fully_connected(editor *ed, const tenon_node *node)
{
    if (node->op != TENON_OP_MATMUL || tenon_attr_int(node, TENON_ATTR_TRANSPOSE_A))
        return false;
    const tenon_tensor *y = node->outputs[0];
    const tenon_tensor *weights = node->inputs[1];
    if (!constant_behind(weights) || weights->shape.rank != 2 ||
        !(is_float32(y) || (y->quant.count && !ed->exact)))
        return false;
    /* Taken out first, so that the old weights go as soon as the transposed ones exist. */
    tenon_cursor at = tenon_take_out(ed->call, node);
    if (!tenon_attr_int(node, TENON_ATTR_TRANSPOSE_B)) {
        const tenon_tensor *stored = constant_behind(weights);
        const tenon_tensor *transposed = emit_transpose(ed, &at, stored, swapping_last_two(2));
        weights = stored == weights
                      ? transposed
                      : tenon_emit(&at, TENON_OP_DEQUANTIZE, TENON_INPUTS(transposed), TENON_PLAIN);
    }
    checked(ed, tenon_emit_into(&at, y, TENON_OP_FULLY_CONNECTED, TENON_INPUTS(node->inputs[0], weights),
                                TENON_PLAIN));
    prune_inputs(ed, node);
    return true;
}

void recognise_fully_connected(editor *ed)
{
    sweep_forward(ed, rewrite_fully_connected);
}
