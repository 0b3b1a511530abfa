#include "core/graph/schema.h"

#include <math.h>

#define ATTR_ROW(key, name, type, length, value, least, most, meaning)                                       \
    {name, TENON_ATTR_TYPE_##type, length, least, most},
static const struct attr_row {
    const char *name;
    tenon_attr_type type;
    uint32_t length; /* 0: any */
    int32_t least;
    int32_t most;
} attr_rows[] = {TENON_ATTRS(ATTR_ROW)};

/* Each is a list of words, such as "x weights bias?". */
#define OP_ROW(op, name, family, inputs, outputs, attrs, meaning) {inputs, outputs, attrs},
static const struct {
    const char *inputs;
    const char *outputs;
    const char *attrs;
} op_rows[] = {TENON_OPS(OP_ROW)};

size_t schema_attr_element_bytes(tenon_attr_key key)
{
    return attr_rows[key].type == TENON_ATTR_TYPE_BYTES ? 1 : 4;
}

typedef struct word {
    const char *start;
    int length; /* 0 past the end of the list */
} word;

static word next_word(word after)
{
    const char *start = after.start + after.length;
    start += *start == ' ';
    return (word){start, (int)strcspn(start, " ")};
}

static word first_word(const char *words)
{
    return next_word((word){words, 0});
}

static bool is_marked(word operand, char mark)
{
    return memchr(operand.start, mark, (size_t)operand.length) != NULL;
}

static bool lists(const char *words, const char *name)
{
    for (word each = first_word(words); each.length; each = next_word(each))
        if (strncmp(each.start, name, (size_t)each.length) == 0 && !name[each.length])
            return true;
    return false;
}

uint32_t schema_parameters(const tenon_node *node)
{
    uint32_t parameters = 0;
    uint32_t index = 0;
    for (const char *at = op_rows[node->op].inputs; *at; at++) {
        index += *at == ' ';
        if (*at == '!' && tenon_input(node, index))
            parameters |= 1U << index;
    }
    return parameters;
}

static tenon_status check_operands(call *c, const tenon_node *node, const char *side, const char *words,
                                   const tenon_tensor *const *tensors, uint32_t count)
{
    uint32_t index = 0;
    for (word operand = first_word(words); operand.length; operand = next_word(operand)) {
        do {
            if ((index >= count || !tensors[index]) && !is_marked(operand, '?'))
                return FAIL(c, invalid_graph(c), node, "%s %u (%.*s) is missing", side, index,
                            (int)strcspn(operand.start, " !."), operand.start);
        } while (++index < count && is_marked(operand, '.'));
    }
    if (index < count)
        return FAIL(c, invalid_graph(c), node, "%u %ss, where the operator has at most %u", count, side,
                    index);
    return TENON_OK;
}

static tenon_status check_attr(call *c, const tenon_node *node, const tenon_attr *attr)
{
    const struct attr_row *row = &attr_rows[attr->key];
    if (!lists(op_rows[node->op].attrs, row->name) || tenon_attr_find(node, attr->key) != attr)
        return FAIL(c, TENON_ERROR_PLUGIN, node, "attribute %s is repeated, or not one of this operator's",
                    row->name);
    bool is_int = row->type == TENON_ATTR_TYPE_INT || row->type == TENON_ATTR_TYPE_INTS;
    uint32_t length =
        row->type == TENON_ATTR_TYPE_INT || row->type == TENON_ATTR_TYPE_FLOAT ? 1 : row->length;
    if (length && attr->count != length)
        return FAIL(c, invalid_graph(c), node, "%s has %u values, not %u", row->name, attr->count, length);
    if ((attr->key == TENON_ATTR_AXES || attr->key == TENON_ATTR_PERMUTATION) && attr->count > TENON_MAX_RANK)
        return FAIL(c, invalid_graph(c), node, "%s names more than %d axes", row->name, TENON_MAX_RANK);
    for (uint32_t i = 0; i < attr->count && row->type != TENON_ATTR_TYPE_BYTES; i++) {
        if (!is_int && isnan(((const float *)attr->values)[i]))
            return FAIL(c, invalid_graph(c), node, "%s is not a number", row->name);
        int32_t value = is_int ? ((const int32_t *)attr->values)[i] : row->least;
        if (value < row->least || value > row->most)
            return FAIL(c, invalid_graph(c), node, "%s is %d, outside %d..%d", row->name, value, row->least,
                        row->most);
    }
    return TENON_OK;
}

tenon_status schema_check(call *c, const tenon_node *node)
{
    TENON_TRY(check_operands(c, node, "input", op_rows[node->op].inputs, node->inputs, node->input_count));
    TENON_TRY(
        check_operands(c, node, "output", op_rows[node->op].outputs, node->outputs, node->output_count));
    for (uint32_t i = 0; i < node->attr_count; i++)
        TENON_TRY(check_attr(c, node, &node->attrs[i]));
    return TENON_OK;
}
