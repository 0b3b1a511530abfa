/* The GEMM driver: the layer that runs convolutions and fully connected nodes as a matrix product, with
 * one row for each output pixel and one column for each output channel.
 *
 * There is no im2col. The band's input lines are staged: copied once into scratch, with their padding, and
 * in the form that the multiplier takes. An indirection buffer then holds one pointer for each output
 * pixel, to the corner of its window. The window is a few contiguous segments at fixed offsets from that
 * pointer:
 *
 *   staged lines    0 0 0 0 0 0 0
 *                   0 . a a a . 0     rows[pixel] + offsets[0]
 *                   0 . b b b . 0     rows[pixel] + offsets[1]
 *                   0 . c c c . 0     rows[pixel] + offsets[2]
 *
 * A float 1x1 convolution needs no copy and points into its input. The arithmetic is float, 8-bit, or
 * dynamic: float rows quantised to 8 bits as they come, for int8 weights. kernels/gemm_tiles.h does the
 * multiplying. */
#include "gemm.h"

enum {
    MIN_BAND_PIXELS = 48,         /* estimate: enough rows to pay for reading the weights */
    MAX_STAGING_BYTES = 64 << 20, /* an arbitrary bound on the scratch */
    MAX_STAGED_PER_MAC = 32,      /* estimate: copying more values per multiply-add loses to the reference */
    STAGING_CACHE_FRACTION = 4,   /* estimate: staged lines may fill a quarter of the cache */
    /* An estimate, for inputs and outputs alike, which affects results: with fewer channels, dynamic
     * quantisation costs more than it saves. */
    MIN_CHANNELS_TO_QUANTISE = 64,
    MAX_CHANNELS_TO_QUANTISE = 1 << 16, /* so that the sums fit 32 bits */
};

struct conv {
    tenon_window window;
    size_t channels, groups, columns; /* the input's channels, and the output's in a group */
    size_t segments, length;
    const size_t *offsets;
    struct cpu_packed weights;
    struct cpu_post_ops post_ops;
    size_t block_rows;
    size_t residual_channels;
    bool dense_output;

    const struct cpu_dot_kernels *dot; /* NULL for float arithmetic */
    bool quantises_input;              /* dynamic quantisation, with a scale for each pixel */
    size_t operand_size;
    uint8_t xor_mask;            /* converts between int8 and uint8 while staging */
    const int32_t *centred_sums; /* for each column, the sum of (weight - its zero point) */

    /* False for a 1x1 window without padding, unless it is 8-bit and strided. */
    bool stages_lines;
    size_t staged_line_bytes;
    const char *padding; /* a staged line of real zeros */
    size_t staged_bytes;
};

/* How many input positions, padding included, so many consecutive outputs span. */
static size_t input_extent(const tenon_window_axis *axis, size_t outputs)
{
    return (outputs - 1) * (size_t)axis->stride + (size_t)(axis->kernel - 1) * (size_t)axis->dilation + 1;
}

static void stage(const struct conv *conv, char *to, const char *from, size_t count)
{
    if (conv->dot)
        conv->dot->stage(to, (const uint8_t *)from, count, conv->xor_mask);
    else
        memcpy(to, from, count * sizeof(float));
}

static void stage_lines(const struct cpu_step *step, const struct cpu_band *band)
{
    const struct conv *conv = step->data;
    const struct cpu_layer *layer = &step->layer;
    const tenon_window_axis *x = &conv->window.x;
    size_t pixel = conv->channels * conv->operand_size, width = conv->staged_line_bytes / pixel;
    size_t left = cpu_min(x->before > 0 ? (size_t)x->before : 0, width);
    size_t skipped = cpu_min(x->before < 0 ? (size_t)-x->before : 0, (size_t)x->input);
    size_t copied = cpu_min((size_t)x->input - skipped, width - left);
    size_t input_pixel = conv->channels * (conv->dot ? 1 : sizeof(float));
    size_t lines = input_extent(&conv->window.y, band->end - band->first);
    for (size_t i = 0; i < lines; i++) {
        char *to = band->scratch + i * conv->staged_line_bytes;
        size_t line = band->first * layer->stride + i - (size_t)layer->before;
        if (layer->window_lines < layer->stride && i % layer->stride >= layer->window_lines)
            continue;
        if (line >= layer->input_lines) {
            memcpy(to, conv->padding, conv->staged_line_bytes);
            continue;
        }
        memcpy(to, conv->padding, left * pixel);
        stage(conv, to + left * pixel, cpu_band_line(layer, band, line) + skipped * input_pixel,
              copied * conv->channels);
        memcpy(to + (left + copied) * pixel, conv->padding, (width - left - copied) * pixel);
    }
}

