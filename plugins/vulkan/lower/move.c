/* Operators that only move elements. */
#include "plugins/vulkan/lower/builder.h"

/* Copies the stored bits, unless only one of the two is stored as fp16. */
static launch move_launch(kernel k, operand x, operand y)
{
    launch l = new_launch(k);
    x.scale = y.scale = 1;
    x.zero = y.zero = 0;
    set_operand(&l, SLOT_A, x);
    set_operand(&l, SLOT_Y, y);
    l.s.p[P_INTEGER] = x.value->stored == y.value->stored;
    l.s.p[P_COUNT] = (int32_t)tenon_shape_elements(&y.shape);
    return l;
}

static launch launch_for_node(builder *b, kernel k)
{
    operand x = stored_operand(b, b->node->inputs[0]);
    return move_launch(k, x, stored_operand(b, b->node->outputs[0]));
}

static void emit_move(builder *b, launch *l)
{
    emit(b, l, howmany((size_t)l->s.p[P_COUNT], 4), 0);
}

/* The result aliases the input, unless it already has a value of its own as an output of the partition. */
void lower_reshape(builder *b)
{
    const tenon_tensor *result = b->node->outputs[0];
    operand x = stored_operand(b, b->node->inputs[0]);
    if (!b->program || !*value_place(b, result) || *value_place(b, result) == x.value) {
        if (b->program)
            *value_place(b, result) = x.value;
        return;
    }
    launch l = move_launch(KERNEL_COPY, x, stored_operand(b, result));
    l.s.p[P_A_WALK] = WALK_DENSE;
    emit_move(b, &l);
}

void lower_strided_copy(builder *b)
{
    const tenon_node *node = b->node;
    launch l = launch_for_node(b, KERNEL_COPY);
    if (b->status != TENON_OK)
        return;
    walk w = walk_over(&node->outputs[0]->shape);
    walk_operand(&w, SLOT_A, &node->inputs[0]->shape);
    const walk plain = w;
    if (node->op == TENON_OP_TRANSPOSE) {
        for (int32_t i = 0; i < w.rank; i++)
            w.strides[SLOT_A][i] = plain.strides[SLOT_A][tenon_permutation_at(node, i)];
    } else if (node->op == TENON_OP_SLICE) {
        tenon_slice_axis axes[TENON_MAX_RANK] = {0};
        tenon_slice_of(node, axes);
        for (int32_t i = 0; i < w.rank; i++) {
            l.s.p[P_A_START] += axes[i].start * plain.strides[SLOT_A][i];
            w.strides[SLOT_A][i] *= axes[i].step;
        }
    }
    set_walk(b, &l, w);
    emit_move(b, &l);
}

static int32_t fill_value(builder *b, int32_t stored)
{
    const tenon_tensor *given = tenon_input(b->node, 3);
    const tenon_tensor *y = b->node->outputs[0];
    if (!given)
        return y->quant.count ? y->quant.zero_points[0] : 0;
    if (!tenon_is_constant(given)) {
        decline(b, "the value to pad with is not constant");
        return 0;
    }
    if (!tenon_type_is_float(given->type))
        return (int32_t)tenon_constant_int(given, 0);
    float real = tenon_constant_real(given, 0);
    return stored == STORED_FLOAT16 ? tenon_float_to_half(real) : float_bits(real);
}

