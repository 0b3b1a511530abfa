/* The registers of the U55 and U65, as operations. */
#include "registers.h"

enum {
    PRECISION_32_BITS = 0x8, /* of an input */
    BROADCAST_ALL = 0x7,
    BROADCAST_SWAP = 0x40,
    BROADCAST_SCALAR = 0x80,
    ACTIVATION_TANH = 3,
    ACTIVATION_SIGMOID = 4,
    ACTIVATION_FIRST_TABLE = 16,
    ACTIVATION_LAST_TABLE = 23,
};

enum { SCALE_BOTH, SCALE_A, SCALE_B };

static void get_scale(struct ethosu_decoder *decoder, int code, struct ethosu_scale *scale)
{
    uint64_t bits = ethosu_get(decoder, code);
    scale->multiplier = (uint32_t)bits;
    scale->shift = bits >> 32 & 63;
}

static bool decode_transfer(struct ethosu_decoder *decoder, struct ethosu_transfer *transfer,
                            struct ethosu_error *error)
{
    /* Vela emits none for these NPUs, so nothing shows what their registers mean. */
    if ((ethosu_get(decoder, ETHOSU_DMA_SOURCE_REGION) | ethosu_get(decoder, ETHOSU_DMA_TARGET_REGION)) &
        ETHOSU_DMA_STRIDED)
        return ETHOSU_FAIL(error, ETHOSU_UNSUPPORTED, "strided DMA is supported only for the U85");
    transfer->counts[0] = transfer->counts[1] = 1;
    return ethosu_decode_transfer(decoder, transfer, error);
}

static bool decode_rounding(uint64_t precision, struct ethosu_scale *scale, struct ethosu_error *error)
{
    static const uint8_t modes[] = {ETHOSU_ROUND_DOUBLE, ETHOSU_ROUND_TRUNCATE, ETHOSU_ROUND_NATURAL};
    if (precision >> 14 >= sizeof modes)
        return ETHOSU_FAIL(error, ETHOSU_INVALID, "unknown rounding mode 3");
    scale->rounding = modes[precision >> 14];
    return true;
}

static bool decode_function(struct ethosu_decoder *decoder, struct ethosu_operation *operation,
                            unsigned function, unsigned bits, struct ethosu_error *error)
{
    struct ethosu_activation *activation = &operation->activation;

    if (function == ACTIVATION_TANH || function == ACTIVATION_SIGMOID) {
        activation->function = function == ACTIVATION_TANH ? ETHOSU_TANH : ETHOSU_SIGMOID;
        activation->built_in = true;
        return activation->range_low == INT16_MIN ||
               ETHOSU_FAIL(error, ETHOSU_UNSUPPORTED, "the built-in %s is supported only for int16",
                           function == ACTIVATION_TANH ? "tanh" : "sigmoid");
    }
    if (function < ACTIVATION_FIRST_TABLE || function > ACTIVATION_LAST_TABLE || bits == 32)
        return ETHOSU_FAIL(error, ETHOSU_INVALID, "unknown activation %u for %u-bit values", function, bits);
    activation->function = bits == 8 ? ETHOSU_TABLE : ETHOSU_INTERPOLATED;
    return ethosu_decode_table(decoder, operation, 256 * (function - ACTIVATION_FIRST_TABLE), error);
}

static bool decode_activation(struct ethosu_decoder *decoder, struct ethosu_operation *operation,
                              struct ethosu_error *error)
{
    const struct ethosu_map *output = &operation->output;
    struct ethosu_activation *activation = &operation->activation;
    unsigned word = ethosu_get(decoder, ETHOSU_ACTIVATION), function = word & 31, forced = word >> 12;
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
        ethosu_decode_clamp(decoder, operation, bits, is_signed);
    }
    return !function || decode_function(decoder, operation, function, bits, error);
}

static bool decode_output(struct ethosu_decoder *decoder, struct ethosu_operation *operation,
                          struct ethosu_error *error)
{
    struct ethosu_map *output = &operation->output;

