/* Operators that work element by element. */
#include "tflite.h"

void convert_unary(operation *op)
{
    finish(op, (recipe){op->builtin->op, op->in, 1, TENON_PLAIN});
}

/* Also for any other operator that takes its two inputs as they are. */
void convert_binary(operation *op)
{
    uint32_t flags = op->builtin->flags;
    bool swaps = flags & SWAPS;
    recipe node = {op->builtin->op, TENON_INPUTS(op->in[swaps], op->in[!swaps]),
                   TENON_WITH(TENON_INTS(FLOOR, 1))};
    node.attr_count = flags & FLOORS ? 1 : 0;
    if (flags & FUSES)
        finish_fused(op, option_byte(op, 0), NULL, node);
    else
        finish(op, node);
}

void convert_square(operation *op)
{
    finish(op, PLAIN(MUL, op->in[0], op->in[0]));
}

void convert_add_n(operation *op)
{
    value sum = op->in[0];
    if (sum->quant.count)
        refuse(op, "quantised inputs are not supported");
    for (size_t i = 1; i < op->inputs.count; i++)
        sum = chain(op, i + 1 == op->inputs.count, PLAIN(ADD, sum, op->in[i]));
}

static void clamp(operation *op, float least, float most)
{
    finish(op, NODE(CLAMP, op->in, 1, TENON_WITH(TENON_FLOATS(MIN, least), TENON_FLOATS(MAX, most))));
}

void convert_relu(operation *op)
{
    clamp(op, 0, INFINITY);
}

void convert_relu6(operation *op)
{
    clamp(op, 0, 6);
}

void convert_relu_n1_to_1(operation *op)
{
    clamp(op, -1, 1);
}

void convert_relu_0_to_1(operation *op)
{
    clamp(op, 0, 1);
}

void convert_leaky_relu(operation *op)
{
    finish(op, NODE(LEAKY_RELU, op->in, 1, TENON_WITH(TENON_FLOATS(ALPHA, option_float(op, 0)))));
}

void convert_gelu(operation *op)
{
    finish(op, NODE(GELU, op->in, 1, TENON_WITH(TENON_INTS(APPROXIMATE, option_flag(op, 0)))));
}

void convert_select(operation *op)
{
    value condition = op->in[0];
    /* In the first version of the operator, a vector chooses along the first axis. */
    if (!(op->builtin->flags & VARIANT) && operand_rank(op, 0) == 1)
        for (int32_t axis = 1; axis < operand_rank(op, 1); axis++)
            condition = unsqueezed(op, condition, axis);
    finish(op, PLAIN(SELECT, condition, op->in[1], op->in[2]));
}

/* Backends pack constant weights only, so stored forms that they do not know are undone at once. */
static void fold_output(operation *op)
{
    if (healthy(op->importer) && tenon_is_constant(op->in[0]))
        op->call->host->fold(op->call, op->scope->slots[tenon_fb_int_at(op->outputs, 0)].parts[0]);
}

/* DENSIFY comes here too, since sparse constants are dense once they are read. */
void convert_cast(operation *op)
{
    int32_t target = file_type_of(op->scope, tenon_fb_int_at(op->outputs, 0));
    if (target == TYPE_COMPLEX64)
        refuse(op, "a complex result is not supported");
    if (target == TYPE_BFLOAT16)
        refuse(op, "rounding to bfloat16 is not supported");
    finish(op, PLAIN(CAST, op->in[0]));
    fold_output(op);
}

void convert_dequantize(operation *op)
{
    if (!op->in[0]->quant.count) {
        convert_cast(op);
        return;
    }
    finish(op, PLAIN(DEQUANTIZE, op->in[0]));
}

/* The range is moved so that 0 is one of its levels. Like TensorFlow Lite, this refuses a narrow range. */
void convert_fake_quant(operation *op)
{
    enum { MIN, MAX, BITS, NARROW_RANGE };
    int32_t bits = option_int(op, BITS, 0);
    float span = option_float(op, MAX) - option_float(op, MIN);
    if (option_flag(op, NARROW_RANGE) || bits < 1 || bits > 16 || !(span > 0)) {
        refuse(op, "it needs 1 to 16 bits, a minimum below its maximum, and no narrow range");
        return;
    }
    float top = (float)((1 << bits) - 1);
    float scale = span / top;
    float zero = roundf(fminf(fmaxf(-option_float(op, MIN) / scale, 0), top));
    value least = tenon_float_scalar(op->call, -zero * scale);
    value level = step(op, PLAIN(SUB, op->in[0], least));
    level = step(op, NODE(MUL, TENON_INPUTS(level, tenon_float_scalar(op->call, 1 / scale)),
                          TENON_WITH(TENON_FLOATS(MIN, 0), TENON_FLOATS(MAX, top))));
    level = step(op, PLAIN(FLOOR, step(op, PLAIN(ADD, level, tenon_float_scalar(op->call, 0.5F)))));
    finish(op, PLAIN(ADD, step(op, PLAIN(MUL, level, tenon_float_scalar(op->call, scale))), least));
}
