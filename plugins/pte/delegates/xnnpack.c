/* The nodes of an XnnpackBackend payload. Fields are numbered as in ExecuTorch's xnnpack/schema.fbs. */
#include "xnnpack.h"

enum { GRAPH_NODES = 1, GRAPH_VALUES, GRAPH_CONSTANTS = 8 };
enum { NODE_CLAMP = 3 };
enum { CLAMP_MIN, CLAMP_MAX };
enum { TRANSPOSED = 1, LEGACY_ORIGIN = 4, ALIGN_CORNERS = 8, KEEP_DIMS = 0x40 };
enum { MOST_ATTRS = 8, MOST_PARTS = 5 };

typedef struct node {
    xnn_graph *graph;
    const struct node_kind *kind;
    fb_table fields;
    uint32_t flags;
    xnn_type result;
    float least, most; /* the fused activation */
} node;

typedef value node_converter(importer *im, node *n);

typedef struct node_kind {
    const char *name;
    node_converter *convert;
    uint8_t output_field; /* the flags follow it */
    uint32_t known_flags;
    tenon_op op;
    int variant;
} node_kind;

static int32_t number(const node *n, size_t field)
{
    return saturated((int64_t)tenon_fb_uint(n->fields, field, 4, 0));
}

static float real_field(const node *n, size_t field)
{
    return (float)tenon_fb_real(n->fields, field, 4, 0);
}

static value operand(importer *im, const node *n, size_t field)
{
    return xnn_operand(im, n->graph, (uint32_t)tenon_fb_uint(n->fields, field, 4, 0));
}

static value optional_operand(importer *im, const node *n, size_t field)
{
    return tenon_fb_uint(n->fields, field, 4, 0) == UINT32_MAX ? NULL : operand(im, n, field);
}

/* A list with a number for each axis. */
static tenon_shape list_field(importer *im, const node *n, size_t field)
{
    fb_vector list = tenon_fb_vector_of(n->fields, field, 4);
    tenon_shape numbers = TENON_SCALAR_SHAPE;
    for (size_t i = 0; i < list.count && healthy(im); i++)
        numbers = with_axis(im, numbers, numbers.rank, (int32_t)tenon_fb_int_at(list, i));
    return numbers;
}

static value finish(importer *im, const node *n, recipe r)
{
    return step_as(im, n->result.type, &n->result.quant, r);
}

/* For an operator that can take the activation with it. */
static value finish_fused(importer *im, node *n, recipe r)
{
    tenon_attr attrs[MOST_ATTRS];
    const float bounds[] = {n->least, n->most};
    for (uint32_t i = 0; i < r.attr_count; i++)
        attrs[i] = r.attrs[i];
    if (n->least != -INFINITY)
        attrs[r.attr_count++] = LIST(MIN, &bounds[0], 1);
    if (n->most != INFINITY)
        attrs[r.attr_count++] = LIST(MAX, &bounds[1], 1);
    r.attrs = attrs;
    n->least = -INFINITY;
    n->most = INFINITY;
    return finish(im, n, r);
}

static value convert_unary(importer *im, node *n)
{
    return finish(im, n, (recipe){n->kind->op, TENON_INPUTS(operand(im, n, 0)), TENON_PLAIN});
}

static value convert_clamp(importer *im, node *n)
{
    return finish_fused(im, n, PLAIN(CLAMP, operand(im, n, 0)));
}

static value convert_square(importer *im, node *n)
{
    value x = operand(im, n, 0);
    return finish_fused(im, n, PLAIN(MUL, x, x));
}

static value convert_approximate_gelu(importer *im, node *n)
{
    return finish(im, n, NODE(GELU, TENON_INPUTS(operand(im, n, 0)), TENON_WITH(TENON_INTS(APPROXIMATE, 1))));
}

/* (alpha, input) */
static value convert_sloped(importer *im, node *n)
{
    return finish(im, n,
                  (recipe){n->kind->op, TENON_INPUTS(operand(im, n, 1)),
                           TENON_WITH(TENON_FLOATS(ALPHA, real_field(n, 0)))});
}

