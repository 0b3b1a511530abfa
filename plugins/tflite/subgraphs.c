/* Resource variables, and the subgraphs that run unconditionally: initialisers and decompositions. */
#include "tflite.h"

static bool same_text(fb_vector a, fb_vector b)
{
    return a.count == b.count && memcmp(tenon_fb_bytes(a), tenon_fb_bytes(b), a.count) == 0;
}

void convert_var_handle(operation *op)
{
    importer *im = op->gb->importer;
    variable wanted = {tenon_fb_vector_of(op->options, 0, 1), tenon_fb_vector_of(op->options, 1, 1), NULL,
                       NULL};
    if (!im->variables)
        im->variables = temporary(op->gb, MAX_VARIABLES, sizeof(variable));
    uint32_t i = 0;
    while (i < im->variable_count && !(same_text(im->variables[i].name, wanted.name) &&
                                       same_text(im->variables[i].container, wanted.container)))
        i++;
    if (i == MAX_VARIABLES)
        fail(op->gb, TENON_ERROR_LIMIT, "the model has more than %d variables", MAX_VARIABLES);
    if (i == im->variable_count)
        im->variables[im->variable_count++] = wanted;
    op->scope->slots[tenon_fb_int_at(op->outputs, 0)].variable = &im->variables[i];
}

static variable *variable_of(operation *op)
{
    int64_t index = op->inputs.count ? tenon_fb_int_at(op->inputs, 0) : -1;
    variable *found = slot_at(op->scope, index)->variable;
    if (!found)
        malformed(op->gb, "its first input does not come from VAR_HANDLE");
    return found;
}

/* `first` may be NULL for zeros. */
static void create_state(operation *op, variable *v, tenon_type type, tenon_shape shape,
                         const tenon_quant *quant, tensor first)
{
    short_text label = name_of(v->name);
    if (!tenon_shape_is_known(&shape))
        refuse(op->gb, "variable '%s' has a free dimension", label.text);
    tenon_tensor_spec spec =
        tenon_tensor_spec_of(TENON_TENSOR_STATE, *label.text ? label.text : NULL, type, shape, quant);
    spec.data = first ? first->data : NULL;
    spec.bytes = first ? first->bytes : 0;
    v->state = v->current = add_tensor(op->gb, &spec, NULL);
}

void convert_read_variable(operation *op)
{
    variable *v = variable_of(op);
    declaration d = declare_output(op, 0);
    if (!v->state)
        create_state(op, v, d.type, d.shape, &d.quant, NULL);
    finish(op, PLAIN(CAST, v->current));
}

void convert_assign_variable(operation *op)
{
    variable *v = variable_of(op);
    tensor next = operand(op, 1);
    if (!next)
        malformed(op->gb, "it has no value to assign");
    if (op->scope->initialises) {
        require_constant(op, 1);
        create_state(op, v, next->type, next->shape, &next->quant, next);
        return;
    }
    if (!v->state)
        create_state(op, v, next->type, next->shape, &next->quant, NULL);
    if (!tenon_quant_equal(&next->quant, &v->state->quant) && next->type == v->state->type)
        next = emit_as(op->gb, next->type, &v->state->quant, PLAIN(CAST, next));
    v->current = next;
}

/* The initialiser is evaluated at import and becomes the states' first values, which a reset restores. */
void convert_call_once(operation *op)
{
    importer *im = op->gb->importer;
    for (uint32_t i = 0; i < im->variable_count; i++)
        if (im->variables[i].current != im->variables[i].state)
            refuse(op->gb, "it comes after an assignment to '%s'", name_of(im->variables[i].name).text);
    scope inner = open_scope(op->gb, tenon_fb_uint(op->options, 0, 4, 0), op->scope->depth + 1);
    inner.initialises = true;
    convert_operators(&inner);
    free_temporary(op->gb, inner.slots);
}

void convert_composite(operation *op)
{
    fb_table options = tenon_fb_child(op->table, OPERATOR_OPTIONS_2);
    tenon_cursor outer = op->gb->at;
    scope inner = open_scope(op->gb, tenon_fb_uint(options, COMPOSITE_SUBGRAPH, 4, 0), op->scope->depth + 1);
    inner.initialises = op->scope->initialises;
    fb_vector inputs = tenon_fb_vector_of(inner.subgraph, SUBGRAPH_INPUTS, 4);
    fb_vector outputs = tenon_fb_vector_of(inner.subgraph, SUBGRAPH_OUTPUTS, 4);
    if (inputs.count != op->inputs.count || outputs.count != op->outputs.count)
        malformed(op->gb, "its decomposition has %zu inputs and %zu outputs", inputs.count, outputs.count);
    for (size_t i = 0; i < inputs.count; i++)
        slot_at(&inner, tenon_fb_int_at(inputs, i))->parts[0] = op->in[i];
    convert_operators(&inner);
    locate(op->gb, outer.source_index, outer.source_op, outer.name);
    for (size_t i = 0; i < outputs.count; i++)
        finish_output(op, i, PLAIN(CAST, tensor_at(&inner, tenon_fb_int_at(outputs, i), false)));
    free_temporary(op->gb, inner.slots);
}
