#include "operation.h"

static const char *const kind_names[] = {
    [ETHOSU_TRANSFER] = "DMA",
    [ETHOSU_CONVOLUTION] = "convolution",
    [ETHOSU_DEPTHWISE] = "depthwise convolution",
    [ETHOSU_MATRIX_PRODUCT] = "matrix product",
    [ETHOSU_MAX_POOL] = "max pooling",
    [ETHOSU_AVERAGE_POOL] = "average pooling",
    [ETHOSU_REDUCE_SUM] = "reduce-sum",
    [ETHOSU_SUM_POOL] = "sum pooling",
    [ETHOSU_NULL_POOL] = "null pooling",
    [ETHOSU_MIN_POOL] = "min pooling",
    [ETHOSU_ARG_MAX_X] = "arg-max of columns",
    [ETHOSU_ARG_MAX_Y] = "arg-max of rows",
    [ETHOSU_RESIZE_BILINEAR] = "bilinear resize",
    [ETHOSU_RESIZE_REPLICATE] = "replicating resize",
    [ETHOSU_RESIZE_NEAREST] = "nearest resize",
    [ETHOSU_MULTIPLY] = "multiply",
    [ETHOSU_ADD] = "add",
    [ETHOSU_SUBTRACT] = "subtract",
    [ETHOSU_MINIMUM] = "minimum",
    [ETHOSU_MAXIMUM] = "maximum",
    [ETHOSU_LEAKY_RELU] = "leaky ReLU",
    [ETHOSU_ABSOLUTE] = "absolute value",
    [ETHOSU_LEADING_ZEROS] = "count leading zeros",
    [ETHOSU_SHIFT_RIGHT] = "shift right",
    [ETHOSU_SHIFT_LEFT] = "shift left",
    [ETHOSU_LOGICAL_SHIFT_RIGHT] = "logical shift right",
    [ETHOSU_DIVIDE] = "divide",
    [ETHOSU_EQUAL] = "equal",
    [ETHOSU_NOT_EQUAL] = "not equal",
    [ETHOSU_GREATER_EQUAL] = "greater or equal",
    [ETHOSU_GREATER] = "greater",
    [ETHOSU_AND] = "and",
    [ETHOSU_OR] = "or",
    [ETHOSU_XOR] = "exclusive or",
    [ETHOSU_NOT] = "not",
    [ETHOSU_AND_NOT] = "and-not",
};

void ethosu_operation_prefix_error(const struct ethosu_operation *operation, struct ethosu_error *error)
{
    const struct ethosu_map *out = &operation->output;
    const char *name = kind_names[operation->kind];

    if (operation->kind == ETHOSU_TRANSFER)
        ethosu_error_prefix(error, "command at offset 0x%zx (%s of %llu bytes)", operation->offset, name,
                            (unsigned long long)operation->transfer.length);
    else if (operation->y.taps)
        ethosu_error_prefix(error, "command at offset 0x%zx (%ux%u %s to %ux%ux%u)", operation->offset,
                            operation->y.taps, operation->x.taps, name, out->height, out->width, out->depth);
    else
        ethosu_error_prefix(error, "command at offset 0x%zx (%s to %ux%ux%u)", operation->offset, name,
                            out->height, out->width, out->depth);
}

bool ethosu_kind_is_binary(enum ethosu_kind kind)
{
    return (kind >= ETHOSU_MULTIPLY && kind <= ETHOSU_MAXIMUM) ||
           (kind >= ETHOSU_SHIFT_RIGHT && kind != ETHOSU_NOT);
}

/* The length of the part before `split`, or of the part from it on. */
static uint32_t part(uint32_t length, uint32_t split, bool second)
{
    uint32_t first = length < split ? length : split;
    return second ? length - first : first;
}

static void stretch(int64_t *low, int64_t *high, int64_t distance)
{
    *(distance < 0 ? low : high) += distance;
}

/* The highest offset that one pixel reaches in the NHCWB16 layout, whose bricks hold 16 channels each. The
 * last brick may be partly filled. */
static int64_t bricks_end(const struct ethosu_map *map)
{
    int64_t last = (map->depth - 1) / ETHOSU_BRICK, full = ETHOSU_BRICK * map->element_size;
    int64_t end = last * map->stride_brick + (map->depth - last * ETHOSU_BRICK) * map->element_size;
    if (last == 0)
        return end;
    int64_t others = full + (map->stride_brick > 0 ? (last - 1) * map->stride_brick : 0);
    return end > others ? end : others;
}

bool ethosu_map_tile_bounds(const struct ethosu_map *map, unsigned tile, int64_t *low, int64_t *high)
{
    int64_t columns = part(map->width, map->width0, tile & 1);
    int64_t rows = part(map->height, map->heights[tile & 1], tile & 2);
    if (!columns || !rows)
        return false;

    *low = *high = map->bases[tile];
    stretch(low, high, (rows - 1) * map->stride_y);
    if (map->bricks) {
        *high += (columns - 1) * ETHOSU_BRICK * map->element_size + bricks_end(map);
        if (map->stride_brick < 0)
            *low += (int64_t)((map->depth - 1) / ETHOSU_BRICK) * map->stride_brick;
    } else {
        stretch(low, high, (columns - 1) * map->stride_x);
        *high += (int64_t)map->depth * map->element_size;
    }
    return true;
}
