/* Resource variables, and the subgraphs that run unconditionally: initialisers and decompositions. */
#include "tflite.h"

static bool same_text(fb_vector a, fb_vector b)
{
    return a.count == b.count && memcmp(tenon_fb_bytes(a), tenon_fb_bytes(b), a.count) == 0;
}

void convert_var_handle(operation *op)
{
    importer *im = op->importer;
    variable wanted = {tenon_fb_vector_of(op->options, 0, 1), tenon_fb_vector_of(op->options, 1, 1), NULL,
                       NULL};
    if (!im->variables)
        im->variables = temporary(im, MOST_VARIABLES, sizeof(variable));
    if (!im->variables)
        return;
    uint32_t i = 0;
    while (i < im->variable_count && !(same_text(im->variables[i].name, wanted.name) &&
                                       same_text(im->variables[i].container, wanted.container)))
        i++;
    if (i == MOST_VARIABLES) {
        fail(im, TENON_ERROR_LIMIT, "the model has more than %d variables", MOST_VARIABLES);
        return;
    }
    if (i == im->variable_count)
        im->variables[im->variable_count++] = wanted;
    op->scope->slots[tenon_fb_int_at(op->outputs, 0)].variable = &im->variables[i];
}

static variable *variable_of(operation *op)
{
    int64_t index = op->inputs.count ? tenon_fb_int_at(op->inputs, 0) : -1;
    variable *found = valid_index(op->scope, index) ? op->scope->slots[index].variable : NULL;
    if (!found)
        malformed(op, "its first input does not come from VAR_HANDLE");
    return found;
}

/* `first` may be NULL for zeros. */
static void create_state(operation *op, variable *v, tenon_type type, tenon_shape shape,
                         const tenon_quant *quant, value first)
{
    name label = name_of(v->name);
    if (!tenon_shape_is_known(&shape))
        refuse(op, "variable '%s' has a free dimension", label.text);
    tenon_tensor_spec spec =
        tenon_tensor_spec_of(TENON_TENSOR_STATE, *label.text ? label.text : NULL, type, shape, quant);
    spec.data = first ? first->data : NULL;
    spec.bytes = first ? first->bytes : 0;
    v->state = v->current = add_tensor(op->importer, &spec, NULL);
}

void convert_read_variable(operation *op)
{
    variable *v = variable_of(op);
    declaration d;
    if (!v || !declare_output(op, 0, &d))
        return;
    if (!v->state)
        create_state(op, v, d.type, d.shape, &d.quant, NULL);
    finish(op, PLAIN(CAST, v->current));
}

void convert_assign_variable(operation *op)
{
    variable *v = variable_of(op);
    value next = operand(op, 1);
    if (!next)
        malformed(op, "it has no value to assign");
    if (!v || !next)
        return;
    if (op->scope->initialises) {
        if (require_constant(op, 1))
            create_state(op, v, next->type, next->shape, &next->quant, next);
        return;
    }
    if (!v->state)
        create_state(op, v, next->type, next->shape, &next->quant, NULL);
    if (v->state && !tenon_quant_equal(&next->quant, &v->state->quant) && next->type == v->state->type)
        next = step_as(op, next->type, &v->state->quant, PLAIN(CAST, next));
    v->current = next;
}

/* The initialiser runs now, so a reset gives the same values again. */
void convert_call_once(operation *op)
{
    importer *im = op->importer;
    for (uint32_t i = 0; i < im->variable_count; i++)
        if (im->variables[i].current != im->variables[i].state)
            refuse(op, "it comes after an assignment to '%s'", name_of(im->variables[i].name).text);
    scope inner;
    if (!open_scope(im, tenon_fb_uint(op->options, 0, 4, 0), op->scope->depth + 1, &inner))
        return;
    inner.initialises = true;
    convert_operators(&inner);
    op->call->host->free(op->call, inner.slots);
}

void convert_composite(operation *op)
{
    fb_table options = tenon_fb_child(op->table, OPERATOR_OPTIONS_2);
    scope inner;
    if (!open_scope(op->importer, tenon_fb_uint(options, COMPOSITE_SUBGRAPH, 4, 0), op->scope->depth + 1,
                    &inner))
        return;
    inner.initialises = op->scope->initialises;
    fb_vector inputs = tenon_fb_vector_of(inner.subgraph, SUBGRAPH_INPUTS, 4);
    fb_vector outputs = tenon_fb_vector_of(inner.subgraph, SUBGRAPH_OUTPUTS, 4);
    if (inputs.count != op->inputs.count || outputs.count != op->outputs.count)
        malformed(op, "its decomposition has %zu inputs and %zu outputs", inputs.count, outputs.count);
    for (size_t i = 0; i < inputs.count && valid_index(&inner, tenon_fb_int_at(inputs, i)); i++)
        inner.slots[tenon_fb_int_at(inputs, i)].parts[0] = op->in[i];
    convert_operators(&inner);
    locate(op);
    for (size_t i = 0; i < outputs.count && healthy(op->importer); i++)
        finish_output(op, i, PLAIN(CAST, tensor_at(&inner, tenon_fb_int_at(outputs, i), false)));
    op->call->host->free(op->call, inner.slots);
}
