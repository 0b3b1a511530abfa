/* Resizing. The host works out every position, since a GPU's division could pick the wrong neighbour. */
#include "plugins/vulkan/lower/builder.h"

typedef struct resampler {
    tenon_resize_axis axis;
    tenon_filter filter;
    tenon_origin origin;
    tenon_rounding rounding;
    float cubic_a;
    bool exclude_outside;
} resampler;

/* As shaders/resize.comp reads them. */
typedef struct taps {
    int32_t positions[4];
    float weights[4];
} taps;

static int32_t tap_count(const resampler *r)
{
    return r->filter == TENON_FILTER_NEAREST ? 1 : r->filter == TENON_FILTER_LINEAR ? 2 : 4;
}

static float weight_at(const resampler *r, float distance)
{
    float a = r->cubic_a;
    if (r->filter != TENON_FILTER_CUBIC)
        return 1 - distance;
    if (distance <= 1)
        return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
    return ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a;
}

static taps taps_of(const resampler *r, int32_t index)
{
    float last = (float)(r->axis.input - 1);
    float position = tenon_resize_position(&r->axis, r->origin, index);
    if (r->filter == TENON_FILTER_NEAREST)
        position = tenon_round(position, r->rounding);
    if (r->filter != TENON_FILTER_CUBIC)
        position = fminf(fmaxf(position, 0), last);
    float first = floorf(position) - (r->filter == TENON_FILTER_CUBIC ? 1.0F : 0.0F);
    taps t = {0};
    float sum = 0;
    for (int32_t i = 0; i < tap_count(r); i++) {
        float at = first + (float)i;
        t.positions[i] = MIN((int32_t)fminf(fmaxf(at, 0), last), r->axis.input - 1);
        t.weights[i] = r->exclude_outside && (at < 0 || at > last) ? 0 : weight_at(r, fabsf(position - at));
        sum += t.weights[i];
    }
    for (int32_t i = 0; r->exclude_outside && i < tap_count(r); i++)
        t.weights[i] /= sum;
    return t;
}

static void fill_taps(const void *source, size_t first, size_t count, void *destination)
{
    for (size_t i = 0; i < count; i++)
        ((taps *)destination)[i] = taps_of(source, (int32_t)(first + i));
}

static bool changes_nothing(const resampler *r)
{
    int32_t centre = r->filter == TENON_FILTER_CUBIC;
    bool same = r->axis.input == r->axis.output;
    for (int32_t i = 0; same && i < r->axis.output; i++) {
        taps t = taps_of(r, i);
        same = t.positions[centre] == i && t.weights[centre] == 1;
    }
    return same;
}

/* `in` is P_IN_H or P_IN_W. The next two parameters are the output's size and the number of taps. */
static void set_axis(builder *b, launch *l, int slot, enum parameter in, const resampler *r)
{
    rows data = {(size_t)r->axis.output, sizeof(taps), fill_taps, r};
    set_operand(l, slot, table_operand(b, &data, STORED_INT32));
    set_size(l, in, r->axis.input, b->varies);
    set_size(l, in + 1, r->axis.output, b->varies);
    l->s.p[in + 2] = tap_count(r);
}

/* Resizes up to two axes; an absent one is -1. */
static void emit_pass(builder *b, operand x, operand y, const resampler *all, int32_t height_axis,
                      int32_t width_axis)
{
    const resampler unit = {.axis = {1, 1, 1, true}};
    launch l = new_launch(KERNEL_RESIZE);
    set_operand(&l, SLOT_A, x);
    set_operand(&l, SLOT_Y, y);
    set_axis(b, &l, SLOT_B, P_IN_H, height_axis < 0 ? &unit : &all[height_axis]);
    set_axis(b, &l, SLOT_C, P_IN_W, width_axis < 0 ? &unit : &all[width_axis]);
    size_t inner = tenon_shape_product(&y.shape, width_axis + 1, y.shape.rank);
    size_t count = tenon_shape_product(&y.shape, 0, width_axis + 1) * howmany(inner, 4);
    set_size(&l, P_MIDDLE, (int64_t)tenon_shape_product(&y.shape, height_axis + 1, width_axis), b->varies);
    set_size(&l, P_INNER, (int64_t)inner, b->varies);
    set_size(&l, P_COUNT, (int64_t)count, b->varies);
    emit(b, &l, count, 0);
}

void lower_resize(builder *b)
{
    const tenon_node *node = b->node;
    operand x = real_operand(b, node->inputs[0]);
    operand y = real_operand(b, node->outputs[0]);
    if (!node->inputs[0]->bytes)
        decline(b, "a tensor is empty");
    if (b->status != TENON_OK)
        return;
    tenon_resize_axis axes[TENON_MAX_RANK] = {0};
    tenon_resize_of(node, axes);
    resampler all[TENON_MAX_RANK];
    int32_t changed[TENON_MAX_RANK];
    int32_t count = 0;
    for (int32_t i = 0; i < x.shape.rank; i++) {
        all[i] = (resampler){axes[i],
                             tenon_attr_int(node, TENON_ATTR_FILTER),
                             tenon_attr_int(node, TENON_ATTR_ORIGIN),
                             tenon_attr_int(node, TENON_ATTR_ROUNDING),
                             tenon_attr_float(node, TENON_ATTR_CUBIC_A),
                             tenon_attr_int(node, TENON_ATTR_EXCLUDE_OUTSIDE)};
        /* An example's sizes say nothing of this, so it resizes the axes of an image's plane. */
        bool changes = b->varies && b->purpose != RESHAPING
                           ? x.shape.rank < 3 || (i > 0 && i < x.shape.rank - 1)
                           : !changes_nothing(&all[i]);
        if (tenon_axes_mask(node, x.shape.rank) >> i & 1 && changes)
            changed[count++] = i;
    }
    /* The filters are separable. */
    for (; count > 2; count -= 2) {
        tenon_shape shape = x.shape;
        for (int32_t i = count - 2; i < count; i++)
            shape.dims[changed[i]] = y.shape.dims[changed[i]];
        operand partial = temporary_operand(b, shape, 0);
        emit_pass(b, x, partial, all, changed[count - 2], changed[count - 1]);
        x = partial;
    }
    emit_pass(b, x, y, all, count > 1 ? changed[0] : -1, count ? changed[count - 1] : -1);
}
