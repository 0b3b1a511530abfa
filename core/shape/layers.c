/* The shapes and multiply-adds of operators with windows, weights or matrices. */
#include "core/shape/rule.h"

enum { ANY = TENON_UNKNOWN };

static tenon_status convolution_channels(rule *r, int32_t *channels)
{
    const tenon_shape *weights = shape_of(r, 1);
    int32_t input = r->x->dims[3];
    int64_t groups = tenon_attr_int(r->node, TENON_ATTR_GROUPS);
    if (r->node->op == TENON_OP_DEPTHWISE_CONV) {
        DEMAND_SHAPE(r, 1, 1, ANY, ANY, ANY);
        *channels = weights->dims[3];
        DEMAND(r, input < 0 || *channels < 0 || (input > 0 && *channels % input == 0),
               "%d output channels are no multiple of %d input channels", *channels, input);
    } else {
        DEMAND_SHAPE(r, 1, ANY, ANY, ANY, ANY);
        *channels = weights->dims[0];
        DEMAND(r, dims_agree(input, weights->dims[3] * groups) && (*channels < 0 || *channels % groups == 0),
               "weights from %d to %d channels in %lld groups do not fit %d input channels", weights->dims[3],
               *channels, (long long)groups, input);
    }
    for (int32_t i = 0; i < 4; i++)
        DEMAND(r, weights->dims[i] != 0, "the weights are empty");
    DEMAND_SHAPE(r, 2, *channels);
    DEMAND_SHAPE(r, 3, 2);
    return TENON_OK;
}

/* An empty axis gives an empty result. So does a pool that lacks exactly one stride. If it lacks less,
 * the result differs between runtimes, so that is refused. */
static int32_t window_count(const tenon_node *node, uint32_t axis)
{
    tenon_window_axis along = tenon_window_axis_of(node, axis);
    if (along.output >= 0 || node->op == TENON_OP_TRANSPOSE_CONV)
        return along.output;
    int64_t reach = (int64_t)(along.kernel - 1) * along.dilation + 1;
    int64_t missing = reach - along.input - along.before - along.after;
    bool is_pool = !tenon_input(node, 1);
    return missing > 0 && (along.input == 0 || (is_pool && missing == along.stride)) ? 0 : along.output;
}

static tenon_status window(rule *r)
{
    DEMAND_SHAPE(r, 0, ANY, ANY, ANY, ANY);
    const tenon_shape *weights = shape_of(r, 1);
    tenon_shape *y = &r->y[0];
    *y = *r->x;
    if (weights)
        TENON_TRY(convolution_channels(r, &y->dims[3]));
    for (uint32_t axis = 0; axis < 2; axis++) {
        bool known =
            rule_knows(r, 3, 3) && r->x->dims[1 + axis] >= 0 && (!weights || weights->dims[1 + axis] >= 0);
        y->dims[1 + axis] = known ? window_count(r->node, axis) : TENON_UNKNOWN;
        DEMAND(r, !known || y->dims[1 + axis] >= 0, "the window does not fit the input's %s",
               axis ? "width" : "height");
    }
    return TENON_OK;
}

static tenon_status fully_connected(rule *r)
{
    DEMAND(r, r->x->rank >= 1, "the input is a scalar");
    DEMAND_SHAPE(r, 1, ANY, r->x->dims[r->x->rank - 1]);
    DEMAND_SHAPE(r, 2, shape_of(r, 1)->dims[0]);
    r->y[0] = *r->x;
    r->y[0].dims[r->x->rank - 1] = shape_of(r, 1)->dims[0];
    return TENON_OK;
}

/* `back` is 2 for the rows and 1 for the columns. */
static int32_t matrix_dim(const tenon_shape *shape, int32_t back, bool transposed)
{
    return shape->dims[shape->rank - (transposed ? 3 - back : back)];
}

/* Broadcasts the leading axes of the first `count` inputs into the result. */
static tenon_status batch_of_matrices(rule *r, uint32_t count)
{
    r->y[0].rank = 0;
    for (uint32_t i = 0; i < count; i++) {
        DEMAND(r, shape_of(r, i)->rank >= 2, "input %u is not a matrix", i);
        TENON_TRY(rule_broadcast(r, &r->y[0], shape_of(r, i), shape_of(r, i)->rank - 2));
    }
    return TENON_OK;
}

static tenon_status demand_within(rule *r, uint32_t input, const tenon_shape *whole)
{
    const tenon_shape *part = shape_of(r, input);
    for (int32_t back = 1; part && back <= part->rank; back++) {
        int32_t size = part->dims[part->rank - back];
        DEMAND(r, back <= whole->rank && (size == 1 || dims_agree(size, whole->dims[whole->rank - back])),
               "input %u does not broadcast to what it applies to", input);
    }
    return TENON_OK;
}

