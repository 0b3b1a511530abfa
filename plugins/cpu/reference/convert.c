/* Between storage types and the kernels' number domains, and the operators that do nothing else. */
#include "kernels.h"

enum { CHUNK = 256 };

int64_t plain_truncate(real value)
{
    if (isnan(value))
        return 0;
    return value >= 0x1p63F ? INT64_MAX : value <= -0x1p63F ? INT64_MIN : (int64_t)value;
}

uint64_t plain_truncate_unsigned(real value)
{
    return value >= 0x1p64F ? UINT64_MAX : value > 0 ? (uint64_t)value : 0;
}

void plain_store_integer(void *to, tenon_type type, size_t index, int64_t value)
{
    switch (type) {
    case TENON_TYPE_BOOL: ((uint8_t *)to)[index] = value != 0; break;
    case TENON_TYPE_UINT16:
    case TENON_TYPE_INT16: ((uint16_t *)to)[index] = (uint16_t)value; break;
    case TENON_TYPE_UINT32:
    case TENON_TYPE_INT32: ((uint32_t *)to)[index] = (uint32_t)value; break;
    case TENON_TYPE_UINT64:
    case TENON_TYPE_INT64: ((int64_t *)to)[index] = value; break;
    default: ((uint8_t *)to)[index] = (uint8_t)value;
    }
}

void plain_load_integers(int64_t *to, tenon_type type, const void *from, size_t count)
{
    for (size_t i = 0; i < count; i++)
        to[i] = tenon_load_int(from, type, i);
}

void plain_store_integers(void *to, tenon_type type, const int64_t *from, size_t count)
{
    for (size_t i = 0; i < count; i++)
        plain_store_integer(to, type, i, from[i]);
}

enum { MIN_RUN_FOR_TABLE = 1024 };

/* Elements first..end-1, which share one channel's quantisation. */
static void load_run(real *to, const tenon_tensor *tensor, size_t channel, const void *from, size_t first,
                     size_t end)
{
    tenon_type type = tensor->type;
    if (!tensor->quant.count) {
        for (size_t i = first; i < end; i++)
            to[i] = load_real(from, type, i);
        return;
    }
    double scale = tensor->quant.scales[channel];
    double zero = tensor->quant.zero_points[channel];
    if ((type != TENON_TYPE_INT8 && type != TENON_TYPE_UINT8) || end - first < MIN_RUN_FOR_TABLE) {
        for (size_t i = first; i < end; i++)
            to[i] = (real)(scale * ((double)tenon_load_int(from, type, i) - zero));
        return;
    }
    real table[UINT8_MAX + 1];
    for (int i = 0; i <= UINT8_MAX; i++)
        table[i] = (real)(scale * ((type == TENON_TYPE_INT8 ? (int8_t)i : i) - zero));
    for (size_t i = first; i < end; i++)
        to[i] = table[((const uint8_t *)from)[i]];
}

static int64_t saturate(int64_t value, tenon_type type)
{
    if (type == TENON_TYPE_INT64 || type == TENON_TYPE_BOOL)
        return value;
    return tenon_clamp(value, type_range(type).min, type_range(type).max);
}

static void store_floats(void *to, tenon_type type, const real *from, size_t first, size_t end)
{
    for (size_t i = first; i < end; i++) {
        if (type == TENON_TYPE_FLOAT16)
            ((uint16_t *)to)[i] = real_to_half(from[i]);
        else if (type == TENON_TYPE_FLOAT32)
            ((float *)to)[i] = (float)from[i];
        else
            ((double *)to)[i] = from[i];
    }
}

static void store_run(void *to, const tenon_tensor *tensor, size_t channel, const real *from, size_t first,
                      size_t end, tenon_rounding rounding)
{
    tenon_type type = tensor->type;
    if (tenon_type_is_any_float(type)) {
        store_floats(to, type, from, first, end);
        return;
    }
    float scale = tensor->quant.count ? tensor->quant.scales[channel] : 1;
    int64_t zero = tensor->quant.count ? tensor->quant.zero_points[channel] : 0;
    for (size_t i = first; i < end; i++) {
        /* The clamp leaves room to add the zero point. */
        real units = plain_clamp(tenon_round((float)from[i] / scale, rounding), -0x1p62F, 0x1p62F);
        plain_store_integer(to, type, i, saturate(plain_truncate(units) + zero, type));
    }
}

static axis_split channels_of(const tenon_tensor *tensor)
{
    if (tensor->quant.count > 1)
        return split_at(&tensor->shape, tensor->quant.axis);
    return (axis_split){1, 1, tenon_elements(tensor)};
}

