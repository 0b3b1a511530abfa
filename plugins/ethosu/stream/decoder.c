/* Turns register writes into operations, refusing whatever could reach outside a region. */
#include "operation.h"

#include <inttypes.h>
#include <string.h>

enum {
    PRECISION_SIGNED = 0x1,
    PRECISION_GLOBAL_SCALE = 0x100,
    STRIDE_KERNEL_FIRST = 0x4,
    STRIDE_SMALL_SUBKERNELS = 0x20,
    BROADCAST_SWAP = 0x40,
    BROADCAST_SCALAR = 0x80,
    ACTIVATION_TANH = 3,
    ACTIVATION_SIGMOID = 4,
    ACTIVATION_FIRST_TABLE = 16,
    ACTIVATION_LAST_TABLE = 23,
};

struct map_registers {
    const char *name;
    int precision, zero_point, tiles, region, bases;
    int size_bit; /* where the precision keeps the element size */
};

/* Arm calls the feature maps IFM (input), IFM2 (second input) and OFM (output). */
#define REGISTERS_OF(map)                                                                                    \
    ETHOSU_##map##_PRECISION, ETHOSU_##map##_ZERO_POINT, ETHOSU_##map##_TILES, ETHOSU_##map##_REGION,        \
        ETHOSU_##map##_BASES
static const struct map_registers input_registers = {"input", REGISTERS_OF(IFM), 2};
static const struct map_registers second_registers = {"second input", REGISTERS_OF(IFM2), 2};
static const struct map_registers output_registers = {"output", REGISTERS_OF(OFM), 1};

static const char *const region_names[] = {"constants", "scratch",  "fast scratch",
                                           "region 3",  "region 4", "region 5",
                                           "region 6",  "region 7", "internal memory"};

static bool is_register(int code)
{
    static const uint16_t runs[][2] = {
        {0x100, 0x105},   {0x107, 0x107},   {0x109, 0x10D},   {0x10F, 0x10F},   {0x111, 0x118},
        {0x11A, 0x11C},   {0x11F, 0x129},   {0x12D, 0x12D},   {0x12F, 0x133},   {0x180, 0x181},
        {0x185, 0x185},   {0x189, 0x18D},   {0x18F, 0x18F},   {0x4000, 0x4006}, {0x4010, 0x4016},
        {0x4020, 0x4026}, {0x4030, 0x4034}, {0x4080, 0x4086}, {0x4090, 0x4093},
    };
    for (size_t i = 0; i < sizeof runs / sizeof runs[0]; i++)
        if (code >= runs[i][0] && code <= runs[i][1])
            return true;
    return false;
}

static size_t slot(int code)
{
    return (code & 0xFF) + (code & ETHOSU_WIDE ? 0x100 : 0);
}

static uint64_t get(struct ethosu_decoder *decoder, int code)
{
    if (!decoder->is_set[slot(code)] && !decoder->first_unset)
        decoder->first_unset = code;
    return decoder->registers[slot(code)];
}

/* Zero points, clamps and the scalar take their signedness from a feature map. */
static int32_t get_value(struct ethosu_decoder *decoder, int code, const struct ethosu_map *map)
{
    uint16_t bits = get(decoder, code);
    return map->is_signed ? (int16_t)bits : bits;
}

static struct ethosu_scale get_scale(struct ethosu_decoder *decoder, int code)
{
    uint64_t bits = get(decoder, code);
    return (struct ethosu_scale){.multiplier = (uint32_t)bits, .shift = bits >> 32 & 63};
}

static bool get_region(struct ethosu_decoder *decoder, int code, const char *what, unsigned *region,
                       struct ethosu_error *error)
{
    *region = get(decoder, code);
    if (*region >= ETHOSU_REGIONS)
        return ETHOSU_FAIL(error, ETHOSU_INVALID, "its %s lies in region %u, which does not exist", what,
                           *region);
    return true;
}

static bool check_range(struct ethosu_decoder *decoder, const char *what, unsigned region, int64_t low,
                        int64_t high, struct ethosu_error *error)
{
    if (low < 0 || (uint64_t)high > decoder->sizes[region])
        return ETHOSU_FAIL(error, ETHOSU_INVALID,
                           "its %s spans bytes %" PRId64 " to %" PRId64 ", outside the %" PRIu64
                           " bytes of %s",
                           what, low, high, decoder->sizes[region], region_names[region]);
    if ((uint64_t)high > decoder->needed[region])
        decoder->needed[region] = high;
    return true;
}

