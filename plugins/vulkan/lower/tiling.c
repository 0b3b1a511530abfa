/* Which kernel a layer gets, and how its work is shared out among invocations. Every figure here is a guess.
 *
 * The kernel and the tile are part of the pipeline. Where the rows vary, they may depend only on whether
 * there is one row, which is what the example shapes tell apart. Lanes, and the split of weights in blocks,
 * are pushed, and may follow any size. */
#include "plugins/vulkan/lower/builder.h"

typedef struct habits {
    size_t busy;           /* how many invocations keep the device so */
    size_t winograd_depth; /* the fewest channels, in and out, that get it; 0 if none do */
    bool splits, subgroups;
    bool shares; /* many small GPUs only emulate shared memory */
} habits;

static const habits habits_by_class[] = {
    [DEVICE_MOBILE] = {4096, 64, .splits = true, .subgroups = true},
    [DEVICE_INTEGRATED] = {8192, 64, .splits = true, .subgroups = true},
    [DEVICE_DISCRETE] = {32768, 32, .splits = true, .subgroups = true, .shares = true},
    [DEVICE_SOFTWARE] = {2 * (size_t)GROUP_SIZE},
};

enum {
    LEAST_WINOGRAD_ROWS = 128, /* with fewer, its larger weights cost more than it saves */
    LEAST_SHARED_ROWS = 32,
    LEAST_PART = 4, /* loads, for a split to pay */
    MAX_PART = 1024,
};

static const habits *habits_of(const gpu *g)
{
    return &habits_by_class[g->caps.device_class];
}

static bool uses_subgroups(const gpu *g)
{
    return g->caps.subgroup_arithmetic && !g->settings.avoids_subgroups &&
           (g->settings.subgroups || habits_of(g)->subgroups);
}

form folding_form(const gpu *g, kernel k, size_t lanes, bool lanes_vary)
{
    bool suits = lanes_vary || lanes * MAX_TEAMS >= GROUP_SIZE;
    return suits && uses_subgroups(g) && has_form(k, FORM_SUBGROUP) ? FORM_SUBGROUP : FORM_PLAIN;
}

size_t choose_tile_quads(const builder *b, size_t quads, bool is_depthwise)
{
    size_t wanted = b->gpu->settings.tile_quads ? (size_t)b->gpu->settings.tile_quads : 2;
    return is_depthwise || quads == 1 || quads == 3 ? 1 : wanted;
}

/* A share is halved only from `least` iterations up, and always above MAX_PART. */
static size_t choose_split(const gpu *g, size_t count, size_t length, size_t least)
{
    size_t lanes = 1;
    size_t busy = habits_of(g)->busy;
    while (lanes < GROUP_SIZE && length / lanes >= least &&
           (count * lanes < busy || length / lanes > MAX_PART))
        lanes *= 2;
    return lanes;
}

size_t choose_lanes(const builder *b, size_t count, size_t length)
{
    return choose_split(b->gpu, count, length, 16);
}

static bool has_any_rows(const layer *l)
{
    return (l->traits & LAYER_VARIES) && (l->rows != 1 || (l->traits & LAYER_WINDOW));
}

static size_t count_tiles(const layer *l, size_t tile_rows)
{
    return howmany(l->rows, tile_rows) * l->panels * (l->panel_quads / l->tile_quads);
}

/* A taller tile reuses each weight for more rows, but leaves fewer invocations. It is halved until there are
 * `busy` of them. */
static uint32_t choose_tile_rows(const gpu *g, const layer *l, uint32_t tallest, size_t busy)
{
    uint32_t tile_rows = g->settings.tile_rows ? (uint32_t)g->settings.tile_rows : tallest;
    busy = g->settings.tile_rows ? 0 : busy;
    while (!has_any_rows(l) && tile_rows > 1 && (tile_rows > l->rows || count_tiles(l, tile_rows) < busy))
        tile_rows /= 2;
    return tile_rows;
}

/* The other kernels loop a little more often than the plain one. */
static bool is_short(const layer *l)
{
    return (uint64_t)l->taps * (l->loads + 2) < MAX_ITERATIONS / 2;
}

static bool can_share(const layer *l)
{
    return (l->traits & LAYER_SHARES) && is_short(l);
}

static bool can_split(const layer *l)
{
    return !(l->traits & LAYER_DEPTHWISE) && is_short(l);
}

static bool wants_sharing(const gpu *g, const layer *l)
{
    if (g->settings.method)
        return g->settings.method == METHOD_SHARED && can_share(l);
    return habits_of(g)->shares && can_share(l) && l->panel_quads >= GROUP_SIDE &&
           (has_any_rows(l) || l->rows >= LEAST_SHARED_ROWS);
}

static bool wants_winograd(const gpu *g, const layer *l)
{
    size_t least = habits_of(g)->winograd_depth;
    if (!(l->traits & LAYER_WINOGRAD) || g->settings.method)
        return (l->traits & LAYER_WINOGRAD) && g->settings.method == METHOD_WINOGRAD;
    return least && !g->settings.holds_no_reserve &&
           4 * (size_t)MIN(l->loads, l->panels * l->panel_quads) >= least &&
           (has_any_rows(l) || l->rows >= LEAST_WINOGRAD_ROWS);
}

