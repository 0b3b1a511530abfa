/* Folds a scale and a shift for each channel into the weights and bias of the node before. The results are
 * always new constants, so any number of nodes may share the old ones. */
#include "optimise.h"

/* y = x * scales[c] + shifts[c] */
typedef struct affine {
    size_t channels;
    float *scales;
    float *shifts;
    bool rescales;
} affine;

static bool is_along_last_axis(const tenon_tensor *constant, int32_t rank, size_t channels)
{
    const tenon_shape *shape = &constant->shape;
    size_t count = tenon_elements(constant);
    return shape->rank <= rank &&
           (count == 1 || (count == channels && (size_t)shape->dims[shape->rank - 1] == channels));
}

static float channel_value(const tenon_tensor *constant, size_t channel)
{
    return tenon_constant_real(constant, tenon_elements(constant) == 1 ? 0 : channel);
}

static bool read_norm(const tenon_node *node, affine *map)
{
    int32_t rank = node->inputs[0]->shape.rank;
    const tenon_tensor *vectors[4];
    for (uint32_t i = 0; i < 4; i++) {
        vectors[i] = constant_behind(node->inputs[1 + i]);
        if (!vectors[i] || tenon_elements(vectors[i]) != map->channels)
            return false;
    }
    double epsilon = tenon_attr_float(node, TENON_ATTR_EPSILON);
    for (size_t c = 0; c < map->channels; c++) {
        double scale = channel_value(vectors[0], c) / sqrt(channel_value(vectors[3], c) + epsilon);
        map->scales[c] = (float)scale;
        map->shifts[c] = (float)(channel_value(vectors[1], c) - channel_value(vectors[2], c) * scale);
    }
    return tenon_axis(node, rank) == rank - 1;
}

/* `side` is the input that x comes in at. */
static bool read_arithmetic(const tenon_node *node, uint32_t side, affine *map)
{
    const tenon_tensor *constant = constant_behind(node->inputs[1 - side]);
    if (!constant || !is_along_last_axis(constant, node->inputs[side]->shape.rank, map->channels))
        return false;
    for (size_t c = 0; c < map->channels; c++) {
        float value = channel_value(constant, c);
        float sign = side ? -1 : 1;
        switch (node->op) {
        case TENON_OP_ADD: map->scales[c] = 1, map->shifts[c] = value; break;
        case TENON_OP_SUB: map->scales[c] = sign, map->shifts[c] = -sign * value; break;
        case TENON_OP_MUL: map->scales[c] = value, map->shifts[c] = 0; break;
        default: map->scales[c] = 1 / value, map->shifts[c] = 0;
        }
    }
    return node->op != TENON_OP_DIV || (side == 0 && !tenon_attr_int(node, TENON_ATTR_FLOOR));
}

static bool read_affine(const tenon_node *node, uint32_t side, affine *map)
{
    if (!(node->op == TENON_OP_BATCH_NORM ? read_norm(node, map) : read_arithmetic(node, side, map)))
        return false;
    for (size_t c = 0; c < map->channels; c++) {
        if (!isfinite(map->scales[c]) || !isfinite(map->shifts[c]))
            return false;
        map->rescales |= map->scales[c] != 1;
    }
    return true;
}

static void scale_run(float *restrict to, const float *restrict from, size_t count, float scale)
{
    enum { LANES = 8 }; /* a fixed count, which compilers turn into vector code */
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
        for (size_t lane = 0; lane < LANES; lane++)
            to[i + lane] = from[i + lane] * scale;
    for (; i < count; i++)
        to[i] = from[i] * scale;
}

static const tenon_tensor *scale_floats(editor *ed, const tenon_tensor *weights, int32_t axis,
                                        const affine *map)
{
    void *data = NULL;
    const tenon_tensor *scaled = checked(
        ed, tenon_create_constant(ed->call, weights->name, TENON_TYPE_FLOAT32, weights->shape, NULL, &data));
    if (!scaled)
        return NULL;
    float *to = data;
    size_t count = tenon_elements(weights);
    size_t run = tenon_shape_product(&weights->shape, axis + 1, weights->shape.rank);
    bool direct = is_float32(weights) && (uintptr_t)weights->data % _Alignof(float) == 0;
    for (size_t at = 0; at < count;) {
        for (size_t c = 0; c < map->channels; c++, at += run) {
            if (direct)
                scale_run(to + at, (const float *)weights->data + at, run, map->scales[c]);
            for (size_t i = at; !direct && i < at + run; i++)
                to[i] = tenon_load_float(weights->data, weights->type, i) * map->scales[c];
        }
    }
    return scaled;
}

