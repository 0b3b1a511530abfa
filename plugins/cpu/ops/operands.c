#include "ops.h"

enum { SMALLEST_BAND = 4096 /* bytes that are worth a call */ };

bool cpu_clamps(const tenon_node *node)
{
    return tenon_attr_float(node, TENON_ATTR_MIN) != -INFINITY ||
           tenon_attr_float(node, TENON_ATTR_MAX) != INFINITY;
}

static struct tenon_quant_range range_of(tenon_type type)
{
    switch (type) {
    case TENON_TYPE_INT8: return (struct tenon_quant_range){INT8_MIN, INT8_MAX};
    case TENON_TYPE_UINT8: return (struct tenon_quant_range){0, UINT8_MAX};
    default: return (struct tenon_quant_range){INT16_MIN, INT16_MAX};
    }
}

bool cpu_has_codec(const tenon_tensor *tensor)
{
    if (tensor->type == TENON_TYPE_FLOAT32)
        return true;
    if ((!cpu_is_byte(tensor->type) && tensor->type != TENON_TYPE_INT16) || tensor->quant.count != 1)
        return false;
    struct tenon_quant_range range = range_of(tensor->type);
    int32_t zero_point = tensor->quant.zero_points[0];
    float scale = tensor->quant.scales[0];
    return scale > 1e-18f && scale < 1e18f && zero_point >= range.min && zero_point <= range.max;
}

bool cpu_has_byte_codec(const tenon_tensor *tensor)
{
    return cpu_is_byte(tensor->type) && cpu_has_codec(tensor);
}

struct cpu_codec cpu_codec_of(const tenon_tensor *tensor)
{
    if (tensor->type == TENON_TYPE_FLOAT32)
        return (struct cpu_codec){.storage = CPU_FLOAT, .scale = 1, .min = -INFINITY, .max = INFINITY};
    struct tenon_quant_range range = range_of(tensor->type);
    return (struct cpu_codec){.storage = cpu_is_byte(tensor->type) ? CPU_BYTE : CPU_WORD,
                              .flip = (uint32_t)-range.min,
                              .zero_point = tensor->quant.count ? tensor->quant.zero_points[0] : 0,
                              .scale = tensor->quant.count ? tensor->quant.scales[0] : 1,
                              .min = (float)range.min,
                              .max = (float)range.max};
}

struct cpu_codec cpu_result_codec(const tenon_tensor *tensor, const tenon_node *node)
{
    struct cpu_codec codec = cpu_codec_of(tensor);
    codec.min = tenon_attr_float(node, TENON_ATTR_MIN);
    codec.max = tenon_attr_float(node, TENON_ATTR_MAX);
    if (codec.storage != CPU_FLOAT) {
        struct tenon_quant_range range = tenon_activation_range(codec.min, codec.max, codec.scale,
                                                                codec.zero_point, range_of(tensor->type));
        codec.min = (float)range.min;
        codec.max = (float)range.max;
    }
    return codec;
}

void cpu_read_reals(const tenon_tensor *constant, size_t first, size_t stride, size_t count, float *reals)
{
    const char *data = constant->data;
    bool one_scale =
        constant->quant.count == 1 ||
        (constant->quant.count && constant->quant.axis == 0 &&
         tenon_quant_channel(constant, first) == tenon_quant_channel(constant, first + (count - 1) * stride));
    if (constant->type == TENON_TYPE_FLOAT32 && stride == 1) {
        memcpy(reals, data + first * sizeof(float), count * sizeof(float));
    } else if (constant->type == TENON_TYPE_FLOAT16) {
        for (size_t i = 0; i < count; i++)
            reals[i] = tenon_load_float(data, TENON_TYPE_FLOAT16, first + i * stride);
    } else if (constant->type == TENON_TYPE_INT8 && one_scale) {
        size_t channel = tenon_quant_channel(constant, first);
        float scale = constant->quant.scales[channel], zero = (float)constant->quant.zero_points[channel];
        for (size_t i = 0; i < count; i++)
            reals[i] = scale * ((float)(int8_t)data[first + i * stride] - zero);
    } else {
        for (size_t i = 0; i < count; i++)
            reals[i] = tenon_constant_real(constant, first + i * stride);
    }
}

