/* LSTM, GRU and RNN. Each direction becomes a node of its own, or a loop. */
#include "recurrent.h"

#include <strings.h>

enum {
    INPUT_X,
    INPUT_W,
    INPUT_R,
    INPUT_B,
    INPUT_LENGTHS,
    INPUT_H,
    INPUT_C,
    INPUT_P,
    INPUT_W_SCALE,
    INPUT_R_SCALE = INPUT_W_SCALE + 2
};
enum { MAX_ACTIVATIONS = 6 };

typedef struct recurrence {
    tenon_op op;
    int32_t gates;
    int32_t hidden;
    int32_t directions;
    bool reverse;
    bool batch_first;
    float clip;
    bool couples_gates;
    uint32_t places; /* for activations, in each direction */
    activation activations[MAX_ACTIVATIONS];
    bool keeps_integers; /* of quantised weights */
    tensor x;            /* time first */
    tensor w;
    tensor r;
} recurrence;

/* One direction's part of an input, or NULL. */
static tensor part_of(builder *gb, const recurrence *r, uint32_t index, int32_t direction)
{
    tensor all = index == INPUT_W ? r->w : index == INPUT_R ? r->r : optional_input(gb, index);
    if (!all)
        return NULL;
    bool is_state = index == INPUT_H || index == INPUT_C;
    int32_t axis = is_state && r->batch_first ? 1 : 0;
    all = with_rank(gb, all, index == INPUT_B || index == INPUT_P ? 2 : 3);
    require_rank(gb, all, 2, 3, "a weight or state");
    if (all->shape.dims[axis] >= 0 && all->shape.dims[axis] != r->directions)
        malformed(gb, "input %u is for %d directions, not %d", index, all->shape.dims[axis], r->directions);
    return gather(gb, all, axis, integer(gb, direction));
}

static tensor gate(builder *gb, const recurrence *r, tensor stacked, int64_t index)
{
    return slice_at(gb, stacked, 0, index * r->hidden, (index + 1) * r->hidden);
}

/* ONNX stacks an LSTM's gates as input, output, forget, cell; Tenon has the output gate last. */
static tensor gate_parameters(builder *gb, const recurrence *r, tensor stacked)
{
    if (!stacked)
        return NULL;
    if (r->op == TENON_OP_LSTM)
        stacked = JOIN(gb, gate(gb, r, stacked, 0),
                       slice_at(gb, stacked, 0, 2 * (int64_t)r->hidden, INT64_MAX), gate(gb, r, stacked, 1));
    folds(gb, stacked);
    return stacked;
}

/* The same for one direction of plain constant weights, in one copy where folding would keep four. NULL for
 * others. */
static tensor copy_gates(builder *gb, const recurrence *r, tensor all, int32_t direction)
{
    static const size_t lstm_order[] = {0, 2, 3, 1};
    const int32_t *dims = all->shape.dims;
    if (!tenon_is_constant(all) || !all->bytes || all->quant.count || all->shape.rank != 3 ||
        dims[0] != r->directions || dims[1] != (int64_t)r->gates * r->hidden)
        return NULL;
    void *data = NULL;
    tensor part = new_constant(gb, NULL, all->type, TENON_SHAPE(dims[1], dims[2]), NULL, &data);
    size_t bytes = part->bytes / (size_t)r->gates;
    const char *from = (const char *)all->data + (size_t)direction * part->bytes;
    for (size_t i = 0; i < (size_t)r->gates; i++)
        memcpy((char *)data + i * bytes, from + (r->op == TENON_OP_LSTM ? lstm_order[i] : i) * bytes, bytes);
    return part;
}

/* Constant weights are reordered once, however many nodes share them. */
static tensor weights_of(builder *gb, const recurrence *r, uint32_t index, int32_t direction)
{
    tensor all = index == INPUT_W ? r->w : r->r;
    const tensor_notes *known = notes_of(gb, all);
    tensor part = known->gates[direction];
    if (part && known->gates_of == r->op && all->shape.dims[0] == r->directions &&
        all->shape.dims[1] == (int64_t)r->gates * r->hidden)
        return part;
    part = copy_gates(gb, r, all, direction);
    if (!part)
        part = gate_parameters(gb, r, part_of(gb, r, index, direction));
    tensor_notes *notes = notes_of(gb, all);
    if (part && tenon_is_constant(part) && (!notes->gates_of || notes->gates_of == r->op)) {
        notes->gates_of = r->op;
        notes->gates[direction] = part;
    }
    return part;
}

