#version 450
#extension GL_GOOGLE_include_directive : require
// Reductions. SIZE and A_STRIDE walk the axes that stay; EXTENT and B_STRIDE walk the LENGTH elements to fold.
#include "access.glsl"
#include "arithmetic.glsl"
#include "lanes.glsl"

void compute()
{
    int start = place(row(), SIZE, A_STRIDE);
    float result = neutral(OPERATION);
    for (int i = lane(); i < LENGTH; i += LANES)
        result = fold(OPERATION, result, a_real(ivec4(a_stored(start + place(i, EXTENT, B_STRIDE)))).x);
    result = fold_lanes(OPERATION, result);
    if (!has_row() || lane() != 0)
        return;
    if (INTEGER != 0)
        store_one(row(), requantise(ivec4(result), ivec4(Y_MANTISSA), ivec4(Y_SHIFT)).x);
    else
        store_one(row(), finish(vec4(OPERATION == DO_MEAN ? result / LENGTH : result)).x);
}
