/* Activations that exporters spell as x times a gate: GELU, hard-swish and swish. */
#include "algebra.h"

/* Drafts the activation that equals factor * x * gate, if there is one. */
typedef bool gate_reader(draft *d, const tenon_tensor *x, const tenon_tensor *gate, double factor);

static bool read_swish(draft *d, const tenon_tensor *x, const tenon_tensor *gate, double factor)
{
    const tenon_node *sigmoid = computed_by(gate, TENON_OP_SIGMOID);
    polynomial p;
    if (!sigmoid || factor != 1 || !read_polynomial(sigmoid->inputs[0], x, &p) ||
        !isfinite((float)p.terms[1]) || !polynomial_is_about(&p, 1, (polynomial){{0, p.terms[1]}}))
        return false;
    draft_new(d, TENON_OP_SWISH, TENON_INPUTS(x));
    draft_set(d, TENON_FLOATS(ALPHA, (float)p.terms[1]));
    return true;
}

static bool read_hard_swish(draft *d, const tenon_tensor *x, const tenon_tensor *gate, double factor)
{
    const tenon_node *node = gate->producer;
    polynomial p;
    double least = tenon_attr_float(node, TENON_ATTR_MIN);
    double most = tenon_attr_float(node, TENON_ATTR_MAX);
    if (node->op == TENON_OP_HARD_SIGMOID && node->inputs[0] == x) {
        p = (polynomial){{tenon_attr_float(node, TENON_ATTR_BETA), tenon_attr_float(node, TENON_ATTR_ALPHA)}};
        least = 0;
        most = 1;
    } else if (!read_unclamped(node, x, &p)) {
        return false;
    }
    draft_new(d, TENON_OP_HARD_SWISH, TENON_INPUTS(x));
    return least == 0 && most > 0 && is_about(factor * most, 1) &&
           polynomial_is_about(&p, factor, (polynomial){{0.5, 1.0 / 6}});
}

/* The error function or hyperbolic tangent a few operations with scalars before the gate, or NULL. */
static const tenon_node *curve_behind(const tenon_tensor *gate)
{
    const tenon_node *node = gate->producer;
    for (int steps = 0; node && steps < 3 && tenon_op_family(node->op) == TENON_FAMILY_BINARY; steps++)
        node = node->inputs[tenon_is_constant(node->inputs[0])]->producer;
    return node && (node->op == TENON_OP_ERF || node->op == TENON_OP_TANH) ? node : NULL;
}

static bool read_gelu(draft *d, const tenon_tensor *x, const tenon_tensor *gate, double factor)
{
    const tenon_node *curve = curve_behind(gate);
    polynomial outer;
    polynomial inner;
    if (!curve || !read_polynomial(gate, curve->outputs[0], &outer) ||
        !polynomial_is_about(&outer, factor, (polynomial){{0.5, 0.5}}) ||
        !read_polynomial(curve->inputs[0], x, &inner))
        return false;
    draft_new(d, TENON_OP_GELU, TENON_INPUTS(x));
    if (curve->op == TENON_OP_ERF)
        return polynomial_is_about(&inner, M_SQRT2, (polynomial){{0, 1}});
    draft_set(d, TENON_INTS(APPROXIMATE, 1));
    return polynomial_is_about(&inner, sqrt(M_PI / 2), (polynomial){{0, 1, 0, 0.044715}});
}

static bool recognise(editor *ed, const tenon_node *node, gate_reader *read)
{
    product terms;
    if (!read_product(node, &terms))
        return false;
    for (uint32_t side = 0; side < 2; side++) {
        const tenon_tensor *x = terms.factors[side];
        const tenon_tensor *gate = terms.factors[1 - side];
        draft d;
        /* A scalar of higher rank would have added axes. */
        if (x->shape.rank >= 0 && x->shape.rank == node->outputs[0]->shape.rank && is_float32(x) &&
            gate->producer && tenon_sole_user(gate) && read(&d, x, gate, terms.coefficient)) {
            replace_node(ed, node, &d);
            return true;
        }
    }
    return false;
}

static bool rewrite_gelu(editor *ed, const tenon_node *node)
{
    return recognise(ed, node, read_gelu);
}

static bool rewrite_hard_swish(editor *ed, const tenon_node *node)
{
    return recognise(ed, node, read_hard_swish);
}

static bool rewrite_swish(editor *ed, const tenon_node *node)
{
    return recognise(ed, node, read_swish);
}

void recognise_gelu(editor *ed)
{
    sweep_forward(ed, rewrite_gelu);
}

void recognise_hard_swish(editor *ed)
{
    sweep_forward(ed, rewrite_hard_swish);
}

void recognise_swish(editor *ed)
{
    sweep_forward(ed, rewrite_swish);
}
