#include <stdio.h>

#include "views.h"

tenon_shape checked_shape(builder *gb, tenon_shape shape)
{
    uint64_t product = 1;
    for (int32_t i = 0; i < shape.rank; i++) {
        product *= shape.dims[i] > 0 ? (uint64_t)shape.dims[i] : 1;
        if (shape.dims[i] < 0)
            malformed(gb, "a size is %d", shape.dims[i]);
        if (product > INT32_MAX)
            fail(gb, TENON_ERROR_LIMIT, "a tensor is larger than 2 GiB");
    }
    return shape;
}

short_text shape_text(const tenon_shape *shape)
{
    short_text result = {"["};
    size_t used = 1;
    for (int32_t i = 0; i < shape->rank; i++)
        used +=
            (size_t)snprintf(result.text + used, sizeof result.text - used, i ? ",%d" : "%d", shape->dims[i]);
    result.text[used] = ']';
    return result;
}

tenon_shape with_axis(builder *gb, tenon_shape shape, int32_t axis, int32_t size)
{
    if (shape.rank == TENON_MAX_RANK)
        fail(gb, TENON_ERROR_LIMIT, "a tensor would have more than %d axes", TENON_MAX_RANK);
    for (int32_t i = shape.rank++; i > axis; i--)
        shape.dims[i] = shape.dims[i - 1];
    shape.dims[axis] = size;
    return shape;
}

tenon_shape without_axis(tenon_shape shape, int32_t axis)
{
    shape.rank -= shape.rank > 0;
    for (int32_t i = axis; i < shape.rank; i++)
        shape.dims[i] = shape.dims[i + 1];
    return shape;
}

/* What a tensor was made from by this operator, or else the tensor itself. */
static tensor source_of(tensor x, tenon_op op)
{
    const tenon_node *node = made_by(x, op);
    return node && tenon_quant_equal(&node->inputs[0]->quant, &x->quant) ? node->inputs[0] : x;
}

tensor view_as(builder *gb, tensor x, tenon_shape shape)
{
    if (tenon_shape_equal(&x->shape, &shape))
        return x;
    x = source_of(x, TENON_OP_RESHAPE);
    if (tenon_shape_equal(&x->shape, &shape))
        return x;
    return emit(gb, PLAIN(RESHAPE, x, shape_constant(gb, shape)));
}

tensor insert_axis(builder *gb, tensor x, int32_t axis)
{
    return view_as(gb, x, with_axis(gb, x->shape, axis, 1));
}

tensor expand_to(builder *gb, tensor x, tenon_shape shape)
{
    if (tenon_shape_equal(&x->shape, &shape))
        return x;
    return emit(gb, PLAIN(EXPAND, x, shape_constant(gb, shape)));
}

static void check_permutation(builder *gb, tensor x, const int32_t *order, int32_t rank)
{
    uint32_t seen = 0;
    for (int32_t i = 0; i < rank && rank == x->shape.rank; i++)
        seen |= order[i] >= 0 && order[i] < rank ? 1U << order[i] : 0;
    if (rank != x->shape.rank || seen != (1U << rank) - 1)
        malformed(gb, "its order of axes does not fit the shape %s", shape_text(&x->shape).text);
}

tensor permute(builder *gb, tensor x, const int32_t *order, int32_t rank)
{
    check_permutation(gb, x, order, rank);
    tensor source = source_of(x, TENON_OP_TRANSPOSE);
    int32_t whole[TENON_MAX_RANK];
    bool stays = true;
    bool cancels = true;
    for (int32_t i = 0; i < rank; i++) {
        whole[i] = source == x ? order[i] : tenon_permutation_at(x->producer, order[i]);
        stays &= order[i] == i;
        cancels &= whole[i] == i;
    }
    if (stays || cancels)
        return stays ? x : source;
    return transpose(gb, source, whole, (uint32_t)rank);
}

tensor unpermute(builder *gb, tensor x, const int32_t *order, int32_t rank)
{
    check_permutation(gb, x, order, rank);
    int32_t inverse[TENON_MAX_RANK] = {0};
    for (int32_t i = 0; i < rank; i++)
        inverse[order[i]] = i;
    return permute(gb, x, inverse, rank);
}

tensor swap_axes(builder *gb, tensor x, int32_t first, int32_t second)
{
    int32_t order[TENON_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    first = checked_axis(gb, first, x->shape.rank);
    second = checked_axis(gb, second, x->shape.rank);
    order[first] = second;
    order[second] = first;
    return permute(gb, x, order, x->shape.rank);
}

tensor slice_axis(builder *gb, tensor x, int32_t axis, int32_t start, int32_t end, int32_t stride)
{
    if (start == 0 && end >= x->shape.dims[axis] && stride == 1)
        return x;
    tensor starts = INT32_VECTOR(gb, start);
    tensor ends = INT32_VECTOR(gb, end);
    return slice(gb, x, axis, starts, ends, INT32_VECTOR(gb, stride));
}

tensor cat(builder *gb, const tensor *parts, size_t count, int32_t axis)
{
    return count == 1 ? parts[0] : concat(gb, axis, parts, (uint32_t)count);
}

static bool has_matrices_of(tensor x, tensor other)
{
    const tenon_shape *a = &x->shape;
    const tenon_shape *b = &other->shape;
    return a->rank >= 2 && b->rank >= 2 && a->dims[a->rank - 1] == b->dims[b->rank - 1] &&
           a->dims[a->rank - 2] == b->dims[b->rank - 2];
}

static bool has_batch_of(tensor x, tensor other)
{
    return x->shape.rank == other->shape.rank && x->shape.rank >= 2 &&
           memcmp(x->shape.dims, other->shape.dims, (size_t)(x->shape.rank - 2) * sizeof(int32_t)) == 0;
}

/* The shape that an operand had before its batch axes were flattened, or else its own. */
static tenon_shape unflattened(tensor x)
{
    tensor source = source_of(x, TENON_OP_RESHAPE);
    return source->shape.rank > x->shape.rank && has_matrices_of(source, x) ? source->shape : x->shape;
}

static tensor with_batch(builder *gb, tensor x, tenon_shape like)
{
    memcpy(&like.dims[like.rank - 2], &x->shape.dims[x->shape.rank - 2], 2 * sizeof *like.dims);
    return view_as(gb, x, like);
}

tensor batch_matmul(builder *gb, tensor a, tensor b)
{
    if (!has_batch_of(a, b))
        return binary(gb, TENON_OP_MATMUL, a, b);
    tenon_shape batch = unflattened(a);
    tenon_shape other = unflattened(b);
    if (other.rank > b->shape.rank && other.rank < batch.rank)
        batch = other;
    tensor left = with_batch(gb, a, batch);
    tensor right = with_batch(gb, b, batch);
    tensor shared = source_of(right, TENON_OP_EXPAND);
    tensor y = binary(gb, TENON_OP_MATMUL, left, has_matrices_of(shared, right) ? shared : right);
    return with_batch(gb, y, a->shape);
}
