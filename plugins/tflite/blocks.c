/* Operators that move blocks of pixels to or from the channels or the batch: a reshape, a transpose, and a
 * reshape again. */
#include "tflite.h"

static value number(operation *op, int64_t n)
{
    return TENON_VECTOR(op->call, n);
}

static value times(operation *op, value length, int64_t factor)
{
    return step(op, PLAIN(MUL, length, number(op, factor)));
}

static value over(operation *op, value length, int64_t divisor)
{
    return step(op, PLAIN(DIV, length, number(op, divisor)));
}

static value shuffled(operation *op, value x, const value *dims, uint32_t rank, const int32_t *order)
{
    value split = step(op, PLAIN(RESHAPE, x, joined(op, dims, rank)));
    return step(op, NODE(TRANSPOSE, &split, 1, TENON_WITH(LIST(PERMUTATION, order, rank))));
}

static int64_t checked_block(operation *op, int32_t size)
{
    if (size >= 1 && size <= 1 << 15)
        return size;
    malformed(op, "its block size is %d", size);
    return 1;
}

typedef struct image {
    value batch;
    value height;
    value width;
    value depth;
} image;

static image image_of(operation *op, value x)
{
    return (image){length_of(op, x, 0), length_of(op, x, 1), length_of(op, x, 2), length_of(op, x, 3)};
}

static const int32_t swap_middle[] = {0, 1, 3, 2, 4, 5};

void convert_space_to_depth(operation *op)
{
    require_rank(op, 0, 4);
    int64_t block = checked_block(op, option_int(op, 0, 0));
    image in = image_of(op, op->in[0]);
    value height = over(op, in.height, block);
    value width = over(op, in.width, block);
    value side = number(op, block);
    value y =
        shuffled(op, op->in[0], TENON_INPUTS(in.batch, height, side, width, side, in.depth), swap_middle);
    finish(op, PLAIN(RESHAPE, y,
                     joined(op, TENON_INPUTS(in.batch, height, width, times(op, in.depth, block * block)))));
}

void convert_depth_to_space(operation *op)
{
    require_rank(op, 0, 4);
    int64_t block = checked_block(op, option_int(op, 0, 0));
    image in = image_of(op, op->in[0]);
    value depth = over(op, in.depth, block * block);
    value side = number(op, block);
    value y =
        shuffled(op, op->in[0], TENON_INPUTS(in.batch, in.height, in.width, side, side, depth), swap_middle);
    finish(op, PLAIN(RESHAPE, y,
                     joined(op, TENON_INPUTS(in.batch, times(op, in.height, block),
                                             times(op, in.width, block), depth))));
}

/* A sequence [N, T, C] is handled as an image that is one pixel wide. */
typedef struct blocking {
    int64_t rows;
    int64_t columns;
    int32_t axes[2];
    uint32_t axis_count;
} blocking;

static blocking blocking_of(operation *op)
{
    int32_t sizes[2] = {1, 1};
    uint32_t count = constant_ints(op, 1, sizes, 2);
    if (count == 0 || operand_rank(op, 0) != (int32_t)count + 2)
        malformed(op, "it needs one block size for a sequence, or two for an image");
    return (blocking){checked_block(op, sizes[0]), checked_block(op, sizes[1]), {1, 2}, count};
}

static image blocked_image(operation *op, const blocking *blocks, value x)
{
    if (blocks->axis_count == 2)
        return image_of(op, x);
    return (image){length_of(op, x, 0), length_of(op, x, 1), number(op, 1), length_of(op, x, 2)};
}

static value blocked_shape(operation *op, const blocking *blocks, image out)
{
    if (blocks->axis_count == 2)
        return joined(op, TENON_INPUTS(out.batch, out.height, out.width, out.depth));
    return joined(op, TENON_INPUTS(out.batch, out.height, out.depth));
}

void convert_space_to_batch(operation *op)
{
    blocking blocks = blocking_of(op);
    value x =
        step(op, NODE(PAD, TENON_INPUTS(op->in[0], column_of(op, op->in[2], 0), column_of(op, op->in[2], 1)),
                      TENON_WITH(LIST(AXES, blocks.axes, blocks.axis_count))));
    image in = blocked_image(op, &blocks, x);
    image out = {times(op, in.batch, blocks.rows * blocks.columns), over(op, in.height, blocks.rows),
                 over(op, in.width, blocks.columns), in.depth};
    value y = shuffled(op, x,
                       TENON_INPUTS(in.batch, out.height, number(op, blocks.rows), out.width,
                                    number(op, blocks.columns), in.depth),
                       (const int32_t[]){2, 4, 0, 1, 3, 5});
    finish(op, PLAIN(RESHAPE, y, blocked_shape(op, &blocks, out)));
}

void convert_batch_to_space(operation *op)
{
    blocking blocks = blocking_of(op);
    image in = blocked_image(op, &blocks, op->in[0]);
    image out = {over(op, in.batch, blocks.rows * blocks.columns), times(op, in.height, blocks.rows),
                 times(op, in.width, blocks.columns), in.depth};
    value y = shuffled(op, op->in[0],
                       TENON_INPUTS(number(op, blocks.rows), number(op, blocks.columns), out.batch, in.height,
                                    in.width, in.depth),
                       (const int32_t[]){2, 3, 0, 4, 1, 5});
    y = step(op, PLAIN(RESHAPE, y, blocked_shape(op, &blocks, out)));
    value crops = as_int64(op, op->in[2]);
    value ends = step(op, PLAIN(SUB, joined(op, (value[]){out.height, out.width}, blocks.axis_count),
                                column_of(op, crops, 1)));
    finish(op, NODE(SLICE, TENON_INPUTS(y, column_of(op, crops, 0), ends),
                    TENON_WITH(LIST(AXES, blocks.axes, blocks.axis_count))));
}