static bool check_span(struct ethosu_decoder *decoder, const char *what, const struct ethosu_span *span,
                       struct ethosu_error *error)
{
    return check_range(decoder, what, span->region, span->offset, span->offset + span->size, error);
}

static bool check_writable(unsigned region, struct ethosu_error *error)
{
    return region != ETHOSU_CONSTANTS || ETHOSU_FAIL(error, ETHOSU_INVALID, "it writes to the constants");
}

static bool decode_transfer(struct ethosu_decoder *decoder, struct ethosu_operation *operation,
                            struct ethosu_error *error)
{
    struct ethosu_span *source = &operation->source, *target = &operation->target;
    uint64_t target_bits = get(decoder, ETHOSU_DMA_TARGET_REGION);

    source->size = target->size = get(decoder, ETHOSU_DMA_LENGTH);
    source->offset = get(decoder, ETHOSU_DMA_SOURCE);
    target->offset = get(decoder, ETHOSU_DMA_TARGET);
    if ((get(decoder, ETHOSU_DMA_SOURCE_REGION) | target_bits) & ETHOSU_DMA_STRIDED)
        return ETHOSU_FAIL(error, ETHOSU_UNSUPPORTED, "strided DMA is not supported");
    if (target_bits & ETHOSU_DMA_INTERNAL)
        target->region = ETHOSU_SHRAM;
    else if (!get_region(decoder, ETHOSU_DMA_TARGET_REGION, "target", &target->region, error))
        return false;
    return get_region(decoder, ETHOSU_DMA_SOURCE_REGION, "source", &source->region, error) &&
           check_writable(target->region, error) && check_span(decoder, "source", source, error) &&
           check_span(decoder, "target", target, error);
}

static bool decode_type(struct ethosu_decoder *decoder, const struct map_registers *from,
                        struct ethosu_map *map, struct ethosu_error *error)
{
    unsigned precision = get(decoder, from->precision);

    map->is_signed = precision & PRECISION_SIGNED;
    map->element_size = 1 << (precision >> from->size_bit & 3);
    map->bricks = precision >> 6 & 1;
    map->zero_point = get_value(decoder, from->zero_point, map);
    if (map->element_size > 4 || (map->element_size == 4 && !map->is_signed) || precision >> 7 & 1)
        return ETHOSU_FAIL(error, ETHOSU_INVALID, "its %s has the unknown format 0x%x", from->name,
                           precision);
    return true;
}

/* A U65 takes a stride as 40 signed bits, where a U55 ignores all above 32. */
static bool get_stride(struct ethosu_decoder *decoder, int code, const char *what, int32_t *stride,
                       struct ethosu_error *error)
{
    uint64_t bits = get(decoder, code);
    int64_t wide = (int64_t)(bits << 24) >> 24;

    *stride = (int32_t)bits;
    if (decoder->stream->target.product == ETHOSU_U65 && wide != *stride)
        return ETHOSU_FAIL(error, ETHOSU_INVALID, "its %s has a stride of %" PRId64 " bytes", what, wide);
    return true;
}

/* The map's shape is already filled in. */
static bool decode_map(struct ethosu_decoder *decoder, const struct map_registers *from,
                       struct ethosu_map *map, struct ethosu_error *error)
{
    unsigned region;
    if (!decode_type(decoder, from, map, error) ||
        !get_region(decoder, from->region, from->name, &region, error))
        return false;
    if (ethosu_map_elements(map) > ETHOSU_MAX_ELEMENTS)
        return ETHOSU_FAIL(error, ETHOSU_UNSUPPORTED, "its %s has more than %d elements", from->name,
                           ETHOSU_MAX_ELEMENTS);

    map->region = region;
    map->width0 = get(decoder, from->tiles) + 1;
    map->heights[0] = get(decoder, from->tiles + 1) + 1;
    map->heights[1] = get(decoder, from->tiles + 2) + 1;
    if (!get_stride(decoder, from->bases + 4, from->name, &map->stride_x, error) ||
        !get_stride(decoder, from->bases + 5, from->name, &map->stride_y, error) ||
        !get_stride(decoder, from->bases + 6, from->name, &map->stride_brick, error))
        return false;
    for (int tile = 0; tile < 4; tile++) {
        int64_t low, high;
        map->bases[tile] = get(decoder, from->bases + tile);
        if (ethosu_map_tile_bounds(map, tile, &low, &high) &&
            !check_range(decoder, from->name, region, low, high, error))
            return false;
    }
    return true;
}