static tenon_status matmul(rule *r)
{
    const tenon_shape *b = shape_of(r, 1);
    bool transpose_a = tenon_attr_int(r->node, TENON_ATTR_TRANSPOSE_A);
    bool transpose_b = tenon_attr_int(r->node, TENON_ATTR_TRANSPOSE_B);
    TENON_TRY(batch_of_matrices(r, 2));
    DEMAND(r, dims_agree(matrix_dim(r->x, 1, transpose_a), matrix_dim(b, 2, transpose_b)),
           "%d columns meet %d rows", matrix_dim(r->x, 1, transpose_a), matrix_dim(b, 2, transpose_b));
    TENON_TRY(demand_within(r, 2, r->x));
    TENON_TRY(demand_within(r, 3, b));
    TENON_TRY(rule_append_dim(r, &r->y[0], matrix_dim(r->x, 2, transpose_a)));
    return rule_append_dim(r, &r->y[0], matrix_dim(b, 1, transpose_b));
}

static tenon_status attention(rule *r)
{
    const tenon_shape *k = shape_of(r, 1);
    const tenon_shape *v = shape_of(r, 2);
    TENON_TRY(batch_of_matrices(r, 3));
    DEMAND(r,
           dims_agree(matrix_dim(r->x, 1, false), matrix_dim(k, 1, false)) &&
               dims_agree(matrix_dim(k, 2, false), matrix_dim(v, 2, false)),
           "queries, keys and values do not fit each other");
    TENON_TRY(rule_append_dim(r, &r->y[0], matrix_dim(r->x, 2, false)));
    tenon_shape scores = r->y[0];
    TENON_TRY(rule_append_dim(r, &scores, matrix_dim(k, 2, false)));
    TENON_TRY(demand_within(r, 3, &scores));
    return rule_append_dim(r, &r->y[0], matrix_dim(v, 1, false));
}

static tenon_status in_blocks(rule *r)
{
    bool gathers = r->node->op == TENON_OP_BLOCK_GATHER;
    DEMAND(r, gathers || r->x->rank >= 1, "the input is a scalar");
    r->y[0] = *r->x;
    int64_t width = gathers ? tenon_attr_int(r->node, TENON_ATTR_WIDTH) : r->x->dims[--r->y[0].rank];
    int32_t bits = tenon_attr_int(r->node, TENON_ATTR_BITS);
    int32_t block = tenon_attr_int(r->node, TENON_ATTR_BLOCK);
    DEMAND_SHAPE(r, 1, ANY, ANY);
    const int32_t *packed = r->node->inputs[1]->shape.dims;
    DEMAND(r, 8 % bits == 0 && (packed[1] < 0 || packed[1] * 8LL >= width * bits),
           "%d bytes do not hold a row of %d-bit weights", packed[1], bits);
    for (uint32_t i = 2; i < 4; i++)
        DEMAND_SHAPE(r, i, packed[0], width < 0 ? ANY : (width + block - 1) / block);
    DEMAND_SHAPE(r, 4, packed[0]);
    return rule_append_dim(r, &r->y[0], gathers ? width : packed[0]);
}

static tenon_status demand_cache(rule *r, uint32_t input, int32_t batch, int32_t time, int32_t heads,
                                 int32_t size)
{
    int32_t axis = tenon_attr_int(r->node, TENON_ATTR_TIME_AXIS);
    int64_t dims[] = {batch, axis == 2 ? heads : batch, heads, size};
    dims[axis] = time;
    return rule_demand_shape(r, input, 4, dims);
}

static tenon_status cache_update(rule *r)
{
    DEMAND_SHAPE(r, 1, ANY, ANY, ANY, ANY);
    const int32_t *rows = r->node->inputs[1]->shape.dims;
    TENON_TRY(demand_cache(r, 0, rows[0], ANY, rows[2], rows[3]));
    TENON_TRY(demand_within(r, 2, &(tenon_shape){1, {rows[0]}}));
    TENON_TRY(demand_within(r, 3, &(tenon_shape){1, {1}}));
    int32_t axis = tenon_attr_int(r->node, TENON_ATTR_TIME_AXIS);
    int64_t past = r->x->dims[axis], time = past;
    if (shape_of(r, 3)) {
        bool is_known = rule_knows(r, 3, 3);
        time = is_known ? tenon_constant_int(r->node->inputs[3], 0) : ANY;
        time = is_known && time < past ? past : time;
    } else if (!shape_of(r, 2)) {
        time = rows[1] < 0 ? ANY : past + rows[1];
    }
    DEMAND_ROOM(r, time <= INT32_MAX);
    r->y[0] = *r->x;
    r->y[0].dims[axis] = past < 0 ? ANY : (int32_t)time;
    r->y[0].dims[3] = known_dim(r->x->dims[3], rows[3]);
    return TENON_OK;
}