/* Points `rows` at the windows of `count` pixels, from pixel `first` of the band. An 8-bit 1x1 convolution
 * is staged here, one block of rows at a time. */
static void fill_indirection_buffer(const struct cpu_step *step, const struct cpu_band *band, size_t first,
                                    size_t count, const char **rows)
{
    const struct conv *conv = step->data;
    size_t width = (size_t)conv->window.x.output, stride = step->layer.stride;
    size_t advance = conv->channels * conv->operand_size * (size_t)conv->window.x.stride;
    if (!conv->stages_lines && stride == 1 && conv->window.x.stride == 1) {
        const char *row = cpu_band_input(step, band) + first * (conv->dot ? conv->channels : advance);
        if (conv->dot) {
            stage(conv, band->scratch, row, count * conv->channels);
            row = band->scratch;
        }
        for (size_t i = 0; i < count; i++)
            rows[i] = row + i * advance;
        return;
    }
    for (size_t y = first / width, x = first % width; count; y++, x = 0) {
        const char *line = conv->stages_lines ? band->scratch + y * stride * conv->staged_line_bytes
                                              : cpu_band_line(&step->layer, band, (band->first + y) * stride);
        size_t run = cpu_min(count, width - x);
        for (size_t i = 0; i < run; i++)
            rows[i] = line + (x + i) * advance;
        rows += run;
        count -= run;
    }
}

static void multiply_group(const struct conv *conv, struct cpu_gemm *gemm, const struct cpu_kernels *kernels)
{
    if (!conv->dot) {
        kernels->gemm(gemm);
        return;
    }
    int32_t sums[CPU_MAX_ROWS];
    if (gemm->epilogue->weight_zero_points)
        conv->dot->sum_rows(gemm, conv->length, sums);
    gemm->row_sums = sums;
    conv->dot->gemm(gemm);
    gemm->row_sums = NULL;
}

static float packed_weight(const struct conv *conv, size_t column, size_t index)
{
    size_t depth = conv->dot->dot_depth, first = column / conv->dot->panel_width * conv->dot->panel_width;
    size_t width = cpu_min(conv->dot->panel_width, cpu_round_up(conv->columns - first, conv->dot->lanes));
    size_t at =
        first * conv->weights.depth + (index / depth * width + column - first) * depth + index % depth;
    return (float)(int8_t)conv->weights.data[at] * conv->post_ops.epilogue.scales[column];
}

/* A row with an infinity or a NaN cannot be quantised. Those values alone decide its results, so the
 * finite ones are left out of the sums. */
static void multiply_non_finite(const struct conv *conv, const struct cpu_gemm *gemm, size_t row,
                                const float *input)
{
    const struct cpu_epilogue *epilogue = gemm->epilogue;
    float *output = cpu_floats_out(gemm->output + row * gemm->output_stride);
    for (size_t column = gemm->first_column; column < gemm->end_column; column++) {
        float sum = epilogue->bias[column];
        for (size_t i = 0; i < conv->channels && !isnan(sum); i++)
            if (!isfinite(input[i]))
                sum += input[i] * packed_weight(conv, column, i);
        if (gemm->residual && column < gemm->residual_columns)
            sum += cpu_floats_in(gemm->residual + row * gemm->residual_stride)[column];
        if (epilogue->slopes && sum < 0)
            sum *= epilogue->slopes[column];
        sum = sum < epilogue->output.min ? epilogue->output.min : sum;
        output[column] = sum > epilogue->output.max ? epilogue->output.max : sum;
    }
}

/* Dynamic quantisation. The kernel subtracts row_sums[row] * weight_zero_points[column] from each sum.
 * Here the two arrays swap roles: they hold the rows' zero points and the columns' sums of weights. */
