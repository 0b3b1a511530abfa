/* Resource variables and their initialisers. A variable is a state, and in an entry point the latest value
 * that was assigned to it. */
#include "tflite.h"

static bool same_text(fb_vector a, fb_vector b)
{
    return a.count == b.count && memcmp(tenon_fb_bytes(a), tenon_fb_bytes(b), a.count) == 0;
}

static bool same_variable(const variable *a, const variable *b)
{
    return a->tensor_number == b->tensor_number &&
           (a->tensor_number || (same_text(a->name, b->name) && same_text(a->container, b->container)));
}

static variable *find_or_add(builder *gb, variable wanted)
{
    importer *im = gb->importer;
    if (!im->variables)
        im->variables = temporary(gb, MAX_VARIABLES, sizeof(variable));
    uint32_t i = 0;
    while (i < im->variable_count && !same_variable(&im->variables[i], &wanted))
        i++;
    if (i == MAX_VARIABLES)
        fail(gb, TENON_ERROR_LIMIT, "the model has more than %d variables", MAX_VARIABLES);
    if (i == im->variable_count)
        im->variables[im->variable_count++] = wanted;
    return &im->variables[i];
}

variable *find_named_variable(builder *gb, fb_vector container, fb_vector name)
{
    return find_or_add(gb, (variable){.container = container, .name = name});
}

variable *find_variable(builder *gb, fb_table options)
{
    return find_named_variable(gb, tenon_fb_vector_of(options, 0, 1), tenon_fb_vector_of(options, 1, 1));
}

variable *find_tensor_variable(builder *gb, uint64_t index)
{
    return find_or_add(gb, (variable){.tensor_number = index + 1});
}

void convert_var_handle(operation *op)
{
    op->scope->slots[tenon_fb_int_at(op->outputs, 0)].variable = find_variable(op->gb, op->options);
}

static variable *variable_of(operation *op)
{
    int64_t index = op->inputs.count ? tenon_fb_int_at(op->inputs, 0) : -1;
    variable *found = slot_at(op->scope, index)->variable;
    if (!found)
        malformed(op->gb, "its first input does not come from VAR_HANDLE");
    return found;
}

static short_text label_of(const variable *v)
{
    const short_text none = {""};
    return v->tensor_number ? none : name_of(v->name);
}

/* `first` may be NULL for zeros. */
static void create_state(operation *op, variable *v, tenon_type type, tenon_shape shape,
                         const tenon_quant *quant, tensor first)
{
    short_text label = label_of(v);
    if (!tenon_shape_is_known(&shape))
        refuse(op->gb, "variable '%s' has a free dimension", label.text);
    tenon_tensor_spec spec =
        tenon_tensor_spec_of(TENON_TENSOR_STATE, *label.text ? label.text : NULL, type, shape, quant);
    spec.data = first ? first->data : NULL;
    spec.bytes = first ? first->bytes : 0;
    v->state = add_tensor(op->gb, &spec, NULL);
}

tensor read_variable(operation *op, variable *v, const declaration *d)
{
    if (!v->state)
        create_state(op, v, d->type, d->shape, &d->quant, NULL);
    return value_of(v);
}

void convert_read_variable(operation *op)
{
    variable *v = variable_of(op);
    declaration d = declare_output(op, 0);
    finish(op, PLAIN(CAST, read_variable(op, v, &d)));
}

void assign(builder *gb, variable *v, tensor value)
{
    v->current = value;
    notes_on(gb, value)->is_kept = true;
}

void write_variable(operation *op, variable *v, tensor next)
{
    if (!v->state)
        create_state(op, v, next->type, next->shape, &next->quant, NULL);
    if (!tenon_quant_equal(&next->quant, &v->state->quant) && next->type == v->state->type)
        next = emit_as(op->gb, next->type, &v->state->quant, PLAIN(CAST, next));
    assign(op->gb, v, next);
}

void convert_assign_variable(operation *op)
{
    variable *v = variable_of(op);
    tensor next = operand(op, 1);
    if (!next)
        malformed(op->gb, "it has no value to assign");
    if (op->scope->initialises) {
        if (v->is_shared)
            refuse(op->gb, "it initialises '%s', which an earlier signature uses", name_of(v->name).text);
        require_constant(op, 1);
        create_state(op, v, next->type, next->shape, &next->quant, next);
        return;
    }
    write_variable(op, v, next);
}

/* The initialiser is evaluated at import and becomes the states' first values, which a reset restores. One
 * that Vela compiled becomes part of each entry point instead. */
static void initialise(scope *s, fb_table options)
{
    builder *gb = s->gb;
    importer *im = gb->importer;
    uint64_t subgraph = tenon_fb_uint(options, 0, 4, 0);
    findings *found = &im->findings[subgraph];
    if (found->has_initialised || found->has_run)
        return;
    if (im->body_depth)
        refuse(gb, "it is in a branch or a loop");
    for (uint32_t i = 0; i < im->variable_count; i++)
        if (im->variables[i].current)
            refuse(gb, "it comes after an assignment to '%s'", label_of(&im->variables[i]).text);
    scope inner = open_scope(gb, subgraph, s->depth + 1);
    inner.initialises = true;
    convert_operators(&inner);
    free_temporary(gb, inner.slots);
    found->has_run = true;
    found->has_initialised = !found->has_vela_operator;
}

void convert_call_once(operation *op)
{
    initialise(op->scope, op->options);
}

void initialise_first(scope *top)
{
    builder *gb = top->gb;
    fb_vector operators = tenon_fb_vector_of(top->subgraph, SUBGRAPH_OPERATORS, 4);
    for (size_t i = 0; i < operators.count; i++) {
        fb_table table = tenon_fb_table_at(operators, i);
        const builtin *row = builtin_with_code(builtin_code_of(gb, table));
        if (row && row->convert == convert_call_once && !survey_refuses(gb, table))
            initialise(top, options_of(table));
    }
}
