/* Rearranges weights in blocks into the panels of kernels/blocks.h, and reads rows back from them. */
#include "blocks.h"

enum {
    MANTISSA_BITS = 23,
    DROPPED_BITS = 13, /* of a short number's mantissa */
    SHORT_EXPONENTS = 31,
    EXPONENT_BIAS = 127,
};

#define SIGN_BIT 0x80000000u

static uint32_t bits_of(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static float float_of(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static uint32_t number_at(const tenon_tensor *numbers, size_t index)
{
    return bits_of(tenon_load_float(numbers->data, numbers->type, index));
}

static uint32_t rounded_magnitude(uint32_t bits)
{
    return ((bits & ~SIGN_BIT) + (1U << (DROPPED_BITS - 1))) >> DROPPED_BITS << DROPPED_BITS;
}

/* The smallest form that holds the numbers exactly or, if it `may_round`, to one part in 2,048. */
static struct cpu_block_numbers choose_form(const tenon_tensor *numbers, bool may_round)
{
    uint32_t first = number_at(numbers, 0), differences = 0, all = 0, least = UINT32_MAX, most = 0;
    for (size_t i = 0, count = tenon_elements(numbers); i < count; i++) {
        uint32_t bits = number_at(numbers, i), magnitude = rounded_magnitude(bits);
        differences |= bits ^ first;
        all |= bits;
        least = bits & ~SIGN_BIT && magnitude < least ? magnitude : least;
        most = magnitude > most ? magnitude : most;
    }
    if (!differences)
        return (struct cpu_block_numbers){0, float_of(first)};
    uint32_t power = (uint32_t)cpu_max(most >> MANTISSA_BITS, SHORT_EXPONENTS) - SHORT_EXPONENTS;
    if (power > EXPONENT_BIAS || least >> MANTISSA_BITS <= power ||
        (!may_round && all % (1U << DROPPED_BITS)))
        return (struct cpu_block_numbers){2, 1};
    return (struct cpu_block_numbers){1, float_of((power + EXPONENT_BIAS) << MANTISSA_BITS)};
}

static struct cpu_block_numbers form_of(struct cpu_builder *builder, const tenon_tensor *numbers,
                                        bool may_round)
{
    struct cpu_block_numbers local;
    bool fresh;
    struct cpu_block_numbers *form = cpu_finding(
        builder, numbers, may_round ? CPU_ROUNDED_FORM : CPU_EXACT_FORM, &local, sizeof local, &fresh);
    if (fresh)
        *form = choose_form(numbers, may_round);
    return *form;
}

static uint32_t shorten(uint32_t bits, float unit)
{
    uint32_t magnitude = rounded_magnitude(bits);
    return (bits & SIGN_BIT) >> 16 |
           (magnitude ? magnitude - (bits_of(unit) - bits_of(1)) : 0) >> DROPPED_BITS;
}

/* The rows of the model's matrix that make one panel. */
struct panel_rows {
    size_t first, count, lanes;
};

static uint32_t *put_numbers(uint32_t *to, const struct cpu_block_numbers *form, const tenon_tensor *numbers,
                             const struct panel_rows *rows, size_t block)
{
    memset(to, 0, form->vectors * rows->lanes * sizeof *to);
    for (size_t i = 0; form->vectors && i < rows->count; i++) {
        uint32_t bits = number_at(numbers, (rows->first + i) * (size_t)numbers->shape.dims[1] + block);
        if (form->vectors == 2)
            to[i] = bits;
        else if (i < rows->lanes)
            to[i] = shorten(bits, form->unit) << 16;
        else
            to[i - rows->lanes] |= shorten(bits, form->unit);
    }
    return to + form->vectors * rows->lanes;
}

static float get_number(const uint32_t *from, const struct cpu_block_numbers *form, size_t column,
                        size_t lanes)
{
    if (form->vectors != 1)
        return form->vectors ? float_of(from[column]) : form->unit;
    uint32_t high = column < lanes ? from[column] : from[column - lanes] << 16;
    return float_of(((high & SIGN_BIT) | (high & ~SIGN_BIT) >> 3) & CPU_SHORT_BITS) * form->unit;
}

/* Flips the weights' signs, and interleaves the halves of a word of 4-bit ones. */
static void convert_words(uint32_t *words, size_t count, size_t bits, bool flips)
{
    typedef uint32_t four_words __attribute__((vector_size(16)));
    const uint32_t signs = !flips ? 0 : bits == 4 ? 0x88888888 : 0x80808080;
    for (size_t i = 0; i < count; i += 4) {
        four_words x;
        memcpy(&x, words + i, sizeof x);
        x ^= signs;
        if (bits == 4) {
            four_words swapped = (x ^ x >> 8) & 0x0000ff00;
            x ^= swapped ^ swapped << 8;
            swapped = (x ^ x >> 4) & 0x00f000f0;
            x ^= swapped ^ swapped << 4;
        }
        memcpy(words + i, &x, sizeof x);
    }
}

/* `padded` has room for a panel's rows, of `row_words` each. */
static void pack_panel(const tenon_node *node, const struct cpu_blocks *packed, const struct panel_rows *rows,
                       uint32_t *padded, size_t row_words, uint32_t *to)
{
    const tenon_tensor *weights = node->inputs[BLOCKS_WEIGHTS];
    size_t width = 2 * rows->lanes, row_bytes = (size_t)weights->shape.dims[1];
    size_t block_words = packed->block * packed->bits / 32, stride = row_words * sizeof *padded;
    memset(padded, 0, width * stride);
    for (size_t i = 0; i < rows->count; i++)
        memcpy(padded + i * row_words, (const char *)weights->data + (rows->first + i) * row_bytes,
               cpu_min(row_bytes, stride));
    convert_words(padded, width * row_words, packed->bits, packed->shift);
    for (size_t word = 0, block = 0; word < row_words; word += block_words, block++) {
        size_t count = cpu_min(block_words, row_words - word);
        to = put_numbers(to, &packed->scales, node->inputs[BLOCKS_SCALES], rows, block);
        to = put_numbers(to, &packed->zeros, tenon_input(node, BLOCKS_ZEROS), rows, block);
        cpu_transpose_words(padded + word, stride, to, width * sizeof *to, width, count);
        to += count * width;
    }
}

static bool reads_alike(const tenon_node *a, const tenon_node *b)
{
    static const tenon_attr_key keys[] = {TENON_ATTR_BITS, TENON_ATTR_BLOCK, TENON_ATTR_SIGNED};
    bool alike = b->op == TENON_OP_BLOCK_MATMUL || b->op == TENON_OP_BLOCK_GATHER;
    for (uint32_t i = 0; alike && i < 3; i++)
        alike = tenon_input(a, BLOCKS_WEIGHTS + i) == tenon_input(b, BLOCKS_WEIGHTS + i) &&
                tenon_attr_int(a, keys[i]) == tenon_attr_int(b, keys[i]);
    return alike;
}

/* Whether the only other user of the weights is a later node that is sure to find this packing. */
static bool has_later_sharer(const struct cpu_builder *builder, const tenon_node *node)
{
    const tenon_tensor *weights = node->inputs[BLOCKS_WEIGHTS];
    const tenon_partition *partition = builder->program->partition;
    if (weights->user_count != 2)
        return false;
    const tenon_node *other = weights->users[weights->users[0] == node];
    return other->id > node->id && other->id - partition->nodes[0]->id < partition->node_count &&
           other->id >= builder->exact_before && reads_alike(node, other) &&
           cpu_can_be_float(builder, tenon_input(other, BLOCKS_BIAS)) &&
           cpu_max(other->inputs[BLOCKS_X]->bytes, other->outputs[0]->bytes) <= CPU_MAX_ELEMENTS;
}

static void fill_panels(struct cpu_builder *builder, const tenon_node *node, const struct cpu_blocks *packed,
                        size_t row_words, char *panels)
{
    const tenon_tensor *weights = node->inputs[BLOCKS_WEIGHTS];
    size_t lanes = builder->kernels->lanes, row_bytes = (size_t)weights->shape.dims[1], released = 0;
    uint32_t *padded = cpu_alloc_temporary(builder, row_words, 2 * lanes * sizeof *padded);
    bool is_shared = has_later_sharer(builder, node);
    bool in_parts = cpu_is_released_in_parts(weights, 1 + is_shared);
    /* As their only holder, the later node lets the weights go while they are packed. */
    if (padded && is_shared)
        builder->call->host->constants_done(builder->call, node);
    for (size_t first = 0; padded && first < packed->columns; first += 2 * lanes) {
        const struct panel_rows rows = {first, cpu_min(2 * lanes, packed->columns - first), lanes};
        pack_panel(node, packed, &rows, padded, row_words, (void *)panels);
        panels += packed->panel_bytes;
        if (in_parts && (first - released) * CPU_RELEASED_PARTS >= packed->columns) {
            builder->call->host->constant_part_done(builder->call, weights, released * row_bytes,
                                                    (first - released) * row_bytes);
            released = first;
        }
    }
    cpu_free(builder, padded);
}

/* Rounding the inputs costs far more accuracy than rounding the scales does. */
static bool may_round_scales(const struct cpu_builder *builder, const tenon_tensor *weights)
{
    for (uint32_t i = 0; i < weights->user_count; i++)
        if (!cpu_may_round_inputs(builder->plugin, weights->users[i]))
            return false;
    return true;
}

const struct cpu_blocks *cpu_pack_blocks(struct cpu_builder *builder, const tenon_node *node)
{
    const tenon_tensor *weights = node->inputs[BLOCKS_WEIGHTS], *scales = node->inputs[BLOCKS_SCALES];
    const tenon_tensor *zeros = tenon_input(node, BLOCKS_ZEROS), *bias = tenon_input(node, BLOCKS_BIAS);
    if (!tenon_is_constant(weights) || !tenon_is_constant(scales) || (zeros && !tenon_is_constant(zeros)) ||
        !weights->bytes || !scales->bytes || (bias && !cpu_can_be_float(builder, bias)))
        return NULL;
    size_t bits = (size_t)tenon_attr_int(node, TENON_ATTR_BITS), blocks = (size_t)scales->shape.dims[1];
    size_t block = (size_t)tenon_attr_int(node, TENON_ATTR_BLOCK), lanes = builder->kernels->lanes;
    if (bits < 4 || (blocks > 1 && block % (CPU_BLOCK_GROUP / 2)))
        return NULL;
    /* The most weights that a row can have, since the input's width may be unknown. */
    size_t depth = cpu_min((size_t)weights->shape.dims[1] * (8 / bits), cpu_size_product(blocks, block));
    struct cpu_blocks packed = {.columns = (size_t)weights->shape.dims[0],
                                .bits = bits,
                                .block = blocks > 1 ? block : cpu_round_up(depth, CPU_BLOCK_GROUP),
                                .scales = form_of(builder, scales, may_round_scales(builder, weights)),
                                .zeros = {0, (float)default_zero(node)}};
    if (zeros)
        packed.zeros = form_of(builder, zeros, false);
    packed.group = packed.block % CPU_BLOCK_GROUP ? CPU_BLOCK_GROUP / 2 : CPU_BLOCK_GROUP;
    int32_t is_signed = tenon_attr_int(node, TENON_ATTR_SIGNED);
    packed.shift =
        (is_signed - (bits == 8 && builder->plugin->isa->blocks->has_signed_bytes)) * (1 << (bits - 1));
    size_t row_words = cpu_round_up(depth, packed.group) / (32 / bits);
    packed.panel_bytes = cpu_size_product(
        2 * row_words + blocks * (packed.scales.vectors + packed.zeros.vectors), lanes * sizeof(uint32_t));
    cpu_keep(builder, node->inputs[BLOCKS_X]);
    cpu_keep_reals(builder, bias);
    const struct cpu_weight_key key = {weights->constant_id,
                                       CPU_LAYOUT_BLOCKS,
                                       {scales->constant_id, zeros != NULL, zeros ? zeros->constant_id : 0,
                                        bits, block, (uint64_t)is_signed, packed.scales.vectors,
                                        packed.columns}};
    bool fresh;
    char *panels =
        cpu_weights(builder, &key,
                    cpu_size_product(cpu_divide_up(packed.columns, 2 * lanes), packed.panel_bytes), &fresh);
    if (fresh)
        fill_panels(builder, node, &packed, row_words, panels);
    packed.panels = panels;
    return cpu_duplicate(builder, &packed, sizeof packed);
}

void cpu_unpack_row(const struct cpu_isa *isa, const struct cpu_blocks *packed, size_t row, size_t count,
                    float *reals)
{
    size_t lanes = isa->kernels->lanes, width = 2 * lanes, column = row % width, per_word = 32 / packed->bits;
    uint32_t sign = packed->bits == 8 && isa->blocks->has_signed_bytes ? 0x80 : 0;
    const uint32_t *from = (const void *)(packed->panels + row / width * packed->panel_bytes);
    for (size_t at = 0; at < count;) {
        float scale = get_number(from, &packed->scales, column, lanes);
        from += packed->scales.vectors * lanes;
        float zero = get_number(from, &packed->zeros, column, lanes);
        from += packed->zeros.vectors * lanes;
        for (size_t end = cpu_min(at + packed->block, count); at < end; from += width) {
            for (size_t i = 0; i < per_word && at < end; i++) {
                uint32_t field = from[column] >> (i % 4 * 8 + i / 4 * 4) & ((1U << packed->bits) - 1);
                reals[at++] =
                    ((float)((int32_t)(field ^ sign) - (int32_t)sign - packed->shift) - zero) * scale;
            }
        }
    }
}
