/* Operators that address elements through tensors of indices. */
#include "aten.h"

/* The arguments after (weight, indices) concern only gradients. */
tensor convert_embedding(builder *gb, operation *op)
{
    tensor table = moved_arg(gb, op, 0);
    return gather(gb, table, 0, tensor_arg(gb, op, 1));
}

tensor convert_index_select(builder *gb, operation *op)
{
    tensor x = moved_arg(gb, op, 0);
    tensor indices = tensor_arg(gb, op, 2);
    return gather(gb, x, axis_arg(gb, op, 1, x),
                  view_as(gb, indices, TENON_SHAPE((int32_t)tenon_elements(indices))));
}

tensor convert_gather(builder *gb, operation *op)
{
    tensor x = moved_arg(gb, op, 0);
    return emit(gb, NODE(GATHER_ELEMENTS, TENON_INPUTS(x, tensor_arg(gb, op, 2)),
                         TENON_WITH(TENON_INTS(AXIS, axis_arg(gb, op, 1, x)))));
}

/* (self, dim, index, source); the source may be a number, or larger than the index. */
tensor convert_scatter(builder *gb, operation *op)
{
    tensor x = tensor_arg(gb, op, 0);
    tensor indices = tensor_arg(gb, op, 2);
    tensor updates = typed_arg(gb, op, 3, x->type);
    for (int32_t axis = 0; axis < updates->shape.rank; axis++)
        updates = slice_axis(gb, updates, axis, 0, indices->shape.dims[axis], 1);
    return emit(gb, NODE(SCATTER_ELEMENTS, TENON_INPUTS(x, indices, expand_to(gb, updates, indices->shape)),
                         TENON_WITH(TENON_INTS(AXIS, axis_arg(gb, op, 1, x)),
                                    TENON_INTS(COMBINE, op->row->variant))));
}

/* NumPy's advanced indexing: a list with a tensor or None for each leading axis. */
typedef struct addressing {
    tensor indices[TENON_MAX_RANK];
    int32_t count;
    int32_t order[2 * TENON_MAX_RANK]; /* the indexed axes, then the others */
    int32_t place;                     /* where the indices' axes stand in the result */
    tenon_shape shape;                 /* that the indices broadcast to */
} addressing;

static void broadcast_into(builder *gb, tenon_shape *shape, const tenon_shape *other)
{
    while (shape->rank < other->rank)
        *shape = with_axis(gb, *shape, 0, 1);
    for (int32_t back = 1; back <= other->rank; back++)
        if (shape->dims[shape->rank - back] == 1)
            shape->dims[shape->rank - back] = other->dims[other->rank - back];
}

static void read_addressing(builder *gb, const slot *list, tensor x, addressing *a)
{
    *a = (addressing){0};
    uint32_t mask = 0;
    if (list->items.count > (size_t)x->shape.rank)
        malformed(gb, "it has %zu indices for %d axes", list->items.count, x->shape.rank);
    for (size_t axis = 0; axis < list->items.count; axis++) {
        slot *item = item_at(gb, list, axis);
        if (item->kind == SLOT_NONE)
            continue;
        a->order[a->count] = (int32_t)axis;
        tensor index = a->indices[a->count++] = read_tensor(gb, item);
        broadcast_into(gb, &a->shape, &index->shape);
        mask |= 1U << axis;
    }
    if (!a->count)
        malformed(gb, "it has no indices");
    int_list others = axes_in(((1U << x->shape.rank) - 1) & ~mask);
    memcpy(a->order + a->count, others.at, others.count * sizeof *others.at);
    bool are_adjacent = a->order[a->count - 1] - a->order[0] == a->count - 1;
    a->place = are_adjacent ? a->order[0] : 0;
}

static bool is_mask(tensor index)
{
    return index->type == TENON_TYPE_BOOL || index->type == TENON_TYPE_UINT8;
}

static void refuse_masks(builder *gb, const addressing *a)
{
    for (int32_t i = 0; i < a->count; i++)
        if (is_mask(a->indices[i]))
            refuse(gb, "a mask as an index selects a number of elements that depends on the data");
}

static tensor coordinates(builder *gb, const addressing *a)
{
    tensor columns[TENON_MAX_RANK];
    for (int32_t i = 0; i < a->count; i++)
        columns[i] = insert_axis(gb, expand_to(gb, cast(gb, a->indices[i], TENON_TYPE_INT64), a->shape),
                                 a->shape.rank);
    return cat(gb, columns, (size_t)a->count, a->shape.rank);
}

/* The permutation from a result whose indices' axes come first to PyTorch's. */
static void order_of_result(const addressing *a, int32_t order[TENON_MAX_RANK])
{
    for (int32_t i = 0; i < TENON_MAX_RANK; i++)
        order[i] = i < a->place ? a->shape.rank + i : i < a->place + a->shape.rank ? i - a->place : i;
}

tensor convert_index(builder *gb, operation *op)
{
    tensor x = moved_arg(gb, op, 0);
    addressing a;
    read_addressing(gb, op->args[1], x, &a);
    refuse_masks(gb, &a);
    if (a.count == 1)
        return gather(gb, x, a.place, a.indices[0]);
    int32_t order[TENON_MAX_RANK];
    order_of_result(&a, order);
    tensor source = permute(gb, x, a.order, x->shape.rank);
    tensor y = emit(gb, PLAIN(GATHER_ND, source, coordinates(gb, &a)));
    return permute(gb, y, order, y->shape.rank);
}

static tensor filled_under_mask(builder *gb, tensor x, const addressing *a, tensor filling)
{
    tensor mask = cast(gb, a->indices[0], TENON_TYPE_BOOL);
    while (a->place + mask->shape.rank < x->shape.rank)
        mask = insert_axis(gb, mask, mask->shape.rank);
    return emit(gb, PLAIN(SELECT, mask, view_as(gb, filling, TENON_SCALAR_SHAPE), x));
}

/* (self, indices, values, accumulate) */
tensor convert_index_put(builder *gb, operation *op)
{
    tensor x = tensor_arg(gb, op, 0);
    tensor updates = typed_arg(gb, op, 2, x->type);
    int32_t how = int_arg(op, 3, 0) ? TENON_COMBINE_ADD : TENON_COMBINE_REPLACE;
    addressing a;
    read_addressing(gb, op->args[1], x, &a);
    if (a.count == 1 && is_mask(a.indices[0]) && tenon_elements(updates) == 1 && how == TENON_COMBINE_REPLACE)
        return filled_under_mask(gb, x, &a, updates);
    refuse_masks(gb, &a);

    tensor target = permute(gb, x, a.order, x->shape.rank);
    tenon_shape shape = a.shape;
    for (int32_t i = 0; a.count + i < target->shape.rank; i++)
        shape = with_axis(gb, shape, i < a.place ? i : shape.rank, target->shape.dims[a.count + i]);
    int32_t order[TENON_MAX_RANK];
    order_of_result(&a, order);
    while (updates->shape.rank > shape.rank)
        updates = view_as(gb, updates, without_axis(updates->shape, 0));
    updates = unpermute(gb, expand_to(gb, updates, shape), order, shape.rank);
    tensor y = emit(gb, NODE(SCATTER_ND, TENON_INPUTS(target, coordinates(gb, &a), updates),
                             TENON_WITH(TENON_INTS(COMBINE, how))));
    return unpermute(gb, y, a.order, x->shape.rank);
}
