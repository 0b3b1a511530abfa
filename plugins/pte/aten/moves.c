/* Operators that rearrange whole tensors. A dimension order is how a slot lies in memory, so the operators
 * that only change it are identities here. */
#include "aten.h"

value convert_identity(importer *im, operation *op)
{
    return moved_arg(im, op, 0);
}

/* The argument in the result's type. */
static value converted_arg(importer *im, const operation *op, size_t index)
{
    value x = moved_arg(im, op, index);
    scalar_type target = op->result->declared.stored;
    if (target == op->args[index]->declared.stored)
        return x;
    return cast(im, rounded_to(im, x, target), op->type);
}

value convert_to(importer *im, operation *op)
{
    return converted_arg(im, op, 0);
}

/* (self, source, ...) */
value convert_copy(importer *im, operation *op)
{
    const declaration *self = &op->args[0]->declared;
    value source =
        op->args[1]->kind == SLOT_TENSOR ? converted_arg(im, op, 1) : typed_arg(im, op, 1, op->type);
    return expanded(im, cast(im, source, op->type),
                    self->is_bounded ? moved_arg(im, op, 0)->shape : self->shape);
}

value convert_view(importer *im, operation *op)
{
    value x = moved_arg(im, op, 0);
    tenon_shape shape = shape_arg(im, op, 1);
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        if (shape.dims[axis] != -1)
            continue;
        tenon_shape others = checked_shape(im, without_axis(shape, axis));
        size_t count = tenon_shape_elements(&others);
        shape.dims[axis] = count ? (int32_t)(tenon_elements(x) / count) : 0;
    }
    return reshaped(im, x, shape);
}

value convert_permute(importer *im, operation *op)
{
    value x = moved_arg(im, op, 0);
    int_list order = ints_arg(im, op, 1);
    for (int32_t i = 0; i < order.count; i++)
        order.at[i] = checked_axis(im, order.at[i], x->shape.rank);
    return permuted(im, x, order.at, order.count);
}

value convert_transpose(importer *im, operation *op)
{
    value x = moved_arg(im, op, 0);
    return x->shape.rank < 2 ? x : swapped(im, x, int_arg(op, 1, 0), int_arg(op, 2, 1));
}

value convert_squeeze(importer *im, operation *op)
{
    value x = moved_arg(im, op, 0);
    uint32_t mask = is_given(op, 1) ? axes_arg(im, op, 1, x) : UINT32_MAX;
    tenon_shape shape = x->shape;
    for (int32_t axis = shape.rank - 1; axis >= 0; axis--)
        if (mask >> axis & 1 && shape.dims[axis] == 1)
            shape = without_axis(shape, axis);
    return reshaped(im, x, shape);
}

value convert_unsqueeze(importer *im, operation *op)
{
    value x = moved_arg(im, op, 0);
    return unsqueezed(im, x, checked_axis(im, int_arg(op, 1, 0), x->shape.rank + 1));
}

value convert_expand(importer *im, operation *op)
{
    value x = moved_arg(im, op, 0);
    tenon_shape shape = shape_arg(im, op, 1);
    for (int32_t back = 1; back <= shape.rank && back <= x->shape.rank; back++)
        if (shape.dims[shape.rank - back] == -1)
            shape.dims[shape.rank - back] = x->shape.dims[x->shape.rank - back];
    return expanded(im, x, shape);
}

value convert_repeat(importer *im, operation *op)
{
    value x = moved_arg(im, op, 0);
    tenon_shape repeats = shape_arg(im, op, 1);
    while (x->shape.rank < repeats.rank && healthy(im))
        x = unsqueezed(im, x, 0);
    return step(im, PLAIN(TILE, x, int_vector(im, repeats.dims, repeats.rank)));
}

/* Stored values are joined, so the parts keep a quantisation only if they share it. */
static value concatenated(importer *im, const operation *op, bool stacks)
{
    const slot *list = op->args[0];
    value *parts = spend(im, list->items.count) ? temporary(im, list->items.count, sizeof *parts) : NULL;
    size_t count = 0;
    bool are_alike = true;
    for (size_t i = 0; parts && i < list->items.count && healthy(im); i++) {
        value part = read_tensor(im, item_at(im, list, i));
        if (!stacks && tenon_shape_equal(&part->shape, &TENON_SHAPE(0))) /* goes with any shape */
            continue;
        parts[count++] = part;
        are_alike &= part->type == op->type && part->quant.count <= 1 &&
                     tenon_quant_equal(&part->quant, &parts[0]->quant);
    }
    if (!count)
        return constant(im, op->type, TENON_SHAPE(0), "");
    int32_t axis = checked_axis(im, int_arg(op, 1, 0), parts[0]->shape.rank + stacks);
    for (size_t i = 0; i < count; i++) {
        parts[i] = are_alike ? parts[i] : cast(im, parts[i], op->type);
        parts[i] = stacks ? unsqueezed(im, parts[i], axis) : parts[i];
    }
    value whole = joined(im, parts, count, axis);
    im->call->host->free(im->call, (void *)parts);
    return whole;
}

