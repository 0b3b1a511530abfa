/* Operators along an axis: softmax, layer norm, reductions and arg max. */
#include "ops.h"

enum { REDUCE_TASK = 16384 /* elements */, REDUCE_COLUMNS = 4 * CPU_MAX_LANES, INDEX_BLOCK = 256 };

struct rows {
    size_t columns;
    float parameter;
    bool centres, of_floats;
    uint32_t flip;
    size_t index_size;
};

/* A tensor as [outer][length][inner]. */
struct around {
    size_t outer, length, inner;
};

static struct around around_axis(const tenon_node *node)
{
    const tenon_shape *shape = &node->inputs[0]->shape;
    int32_t axis = tenon_axis(node, shape->rank);
    return (struct around){tenon_shape_product(shape, 0, axis), (size_t)shape->dims[axis],
                           tenon_shape_product(shape, axis + 1, shape->rank)};
}

/* False if an axis that is kept lies between two that are not. */
static bool around_axes(const tenon_node *node, struct around *around)
{
    const tenon_shape *shape = &node->inputs[0]->shape;
    uint32_t mask = tenon_axes_mask(node, shape->rank);
    *around = (struct around){1, 1, 1};
    for (int32_t i = 0; i < shape->rank; i++) {
        size_t size = (size_t)shape->dims[i];
        if (!(mask >> i & 1))
            *(around->length > 1 ? &around->inner : &around->outer) *= size;
        else if (around->inner > 1 && size > 1)
            return false;
        else
            around->length *= size;
    }
    return true;
}

/* The tensor's own lines if they hold whole rows, so that the layer can join a chain. */
static struct cpu_lines lines_of_rows(const tenon_shape *shape, struct around around)
{
    struct cpu_lines lines = cpu_lines_of(shape, 1);
    if (around.inner == 1 && lines.elements % around.length == 0)
        return lines;
    return (struct cpu_lines){1, around.outer * around.inner, around.length};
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
        kernels->layer_norm(input, cpu_floats_in(band->sides[0]), cpu_floats_in(band->sides[1]), output,
                            count, columns, rows->parameter, rows->centres);
    }
}

/* An axis other than the last is moved there and back. */
static void add_float_rows(struct cpu_builder *builder, const tenon_node *node, struct around around,
                           struct cpu_layer_spec spec)
{
    struct rows rows = {.columns = around.length,
                        .parameter = tenon_attr_float(
                            node, node->op == TENON_OP_SOFTMAX ? TENON_ATTR_BETA : TENON_ATTR_EPSILON),
                        .centres = !tenon_attr_int(node, TENON_ATTR_RMS)};
    struct cpu_value *output = spec.output;
    spec.compute = compute_float_rows;
    spec.input = cpu_float_input(builder, node->inputs[0]);
    if (around.inner > 1 && output) {
        spec.input =
            cpu_add_swap(builder, spec.input, NULL, around.outer, around.length, around.inner, sizeof(float));
        spec.output = cpu_new_value(builder, output->bytes);
    }
    spec.from = spec.to = lines_of_rows(&node->inputs[0]->shape, around);
    spec.input_size = spec.output_size = sizeof(float);
    spec.data = &rows;
    spec.data_bytes = sizeof rows;
    cpu_add_layer(builder, &spec);
    if (around.inner > 1)
        cpu_add_swap(builder, spec.output, output, around.outer, around.inner, around.length, sizeof(float));
}

