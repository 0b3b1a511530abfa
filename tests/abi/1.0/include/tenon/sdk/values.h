/* Reading single elements of any type, at any alignment. */
#ifndef TENON_SDK_VALUES_H
#define TENON_SDK_VALUES_H

#include <tenon/graph.h>

static inline float tenon_half_to_float(uint16_t half)
{
    uint32_t magnitude = half & 0x7fffU;
    uint32_t bits = magnitude >= 0x7c00 ? (magnitude << 13) | 0x7f800000U : (magnitude << 13) + (112U << 23);
    float value;
    memcpy(&value, &bits, sizeof value);
    if (magnitude < 0x400)
        value = (float)magnitude / 16777216.0F;
    return half & 0x8000 ? -value : value;
}

/* Rounds to nearest, ties to even. */
static inline uint16_t tenon_float_to_half(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    uint32_t sign = (bits >> 16) & 0x8000U;
    bits &= 0x7fffffffU;
    if (bits >= 0x47800000U)
        return (uint16_t)(sign | (bits > 0x7f800000U ? 0x7e00U : 0x7c00U));
    if (bits < 0x38800000U)
        return (uint16_t)(sign | (uint32_t)lrintf(fabsf(value) * 16777216.0F));
    return (uint16_t)(sign | ((bits - (112U << 23) + 0xfffU + ((bits >> 13) & 1U)) >> 13));
}

/* The stored value of an element of an integer or boolean type; 0 for a float type. */
static inline int64_t tenon_load_int(const void *data, tenon_type type, size_t index)
{
    union {
        int16_t i16;
        int32_t i32;
        int64_t i64;
    } value;
    const char *bytes = (const char *)data;
    switch (type) {
    case TENON_TYPE_INT8: return ((const int8_t *)data)[index];
    case TENON_TYPE_UINT8:
    case TENON_TYPE_BOOL: return ((const uint8_t *)data)[index];
    case TENON_TYPE_INT16: memcpy(&value.i16, bytes + 2 * index, 2); return value.i16;
    case TENON_TYPE_INT32: memcpy(&value.i32, bytes + 4 * index, 4); return value.i32;
    case TENON_TYPE_INT64: memcpy(&value.i64, bytes + 8 * index, 8); return value.i64;
    default: return 0;
    }
}

/* The stored value of an element of any type. */
static inline float tenon_load_float(const void *data, tenon_type type, size_t index)
{
    float value;
    uint16_t half;
    if (type == TENON_TYPE_FLOAT16) {
        memcpy(&half, (const char *)data + 2 * index, 2);
        return tenon_half_to_float(half);
    }
    if (type != TENON_TYPE_FLOAT32)
        return (float)tenon_load_int(data, type, index);
    memcpy(&value, (const char *)data + 4 * index, 4);
    return value;
}

static inline bool tenon_type_is_float(tenon_type type)
{
    return type == TENON_TYPE_FLOAT32 || type == TENON_TYPE_FLOAT16;
}

static inline bool tenon_is_constant(const tenon_tensor *t)
{
    return t && t->kind == TENON_TENSOR_CONSTANT;
}

static inline size_t tenon_elements(const tenon_tensor *t)
{
    return tenon_shape_elements(&t->shape);
}

/* Which of a quantised tensor's scales applies to an element. */
static inline size_t tenon_quant_channel(const tenon_tensor *t, size_t index)
{
    if (t->quant.count <= 1)
        return 0;
    return index / tenon_shape_product(&t->shape, t->quant.axis + 1, t->shape.rank) % t->quant.count;
}

static inline int64_t tenon_constant_int(const tenon_tensor *constant, size_t index)
{
    return tenon_load_int(constant->data, constant->type, index);
}

/* The real value: dequantised if the constant is quantised. */
static inline float tenon_constant_real(const tenon_tensor *constant, size_t index)
{
    float stored = tenon_load_float(constant->data, constant->type, index);
    if (!constant->quant.count)
        return stored;
    size_t channel = tenon_quant_channel(constant, index);
    return constant->quant.scales[channel] * (stored - (float)constant->quant.zero_points[channel]);
}

#endif
