/* Matches a call with its operator's row, and reads its arguments. */
#include <ctype.h>

#include "aten.h"

static bool fits_letter(const slot *s, char letter)
{
    bool is_number = s->kind == SLOT_INT || s->kind == SLOT_REAL;
    if (s->kind == SLOT_NONE)
        return islower((unsigned char)letter);
    switch (toupper((unsigned char)letter)) {
    case 'T': return s->kind == SLOT_TENSOR;
    case 'N': return is_number;
    case 'X': return is_number || s->kind == SLOT_TENSOR;
    case 'I': return s->kind == SLOT_INT || s->kind == SLOT_INTS || s->kind == SLOT_POSITIONS;
    case 'R': return s->kind == SLOT_REALS || s->kind == SLOT_INTS;
    case 'S': return s->kind == SLOT_TEXT;
    default: return s->kind == SLOT_POSITIONS;
    }
}

static bool fits(const operation *op, const char *signature)
{
    size_t i = 0;
    for (; signature[i] && signature[i] != '*'; i++)
        if (!op->args[i] || !fits_letter(op->args[i], signature[i]))
            return false;
    return signature[i] == '*' || i == op->arg_count;
}

static bool is_in_place(const char *operator_name)
{
    size_t length = strlen(operator_name);
    return length && operator_name[length - 1] == '_';
}

/* An operator that works in place is the plain one, with its result at its operand's address. */
static const aten_operator *find_row(importer *im, const char *operator_name, const operation *op)
{
    size_t length = strlen(operator_name) - is_in_place(operator_name);
    bool is_known = false;
    const aten_operator *row;
    for (size_t i = 0; (row = aten_operator_at(i)); i++) {
        if (strncmp(row->name, operator_name, length) != 0 || row->name[length])
            continue;
        if (op->arg_count <= MOST_ARGUMENTS && fits(op, row->signature))
            return row;
        is_known = true;
    }
    refuse(im, "%s is not supported%s", operator_name, is_known ? " with these kinds of arguments" : "");
    return NULL;
}

static size_t result_count(const operation *op)
{
    return op->result->kind == SLOT_POSITIONS ? op->result->items.count : 1;
}

static slot *result_at(importer *im, const operation *op, size_t index)
{
    return op->result->kind == SLOT_POSITIONS ? item_at(im, op->result, index) : op->result;
}

void give_result(importer *im, const operation *op, size_t index, value x)
{
    if (index < result_count(op))
        write_tensor(im, result_at(im, op, index), x);
    else
        malformed(im, "it has only %zu results", result_count(op));
}

static bool gives_number(const aten_operator *row)
{
    return row->convert == convert_size || row->convert == convert_item || row->convert == convert_arithmetic;
}

static void convert_call(importer *im, const char *operator_name, fb_vector args, size_t arg_count)
{
    operation op = {.arg_count = arg_count, .result = slot_at(im, tenon_fb_int_at(args, args.count - 1))};
    for (size_t i = 0; i < arg_count && i < MOST_ARGUMENTS; i++)
        op.args[i] = slot_at(im, tenon_fb_int_at(args, i));
    op.row = healthy(im) ? find_row(im, operator_name, &op) : NULL;
    if (!op.row || !result_count(&op))
        return;
    op.type = result_at(im, &op, 0)->declared.type;
    if (op.type == TENON_TYPE_UNKNOWN && !gives_number(op.row)) {
        malformed(im, "a result that should be a tensor is not one");
        return;
    }
    value first = op.row->convert(im, &op);
    if (!first)
        return;
    for (size_t i = 1; i < result_count(&op) && healthy(im); i++)
        withhold_tensor(im, result_at(im, &op, i), op.row->name);
    give_result(im, &op, 0, first);
}

void convert_functional_call(importer *im, const char *operator_name, fb_vector args)
{
    convert_call(im, operator_name, args, args.count ? args.count - 1 : 0);
}

