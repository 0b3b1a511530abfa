/* Tensors that are made from numbers. */
#include "aten.h"

/* (size, value), or with the value in the row. */
value convert_full(importer *im, operation *op)
{
    value element =
        op->row->variant < 0 ? typed_arg(im, op, 1, op->type) : integer_as(im, op->row->variant, op->type);
    return expanded(im, element, checked_shape(im, shape_arg(im, op, 0)));
}

value convert_full_like(importer *im, operation *op)
{
    value element =
        op->row->variant < 0 ? typed_arg(im, op, 1, op->type) : integer_as(im, op->row->variant, op->type);
    const declaration *like = &op->args[0]->declared;
    return expanded(im, element, like->is_bounded ? moved_arg(im, op, 0)->shape : like->shape);
}

value convert_scalar_tensor(importer *im, operation *op)
{
    return typed_arg(im, op, 0, op->type);
}

/* (end), or (start, end, step) */
value convert_arange(importer *im, operation *op)
{
    bool has_start = op->arg_count > 1;
    double start = has_start ? real_arg(op, 0, 0) : 0;
    double stride = has_start ? real_arg(op, 2, 1) : 1;
    double count = ceil((real_arg(op, has_start, 0) - start) / stride);
    if (!(count >= 0 && count <= INT32_MAX)) {
        malformed(im, "its range has %g elements", count);
        return stand_in();
    }
    tenon_type type = tenon_type_is_any_float(op->type) ? op->type : TENON_TYPE_INT64;
    value numbers = cast(im, counted_to(im, (int32_t)count), type);
    if (stride != 1)
        numbers = combine(im, TENON_OP_MUL, numbers, typed_arg(im, op, 2, type));
    return start == 0 ? numbers : combine(im, TENON_OP_ADD, numbers, typed_arg(im, op, 0, type));
}

value convert_tril(importer *im, operation *op)
{
    value x = tensor_arg(im, op, 0);
    if (!require_rank(im, x, 2, TENON_MAX_RANK))
        return x;
    value rows = unsqueezed(im, counted_to(im, x->shape.dims[x->shape.rank - 2]), 1);
    value last_kept = combine(im, TENON_OP_ADD, rows, integer_as(im, int_arg(op, 1, 0), TENON_TYPE_INT64));
    value is_kept =
        combine(im, TENON_OP_LESS_EQUAL, counted_to(im, x->shape.dims[x->shape.rank - 1]), last_kept);
    return step(im, PLAIN(SELECT, is_kept, x, integer_as(im, 0, x->type)));
}
