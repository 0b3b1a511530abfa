/* Products of computed matrices, and attention, which is two of them around a softmax. */
#include "plugins/vulkan/lower/builder.h"

/* Whether the right operand is one constant matrix, which lower_conv() packs as weights. */
static bool has_constant_matrix(const tenon_node *node)
{
    const tenon_tensor *right = node->inputs[1];
    return tenon_is_constant(right) && tenon_shape_product(&right->shape, 0, right->shape.rank - 2) == 1 &&
           !tenon_attr_int(node, TENON_ATTR_TRANSPOSE_A);
}

static tenon_shape batch_of(tenon_shape shape)
{
    shape.rank -= 2;
    return shape;
}

/* The launch has its transposes and its result set. */
static void emit_product(builder *b, launch *l, operand left, operand right, const tenon_shape *result)
{
    tenon_shape leading = batch_of(*result);
    tenon_shape left_batch = batch_of(left.shape);
    tenon_shape right_batch = batch_of(right.shape);
    walk w = walk_over(&leading);
    walk_operand(&w, SLOT_A, &left_batch);
    walk_operand(&w, SLOT_B, &right_batch);
    set_walk(b, l, w);
    set_operand(l, SLOT_A, left);
    set_operand(l, SLOT_B, right);

    int32_t left_depth = left.shape.rank - 1 - l->s.p[P_TRANSPOSE_A];
    int32_t right_depth = right.shape.rank - 2 + l->s.p[P_TRANSPOSE_B];
    int32_t row_axis = left.shape.rank - 2 + l->s.p[P_TRANSPOSE_A];
    int32_t column_axis = right.shape.rank - 1 - l->s.p[P_TRANSPOSE_B];
    int32_t height = left.shape.dims[row_axis], width = right.shape.dims[column_axis];
    bool left_depth_varies = is_free(&left, left_depth, left_depth + 1);
    int32_t depth = left_depth_varies ? right.shape.dims[right_depth] : left.shape.dims[left_depth];
    /* Where sizes vary, the choice may not look at them. */
    layer shape = {.kernel = KERNEL_MATMUL, .traits = LAYER_VARIES | LAYER_SHARES, .panel_quads = GROUP_SIDE};
    if (!b->varies)
        shape = (layer){.kernel = KERNEL_MATMUL,
                        .traits = LAYER_SHARES,
                        .rows = (uint32_t)height,
                        .panels = (uint32_t)tenon_shape_elements(&leading),
                        .panel_quads = howmany((uint32_t)width, 4),
                        .taps = 1,
                        .loads = howmany((uint32_t)depth, 4),
                        .details = {l->s.p[P_TRANSPOSE_A], l->s.p[P_TRANSPOSE_B]}};
    size_t loads = howmany((size_t)depth, 4);
    bool shares = choose_tiling(b, &shape).shares && loads < MAX_ITERATIONS / 2;
    size_t side = shares ? 4 * GROUP_SIDE : 4;
    size_t tiles =
        tenon_shape_elements(&leading) * howmany((size_t)height, side) * howmany((size_t)width, side);
    l->s.p[P_SHARES] = shares;
    set_size(l, P_ROWS, height, is_free(&left, row_axis, row_axis + 1));
    set_size(l, P_COLUMNS, width, is_free(&right, column_axis, column_axis + 1));
    set_size(l, P_DEPTH, depth, left_depth_varies && is_free(&right, right_depth, right_depth + 1));
    set_size(l, P_COUNT, (int64_t)tiles, b->varies);
    emit(b, l, shares ? tiles * GROUP_SIZE : tiles, shares ? 2 * loads : loads);
}

void lower_matmul(builder *b)
{
    const tenon_node *node = b->node;
    if (has_constant_matrix(node)) {
        lower_conv(b);
        return;
    }
    launch l = new_launch(KERNEL_MATMUL);
    l.s.p[P_TRANSPOSE_A] = tenon_attr_int(node, TENON_ATTR_TRANSPOSE_A);
    l.s.p[P_TRANSPOSE_B] = tenon_attr_int(node, TENON_ATTR_TRANSPOSE_B);
    operand left = real_operand(b, node->inputs[0]);
    operand right = real_operand(b, node->inputs[1]);
    set_fused_result(b, &l, false);
    emit_product(b, &l, left, right, &node->outputs[0]->shape);
}

static operand add_mask(builder *b, operand scores, const tenon_tensor *mask)
{
    operand inputs[] = {scores, real_operand(b, mask)};
    operand sum = temporary_operand(b, scores.shape, scores.free_axes);
    launch l = new_launch(KERNEL_ELEMENTWISE);
    l.s.p[P_OPERATION] = DO_ADD;
    set_operand(&l, SLOT_Y, sum);
    emit_elementwise(b, &l, &sum.shape, inputs, 2);
    return sum;
}

void lower_attention(builder *b)
{
    const tenon_node *node = b->node;
    operand q = real_operand(b, node->inputs[0]);
    operand k = real_operand(b, node->inputs[1]);
    operand v = real_operand(b, node->inputs[2]);
    operand y = real_operand(b, node->outputs[0]);
    tenon_shape square = y.shape;
    square.dims[square.rank - 1] = k.shape.dims[k.shape.rank - 2];
    uint32_t free_axes = y.free_axes & ~(1U << (square.rank - 1));
    free_axes |= (uint32_t)is_free(&k, k.shape.rank - 2, k.shape.rank - 1) << (square.rank - 1);

    operand scores = temporary_operand(b, square, free_axes);
    launch l = new_launch(KERNEL_MATMUL);
    l.s.p[P_TRANSPOSE_B] = 1;
    set_real(&l, P_GAIN, tenon_attr_float(node, TENON_ATTR_SCALE));
    set_operand(&l, SLOT_Y, scores);
    emit_product(b, &l, q, k, &square);
    if (tenon_input(node, 3))
        scores = add_mask(b, scores, node->inputs[3]);

    operand probabilities = temporary_operand(b, square, free_axes);
    l = new_launch(KERNEL_NORMALISE);
    l.s.p[P_OPERATION] = node->op == TENON_OP_SAFE_ATTENTION ? DO_SAFE_SOFTMAX : DO_SOFTMAX;
    set_operand(&l, SLOT_Y, probabilities);
    emit_rows(b, &l, scores, square.rank - 1, square.rank);

    l = new_launch(KERNEL_MATMUL);
    set_operand(&l, SLOT_Y, y);
    emit_product(b, &l, probabilities, v, &y.shape);
}
