/* The value of a term. One that needs a free dimension is unknown. */
#include <inttypes.h>
#include <stdio.h>

#include "fit.h"

static const number unknown = {0};

void mismatch(fit *f, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    if (!f->failed)
        vsnprintf(f->cause, sizeof f->cause, format, args);
    va_end(args);
    f->failed = true;
}

const tenon_tensor *tensor_named(const fit *f, const symbol *name)
{
    return name->kind == SYMBOL_INPUT ? tenon_input(f->node, name->operand) : f->node->outputs[name->operand];
}

static number whole(int64_t value)
{
    return (number){true, value, (double)value};
}

number list_item(fit *f, const symbol *list, int64_t index)
{
    struct tenon_flex all = binding_of(f, list)->list;
    if (index < 0 || (uint64_t)index >= tenon_flex_count(all)) {
        mismatch(f, "attribute '%s' has no item %" PRId64, list->name, index);
        return unknown;
    }
    return number_in(f, list, tenon_flex_item(all, (size_t)index));
}

number number_in(fit *f, const symbol *attribute, struct tenon_flex value)
{
    if (tenon_flex_is_integer(value))
        return whole(tenon_flex_integer(value));
    bool takes_reals = attribute->kind == SYMBOL_REAL || attribute->kind == SYMBOL_REALS;
    if (!takes_reals || !tenon_flex_is_number(value))
        mismatch(f, "attribute '%s' holds something other than a %s", attribute->name,
                 takes_reals ? "number" : "whole number");
    return (number){true, 0, tenon_flex_number(value, 0)};
}

static number product_of(fit *f, const tenon_shape *shape, int64_t factor)
{
    if (!tenon_shape_is_known(shape))
        return unknown;
    for (int32_t i = 0; i < shape->rank; i++)
        if (__builtin_mul_overflow(factor, shape->dims[i], &factor))
            mismatch(f, "a tensor is too large");
    return whole(factor);
}

static number property(fit *f, const term *of)
{
    const binding *named = binding_of(f, of->symbol);
    if (is_list(of->symbol))
        return whole((int64_t)tenon_flex_count(named->list));
    const tenon_tensor *tensor = tensor_named(f, of->symbol);
    const operand *operands = of->symbol->kind == SYMBOL_INPUT ? f->signature->inputs : f->signature->outputs;
    if (!tensor)
        return whole(0);
    switch (of->kind) {
    case TERM_COUNT: return product_of(f, &named->shape, 1);
    case TERM_BYTES:
        return product_of(f, &named->shape, (int64_t)tenon_type_bytes(operands[of->symbol->operand].type));
    case TERM_RANK: return named->shape.rank < 0 ? unknown : whole(named->shape.rank);
    default: break;
    }
    if (tensor->quant.count != 1) {
        mismatch(f, "'%s' is not quantised with one scale", of->symbol->name);
        return unknown;
    }
    return of->kind == TERM_SCALE ? (number){true, 0, tensor->quant.scales[0]}
                                  : whole(tensor->quant.zero_points[0]);
}

static double combine_reals(term_kind kind, double a, double b)
{
    switch (kind) {
    case TERM_ADD: return a + b;
    case TERM_SUBTRACT: return a - b;
    case TERM_MULTIPLY: return a * b;
    case TERM_DIVIDE: return a / b;
    case TERM_MIN: return a < b ? a : b;
    default: return a > b ? a : b;
    }
}

static bool combine_integers(term_kind kind, int64_t a, int64_t b, int64_t *result)
{
    switch (kind) {
    case TERM_ADD: return !__builtin_add_overflow(a, b, result);
    case TERM_SUBTRACT: return !__builtin_sub_overflow(a, b, result);
    case TERM_MULTIPLY: return !__builtin_mul_overflow(a, b, result);
    case TERM_MIN: *result = a < b ? a : b; return true;
    case TERM_MAX: *result = a > b ? a : b; return true;
    default: break;
    }
    if (b == 0 || (a == INT64_MIN && b == -1))
        return false;
    *result = kind == TERM_DIVIDE ? a / b : a % b;
    return true;
}

number evaluate(fit *f, const term *of)
{
    if (f->failed)
        return unknown;
    if (of->kind == TERM_LITERAL)
        return of->literal;
    if (of->kind == TERM_SYMBOL) {
        const binding *named = binding_of(f, of->symbol);
        return of->symbol->kind == SYMBOL_AXES ? product_of(f, &named->shape, 1) : named->number;
    }
    if (!of->left)
        return property(f, of);
    number a = evaluate(f, of->left);
    if (of->kind == TERM_ITEM)
        return a.known ? list_item(f, of->symbol, a.integer) : unknown;
    number b = evaluate(f, of->right);
    int64_t result = 0;
    if (!a.known || !b.known)
        return unknown;
    if (of->is_real)
        return (number){true, 0, combine_reals(of->kind, a.real, b.real)};
    if (!combine_integers(of->kind, a.integer, b.integer, &result))
        mismatch(f, "an expression %s", b.integer ? "overflows" : "divides by zero");
    return whole(result);
}
