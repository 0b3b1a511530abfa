/* Shapes, and the steps that only move elements. */
#include <stdio.h>

#include "emit.h"

tenon_shape checked_shape(importer *im, tenon_shape shape)
{
    uint64_t product = 1;
    for (int32_t i = 0; i < shape.rank && healthy(im); i++) {
        product *= shape.dims[i] > 0 ? (uint64_t)shape.dims[i] : 1;
        if (shape.dims[i] < 0)
            malformed(im, "a size is %d", shape.dims[i]);
        else if (product > INT32_MAX)
            fail(im, TENON_ERROR_LIMIT, "a tensor is larger than 2 GiB");
    }
    return healthy(im) ? shape : TENON_SCALAR_SHAPE;
}

name shape_text(const tenon_shape *shape)
{
    name result = {"["};
    size_t used = 1;
    for (int32_t i = 0; i < shape->rank; i++)
        used +=
            (size_t)snprintf(result.text + used, sizeof result.text - used, i ? ",%d" : "%d", shape->dims[i]);
    result.text[used] = ']';
    return result;
}

bool require_rank(importer *im, value x, int32_t least, int32_t most)
{
    if (x->shape.rank < least || x->shape.rank > most)
        refuse(im, "an operand of the shape %s is not supported: it needs %s %d axes",
               shape_text(&x->shape).text, x->shape.rank < least ? "at least" : "at most",
               x->shape.rank < least ? least : most);
    return healthy(im);
}

int32_t checked_axis(importer *im, int64_t axis, int32_t rank)
{
    if (axis >= -rank && axis < rank)
        return (int32_t)(axis < 0 ? axis + rank : axis);
    malformed(im, "there is no axis %lld among %d", (long long)axis, rank);
    return 0;
}

tenon_shape with_axis(importer *im, tenon_shape shape, int32_t axis, int32_t size)
{
    if (shape.rank == TENON_MAX_RANK) {
        fail(im, TENON_ERROR_LIMIT, "a tensor would have more than %d axes", TENON_MAX_RANK);
        return shape;
    }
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

int32_t axes_in(uint32_t mask, int32_t axes[TENON_MAX_RANK])
{
    int32_t count = 0;
    for (int32_t axis = 0; axis < TENON_MAX_RANK; axis++)
        if (mask >> axis & 1)
            axes[count++] = axis;
    return count;
}

/* What a tensor was made from by this operator, or else the tensor itself. */
static value before(value x, tenon_op op)
{
    const tenon_node *node = made_by(x, op);
    return node && tenon_quant_equal(&node->inputs[0]->quant, &x->quant) ? node->inputs[0] : x;
}

value reshaped(importer *im, value x, tenon_shape shape)
{
    if (tenon_shape_equal(&x->shape, &shape))
        return x;
    x = before(x, TENON_OP_RESHAPE);
    if (tenon_shape_equal(&x->shape, &shape))
        return x;
    return step(im, PLAIN(RESHAPE, x, int_vector(im, shape.dims, shape.rank)));
}

value unsqueezed(importer *im, value x, int32_t axis)
{
    return reshaped(im, x, with_axis(im, x->shape, axis, 1));
}

value expanded(importer *im, value x, tenon_shape shape)
{
    if (tenon_shape_equal(&x->shape, &shape))
        return x;
    return step(im, PLAIN(EXPAND, x, int_vector(im, shape.dims, shape.rank)));
}

static bool is_permutation_of(importer *im, value x, const int32_t *order, int32_t rank)
{
    uint32_t seen = 0;
    for (int32_t i = 0; i < rank && rank == x->shape.rank; i++)
        seen |= order[i] >= 0 && order[i] < rank ? 1U << order[i] : 0;
    if (rank != x->shape.rank || seen != (1U << rank) - 1)
        malformed(im, "its order of axes does not fit the shape %s", shape_text(&x->shape).text);
    return healthy(im);
}

value permuted(importer *im, value x, const int32_t *order, int32_t rank)
{
    if (!is_permutation_of(im, x, order, rank))
        return stand_in();
    value source = before(x, TENON_OP_TRANSPOSE);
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
    return step(im, NODE(TRANSPOSE, TENON_INPUTS(source), TENON_WITH(LIST(PERMUTATION, whole, rank))));
}

value unpermuted(importer *im, value x, const int32_t *order, int32_t rank)
{
    if (!is_permutation_of(im, x, order, rank))
        return stand_in();
    int32_t inverse[TENON_MAX_RANK] = {0};
    for (int32_t i = 0; i < rank; i++)
        inverse[order[i]] = i;
    return permuted(im, x, inverse, rank);
}

value swapped(importer *im, value x, int32_t first, int32_t second)
{
    int32_t order[TENON_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    first = checked_axis(im, first, x->shape.rank);
    second = checked_axis(im, second, x->shape.rank);
    order[first] = second;
    order[second] = first;
    return permuted(im, x, order, x->shape.rank);
}

value sliced(importer *im, value x, int32_t axis, int32_t start, int32_t end, int32_t stride)
{
    if (start == 0 && end >= x->shape.dims[axis] && stride == 1)
        return x;
    value starts = VECTOR(im, start);
    value ends = VECTOR(im, end);
    return step(im, NODE(SLICE, TENON_INPUTS(x, starts, ends, VECTOR(im, stride)),
                         TENON_WITH(TENON_INTS(AXES, axis))));
}

value joined(importer *im, const value *parts, size_t count, int32_t axis)
{
    return count == 1 ? parts[0]
                      : step(im, NODE(CONCAT, parts, (uint32_t)count, TENON_WITH(TENON_INTS(AXIS, axis))));
}

static bool has_matrices_of(value x, value other)
{
    const tenon_shape *a = &x->shape;
    const tenon_shape *b = &other->shape;
    return a->rank >= 2 && b->rank >= 2 && a->dims[a->rank - 1] == b->dims[b->rank - 1] &&
           a->dims[a->rank - 2] == b->dims[b->rank - 2];
}

static bool has_batch_of(value x, value other)
{
    return x->shape.rank == other->shape.rank && x->shape.rank >= 2 &&
           memcmp(x->shape.dims, other->shape.dims, (size_t)(x->shape.rank - 2) * sizeof(int32_t)) == 0;
}

/* The shape that an operand had before its batch axes were flattened, or else its own. */
static tenon_shape unflattened(value x)
{
    value source = before(x, TENON_OP_RESHAPE);
    return source->shape.rank > x->shape.rank && has_matrices_of(source, x) ? source->shape : x->shape;
}

static value with_batch(importer *im, value x, tenon_shape like)
{
    memcpy(&like.dims[like.rank - 2], &x->shape.dims[x->shape.rank - 2], 2 * sizeof *like.dims);
    return reshaped(im, x, like);
}

value multiplied(importer *im, value a, value b)
{
    if (!has_batch_of(a, b))
        return combine(im, TENON_OP_MATMUL, a, b);
    tenon_shape batch = unflattened(a);
    tenon_shape other = unflattened(b);
    if (other.rank > b->shape.rank && other.rank < batch.rank)
        batch = other;
    value left = with_batch(im, a, batch);
    value right = with_batch(im, b, batch);
    value shared = before(right, TENON_OP_EXPAND);
    value y = combine(im, TENON_OP_MATMUL, left, has_matrices_of(shared, right) ? shared : right);
    return healthy(im) ? with_batch(im, y, a->shape) : y;
}
