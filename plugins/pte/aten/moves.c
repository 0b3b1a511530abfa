/* Operators that rearrange whole tensors. A dimension order is how a slot lies in memory, so the operators
 * that only change it are identities here. */
#include "aten.h"

tensor convert_identity(builder *gb, operation *op)
{
    return moved_arg(gb, op, 0);
}

/* The argument in the result's type. */
static tensor converted_arg(builder *gb, const operation *op, size_t index)
{
    tensor x = moved_arg(gb, op, index);
    scalar_type target = op->result->declared.stored;
    if (target == op->args[index]->declared.stored)
        return x;
    return cast(gb, rounded_to(gb, x, target), op->type);
}

tensor convert_to(builder *gb, operation *op)
{
    return converted_arg(gb, op, 0);
}

/* (self, source, ...) */
tensor convert_copy(builder *gb, operation *op)
{
    const declaration *self = &op->args[0]->declared;
    tensor source =
        op->args[1]->kind == SLOT_TENSOR ? converted_arg(gb, op, 1) : typed_arg(gb, op, 1, op->type);
    return expand_to(gb, cast(gb, source, op->type),
                     self->is_bounded ? moved_arg(gb, op, 0)->shape : self->shape);
}

tensor convert_view(builder *gb, operation *op)
{
    tensor x = moved_arg(gb, op, 0);
    tenon_shape shape = shape_arg(gb, op, 1);
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        if (shape.dims[axis] != -1)
            continue;
        tenon_shape others = checked_shape(gb, without_axis(shape, axis));
        size_t count = tenon_shape_elements(&others);
        shape.dims[axis] = count ? (int32_t)(tenon_elements(x) / count) : 0;
    }
    return view_as(gb, x, shape);
}

tensor convert_permute(builder *gb, operation *op)
{
    tensor x = moved_arg(gb, op, 0);
    int_list order = ints_arg(gb, op, 1);
    for (uint32_t i = 0; i < order.count; i++)
        order.at[i] = checked_axis(gb, order.at[i], x->shape.rank);
    return permute(gb, x, order.at, (int32_t)order.count);
}

tensor convert_transpose(builder *gb, operation *op)
{
    tensor x = moved_arg(gb, op, 0);
    return x->shape.rank < 2 ? x : swap_axes(gb, x, int_arg(op, 1, 0), int_arg(op, 2, 1));
}

tensor convert_squeeze(builder *gb, operation *op)
{
    tensor x = moved_arg(gb, op, 0);
    uint32_t mask = is_given(op, 1) ? axes_arg(gb, op, 1, x) : UINT32_MAX;
    tenon_shape shape = x->shape;
    for (int32_t axis = shape.rank - 1; axis >= 0; axis--)
        if (mask >> axis & 1 && shape.dims[axis] == 1)
            shape = without_axis(shape, axis);
    return view_as(gb, x, shape);
}

tensor convert_unsqueeze(builder *gb, operation *op)
{
    tensor x = moved_arg(gb, op, 0);
    return insert_axis(gb, x, checked_axis(gb, int_arg(op, 1, 0), x->shape.rank + 1));
}

tensor convert_expand(builder *gb, operation *op)
{
    tensor x = moved_arg(gb, op, 0);
    tenon_shape shape = shape_arg(gb, op, 1);
    for (int32_t back = 1; back <= shape.rank && back <= x->shape.rank; back++)
        if (shape.dims[shape.rank - back] == -1)
            shape.dims[shape.rank - back] = x->shape.dims[x->shape.rank - back];
    return expand_to(gb, x, shape);
}

tensor convert_repeat(builder *gb, operation *op)
{
    tensor x = moved_arg(gb, op, 0);
    tenon_shape repeats = shape_arg(gb, op, 1);
    while (x->shape.rank < repeats.rank)
        x = insert_axis(gb, x, 0);
    return emit(gb, PLAIN(TILE, x, shape_constant(gb, repeats)));
}

/* PyTorch concatenates stored values, so the parts keep their quantisation only if all have the same one. */
tensor convert_cat(builder *gb, operation *op)
{
    bool stacks = op->row->variant == STACKS;
    const slot *list = op->args[0];
    spend(gb, list->items.count);
    tensor *parts = temporary(gb, list->items.count, sizeof *parts);
    size_t count = 0;
    bool are_alike = true;
    for (size_t i = 0; i < list->items.count; i++) {
        tensor part = read_tensor(gb, item_at(gb, list, i));
        if (!stacks && tenon_shape_equal(&part->shape, &TENON_SHAPE(0))) /* PyTorch skips these */
            continue;
        parts[count++] = part;
        are_alike &= part->type == op->type && part->quant.count <= 1 &&
                     tenon_quant_equal(&part->quant, &parts[0]->quant);
    }
    if (!count)
        return copy_constant(gb, NULL, op->type, TENON_SHAPE(0), NULL, "");
    int32_t axis = checked_axis(gb, int_arg(op, 1, 0), parts[0]->shape.rank + stacks);
    for (size_t i = 0; i < count; i++) {
        parts[i] = are_alike ? parts[i] : cast(gb, parts[i], op->type);
        parts[i] = stacks ? insert_axis(gb, parts[i], axis) : parts[i];
    }
    tensor whole = cat(gb, parts, count, axis);
    free_temporary(gb, parts);
    return whole;
}

