/* The registers of the U85, as operations. */
#include "registers.h"

enum { STORED_IN_TILES, STORED_IN_STRIPS, STORED_IN_CHAIN, STORED_NOWHERE };
enum { BROADCAST_ALL = 7, BROADCAST_SCALAR = 8 };
enum { ACCUMULATORS_WIDE = 0x1, ACCUMULATORS_KEEP = 0x40 };
enum { WEIGHTS_FAST = 0x1, WEIGHTS_SPARSE = 0x10 };
enum { ACTIVATION_UNCLAMPED = 0x1000 };

#define UNLIMITED (INT64_C(1) << 62)

static bool decode_indices(struct ethosu_decoder *decoder, struct ethosu_transfer *transfer, bool has_planes,
                           struct ethosu_error *error)
{
    struct ethosu_span *indices = &transfer->indices;

    if (transfer->source.indexed && transfer->target.indexed)
        return ETHOSU_FAIL(error, ETHOSU_INVALID, "both its source and its target are indexed");
    transfer->last_index = ethosu_get(decoder, ETHOSU_U85_DMA_LAST_INDEX) & INT32_MAX;
    transfer->index_skip = has_planes ? ethosu_get(decoder, ETHOSU_U85_DMA_INDEX_SKIP) : 0;
    if (transfer->index_skip > INT32_MAX)
        return ETHOSU_FAIL(error, ETHOSU_INVALID, "it skips too far between its indices");
    indices->offset = ethosu_get(decoder, ETHOSU_U85_DMA_INDICES);
    indices->size = transfer->counts[1] * (transfer->counts[0] * sizeof(int32_t) + transfer->index_skip) -
                    transfer->index_skip;
    return ethosu_get_region(decoder, ETHOSU_DMA_INDEX_REGION, "index list", &indices->region, error) &&
           ethosu_check_span(decoder, "index list", indices, error);
}

static bool decode_transfer(struct ethosu_decoder *decoder, struct ethosu_transfer *transfer,
                            struct ethosu_error *error)
{
    struct ethosu_endpoint *source = &transfer->source, *target = &transfer->target;
    unsigned bits = ethosu_get(decoder, ETHOSU_DMA_SOURCE_REGION);
    int axes = (bits & ETHOSU_DMA_STRIDED) >> 9;

    if (axes > 2)
        return ETHOSU_FAIL(error, ETHOSU_INVALID, "unknown stride mode 3");
    source->indexed = bits & ETHOSU_DMA_INDEXED;
    target->indexed = ethosu_get(decoder, ETHOSU_DMA_TARGET_REGION) & ETHOSU_DMA_INDEXED;
    for (int axis = 0; axis < 2; axis++) {
        transfer->counts[axis] = axis < axes ? ethosu_get(decoder, ETHOSU_U85_DMA_COUNTS + axis) : 1;
        if (!transfer->counts[axis])
            return ETHOSU_FAIL(error, ETHOSU_INVALID, "it has no rows");
        if ((axis < axes || (axis == 0 && source->indexed)) &&
            !ethosu_get_stride(decoder, ETHOSU_U85_DMA_SOURCE_STRIDES + axis, "source",
                               &source->strides[axis], error))
            return false;
        if ((axis < axes || (axis == 0 && target->indexed)) &&
            !ethosu_get_stride(decoder, ETHOSU_U85_DMA_TARGET_STRIDES + axis, "target",
                               &target->strides[axis], error))
            return false;
    }
    if ((source->indexed || target->indexed) && !decode_indices(decoder, transfer, axes == 2, error))
        return false;
    return ethosu_decode_transfer(decoder, transfer, error);
}

static bool decode_scale(struct ethosu_decoder *decoder, int code, struct ethosu_scale *scale,
                         struct ethosu_error *error)
{
    uint64_t bits = ethosu_get(decoder, code);
    *scale = (struct ethosu_scale){.multiplier = bits & INT32_MAX,
                                   .shift = bits >> 32 & 63,
                                   .headroom = bits >> 38 & 31,
                                   .rounding = bits >> 45 & (code == ETHOSU_OFM_SCALE ? 7 : 1)};
    return scale->rounding <= ETHOSU_ROUND_FLOOR ||
           ETHOSU_FAIL(error, ETHOSU_INVALID, "unknown rounding mode %u", scale->rounding);
}

