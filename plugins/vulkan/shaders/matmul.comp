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
int DEPTH_TILES = (DEPTH + 3) / 4;

int row, column, batch, a_start, b_start;

mat4 left_block(int k)
{
    return TRANSPOSE_A != 0 ? transpose(a_block(a_start, 4 * k, row, DEPTH, ROWS))
                            : a_block(a_start, row, 4 * k, ROWS, DEPTH);
}

mat4 right_block(int k)
{
    return TRANSPOSE_B != 0 ? transpose(b_block(b_start, column, 4 * k, COLUMNS, DEPTH))
                            : b_block(b_start, 4 * k, column, DEPTH, COLUMNS);
}

// Each matrix of the batch has `across` by `down` pieces. Finds the matrix of one, and gives its place there.
ivec2 locate(int index, int across, int down)
{
    batch = quotient(index, across * down);
    a_start = place(batch, SIZE, A_STRIDE) * ROWS * DEPTH;
    b_start = place(batch, SIZE, B_STRIDE) * DEPTH * COLUMNS;
    return ivec2(modulo(index, across), modulo(quotient(index, across), down));
}

void store_block(mat4 sums)
{
    UNROLLED(m, 4) if (ROWS % 4 == 0 || row + m < ROWS)
        store_run((batch * ROWS + row + m) * COLUMNS + column, COLUMNS - column, COLUMNS % 4 == 0,
                  finish(GAIN * sums[m]));
}

shared mat4 lefts[SHARES != 0 ? GROUP_SIZE : 1];
shared mat4 rights[SHARES != 0 ? GROUP_SIZE : 1];

// A workgroup takes a square of blocks. For each GROUP_SIDE blocks of depth, an invocation loads one of each side.
void compute_together()
{
    int own = int(gl_LocalInvocationID.x), x = modulo(own, GROUP_SIDE), y = quotient(own, GROUP_SIDE);
    ivec2 at = ivec2(x, y) + GROUP_SIDE * locate(workgroup(), (COLUMN_TILES + GROUP_SIDE - 1) / GROUP_SIDE,
                                                 (ROW_TILES + GROUP_SIDE - 1) / GROUP_SIDE);
    column = 4 * min(at.x, COLUMN_TILES - 1);
    row = 4 * min(at.y, ROW_TILES - 1);
    mat4 sums = mat4(0);
    [[dont_unroll]] for (int first = 0; first < DEPTH_TILES; first += GROUP_SIDE) {
        lefts[x * GROUP_SIDE + y] = left_block(min(first + x, DEPTH_TILES - 1));
        rights[own] = right_block(min(first + y, DEPTH_TILES - 1));
        barrier();
        LOOPED(k, min(GROUP_SIDE, DEPTH_TILES - first)) sums += rights[k * GROUP_SIDE + x] * lefts[k * GROUP_SIDE + y];
        barrier();
    }
    if (at.x < COLUMN_TILES && at.y < ROW_TILES)
        store_block(sums);
}

void compute_alone()
{
    ivec2 at = locate(invocation(), COLUMN_TILES, ROW_TILES);
    column = 4 * at.x;
    row = 4 * at.y;
    mat4 sums = mat4(0);
    LOOPED(k, DEPTH_TILES) sums += right_block(k) * left_block(k);
    store_block(sums);
}

void compute()
{
    if (SHARES != 0)
        compute_together();
    else if (invocation() < COUNT)
        compute_alone();
}
