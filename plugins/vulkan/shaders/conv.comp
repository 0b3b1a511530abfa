#version 450
#extension GL_GOOGLE_include_directive : require
// Convolutions and fully connected layers on real values. b holds panels: the bias, then a row for each tap and
// input channel. c is the residual.
#include "access.glsl"
#include "arithmetic.glsl"
#include "teams.glsl"
#include "tile.glsl"
#include "sums.glsl"

// DEPTH is pushed only for a depthwise convolution, which does not use these.
const int CHANNELS_PER_LOAD = GIVEN_DEPTH % 4 == 0 ? 4 : 1;
int LOADS = DEPTH / CHANNELS_PER_LOAD;

vec4 weights[TILE_QUADS];

void next_weights()
{
    UNROLLED(q, TILE_QUADS) weights[q] = b_real(b_quad(weight_quad + q * LANES));
    weight_quad += PANEL_QUADS;
}

vec4 padded(int m, ivec4 stored) { return inside[m] ? a_real(stored) : vec4(0); }

void add_channels(int channel)
{
    factors x[TILE_ROWS];
    UNROLLED(m, TILE_ROWS) x[m] = factors(padded(m, a_run(source[m] + channel, 1, CHANNELS_PER_LOAD == 4)));
    UNROLLED(k, CHANNELS_PER_LOAD) {
        next_weights();
        UNROLLED(m, TILE_ROWS) UNROLLED(q, TILE_QUADS) recent[m * TILE_QUADS + q] += x[m][k] * factors(weights[q]);
    }
}

void add_tap(int first_weights)
{
#ifdef HALF
    LOOPED(run, (LOADS + HALF_RUN - 1) / HALF_RUN) {
        LOOPED(k, min(HALF_RUN, LOADS - run * HALF_RUN)) add_channels((run * HALF_RUN + k) * CHANNELS_PER_LOAD);
        settle();
    }
#else
    [[dont_unroll]] for (int k = part(); k < LOADS; k += SPLIT) {
        if (SPLIT > 1)
            weight_quad = first_weights + k * CHANNELS_PER_LOAD * PANEL_QUADS;
        add_channels(k * CHANNELS_PER_LOAD);
    }
#endif
}

// y holds whole quads of floats or halves.
bool tile_holds_nan()
{
    bool found = false;
    UNROLLED(m, TILE_ROWS) UNROLLED(q, TILE_QUADS) if (is_result(m, q)) {
        uvec4 words = uvec4(0);
        UNROLLED(i, BYTES(Y_TYPE)) words[i] = y_one[(result_at(m, q) >> 2) * BYTES(Y_TYPE) + i];
        found = found || any(is_nan(to_real(Y_TYPE, 1, 0, unpack_quad(Y_TYPE, words))));
    }
    return found;
}

void compute()
{
    if (SPLIT == 1 && tile() >= COUNT)
        return;
    locate_tile(1 + TAPS_H * TAPS_W * (DEPTHWISE ? 1 : DEPTH));
    if (REPAIRS != 0 && !tile_holds_nan())
        return;
    next_weights();
    UNROLLED(q, TILE_QUADS) start_sums(q, part() == 0 ? weights[q] : vec4(0));

    int first_weights = weight_quad;
    LOOPED(tap, TAPS_H * TAPS_W) {
        locate_tap(tap);
        if (DEPTHWISE) {
            next_weights();
            UNROLLED(m, TILE_ROWS) UNROLLED(q, TILE_QUADS)
                sums[m * TILE_QUADS + q] += padded(m, depthwise_inputs(m, q)) * weights[q];
        } else {
            add_tap(first_weights + tap * DEPTH * PANEL_QUADS);
        }
    }

    if (SPLIT > 1)
        UNROLLED(i, TILE_ROWS * TILE_QUADS)
            sums[i] = sum_team(sums[i], tile_in_group(), SPLIT, TILES_PER_GROUP, part() == 0);
    if (SPLIT == 1 || (part() == 0 && tile() < COUNT))
        store_tile();
}
