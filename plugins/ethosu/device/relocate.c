/* Vela omits a register that keeps its value, even if its meaning changes: an address may stay while its
 * region does not. So the commands are copied as they are, and before each operation we correct the registers
 * that it would find wrong. */
#include "relocate.h"

enum { MOST_ADDRESSES = 4, REGION_MASK = ETHOSU_REGIONS - 1, STORAGE_SHIFT = 14, STORAGE_CHAINED = 2 };
enum { WEIGHT2_BASE = 0x4092, WEIGHT3_BASE = 0x4094 };      /* of a U85 */
enum { ON_U65 = 1, ON_U85 = 2, ON_BOTH = ON_U65 | ON_U85 }; /* a U55 has some of a U65's registers */

/* A region register, and the addresses that count from that region's start. */
static const struct group {
    uint16_t region, precision, addresses[MOST_ADDRESSES];
    uint8_t products;
    bool is_dma;
} groups[] = {
// clang-format off
#define TILES(first) {(first), (first) + 1, (first) + 2, (first) + 3}
    {ETHOSU_IFM_REGION, ETHOSU_IFM_PRECISION, TILES(ETHOSU_IFM_BASES), ON_BOTH, false},
    {ETHOSU_IFM2_REGION, ETHOSU_IFM2_PRECISION, TILES(ETHOSU_IFM2_BASES), ON_BOTH, false},
    {ETHOSU_OFM_REGION, ETHOSU_OFM_PRECISION, TILES(ETHOSU_OFM_BASES), ON_BOTH, false},
    {ETHOSU_WEIGHT_REGION, 0, {ETHOSU_WEIGHT_BASE, ETHOSU_WEIGHT1_BASE}, ON_U65, false},
    {ETHOSU_SCALE_REGION, 0, {ETHOSU_SCALE_BASE, ETHOSU_SCALE1_BASE}, ON_U65, false},
    {ETHOSU_WEIGHT_REGION, 0, {ETHOSU_WEIGHT_BASE, ETHOSU_WEIGHT1_BASE, WEIGHT2_BASE, WEIGHT3_BASE}, ON_U85, false},
    {ETHOSU_SCALE_REGION, 0, {ETHOSU_SCALE_BASE}, ON_U85, false},
    {ETHOSU_DMA_SOURCE_REGION, 0, {ETHOSU_DMA_SOURCE}, ON_BOTH, true},
    {ETHOSU_DMA_TARGET_REGION, 0, {ETHOSU_DMA_TARGET}, ON_BOTH, true},
    {ETHOSU_DMA_INDEX_REGION, 0, {ETHOSU_U85_DMA_INDICES}, ON_U85, true},
    // clang-format on
};

struct tracked {
    uint64_t given, sent;
    bool is_set;
};

struct rewriter {
    const struct ethosu_place *places;
    unsigned product;
    struct tracked registers[0x200];
    uint8_t *out;
    size_t size;
};

static struct tracked *find(struct rewriter *rewriter, uint16_t code)
{
    return &rewriter->registers[(code & 0xFF) + (code & ETHOSU_WIDE ? 0x100 : 0)];
}

static void send(struct rewriter *rewriter, uint16_t code, uint64_t value)
{
    bool is_wide = code & ETHOSU_WIDE;
    const uint32_t words[] = {htole32(code | (uint32_t)(is_wide ? value >> 32 : value) << 16),
                              htole32((uint32_t)value)};
    size_t size = is_wide ? sizeof words : sizeof words[0];

    if (rewriter->out)
        memcpy(rewriter->out + rewriter->size, words, size);
    rewriter->size += size;
}

static void correct(struct rewriter *rewriter, uint16_t code, uint64_t value)
{
    struct tracked *tracked = find(rewriter, code);
    if (tracked->is_set && tracked->sent != value)
        send(rewriter, code, value);
    tracked->sent = value;
}

static void correct_group(struct rewriter *rewriter, const struct group *group)
{
    uint64_t given = find(rewriter, group->region)->given;
    struct ethosu_place place = rewriter->places[given & REGION_MASK];
    /* The region register of a chained map holds the number of a buffer inside the NPU. */
    bool is_chained = rewriter->product == ON_U85 && group->precision &&
                      find(rewriter, group->precision)->given >> STORAGE_SHIFT == STORAGE_CHAINED;

    if (is_chained || (group->is_dma && given & ETHOSU_DMA_INTERNAL))
        place = (struct ethosu_place){.region = given & REGION_MASK};
    correct(rewriter, group->region, (given & ~(uint64_t)REGION_MASK) | place.region);
    for (size_t i = 0; i < MOST_ADDRESSES && group->addresses[i]; i++)
        correct(rewriter, group->addresses[i], find(rewriter, group->addresses[i])->given + place.offset);
}

static void correct_operation(struct rewriter *rewriter, bool is_dma)
{
    for (size_t i = 0; i < sizeof groups / sizeof groups[0]; i++)
        if (groups[i].is_dma == is_dma && groups[i].products & rewriter->product)
            correct_group(rewriter, &groups[i]);
}

size_t ethosu_relocate(const struct ethosu_stream *stream, const struct ethosu_place places[ETHOSU_REGIONS],
                       uint8_t *out)
{
    struct rewriter rewriter = {.places = places,
                                .product = stream->target.product == ETHOSU_U85 ? ON_U85 : ON_U65};
    struct ethosu_command command;

    rewriter.out = out;
    for (size_t cursor = 0; ethosu_stream_next(stream, &cursor, &command);) {
        uint16_t code = command.code;
        uint64_t value =
            code & ETHOSU_WIDE ? (uint64_t)command.parameter << 32 | command.word : command.parameter;
        if ((code & 0xFF00) == ETHOSU_FIRST_REGISTER || (code & 0xFF00) == ETHOSU_WIDE)
            *find(&rewriter, code) = (struct tracked){value, value, true};
        else if (code >= ETHOSU_OP_CONVOLUTION && code <= ETHOSU_OP_DMA)
            correct_operation(&rewriter, code == ETHOSU_OP_DMA);
        send(&rewriter, code, value);
    }
    return rewriter.size;
}
