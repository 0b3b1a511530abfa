/* The integer LSTM: int8 values and weights, int16 gates and cell state. */
#include "fixed_point.h"
#include "quantized.h"

enum { INPUT_GATE, FORGET_GATE, CELL_GATE, OUTPUT_GATE, GATES };

/* Absent, or of this type with one scale or one for each row. */
static bool is_weight(const tenon_node *node, uint32_t index, tenon_type type)
{
    const tenon_tensor *tensor = tenon_input(node, index);
    if (!tensor)
        return true;
    bool scaled = tensor->quant.count == 1 || (tensor->quant.count > 1 && tensor->quant.axis == 0);
    return tensor->type == type && (scaled || type == TENON_TYPE_INT32);
}

static bool takes_lstm(const tenon_node *node)
{
    const tenon_tensor *h = tenon_input(node, RNN_HIDDEN);
    const tenon_tensor *c = tenon_input(node, LSTM_CELL);
    int exponent;
    return is_quantized(node->inputs[RNN_X]) && node->inputs[RNN_X]->type == TENON_TYPE_INT8 &&
           is_quantized(h) && h->type == TENON_TYPE_INT8 && is_quantized(c) && is_wide(c) &&
           is_power_of_two(scale_of(c), &exponent) && exponent >= -15 && exponent <= -9 &&
           same_encoding(node->outputs[0], h) && same_encoding(node->outputs[1], h) &&
           same_encoding(node->outputs[2], c) && is_weight(node, RNN_WEIGHTS, TENON_TYPE_INT8) &&
           is_weight(node, RNN_RECURRENT, TENON_TYPE_INT8) && is_weight(node, RNN_BIAS, TENON_TYPE_INT32) &&
           is_weight(node, LSTM_PEEPHOLE, TENON_TYPE_INT16) && is_weight(node, LSTM_NORM, TENON_TYPE_INT16) &&
           is_weight(node, LSTM_PROJECTION, TENON_TYPE_INT8) &&
           is_weight(node, LSTM_PROJECTION_BIAS, TENON_TYPE_INT32) &&
           tenon_attr_find(node, TENON_ATTR_INNER_SCALES) && !tenon_input(node, RNN_LENGTHS) &&
           !tenon_attr_find(node, TENON_ATTR_ACTIVATIONS) && !tenon_attr_find(node, TENON_ATTR_GATE_CLIP);
}

static size_t lstm_scratch(const tenon_node *node)
{
    return (size_t)node->inputs[LSTM_CELL]->shape.dims[1] * (GATES * sizeof(int16_t) + sizeof(int8_t));
}

typedef struct lstm {
    const tenon_node *node;
    source in[LSTM_PROJECTION_BIAS + 1];
    size_t width; /* of the input */
    size_t cells;
    size_t size; /* of the output */
    int cell_exponent;
    int16_t *gates;
    int8_t *hidden;
} lstm;

static int8_t saturate8(int64_t value)
{
    return (int8_t)tenon_clamp(value, INT8_MIN, INT8_MAX);
}

static float inner_scale(const lstm *l, uint32_t index)
{
    return tenon_attr_float_at(l->node, TENON_ATTR_INNER_SCALES, index);
}

static int32_t optional(const source *from, size_t index)
{
    return from->data ? stored(from, index) : 0;
}

/* One row of a matrix times a vector, plus a bias, on the scale `to`. */
static int32_t row_product(const lstm *l, uint32_t matrix, size_t row, const int8_t *vector, int32_t zero,
                           float from, int32_t bias, float to)
{
    const tenon_tensor *weights = l->node->inputs[matrix];
    size_t width = (size_t)weights->shape.dims[1];
    int64_t sum = bias;
    for (size_t i = 0; i < width; i++)
        sum += stored(&l->in[matrix], row * width + i) * (vector[i] - zero);
    return tenon_rescale((int32_t)sum, tenon_mul_multiplier(scale_at(weights, row), from, to));
}

