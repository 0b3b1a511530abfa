#version 450
#extension GL_GOOGLE_include_directive : require
// Convolutions and fully connected layers on real values. b holds panels: the bias, then a row for each tap and
// input channel. c is the residual.
#include "access.glsl"
#include "arithmetic.glsl"
#include "tile.glsl"

// DEPTH is pushed only for a depthwise convolution, which does not use this.
const int CHANNELS_PER_LOAD = GIVEN_DEPTH % 4 == 0 ? 4 : 1;

vec4 sums[TILE_ROWS * TILE_QUADS];
vec4 weights[TILE_QUADS];

void next_weights()
{
    UNROLLED(q, TILE_QUADS) weights[q] = b_real(b_quad(weight_quad + q * LANES));
    weight_quad += PANEL_QUADS;
}

vec4 padded(int m, ivec4 stored) { return inside[m] ? a_real(stored) : vec4(0); }

void add_channels(int channel)
{
    vec4 x[TILE_ROWS];
    UNROLLED(m, TILE_ROWS) x[m] = padded(m, a_run(source[m] + channel, 1, CHANNELS_PER_LOAD == 4));
    UNROLLED(k, CHANNELS_PER_LOAD) {
        next_weights();
        UNROLLED(m, TILE_ROWS) UNROLLED(q, TILE_QUADS) sums[m * TILE_QUADS + q] += x[m][k] * weights[q];
    }
}

void compute()
{
    if (invocation() >= COUNT)
        return;
    locate_tile(1 + TAPS_H * TAPS_W * (DEPTHWISE ? 1 : DEPTH));
    next_weights();
    UNROLLED(m, TILE_ROWS) UNROLLED(q, TILE_QUADS) sums[m * TILE_QUADS + q] = weights[q];

    LOOPED(tap, TAPS_H * TAPS_W) {
        locate_tap(tap);
        if (DEPTHWISE) {
            next_weights();
            UNROLLED(m, TILE_ROWS) UNROLLED(q, TILE_QUADS)
                sums[m * TILE_QUADS + q] += padded(m, depthwise_inputs(m, q)) * weights[q];
        } else {
            LOOPED(k, DEPTH / CHANNELS_PER_LOAD) add_channels(k * CHANNELS_PER_LOAD);
        }
    }

    UNROLLED(m, TILE_ROWS) UNROLLED(q, TILE_QUADS) if (is_result(m, q))
        store_sums(result_at(m, q), COLUMNS - column_of(q), sums[m * TILE_QUADS + q]);
}