static value convert_binary(importer *im, node *n)
{
    value a = operand(im, n, 0);
    value b = operand(im, n, 1);
    recipe r = {n->kind->op, TENON_INPUTS(a, b), TENON_PLAIN};
    return n->kind->variant ? finish_fused(im, n, r) : finish(im, n, r);
}

/* Convert and Copy. */
static value convert_type(importer *im, node *n)
{
    value x = operand(im, n, 0);
    scalar_type source = xnn_type_of(im, n->graph, (uint32_t)tenon_fb_uint(n->fields, 0, 4, 0)).stored;
    if (n->result.stored != source && !x->quant.count)
        x = rounded_to(im, x, n->result.stored);
    if (x->type == n->result.type && tenon_quant_equal(&x->quant, &n->result.quant))
        return x;
    if (!n->result.quant.count)
        return x->quant.count ? apply(im, TENON_OP_DEQUANTIZE, x) : cast(im, x, n->result.type);
    return finish(
        im, n, NODE(QUANTIZE, TENON_INPUTS(x), TENON_WITH(TENON_INTS(ROUNDING, TENON_ROUNDING_HALF_EVEN))));
}

static value convert_fully_connected(importer *im, node *n)
{
    value x = operand(im, n, 0);
    value weights = operand(im, n, 1);
    if (n->flags & TRANSPOSED) {
        tenon_quant quant = weights->quant;
        quant.axis = 0;
        weights = step_as(im, weights->type, &quant, PLAIN(TRANSPOSE, weights));
        folds(im, weights);
    }
    return finish_fused(im, n, PLAIN(FULLY_CONNECTED, x, weights, optional_operand(im, n, 2)));
}

static value convert_matmul(importer *im, node *n)
{
    value a = operand(im, n, 0);
    value b = operand(im, n, 1);
    if (n->result.quant.count || a->quant.count || b->quant.count)
        return finish(
            im, n,
            NODE(MATMUL, TENON_INPUTS(a, b), TENON_WITH(TENON_INTS(TRANSPOSE_B, n->flags & TRANSPOSED))));
    return multiplied(im, a, n->flags & TRANSPOSED ? swapped(im, b, -1, -2) : b);
}

/* (query, key, value, a scale for each of the query's channels, mask) */
static value convert_attention(importer *im, node *n)
{
    value operands[5];
    for (size_t i = 0; i < COUNT_OF(operands); i++)
        operands[i] = operand(im, n, i);
    value queries = combine(im, TENON_OP_MUL, operands[0], operands[3]);
    return finish(im, n, PLAIN(SAFE_ATTENTION, queries, operands[1], operands[2], operands[4]));
}

/* Convolutions and pools begin with the same fields. */
enum { PAD_TOP, PAD_RIGHT, PAD_BOTTOM, PAD_LEFT, WINDOW_SIZE, WINDOW_STRIDES = 6, WINDOW_DILATIONS = 8 };
enum { POOL_INPUT = 10, ARG_MAX_INPUT = 6, ARG_MAX_VALUES };
enum { CONV_GROUPS = 12, CONV_ADJUSTMENTS, CONV_INPUT = 15, CONV_FILTER, CONV_BIAS };

#define PAIR(key, n, field) TENON_INTS(key, number(n, field), number(n, (field) + 1))
#define PADS_OF(n)                                                                                           \
    TENON_INTS(PADS, number(n, PAD_TOP), number(n, PAD_LEFT), number(n, PAD_BOTTOM), number(n, PAD_RIGHT))

/* The variant says how many of the attributes the operator has. */
static value convert_convolution(importer *im, node *n)
{
    value x = operand(im, n, CONV_INPUT);
    value weights = operand(im, n, CONV_FILTER);
    value bias = optional_operand(im, n, CONV_BIAS);
    const tenon_attr attrs[] = {
        PADS_OF(n), PAIR(STRIDES, n, WINDOW_STRIDES), PAIR(DILATIONS, n, WINDOW_DILATIONS),
        TENON_INTS(GROUPS, number(n, CONV_GROUPS)), PAIR(OUTPUT_PADS, n, CONV_ADJUSTMENTS)};
    return finish_fused(
        im, n, (recipe){n->kind->op, TENON_INPUTS(x, weights, bias), attrs, (uint32_t)n->kind->variant});
}

