#version 450
#extension GL_GOOGLE_include_directive : require
// Turns the first LENGTH pairs in each head of DEPTH elements: one quad for each invocation. SIZE walks the heads, to
// find their cosines in b and sines in c. Its last axis has size 1, and the strides of the pairs.
#include "access.glsl"

float x_at(int i) { return a_real(ivec4(a_stored(i))).x; }

float turned(int i)
{
    int head = quotient(i, DEPTH), k = modulo(i, DEPTH);
    if (k >= 2 * LENGTH)
        return x_at(i);
    bool is_second = INTERLEAVED != 0 ? (k & 1) != 0 : k >= LENGTH;
    int apart = INTERLEAVED != 0 ? 1 : LENGTH;
    int pair = INTERLEAVED != 0 ? k >> 1 : is_second ? k - LENGTH : k;
    float cosine = b_real(ivec4(b_stored(place(head, SIZE, B_STRIDE) + pair * B_STRIDE[MAX_AXES - 1]))).x;
    float sine = c_real(ivec4(c_stored(place(head, SIZE, C_STRIDE) + pair * C_STRIDE[MAX_AXES - 1]))).x;
    return x_at(i) * cosine + x_at(is_second ? i - apart : i + apart) * (is_second ? sine : -sine);
}

void compute()
{
    int i = 4 * invocation();
    if (i >= COUNT)
        return;
    vec4 y;
    LOOPED(j, 4) y[j] = turned(min(i + j, COUNT - 1));
    store_quad(i, y_stored(y));
}