    ethosu_decode_output_shape(decoder, output);
    return ethosu_decode_map(decoder, &ethosu_output_registers, output, error) &&
           ethosu_check_writable(output->region, error) &&
           decode_rounding(ethosu_get(decoder, ETHOSU_OFM_PRECISION), &operation->scale, error) &&
           decode_activation(decoder, operation, error);
}

static bool decode_cores(struct ethosu_decoder *decoder, struct ethosu_operation *operation,
                         struct ethosu_error *error)
{
    /* U55 streams never set this register. */
    uint32_t cores = decoder->registers[ethosu_slot(ETHOSU_CORES)] + 1;
    if (cores > (decoder->stream->target.macs == 512 ? 2 : 1))
        return ETHOSU_FAIL(error, ETHOSU_INVALID, "it uses %u cores, more than the NPU has", cores);
    operation->parameters.encoding.cores = cores;
    return true;
}

/* A core without channels may still fetch its stream, unless that is empty, as Vela makes it. */
static bool fetches(const struct ethosu_decoder *decoder, const struct ethosu_operation *operation,
                    uint32_t core, int base)
{
    return core < operation->output.depth || decoder->registers[ethosu_slot(base + 1)];
}

static bool decode_weights(struct ethosu_decoder *decoder, struct ethosu_operation *operation,
                           struct ethosu_error *error)
{
    struct ethosu_parameters *parameters = &operation->parameters;
    struct ethosu_encoding *encoding = &parameters->encoding;

    if (!ethosu_decode_weight_order(decoder, operation, error))
        return false;
    bool depth_first = operation->kind == ETHOSU_CONVOLUTION && !encoding->kernel_first;
    encoding->output_group = decoder->stream->target.macs == 32 ? 4 : 8;
    encoding->input_block = depth_first && operation->input.element_size == 1 ? 32 : 16;
    if (encoding->block_depth < encoding->cores)
        return ETHOSU_FAIL(error, ETHOSU_INVALID, "its block has fewer channels than there are cores");
    for (uint32_t core = 0; core < encoding->cores; core++) {
        int base = core ? ETHOSU_WEIGHT1_BASE : ETHOSU_WEIGHT_BASE;
        if (fetches(decoder, operation, core, base) &&
            !ethosu_decode_weight_stream(decoder, base, &parameters->weights[core], error))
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
    case ETHOSU_AVERAGE_POOL: return !operation->divides;
    default: return true;
    }
}

static bool decode_scaling(struct ethosu_decoder *decoder, struct ethosu_operation *operation,
                           struct ethosu_error *error)
{
    uint32_t channels = operation->output.depth, cores = operation->parameters.encoding.cores;

    /* A padded average divides by the count of real elements instead of using its scale. */
    operation->divides =
        operation->kind == ETHOSU_AVERAGE_POOL && (operation->y.pad_before || operation->y.pad_after ||
                                                   operation->x.pad_before || operation->x.pad_after);
    if (!is_scaled(operation))
        return true;
    if (operation->kind == ETHOSU_LEAKY_RELU) {
        operation->second_scale = operation->scale;
        get_scale(decoder, ETHOSU_OFM_SCALE, &operation->second_scale);
        return true;
    }
    if (operation->kind >= ETHOSU_MULTIPLY ||
        ethosu_get(decoder, ETHOSU_OFM_PRECISION) & ETHOSU_GLOBAL_SCALE) {
        get_scale(decoder, ETHOSU_OFM_SCALE, &operation->scale);
        if (ethosu_kind_is_binary(operation->kind) &&
            ethosu_get(decoder, ETHOSU_IFM_PRECISION) & PRECISION_32_BITS)
            operation->scale.multiplier = 1; /* with 32-bit operands the hardware only shifts */
        return true;
    }

    operation->per_channel = true;
    for (uint32_t core = 0; core < cores; core++) {
        int base = core ? ETHOSU_SCALE1_BASE : ETHOSU_SCALE_BASE;
        if (fetches(decoder, operation, core, base) &&
            !ethosu_decode_scale_table(decoder, base, (channels + cores - 1 - core) / cores,
                                       &operation->parameters.scales[core], error))
            return false;
    }
    return true;
}