/* What a dimension that may be stretched to `size` has to be. */
static int32_t one_or(int32_t own, int32_t size)
{
    return own == 1 ? 1 : size;
}

static tenon_status grouped_attention(rule *r)
{
    DEMAND_SHAPE(r, 0, ANY, ANY, ANY, ANY);
    DEMAND_SHAPE(r, 1, ANY, ANY, ANY, ANY);
    DEMAND_SHAPE(r, 2, ANY, ANY, ANY, ANY);
    const int32_t *q = r->x->dims, *keys = r->node->inputs[1]->shape.dims,
                  *values = r->node->inputs[2]->shape.dims;
    int32_t axis = tenon_attr_int(r->node, TENON_ATTR_TIME_AXIS), heads = keys[axis == 2 ? 1 : 2];
    TENON_TRY(demand_cache(r, 1, one_or(keys[axis == 0], q[0]), one_or(keys[axis], values[axis]), ANY, q[3]));
    TENON_TRY(demand_cache(r, 2, one_or(values[axis == 0], q[0]), ANY, heads, ANY));
    DEMAND(r, q[2] <= 0 || heads < 0 || (heads && q[2] % heads == 0), "%d heads cannot share %d", q[2],
           heads);
    TENON_TRY(demand_within(r, 3, &(tenon_shape){4, {q[0], q[2], q[1], values[axis]}}));
    r->y[0] = *r->x;
    r->y[0].dims[3] = values[3];
    return demand_within(r, 4, &(tenon_shape){1, {q[0]}});
}

static tenon_status rotary(rule *r)
{
    DEMAND_SHAPE(r, 0, ANY, ANY, ANY, ANY);
    const tenon_shape *cosines = &r->node->inputs[1]->shape;
    int32_t pairs = cosines->rank ? cosines->dims[cosines->rank - 1] : 1;
    DEMAND(r, r->x->dims[3] < 0 || pairs <= r->x->dims[3] / 2, "a head has fewer than %d pairs", pairs);
    r->y[0] = *r->x;
    const tenon_shape angles = {3, {r->x->dims[0], r->x->dims[1], pairs}};
    TENON_TRY(demand_within(r, 1, &angles));
    return demand_within(r, 2, &angles);
}

static tenon_status recurrent(rule *r)
{
    enum { X, WEIGHTS, RECURRENT, BIAS, STATE, LENGTHS, CELL, PEEPHOLE, NORM, PROJECTION, PROJECTION_BIAS };
    int32_t gates = r->node->op == TENON_OP_LSTM ? 4 : r->node->op == TENON_OP_GRU ? 3 : 1;
    DEMAND_SHAPE(r, X, ANY, ANY, ANY);
    DEMAND_SHAPE(r, WEIGHTS, ANY, r->x->dims[2]);
    int32_t batch = r->x->dims[1];
    int32_t rows = shape_of(r, WEIGHTS)->dims[0];
    DEMAND(r, rows < 0 || (rows > 0 && rows % gates == 0), "%d rows of weights do not make %d gates", rows,
           gates);
    int32_t hidden = rows < 0 ? ANY : rows / gates;
    DEMAND_SHAPE(r, PROJECTION, ANY, hidden);
    int32_t width = shape_of(r, PROJECTION) ? shape_of(r, PROJECTION)->dims[0] : hidden;
    DEMAND_SHAPE(r, RECURRENT, rows, width);
    DEMAND_SHAPE(r, BIAS, rows);
    DEMAND_SHAPE(r, STATE, batch, width);
    DEMAND_SHAPE(r, LENGTHS, batch);
    if (r->node->op == TENON_OP_GRU)
        DEMAND_SHAPE(r, CELL, rows); /* its recurrent bias stands here */
    else
        DEMAND_SHAPE(r, CELL, batch, hidden);
    DEMAND_SHAPE(r, PEEPHOLE, 3 * (int64_t)hidden);
    DEMAND_SHAPE(r, NORM, rows);
    DEMAND_SHAPE(r, PROJECTION_BIAS, width);
    r->y[0] = (tenon_shape){3, {r->x->dims[0], batch, width}};
    r->y[1] = (tenon_shape){2, {batch, width}};
    r->y[2] = (tenon_shape){2, {batch, hidden}};
    return TENON_OK;
}

