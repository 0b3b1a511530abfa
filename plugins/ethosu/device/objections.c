#include "objections.h"

#include <sys/param.h>

enum { STRIDE_X = ETHOSU_OFM_BASES + 4, STRIDE_Y, STRIDE_SIGN = 0x80 };
enum { IN_BRICKS = 0x40, BRICK = 16 };
enum { TRANSPOSED = 0x3800, NOT_STORED = 0xC000 }; /* in a U85's output precision */

bool ethosu_writes_backwards(const struct ethosu_stream *stream)
{
    struct ethosu_command command;
    bool is_wide = false, is_tall = false, x_falls = false, y_falls = false;

    for (size_t cursor = 0; ethosu_stream_next(stream, &cursor, &command);) {
        switch (command.code) {
        case ETHOSU_OFM_WIDTH: is_wide = command.parameter; break;
        case ETHOSU_OFM_HEIGHT: is_tall = command.parameter; break;
        case STRIDE_X: x_falls = command.parameter & STRIDE_SIGN; break;
        case STRIDE_Y: y_falls = command.parameter & STRIDE_SIGN; break;
        default:
            if (command.code >= ETHOSU_OP_CONVOLUTION && command.code <= ETHOSU_OP_RESIZE &&
                ((is_wide && x_falls) || (is_tall && y_falls)))
                return true;
        }
    }
    return false;
}

/* The second operand of a matrix product has a pixel for each output channel, and the input's depth. The
 * kernel exchanges the two. Where the last pixel then falls outside the first tile, it counts from another
 * tile's base, which Vela leaves at 0. */
static uint64_t product_reach(const uint64_t *narrow, const uint64_t *wide)
{
    uint64_t precision = narrow[ETHOSU_IFM2_PRECISION & 0xFF], size = 1U << (precision >> 2 & 3);
    uint64_t x = narrow[ETHOSU_IFM_DEPTH & 0xFF], channel = narrow[ETHOSU_OFM_DEPTH & 0xFF];
    const uint64_t *bases = wide + (ETHOSU_IFM2_BASES & 0xFF), *strides = bases + 4;
    uint64_t width = narrow[ETHOSU_IFM2_TILES & 0xFF] + 1;
    uint64_t pixel = precision & IN_BRICKS ? BRICK * size : strides[0];
    uint64_t last =
        precision & IN_BRICKS ? channel / BRICK * strides[2] + BRICK * size : (channel + 1) * size;

    return MAX(bases[0] + MIN(x, width - 1) * pixel, x < width ? 0 : bases[1] + (x - width) * pixel) + last;
}

void ethosu_assumed_sizes(const struct ethosu_stream *stream, uint64_t sizes[ETHOSU_REGIONS])
{
    uint64_t narrow[0x100] = {0}, wide[0x100] = {0};
    struct ethosu_command command;

    memset(sizes, 0, ETHOSU_REGIONS * sizeof *sizes);
    for (size_t cursor = 0;
         stream->target.product == ETHOSU_U85 && ethosu_stream_next(stream, &cursor, &command);) {
        if (command.code & ETHOSU_WIDE) {
            wide[command.code & 0xFF] = command.word;
        } else if (command.code >= ETHOSU_FIRST_REGISTER) {
            narrow[command.code & 0xFF] = command.parameter;
        } else if (command.code == ETHOSU_OP_CONVOLUTION && command.parameter & 1) {
            uint64_t *size = &sizes[narrow[ETHOSU_IFM2_REGION & 0xFF] % ETHOSU_REGIONS];
            *size = MAX(*size, product_reach(narrow, wide));
        }
    }
}

const char *ethosu_likely_objection(const struct ethosu_stream *stream)
{
    struct ethosu_command command;
    bool transposes = false;

    if (stream->target.product != ETHOSU_U85)
        return "some versions refuse scalar operands or a softmax; try a newer kernel";
    for (size_t cursor = 0; ethosu_stream_next(stream, &cursor, &command);) {
        bool is_dma = command.code == ETHOSU_DMA_SOURCE_REGION || command.code == ETHOSU_DMA_TARGET_REGION;
        if (is_dma && command.parameter & ETHOSU_DMA_INDEXED)
            return "it cannot check the indexed transfers of a gather or scatter; leave that operator to the "
                   "CPU";
        if (command.code == ETHOSU_OFM_PRECISION && (command.parameter & NOT_STORED) == NOT_STORED)
            return "it takes no operation that only adds to the accumulators, as Vela uses for strides above "
                   "3 and for computed weights; leave that operator to the CPU";
        transposes |= command.code == ETHOSU_OFM_PRECISION && command.parameter & TRANSPOSED;
    }
    if (stream->counts.resizes)
        return "only the newest versions take a resize; try a newer kernel";
    return transposes ? "some versions refuse transposed outputs; try a newer kernel"
                      : "early versions refuse chained operations; try a newer kernel";
}
