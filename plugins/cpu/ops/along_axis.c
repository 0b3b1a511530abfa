/* Operators along an axis: softmax, layer norm, reductions and arg max. */
#include "ops.h"

/* Estimates: the elements and the columns of one task of a reduction, and the indices of one arg max call. */
enum { REDUCE_TASK = 16384, REDUCE_COLUMNS = 4 * CPU_MAX_LANES, INDEX_BLOCK = 256 };

struct rows {
    size_t columns;
    float parameter;
    bool centres, of_floats;
    uint32_t xor_mask;
    size_t index_size;
};

/* Splits around all the reduced axes as one. False if a kept axis lies between two reduced ones. */
static bool split_at_axes(const tenon_node *node, axis_split *split)
{
    const tenon_shape *shape = &node->inputs[0]->shape;
    uint32_t mask = tenon_axes_mask(node, shape->rank);
    *split = (axis_split){1, 1, 1};
    for (int32_t i = 0; i < shape->rank; i++) {
        size_t size = (size_t)shape->dims[i];
        if (!(mask >> i & 1))
            *(split->length > 1 ? &split->inner : &split->outer) *= size;
        else if (split->inner > 1 && size > 1)
            return false;
        else
            split->length *= size;
    }
    return true;
}

/* A row runs along the operator's axis. If cpu_lines_of() cuts no row, its lines let the layer be chained. */
static struct cpu_lines lines_of_rows(const tenon_shape *shape, axis_split split, size_t element_size)
{
    struct cpu_lines lines = cpu_lines_of(shape, element_size);
    if (split.inner == 1 && lines.elements % split.length == 0)
        return lines;
    return (struct cpu_lines){1, split.outer * split.inner, split.length, element_size};
}

static void compute_float_rows(const struct cpu_step *step, const struct cpu_band *band)
{
    const struct rows *rows = step->data;
    const struct cpu_kernels *kernels = step->plugin->isa->kernels;
    const float *input = cpu_floats_in(cpu_band_input(step, band));
    float *output = cpu_floats_out(band->output);
    size_t columns = rows->columns, count = cpu_band_bytes(step, band) / sizeof(float) / columns;
    switch (step->node->op) {
    case TENON_OP_SOFTMAX: kernels->softmax(input, output, count, columns, rows->parameter); break;
    case TENON_OP_LOG_SOFTMAX: kernels->log_softmax(input, output, count, columns); break;
    case TENON_OP_L2_NORMALIZE: kernels->l2_normalize(input, output, count, columns, rows->parameter); break;
    default:
        kernels->layer_norm(input, cpu_floats_in(band->extras[0]), cpu_floats_in(band->extras[1]), output,
                            count, columns, rows->parameter, rows->centres);
    }
}

/* The kernels work along the last axis. Any other is transposed there and back. */
static void add_float_rows(struct cpu_builder *builder, const tenon_node *node, axis_split split,
                           struct cpu_layer_spec spec)
{
    struct rows rows = {.columns = split.length,
                        .parameter = tenon_attr_float(
                            node, node->op == TENON_OP_SOFTMAX ? TENON_ATTR_BETA : TENON_ATTR_EPSILON),
                        .centres = !tenon_attr_int(node, TENON_ATTR_RMS)};
    struct cpu_value *output = spec.output;
    spec.compute = compute_float_rows;
    spec.input = cpu_float_input(builder, node->inputs[0]);
    if (split.inner > 1 && output) {
        spec.input = cpu_add_transpose(builder, spec.input, NULL, split.outer, split.length, split.inner,
                                       sizeof(float));
        spec.output = cpu_new_value(builder, output->bytes);
    }
    spec.from = lines_of_rows(&node->inputs[0]->shape, split, sizeof(float));
    spec.data = &rows;
    spec.data_bytes = sizeof rows;
    cpu_add_layer(builder, &spec);
    if (split.inner > 1)
        cpu_add_transpose(builder, spec.output, output, split.outer, split.inner, split.length,
                          sizeof(float));
}

bool cpu_build_along_axis(struct cpu_builder *builder, const struct cpu_fusion_group *group)
{
    const tenon_node *node = group->node;
    float beta = tenon_attr_float(node, TENON_ATTR_BETA);
    if (!(beta > 0) || !node->inputs[0]->shape.rank || !cpu_operands_can_be_float(builder, node))
        return false;
    struct cpu_value *output = cpu_float_output(builder, group->output);
    add_float_rows(builder, node, split_at_axis(node), (struct cpu_layer_spec){.output = output, .work = 20});
    cpu_finish_output(builder, group->output, output);
    return true;
}

