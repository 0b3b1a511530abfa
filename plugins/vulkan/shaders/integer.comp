#version 450
#extension GL_GOOGLE_include_directive : require
// Elementwise operators on plain integers, and casts to and from them: one element for each invocation.
#include "access.glsl"
#include "wide.glsl"

#define IS_REAL(type) (type == STORED_FLOAT32 || type == STORED_FLOAT16)

const float WORD = 4294967296.0;

// Saturates to int32 unless the result is an int64. A NaN gives 0.
ivec2 truncated(float x)
{
    bool is_wide = Y_TYPE == STORED_INT64;
    ivec2 largest = is_wide ? ivec2(-1, 0x7fffffff) : ivec2(0x7fffffff, 0);
    if (is_nan(vec4(x)).x)
        return ivec2(0);
    if (abs(x) >= (is_wide ? WORD * WORD : WORD) / 2)
        return x < 0 ? ~largest : largest;
    float high = floor(abs(x) * (1 / WORD));
    ivec2 size = ivec2(uint(abs(x) - high * WORD), uint(high));
    return x < 0 ? negated(size) : size;
}

float real_of(ivec2 x)
{
    uvec2 size = uvec2(x.y < 0 ? negated(x) : x);
    return (x.y < 0 ? -1 : 1) * (float(size.y) * WORD + float(size.x));
}

void compute()
{
    int i = invocation();
    if (i >= COUNT)
        return;
    int at = place(i, SIZE, A_STRIDE);
    ivec2 a = IS_REAL(A_TYPE) ? truncated(a_real(ivec4(a_stored(at))).x) : a_wide(at);
    ivec2 b = HAS_B != 0 ? b_wide(place(i, SIZE, B_STRIDE)) : ivec2(0);
    ivec2 y = combine_wide(a, b);
    if (OPERATION == DO_SELECT)
        y = a.x != 0 ? b : c_wide(place(i, SIZE, C_STRIDE));
    if (IS_REAL(Y_TYPE))
        store_one(i, y_stored(vec4(real_of(y))).x);
    else
        store_wide(i, y);
}
