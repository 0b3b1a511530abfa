/* Recurrent layers. Their variable tensors become the session's state. */
#include "tflite.h"

/* The inputs of a one-way LSTM. Gates come in the order input, forget, cell, output. */
enum { WEIGHTS = 1, RECURRENT = 5, PEEPHOLE = 9, BIAS = 12, PROJECTION = 16, H = 18, C, NORM };
enum { GATES = 4, PEEPHOLE_GATES = 3 };
/* The options that all three LSTM operators start with. */
enum { ACTIVATION, CELL_CLIP, PROJECTION_CLIP };

static int32_t activation_of(operation *op, size_t field)
{
    switch (option_byte(op, field)) {
    case ACTIVATION_NONE: return TENON_ACTIVATION_NONE;
    case ACTIVATION_RELU: return TENON_ACTIVATION_RELU;
    case ACTIVATION_RELU6: return TENON_ACTIVATION_RELU6;
    case ACTIVATION_TANH: return TENON_ACTIVATION_TANH;
    default: refuse(op, "its activation must be NONE, RELU, RELU6 or TANH"); return TENON_ACTIVATION_NONE;
    }
}

/* Converters also mark an absent input with an empty tensor. */
static value optional(const operation *op, size_t index)
{
    value input = operand(op, index);
    return tenon_is_constant(input) && input->bytes == 0 ? NULL : input;
}

static bool gates_agree(operation *op, size_t first, size_t count)
{
    value last = optional(op, first + count - 1);
    for (size_t i = first; i < first + count; i++) {
        value gate = optional(op, i);
        if (!gate && i == first)
            continue;
        if (!gate || !last)
            malformed(op, "input %zu is missing", gate ? first + count - 1 : i);
        else if (require_constant(op, first + count - 1) && require_constant(op, i) &&
                 (gate->type != last->type || !tenon_shape_equal(&gate->shape, &last->shape) ||
                  gate->shape.rank < 1 || gate->shape.dims[0] > INT32_MAX / GATES || gate->quant.count > 1 ||
                  !gate->bytes))
            malformed(op, "inputs %zu and %zu differ in type or shape, or have several scales", i,
                      first + count - 1);
    }
    return healthy(op->importer);
}

/* A coupled input gate is 1 - sigmoid(z) of the forget gate's z, which is sigmoid(-z): `sign` negates it. */
static value stack_real(operation *op, size_t first, size_t count, tenon_shape shape, float sign)
{
    if (op->in[first + count - 1]->type == TENON_TYPE_FLOAT64) {
        refuse(op, "float64 weights are not supported");
        return NULL;
    }
    void *data = NULL;
    value stacked = tenon_create_constant(op->call, NULL, TENON_TYPE_FLOAT32, shape, NULL, &data);
    float *next = data;
    for (size_t i = first; stacked && i < first + count; i++) {
        value gate = optional(op, i) ? op->in[i] : op->in[i + 1];
        for (size_t k = 0, elements = tenon_elements(gate); k < elements; k++)
            *next++ = (optional(op, i) ? 1 : sign) * tenon_constant_real(gate, k);
    }
    return stacked;
}

/* The integer kernel skips a coupled input gate, so the forget gate only fills its place. */
static value stack_stored(operation *op, size_t first, size_t count, tenon_shape shape)
{
    size_t rows = (size_t)shape.dims[0];
    float *scales = temporary(op->importer, rows, sizeof *scales);
    if (!scales)
        return NULL;
    for (size_t row = 0; row < rows; row++) {
        size_t i = first + row / (rows / count);
        value gate = optional(op, i) ? op->in[i] : op->in[i + 1];
        scales[row] = gate->quant.count ? gate->quant.scales[0] : 1;
    }
    void *data = NULL;
    value stacked = tenon_create_constant(op->call, NULL, op->in[first + 1]->type, shape,
                                          &(tenon_quant){(uint32_t)rows, 0, scales, NULL}, &data);
    for (size_t i = 0; stacked && i < count; i++) {
        value gate = optional(op, first + i) ? op->in[first + i] : op->in[first + i + 1];
        memcpy((char *)data + i * gate->bytes, gate->data, gate->bytes);
    }
    return stacked;
}

/* One constant from each gate's. NULL if the layer has none of this kind. */
static value stack_gates(operation *op, size_t first, size_t count, float coupled_sign)
{
    if (!optional(op, first + 1) || !gates_agree(op, first, count))
        return NULL;
    tenon_shape shape = op->in[first + 1]->shape;
    shape.dims[0] *= (int32_t)count;
    return op->in[0]->quant.count ? stack_stored(op, first, count, shape)
                                  : stack_real(op, first, count, shape, coupled_sign);
}

