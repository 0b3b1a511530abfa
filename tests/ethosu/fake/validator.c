/*
 * What the mainline kernel checks in a command stream, and how far it thinks that the stream reaches into
 * each region. That is not always what the NPU does, and the faults are kept on purpose. Nothing is shared
 * with the plugin's decoder, not even the registers' names. Of a resize, only the bounds are checked, and not
 * the steps.
 */
#include "kernel.h"

#include <sys/param.h>

enum { STOP, CONV = 2, DEPTHWISE, POOL = 5, ELEMENTWISE, RESIZE, DMA = 0x10, DMA_WAIT, KERNEL_WAIT };
enum { TWO_WORDS = 0x4000 };
// clang-format off
enum {
    TOP = 0x100, LEFT, RIGHT, BOTTOM, IN_DEPTH, UPSCALE = 0x107, IN_BROADCAST,
    OUT_WIDTH = 0x111, OUT_HEIGHT, OUT_DEPTH,
    KERNEL_WIDTH = 0x120, KERNEL_HEIGHT, STRIDES, CORES, ACCUMULATOR,
    WEIGHT_REGION = 0x128, SCALE_REGION, WEIGHT_FORMAT = 0x12E,
    FROM_REGION = 0x130, TO_REGION, ROWS, PLANES, IN2_BROADCAST = 0x180,
    WEIGHTS = 0x4020, SCALES = 0x4022, MORE_WEIGHTS = 0x4090, MORE_SCALES = 0x4092,
    FROM = 0x4030, TO, LENGTH, FROM_STRIDES, TO_STRIDES = 0x4035,
};
// clang-format on

/* The registers of a feature map. Its tile sizes are a width and two heights, and its strides follow four
 * bases. */
struct map {
    unsigned precision, region, tiles, bases;
};

static const struct map in = {0x105, 0x10F, 0x10A, 0x4000}, out = {0x114, 0x11F, 0x11A, 0x4010},
                        in2 = {0x185, 0x18F, 0x18A, 0x4080};

/* The last element of a map. */
struct corner {
    uint64_t y, x, c;
};

struct check {
    struct object *commands;
    bool is_u65, is_latest, refused;
    uint64_t values[0x200];
    bool is_set[0x200];
};

static size_t slot(unsigned code)
{
    return code & TWO_WORDS ? 0x100 + (code & 0xFF) : code & 0xFF;
}

static void refuse_if(struct check *c, bool condition)
{
    c->refused |= condition;
}

/* Earlier versions start with all bits set, and miss most registers that a stream has not set. */
static uint64_t optional(const struct check *c, unsigned code)
{
    if (c->is_set[slot(code)] || c->is_latest)
        return c->values[slot(code)];
    return code & TWO_WORDS ? UINT64_MAX : 0xFFFF;
}

static uint64_t required(struct check *c, unsigned code)
{
    refuse_if(c, !c->is_set[slot(code)]);
    return c->values[slot(code)];
}

static uint64_t value(struct check *c, unsigned code)
{
    return c->is_latest ? required(c, code) : optional(c, code);
}

static void reach(struct check *c, uint64_t region, uint64_t end)
{
    c->commands->region_sizes[region & 7] = MAX(c->commands->region_sizes[region & 7], end);
}

enum { TWO_BY_TWO, THREE_BY_ONE, CHAINED };

/* On a U65 these bits choose the rounding, which the first version does not know. */
static unsigned storage(struct check *c, const struct map *map)
{
    return c->is_u65 && fake.validator != FAKE_FIRST ? TWO_BY_TWO : value(c, map->precision) >> 14;
}

static bool is_chained(struct check *c, const struct map *map)
{
    return storage(c, map) == CHAINED && fake.validator != FAKE_FIRST;
}

/* Makes `at` relative to the tile that it lies in. */
static unsigned find_tile(struct check *c, const struct map *map, struct corner *at)
{
    uint64_t width = value(c, map->tiles) + 1;
    const uint64_t heights[] = {value(c, map->tiles + 1) + 1, value(c, map->tiles + 2) + 1};

    if (storage(c, map) == TWO_BY_TWO) {
        unsigned right = at->x >= width, lower = at->y >= heights[right];
        at->x -= right * width;
        at->y -= lower * heights[right];
        return right + 2 * lower;
    }
    for (unsigned tile = 2; tile > 0 && storage(c, map) == THREE_BY_ONE; tile--) {
        if (at->y >= heights[tile - 1]) {
            at->y -= heights[tile - 1];
            return tile;
        }
    }
    refuse_if(c, storage(c, map) > CHAINED && fake.validator != FAKE_FIRST);
    return 0;
}

