/* Nearest and linear resizing of two neighbouring axes. */
#include "ops.h"

struct resize {
    struct cpu_encoding encoding;
    const struct cpu_blend *columns;
    size_t width, channels; /* the output's */
};

static void compute_nearest(const struct cpu_step *step, const struct cpu_band *band)
{
    const struct resize *resize = step->data;
    const struct cpu_layer *layer = &step->layer;
    size_t line_bytes = layer->output_line_bytes, pixel = line_bytes / resize->width;
    char *output = band->output;
    for (size_t y = band->first; y < band->end; y++, output += line_bytes) {
        if (y > band->first && layer->blends[y].low == layer->blends[y - 1].low) {
            memcpy(output, output - line_bytes, line_bytes);
            continue;
        }
        const char *input = cpu_band_line(layer, band, layer->blends[y].low);
        for (size_t x = 0; x < resize->width; x++)
            memcpy(output + x * pixel, input + resize->columns[x].low * pixel, pixel);
    }
}

static void compute_linear(const struct cpu_step *step, const struct cpu_band *band)
{
    const struct resize *resize = step->data;
    const struct cpu_kernels *kernels = step->plugin->isa->kernels;
    const struct cpu_layer *layer = &step->layer;
    size_t count = layer->input_line_bytes / cpu_storage_size(resize->encoding.storage);
    for (size_t y = band->first; y < band->end; y++) {
        const struct cpu_blend *blend = &layer->blends[y];
        const char *low = cpu_band_line(layer, band, blend->low);
        /* A weight of 0 would make a NaN of an infinity. */
        if (blend->low == blend->high)
            kernels->dequantise(&resize->encoding, low, cpu_floats_out(band->scratch), count);
        else
            kernels->blend_lines(&resize->encoding, low, cpu_band_line(layer, band, blend->high),
                                 blend->weight, cpu_floats_out(band->scratch), count);
        kernels->blend_pixels(cpu_floats_in(band->scratch), resize->columns, resize->width, resize->channels,
                              &resize->encoding, band->output + (y - band->first) * layer->output_line_bytes);
    }
}

static const struct cpu_blend *blends_of(struct cpu_builder *builder, const tenon_resize_axis *axis,
                                         bool linear)
{
    const tenon_node *node = builder->node;
    struct cpu_blend *blends = cpu_alloc(builder, (size_t)axis->output, sizeof *blends);
    uint32_t last = (uint32_t)axis->input - 1;
    tenon_origin origin = tenon_attr_int(node, TENON_ATTR_ORIGIN);
    bool in_1024ths = linear && cpu_encoding_of(node->inputs[0]).sign_bit && quantized_kernel_for(node);
    for (int32_t i = 0; blends && i < axis->output; i++) {
        if (!is_resized(axis)) {
            blends[i] = (struct cpu_blend){(uint32_t)i, (uint32_t)i, 0};
            continue;
        }
        float position = in_1024ths ? (float)position_in_1024ths(axis->input, axis->output, origin, i) / 1024
                                    : tenon_resize_position(axis, origin, i);
        if (!linear)
            position = tenon_round(position, tenon_attr_int(node, TENON_ATTR_ROUNDING));
        position = fminf(fmaxf(position, 0), (float)last);
        uint32_t low = (uint32_t)cpu_min((size_t)position, last);
        float weight = position - (float)low;
        blends[i] = (struct cpu_blend){low, weight > 0 && low < last ? low + 1 : low, weight};
    }
    return blends;
}

/* The first of two neighbouring axes that are the only ones resized, or -1. */
static int32_t first_axis(const tenon_resize_axis *axes, int32_t rank)
{
    uint32_t resized = 0;
    for (int32_t i = 0; i < rank; i++)
        resized |= (uint32_t)is_resized(&axes[i]) << i;
    if (rank == 4 && !(resized & ~6U))
        return 1;
    for (int32_t i = 0; i + 1 < rank; i++)
        if (!(resized & ~(3U << i)))
            return i;
    return -1;
}

bool cpu_build_resize(struct cpu_builder *builder, const struct cpu_fusion_group *group)
{
    const tenon_node *node = group->node;
    const tenon_tensor *input = node->inputs[0], *output = group->output;
    int32_t filter = tenon_attr_int(node, TENON_ATTR_FILTER), rank = input->shape.rank;
    tenon_resize_axis axes[TENON_MAX_RANK] = {0};
    tenon_resize_of(node, axes);
    int32_t first = first_axis(axes, rank);
    if (first < 0 || filter == TENON_FILTER_CUBIC || !cpu_has_encoding(input) ||
        !cpu_can_be_float(builder, input) || !same_encoding(input, output))
        return false;
    bool linear = filter == TENON_FILTER_LINEAR;
    const tenon_resize_axis *y = &axes[first], *x = &axes[first + 1];
    size_t images = tenon_shape_product(&input->shape, 0, first), size = tenon_type_bytes(input->type);
    struct resize resize = {cpu_encoding_of(input), blends_of(builder, x, linear), (size_t)x->output,
                            tenon_shape_product(&input->shape, first + 2, rank)};
    struct cpu_step *step = cpu_add_layer(
        builder,
        &(struct cpu_layer_spec){.compute = linear ? compute_linear : compute_nearest,
                                 .input = cpu_value_of(builder, input),
                                 .output = cpu_value_of(builder, output),
                                 .from = {images, (size_t)y->input, (size_t)x->input * resize.channels, size},
                                 .to = {images, (size_t)y->output, resize.width * resize.channels, size},
                                 .data = &resize,
                                 .data_bytes = sizeof resize,
                                 .work = linear ? 8 : 3});
    if (!step)
        return true;
    step->layer.blends = blends_of(builder, y, linear);
    step->scratch_bytes = linear ? cpu_size_product((size_t)x->input * resize.channels, sizeof(float)) : 0;
    return true;
}