/* A direction's scales or zero points, for the rows of its weights or one for all. */
static tensor row_parameters(builder *gb, const recurrence *r, uint32_t index, int32_t direction)
{
    tensor part = gather(gb, input(gb, index), 0, integer(gb, direction));
    return part->shape.rank ? gate_parameters(gb, r, part) : part;
}

static tensor stored_weights(builder *gb, const recurrence *r, uint32_t index, int32_t direction)
{
    tensor weights = weights_of(gb, r, index, direction);
    if (!r->keeps_integers)
        return weights;
    uint32_t scale = index == INPUT_W ? INPUT_W_SCALE : INPUT_R_SCALE;
    tenon_quant quant = quantisation(gb, row_parameters(gb, r, scale, direction),
                                     row_parameters(gb, r, scale + 1, direction), 0);
    return with_quant(gb, weights, &quant);
}

static layer read_layer(builder *gb, const recurrence *r, int32_t direction)
{
    layer l = {.op = r->op,
               .hidden = r->hidden,
               .reverse = r->reverse || direction == 1,
               .reset_after = r->op == TENON_OP_GRU && flag_attribute(gb, "linear_before_reset", false),
               .couples_gates = r->couples_gates,
               .clip = r->clip,
               .activations = r->activations + (size_t)r->places * (size_t)direction,
               .x = r->x};
    l.weights = stored_weights(gb, r, INPUT_W, direction);
    l.recurrent = stored_weights(gb, r, INPUT_R, direction);
    l.h = part_of(gb, r, INPUT_H, direction);
    l.lengths = optional_input(gb, INPUT_LENGTHS);
    tensor biases = part_of(gb, r, INPUT_B, direction);
    if (biases) {
        int64_t half = (int64_t)r->gates * r->hidden;
        tensor first = slice_at(gb, biases, 0, 0, half);
        tensor second = slice_at(gb, biases, 0, half, INT64_MAX);
        l.bias = gate_parameters(gb, r, r->op == TENON_OP_GRU ? first : add(gb, first, second));
        if (r->op == TENON_OP_GRU)
            l.recurrent_bias = gate_parameters(gb, r, second);
    }
    if (r->op == TENON_OP_LSTM) {
        l.c = part_of(gb, r, INPUT_C, direction);
        l.peephole = gate_parameters(gb, r, part_of(gb, r, INPUT_P, direction));
    }
    return l;
}

static bool needs_loop(const recurrence *r)
{
    for (uint32_t i = 0; i < r->places * (uint32_t)r->directions; i++)
        if (r->activations[i].kind > ACTIVATE_RELU)
            return true;
    return r->couples_gates;
}

static void emit_layer(builder *gb, const layer *l, uint32_t places, tensor outputs[OUTPUT_COUNT])
{
    tensor inputs[8] = {l->x, l->weights, l->recurrent, l->bias, l->h, l->lengths};
    uint32_t input_count = 6;
    if (l->recurrent_bias)
        inputs[input_count++] = l->recurrent_bias;
    if (l->op == TENON_OP_LSTM) {
        inputs[input_count++] = l->c;
        inputs[input_count++] = l->peephole;
    }
    int32_t kinds[MAX_ACTIVATIONS], reverse = l->reverse, reset_after = 1;
    for (uint32_t i = 0; i < places; i++)
        kinds[i] = (int32_t)l->activations[i].kind;
    tenon_attr attrs[4] = {{TENON_ATTR_REVERSE, 1, &reverse}, {TENON_ATTR_GATE_CLIP, 1, &l->clip}};
    uint32_t attr_count = 2;
    if (has_attribute(gb, "activations"))
        attrs[attr_count++] = tenon_make_attr(TENON_ATTR_ACTIVATIONS, kinds, places);
    if (l->reset_after)
        attrs[attr_count++] = tenon_make_attr(TENON_ATTR_RESET_AFTER, &reset_after, 1);

    uint32_t output_count = l->op == TENON_OP_LSTM ? 3 : 2;
    for (uint32_t i = 0; i < output_count; i++)
        outputs[i] = new_tensor(gb, TENON_TYPE_UNKNOWN, NULL);
    emit_node(gb, (node_def){l->op, inputs, input_count, attrs, attr_count}, outputs, output_count);
}

