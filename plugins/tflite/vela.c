/* Vela's `ethos-u` operator, whose streams update variables in place. Here each variable is an input with its
 * latest value, and a further output with its next one, so the core keeps it like any other state.
 *
 * Vela lists a copy of a variable, with the same name, for every use. An LSTM's copies are variable tensors.
 * Those of a resource variable are plain tensors without data, named LENGTH:CONTAINERNAME. */
#include "tflite.h"

enum { PAYLOAD, FIRST_REAL_INPUT = 4 };

/* An operand of the node that we make. At most one of `place` and `resource` is set. */
typedef struct npu_operand {
    int64_t index;
    slot *place; /* of a variable tensor's first copy */
    variable *resource;
} npu_operand;

typedef struct npu_operands {
    npu_operand *at;
    size_t count;
    size_t *variables; /* which of them are */
    size_t variable_count;
} npu_operands;

bool is_vela_operator(builder *gb, fb_table operator_table)
{
    return tenon_fb_equals(custom_name_of(gb, operator_table), "ethos-u");
}

static fb_table tensor_table(fb_table subgraph, int64_t index)
{
    return tenon_fb_table_at(tenon_fb_vector_of(subgraph, SUBGRAPH_TENSORS, 4), (uint64_t)index);
}

static variable *resource_named(builder *gb, fb_table tensor_table)
{
    fb_vector name = tenon_fb_vector_of(tensor_table, TENSOR_NAME, 1), container = name;
    const uint8_t *text = tenon_fb_bytes(name);
    size_t digits = 0;

    for (container.count = 0; digits < name.count && digits < 4 && text[digits] >= '0' && text[digits] <= '9';
         digits++)
        container.count = 10 * container.count + (size_t)(text[digits] - '0');
    size_t skipped = digits + 1 + container.count;
    if (!digits || skipped >= name.count || text[digits] != ':')
        return NULL;
    container.at += digits + 1;
    name.at += skipped;
    name.count -= skipped;
    return find_named_variable(gb, container, name);
}

void list_vela_variables(builder *gb, fb_table subgraph, fb_table operator_table)
{
    size_t tensors = tenon_fb_vector_of(subgraph, SUBGRAPH_TENSORS, 4).count;
    for (int field = OPERATOR_INPUTS; field <= OPERATOR_OUTPUTS; field++) {
        fb_vector operands = tenon_fb_vector_of(operator_table, field, 4);
        count_items(gb, operands.count);
        for (size_t i = 0; i < operands.count; i++)
            if ((uint64_t)tenon_fb_int_at(operands, i) < tensors)
                resource_named(gb, tensor_table(subgraph, tenon_fb_int_at(operands, i)));
    }
}

static slot *first_copy(scope *s, int64_t index, fb_vector name)
{
    slot *place = slot_at(s, index);
    if (!name.count && !place->state)
        refuse(s->gb, "it writes a variable tensor that has no name");
    if (!name.count)
        return place;
    void **first =
        require_memory(s->gb, table_slot(&s->vela_variables, s->gb->call, tenon_fb_bytes(name), name.count));
    if (!*first)
        tensor_at(s, index, true);
    if (place->state)
        *first = place;
    if (!*first)
        malformed(s->gb, "variable tensor %lld has another value already", (long long)index);
    return *first;
}

static npu_operand classify(operation *op, int64_t index, bool may_be_resource)
{
    npu_operand found = {.index = index};
    fb_table table = tensor_table(op->scope->subgraph, index);
    if (tenon_fb_uint(table, TENSOR_IS_VARIABLE, 1, 0))
        found.place = first_copy(op->scope, index, tenon_fb_vector_of(table, TENSOR_NAME, 1));
    else if (may_be_resource)
        found.resource = resource_named(op->gb, table);
    return found;
}

static npu_operands new_list(builder *gb, size_t most)
{
    return (npu_operands){.at = temporary(gb, most, sizeof(npu_operand)),
                          .variables = temporary(gb, most, sizeof(size_t))};
}

static void free_list(builder *gb, const npu_operands *list)
{
    free_temporary(gb, list->variables);
    free_temporary(gb, list->at);
}

/* A variable is listed once. */
static void append(builder *gb, npu_operands *list, npu_operand added)
{
    if (added.place || added.resource) {
        count_items(gb, list->variable_count);
        for (size_t i = 0; i < list->variable_count; i++) {
            const npu_operand *other = &list->at[list->variables[i]];
            if (other->place == added.place && other->resource == added.resource)
                return;
        }
        list->variables[list->variable_count++] = list->count;
    }
    list->at[list->count++] = added;
}

static tensor read_operand(operation *op, const npu_operand *which)
{
    if (which->place)
        return which->place->parts[0];
    if (!which->resource)
        return which->index < 0 ? NULL : op->scope->slots[which->index].parts[0];
    declaration d = declare(op->scope, which->index);
    return read_variable(op, which->resource, &d);
}

