/* Operators that fold many elements into one: pooling, reductions, softmax and the normalisations. */
#include "plugins/vulkan/lower/builder.h"

enum { MAX_EXACT_TERMS = 1 << 16 /* 8-bit values whose sum a float holds exactly */ };

void lower_pool(builder *b)
{
    const tenon_node *node = b->node;
    const tenon_tensor *x = node->inputs[0];
    const tenon_tensor *y = node->outputs[0];
    tenon_window window = tenon_window_of(node);
    launch l = new_launch(KERNEL_POOL);
    l.s.p[P_OPERATION] = operation_code(node->op);
    l.s.p[P_COUNT_PADS] = tenon_attr_int(node, TENON_ATTR_INCLUDE_PADS);
    if (is_quantised_byte(x) && same_encoding(x, y) && !l.s.p[P_COUNT_PADS] && !states_rounding(node)) {
        set_operand(&l, SLOT_A, (operand){.value = stored_operand(b, x).value, .scale = 1});
        set_operand(&l, SLOT_Y, stored_operand(b, y));
        set_stored_range(&l, node);
    } else {
        set_operand(&l, SLOT_A, real_operand(b, x));
        set_fused_result(b, &l, false);
    }
    set_window(&l, &window);
    size_t count = tenon_shape_product(&y->shape, 0, 3) * howmany((size_t)y->shape.dims[3], 4);
    l.s.p[P_COLUMNS] = y->shape.dims[3];
    l.s.p[P_COUNT] = (int32_t)count;
    emit(b, &l, count, (size_t)MIN((uint64_t)window.y.kernel * (uint64_t)window.x.kernel, SIZE_MAX));
}

/* Several invocations (lanes) share a row if it is long, or if there are too few rows to keep the device
 * busy. A lane's share is halved only from 16 elements up, and always above 1024; both are guesses. */
static void emit_lanes(builder *b, launch *l, size_t count, size_t length, size_t passes)
{
    size_t lanes = 1;
    size_t busy = busy_invocations(b->gpu);
    while (lanes < GROUP_SIZE && length / lanes >= 16 && (count * lanes < busy || length / lanes > 1024))
        lanes *= 2;
    l->s.p[P_LANES] = (int32_t)lanes;
    l->s.p[P_COUNT] = (int32_t)count;
    emit(b, l, count * lanes, passes * howmany(length, lanes));
}

void lower_reduce(builder *b)
{
    const tenon_node *node = b->node;
    const tenon_tensor *x = node->inputs[0];
    const tenon_tensor *y = node->outputs[0];
    size_t length = tenon_elements(x) / MAX(tenon_elements(y), 1);
    launch l = new_launch(KERNEL_REDUCE);
    l.s.p[P_OPERATION] = operation_code(node->op);
    l.s.p[P_LENGTH] = (int32_t)length;
    if (node->op == TENON_OP_REDUCE_MEAN && is_quantised_byte(x) && is_quantised_byte(y) && length &&
        length <= MAX_EXACT_TERMS && !states_rounding(node)) {
        operand input = stored_operand(b, x);
        operand result = stored_operand(b, y);
        set_multiplier(&l, P_Y_MANTISSA, tenon_mean_multiplier(input.scale, result.scale, (int64_t)length));
        input.scale = 1;
        set_operand(&l, SLOT_A, input);
        set_operand(&l, SLOT_Y, result);
        set_stored_range(&l, node);
    } else {
        set_operand(&l, SLOT_A, real_operand(b, x));
        set_fused_result(b, &l, false);
    }

    walk kept = walk_over(&x->shape);
    walk_operand(&kept, SLOT_A, &x->shape);
    walk folded = kept;
    uint32_t mask = tenon_axes_mask(node, x->shape.rank);
    for (int32_t i = 0; i < x->shape.rank; i++)
        (mask >> i & 1 ? &kept : &folded)->sizes[i] = 1;
    set_walk(b, &l, kept);
    simplify_walk(b, &folded);
    set_axes(&l, P_EXTENT, folded.sizes, folded.rank);
    set_axes(&l, P_B_STRIDE, folded.strides[SLOT_A], folded.rank);
    emit_lanes(b, &l, tenon_elements(y), length, 1);
}

void emit_rows(builder *b, launch *l, operand x, int32_t first_axis, int32_t end_axis)
{
    size_t length = tenon_shape_product(&x.shape, first_axis, end_axis);
    size_t inner = tenon_shape_product(&x.shape, end_axis, x.shape.rank);
    bool quads = inner == 1 && length % 4 == 0;
    set_operand(l, SLOT_A, x);
    l->s.p[P_LENGTH] = (int32_t)length;
    l->s.p[P_INNER] = (int32_t)inner;
    if (!quads)
        l->s.p[P_B_WALK] = l->s.p[P_C_WALK] = WALK_SAME;
    /* The shader makes three passes over a row. Stores of single elements add an inner loop, counted as two
     * more. */
    emit_lanes(b, l, tenon_shape_product(&x.shape, 0, first_axis) * inner, quads ? length / 4 : length,
               quads ? 3 : 5);
}

/* Sets the scale and the bias, and finds the axes. */
static void set_layer_norm(builder *b, launch *l, int32_t *first_axis, int32_t *end_axis)
{
    const tenon_node *node = b->node;
    const tenon_shape *shape = &node->inputs[0]->shape;
    uint32_t mask = tenon_axes_mask(node, shape->rank);
    *first_axis = mask ? __builtin_ctz(mask) : 0;
    *end_axis = *first_axis + __builtin_popcount(mask);
    if (mask >> *end_axis)
        decline(b, "the axes are not adjacent");
    walk w = walk_over(shape);
    for (uint32_t slot = SLOT_B; slot <= SLOT_C; slot++) {
        const tenon_tensor *t = tenon_input(node, slot);
        if (!t)
            continue;
        l->s.p[slot == SLOT_B ? P_HAS_B : P_HAS_C] = 1;
        set_operand(l, (int)slot, real_operand(b, t));
        walk_operand(&w, (int)slot, &t->shape);
    }
    set_walk(b, l, w);
}

void lower_normalise(builder *b)
{
    const tenon_node *node = b->node;
    operand x = real_operand(b, node->inputs[0]);
    launch l = new_launch(KERNEL_NORMALISE);
    l.s.p[P_OPERATION] = tenon_attr_int(node, TENON_ATTR_RMS) ? DO_RMS_NORM : operation_code(node->op);
    set_real(&l, P_GAIN, tenon_attr_float(node, TENON_ATTR_BETA));
    set_real(&l, P_EPSILON, tenon_attr_float(node, TENON_ATTR_EPSILON));
    int32_t first_axis = tenon_axis(node, x.shape.rank);
    int32_t end_axis = first_axis + 1;
    if (node->op == TENON_OP_LAYER_NORM)
        set_layer_norm(b, &l, &first_axis, &end_axis);
    set_fused_result(b, &l, false);
    emit_rows(b, &l, x, first_axis, end_axis);
}
