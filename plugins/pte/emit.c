/* Nodes, constants and conversions. */
#include "emit.h"

value stand_in(void)
{
    static const tenon_tensor nothing = {.size = sizeof nothing, .name = ""};
    return &nothing;
}

value add_tensor(importer *im, const tenon_tensor_spec *spec, void **writable)
{
    value result = spend(im, 1) ? im->call->host->add_tensor(im->call, spec, writable) : NULL;
    expect(im, result);
    return result ? result : stand_in();
}

value new_result(importer *im, tenon_type type, const tenon_quant *quant)
{
    tenon_tensor_spec spec =
        tenon_tensor_spec_of(TENON_TENSOR_COMPUTED, NULL, type, (tenon_shape){TENON_UNKNOWN, {0}}, quant);
    return add_tensor(im, &spec, NULL);
}

void emit(importer *im, recipe node, const value *outputs, uint32_t output_count)
{
    im->operand_count += node.input_count;
    if (spend(im, WORK_OF_A_NODE))
        expect(im, tenon_emit_node(&im->at, node.op, node.inputs, node.input_count, node.attrs,
                                   node.attr_count, outputs, output_count));
}

value step_as(importer *im, tenon_type type, const tenon_quant *quant, recipe node)
{
    value result = new_result(im, type, quant);
    emit(im, node, &result, 1);
    if (healthy(im) && !tenon_shape_is_known(&result->shape))
        refuse(im, "the shape of its result depends on the data");
    return healthy(im) ? result : stand_in();
}

value step(importer *im, recipe node)
{
    return step_as(im, TENON_TYPE_UNKNOWN, NULL, node);
}

value apply(importer *im, tenon_op op, value x)
{
    return step(im, (recipe){op, &x, 1, TENON_PLAIN});
}

value combine(importer *im, tenon_op op, value a, value b)
{
    return step(im, (recipe){op, TENON_INPUTS(a, b), TENON_PLAIN});
}

bool folds(importer *im, value x)
{
    if (!healthy(im))
        return false;
    if (tenon_is_constant(x) || im->call->host->fold(im->call, x))
        return true;
    spend(im, im->operand_count >> 4); /* the search may have visited them all, and the next may again */
    return false;
}

const tenon_node *made_by(value x, tenon_op op)
{
    return x->producer && x->producer->op == op ? x->producer : NULL;
}

value constant(importer *im, tenon_type type, tenon_shape shape, const void *elements)
{
    tenon_tensor_spec spec = tenon_tensor_spec_of(TENON_TENSOR_CONSTANT, NULL, type, shape, NULL);
    void *data = NULL;
    value result = add_tensor(im, &spec, &data);
    if (data && result->bytes)
        memcpy(data, elements, result->bytes);
    return result;
}

value int_vector(importer *im, const int32_t *numbers, int32_t count)
{
    return constant(im, TENON_TYPE_INT32, TENON_SHAPE(count), numbers);
}

static int64_t within(int64_t number, int64_t least, int64_t most)
{
    return number < least ? least : number > most ? most : number;
}

int32_t saturated(int64_t number)
{
    return (int32_t)within(number, -INT32_MAX, INT32_MAX);
}

value integer_as(importer *im, int64_t number, tenon_type type)
{
    union {
        float f32;
        double f64;
        uint8_t u8;
        int8_t i8;
        int16_t i16;
        int32_t i32;
        int64_t i64;
    } element = {.i64 = number};
    switch (type) {
    case TENON_TYPE_FLOAT32: element.f32 = (float)number; break;
    case TENON_TYPE_FLOAT64: element.f64 = (double)number; break;
    case TENON_TYPE_BOOL: element.u8 = number != 0; break;
    case TENON_TYPE_UINT8: element.u8 = (uint8_t)within(number, 0, UINT8_MAX); break;
    case TENON_TYPE_INT8: element.i8 = (int8_t)within(number, INT8_MIN, INT8_MAX); break;
    case TENON_TYPE_INT16: element.i16 = (int16_t)within(number, INT16_MIN, INT16_MAX); break;
    case TENON_TYPE_INT32: element.i32 = (int32_t)within(number, INT32_MIN, INT32_MAX); break;
    default: break;
    }
    return constant(im, type, TENON_SCALAR_SHAPE, &element);
}

