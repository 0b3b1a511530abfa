/* The quantized_decomposed operators. Their scales are arguments, which become a property of the tensor. */
#include "aten.h"

/* A tensor's elements, or one number. */
static value parameter_arg(importer *im, const operation *op, size_t index, tenon_type type)
{
    value given = typed_arg(im, op, index, type);
    if (given && !folds(im, given))
        refuse(im, "a scale or zero point that depends on a run's data is not supported");
    return given;
}

/* Reads a scale and a zero point, or one of each for every channel along `axis`. Lasts for the import. */
static tenon_quant quant_args(importer *im, const operation *op, size_t first, int32_t axis)
{
    value scales = parameter_arg(im, op, first, TENON_TYPE_FLOAT32);
    value zero_points = parameter_arg(im, op, first + 1, TENON_TYPE_INT64);
    size_t count = tenon_elements(scales);
    if (!count || (zero_points && tenon_elements(zero_points) != count))
        malformed(im, "it needs as many zero points as scales, and at least one");
    spend(im, count >> 6);
    float *reals = temporary(im, count, sizeof *reals);
    int32_t *zeros = temporary(im, count, sizeof *zeros);
    if (!reals || !zeros)
        return (tenon_quant){0};
    for (size_t i = 0; i < count; i++) {
        reals[i] = tenon_constant_real(scales, i);
        zeros[i] = zero_points ? saturated(tenon_constant_int(zero_points, i)) : 0;
    }
    return (tenon_quant){(uint32_t)count, count > 1 ? axis : 0, reals, zeros};
}

static bool is_whole_range(tenon_type type, int32_t least, int32_t most)
{
    int64_t half = tenon_type_bytes(type) == 1 ? 128 : tenon_type_bytes(type) == 2 ? 32768 : INT32_MAX;
    return type == TENON_TYPE_UINT8 ? least <= 0 && most >= UINT8_MAX : least <= -half && most >= half - 1;
}

/* `range` is the index of quant_min, which quant_max follows. */
static value quantised(importer *im, const operation *op, value x, const tenon_quant *quant, size_t range)
{
    int32_t least = int_arg(op, range, 0);
    int32_t most = int_arg(op, range + 1, 0);
    bool is_narrow = !is_whole_range(op->type, least, most);
    if (is_narrow && quant->count == 1) {
        float zero = (float)quant->zero_points[0];
        x = clamped(im, x, ((float)least - zero) * quant->scales[0], ((float)most - zero) * quant->scales[0]);
    }
    value y =
        step_as(im, op->type, quant,
                NODE(QUANTIZE, TENON_INPUTS(x), TENON_WITH(TENON_INTS(ROUNDING, TENON_ROUNDING_HALF_EVEN))));
    return is_narrow && quant->count > 1 ? clamped(im, cast(im, y, op->type), (float)least, (float)most) : y;
}

/* (input, scale, zero_point, [axis,] quant_min, quant_max, dtype) */
value convert_quantize(importer *im, operation *op)
{
    value x = typed_arg(im, op, 0, TENON_TYPE_FLOAT32);
    bool per_channel = op->row->variant == PER_CHANNEL;
    tenon_quant quant = quant_args(im, op, 1, per_channel ? axis_arg(im, op, 3, x) : 0);
    return quantised(im, op, x, &quant, 3 + per_channel);
}

static value dequantised(importer *im, const operation *op, size_t first, int32_t axis)
{
    tenon_quant quant = quant_args(im, op, first + 1, axis);
    return apply(im, TENON_OP_DEQUANTIZE, relabelled(im, read_tensor(im, op->args[first]), &quant));
}

/* The range that follows the zero point does not change a value. */
value convert_dequantize(importer *im, operation *op)
{
    int32_t rank = op->args[0]->declared.shape.rank;
    return dequantised(im, op, 0,
                       op->row->variant == PER_CHANNEL ? checked_axis(im, int_arg(op, 3, 0), rank) : 0);
}

/* (a, b, result), each with its scale, zero point and range */
value convert_quantized_add(importer *im, operation *op)
{
    value a = dequantised(im, op, 0, 0);
    value sum = combine(im, TENON_OP_ADD, a, dequantised(im, op, 5, 0));
    tenon_quant quant = quant_args(im, op, 10, 0);
    return quantised(im, op, sum, &quant, 12);
}

/* (weight, scales, zero_points, quant_min, quant_max, indices), with a scale for each row or group in a row
 */
value convert_embedding_byte(importer *im, operation *op)
{
    value indices = tensor_arg(im, op, 5);
    value parts[3] = {NULL}; /* the chosen rows, as [rows, groups, members] */
    int32_t groups = op->args[1]->declared.shape.rank == 2 ? op->args[1]->declared.shape.dims[1] : 1;
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (!is_given(op, i))
            continue;
        value rows = step(
            im, NODE(GATHER, TENON_INPUTS(tensor_arg(im, op, i), indices), TENON_WITH(TENON_INTS(AXIS, 0))));
        parts[i] = reshaped(im, cast(im, rows, TENON_TYPE_FLOAT32),
                            TENON_SHAPE((int32_t)tenon_elements(indices), groups, -1));
    }
    value centred = parts[2] ? combine(im, TENON_OP_SUB, parts[0], parts[2]) : parts[0];
    return reshaped(im, combine(im, TENON_OP_MUL, centred, parts[1]),
                    with_axis(im, indices->shape, indices->shape.rank, -1));
}
