/* Elementwise operators, conversions and batch norm. */
#include "plugins/vulkan/lower/builder.h"

void emit_elementwise(builder *b, launch *l, const tenon_shape *shape, const operand *inputs, int count)
{
    walk w = walk_over(shape);
    for (int slot = 0; slot < count; slot++) {
        set_operand(l, slot, inputs[slot]);
        walk_operand(&w, slot, &inputs[slot].shape);
    }
    set_walk(b, l, w);
    l->s.p[P_HAS_B] = count > SLOT_B;
    l->s.p[P_HAS_C] = count > SLOT_C;
    size_t elements = tenon_shape_elements(shape);
    set_size(l, P_COUNT, (int64_t)elements, b->varies);
    emit(b, l, l->s.kernel == KERNEL_INTEGER ? elements : howmany(elements, 4), 0);
}

static bool is_plain_integer(const tenon_tensor *t)
{
    return !tenon_type_is_float(t->type) && t->type != TENON_TYPE_BOOL && !t->quant.count;
}

static void lower_plain_integers(builder *b, int32_t operation)
{
    const tenon_node *node = b->node;
    launch l = new_launch(KERNEL_INTEGER);
    l.s.p[P_OPERATION] = operation;
    operand inputs[SLOT_Y];
    int count = (int)MIN(node->input_count, SLOT_Y);
    for (int i = 0; i < count; i++)
        inputs[i] = wide_operand(b, node->inputs[i]);
    set_operand(&l, SLOT_Y, wide_operand(b, node->outputs[0]));
    emit_elementwise(b, &l, &node->outputs[0]->shape, inputs, count);
}

/* What shaders/integer.comp computes. */
static bool has_integer_form(const tenon_node *node)
{
    switch (operation_code(node->op)) {
    case DO_ABS:
    case DO_NEG:
    case DO_ADD:
    case DO_SUB:
    case DO_MUL:
    case DO_MAX:
    case DO_MIN:
    case DO_EQUAL:
    case DO_NOT_EQUAL:
    case DO_LESS:
    case DO_LESS_EQUAL:
    case DO_SELECT: break;
    default: return false;
    }
    bool is_plain = !is_clamped(node) && !node->outputs[0]->quant.count;
    for (uint32_t i = node->op == TENON_OP_SELECT; i < node->input_count; i++)
        is_plain &= is_plain_integer(node->inputs[i]);
    return is_plain;
}

static bool is_integer_arithmetic(const tenon_node *node)
{
    return (node->op == TENON_OP_ADD || node->op == TENON_OP_SUB || node->op == TENON_OP_MUL) &&
           is_quantised_byte(node->inputs[0]) && is_quantised_byte(node->inputs[1]) &&
           is_quantised_byte(node->outputs[0]) && !states_rounding(node);
}

static void lower_integer_arithmetic(builder *b, launch *l)
{
    operand inputs[] = {stored_operand(b, b->node->inputs[0]), stored_operand(b, b->node->inputs[1])};
    operand y = stored_operand(b, b->node->outputs[0]);
    set_operand(l, SLOT_Y, y);
    set_stored_range(l, b->node);
    if (b->node->op == TENON_OP_MUL) {
        set_multiplier(l, P_Y_MANTISSA, tenon_mul_multiplier(inputs[0].scale, inputs[1].scale, y.scale));
    } else {
        struct tenon_add_scaling scaling =
            tenon_add_scaling_of(inputs[0].scale, inputs[1].scale, y.scale, false);
        l->s.p[P_LEFT_SHIFT] = scaling.left_shift;
        set_multiplier(l, P_A_MANTISSA, scaling.a);
        set_multiplier(l, P_B_MANTISSA, scaling.b);
        set_multiplier(l, P_Y_MANTISSA, scaling.output);
    }
    emit_elementwise(b, l, &y.shape, inputs, 2);
}

void lower_elementwise(builder *b)
{
    const tenon_node *node = b->node;
    if (has_integer_form(node)) {
        lower_plain_integers(b, operation_code(node->op));
        return;
    }
    launch l = new_launch(KERNEL_ELEMENTWISE);
    if (operation_code(node->op) >= DO_FIRST_BINARY)
        l.s.p[P_OPERATION] = operation_code(node->op);
    if (is_integer_arithmetic(node)) {
        lower_integer_arithmetic(b, &l);
        return;
    }
    if (tenon_attr_int(node, TENON_ATTR_FLOOR))
        decline(b, "a GPU's division is too loose to round down");
    operand inputs[SLOT_Y];
    int count = (int)MIN(node->input_count, SLOT_Y);
    for (int i = 0; i < count; i++)
        inputs[i] = real_operand(b, node->inputs[i]);
    if (set_activation(&l, node))
        set_operand(&l, SLOT_Y, real_operand(b, node->outputs[0]));
    else
        set_fused_result(b, &l, false);
    emit_elementwise(b, &l, &node->outputs[0]->shape, inputs, count);
}

