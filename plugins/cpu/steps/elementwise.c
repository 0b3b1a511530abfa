/* Functions of one tensor: float ones, conversions, and tables for anything from one byte to another. */
#include "../reference/reference.h"
#include "steps.h"

struct conversion {
    struct cpu_codec codec;
    bool ties_to_even;
};

static void add_map(struct cpu_builder *builder, const tenon_shape *shape, struct cpu_layer_spec spec)
{
    spec.from = spec.to = cpu_lines_of(shape, 1);
    cpu_add_layer(builder, &spec);
}

struct cpu_function cpu_function_of(const tenon_node *node)
{
    float alpha = tenon_attr_float(node, TENON_ATTR_ALPHA);
    switch (node->op) {
    case TENON_OP_CLAMP:
        return (struct cpu_function){CPU_UNARY_CLAMP, tenon_attr_float(node, TENON_ATTR_MIN),
                                     tenon_attr_float(node, TENON_ATTR_MAX)};
    case TENON_OP_HARD_SIGMOID:
        return (struct cpu_function){CPU_UNARY_HARD_SIGMOID, alpha, tenon_attr_float(node, TENON_ATTR_BETA)};
    case TENON_OP_GELU:
        return (struct cpu_function){
            .kind = tenon_attr_int(node, TENON_ATTR_APPROXIMATE) ? CPU_UNARY_GELU_TANH : CPU_UNARY_GELU};
    default: break;
    }
    static const enum cpu_unary kinds[TENON_OP_COUNT] = {
        [TENON_OP_LEAKY_RELU] = CPU_UNARY_LEAKY, [TENON_OP_HARD_SWISH] = CPU_UNARY_HARD_SWISH,
        [TENON_OP_SIGMOID] = CPU_UNARY_SIGMOID,  [TENON_OP_SWISH] = CPU_UNARY_SWISH,
        [TENON_OP_TANH] = CPU_UNARY_TANH,        [TENON_OP_ERF] = CPU_UNARY_ERF,
        [TENON_OP_EXP] = CPU_UNARY_EXP,          [TENON_OP_SQRT] = CPU_UNARY_SQRT,
        [TENON_OP_RSQRT] = CPU_UNARY_RSQRT,      [TENON_OP_ABS] = CPU_UNARY_ABS,
        [TENON_OP_NEG] = CPU_UNARY_NEGATE,
    };
    return (struct cpu_function){.kind = kinds[node->op], .first = alpha};
}

static void compute_unary(const struct cpu_step *step, const struct cpu_band *band)
{
    step->plugin->isa->kernels->unary(step->data, cpu_floats_in(cpu_band_input(step, band)),
                                      cpu_floats_out(band->output),
                                      cpu_band_bytes(step, band) / sizeof(float));
}

bool cpu_build_unary(struct cpu_builder *builder, const struct cpu_group *group)
{
    const tenon_tensor *input = group->node->inputs[0];
    struct cpu_function function = cpu_function_of(group->node);
    if (function.kind == CPU_UNARY_NONE || !cpu_can_be_float(builder, input) ||
        !cpu_can_be_float(builder, group->output))
        return false;
    struct cpu_value *floats = cpu_float_input(builder, input),
                     *output = cpu_float_output(builder, group->output);
    add_map(builder, &input->shape,
            (struct cpu_layer_spec){.compute = compute_unary,
                                    .input = floats,
                                    .output = output,
                                    .input_size = sizeof(float),
                                    .output_size = sizeof(float),
                                    .data = &function,
                                    .data_bytes = sizeof function,
                                    .work = function.kind >= CPU_UNARY_SIGMOID ? 16 : 4});
    cpu_finish_output(builder, group->output, output);
    return true;
}

static void compute_decode(const struct cpu_step *step, const struct cpu_band *band)
{
    step->plugin->isa->kernels->decode(step->data, cpu_band_input(step, band), cpu_floats_out(band->output),
                                       cpu_band_bytes(step, band) / sizeof(float));
}

static void compute_from_int32(const struct cpu_step *step, const struct cpu_band *band)
{
    step->plugin->isa->kernels->from_int32((const int32_t *)cpu_band_input(step, band),
                                           cpu_floats_out(band->output),
                                           cpu_band_bytes(step, band) / sizeof(float));
}

static void compute_encode(const struct cpu_step *step, const struct cpu_band *band)
{
    const struct conversion *conversion = step->data;
    step->plugin->isa->kernels->encode(
        &conversion->codec, conversion->ties_to_even, cpu_floats_in(cpu_band_input(step, band)), band->output,
        cpu_band_bytes(step, band) / cpu_storage_size(conversion->codec.storage));
}

