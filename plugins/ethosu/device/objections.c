#include "objections.h"

enum { STRIDE_X = ETHOSU_OFM_BASES + 4, STRIDE_Y, STRIDE_SIGN = 0x80 };
enum { TRANSPOSED = 0x3800 }; /* in a U85's output precision */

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
        transposes |= command.code == ETHOSU_OFM_PRECISION && command.parameter & TRANSPOSED;
    }
    if (stream->counts.resizes)
        return "only the newest versions take a resize; try a newer kernel";
    return transposes ? "some versions refuse transposed outputs; try a newer kernel"
                      : "early versions refuse chained operations; try a newer kernel";
}