static void multiply_dynamic(const struct conv *conv, struct cpu_gemm gemm, const float *input, char *staged)
{
    const char *rows[CPU_MAX_ROWS];
    float scales[CPU_MAX_ROWS];
    int32_t zero_points[CPU_MAX_ROWS];
    conv->dot->quantise_rows(input, gemm.row_count, conv->channels, staged, scales, zero_points);
    for (size_t i = 0; i < gemm.row_count; i++)
        rows[i] = staged + i * conv->channels * conv->operand_size;
    gemm.rows = rows;
    gemm.row_scales = scales;
    gemm.row_sums = zero_points;
    conv->dot->gemm(&gemm);
    for (size_t i = 0; i < gemm.row_count; i++)
        if (isnan(scales[i]))
            multiply_non_finite(conv, &gemm, i, input + i * conv->channels);
}

#define ADVANCE(pointer, count) ((pointer) = (pointer) ? (pointer) + (count) : NULL)

static void multiply_groups(const struct conv *conv, struct cpu_gemm gemm, const struct cpu_kernels *kernels)
{
    struct cpu_epilogue epilogue = *gemm.epilogue;
    size_t output_bytes = conv->columns * cpu_storage_size(epilogue.output.storage);
    gemm.epilogue = &epilogue;
    for (size_t group = 0; group < conv->groups; group++) {
        multiply_group(conv, &gemm, kernels);
        gemm.offsets += conv->segments;
        gemm.weights = (const char *)gemm.weights + conv->weights.group_bytes;
        gemm.output += output_bytes;
        ADVANCE(gemm.residual, output_bytes);
        ADVANCE(epilogue.bias, conv->columns);
        ADVANCE(epilogue.slopes, conv->columns);
        ADVANCE(epilogue.integer_bias, conv->columns);
        ADVANCE(epilogue.scales, conv->columns);
        ADVANCE(epilogue.mantissas, conv->columns);
        ADVANCE(epilogue.shifts, conv->columns);
        ADVANCE(epilogue.weight_zero_points, conv->columns);
    }
}

/* matmul_integer gets the input's zero point at run time. This folds it into a bias in the scratch. */
static const int32_t *bias_for_zero_point(const struct conv *conv, const struct cpu_band *band)
{
    uint8_t operand = (uint8_t)*band->extras[1] ^ conv->xor_mask;
    uint32_t zero = (uint32_t)(conv->dot->signed_operands ? (int8_t)operand : operand);
    uint32_t *bias = (uint32_t *)(band->scratch + conv->staged_bytes);
    for (size_t i = 0; i < conv->columns + CPU_MAX_LANES; i++)
        bias[i] = 0 - zero * (uint32_t)conv->centred_sums[i];
    return (const int32_t *)bias;
}

static void compute(const struct cpu_step *step, const struct cpu_band *band)
{
    const struct conv *conv = step->data;
    const struct cpu_kernels *kernels = step->plugin->isa->kernels;
    const char *rows[CPU_MAX_ROWS];
    struct cpu_epilogue epilogue = conv->post_ops.epilogue;
    struct cpu_gemm gemm = {.rows = rows,
                            .offsets = conv->offsets,
                            .segments = conv->segments,
                            .depth = conv->weights.depth,
                            .weights = conv->weights.data,
                            .output_stride = step->layer.output_pixel_bytes,
                            .residual_stride = conv->residual_channels * sizeof(float),
                            .residual_columns = cpu_min(conv->residual_channels, conv->columns),
                            .epilogue = &epilogue};
    cpu_select_columns(&gemm, band, conv->columns, conv->weights.panel_width);
    if (band->extras[1])
        epilogue.integer_bias = bias_for_zero_point(conv, band);
    if (conv->stages_lines)
        stage_lines(step, band);
    size_t width = (size_t)conv->window.x.output, pixels = (band->end - band->first) * width;
    size_t first_pixel = (band->image * step->layer.output_lines + band->first) * width;
    size_t block =
        cpu_round_up(cpu_divide_up(pixels, cpu_divide_up(pixels, conv->block_rows)), CPU_ROW_MULTIPLE);
    for (size_t done = 0; done < pixels && !cpu_must_stop(band->stop); done += gemm.row_count) {
        size_t offset = done * step->layer.output_pixel_bytes;
        gemm.row_count = cpu_min(block, pixels - done);
        if (!conv->dense_output) {
            gemm.row_count = cpu_min(gemm.row_count, width - done % width);
            offset =
                done / width * step->layer.output_line_bytes + done % width * step->layer.output_pixel_bytes;
        }
        gemm.output = band->output + offset;
        gemm.residual =
            band->extras[0] ? band->extras[0] + (first_pixel + done) * gemm.residual_stride : NULL;
        if (conv->quantises_input) {
            multiply_dynamic(conv, gemm, cpu_floats_in(cpu_band_input(step, band)) + done * conv->channels,
                             band->scratch);
        } else {
            fill_indirection_buffer(step, band, done, gemm.row_count, rows);
            if (conv->groups == 1)
                multiply_group(conv, &gemm, kernels);
            else
                multiply_groups(conv, gemm, kernels);
        }
        cpu_apply_activation(kernels, &conv->post_ops.activation, gemm.output, gemm.row_count,
                             gemm.output_stride, gemm.first_column,
                             gemm.end_column + (conv->groups - 1) * conv->columns);
    }
}