/* Strides count as unsigned, so a map that runs backwards seems to reach beyond any buffer. */
static void reach_element(struct check *c, const struct map *map, struct corner at)
{
    bool is_first = fake.validator == FAKE_FIRST;
    uint64_t precision = value(c, map->precision);
    uint64_t size = 1U << (precision >> (map == &out || is_first ? 1 : 2) & 3);
    uint64_t address = required(c, map->bases + find_tile(c, map, &at));

    address += at.y * value(c, map->bases + 5);
    if (precision >> 6 & 3)
        address +=
            at.c / 16 * value(c, map->bases + 6) + (16 * at.x + (c->is_latest ? 15 : at.c % 16)) * size;
    else
        address += at.x * value(c, map->bases + 4) + at.c * (is_first ? 1 : size);
    reach(c, required(c, map->region), address + (is_first ? 1 : size));
}

static void reach_earlier_tiles(struct check *c, const struct map *map, struct corner last)
{
    uint64_t x = MIN(last.x, value(c, map->tiles));
    uint64_t y0 = MIN(last.y, value(c, map->tiles + 1)), y1 = MIN(last.y, value(c, map->tiles + 2));

    if (storage(c, map) == TWO_BY_TWO) {
        reach_element(c, map, (struct corner){y0, x, last.c});
        reach_element(c, map, (struct corner){last.y, x, last.c});
        if (x < last.x)
            reach_element(c, map, (struct corner){y1, last.x, last.c});
    } else {
        reach_element(c, map, (struct corner){MIN(y0, y1), last.x, last.c});
        reach_element(c, map, (struct corner){y1, last.x, last.c});
    }
}

static void check_map(struct check *c, const struct map *map, struct corner last)
{
    required(c, map->region);
    if (map == &in)
        value(c, IN_DEPTH);
    if (is_chained(c, map))
        return;
    if (c->is_latest)
        reach_earlier_tiles(c, map, last);
    reach_element(c, map, last);
}

static struct corner output_corner(struct check *c)
{
    return (struct corner){value(c, OUT_HEIGHT), value(c, OUT_WIDTH), value(c, OUT_DEPTH)};
}

/* Earlier versions apply a transposed output's strides to its shape before transposition. */
static void check_output(struct check *c)
{
    static const uint8_t orders[8][3] = {{0, 1, 2}, {1, 0, 2},       {0, 2, 1},
                                         {1, 2, 0}, [6] = {2, 0, 1}, {2, 1, 0}};
    struct corner last = output_corner(c);
    const uint64_t axes[] = {last.y, last.x, last.c};
    const uint8_t *order = orders[c->is_latest && !c->is_u65 ? value(c, out.precision) >> 11 & 7 : 0];

    refuse_if(c, order[0] == order[1]);
    check_map(c, &out, (struct corner){axes[order[0]], axes[order[1]], axes[order[2]]});
    if (!is_chained(c, &out))
        c->commands->written_regions |= 1U << (value(c, out.region) & 7);
}

/* Earlier versions do not know that an upscaled input is half as large. */
static void check_input(struct check *c, struct corner last)
{
    if (c->is_latest && optional(c, UPSCALE)) {
        refuse_if(c, is_chained(c, &in) || required(c, STRIDES) & 0x243);
        last.y /= 2;
        last.x /= 2;
    }
    check_map(c, &in, last);
}

static uint64_t window_end(struct check *c, uint64_t last_output, uint64_t stride, unsigned kernel,
                           unsigned before, unsigned after)
{
    uint64_t end = last_output * stride + value(c, kernel),
             padding = (value(c, before) & 0x7F) + (value(c, after) & 0xFF);
    refuse_if(c, padding > end);
    return end - padding;
}

static void check_window(struct check *c)
{
    uint64_t bits = required(c, STRIDES);
    struct corner last = output_corner(c);

    check_input(c,
                (struct corner){
                    window_end(c, last.y, 1 + (bits >> 1 & 1) + (bits >> 8 & 2), KERNEL_HEIGHT, TOP, BOTTOM),
                    window_end(c, last.x, 1 + (bits & 1) + (bits >> 5 & 2), KERNEL_WIDTH, LEFT, RIGHT),
                    value(c, IN_DEPTH)});
}