/* Quantised weights keep their stored values and get new scales. NULL if a scale would not be positive. */
static const tenon_tensor *scale_quantised(editor *ed, const tenon_tensor *weights, int32_t axis,
                                           const affine *map)
{
    const tenon_quant *old = &weights->quant;
    float *scales = ed->call->host->alloc_temporary(ed->call, map->channels, sizeof *scales);
    int32_t *zeros = ed->call->host->alloc_temporary(ed->call, map->channels, sizeof *zeros);
    ed->failed |= !scales || !zeros;
    if (!scales || !zeros || (old->count > 1 && old->axis != axis))
        return NULL;
    for (size_t c = 0; c < map->channels; c++) {
        scales[c] = old->scales[old->count > 1 ? c : 0] * map->scales[c];
        zeros[c] = old->zero_points[old->count > 1 ? c : 0];
        if (!isnormal(scales[c]) || scales[c] < 0)
            return NULL;
    }
    tenon_quant quant = {(uint32_t)map->channels, axis, scales, zeros};
    return checked(ed, tenon_copy_constant(ed->call, weights->name, weights->type, weights->shape, &quant,
                                           weights->data));
}

static const tenon_tensor *scale_weights(editor *ed, const tenon_node *node, const affine *map)
{
    const tenon_tensor *weights = constant_behind(node->inputs[1]);
    int32_t axis = weights_channel_axis(node->op);
    if (!weights)
        return NULL;
    if (!weights->quant.count)
        return scale_floats(ed, weights, axis, map);
    const tenon_tensor *scaled = scale_quantised(ed, weights, axis, map);
    if (!scaled || weights == node->inputs[1])
        return scaled;
    tenon_cursor at = tenon_cursor_before(ed->call, node);
    return checked(ed, tenon_emit(&at, TENON_OP_DEQUANTIZE, TENON_INPUTS(scaled), TENON_PLAIN));
}

static bool fold_affine(editor *ed, feed from, const tenon_node *node, affine *map)
{
    const tenon_node *target = from.producer;
    const tenon_tensor *weights = map->rescales ? scale_weights(ed, target, map) : target->inputs[1];
    if (!weights)
        return false;
    const tenon_tensor *bias = constant_behind(tenon_input(target, 2));
    for (size_t c = 0; bias && c < map->channels; c++)
        map->shifts[c] += channel_value(bias, c) * map->scales[c];

    draft d;
    draft_copy(&d, target);
    draft_input(&d, 1, weights);
    draft_input(&d, 2,
                tenon_copy_constant(ed->call, NULL, TENON_TYPE_FLOAT32, TENON_SHAPE((int32_t)map->channels),
                                    NULL, map->shifts));
    draft_clamp(&d, tenon_attr_float(node, TENON_ATTR_MIN), tenon_attr_float(node, TENON_ATTR_MAX));
    absorb_user(ed, from, node, &d);
    return true;
}

/* The channels of a node that can take a norm on x, or 0. */
static size_t foldable_channels(const tenon_node *target, const tenon_tensor *x)
{
    if (!target || !has_weights(target->op) || is_clamped(target) || !is_float32(target->inputs[0]) ||
        !is_float32(x))
        return 0;
    const tenon_shape *weights = &target->inputs[1]->shape;
    const tenon_tensor *bias = tenon_input(target, 2);
    if ((bias && !constant_behind(bias)) || !tenon_shape_is_known(weights) || x->shape.rank < 1)
        return 0;
    int32_t channels = weights->dims[weights_channel_axis(target->op)];
    return x->shape.dims[x->shape.rank - 1] == channels ? (size_t)channels : 0;
}

static bool fold_from_side(editor *ed, const tenon_node *node, uint32_t side)
{
    feed from = feed_of(node->inputs[side]);
    affine map = {.channels = foldable_channels(from.producer, node->inputs[side])};
    if (!map.channels)
        return false;
    map.scales = ed->call->host->alloc_temporary(ed->call, map.channels, 2 * sizeof(float));
    if (!map.scales) {
        ed->failed = true;
        return false;
    }
    map.shifts = map.scales + map.channels;
    bool folded = read_affine(node, side, &map) && fold_affine(ed, from, node, &map);
    ed->call->host->free(ed->call, map.scales);
    return folded;
}

static bool fold_node(editor *ed, const tenon_node *node)
{
    switch (node->op) {
    case TENON_OP_BATCH_NORM: return fold_from_side(ed, node, 0);
    case TENON_OP_ADD:
    case TENON_OP_SUB:
    case TENON_OP_MUL:
    case TENON_OP_DIV: return fold_from_side(ed, node, 0) || fold_from_side(ed, node, 1);
    default: return false;
    }
}

void fold_batch_norms(editor *ed)
{
    uint32_t norms = 0;
    uint32_t others = 0;
    for (const tenon_node *node = ed->graph->first; node && !ed->failed; node = tenon_next_node(node))
        *(node->op == TENON_OP_BATCH_NORM ? &norms : &others) += fold_node(ed, node);
    note_count(ed, "norms folded", norms);
    note_count(ed, "multiplies and adds folded", others);
}