static void normalize_gate(const lstm *l, size_t first_row, int16_t *gate)
{
    int64_t sum = 0;
    int64_t squares = 0;
    int64_t count = (int64_t)l->cells;
    if (count == 0)
        return;
    for (size_t i = 0; i < l->cells; i++) {
        sum += gate[i];
        squares += gate[i] * gate[i];
    }
    float scale = scale_at(l->node->inputs[LSTM_NORM], first_row);
    int64_t mean = sum * 1024 / count;
    int32_t variance = (int32_t)((squares * ((1 << 20) / count) - mean * mean) / (1 << 20));
    struct tenon_multiplier by_deviation =
        fixed_inverse_sqrt(variance >= 1 ? variance : (int32_t)fminf(10000 * scale, 1 << 30));
    struct tenon_multiplier to_gate = tenon_multiplier_of(ldexp(scale, 12));
    for (size_t i = 0; i < l->cells; i++) {
        int64_t value = tenon_rescale((int32_t)(1024 * gate[i] - mean), by_deviation);
        value = (int32_t)(value * stored(&l->in[LSTM_NORM], first_row + i) +
                          optional(&l->in[RNN_BIAS], first_row + i));
        gate[i] = saturate16(tenon_rescale(tenon_rounded_average(value, 1024), to_gate));
    }
}

static const int16_t *compute_gate(const lstm *l, uint32_t which, const int8_t *x, const int8_t *h,
                                   const int16_t *c)
{
    const tenon_tensor *const *tensors = l->node->inputs;
    int16_t *gate = l->gates + which * l->cells;
    float scale = inner_scale(l, which);
    for (size_t i = 0; i < l->cells; i++) {
        size_t row = which * l->cells + i;
        int32_t bias = l->in[LSTM_NORM].data ? 0 : optional(&l->in[RNN_BIAS], row);
        int64_t sum = saturate16(
            row_product(l, RNN_WEIGHTS, row, x, l->in[RNN_X].zero, scale_of(tensors[RNN_X]), bias, scale));
        sum = saturate16(sum + row_product(l, RNN_RECURRENT, row, h, l->in[RNN_HIDDEN].zero,
                                           scale_of(tensors[RNN_HIDDEN]), 0, scale));
        if (l->in[LSTM_PEEPHOLE].data && which != CELL_GATE) {
            size_t at = which == OUTPUT_GATE ? row - l->cells : row;
            struct tenon_multiplier by = tenon_mul_multiplier(ldexpf(1, l->cell_exponent),
                                                              scale_at(tensors[LSTM_PEEPHOLE], at), scale);
            sum += tenon_rescale(stored(&l->in[LSTM_PEEPHOLE], at) * c[i], by);
        }
        gate[i] = saturate16(sum);
    }
    if (l->in[LSTM_NORM].data)
        normalize_gate(l, which * l->cells, gate);
    for (size_t i = 0; i < l->cells; i++)
        gate[i] = which == CELL_GATE ? fixed_tanh16(gate[i], 3) : fixed_sigmoid16(gate[i]);
    return gate;
}

/* Clips to +-bound, converted to stored units and rounded toward zero. A bound that becomes 0 means no
 * clip. */
static int32_t clip(int32_t value, float bound, float scale, int32_t max)
{
    int32_t units = (int32_t)fmaxf(fminf(bound / scale, (float)max), 0);
    return isinf(bound) || units == 0 ? value : tenon_clamp(value, -units, units);
}