static unsigned storage_of(struct ethosu_decoder *decoder, const struct ethosu_map_registers *from)
{
    return ethosu_get(decoder, from->precision) >> 14;
}

static bool check_in_memory(struct ethosu_decoder *decoder, const struct ethosu_map_registers *from,
                            struct ethosu_error *error)
{
    unsigned storage = storage_of(decoder, from);
    if (storage == STORED_IN_STRIPS) /* which Vela never emits */
        return ETHOSU_FAIL(error, ETHOSU_UNSUPPORTED, "its %s has 3x1 tiles, which are not supported",
                           from->name);
    return storage == STORED_IN_TILES ||
           ETHOSU_FAIL(error, ETHOSU_INVALID, "its %s must be in memory", from->name);
}

static bool decode_stored(struct ethosu_decoder *decoder, const struct ethosu_map_registers *from,
                          struct ethosu_map *map, struct ethosu_error *error)
{
    return check_in_memory(decoder, from, error) && ethosu_decode_map(decoder, from, map, error);
}

/* Lays a map out densely at the start of one of the internal regions. */
static bool place_inside(struct ethosu_decoder *decoder, struct ethosu_map *map, unsigned region,
                         struct ethosu_error *error)
{
    map->region = region;
    map->bricks = false;
    map->width0 = map->width;
    map->heights[0] = map->heights[1] = map->height;
    map->stride_x = map->depth * map->element_size;
    map->stride_y = map->width * map->stride_x;
    return ethosu_check_range(decoder, "map", region, 0, (int64_t)map->height * map->stride_y, error);
}

static bool decode_chained(struct ethosu_decoder *decoder, const struct ethosu_map_registers *from,
                           struct ethosu_map *map, struct ethosu_error *error)
{
    unsigned buffer = ethosu_get(decoder, from->region);
    if (buffer >= ETHOSU_CHAIN_BUFFERS)
        return ETHOSU_FAIL(error, ETHOSU_INVALID, "its %s lies in chaining buffer %u, which does not exist",
                           from->name, buffer);
    return ethosu_decode_type(decoder, from, map, error) &&
           place_inside(decoder, map, ETHOSU_CHAIN + buffer, error);
}

/* The size registers count before the transposition, and those of the tiles and strides after it. */
static bool decode_arrangement(struct ethosu_decoder *decoder, struct ethosu_operation *operation,
                               unsigned order, unsigned reversal, struct ethosu_error *error)
{
    static const uint8_t orders[8][3] = {{0, 1, 2}, {1, 0, 2},       {0, 2, 1},
                                         {1, 2, 0}, [6] = {2, 0, 1}, {2, 1, 0}};
    struct ethosu_arrangement *arrangement = &operation->arrangement;
    struct ethosu_map *output = &operation->output;
    const uint32_t sizes[] = {output->height, output->width, output->depth};
    const uint8_t *axes = orders[order];

    if (axes[0] == axes[1] || (order && reversal))
        return ETHOSU_FAIL(error, ETHOSU_INVALID, "its output has the unknown order %u with reversal %u",
                           order, reversal);
    memcpy(arrangement->axes, axes, sizeof arrangement->axes);
    if (reversal)
        arrangement->reversed[reversal - 1] = true;
    arrangement->map =
        (struct ethosu_map){.height = sizes[axes[0]], .width = sizes[axes[1]], .depth = sizes[axes[2]]};
    return decode_stored(decoder, &ethosu_output_registers, &arrangement->map, error) &&
           ethosu_check_writable(arrangement->map.region, error) &&
           ethosu_decode_type(decoder, &ethosu_output_registers, output, error) &&
           place_inside(decoder, output, ETHOSU_UNARRANGED, error);
}

static bool decode_output(struct ethosu_decoder *decoder, struct ethosu_operation *operation,
                          struct ethosu_error *error)
{
    const struct ethosu_map_registers *from = &ethosu_output_registers;
    struct ethosu_map *output = &operation->output;
    unsigned precision = ethosu_get(decoder, from->precision), order = precision >> 11 & 7,
             reversal = precision >> 9 & 3;

