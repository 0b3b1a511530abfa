/* Looks over an entry point's subgraphs before any is converted. */
#include <sys/param.h>

#include "plugins/common/obstacles.h"
#include "tflite.h"

/* Why an operator of this kind is refused whatever its operands, or NULL. */
static const char *objection_to(builder *gb, fb_table table)
{
    const builtin *row = builtin_with_code(builtin_code_of(gb, table));
    if (!row)
        return "it is newer than this version of Tenon";
    if (row->convert != convert_custom)
        return row->objection;
    fb_vector name = custom_name_of(gb, table);
    if (strncmp(name_of(name).text, "Flex", 4) == 0 && !custom_shapes_follow(gb, name))
        return "it needs TensorFlow itself; convert without SELECT_TF_OPS, or supply it through the ffi "
               "plugin";
    return NULL;
}

bool survey_refuses(builder *gb, fb_table operator_table)
{
    if (objection_to(gb, operator_table))
        return true;
    uint64_t called[MAX_CALLED];
    uint32_t count =
        called_subgraphs(builtin_with_code(builtin_code_of(gb, operator_table)), operator_table, called);
    for (uint32_t i = 0; i < count; i++)
        if (gb->importer->findings[called[i]].is_refused)
            return true;
    return false;
}

static void object_to(builder *gb, fb_table subgraph, fb_table table, size_t index, const char *objection)
{
    short_text kind = operator_kind(gb, table);
    short_text name = operator_name(subgraph, table);
    locate(gb, (int32_t)index, kind.text, name.text);
    add_obstacle(gb, "%s", objection);
    locate(gb, -1, NULL, NULL);
}

static void require_depth(builder *gb, uint32_t depth)
{
    if (depth > TENON_MAX_NESTING)
        fail(gb, TENON_ERROR_LIMIT, "subgraphs call each other more than %d deep", TENON_MAX_NESTING);
}

static void list_variable_tensors(builder *gb, fb_table subgraph, uint64_t first_tensor)
{
    fb_vector tensors = tenon_fb_vector_of(subgraph, SUBGRAPH_TENSORS, 4);
    count_items(gb, tensors.count);
    for (size_t i = 0; i < tensors.count; i++)
        if (tenon_fb_uint(tenon_fb_table_at(tensors, i), TENSOR_IS_VARIABLE, 1, 0))
            find_tensor_variable(gb, first_tensor + i);
}

static const findings *survey_subgraph(builder *gb, uint64_t index, uint32_t depth);

static void survey_calls(builder *gb, findings *caller, fb_table table, uint32_t depth)
{
    uint64_t called[MAX_CALLED];
    uint32_t count = called_subgraphs(builtin_with_code(builtin_code_of(gb, table)), table, called);
    for (uint32_t i = 0; i < count; i++) {
        const findings *callee = survey_subgraph(gb, called[i], depth + 1);
        caller->height = MAX(caller->height, callee->height + 1);
        caller->is_refused |= callee->is_refused;
        caller->has_vela_operator |= callee->has_vela_operator;
        caller->operator_count += callee->operator_count;
    }
}

static const findings *survey_subgraph(builder *gb, uint64_t index, uint32_t depth)
{
    importer *im = gb->importer;
    fb_table subgraph = subgraph_at(gb, index);
    findings *own = &im->findings[index];
    if (own->entry == im->entry) {
        if (!own->is_surveyed)
            refuse(gb, "subgraph %llu calls itself", (unsigned long long)index);
        require_depth(gb, depth + own->height);
        return own;
    }
    require_depth(gb, depth);
    free_temporary(gb, own->lanes);
    fb_vector operators = tenon_fb_vector_of(subgraph, SUBGRAPH_OPERATORS, 4);
    *own = (findings){own->first_tensor, own->has_initialised, im->entry, .operator_count = operators.count};
    if (depth > 0)
        list_variable_tensors(gb, subgraph, own->first_tensor);
    for (size_t i = 0; i < operators.count && own->operator_count <= MAX_OPERATORS; i++) {
        count_items(gb, 1);
        fb_table table = tenon_fb_table_at(operators, i);
        const builtin *row = builtin_with_code(builtin_code_of(gb, table));
        const char *objection = objection_to(gb, table);
        own->is_refused |= objection != NULL;
        if (!objection && row->convert == convert_custom && is_vela_operator(gb, table)) {
            own->has_vela_operator = true;
            list_vela_variables(gb, subgraph, table);
        }
        if (objection)
            object_to(gb, subgraph, table, i, objection);
        else if (row->convert == convert_custom)
            im->has_custom = im->has_custom || !custom_shapes_follow(gb, custom_name_of(gb, table));
        else if (row->convert == convert_var_handle)
            find_variable(gb, tenon_fb_child(table, OPERATOR_OPTIONS));
        else
            survey_calls(gb, own, table, depth);
    }
    if (own->operator_count > MAX_OPERATORS) /* before memory is spent on them */
        fail(gb, TENON_ERROR_LIMIT, "there are more than %d operators, counting a subgraph's for each call",
             MAX_OPERATORS);
    own->is_surveyed = true;
    return own;
}

void survey_operators(builder *gb, uint64_t subgraph)
{
    survey_subgraph(gb, subgraph, 0);
}