static void update_cells(const lstm *l, const int8_t *x, const int8_t *h, int16_t *c)
{
    bool coupled = inner_scale(l, INPUT_GATE) == 0;
    const int16_t *input = coupled ? NULL : compute_gate(l, INPUT_GATE, x, h, c);
    const int16_t *forget = compute_gate(l, FORGET_GATE, x, h, c);
    const int16_t *candidate = compute_gate(l, CELL_GATE, x, h, c);
    float bound = tenon_attr_float(l->node, TENON_ATTR_CELL_CLIP);
    for (size_t i = 0; i < l->cells; i++) {
        int32_t admitted = (input ? input[i] : INT16_MAX - forget[i]) * candidate[i];
        int32_t sum = (int16_t)tenon_rounding_shift(forget[i] * c[i], 15) +
                      (int16_t)tenon_rounding_shift(admitted, 30 + l->cell_exponent);
        c[i] = (int16_t)clip(saturate16(sum), bound, scale_of(l->node->inputs[LSTM_CELL]), INT16_MAX);
    }
}

static void update_output(const lstm *l, const int8_t *x, int8_t *h, const int16_t *c)
{
    const int16_t *output = compute_gate(l, OUTPUT_GATE, x, h, c);
    bool projects = l->in[LSTM_PROJECTION].data;
    int32_t zero = tenon_attr_int(l->node, TENON_ATTR_INNER_ZERO_POINT);
    float scale = inner_scale(l, GATES);
    struct tenon_multiplier by = tenon_multiplier_of(0x1p-30F / scale);
    for (size_t i = 0; i < l->cells; i++) {
        int64_t value = tenon_rescale(output[i] * fixed_tanh16(c[i], 15 + l->cell_exponent), by);
        (projects ? l->hidden : h)[i] = saturate8(value + zero);
    }
    float h_scale = scale_of(l->node->inputs[RNN_HIDDEN]);
    for (size_t i = 0; projects && i < l->size; i++) {
        int32_t bias = optional(&l->in[LSTM_PROJECTION_BIAS], i);
        int64_t value = row_product(l, LSTM_PROJECTION, i, l->hidden, zero, scale, bias, h_scale);
        h[i] = (int8_t)clip(saturate8(value + l->in[RNN_HIDDEN].zero),
                            tenon_attr_float(l->node, TENON_ATTR_MAX), h_scale, INT8_MAX);
    }
}

static void run_lstm(const reference_task *task)
{
    const tenon_node *node = task->node;
    const tenon_shape *shape = &node->inputs[RNN_X]->shape;
    lstm l = {.node = node,
              .width = (size_t)shape->dims[2],
              .cells = (size_t)node->inputs[LSTM_CELL]->shape.dims[1],
              .size = (size_t)node->inputs[RNN_HIDDEN]->shape.dims[1],
              .gates = task->scratch};
    if (!node->outputs[1]->bytes || !node->outputs[2]->bytes)
        return;
    l.hidden = (int8_t *)(l.gates + GATES * l.cells);
    is_power_of_two(scale_of(node->inputs[LSTM_CELL]), &l.cell_exponent);
    for (uint32_t i = 0; i <= LSTM_PROJECTION_BIAS; i++)
        l.in[i] = source_of(task, i);
    memcpy(task->outputs[1], task->inputs[RNN_HIDDEN], node->outputs[1]->bytes);
    memcpy(task->outputs[2], task->inputs[LSTM_CELL], node->outputs[2]->bytes);

    size_t steps = (size_t)shape->dims[0];
    size_t batch = (size_t)shape->dims[1];
    for (size_t step = 0; step < steps; step++)
        for (size_t member = 0; member < batch; member++) {
            if (!reference_may_continue(task->poller, (uint64_t)GATES * l.cells * (l.width + l.size)))
                return;
            size_t row =
                (tenon_attr_int(node, TENON_ATTR_REVERSE) ? steps - 1 - step : step) * batch + member;
            const int8_t *x = (const int8_t *)task->inputs[RNN_X] + row * l.width;
            int8_t *h = (int8_t *)task->outputs[1] + member * l.size;
            int16_t *c = (int16_t *)task->outputs[2] + member * l.cells;
            update_cells(&l, x, h, c);
            update_output(&l, x, h, c);
            memcpy((int8_t *)task->outputs[0] + row * l.size, h, l.size);
        }
}

const quantized_kernel quantized_lstm = {takes_lstm, run_lstm, lstm_scratch};
