#include "kernels.h"

plain_strides plain_strides_of(const tenon_shape *shape, int32_t rank)
{
    size_t strides[TENON_MAX_RANK] = {0};
    plain_strides result;
    if (shape)
        tenon_broadcast_strides(shape, rank, strides);
    for (int32_t i = 0; i < TENON_MAX_RANK; i++)
        result.of[i] = (ptrdiff_t)strides[i];
    return result;
}

/* Whether an axis can merge with the walk's outermost one, being contiguous with it in every tensor. */
static bool continues(const plain_walk *walk, const plain_strides *others, int count, int32_t axis)
{
    if (walk->rank == 0)
        return false;
    int32_t last = walk->rank - 1;
    for (int i = 0; i < count; i++)
        if (others[i].of[axis] != walk->strides[last][i] * (ptrdiff_t)walk->dims[last])
            return false;
    return true;
}

plain_walk plain_walk_strided(const tenon_shape *dense, const plain_strides *others, int count)
{
    plain_walk walk = {.total = tenon_shape_elements(dense), .length = 1};
    for (int32_t axis = dense->rank - 1; axis >= 0; axis--) {
        size_t size = (size_t)dense->dims[axis];
        if (size == 1)
            continue;
        if (continues(&walk, others, count, axis)) {
            walk.dims[walk.rank - 1] *= size;
            continue;
        }
        for (int i = 0; i < count; i++)
            walk.strides[walk.rank][i] = others[i].of[axis];
        walk.dims[walk.rank++] = size;
    }
    if (walk.rank > 0) {
        size_t outside = (size_t)--walk.rank;
        walk.length = walk.dims[0];
        memcpy(walk.stride, walk.strides[0], sizeof walk.stride);
        memmove(walk.dims, walk.dims + 1, outside * sizeof walk.dims[0]);
        memmove(walk.strides, walk.strides + 1, outside * sizeof walk.strides[0]);
    }
    return walk;
}

plain_walk plain_walk_broadcast(const tenon_shape *dense, const tenon_shape *a, const tenon_shape *b,
                                const tenon_shape *c)
{
    plain_strides others[PLAIN_WALKED] = {plain_strides_of(a, dense->rank), plain_strides_of(b, dense->rank),
                                          plain_strides_of(c, dense->rank)};
    return plain_walk_strided(dense, others, PLAIN_WALKED);
}

void plain_walk_next(plain_walk *walk)
{
    walk->dense += walk->length;
    for (int32_t axis = 0; axis < walk->rank; axis++) {
        bool wraps = ++walk->index[axis] == walk->dims[axis];
        ptrdiff_t moves = wraps ? 1 - (ptrdiff_t)walk->dims[axis] : 1;
        for (int i = 0; i < PLAIN_WALKED; i++)
            walk->at[i] += moves * walk->strides[axis][i];
        if (!wraps)
            return;
        walk->index[axis] = 0;
    }
}