/* By activation_kind. The defaults are those of the operators of the same names. */
static const struct {
    const char *name;
    uint32_t parameter_count;
    float alpha;
    float beta;
} known_activations[] = {
    {"Tanh", 0, 0, 0},       {"Sigmoid", 0, 0, 0},           {"Relu", 0, 0, 0},
    {"Affine", 2, 1, 0},     {"LeakyRelu", 1, 0.01F, 0},     {"ThresholdedRelu", 1, 1, 0},
    {"ScaledTanh", 2, 1, 1}, {"HardSigmoid", 2, 0.2F, 0.5F}, {"Elu", 1, 1, 0},
    {"Softsign", 0, 0, 0},   {"Softplus", 0, 0, 0},
};

/* In either case, as in ONNX Runtime. */
static activation activation_named(builder *gb, span name)
{
    for (size_t i = 0; i < COUNT_OF(known_activations); i++)
        if (name.bytes == strlen(known_activations[i].name) &&
            strncasecmp((const char *)name.data, known_activations[i].name, name.bytes) == 0)
            return (activation){(activation_kind)i, known_activations[i].alpha, known_activations[i].beta};
    refuse(gb, "the activation \"%.*s\" is not one of the standard's", SHOWN(name));
}

/* The activations that have this parameter take its values in turn. */
static void read_parameters(builder *gb, recurrence *r, const char *name, uint32_t which)
{
    tensor values = constant_attribute(gb, name);
    size_t given = values ? tenon_elements(values) : 0, used = 0;
    uint32_t count = r->places * (uint32_t)r->directions;
    for (activation *each = r->activations; each < r->activations + count && used < given; each++)
        if (known_activations[each->kind].parameter_count > which)
            *(which ? &each->beta : &each->alpha) = (float)tenon_constant_real(values, used++);
}

static void read_activations(builder *gb, recurrence *r)
{
    r->places = r->op == TENON_OP_LSTM ? 3 : r->op == TENON_OP_GRU ? 2 : 1;
    uint32_t needed = r->places * (uint32_t)r->directions, count = 0;
    for (uint32_t i = 0; i < needed; i++)
        r->activations[i].kind = r->places > 1 && i % r->places == 0 ? ACTIVATE_SIGMOID : ACTIVATE_TANH;
    skip_attribute(gb, "activations");
    const attribute *names = attribute_named(gb->importer->node, span_of("activations"));
    if (names && kind_of(gb, names) != KIND_STRINGS)
        malformed(gb, "attribute \"activations\" must be a list of strings");
    for (span rest = names ? names->message : (span){0}, name; next_payload(gb, &rest, FIELD_STRINGS, &name);
         count++)
        if (count < needed)
            r->activations[count] = activation_named(gb, name);
    /* The default of RNN lists two, whatever the direction, and exporters copy it. */
    if (count && count != needed && (r->op != TENON_OP_RNN || count != 2))
        malformed(gb, "it names %u activations, not %u", count, needed);
    read_parameters(gb, r, "activation_alpha", 0);
    read_parameters(gb, r, "activation_beta", 1);
}

static bool are_positive(tensor scales)
{
    for (size_t i = 0; i < tenon_elements(scales); i++)
        if (!(tenon_constant_real(scales, i) > 0 && tenon_constant_real(scales, i) < INFINITY))
            return false;
    return true;
}

/* Whether the weights of a quantised LSTM can be quantised constants. */
static bool has_fixed_quantisation(builder *gb, uint32_t index, uint32_t scale_index)
{
    tensor weights = input(gb, index), scale = input(gb, scale_index), zero = input(gb, scale_index + 1);
    return folds(gb, weights) && folds(gb, scale) && folds(gb, zero) && zero->type == weights->type &&
           tenon_type_bytes(weights->type) == 1 && scale->shape.rank > 0 && zero->shape.rank > 0 &&
           are_positive(scale);
}

/* ONNX Runtime's quantised LSTM has its matrices transposed, and a scale and a zero point for each direction
 * or for each of their columns. Its activations are not rounded as they are there. */
static tensor read_weights(builder *gb, const recurrence *r, uint32_t index, uint32_t scale_index,
                           const char *what)
{
    tensor weights = of_rank(gb, input(gb, index), 3, what);
    if (!gb->importer->node->domain.bytes)
        return weights;
    if (r->keeps_integers)
        return TRANSPOSE(gb, weights, 0, 2, 1);
    tensor by_direction = VECTOR(gb, 0, 1, -1);
    tensor scale = reshape_keeping(gb, input(gb, scale_index), by_direction);
    tensor zero = reshape_keeping(gb, to_float(gb, input(gb, scale_index + 1)), by_direction);
    return TRANSPOSE(gb, multiply(gb, subtract(gb, to_float(gb, weights), zero), scale), 0, 2, 1);
}

