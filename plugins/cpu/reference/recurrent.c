/* LSTM, GRU and the plain recurrent cell. */
#include "kernels.h"

typedef struct cell {
    const plain_job *job;
    size_t depth;  /* of x */
    size_t units;  /* of each gate */
    size_t hidden; /* of h */
    real *gates;   /* all of them, for one time step */
    real *spare;   /* as large as the gates */
} cell;

uint64_t plain_recurrent_scratch(const tenon_node *node)
{
    return 2 * (uint64_t)node->inputs[RNN_WEIGHTS]->shape.dims[0] * sizeof(real);
}

static real activate(tenon_activation activation, real x)
{
    switch (activation) {
    case TENON_ACTIVATION_TANH: return tanh(x);
    case TENON_ACTIVATION_SIGMOID: return plain_sigmoid(x);
    case TENON_ACTIVATION_RELU: return plain_clamp(x, 0, INFINITY);
    case TENON_ACTIVATION_RELU6: return plain_clamp(x, 0, 6);
    default: return x;
    }
}

/* Adds one gate's part of an optional vector. */
static void add_part(const cell *c, real *values, uint32_t input, size_t gate)
{
    const real *vector = plain_optional(c->job, input);
    for (size_t i = 0; vector && i < c->units; i++)
        values[i] += vector[gate * c->units + i];
}

static void add_recurrence(const cell *c, real *values, size_t gate, const real *h)
{
    const real *rows = (const real *)c->job->inputs[RNN_RECURRENT] + gate * c->units * c->hidden;
    plain_add_dots(PLAIN_FLOATS, values, h, rows, c->units, c->hidden, c->hidden);
}

/* Sets a gate to its weights times x. */
static real *start_gate(const cell *c, size_t gate, const real *x)
{
    real *values = c->gates + gate * c->units;
    const real *rows = (const real *)c->job->inputs[RNN_WEIGHTS] + gate * c->units * c->depth;
    memset(values, 0, c->units * sizeof *values);
    plain_add_dots(PLAIN_FLOATS, values, x, rows, c->units, c->depth, c->depth);
    return values;
}

static const real *finish_gate(const cell *c, size_t gate, tenon_activation activation)
{
    real *values = c->gates + gate * c->units;
    real clip = tenon_attr_float(c->job->node, TENON_ATTR_GATE_CLIP);
    add_part(c, values, RNN_BIAS, gate);
    for (size_t i = 0; i < c->units; i++)
        values[i] = activate(activation, plain_clamp(values[i], -clip, clip));
    return values;
}

static void normalise_gate(real *values, const real *scales, size_t count)
{
    double mean = 0;
    double variance = 0;
    for (size_t i = 0; i < count; i++)
        mean += values[i] / (double)count;
    for (size_t i = 0; i < count; i++)
        variance += (values[i] - mean) * (values[i] - mean) / (double)count;
    double factor = 1 / sqrt(variance + 1e-8); /* TensorFlow Lite's epsilon */
    for (size_t i = 0; i < count; i++)
        values[i] = (real)((values[i] - mean) * factor) * scales[i];
}

enum { GATE_I, GATE_F, GATE_G, GATE_O };

static const real *lstm_gate(const cell *c, size_t gate, const real *x, const real *h, const real *state)
{
    const real *peephole = gate == GATE_G ? NULL : plain_optional(c->job, LSTM_PEEPHOLE);
    const real *norm = plain_optional(c->job, LSTM_NORM);
    real *values = start_gate(c, gate, x);
    add_recurrence(c, values, gate, h);
    for (size_t i = 0; peephole && i < c->units; i++)
        values[i] += peephole[(gate == GATE_O ? 2 : gate) * c->units + i] * state[i];
    if (norm)
        normalise_gate(values, norm + gate * c->units, c->units);
    return finish_gate(c, gate, activation_at(c->job->node, gate == GATE_G ? 1 : 0));
}

static void project(const cell *c, const real *values, real *h)
{
    const real *bias = plain_optional(c->job, LSTM_PROJECTION_BIAS);
    real min = tenon_attr_float(c->job->node, TENON_ATTR_MIN);
    real max = tenon_attr_float(c->job->node, TENON_ATTR_MAX);
    for (size_t i = 0; i < c->hidden; i++)
        h[i] = bias ? bias[i] : 0;
    plain_add_dots(PLAIN_FLOATS, h, values, c->job->inputs[LSTM_PROJECTION], c->hidden, c->units, c->units);
    for (size_t i = 0; i < c->hidden; i++)
        h[i] = plain_clamp(h[i], min, max);
}

static void lstm_step(const cell *c, const real *x, real *h, real *state)
{
    const real *input = lstm_gate(c, GATE_I, x, h, state);
    const real *forget = lstm_gate(c, GATE_F, x, h, state);
    const real *candidate = lstm_gate(c, GATE_G, x, h, state);
    real clip = tenon_attr_float(c->job->node, TENON_ATTR_CELL_CLIP);
    for (size_t i = 0; i < c->units; i++)
        state[i] = plain_clamp(forget[i] * state[i] + input[i] * candidate[i], -clip, clip);

    const real *output = lstm_gate(c, GATE_O, x, h, state);
    tenon_activation activation = activation_at(c->job->node, 2);
    bool projects = tenon_input(c->job->node, LSTM_PROJECTION);
    real *result = projects ? c->spare : h;
    for (size_t i = 0; i < c->units; i++)
        result[i] = output[i] * activate(activation, state[i]);
    if (projects)
        project(c, result, h);
}