value convert_cat(importer *im, operation *op)
{
    return concatenated(im, op, false);
}

value convert_stack(importer *im, operation *op)
{
    return concatenated(im, op, true);
}

value convert_flip(importer *im, operation *op)
{
    value x = moved_arg(im, op, 0);
    uint32_t mask = axes_arg(im, op, 1, x);
    for (int32_t axis = 0; axis < x->shape.rank; axis++)
        if (mask >> axis & 1)
            x = sliced(im, x, axis, -1, -INT32_MAX, -1);
    return x;
}

static value rolled(importer *im, value x, int32_t axis, int32_t shift)
{
    int32_t size = x->shape.dims[axis];
    int32_t cut = size ? (int32_t)(((int64_t)size - shift % size) % size) : 0;
    if (!cut)
        return x;
    value parts[2];
    parts[0] = sliced(im, x, axis, cut, size, 1);
    parts[1] = sliced(im, x, axis, 0, cut, 1);
    return joined(im, parts, 2, axis);
}

/* Without axes it rolls the flattened tensor. */
value convert_roll(importer *im, operation *op)
{
    value x = moved_arg(im, op, 0);
    int_list shifts = ints_arg(im, op, 1);
    int_list axes = ints_arg(im, op, 2);
    if (!axes.count)
        return reshaped(im, rolled(im, reshaped(im, x, TENON_SHAPE(-1)), 0, shifts.at[0]), x->shape);
    for (int32_t i = 0; i < axes.count; i++)
        x = rolled(im, x, checked_axis(im, axes.at[i], x->shape.rank), shifts.at[i]);
    return x;
}

/* The amounts come in pairs, from the last axis backwards. */
static value padded(importer *im, const operation *op, value x, tenon_border border, value filling)
{
    int_list amounts = ints_arg(im, op, 1);
    int32_t rank = x->shape.rank;
    int32_t before[TENON_MAX_RANK] = {0};
    int32_t after[TENON_MAX_RANK] = {0};
    if (amounts.count % 2 || amounts.count > 2 * rank)
        malformed(im, "%d amounts do not fit %d axes", amounts.count, rank);
    for (int32_t i = 0; i < amounts.count && healthy(im); i++)
        (i % 2 ? after : before)[rank - 1 - i / 2] = amounts.at[i];
    value first = int_vector(im, before, rank);
    return step(im, NODE(PAD, TENON_INPUTS(x, first, int_vector(im, after, rank), filling),
                         TENON_WITH(TENON_INTS(BORDER, border))));
}

value convert_constant_pad(importer *im, operation *op)
{
    value x = tensor_arg(im, op, 0);
    return padded(im, op, x, TENON_BORDER_CONSTANT,
                  real_arg(op, 2, 0) == 0 ? NULL : typed_arg(im, op, 2, x->type));
}

value convert_border_pad(importer *im, operation *op)
{
    return padded(im, op, moved_arg(im, op, 0), (tenon_border)op->row->variant, NULL);
}

/* The factor by which the last three axes are rearranged, or 0 on failure. */
static int32_t shuffle_factor(importer *im, const operation *op, value x)
{
    int32_t factor = int_arg(op, 1, 0);
    if (factor < 1 || factor > INT16_MAX)
        malformed(im, "its factor is %d", factor);
    return require_rank(im, x, 3, TENON_MAX_RANK) ? factor : 0;
}

static value with_image_shape(importer *im, value y, value x, int64_t channels, int64_t height, int64_t width)
{
    tenon_shape shape = x->shape;
    memcpy(&shape.dims[shape.rank - 3], (int32_t[]){saturated(channels), saturated(height), saturated(width)},
           3 * sizeof(int32_t));
    return reshaped(im, y, shape);
}

value convert_pixel_shuffle(importer *im, operation *op)
{
    value x = moved_arg(im, op, 0);
    int32_t r = shuffle_factor(im, op, x);
    if (!r)
        return x;
    const int32_t *dims = &x->shape.dims[x->shape.rank - 3];
    value blocks = reshaped(im, x, TENON_SHAPE(-1, r, r, dims[1], dims[2]));
    return with_image_shape(im, PERMUTED(im, blocks, 0, 3, 1, 4, 2), x, dims[0] / (r * r),
                            (int64_t)dims[1] * r, (int64_t)dims[2] * r);
}

value convert_pixel_unshuffle(importer *im, operation *op)
{
    value x = moved_arg(im, op, 0);
    int32_t r = shuffle_factor(im, op, x);
    if (!r)
        return x;
    const int32_t *dims = &x->shape.dims[x->shape.rank - 3];
    value blocks = reshaped(im, x, TENON_SHAPE(-1, dims[1] / r, r, dims[2] / r, r));
    return with_image_shape(im, PERMUTED(im, blocks, 0, 2, 4, 1, 3), x, (int64_t)dims[0] * r * r, dims[1] / r,
                            dims[2] / r);
}