static tenon_status grid_sample(rule *r)
{
    DEMAND_SHAPE(r, 0, ANY, ANY, ANY, ANY);
    DEMAND_SHAPE(r, 1, r->x->dims[0], ANY, ANY, 2);
    r->y[0] = *shape_of(r, 1);
    r->y[0].dims[3] = r->x->dims[3];
    DEMAND(r, (r->x->dims[1] != 0 && r->x->dims[2] != 0) || may_be_empty(&r->y[0]), "the image is empty");
    return TENON_OK;
}

static tenon_status detect_boxes(rule *r)
{
    DEMAND_SHAPE(r, 0, 1, ANY, ANY);
    DEMAND_SHAPE(r, 1, 1, r->x->dims[1], ANY);
    DEMAND_SHAPE(r, 2, r->x->dims[1], 4);
    int32_t scores = shape_of(r, 1)->dims[2];
    DEMAND(r, r->x->dims[2] < 0 || r->x->dims[2] >= 4, "a box needs four codes");
    DEMAND(r, scores < 0 || scores >= tenon_attr_int(r->node, TENON_ATTR_CLASSES),
           "there are fewer scores than classes");
    r->y[1] = r->y[3] = (tenon_shape){1, {1}};
    TENON_TRY(rule_append_dim(r, &r->y[1],
                              (int64_t)tenon_attr_int_at(r->node, TENON_ATTR_LIMITS, 0) *
                                  tenon_attr_int_at(r->node, TENON_ATTR_LIMITS, 1)));
    r->y[0] = r->y[2] = r->y[1];
    return rule_append_dim(r, &r->y[0], 4);
}

tenon_status rule_layer_shapes(rule *r)
{
    switch (r->node->op) {
    case TENON_OP_FULLY_CONNECTED: return fully_connected(r);
    case TENON_OP_MATMUL:
    case TENON_OP_MATMUL_INTEGER: return matmul(r);
    case TENON_OP_ATTENTION:
    case TENON_OP_SAFE_ATTENTION: return attention(r);
    case TENON_OP_BLOCK_MATMUL:
    case TENON_OP_BLOCK_GATHER: return in_blocks(r);
    case TENON_OP_CACHE_UPDATE: return cache_update(r);
    case TENON_OP_GROUPED_ATTENTION: return grouped_attention(r);
    case TENON_OP_ROTARY: return rotary(r);
    case TENON_OP_GRID_SAMPLE: return grid_sample(r);
    case TENON_OP_DETECT_BOXES: return detect_boxes(r);
    default: break;
    }
    switch (tenon_op_family(r->node->op)) {
    case TENON_FAMILY_WINDOW: return window(r);
    case TENON_FAMILY_RECURRENT: return recurrent(r);
    default: return FAIL(r->call, TENON_ERROR_UNSUPPORTED, r->node, "the operator has no shape rule");
    }
}

uint64_t count_macs(const tenon_node *node)
{
    if (node->op == TENON_OP_CUSTOM || !tenon_input(node, 1))
        return 0;
    const tenon_shape *x = &node->inputs[0]->shape;
    const tenon_shape *w = &node->inputs[1]->shape;
    const tenon_shape *y = &node->outputs[0]->shape;
    uint64_t results = tenon_shape_elements(y);
    switch (node->op) {
    case TENON_OP_CONV:
    case TENON_OP_FULLY_CONNECTED: return results * tenon_shape_product(w, 1, w->rank);
    case TENON_OP_DEPTHWISE_CONV: return results * tenon_shape_product(w, 1, 3);
    case TENON_OP_TRANSPOSE_CONV: return (uint64_t)tenon_shape_product(x, 0, 3) * tenon_shape_elements(w);
    case TENON_OP_MATMUL:
    case TENON_OP_MATMUL_INTEGER:
        return results * (uint64_t)matrix_dim(x, 1, tenon_attr_int(node, TENON_ATTR_TRANSPOSE_A));
    case TENON_OP_ATTENTION:
    case TENON_OP_SAFE_ATTENTION:
        return (uint64_t)tenon_shape_product(y, 0, y->rank - 1) * (uint64_t)matrix_dim(w, 2, false) *
               ((uint64_t)matrix_dim(x, 1, false) + (uint64_t)matrix_dim(y, 1, false));
    case TENON_OP_BLOCK_MATMUL: return results * (uint64_t)x->dims[x->rank - 1];
    case TENON_OP_GROUPED_ATTENTION:
        return (results + tenon_shape_elements(x)) *
               (uint64_t)node->inputs[2]->shape.dims[tenon_attr_int(node, TENON_ATTR_TIME_AXIS)];
    case TENON_OP_LSTM:
    case TENON_OP_GRU:
    case TENON_OP_RNN:
        return tenon_shape_product(x, 0, 2) *
               ((uint64_t)tenon_shape_elements(w) + tenon_elements(node->inputs[2]));
    default: return 0;
    }
}
