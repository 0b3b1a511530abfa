/* Functions of two tensors, with broadcasting. */
#include "ops.h"

enum { SHORTEST_ROW = 64 };

/* The output's axes, merged as far as both operands allow. The last is a row, and there are at least two. */
struct broadcast {
    struct cpu_binary_rows rows;
    int32_t rank;
    size_t dims[TENON_MAX_RANK + 2], strides[2][TENON_MAX_RANK + 2];
    int banded; /* the operand that comes as the layer's input, or -1 */
};

static void compute_binary(const struct cpu_step *step, const struct cpu_band *band)
{
    const struct broadcast *data = step->data;
    const int32_t last = data->rank - 1;
    const size_t start = cpu_band_offset(step, band) / sizeof(float), columns = data->dims[last];
    const size_t end = start + cpu_band_bytes(step, band) / sizeof(float);
    struct cpu_binary_rows rows = data->rows;
    for (size_t at = start; at < end; at += rows.rows * rows.columns) {
        size_t offsets[2] = {0, 0}, rest = at;
        for (int32_t axis = last; rest; axis--) {
            size_t index = rest % data->dims[axis];
            rest /= data->dims[axis];
            offsets[0] += index * data->strides[0][axis];
            offsets[1] += index * data->strides[1][axis];
        }
        const float *operands[2];
        for (int i = 0; i < 2; i++)
            operands[i] = i == data->banded ? cpu_floats_in(cpu_band_input(step, band)) + (at - start)
                                            : cpu_floats_in(band->sides[i]) + offsets[i];
        rows.a = operands[0];
        rows.b = operands[1];
        rows.output = cpu_floats_out(band->output) + (at - start);
        rows.columns = cpu_min(columns - at % columns, end - at);
        size_t rows_left = data->dims[last - 1] - at / columns % data->dims[last - 1];
        rows.rows = rows.columns < columns ? 1 : cpu_min(rows_left, (end - at) / columns);
        step->plugin->isa->kernels->binary(&rows);
    }
}

static struct broadcast broadcast_of(const tenon_shape *a, const tenon_shape *b, const tenon_shape *output)
{
    size_t strides[2][TENON_MAX_RANK];
    tenon_broadcast_strides(a, output->rank, strides[0]);
    tenon_broadcast_strides(b, output->rank, strides[1]);
    struct broadcast merged = {.rank = 1, .dims = {1}};
    for (int32_t axis = 0; axis < output->rank; axis++) {
        size_t size = (size_t)output->dims[axis];
        int32_t at = merged.rank - 1;
        if (size == 1)
            continue;
        if (!at || merged.strides[0][at] != strides[0][axis] * size ||
            merged.strides[1][at] != strides[1][axis] * size)
            merged.dims[at = merged.rank++] = 1;
        merged.dims[at] *= size;
        merged.strides[0][at] = strides[0][axis];
        merged.strides[1][at] = strides[1][axis];
    }
    if (merged.rank == 1)
        merged.dims[merged.rank++] = 1;
    int32_t last = merged.rank - 1;
    merged.rows = (struct cpu_binary_rows){.a_step = merged.strides[0][last],
                                           .b_step = merged.strides[1][last],
                                           .a_stride = merged.strides[0][last - 1],
                                           .b_stride = merged.strides[1][last - 1]};
    return merged;
}

struct operand {
    struct cpu_value *value;
    const tenon_shape *shape;
    uint32_t age; /* the later operand is the likelier to be still in a chain */
};

