/* Tensors that are made from numbers. */
#include "aten.h"

/* (size, value) or (tensor of that size, value), or with the value in the row. */
tensor convert_full(builder *gb, operation *op)
{
    tensor element =
        op->row->variant < 0 ? typed_arg(gb, op, 1, op->type) : integer_as(gb, op->row->variant, op->type);
    if (op->row->signature[0] == 'I')
        return expand_to(gb, element, checked_shape(gb, shape_arg(gb, op, 0)));
    const declaration *like = &op->args[0]->declared;
    return expand_to(gb, element, like->is_bounded ? moved_arg(gb, op, 0)->shape : like->shape);
}

tensor convert_scalar_tensor(builder *gb, operation *op)
{
    return typed_arg(gb, op, 0, op->type);
}

/* (end), or (start, end, step) */
tensor convert_arange(builder *gb, operation *op)
{
    bool has_start = op->arg_count > 1;
    double start = has_start ? real_arg(op, 0, 0) : 0;
    double stride = has_start ? real_arg(op, 2, 1) : 1;
    double count = ceil((real_arg(op, has_start, 0) - start) / stride);
    if (!(count >= 0 && count <= INT32_MAX))
        malformed(gb, "its range has %g elements", count);
    tenon_type type = tenon_type_is_any_float(op->type) ? op->type : TENON_TYPE_INT64;
    tensor numbers = cast(gb, count_to(gb, integer(gb, (int32_t)count)), type);
    if (stride != 1)
        numbers = multiply(gb, numbers, typed_arg(gb, op, 2, type));
    return start == 0 ? numbers : add(gb, numbers, typed_arg(gb, op, 0, type));
}

tensor convert_tril(builder *gb, operation *op)
{
    tensor x = tensor_arg(gb, op, 0);
    require_rank(gb, x, 2, TENON_MAX_RANK, "an operand");
    tensor rows = insert_axis(gb, count_to(gb, integer(gb, x->shape.dims[x->shape.rank - 2])), 1);
    tensor last_kept = add(gb, rows, integer(gb, int_arg(op, 1, 0)));
    tensor is_kept = binary(gb, TENON_OP_LESS_EQUAL,
                            count_to(gb, integer(gb, x->shape.dims[x->shape.rank - 1])), last_kept);
    return emit(gb, PLAIN(SELECT, is_kept, x, integer_as(gb, 0, x->type)));
}
