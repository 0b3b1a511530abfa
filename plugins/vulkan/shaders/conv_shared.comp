#version 450
#extension GL_GOOGLE_include_directive : require
// As conv.comp, but a workgroup takes GROUP_SIDE tiles of rows across one panel, and loads each of their inputs
// and weights once, into shared memory. DEPTH is a multiple of 4, and LANES at most GROUP_SIDE.
#include "access.glsl"
#include "arithmetic.glsl"
#include "tile.glsl"
#include "sums.glsl"

const int GROUP_ROWS = GROUP_SIDE * TILE_ROWS;
const int GROUP_QUADS = GROUP_SIDE * TILE_QUADS;
// The depth is counted in quads of channels, through all the taps.
int ALL_QUADS = TAPS_H * TAPS_W * (DEPTH / 4);
int CHUNKS = (ALL_QUADS + SHARED_QUADS - 1) / SHARED_QUADS;

// The spare element puts the tiles that are read together in different banks.
const int TILE_PITCH = TILE_ROWS * SHARED_QUADS + 1;
shared factors inputs[GROUP_SIDE * TILE_PITCH];
shared factors weights[4 * SHARED_QUADS * GROUP_QUADS];

int own = int(gl_LocalInvocationID.x);
int lane = modulo(own, GROUP_SIDE);
int row_tile = quotient(own, GROUP_SIDE);

void load_inputs(int group_row, int first_quad)
{
    int k = modulo(own, SHARED_QUADS), quad = min(first_quad + k, ALL_QUADS - 1);
    UNROLLED(i, GROUP_ROWS * SHARED_QUADS / GROUP_SIZE) {
        int row = quotient(own + i * GROUP_SIZE, SHARED_QUADS);
        bool is_inside;
        int at = source_of(group_row + row, quotient(quad, DEPTH / 4), is_inside);
        vec4 x = a_real(a_quad((at >> 2) + modulo(quad, DEPTH / 4)));
        inputs[quotient(row, TILE_ROWS) * TILE_PITCH + modulo(row, TILE_ROWS) * SHARED_QUADS + k] =
            factors(is_inside ? x : vec4(0));
    }
}

void load_weights(int first_weights, int first_quad)
{
    UNROLLED(i, 4 * SHARED_QUADS * GROUP_QUADS / GROUP_SIZE) {
        int place = own + i * GROUP_SIZE;
        int row = min(4 * first_quad + quotient(place, GROUP_QUADS), 4 * ALL_QUADS - 1);
        int quad = min(modulo(place, GROUP_QUADS), PANEL_QUADS - 1);
        weights[place] = factors(b_real(b_quad(first_weights + row * PANEL_QUADS + quad)));
    }
}

void add_quad(int quad)
{
    factors x[TILE_ROWS];
    UNROLLED(m, TILE_ROWS) x[m] = inputs[row_tile * TILE_PITCH + m * SHARED_QUADS + quad];
    UNROLLED(k, 4) UNROLLED(q, TILE_QUADS) {
        factors w = weights[(4 * quad + k) * GROUP_QUADS + q * LANES + lane];
        UNROLLED(m, TILE_ROWS) recent[m * TILE_QUADS + q] += x[m][k] * w;
    }
}

void compute()
{
    int row_groups = (ROWS + GROUP_ROWS - 1) / GROUP_ROWS;
    int group_row = modulo(workgroup(), row_groups) * GROUP_ROWS;
    first_row = group_row + row_tile * TILE_ROWS;
    bool has_tile = lane < LANES && first_row < ROWS;
    lane = min(lane, LANES - 1);
    locate_columns(quotient(workgroup(), row_groups), lane, 1 + 4 * ALL_QUADS);
    UNROLLED(q, TILE_QUADS) start_sums(q, b_real(b_quad(weight_quad + q * LANES)));

    LOOPED(chunk, CHUNKS) {
        int first_quad = chunk * SHARED_QUADS;
        load_inputs(group_row, first_quad);
        load_weights(weight_quad - lane + PANEL_QUADS, first_quad);
        barrier();
        LOOPED(quad, min(SHARED_QUADS, ALL_QUADS - first_quad)) add_quad(quad);
        barrier();
        if (modulo(first_quad + SHARED_QUADS, HALF_RUN) == 0)
            settle();
    }
    settle();
    if (has_tile)
        store_tile();
}