enum { GATE_Z, GATE_R, GATE_N };

static const real *gru_gate(const cell *c, size_t gate, const real *x, const real *h,
                            tenon_activation activation)
{
    real *values = start_gate(c, gate, x);
    add_recurrence(c, values, gate, h);
    add_part(c, values, GRU_RECURRENT_BIAS, gate);
    return finish_gate(c, gate, activation);
}

static const real *gru_candidate(const cell *c, const real *x, const real *h, const real *reset)
{
    tenon_activation activation = activation_at(c->job->node, 1);
    if (!tenon_attr_int(c->job->node, TENON_ATTR_RESET_AFTER)) {
        for (size_t i = 0; i < c->units; i++)
            c->spare[i] = reset[i] * h[i];
        return gru_gate(c, GATE_N, x, c->spare, activation);
    }
    real *values = start_gate(c, GATE_N, x);
    memset(c->spare, 0, c->units * sizeof *c->spare);
    add_recurrence(c, c->spare, GATE_N, h);
    add_part(c, c->spare, GRU_RECURRENT_BIAS, GATE_N);
    for (size_t i = 0; i < c->units; i++)
        values[i] += reset[i] * c->spare[i];
    return finish_gate(c, GATE_N, activation);
}

static void gru_step(const cell *c, const real *x, real *h)
{
    tenon_activation activation = activation_at(c->job->node, 0);
    const real *update = gru_gate(c, GATE_Z, x, h, activation);
    const real *candidate = gru_candidate(c, x, h, gru_gate(c, GATE_R, x, h, activation));
    for (size_t i = 0; i < c->units; i++)
        h[i] = (1 - update[i]) * candidate[i] + update[i] * h[i];
}

static void rnn_step(const cell *c, const real *x, real *h)
{
    add_recurrence(c, start_gate(c, 0, x), 0, h);
    memcpy(h, finish_gate(c, 0, activation_at(c->job->node, 0)), c->units * sizeof *h);
}

/* The outputs for the final state also hold the running state. This sets its initial value. */
static void start_state(const plain_job *job, uint32_t output, const real *first)
{
    size_t bytes = tenon_elements(job->node->outputs[output]) * sizeof(real);
    if (first)
        memcpy(job->outputs[output], first, bytes);
    else
        memset(job->outputs[output], 0, bytes);
}

static void run_sequence(const cell *c, size_t item, size_t length)
{
    const plain_job *job = c->job;
    size_t batch = (size_t)plain_input_shape(job, RNN_X)->dims[1];
    bool reverse = tenon_attr_int(job->node, TENON_ATTR_REVERSE);
    real *h = (real *)job->outputs[1] + item * c->hidden;
    uint64_t work = (uint64_t)tenon_elements(job->node->inputs[RNN_WEIGHTS]) +
                    tenon_elements(job->node->inputs[RNN_RECURRENT]);
    for (size_t step = 0; step < length && reference_may_continue(job->poller, work); step++) {
        size_t row = (reverse ? length - 1 - step : step) * batch + item;
        const real *x = (const real *)job->inputs[RNN_X] + row * c->depth;
        if (job->node->op == TENON_OP_LSTM)
            lstm_step(c, x, h, (real *)job->outputs[2] + item * c->units);
        else if (job->node->op == TENON_OP_GRU)
            gru_step(c, x, h);
        else
            rnn_step(c, x, h);
        memcpy((real *)job->outputs[0] + row * c->hidden, h, c->hidden * sizeof *h);
    }
}

tenon_status plain_recurrent(const plain_job *job)
{
    tenon_op op = job->node->op;
    const tenon_shape *shape = plain_input_shape(job, RNN_X);
    const tenon_tensor *lengths = tenon_input(job->node, RNN_LENGTHS);
    size_t rows = (size_t)plain_input_shape(job, RNN_WEIGHTS)->dims[0];
    cell c = {.job = job,
              .depth = (size_t)shape->dims[2],
              .units = rows / (op == TENON_OP_LSTM  ? 4
                               : op == TENON_OP_GRU ? 3
                                                    : 1),
              .hidden = (size_t)plain_input_shape(job, RNN_RECURRENT)->dims[1],
              .gates = job->scratch,
              .spare = (real *)job->scratch + rows};

    start_state(job, 0, NULL);
    start_state(job, 1, plain_optional(job, RNN_HIDDEN));
    if (op == TENON_OP_LSTM)
        start_state(job, 2, plain_optional(job, LSTM_CELL));
    for (size_t item = 0; item < (size_t)shape->dims[1]; item++) {
        int64_t length =
            lengths ? tenon_load_int(job->inputs[RNN_LENGTHS], lengths->type, item) : shape->dims[0];
        if (length < 0 || length > shape->dims[0])
            return tenon_fail(job->call, TENON_ERROR_DATA, job->graph_node,
                              "sequence %zu has length %lld, but there are %d steps", item, (long long)length,
                              (int)shape->dims[0]);
        run_sequence(&c, item, (size_t)length);
    }
    return TENON_OK;
}