bool cpu_can_be_float(const struct cpu_builder *builder, const tenon_tensor *tensor)
{
    if (!tensor || tensor->type == TENON_TYPE_FLOAT32)
        return true;
    if (tenon_is_constant(tensor) && tensor->type == TENON_TYPE_FLOAT16)
        return true;
    return !builder->plugin->exact &&
           (tenon_is_constant(tensor) ? tensor->quant.count > 0 : cpu_has_codec(tensor));
}

struct cpu_value *cpu_float_input(struct cpu_builder *builder, const tenon_tensor *tensor)
{
    if (!tensor || tensor->type == TENON_TYPE_FLOAT32)
        return cpu_value_of(builder, tensor);
    struct cpu_value *floats = cpu_float_output(builder, tensor);
    if (!floats)
        return NULL;
    if (!tenon_is_constant(tensor)) {
        cpu_add_decode(builder, tensor, floats);
        return floats;
    }
    struct cpu_weight_key key = {.constant = tensor->constant_id, .layout = CPU_LAYOUT_REALS};
    bool fresh;
    float *reals = cpu_weights(builder, &key, floats->bytes, &fresh);
    if (fresh)
        cpu_read_reals(tensor, 0, 1, tenon_elements(tensor), reals);
    floats->place = CPU_CONSTANT;
    floats->data = reals;
    return floats;
}

struct cpu_value *cpu_float_output(struct cpu_builder *builder, const tenon_tensor *tensor)
{
    if (tensor->type == TENON_TYPE_FLOAT32)
        return cpu_value_of(builder, tensor);
    return cpu_new_value(builder, cpu_product(tenon_elements(tensor), sizeof(float)));
}

void cpu_finish_output(struct cpu_builder *builder, const tenon_tensor *tensor, struct cpu_value *floats)
{
    if (tensor->type != TENON_TYPE_FLOAT32)
        cpu_add_encode(builder, floats, tensor, true);
}

struct cpu_lines cpu_lines_of(const tenon_shape *shape, int32_t whole_axes)
{
    int32_t rank = shape->rank;
    if (rank == 4 && whole_axes <= 2)
        return (struct cpu_lines){(size_t)shape->dims[0], (size_t)shape->dims[1],
                                  tenon_shape_product(shape, 2, 4)};
    int32_t split = rank > whole_axes ? rank - whole_axes : 0;
    return (struct cpu_lines){1, tenon_shape_product(shape, 0, split),
                              tenon_shape_product(shape, split, rank)};
}

struct cpu_step *cpu_add_layer(struct cpu_builder *builder, const struct cpu_layer_spec *spec)
{
    struct cpu_value *inputs[] = {spec->input, spec->sides[0], spec->sides[1]};
    struct cpu_step *step = cpu_add_step(builder, inputs, 3, spec->output, spec->data_bytes);
    if (!step)
        return NULL;
    if (spec->data)
        memcpy(step->data, spec->data, spec->data_bytes);
    size_t line_bytes = spec->to.elements * spec->output_size;
    step->layer = (struct cpu_layer){
        .compute = spec->compute,
        .images = spec->to.images,
        .input_lines = spec->from.lines,
        .output_lines = spec->to.lines,
        .input_line_bytes = spec->from.elements * spec->input_size,
        .output_line_bytes = line_bytes,
        .output_image_bytes = spec->to.lines * line_bytes,
        .stride = 1,
        .reach = 1,
        .band_lines = cpu_min(cpu_divide_up(SMALLEST_BAND, line_bytes), spec->to.lines),
        .most_lines = spec->to.lines,
        .line_multiple = 1,
        .most_parts = 1,
    };
    step->work = spec->work * (double)(spec->to.images * spec->to.lines * spec->to.elements) /
                 (double)builder->kernels->lanes;
    return step;
}

void cpu_set_window(struct cpu_layer *layer, const tenon_window_axis *axis)
{
    layer->stride = (size_t)axis->stride;
    layer->reach = (size_t)(axis->kernel - 1) * (size_t)axis->dilation + 1;
    layer->before = axis->before;
}