static void add_to_float(struct cpu_builder *builder, const tenon_tensor *tensor, struct cpu_codec codec,
                         struct cpu_value *floats)
{
    add_map(builder, &tensor->shape,
            (struct cpu_layer_spec){.compute = tensor->type == TENON_TYPE_INT32 ? compute_from_int32
                                                                                : compute_decode,
                                    .input = cpu_value_of(builder, tensor),
                                    .output = floats,
                                    .input_size = tenon_type_bytes(tensor->type),
                                    .output_size = sizeof(float),
                                    .data = &codec,
                                    .data_bytes = sizeof codec,
                                    .work = 4});
}

void cpu_add_decode(struct cpu_builder *builder, const tenon_tensor *tensor, struct cpu_value *floats)
{
    add_to_float(builder, tensor, cpu_codec_of(tensor), floats);
}

void cpu_add_encode(struct cpu_builder *builder, struct cpu_value *floats, const tenon_tensor *tensor,
                    bool ties_to_even)
{
    struct conversion conversion = {cpu_codec_of(tensor), ties_to_even};
    add_map(builder, &tensor->shape,
            (struct cpu_layer_spec){.compute = compute_encode,
                                    .input = floats,
                                    .output = cpu_value_of(builder, tensor),
                                    .input_size = sizeof(float),
                                    .output_size = tenon_type_bytes(tensor->type),
                                    .data = &conversion,
                                    .data_bytes = sizeof conversion,
                                    .work = 10});
}

static bool build_cast(struct cpu_builder *builder, const struct cpu_group *group)
{
    const tenon_tensor *input = group->node->inputs[0];
    if (input->type == group->output->type)
        return cpu_build_view(builder, group);
    if (group->output->type != TENON_TYPE_FLOAT32 ||
        (!cpu_is_byte(input->type) && input->type != TENON_TYPE_INT16 && input->type != TENON_TYPE_INT32))
        return false;
    struct cpu_codec stored = cpu_codec_of(input);
    stored.scale = 1;
    stored.zero_point = 0;
    add_to_float(builder, input, stored, cpu_value_of(builder, group->output));
    return true;
}

bool cpu_build_convert(struct cpu_builder *builder, const struct cpu_group *group)
{
    const tenon_node *node = group->node;
    const tenon_tensor *input = node->inputs[0], *output = group->output;
    if (node->op == TENON_OP_CAST)
        return build_cast(builder, group);
    if (!cpu_has_codec(input) || !cpu_has_codec(output) || input->type == output->type)
        return false;
    if (output->type == TENON_TYPE_FLOAT32) {
        cpu_add_decode(builder, input, cpu_value_of(builder, output));
        return true;
    }
    int32_t rounding = tenon_attr_int(node, TENON_ATTR_ROUNDING);
    if (rounding > TENON_ROUNDING_HALF_EVEN || !cpu_can_be_float(builder, input))
        return false;
    cpu_add_encode(builder, cpu_float_input(builder, input), output, rounding == TENON_ROUNDING_HALF_EVEN);
    return true;
}

static tenon_status run_dynamic_quantize(const struct cpu_step *step, const struct cpu_run *run)
{
    const struct cpu_kernels *kernels = step->plugin->isa->kernels;
    const float *input = cpu_floats_in(cpu_data(run, step->inputs[0]));
    const struct cpu_codec floats = {.storage = CPU_FLOAT, .scale = 1, .min = -INFINITY, .max = INFINITY};
    size_t count = step->outputs[0]->bytes;
    float low, high;
    kernels->reduce(&(struct cpu_reduce){CPU_REDUCE_MIN, floats, floats, count, sizeof(float), 1}, input,
                    &low, 1);
    kernels->reduce(&(struct cpu_reduce){CPU_REDUCE_MAX, floats, floats, count, sizeof(float), 1}, input,
                    &high, 1);
    low = fminf(low, 0);
    high = fmaxf(high, 0);
    float scale = high > low ? (high - low) / UINT8_MAX : 1;
    uint8_t zero = (uint8_t)nearbyintf(fminf(fmaxf(-low / scale, 0), UINT8_MAX));
    struct cpu_codec codec = {.storage = CPU_BYTE, .zero_point = zero, .scale = scale, .max = UINT8_MAX};
    kernels->encode(&codec, true, input, cpu_data(run, step->outputs[0]), count);
    memcpy(cpu_data(run, step->outputs[1]), &scale, sizeof scale);
    memcpy(cpu_data(run, step->outputs[2]), &zero, sizeof zero);
    return TENON_OK;
}