    if (operation->keeps)
        return storage_of(decoder, from) == STORED_NOWHERE ||
               ETHOSU_FAIL(error, ETHOSU_INVALID, "it keeps its accumulators but has an output");
    if (order || reversal)
        return decode_arrangement(decoder, operation, order, reversal, error);
    if (storage_of(decoder, from) != STORED_IN_CHAIN)
        return decode_stored(decoder, from, output, error) && ethosu_check_writable(output->region, error);
    if (!decode_chained(decoder, from, output, error))
        return false;
    decoder->chained[output->region - ETHOSU_CHAIN] = *output;
    return true;
}

static bool decode_activation(struct ethosu_decoder *decoder, struct ethosu_operation *operation,
                              struct ethosu_error *error)
{
    static const struct {
        uint8_t function, index_bits, output_size;
        bool is_signed;
    } functions[32] = {
        [1] = {ETHOSU_TABLE, 8, 1, false},        [4] = {ETHOSU_TABLE, 8, 1, true},
        [5] = {ETHOSU_TABLE, 8, 2, true},         [7] = {ETHOSU_TABLE, 8, 4, true},
        [8] = {ETHOSU_INTERPOLATED, 16, 2, true}, [9] = {ETHOSU_INTERPOLATED_WIDE, 16, 4, true},
        [10] = {ETHOSU_TANH, 16, 2, true},        [11] = {ETHOSU_SIGMOID, 16, 2, true},
    };
    const struct ethosu_map *output = &operation->output;
    struct ethosu_activation *activation = &operation->activation;
    unsigned word = ethosu_get(decoder, ETHOSU_ACTIVATION), code = word & 31,
             bits = functions[code].index_bits;

    if (!code) {
        if (word & ACTIVATION_UNCLAMPED) /* results wrap, as casts and shifts need */
            *activation = (struct ethosu_activation){
                .low = -UNLIMITED, .high = UNLIMITED, .zero_point = output->zero_point};
        else
            ethosu_decode_clamp(decoder, operation, output->element_size == 1 ? 8 : 16, output->is_signed);
        return true;
    }
    if (functions[code].output_size != output->element_size)
        return ETHOSU_FAIL(error, ETHOSU_INVALID, "unknown activation %u for %u-bit values", code,
                           8U * output->element_size);
    activation->function = functions[code].function;
    ethosu_decode_clamp(decoder, operation, bits, functions[code].is_signed);
    if (word & ACTIVATION_UNCLAMPED) {
        activation->low = activation->range_low;
        activation->high = activation->range_low + (1 << bits) - 1;
    }
    return ethosu_decode_table(decoder, operation,
                               (word >> 5 & 7) * (bits == 8 ? 256 * output->element_size : ETHOSU_TABLE_AREA),
                               error);
}

static bool decode_operand(struct ethosu_decoder *decoder, const struct ethosu_map_registers *from,
                           unsigned broadcast, const struct ethosu_map *output, struct ethosu_map *map,
                           struct ethosu_error *error)
{
    unsigned storage = storage_of(decoder, from);

    map->is_scalar = broadcast == BROADCAST_SCALAR;
    if (broadcast > BROADCAST_SCALAR || map->is_scalar != (storage == STORED_NOWHERE))
        return ETHOSU_FAIL(error, ETHOSU_INVALID, "its %s has broadcast %u with storage %u", from->name,
                           broadcast, storage);
    ethosu_shape_operand(map, output, map->is_scalar ? BROADCAST_ALL : broadcast);
    if (map->is_scalar) {
        map->scalar = (int32_t)ethosu_get(decoder, ETHOSU_U85_SCALAR);
        return ethosu_decode_type(decoder, from, map, error);
    }
    if (storage != STORED_IN_CHAIN)
        return decode_stored(decoder, from, map, error);
    if (!decode_chained(decoder, from, map, error))
        return false;
    const struct ethosu_map *held = &decoder->chained[map->region - ETHOSU_CHAIN];
    return (ethosu_maps_match(held, map) && held->element_size == map->element_size) ||
           ETHOSU_FAIL(error, ETHOSU_INVALID, "its %s is not what the chain's earlier operation left",
                       from->name);
}

static bool decode_elementwise(struct ethosu_decoder *decoder, struct ethosu_operation *operation,
                               struct ethosu_error *error)
{
    enum ethosu_kind kind = operation->kind;
    bool binary = ethosu_kind_is_binary(kind);

