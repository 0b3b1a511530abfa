#include "registers.h"

#include <inttypes.h>

enum { PRECISION_SIGNED = 0x1, STRIDE_KERNEL_FIRST = 0x4, STRIDE_SMALL_SUBKERNELS = 0x20 };
enum { MAX_PAD_BEFORE = 0x7F, MAX_PAD_AFTER = 0xFF };

/* Arm calls the feature maps IFM (input), IFM2 (second input) and OFM (output). */
#define REGISTERS_OF(map)                                                                                    \
    ETHOSU_##map##_PRECISION, ETHOSU_##map##_ZERO_POINT, ETHOSU_##map##_TILES, ETHOSU_##map##_REGION,        \
        ETHOSU_##map##_BASES
const struct ethosu_map_registers ethosu_input_registers = {"input", REGISTERS_OF(IFM), 2};
const struct ethosu_map_registers ethosu_second_registers = {"second input", REGISTERS_OF(IFM2), 2};
const struct ethosu_map_registers ethosu_output_registers = {"output", REGISTERS_OF(OFM), 1};

static const char *region_name(unsigned region)
{
    static const char *const names[ETHOSU_REGIONS] = {"constants", "scratch",  "fast scratch", "region 3",
                                                      "region 4",  "region 5", "region 6",     "region 7"};
    return region < ETHOSU_REGIONS ? names[region] : "internal memory";
}

uint64_t ethosu_get(struct ethosu_decoder *decoder, int code)
{
    if (!decoder->is_set[ethosu_slot(code)] && !decoder->first_unset)
        decoder->first_unset = code;
    return decoder->registers[ethosu_slot(code)];
}

int32_t ethosu_get_value(struct ethosu_decoder *decoder, int code, const struct ethosu_map *map)
{
    uint16_t bits = ethosu_get(decoder, code);
    return map->is_signed ? (int16_t)bits : bits;
}

static bool check_region(const char *what, unsigned region, struct ethosu_error *error)
{
    return region < ETHOSU_REGIONS ||
           ETHOSU_FAIL(error, ETHOSU_INVALID, "its %s lies in region %u, which does not exist", what, region);
}

bool ethosu_get_region(struct ethosu_decoder *decoder, int code, const char *what, unsigned *region,
                       struct ethosu_error *error)
{
    *region = ethosu_get(decoder, code);
    return check_region(what, *region, error);
}

/* A stride has 40 signed bits, but a U55 ignores all above 32. */
bool ethosu_get_stride(struct ethosu_decoder *decoder, int code, const char *what, int32_t *stride,
                       struct ethosu_error *error)
{
    uint64_t bits = ethosu_get(decoder, code);
    int64_t wide = (int64_t)(bits << 24) >> 24;

    *stride = (int32_t)bits;
    if (decoder->stream->target.product != ETHOSU_U55 && wide != *stride)
        return ETHOSU_FAIL(error, ETHOSU_INVALID, "its %s has a stride of %" PRId64 " bytes", what, wide);
    return true;
}

bool ethosu_check_range(struct ethosu_decoder *decoder, const char *what, unsigned region, int64_t low,
                        int64_t high, struct ethosu_error *error)
{
    if (low < 0 || (uint64_t)high > decoder->sizes[region])
        return ETHOSU_FAIL(error, ETHOSU_INVALID,
                           "its %s spans bytes %" PRId64 " to %" PRId64 ", outside the %" PRIu64
                           " bytes of %s",
                           what, low, high, decoder->sizes[region], region_name(region));
    if ((uint64_t)high > decoder->needed[region])
        decoder->needed[region] = high;
    return true;
}

bool ethosu_check_span(struct ethosu_decoder *decoder, const char *what, const struct ethosu_span *span,
                       struct ethosu_error *error)
{
    return ethosu_check_range(decoder, what, span->region, span->offset, span->offset + span->size, error);
}

bool ethosu_check_writable(unsigned region, struct ethosu_error *error)
{
    return region != ETHOSU_CONSTANTS || ETHOSU_FAIL(error, ETHOSU_INVALID, "it writes to the constants");
}