/* Computes the offsets of the segments. The taps of one kernel row merge into one segment if they are
 * contiguous in both the input and the weights. */
static struct cpu_matrix lay_out_segments(struct cpu_builder *builder, const struct cpu_conv_spec *spec,
                                          struct conv *conv)
{
    const tenon_window *window = &spec->window;
    struct cpu_matrix matrix = spec->matrix;
    size_t taps = (size_t)window->x.kernel;
    if (matrix.groups == 1 && window->x.dilation == 1 && !matrix.starts) {
        matrix.segments /= taps;
        matrix.length *= taps;
        taps = 1;
    }
    size_t *offsets = cpu_alloc(builder, matrix.groups * matrix.segments, sizeof *offsets);
    for (size_t i = 0; offsets && i < matrix.groups * matrix.segments; i++) {
        size_t segment = i % matrix.segments;
        size_t element = segment % taps * (size_t)window->x.dilation * spec->channels +
                         i / matrix.segments * matrix.length;
        offsets[i] = segment / taps * (size_t)window->y.dilation * conv->staged_line_bytes +
                     element * conv->operand_size;
    }
    conv->offsets = offsets;
    conv->segments = matrix.segments;
    conv->length = matrix.length;
    return matrix;
}

static int32_t weight_zero_point(const struct cpu_product *product, size_t column)
{
    const tenon_node *node = product->group->node;
    int32_t zero = 0;
    if (node->op != TENON_OP_MATMUL_INTEGER)
        zero = zero_at(product->weights, column);
    else if (tenon_input(node, 3))
        zero = (int32_t)tenon_constant_int(node->inputs[3], column % tenon_elements(node->inputs[3]));
    return product->weights->type == TENON_TYPE_UINT8 ? zero - 128 : zero;
}

/* The kernel sums x * w, but we need the sum of (x - zx) * (w - zw). The term zx * sum(w - zw) is constant
 * and goes into the bias. The kernel subtracts zw * sum(x) itself, if any zw is not 0. */
static void prepare_bytes(struct cpu_builder *builder, const struct cpu_product *product,
                          const struct cpu_matrix *matrix, struct conv *conv)
{
    struct cpu_encoding input = cpu_encoding_of(product->input);
    int32_t *bias = NULL;
    if (product->group->node->op == TENON_OP_MATMUL_INTEGER) {
        conv->post_ops.epilogue.integer_bias = bias = cpu_channel_array(builder, product->channels);
        input.zero_point = 0;
    } else {
        conv->post_ops = cpu_post_ops_of(builder, product);
        bias = conv->post_ops.integer_bias;
    }
    conv->weights = cpu_pack_bytes(builder, matrix);
    conv->xor_mask = (uint8_t)(input.sign_bit ^ (conv->dot->signed_operands ? 0x80 : 0));
    int32_t zero = input.zero_point + (int32_t)input.sign_bit - (conv->dot->signed_operands ? 128 : 0);
    int32_t *zero_points = cpu_channel_array(builder, product->channels);
    int32_t *centred_sums = cpu_channel_array(builder, product->channels);
    char *padding = cpu_alloc(builder, 1, conv->staged_line_bytes);
    if (!bias || !conv->weights.sums || !zero_points || !centred_sums || !padding)
        return;
    for (size_t i = 0; i < product->channels; i++) {
        zero_points[i] = weight_zero_point(product, i);
        if (zero_points[i])
            conv->post_ops.epilogue.weight_zero_points = zero_points;
        centred_sums[i] = (int32_t)((uint32_t)conv->weights.sums[i] -
                                    (uint32_t)zero_points[i] * (uint32_t)(matrix->segments * matrix->length));
        bias[i] = (int32_t)((uint32_t)bias[i] - (uint32_t)zero * (uint32_t)centred_sums[i]);
    }
    conv->centred_sums = centred_sums;
    uint8_t zeros[256];
    memset(zeros, input.zero_point, sizeof zeros);
    for (size_t i = 0, count = conv->staged_line_bytes / conv->operand_size; i < count; i += sizeof zeros)
        conv->dot->stage(padding + i * conv->operand_size, zeros, cpu_min(sizeof zeros, count - i),
                         conv->xor_mask);
    conv->padding = padding;
}

