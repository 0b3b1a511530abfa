/* Depthwise convolution and pooling, a line at a time. */
#include "gemm.h"

/* 8-bit products are summed in float, which is exact below 2^24: 256 * 255 * 255 is just under that. */
enum { MAX_TAPS = 256 };
enum { READS_PER_POLL = 1 << 22 }; /* estimate: elements read between checks for cancellation */

struct window {
    tenon_window window;
    size_t channels;
    struct cpu_encoding input;
    struct cpu_post_ops post_ops;
    const float *weights; /* NULL for a pool */
    size_t weight_stride;
    bool is_max;
    size_t divisor;
    size_t outputs_per_poll; /* outputs between two checks for cancellation */
};

/* A dilated line with stride 1 splits into `dilation` interleaved lines without dilation, which the fast
 * kernels can take. */
static void convolve_line(const struct cpu_kernels *kernels, const struct window *data,
                          const struct cpu_window_line *line, const float *weights)
{
    size_t dilation = line->dilation;
    if (dilation == 1 || line->stride > 1) {
        kernels->depthwise(line, weights, data->weight_stride, &data->post_ops.epilogue);
        return;
    }
    for (size_t phase = 0; phase < dilation && phase < line->output_width; phase++) {
        ptrdiff_t first = line->first_x + (ptrdiff_t)phase, period = (ptrdiff_t)dilation;
        size_t start = (size_t)((first % period + period) % period);
        struct cpu_window_line part = *line;
        part.dilation = 1;
        part.first_x = (first - (ptrdiff_t)start) / period;
        part.input_offset = start * line->input_pixel_stride;
        part.input_width = start < line->input_width ? cpu_divide_up(line->input_width - start, dilation) : 0;
        part.input_pixel_stride *= dilation;
        part.output += phase * line->output_pixel_stride;
        part.output_width = cpu_divide_up(line->output_width - phase, dilation);
        part.output_pixel_stride *= dilation;
        kernels->depthwise(&part, weights, data->weight_stride, &data->post_ops.epilogue);
    }
}

static void compute_line(const struct cpu_kernels *kernels, const struct window *data,
                         const struct cpu_window_line *line, size_t first_tap)
{
    if (data->weights)
        convolve_line(kernels, data, line,
                      data->weights + first_tap * line->kernel_width * data->weight_stride);
    else if (data->is_max)
        kernels->max_pool(line, &data->post_ops.epilogue.output);
    else
        kernels->average_pool(line, data->divisor, &data->post_ops.epilogue.output);
    cpu_apply_activation(kernels, &data->post_ops.activation, line->output, line->output_width,
                         line->output_pixel_stride, 0, data->channels);
}

static void compute(const struct cpu_step *step, const struct cpu_band *band)
{
    const struct window *data = step->data;
    const struct cpu_kernels *kernels = step->plugin->isa->kernels;
    const struct cpu_layer *layer = &step->layer;
    const tenon_window_axis *x = &data->window.x;
    const char **inputs = (const char **)band->scratch;
    size_t pixel = data->channels * cpu_storage_size(data->input.storage);
    struct cpu_window_line line = {.inputs = inputs,
                                   .input_pixel_stride = pixel,
                                   .input_width = (size_t)x->input,
                                   .kernel_width = (size_t)x->kernel,
                                   .stride = (size_t)x->stride,
                                   .dilation = (size_t)x->dilation,
                                   .output_pixel_stride = pixel,
                                   .channels = data->channels,
                                   .encoding = &data->input};
    for (size_t row = band->first; row < band->end; row++) {
        const tap_range inside = taps_of(&data->window.y, (int32_t)row, data->window.y.input);
        line.lines = (size_t)(inside.end - inside.first);
        size_t first_tap = line.lines ? (size_t)inside.first : 0;
        for (int64_t tap = inside.first; tap < inside.end; tap++)
            inputs[tap - inside.first] =
                cpu_band_line(layer, band, (size_t)(inside.origin + tap * inside.dilation));
        char *output = band->output + (row - band->first) * layer->output_line_bytes;
        for (size_t done = 0; done < (size_t)x->output; done += line.output_width) {
            if (cpu_must_stop(band->stop))
                return;
            line.first_x = (ptrdiff_t)(done * line.stride) - x->before;
            line.output = output + done * pixel;
            line.output_width = cpu_min(data->outputs_per_poll, (size_t)x->output - done);
            compute_line(kernels, data, &line, first_tap);
        }
    }
}

