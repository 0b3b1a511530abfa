/* The inputs, outputs and attributes of the node being converted. */
#include "convert.h"

#include <inttypes.h>

int variant(const importer *im)
{
    return im->node->converter->variant;
}

tensor labelled_input(importer *im, uint32_t index, bool required)
{
    operand *given = index < im->node->input_count ? &im->node->inputs[index] : NULL;
    if (given && given->value) {
        given->handled = true;
        return tensor_of(im, given->value);
    }
    if (required)
        malformed(im, "input %u is missing", index);
    return NULL;
}

static tensor unlabelled(importer *im, tensor x, uint32_t index)
{
    bool keeps = index == 0 && (im->node->converter->flags & KEEPS_QUANT) && x->quant.count == 1;
    return keeps ? x : relabel(im, x, NULL);
}

tensor input(importer *im, uint32_t index)
{
    return unlabelled(im, labelled_input(im, index, true), index);
}

tensor optional_input(importer *im, uint32_t index)
{
    tensor x = labelled_input(im, index, false);
    return x ? unlabelled(im, x, index) : NULL;
}

tensor nonempty_input(importer *im, uint32_t index)
{
    tensor x = optional_input(im, index);
    return x && tenon_shape_is_known(&x->shape) && tenon_elements(x) == 0 ? NULL : x;
}

tensor require_constant(importer *im, tensor x, const char *what)
{
    if (!folds(im, x))
        refuse(im, "%s must be constant, but \"%.120s\" depends on the model's inputs", what, x->name);
    return x;
}

static int32_t narrowed(importer *im, int64_t wide, const char *what)
{
    if (wide < -INT32_MAX || wide > INT32_MAX)
        malformed(im, "%" PRId64 " is out of range for %s", wide, what);
    return (int32_t)wide;
}

static void append(importer *im, int_list *list, int64_t item, const char *what)
{
    if (list->count == sizeof list->at / sizeof *list->at)
        give_up(im, TENON_ERROR_LIMIT, "%s has more than %u items", what, list->count);
    list->at[list->count++] = narrowed(im, item, what);
}

int_list constant_list(importer *im, tensor x, const char *what)
{
    int_list list = {0};
    if (tenon_type_is_any_float(require_constant(im, x, what)->type))
        malformed(im, "%s must be integers", what);
    for (size_t i = 0; i < tenon_elements(x); i++)
        append(im, &list, tenon_constant_int(x, i), what);
    return list;
}

int_list axes_operand(importer *im, uint32_t index, int64_t input_since)
{
    if (im->opset < input_since)
        return list_attribute(im, "axes");
    tensor axes = optional_input(im, index);
    int_list none = {0};
    return axes ? constant_list(im, axes, "axes") : none;
}

bool output_is_used(const importer *im, uint32_t index)
{
    const value *named = index < im->node->output_count ? im->node->outputs[index].value : NULL;
    return named && named->uses_left;
}

void set_output(importer *im, uint32_t index, tensor result)
{
    if (index < im->node->output_count && im->node->outputs[index].value) {
        im->node->outputs[index].value->tensor = result;
        im->node->outputs[index].handled = true;
    }
}

static attribute *find_attribute(const importer *im, const char *name)
{
    for (uint32_t i = 0; i < im->node->attribute_count; i++)
        if (span_is(im->node->attributes[i].name, name))
            return &im->node->attributes[i];
    return NULL;
}

bool has_attribute(const importer *im, const char *name)
{
    return find_attribute(im, name) != NULL;
}

void require_attribute(importer *im, const char *name)
{
    if (!has_attribute(im, name))
        malformed(im, "attribute \"%s\" is missing", name);
}

void skip_attribute(importer *im, const char *name)
{
    attribute *found = find_attribute(im, name);
    if (found)
        found->handled = true;
}

int64_t kind_of(importer *im, const attribute *of)
{
    field type;
    return find_field(im, of->message, FIELD_TYPE, &type) ? integer_of(im, &type) : 0;
}

/* Its message, which is empty if it is absent. */
static span take_attribute(importer *im, const char *name, int kind, const char *kind_name)
{
    attribute *found = find_attribute(im, name);
    if (!found)
        return (span){0};
    if (kind_of(im, found) != kind)
        malformed(im, "attribute \"%s\" must be %s", name, kind_name);
    found->handled = true;
    return found->message;
}

/* Writers of proto3 leave out a field whose value is zero. */
uint64_t single_number(importer *im, span message, uint32_t number, pb_wire_type_t wire_type)
{
    number_list list = numbers_in(message, number, wire_type);
    uint64_t bits = 0;
    while (next_number(im, &list, &bits))
        continue;
    return bits;
}

int32_t int_attribute(importer *im, const char *name, int32_t absent)
{
    span message = take_attribute(im, name, KIND_INT, "an integer");
    return message.data ? narrowed(im, (int64_t)single_number(im, message, FIELD_I, PB_WT_VARINT), name)
                        : absent;
}

