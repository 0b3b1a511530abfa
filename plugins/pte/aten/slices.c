/* Operators that read or replace regular parts of a tensor. */
#include "aten.h"

/* (self, dim, start, end, step) */
value convert_slice(importer *im, operation *op)
{
    value x = moved_arg(im, op, 0);
    return sliced(im, x, axis_arg(im, op, 1, x), int_arg(op, 2, 0), int_arg(op, 3, INT32_MAX),
                  int_arg(op, 4, 1));
}

/* (self, dim, start, length) */
value convert_narrow(importer *im, operation *op)
{
    value x = moved_arg(im, op, 0);
    int32_t axis = axis_arg(im, op, 1, x);
    int64_t start = int_arg(op, 2, 0);
    start += start < 0 ? x->shape.dims[axis] : 0;
    return sliced(im, x, axis, saturated(start), saturated(start + int_arg(op, 3, 0)), 1);
}

static int32_t checked_index(importer *im, int32_t index, int32_t size)
{
    if (index >= -size && index < size)
        return index < 0 ? index + size : index;
    malformed(im, "there is no index %d among %d", index, size);
    return 0;
}

static value selected(importer *im, value x, int32_t axis, int32_t index)
{
    index = checked_index(im, index, x->shape.dims[axis]);
    return reshaped(im, sliced(im, x, axis, index, index + 1, 1), without_axis(x->shape, axis));
}

value convert_select(importer *im, operation *op)
{
    value x = moved_arg(im, op, 0);
    return selected(im, x, axis_arg(im, op, 1, x), int_arg(op, 2, 0));
}

/* (self, one size or one for each part, dim) */
value convert_split(importer *im, operation *op)
{
    value x = moved_arg(im, op, 0);
    int32_t axis = axis_arg(im, op, 2, x);
    int32_t start = 0;
    for (size_t i = 0; i < op->result->items.count && healthy(im); i++) {
        int32_t end = saturated((int64_t)start + int_item(im, op->args[1], i));
        give_result(im, op, i, sliced(im, x, axis, start, end, 1));
        start = end;
    }
    return NULL;
}

value convert_unbind(importer *im, operation *op)
{
    value x = moved_arg(im, op, 0);
    int32_t axis = axis_arg(im, op, 1, x);
    for (size_t i = 0; i < op->result->items.count && healthy(im); i++)
        give_result(im, op, i, selected(im, x, axis, (int32_t)i));
    return NULL;
}

static value spliced(importer *im, value x, value part, int32_t axis, int32_t start)
{
    int32_t end = saturated((int64_t)start + part->shape.dims[axis]);
    value parts[3];
    size_t count = 0;
    if (start > 0)
        parts[count++] = sliced(im, x, axis, 0, start, 1);
    parts[count++] = part;
    if (end < x->shape.dims[axis])
        parts[count++] = sliced(im, x, axis, end, INT32_MAX, 1);
    return joined(im, parts, count, axis);
}

/* (self, source, dim, start, end, step); the source's size gives the end. */
value convert_slice_scatter(importer *im, operation *op)
{
    value x = tensor_arg(im, op, 0);
    value part = typed_arg(im, op, 1, x->type);
    int32_t axis = axis_arg(im, op, 2, x);
    int32_t size = x->shape.dims[axis];
    int32_t start = int_arg(op, 3, 0);
    int32_t stride = int_arg(op, 5, 1);
    start = start < -size ? 0 : start < 0 ? start + size : start < size ? start : size;
    if (stride == 1)
        return spliced(im, x, part, axis, start);
    value places = sliced(im, counted_to(im, size), 0, start, int_arg(op, 4, INT32_MAX), stride);
    value target = swapped(im, x, 0, axis);
    value updates = swapped(im, part, 0, axis);
    return swapped(im, step(im, PLAIN(SCATTER_ND, target, unsqueezed(im, places, 1), updates)), 0, axis);
}