    if (!decode_operand(decoder, &ethosu_input_registers, ethosu_get(decoder, ETHOSU_U85_IFM_BROADCAST),
                        &operation->output, &operation->input, error) ||
        (binary &&
         !decode_operand(decoder, &ethosu_second_registers, ethosu_get(decoder, ETHOSU_IFM2_BROADCAST),
                         &operation->output, &operation->second, error)))
        return false;
    if (operation->input.element_size == 8 || operation->second.element_size == 8)
        return ETHOSU_FAIL(error, ETHOSU_UNSUPPORTED, "64-bit operands are not supported");
    if (kind == ETHOSU_MULTIPLY && operation->input.element_size == 4)
        operation->scale.multiplier = 1; /* with 32-bit operands the hardware only shifts */
    if (kind == ETHOSU_MULTIPLY || kind == ETHOSU_DIVIDE)
        return true;
    return decode_scale(decoder, ETHOSU_U85_IFM_SCALE, &operation->input_scale, error) &&
           (!(binary || kind == ETHOSU_LEAKY_RELU) ||
            decode_scale(decoder, ETHOSU_U85_IFM2_SCALE, &operation->second_scale, error));
}

static struct ethosu_sampling get_sampling(struct ethosu_decoder *decoder, int axis)
{
    int32_t unit = (int32_t)(ethosu_get(decoder, ETHOSU_U85_RESIZE_UNITS + axis) & 0x7FF) + 1;
    int32_t offset = ethosu_get(decoder, ETHOSU_U85_RESIZE_OFFSETS + axis) & 0xFFF;
    uint64_t step = ethosu_get(decoder, ETHOSU_U85_RESIZE_STEPS + axis);
    return (struct ethosu_sampling){.step = (int32_t)(step >> 32 & 15) * unit + (int32_t)(step & 0x7FF),
                                    .offset = (offset ^ 0x800) - 0x800,
                                    .unit = unit};
}

/* The kernel's registers hold the input's size. */
static bool decode_resize(struct ethosu_decoder *decoder, struct ethosu_operation *operation,
                          struct ethosu_error *error)
{
    struct ethosu_map *input = &operation->input;

    operation->columns = get_sampling(decoder, 0);
    operation->rows = get_sampling(decoder, 1);
    input->height = ethosu_get(decoder, ETHOSU_KERNEL_HEIGHT) + 1;
    input->width = ethosu_get(decoder, ETHOSU_KERNEL_WIDTH) + 1;
    input->depth = operation->output.depth;
    return decode_stored(decoder, &ethosu_input_registers, input, error) &&
           (input->element_size <= 2 ||
            ETHOSU_FAIL(error, ETHOSU_INVALID, "a resize cannot take %d-bit input", 8 * input->element_size));
}

/* The channels of a microblock, by its rows and columns; 0 where an NPU has no such shape. */
static unsigned microblock_depth(unsigned macs, unsigned shape)
{
    static const uint8_t depths[][8] = {
        /* 1x1, 1x2, 1x4, 2x2, 2x4, 4x4 */
        {16, 8}, {0, 16, 8, 8}, {0, 0, 16, 16}, {0, 0, 32, 32, 16}, {0, 0, 64, 64, 0, 16},
    };
    return depths[__builtin_ctz(macs / 128)][shape];
}

static unsigned input_block(const struct ethosu_encoding *encoding, unsigned macs, bool wide)
{
    if (encoding->kernel_first)
        return 16;
    if (encoding->sparse)
        return wide ? 64 : 128;
    return macs <= 256 && encoding->output_group == 16 ? 32 : 64;
}

static bool decode_weights(struct ethosu_decoder *decoder, struct ethosu_operation *operation,
                           struct ethosu_error *error)
{
    struct ethosu_parameters *parameters = &operation->parameters;
    struct ethosu_encoding *encoding = &parameters->encoding;
    unsigned macs = decoder->stream->target.macs, format = ethosu_get(decoder, ETHOSU_U85_WEIGHT_FORMAT);
    unsigned shape = ethosu_get(decoder, ETHOSU_U85_ACCUMULATORS) >> 8 & 7;
    bool wide = operation->input.element_size == 2;