static tiling conv_tiling(const gpu *g, const layer *l)
{
    size_t busy = habits_of(g)->busy;
    method wanted = g->settings.method;
    tiling t = {.tile_quads = l->tile_quads, .split = 1, .winograd = wants_winograd(g, l)};
    t.shares = wants_sharing(g, l);
    if (t.shares) {
        t.tile_rows = MAX(choose_tile_rows(g, l, 8, busy / 4), 2);
        return t;
    }
    bool splits = !t.winograd && can_split(l) &&
                  (wanted ? wanted == METHOD_SPLIT : habits_of(g)->splits && !has_any_rows(l));
    t.tile_rows = choose_tile_rows(g, l, 4, splits ? busy / 4 : busy);
    if (splits && wanted)
        t.split = GROUP_SIZE / MAX_TEAMS;
    else if (splits)
        t.split = (uint32_t)choose_split(g, count_tiles(l, t.tile_rows), l->loads, 2 * (size_t)LEAST_PART);
    t.subgroups = folding_form(g, (kernel)l->kernel, t.split, false) == FORM_SUBGROUP;
    return t;
}

static tiling default_tiling(const gpu *g, const layer *l)
{
    if (l->kernel == KERNEL_MATMUL)
        return (tiling){4, 1, 1, .shares = wants_sharing(g, l)};
    if (l->kernel == KERNEL_BLOCK_MATMUL)
        return (tiling){choose_tile_rows(g, l, 4, 0), 1, .subgroups = uses_subgroups(g)};
    return conv_tiling(g, l);
}

layer key_of(layer l)
{
    l.rows = has_any_rows(&l) ? 0 : l.rows;
    return l;
}

tiling choose_tiling(builder *b, const layer *l)
{
    tiling t = default_tiling(b->gpu, l);
    if (b->probed)
        *b->probed = *l;
    if (b->program && b->status == TENON_OK)
        find_winner(b, l, &t);
    if (!t.split)
        t.split = (uint32_t)choose_split(b->gpu, count_tiles(l, t.tile_rows), l->loads, 2);
    return t;
}

typedef struct candidates {
    const gpu *gpu;
    const layer *layer;
    tiling *all;
    uint32_t count;
} candidates;

static void propose(candidates *c, tiling t)
{
    for (uint32_t i = 0; i < c->count; i++)
        if (memcmp(&c->all[i], &t, sizeof t) == 0)
            return;
    if (c->count < MAX_CANDIDATES)
        c->all[c->count++] = t;
}

static bool has_rows(const layer *l, uint32_t count)
{
    return has_any_rows(l) || l->rows >= count;
}

/* Each with and without subgroups, where they could serve. */
static void propose_splits(candidates *c, tiling t)
{
    const layer *l = c->layer;
    if (has_any_rows(l) || count_tiles(l, t.tile_rows) >= 4 * habits_of(c->gpu)->busy)
        return;
    for (t.split = 4; t.split <= MIN(l->loads, GROUP_SIZE); t.split *= 4) {
        if (l->loads / t.split > MAX_PART)
            continue;
        t.subgroups = false;
        propose(c, t);
        t.subgroups = c->gpu->caps.subgroup_arithmetic && has_form((kernel)l->kernel, FORM_SUBGROUP) &&
                      t.split * MAX_TEAMS >= GROUP_SIZE;
        propose(c, t);
    }
}

static void propose_for_conv(candidates *c)
{
    const layer *l = c->layer;
    bool takes_winograd = (l->traits & LAYER_WINOGRAD) && !c->gpu->settings.holds_no_reserve;
    for (uint32_t height = has_rows(l, 64) ? 2 : 1; height <= 8 && has_rows(l, height); height *= 2) {
        for (uint32_t quads = 1; quads <= 4 && height * quads <= 16 && l->panel_quads % quads == 0;
             quads *= 2)
            propose(c, (tiling){height, quads, .split = 1});
        bool shares = height > 1 && can_share(l) && has_rows(l, height * GROUP_SIDE / 2);
        propose(c, shares ? (tiling){height, l->tile_quads, 1, .shares = true} : c->all[0]);
        if (takes_winograd && height >= 4) {
            propose(c, (tiling){height, l->tile_quads, 1, .winograd = true});
            propose(c, (tiling){height, l->tile_quads, 1, .shares = shares, .winograd = true});
        }
    }
    if (can_split(l))
        propose_splits(c, (tiling){choose_tile_rows(c->gpu, l, 4, 0), l->tile_quads, .split = 1});
}

uint32_t list_candidates(const gpu *g, const layer *l, tiling all[MAX_CANDIDATES])
{
    candidates c = {g, l, all, 0};
    tiling t = default_tiling(g, l);
    propose(&c, t);
    if (g->settings.method || g->settings.tile_rows || g->settings.subgroups || g->settings.avoids_subgroups)
        return c.count;
    if (l->kernel == KERNEL_BLOCK_MATMUL) {
        propose_splits(&c, t);
        for (t.tile_rows = 1; t.tile_rows <= 8 && has_rows(l, t.tile_rows); t.tile_rows *= 2)
            propose(&c, t);
    } else if (l->kernel == KERNEL_MATMUL) {
        t.shares = !t.shares && can_share(l);
        propose(&c, l->traits & LAYER_VARIES ? all[0] : t);
    } else if (is_short(l)) {
        propose_for_conv(&c);
    }
    return c.count;
}