void plain_load_reals(real *to, const tenon_tensor *tensor, const void *from)
{
    axis_split split = channels_of(tensor);
    for (size_t outer = 0, at = 0; outer < split.outer; outer++)
        for (size_t channel = 0; channel < split.length; channel++, at += split.inner)
            load_run(to, tensor, channel, from, at, at + split.inner);
}

void plain_store_reals(void *to, const tenon_tensor *tensor, const real *from, tenon_rounding rounding)
{
    axis_split split = channels_of(tensor);
    for (size_t outer = 0, at = 0; outer < split.outer; outer++)
        for (size_t channel = 0; channel < split.length; channel++, at += split.inner)
            store_run(to, tensor, channel, from, at, at + split.inner, rounding);
}

void plain_requantise(void *to, const tenon_tensor *target, const void *from, const tenon_tensor *source,
                      size_t count)
{
    real reals[CHUNK];
    for (size_t at = 0; at < count; at += CHUNK) {
        size_t length = count - at < CHUNK ? count - at : CHUNK;
        load_run(reals, source, 0, (const char *)from + at * tenon_type_bytes(source->type), 0, length);
        store_run((char *)to + at * tenon_type_bytes(target->type), target, 0, reals, 0, length,
                  TENON_ROUNDING_HALF_EVEN);
    }
}

/* The model formats leave an out-of-range cast undefined. Like their runtimes, saturate to a signed type of
 * 32 or 64 bits, then wrap. */
static int64_t cast_to_integer(real value, tenon_type type)
{
    if (type == TENON_TYPE_BOOL)
        return value != 0;
    if (type == TENON_TYPE_UINT64 && value > 0)
        return (int64_t)plain_truncate_unsigned(value);
    bool exceeds_int32 = type == TENON_TYPE_UINT32 || tenon_type_bytes(type) == sizeof(int64_t);
    return exceeds_int32 ? plain_truncate(value) : saturate(plain_truncate(value), TENON_TYPE_INT32);
}

tenon_status plain_cast(const plain_job *job)
{
    tenon_type from = job->node->inputs[0]->type;
    tenon_type to = job->node->outputs[0]->type;
    size_t count = tenon_elements(job->node->outputs[0]);
    const void *x = job->inputs[0];
    void *y = job->outputs[0];

    if (from == to)
        return plain_copy(job);
    if (to == REAL_TYPE) {
        for (size_t i = 0; i < count; i++)
            ((real *)y)[i] = load_real(x, from, i);
    } else if (to == TENON_TYPE_FLOAT32) {
        for (size_t i = 0; i < count; i++)
            ((float *)y)[i] = tenon_load_float(x, from, i);
    } else if (to == TENON_TYPE_FLOAT16) {
        for (size_t i = 0; i < count; i++)
            ((uint16_t *)y)[i] = real_to_half(load_real(x, from, i));
    } else if (tenon_type_is_any_float(from)) {
        for (size_t i = 0; i < count; i++)
            plain_store_integer(y, to, i, cast_to_integer(load_real(x, from, i), to));
    } else {
        for (size_t i = 0; i < count; i++)
            plain_store_integer(y, to, i, tenon_load_int(x, from, i));
    }
    return TENON_OK;
}

tenon_status plain_quantize(const plain_job *job)
{
    tenon_rounding rounding = (tenon_rounding)tenon_attr_int(job->node, TENON_ATTR_ROUNDING);
    plain_store_reals(job->outputs[0], job->node->outputs[0], job->inputs[0], rounding);
    return TENON_OK;
}

tenon_status plain_dequantize(const plain_job *job)
{
    plain_load_reals(job->outputs[0], job->node->inputs[0], job->inputs[0]);
    return TENON_OK;
}

tenon_status plain_dynamic_quantize(const plain_job *job)
{
    const real *x = job->inputs[0];
    tenon_tensor y = *job->node->outputs[0];
    real min = 0;
    real max = 0;
    for (size_t i = 0, count = tenon_elements(&y); i < count; i++) {
        min = x[i] < min ? x[i] : min;
        max = x[i] > max ? x[i] : max;
    }
    float scale = max > min ? (float)(max - min) / UINT8_MAX : 1;
    int32_t zero = (int32_t)saturate(plain_truncate(nearbyint(-min / scale)), TENON_TYPE_UINT8);

    y.quant = (tenon_quant){1, 0, &scale, &zero};
    plain_store_reals(job->outputs[0], &y, x, TENON_ROUNDING_HALF_EVEN);
    *(float *)job->outputs[1] = scale;
    *(uint8_t *)job->outputs[2] = (uint8_t)zero;
    return TENON_OK;
}
