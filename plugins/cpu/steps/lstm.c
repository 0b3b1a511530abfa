/* The plain float LSTM. The inputs of all time steps are multiplied at once; each batch row is then a task.
 */
#include "products.h"

enum { X, WEIGHTS, RECURRENT, BIAS, HIDDEN, LENGTHS, CELL, FIRST_EXTRA };

struct lstm {
    size_t times, batch, units;
    bool reverse;
    float cell_limit;
    struct cpu_packed recurrent;
};

static void start_state(float *state, const char *given, size_t row, size_t units)
{
    if (given)
        memcpy(state, given + row * units * sizeof(float), units * sizeof(float));
    else
        memset(state, 0, units * sizeof(float));
}

static void lstm_task(const struct cpu_step *step, const struct cpu_run *run, size_t row, char *scratch)
{
    static const struct cpu_epilogue plain = {.output = {.min = -INFINITY, .max = INFINITY}};
    const struct lstm *lstm = step->data;
    const struct cpu_kernels *kernels = step->plugin->isa->kernels;
    size_t units = lstm->units;
    float *hidden = cpu_floats_out(cpu_data(run, step->outputs[1])) + row * units;
    float *cell = cpu_floats_out(cpu_data(run, step->outputs[2])) + row * units;
    start_state(hidden, cpu_data(run, step->inputs[1]), row, units);
    start_state(cell, cpu_data(run, step->inputs[2]), row, units);
    struct cpu_gemm gemm = {.rows = &(const char *){(const char *)hidden},
                            .row_count = 1,
                            .offsets = &(size_t){0},
                            .segments = 1,
                            .depth = units,
                            .weights = lstm->recurrent.data,
                            .end_column = 4 * units,
                            .output = scratch,
                            .epilogue = &plain};
    for (size_t i = 0; i < lstm->times; i++) {
        size_t at = ((lstm->reverse ? lstm->times - 1 - i : i) * lstm->batch + row) * units * sizeof(float);
        gemm.residual = cpu_data(run, step->inputs[0]) + 4 * at;
        kernels->gemm(&gemm);
        kernels->lstm_cell(cpu_floats_in(scratch), lstm->cell_limit, cell, hidden, units);
        memcpy(cpu_data(run, step->outputs[0]) + at, hidden, units * sizeof(float));
    }
}

static bool is_plain(const tenon_node *node)
{
    static const int32_t usual[] = {TENON_ACTIVATION_SIGMOID, TENON_ACTIVATION_TANH, TENON_ACTIVATION_TANH};
    const tenon_attr *activations = tenon_attr_find(node, TENON_ATTR_ACTIVATIONS);
    if (activations && (activations->count != 3 || memcmp(activations->values, usual, sizeof usual) != 0))
        return false;
    for (uint32_t i = 0; i < node->input_count; i++) {
        const tenon_tensor *input = node->inputs[i];
        if (!input)
            continue;
        bool is_weight = i >= WEIGHTS && i <= BIAS;
        if (i == LENGTHS || i >= FIRST_EXTRA || (!is_weight && input->type != TENON_TYPE_FLOAT32) ||
            (is_weight &&
             (!tenon_is_constant(input) || !(tenon_type_is_float(input->type) || input->quant.count))))
            return false;
    }
    for (uint32_t i = 0; i < node->output_count; i++)
        if (node->outputs[i]->type != TENON_TYPE_FLOAT32)
            return false;
    return !cpu_clamps(node) && tenon_attr_float(node, TENON_ATTR_GATE_CLIP) == INFINITY;
}

bool cpu_build_lstm(struct cpu_builder *builder, const struct cpu_group *group)
{
    const tenon_node *node = group->node;
    if (tenon_elements(node->inputs[X]) > INT32_MAX || !is_plain(node))
        return false;
    const tenon_tensor *x = node->inputs[X];
    size_t units = cpu_channels(node->inputs[RECURRENT]);
    struct cpu_matrix recurrent = {.tensor = node->inputs[RECURRENT],
                                   .groups = 1,
                                   .columns = 4 * units,
                                   .column_stride = units,
                                   .element_stride = 1,
                                   .segments = 1,
                                   .length = units};
    struct lstm lstm = {(size_t)x->shape.dims[0],
                        (size_t)x->shape.dims[1],
                        units,
                        tenon_attr_int(node, TENON_ATTR_REVERSE),
                        tenon_attr_float(node, TENON_ATTR_CELL_CLIP),
                        cpu_pack_floats(builder, &recurrent)};
    struct cpu_product product = {group, x, node->inputs[WEIGHTS], tenon_input(node, BIAS), 4 * units, false};
    struct cpu_conv_spec spec = cpu_pointwise_spec(&product, true);
    spec.input = cpu_value_of(builder, x);
    spec.output = cpu_new_value(builder, cpu_product(node->outputs[0]->bytes, 4));
    cpu_add_conv(builder, &spec);

    struct cpu_value *inputs[] = {spec.output, cpu_value_of(builder, tenon_input(node, HIDDEN)),
                                  cpu_value_of(builder, tenon_input(node, CELL))};
    struct cpu_step *step = cpu_add_step(builder, inputs, 3, NULL, sizeof lstm);
    if (!step)
        return true;
    memcpy(step->data, &lstm, sizeof lstm);
    step->task = lstm_task;
    step->tasks = lstm.batch;
    step->work =
        4.0 * (double)tenon_elements(node->outputs[0]) * (double)units / (double)builder->kernels->lanes;
    step->scratch_bytes = 4 * units * sizeof(float);
    return true;
}
