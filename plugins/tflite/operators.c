/* Walks a subgraph's operators: first to report all the unsupported ones, and then to convert each. */
#include <stdio.h>

#include "tflite.h"

static fb_table code_of(builder *gb, fb_table operator_table)
{
    return tenon_fb_table_at(tenon_fb_vector_of(gb->importer->model, MODEL_CODES, 4),
                             tenon_fb_uint(operator_table, OPERATOR_CODE, 4, 0));
}

/* The code has an 8-bit field, which is all that old files fill and which stops at 127, and a 32-bit one. */
static int64_t builtin_code_of(builder *gb, fb_table operator_table)
{
    fb_table code = code_of(gb, operator_table);
    int64_t narrow = tenon_fb_int(code, CODE_OLD_BUILTIN, 1, 0);
    int64_t wide = tenon_fb_int(code, CODE_BUILTIN, 4, 0);
    return narrow > wide ? narrow : wide;
}

fb_vector custom_name_of(builder *gb, fb_table operator_table)
{
    return tenon_fb_vector_of(code_of(gb, operator_table), CODE_CUSTOM_NAME, 1);
}

/* An operator has no name of its own, so it goes by its first output's. */
static short_text operator_name(fb_table subgraph, fb_table operator_table)
{
    fb_vector tensors = tenon_fb_vector_of(subgraph, SUBGRAPH_TENSORS, 4);
    fb_vector outputs = tenon_fb_vector_of(operator_table, OPERATOR_OUTPUTS, 4);
    if (outputs.count == 0 || tenon_fb_uint_at(outputs, 0) >= tensors.count)
        return (short_text){""};
    return name_of(
        tenon_fb_vector_of(tenon_fb_table_at(tensors, tenon_fb_uint_at(outputs, 0)), TENSOR_NAME, 1));
}

/* Counts operators and operands against a limit, since a small file can share one table any number of times.
 */
static void count_items(builder *gb, size_t items)
{
    require_intact(gb);
    if (items > MAX_ITEMS - gb->importer->items_read)
        fail(gb, TENON_ERROR_LIMIT, "the model has more than %d operators and operands", MAX_ITEMS);
    gb->importer->items_read += (uint32_t)items;
}

enum { MAX_KINDS = 128 };

typedef struct survey {
    bool *visited; /* for each subgraph */
    uint32_t kind_count;
    struct {
        int64_t code;
        uint32_t uses;
        size_t first_index;
        char first_name[48];
    } kinds[MAX_KINDS];
} survey;

static void note_unsupported(survey *found, int64_t code, size_t index, const char *node_name)
{
    uint32_t i = 0;
    while (i < found->kind_count && found->kinds[i].code != code)
        i++;
    if (i == MAX_KINDS)
        return;
    if (i == found->kind_count) {
        found->kind_count++;
        found->kinds[i].code = code;
        found->kinds[i].first_index = index;
        snprintf(found->kinds[i].first_name, sizeof found->kinds[i].first_name, "%.47s", node_name);
    }
    found->kinds[i].uses++;
}

static void survey_subgraph(builder *gb, survey *found, uint64_t index, int depth)
{
    importer *im = gb->importer;
    if (index >= im->subgraphs.count)
        malformed(gb, "subgraph %llu is used, but the file has %zu", (unsigned long long)index,
                  im->subgraphs.count);
    if (depth > MAX_NESTING || found->visited[index])
        return;
    found->visited[index] = true;
    fb_table subgraph = tenon_fb_table_at(im->subgraphs, index);
    fb_vector operators = tenon_fb_vector_of(subgraph, SUBGRAPH_OPERATORS, 4);
    if (operators.count > MAX_OPERATORS) /* before memory is spent on them */
        fail(gb, TENON_ERROR_LIMIT, "there are more than %d operators", MAX_OPERATORS);
    for (size_t i = 0; i < operators.count; i++) {
        count_items(gb, 1);
        fb_table table = tenon_fb_table_at(operators, i);
        int64_t code = builtin_code_of(gb, table);
        const builtin *row = builtin_with_code(code);
        if (!row || !row->convert)
            note_unsupported(found, code, i, operator_name(subgraph, table).text);
        else if (row->convert == convert_custom)
            im->has_custom = im->has_custom || !custom_shapes_follow(gb, custom_name_of(gb, table));
        else if (row->convert == convert_call_once)
            survey_subgraph(gb, found, tenon_fb_uint(tenon_fb_child(table, OPERATOR_OPTIONS), 0, 4, 0),
                            depth + 1);
        else if (row->convert == convert_composite)
            survey_subgraph(
                gb, found, tenon_fb_uint(tenon_fb_child(table, OPERATOR_OPTIONS_2), COMPOSITE_SUBGRAPH, 4, 0),
                depth + 1);
    }
}