void convert_kernel_call(importer *im, const char *operator_name, fb_vector args)
{
    size_t count = args.count ? args.count - 1 : 0;
    int64_t last = tenon_fb_int_at(args, count);
    const slot *result = slot_at(im, last);
    if (count && !is_in_place(operator_name) && tenon_fb_int_at(args, count - 1) == last)
        count--;
    else if (count && result->kind == SLOT_POSITIONS) /* it repeats one `out` list, or several tensors */
        count -=
            slot_at(im, tenon_fb_int_at(args, count - 1))->kind == SLOT_POSITIONS ? 1 : result->items.count;
    convert_call(im, operator_name, args, count);
}

bool is_given(const operation *op, size_t index)
{
    return index < op->arg_count && op->args[index]->kind != SLOT_NONE;
}

value moved_arg(importer *im, const operation *op, size_t index)
{
    value x = read_tensor(im, op->args[index]);
    return x->quant.count > 1 ? cast(im, x, x->type) : x;
}

value tensor_arg(importer *im, const operation *op, size_t index)
{
    return is_given(op, index) ? typed_arg(im, op, index, op->args[index]->declared.type) : NULL;
}

value typed_arg(importer *im, const operation *op, size_t index, tenon_type type)
{
    if (!is_given(op, index))
        return NULL;
    slot *s = op->args[index];
    return s->kind == SLOT_TENSOR ? cast(im, read_tensor(im, s), type) : scalar_of(im, s, type);
}

value float_arg(importer *im, const operation *op, size_t index)
{
    bool is_wide = op->type == TENON_TYPE_FLOAT64 || op->args[index]->declared.type == TENON_TYPE_FLOAT64;
    return typed_arg(im, op, index, is_wide ? TENON_TYPE_FLOAT64 : TENON_TYPE_FLOAT32);
}

double real_arg(const operation *op, size_t index, double absent)
{
    if (!is_given(op, index))
        return absent;
    return op->args[index]->kind == SLOT_REAL ? op->args[index]->real : (double)op->args[index]->integer;
}

int32_t int_arg(const operation *op, size_t index, int32_t absent)
{
    return (int32_t)fmax(-INT32_MAX, fmin(INT32_MAX, real_arg(op, index, absent)));
}

/* PyTorch lets a scalar be addressed as if it had one axis. */
static int32_t axis_of(importer *im, int32_t axis, value x)
{
    return checked_axis(im, axis, x->shape.rank ? x->shape.rank : 1);
}

int32_t axis_arg(importer *im, const operation *op, size_t index, value x)
{
    return axis_of(im, int_arg(op, index, 0), x);
}

size_t list_length(const slot *list)
{
    return list->kind == SLOT_INT ? 1 : list->items.count;
}

int32_t int_item(importer *im, const slot *list, size_t index)
{
    if (list->kind == SLOT_INTS)
        return saturated(tenon_fb_int_at(list->items, index));
    const slot *item = list->kind == SLOT_INT ? list : item_at(im, list, index);
    if (item->kind != SLOT_INT)
        malformed(im, "a list of integers holds something else");
    return saturated(item->integer);
}

int_list ints_arg(importer *im, const operation *op, size_t index)
{
    int_list list = {0};
    size_t count = is_given(op, index) ? list_length(op->args[index]) : 0;
    if (count > COUNT_OF(list.at))
        malformed(im, "argument %zu lists %zu numbers", index, count);
    for (size_t i = 0; i < count && healthy(im); i++)
        list.at[list.count++] = int_item(im, op->args[index], i);
    return list;
}

tenon_shape shape_arg(importer *im, const operation *op, size_t index)
{
    int_list sizes = ints_arg(im, op, index);
    tenon_shape shape = TENON_SCALAR_SHAPE;
    for (int32_t i = 0; i < sizes.count; i++)
        shape = with_axis(im, shape, shape.rank, sizes.at[i]);
    return shape;
}

uint32_t axes_arg(importer *im, const operation *op, size_t index, value x)
{
    int_list axes = ints_arg(im, op, index);
    uint32_t mask = 0;
    for (int32_t i = 0; i < axes.count; i++)
        mask |= 1U << axis_of(im, axes.at[i], x);
    return x->shape.rank ? mask : 0;
}

bool text_arg_is(const operation *op, size_t index, const char *text)
{
    return is_given(op, index) && tenon_fb_equals(op->args[index]->items, text);
}
