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
#include <float.h>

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
    MIN_SPARSE_CHANNELS = 48,           /* estimate: with fewer, finding the zeros costs what it saves */
    MAX_SPARSE_DEPTH = 1 << 14,         /* an arbitrary bound on the scratch */
};

enum { STAGED_ZEROS = 256 }; /* operands in an 8-bit filter's `zeros` */

struct conv {
    const struct cpu_filter *filter;
    tenon_window window;
    const size_t *offsets;
    size_t block_rows;
    size_t residual_channels;
    size_t factor_count; /* of a scaled matmul_integer, whose first extra input they are; else 0 */
    bool dense_output;

    /* False for a 1x1 window without padding, unless it is 8-bit and strided. */
    bool stages_lines;
    size_t staged_line_bytes;
    size_t staged_bytes;
};

/* How many input positions, padding included, so many consecutive outputs span. */
static size_t input_extent(const tenon_window_axis *axis, size_t outputs)
{
    return (outputs - 1) * (size_t)axis->stride + (size_t)(axis->kernel - 1) * (size_t)axis->dilation + 1;
}

static void stage(const struct cpu_filter *filter, char *to, const char *from, size_t count)
{
    if (filter->dot)
        filter->dot->stage(to, (const uint8_t *)from, count, filter->xor_mask);
    else
        memcpy(to, from, count * sizeof(float));
}

static void stage_zeros(const struct cpu_filter *filter, char *to, size_t bytes)
{
    if (!filter->in_bytes) {
        memset(to, 0, bytes);
        return;
    }
    for (size_t done = 0, run = STAGED_ZEROS * filter->operand_size; done < bytes; done += run)
        memcpy(to + done, filter->zeros, cpu_min(run, bytes - done));
}

static void stage_lines(const struct cpu_step *step, const struct cpu_band *band)
{
    const struct conv *conv = step->data;
    const struct cpu_filter *filter = conv->filter;
    const struct cpu_layer *layer = &step->layer;
    const tenon_window_axis *x = &conv->window.x;
    size_t pixel = filter->channels * filter->operand_size, width = conv->staged_line_bytes / pixel;
    size_t left = cpu_min(x->before > 0 ? (size_t)x->before : 0, width);
    size_t skipped = cpu_min(x->before < 0 ? (size_t)-x->before : 0, (size_t)x->input);
    size_t copied = cpu_min((size_t)x->input - skipped, width - left);
    size_t input_pixel = filter->channels * (filter->dot ? 1 : sizeof(float));
    size_t lines = input_extent(&conv->window.y, band->end - band->first);
    /* Lines that need no padding are staged several at a time. */
    bool in_runs = copied == width && copied == (size_t)x->input && layer->window_lines >= layer->stride;
    for (size_t i = 0; i < lines; i++) {
        char *to = band->scratch + i * conv->staged_line_bytes;
        size_t line = band->first * layer->stride + i - (size_t)layer->before;
        if (layer->window_lines < layer->stride && i % layer->stride >= layer->window_lines)
            continue;
        if (in_runs && line < layer->input_lines) {
            size_t run =
                cpu_min(cpu_min(lines - i, layer->input_lines - line), band->ring - line % band->ring);
            stage(filter, to, cpu_band_line(layer, band, line), run * width * filter->channels);
            i += run - 1;
            continue;
        }
        if (line >= layer->input_lines) {
            stage_zeros(filter, to, conv->staged_line_bytes);
            continue;
        }
        stage_zeros(filter, to, left * pixel);
        if (copied)
            stage(filter, to + left * pixel, cpu_band_line(layer, band, line) + skipped * input_pixel,
                  copied * filter->channels);
        stage_zeros(filter, to + (left + copied) * pixel, (width - left - copied) * pixel);
    }
}

/* Points `rows` at the windows of `count` pixels, from pixel `first` of the band. An 8-bit 1x1 convolution
 * is staged here, one block of rows at a time. */
