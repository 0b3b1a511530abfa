/* U55 and U65 commands, decoded into operations whose every address has been checked. */
#ifndef ETHOSU_OPERATION_H
#define ETHOSU_OPERATION_H

#include "stream.h"

enum { ETHOSU_SHRAM = ETHOSU_REGIONS }; /* the NPU's internal memory, as one more region */
enum { ETHOSU_TABLE_AREA = 2048 };      /* look-up tables lie at the end of it */
enum { ETHOSU_MAX_CORES = 2, ETHOSU_SCALE_RECORD = 10, ETHOSU_BRICK = 16 };
enum { ETHOSU_MAX_ELEMENTS = 1 << 27 }; /* in one feature map, or one operation's weights */

/* Pooling and elementwise kinds are in the order of their commands' parameter. */
enum ethosu_kind {
    ETHOSU_TRANSFER,
    ETHOSU_CONVOLUTION,
    ETHOSU_DEPTHWISE,
    ETHOSU_MAX_POOL,
    ETHOSU_AVERAGE_POOL,
    ETHOSU_REDUCE_SUM,
    ETHOSU_MULTIPLY,
    ETHOSU_ADD,
    ETHOSU_SUBTRACT,
    ETHOSU_MINIMUM,
    ETHOSU_MAXIMUM,
    ETHOSU_LEAKY_RELU,
    ETHOSU_ABSOLUTE,
    ETHOSU_LEADING_ZEROS,
    ETHOSU_SHIFT_RIGHT,
    ETHOSU_SHIFT_LEFT,
};

enum ethosu_rounding { ETHOSU_ROUND_DOUBLE, ETHOSU_ROUND_TRUNCATE, ETHOSU_ROUND_NATURAL };
enum ethosu_upscale { ETHOSU_UPSCALE_NONE, ETHOSU_UPSCALE_NEAREST, ETHOSU_UPSCALE_ZEROS };
enum ethosu_operand_scaling { ETHOSU_SCALE_BOTH, ETHOSU_SCALE_A, ETHOSU_SCALE_B };

struct ethosu_span {
    unsigned region;
    uint64_t offset, size;
};

/* A feature map. It is stored in up to four tiles, which lets Vela use rolling buffers: it is split at column
 * `width0`, and the left and right parts at the rows `heights`. */
struct ethosu_map {
    uint32_t height, width, depth;
    uint32_t width0, heights[2];
    int64_t bases[4];
    int32_t stride_x, stride_y, stride_brick;
    int32_t zero_point;
    uint8_t region;
    uint8_t element_size;
    bool is_signed;
    bool bricks; /* NHCWB16 rather than NHWC */
};

/* How a kernel moves along one axis. `extent` is the input's length after upscaling. */
struct ethosu_axis {
    uint32_t taps, stride, dilation, pad_before, pad_after, extent;
};

struct ethosu_scale {
    uint32_t multiplier;
    uint32_t shift;
};

struct ethosu_activation {
    int32_t zero_point; /* 0 where the hardware skips it */
    int32_t low, high;  /* the clamp, narrowed to the range */
    int32_t range_low;
    uint32_t table_offset; /* in SHRAM */
    uint8_t table_bits;    /* of the index: 8, 16, or 0 without a table */
};

/* The compressed weights and the scale records of each core. Unused spans are empty. */
struct ethosu_parameters {
    struct ethosu_span weights[ETHOSU_MAX_CORES], scales[ETHOSU_MAX_CORES];
    uint32_t cores, block_depth, subkernel;
    bool kernel_first;
};

struct ethosu_operands {
    struct ethosu_map second; /* of size 1 along the axes that it is broadcast over */
    int32_t scalar;
    bool is_scalar, swapped;
    enum ethosu_operand_scaling scaling;
    enum ethosu_rounding rounding;
    struct ethosu_scale a, b;
};

struct ethosu_operation {
    size_t offset; /* of the command that starts it */
    enum ethosu_kind kind;
    struct ethosu_span source, target; /* of a transfer, which uses nothing below */
    struct ethosu_map input, output;
    struct ethosu_axis y, x;
    enum ethosu_upscale upscale;
    struct ethosu_parameters parameters;
    struct ethosu_operands operands;
    enum ethosu_rounding rounding;
    bool per_channel; /* scaled by records rather than by `scale` */
    struct ethosu_scale scale;
    struct ethosu_activation activation;
};

/* Walks a stream. The NPU's registers keep their values from one operation to the next. */
struct ethosu_decoder {
    const struct ethosu_stream *stream;
    size_t cursor;
    uint64_t sizes[ETHOSU_REGIONS + 1];
    uint64_t needed[ETHOSU_REGIONS + 1]; /* how far the operations so far reach into each region */
    uint64_t registers[512];
    bool is_set[512];
    int first_unset; /* a register that was read before it was set, or 0 */
};

bool ethosu_decoder_init(struct ethosu_decoder *decoder, const struct ethosu_stream *stream,
                         const size_t sizes[ETHOSU_REGIONS], struct ethosu_error *error);

/* Returns 1 with the next operation, 0 at the stop, or -1 for a bad command. */
int ethosu_decoder_next(struct ethosu_decoder *decoder, struct ethosu_operation *operation,
                        struct ethosu_error *error);

/* Puts the operation's offset and description before the error's message. */
void ethosu_operation_prefix_error(const struct ethosu_operation *operation, struct ethosu_error *error);

bool ethosu_kind_is_binary(enum ethosu_kind kind);

/* A padded average divides by the count of real elements instead of using its scale. */
bool ethosu_operation_is_padded(const struct ethosu_operation *operation);

/* The bytes that one tile reaches, as [*low, *high). False if the map does not use that tile. */
bool ethosu_map_tile_bounds(const struct ethosu_map *map, unsigned tile, int64_t *low, int64_t *high);

static inline int64_t ethosu_clamp(int64_t value, int64_t low, int64_t high)
{
    value = value < low ? low : value;
    return value > high ? high : value;
}

static inline uint64_t ethosu_map_elements(const struct ethosu_map *map)
{
    return (uint64_t)map->height * map->width * map->depth;
}

#endif
