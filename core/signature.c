#include "core/signature.h"

#define ATTR_NAME_FITS(key, text, ...) _Static_assert(sizeof(text) <= sizeof attr_rows->name, text);
TENON_ATTRS(ATTR_NAME_FITS)

#define ATTR_ROW(key, name, type, length, value, least, most, meaning)                                       \
    {name, TENON_ATTR_TYPE_##type, length, least, most},
const attr_row attr_rows[TENON_ATTR_COUNT] = {TENON_ATTRS(ATTR_ROW)};

/* The texts lie in one block and are found by offset, since each pointer would cost 32 bytes of the file. */
typedef enum column { NAME, INPUTS, OUTPUTS, ATTRS, COLUMN_COUNT } column;

#define OP_MEMBERS(op, name, family, inputs, outputs, attrs, meaning)                                        \
    char op##_name[sizeof(name)], op##_inputs[sizeof(inputs)], op##_outputs[sizeof(outputs)],                \
        op##_attrs[sizeof(attrs)];
#define OP_TEXTS(op, name, family, inputs, outputs, attrs, meaning) name, inputs, outputs, attrs,
static const struct op_texts {
    TENON_OPS(OP_MEMBERS)
} op_texts = {TENON_OPS(OP_TEXTS)};

#define AT(member) offsetof(struct op_texts, member)
#define OP_OFFSETS(op, ...) {AT(op##_name), AT(op##_inputs), AT(op##_outputs), AT(op##_attrs)},
static const uint16_t op_offsets[TENON_OP_COUNT][COLUMN_COUNT] = {TENON_OPS(OP_OFFSETS)};

static const char *op_text(tenon_op op, column which)
{
    return (const char *)&op_texts + op_offsets[op][which];
}

const char *signature_name(tenon_op op)
{
    return (unsigned)op < TENON_OP_COUNT ? op_text(op, NAME) : "unknown";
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

bool signature_is_parameter(tenon_op op, uint32_t input)
{
    word operand = first_word(op_text(op, INPUTS));
    for (uint32_t i = 0; i < input && operand.length; i++)
        operand = next_word(operand);
    return is_marked(operand, '!');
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
    const attr_row *row = &attr_rows[attr->key];
    if (!lists(op_text(node->op, ATTRS), row->name) || tenon_attr_find(node, attr->key) != attr)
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

tenon_status signature_check(call *c, const tenon_node *node)
{
    TENON_TRY(check_operands(c, node, "input", op_text(node->op, INPUTS), node->inputs, node->input_count));
    TENON_TRY(
        check_operands(c, node, "output", op_text(node->op, OUTPUTS), node->outputs, node->output_count));
    for (uint32_t i = 0; i < node->attr_count; i++)
        TENON_TRY(check_attr(c, node, &node->attrs[i]));
    return TENON_OK;
}
