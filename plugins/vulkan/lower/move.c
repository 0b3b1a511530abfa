/* Operators that only move elements. */
#include "plugins/vulkan/lower/builder.h"

/* Copies the stored bits, unless only one of the two is stored as fp16. */
static launch move_launch(const builder *b, kernel k, operand x, operand y)
{
    launch l = new_launch(k);
    x.scale = y.scale = 1;
    x.zero = y.zero = 0;
    set_operand(&l, SLOT_A, x);
    set_operand(&l, SLOT_Y, y);
    l.s.p[P_INTEGER] = x.value->stored == y.value->stored;
    set_size(&l, P_COUNT, (int64_t)tenon_shape_elements(&y.shape), b->varies);
    return l;
}

static void emit_move(builder *b, launch *l)
{
    emit(b, l, howmany((size_t)l->s.p[P_COUNT], 4), 0);
}

/* The result aliases the input, unless it already has a value of its own as an output of the partition. */
void lower_reshape(builder *b)
{
    const tenon_tensor *result = b->node->outputs[0];
    operand x = moved_operand(b, b->node->inputs[0]);
    if (!b->program || !*value_place(b, result) || *value_place(b, result) == x.value) {
        if (b->program)
            *value_place(b, result) = x.value;
        return;
    }
    launch l = move_launch(b, KERNEL_COPY, x, moved_operand(b, result));
    l.s.p[P_A_WALK] = WALK_DENSE;
    emit_move(b, &l);
}

