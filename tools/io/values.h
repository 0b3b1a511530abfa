/* Single elements of any type. */
#ifndef TOOLS_IO_VALUES_H
#define TOOLS_IO_VALUES_H

#include <tenon/sdk/values.h>

/* An element's real value: dequantised if the tensor is quantised. */
static inline double real_element(const tenon_tensor *tensor, const void *data, size_t index)
{
    double stored = tenon_load_double(data, tensor->type, index);
    if (!tensor->quant.count)
        return stored;
    size_t channel = tenon_quant_channel(tensor, index);
    return tensor->quant.scales[channel] * (stored - tensor->quant.zero_points[channel]);
}

static inline int32_t round_into(double value, double least, double most)
{
    return (int32_t)fmin(fmax(round(value), least), most);
}

/* At any alignment. An integer is rounded to nearest and saturates, one of 32 or 64 bits at the limits of an
 * int32. */
static inline void store_number(void *data, tenon_type type, size_t index, double value)
{
    union {
        float f32;
        double f64;
        int64_t i64;
        int32_t i32;
        uint16_t u16;
        uint8_t u8;
    } element;
    switch (type) {
    case TENON_TYPE_FLOAT32: element.f32 = (float)value; break;
    case TENON_TYPE_FLOAT64: element.f64 = value; break;
    case TENON_TYPE_FLOAT16: element.u16 = tenon_double_to_half(value); break;
    case TENON_TYPE_INT64: element.i64 = round_into(value, INT32_MIN, INT32_MAX); break;
    case TENON_TYPE_INT32: element.i32 = round_into(value, INT32_MIN, INT32_MAX); break;
    case TENON_TYPE_INT16: element.u16 = (uint16_t)round_into(value, INT16_MIN, INT16_MAX); break;
    case TENON_TYPE_UINT64: element.i64 = round_into(value, 0, INT32_MAX); break;
    case TENON_TYPE_UINT32: element.i32 = round_into(value, 0, INT32_MAX); break;
    case TENON_TYPE_UINT16: element.u16 = (uint16_t)round_into(value, 0, UINT16_MAX); break;
    case TENON_TYPE_INT8: element.u8 = (uint8_t)round_into(value, INT8_MIN, INT8_MAX); break;
    case TENON_TYPE_BOOL: element.u8 = value > 0; break;
    default: element.u8 = (uint8_t)round_into(value, 0, UINT8_MAX);
    }
    memcpy((char *)data + index * tenon_type_bytes(type), &element, tenon_type_bytes(type));
}

/* Quantises, if the tensor is quantised. */
static inline void store_real(const tenon_tensor *tensor, void *data, size_t index, double value)
{
    if (tensor->quant.count) {
        size_t channel = tenon_quant_channel(tensor, index);
        value = value / tensor->quant.scales[channel] + tensor->quant.zero_points[channel];
    }
    store_number(data, tensor->type, index, value);
}

/* False unless the type has this very number. */
static inline bool store_if_whole_fits(void *data, tenon_type type, size_t index, int64_t value)
{
    if (type == TENON_TYPE_INT64 || type == TENON_TYPE_UINT64) {
        memcpy((char *)data + index * sizeof value, &value, sizeof value);
        return type == TENON_TYPE_INT64 || value >= 0;
    }
    if (type == TENON_TYPE_UINT32)
        memcpy((char *)data + index * sizeof(uint32_t), &(uint32_t){(uint32_t)value}, sizeof(uint32_t));
    else
        store_number(data, type, index, (double)value);
    double stored = tenon_load_double(data, type, index);
    return fabs(stored) < 0x1p63 && (int64_t)stored == value;
}

/* A float may round it, but not overflow. */
static inline bool store_if_real_fits(void *data, tenon_type type, size_t index, double value)
{
    if (!tenon_type_is_any_float(type))
        return value == trunc(value) && fabs(value) < 0x1p63 &&
               store_if_whole_fits(data, type, index, (int64_t)value);
    store_number(data, type, index, value);
    return !isfinite(value) || isfinite(tenon_load_double(data, type, index));
}

#endif