/* From the operator's five intermediate tensors. Without normalisation the gates are in Q3. */
static void read_inner_quant(operation *op, bool coupled, bool normalises, float scales[GATES + 1],
                             int32_t *zero_point)
{
    fb_vector intermediates = tenon_fb_vector_of(op->table, OPERATOR_INTERMEDIATES, 4);
    if (intermediates.count != GATES + 1 || option_byte(op, ACTIVATION) != ACTIVATION_TANH) {
        refuse(op, "a quantised LSTM needs tanh, 16-bit gates and five intermediate tensors");
        return;
    }
    for (size_t i = coupled; i <= GATES; i++) {
        declaration d;
        scales[i] = 0x1p-12F;
        if ((i < GATES && !normalises) || !declare(op->scope, tenon_fb_int_at(intermediates, i), &d))
            continue;
        if (d.quant.count != 1) {
            malformed(op, "intermediate tensor %zu has no scale", i);
            return;
        }
        scales[i] = d.quant.scales[0];
        *zero_point = d.quant.zero_points[0];
    }
}

static void write_state(operation *op, size_t input, value next)
{
    slot *place = &op->scope->slots[tenon_fb_int_at(op->inputs, input)];
    if (!place->state)
        malformed(op, "input %zu is its state, but not a variable tensor", input);
    else if (healthy(op->importer))
        place->parts[0] = next;
}

static value like(operation *op, value tensor)
{
    return tenon_new_tensor(op->call, NULL, tensor->type, &tensor->quant);
}

/* One direction's inputs, as offsets from those of a one-way LSTM. */
typedef struct direction {
    size_t weights_offset;
    size_t h;
    bool reverse;
    bool may_normalise;
} direction;

/* `x` and the result are time-major. */
static value run_lstm(operation *op, value x, direction way)
{
    size_t at = way.weights_offset;
    value h = operand(op, way.h);
    value c = operand(op, way.h + 1);
    if (!h || !c || !optional(op, at + WEIGHTS + 1) || !optional(op, at + RECURRENT + 1)) {
        malformed(op, "its weights or its state are missing");
        return NULL;
    }
    value norm = way.may_normalise ? stack_gates(op, NORM, GATES, 1) : NULL;
    value projection = optional(op, at + PROJECTION);
    value inputs[] = {x,
                      stack_gates(op, at + WEIGHTS, GATES, -1),
                      stack_gates(op, at + RECURRENT, GATES, -1),
                      stack_gates(op, at + BIAS, GATES, -1),
                      h,
                      NULL,
                      c,
                      stack_gates(op, at + PEEPHOLE, PEEPHOLE_GATES, -1),
                      norm,
                      projection,
                      projection ? optional(op, at + PROJECTION + 1) : NULL};

    int32_t activations[] = {TENON_ACTIVATION_SIGMOID, activation_of(op, ACTIVATION),
                             activation_of(op, ACTIVATION)};
    int32_t reverse = way.reverse;
    float cell_clip = option_float(op, CELL_CLIP);
    float bounds[] = {-option_float(op, PROJECTION_CLIP), option_float(op, PROJECTION_CLIP)};
    float inner_scales[GATES + 1] = {0};
    int32_t inner_zero_point = 0;
    tenon_attr attrs[7] = {LIST(REVERSE, &reverse, 1)};
    uint32_t count = 1;
    if (activations[1] != TENON_ACTIVATION_TANH)
        attrs[count++] = LIST(ACTIVATIONS, activations, 3);
    if (cell_clip > 0)
        attrs[count++] = LIST(CELL_CLIP, &cell_clip, 1);
    if (projection && bounds[1] > 0) {
        attrs[count++] = LIST(MIN, &bounds[0], 1);
        attrs[count++] = LIST(MAX, &bounds[1], 1);
    }
    if (op->in[0]->quant.count) {
        read_inner_quant(op, !optional(op, at + WEIGHTS), norm, inner_scales, &inner_zero_point);
        attrs[count++] = LIST(INNER_SCALES, inner_scales, GATES + 1);
        attrs[count++] = LIST(INNER_ZERO_POINT, &inner_zero_point, 1);
    }
    value results[] = {like(op, h), like(op, h), like(op, c)};
    emit(op, NODE(LSTM, inputs, sizeof inputs / sizeof *inputs, attrs, count), results, 3);
    write_state(op, way.h, results[1]);
    write_state(op, way.h + 1, results[2]);
    return healthy(op->importer) ? results[0] : NULL;
}

#define SWAP_TIME_AND_BATCH(x) NODE(TRANSPOSE, TENON_INPUTS(x), TENON_WITH(TENON_INTS(PERMUTATION, 1, 0, 2)))

static value time_first(operation *op, bool time_major)
{
    return time_major ? op->in[0] : step(op, SWAP_TIME_AND_BATCH(op->in[0]));
}

static void finish_sequence(operation *op, size_t index, bool time_major, value y)
{
    finish_output(op, index, time_major ? PLAIN(CAST, y) : SWAP_TIME_AND_BATCH(y));
}

static void finish_one_step(operation *op, value y)
{
    finish(op, NODE(SQUEEZE, &y, 1, TENON_WITH(TENON_INTS(AXES, 0))));
}

static const direction one_way = {0, H, false, true};

void convert_lstm(operation *op)
{
    enum { KERNEL_TYPE = 3 };
    if (option_byte(op, KERNEL_TYPE))
        refuse(op, "the BASIC kernel type is not supported");
    else
        finish_one_step(op, run_lstm(op, unsqueezed(op, op->in[0], 0), one_way));
}