static void add_window(struct cpu_builder *builder, const struct window *data, size_t images,
                       struct cpu_value *input, struct cpu_value *output)
{
    const tenon_window_axis *x = &data->window.x, *y = &data->window.y;
    size_t size = cpu_storage_size(data->input.storage);
    struct cpu_step *step = cpu_add_layer(
        builder,
        &(struct cpu_layer_spec){.compute = compute,
                                 .input = input,
                                 .output = output,
                                 .from = {images, (size_t)y->input, (size_t)x->input * data->channels, size},
                                 .to = {images, (size_t)y->output, (size_t)x->output * data->channels, size},
                                 .data = data,
                                 .data_bytes = sizeof *data,
                                 .work = 1.5 * y->kernel * x->kernel + 4});
    if (!step)
        return;
    cpu_set_window(&step->layer, y);
    size_t lines = cpu_min((size_t)y->kernel, (size_t)y->input);
    size_t reads = cpu_size_product(lines * data->channels, (size_t)x->kernel);
    ((struct window *)step->data)->outputs_per_poll =
        cpu_round_up(cpu_divide_up(READS_PER_POLL, cpu_max(reads, 1)), 8);
    step->scratch_bytes = lines * sizeof(char *);
}

/* Packs weights as floats, [tap][channel]: real values, or for 8-bit arithmetic stored ones less their
 * zero point, which some kernels take as int16. */
static const float *pack_taps(struct cpu_builder *builder, const struct cpu_product *product, size_t taps,
                              size_t stride)
{
    const tenon_tensor *weights = product->weights;
    bool taps_first = product->group->node->op == TENON_OP_DEPTHWISE_CONV;
    size_t channels = product->channels, tap_stride = taps_first ? channels : 1,
           channel_stride = taps_first ? 1 : taps;
    struct cpu_weight_key key = {weights->constant_id, CPU_LAYOUT_TAPS, {product->in_bytes, taps_first}};
    bool fresh;
    float *packed = cpu_weights(builder, &key, cpu_size_product(taps, stride * sizeof(float)), &fresh);
    for (size_t tap = 0; fresh && tap < taps; tap++) {
        float *line = packed + tap * stride;
        memset(line + channels, 0, (stride - channels) * sizeof(float));
        if (!product->in_bytes)
            cpu_read_reals(weights, tap * tap_stride, channel_stride, channels, line);
        else if (builder->kernels->has_word_taps)
            memset(line, 0, channels * sizeof(float));
        for (size_t i = 0; product->in_bytes && i < channels; i++) {
            int16_t weight = (int16_t)(tenon_constant_int(weights, tap * tap_stride + i * channel_stride) -
                                       zero_at(weights, i));
            if (builder->kernels->has_word_taps)
                memcpy((char *)line + i * sizeof weight, &weight, sizeof weight);
            else
                line[i] = weight;
        }
    }
    return packed;
}

bool cpu_is_depthwise(const tenon_node *node)
{
    const tenon_shape *input = &node->inputs[0]->shape, *weights = &node->inputs[1]->shape;
    if (weights->rank != 4)
        return false;
    if (node->op == TENON_OP_DEPTHWISE_CONV)
        return input->rank != 4 || input->dims[3] < 0 || input->dims[3] == weights->dims[3];
    return weights->dims[3] == 1 && weights->dims[0] == tenon_attr_int(node, TENON_ATTR_GROUPS);
}

