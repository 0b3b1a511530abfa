/* Layer and RMS norms that are written with means, as (x - mean) / deviation or as x * k + (bias - mean * k).
 */
#include "algebra.h"

typedef struct norm {
    tensor x;
    const tenon_node *variance; /* a mean of squares, whose axes are the norm's */
    bool centred;
    double epsilon;
} norm;

static const tenon_node *kept_mean(tensor t)
{
    const tenon_node *mean = computed_by(t, TENON_OP_REDUCE_MEAN);
    return mean && tenon_attr_int(mean, TENON_ATTR_KEEP_DIMS) && t->shape.rank > 0 ? mean : NULL;
}

static uint32_t axes_of(const tenon_node *node)
{
    return tenon_axes_mask(node, node->inputs[0]->shape.rank);
}

static bool is_mean_of(const norm *n, tensor t, tensor x)
{
    const tenon_node *mean = kept_mean(t);
    return mean && mean->inputs[0] == x && axes_of(mean) == axes_of(n->variance);
}

/* x, if the node takes x and its mean; else NULL. */
static tensor centres(const norm *n, const tenon_node *node)
{
    return node && is_mean_of(n, node->inputs[1], node->inputs[0]) ? node->inputs[0] : NULL;
}

static bool read_squares(norm *n, tensor squares)
{
    const tenon_node *node = squares->producer;
    polynomial p;
    n->x = centres(n, computed_by(squares, TENON_OP_SQUARED_DIFFERENCE));
    n->centred = true;
    if (n->x)
        return true;
    if (!node || tenon_op_family(node->op) != TENON_FAMILY_BINARY ||
        !read_polynomial(squares, node->inputs[0], &p) ||
        !polynomial_is_about(&p, 1, (polynomial){{0, 0, 1}}) ||
        node->inputs[0]->shape.rank != squares->shape.rank)
        return false;
    n->x = centres(n, computed_by(node->inputs[0], TENON_OP_SUB));
    n->centred = n->x != NULL;
    n->x = n->centred ? n->x : node->inputs[0];
    return true;
}

/* A node such as sqrt(variance + epsilon). */
static bool read_root(norm *n, const tenon_node *root)
{
    if (!root)
        return false;
    tensor variance = root->inputs[0];
    const tenon_node *add = computed_by(variance, TENON_OP_ADD);
    n->epsilon = 0;
    if (add) {
        bool scalar_first = tenon_is_constant(add->inputs[0]);
        variance = add->inputs[scalar_first];
        if (!read_scalar(add->inputs[!scalar_first], &n->epsilon) || !isfinite(n->epsilon))
            return false;
    }
    n->variance = kept_mean(variance);
    return n->variance && read_squares(n, n->variance->inputs[0]);
}

static bool read_reciprocal_deviation(norm *n, tensor t)
{
    const tenon_node *div = computed_by(t, TENON_OP_DIV);
    const tenon_node *power = computed_by(t, TENON_OP_POW);
    double value;
    if (div)
        return read_scalar(div->inputs[0], &value) && value == 1 &&
               read_root(n, computed_by(div->inputs[1], TENON_OP_SQRT));
    if (power)
        return read_scalar(power->inputs[1], &value) && value == -0.5 && read_root(n, power);
    return read_root(n, computed_by(t, TENON_OP_RSQRT));
}

static bool is_numerator(const norm *n, tensor t)
{
    return (n->centred ? centres(n, computed_by(t, TENON_OP_SUB)) : t) == n->x;
}

static bool read_quotient(norm *n, const tenon_node *node)
{
    tensor y = node->outputs[0];
    if (computed_by(y, TENON_OP_DIV))
        return read_root(n, computed_by(node->inputs[1], TENON_OP_SQRT)) && is_numerator(n, node->inputs[0]);
    for (uint32_t side = 0; computed_by(y, TENON_OP_MUL) && side < 2; side++)
        if (read_reciprocal_deviation(n, node->inputs[side]) && is_numerator(n, node->inputs[1 - side]))
            return true;
    return false;
}

