#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_spirv_intrinsics : require
// Convolutions and fully connected layers on 8-bit values, in 32-bit integers. b holds panels: the header, then
// a row for each tap and four input channels, with a word of four signed weights for each column. A depthwise
// word is one weight less its zero point.
#include "access.glsl"
#include "arithmetic.glsl"
#include "tile.glsl"

#ifdef DOT
// OpSDot, with the capabilities DotProductInput4x8BitPacked and DotProduct.
spirv_instruction(extensions = ["SPV_KHR_integer_dot_product"], capabilities = [6018, 6019], id = 4450)
int signed_dot(int a, int b, spirv_literal int packing);
int dot4(int a, int b) { return signed_dot(a, b, 0); }
#else
int dot4(int a, int b)
{
    ivec4 products = unpack_quad(STORED_INT8, uvec4(a)) * unpack_quad(STORED_INT8, uvec4(b));
    return products.x + products.y + products.z + products.w;
}
#endif

int DEPTH_WORDS = (DEPTH + 3) / 4;
const int ONES = 0x01010101;

ivec4 sums[TILE_ROWS * TILE_QUADS];
int input_sums[TILE_ROWS];

// Four channels as signed bytes. A pad holds the zero point, which the bias makes up for; channels past the last
// hold 0.
int input_word(int m, int channel)
{
    int word;
    if (DEPTH % 4 == 0) {
        word = int(a_words(source[m] + channel >> 2).x);
    } else {
        ivec4 bytes = (a_run(source[m] + channel, DEPTH - channel, false) & 0xff) << ivec4(0, 8, 16, 24);
        word = bytes.x | bytes.y | bytes.z | bytes.w;
    }
    word = (inside[m] ? word : (A_ZERO & 0xff) * ONES) ^ (A_TYPE == STORED_UINT8 ? ONES << 7 : 0);
    return DEPTH % 4 == 0 ? word : int(bitfieldExtract(uint(word), 0, 8 * min(DEPTH - channel, 4)));
}

void add_channels(int channel)
{
    int x[TILE_ROWS];
    UNROLLED(m, TILE_ROWS) {
        x[m] = input_word(m, channel);
        input_sums[m] += dot4(x[m], ONES);
    }
    UNROLLED(q, TILE_QUADS) {
        ivec4 weights = b_quad(weight_quad + q * LANES);
        UNROLLED(m, TILE_ROWS) UNROLLED(n, 4) sums[m * TILE_QUADS + q][n] += dot4(x[m], weights[n]);
    }
    weight_quad += PANEL_QUADS;
}

void add_depthwise()
{
    UNROLLED(q, TILE_QUADS) {
        ivec4 weights = b_quad(weight_quad + q * LANES);
        UNROLLED(m, TILE_ROWS) {
            ivec4 x = depthwise_inputs(m, q) - A_ZERO;
            sums[m * TILE_QUADS + q] += (inside[m] ? x : ivec4(0)) * weights;
        }
    }
    weight_quad += PANEL_QUADS;
}

shared ivec4 parts[SPLIT > 1 ? GROUP_SIZE : 1];

// Gives the tile's first invocation the sum.
ivec4 sum_parts(ivec4 value)
{
    int own = int(gl_LocalInvocationID.x);
    parts[own] = value;
    barrier();
    if (part() == 0)
        LOOPED(i, SPLIT - 1) value += parts[own + (i + 1) * TILES_PER_GROUP];
    barrier();
    return value;
}

void add_tap(int first_weights)
{
    [[dont_unroll]] for (int k = part(); k < DEPTH_WORDS; k += SPLIT) {
        if (SPLIT > 1)
            weight_quad = first_weights + k * PANEL_QUADS;
        add_channels(4 * k);
    }
}

void compute()
{
    if (SPLIT == 1 && tile() >= COUNT)
        return;
    locate_tile(CONV_INTEGER_HEADER + TAPS_H * TAPS_W * (DEPTHWISE ? 1 : DEPTH_WORDS));
    int header = weight_quad;
    weight_quad += CONV_INTEGER_HEADER * PANEL_QUADS;
    UNROLLED(m, TILE_ROWS) input_sums[m] = 0;
    UNROLLED(i, TILE_ROWS * TILE_QUADS) sums[i] = ivec4(0);

    LOOPED(tap, TAPS_H * TAPS_W) {
        locate_tap(tap);
        if (DEPTHWISE)
            add_depthwise();
        else
            add_tap(header + (CONV_INTEGER_HEADER + tap * DEPTH_WORDS) * PANEL_QUADS);
    }

    UNROLLED(q, TILE_QUADS) {
        ivec4 zero = OFFSET_WEIGHTS != 0 ? b_quad(header + q * LANES + 3 * PANEL_QUADS) : ivec4(0);
        UNROLLED(m, TILE_ROWS) {
            ivec4 sum = sums[m * TILE_QUADS + q] - zero * input_sums[m];
            sums[m * TILE_QUADS + q] = SPLIT > 1 ? sum_parts(sum) : sum;
        }
    }
    if (part() != 0 || tile() >= COUNT)
        return;

    UNROLLED(q, TILE_QUADS) {
        ivec4 bias = b_quad(header + q * LANES);
        ivec4 mantissa = b_quad(header + q * LANES + PANEL_QUADS);
        ivec4 shift = b_quad(header + q * LANES + 2 * PANEL_QUADS);
        UNROLLED(m, TILE_ROWS) if (is_result(m, q)) {
            ivec4 y = requantise(sums[m * TILE_QUADS + q] + bias, mantissa, shift);
            store_run(result_at(m, q), COLUMNS - column_of(q), COLUMNS % 4 == 0, y);
        }
    }
}