/* Gives a struct window that lacks the geometry. */
const void *cpu_prepare_depthwise(struct cpu_builder *builder, const struct cpu_fusion_group *group)
{
    struct cpu_product product;
    if (!cpu_is_depthwise(group->node) || group->residual ||
        !cpu_product_of(builder, group, weights_channel_axis(group->node->op), &product))
        return NULL;
    size_t channels = product.channels;
    /* The kernel has one type for input and output, so 8 bits in and float out runs in float. */
    product.in_bytes &= is_byte_type(group->output->type);
    size_t taps = tenon_elements(product.weights) / channels;
    if (product.in_bytes && taps > MAX_TAPS)
        return NULL;
    struct window data = {.channels = channels,
                          .post_ops = cpu_post_ops_of(builder, &product),
                          .weight_stride = cpu_position_stride(channels)};
    data.weights = pack_taps(builder, &product, taps, data.weight_stride);
    if (product.in_bytes) {
        float *bias = cpu_channel_array(builder, channels);
        for (size_t i = 0; bias && !builder->plugin->exact && i < channels; i++)
            bias[i] = (float)data.post_ops.integer_bias[i];
        data.post_ops.epilogue.bias = bias;
        data.input = cpu_encoding_of(product.input);
    }
    cpu_keep_product_input(builder, &product);
    return cpu_duplicate(builder, &data, sizeof data);
}

/* A copy in which each element stands `times` times in a row. */
static struct cpu_value *repeat_elements(struct cpu_builder *builder, struct cpu_value *input, size_t count,
                                         size_t times, size_t element_size)
{
    struct cpu_value *output = cpu_new_value(builder, cpu_size_product(count * element_size, times));
    cpu_add_copy(
        builder, input, output,
        &(struct cpu_copy){2, {count, times}, {1, 0}, {(ptrdiff_t)times, 1}, .element_size = element_size});
    return output;
}

bool cpu_build_depthwise(struct cpu_builder *builder, const struct cpu_fusion_group *group)
{
    const tenon_tensor *x = group->node->inputs[0];
    struct window data = *(const struct window *)group->prepared;
    bool in_bytes = data.input.storage == CPU_BYTE;
    data.window = tenon_window_of(group->node);
    struct cpu_value *input = cpu_product_input(builder, group, in_bytes),
                     *output = cpu_product_output(builder, group, in_bytes);
    /* An input whose channels were not known may turn out to have several outputs for each. */
    if (x->bytes && cpu_channels(x) != data.channels)
        input = repeat_elements(builder, input, tenon_elements(x), data.channels / cpu_channels(x),
                                cpu_storage_size(data.input.storage));
    add_window(builder, &data, (size_t)x->shape.dims[0], input, output);
    cpu_product_done(builder, group, in_bytes, output);
    return true;
}

static bool every_window_has_pixels(const tenon_window_axis *axis)
{
    return axis->dilation == 1 && axis->before < axis->kernel &&
           (int64_t)(axis->output - 1) * axis->stride - axis->before < axis->input;
}

static bool overhangs(const tenon_window_axis *axis)
{
    return (int64_t)(axis->output - 1) * axis->stride + axis->kernel >
           axis->before + axis->input + axis->after;
}

bool cpu_build_pool(struct cpu_builder *builder, const struct cpu_fusion_group *group)
{
    const tenon_node *node = group->node;
    const tenon_tensor *input = node->inputs[0], *output = group->output;
    if (!cpu_has_encoding(input) || !cpu_has_encoding(output) || input->type != output->type)
        return false;
    struct window data = {.window = tenon_window_of(node),
                          .channels = cpu_channels(input),
                          .input = cpu_encoding_of(input),
                          .post_ops = {.epilogue = {.output = cpu_result_encoding(output, node)}},
                          .is_max = node->op == TENON_OP_MAX_POOL};
    bool is_exact = input->type == TENON_TYPE_FLOAT32 ||
                    (data.is_max && tenon_quant_equal(&input->quant, &output->quant));
    if ((builder->plugin->exact && !is_exact) || !every_window_has_pixels(&data.window.y) ||
        !every_window_has_pixels(&data.window.x))
        return false;
    if (tenon_attr_int(node, TENON_ATTR_INCLUDE_PADS)) {
        if (overhangs(&data.window.y) || overhangs(&data.window.x))
            return false;
        data.divisor = (size_t)data.window.y.kernel * (size_t)data.window.x.kernel;
    }
    add_window(builder, &data, (size_t)input->shape.dims[0], cpu_value_of(builder, input),
               cpu_value_of(builder, output));
    return true;
}
