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
    bool in_integers =
        is_quantised_byte(x) && same_encoding(x, y) && !l.s.p[P_COUNT_PADS] && !states_rounding(node);
    operand image = in_integers ? stored_operand(b, x) : real_operand(b, x);
    if (in_integers) {
        set_operand(&l, SLOT_A, (operand){.value = image.value, .scale = 1});
        set_operand(&l, SLOT_Y, stored_operand(b, y));
        set_stored_range(&l, node);
    } else {
        set_operand(&l, SLOT_A, image);
        set_fused_result(b, &l, false);
    }
    set_window(b, &l, &window, &image);
    size_t count = tenon_shape_product(&y->shape, 0, 3) * howmany((size_t)y->shape.dims[3], 4);
    set_size(&l, P_COLUMNS, y->shape.dims[3], is_free(&image, 3, 4));
    set_size(&l, P_COUNT, (int64_t)count, b->varies);
    emit(b, &l, count, (size_t)MIN((uint64_t)window.y.kernel * (uint64_t)window.x.kernel, SIZE_MAX));
}

void emit_lanes(builder *b, launch *l, size_t count, size_t length, size_t passes)
{
    size_t lanes = choose_lanes(b, count, length);
    l->s.form = folding_form(b->gpu, l->s.kernel, lanes, b->varies);
    set_size(l, P_LANES, (int64_t)lanes, b->varies);
    set_size(l, P_COUNT, (int64_t)count, b->varies);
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
    set_size(&l, P_LENGTH, (int64_t)length, b->varies);
    bool is_mean = node->op == TENON_OP_REDUCE_MEAN;
    bool in_integers = is_mean && is_quantised_byte(x) && is_quantised_byte(y) && !states_rounding(node);
    if (in_integers && b->varies && b->gpu->settings.exact)
        decline(b, "a long mean would be computed in floats, which is not exact");
    if ((x->type == TENON_TYPE_INT32 || x->type == TENON_TYPE_INT64) && !x->quant.count && !y->quant.count &&
        !is_mean) {
        l.s.kernel = KERNEL_REDUCE_INTEGER;
        set_operand(&l, SLOT_A, wide_operand(b, x));
        set_operand(&l, SLOT_Y, wide_operand(b, y));
    } else if (in_integers && length && length <= MAX_EXACT_TERMS) {
        operand input = stored_operand(b, x);
        operand result = stored_operand(b, y);
        set_multiplier(&l, P_Y_MANTISSA, tenon_mean_multiplier(input.scale, result.scale, (int64_t)length));
        l.is_pushed[P_Y_MANTISSA] = l.is_pushed[P_Y_SHIFT] = b->varies;
        input.scale = 1;
        set_operand(&l, SLOT_A, input);
        set_operand(&l, SLOT_Y, result);
        set_stored_range(&l, node);
    } else {
        set_operand(&l, SLOT_A, real_operand(b, x));
        set_fused_result(b, &l, false);
    }
    /* The least of no booleans is true. */
    if (y->type == TENON_TYPE_BOOL)
        set_real(&l, P_HIGH, 1);

    walk kept = walk_over(&x->shape);
    walk_operand(&kept, SLOT_A, &x->shape);
    walk folded = kept;
    uint32_t mask = tenon_axes_mask(node, x->shape.rank);
    for (int32_t i = 0; i < x->shape.rank; i++)
        (mask >> i & 1 ? &kept : &folded)->sizes[i] = 1;
    set_walk(b, &l, kept);
    simplify_walk(b, &folded);
    set_axes(b, &l, P_EXTENT, folded.sizes, folded.rank);
    set_axes(b, &l, P_B_STRIDE, folded.strides[SLOT_A], folded.rank);
    emit_lanes(b, &l, tenon_elements(y), length, 1);
}

void emit_rows(builder *b, launch *l, operand x, int32_t first_axis, int32_t end_axis)
{
    size_t length = tenon_shape_product(&x.shape, first_axis, end_axis);
    size_t inner = tenon_shape_product(&x.shape, end_axis, x.shape.rank);
    bool quads = inner == 1 && length % 4 == 0;
    set_operand(l, SLOT_A, x);
    set_size(l, P_LENGTH, (int64_t)length, is_free(&x, first_axis, end_axis));
    set_size(l, P_INNER, (int64_t)inner, is_free(&x, end_axis, x.shape.rank));
    if (!quads && l->s.p[P_HAS_B])
        l->s.p[P_B_WALK] = WALK_SAME;
    if (!quads && l->s.p[P_HAS_C])
        l->s.p[P_C_WALK] = WALK_SAME;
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
