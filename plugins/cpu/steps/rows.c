/* Operators along an axis: softmax, layer norm, reductions and arg max. */
#include "steps.h"

enum { REDUCE_TASK = 16384 /* elements */, REDUCE_COLUMNS = 4 * CPU_MAX_LANES, INDEX_BLOCK = 256 };

struct rows {
    size_t columns;
    float parameter;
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

static void compute_softmax(const struct cpu_step *step, const struct cpu_band *band)
{
    const struct rows *rows = step->data;
    step->plugin->isa->kernels->softmax(
        cpu_floats_in(cpu_band_input(step, band)), cpu_floats_out(band->output),
        cpu_band_bytes(step, band) / sizeof(float) / rows->columns, rows->columns, rows->parameter);
}

static void compute_layer_norm(const struct cpu_step *step, const struct cpu_band *band)
{
    const struct rows *rows = step->data;
    step->plugin->isa->kernels->layer_norm(
        cpu_floats_in(cpu_band_input(step, band)), cpu_floats_in(band->sides[0]),
        cpu_floats_in(band->sides[1]), cpu_floats_out(band->output),
        cpu_band_bytes(step, band) / sizeof(float) / rows->columns, rows->columns, rows->parameter);
}

/* An axis other than the last is moved there and back. */
static void add_float_rows(struct cpu_builder *builder, const tenon_node *node, struct around around,
                           float parameter, struct cpu_layer_spec spec)
{
    struct rows rows = {.columns = around.length, .parameter = parameter};
    spec.input = cpu_float_input(builder, node->inputs[0]);
    struct cpu_value *output = spec.output = cpu_float_output(builder, node->outputs[0]);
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
    cpu_finish_output(builder, node->outputs[0], output);
}

bool cpu_build_softmax(struct cpu_builder *builder, const struct cpu_group *group)
{
    const tenon_node *node = group->node;
    float beta = tenon_attr_float(node, TENON_ATTR_BETA);
    if (!(beta > 0) || !node->inputs[0]->shape.rank || !cpu_can_be_float(builder, node->inputs[0]) ||
        !cpu_can_be_float(builder, group->output))
        return false;
    add_float_rows(builder, node, around_axis(node), beta,
                   (struct cpu_layer_spec){.compute = compute_softmax, .work = 20});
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

bool cpu_build_layer_norm(struct cpu_builder *builder, const struct cpu_group *group)
{
    const tenon_node *node = group->node;
    struct around around;
    if (tenon_attr_int(node, TENON_ATTR_RMS) || !around_axes(node, &around) ||
        !cpu_can_be_float(builder, group->output))
        return false;
    for (uint32_t i = 0; i < node->input_count; i++)
        if (!cpu_can_be_float(builder, node->inputs[i]) ||
            (i && node->inputs[i] && !runs_along(node->inputs[i], node)))
            return false;
    struct cpu_layer_spec spec = {.compute = compute_layer_norm, .work = 10};
    for (uint32_t i = 0; i < 2; i++)
        spec.sides[i] = cpu_float_input(builder, tenon_input(node, 1 + i));
    add_float_rows(builder, node, around, tenon_attr_float(node, TENON_ATTR_EPSILON), spec);
    return true;
}

static void compute_arg_max(const struct cpu_step *step, const struct cpu_band *band)
{
    const struct rows *rows = step->data;
    const uint8_t *input = (const uint8_t *)cpu_band_input(step, band);
    size_t count = cpu_band_bytes(step, band) / rows->index_size;
    for (size_t done = 0; done < count; done += INDEX_BLOCK) {
        int32_t indices[INDEX_BLOCK];
        size_t block = cpu_min(INDEX_BLOCK, count - done);
        step->plugin->isa->kernels->byte_arg_max(input + done * rows->columns, rows->flip, block,
                                                 rows->columns, indices);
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
    if (!cpu_is_byte(input->type) || input->quant.count > 1 || !input->shape.rank ||
        tenon_attr_int(node, TENON_ATTR_LAST) || tenon_attr_int(node, TENON_ATTR_SMALLEST))
        return false;
    struct around around = around_axis(node);
    if (around.length > UINT16_MAX)
        return false;
    struct rows rows = {.columns = around.length,
                        .flip = cpu_codec_of(input).flip,
                        .index_size = tenon_type_bytes(group->output->type)};
    struct cpu_value *bytes = cpu_value_of(builder, input);
    if (around.inner > 1)
        bytes = cpu_add_swap(builder, bytes, NULL, around.outer, around.length, around.inner, 1);
    struct cpu_lines lines = lines_of_rows(&input->shape, around);
    cpu_add_layer(builder,
                  &(struct cpu_layer_spec){.compute = compute_arg_max,
                                           .input = bytes,
                                           .output = cpu_value_of(builder, group->output),
                                           .from = lines,
                                           .to = {lines.images, lines.lines, lines.elements / around.length},
                                           .input_size = 1,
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
