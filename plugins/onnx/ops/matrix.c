/* Matrix products. One with constant weights on its right becomes a fully connected layer. */
#include "../convert.h"

static bool suits_fully_connected(importer *im, tensor a, tensor b)
{
    return b->shape.rank == 2 && (tenon_type_is_any_float(a->type) || a->quant.count) && is_weight(im, b);
}

/* As in NumPy, a vector is a matrix of one row on the left, and of one column on the right. */
static tensor vector_or_matrix_product(importer *im, tenon_op op, const tensor operands[4], const storage *as)
{
    tensor a = operands[0];
    tensor b = operands[1];
    const tensor matrices[] = {a->shape.rank == 1 ? unsqueeze(im, a, 0) : a,
                               b->shape.rank == 1 ? unsqueeze(im, b, 1) : b, operands[2], operands[3]};
    tensor y = emit_as(im, as, op, matrices, op == TENON_OP_MATMUL ? 2 : 4, TENON_PLAIN);
    if (a->shape.rank == 1)
        y = squeeze(im, y, -2);
    return b->shape.rank == 1 ? squeeze(im, y, -1) : y;
}

tensor matrix_product(importer *im, tensor a, tensor b, const storage *as)
{
    if (suits_fully_connected(im, a, b))
        return emit_as(im, as, TENON_OP_FULLY_CONNECTED,
                       TENON_INPUTS(a, arrange(im, b, LAYOUT_FULLY_CONNECTED, 1)), TENON_PLAIN);
    return vector_or_matrix_product(im, TENON_OP_MATMUL, (tensor[4]){a, b}, as);
}

static tensor convert_matmul(importer *im)
{
    return matrix_product(im, input(im, 0), input(im, 1), NULL);
}

static tensor transposed_product(importer *im, tensor a, tensor b, bool transpose_a, bool transpose_b)
{
    if (!transpose_a && !transpose_b)
        return matrix_product(im, a, b, NULL);
    return emit(im, TENON_OP_MATMUL, TENON_INPUTS(a, b),
                TENON_WITH(TENON_INTS(TRANSPOSE_A, transpose_a), TENON_INTS(TRANSPOSE_B, transpose_b)));
}

static tensor convert_fused_matmul(importer *im)
{
    expect_attribute(im, "transBatchA", 0);
    expect_attribute(im, "transBatchB", 0);
    tensor y = transposed_product(im, input(im, 0), input(im, 1), flag_attribute(im, "transA", false),
                                  flag_attribute(im, "transB", false));
    return scaled(im, y, float_attribute(im, "alpha", 1));
}

static tensor convert_gemm(importer *im)
{
    tensor a = input(im, 0);
    tensor b = input(im, 1);
    tensor c = optional_input(im, 2);
    bool transpose_a = flag_attribute(im, "transA", false);
    bool transpose_b = flag_attribute(im, "transB", false);
    float alpha = float_attribute(im, "alpha", 1);
    float beta = float_attribute(im, "beta", 1);
    expect_rank(im, a, 2, 2, "A");
    expect_rank(im, b, 2, 2, "B");
    c = c && beta != 0 ? scaled(im, c, beta) : NULL;
    if (!suits_fully_connected(im, a, b))
        return add(im, scaled(im, transposed_product(im, a, b, transpose_a, transpose_b), alpha), c);

    tensor rows = transpose_a ? TRANSPOSE(im, a, 1, 0) : a;
    tensor weights = transpose_b ? b : arrange(im, b, LAYOUT_FULLY_CONNECTED, 1);
    bool is_bias = c && alpha == 1 && c->shape.rank == 1 && c->shape.dims[0] == weights->shape.dims[0];
    tensor y =
        emit(im, TENON_OP_FULLY_CONNECTED, TENON_INPUTS(rows, weights, is_bias ? c : NULL), TENON_PLAIN);
    return is_bias ? y : add(im, scaled(im, y, alpha), c);
}

static tensor convert_fused_gemm(importer *im)
{
    const float parameters[] = {float_attribute(im, "activation_alpha", 0),
                                float_attribute(im, "activation_beta", 0)};
    size_t count = !has_attribute(im, "activation_alpha") ? 0 : has_attribute(im, "activation_beta") ? 2 : 1;
    return fused_activation(im, convert_gemm(im), parameters, count);
}

/* A vector of zero points or scales for the left operand has one for each row. */
static tensor for_each_row(importer *im, tensor x)
{
    return x && x->shape.rank == 1 && x->shape.dims[0] != 1 ? unsqueeze(im, x, 1) : x;
}

static tensor integer_product(importer *im, tensor a, tensor b, tensor a_zero, tensor b_zero)
{
    return vector_or_matrix_product(im, TENON_OP_MATMUL_INTEGER,
                                    (tensor[4]){a, b, for_each_row(im, a_zero), b_zero},
                                    &(storage){.type = TENON_TYPE_INT32});
}

static tensor convert_matmul_integer(importer *im)
{
    return integer_product(im, input(im, 0), input(im, 1), optional_input(im, 2), optional_input(im, 3));
}

static tensor rescaled(importer *im, tensor sums, tensor a_scale, tensor b_scale, tensor bias)
{
    return add(im, multiply(im, to_float(im, sums), multiply(im, for_each_row(im, a_scale), b_scale)), bias);
}

static tensor convert_matmul_integer_to_float(importer *im)
{
    tensor sums =
        integer_product(im, input(im, 0), input(im, 1), optional_input(im, 4), optional_input(im, 5));
    return rescaled(im, sums, input(im, 2), input(im, 3), optional_input(im, 6));
}

static tensor convert_dynamic_quantize_matmul(importer *im)
{
    tensor a[3];
    quantize_dynamically(im, input(im, 0), a);
    tensor sums = integer_product(im, a[0], input(im, 1), a[2], optional_input(im, 3));
    return rescaled(im, sums, a[1], input(im, 2), optional_input(im, 4));
}

const converter matrix_converters[] = {
    {"Gemm", convert_gemm, 0, 0},
    {"MatMul", convert_matmul, 0, 0},
    {"MatMulInteger", convert_matmul_integer, 0, 0},
    {"com.microsoft.DynamicQuantizeMatMul", convert_dynamic_quantize_matmul, 0, 0},
    {"com.microsoft.FusedGemm", convert_fused_gemm, 0, 0},
    {"com.microsoft.FusedMatMul", convert_fused_matmul, 0, 0},
    {"com.microsoft.MatMulIntegerToFloat", convert_matmul_integer_to_float, 0, 0},
    {0},
};