static void add_binary(struct cpu_builder *builder, enum cpu_binary kind, struct operand a, struct operand b,
                       struct cpu_value *output, const tenon_shape *shape)
{
    struct broadcast data = broadcast_of(a.shape, b.shape, shape);
    size_t count = tenon_shape_elements(shape);
    bool a_whole = tenon_shape_elements(a.shape) == count, b_whole = tenon_shape_elements(b.shape) == count;
    data.banded = b_whole && (!a_whole || b.age > a.age) ? 1 : a_whole ? 0 : -1;
    data.rows.kind = kind;
    data.rows.min = tenon_attr_float(builder->node, TENON_ATTR_MIN);
    data.rows.max = tenon_attr_float(builder->node, TENON_ATTR_MAX);
    struct cpu_layer_spec spec = {.compute = compute_binary,
                                  .sides = {a.value, b.value},
                                  .output = output,
                                  .from = cpu_lines_of(shape, 1),
                                  .to = cpu_lines_of(shape, 1),
                                  .input_size = sizeof(float),
                                  .output_size = sizeof(float),
                                  .data = &data,
                                  .data_bytes = sizeof data,
                                  .work = data.dims[data.rank - 1] < SHORTEST_ROW ? 8 : 5};
    if (data.banded >= 0) {
        spec.input = spec.sides[data.banded];
        spec.sides[data.banded] = NULL;
    }
    cpu_add_layer(builder, &spec);
}

static struct operand operand_of(struct cpu_builder *builder, const tenon_tensor *tensor)
{
    return (struct operand){cpu_float_input(builder, tensor), &tensor->shape,
                            tensor->producer ? tensor->producer->id + 1 : 0};
}

void cpu_add_affine(struct cpu_builder *builder, struct cpu_value *input, const tenon_tensor *gain,
                    const tenon_tensor *bias, struct cpu_value *output)
{
    const tenon_shape *shape = &builder->node->outputs[0]->shape;
    if (gain && output) {
        struct cpu_value *scaled = bias ? cpu_new_value(builder, output->bytes) : output;
        add_binary(builder, CPU_BINARY_MULTIPLY, (struct operand){input, shape, UINT32_MAX},
                   operand_of(builder, gain), scaled, shape);
        input = scaled;
    }
    if (bias)
        add_binary(builder, CPU_BINARY_ADD, (struct operand){input, shape, UINT32_MAX},
                   operand_of(builder, bias), output, shape);
}

struct byte_sum {
    struct cpu_byte_sum sum;
    bool b_is_banded;
};

static void compute_byte_sum(const struct cpu_step *step, const struct cpu_band *band)
{
    const struct byte_sum *data = step->data;
    const uint8_t *banded = (const uint8_t *)cpu_band_input(step, band);
    const uint8_t *side = (const uint8_t *)band->sides[0] + cpu_band_offset(step, band);
    step->plugin->isa->kernels->byte_sum(&data->sum, data->b_is_banded ? side : banded,
                                         data->b_is_banded ? banded : side, (uint8_t *)band->output,
                                         cpu_band_bytes(step, band));
}

static bool build_byte_sum(struct cpu_builder *builder, const tenon_node *node)
{
    const tenon_tensor *a = node->inputs[0], *b = node->inputs[1], *output = node->outputs[0];
    if ((node->op != TENON_OP_ADD && node->op != TENON_OP_SUB) || !cpu_has_byte_codec(a) ||
        !cpu_has_byte_codec(b) || !cpu_has_byte_codec(output) || a->bytes != output->bytes ||
        b->bytes != output->bytes)
        return false;
    struct byte_sum data = {
        {cpu_codec_of(a), cpu_codec_of(b), cpu_result_codec(output, node), .exact = builder->plugin->exact},
        b->producer && (!a->producer || b->producer->id > a->producer->id)};
    data.sum.scaling = tenon_add_scaling_of(data.sum.a.scale, data.sum.b.scale, data.sum.output.scale, false);
    if (node->op == TENON_OP_SUB)
        data.sum.b.scale = -data.sum.b.scale;
    struct cpu_lines lines = cpu_lines_of(&output->shape, 1);
    cpu_add_layer(builder,
                  &(struct cpu_layer_spec){.compute = compute_byte_sum,
                                           .input = cpu_value_of(builder, data.b_is_banded ? b : a),
                                           .sides = {cpu_value_of(builder, data.b_is_banded ? a : b)},
                                           .output = cpu_value_of(builder, output),
                                           .from = lines,
                                           .to = lines,
                                           .input_size = 1,
                                           .output_size = 1,
                                           .data = &data,
                                           .data_bytes = sizeof data,
                                           .work = 7});
    return true;
}