bool cpu_build_along_axis(struct cpu_builder *builder, const struct cpu_group *group)
{
    const tenon_node *node = group->node;
    float beta = tenon_attr_float(node, TENON_ATTR_BETA);
    if (!(beta > 0) || !node->inputs[0]->shape.rank || !cpu_can_be_float(builder, node->inputs[0]) ||
        !cpu_can_be_float(builder, group->output))
        return false;
    struct cpu_value *output = cpu_float_output(builder, group->output);
    add_float_rows(builder, node, around_axis(node), (struct cpu_layer_spec){.output = output, .work = 20});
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
bool cpu_build_layer_norm(struct cpu_builder *builder, const struct cpu_group *group)
{
    const tenon_node *node = group->node;
    const tenon_tensor *gain = tenon_input(node, 1), *bias = tenon_input(node, 2);
    struct around around;
    if (!around_axes(node, &around) || !cpu_can_be_float(builder, node->inputs[0]) ||
        !cpu_can_be_float(builder, gain) || !cpu_can_be_float(builder, bias) ||
        !cpu_can_be_float(builder, group->output))
        return false;
    struct cpu_value *output = cpu_float_output(builder, group->output);
    struct cpu_layer_spec spec = {.output = output, .work = 10};
    bool in_kernel = (!gain || runs_along(gain, node)) && (!bias || runs_along(bias, node));
    if (in_kernel) {
        spec.sides[0] = cpu_float_input(builder, gain);
        spec.sides[1] = cpu_float_input(builder, bias);
    } else if (output) {
        spec.output = cpu_new_value(builder, output->bytes);
    }
    add_float_rows(builder, node, around, spec);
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
            kernels->float_arg_max((const float *)input + first, rows->flip, block, rows->columns, indices);
        else
            kernels->byte_arg_max((const uint8_t *)input + first, rows->flip, block, rows->columns, indices);
        if (rows->index_size == sizeof(int32_t))
            memcpy((int32_t *)band->output + done, indices, block * sizeof *indices);
        else
            for (size_t i = 0; i < block; i++)
                ((int64_t *)band->output)[done + i] = indices[i];
    }
}

bool cpu_build_arg_max(struct cpu_builder *builder, const struct cpu_group *group)
{
    const tenon_node *node = group->node;
    const tenon_tensor *input = node->inputs[0];
    bool of_floats = input->type == TENON_TYPE_FLOAT32;
    if (!(of_floats || cpu_is_byte(input->type)) || input->quant.count > 1 || !input->shape.rank ||
        tenon_attr_int(node, TENON_ATTR_LAST))
        return false;
    struct around around = around_axis(node);
    if (!of_floats && around.length > UINT16_MAX)
        return false;
    size_t size = tenon_type_bytes(input->type);
    struct rows rows = {.columns = around.length,
                        .of_floats = of_floats,
                        .flip = cpu_codec_of(input).flip,
                        .index_size = tenon_type_bytes(group->output->type)};
    if (tenon_attr_int(node, TENON_ATTR_SMALLEST))
        rows.flip ^= of_floats ? UINT32_MAX : UINT8_MAX;
    struct cpu_value *values = cpu_value_of(builder, input);
    if (around.inner > 1)
        values = cpu_add_swap(builder, values, NULL, around.outer, around.length, around.inner, size);
    struct cpu_lines lines = lines_of_rows(&input->shape, around);
    cpu_add_layer(builder,
                  &(struct cpu_layer_spec){.compute = compute_arg_max,
                                           .input = values,
                                           .output = cpu_value_of(builder, group->output),
                                           .from = lines,
                                           .to = {lines.images, lines.lines, lines.elements / around.length},
                                           .input_size = size,
                                           .output_size = rows.index_size,
                                           .data = &rows,
                                           .data_bytes = sizeof rows,
                                           .work = 4.0 * (double)around.length + 64});
    return true;
}

struct reduction {
    struct cpu_reduce reduce;
    struct around around;
    size_t results_per_task, tasks_per_outer;
};

static void reduce_task(const struct cpu_step *step, const struct cpu_run *run, size_t task, char *scratch)
{
    (void)scratch;
    const struct reduction *data = step->data;
    const struct around *around = &data->around;
    size_t size = cpu_storage_size(data->reduce.input.storage), outer = task * data->results_per_task,
           column = 0, count;
    if (around->inner == 1) {
        count = cpu_min(data->results_per_task, around->outer - outer);
    } else {
        outer = task / data->tasks_per_outer;
        column = task % data->tasks_per_outer * data->results_per_task;
        count = cpu_min(data->results_per_task, around->inner - column);
    }
    step->plugin->isa->kernels->reduce(
        &data->reduce,
        cpu_data(run, step->inputs[0]) + (outer * around->length * around->inner + column) * size,
        cpu_data(run, step->outputs[0]) + (outer * around->inner + column) * size, count);
}