static value convert_pool(importer *im, node *n)
{
    const tenon_attr attrs[] = {PADS_OF(n), PAIR(KERNEL, n, WINDOW_SIZE), PAIR(STRIDES, n, WINDOW_STRIDES),
                                PAIR(DILATIONS, n, WINDOW_DILATIONS)};
    return finish_fused(
        im, n,
        (recipe){n->kind->op, TENON_INPUTS(operand(im, n, POOL_INPUT)), attrs, (uint32_t)n->kind->variant});
}

static value convert_global_pool(importer *im, node *n)
{
    return finish(
        im, n,
        NODE(REDUCE_MEAN, TENON_INPUTS(operand(im, n, 0)),
             TENON_WITH(TENON_INTS(AXES, -3, -2), TENON_INTS(KEEP_DIMS, !!(n->flags & KEEP_DIMS)))));
}

/* The exporter uses it for the maximum along the whole height or width. This gives the positions. */
static value convert_arg_max_pool(importer *im, node *n)
{
    value x = operand(im, n, ARG_MAX_INPUT);
    int32_t axis = number(n, WINDOW_SIZE) > 1 ? 1 : 2;
    bool is_padded =
        number(n, PAD_TOP) || number(n, PAD_RIGHT) || number(n, PAD_BOTTOM) || number(n, PAD_LEFT);
    if (is_padded || number(n, WINDOW_SIZE + axis - 1) != x->shape.dims[axis] ||
        number(n, WINDOW_SIZE + 2 - axis) != 1)
        refuse(im, "only a window that is one whole row or column is supported");
    xnn_define(im, n->graph, (uint32_t)number(n, ARG_MAX_VALUES),
               step(im, NODE(REDUCE_MAX, TENON_INPUTS(x),
                             TENON_WITH(TENON_INTS(AXES, axis), TENON_INTS(KEEP_DIMS, 1)))));
    return step(im,
                NODE(ARG_MAX, TENON_INPUTS(x), TENON_WITH(TENON_INTS(AXIS, axis), TENON_INTS(KEEP_DIMS, 1))));
}

/* (height, width, input) */
static value convert_resize(importer *im, node *n)
{
    value x = operand(im, n, 2);
    int32_t origin = n->flags & ALIGN_CORNERS   ? TENON_ORIGIN_ALIGN_CORNERS
                     : n->flags & LEGACY_ORIGIN ? TENON_ORIGIN_ASYMMETRIC
                                                : TENON_ORIGIN_HALF_PIXEL;
    return finish(im, n,
                  NODE(RESIZE, TENON_INPUTS(x, VECTOR(im, number(n, 0), number(n, 1))),
                       TENON_WITH(TENON_INTS(AXES, 1, 2), TENON_INTS(FILTER, TENON_FILTER_LINEAR),
                                  TENON_INTS(ORIGIN, origin))));
}

/* (rank, permutation, input) */
static value convert_transpose(importer *im, node *n)
{
    tenon_shape order = list_field(im, n, 1);
    return permuted(im, operand(im, n, 2), order.dims, order.rank);
}

/* (rank, shape, input); a size of 0 is the one to work out. */
static value convert_reshape(importer *im, node *n)
{
    tenon_shape shape = list_field(im, n, 1);
    for (int32_t i = 0; i < shape.rank; i++)
        shape.dims[i] = shape.dims[i] ? shape.dims[i] : -1;
    return reshaped(im, operand(im, n, 2), shape);
}

/* (rank, offsets, sizes, input) */
static value convert_slice(importer *im, node *n)
{
    tenon_shape offsets = list_field(im, n, 1);
    tenon_shape sizes = list_field(im, n, 2);
    value x = operand(im, n, 3);
    for (int32_t axis = 0; axis < sizes.rank; axis++) {
        int32_t end =
            sizes.dims[axis] ? saturated((int64_t)offsets.dims[axis] + sizes.dims[axis]) : INT32_MAX;
        x = sliced(im, x, axis, offsets.dims[axis], end, 1);
    }
    return x;
}