/* Also lowers `tile`, which is a pad that wraps around. */
void lower_pad(builder *b)
{
    static const int32_t edges[] = {[TENON_BORDER_CONSTANT] = EDGE_CONSTANT,
                                    [TENON_BORDER_EDGE] = EDGE_REPEAT,
                                    [TENON_BORDER_REFLECT] = EDGE_REFLECT,
                                    [TENON_BORDER_SYMMETRIC] = EDGE_SYMMETRIC,
                                    [TENON_BORDER_WRAP] = EDGE_WRAP};
    const tenon_node *node = b->node;
    const tenon_shape *from = &node->inputs[0]->shape;
    launch l = launch_for_node(b, KERNEL_COPY);
    int32_t before[TENON_MAX_RANK] = {0};
    int32_t after[TENON_MAX_RANK] = {0};
    l.s.p[P_EDGE] = EDGE_WRAP;
    if (node->op == TENON_OP_PAD) {
        tenon_pads_of(node, before, after);
        l.s.p[P_EDGE] = edges[tenon_attr_int(node, TENON_ATTR_BORDER)];
        l.s.p[P_FILL] = fill_value(b, l.s.p[P_Y_TYPE]);
    }
    for (int32_t i = 0; i < from->rank; i++)
        if ((before[i] < 0 || after[i] < 0) && l.s.p[P_EDGE] != EDGE_CONSTANT)
            decline(b, "it crops only with a constant border");
    if (from->rank > MAX_AXES)
        decline(b, "it walks %d axes, past the limit of %d", from->rank, MAX_AXES);
    if (b->status != TENON_OK)
        return;
    walk w = walk_over(&node->outputs[0]->shape);
    walk_operand(&w, SLOT_A, from);
    set_axes(&l, P_SIZE, w.sizes, w.rank);
    set_axes(&l, P_A_STRIDE, w.strides[SLOT_A], w.rank);
    set_axes(&l, P_EXTENT, from->dims, w.rank);
    set_axes(&l, P_BEFORE, before, w.rank);
    int32_t size = l.s.p[P_SIZE_LAST];
    if (size % 4 == 0 && size == l.s.p[P_EXTENT_LAST] && !l.s.p[P_BEFORE_LAST])
        l.s.p[P_A_WALK] = WALK_QUAD;
    emit_move(b, &l);
}

void lower_concat(builder *b)
{
    const tenon_node *node = b->node;
    const tenon_tensor *result = node->outputs[0];
    operand y = stored_operand(b, result);
    int32_t axis = tenon_axis(node, y.shape.rank);
    int32_t start = 0;
    for (uint32_t i = 0; i < node->input_count && b->status == TENON_OK; i++) {
        const tenon_tensor *part = node->inputs[i];
        if (!part->bytes)
            continue;
        launch l = move_launch(KERNEL_COPY, stored_operand(b, part), y);
        if (!tenon_quant_equal(&part->quant, &result->quant)) {
            set_operand(&l, SLOT_A, real_operand(b, part));
            set_operand(&l, SLOT_Y, real_operand(b, result));
            l.s.p[P_INTEGER] = 0;
        }
        l.s.p[P_A_WALK] = WALK_DENSE;
        l.s.p[P_COUNT] = (int32_t)tenon_elements(part);
        l.s.p[P_LENGTH] = (int32_t)tenon_shape_product(&part->shape, axis, y.shape.rank);
        l.s.p[P_Y_STRIDE] = (int32_t)tenon_shape_product(&y.shape, axis, y.shape.rank);
        l.s.p[P_Y_START] = start;
        start += l.s.p[P_LENGTH];
        emit_move(b, &l);
    }
}

void lower_gather(builder *b)
{
    const tenon_node *node = b->node;
    const tenon_shape *shape = &node->inputs[0]->shape;
    const tenon_tensor *indices = node->inputs[1];
    if (tenon_attr_int(node, TENON_ATTR_BATCH_DIMS))
        decline(b, "it gathers only without batch axes");
    launch l = launch_for_node(b, KERNEL_GATHER);
    set_operand(&l, SLOT_B, index_operand(b, indices));
    set_operand(&l, SLOT_C, fault_operand(b));
    int32_t axis = tenon_axis(node, shape->rank);
    l.s.p[P_LENGTH] = shape->dims[axis];
    l.s.p[P_INNER] = (int32_t)tenon_shape_product(shape, axis + 1, shape->rank);
    l.s.p[P_MIDDLE] = (int32_t)tenon_elements(indices);
    l.s.p[P_INDEX_WORDS] = indices->type == TENON_TYPE_INT64 ? 2 : 1;
    l.s.p[P_NODE_NUMBER] = (int32_t)b->position + 1;
    emit_move(b, &l);
}
