/* Elementwise operators on several tensors. PyTorch computes them in the result's type. */
#include "aten.h"

typedef struct pair {
    value a, b;
} pair;

static pair operands(importer *im, const operation *op, tenon_type type)
{
    value first = typed_arg(im, op, 0, type);
    value second = typed_arg(im, op, 1, type);
    return op->row->variant & SWAPS ? (pair){second, first} : (pair){first, second};
}

static value arithmetic(importer *im, tenon_op op, pair p)
{
    if (p.a->type == TENON_TYPE_BOOL)
        op = op == TENON_OP_MUL || op == TENON_OP_MINIMUM ? TENON_OP_AND : TENON_OP_OR;
    return combine(im, op, p.a, p.b);
}

value convert_add(importer *im, operation *op)
{
    pair p = operands(im, op, op->type);
    if (real_arg(op, 2, 1) != 1)
        p.b = arithmetic(im, TENON_OP_MUL, (pair){p.b, typed_arg(im, op, 2, op->type)});
    return arithmetic(im, op->row->op, p);
}

value convert_binary(importer *im, operation *op)
{
    return arithmetic(im, op->row->op, operands(im, op, op->type));
}

/* a / b can round up to a whole number, as 1 / 0.1F does, so the remainder is taken off first. */
static value floored_quotient(importer *im, pair p)
{
    value zero = real_like(im, p.a, 0);
    value rest = combine(im, TENON_OP_MOD, p.a, p.b);
    value multiple = combine(im, TENON_OP_SUB, p.a, rest);
    value whole = apply(im, TENON_OP_ROUND, combine(im, TENON_OP_DIV, multiple, p.b));
    value overshoots =
        combine(im, TENON_OP_LESS, combine(im, TENON_OP_MUL, rest, apply(im, TENON_OP_SIGN, p.b)), zero);
    value floored = combine(im, TENON_OP_SUB, whole, cast(im, overshoots, whole->type));
    value is_by_zero = combine(im, TENON_OP_EQUAL, p.b, zero);
    return step(im, PLAIN(SELECT, is_by_zero, combine(im, TENON_OP_DIV, p.a, p.b), floored));
}

value convert_divide(importer *im, operation *op)
{
    bool floors = op->row->variant & FLOORS || text_arg_is(op, 2, "floor");
    bool truncates = text_arg_is(op, 2, "trunc");
    if (is_given(op, 2) && !floors && !truncates)
        refuse(im, "rounding_mode='%s' is not supported", name_of(op->args[2]->items).text);
    pair p = operands(im, op, op->type);
    if (floors && tenon_type_is_any_float(op->type))
        return floored_quotient(im, p);
    if (floors)
        return step(im, NODE(DIV, TENON_INPUTS(p.a, p.b), TENON_WITH(TENON_INTS(FLOOR, 1))));
    value quotient = combine(im, TENON_OP_DIV, p.a, p.b);
    return truncates && tenon_type_is_any_float(op->type) ? truncated(im, quotient) : quotient;
}

value convert_remainder(importer *im, operation *op)
{
    pair p = operands(im, op, op->type);
    return step(im,
                NODE(MOD, TENON_INPUTS(p.a, p.b), TENON_WITH(TENON_INTS(FLOOR, op->row->variant == FLOORS))));
}

value convert_pow(importer *im, operation *op)
{
    double exponent = op->args[1]->kind == SLOT_TENSOR ? NAN : real_arg(op, 1, 1);
    pair p = operands(im, op, op->type);
    if (exponent == 1)
        return p.a;
    if (exponent == 2)
        return combine(im, TENON_OP_MUL, p.a, p.a);
    if (fabs(exponent) == 0.5)
        return apply(im, exponent > 0 ? TENON_OP_SQRT : TENON_OP_RSQRT, p.a);
    return combine(im, TENON_OP_POW, p.a, p.b);
}

/* Two tensors keep their values in this type. An integer number takes the type of an integer tensor. */
static tenon_type common_type(const slot *a, const slot *b)
{
    tenon_type type = a->declared.type;
    /* A tensor without axes counts as a number, and does not widen a float tensor that has some. */
    bool a_yields =
        !a->declared.shape.rank && b->declared.shape.rank && b->declared.type == TENON_TYPE_FLOAT32;
    bool b_yields = !b->declared.shape.rank && a->declared.shape.rank && type == TENON_TYPE_FLOAT32;
    if ((type == TENON_TYPE_FLOAT64 && !a_yields) || (b->declared.type == TENON_TYPE_FLOAT64 && !b_yields))
        return TENON_TYPE_FLOAT64;
    if (type == TENON_TYPE_FLOAT32 || b->kind == SLOT_REAL || b->declared.type == TENON_TYPE_FLOAT32)
        return TENON_TYPE_FLOAT32;
    if (b->kind != SLOT_TENSOR && type != TENON_TYPE_BOOL)
        return type;
    return type == TENON_TYPE_INT32 && b->declared.type == type ? type : TENON_TYPE_INT64;
}

value convert_compare(importer *im, operation *op)
{
    pair p = operands(im, op, common_type(op->args[0], op->args[1]));
    return combine(im, op->row->op, p.a, p.b);
}

value convert_logical(importer *im, operation *op)
{
    if (op->row->variant == BITWISE && op->type != TENON_TYPE_BOOL)
        refuse(im, "it is supported on booleans, not on %s", tenon_type_name(op->type));
    if (op->row->op == TENON_OP_NOT)
        return apply(im, TENON_OP_NOT, typed_arg(im, op, 0, TENON_TYPE_BOOL));
    pair p = operands(im, op, TENON_TYPE_BOOL);
    return combine(im, op->row->op, p.a, p.b);
}

value convert_where(importer *im, operation *op)
{
    value condition = typed_arg(im, op, 0, TENON_TYPE_BOOL);
    value chosen = typed_arg(im, op, 1, op->type);
    value otherwise = typed_arg(im, op, 2, op->type);
    return step(im, PLAIN(SELECT, condition, chosen, otherwise));
}

value convert_masked_fill(importer *im, operation *op)
{
    value x = typed_arg(im, op, 0, op->type);
    value mask = typed_arg(im, op, 1, TENON_TYPE_BOOL);
    return step(im, PLAIN(SELECT, mask, typed_arg(im, op, 2, op->type), x));
}