    if (!ethosu_decode_weight_order(decoder, operation, error))
        return false;
    encoding->cores = macs <= 256 ? 1 : macs == 512 ? 2 : 4;
    encoding->fast = format & WEIGHTS_FAST;
    encoding->sparse = format & WEIGHTS_SPARSE;
    encoding->output_group = microblock_depth(macs, shape);
    encoding->input_block = input_block(encoding, macs, wide);
    encoding->depthwise_gap = macs <= 256 && !wide ? 0 : macs <= 512 ? 2 : 6;
    if (!encoding->output_group)
        return ETHOSU_FAIL(error, ETHOSU_INVALID, "this NPU has no microblock %u", shape);
    if (operation->kind == ETHOSU_DEPTHWISE && (encoding->fast || encoding->sparse))
        return ETHOSU_FAIL(error, ETHOSU_INVALID, "depthwise weights cannot be fast or sparse");
    for (int stream = 0; stream < encoding->cores; stream++) {
        int base = stream ? ETHOSU_WEIGHT1_BASE + 2 * (stream - 1) : ETHOSU_WEIGHT_BASE;
        if (ethosu_get(decoder, base + 1) &&
            !ethosu_decode_weight_stream(decoder, base, &parameters->weights[stream], error))
            return false;
    }
    return true;
}

/* The second input is one row, with the weights of each output channel in a pixel. */
static bool decode_matrix(struct ethosu_decoder *decoder, struct ethosu_operation *operation,
                          struct ethosu_error *error)
{
    struct ethosu_map *second = &operation->second;

    if (operation->y.taps != 1 || operation->x.taps != 1 || operation->start == ETHOSU_START_LOADED)
        return ETHOSU_FAIL(error, ETHOSU_INVALID,
                           "a matrix product needs a 1x1 kernel and the second input to itself");
    *second =
        (struct ethosu_map){.height = 1, .width = operation->output.depth, .depth = operation->input.depth};
    return decode_stored(decoder, &ethosu_second_registers, second, error) &&
           ((operation->input.element_size <= 2 && second->element_size <= 2) ||
            ETHOSU_FAIL(error, ETHOSU_INVALID, "a matrix product takes at most 16-bit inputs"));
}

static bool decode_accumulators(struct ethosu_decoder *decoder, struct ethosu_operation *operation,
                                struct ethosu_error *error)
{
    unsigned bits = ethosu_get(decoder, ETHOSU_U85_ACCUMULATORS), start = bits >> 4 & 3;

    if (bits & 2 || start > ETHOSU_START_LOADED)
        return ETHOSU_FAIL(error, ETHOSU_INVALID, "unknown accumulator format 0x%x", bits);
    operation->start = start;
    operation->keeps = bits & ACCUMULATORS_KEEP;
    operation->parameters.encoding.records = bits & ACCUMULATORS_WIDE ? ETHOSU_BIAS_48 : ETHOSU_BIAS_32;
    if ((operation->start || operation->keeps) &&
        !ethosu_check_range(decoder, "sums", ETHOSU_ACCUMULATORS, 0,
                            ethosu_map_elements(&operation->output) * sizeof(int64_t), error))
        return false;
    if (operation->start != ETHOSU_START_LOADED)
        return true;
    ethosu_shape_operand(&operation->second, &operation->output, 0);
    return decode_stored(decoder, &ethosu_second_registers, &operation->second, error);
}

/* Convolutions, matrix products and pooling. */
static bool decode_accumulating(struct ethosu_decoder *decoder, struct ethosu_operation *operation,
                                struct ethosu_error *error)
{
    enum ethosu_kind kind = operation->kind;

    if (!decode_accumulators(decoder, operation, error))
        return false;
    if (kind != ETHOSU_NULL_POOL && (!check_in_memory(decoder, &ethosu_input_registers, error) ||
                                     !ethosu_decode_window(decoder, operation, error)))
        return false;
    if (operation->input.element_size == 8)
        return ETHOSU_FAIL(error, ETHOSU_INVALID, "only the accumulators can take 64-bit input");
    if ((kind <= ETHOSU_DEPTHWISE && !decode_weights(decoder, operation, error)) ||
        (kind == ETHOSU_MATRIX_PRODUCT && !decode_matrix(decoder, operation, error)))
        return false;
    operation->divides = kind == ETHOSU_AVERAGE_POOL;
    if (ethosu_get(decoder, ETHOSU_OFM_PRECISION) & ETHOSU_GLOBAL_SCALE)
        return true;
    operation->per_channel = !operation->keeps;
    return ethosu_decode_scale_table(decoder, ETHOSU_SCALE_BASE,
                                     operation->per_channel ? operation->output.depth : 0,
                                     &operation->parameters.scales[0], error);
}

