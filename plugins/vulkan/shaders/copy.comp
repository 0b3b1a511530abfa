#version 450
#extension GL_GOOGLE_include_directive : require
// Transposes, slices, pads, tiles, and the parts of a concatenation: four elements for each invocation. With
// INTEGER the stored values are kept, and otherwise converted.
#include "access.glsl"

// Where element `index` of a padded or tiled result comes from; -1 for the constant.
int padded_place(int index)
{
    int offset = A_START;
    bool inside = true;
    UNROLLED(i, MAX_AXES) {
        int axis = MAX_AXES - 1 - i;
        int extent = EXTENT[axis];
        int at = modulo(index, SIZE[axis]) - BEFORE[axis];
        index = quotient(index, SIZE[axis]);
        if (EDGE == EDGE_CONSTANT) {
            inside = inside && uint(at) < extent;
        } else if (EDGE == EDGE_REPEAT) {
            at = clamp(at, 0, extent - 1);
        } else {
            int period = EDGE == EDGE_WRAP ? extent : EDGE == EDGE_SYMMETRIC ? 2 * extent : max(2 * extent - 2, 1);
            at = modulo(at + (max(BEFORE[axis], 0) / period + 1) * period, period);
            at = at < extent ? at : period - at - int(EDGE == EDGE_SYMMETRIC);
        }
        offset += at * A_STRIDE[axis];
    }
    return inside ? offset : -1;
}

int destination(int i) { return Y_START + quotient(i, LENGTH) * Y_STRIDE + modulo(i, LENGTH); }

void compute()
{
    int i = 4 * invocation();
    if (i >= COUNT)
        return;
    ivec4 stored;
    ivec4 at = ivec4(0);
    if (EDGE == EDGE_NONE) {
        stored = a_walk(i, A_START);
    } else {
        UNROLLED(j, 4) at[j] = padded_place(i + j);
        stored = A_WALK == WALK_QUAD ? a_quad(max(at.x, 0) >> 2) : a_each(max(at, 0));
    }
    if (INTEGER == 0)
        stored = y_stored(a_real(stored));
    stored = mix(stored, ivec4(FILL), lessThan(at, ivec4(0)));

    if (Y_STRIDE == 0)
        store_quad(i, stored);
    else if ((LENGTH | Y_START | Y_STRIDE) % 4 == 0)
        store_run(destination(i), 4, true, stored);
    else
        LOOPED(j, min(COUNT - i, 4)) store_one(destination(i + j), stored[j]);
}
