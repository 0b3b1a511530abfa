#version 450
#extension GL_GOOGLE_include_directive : require
// Pooling: four of the COLUMNS channels of one pixel for each invocation. With INTEGER, the real values are the
// stored ones, whose sums a float holds exactly.
#include "access.glsl"
#include "arithmetic.glsl"

int QUADS = (COLUMNS + 3) / 4;

void compute()
{
    if (invocation() >= COUNT)
        return;
    int channel = 4 * modulo(invocation(), QUADS);
    int pixel = quotient(invocation(), QUADS);
    int line = quotient(pixel, OUT_W);
    int top = modulo(line, OUT_H) * STRIDE_H - BEFORE_H;
    int left = modulo(pixel, OUT_W) * STRIDE_W - BEFORE_W;

    vec4 result = vec4(OPERATION == DO_MAX ? -INFINITY : 0);
    int count = 0;
    LOOPED(tap, TAPS_H * TAPS_W) {
        int y = top + quotient(tap, TAPS_W) * DILATION_H;
        int x = left + modulo(tap, TAPS_W) * DILATION_W;
        bool inside = uint(y) < IN_H && uint(x) < IN_W;
        count += int(COUNT_PADS != 0 ? y < IN_H + AFTER_H && x < IN_W + AFTER_W : inside);
        if (inside) {
            int at = ((quotient(line, OUT_H) * IN_H + y) * IN_W + x) * COLUMNS + channel;
            vec4 value = a_real(a_run(at, COLUMNS - channel, COLUMNS % 4 == 0));
            result = OPERATION == DO_MAX ? larger(result, value) : result + value;
        }
    }

    count = OPERATION == DO_MAX ? 1 : max(count, 1);
    ivec4 stored = finish(result / count);
    if (INTEGER != 0) {
        ivec4 sum = ivec4(max(result, -16777216));
        stored = clamp(sign(sum) * ((abs(sum) + count / 2) / count), STORED_LOW, STORED_HIGH);
    }
    store_run(pixel * COLUMNS + channel, COLUMNS - channel, COLUMNS % 4 == 0, stored);
}