/* (before, after, value, input) */
static value convert_pad(importer *im, node *n)
{
    tenon_shape before = list_field(im, n, 0);
    tenon_shape after = list_field(im, n, 1);
    value x = operand(im, n, 3);
    double stored = real_field(n, 2);
    if (x->quant.count)
        stored = nearbyint(stored / x->quant.scales[0]) + x->quant.zero_points[0];
    value filling = real_field(n, 2) == 0 ? NULL : real_as(im, stored, x->type);
    value first = int_vector(im, before.dims, before.rank);
    return finish(im, n, PLAIN(PAD, x, first, int_vector(im, after.dims, after.rank), filling));
}

/* (axis, four inputs, output, flags, a fifth input) */
static value convert_concatenate(importer *im, node *n)
{
    static const uint8_t fields[MOST_PARTS] = {1, 2, 3, 4, 7};
    value parts[MOST_PARTS];
    for (int i = 0; i < n->kind->variant; i++)
        parts[i] = operand(im, n, fields[i]);
    return finish(
        im, n, NODE(CONCAT, parts, (uint32_t)n->kind->variant, TENON_WITH(TENON_INTS(AXIS, number(n, 0)))));
}

#define UNARY(name, operator)                                                                                \
    {                                                                                                        \
        name, convert_unary, 1, .op = TENON_OP_##operator                                                    \
    }
#define BINARY(name, operator, fuses)                                                                        \
    {                                                                                                        \
        name, convert_binary, 2, .op = TENON_OP_##operator, .variant =(fuses)                                \
    }

/* In the order of the schema's union, which counts from 1. */
static const node_kind kinds[] = {
    BINARY("XNNAdd", ADD, true),
    {"XNNFullyConnected", convert_fully_connected, 3, .known_flags = TRANSPOSED},
    UNARY("XNNSoftmax", SOFTMAX),
    UNARY("XNNSigmoid", SIGMOID),
    {"XNNStaticTranspose", convert_transpose, .output_field = 3},
    {"XNNClamp", convert_clamp, .output_field = 1},
    {"XNNConv2d", convert_convolution, 18, 0, TENON_OP_CONV, 4},
    BINARY("XNNDiv", DIV, true),
    {"XNNStaticResizeBilinear2D", convert_resize, 3, .known_flags = ALIGN_CORNERS | LEGACY_ORIGIN},
    {"XNNStaticConstantPad", convert_pad, .output_field = 4},
    {"XNNAvgPooling2d", convert_pool, 11, KEEP_DIMS, TENON_OP_AVERAGE_POOL, 3},
    BINARY("XNNMinimum", MINIMUM, false),
    {"XNNDepthwiseConv2d", convert_convolution, 18, 0, TENON_OP_DEPTHWISE_CONV, 3},
    {"XNNMaxPooling2d", convert_pool, 11, KEEP_DIMS, TENON_OP_MAX_POOL, 4},
    BINARY("XNNMultiply", MUL, true),
    BINARY("XNNSubtract", SUB, true),
    UNARY("XNNFloor", FLOOR),
    {"XNNConvert", convert_type, .output_field = 1},
    {"XNNGlobalAvgPooling2d", convert_global_pool, 1, .known_flags = KEEP_DIMS},
    {"XNNStaticReshape", convert_reshape, .output_field = 3},
    {"XNNArgMaxPooling2d", convert_arg_max_pool, .output_field = 8},
    UNARY("XNNSquareRoot", SQRT),
    UNARY("XNNCeiling", CEIL),
    UNARY("XNNHardswish", HARD_SWISH),
    {"XNNLeakyReLU", convert_sloped, 2, .op = TENON_OP_LEAKY_RELU},
    BINARY("XNNMaximum", MAXIMUM, false),
    UNARY("XNNNegate", NEG),
    {"XNNSquare", convert_square, .output_field = 1},
    {"XNNELU", convert_sloped, 2, .op = TENON_OP_ELU},
    UNARY("XNNAbs", ABS),
    BINARY("XNNPReLU", PRELU, false),
    {"XNNConcatenate2", convert_concatenate, 5, .variant = 2},
    {"XNNConcatenate3", convert_concatenate, 5, .variant = 3},
    {"XNNConcatenate4", convert_concatenate, 5, .variant = 4},
    {"XNNStaticSlice", convert_slice, .output_field = 4},
    {"XNNScaledDotProductAttention", convert_attention, .output_field = 5},
    {"XNNBatchMatrixMultiply", convert_matmul, 2, .known_flags = TRANSPOSED},
    {"XNNConcatenate5", convert_concatenate, 5, .variant = 5},
    {"XNNConvTranspose2d", convert_convolution, 18, 0, TENON_OP_TRANSPOSE_CONV, 5},
    UNARY("XNNReciprocalSquareRoot", RSQRT),
    UNARY("XNNLog", LOG),
    UNARY("XNNGelu", GELU),
    UNARY("XNNTanh", TANH),
    UNARY("XNNExp", EXP),
    UNARY("XNNSin", SIN),
    {"XNNCopy", convert_type, .output_field = 1},
    UNARY("XNNCos", COS),
    {"XNNApproxGelu", convert_approximate_gelu, .output_field = 1},
};

