/* Commands, decoded into operations whose every address has been checked. Operations are the same for every
 * product: the decoders resolve what the NPUs do differently. */
#ifndef ETHOSU_OPERATION_H
#define ETHOSU_OPERATION_H

#include "stream.h"

enum { ETHOSU_CHAIN_BUFFERS = 3 };

/* Memory inside the NPU, as further regions. All but the first hold a whole map, where an NPU holds a block.
 */
enum {
    ETHOSU_SHRAM = ETHOSU_REGIONS,
    ETHOSU_CHAIN,                                            /* between a U85's chained operations */
    ETHOSU_UNARRANGED = ETHOSU_CHAIN + ETHOSU_CHAIN_BUFFERS, /* an output before transposition or reversal */
    ETHOSU_ACCUMULATORS,
    ETHOSU_ALL_REGIONS
};

enum { ETHOSU_TABLE_AREA = 2048 }; /* look-up tables lie at the end of SHRAM */
enum { ETHOSU_MAX_STREAMS = 4, ETHOSU_SCALE_RECORD = 10, ETHOSU_BRICK = 16 };
enum { ETHOSU_MAX_ELEMENTS = 1 << 27 }; /* in one feature map, or one operation's weights */

/* Pooling, resizing and elementwise kinds are in the order of their commands' parameter. */
enum ethosu_kind {
    ETHOSU_TRANSFER,
    ETHOSU_CONVOLUTION,
    ETHOSU_DEPTHWISE,
    ETHOSU_MATRIX_PRODUCT,
    ETHOSU_MAX_POOL,
    ETHOSU_AVERAGE_POOL,
    ETHOSU_REDUCE_SUM,
    ETHOSU_SUM_POOL,
    ETHOSU_NULL_POOL, /* passes its accumulators on */
    ETHOSU_MIN_POOL,
    ETHOSU_ARG_MAX_X,
    ETHOSU_ARG_MAX_Y,
    ETHOSU_RESIZE_BILINEAR,
    ETHOSU_RESIZE_REPLICATE,
    ETHOSU_RESIZE_NEAREST,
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
    ETHOSU_LOGICAL_SHIFT_RIGHT,
    ETHOSU_DIVIDE,
    ETHOSU_EQUAL,
    ETHOSU_NOT_EQUAL,
    ETHOSU_GREATER_EQUAL,
    ETHOSU_GREATER,
    ETHOSU_AND,
    ETHOSU_OR,
    ETHOSU_XOR,
    ETHOSU_NOT,
    ETHOSU_AND_NOT,
};

/* In the order of the U85's field. */
enum ethosu_rounding {
    ETHOSU_ROUND_DOUBLE,
    ETHOSU_ROUND_NATURAL, /* ties upward */
    ETHOSU_ROUND_DOUBLE_UPWARD,
    ETHOSU_ROUND_SYMMETRIC, /* ties away from zero */
    ETHOSU_ROUND_TRUNCATE,
    ETHOSU_ROUND_FLOOR,
};

enum ethosu_upscale { ETHOSU_UPSCALE_NONE, ETHOSU_UPSCALE_NEAREST, ETHOSU_UPSCALE_ZEROS };

struct ethosu_span {
    unsigned region;
    uint64_t offset, size;
};

/* A feature map. It is stored in up to four tiles, which lets Vela use rolling buffers: it is split at column
 * `width0`, and the left and right parts at the rows `heights`. An elementwise operand has size 1 along the
 * axes that it is broadcast over. */
struct ethosu_map {
    uint32_t height, width, depth;
    uint32_t width0, heights[2];
    int64_t bases[4];
    int32_t stride_x, stride_y, stride_brick;
    int32_t zero_point;
    int32_t scalar;
    uint8_t region;
    uint8_t element_size;
    bool is_signed;
    bool bricks;    /* NHCWB16 rather than NHWC */
    bool is_scalar; /* and so not in memory */
};

/* How a kernel moves along one axis. `extent` is the input's length after upscaling. */
struct ethosu_axis {
    uint32_t taps, stride, dilation, pad_before, pad_after, extent;
};

/* A resize takes output `i` from the input position (i * step + offset) / unit. */
struct ethosu_sampling {
    int32_t step, offset, unit;
};

/* Compared as bytes, so it has no padding. */
struct ethosu_scale {
    uint32_t multiplier;
    uint8_t shift;
    uint8_t rounding;
    uint16_t headroom; /* double rounding acts as if the value had been shifted left by this first */
};

#define ETHOSU_UNIT_SCALE ((struct ethosu_scale){.multiplier = 1})

enum ethosu_function {
    ETHOSU_NO_FUNCTION,
    ETHOSU_TABLE,             /* 256 entries of the output's type */
    ETHOSU_INTERPOLATED,      /* 512 pairs of a base and a slope */
    ETHOSU_INTERPOLATED_WIDE, /* the same, keeping the seven bits of the fraction */
    ETHOSU_TANH,
    ETHOSU_SIGMOID,
};

