/* From ONNX's layouts of images and weights to Tenon's. */
#include "convert.h"
#include "plugins/common/transpose.h"

enum { MAX_MOVES = 8 };

/* Every change of weight layout transposes each matrix of a stack. */
typedef struct rearrangement {
    size_t matrices;
    size_t rows;
    size_t columns;
    tenon_shape shape;
    int32_t channels_from; /* the axis of the output channels, before and after */
    int32_t channels_to;
} rearrangement;

tensor to_image(builder *gb, tensor x, bool channels_last)
{
    require_rank(gb, x, 3, 5, "the input");
    if (x->shape.rank == 5)
        return channels_last ? x : TRANSPOSE(gb, x, 0, 2, 3, 4, 1);
    if (x->shape.rank == 4)
        return channels_last ? x : TRANSPOSE(gb, x, 0, 2, 3, 1);
    return unsqueeze(gb, channels_last ? x : TRANSPOSE(gb, x, 0, 2, 1), 1);
}

tensor from_image(builder *gb, tensor image, int32_t rank, bool channels_last)
{
    if (rank == 5)
        return channels_last ? image : TRANSPOSE(gb, image, 0, 4, 1, 2, 3);
    if (rank == 4)
        return channels_last ? image : TRANSPOSE(gb, image, 0, 3, 1, 2);
    tensor row = squeeze(gb, image, 1);
    return channels_last ? row : TRANSPOSE(gb, row, 0, 2, 1);
}

/* The quantised constant that x is the real value of, or NULL. */
static tensor dequantised_constant(builder *gb, tensor x)
{
    const tenon_node *producer = made_by(x, TENON_OP_DEQUANTIZE);
    return producer && folds(gb, producer->inputs[0]) ? producer->inputs[0] : NULL;
}

/* Whether x is a dequantised constant, perhaps reshaped or transposed. Folding it would turn quantised
 * weights into floats. */
static bool stems_from_quantised_constant(builder *gb, tensor x)
{
    for (int moves = 0;
         moves < MAX_MOVES && x->producer && tenon_op_family(x->producer->op) == TENON_FAMILY_MOVE; moves++)
        x = x->producer->inputs[0];
    return dequantised_constant(gb, x) != NULL;
}

tensor transposed_matrix(tensor x)
{
    const tenon_node *node = made_by(x, TENON_OP_TRANSPOSE);
    return node && x->shape.rank == 2 && tenon_permutation_at(node, 0) == 1 ? node->inputs[0] : NULL;
}

tensor bypass_transposition(builder *gb, tensor x)
{
    notes_of(gb, x)->is_bypassed = true;
    return transposed_matrix(x);
}

bool is_weight(builder *gb, tensor x)
{
    if (transposed_matrix(x))
        x = transposed_matrix(x);
    return stems_from_quantised_constant(gb, x) ? tenon_shape_is_known(&x->shape) : folds(gb, x);
}

tensor folded_weight(builder *gb, tensor x)
{
    if (!stems_from_quantised_constant(gb, x))
        folds(gb, x);
    return x;
}

static rearrangement rearrangement_for(builder *gb, tensor weights, weight_layout layout, int32_t groups)
{
    const tenon_shape *from = &weights->shape;
    int32_t first = from->dims[0];
    int32_t second = from->dims[1];
    if (layout == LAYOUT_FULLY_CONNECTED)
        return (rearrangement){1, (size_t)first, (size_t)second, TENON_SHAPE(second, first), 1, 0};
    int32_t height = from->rank == 4 ? from->dims[2] : 1;
    int32_t width = from->dims[from->rank - 1];
    size_t taps = (size_t)height * (size_t)width;
    if (!tenon_elements(weights) || first % groups)
        malformed(gb, "the weights are empty or do not divide into %d groups", groups);
    if (layout == LAYOUT_CONV)
        return (rearrangement){
            (size_t)first, (size_t)second, taps, TENON_SHAPE(first, height, width, second), 0, 0};
    if (layout == LAYOUT_DEPTHWISE)
        return (rearrangement){1, (size_t)first, taps, TENON_SHAPE(1, height, width, first), 0, 3};
    if (second > INT32_MAX / groups)
        fail(gb, TENON_ERROR_LIMIT, "there are more than %d output channels", INT32_MAX);
    return (rearrangement){(size_t)groups,
                           (size_t)(first / groups),
                           (size_t)second * taps,
                           TENON_SHAPE(second * groups, height, width, first / groups),
                           1,
                           0};
}

