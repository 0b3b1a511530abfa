/* Arithmetic on sizes. Every shape is known, so it is done while importing. */
#include "aten.h"

static tensor give_number(builder *gb, const operation *op, double result, bool is_real)
{
    if (op->result->kind != SLOT_INT && op->result->kind != SLOT_REAL)
        malformed(gb, "its result should be a number");
    if (is_real)
        *op->result = (slot){SLOT_REAL, .real = result};
    else if (fabs(result) <= 0x1p53)
        *op->result = (slot){SLOT_INT, .integer = (int64_t)result};
    else
        refuse(gb, "its result, %g, is out of range", result);
    return NULL;
}

/* Of one axis, or of the whole tensor. */
tensor convert_size(builder *gb, operation *op)
{
    tensor x = moved_arg(gb, op, 0);
    return give_number(
        gb, op, is_given(op, 1) ? x->shape.dims[axis_arg(gb, op, 1, x)] : (double)tenon_elements(x), false);
}

tensor convert_item(builder *gb, operation *op)
{
    tensor x = tensor_arg(gb, op, 0);
    if (!folds(gb, x) || !tenon_elements(x))
        refuse(gb, "a number that depends on a run's data is not supported");
    return give_number(gb, op, tenon_load_double(x->data, x->type, 0), tenon_type_is_any_float(x->type));
}

tensor convert_arithmetic(builder *gb, operation *op)
{
    double a = real_arg(op, 0, 0);
    double b = real_arg(op, 1, 0);
    bool is_real = op->args[0]->kind == SLOT_REAL || op->args[op->arg_count - 1]->kind == SLOT_REAL;
    switch (op->row->variant) {
    case SUM: return give_number(gb, op, a + b, is_real);
    case DIFFERENCE: return give_number(gb, op, a - b, is_real);
    case PRODUCT: return give_number(gb, op, a * b, is_real);
    case QUOTIENT: return give_number(gb, op, a / b, true);
    case FLOOR_QUOTIENT: return give_number(gb, op, floor(a / b), is_real);
    case MODULO: return give_number(gb, op, a - b * floor(a / b), is_real);
    case LARGER: return give_number(gb, op, fmax(a, b), is_real);
    case SMALLER: return give_number(gb, op, fmin(a, b), is_real);
    case EQUALS: return give_number(gb, op, a == b, false);
    case ABOVE: return give_number(gb, op, a > b, false);
    case BELOW: return give_number(gb, op, a < b, false);
    case AT_LEAST: return give_number(gb, op, a >= b, false);
    case AT_MOST: return give_number(gb, op, a <= b, false);
    case NEGATIVE: return give_number(gb, op, -a, is_real);
    case CEILING: return give_number(gb, op, ceil(a), false);
    case TRUNCATION: return give_number(gb, op, trunc(a), false);
    case NEAREST: return give_number(gb, op, nearbyint(a), false);
    default: return give_number(gb, op, a, true);
    }
}
