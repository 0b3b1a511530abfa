/* PyTorch spells attention with a guard that gives zeros for a row of scores that are all minus infinity:
 *     where(not any(not (scores == -inf)), 0, softmax(scores))
 * It costs several passes over the scores and hides the attention from the optimiser. Only a mask makes such
 * a row, so the guard goes where there is no mask, or a constant one without such a row. */
#include "aten.h"

static value operand_of(value x, tenon_op op)
{
    const tenon_node *node = x ? made_by(x, op) : NULL;
    return node ? node->inputs[0] : NULL;
}

/* The scores whose rows the condition tests, or NULL. */
static value tested_scores(value condition)
{
    value any = operand_of(condition, TENON_OP_NOT);
    value is_hidden = operand_of(operand_of(any, TENON_OP_REDUCE_MAX), TENON_OP_NOT);
    value scores = operand_of(is_hidden, TENON_OP_EQUAL);
    if (!scores || scores->shape.rank < 1 || any->shape.rank != scores->shape.rank ||
        tenon_axes_mask(any->producer, any->shape.rank) != 1U << (any->shape.rank - 1))
        return NULL;
    value bound = is_hidden->producer->inputs[1];
    return tenon_is_constant(bound) && bound->shape.rank == 0 && tenon_constant_real(bound, 0) == -INFINITY
               ? scores
               : NULL;
}

static bool is_product(value x)
{
    value flat = operand_of(x, TENON_OP_RESHAPE);
    return made_by(flat ? flat : x, TENON_OP_MATMUL);
}

static bool leaves_every_row_open(importer *im, value mask)
{
    if (!mask->shape.rank || !folds(im, mask) || !spend(im, tenon_elements(mask) >> 10))
        return false;
    size_t width = (size_t)mask->shape.dims[mask->shape.rank - 1];
    size_t count = tenon_elements(mask);
    for (size_t row = 0; row < count; row += width) {
        size_t hidden = 0;
        while (hidden < width && tenon_constant_real(mask, row + hidden) == -INFINITY)
            hidden++;
        if (hidden == width)
            return false;
    }
    return true;
}

value unguarded_softmax(importer *im, value condition, value otherwise)
{
    value scores = tested_scores(condition);
    if (!scores || operand_of(otherwise, TENON_OP_SOFTMAX) != scores)
        return NULL;
    if (is_product(scores))
        return otherwise;
    const tenon_node *add = made_by(scores, TENON_OP_ADD);
    return add && is_product(add->inputs[0]) && leaves_every_row_open(im, add->inputs[1]) ? otherwise : NULL;
}