static void fill_indirection_buffer(const struct cpu_step *step, const struct cpu_band *band, size_t first,
                                    size_t count, const char **rows)
{
    const struct conv *conv = step->data;
    const struct cpu_filter *filter = conv->filter;
    size_t width = (size_t)conv->window.x.output, stride = step->layer.stride;
    size_t advance = filter->channels * filter->operand_size * (size_t)conv->window.x.stride;
    if (!conv->stages_lines && stride == 1 && conv->window.x.stride == 1) {
        const char *row = cpu_band_input(step, band) + first * (filter->dot ? filter->channels : advance);
        if (filter->dot) {
            stage(filter, band->scratch, row, count * filter->channels);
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

static void multiply_group(const struct cpu_filter *filter, struct cpu_gemm *gemm,
                           const struct cpu_kernels *kernels)
{
    if (!filter->dot) {
        kernels->gemm(gemm);
        return;
    }
    int32_t sums[CPU_MAX_ROWS];
    if (gemm->epilogue->weight_zero_points)
        filter->dot->sum_rows(gemm, filter->length, sums);
    gemm->row_sums = sums;
    filter->dot->gemm(gemm);
    gemm->row_sums = NULL;
}

static float packed_weight(const struct cpu_filter *filter, size_t column, size_t index)
{
    size_t depth = filter->dot->dot_depth,
           first = column / filter->dot->panel_width * filter->dot->panel_width;
    size_t width =
        cpu_min(filter->dot->panel_width, cpu_round_up(filter->columns - first, filter->dot->lanes));
    size_t at =
        first * filter->weights.depth + (index / depth * width + column - first) * depth + index % depth;
    return (float)(int8_t)filter->weights.data[at] * filter->post_ops.epilogue.scales[column];
}

/* A row with an infinity or a NaN cannot be quantised. Those values alone decide its results, so the
 * finite ones are left out of the sums. */
static void multiply_non_finite(const struct cpu_filter *filter, const struct cpu_gemm *gemm, size_t row,
                                const float *input)
{
    const struct cpu_epilogue *epilogue = gemm->epilogue;
    float *output = cpu_floats_out(gemm->output + row * gemm->output_stride);
    for (size_t column = gemm->first_column; column < gemm->end_column; column++) {
        float sum = epilogue->bias[column];
        for (size_t i = 0; i < filter->channels && !isnan(sum); i++)
            if (!isfinite(input[i]))
                sum += input[i] * packed_weight(filter, column, i);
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
static void multiply_dynamic(const struct cpu_filter *filter, struct cpu_gemm gemm, const float *input,
                             char *staged)
{
    const char *rows[CPU_MAX_ROWS];
    float scales[CPU_MAX_ROWS];
    int32_t zero_points[CPU_MAX_ROWS];
    filter->dot->quantise_rows(input, gemm.row_count, filter->channels, staged, scales, zero_points);
    for (size_t i = 0; i < gemm.row_count; i++)
        rows[i] = staged + i * filter->channels * filter->operand_size;
    gemm.rows = rows;
    gemm.row_scales = scales;
    gemm.row_sums = zero_points;
    filter->dot->gemm(&gemm);
    for (size_t i = 0; i < gemm.row_count; i++)
        if (isnan(scales[i]))
            multiply_non_finite(filter, &gemm, i, input + i * filter->channels);
}

#define ADVANCE(pointer, count) ((pointer) = (pointer) ? (pointer) + (count) : NULL)

static void multiply_groups(const struct cpu_filter *filter, struct cpu_gemm gemm,
                            const struct cpu_kernels *kernels)
{
    struct cpu_epilogue epilogue = *gemm.epilogue;
    size_t output_bytes = filter->columns * cpu_storage_size(epilogue.output.storage);
    gemm.epilogue = &epilogue;
    for (size_t group = 0; group < filter->groups; group++) {
        multiply_group(filter, &gemm, kernels);
        gemm.offsets += filter->segments;
        gemm.weights = (const char *)gemm.weights + filter->weights.group_bytes;
        gemm.output += output_bytes;
        ADVANCE(gemm.residual, output_bytes);
        ADVANCE(epilogue.bias, filter->columns);
        ADVANCE(epilogue.slopes, filter->columns);
        ADVANCE(epilogue.integer_bias, filter->columns);
        ADVANCE(epilogue.scales, filter->columns);
        ADVANCE(epilogue.mantissas, filter->columns);
        ADVANCE(epilogue.shifts, filter->columns);
        ADVANCE(epilogue.weight_zero_points, filter->columns);
    }
}

/* matmul_integer gets the input's zero point at run time. This folds it into a bias in the scratch. */
static const int32_t *bias_for_zero_point(const struct conv *conv, const struct cpu_band *band)
{
    const struct cpu_filter *filter = conv->filter;
    uint8_t operand = (uint8_t)*band->extras[1] ^ filter->xor_mask;
    uint32_t zero = (uint32_t)(filter->dot->signed_operands ? (int8_t)operand : operand);
    uint32_t *bias = (uint32_t *)(band->scratch + conv->staged_bytes);
    for (size_t i = 0; i < filter->columns + CPU_MAX_LANES; i++)
        bias[i] = 0 - zero * (uint32_t)filter->centred_sums[i];
    return (const int32_t *)bias;
}

/* Its factors come at run time too. This pads them, in the scratch after the bias. */
static const float *scales_for_factors(const struct conv *conv, const struct cpu_band *band)
{
    size_t columns = conv->filter->columns;
    const float *factors = cpu_floats_in(band->extras[0]);
    float *scales = cpu_floats_out(band->scratch + conv->staged_bytes) + columns + CPU_MAX_LANES;
    memcpy(scales, factors, conv->factor_count * sizeof *scales);
    for (size_t i = conv->factor_count; i < columns + CPU_MAX_LANES; i++)
        scales[i] = factors[0];
    return scales;
}

static void compute(const struct cpu_step *step, const struct cpu_band *band)
{
    const struct conv *conv = step->data;
    const struct cpu_filter *filter = conv->filter;
    const struct cpu_kernels *kernels = step->plugin->isa->kernels;
    const char *rows[CPU_MAX_ROWS];
    struct cpu_epilogue epilogue = filter->post_ops.epilogue;
    struct cpu_gemm gemm = {.rows = rows,
                            .offsets = conv->offsets,
                            .segments = filter->segments,
                            .depth = filter->weights.depth,
                            .weights = filter->weights.data,
                            .excess = filter->weights.excess,
                            .excess_starts = filter->weights.excess_starts,
                            .output_stride = step->layer.output_pixel_bytes,
                            .residual_stride = conv->residual_channels * sizeof(float),
                            .residual_columns = cpu_min(conv->residual_channels, filter->columns),
                            .epilogue = &epilogue};
    cpu_select_columns(&gemm, band, filter->columns, filter->weights.panel_width);
    if (filter->dot && band->extras[1])
        epilogue.integer_bias = bias_for_zero_point(conv, band);
    if (conv->factor_count)
        epilogue.scales = scales_for_factors(conv, band);
    if (conv->stages_lines)
        stage_lines(step, band);
    const char *residual = conv->factor_count ? NULL : band->extras[0];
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
        gemm.residual = residual ? residual + (first_pixel + done) * gemm.residual_stride : NULL;
        if (filter->dot && filter->quantises_input) {
            multiply_dynamic(filter, gemm,
                             cpu_floats_in(cpu_band_input(step, band)) + done * filter->channels,
                             band->scratch);
        } else {
            fill_indirection_buffer(step, band, done, gemm.row_count, rows);
            if (filter->groups > 1)
                multiply_groups(filter, gemm, kernels);
            else if (filter->weights.in_halves)
                kernels->half_gemm(&gemm, band->scratch + conv->staged_bytes);
            else if (!filter->skips_zeros || !kernels->sparse_gemm(&gemm, band->scratch + conv->staged_bytes))
                multiply_group(filter, &gemm, kernels);
        }
        cpu_apply_activation(kernels, &filter->post_ops.activation, gemm.output, gemm.row_count,
                             gemm.output_stride, gemm.first_column,
                             gemm.end_column + (filter->groups - 1) * filter->columns);
    }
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
                          const struct cpu_matrix *matrix, struct cpu_filter *filter)
{
    struct cpu_encoding input = cpu_encoding_of(product->input);
    if (product->group->node->op == TENON_OP_MATMUL_INTEGER) {
        filter->post_ops = cpu_integer_post_ops(builder, product);
        input.zero_point = 0;
    } else {
        filter->post_ops = cpu_post_ops_of(builder, product);
    }
    int32_t *bias = filter->post_ops.integer_bias;
    filter->xor_mask = (uint8_t)(input.sign_bit ^ (filter->dot->signed_operands ? 0x80 : 0));
    int32_t zero = input.zero_point + (int32_t)input.sign_bit - (filter->dot->signed_operands ? 128 : 0);
    int32_t *zero_points = cpu_channel_array(builder, product->channels);
    int32_t *centred_sums = cpu_channel_array(builder, product->channels);
    char *padding = cpu_alloc(builder, STAGED_ZEROS, filter->operand_size);
    if (!bias || !filter->weights.sums || !zero_points || !centred_sums || !padding)
        return;
    for (size_t i = 0; i < product->channels; i++) {
        zero_points[i] = weight_zero_point(product, i);
        if (zero_points[i])
            filter->post_ops.epilogue.weight_zero_points = zero_points;
        centred_sums[i] = (int32_t)((uint32_t)filter->weights.sums[i] -
                                    (uint32_t)zero_points[i] * (uint32_t)(matrix->segments * matrix->length));
        bias[i] = (int32_t)((uint32_t)bias[i] - (uint32_t)zero * (uint32_t)centred_sums[i]);
    }
    filter->centred_sums = centred_sums;
    uint8_t zeros[STAGED_ZEROS];
    memset(zeros, input.zero_point, sizeof zeros);
    filter->dot->stage(padding, zeros, sizeof zeros, filter->xor_mask);
    filter->zeros = padding;
}

static void prepare_dynamic(struct cpu_builder *builder, const struct cpu_product *product,
                            struct cpu_filter *filter)
{
    filter->post_ops = cpu_post_ops_of(builder, product);
    int32_t *sums = cpu_channel_array(builder, product->channels);
    if (sums && filter->weights.sums)
        memcpy(sums, filter->weights.sums, product->channels * sizeof *sums);
    filter->post_ops.epilogue.weight_zero_points = sums;
    filter->post_ops.epilogue.integer_bias = cpu_channel_array(builder, product->channels);
    filter->post_ops.epilogue.scales = cpu_weight_scales(builder, product);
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
    const struct cpu_matrix *matrix = &spec->matrix;
    return spec->product.may_quantise_input && is_one_pixel(&window->y) && is_one_pixel(&window->x) &&
           window->y.stride == 1 && window->x.stride == 1 && matrix->groups == 1 &&
           cpu_min(matrix->length, matrix->columns) >= MIN_CHANNELS_TO_QUANTISE &&
           matrix->length <= MAX_CHANNELS_TO_QUANTISE;
}

/* Whether a ReLU made the tensor, so that about half of it may be zeros. */
static bool is_rectified(const tenon_tensor *tensor)
{
    for (int moves = 0; moves < 4 && tensor->producer && tensor->type == TENON_TYPE_FLOAT32; moves++) {
        const tenon_node *node = tensor->producer;
        if (cpu_result_encoding(tensor, node).min == 0)
            return true;
        if (node->op != TENON_OP_RESHAPE && node->op != TENON_OP_TRANSPOSE && node->op != TENON_OP_CONCAT &&
            node->op != TENON_OP_PAD && node->op != TENON_OP_MAX_POOL)
            break;
        tensor = node->inputs[0];
    }
    return false;
}

static bool may_skip_zeros(struct cpu_builder *builder, const struct cpu_conv_spec *spec)
{
    const struct cpu_matrix *matrix = &spec->matrix;
    return builder->kernels->sparse_gemm && matrix->groups == 1 && matrix->columns >= MIN_SPARSE_CHANNELS &&
           matrix->length >= MIN_SPARSE_CHANNELS && matrix->segments * matrix->length <= MAX_SPARSE_DEPTH &&
           is_rectified(spec->product.input) && cpu_values_are(builder, matrix->tensor, CPU_IS_FINITE);
}

/* How many values are staged for each output value, in the smallest band. With large strides or dilations
 * most of them are never read. */
static double staged_per_output(const tenon_window *window, size_t input_channels, size_t output_channels)
{
    const tenon_window_axis *x = &window->x, *y = &window->y;
    size_t width = (size_t)x->output,
           lines = cpu_min(cpu_divide_up(MIN_BAND_PIXELS, width), (size_t)y->output);
    double staged_lines = fmin((double)input_extent(y, lines), (double)lines * (double)input_extent(y, 1));
    return staged_lines * (double)input_extent(x, width) * (double)input_channels /
           ((double)(lines * width) * (double)output_channels);
}

/* The staged lines of one window may also be large if the image is, as a long sound's one line is. */
bool cpu_conv_fits(const struct cpu_conv_spec *spec)
{
    const tenon_window_axis *x = &spec->window.x, *y = &spec->window.y;
    size_t channels = spec->matrix.groups * spec->matrix.length;
    double pixels = (double)input_extent(x, (size_t)x->output) * (double)input_extent(y, 1);
    double products = (double)(spec->matrix.segments * spec->matrix.length);
    return (pixels * (double)channels * sizeof(float) <= MAX_STAGING_BYTES ||
            pixels <= 2.0 * x->input * y->input) &&
           staged_per_output(&spec->window, channels, spec->product.channels) <=
               MAX_STAGED_PER_MAC * products;
}

/* The kernel that skips zeros reads only floats. */
struct cpu_packed cpu_float_weights(struct cpu_builder *builder, const struct cpu_conv_spec *spec)
{
    return may_skip_zeros(builder, spec) ? cpu_pack_floats(builder, &spec->matrix)
                                         : cpu_pack_compactly(builder, &spec->matrix);
}

struct cpu_filter cpu_gemm_filter(struct cpu_builder *builder, const struct cpu_conv_spec *spec)
{
    const struct cpu_product *product = &spec->product;
    struct cpu_matrix matrix = spec->matrix;
    struct cpu_filter filter = {.channels = matrix.groups * matrix.length,
                                .groups = matrix.groups,
                                .columns = matrix.columns,
                                .row_segments = (size_t)spec->window.x.kernel,
                                .in_bytes = product->in_bytes,
                                .quantises_input = should_quantise_input(spec)};
    filter.operand_size = sizeof(float);
    /* The taps of one kernel row merge into one segment if they are contiguous in the input and the weights.
     */
    if (matrix.groups == 1 && spec->window.x.dilation == 1 && !matrix.starts) {
        matrix.segments /= filter.row_segments;
        matrix.length *= filter.row_segments;
        filter.row_segments = 1;
    }
    filter.segments = matrix.segments;
    filter.length = matrix.length;
    if (filter.in_bytes || filter.quantises_input) {
        struct cpu_byte_plan plan = cpu_plan_bytes(builder, &matrix, filter.in_bytes);
        filter.dot = plan.dot;
        filter.operand_size = plan.dot->operand_size;
        filter.weights = cpu_pack_bytes(builder, &matrix, plan);
        if (filter.in_bytes)
            prepare_bytes(builder, product, &matrix, &filter);
        else
            prepare_dynamic(builder, product, &filter);
    } else {
        filter.post_ops = cpu_post_ops_of(builder, product);
        filter.skips_zeros = may_skip_zeros(builder, spec);
        filter.weights = spec->matrix.segments == 1 && !filter.skips_zeros
                             ? cpu_pack_compactly(builder, &matrix)
                             : cpu_pack_floats(builder, &matrix);
    }
    return filter;
}

static const size_t *segment_offsets(struct cpu_builder *builder, const struct conv *conv,
                                     const tenon_window *taps)
{
    const struct cpu_filter *filter = conv->filter;
    size_t *offsets = cpu_alloc(builder, filter->groups * filter->segments, sizeof *offsets), *next = offsets;
    size_t down = (size_t)taps->y.dilation * conv->staged_line_bytes;
    size_t across = (size_t)taps->x.dilation * filter->channels * filter->operand_size;
    for (size_t group = 0; offsets && group < filter->groups; group++)
        for (size_t row = 0; row * filter->row_segments < filter->segments; row++)
            for (size_t i = 0; i < filter->row_segments; i++)
                *next++ = row * down + i * across + group * filter->length * filter->operand_size;
    return offsets;
}

static void size_bands(const struct cpu_builder *builder, struct cpu_step *step, struct conv *conv)
{
    const struct cpu_filter *filter = conv->filter;
    struct cpu_layer *layer = &step->layer;
    size_t cache = builder->plugin->cache_bytes, width = (size_t)conv->window.x.output;
    size_t row_bytes = filter->channels * filter->operand_size;
    conv->block_rows = row_bytes * CPU_MAX_ROWS <= cache / 2 ? CPU_MAX_ROWS : CPU_MAX_ROWS / 2;
    cpu_set_window(layer, &conv->window.y);
    layer->band_lines = cpu_min(cpu_divide_up(MIN_BAND_PIXELS, width), layer->output_lines);
    layer->weight_bytes = filter->groups * filter->weights.group_bytes;
    layer->max_parts = filter->groups > 1 ? 1 : cpu_divide_up(filter->columns, filter->weights.panel_width);
    if (conv->stages_lines) {
        size_t fitting = cache / STAGING_CACHE_FRACTION / conv->staged_line_bytes / layer->stride;
        layer->band_lines =
            cpu_min(layer->band_lines, MAX_STAGING_BYTES / conv->staged_line_bytes / layer->stride + 1);
        layer->max_lines = cpu_min(cpu_max(fitting, layer->band_lines), layer->output_lines);
        conv->staged_bytes =
            cpu_size_product(input_extent(&conv->window.y, layer->max_lines), conv->staged_line_bytes);
    } else if (filter->dot) {
        conv->staged_bytes = cpu_min(conv->block_rows, width * layer->output_lines) * row_bytes;
    }
    conv->staged_bytes = tenon_align(conv->staged_bytes + CPU_STAGE_SLACK);
    size_t arrays = conv->factor_count ? 2 : step->inputs[2] != NULL;
    step->scratch_bytes = conv->staged_bytes + arrays * (filter->columns + CPU_MAX_LANES) * sizeof(float);
    if (filter->weights.in_halves)
        step->scratch_bytes += filter->length * filter->weights.panel_width * sizeof(float);
    if (filter->skips_zeros)
        step->scratch_bytes += cpu_sparse_scratch(cpu_min(conv->block_rows, width * layer->output_lines),
                                                  filter->segments * filter->length);
}

/* `taps` is the window as the filter was prepared for it. */
static void add_conv(struct cpu_builder *builder, const struct cpu_filter *filter,
                     const struct cpu_conv_site *site, const tenon_window *taps)
{
    const tenon_window *window = &site->window;
    size_t channels = filter->groups * filter->columns;
    struct conv conv = {.filter = filter,
                        .window = *window,
                        .residual_channels = channels,
                        .factor_count = site->factors ? site->factors->bytes / sizeof(float) : 0,
                        .dense_output =
                            site->output_line_bytes == (size_t)window->x.output * site->output_pixel_bytes};
    conv.stages_lines = !is_one_pixel(&window->y) || !is_one_pixel(&window->x) ||
                        (filter->dot && (window->y.stride > 1 || window->x.stride > 1));
    double work = (double)(filter->segments * filter->length) / (filter->dot ? 2 : 1) + 6;
    if (conv.stages_lines) {
        conv.staged_line_bytes = cpu_size_product(input_extent(&window->x, (size_t)window->x.output),
                                                  filter->channels * filter->operand_size);
        work = fmax(work, staged_per_output(window, filter->channels, channels));
    }
    conv.offsets = segment_offsets(builder, &conv, taps);
    struct cpu_value *residual = cpu_value_of(builder, site->residual);
    if (residual && filter->groups == 1)
        residual = cpu_skip_channel_pad(site->residual, residual, &conv.residual_channels);
    size_t input_size = filter->in_bytes ? 1 : sizeof(float);
    size_t output_size = cpu_storage_size(filter->post_ops.epilogue.output.storage);
    struct cpu_step *step = cpu_add_layer(
        builder,
        &(struct cpu_layer_spec){
            .compute = compute,
            .input = site->input,
            .extras = {site->factors ? cpu_value_of(builder, site->factors) : residual,
                       cpu_value_of(builder, site->zero_point)},
            .output = site->output,
            .from = {site->images, (size_t)window->y.input, (size_t)window->x.input * filter->channels,
                     input_size},
            .to = {site->images, (size_t)window->y.output, (size_t)window->x.output * channels, output_size},
            .data = &conv,
            .data_bytes = sizeof conv,
            .work = work});
    if (!step)
        return;
    if (!site->output_pixel_bytes) {
        step->layer.output_pixel_bytes = channels * output_size;
        step->layer.allows_pixel_stride = cpu_allows_pixel_stride(&filter->post_ops, channels);
    } else {
        step->layer.output_pixel_bytes = site->output_pixel_bytes;
        step->layer.output_line_bytes = site->output_line_bytes;
        step->layer.output_image_bytes = site->output_image_bytes;
    }
    size_bands(builder, step, step->data);
}

void cpu_add_conv(struct cpu_builder *builder, const struct cpu_filter *filter,
                  const struct cpu_conv_site *site)
{
    const tenon_window_axis *y = &site->window.y, *x = &site->window.x;
    if (y->output <= 0 || x->output <= 0)
        return;
    if (!is_one_pixel(y) || !cpu_is_long_line(y->input, x->input, filter->channels)) {
        struct cpu_conv_site stacked = *site;
        /* Images of one line become the lines of one image, so that a product spans many of them. */
        if (is_one_pixel(y) && y->input == 1 && !site->output_pixel_bytes && site->images <= INT32_MAX) {
            stacked.window.y =
                (tenon_window_axis){(int32_t)site->images, (int32_t)site->images, 1, 1, 1, 0, 0};
            stacked.images = 1;
        }
        add_conv(builder, filter, &stacked, &site->window);
        return;
    }
    /* Staged lines of one pixel lie as the pixels of one line do, so the filter serves both ways. */
    struct cpu_conv_site upright = *site;
    upright.window = (tenon_window){*x, {1, 1, 1, 1, 1, 0, 0}};
    upright.output_line_bytes = site->output_pixel_bytes;
    add_conv(builder, filter, &upright, &site->window);
}