bool ethosu_check_size(const char *what, const struct ethosu_map *map, struct ethosu_error *error)
{
    return ethosu_map_elements(map) <= ETHOSU_MAX_ELEMENTS ||
           ETHOSU_FAIL(error, ETHOSU_UNSUPPORTED, "its %s has more than %d elements", what,
                       ETHOSU_MAX_ELEMENTS);
}

static bool check_endpoint(struct ethosu_decoder *decoder, const char *what,
                           const struct ethosu_transfer *transfer, struct ethosu_endpoint *end,
                           struct ethosu_error *error)
{
    const int64_t last[] = {end->indexed ? transfer->last_index : transfer->counts[0] - 1,
                            transfer->counts[1] - 1};
    int64_t low = end->base, high = end->base + (int64_t)transfer->length;

    for (int axis = 0; axis < 2; axis++)
        *(end->strides[axis] < 0 ? &low : &high) += last[axis] * end->strides[axis];
    end->reach.offset = low;
    end->reach.size = high - low;
    return ethosu_check_range(decoder, what, end->reach.region, low, high, error);
}

bool ethosu_decode_transfer(struct ethosu_decoder *decoder, struct ethosu_transfer *transfer,
                            struct ethosu_error *error)
{
    struct ethosu_endpoint *source = &transfer->source, *target = &transfer->target;
    unsigned modes =
        decoder->stream->target.product == ETHOSU_U85 ? ETHOSU_DMA_STRIDED | ETHOSU_DMA_INDEXED : 0;

    transfer->length = ethosu_get(decoder, ETHOSU_DMA_LENGTH);
    source->base = ethosu_get(decoder, ETHOSU_DMA_SOURCE);
    target->base = ethosu_get(decoder, ETHOSU_DMA_TARGET);
    source->reach.region = ethosu_get(decoder, ETHOSU_DMA_SOURCE_REGION) & ~modes;
    target->reach.region = ethosu_get(decoder, ETHOSU_DMA_TARGET_REGION) & ~(modes & ETHOSU_DMA_INDEXED);
    if (target->reach.region & ETHOSU_DMA_INTERNAL)
        target->reach.region = ETHOSU_SHRAM;
    else if (!check_region("target", target->reach.region, error))
        return false;
    return check_region("source", source->reach.region, error) &&
           ethosu_check_writable(target->reach.region, error) &&
           check_endpoint(decoder, "source", transfer, source, error) &&
           check_endpoint(decoder, "target", transfer, target, error);
}

bool ethosu_decode_type(struct ethosu_decoder *decoder, const struct ethosu_map_registers *from,
                        struct ethosu_map *map, struct ethosu_error *error)
{
    unsigned precision = ethosu_get(decoder, from->precision);
    unsigned largest = decoder->stream->target.product == ETHOSU_U85 ? 8 : 4;

    map->is_signed = precision & PRECISION_SIGNED;
    map->element_size = 1 << (precision >> from->size_bit & 3);
    map->bricks = precision >> 6 & 1;
    map->zero_point = ethosu_get_value(decoder, from->zero_point, map);
    if (map->element_size > largest || (map->element_size >= 4 && !map->is_signed) || precision >> 7 & 1)
        return ETHOSU_FAIL(error, ETHOSU_INVALID, "its %s has the unknown format 0x%x", from->name,
                           precision);
    return true;
}

bool ethosu_decode_map(struct ethosu_decoder *decoder, const struct ethosu_map_registers *from,
                       struct ethosu_map *map, struct ethosu_error *error)
{
    unsigned region;
    if (!ethosu_decode_type(decoder, from, map, error) ||
        !ethosu_get_region(decoder, from->region, from->name, &region, error) ||
        !ethosu_check_size(from->name, map, error))
        return false;

