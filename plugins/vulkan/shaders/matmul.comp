#version 450
#extension GL_GOOGLE_include_directive : require
// Products of two computed matrices, in blocks of 4 by 4. SIZE walks the batch.
#include "access.glsl"
#include "arithmetic.glsl"

// The block at (row, column) of a row-major matrix, with zeros outside it. A mat4's vectors are its rows.
#define DECLARE_BLOCK(x) \
    mat4 x##_block(int start, int row, int column, int rows, int columns) \
    { \
        mat4 block; \
        UNROLLED(i, 4) { \
            int at = start + min(row + i, rows - 1) * columns + column; \
            block[i] = x##_real(x##_run(at, columns - column, columns % 4 == 0)); \
            if (columns % 4 != 0) \
                block[i] = where(lessThan(column + ivec4(0, 1, 2, 3), ivec4(columns)), block[i], vec4(0)); \
            if (rows % 4 != 0 && row + i >= rows) \
                block[i] = vec4(0); \
        } \
        return block; \
    }
DECLARE_BLOCK(a)
DECLARE_BLOCK(b)

int ROW_TILES = (ROWS + 3) / 4;
int COLUMN_TILES = (COLUMNS + 3) / 4;

void compute()
{
    if (invocation() >= COUNT)
        return;
    int column = 4 * modulo(invocation(), COLUMN_TILES);
    int row = 4 * modulo(quotient(invocation(), COLUMN_TILES), ROW_TILES);
    int batch = quotient(invocation(), COLUMN_TILES * ROW_TILES);
    int a_start = place(batch, SIZE, A_STRIDE) * ROWS * DEPTH;
    int b_start = place(batch, SIZE, B_STRIDE) * DEPTH * COLUMNS;

    mat4 sums = mat4(0);
    LOOPED(k, (DEPTH + 3) / 4) {
        mat4 a = TRANSPOSE_A != 0 ? transpose(a_block(a_start, 4 * k, row, DEPTH, ROWS))
                                  : a_block(a_start, row, 4 * k, ROWS, DEPTH);
        mat4 b = TRANSPOSE_B != 0 ? transpose(b_block(b_start, column, 4 * k, COLUMNS, DEPTH))
                                  : b_block(b_start, 4 * k, column, DEPTH, COLUMNS);
        sums += b * a;
    }
    UNROLLED(m, 4) if (ROWS % 4 == 0 || row + m < ROWS)
        store_run((batch * ROWS + row + m) * COLUMNS + column, COLUMNS - column, COLUMNS % 4 == 0,
                  finish(GAIN * sums[m]));
}