static void prepare_dynamic(struct cpu_builder *builder, const struct cpu_product *product,
                            const struct cpu_matrix *matrix, struct conv *conv)
{
    conv->post_ops = cpu_post_ops_of(builder, product);
    conv->weights = cpu_pack_bytes(builder, matrix);
    int32_t *sums = cpu_channel_array(builder, product->channels);
    if (sums && conv->weights.sums)
        memcpy(sums, conv->weights.sums, product->channels * sizeof *sums);
    conv->post_ops.epilogue.weight_zero_points = sums;
    conv->post_ops.epilogue.integer_bias = cpu_channel_array(builder, product->channels);
    conv->post_ops.epilogue.scales = cpu_weight_scales(builder, product);
}

static bool is_one_pixel(const tenon_window_axis *axis)
{
    return axis->kernel == 1 && !axis->before &&
           input_extent(axis, (size_t)axis->output) <= (size_t)axis->input &&
           (axis->stride > 1 || axis->output == axis->input);
}

static bool should_quantise_input(const struct cpu_conv_spec *spec)
{
    const tenon_window *window = &spec->window;
    return spec->product.may_quantise_input && is_one_pixel(&window->y) && is_one_pixel(&window->x) &&
           window->y.stride == 1 && window->x.stride == 1 && spec->matrix.groups == 1 &&
           cpu_min(spec->channels, spec->matrix.columns) >= MIN_CHANNELS_TO_QUANTISE &&
           spec->channels <= MAX_CHANNELS_TO_QUANTISE;
}

/* How many values are staged for each output value, in the smallest band. With large strides or dilations
 * most of them are never read. */
static double staged_per_output(const struct cpu_conv_spec *spec)
{
    const tenon_window_axis *x = &spec->window.x, *y = &spec->window.y;
    size_t width = (size_t)x->output,
           lines = cpu_min(cpu_divide_up(MIN_BAND_PIXELS, width), (size_t)y->output);
    double staged_lines = fmin((double)input_extent(y, lines), (double)lines * (double)input_extent(y, 1));
    return staged_lines * (double)input_extent(x, width) * (double)spec->channels /
           ((double)(lines * width) * (double)spec->product.channels);
}

bool cpu_conv_fits(const struct cpu_conv_spec *spec)
{
    size_t line =
        cpu_size_product(input_extent(&spec->window.x, (size_t)spec->window.x.output), spec->channels);
    double products = (double)(spec->matrix.segments * spec->matrix.length);
    return cpu_size_product(line, input_extent(&spec->window.y, 1)) <= MAX_STAGING_BYTES / sizeof(float) &&
           staged_per_output(spec) <= MAX_STAGED_PER_MAC * products;
}

