#version 450
#extension GL_GOOGLE_include_directive : require
// Products with weights in blocks. A tile is TILE_ROWS rows by one quad of columns, so a weight is widened once for
// all its rows. With few tiles, as for one token, LANES invocations split each tile's sum. c is the residual.
#include "access.glsl"
#include "arithmetic.glsl"
#include "blocks.glsl"
#include "lanes.glsl"

const int STEPS_PER_BLOCK = BLOCK_WORDS / STEP_WORDS;
int ROW_TILES = (ROWS + TILE_ROWS - 1) / TILE_ROWS;
bool UNPADDED = DEPTH % BLOCK == 0 && BLOCK_WORDS * WEIGHTS_PER_WORD == BLOCK;

vec4 sums[TILE_ROWS];
int starts[TILE_ROWS];

// Four inputs from k on, with zeros from the block's end.
vec4 inputs(int m, int k, int end)
{
    if (UNPADDED)
        return a_real(a_quad(starts[m] + k >> 2));
    ivec4 at = k + ivec4(0, 1, 2, 3);
    return where(lessThan(at, ivec4(end)), a_real(a_each(starts[m] + min(at, end - 1))), vec4(0));
}

void add_step(int biases, int block, int first_word)
{
    int at = scales_of(biases, block);
    int end = min((block + 1) * BLOCK, DEPTH);
    vec4 scales = reals_at(at), zeros = zeros_after(at);
    // Unrolled, this takes lavapipe ten seconds to compile.
    LOOPED(w, STEP_WORDS) {
        uvec4 words = b_words(words_of(at, first_word + w));
        UNROLLED(q, WEIGHTS_PER_WORD / 4) {
            vec4 x[TILE_ROWS];
            UNROLLED(m, TILE_ROWS) x[m] = inputs(m, block * BLOCK + (first_word + w) * WEIGHTS_PER_WORD + 4 * q, end);
            UNROLLED(k, 4) {
                vec4 weights = widened(words, 4 * q + k, zeros, scales);
                UNROLLED(m, TILE_ROWS) sums[m] += x[m][k] * weights;
            }
        }
    }
}

void compute()
{
    int rest = quotient(row(), BLOCK_PANEL_QUADS);
    int first_row = modulo(rest, ROW_TILES) * TILE_ROWS;
    int column_quad = quotient(rest, ROW_TILES) * BLOCK_PANEL_QUADS + modulo(row(), BLOCK_PANEL_QUADS);
    int biases = biases_of(column_quad);
    UNROLLED(m, TILE_ROWS) {
        starts[m] = min(first_row + m, ROWS - 1) * DEPTH;
        sums[m] = vec4(0);
    }
    [[dont_unroll]] for (int i = lane(); i < BLOCKS * STEPS_PER_BLOCK; i += LANES)
        add_step(biases, quotient(i, STEPS_PER_BLOCK), modulo(i, STEPS_PER_BLOCK) * STEP_WORDS);
    UNROLLED(m, TILE_ROWS) sums[m] = sum_lanes(sums[m]);

    int column = 4 * column_quad;
    if (!has_row() || lane() != 0 || column >= COLUMNS)
        return;
    UNROLLED(m, TILE_ROWS) if (first_row + m < ROWS)
        store_sums((first_row + m) * COLUMNS + column, COLUMNS - column, sums[m] + reals_at(biases));
}