const char *xnnpack_node_name(uint32_t index)
{
    return index < COUNT_OF(kinds) ? kinds[index].name : NULL;
}

static void convert_node(importer *im, xnn_graph *g, fb_table entry, const node_kind *kind)
{
    fb_table fields = tenon_fb_child(entry, UNION_MEMBER);
    fb_table clamp = tenon_fb_child(entry, NODE_CLAMP);
    uint32_t output = (uint32_t)tenon_fb_uint(fields, kind->output_field, 4, 0);
    node n = {g,
              kind,
              fields,
              (uint32_t)tenon_fb_uint(fields, kind->output_field + 1U, 4, 0),
              xnn_type_of(im, g, output),
              clamp.at ? (float)tenon_fb_real(clamp, CLAMP_MIN, 4, 0) : -INFINITY,
              clamp.at ? (float)tenon_fb_real(clamp, CLAMP_MAX, 4, 0) : INFINITY};
    if (n.flags & ~kind->known_flags)
        refuse(im, "the flags 0x%x are not supported", n.flags & ~kind->known_flags);
    value y = kind->convert(im, &n);
    xnn_define(im, g, output, clamped(im, y, n.least, n.most));
}

void convert_xnnpack(importer *im, bytes payload, fb_vector args)
{
    xnn_graph g = {.args = args};
    fb_table root = open_payload(im, payload, "XH00", "XN01", &g.data);
    g.constants = tenon_fb_vector_of(root, GRAPH_CONSTANTS, 4);
    read_xnn_values(im, &g, tenon_fb_vector_of(root, GRAPH_VALUES, 4));

    int32_t instruction = im->at.source_index;
    fb_vector nodes = tenon_fb_vector_of(root, GRAPH_NODES, 4);
    spend(im, WORK_OF_A_NODE * (uint64_t)nodes.count);
    for (size_t i = 0; i < nodes.count && healthy(im); i++) {
        fb_table entry = tenon_fb_table_at(nodes, i);
        uint32_t code = (uint32_t)tenon_fb_uint(entry, UNION_KIND, 1, 0);
        const char *kind_name = xnnpack_node_name(code - 1);
        locate(im, kind_name ? kind_name : "XnnpackBackend", instruction, (int64_t)i);
        if (kind_name)
            convert_node(im, &g, entry, &kinds[code - 1]);
        else
            refuse(im, "the node is of kind %u, which is newer than this importer", code);
    }
    locate(im, "XnnpackBackend", instruction, -1);
    write_xnn_outputs(im, &g);
    im->call->host->free(im->call, g.values);
}
