/* Operators that read or replace regular parts of a tensor. */
#include "aten.h"

/* (self, dim, start, end, step) */
tensor convert_slice(builder *gb, operation *op)
{
    tensor x = moved_arg(gb, op, 0);
    return slice_axis(gb, x, axis_arg(gb, op, 1, x), int_arg(op, 2, 0), int_arg(op, 3, INT32_MAX),
                      int_arg(op, 4, 1));
}

/* (self, dim, start, length) */
tensor convert_narrow(builder *gb, operation *op)
{
    tensor x = moved_arg(gb, op, 0);
    int32_t axis = axis_arg(gb, op, 1, x);
    int64_t start = int_arg(op, 2, 0);
    start += start < 0 ? x->shape.dims[axis] : 0;
    return slice_axis(gb, x, axis, saturated(start), saturated(start + int_arg(op, 3, 0)), 1);
}

static int32_t checked_index(builder *gb, int32_t index, int32_t size)
{
    if (index < -size || index >= size)
        malformed(gb, "there is no index %d among %d", index, size);
    return index < 0 ? index + size : index;
}

static tensor selected(builder *gb, tensor x, int32_t axis, int32_t index)
{
    index = checked_index(gb, index, x->shape.dims[axis]);
    return view_as(gb, slice_axis(gb, x, axis, index, index + 1, 1), without_axis(x->shape, axis));
}

tensor convert_select(builder *gb, operation *op)
{
    tensor x = moved_arg(gb, op, 0);
    return selected(gb, x, axis_arg(gb, op, 1, x), int_arg(op, 2, 0));
}

/* (self, one size or one for each part, dim) */
tensor convert_split(builder *gb, operation *op)
{
    tensor x = moved_arg(gb, op, 0);
    int32_t axis = axis_arg(gb, op, 2, x);
    int32_t start = 0;
    for (size_t i = 0; i < op->result->items.count; i++) {
        int32_t end = saturated((int64_t)start + int_item(gb, op->args[1], i));
        give_result(gb, op, i, slice_axis(gb, x, axis, start, end, 1));
        start = end;
    }
    return NULL;
}

tensor convert_unbind(builder *gb, operation *op)
{
    tensor x = moved_arg(gb, op, 0);
    int32_t axis = axis_arg(gb, op, 1, x);
    for (size_t i = 0; i < op->result->items.count; i++)
        give_result(gb, op, i, selected(gb, x, axis, (int32_t)i));
    return NULL;
}

static tensor spliced(builder *gb, tensor x, tensor part, int32_t axis, int32_t start)
{
    int32_t end = saturated((int64_t)start + part->shape.dims[axis]);
    tensor parts[3];
    size_t count = 0;
    if (start > 0)
        parts[count++] = slice_axis(gb, x, axis, 0, start, 1);
    parts[count++] = part;
    if (end < x->shape.dims[axis])
        parts[count++] = slice_axis(gb, x, axis, end, INT32_MAX, 1);
    return cat(gb, parts, count, axis);
}

/* (self, source, dim, start, end, step); the source's size gives the end. */
tensor convert_slice_scatter(builder *gb, operation *op)
{
    tensor x = tensor_arg(gb, op, 0);
    tensor part = typed_arg(gb, op, 1, x->type);
    int32_t axis = axis_arg(gb, op, 2, x);
    int32_t size = x->shape.dims[axis];
    int32_t start = int_arg(op, 3, 0);
    int32_t stride = int_arg(op, 5, 1);
    start = start < -size ? 0 : start < 0 ? start + size : start < size ? start : size;
    if (stride == 1)
        return spliced(gb, x, part, axis, start);
    tensor places =
        slice_axis(gb, count_to(gb, integer(gb, size)), 0, start, int_arg(op, 4, INT32_MAX), stride);
    tensor target = swap_axes(gb, x, 0, axis);
    tensor updates = swap_axes(gb, part, 0, axis);
    return swap_axes(gb, emit(gb, PLAIN(SCATTER_ND, target, insert_axis(gb, places, 1), updates)), 0, axis);
}