value real_as(importer *im, double number, tenon_type type)
{
    if (type == TENON_TYPE_FLOAT32)
        return constant(im, type, TENON_SCALAR_SHAPE, &(float){(float)number});
    if (type == TENON_TYPE_FLOAT64)
        return constant(im, type, TENON_SCALAR_SHAPE, &number);
    if (type == TENON_TYPE_BOOL)
        return integer_as(im, number != 0, type);
    return integer_as(im, fabs(number) < 0x1p63 ? (int64_t)number : number > 0 ? INT64_MAX : INT64_MIN, type);
}

value real_like(importer *im, value x, double number)
{
    return real_as(im, number, x->type);
}

bool fits_attribute(value x, double number)
{
    return x->type != TENON_TYPE_FLOAT64 || (float)number == number;
}

static int64_t wrapped(int64_t number, tenon_type type)
{
    switch (type) {
    case TENON_TYPE_UINT8: return (uint8_t)number;
    case TENON_TYPE_INT8: return (int8_t)number;
    case TENON_TYPE_INT16: return (int16_t)number;
    case TENON_TYPE_INT32: return (int32_t)number;
    default: return number;
    }
}

value scalar_of(importer *im, const slot *number, tenon_type type)
{
    return number->kind == SLOT_REAL ? real_as(im, number->real, type)
                                     : integer_as(im, wrapped(number->integer, type), type);
}

value counted_to(importer *im, int32_t count)
{
    value start = integer_as(im, 0, TENON_TYPE_INT64);
    value limit = integer_as(im, count, TENON_TYPE_INT64);
    return step(im, PLAIN(RANGE, start, limit, integer_as(im, 1, TENON_TYPE_INT64)));
}

value cast(importer *im, value x, tenon_type type)
{
    return x->type == type && !x->quant.count ? x : step_as(im, type, NULL, PLAIN(CAST, x));
}

value rounded_to(importer *im, value x, scalar_type target)
{
    if (target == SCALAR_BFLOAT16)
        refuse(im, "rounding to bfloat16 is not supported");
    return target == SCALAR_FLOAT16 ? cast(im, cast(im, x, TENON_TYPE_FLOAT16), TENON_TYPE_FLOAT32) : x;
}

value relabelled(importer *im, value x, const tenon_quant *quant)
{
    if (!healthy(im) || tenon_quant_equal(&x->quant, quant))
        return x;
    if (!folds(im, x))
        return step_as(im, x->type, quant, PLAIN(CAST, x));
    tenon_tensor_spec spec = tenon_tensor_spec_of(TENON_TENSOR_CONSTANT, NULL, x->type, x->shape, quant);
    spec.data = x->data;
    spec.bytes = x->bytes;
    spec.flags = is_in_source(im, x->data) ? TENON_TENSOR_BORROWED : 0;
    spend(im, spec.flags ? 0 : x->bytes >> 10);
    return add_tensor(im, &spec, NULL);
}

value clamped(importer *im, value x, double least, double most)
{
    if (least == -INFINITY && most == INFINITY)
        return x;
    if (!fits_attribute(x, least) || !fits_attribute(x, most)) {
        value raised = combine(im, TENON_OP_MAXIMUM, x, real_like(im, x, least));
        return combine(im, TENON_OP_MINIMUM, raised, real_like(im, x, most));
    }
    return step(im, NODE(CLAMP, TENON_INPUTS(x),
                         TENON_WITH(TENON_FLOATS(MIN, (float)least), TENON_FLOATS(MAX, (float)most))));
}