/* Whether it has one value for each position along the normalised axes. */
static bool runs_along(const tenon_tensor *vector, const tenon_node *node)
{
    const tenon_shape *shape = &node->inputs[0]->shape;
    uint32_t mask = tenon_axes_mask(node, shape->rank);
    for (int32_t i = 0, own = vector->shape.rank - shape->rank; i < shape->rank; i++, own++)
        if ((own < 0 ? 1 : vector->shape.dims[own]) != (mask >> i & 1 ? shape->dims[i] : 1))
            return false;
    return true;
}

/* A gain and bias that vary in some other way, as in instance and group norms, get steps of their own. */
bool cpu_build_layer_norm(struct cpu_builder *builder, const struct cpu_fusion_group *group)
{
    const tenon_node *node = group->node;
    const tenon_tensor *gain = tenon_input(node, 1), *bias = tenon_input(node, 2);
    axis_split split;
    if (!split_at_axes(node, &split) || !cpu_operands_can_be_float(builder, node))
        return false;
    struct cpu_value *output = cpu_float_output(builder, group->output);
    struct cpu_layer_spec spec = {.output = output, .work = 10};
    bool in_kernel = (!gain || runs_along(gain, node)) && (!bias || runs_along(bias, node));
    if (in_kernel) {
        spec.extras[0] = cpu_float_input(builder, gain);
        spec.extras[1] = cpu_float_input(builder, bias);
    } else if (output) {
        spec.output = cpu_new_value(builder, output->bytes);
    }
    add_float_rows(builder, node, split, spec);
    if (!in_kernel)
        cpu_add_affine(builder, spec.output, gain, bias, output);
    cpu_finish_output(builder, group->output, output);
    return true;
}

static void compute_arg_max(const struct cpu_step *step, const struct cpu_band *band)
{
    const struct rows *rows = step->data;
    const struct cpu_kernels *kernels = step->plugin->isa->kernels;
    const void *input = cpu_band_input(step, band);
    size_t count = cpu_band_bytes(step, band) / rows->index_size;
    for (size_t done = 0; done < count; done += INDEX_BLOCK) {
        int32_t indices[INDEX_BLOCK];
        size_t block = cpu_min(INDEX_BLOCK, count - done);
        size_t first = done * rows->columns;
        if (rows->of_floats)
            kernels->float_arg_max((const float *)input + first, rows->xor_mask, block, rows->columns,
                                   indices);
        else
            kernels->byte_arg_max((const uint8_t *)input + first, rows->xor_mask, block, rows->columns,
                                  indices);
        if (rows->index_size == sizeof(int32_t))
            memcpy((int32_t *)band->output + done, indices, block * sizeof *indices);
        else
            for (size_t i = 0; i < block; i++)
                ((int64_t *)band->output)[done + i] = indices[i];
    }
}

bool cpu_build_arg_max(struct cpu_builder *builder, const struct cpu_fusion_group *group)
{
    const tenon_node *node = group->node;
    const tenon_tensor *input = node->inputs[0];
    bool of_floats = input->type == TENON_TYPE_FLOAT32;
    if (!(of_floats || is_byte_type(input->type)) || input->quant.count > 1 || !input->shape.rank ||
        tenon_attr_int(node, TENON_ATTR_LAST))
        return false;
    axis_split split = split_at_axis(node);
    if (!of_floats && split.length > UINT16_MAX)
        return false;
    size_t size = tenon_type_bytes(input->type);
    struct rows rows = {.columns = split.length,
                        .of_floats = of_floats,
                        .xor_mask = cpu_encoding_of(input).sign_bit,
                        .index_size = tenon_type_bytes(group->output->type)};
    if (tenon_attr_int(node, TENON_ATTR_SMALLEST))
        rows.xor_mask ^= of_floats ? UINT32_MAX : UINT8_MAX;
    struct cpu_value *values = cpu_value_of(builder, input);
    if (split.inner > 1)
        values = cpu_add_transpose(builder, values, NULL, split.outer, split.length, split.inner, size);
    struct cpu_lines lines = lines_of_rows(&input->shape, split, size);
    cpu_add_layer(builder, &(struct cpu_layer_spec){.compute = compute_arg_max,
                                                    .input = values,
                                                    .output = cpu_value_of(builder, group->output),
                                                    .from = lines,
                                                    .to = {lines.images, lines.lines,
                                                           lines.elements / split.length, rows.index_size},
                                                    .data = &rows,
                                                    .data_bytes = sizeof rows,
                                                    .work = 4.0 * (double)split.length + 64});
    return true;
}

struct reduction {
    struct cpu_reduce reduce;
    axis_split split;
    size_t results_per_task, tasks_per_outer;
};