void survey_operators(builder *gb, uint64_t subgraph)
{
    survey found = {.visited = temporary(gb, gb->importer->subgraphs.count, sizeof(bool))};
    survey_subgraph(gb, &found, subgraph, 0);
    char list[1900] = "";
    for (uint32_t i = 0; i < found.kind_count; i++) {
        const builtin *row = builtin_with_code(found.kinds[i].code);
        char kind[32];
        char place[128] = "";
        snprintf(kind, sizeof kind, "builtin code %d", (int)found.kinds[i].code);
        if (found.kind_count <= 12) /* beyond that, the names alone fill the message */
            snprintf(place, sizeof place, " (%u, first at operator %zu, '%s')", found.kinds[i].uses,
                     found.kinds[i].first_index, found.kinds[i].first_name);
        size_t used = strlen(list);
        snprintf(list + used, sizeof list - used, "%s%s%s", i ? ", " : "", row ? row->name : kind, place);
    }
    if (!found.kind_count)
        return;
    const builtin *first = builtin_with_code(found.kinds[0].code);
    locate(gb, (int32_t)found.kinds[0].first_index, first ? first->name : "unknown",
           found.kinds[0].first_name);
    refuse(gb, "unsupported operators: %s", list);
}

/* Returns whether any input is complex. */
static bool resolve_inputs(operation *op)
{
    bool any_complex = false;
    for (size_t i = 0; i < op->inputs.count; i++) {
        int64_t index = tenon_fb_int_at(op->inputs, i);
        op->in[i] = NULL;
        if (index == -1 || file_type_of(op->scope, index) == TYPE_RESOURCE)
            continue;
        op->in[i] = tensor_at(op->scope, index, op->builtin->convert == convert_custom);
        tensor imaginary = op->scope->slots[index].parts[1];
        any_complex |= imaginary != NULL;
        if (imaginary && op->part)
            op->in[i] = imaginary;
    }
    for (size_t i = 0; i < op->builtin->required_inputs; i++)
        if (!operand(op, i))
            malformed(op->gb, "input %zu is missing", i);
    return any_complex;
}

static void convert_operation(operation *op)
{
    uint32_t flags = op->builtin->flags;
    if (op->outputs.count == 0 && !(flags & NO_OUTPUTS))
        malformed(op->gb, "it has no output");
    for (size_t i = 0; i < op->outputs.count; i++)
        slot_at(op->scope, tenon_fb_int_at(op->outputs, i));
    bool is_complex = resolve_inputs(op);
    if (is_complex && !(flags & (MOVES | COMPLEX)))
        refuse(op->gb, "complex inputs are not supported");
    require_intact(op->gb);
    op->builtin->convert(op);
    if (is_complex && flags & MOVES) {
        op->part = 1;
        resolve_inputs(op);
        op->builtin->convert(op);
    }
}

void convert_operators(scope *s)
{
    builder *gb = s->gb;
    fb_vector operators = tenon_fb_vector_of(s->subgraph, SUBGRAPH_OPERATORS, 4);
    count_items(gb, s->tensors.count);
    for (size_t i = 0; i < operators.count; i++) {
        fb_table table = tenon_fb_table_at(operators, i);
        const builtin *row = builtin_with_code(builtin_code_of(gb, table));
        if (!row || !row->convert) /* survey_operators() stops at the nesting limit */
            refuse(gb, "operator %zu of a nested subgraph is not supported", i);
        short_text node_name = operator_name(s->subgraph, table);
        short_text custom_name = name_of(custom_name_of(gb, table));
        operation op = {.gb = gb,
                        .scope = s,
                        .builtin = row,
                        .table = table,
                        .options = tenon_fb_child(table, OPERATOR_OPTIONS),
                        .inputs = tenon_fb_vector_of(table, OPERATOR_INPUTS, 4),
                        .outputs = tenon_fb_vector_of(table, OPERATOR_OUTPUTS, 4)};
        locate(gb, (int32_t)i, row->convert == convert_custom ? custom_name.text : row->name, node_name.text);
        count_items(gb, 1 + op.inputs.count + op.outputs.count);
        op.in = temporary(gb, op.inputs.count, sizeof *op.in);
        convert_operation(&op);
        free_temporary(gb, op.in);
    }
    locate(gb, -1, NULL, NULL);
}