void lower_convert(builder *b)
{
    const tenon_node *node = b->node;
    const tenon_tensor *from = node->inputs[0];
    const tenon_tensor *to = node->outputs[0];
    bool to_bool = to->type == TENON_TYPE_BOOL;
    bool in_floats = tenon_type_is_float(to->type) ? from->type != TENON_TYPE_INT64
                                                   : to_bool && tenon_type_is_float(from->type);
    if (node->op == TENON_OP_CAST && !in_floats) {
        lower_plain_integers(b, to_bool ? DO_NOT_EQUAL : DO_NOTHING);
        return;
    }
    launch l = new_launch(KERNEL_ELEMENTWISE);
    operand x = stored_operand(b, from);
    if (node->op == TENON_OP_CAST) {
        l.s.p[P_OPERATION] = to_bool ? DO_NOT_EQUAL : DO_NOTHING;
        x.scale = 1;
        x.zero = 0;
    } else if (from->quant.count > 1) {
        decline(b, "the input has several scales");
    }
    set_rounding(b, &l);

    if (is_quantised_byte(from) && is_quantised_byte(to) && !l.s.p[P_TIES_TO_EVEN]) {
        operand y = stored_operand(b, to);
        set_operand(&l, SLOT_Y, y);
        set_stored_range(&l, node);
        set_multiplier(&l, P_Y_MANTISSA, tenon_convert_multiplier(x.scale, y.scale));
    } else {
        set_operand(&l, SLOT_Y, real_operand(b, to));
    }
    emit_elementwise(b, &l, &to->shape, &x, 1);
}

static float norm_scale(const tenon_node *node, size_t channel)
{
    return tenon_constant_real(node->inputs[1], channel) /
           sqrtf(tenon_constant_real(node->inputs[4], channel) + tenon_attr_float(node, TENON_ATTR_EPSILON));
}

static void fill_norm_scales(const void *node, size_t first, size_t count, void *destination)
{
    for (size_t i = 0; i < count; i++)
        ((float *)destination)[i] = norm_scale(node, first + i);
}

static void fill_norm_shifts(const void *source, size_t first, size_t count, void *destination)
{
    const tenon_node *node = source;
    for (size_t i = 0, c = first; i < count; i++, c++)
        ((float *)destination)[i] = tenon_constant_real(node->inputs[2], c) -
                                    tenon_constant_real(node->inputs[3], c) * norm_scale(node, c);
}

void lower_batch_norm(builder *b)
{
    const tenon_node *node = b->node;
    weights_key key = {KEY_NORM_SCALE, {float_bits(tenon_attr_float(node, TENON_ATTR_EPSILON))}, {0}};
    for (int i = 0; i < 4; i++) {
        if (!tenon_is_constant(node->inputs[1 + i]))
            decline(b, "the statistics are not constant");
        key.constants[i] = node->inputs[1 + i]->constant_id;
    }
    operand inputs[SLOT_Y] = {real_operand(b, node->inputs[0])};
    const tenon_shape *shape = &inputs[SLOT_A].shape;
    int32_t axis = tenon_axis(node, shape->rank);
    rows data = {tenon_elements(node->inputs[1]), sizeof(float), fill_norm_scales, node};
    inputs[SLOT_B] = packed_operand(b, &key, &data, STORED_FLOAT32);
    key.kind = KEY_NORM_SHIFT;
    data.fill = fill_norm_shifts;
    inputs[SLOT_C] = packed_operand(b, &key, &data, STORED_FLOAT32);

    tenon_shape along = {.rank = shape->rank};
    for (int32_t i = 0; i < shape->rank; i++)
        along.dims[i] = i == axis ? shape->dims[i] : 1;
    inputs[SLOT_B].shape = inputs[SLOT_C].shape = along;
    launch l = new_launch(KERNEL_ELEMENTWISE);
    l.s.p[P_OPERATION] = DO_MUL_ADD;
    set_fused_result(b, &l, false);
    emit_elementwise(b, &l, shape, inputs, SLOT_Y);
}