static tensor transposed_copy(builder *gb, tensor constant, const rearrangement *how,
                              const tenon_quant *quant)
{
    void *data = NULL;
    tensor result = new_constant(gb, NULL, constant->type, how->shape, quant, &data);
    size_t bytes = tenon_type_bytes(constant->type);
    for (size_t at = 0; at < constant->bytes; at += how->rows * how->columns * bytes)
        transpose_elements((const char *)constant->data + at, how->columns * bytes, (char *)data + at,
                           how->rows * bytes, how->rows, how->columns, bytes);
    return result;
}

/* The groups of a transposed convolution share one list of scales, which then repeats. */
static tenon_quant moved_quant(builder *gb, const tenon_quant *quant, const rearrangement *how)
{
    if (quant->count <= 1)
        return *quant;
    uint32_t count = (uint32_t)how->shape.dims[how->channels_to];
    float *scales = reserve(gb, count, sizeof *scales);
    int32_t *zero_points = reserve(gb, count, sizeof *zero_points);
    for (uint32_t i = 0; i < count; i++) {
        scales[i] = quant->scales[i % quant->count];
        zero_points[i] = quant->zero_points[i % quant->count];
    }
    return (tenon_quant){count, how->channels_to, scales, zero_points};
}

static bool scales_can_follow(tensor constant, const rearrangement *how)
{
    return constant->quant.count <= 1 || constant->quant.axis == how->channels_from;
}

static tensor arrange_constant(builder *gb, tensor constant, const rearrangement *how, weight_layout layout)
{
    tensor result = notes_of(gb, constant)->arranged[layout];
    if (result && tenon_shape_equal(&result->shape, &how->shape))
        return result;
    tenon_quant quant = moved_quant(gb, &constant->quant, how);
    if (how->rows == 1 || how->columns == 1)
        result = constant_view(gb, constant, how->shape, &quant);
    else
        result = transposed_copy(gb, constant, how, &quant);
    notes_of(gb, constant)->arranged[layout] = result;
    return result;
}

static tensor arrange_with_nodes(builder *gb, tensor weights, const rearrangement *how)
{
    tensor stack =
        reshape(gb, weights, VECTOR(gb, (int64_t)how->matrices, (int64_t)how->rows, (int64_t)how->columns));
    tensor shape = shape_constant(gb, how->shape);
    return reshape(gb, TRANSPOSE(gb, stack, 0, 2, 1), shape);
}

static tensor arrange_any_size(builder *gb, tensor weights, weight_layout layout, int32_t groups)
{
    if (layout == LAYOUT_FULLY_CONNECTED)
        return TRANSPOSE(gb, weights, 1, 0);
    if (weights->shape.rank == 3)
        weights = unsqueeze(gb, weights, 2);
    if (layout == LAYOUT_CONV)
        return TRANSPOSE(gb, weights, 0, 2, 3, 1);
    if (layout == LAYOUT_DEPTHWISE)
        return TRANSPOSE(gb, weights, 1, 2, 3, 0);
    tensor by_group = reshape(gb, weights, JOIN(gb, VECTOR(gb, groups, -1), dims_of(gb, weights, 1, 4)));
    tensor moved = TRANSPOSE(gb, by_group, 0, 2, 3, 4, 1);
    return reshape(gb, moved, JOIN(gb, VECTOR(gb, -1), dims_of(gb, moved, 2, 5)));
}

tensor arrange(builder *gb, tensor weights, weight_layout layout, int32_t groups)
{
    /* A language model's last layer transposes the embeddings, which are in Tenon's layout as they are. */
    if (layout == LAYOUT_FULLY_CONNECTED && transposed_matrix(weights))
        return bypass_transposition(gb, weights);
    if (!tenon_shape_is_known(&weights->shape))
        return arrange_any_size(gb, weights, layout, groups);
    rearrangement how = rearrangement_for(gb, weights, layout, groups);
    tensor stored = dequantised_constant(gb, weights);
    if (stored && scales_can_follow(stored, &how))
        return unary(gb, TENON_OP_DEQUANTIZE, arrange_constant(gb, stored, &how, layout));
    if (!scales_can_follow(weights, &how))
        refuse(gb, "the weights have a scale for each index of axis %d, not for each output channel",
               weights->quant.axis);
    if (!stems_from_quantised_constant(gb, weights) && folds(gb, weights))
        return arrange_constant(gb, weights, &how, layout);
    return layout == LAYOUT_FULLY_CONNECTED ? TRANSPOSE(gb, weights, 1, 0)
                                            : arrange_with_nodes(gb, weights, &how);
}