static void size_bands(const struct cpu_builder *builder, struct cpu_step *step, struct conv *conv)
{
    struct cpu_layer *layer = &step->layer;
    size_t cache = builder->plugin->cache_bytes, width = (size_t)conv->window.x.output;
    size_t row_bytes = conv->channels * conv->operand_size;
    conv->block_rows = row_bytes * CPU_MAX_ROWS <= cache / 2 ? CPU_MAX_ROWS : CPU_MAX_ROWS / 2;
    cpu_set_window(layer, &conv->window.y);
    layer->band_lines = cpu_min(cpu_divide_up(MIN_BAND_PIXELS, width), layer->output_lines);
    layer->weight_bytes = conv->groups * conv->weights.group_bytes;
    layer->max_parts = conv->groups > 1 ? 1 : cpu_divide_up(conv->columns, conv->weights.panel_width);
    if (conv->stages_lines) {
        size_t fitting = cache / STAGING_CACHE_FRACTION / conv->staged_line_bytes / layer->stride;
        layer->band_lines =
            cpu_min(layer->band_lines, MAX_STAGING_BYTES / conv->staged_line_bytes / layer->stride + 1);
        layer->max_lines = cpu_min(cpu_max(fitting, layer->band_lines), layer->output_lines);
        conv->staged_bytes = input_extent(&conv->window.y, layer->max_lines) * conv->staged_line_bytes;
    } else if (conv->dot) {
        conv->staged_bytes = cpu_min(conv->block_rows, width * layer->output_lines) * row_bytes;
    }
    conv->staged_bytes = tenon_align(conv->staged_bytes + CPU_STAGE_SLACK);
    step->scratch_bytes =
        conv->staged_bytes + (step->inputs[2] ? (conv->columns + CPU_MAX_LANES) * sizeof(int32_t) : 0);
}

void cpu_add_conv(struct cpu_builder *builder, const struct cpu_conv_spec *spec)
{
    const struct cpu_product *product = &spec->product;
    const tenon_node *node = product->group->node;
    const tenon_window *window = &spec->window;
    struct conv conv = {.window = *window,
                        .channels = spec->channels,
                        .groups = spec->matrix.groups,
                        .columns = spec->matrix.columns,
                        .dense_output = !spec->output_pixel_bytes,
                        .quantises_input = should_quantise_input(spec)};
    conv.dot = product->in_bytes || conv.quantises_input ? builder->plugin->isa->dot : NULL;
    conv.operand_size = conv.dot ? conv.dot->operand_size : sizeof(float);
    conv.stages_lines = !is_one_pixel(&window->y) || !is_one_pixel(&window->x) ||
                        (conv.dot && (window->y.stride > 1 || window->x.stride > 1));
    if (conv.stages_lines)
        conv.staged_line_bytes =
            input_extent(&window->x, (size_t)window->x.output) * conv.channels * conv.operand_size;
    struct cpu_matrix matrix = lay_out_segments(builder, spec, &conv);
    if (product->in_bytes) {
        prepare_bytes(builder, product, &matrix, &conv);
    } else if (conv.quantises_input) {
        prepare_dynamic(builder, product, &matrix, &conv);
    } else {
        conv.post_ops = cpu_post_ops_of(builder, product);
        conv.weights = cpu_pack_floats(builder, &matrix);
        conv.padding = cpu_alloc(builder, 1, conv.staged_line_bytes);
    }
    struct cpu_value *residual = cpu_value_of(builder, product->group->residual);
    conv.residual_channels = product->channels;
    if (residual && conv.groups == 1)
        residual = cpu_skip_channel_pad(product->group->residual, residual, &conv.residual_channels);
    size_t input_size = product->in_bytes ? 1 : sizeof(float);
    size_t output_size = cpu_storage_size(conv.post_ops.epilogue.output.storage);
    double products = (double)(matrix.segments * matrix.length) / (conv.dot ? 2 : 1);
    struct cpu_step *step = cpu_add_layer(
        builder, &(struct cpu_layer_spec){
                     .compute = compute,
                     .input = spec->input,
                     .extras = {residual, node->op == TENON_OP_MATMUL_INTEGER
                                              ? cpu_value_of(builder, tenon_input(node, 2))
                                              : NULL},
                     .output = spec->output,
                     .from = {spec->images, (size_t)window->y.input, (size_t)window->x.input * spec->channels,
                              input_size},
                     .to = {spec->images, (size_t)window->y.output,
                            (size_t)window->x.output * product->channels, output_size},
                     .data = &conv,
                     .data_bytes = sizeof conv,
                     .work = fmax(products + 6, conv.stages_lines ? staged_per_output(spec) : 0)});
    if (!step)
        return;
    if (conv.dense_output) {
        step->layer.output_pixel_bytes = product->channels * output_size;
        step->layer.allows_pixel_stride = cpu_allows_pixel_stride(&conv.post_ops, product->channels);
    } else {
        step->layer.output_pixel_bytes = spec->output_pixel_bytes;
        step->layer.output_line_bytes = spec->output_line_bytes;
        step->layer.output_image_bytes = spec->output_image_bytes;
    }
    size_bands(builder, step, step->data);
}
