#include "algebra.h"

enum { MAX_DEPTH = 6 };

static bool is_plain_float(const tenon_node *node)
{
    return node && node->op != TENON_OP_CUSTOM && is_float32(node->outputs[0]) &&
           is_float32(node->inputs[0]) && !tenon_attr_int(node, TENON_ATTR_FLOOR);
}

const tenon_node *computed_by(tensor t, tenon_op op)
{
    const tenon_node *node = made_by(t, op);
    return is_plain_float(node) && !is_clamped(node) ? node : NULL;
}

bool is_about(double value, double expected)
{
    return fabs(value - expected) <= 5e-5 * fabs(expected);
}

static bool polynomial_product(polynomial a, polynomial b, polynomial *result)
{
    *result = (polynomial){{0}};
    for (int i = 0; i < POLYNOMIAL_TERMS; i++) {
        for (int j = 0; j < POLYNOMIAL_TERMS; j++) {
            if (i + j < POLYNOMIAL_TERMS)
                result->terms[i + j] += a.terms[i] * b.terms[j];
            else if (a.terms[i] != 0 && b.terms[j] != 0)
                return false;
        }
    }
    return true;
}

static bool combine(tenon_op op, polynomial a, polynomial b, polynomial *result)
{
    bool by_scalar = b.terms[1] == 0 && b.terms[2] == 0 && b.terms[3] == 0;
    switch (op) {
    case TENON_OP_ADD:
    case TENON_OP_SUB:
        for (int i = 0; i < POLYNOMIAL_TERMS; i++)
            result->terms[i] = op == TENON_OP_ADD ? a.terms[i] + b.terms[i] : a.terms[i] - b.terms[i];
        return true;
    case TENON_OP_MUL: return polynomial_product(a, b, result);
    case TENON_OP_DIV:
        return by_scalar && b.terms[0] != 0 && polynomial_product(a, (polynomial){{1 / b.terms[0]}}, result);
    case TENON_OP_POW:
        return by_scalar && polynomial_product(a, a, result) &&
               (b.terms[0] == 2 || (b.terms[0] == 3 && polynomial_product(*result, a, result)));
    default: return false;
    }
}

static bool read_node(const tenon_node *node, tensor x, polynomial *result, int depth);

static bool read_tensor(tensor t, tensor x, polynomial *result, int depth)
{
    *result = (polynomial){{0, t == x}};
    if (t == x || read_scalar(t, &result->terms[0]))
        return true;
    return t->producer && !is_clamped(t->producer) && read_node(t->producer, x, result, depth);
}

static bool read_node(const tenon_node *node, tensor x, polynomial *result, int depth)
{
    polynomial a;
    polynomial b;
    if (depth == MAX_DEPTH || !is_plain_float(node))
        return false;
    if (node->op == TENON_OP_CLAMP)
        return read_tensor(node->inputs[0], x, result, depth + 1);
    return tenon_op_family(node->op) == TENON_FAMILY_BINARY &&
           read_tensor(node->inputs[0], x, &a, depth + 1) && read_tensor(node->inputs[1], x, &b, depth + 1) &&
           combine(node->op, a, b, result);
}

bool read_polynomial(tensor t, tensor x, polynomial *result)
{
    return read_tensor(t, x, result, 0);
}

bool read_unclamped(const tenon_node *node, tensor x, polynomial *result)
{
    return read_node(node, x, result, 0);
}

bool polynomial_is_about(const polynomial *p, double factor, polynomial expected)
{
    for (int i = 0; i < POLYNOMIAL_TERMS; i++)
        if (!is_about(factor * p->terms[i], expected.terms[i]))
            return false;
    return true;
}

tensor scaled_operand(tensor t, double *scale)
{
    const tenon_node *mul = computed_by(t, TENON_OP_MUL);
    const tenon_node *node = mul ? mul : computed_by(t, TENON_OP_DIV);
    for (uint32_t side = 0; node && side < (mul ? 2U : 1U); side++) {
        tensor scalar = node->inputs[1 - side];
        double value;
        if (read_scalar(scalar, &value) && isnormal(value) &&
            fits_into(&scalar->shape, &node->inputs[side]->shape)) {
            *scale *= mul ? value : 1 / value;
            return node->inputs[side];
        }
    }
    return NULL;
}

tensor without_scale(tensor t, double *scale)
{
    for (int depth = 0; depth < MAX_DEPTH && tenon_sole_user(t); depth++) {
        tensor operand = scaled_operand(t, scale);
        if (!operand)
            break;
        t = operand;
    }
    return t;
}

bool read_product(const tenon_node *node, product *result)
{
    *result = (product){.coefficient = 1};
    if (node->op != TENON_OP_MUL && node->op != TENON_OP_DIV)
        return false;
    tensor t = scaled_operand(node->outputs[0], &result->coefficient);
    if (t)
        t = without_scale(t, &result->coefficient);
    if (t && !tenon_sole_user(t))
        return false;
    const tenon_node *mul = computed_by(t ? t : node->outputs[0], TENON_OP_MUL);
    for (uint32_t i = 0; mul && i < PRODUCT_FACTORS; i++)
        result->factors[i] = without_scale(mul->inputs[i], &result->coefficient);
    return mul != NULL;
}