bool cpu_build_dynamic_quantize(struct cpu_builder *builder, const struct cpu_group *group)
{
    const tenon_node *node = group->node;
    if (node->inputs[0]->type != TENON_TYPE_FLOAT32)
        return false;
    struct cpu_step *step = cpu_add_node_step(builder, 0);
    if (step)
        step->run = run_dynamic_quantize;
    return true;
}

enum { TABLE_SIZE = 256 };

struct table {
    uint8_t entries[TABLE_SIZE];
};

static void compute_table(const struct cpu_step *step, const struct cpu_band *band)
{
    step->plugin->isa->kernels->look_up(step->data, (const uint8_t *)cpu_band_input(step, band),
                                        (uint8_t *)band->output, cpu_band_bytes(step, band));
}

/* Runs the reference kernel on every byte, so the table is exact. Operands but `varying` have one element. */
static bool fill_table(struct cpu_builder *builder, const tenon_node *node, uint32_t varying,
                       struct table *table)
{
    uint8_t every_byte[TABLE_SIZE];
    for (size_t i = 0; i < TABLE_SIZE; i++)
        every_byte[i] = (uint8_t)i;
    tenon_tensor tensors[3];
    const tenon_tensor *operands[3];
    const void *inputs[2] = {0};
    for (uint32_t i = 0; i <= node->input_count; i++) {
        bool is_long = i == varying || i == node->input_count;
        tensors[i] = i < node->input_count ? *node->inputs[i] : *node->outputs[0];
        tensors[i].shape = (tenon_shape){1, {is_long ? TABLE_SIZE : 1}};
        tensors[i].bytes = is_long ? TABLE_SIZE : 1;
        operands[i] = &tensors[i];
        if (i < node->input_count)
            inputs[i] = is_long ? every_byte : tensors[i].data;
    }
    tenon_node line = *node;
    line.inputs = operands;
    line.outputs = operands + node->input_count;
    char *scratch = cpu_temporary(builder, 1, reference_scratch(&line) + TENON_ALIGNMENT);
    if (!scratch)
        return true;
    reference_task task = {builder->call, &line, inputs, (void *[]){table->entries},
                           scratch + -(uintptr_t)scratch % TENON_ALIGNMENT};
    bool every_byte_is_valid = reference_run(&task) == TENON_OK;
    cpu_drop(builder, scratch);
    return every_byte_is_valid;
}

/* If the input comes from a table and goes nowhere else, that table does the work of both. */
static bool extend_table(struct cpu_builder *builder, const tenon_tensor *input, const struct table *table,
                         struct cpu_value *output)
{
    struct cpu_value *between = cpu_value_of(builder, input);
    struct cpu_step *writer = between ? between->writer : NULL;
    if (!writer || writer->layer.compute != compute_table || between->place != CPU_INNER ||
        input->user_count != 1 || input->output_count)
        return false;
    struct table *first = writer->data;
    for (size_t i = 0; i < TABLE_SIZE; i++)
        first->entries[i] = table->entries[first->entries[i]];
    writer->outputs[0] = output;
    output->writer = writer;
    return true;
}

bool cpu_build_table(struct cpu_builder *builder, const struct cpu_group *group)
{
    const tenon_node *node = group->node;
    uint32_t varying = node->input_count == 2 && tenon_is_constant(node->inputs[0]);
    for (uint32_t i = 0; i < node->input_count; i++) {
        const tenon_tensor *operand = node->inputs[i];
        if (!cpu_is_byte(operand->type) || operand->quant.count > 1 ||
            (i != varying && (!tenon_is_constant(operand) || operand->bytes != 1)))
            return false;
    }
    struct table table;
    if (!cpu_is_byte(group->output->type) || group->output->quant.count > 1 ||
        !fill_table(builder, node, varying, &table))
        return false;
    struct cpu_value *output = cpu_value_of(builder, group->output);
    if (output && !extend_table(builder, node->inputs[varying], &table, output))
        add_map(builder, &group->output->shape,
                (struct cpu_layer_spec){.compute = compute_table,
                                        .input = cpu_value_of(builder, node->inputs[varying]),
                                        .output = output,
                                        .input_size = 1,
                                        .output_size = 1,
                                        .data = &table,
                                        .data_bytes = sizeof table,
                                        .work = 8});
    return true;
}