void lower_strided_copy(builder *b)
{
    const tenon_node *node = b->node;
    operand x = moved_operand(b, node->inputs[0]);
    operand y = moved_operand(b, node->outputs[0]);
    launch l = move_launch(b, KERNEL_COPY, x, y);
    if (b->status != TENON_OK)
        return;
    int32_t rank = node->outputs[0]->shape.rank;
    walk w = walk_over(&y.shape);
    walk_operand(&w, SLOT_A, &x.shape);
    const walk plain = w;
    if (node->op == TENON_OP_TRANSPOSE) {
        for (int32_t i = 0; i < rank; i++)
            w.strides[SLOT_A][i] = plain.strides[SLOT_A][tenon_permutation_at(node, i)];
    } else if (node->op == TENON_OP_SLICE) {
        tenon_slice_axis axes[TENON_MAX_RANK] = {0};
        tenon_slice_of(node, axes);
        for (int32_t i = 0; i < rank; i++) {
            l.s.p[P_A_START] += axes[i].start * plain.strides[SLOT_A][i];
            w.strides[SLOT_A][i] *= axes[i].step;
        }
        l.is_pushed[P_A_START] = b->varies;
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
    if (given->type == TENON_TYPE_INT64 && tenon_constant_int(given, 0) != 0 &&
        tenon_constant_int(given, 0) != -1)
        decline(b, "it pads int64 only with 0 or -1");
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
    operand x = moved_operand(b, node->inputs[0]);
    operand y = moved_operand(b, node->outputs[0]);
    tenon_shape *from = &x.shape;
    launch l = move_launch(b, KERNEL_COPY, x, y);
    int32_t before[TENON_MAX_RANK] = {0};
    int32_t after[TENON_MAX_RANK] = {0};
    l.s.p[P_EDGE] = EDGE_WRAP;
    if (node->op == TENON_OP_PAD) {
        tenon_pads_of(node, before, after);
        l.s.p[P_EDGE] = edges[tenon_attr_int(node, TENON_ATTR_BORDER)];
        l.s.p[P_FILL] = fill_value(b, l.s.p[P_Y_TYPE]);
    }
    if (from->rank > MAX_AXES)
        decline(b, "it walks %d axes, past the limit of %d", from->rank, MAX_AXES);
    if (b->status != TENON_OK)
        return;
    walk w = walk_over(&y.shape);
    walk_operand(&w, SLOT_A, from);
    int32_t last = from->rank - 1;
    bool in_quads =
        last >= 0 && from->dims[last] % 4 == 0 && w.sizes[last] == from->dims[last] && !before[last];
    /* The border is that of what is left after cropping. */
    int64_t start = 0;
    for (int32_t i = 0; i < from->rank; i++) {
        start -= (int64_t)MIN(before[i], 0) * w.strides[SLOT_A][i];
        from->dims[i] = (int32_t)MAX((int64_t)from->dims[i] + MIN(before[i], 0) + MIN(after[i], 0), 0);
        before[i] = MAX(before[i], 0);
    }
    set_size(&l, P_A_START, start, b->varies);
    set_size(&l, P_A_WALK, in_quads ? WALK_QUAD : WALK_EACH, b->varies);
    set_axes(b, &l, P_SIZE, w.sizes, w.rank);
    set_axes(b, &l, P_A_STRIDE, w.strides[SLOT_A], w.rank);
    set_axes(b, &l, P_EXTENT, from->dims, w.rank);
    set_axes(b, &l, P_BEFORE, before, w.rank);
    emit_move(b, &l);
}

void lower_concat(builder *b)
{
    const tenon_node *node = b->node;
    const tenon_tensor *result = node->outputs[0];
    operand y = moved_operand(b, result);
    int32_t axis = tenon_axis(node, result->shape.rank);
    int64_t start = 0;
    for (uint32_t i = 0; i < node->input_count && b->status == TENON_OK; i++) {
        const tenon_tensor *part = node->inputs[i];
        if (!part->bytes)
            continue;
        operand x = moved_operand(b, part);
        launch l = move_launch(b, KERNEL_COPY, x, y);
        if (!tenon_quant_equal(&part->quant, &result->quant)) {
            set_operand(&l, SLOT_A, real_operand(b, part));
            set_operand(&l, SLOT_Y, real_operand(b, result));
            l.s.p[P_INTEGER] = 0;
        }
        l.s.p[P_A_WALK] = WALK_DENSE;
        set_size(&l, P_COUNT, (int64_t)tenon_shape_elements(&x.shape), b->varies);
        set_size(&l, P_LENGTH, (int64_t)tenon_shape_product(&x.shape, axis, x.shape.rank), b->varies);
        set_size(&l, P_Y_STRIDE, (int64_t)tenon_shape_product(&y.shape, axis, y.shape.rank), b->varies);
        set_size(&l, P_Y_START, start, b->varies);
        start += l.s.p[P_LENGTH];
        emit_move(b, &l);
    }
}

void lower_gather(builder *b)
{
    const tenon_node *node = b->node;
    if (tenon_attr_int(node, TENON_ATTR_BATCH_DIMS))
        decline(b, "it gathers only without batch axes");
    operand x = moved_operand(b, node->inputs[0]);
    operand indices = wide_operand(b, node->inputs[1]);
    launch l = move_launch(b, KERNEL_GATHER, x, moved_operand(b, node->outputs[0]));
    int32_t axis = tenon_axis(node, node->inputs[0]->shape.rank);
    size_t count = tenon_shape_elements(&indices.shape);
    set_operand(&l, SLOT_B, indices);
    set_size(&l, P_LENGTH, x.shape.dims[axis], b->varies);
    set_size(&l, P_INNER, (int64_t)tenon_shape_product(&x.shape, axis + 1, x.shape.rank),
             is_free(&x, axis + 1, x.shape.rank));
    set_size(&l, P_MIDDLE, (int64_t)count, b->varies);
    set_node_number(b, &l);
    emit(b, &l, l.s.p[P_COUNT] && l.s.p[P_LENGTH] ? howmany((size_t)l.s.p[P_COUNT], 4) : count, 0);
}

static void fill_range(const void *source, size_t first, size_t count, void *destination)
{
    const tenon_node *node = source;
    const tenon_tensor *start = node->inputs[0], *delta = node->inputs[2];
    for (size_t i = 0, n = first; i < count; i++, n++) {
        uint64_t whole = (uint64_t)tenon_constant_int(start, 0) + n * (uint64_t)tenon_constant_int(delta, 0);
        if (start->type == TENON_TYPE_INT64)
            ((uint64_t *)destination)[i] = whole;
        else if (start->type == TENON_TYPE_INT32)
            ((uint32_t *)destination)[i] = (uint32_t)whole;
        else
            ((float *)destination)[i] =
                (float)(tenon_constant_real(start, 0) + (double)n * tenon_constant_real(delta, 0));
    }
}

/* Its operands are parameters, so the host can count. */
void lower_range(builder *b)
{
    const tenon_tensor *result = b->node->outputs[0];
    tenon_type type = result->type;
    if (result->quant.count ||
        (type != TENON_TYPE_FLOAT32 && type != TENON_TYPE_INT32 && type != TENON_TYPE_INT64))
        decline(b, "it counts only in float32, int32 and int64");
    rows data = {tenon_elements(result), tenon_type_bytes(type), fill_range, b->node};
    operand numbers = table_operand(b, &data, stored_as(type));
    launch l = move_launch(b, KERNEL_COPY, numbers, moved_operand(b, result));
    l.s.p[P_A_WALK] = WALK_DENSE;
    emit_move(b, &l);
}