static bool binary_kind(const tenon_node *node, enum cpu_binary *kind)
{
    switch (node->op) {
    case TENON_OP_ADD: *kind = CPU_BINARY_ADD; break;
    case TENON_OP_SUB: *kind = CPU_BINARY_SUBTRACT; break;
    case TENON_OP_MUL: *kind = CPU_BINARY_MULTIPLY; break;
    case TENON_OP_DIV: *kind = CPU_BINARY_DIVIDE; break;
    case TENON_OP_MINIMUM: *kind = CPU_BINARY_MINIMUM; break;
    case TENON_OP_MAXIMUM: *kind = CPU_BINARY_MAXIMUM; break;
    case TENON_OP_SQUARED_DIFFERENCE: *kind = CPU_BINARY_SQUARED_DIFFERENCE; break;
    case TENON_OP_PRELU: *kind = CPU_BINARY_PRELU; break;
    default: return false;
    }
    return !tenon_attr_int(node, TENON_ATTR_FLOOR);
}

static bool is_square(const tenon_node *node)
{
    const tenon_tensor *power = node->inputs[1];
    return node->op == TENON_OP_POW && tenon_is_constant(power) && tenon_elements(power) == 1 &&
           tenon_constant_real(power, 0) == 2;
}

bool cpu_build_binary(struct cpu_builder *builder, const struct cpu_group *group)
{
    const tenon_node *node = group->node;
    if (build_byte_sum(builder, node))
        return true;
    const tenon_tensor *a = node->inputs[0], *b = is_square(node) ? a : node->inputs[1];
    enum cpu_binary kind = CPU_BINARY_MULTIPLY;
    if (!(is_square(node) || binary_kind(node, &kind)) || !cpu_can_be_float(builder, a) ||
        !cpu_can_be_float(builder, b) || !cpu_can_be_float(builder, group->output))
        return false;
    struct operand first = operand_of(builder, a), second = a == b ? first : operand_of(builder, b);
    struct cpu_value *output = cpu_float_output(builder, group->output);
    add_binary(builder, kind, first, second, output, &group->output->shape);
    cpu_finish_output(builder, group->output, output);
    return true;
}

/* A norm that could not be folded into its producer is a product and a sum with constants. */
bool cpu_build_batch_norm(struct cpu_builder *builder, const struct cpu_group *group)
{
    const tenon_node *node = group->node;
    const tenon_tensor *input = node->inputs[0];
    for (uint32_t i = 1; i < node->input_count; i++)
        if (!tenon_is_constant(node->inputs[i]))
            return false;
    if (input->type != TENON_TYPE_FLOAT32 || group->output->type != TENON_TYPE_FLOAT32)
        return false;
    int32_t axis = tenon_axis(node, input->shape.rank);
    size_t count = (size_t)input->shape.dims[axis];
    tenon_shape along = {.rank = input->shape.rank - axis};
    for (int32_t i = 0; i < along.rank; i++)
        along.dims[i] = i ? 1 : (int32_t)count;
    float *factors = cpu_keep(builder, 2 * count, sizeof(float));
    struct cpu_value *constants = cpu_keep(builder, 2, sizeof *constants);
    struct cpu_value *scaled = cpu_new_value(builder, input->bytes);
    if (!factors || !constants)
        return true;
    for (size_t i = 0; i < count; i++) {
        double factor =
            tenon_constant_real(node->inputs[1], i) / sqrt((double)tenon_constant_real(node->inputs[4], i) +
                                                           tenon_attr_float(node, TENON_ATTR_EPSILON));
        factors[i] = (float)factor;
        factors[count + i] = (float)(tenon_constant_real(node->inputs[2], i) -
                                     tenon_constant_real(node->inputs[3], i) * factor);
    }
    for (size_t i = 0; i < 2; i++)
        constants[i] = (struct cpu_value){.place = CPU_CONSTANT, .data = factors + i * count};
    add_binary(builder, CPU_BINARY_MULTIPLY, operand_of(builder, input),
               (struct operand){&constants[0], &along, 0}, scaled, &input->shape);
    add_binary(builder, CPU_BINARY_ADD, (struct operand){scaled, &input->shape, 1},
               (struct operand){&constants[1], &along, 0}, cpu_value_of(builder, group->output),
               &input->shape);
    return true;
}