void convert_sequence_lstm(operation *op)
{
    enum { TIME_MAJOR = 3, DIAGONAL = 5 };
    if (option_flag(op, DIAGONAL))
        refuse(op, "diagonal recurrent weights are not supported");
    bool time_major = option_flag(op, TIME_MAJOR);
    finish_sequence(op, 0, time_major, run_lstm(op, time_first(op, time_major), one_way));
}

void convert_bidirectional_lstm(operation *op)
{
    enum { MERGE = 3, TIME_MAJOR, BACKWARD_WEIGHTS = 17, FORWARD_H = 35, BACKWARD_H = 37, AUXILIARY = 39 };
    if (optional(op, AUXILIARY))
        refuse(op, "an auxiliary input is not supported");
    bool time_major = tenon_fb_uint(op->options, TIME_MAJOR, 1, 1);
    value x = time_first(op, time_major);
    value forward = run_lstm(op, x, (direction){0, FORWARD_H, false, false});
    value backward = run_lstm(op, x, (direction){BACKWARD_WEIGHTS, BACKWARD_H, true, false});
    if (option_flag(op, MERGE))
        forward = step(op, PLAIN(CONCAT, forward, backward));
    else
        finish_sequence(op, 1, time_major, backward);
    finish_sequence(op, 0, time_major, forward);
}

static value run_rnn(operation *op, value x, size_t activation_field)
{
    enum { STATE = 4 };
    value results[] = {like(op, op->in[STATE]), like(op, op->in[STATE])};
    emit(op,
         NODE(RNN, TENON_INPUTS(x, op->in[1], op->in[2], op->in[3], op->in[STATE]),
              TENON_WITH(TENON_INTS(ACTIVATIONS, activation_of(op, activation_field)))),
         results, 2);
    write_state(op, STATE, results[1]);
    return healthy(op->importer) ? results[0] : NULL;
}

void convert_rnn(operation *op)
{
    finish_one_step(op, run_rnn(op, unsqueezed(op, op->in[0], 0), 0));
}

void convert_sequence_rnn(operation *op)
{
    bool time_major = option_flag(op, 0);
    finish_sequence(op, 0, time_major, run_rnn(op, time_first(op, time_major), 1));
}

/* Each filter remembers its last responses. A unit weighs those of `rank` filters: a grouped convolution. */
void convert_svdf(operation *op)
{
    enum { FEATURE_WEIGHTS = 1, TIME_WEIGHTS, UNIT_BIAS, STATE };
    enum { RANK, SVDF_ACTIVATION };
    value state = operand(op, STATE);
    declaration out;
    if (!require_rank(op, TIME_WEIGHTS, 2) || !require_constant(op, TIME_WEIGHTS) ||
        !declare_output(op, 0, &out))
        return;
    int32_t filters = operand_dim(op, TIME_WEIGHTS, 0);
    int32_t memory = operand_dim(op, TIME_WEIGHTS, 1);
    int32_t rank = option_int(op, RANK, 0);
    if (!state || rank < 1 || filters % rank) {
        malformed(op, "it needs a state, and a rank that divides its %d filters", filters);
        return;
    }
    int32_t units = filters / rank;
    int64_t width = (int64_t)filters * memory;
    value newest =
        step_as(op, state->type, &state->quant, PLAIN(FULLY_CONNECTED, op->in[0], op->in[FEATURE_WEIGHTS]));
    value older = step(op, NODE(SLICE,
                                TENON_INPUTS(RESHAPED(op, state, -1, filters, memory),
                                             TENON_VECTOR(op->call, 1), TENON_VECTOR(op->call, memory)),
                                TENON_WITH(TENON_INTS(AXES, 2))));
    value history = step_as(op, state->type, &state->quant, PLAIN(CONCAT, older, unsqueezed(op, newest, 2)));
    write_state(op, STATE, RESHAPED(op, history, -1, width));

    value time_weights = op->in[TIME_WEIGHTS];
    if (width > INT32_MAX || units == 0)
        malformed(op, "its time weights have %d rows of %d", filters, memory);
    if (!healthy(op->importer))
        return;
    value weights = tenon_copy_constant(op->call, time_weights->name, time_weights->type,
                                        TENON_SHAPE(units, 1, 1, rank * memory), &time_weights->quant,
                                        time_weights->data);
    value y = step_as(op, out.type, &out.quant,
                      NODE(CONV,
                           TENON_INPUTS(RESHAPED(op, history, -1, 1, 1, width), weights,
                                        layer_bias(op, UNIT_BIAS, state, weights)),
                           TENON_WITH(TENON_INTS(GROUPS, units))));
    /* TensorFlow Lite's integer kernel leaves the activation to the output's range. */
    finish_activated(op, out.quant.count ? ACTIVATION_NONE : option_byte(op, SVDF_ACTIVATION),
                     PLAIN(RESHAPE, y, TENON_VECTOR(op->call, -1, units)));
}