    map->region = region;
    map->width0 = ethosu_get(decoder, from->tiles) + 1;
    map->heights[0] = ethosu_get(decoder, from->tiles + 1) + 1;
    map->heights[1] = ethosu_get(decoder, from->tiles + 2) + 1;
    if (!ethosu_get_stride(decoder, from->bases + 4, from->name, &map->stride_x, error) ||
        !ethosu_get_stride(decoder, from->bases + 5, from->name, &map->stride_y, error) ||
        !ethosu_get_stride(decoder, from->bases + 6, from->name, &map->stride_brick, error))
        return false;
    for (int tile = 0; tile < 4; tile++) {
        int64_t low, high;
        map->bases[tile] = ethosu_get(decoder, from->bases + tile);
        if (ethosu_map_tile_bounds(map, tile, &low, &high) &&
            !ethosu_check_range(decoder, from->name, region, low, high, error))
            return false;
    }
    return true;
}

void ethosu_decode_output_shape(struct ethosu_decoder *decoder, struct ethosu_map *output)
{
    output->height = ethosu_get(decoder, ETHOSU_OFM_HEIGHT) + 1;
    output->width = ethosu_get(decoder, ETHOSU_OFM_WIDTH) + 1;
    output->depth = ethosu_get(decoder, ETHOSU_OFM_DEPTH) + 1;
}

void ethosu_shape_operand(struct ethosu_map *operand, const struct ethosu_map *output, unsigned broadcast)
{
    operand->height = broadcast & 1 ? 1 : output->height;
    operand->width = broadcast & 2 ? 1 : output->width;
    operand->depth = broadcast & 4 ? 1 : output->depth;
}

/* No register holds the input's size: it follows from the output, the kernel and the padding. */
static bool finish_axis(struct ethosu_axis *axis, uint32_t outputs, uint32_t kernel_less_one,
                        struct ethosu_error *error)
{
    uint32_t padded = (outputs - 1) * axis->stride + kernel_less_one + 1;

    axis->taps = kernel_less_one / axis->dilation + 1;
    /* An NPU drops the higher bits, and would then read more input than we check. */
    if (axis->pad_before > MAX_PAD_BEFORE || axis->pad_after > MAX_PAD_AFTER)
        return ETHOSU_FAIL(error, ETHOSU_INVALID, "its padding of %u and %u exceeds the NPU's %d and %d",
                           axis->pad_before, axis->pad_after, MAX_PAD_BEFORE, MAX_PAD_AFTER);
    if (padded <= axis->pad_before + axis->pad_after)
        return ETHOSU_FAIL(error, ETHOSU_INVALID, "its padding leaves no input");
    axis->extent = padded - axis->pad_before - axis->pad_after;
    return true;
}

bool ethosu_decode_window(struct ethosu_decoder *decoder, struct ethosu_operation *operation,
                          struct ethosu_error *error)
{
    struct ethosu_map *input = &operation->input;
    unsigned bits = ethosu_get(decoder, ETHOSU_KERNEL_STRIDE),
             upscale = ethosu_get(decoder, ETHOSU_IFM_UPSCALE);

    operation->x = (struct ethosu_axis){.stride = 1 + (bits & 1) + (bits >> 5 & 2),
                                        .dilation = 1 + (bits >> 3 & 1),
                                        .pad_before = ethosu_get(decoder, ETHOSU_PAD_LEFT),
                                        .pad_after = ethosu_get(decoder, ETHOSU_PAD_RIGHT)};
    operation->y = (struct ethosu_axis){.stride = 1 + (bits >> 1 & 1) + (bits >> 8 & 2),
                                        .dilation = 1 + (bits >> 4 & 1),
                                        .pad_before = ethosu_get(decoder, ETHOSU_PAD_TOP),
                                        .pad_after = ethosu_get(decoder, ETHOSU_PAD_BOTTOM)};
    if (!finish_axis(&operation->x, operation->output.width, ethosu_get(decoder, ETHOSU_KERNEL_WIDTH),
                     error) ||
        !finish_axis(&operation->y, operation->output.height, ethosu_get(decoder, ETHOSU_KERNEL_HEIGHT),
                     error))
        return false;
    if (upscale > ETHOSU_UPSCALE_ZEROS)
        return ETHOSU_FAIL(error, ETHOSU_INVALID, "unknown upscaling mode %u", upscale);

