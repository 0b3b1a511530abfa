/* The transforms of Winograd's F(2x2, 3x3), which takes 16 multiplications for 36. Each result still depends
 * only on the inputs under its own window. conv.c adds the product between the transforms. */
#include "plugins/vulkan/lower/builder.h"

size_t winograd_tiles(const tenon_shape *result)
{
    return (size_t)result->dims[0] * howmany((size_t)result->dims[1], 2) *
           howmany((size_t)result->dims[2], 2);
}

float winograd_weight(const tenon_tensor *weights, size_t point, size_t column, size_t channel)
{
    static const double shares[4][3] = {{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}};
    size_t depth = (size_t)weights->shape.dims[3];
    double sum = 0;
    for (size_t tap = 0; tap < 9; tap++) {
        double share = shares[point / 4][tap / 3] * shares[point % 4][tap % 3];
        if (share != 0)
            sum += share * tenon_constant_real(weights, (column * 9 + tap) * depth + channel);
    }
    return (float)sum;
}

/* This point is added once to each of a tile's results. */
bool winograd_has_bias(size_t point)
{
    return point == 5;
}

static void emit_transform(builder *b, launch *l, const operand *x, int32_t channels)
{
    tenon_window window = tenon_window_of(b->node);
    size_t count = winograd_tiles(&b->node->outputs[0]->shape) * (size_t)channels / 4;
    l->s.kernel = KERNEL_WINOGRAD;
    l->s.p[P_DEPTH] = l->s.p[P_COLUMNS] = channels;
    set_window(b, l, &window, x);
    set_size(l, P_COUNT, (int64_t)count, b->varies);
    emit(b, l, count, 2 * (size_t)WINOGRAD_POINTS);
}

operand emit_winograd_input(builder *b, const operand *x)
{
    int32_t tiles = (int32_t)winograd_tiles(&b->node->outputs[0]->shape);
    int32_t channels = b->node->inputs[1]->shape.dims[3];
    operand points = temporary_operand(b, TENON_SHAPE(tiles, WINOGRAD_POINTS, channels), b->varies);
    launch l = new_launch(KERNEL_WINOGRAD);
    l.s.p[P_OPERATION] = WINOGRAD_INPUT;
    set_operand(&l, SLOT_A, *x);
    set_operand(&l, SLOT_Y, points);
    emit_transform(b, &l, x, channels);
    return points;
}

void emit_winograd_output(builder *b, launch result, const operand *x, operand points)
{
    result.s.p[P_OPERATION] = WINOGRAD_OUTPUT;
    set_operand(&result, SLOT_A, points);
    emit_transform(b, &result, x, points.shape.dims[2]);
}
