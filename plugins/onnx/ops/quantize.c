/* QuantizeLinear and DequantizeLinear. Constant scales become the quantisation of a tensor, which passes and
 * backends can work with; other forms are spelled as arithmetic. */
#include "../convert.h"

typedef struct linear_map {
    tensor x;
    tensor scale;
    tensor zero; /* may be NULL */
    int32_t axis;
    int32_t block;
} linear_map;

static bool is_single(tensor x)
{
    return tenon_shape_is_known(&x->shape) && tenon_elements(x) == 1;
}

static bool scales_are_usable(tensor scale)
{
    for (size_t i = 0; i < tenon_elements(scale); i++)
        if (!(tenon_constant_real(scale, i) > 0) || isinf(tenon_constant_real(scale, i)))
            return false;
    return tenon_elements(scale) > 0;
}

tenon_quant quantisation(importer *im, tensor scale, tensor zero, int32_t axis)
{
    require_constant(im, scale, "a scale");
    if (scale->type != TENON_TYPE_FLOAT32 || scale->shape.rank > 1 || !scales_are_usable(scale))
        malformed(im, "the scale \"%.120s\" must be one positive float or a vector of them", scale->name);
    size_t count = tenon_elements(scale);
    size_t zeros = zero ? tenon_elements(require_constant(im, zero, "a zero point")) : 1;
    if (count == 1 && zeros > 1)
        count = zeros;
    if (count > INT32_MAX || (zeros != 1 && zeros != count) || (zero && tenon_type_is_any_float(zero->type)))
        malformed(im, "the zero point does not match the scale \"%.120s\"", scale->name);
    float *scales = reserve(im, count, sizeof *scales);
    int32_t *zero_points = reserve(im, count, sizeof *zero_points);
    for (size_t i = 0; i < count; i++) {
        scales[i] = tenon_constant_real(scale, i % tenon_elements(scale));
        zero_points[i] = zero ? (int32_t)tenon_constant_int(zero, i % zeros) : 0;
    }
    return (tenon_quant){(uint32_t)count, count > 1 ? axis : 0, scales, zero_points};
}

static linear_map read_map(importer *im)
{
    linear_map map = {labelled_input(im, 0, true), input(im, 1), optional_input(im, 2),
                      int_attribute(im, "axis", 1), int_attribute(im, "block_size", 0)};
    if (map.block < 0)
        malformed(im, "attribute \"block_size\" is negative");
    if (is_single(map.scale) && (!map.zero || is_single(map.zero)) && map.scale->shape.rank <= 1)
        map.block = 0;
    else
        map.axis = axis_within(im, map.axis, rank_of(im, map.x));
    return map;
}

/* Only constants may have a scale for each channel. */
static bool is_tensor_property(importer *im, const linear_map *map)
{
    return !map->block && folds(im, map->scale) && scales_are_usable(map->scale) &&
           (!map->zero || folds(im, map->zero)) && (is_single(map->scale) || folds(im, map->x));
}

/* A scale or zero point, shaped to broadcast against x. */
static tensor spread(importer *im, const linear_map *map, tensor parameter)
{
    if (!parameter)
        return NULL;
    if (is_single(parameter))
        return as_scalar(im, parameter);
    if (!map->block)
        return along_axis(im, parameter, map->axis, map->x->shape.rank);
    tensor blocks = divide(im, count_to(im, dim_of(im, map->x, map->axis)), integer(im, map->block));
    return gather(im, parameter, map->axis, blocks);
}

static tenon_type quantised_type(importer *im, tensor zero)
{
    int32_t stated = int_attribute(im, "output_dtype", 0);
    tenon_type type = stated ? working_type(im, stated, span_of("output_dtype"))
                      : zero ? zero->type
                             : TENON_TYPE_UINT8;
    if (zero && zero->type != type)
        malformed(im, "\"output_dtype\" differs from the type of the zero point");
    if ((zero && notes_of(im, zero)->four_bit) ||
        (type != TENON_TYPE_UINT8 && type != TENON_TYPE_INT8 && type != TENON_TYPE_INT16))
        refuse(im, "only quantising to int8, uint8 and int16 is supported");
    return type;
}

static tensor convert_quantize(importer *im)
{
    linear_map map = read_map(im);
    tenon_type type = quantised_type(im, map.zero);
    skip_attribute(im, "saturate"); /* concerns 8-bit floats alone */
    int32_t precision = int_attribute(im, "precision", 0);
    if (precision && precision != ONNX_FLOAT)
        refuse(im, "attribute \"precision\" is %d; only float32 is supported", precision);
    tensor x = to_float(im, relabel(im, map.x, NULL));
    if (is_tensor_property(im, &map)) {
        storage as = {type, quantisation(im, map.scale, map.zero, map.axis)};
        tensor y = emit_as(im, &as, TENON_OP_QUANTIZE, TENON_INPUTS(x), TENON_PLAIN);
        if (tenon_is_constant(x))
            folds(im, y);
        return y;
    }
    tensor steps = unary(im, TENON_OP_ROUND, divide(im, x, spread(im, &map, to_float(im, map.scale))));
    tensor shifted = add(im, steps, spread(im, &map, to_float(im, map.zero)));
    float least = type == TENON_TYPE_UINT8 ? 0 : type == TENON_TYPE_INT8 ? INT8_MIN : INT16_MIN;
    float most = type == TENON_TYPE_UINT8 ? UINT8_MAX : -least - 1;
    return cast(im, clamp(im, shifted, least, most), type);
}

static tensor convert_dequantize(importer *im)
{
    linear_map map = read_map(im);
    int32_t stated = int_attribute(im, "output_dtype", 0);
    im->node->result_type = stated;
    if (stated && working_type(im, stated, span_of("output_dtype")) != TENON_TYPE_FLOAT32)
        malformed(im, "\"output_dtype\" is not a float type");
    if (tenon_type_is_any_float(map.x->type) || (map.zero && map.zero->type != map.x->type))
        malformed(im, "the input and its zero point must be integers of one type");
    if (is_tensor_property(im, &map)) {
        tenon_quant quant = quantisation(im, map.scale, map.zero, map.axis);
        return unary(im, TENON_OP_DEQUANTIZE, relabel(im, map.x, &quant));
    }
    tensor steps =
        subtract(im, to_float(im, relabel(im, map.x, NULL)), spread(im, &map, to_float(im, map.zero)));
    return multiply(im, steps, spread(im, &map, map.scale));
}

void quantize_dynamically(importer *im, tensor x, tensor results[3])
{
    results[0] = new_tensor(im, &(storage){.type = TENON_TYPE_UINT8});
    results[1] = new_tensor(im, &(storage){.type = TENON_TYPE_FLOAT32});
    results[2] = new_tensor(im, &(storage){.type = TENON_TYPE_UINT8});
    emit_node(im, TENON_OP_DYNAMIC_QUANTIZE, TENON_INPUTS(x), TENON_PLAIN, results, 3);
}

static tensor convert_dynamic_quantize(importer *im)
{
    tensor results[3];
    quantize_dynamically(im, input(im, 0), results);
    set_output(im, 1, results[1]);
    set_output(im, 2, results[2]);
    return results[0];
}

const converter quantize_converters[] = {
    {"DequantizeLinear", convert_dequantize, 0, 0},
    {"DynamicQuantizeLinear", convert_dynamic_quantize, 0, 0},
    {"QuantizeLinear", convert_quantize, 0, 0},
    {"com.microsoft.DequantizeLinear", convert_dequantize, 0, 0},
    {"com.microsoft.QuantizeLinear", convert_quantize, 0, 0},
    {0},
};