bool flag_attribute(importer *im, const char *name, bool absent)
{
    return int_attribute(im, name, absent) != 0;
}

int32_t count_attribute(importer *im, const char *name)
{
    require_attribute(im, name);
    int32_t count = int_attribute(im, name, 0);
    if (count < 1)
        malformed(im, "attribute \"%s\" must be positive, not %d", name, count);
    return count;
}

void expect_attribute(importer *im, const char *name, int32_t only)
{
    int32_t given = int_attribute(im, name, only);
    if (given != only)
        refuse(im, "attribute \"%s\" is %d; only %d is supported", name, given, only);
}

tenon_type read_precision(importer *im, const char *name, tensor x)
{
    if (x->type == TENON_TYPE_FLOAT64 && int_attribute(im, name, ONNX_FLOAT) == ONNX_DOUBLE)
        return TENON_TYPE_FLOAT64;
    expect_attribute(im, name, ONNX_FLOAT);
    return TENON_TYPE_FLOAT32;
}

float float_attribute(importer *im, const char *name, float absent)
{
    span message = take_attribute(im, name, KIND_FLOAT, "a float");
    return message.data ? float_from_bits(single_number(im, message, FIELD_F, PB_WT_32BIT)) : absent;
}

int_list list_attribute(importer *im, const char *name)
{
    int_list list = {0};
    number_list items =
        numbers_in(take_attribute(im, name, KIND_INTS, "a list of integers"), FIELD_INTS, PB_WT_VARINT);
    for (uint64_t item; next_number(im, &items, &item);)
        append(im, &list, (int64_t)item, name);
    return list;
}

int word_index(span word, const char *choices)
{
    for (int index = 0; *choices; index++) {
        size_t length = strcspn(choices, " ");
        if (span_equal(word, (span){(const uint8_t *)choices, length}))
            return index;
        choices += length + (choices[length] == ' ');
    }
    return -1;
}

static int chosen(importer *im, const char *name, span word, const char *choices)
{
    int index = word_index(word, choices);
    if (index < 0)
        refuse(im, "attribute \"%s\" is \"%.*s\"; supported are: %s", name, SHOWN(word), choices);
    return index;
}

span text_attribute(importer *im, const char *name)
{
    return find_payload(im, take_attribute(im, name, KIND_STRING, "a string"), FIELD_S);
}

int choice_attribute(importer *im, const char *name, const char *choices)
{
    span word = text_attribute(im, name);
    return word.bytes ? chosen(im, name, word, choices) : 0;
}

int_list choices_attribute(importer *im, const char *name, const char *choices)
{
    int_list list = {0};
    span rest = take_attribute(im, name, KIND_STRINGS, "a list of strings");
    for (field next; next_field(im, &rest, &next);)
        if (next.number == FIELD_STRINGS)
            append(im, &list, chosen(im, name, payload_of(im, &next), choices), name);
    return list;
}

span tensor_attribute(importer *im, const char *name)
{
    return find_payload(im, take_attribute(im, name, KIND_TENSOR, "a tensor"), FIELD_T);
}

static tensor list_constant(importer *im, number_list items, tenon_type type)
{
    size_t count = count_numbers(im, items);
    size_t bytes = tenon_type_bytes(type);
    if (count > INT32_MAX)
        give_up(im, TENON_ERROR_LIMIT, "an attribute has more than %d items", INT32_MAX);
    void *data = NULL;
    tensor constant = require_tensor(
        im, tenon_create_constant(im->call, NULL, type, TENON_SHAPE((int32_t)count), NULL, &data));
    uint64_t bits = 0;
    for (size_t i = 0; next_number(im, &items, &bits); i++)
        memcpy((uint8_t *)data + i * bytes, &bits, bytes);
    return constant;
}

tensor constant_attribute(importer *im, const char *name)
{
    attribute *found = find_attribute(im, name);
    if (!found)
        return NULL;
    found->handled = true;
    span message = found->message;
    switch (kind_of(im, found)) {
    case KIND_FLOAT: return number(im, TENON_TYPE_FLOAT32, float_attribute(im, name, 0));
    case KIND_INT: return integer(im, (int64_t)single_number(im, message, FIELD_I, PB_WT_VARINT));
    case KIND_FLOATS:
        return list_constant(im, numbers_in(message, FIELD_FLOATS, PB_WT_32BIT), TENON_TYPE_FLOAT32);
    case KIND_INTS: return list_constant(im, numbers_in(message, FIELD_INTS, PB_WT_VARINT), TENON_TYPE_INT64);
    case KIND_TENSOR: {
        tensor constant = read_constant(im, tensor_attribute(im, name), found->name);
        if (notes_of(im, constant)->half)
            im->node->result_type = ONNX_FLOAT16;
        return constant;
    }
    default: malformed(im, "attribute \"%s\" must hold numbers", name);
    }
}