/* (self, source, dim, index) */
value convert_select_scatter(importer *im, operation *op)
{
    value x = tensor_arg(im, op, 0);
    int32_t axis = axis_arg(im, op, 2, x);
    value part = unsqueezed(im, typed_arg(im, op, 1, x->type), axis);
    return spliced(im, x, part, axis, checked_index(im, int_arg(op, 3, 0), x->shape.dims[axis]));
}

/* Along `axis`, the elements at offset + the sum of each new index times its stride. */
static value strided(importer *im, value x, int32_t axis, tenon_shape sizes, const int32_t *strides,
                     int64_t offset)
{
    value places = integer_as(im, offset, TENON_TYPE_INT64);
    sizes = checked_shape(im, sizes);
    for (int32_t i = 0; i < sizes.rank; i++) {
        value count = counted_to(im, sizes.dims[i]);
        // NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): checking a shape does not raise its rank
        value steps = combine(im, TENON_OP_MUL, count, integer_as(im, strides[i], TENON_TYPE_INT64));
        places = combine(im, TENON_OP_ADD, unsqueezed(im, places, places->shape.rank), steps);
    }
    return step(im, NODE(GATHER, TENON_INPUTS(x, places), TENON_WITH(TENON_INTS(AXIS, axis))));
}

/* (self, size, stride, storage_offset) */
value convert_as_strided(importer *im, operation *op)
{
    value storage =
        reshaped(im, to_memory_order(im, &op->args[0]->declared, moved_arg(im, op, 0)), TENON_SHAPE(-1));
    int_list strides = ints_arg(im, op, 2);
    return strided(im, storage, 0, shape_arg(im, op, 1), strides.at, int_arg(op, 3, 0));
}

/* Moves the axes in the mask behind the others. */
static value moved_to_end(importer *im, value x, uint32_t mask)
{
    int32_t order[2 * TENON_MAX_RANK];
    int32_t count = axes_in(((1U << x->shape.rank) - 1) & ~mask, order);
    count += axes_in(mask, order + count);
    return permuted(im, x, order, count);
}

/* (self, dimension, size, step) */
value convert_unfold(importer *im, operation *op)
{
    value x = moved_arg(im, op, 0);
    int32_t axis = axis_arg(im, op, 1, x);
    int32_t size = int_arg(op, 2, 0);
    int32_t stride = int_arg(op, 3, 0);
    if (size < 1 || size > x->shape.dims[axis] || stride < 1) {
        malformed(im, "windows of %d with a step of %d do not fit", size, stride);
        return x;
    }
    tenon_shape windows = TENON_SHAPE((x->shape.dims[axis] - size) / stride + 1, size);
    return moved_to_end(im, strided(im, x, axis, windows, (int32_t[]){stride, 1}, 0), 1U << (axis + 1));
}

/* (self, offset, dim1, dim2) */
value convert_diagonal(importer *im, operation *op)
{
    value x = moved_arg(im, op, 0);
    int32_t first = axis_arg(im, op, 2, x);
    int32_t second = axis_arg(im, op, 3, x);
    int64_t offset = first < second ? int_arg(op, 1, 0) : -int_arg(op, 1, 0);
    x = moved_to_end(im, x, 1U << first | 1U << second);
    if (!require_rank(im, x, 2, TENON_MAX_RANK))
        return x;
    int32_t axis = x->shape.rank - 2;
    int64_t rows = x->shape.dims[axis];
    int64_t columns = x->shape.dims[axis + 1];
    double length = fmax(
        0, fmin((double)(rows + (offset < 0 ? offset : 0)), (double)(columns - (offset > 0 ? offset : 0))));
    tenon_shape flat = without_axis(x->shape, axis);
    flat.dims[axis] = saturated(rows * columns);
    return strided(im, reshaped(im, x, flat), axis, TENON_SHAPE((int32_t)length),
                   (int32_t[]){saturated(columns + 1)}, offset < 0 ? -offset * columns : offset);
}
