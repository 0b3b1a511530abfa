#version 450
#extension GL_GOOGLE_include_directive : require
// The transforms of Winograd's F(2x2, 3x3), each invocation for one quad of channels of one tile of 2x2 results.
// Between them lies a tensor of [tiles, WINOGRAD_POINTS, channels], and a product for each point.
#include "access.glsl"
#include "arithmetic.glsl"

int QUADS = (OPERATION == WINOGRAD_INPUT ? DEPTH : COLUMNS) / 4;
int image, top, left, quad;
int first_point; // in quads

void transform_input()
{
    vec4 d[WINOGRAD_POINTS];
    UNROLLED(i, WINOGRAD_POINTS) {
        int y = top + i / 4 - BEFORE_H, x = left + i % 4 - BEFORE_W;
        bool is_inside = uint(y) < IN_H && uint(x) < IN_W;
        vec4 pixel = a_real(a_quad((is_inside ? (image * IN_H + y) * IN_W + x : 0) * QUADS + quad));
        d[i] = is_inside ? pixel : vec4(0);
    }
    UNROLLED(i, 4) {
        vec4 t[4];
        UNROLLED(j, 4) t[j] = i == 0 ? d[j] - d[8 + j] : i == 1 ? d[4 + j] + d[8 + j]
                            : i == 2 ? d[8 + j] - d[4 + j] : d[4 + j] - d[12 + j];
        vec4 points[4] = vec4[](t[0] - t[2], t[1] + t[2], t[2] - t[1], t[1] - t[3]);
        UNROLLED(j, 4) store_run(4 * (first_point + (4 * i + j) * QUADS), 4, true, y_stored(points[j]));
    }
}

// The transforms can turn an infinity into a NaN, and overflow where the plain sum does not. So whatever is not
// finite becomes a NaN, which no clamp or activation removes, and conv.comp then repairs it.
vec4 marked(vec4 sums)
{
    ivec4 bits = floatBitsToInt(sums);
    return intBitsToFloat(bits | ivec4(equal(bits & 0x7f800000, ivec4(0x7f800000))) << 22);
}

void transform_output()
{
    vec4 t[8];
    UNROLLED(j, 4) {
        vec4 m[4];
        UNROLLED(i, 4) m[i] = a_real(a_quad(first_point + (4 * i + j) * QUADS));
        t[j] = m[0] + m[1] + m[2];
        t[4 + j] = m[1] - m[2] - m[3];
    }
    UNROLLED(i, 2) UNROLLED(j, 2) if (top + i < OUT_H && left + j < OUT_W) {
        vec4 sums = j == 0 ? t[4 * i] + t[4 * i + 1] + t[4 * i + 2] : t[4 * i + 1] - t[4 * i + 2] - t[4 * i + 3];
        store_sums(((image * OUT_H + top + i) * OUT_W + left + j) * COLUMNS + 4 * quad, 4, marked(sums));
    }
}

void compute()
{
    if (invocation() >= COUNT)
        return;
    int tile = quotient(invocation(), QUADS), across = (OUT_W + 1) / 2, down = (OUT_H + 1) / 2;
    quad = modulo(invocation(), QUADS);
    left = 2 * modulo(tile, across);
    top = 2 * modulo(quotient(tile, across), down);
    image = quotient(tile, across * down);
    first_point = tile * WINOGRAD_POINTS * QUADS + quad;
    if (OPERATION == WINOGRAD_INPUT)
        transform_input();
    else
        transform_output();
}