/* (self, source, dim, index) */
tensor convert_select_scatter(builder *gb, operation *op)
{
    tensor x = tensor_arg(gb, op, 0);
    int32_t axis = axis_arg(gb, op, 2, x);
    tensor part = insert_axis(gb, typed_arg(gb, op, 1, x->type), axis);
    return spliced(gb, x, part, axis, checked_index(gb, int_arg(op, 3, 0), x->shape.dims[axis]));
}

/* Along `axis`, the elements at offset + the sum of each new index times its stride. */
static tensor strided(builder *gb, tensor x, int32_t axis, tenon_shape sizes, const int32_t *strides,
                      int64_t offset)
{
    tensor places = integer(gb, offset);
    sizes = checked_shape(gb, sizes);
    for (int32_t i = 0; i < sizes.rank; i++) {
        tensor count = count_to(gb, integer(gb, sizes.dims[i]));
        // NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): checking a shape does not raise its rank
        tensor offsets = multiply(gb, count, integer(gb, strides[i]));
        places = add(gb, insert_axis(gb, places, places->shape.rank), offsets);
    }
    return gather(gb, x, axis, places);
}

/* (self, size, stride, storage_offset) */
tensor convert_as_strided(builder *gb, operation *op)
{
    tensor storage =
        view_as(gb, to_memory_order(gb, &op->args[0]->declared, moved_arg(gb, op, 0)), TENON_SHAPE(-1));
    int_list strides = ints_arg(gb, op, 2);
    return strided(gb, storage, 0, shape_arg(gb, op, 1), strides.at, int_arg(op, 3, 0));
}

/* Moves the axes in the mask behind the others. */
static tensor moved_to_end(builder *gb, tensor x, uint32_t mask)
{
    int_list order = axes_in(((1U << x->shape.rank) - 1) & ~mask);
    int_list last = axes_in(mask);
    memcpy(order.at + order.count, last.at, last.count * sizeof *last.at);
    return permute(gb, x, order.at, (int32_t)(order.count + last.count));
}

/* (self, dimension, size, step) */
tensor convert_unfold(builder *gb, operation *op)
{
    tensor x = moved_arg(gb, op, 0);
    int32_t axis = axis_arg(gb, op, 1, x);
    int32_t size = int_arg(op, 2, 0);
    int32_t stride = int_arg(op, 3, 0);
    if (size < 1 || size > x->shape.dims[axis] || stride < 1)
        malformed(gb, "windows of %d with a step of %d do not fit", size, stride);
    tenon_shape windows = TENON_SHAPE((x->shape.dims[axis] - size) / stride + 1, size);
    return moved_to_end(gb, strided(gb, x, axis, windows, (int32_t[]){stride, 1}, 0), 1U << (axis + 1));
}

/* (self, offset, dim1, dim2) */
tensor convert_diagonal(builder *gb, operation *op)
{
    tensor x = moved_arg(gb, op, 0);
    int32_t first = axis_arg(gb, op, 2, x);
    int32_t second = axis_arg(gb, op, 3, x);
    int64_t offset = first < second ? int_arg(op, 1, 0) : -int_arg(op, 1, 0);
    x = moved_to_end(gb, x, 1U << first | 1U << second);
    require_rank(gb, x, 2, TENON_MAX_RANK, "an operand");
    int32_t axis = x->shape.rank - 2;
    int64_t rows = x->shape.dims[axis];
    int64_t columns = x->shape.dims[axis + 1];
    double length = fmax(
        0, fmin((double)(rows + (offset < 0 ? offset : 0)), (double)(columns - (offset > 0 ? offset : 0))));
    tenon_shape flat = without_axis(x->shape, axis);
    flat.dims[axis] = saturated(rows * columns);
    return strided(gb, view_as(gb, x, flat), axis, TENON_SHAPE((int32_t)length),
                   (int32_t[]){saturated(columns + 1)}, offset < 0 ? -offset * columns : offset);
}