/* A scale or bias: a constant that varies only along the norm's axes. */
static bool is_coefficient(tensor t, tensor x, uint32_t axes)
{
    if (!tenon_is_constant(t) || !is_float32(t) || !fits_into(&t->shape, &x->shape))
        return false;
    for (int32_t axis = 0, own = t->shape.rank - x->shape.rank; axis < x->shape.rank; axis++, own++)
        if (own >= 0 && t->shape.dims[own] != 1 && !(axes >> axis & 1))
            return false;
    return true;
}

/* The other factor of a product that has this one, or NULL. */
static tensor cofactor(tensor t, tensor factor)
{
    const tenon_node *mul = computed_by(t, TENON_OP_MUL);
    return !mul                       ? NULL
           : mul->inputs[0] == factor ? mul->inputs[1]
           : mul->inputs[1] == factor ? mul->inputs[0]
                                      : NULL;
}

/* k is the reciprocal deviation, perhaps times the scale. */
static bool read_gain(norm *n, tensor k, tensor *scale)
{
    const tenon_node *mul = computed_by(k, TENON_OP_MUL);
    *scale = mul ? mul->inputs[!tenon_is_constant(mul->inputs[0])] : NULL;
    return read_reciprocal_deviation(n, mul ? cofactor(k, *scale) : k) && n->centred &&
           (!mul || is_coefficient(*scale, n->x, axes_of(n->variance)));
}

static bool read_expanded(norm *n, const tenon_node *node, tensor *scale, tensor *bias)
{
    if (!computed_by(node->outputs[0], TENON_OP_ADD))
        return false;
    bool shift_first = computed_by(node->inputs[0], TENON_OP_SUB);
    const tenon_node *shift = computed_by(node->inputs[!shift_first], TENON_OP_SUB);
    const tenon_node *scaled = computed_by(node->inputs[shift_first], TENON_OP_MUL);
    for (uint32_t side = 0; shift && scaled && side < 2; side++) {
        tensor k = scaled->inputs[side];
        *bias = shift->inputs[0];
        if (read_gain(n, k, scale) && scaled->inputs[1 - side] == n->x &&
            is_mean_of(n, cofactor(shift->inputs[1], k), n->x) &&
            is_coefficient(*bias, n->x, axes_of(n->variance)))
            return true;
    }
    return false;
}

static bool replace_decomposed_norm(builder *gb, const tenon_node *node)
{
    norm n;
    tensor scale = NULL;
    tensor bias = NULL;
    if (!(read_quotient(&n, node) || read_expanded(&n, node, &scale, &bias)) ||
        n.x->shape.rank != node->outputs[0]->shape.rank)
        return false;
    int32_t axes[TENON_MAX_RANK];
    int32_t count = tenon_axes(n.variance, n.x->shape.rank, axes);
    node_def fused = NODE(LAYER_NORM, TENON_INPUTS(n.x, scale, bias),
                          TENON_WITH(ARRAY_ATTR(AXES, axes, count), TENON_FLOATS(EPSILON, (float)n.epsilon)));
    replace_node(gb, node, n.centred ? fused : with_attr(gb, fused, TENON_INTS(RMS, 1)));
    return true;
}

static bool absorb_coefficient(builder *gb, const tenon_node *node)
{
    uint32_t slot = node->op == TENON_OP_MUL ? 1 : 2;
    if (!computed_by(node->outputs[0], TENON_OP_MUL) && !computed_by(node->outputs[0], TENON_OP_ADD))
        return false;
    bool constant_first = tenon_is_constant(node->inputs[0]);
    tensor constant = node->inputs[!constant_first];
    const tenon_node *target = made_only_for_one(node->inputs[constant_first], TENON_OP_LAYER_NORM);
    if (!target || tenon_input(target, slot) || tenon_input(target, 2) || target->inputs[0]->shape.rank < 0 ||
        !is_coefficient(constant, target->inputs[0], axes_of(target)))
        return false;
    absorb_user(gb, (fusion_source){target, NULL}, node, with_input(gb, def_of(target), slot, constant));
    return true;
}

bool recognise_layer_norm(builder *gb, const tenon_node *node)
{
    return tenon_op_family(node->op) == TENON_FAMILY_BINARY &&
           (replace_decomposed_norm(gb, node) || absorb_coefficient(gb, node));
}