static bool decode_inputs(struct ethosu_decoder *decoder, struct ethosu_operation *operation,
                          struct ethosu_error *error)
{
    if (operation->kind < ETHOSU_RESIZE_BILINEAR)
        return decode_accumulating(decoder, operation, error);
    if (ethosu_get(decoder, ETHOSU_IFM_UPSCALE) ||
        !(ethosu_get(decoder, ETHOSU_OFM_PRECISION) & ETHOSU_GLOBAL_SCALE))
        return ETHOSU_FAIL(error, ETHOSU_UNSUPPORTED,
                           "it cannot have upscaling, or a scale for each channel");
    return (operation->kind >= ETHOSU_MULTIPLY ? decode_elementwise : decode_resize)(decoder, operation,
                                                                                     error);
}

static bool decode_operation(struct ethosu_decoder *decoder, struct ethosu_operation *operation,
                             struct ethosu_error *error)
{
    if (operation->kind == ETHOSU_TRANSFER)
        return decode_transfer(decoder, &operation->transfer, error);
    ethosu_decode_output_shape(decoder, &operation->output);
    return ethosu_check_size("output", &operation->output, error) &&
           decode_scale(decoder, ETHOSU_OFM_SCALE, &operation->scale, error) &&
           decode_inputs(decoder, operation, error) && decode_output(decoder, operation, error) &&
           (operation->keeps || decode_activation(decoder, operation, error));
}

static bool classify(const struct ethosu_command *command, enum ethosu_kind *kind)
{
    /* Each row is a run of parameters. */
    static const struct {
        uint8_t code, first, last, kind;
    } runs[] = {
        {ETHOSU_OP_DMA, 0, 0, ETHOSU_TRANSFER},
        {ETHOSU_OP_CONVOLUTION, 0, 0, ETHOSU_CONVOLUTION},
        {ETHOSU_OP_CONVOLUTION, 1, 1, ETHOSU_MATRIX_PRODUCT},
        {ETHOSU_OP_DEPTHWISE, 0, 0, ETHOSU_DEPTHWISE},
        {ETHOSU_OP_POOL, 0, 7, ETHOSU_MAX_POOL},
        {ETHOSU_OP_RESIZE, 0, 2, ETHOSU_RESIZE_BILINEAR},
        {ETHOSU_OP_ELEMENTWISE, 0, 11, ETHOSU_MULTIPLY},
        {ETHOSU_OP_ELEMENTWISE, 16, 19, ETHOSU_EQUAL},
        {ETHOSU_OP_ELEMENTWISE, 33, 36, ETHOSU_AND},
        {ETHOSU_OP_ELEMENTWISE, 42, 42, ETHOSU_AND_NOT},
    };
    for (size_t i = 0; i < sizeof runs / sizeof runs[0]; i++) {
        if (command->code == runs[i].code && command->parameter >= runs[i].first &&
            command->parameter <= runs[i].last) {
            *kind = runs[i].kind + command->parameter - runs[i].first;
            return true;
        }
    }
    return false;
}

static const uint16_t registers[][2] = {
    {0x100, 0x105},   {0x107, 0x10C},   {0x10F, 0x10F},   {0x111, 0x118},   {0x11A, 0x11C},
    {0x11F, 0x122},   {0x124, 0x134},   {0x180, 0x180},   {0x185, 0x185},   {0x189, 0x18C},
    {0x18F, 0x18F},   {0x4000, 0x4006}, {0x4010, 0x4016}, {0x4020, 0x4027}, {0x4030, 0x4039},
    {0x4080, 0x4086}, {0x4090, 0x4097}, {0, 0},
};

const struct ethosu_dialect ethosu_u85_dialect = {1, registers, classify, decode_operation};