static bool decode_rounding(uint64_t precision, enum ethosu_rounding *rounding, struct ethosu_error *error)
{
    *rounding = precision >> 14;
    return *rounding <= ETHOSU_ROUND_NATURAL || ETHOSU_FAIL(error, ETHOSU_INVALID, "unknown rounding mode 3");
}

static bool decode_table(struct ethosu_decoder *decoder, struct ethosu_operation *operation,
                         unsigned function, unsigned bits, struct ethosu_error *error)
{
    if (function == ACTIVATION_TANH || function == ACTIVATION_SIGMOID)
        return ETHOSU_FAIL(error, ETHOSU_UNSUPPORTED, "the built-in %s is not supported",
                           function == ACTIVATION_TANH ? "tanh" : "sigmoid");
    if (function < ACTIVATION_FIRST_TABLE || function > ACTIVATION_LAST_TABLE || bits == 32)
        return ETHOSU_FAIL(error, ETHOSU_INVALID, "unknown activation %u for %u-bit values", function, bits);

    uint32_t offset =
        decoder->sizes[ETHOSU_SHRAM] - ETHOSU_TABLE_AREA + 256 * (function - ACTIVATION_FIRST_TABLE);
    uint32_t size = bits == 8 ? 256 * operation->output.element_size : ETHOSU_TABLE_AREA;
    operation->activation.table_offset = offset;
    operation->activation.table_bits = bits;
    return check_range(decoder, "look-up table", ETHOSU_SHRAM, offset, offset + size, error);
}

static bool decode_activation(struct ethosu_decoder *decoder, struct ethosu_operation *operation,
                              struct ethosu_error *error)
{
    const struct ethosu_map *output = &operation->output;
    struct ethosu_activation *activation = &operation->activation;
    unsigned word = get(decoder, ETHOSU_ACTIVATION), function = word & 31, forced = word >> 12;
    unsigned bits = 8 * output->element_size;
    bool is_signed = output->is_signed;

    if (forced == 2 || forced == 3 || forced == 5) {
        bits = forced == 5 ? 16 : 8;
        is_signed = forced != 2;
    } else if (forced) {
        return ETHOSU_FAIL(error, ETHOSU_INVALID, "unknown activation range %u", forced);
    }
    if (bits == 32) {
        /* The hardware skips zero point and clamp here, and Vela leaves stale values in them. */
        activation->low = INT32_MIN;
        activation->high = INT32_MAX;
    } else {
        int32_t low = is_signed ? -(1 << (bits - 1)) : 0, high = low + (1 << bits) - 1;
        activation->range_low = low;
        activation->zero_point = output->zero_point;
        activation->low = (int32_t)ethosu_clamp(get_value(decoder, ETHOSU_ACTIVATION_MIN, output), low, high);
        activation->high =
            (int32_t)ethosu_clamp(get_value(decoder, ETHOSU_ACTIVATION_MAX, output), low, high);
    }
    return !function || decode_table(decoder, operation, function, bits, error);
}

static bool decode_output(struct ethosu_decoder *decoder, struct ethosu_operation *operation,
                          struct ethosu_error *error)
{
    struct ethosu_map *output = &operation->output;

    output->height = get(decoder, ETHOSU_OFM_HEIGHT) + 1;
    output->width = get(decoder, ETHOSU_OFM_WIDTH) + 1;
    output->depth = get(decoder, ETHOSU_OFM_DEPTH) + 1;
    return decode_map(decoder, &output_registers, output, error) && check_writable(output->region, error) &&
           decode_rounding(get(decoder, ETHOSU_OFM_PRECISION), &operation->rounding, error) &&
           decode_activation(decoder, operation, error);
}

/* No register holds the input's size: it follows from the output, the kernel and the padding. */
static bool finish_axis(struct ethosu_axis *axis, uint32_t outputs, uint32_t kernel_less_one,
                        struct ethosu_error *error)
{
    uint32_t padded = (outputs - 1) * axis->stride + kernel_less_one + 1;

    axis->taps = kernel_less_one / axis->dilation + 1;
    if (padded <= axis->pad_before + axis->pad_after)
        return ETHOSU_FAIL(error, ETHOSU_INVALID, "its padding leaves no input");
    axis->extent = padded - axis->pad_before - axis->pad_after;
    return true;
}

