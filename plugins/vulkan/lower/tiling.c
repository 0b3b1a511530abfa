/* Which kernel a layer gets, and how its work is shared out among invocations. Every figure here is a guess
 * for small GPUs, on which nothing has been timed.
 *
 * The kernel and the tile are part of the pipeline. Where the rows vary, they may depend only on whether
 * there is one row, which is what the example shapes tell apart. Lanes and splits are pushed, and may follow
 * any size. */
#include "plugins/vulkan/lower/builder.h"

/* How many invocations keep the device busy. */
static size_t busy_invocations(const gpu *g)
{
    return g->caps.software ? 2 * GROUP_SIZE : 4096;
}

size_t choose_tile_quads(const builder *b, size_t quads, bool is_depthwise)
{
    size_t wanted = b->gpu->settings.tile_quads ? (size_t)b->gpu->settings.tile_quads : 2;
    return is_depthwise || quads == 1 || quads == 3 ? 1 : wanted;
}

/* A taller tile reuses each weight for more rows, but leaves fewer invocations. It is halved until there are
 * enough to keep the device busy, unless a split can see to that. */
static size_t choose_tile_rows(const builder *b, const layer *l, bool can_split)
{
    const gpu *g = b->gpu;
    size_t tile_rows = g->settings.tile_rows ? (size_t)g->settings.tile_rows : 4;
    if (l->rows_vary)
        return l->rows == 1 && !l->is_window ? 1 : tile_rows;
    size_t busy = g->settings.tile_rows || can_split ? 0 : busy_invocations(g);
    while (tile_rows > 1 && (tile_rows > l->rows || howmany(l->rows, tile_rows) * l->column_tiles < busy))
        tile_rows /= 2;
    return tile_rows;
}

/* A share is halved only from `least` iterations up, and always above 1024. */
static size_t choose_split(const builder *b, size_t count, size_t length, size_t least)
{
    size_t lanes = 1;
    size_t busy = busy_invocations(b->gpu);
    while (lanes < GROUP_SIZE && length / lanes >= least && (count * lanes < busy || length / lanes > 1024))
        lanes *= 2;
    return lanes;
}

tiling choose_tiling(const builder *b, const layer *l)
{
    bool can_split = l->kernel == KERNEL_BLOCK_MATMUL;
    tiling t = {l->kernel, choose_tile_rows(b, l, can_split), 1};
    if (can_split)
        t.split = choose_split(b, howmany(l->rows, t.tile_rows) * l->column_tiles, l->iterations, 2);
    return t;
}

size_t choose_lanes(const builder *b, size_t count, size_t length)
{
    return choose_split(b, count, length, 16);
}