static tensor new_result(operation *op, const npu_operand *which)
{
    if (which->place) {
        tensor state = which->place->state;
        tenon_tensor_spec spec =
            tenon_tensor_spec_of(TENON_TENSOR_COMPUTED, NULL, state->type, state->shape, &state->quant);
        return which->place->parts[0] = add_tensor(op->gb, &spec, NULL);
    }
    declaration d = declare(op->scope, which->index);
    return define_output(op, &d);
}

/* Only the NPU can tell what an initialiser that Vela compiled writes. So it runs every time, and a further
 * state says whether the variable has a value of its own yet. */
static tensor unless_initialised(operation *op, const npu_operand *which, tensor first)
{
    static const uint8_t yes = 1;
    builder *gb = op->gb;
    variable *is_set = find_tensor_variable(gb, op->scope->first_tensor + (uint64_t)which->index);
    declaration d = declare(op->scope, which->index);
    declaration flag = {.type = TENON_TYPE_BOOL};

    tensor value = emit_into(
        gb, tensor_like(gb, first),
        PLAIN(SELECT, read_variable(op, is_set, &flag), read_variable(op, which->resource, &d), first));
    assign(gb, is_set, copy_constant(gb, NULL, flag.type, flag.shape, NULL, &yes));
    return value;
}

/* Vela then gives a variable one offset for both the input and the output region, where it overlaps other
 * tensors. */
static bool has_separate_regions(tensor payload)
{
    enum { FEATURES_AT = 48, LOCAL_ADDRESSES = 2 };
    return payload && tenon_is_constant(payload) && payload->bytes > FEATURES_AT &&
           memcmp(payload->data, "COP2", 4) == 0 &&
           ((const uint8_t *)payload->data)[FEATURES_AT] & LOCAL_ADDRESSES;
}

static void list_operands(operation *op, npu_operands *inputs, npu_operands *outputs)
{
    for (size_t i = 0; i < op->inputs.count; i++) {
        npu_operand input = {.index = op->in[i] ? tenon_fb_int_at(op->inputs, i) : -1};
        if (i >= FIRST_REAL_INPUT && op->in[i])
            input = classify(op, input.index, op->in[i]->kind == TENON_TENSOR_PLACEHOLDER);
        append(op->gb, inputs, input);
    }
    for (size_t i = 0; i < op->outputs.count; i++)
        append(op->gb, outputs, classify(op, tenon_fb_int_at(op->outputs, i), true));
    if ((inputs->variable_count || outputs->variable_count) && has_separate_regions(operand(op, PAYLOAD)))
        refuse(op->gb,
               "Vela misplaces variables in separate regions; compile it without --separate-io-regions");
    /* Vela's legacy core lists a variable tensor only as an input. */
    for (size_t i = 0; i < inputs->variable_count; i++)
        if (inputs->at[inputs->variables[i]].place)
            append(op->gb, outputs, inputs->at[inputs->variables[i]]);
}

void convert_vela_operator(operation *op)
{
    builder *gb = op->gb;
    npu_operands inputs = new_list(gb, op->inputs.count),
                 outputs = new_list(gb, op->outputs.count + op->inputs.count);

    list_operands(op, &inputs, &outputs);
    tensor *operands = temporary(gb, inputs.count + outputs.count, sizeof *operands),
           *results = operands + inputs.count;
    int32_t *indices = temporary(gb, inputs.count + outputs.count, sizeof *indices);
    for (size_t i = 0; i < inputs.count; i++) {
        operands[i] = read_operand(op, &inputs.at[i]);
        indices[i] = index_in_file(op->scope, inputs.at[i].index);
    }
    for (size_t i = 0; i < outputs.count; i++) {
        results[i] = new_result(op, &outputs.at[i]);
        indices[inputs.count + i] = index_in_file(op->scope, outputs.at[i].index);
    }
    emit_custom(op, operands, inputs.count, outputs.count, indices);

    /* A later operator may name any copy, and must not take it for a state of its own. */
    for (size_t i = 0; i < op->outputs.count; i++) {
        int64_t index = tenon_fb_int_at(op->outputs, i);
        const slot *first = classify(op, index, false).place;
        if (first)
            op->scope->slots[index].parts[0] = first->parts[0];
    }
    for (size_t i = 0; i < outputs.count; i++)
        if (outputs.at[i].resource)
            write_variable(op, outputs.at[i].resource,
                           op->scope->initialises ? unless_initialised(op, &outputs.at[i], results[i])
                                                  : results[i]);
    free_temporary(gb, indices);
    free_temporary(gb, operands);
    free_list(gb, &outputs);
    free_list(gb, &inputs);
}
