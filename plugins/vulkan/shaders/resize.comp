#version 450
#extension GL_GOOGLE_include_directive : require
// Resizes a [outer, IN_H, MIDDLE, IN_W, INNER]: up to four of INNER for each invocation. b and c have two quads
// for each output row and column: the positions of its taps, and the bits of their weights.
#include "access.glsl"

int QUADS = (INNER + 3) / 4;

void compute()
{
    if (invocation() >= COUNT)
        return;
    int channel = 4 * modulo(invocation(), QUADS);
    int pixel = quotient(invocation(), QUADS);
    int x = modulo(pixel, OUT_W);
    int middle = modulo(quotient(pixel, OUT_W), MIDDLE);
    int line = quotient(pixel, OUT_W * MIDDLE);
    int y = modulo(line, OUT_H);
    ivec4 rows = b_quad(2 * y);
    ivec4 columns = c_quad(2 * x);
    vec4 row_weights = intBitsToFloat(b_quad(2 * y + 1));
    vec4 column_weights = intBitsToFloat(c_quad(2 * x + 1));

    vec4 sum = vec4(0);
    UNROLLED(i, TAPS_H) UNROLLED(j, TAPS_W) {
        int at = ((quotient(line, OUT_H) * IN_H + rows[i]) * MIDDLE + middle) * IN_W + columns[j];
        vec4 value = a_real(a_run(at * INNER + channel, INNER - channel, INNER % 4 == 0));
        // A weight of 0 would spread a neighbour's NaN or infinity.
        float weight = row_weights[i] * column_weights[j];
        sum += weight * mix(value, vec4(0), bvec4(weight == 0));
    }
    store_run(pixel * INNER + channel, INNER - channel, INNER % 4 == 0, y_stored(sum));
}