static void check_range(struct check *c, unsigned region, unsigned base)
{
    uint32_t length = required(c, base + 1);
    required(c, region);
    if (length || !c->is_latest)
        reach(c, value(c, region), required(c, base) + length);
}

/* Earlier versions check only the first. */
static unsigned stream_count(struct check *c)
{
    if (!c->is_latest || (c->is_u65 && (fake.config & 15) <= 8))
        return 1;
    if (c->is_u65)
        return required(c, CORES) + 1;
    return optional(c, WEIGHT_FORMAT) & 1 ? 1 : 1U << (fake.config >> 12 & 3);
}

static void check_weights(struct check *c)
{
    if (!c->is_u65)
        value(c, WEIGHT_FORMAT);
    for (unsigned i = 0; i < stream_count(c) && i < 4; i++)
        check_range(c, WEIGHT_REGION, i ? MORE_WEIGHTS + 2 * (i - 1) : WEIGHTS);
}

/* What convolutions and poolings have in common. */
static void check_result(struct check *c)
{
    if (!(value(c, out.precision) & 0x100)) {
        check_range(c, SCALE_REGION, SCALES);
        if (c->is_u65 && stream_count(c) > 1)
            check_range(c, SCALE_REGION, MORE_SCALES);
    }
    check_output(c);
    if (c->is_latest && !c->is_u65 && (required(c, ACCUMULATOR) >> 4 & 3) == 2) {
        refuse_if(c, (value(c, in2.precision) >> 2 & 3) != (value(c, ACCUMULATOR) & 3) + 2);
        check_map(c, &in2, output_corner(c));
    }
}

static void check_convolution(struct check *c, bool has_input_for_weights)
{
    check_window(c);
    if (has_input_for_weights) {
        refuse_if(c, c->is_latest && (c->is_u65 || value(c, KERNEL_WIDTH) || value(c, KERNEL_HEIGHT)));
        check_map(c, &in2, (struct corner){0, value(c, IN_DEPTH), value(c, OUT_DEPTH)});
    } else {
        check_weights(c);
    }
    check_result(c);
}

static void check_pooling(struct check *c, unsigned mode)
{
    enum { MOST = 0, SUM_OF_DEPTH = 2, NO_INPUT = 4, LEAST, ARG_MAX_X, ARG_MAX_Y };
    uint64_t upscale = optional(c, UPSCALE);

    if (c->is_latest) {
        refuse_if(c, mode > (c->is_u65 ? SUM_OF_DEPTH : ARG_MAX_Y));
        refuse_if(c, upscale && (mode == SUM_OF_DEPTH || mode >= ARG_MAX_X));
        refuse_if(c, upscale == 2 && (mode == MOST || mode == LEAST));
    }
    if (mode != NO_INPUT)
        check_window(c);
    check_result(c);
}

static struct corner broadcast(struct corner last, uint64_t axes)
{
    return (struct corner){axes & 1 ? 0 : last.y, axes & 2 ? 0 : last.x, axes & 4 ? 0 : last.c};
}

static void check_elementwise(struct check *c, unsigned mode)
{
    enum { SCALAR = 8, U65_SCALAR = 0x80 };
    const uint64_t modes = c->is_u65 ? 0x3FF : UINT64_C(0x41E000F0FFF);
    uint64_t first = c->is_u65 ? optional(c, IN_BROADCAST) : value(c, IN_BROADCAST);

    refuse_if(c, c->is_latest && (mode > 63 || !(modes >> mode & 1)));
    if (first != SCALAR)
        check_input(c, broadcast(output_corner(c), first));
    if ((mode < 5 || mode > 7) && mode != 0x24) {
        uint64_t second = value(c, IN2_BROADCAST);
        if (c->is_u65 ? !(second & U65_SCALAR) : second != SCALAR)
            check_map(c, &in2, broadcast(output_corner(c), second));
    }
    check_output(c);
}

static void check_resize(struct check *c)
{
    refuse_if(c, !c->is_latest || c->is_u65 || optional(c, UPSCALE) || is_chained(c, &out) ||
                     value(c, out.precision) >> 11 & 7);
    check_map(c, &in, (struct corner){value(c, KERNEL_HEIGHT), value(c, KERNEL_WIDTH), value(c, IN_DEPTH)});
    check_output(c);
}