static recurrence read_recurrence(builder *gb)
{
    enum { FORWARD, REVERSE, BIDIRECTIONAL };
    recurrence r = {.op = (tenon_op)variant(gb), .x = of_rank(gb, input(gb, INPUT_X), 3, "X")};
    int direction = choice_attribute(gb, "direction", "forward reverse bidirectional");
    r.gates = r.op == TENON_OP_LSTM ? 4 : r.op == TENON_OP_GRU ? 3 : 1;
    r.directions = direction == BIDIRECTIONAL ? 2 : 1;
    r.reverse = direction == REVERSE;
    r.batch_first = flag_attribute(gb, "layout", false);
    r.clip = float_attribute(gb, "clip", INFINITY);
    r.couples_gates = r.op == TENON_OP_LSTM && flag_attribute(gb, "input_forget", false);
    read_activations(gb, &r);

    r.keeps_integers = gb->importer->node->domain.bytes && !needs_loop(&r) &&
                       has_fixed_quantisation(gb, INPUT_W, INPUT_W_SCALE) &&
                       has_fixed_quantisation(gb, INPUT_R, INPUT_R_SCALE);
    r.w = read_weights(gb, &r, INPUT_W, INPUT_W_SCALE, "W");
    r.r = read_weights(gb, &r, INPUT_R, INPUT_R_SCALE, "R");
    r.hidden = r.r->shape.dims[2];
    if (r.hidden < 0)
        r.hidden = count_attribute(gb, "hidden_size");
    if (r.hidden < 1 || int_attribute(gb, "hidden_size", r.hidden) != r.hidden)
        malformed(gb, "\"hidden_size\" differs from the shape of R");
    if (r.batch_first)
        r.x = TRANSPOSE(gb, r.x, 1, 0, 2);
    return r;
}

/* In ONNX Runtime, a sequence without steps ends in zeros, not in the state that it was given. */
static tensor final_state(builder *gb, const recurrence *r, uint32_t output, tensor state)
{
    if (!optional_input(gb, output == OUTPUT_H ? INPUT_H : INPUT_C))
        return state;
    tensor lengths = optional_input(gb, INPUT_LENGTHS);
    tensor steps = lengths ? lengths : dim_of(gb, r->x, 0);
    if (is_constant_within(steps, 1, INT64_MAX))
        return state;
    tensor has_steps = binary(gb, TENON_OP_LESS, number_like(gb, steps, 0), steps);
    return choose(gb, unsqueeze(gb, has_steps, 1), state, number_like(gb, state, 0));
}

static tensor convert_recurrent(builder *gb)
{
    recurrence r = read_recurrence(gb);
    tensor results[2][OUTPUT_COUNT] = {{NULL}};
    for (int32_t direction = 0; direction < r.directions; direction++) {
        layer l = read_layer(gb, &r, direction);
        if (needs_loop(&r))
            emit_steps(gb, &l, results[direction]);
        else
            emit_layer(gb, &l, r.places, results[direction]);
    }

    for (uint32_t i = 0; i < OUTPUT_COUNT; i++) {
        if (!results[0][i] || !output_is_used(gb, i))
            continue;
        int32_t axis = (i == OUTPUT_Y) + r.batch_first;
        tensor parts[2] = {NULL};
        for (int32_t direction = 0; direction < r.directions; direction++) {
            tensor part =
                i == OUTPUT_Y ? results[direction][i] : final_state(gb, &r, i, results[direction][i]);
            parts[direction] =
                unsqueeze(gb, i == OUTPUT_Y && r.batch_first ? TRANSPOSE(gb, part, 1, 0, 2) : part, axis);
        }
        set_output(gb, i, r.directions == 1 ? parts[0] : concat(gb, axis, parts, 2));
    }
    return NULL;
}

const converter recurrent_converters[] = {
    {"GRU", convert_recurrent, TENON_OP_GRU, 0},
    {"LSTM", convert_recurrent, TENON_OP_LSTM, 0},
    {"RNN", convert_recurrent, TENON_OP_RNN, 0},
    {"com.microsoft.DynamicQuantizeLSTM", convert_recurrent, TENON_OP_LSTM, 0},
    {0},
};
