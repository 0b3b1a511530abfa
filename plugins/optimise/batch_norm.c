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

static bool is_along_last_axis(tensor constant, int32_t rank, size_t channels)
{
    const tenon_shape *shape = &constant->shape;
    size_t count = tenon_elements(constant);
    return shape->rank <= rank &&
           (count == 1 || (count == channels && (size_t)shape->dims[shape->rank - 1] == channels));
}

static float channel_value(tensor constant, size_t channel)
{
    return tenon_constant_real(constant, tenon_elements(constant) == 1 ? 0 : channel);
}

static bool read_norm(const tenon_node *node, affine *map)
{
    int32_t rank = node->inputs[0]->shape.rank;
    tensor vectors[4];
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

/* An ADD, SUB, MUL or DIV of x, which is input number `side`, and a constant. */
static bool read_arithmetic(const tenon_node *node, uint32_t side, affine *map)
{
    tensor constant = constant_behind(node->inputs[1 - side]);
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

static tensor scale_floats(builder *gb, tensor weights, int32_t axis, const affine *map)
{
    void *data = NULL;
    tensor scaled = new_constant(gb, weights->name, TENON_TYPE_FLOAT32, weights->shape, NULL, &data);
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
static tensor scale_quantised(builder *gb, tensor weights, int32_t axis, const affine *map)
{
    const tenon_quant *old = &weights->quant;
    float *scales = temporary(gb, map->channels, sizeof *scales);
    int32_t *zeros = temporary(gb, map->channels, sizeof *zeros);
    if (old->count > 1 && old->axis != axis)
        return NULL;
    for (size_t c = 0; c < map->channels; c++) {
        scales[c] = scale_at(weights, c) * map->scales[c];
        zeros[c] = zero_at(weights, c);
        if (!isnormal(scales[c]) || scales[c] < 0)
            return NULL;
    }
    tenon_quant quant = {(uint32_t)map->channels, axis, scales, zeros};
    return copy_constant(gb, weights->name, weights->type, weights->shape, &quant, weights->data);
}

static tensor scale_weights(builder *gb, const tenon_node *node, const affine *map)
{
    tensor weights = constant_behind(node->inputs[1]);
    int32_t axis = weights_channel_axis(node->op);
    if (!weights)
        return NULL;
    if (!weights->quant.count)
        return scale_floats(gb, weights, axis, map);
    tensor scaled = scale_quantised(gb, weights, axis, map);
    if (!scaled || weights == node->inputs[1])
        return scaled;
    insert_before(gb, node);
    return unary(gb, TENON_OP_DEQUANTIZE, scaled);
}

static bool fold_affine(builder *gb, fusion_source from, const tenon_node *node, affine *map)
{
    const tenon_node *target = from.producer;
    tensor weights = map->rescales ? scale_weights(gb, target, map) : target->inputs[1];
    if (!weights)
        return false;
    tensor bias = constant_behind(tenon_input(target, 2));
    for (size_t c = 0; bias && c < map->channels; c++)
        map->shifts[c] += channel_value(bias, c) * map->scales[c];

    tensor shifts =
        copy_constant(gb, NULL, TENON_TYPE_FLOAT32, TENON_SHAPE((int32_t)map->channels), NULL, map->shifts);
    node_def fused = with_input(gb, with_input(gb, def_of(target), 1, weights), 2, shifts);
    absorb_user(gb, from, node,
                with_clamp(gb, fused, tenon_attr_float(node, TENON_ATTR_MIN),
                           tenon_attr_float(node, TENON_ATTR_MAX)));
    return true;
}

/* How many channels the node has, if a scale and shift of its result x can be folded into it; else 0. */
static size_t foldable_channels(const tenon_node *target, tensor x)
{
    if (!target || !has_weights(target->op) || is_clamped(target) || !is_float32(target->inputs[0]) ||
        !is_float32(x))
        return 0;
    const tenon_shape *weights = &target->inputs[1]->shape;
    tensor bias = tenon_input(target, 2);
    if ((bias && !constant_behind(bias)) || !tenon_shape_is_known(weights) || x->shape.rank < 1)
        return 0;
    int32_t channels = weights->dims[weights_channel_axis(target->op)];
    return x->shape.dims[x->shape.rank - 1] == channels ? (size_t)channels : 0;
}

static bool fold_from_side(builder *gb, const tenon_node *node, uint32_t side)
{
    fusion_source from = fusion_source_of(node->inputs[side]);
    affine map = {.channels = foldable_channels(from.producer, node->inputs[side])};
    if (!map.channels)
        return false;
    map.scales = temporary(gb, map.channels, 2 * sizeof(float));
    map.shifts = map.scales + map.channels;
    bool folded = read_affine(node, side, &map) && fold_affine(gb, from, node, &map);
    free_temporary(gb, map.scales);
    return folded;
}

static bool fold_node(builder *gb, const tenon_node *node)
{
    switch (node->op) {
    case TENON_OP_BATCH_NORM: return fold_from_side(gb, node, 0);
    case TENON_OP_ADD:
    case TENON_OP_SUB:
    case TENON_OP_MUL:
    case TENON_OP_DIV: return fold_from_side(gb, node, 0) || fold_from_side(gb, node, 1);
    default: return false;
    }
}

void fold_batch_norms(builder *gb)
{
    uint32_t norms = 0;
    uint32_t others = 0;
    for (const tenon_node *node = gb->graph->first; node; node = tenon_next_node(node))
        if (node->op == TENON_OP_BATCH_NORM)
            norms += fold_node(gb, node);
        else
            others += fold_node(gb, node);
    note_count(gb, "norms folded", norms);
    note_count(gb, "multiplies and adds folded", others);
}