static bool decode_window(struct ethosu_decoder *decoder, struct ethosu_operation *operation,
                          struct ethosu_error *error)
{
    struct ethosu_map *input = &operation->input;
    unsigned bits = get(decoder, ETHOSU_KERNEL_STRIDE), upscale = get(decoder, ETHOSU_IFM_UPSCALE);

    operation->x = (struct ethosu_axis){.stride = 1 + (bits & 1) + (bits >> 5 & 2),
                                        .dilation = 1 + (bits >> 3 & 1),
                                        .pad_before = get(decoder, ETHOSU_PAD_LEFT),
                                        .pad_after = get(decoder, ETHOSU_PAD_RIGHT)};
    operation->y = (struct ethosu_axis){.stride = 1 + (bits >> 1 & 1) + (bits >> 8 & 2),
                                        .dilation = 1 + (bits >> 4 & 1),
                                        .pad_before = get(decoder, ETHOSU_PAD_TOP),
                                        .pad_after = get(decoder, ETHOSU_PAD_BOTTOM)};
    if (!finish_axis(&operation->x, operation->output.width, get(decoder, ETHOSU_KERNEL_WIDTH), error) ||
        !finish_axis(&operation->y, operation->output.height, get(decoder, ETHOSU_KERNEL_HEIGHT), error))
        return false;
    if (upscale > ETHOSU_UPSCALE_ZEROS)
        return ETHOSU_FAIL(error, ETHOSU_INVALID, "unknown upscaling mode %u", upscale);

    bool across_depth = operation->kind == ETHOSU_CONVOLUTION || operation->kind == ETHOSU_REDUCE_SUM;
    operation->upscale = upscale;
    input->height = upscale ? (operation->y.extent + 1) / 2 : operation->y.extent;
    input->width = upscale ? (operation->x.extent + 1) / 2 : operation->x.extent;
    input->depth = across_depth ? get(decoder, ETHOSU_IFM_DEPTH) + 1 : operation->output.depth;
    if (operation->kind == ETHOSU_REDUCE_SUM && operation->output.depth != 1)
        return ETHOSU_FAIL(error, ETHOSU_INVALID, "a reduce-sum must have one output channel");
    return decode_map(decoder, &input_registers, input, error);
}

static bool decode_cores(struct ethosu_decoder *decoder, struct ethosu_operation *operation,
                         struct ethosu_error *error)
{
    /* U55 streams never set this register. */
    uint32_t cores = decoder->registers[slot(ETHOSU_CORES)] + 1;
    if (cores > (decoder->stream->target.macs == 512 ? 2 : 1))
        return ETHOSU_FAIL(error, ETHOSU_INVALID, "it uses %u cores, more than the NPU has", cores);
    operation->parameters.cores = cores;
    return true;
}

static bool decode_weights(struct ethosu_decoder *decoder, struct ethosu_operation *operation,
                           struct ethosu_error *error)
{
    struct ethosu_parameters *parameters = &operation->parameters;
    unsigned bits = get(decoder, ETHOSU_KERNEL_STRIDE);

    if (operation->input.element_size == 4)
        return ETHOSU_FAIL(error, ETHOSU_INVALID, "a convolution cannot take 32-bit input");
    parameters->block_depth = get(decoder, ETHOSU_OFM_BLOCK_DEPTH) + 1;
    parameters->kernel_first = bits & STRIDE_KERNEL_FIRST;
    parameters->subkernel = bits & STRIDE_SMALL_SUBKERNELS ? 4 : 8;
    if (parameters->block_depth < parameters->cores)
        return ETHOSU_FAIL(error, ETHOSU_INVALID, "its block has fewer channels than there are cores");
    for (uint32_t core = 0; core < parameters->cores && core < operation->output.depth; core++) {
        struct ethosu_span *span = &parameters->weights[core];
        int base = core ? ETHOSU_WEIGHT1_BASE : ETHOSU_WEIGHT_BASE;
        span->offset = get(decoder, base);
        span->size = get(decoder, base + 1);
        if (!get_region(decoder, ETHOSU_WEIGHT_REGION, "weight stream", &span->region, error) ||
            !check_span(decoder, "weight stream", span, error))
            return false;
    }
    return true;
}