static int64_t signed_stride(struct check *c, unsigned code)
{
    return (int64_t)(value(c, code) << 24) >> 24;
}

/* A U65 skips some bytes after each row, on either side or both. A U85 has signed strides for each side,
 * which earlier versions take for skips. */
static void check_transfer_side(struct check *c, unsigned region_code, unsigned address, unsigned strides)
{
    uint64_t region = value(c, region_code), start = value(c, address), length = required(c, LENGTH);
    unsigned own_mode = region >> 9 & 3, mode = value(c, FROM_REGION) >> 9 & 3;
    int64_t lowest = (int64_t)start;

    if (c->is_latest && c->is_u65)
        mode = MAX(mode, value(c, TO_REGION) >> 9 & 3);
    for (unsigned axis = 0; axis < mode && axis < 2; axis++) {
        uint64_t count = value(c, ROWS + axis);
        refuse_if(c, c->is_latest && !count);
        if (!c->is_latest) {
            refuse_if(c, signed_stride(c, strides + axis) < -(int64_t)length);
            length = (length + signed_stride(c, strides + axis)) * count;
        } else if (c->is_u65) {
            length = length * count + (own_mode > axis ? value(c, FROM_STRIDES + axis) * (count - 1) : 0);
        } else {
            int64_t distance = signed_stride(c, strides + axis) * ((int64_t)count - 1);
            length += MAX(distance, 0);
            lowest += MIN(distance, 0);
        }
    }
    refuse_if(c, c->is_latest && lowest < 0);
    if (region & 0x100)
        return;
    reach(c, region, start + length);
    if (region_code == TO_REGION)
        c->commands->written_regions |= 1U << (region & 7);
}

static bool latest_refuses_setting(const struct check *c, unsigned code, uint64_t bits)
{
    if (code == in.precision || code == in2.precision || code == out.precision)
        return bits & 0x80;
    switch (code) {
    case FROM_REGION:
    case TO_REGION: return bits & 0x800 || (bits >> 9 & 3) == 3; /* indexed, or of no known shape */
    case UPSCALE: return bits > 2;
    case CORES: return !c->is_u65 || bits > ((fake.config & 15) > 8);
    case ACCUMULATOR: return !c->is_u65 && (bits & 2 || (bits >> 4 & 3) == 3);
    case IN_BROADCAST:
    case TO_STRIDES:
    case TO_STRIDES + 1: return c->is_u65;
    default: return false;
    }
}

static void check_command(struct check *c, unsigned code, uint64_t bits)
{
    if (code >> 8 == 1 || code >> 8 == TWO_WORDS >> 8) {
        c->values[slot(code)] = bits;
        c->is_set[slot(code)] = true;
        refuse_if(c, c->is_latest && latest_refuses_setting(c, code, bits));
        return;
    }
    switch (code) {
    case CONV: check_convolution(c, bits & 1); break;
    case DEPTHWISE: check_convolution(c, false); break;
    case POOL: check_pooling(c, bits); break;
    case ELEMENTWISE: check_elementwise(c, bits); break;
    case RESIZE: check_resize(c); break;
    case DMA:
        check_transfer_side(c, FROM_REGION, FROM, FROM_STRIDES);
        check_transfer_side(c, TO_REGION, TO, TO_STRIDES);
        break;
    case STOP:
    case DMA_WAIT:
    case KERNEL_WAIT: break;
    default: refuse_if(c, c->is_latest); /* interrupts and branches too */
    }
}

bool mainline_validate(struct object *commands)
{
    struct check c = {
        .commands = commands, .is_u65 = fake.id >> 28 == 1, .is_latest = fake.validator == FAKE_LATEST};
    const uint8_t *at = commands->memory, *end = at + commands->size;
    unsigned code = CONV;

    while (at < end && !c.refused) {
        refuse_if(&c, code == STOP && fake.validator != FAKE_FIRST);
        code = at[0] | at[1] << 8;
        uint64_t bits = at[2] | at[3] << 8;
        at += 4;
        if (code & TWO_WORDS) {
            if (at == end)
                return false;
            bits &= 0xFF;
            for (int byte = 3; byte >= 0; byte--)
                bits = bits << 8 | at[byte];
            at += 4;
        }
        check_command(&c, code, bits);
    }
    return !c.refused && (code == STOP || fake.validator == FAKE_FIRST);
}
