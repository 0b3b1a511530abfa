/* Strided walks over tensors, as the kernels' parameters. Sizes have been checked, so strides fit 32 bits. */
#include "plugins/vulkan/lower/builder.h"

walk walk_over(const tenon_shape *shape)
{
    walk w = {.rank = shape->rank};
    memcpy(w.sizes, shape->dims, sizeof w.sizes);
    return w;
}

void walk_operand(walk *w, int slot, const tenon_shape *shape)
{
    size_t strides[TENON_MAX_RANK];
    w->has_operand[slot] = true;
    tenon_broadcast_strides(shape, w->rank, strides);
    for (int32_t i = 0; i < w->rank; i++)
        w->strides[slot][i] = (int32_t)strides[i];
}

void simplify_walk(builder *b, walk *w)
{
    int32_t kept = 0;
    for (int32_t i = 0; i < w->rank && b->status == TENON_OK; i++) {
        if (w->sizes[i] == 1)
            continue;
        bool joins = kept > 0;
        for (int slot = 0; slot < SLOT_Y && joins; slot++)
            joins = w->strides[slot][kept - 1] == (int64_t)w->strides[slot][i] * w->sizes[i];
        kept += !joins;
        w->sizes[kept - 1] = joins ? w->sizes[kept - 1] * w->sizes[i] : w->sizes[i];
        for (int slot = 0; slot < SLOT_Y; slot++)
            w->strides[slot][kept - 1] = w->strides[slot][i];
    }
    int32_t rank = b->varies ? w->rank : kept;
    if (rank > MAX_AXES)
        decline(b, "it walks %d axes, past the limit of %d", rank, MAX_AXES);
    for (int32_t i = rank - 1, from = kept - 1; i >= 0; i--, from--) {
        w->sizes[i] = from >= 0 ? w->sizes[from] : 1;
        for (int slot = 0; slot < SLOT_Y; slot++)
            w->strides[slot][i] = from >= 0 ? w->strides[slot][from] : 0;
    }
    w->rank = MIN(rank, MAX_AXES);
}

void set_axes(const builder *b, launch *l, enum parameter first, const int32_t *values, int32_t rank)
{
    for (int32_t i = 0; i < rank; i++)
        set_size(l, first + MAX_AXES - rank + i, values[i], b->varies);
}

static int32_t access_pattern(const walk *w, const int32_t *strides, int32_t start)
{
    bool dense = start == 0;
    bool single = true;
    bool aligned = start % 4 == 0;
    int64_t dense_stride = 1;
    for (int32_t i = w->rank - 1; i >= 0; dense_stride *= w->sizes[i--]) {
        dense &= strides[i] == dense_stride || w->sizes[i] == 1;
        single &= strides[i] == 0;
        aligned &= strides[i] % 4 == 0 || i == w->rank - 1;
    }
    if (single)
        return WALK_SAME;
    if (dense)
        return WALK_DENSE;
    if (w->sizes[w->rank - 1] % 4)
        return WALK_EACH;
    int32_t inner = strides[w->rank - 1];
    return inner == 0 ? WALK_SAME : inner == 1 && aligned ? WALK_QUAD : WALK_EACH;
}

void set_walk(builder *b, launch *l, walk w)
{
    simplify_walk(b, &w);
    set_axes(b, l, P_SIZE, w.sizes, w.rank);
    for (int slot = 0; slot < SLOT_Y; slot++) {
        if (!w.has_operand[slot])
            continue;
        int32_t start = slot == SLOT_A ? l->s.p[P_A_START] : 0;
        set_axes(b, l, P_A_STRIDE + slot * MAX_AXES, w.strides[slot], w.rank);
        set_size(l, P_A_WALK + slot, access_pattern(&w, w.strides[slot], start), b->varies);
    }
}
