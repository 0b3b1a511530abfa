#version 450
#extension GL_GOOGLE_include_directive : require
// Reductions of int32 and int64, with the walks of reduce.comp.
#include "access.glsl"
#include "arithmetic.glsl"
#include "lanes.glsl"
#include "wide.glsl"

shared ivec2 partial_results[GROUP_SIZE];

void compute()
{
    int start = place(row(), SIZE, A_STRIDE);
    ivec2 largest = A_TYPE == STORED_INT64 ? ivec2(-1, 0x7fffffff) : ivec2(0x7fffffff, 0);
    ivec2 result = OPERATION == DO_MAX ? ~largest : OPERATION == DO_MIN ? largest : ivec2(OPERATION == DO_MUL, 0);
    for (int i = lane(); i < LENGTH; i += LANES)
        result = combine_wide(result, a_wide(start + place(i, EXTENT, B_STRIDE)));
    int own = int(gl_LocalInvocationID.x);
    partial_results[own] = result;
    barrier();
    if (!has_row() || lane() != 0)
        return;
    LOOPED(i, LANES - 1) result = combine_wide(result, partial_results[own + 1 + i]);
    store_wide(row(), result);
}