struct ethosu_activation {
    int64_t low, high;  /* the clamp; what it leaves beyond the output's type wraps */
    int32_t zero_point; /* 0 where the hardware skips it */
    int32_t range_low;  /* the value at a table's first entry */
    enum ethosu_function function;
    uint32_t table_offset; /* in SHRAM */
    bool built_in;         /* a tanh or sigmoid that needs no table */
};

enum ethosu_record_format { ETHOSU_BIAS_40, ETHOSU_BIAS_32, ETHOSU_BIAS_48 };

/* How weights and scale records are stored. Compared as bytes, so it has no padding. */
struct ethosu_encoding {
    uint16_t block_depth;
    uint8_t product;
    uint8_t cores;        /* that share the output channels; a U85's are only weight decoders */
    uint8_t output_group; /* channels that the order keeps together */
    uint8_t input_block;
    uint8_t subkernel;
    uint8_t depthwise_gap; /* unused taps after every ten, on a U85 */
    uint8_t records;
    bool kernel_first, sparse, fast;
};

/* Unused spans are empty. */
struct ethosu_parameters {
    struct ethosu_span weights[ETHOSU_MAX_STREAMS], scales[ETHOSU_MAX_STREAMS];
    struct ethosu_encoding encoding;
};

/* One end of a transfer. */
struct ethosu_endpoint {
    struct ethosu_span reach; /* all that it may touch */
    int64_t base;
    int32_t strides[2];
    bool indexed; /* its rows are chosen by the indices */
};

/* Copies counts[1] planes of counts[0] rows of `length` bytes. */
struct ethosu_transfer {
    struct ethosu_endpoint source, target;
    uint64_t length;
    uint32_t counts[2];
    struct ethosu_span indices; /* of 32 bits, one for each row */
    uint64_t index_skip;        /* bytes after each plane's indices */
    uint32_t last_index;
};

/* Where a transposed or reversed output goes. Axes count height, width, depth. */
struct ethosu_arrangement {
    struct ethosu_map map;
    uint8_t axes[3]; /* the output's axis that each of the map's is */
    bool reversed[3];
};

/* In the order of the U85's field. */
enum ethosu_start { ETHOSU_START_AFRESH, ETHOSU_START_KEPT, ETHOSU_START_LOADED };

struct ethosu_operation {
    size_t offset; /* of the command that starts it */
    enum ethosu_kind kind;
    struct ethosu_transfer transfer; /* a transfer uses nothing below */
    struct ethosu_map input, second, output;
    struct ethosu_arrangement arrangement; /* if the output's region is ETHOSU_UNARRANGED */
    struct ethosu_axis y, x;
    struct ethosu_sampling rows, columns;
    enum ethosu_upscale upscale;
    struct ethosu_parameters parameters;
    enum ethosu_start start; /* of the accumulators, which are loaded from `second` */
    bool keeps;              /* leaves its results in the accumulators, and has no output */
    bool divides;            /* an average by the count of real elements, before its scale */
    bool per_channel;        /* scaled by records, with only the rounding of `scale` */
    /* Of the elementwise operands; for a leaky ReLU, of positive and of negative values. */
    struct ethosu_scale input_scale, second_scale;
    struct ethosu_scale scale;
    struct ethosu_activation activation;
};

/* Walks a stream. The NPU's registers keep their values from one operation to the next. */
struct ethosu_decoder {
    const struct ethosu_stream *stream;
    size_t cursor;
    uint64_t sizes[ETHOSU_ALL_REGIONS];
    uint64_t needed[ETHOSU_ALL_REGIONS]; /* how far the operations so far reach into each region */
    uint64_t registers[512];
    bool is_set[512];
    int first_unset;                                 /* a register that was read before it was set, or 0 */
    struct ethosu_map chained[ETHOSU_CHAIN_BUFFERS]; /* what each buffer holds */
};

bool ethosu_decoder_init(struct ethosu_decoder *decoder, const struct ethosu_stream *stream,
                         const size_t sizes[ETHOSU_REGIONS], struct ethosu_error *error);

/* Returns 1 with the next operation, 0 at the stop, or -1 for a bad command. */
int ethosu_decoder_next(struct ethosu_decoder *decoder, struct ethosu_operation *operation,
                        struct ethosu_error *error);

/* Puts the operation's offset and description before the error's message. */
void ethosu_operation_prefix_error(const struct ethosu_operation *operation, struct ethosu_error *error);

bool ethosu_kind_is_binary(enum ethosu_kind kind);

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

static inline bool ethosu_maps_match(const struct ethosu_map *a, const struct ethosu_map *b)
{
    return a->height == b->height && a->width == b->width && a->depth == b->depth;
}

#endif
