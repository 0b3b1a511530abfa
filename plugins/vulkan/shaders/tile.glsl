// A convolution as an implicit GEMM, for the conv*.comp kernels. The result's rows are output pixels
// and its columns a group's output channels. No im2col matrix is made: for each tap, locate_tap() computes
// where every row's input pixel is, or that it is padding.
//
// An invocation keeps a tile of TILE_ROWS pixels by TILE_QUADS quads of sums in registers. The weights are
// packed in panels, PANEL_QUADS quads wide. LANES neighbouring invocations share a panel: they read the same
// pixels, and adjacent quads of each row of weights, so their loads coalesce. Lane l has the quads l, l +
// LANES, and so on.
//
// With few tiles, as for one row, SPLIT invocations each sum a part of a tile's input channels. Neighbours
// still have neighbouring tiles. Those past the last tile repeat it, since all must reach the barriers.

int ROW_TILES = (ROWS + TILE_ROWS - 1) / TILE_ROWS;
int PANEL_QUADS = LANES * TILE_QUADS;
const bool DEPTHWISE = OPERATION == CONV_DEPTHWISE;
// In a depthwise convolution GROUPS is 1, and DEPTH is the number of input channels.
int IN_CHANNELS = GROUPS * DEPTH;
bool PADDED = OPERATION == CONV_TRANSPOSED || BEFORE_H + AFTER_H + BEFORE_W + AFTER_W != 0;

int first_row, first_column, group;
int weight_quad; // the next row of weights, at this lane
int source[TILE_ROWS]; // the group's first channel under the tap, for each row
bool inside[TILE_ROWS];

const int TILES_PER_GROUP = GROUP_SIZE / SPLIT;

int tile_in_group() { return modulo(int(gl_LocalInvocationID.x), TILES_PER_GROUP); }
int tile() { return workgroup() * TILES_PER_GROUP + tile_in_group(); }
int part() { return SPLIT == 1 ? 0 : quotient(int(gl_LocalInvocationID.x), TILES_PER_GROUP); }

void locate_columns(int panel, int lane, int panel_rows)
{
    first_column = 4 * (modulo(panel, PANELS) * PANEL_QUADS + lane);
    group = quotient(panel, PANELS);
    weight_quad = panel * panel_rows * PANEL_QUADS + lane;
}

void locate_tile(int panel_rows)
{
    int own = SPLIT == 1 ? tile() : min(tile(), COUNT - 1);
    int rest = quotient(own, LANES);
    first_row = modulo(rest, ROW_TILES) * TILE_ROWS;
    locate_columns(quotient(rest, ROW_TILES), modulo(own, LANES), panel_rows);
}

int column_of(int quad) { return first_column + 4 * LANES * quad; }

// The input position under a tap; one outside the input if there is none.
int under(int position, int tap, int stride, int dilation, int before)
{
    if (OPERATION != CONV_TRANSPOSED)
        return position * stride + tap * dilation - before;
    int strided = position + before - tap * dilation;
    return strided >= 0 && modulo(strided, stride) == 0 ? quotient(strided, stride) : -1;
}

// For padding, it gives the first pixel.
int source_of(int row, int tap, out bool is_inside)
{
    row = min(row, ROWS - 1);
    int line = quotient(row, OUT_W);
    int y = under(modulo(line, OUT_H), quotient(tap, TAPS_W), STRIDE_H, DILATION_H, BEFORE_H);
    int x = under(modulo(row, OUT_W), modulo(tap, TAPS_W), STRIDE_W, DILATION_W, BEFORE_W);
    is_inside = !PADDED || (uint(y) < IN_H && uint(x) < IN_W);
    return (is_inside ? (quotient(line, OUT_H) * IN_H + y) * IN_W + x : 0) * IN_CHANNELS + group * DEPTH;
}

void locate_tap(int tap) { UNROLLED(m, TILE_ROWS) source[m] = source_of(first_row + m, tap, inside[m]); }

// The stored inputs of a quad of depthwise outputs.
ivec4 depthwise_inputs(int m, int quad)
{
    if (COLUMNS == DEPTH && DEPTH % 4 == 0)
        return a_quad(source[m] + min(column_of(quad), DEPTH - 4) >> 2);
    return a_each(source[m] + min(column_of(quad) + ivec4(0, 1, 2, 3), COLUMNS - 1) / (COLUMNS / DEPTH));
}

bool is_result(int m, int quad)
{
    return (ROWS % TILE_ROWS == 0 || first_row + m < ROWS) &&
           (COLUMNS % (4 * PANEL_QUADS) == 0 || column_of(quad) < COLUMNS);
}

int result_at(int m, int quad) { return ((first_row + m) * GROUPS + group) * COLUMNS + column_of(quad); }