struct exact_mean {
    struct around around;
    struct cpu_codec input, output;
    struct tenon_multiplier by;
};

static void exact_mean_task(const struct cpu_step *step, const struct cpu_run *run, size_t task,
                            char *scratch)
{
    const struct exact_mean mean = *(const struct exact_mean *)step->data;
    const size_t inner = mean.around.inner, length = mean.around.length;
    const uint8_t *input = (const uint8_t *)cpu_data(run, step->inputs[0]) + task * length * inner;
    uint8_t *output = (uint8_t *)cpu_data(run, step->outputs[0]) + task * inner;
    int32_t *sums = (int32_t *)scratch, zero = mean.input.zero_point + (int32_t)mean.input.flip;
    memset(sums, 0, inner * sizeof *sums);
    for (size_t row = 0; row < length; row++, input += inner)
        for (size_t i = 0; i < inner; i++)
            sums[i] += (int32_t)(input[i] ^ mean.input.flip);
    struct tenon_quant_range range = {(int32_t)mean.output.min, (int32_t)mean.output.max};
    for (size_t i = 0; i < inner; i++)
        output[i] = (uint8_t)tenon_requantise(sums[i] - zero * (int32_t)length, mean.by,
                                              mean.output.zero_point, range);
}

static bool build_exact_mean(struct cpu_builder *builder, const tenon_node *node, struct around around)
{
    if (node->op != TENON_OP_REDUCE_MEAN || !cpu_is_byte(node->inputs[0]->type) ||
        around.length > INT32_MAX / 256)
        return false;
    struct exact_mean mean = {around, cpu_codec_of(node->inputs[0]),
                              .output = cpu_codec_of(node->outputs[0])};
    mean.by = tenon_mean_multiplier(mean.input.scale, mean.output.scale, (int64_t)around.length);
    struct cpu_step *step = cpu_add_node_step(builder, sizeof mean);
    if (!step)
        return true;
    memcpy(step->data, &mean, sizeof mean);
    step->task = exact_mean_task;
    step->tasks = around.outer;
    step->work = (double)node->inputs[0]->bytes;
    step->scratch_bytes = cpu_product(around.inner, sizeof(int32_t));
    return true;
}

bool cpu_build_reduce(struct cpu_builder *builder, const struct cpu_group *group)
{
    const tenon_node *node = group->node;
    const tenon_tensor *input = node->inputs[0], *output = group->output;
    struct reduction data;
    if (!cpu_has_codec(input) || !cpu_has_codec(output) || input->type != output->type ||
        !around_axes(node, &data.around))
        return false;
    if (!cpu_can_be_float(builder, input))
        return build_exact_mean(builder, node, data.around);
    const struct around *around = &data.around;
    data.reduce =
        (struct cpu_reduce){.kind = node->op == TENON_OP_REDUCE_MAX   ? CPU_REDUCE_MAX
                                    : node->op == TENON_OP_REDUCE_MIN ? CPU_REDUCE_MIN
                                                                      : CPU_REDUCE_SUM,
                            .input = cpu_codec_of(input),
                            .output = cpu_codec_of(output),
                            .length = around->length,
                            .stride = around->inner * tenon_type_bytes(input->type),
                            .factor = node->op == TENON_OP_REDUCE_MEAN ? 1 / (float)around->length : 1};
    data.results_per_task =
        cpu_round_up(cpu_divide_up(REDUCE_TASK, around->length), around->inner > 1 ? REDUCE_COLUMNS : 1);
    data.tasks_per_outer = cpu_divide_up(around->inner, data.results_per_task);
    struct cpu_value *value = cpu_value_of(builder, input);
    struct cpu_step *step = cpu_add_step(builder, &value, 1, cpu_value_of(builder, output), sizeof data);
    if (!step)
        return true;
    memcpy(step->data, &data, sizeof data);
    step->task = reduce_task;
    step->tasks = around->inner > 1 ? around->outer * data.tasks_per_outer
                                    : cpu_divide_up(around->outer, data.results_per_task);
    step->work = 3.0 * (double)tenon_elements(input) / (double)builder->kernels->lanes;
    return true;
}
