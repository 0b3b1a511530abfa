/* The Fourier transform of audio front ends, as products with tables of sines and cosines. */
#include "tflite.h"

enum { MOST_POINTS = 4096 };

/* [rows, points]: the real or imaginary part of e^(-2 pi i row point / points). */
static value fourier_table(operation *op, int32_t rows, int32_t points, bool imaginary)
{
    void *data = NULL;
    value table =
        tenon_create_constant(op->call, NULL, TENON_TYPE_FLOAT32, TENON_SHAPE(rows, points), NULL, &data);
    float *next = data;
    for (int32_t row = 0; table && row < rows; row++)
        for (int32_t point = 0; point < points; point++) {
            double angle = -2 * M_PI * (row * point % points) / points;
            *next++ = (float)(imaginary ? sin(angle) : cos(angle));
        }
    return table;
}

/* Cuts the last two axes to the transform's size, or pads them with zeros. */
static value fitted(operation *op, const int32_t size[2])
{
    value x = op->in[0];
    int32_t rank = operand_rank(op, 0);
    if (operand_dim(op, 0, rank - 2) == size[0] && operand_dim(op, 0, rank - 1) == size[1])
        return x;
    value lengths = joined(op, TENON_INPUTS(length_of(op, x, rank - 2), length_of(op, x, rank - 1)));
    value missing = step(op, PLAIN(SUB, TENON_VECTOR(op->call, size[0], size[1]), lengths));
    return step(op, NODE(PAD, TENON_INPUTS(x, TENON_VECTOR(op->call, 0, 0), missing),
                         TENON_WITH(TENON_INTS(AXES, -2, -1))));
}

void convert_rfft(operation *op)
{
    int32_t size[2] = {0};
    constant_ints(op, 1, size, 2);
    if (size[0] < 1 || size[1] < 1 || size[0] > MOST_POINTS || size[1] > MOST_POINTS) {
        refuse(op, "it needs two lengths from 1 to %d", MOST_POINTS);
        return;
    }
    value x = fitted(op, size);
    value rows[2];
    bool is_flat = size[0] == 1;
    for (op->part = 0; op->part < 2; op->part++)
        rows[op->part] = chain(
            op, is_flat, PLAIN(FULLY_CONNECTED, x, fourier_table(op, size[1] / 2 + 1, size[1], op->part)));
    if (is_flat)
        return;
    value real = fourier_table(op, size[0], size[0], false);
    value imaginary = fourier_table(op, size[0], size[0], true);
    for (op->part = 0; op->part < 2; op->part++) {
        value direct = step(op, PLAIN(MATMUL, real, rows[op->part]));
        value crossed = step(op, PLAIN(MATMUL, imaginary, rows[!op->part]));
        finish(op,
               (recipe){op->part ? TENON_OP_ADD : TENON_OP_SUB, TENON_INPUTS(direct, crossed), TENON_PLAIN});
    }
}

static value imaginary_part(operation *op)
{
    value part = op->scope->slots[tenon_fb_int_at(op->inputs, 0)].parts[1];
    if (!part)
        malformed(op, "its input is not complex");
    return part;
}

void convert_complex_part(operation *op)
{
    finish(op, PLAIN(CAST, op->builtin->flags & VARIANT ? imaginary_part(op) : op->in[0]));
}

void convert_complex_abs(operation *op)
{
    value imaginary = imaginary_part(op);
    value squares[] = {step(op, PLAIN(MUL, op->in[0], op->in[0])),
                       step(op, PLAIN(MUL, imaginary, imaginary))};
    finish(op, PLAIN(SQRT, step(op, PLAIN(ADD, squares[0], squares[1]))));
}
