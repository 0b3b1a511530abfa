/* Arithmetic on sizes. Every shape is known, so it is done while importing. */
#include "aten.h"

static value give_number(importer *im, const operation *op, double number, bool is_real)
{
    if (op->result->kind != SLOT_INT && op->result->kind != SLOT_REAL)
        malformed(im, "its result should be a number");
    else if (is_real)
        *op->result = (slot){SLOT_REAL, .real = number};
    else if (fabs(number) <= 0x1p53)
        *op->result = (slot){SLOT_INT, .integer = (int64_t)number};
    else
        refuse(im, "its result, %g, is out of range", number);
    return NULL;
}

/* Of one axis, or of the whole tensor. */
value convert_size(importer *im, operation *op)
{
    value x = moved_arg(im, op, 0);
    return give_number(
        im, op, is_given(op, 1) ? x->shape.dims[axis_arg(im, op, 1, x)] : (double)tenon_elements(x), false);
}

value convert_item(importer *im, operation *op)
{
    value x = tensor_arg(im, op, 0);
    if (!folds(im, x) || !tenon_elements(x)) {
        refuse(im, "a number that depends on a run's data is not supported");
        return NULL;
    }
    return give_number(im, op, tenon_load_double(x->data, x->type, 0), tenon_type_is_any_float(x->type));
}

value convert_arithmetic(importer *im, operation *op)
{
    double a = real_arg(op, 0, 0);
    double b = real_arg(op, 1, 0);
    bool is_real = op->args[0]->kind == SLOT_REAL || op->args[op->arg_count - 1]->kind == SLOT_REAL;
    switch (op->row->variant) {
    case SUM: return give_number(im, op, a + b, is_real);
    case DIFFERENCE: return give_number(im, op, a - b, is_real);
    case PRODUCT: return give_number(im, op, a * b, is_real);
    case QUOTIENT: return give_number(im, op, a / b, true);
    case FLOOR_QUOTIENT: return give_number(im, op, floor(a / b), is_real);
    case MODULO: return give_number(im, op, a - b * floor(a / b), is_real);
    case LARGER: return give_number(im, op, fmax(a, b), is_real);
    case SMALLER: return give_number(im, op, fmin(a, b), is_real);
    case EQUALS: return give_number(im, op, a == b, false);
    case ABOVE: return give_number(im, op, a > b, false);
    case BELOW: return give_number(im, op, a < b, false);
    case AT_LEAST: return give_number(im, op, a >= b, false);
    case AT_MOST: return give_number(im, op, a <= b, false);
    case NEGATIVE: return give_number(im, op, -a, is_real);
    case CEILING: return give_number(im, op, ceil(a), false);
    case TRUNCATION: return give_number(im, op, trunc(a), false);
    case NEAREST: return give_number(im, op, nearbyint(a), false);
    default: return give_number(im, op, a, true);
    }
}