static void reduce_task(const struct cpu_step *step, const struct cpu_run *run, size_t task, char *scratch)
{
    (void)scratch;
    const struct reduction *data = step->data;
    const axis_split *split = &data->split;
    size_t size = cpu_storage_size(data->reduce.input.storage), outer = task * data->results_per_task,
           column = 0, count;
    if (split->inner == 1) {
        count = cpu_min(data->results_per_task, split->outer - outer);
    } else {
        outer = task / data->tasks_per_outer;
        column = task % data->tasks_per_outer * data->results_per_task;
        count = cpu_min(data->results_per_task, split->inner - column);
    }
    step->plugin->isa->kernels->reduce(
        &data->reduce,
        cpu_data(run, step->inputs[0]) + (outer * split->length * split->inner + column) * size,
        cpu_data(run, step->outputs[0]) + (outer * split->inner + column) * size, count);
}

struct exact_mean {
    axis_split split;
    struct cpu_encoding input, output;
    struct tenon_multiplier by;
};

static void exact_mean_task(const struct cpu_step *step, const struct cpu_run *run, size_t task,
                            char *scratch)
{
    const struct exact_mean mean = *(const struct exact_mean *)step->data;
    const size_t inner = mean.split.inner, length = mean.split.length;
    const uint8_t *input = (const uint8_t *)cpu_data(run, step->inputs[0]) + task * length * inner;
    uint8_t *output = (uint8_t *)cpu_data(run, step->outputs[0]) + task * inner;
    int32_t *sums = (int32_t *)scratch, zero = mean.input.zero_point + (int32_t)mean.input.sign_bit;
    memset(sums, 0, inner * sizeof *sums);
    for (size_t row = 0; row < length; row++, input += inner)
        for (size_t i = 0; i < inner; i++)
            sums[i] += (int32_t)(input[i] ^ mean.input.sign_bit);
    struct tenon_quant_range range = {(int32_t)mean.output.min, (int32_t)mean.output.max};
    for (size_t i = 0; i < inner; i++)
        output[i] = (uint8_t)tenon_requantise(sums[i] - zero * (int32_t)length, mean.by,
                                              mean.output.zero_point, range);
}

static bool build_exact_mean(struct cpu_builder *builder, const tenon_node *node, axis_split split)
{
    if (node->op != TENON_OP_REDUCE_MEAN || !is_byte_type(node->inputs[0]->type) ||
        split.length > INT32_MAX / 256)
        return false;
    struct exact_mean mean = {split, cpu_encoding_of(node->inputs[0]),
                              .output = cpu_encoding_of(node->outputs[0])};
    mean.by = tenon_mean_multiplier(mean.input.scale, mean.output.scale, (int64_t)split.length);
    struct cpu_step *step = cpu_add_node_step(builder, &mean, sizeof mean);
    if (!step)
        return true;
    step->task = exact_mean_task;
    step->tasks = split.outer;
    step->work = (double)node->inputs[0]->bytes;
    step->scratch_bytes = cpu_size_product(split.inner, sizeof(int32_t));
    return true;
}

bool cpu_build_reduce(struct cpu_builder *builder, const struct cpu_fusion_group *group)
{
    const tenon_node *node = group->node;
    const tenon_tensor *input = node->inputs[0], *output = group->output;
    struct reduction data;
    if (!cpu_has_encoding(input) || !cpu_has_encoding(output) || input->type != output->type ||
        !split_at_axes(node, &data.split))
        return false;
    if (!cpu_can_be_float(builder, input))
        return build_exact_mean(builder, node, data.split);
    const axis_split *split = &data.split;
    data.reduce =
        (struct cpu_reduce){.kind = node->op == TENON_OP_REDUCE_MAX   ? CPU_REDUCE_MAX
                                    : node->op == TENON_OP_REDUCE_MIN ? CPU_REDUCE_MIN
                                                                      : CPU_REDUCE_SUM,
                            .input = cpu_encoding_of(input),
                            .output = cpu_encoding_of(output),
                            .length = split->length,
                            .stride = split->inner * tenon_type_bytes(input->type),
                            .factor = node->op == TENON_OP_REDUCE_MEAN ? 1 / (float)split->length : 1};
    data.results_per_task =
        cpu_round_up(cpu_divide_up(REDUCE_TASK, split->length), split->inner > 1 ? REDUCE_COLUMNS : 1);
    data.tasks_per_outer = cpu_divide_up(split->inner, data.results_per_task);
    struct cpu_value *value = cpu_value_of(builder, input);
    struct cpu_step *step =
        cpu_add_step(builder, &value, 1, cpu_value_of(builder, output), &data, sizeof data);
    if (!step)
        return true;
    step->task = reduce_task;
    step->tasks = split->inner > 1 ? split->outer * data.tasks_per_outer
                                   : cpu_divide_up(split->outer, data.results_per_task);
    step->work = 3.0 * (double)tenon_elements(input) / (double)builder->kernels->lanes;
    return true;
}
