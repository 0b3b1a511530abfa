/* Activations that exporters write as x times a gate: GELU, hard-swish and swish. */
#include "algebra.h"

/* If factor * x * gate is the activation, replaces the node with that and returns true. */
typedef bool gate_rewrite(builder *gb, const tenon_node *node, tensor x, tensor gate, double factor);

static bool replace_swish(builder *gb, const tenon_node *node, tensor x, tensor gate, double factor)
{
    const tenon_node *sigmoid = computed_by(gate, TENON_OP_SIGMOID);
    polynomial p;
    if (!sigmoid || factor != 1 || !read_polynomial(sigmoid->inputs[0], x, &p) ||
        !isfinite((float)p.terms[1]) || !polynomial_is_about(&p, 1, (polynomial){{0, p.terms[1]}}))
        return false;
    replace_node(gb, node, NODE(SWISH, TENON_INPUTS(x), TENON_WITH(TENON_FLOATS(ALPHA, (float)p.terms[1]))));
    return true;
}

static bool replace_hard_swish(builder *gb, const tenon_node *node, tensor x, tensor gate, double factor)
{
    const tenon_node *source = gate->producer;
    polynomial p;
    double min = tenon_attr_float(source, TENON_ATTR_MIN);
    double max = tenon_attr_float(source, TENON_ATTR_MAX);
    if (source->op == TENON_OP_HARD_SIGMOID && source->inputs[0] == x) {
        p = (polynomial){
            {tenon_attr_float(source, TENON_ATTR_BETA), tenon_attr_float(source, TENON_ATTR_ALPHA)}};
        min = 0;
        max = 1;
    } else if (!read_unclamped(source, x, &p)) {
        return false;
    }
    if (min != 0 || !(max > 0) || !is_about(factor * max, 1) ||
        !polynomial_is_about(&p, factor, (polynomial){{0.5, 1.0 / 6}}))
        return false;
    replace_node(gb, node, PLAIN(HARD_SWISH, x));
    return true;
}

/* The erf or tanh that the gate is computed from, through up to three operations with scalars; or NULL. */
static const tenon_node *curve_behind(tensor gate)
{
    const tenon_node *node = gate->producer;
    for (int depth = 0; node && depth < 3 && tenon_op_family(node->op) == TENON_FAMILY_BINARY; depth++)
        node = node->inputs[tenon_is_constant(node->inputs[0])]->producer;
    return node && (node->op == TENON_OP_ERF || node->op == TENON_OP_TANH) ? node : NULL;
}

static bool replace_gelu(builder *gb, const tenon_node *node, tensor x, tensor gate, double factor)
{
    const tenon_node *curve = curve_behind(gate);
    polynomial outer;
    polynomial inner;
    if (!curve || !read_polynomial(gate, curve->outputs[0], &outer) ||
        !polynomial_is_about(&outer, factor, (polynomial){{0.5, 0.5}}) ||
        !read_polynomial(curve->inputs[0], x, &inner))
        return false;
    bool approximate = curve->op == TENON_OP_TANH;
    if (approximate ? !polynomial_is_about(&inner, sqrt(M_PI / 2), (polynomial){{0, 1, 0, 0.044715}})
                    : !polynomial_is_about(&inner, M_SQRT2, (polynomial){{0, 1}}))
        return false;
    replace_node(gb, node,
                 approximate ? NODE(GELU, TENON_INPUTS(x), TENON_WITH(TENON_INTS(APPROXIMATE, 1)))
                             : PLAIN(GELU, x));
    return true;
}

static bool recognise(builder *gb, const tenon_node *node, gate_rewrite *replace)
{
    product terms;
    if (!read_product(node, &terms))
        return false;
    for (uint32_t side = 0; side < 2; side++) {
        tensor x = terms.factors[side];
        tensor gate = terms.factors[1 - side];
        /* A scalar of higher rank would have added axes. */
        if (x->shape.rank >= 0 && x->shape.rank == node->outputs[0]->shape.rank && is_float32(x) &&
            gate->producer && tenon_sole_user(gate) && replace(gb, node, x, gate, terms.coefficient))
            return true;
    }
    return false;
}

bool recognise_gelu(builder *gb, const tenon_node *node)
{
    return recognise(gb, node, replace_gelu);
}

bool recognise_hard_swish(builder *gb, const tenon_node *node)
{
    return recognise(gb, node, replace_hard_swish);
}

bool recognise_swish(builder *gb, const tenon_node *node)
{
    return recognise(gb, node, replace_swish);
}