static bool is_scaled(const struct ethosu_operation *operation)
{
    switch (operation->kind) {
    case ETHOSU_MAX_POOL:
    case ETHOSU_MINIMUM:
    case ETHOSU_MAXIMUM:
    case ETHOSU_LEADING_ZEROS:
    case ETHOSU_SHIFT_RIGHT:
    case ETHOSU_SHIFT_LEFT: return false;
    case ETHOSU_AVERAGE_POOL: return !ethosu_operation_is_padded(operation);
    default: return true;
    }
}

static bool decode_scaling(struct ethosu_decoder *decoder, struct ethosu_operation *operation,
                           struct ethosu_error *error)
{
    struct ethosu_parameters *parameters = &operation->parameters;
    uint32_t channels = operation->output.depth;

    operation->scale = (struct ethosu_scale){.multiplier = 1};
    if (!is_scaled(operation))
        return true;
    if (operation->kind >= ETHOSU_MULTIPLY || get(decoder, ETHOSU_OFM_PRECISION) & PRECISION_GLOBAL_SCALE) {
        operation->scale = get_scale(decoder, ETHOSU_OFM_SCALE);
        if (ethosu_kind_is_binary(operation->kind) && operation->input.element_size == 4)
            operation->scale.multiplier = 1; /* with 32-bit operands the hardware only shifts */
        return true;
    }

    operation->per_channel = true;
    for (uint32_t core = 0; core < parameters->cores && core < channels; core++) {
        struct ethosu_span *span = &parameters->scales[core];
        uint32_t records = (channels + parameters->cores - 1 - core) / parameters->cores;
        int base = core ? ETHOSU_SCALE1_BASE : ETHOSU_SCALE_BASE;
        span->offset = get(decoder, base);
        span->size = (uint64_t)records * ETHOSU_SCALE_RECORD;
        if (!get_region(decoder, ETHOSU_SCALE_REGION, "scale table", &span->region, error) ||
            !check_span(decoder, "scale table", span, error))
            return false;
        /* The NPU may fetch all of the declared length, however few records it uses. */
        if (!check_range(decoder, "scale table", span->region, span->offset,
                         span->offset + get(decoder, base + 1), error))
            return false;
    }
    return true;
}

static bool decode_operand_scaling(struct ethosu_decoder *decoder, struct ethosu_operation *operation,
                                   struct ethosu_error *error)
{
    struct ethosu_operands *operands = &operation->operands;
    unsigned precision = get(decoder, ETHOSU_IFM_PRECISION);

    operands->a = operands->b = (struct ethosu_scale){.multiplier = 1};
    if (operation->input.element_size == 4)
        return true;
    operands->scaling = precision >> 8 & 3;
    operands->a = get_scale(decoder, ETHOSU_OPERAND_A_SCALE);
    if (operands->scaling > ETHOSU_SCALE_B)
        return ETHOSU_FAIL(error, ETHOSU_INVALID, "unknown operand scaling 3");
    if (operands->scaling == ETHOSU_SCALE_BOTH) {
        operands->a.multiplier &= 0xFFFF;
        operands->b.multiplier = get(decoder, ETHOSU_OPERAND_B_SCALE) & 0xFFFF;
    }
    return decode_rounding(precision, &operands->rounding, error);
}

static bool decode_operands(struct ethosu_decoder *decoder, struct ethosu_operation *operation,
                            struct ethosu_error *error)
{
    const struct ethosu_map *output = &operation->output;
    struct ethosu_operands *operands = &operation->operands;
    struct ethosu_map *second = &operands->second;

    operation->input =
        (struct ethosu_map){.height = output->height, .width = output->width, .depth = output->depth};
    if (!decode_map(decoder, &input_registers, &operation->input, error))
        return false;
    if (!ethosu_kind_is_binary(operation->kind))
        return true;
    if ((operation->kind == ETHOSU_ADD || operation->kind == ETHOSU_SUBTRACT) &&
        !decode_operand_scaling(decoder, operation, error))
        return false;

    unsigned broadcast = get(decoder, ETHOSU_IFM2_BROADCAST);
    operands->swapped = broadcast & BROADCAST_SWAP;
    operands->is_scalar = broadcast & BROADCAST_SCALAR;
    second->height = operands->is_scalar || broadcast & 1 ? 1 : output->height;
    second->width = operands->is_scalar || broadcast & 2 ? 1 : output->width;
    second->depth = operands->is_scalar || broadcast & 4 ? 1 : output->depth;
    if (!operands->is_scalar)
        return decode_map(decoder, &second_registers, second, error);
    if (!decode_type(decoder, &second_registers, second, error))
        return false;
    operands->scalar = get_value(decoder, ETHOSU_IFM2_SCALAR, second);
    return true;
}

