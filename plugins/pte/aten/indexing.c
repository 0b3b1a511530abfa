/* Operators that address elements through tensors of indices. */
#include "aten.h"

static value gathered(importer *im, value x, value indices, int32_t axis)
{
    return step(im, NODE(GATHER, TENON_INPUTS(x, indices), TENON_WITH(TENON_INTS(AXIS, axis))));
}

/* The arguments after (weight, indices) concern only gradients. */
value convert_embedding(importer *im, operation *op)
{
    value table = moved_arg(im, op, 0);
    return gathered(im, table, tensor_arg(im, op, 1), 0);
}

value convert_index_select(importer *im, operation *op)
{
    value x = moved_arg(im, op, 0);
    value indices = tensor_arg(im, op, 2);
    return gathered(im, x, reshaped(im, indices, TENON_SHAPE((int32_t)tenon_elements(indices))),
                    axis_arg(im, op, 1, x));
}

value convert_gather(importer *im, operation *op)
{
    value x = moved_arg(im, op, 0);
    return step(im, NODE(GATHER_ELEMENTS, TENON_INPUTS(x, tensor_arg(im, op, 2)),
                         TENON_WITH(TENON_INTS(AXIS, axis_arg(im, op, 1, x)))));
}

/* (self, dim, index, source); the source may be a number, or larger than the index. */
value convert_scatter(importer *im, operation *op)
{
    value x = tensor_arg(im, op, 0);
    value indices = tensor_arg(im, op, 2);
    value updates = typed_arg(im, op, 3, x->type);
    for (int32_t axis = 0; axis < updates->shape.rank; axis++)
        updates = sliced(im, updates, axis, 0, indices->shape.dims[axis], 1);
    return step(im, NODE(SCATTER_ELEMENTS, TENON_INPUTS(x, indices, expanded(im, updates, indices->shape)),
                         TENON_WITH(TENON_INTS(AXIS, axis_arg(im, op, 1, x)),
                                    TENON_INTS(COMBINE, op->row->variant))));
}

/* NumPy's advanced indexing: a list with a tensor or None for each leading axis. */
typedef struct addressing {
    value indices[TENON_MAX_RANK];
    int32_t count;
    int32_t order[2 * TENON_MAX_RANK]; /* the indexed axes, then the others */
    int32_t place;                     /* where the indices' axes stand in the result */
    tenon_shape shape;                 /* that the indices broadcast to */
} addressing;

static void broadcast_into(importer *im, tenon_shape *shape, const tenon_shape *other)
{
    while (shape->rank < other->rank)
        *shape = with_axis(im, *shape, 0, 1);
    for (int32_t back = 1; back <= other->rank; back++)
        if (shape->dims[shape->rank - back] == 1)
            shape->dims[shape->rank - back] = other->dims[other->rank - back];
}

static bool read_addressing(importer *im, const slot *list, value x, addressing *a)
{
    *a = (addressing){0};
    uint32_t mask = 0;
    if (list->items.count > (size_t)x->shape.rank)
        malformed(im, "it has %zu indices for %d axes", list->items.count, x->shape.rank);
    for (size_t axis = 0; axis < list->items.count && healthy(im); axis++) {
        slot *item = item_at(im, list, axis);
        if (item->kind == SLOT_NONE)
            continue;
        value index = a->indices[a->count++] = read_tensor(im, item);
        broadcast_into(im, &a->shape, &index->shape);
        mask |= 1U << axis;
    }
    if (!a->count) {
        malformed(im, "it has no indices");
        return false;
    }
    axes_in(mask, a->order);
    axes_in(((1U << x->shape.rank) - 1) & ~mask, a->order + a->count);
    bool are_adjacent = a->order[a->count - 1] - a->order[0] == a->count - 1;
    a->place = are_adjacent ? a->order[0] : 0;
    return healthy(im);
}

static bool is_mask(value index)
{
    return index->type == TENON_TYPE_BOOL || index->type == TENON_TYPE_UINT8;
}

static void refuse_masks(importer *im, const addressing *a)
{
    for (int32_t i = 0; i < a->count; i++)
        if (is_mask(a->indices[i]))
            refuse(im, "a mask as an index selects a number of elements that depends on the data");
}

static value coordinates(importer *im, const addressing *a)
{
    value columns[TENON_MAX_RANK];
    for (int32_t i = 0; i < a->count; i++)
        columns[i] =
            unsqueezed(im, expanded(im, cast(im, a->indices[i], TENON_TYPE_INT64), a->shape), a->shape.rank);
    return joined(im, columns, (size_t)a->count, a->shape.rank);
}

/* The permutation from a result whose indices' axes come first to PyTorch's. */
static void order_of_result(const addressing *a, int32_t order[TENON_MAX_RANK])
{
    for (int32_t i = 0; i < TENON_MAX_RANK; i++)
        order[i] = i < a->place ? a->shape.rank + i : i < a->place + a->shape.rank ? i - a->place : i;
}

value convert_index(importer *im, operation *op)
{
    value x = moved_arg(im, op, 0);
    addressing a;
    if (!read_addressing(im, op->args[1], x, &a))
        return x;
    refuse_masks(im, &a);
    if (a.count == 1)
        return gathered(im, x, a.indices[0], a.place);
    int32_t order[TENON_MAX_RANK];
    order_of_result(&a, order);
    value source = permuted(im, x, a.order, x->shape.rank);
    value y = step(im, PLAIN(GATHER_ND, source, coordinates(im, &a)));
    return permuted(im, y, order, y->shape.rank);
}

static value filled_under_mask(importer *im, value x, const addressing *a, value filling)
{
    value mask = cast(im, a->indices[0], TENON_TYPE_BOOL);
    while (a->place + mask->shape.rank < x->shape.rank && healthy(im))
        mask = unsqueezed(im, mask, mask->shape.rank);
    return step(im, PLAIN(SELECT, mask, reshaped(im, filling, TENON_SCALAR_SHAPE), x));
}

/* (self, indices, values, accumulate) */
value convert_index_put(importer *im, operation *op)
{
    value x = tensor_arg(im, op, 0);
    value updates = typed_arg(im, op, 2, x->type);
    int32_t how = int_arg(op, 3, 0) ? TENON_COMBINE_ADD : TENON_COMBINE_REPLACE;
    addressing a;
    if (!read_addressing(im, op->args[1], x, &a))
        return x;
    if (a.count == 1 && is_mask(a.indices[0]) && tenon_elements(updates) == 1 && how == TENON_COMBINE_REPLACE)
        return filled_under_mask(im, x, &a, updates);
    refuse_masks(im, &a);

    value target = permuted(im, x, a.order, x->shape.rank);
    tenon_shape shape = a.shape;
    for (int32_t i = 0; a.count + i < target->shape.rank; i++)
        shape = with_axis(im, shape, i < a.place ? i : shape.rank, target->shape.dims[a.count + i]);
    int32_t order[TENON_MAX_RANK];
    order_of_result(&a, order);
    while (updates->shape.rank > shape.rank)
        updates = reshaped(im, updates, without_axis(updates->shape, 0));
    updates = unpermuted(im, expanded(im, updates, shape), order, shape.rank);
    value y = step(im, NODE(SCATTER_ND, TENON_INPUTS(target, coordinates(im, &a), updates),
                            TENON_WITH(TENON_INTS(COMBINE, how))));
    return unpermuted(im, y, a.order, x->shape.rank);
}