/* Brings the operands of an addition or subtraction to a common scale. A and B count after the swap. */
static bool decode_operand_scaling(struct ethosu_decoder *decoder, struct ethosu_operation *operation,
                                   struct ethosu_error *error)
{
    unsigned precision = ethosu_get(decoder, ETHOSU_IFM_PRECISION), scaling = precision >> 8 & 3;
    struct ethosu_scale *a = &operation->input_scale, *b = &operation->second_scale;

    if (operation->input.element_size == 4)
        return true;
    if (scaling > SCALE_B)
        return ETHOSU_FAIL(error, ETHOSU_INVALID, "unknown operand scaling 3");
    if (scaling == SCALE_BOTH) {
        a->multiplier = ethosu_get(decoder, ETHOSU_OPERAND_A_SCALE) & 0xFFFF;
        b->multiplier = ethosu_get(decoder, ETHOSU_OPERAND_B_SCALE) & 0xFFFF;
        return decode_rounding(precision, a, error);
    }
    struct ethosu_scale *scaled = scaling == SCALE_A ? a : b, *other = scaling == SCALE_A ? b : a;
    get_scale(decoder, ETHOSU_OPERAND_A_SCALE, scaled);
    scaled->headroom = operation->input.element_size == 1 ? 20 : 15;
    other->multiplier = 1U << (scaled->headroom - 1);
    return decode_rounding(precision, scaled, error);
}

static bool decode_operands(struct ethosu_decoder *decoder, struct ethosu_operation *operation,
                            struct ethosu_error *error)
{
    struct ethosu_map *second = &operation->second;

    ethosu_shape_operand(&operation->input, &operation->output, 0);
    if (!ethosu_decode_map(decoder, &ethosu_input_registers, &operation->input, error))
        return false;
    if (!ethosu_kind_is_binary(operation->kind))
        return true;
    if ((operation->kind == ETHOSU_ADD || operation->kind == ETHOSU_SUBTRACT) &&
        !decode_operand_scaling(decoder, operation, error))
        return false;

    unsigned broadcast = ethosu_get(decoder, ETHOSU_IFM2_BROADCAST);
    second->is_scalar = broadcast & BROADCAST_SCALAR;
    ethosu_shape_operand(second, &operation->output, second->is_scalar ? BROADCAST_ALL : broadcast);
    if (!(second->is_scalar ? ethosu_decode_type : ethosu_decode_map)(decoder, &ethosu_second_registers,
                                                                      second, error))
        return false;
    if (second->is_scalar)
        second->scalar = ethosu_get_value(decoder, ETHOSU_IFM2_SCALAR, second);
    if (broadcast & BROADCAST_SWAP) {
        struct ethosu_map first = operation->input;
        operation->input = *second;
        *second = first;
    }
    return true;
}

static bool decode_operation(struct ethosu_decoder *decoder, struct ethosu_operation *operation,
                             struct ethosu_error *error)
{
    enum ethosu_kind kind = operation->kind;

    if (kind == ETHOSU_TRANSFER)
        return decode_transfer(decoder, &operation->transfer, error);
    if (!decode_output(decoder, operation, error) || !decode_cores(decoder, operation, error))
        return false;
    if (!(kind >= ETHOSU_MULTIPLY ? decode_operands : ethosu_decode_window)(decoder, operation, error))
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

static const uint16_t registers[][2] = {
    {0x100, 0x105},   {0x107, 0x107},   {0x109, 0x10D},   {0x10F, 0x10F},   {0x111, 0x118},
    {0x11A, 0x11C},   {0x11F, 0x129},   {0x12D, 0x12D},   {0x12F, 0x133},   {0x180, 0x181},
    {0x185, 0x185},   {0x189, 0x18D},   {0x18F, 0x18F},   {0x4000, 0x4006}, {0x4010, 0x4016},
    {0x4020, 0x4026}, {0x4030, 0x4034}, {0x4080, 0x4086}, {0x4090, 0x4093}, {0, 0},
};

const struct ethosu_dialect ethosu_u55_dialect = {0, registers, classify, decode_operation};