tensor convert_flip(builder *gb, operation *op)
{
    tensor x = moved_arg(gb, op, 0);
    uint32_t mask = axes_arg(gb, op, 1, x);
    for (int32_t axis = 0; axis < x->shape.rank; axis++)
        if (mask >> axis & 1)
            x = slice_axis(gb, x, axis, -1, -INT32_MAX, -1);
    return x;
}

static tensor rolled(builder *gb, tensor x, int32_t axis, int32_t shift)
{
    int32_t size = x->shape.dims[axis];
    int32_t cut = size ? (int32_t)(((int64_t)size - shift % size) % size) : 0;
    if (!cut)
        return x;
    tensor parts[2];
    parts[0] = slice_axis(gb, x, axis, cut, size, 1);
    parts[1] = slice_axis(gb, x, axis, 0, cut, 1);
    return cat(gb, parts, 2, axis);
}

/* Without axes it rolls the flattened tensor. */
tensor convert_roll(builder *gb, operation *op)
{
    tensor x = moved_arg(gb, op, 0);
    int_list shifts = ints_arg(gb, op, 1);
    int_list axes = ints_arg(gb, op, 2);
    if (!axes.count)
        return view_as(gb, rolled(gb, view_as(gb, x, TENON_SHAPE(-1)), 0, shifts.at[0]), x->shape);
    for (uint32_t i = 0; i < axes.count; i++)
        x = rolled(gb, x, checked_axis(gb, axes.at[i], x->shape.rank), shifts.at[i]);
    return x;
}

/* The amounts come in pairs, from the last axis backwards. */
static tensor padded(builder *gb, const operation *op, tensor x, tenon_border border, tensor filling)
{
    int_list amounts = ints_arg(gb, op, 1);
    int32_t rank = x->shape.rank;
    int32_t before[TENON_MAX_RANK] = {0};
    int32_t after[TENON_MAX_RANK] = {0};
    if (amounts.count % 2 || amounts.count > 2 * (uint32_t)rank)
        malformed(gb, "%u amounts do not fit %d axes", amounts.count, rank);
    for (int32_t i = 0; i < (int32_t)amounts.count; i++)
        (i % 2 ? after : before)[rank - 1 - i / 2] = amounts.at[i];
    tensor first = int32_vector(gb, before, (uint32_t)rank);
    return emit(gb, NODE(PAD, TENON_INPUTS(x, first, int32_vector(gb, after, (uint32_t)rank), filling),
                         TENON_WITH(TENON_INTS(BORDER, border))));
}

tensor convert_constant_pad(builder *gb, operation *op)
{
    tensor x = tensor_arg(gb, op, 0);
    return padded(gb, op, x, TENON_BORDER_CONSTANT,
                  real_arg(op, 2, 0) == 0 ? NULL : typed_arg(gb, op, 2, x->type));
}

tensor convert_border_pad(builder *gb, operation *op)
{
    return padded(gb, op, moved_arg(gb, op, 0), (tenon_border)op->row->variant, NULL);
}

/* The factor by which the last three axes are rearranged. */
static int32_t shuffle_factor(builder *gb, const operation *op, tensor x)
{
    int32_t factor = int_arg(op, 1, 0);
    if (factor < 1 || factor > INT16_MAX)
        malformed(gb, "its factor is %d", factor);
    require_rank(gb, x, 3, TENON_MAX_RANK, "an operand");
    return factor;
}

static tensor with_image_shape(builder *gb, tensor y, tensor x, int64_t channels, int64_t height,
                               int64_t width)
{
    tenon_shape shape = x->shape;
    memcpy(&shape.dims[shape.rank - 3], (int32_t[]){saturated(channels), saturated(height), saturated(width)},
           3 * sizeof(int32_t));
    return view_as(gb, y, shape);
}

tensor convert_pixel_shuffle(builder *gb, operation *op)
{
    tensor x = moved_arg(gb, op, 0);
    int32_t r = shuffle_factor(gb, op, x);
    const int32_t *dims = &x->shape.dims[x->shape.rank - 3];
    tensor blocks = view_as(gb, x, TENON_SHAPE(-1, r, r, dims[1], dims[2]));
    return with_image_shape(gb, PERMUTE(gb, blocks, 0, 3, 1, 4, 2), x, dims[0] / (r * r),
                            (int64_t)dims[1] * r, (int64_t)dims[2] * r);
}

tensor convert_pixel_unshuffle(builder *gb, operation *op)
{
    tensor x = moved_arg(gb, op, 0);
    int32_t r = shuffle_factor(gb, op, x);
    const int32_t *dims = &x->shape.dims[x->shape.rank - 3];
    tensor blocks = view_as(gb, x, TENON_SHAPE(-1, dims[1] / r, r, dims[2] / r, r));
    return with_image_shape(gb, PERMUTE(gb, blocks, 0, 2, 4, 1, 3), x, (int64_t)dims[0] * r * r, dims[1] / r,
                            dims[2] / r);
}