    bool across_depth = operation->kind == ETHOSU_CONVOLUTION || operation->kind == ETHOSU_MATRIX_PRODUCT ||
                        operation->kind == ETHOSU_REDUCE_SUM;
    operation->upscale = upscale;
    input->height = upscale ? (operation->y.extent + 1) / 2 : operation->y.extent;
    input->width = upscale ? (operation->x.extent + 1) / 2 : operation->x.extent;
    input->depth = across_depth ? ethosu_get(decoder, ETHOSU_IFM_DEPTH) + 1 : operation->output.depth;
    if (operation->kind == ETHOSU_REDUCE_SUM && operation->output.depth != 1)
        return ETHOSU_FAIL(error, ETHOSU_INVALID, "a reduce-sum must have one output channel");
    return ethosu_decode_map(decoder, &ethosu_input_registers, input, error);
}

void ethosu_decode_clamp(struct ethosu_decoder *decoder, struct ethosu_operation *operation, unsigned bits,
                         bool is_signed)
{
    const struct ethosu_map *output = &operation->output;
    struct ethosu_activation *activation = &operation->activation;
    int32_t low = is_signed ? -(1 << (bits - 1)) : 0, high = low + (1 << bits) - 1;

    activation->range_low = low;
    activation->zero_point = output->zero_point;
    activation->low = ethosu_clamp(ethosu_get_value(decoder, ETHOSU_ACTIVATION_MIN, output), low, high);
    activation->high = ethosu_clamp(ethosu_get_value(decoder, ETHOSU_ACTIVATION_MAX, output), low, high);
}

bool ethosu_decode_table(struct ethosu_decoder *decoder, struct ethosu_operation *operation, uint32_t offset,
                         struct ethosu_error *error)
{
    struct ethosu_activation *activation = &operation->activation;
    uint32_t size =
        activation->function == ETHOSU_TABLE ? 256 * operation->output.element_size : ETHOSU_TABLE_AREA;

    activation->table_offset = decoder->sizes[ETHOSU_SHRAM] - ETHOSU_TABLE_AREA + offset;
    return ethosu_check_range(decoder, "look-up table", ETHOSU_SHRAM, activation->table_offset,
                              activation->table_offset + size, error);
}

bool ethosu_decode_weight_order(struct ethosu_decoder *decoder, struct ethosu_operation *operation,
                                struct ethosu_error *error)
{
    struct ethosu_encoding *encoding = &operation->parameters.encoding;
    unsigned bits = ethosu_get(decoder, ETHOSU_KERNEL_STRIDE);

    encoding->product = decoder->stream->target.product;
    encoding->block_depth = (ethosu_get(decoder, ETHOSU_OFM_BLOCK_DEPTH) & 0x3FF) + 1;
    encoding->kernel_first = bits & STRIDE_KERNEL_FIRST;
    encoding->subkernel = bits & STRIDE_SMALL_SUBKERNELS ? 4 : 8;
    return operation->input.element_size <= 2 ||
           ETHOSU_FAIL(error, ETHOSU_INVALID, "a convolution cannot take %d-bit input",
                       8 * operation->input.element_size);
}

bool ethosu_decode_weight_stream(struct ethosu_decoder *decoder, int base, struct ethosu_span *span,
                                 struct ethosu_error *error)
{
    span->offset = ethosu_get(decoder, base);
    span->size = ethosu_get(decoder, base + 1);
    return ethosu_get_region(decoder, ETHOSU_WEIGHT_REGION, "weight stream", &span->region, error) &&
           ethosu_check_span(decoder, "weight stream", span, error);
}

bool ethosu_decode_scale_table(struct ethosu_decoder *decoder, int base, uint32_t records,
                               struct ethosu_span *span, struct ethosu_error *error)
{
    span->offset = ethosu_get(decoder, base);
    span->size = (uint64_t)records * ETHOSU_SCALE_RECORD;
    /* The NPU may fetch all of the declared length, however few records it uses. */
    return ethosu_get_region(decoder, ETHOSU_SCALE_REGION, "scale table", &span->region, error) &&
           ethosu_check_span(decoder, "scale table", span, error) &&
           ethosu_check_range(decoder, "scale table", span->region, span->offset,
                              span->offset + ethosu_get(decoder, base + 1), error);
}