static bool decode_operation(struct ethosu_decoder *decoder, struct ethosu_operation *operation,
                             struct ethosu_error *error)
{
    enum ethosu_kind kind = operation->kind;

    if (kind == ETHOSU_TRANSFER)
        return decode_transfer(decoder, operation, error);
    if (!decode_output(decoder, operation, error) || !decode_cores(decoder, operation, error))
        return false;
    if (!(kind >= ETHOSU_MULTIPLY ? decode_operands : decode_window)(decoder, operation, error))
        return false;
    if (kind <= ETHOSU_DEPTHWISE && !decode_weights(decoder, operation, error))
        return false;
    return decode_scaling(decoder, operation, error);
}

static bool classify(const struct ethosu_command *command, enum ethosu_kind *kind)
{
    switch (command->code) {
    case ETHOSU_OP_DMA: *kind = ETHOSU_TRANSFER; return true;
    case ETHOSU_OP_CONVOLUTION: *kind = ETHOSU_CONVOLUTION; return true;
    case ETHOSU_OP_DEPTHWISE: *kind = ETHOSU_DEPTHWISE; return true;
    case ETHOSU_OP_POOL: *kind = ETHOSU_MAX_POOL + command->parameter; return *kind <= ETHOSU_REDUCE_SUM;
    case ETHOSU_OP_ELEMENTWISE:
        *kind = ETHOSU_MULTIPLY + command->parameter;
        return *kind <= ETHOSU_SHIFT_LEFT;
    default: return false;
    }
}

/* Each operation is finished before the next begins, so nothing needs waiting for. */
static bool has_no_effect(int code)
{
    return code == ETHOSU_OP_IRQ || code == ETHOSU_OP_DMA_WAIT || code == ETHOSU_OP_KERNEL_WAIT ||
           code == ETHOSU_OP_PMU_MASK;
}

static bool start(struct ethosu_decoder *decoder, const struct ethosu_command *command,
                  struct ethosu_operation *operation, struct ethosu_error *error)
{
    memset(operation, 0, sizeof *operation);
    operation->offset = command->offset;
    if (!classify(command, &operation->kind))
        return ETHOSU_FAIL(error, ETHOSU_INVALID,
                           "command at offset 0x%zx: unknown code 0x%x with parameter 0x%x", command->offset,
                           command->code, command->parameter);

    bool decoded = decode_operation(decoder, operation, error);
    if (decoder->first_unset) /* any other error may only follow from this */
        decoded = ETHOSU_FAIL(error, ETHOSU_INVALID, "register 0x%x was never set", decoder->first_unset);
    if (!decoded)
        ethosu_operation_prefix_error(operation, error);
    return decoded;
}

bool ethosu_decoder_init(struct ethosu_decoder *decoder, const struct ethosu_stream *stream,
                         const size_t sizes[ETHOSU_REGIONS], struct ethosu_error *error)
{
    *decoder = (struct ethosu_decoder){.stream = stream};
    for (int region = 0; region < ETHOSU_REGIONS; region++)
        decoder->sizes[region] = sizes[region];
    decoder->sizes[ETHOSU_SHRAM] = ethosu_target_shram(&stream->target);
    if (!decoder->sizes[ETHOSU_SHRAM] || stream->target.stream_version != 0)
        return ETHOSU_FAIL(error, ETHOSU_UNSUPPORTED,
                           "version %u command streams for an %s are not supported",
                           stream->target.stream_version, ethosu_target_name(&stream->target).text);
    return true;
}

int ethosu_decoder_next(struct ethosu_decoder *decoder, struct ethosu_operation *operation,
                        struct ethosu_error *error)
{
    struct ethosu_command command;
    while (ethosu_stream_next(decoder->stream, &decoder->cursor, &command)) {
        if (is_register(command.code)) {
            uint64_t parameter = command.parameter;
            decoder->registers[slot(command.code)] =
                command.code & ETHOSU_WIDE ? parameter << 32 | command.word : parameter;
            decoder->is_set[slot(command.code)] = true;
        } else if (!has_no_effect(command.code)) {
            return start(decoder, &command, operation, error) ? 1 : -1;
        }
    }
    return 0;
}
