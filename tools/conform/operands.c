/* Operands, and the attributes that must agree with them, for each operator. */
#include "tools/conform/generator.h"

/* Chooses the axis, and spells it from either end. */
static int32_t choose_axis(maker *m, int32_t rank)
{
    int32_t axis = between(m, 0, rank - 1);
    SET_INTS(m, AXIS, one_in(m, 2) ? axis : axis - rank);
    return axis;
}

/* Chooses one or more, and returns how many. */
static int32_t choose_axes(maker *m, int32_t rank, int32_t axes[TENON_MAX_RANK])
{
    int32_t count = 0, sure = between(m, 0, rank - 1), spelled[TENON_MAX_RANK];
    for (int32_t axis = 0; axis < rank; axis++) {
        if (axis == sure || one_in(m, 2)) {
            spelled[count] = one_in(m, 4) ? axis - rank : axis;
            axes[count++] = axis;
        }
    }
    set_attr(m, TENON_ATTR_AXES, spelled, count);
    return count;
}

static tenon_shape put_any(maker *m, int32_t least_rank, int32_t most_rank)
{
    tenon_shape shape = any_shape(m, least_rank, most_rank);
    put_numbers(m, INPUT, shape, USUAL);
    return shape;
}

static void put_perhaps(maker *m, origin from, tenon_shape shape, range values)
{
    if (one_in(m, 2))
        put_numbers(m, from, shape, values);
    else
        put(m, NULL);
}

static tenon_shape put_image(maker *m, int32_t channels)
{
    int32_t batch = between(m, 1, 2), height = between(m, 5, 12), width = between(m, 5, 20);
    tenon_shape shape = TENON_SHAPE(batch, height, width, channels);
    put_numbers(m, INPUT, shape, USUAL);
    return shape;
}

static bool pads_by_itself(const maker *m)
{
    for (uint32_t i = 0; i < m->node.attr_count; i++)
        if (m->node.attrs[i].key == TENON_ATTR_PADDING)
            return m->node.values[i].ints[0] != TENON_PADDING_EXPLICIT;
    return false;
}

static void window(maker *m)
{
    tenon_op op = m->node.op;
    int32_t height = one_in(m, 2) ? 3 : between(m, 1, 3), width = one_in(m, 3) ? between(m, 1, 5) : height;
    int32_t groups = op != TENON_OP_DEPTHWISE_CONV && one_in(m, 5) ? between(m, 2, 3) : 1;
    int32_t inner = (any_length(m) + 1) / 2, outer = (any_length(m) + 1) / 2, pads[4];
    for (int i = 0; i < 4; i++)
        pads[i] = between(m, 0, (i % 2 ? width : height) - 1);
    if (!pads_by_itself(m))
        set_attr(m, TENON_ATTR_PADS, pads, 4);
    put_image(m, inner * groups);
    if (op == TENON_OP_MAX_POOL || op == TENON_OP_AVERAGE_POOL) {
        SET_INTS(m, KERNEL, height, width);
    } else if (op == TENON_OP_DEPTHWISE_CONV) {
        put_weights(m, TENON_SHAPE(1, height, width, inner * (1 + one_in(m, 4))), 3, true);
    } else {
        SET_INTS(m, GROUPS, groups);
        put_weights(m, TENON_SHAPE(outer * groups, height, width, inner), 0, true);
    }
    if (op == TENON_OP_TRANSPOSE_CONV && !pads_by_itself(m) && one_in(m, 3))
        SET_INTS(m, OUTPUT_PADS, 1, 0);
}

static void fully_connected(maker *m)
{
    tenon_shape x = any_shape(m, 1, 3);
    int32_t depth = x.dims[x.rank - 1] = any_length(m), units = any_length(m);
    put_numbers(m, INPUT, x, USUAL);
    put_weights(m, TENON_SHAPE(units, depth), 0, true);
}

static tenon_shape matrices(tenon_shape batch, int32_t rows, int32_t columns, bool transposed)
{
    batch.dims[batch.rank++] = transposed ? columns : rows;
    batch.dims[batch.rank++] = transposed ? rows : columns;
    return batch;
}

static void products(maker *m)
{
    tenon_shape batch = {between(m, 0, 2), {0}};
    batch.dims[0] = between(m, 1, 3);
    batch.dims[1] = between(m, 1, 3);
    int32_t rows = between(m, 1, 20), depth = any_length(m), columns = any_length(m);
    range small = {-0.5F, 0.5F};
    if (m->node.op == TENON_OP_MATMUL) {
        bool turns_a = one_in(m, 3), turns_b = one_in(m, 2);
        SET_INTS(m, TRANSPOSE_A, turns_a);
        SET_INTS(m, TRANSPOSE_B, turns_b);
        put_numbers(m, INPUT, matrices(batch, rows, depth, turns_a), USUAL);
        put_numbers(m, EITHER, matrices(part_of(m, batch), depth, columns, turns_b), small);
    } else if (m->node.op == TENON_OP_MATMUL_INTEGER) {
        range bytes = {m->type == TENON_TYPE_UINT8 ? 0 : -32, m->type == TENON_TYPE_UINT8 ? 64 : 32};
        put_typed(m, INPUT, m->type, NULL, matrices(batch, rows, depth, false), bytes);
        put_typed(m, EITHER, m->type, NULL, matrices(part_of(m, batch), depth, columns, false), bytes);
        for (int32_t zeros = between(m, 0, 2); zeros--;)
            put_typed(m, EITHER, m->type, NULL, TENON_SCALAR_SHAPE, bytes);
    } else {
        put_numbers(m, INPUT, matrices(batch, rows, depth, false), small);
        put_numbers(m, INPUT, matrices(batch, columns, depth, false), USUAL);
        put_numbers(m, INPUT, matrices(batch, columns, between(m, 1, 20), false), USUAL);
        put_perhaps(m, EITHER, part_of(m, matrices(batch, rows, columns, false)), (range){-4, 0});
    }
}

static void elementwise(maker *m)
{
    tenon_op op = m->node.op;
    tenon_family family = tenon_op_family(op);
    bool is_positive =
        op == TENON_OP_SQRT || op == TENON_OP_RSQRT || op == TENON_OP_LOG || op == TENON_OP_POW;
    bool divides = op == TENON_OP_DIV || op == TENON_OP_MOD || op == TENON_OP_POW || op == TENON_OP_ATAN2;
    tenon_shape whole = any_shape(m, 0, 5);
    if (op == TENON_OP_SELECT)
        put_typed(m, INPUT, TENON_TYPE_BOOL, NULL, one_in(m, 2) ? whole : part_of(m, whole), USUAL);
    bool has_two = op == TENON_OP_SELECT || family == TENON_FAMILY_BINARY || family == TENON_FAMILY_COMPARE;
    put_numbers(m, INPUT, has_two && one_in(m, 5) ? part_of(m, whole) : whole,
                is_positive ? POSITIVE : USUAL);
    if (has_two)
        put_numbers(m, EITHER, one_in(m, 2) ? whole : part_of(m, whole), divides ? POSITIVE : USUAL);
}

static void convert(maker *m)
{
    tenon_type other = specimen_types[between(m, 0, SPECIMEN_TYPES - 1)];
    tenon_shape shape = any_shape(m, 0, 4);
    if (m->node.op == TENON_OP_CAST) {
        /* Every type holds these values. */
        put_typed(m, INPUT, m->type, NULL, shape, (range){m->type == TENON_TYPE_BOOL ? -30 : 0, 30});
        m->node.results[0] = tenon_new_tensor(m->at.call, NULL, other, NULL);
    } else if (m->node.op == TENON_OP_QUANTIZE) {
        put_numbers(m, INPUT, shape, USUAL);
        m->node.results[0] =
            new_result(m, is_quantised_type(other) ? other : TENON_TYPE_INT8, (range){-1.5F, 1.5F});
    } else {
        put_numbers(m, INPUT, shape, USUAL);
    }
}

static void over_axes(maker *m)
{
    int32_t axes[TENON_MAX_RANK];
    tenon_shape x = any_shape(m, 1, 4);
    range factors = m->type == TENON_TYPE_INT32 ? (range){-0.3F, 0.3F} : (range){0.9F, 1.1F};
    put_numbers(m, INPUT, x, m->node.op == TENON_OP_REDUCE_PRODUCT ? factors : USUAL);
    if (m->node.op == TENON_OP_LAYER_NORM && one_in(m, 2))
        SET_INTS(m, AXES, -1);
    else if (!one_in(m, 6))
        choose_axes(m, x.rank, axes);
    if (m->node.op == TENON_OP_LAYER_NORM) {
        SET_FLOATS(m, EPSILON, 1e-3F);
        put_perhaps(m, CONSTANT, TENON_SHAPE(x.dims[x.rank - 1]), POSITIVE);
        put_perhaps(m, CONSTANT, TENON_SHAPE(x.dims[x.rank - 1]), USUAL);
    }
}

static void along_axis(maker *m)
{
    tenon_shape x = put_any(m, 1, 4);
    int32_t length = x.dims[one_in(m, 2) ? x.rank - 1 : choose_axis(m, x.rank)];
    if (m->node.op == TENON_OP_TOP_K)
        put_list(m, &(int32_t){between(m, 1, length)}, 1);
    if (m->node.op == TENON_OP_LRN || m->node.op == TENON_OP_BATCH_NORM)
        SET_FLOATS(m, EPSILON, m->node.op == TENON_OP_LRN ? 1 : 1e-3F);
    for (int i = 0; m->node.op == TENON_OP_BATCH_NORM && i < 4; i++)
        put_numbers(m, CONSTANT, TENON_SHAPE(length), i == 3 ? POSITIVE : USUAL);
}

static void resample(maker *m)
{
    tenon_shape x = put_image(m, between(m, 1, 20));
    int32_t height = between(m, 1, 2 * x.dims[1]), width = between(m, 1, 2 * x.dims[2]);
    if (m->node.op == TENON_OP_GRID_SAMPLE) {
        tenon_shape grid = TENON_SHAPE(x.dims[0], height, width, 2);
        put_typed(m, EITHER, TENON_TYPE_FLOAT32, NULL, grid, (range){-1.2F, 1.2F});
        SET_INTS(m, ORIGIN, one_in(m, 2) ? TENON_ORIGIN_HALF_PIXEL : TENON_ORIGIN_ALIGN_CORNERS);
        SET_INTS(m, BORDER, between(m, TENON_BORDER_CONSTANT, TENON_BORDER_REFLECT));
        return;
    }
    SET_INTS(m, AXES, 1, 2);
    if (one_in(m, 3)) {
        put(m, NULL);
        put_typed(m, CONSTANT, TENON_TYPE_FLOAT32, NULL, TENON_SHAPE(2), (range){0.5F, 2.5F});
    } else {
        put_list(m, (int32_t[]){height, width}, 2);
    }
}

static void relabel(maker *m)
{
    tenon_shape x = any_shape(m, 1, 4), y = x;
    int32_t axes[TENON_MAX_RANK], count = 0;
    if (m->node.op != TENON_OP_RESHAPE)
        count = choose_axes(m, x.rank + (m->node.op == TENON_OP_UNSQUEEZE), axes);
    for (int32_t i = 0; m->node.op == TENON_OP_SQUEEZE && i < count; i++)
        x.dims[axes[i]] = 1;
    if (m->node.op == TENON_OP_UNSQUEEZE)
        set_attr(m, TENON_ATTR_AXES, axes, count);
    put_numbers(m, INPUT, x, USUAL);
    if (m->node.op == TENON_OP_RESHAPE) {
        y.rank = between(m, 1, x.rank);
        y.dims[between(m, 0, y.rank - 1)] = -1;
        put_list(m, y.dims, y.rank);
    }
}

static void transpose(maker *m)
{
    tenon_shape x = put_any(m, 1, 5);
    int32_t order[TENON_MAX_RANK] = {0};
    for (int32_t i = 0; i < x.rank; i++) {
        int32_t other = between(m, 0, i);
        order[i] = order[other];
        order[other] = i;
    }
    if (!one_in(m, 6))
        set_attr(m, TENON_ATTR_PERMUTATION, order, x.rank);
}

static void slice_or_pad(maker *m)
{
    tenon_shape x = put_any(m, 1, 4);
    int32_t axes[TENON_MAX_RANK], first[TENON_MAX_RANK], second[TENON_MAX_RANK], steps[TENON_MAX_RANK];
    int32_t count = choose_axes(m, x.rank, axes);
    bool slices = m->node.op == TENON_OP_SLICE, has_steps = slices && one_in(m, 2);
    for (int32_t i = 0; i < count; i++) {
        int32_t length = x.dims[axes[i]], low = between(m, 0, length / 2),
                high = between(m, low + 1, length + 1);
        steps[i] = has_steps ? between(m, 1, 3) * (one_in(m, 3) ? -1 : 1) : 1;
        first[i] = !slices ? between(m, length > 2 ? -1 : 0, 3) : steps[i] > 0 ? low : high;
        second[i] = !slices ? between(m, length > 2 ? -1 : 0, 3) : steps[i] > 0 ? high : low - length - 1;
    }
    put_list(m, first, count);
    put_list(m, second, count);
    if (has_steps)
        put_list(m, steps, count);
    if (!slices && one_in(m, 3))
        put_typed(m, EITHER, m->type, NULL, TENON_SCALAR_SHAPE, POSITIVE);
}

static void repeat(maker *m)
{
    tenon_shape whole = any_shape(m, 1, 4), repeats = whole;
    for (int32_t i = 0; m->node.op == TENON_OP_TILE && i < whole.rank; i++)
        repeats.dims[i] = between(m, 1, 3);
    put_numbers(m, INPUT, m->node.op == TENON_OP_TILE ? whole : part_of(m, whole), USUAL);
    put_list(m, repeats.dims, repeats.rank);
}

static void concat(maker *m)
{
    tenon_shape shape = any_shape(m, 1, 4);
    int32_t axis = choose_axis(m, shape.rank);
    const tenon_tensor *first = put_numbers(m, INPUT, shape, USUAL);
    bool is_alike = !one_in(m, 3);
    for (int32_t more = between(m, 0, 3); first && more--;) {
        shape.dims[axis] = between(m, 1, 9);
        if (is_alike && first->quant.count)
            put_typed(m, EITHER, m->type, &first->quant, shape, USUAL);
        else
            put_numbers(m, EITHER, shape, USUAL);
    }
}

/* Element i indexes an axis of limits[i % count]. A scatter's never meet, since no order is promised: they
 * are consecutive, moving on once for each `period` elements. Now and then one is out of range, which fails
 * the run. */
static void put_indices(maker *m, tenon_shape shape, const int32_t *limits, size_t count, size_t period)
{
    void *data;
    tenon_type type = one_in(m, 2) ? TENON_TYPE_INT32 : TENON_TYPE_INT64;
    bool strays = one_in(m, 10) && !m->draft->wanted.folded;
    put_blank(m, strays ? INPUT : EITHER, type, NULL, shape, &data);
    int32_t start = between(m, 0, 99);
    for (size_t i = 0; i < tenon_shape_elements(&shape); i++) {
        int32_t limit = limits[i % count] ? limits[i % count] : 1;
        int32_t index = period ? (start + (int32_t)(i / period)) % limit : between(m, 0, limit - 1);
        store_element(data, type, i,
                      strays && i == 0 ? limit + 1000000
                      : one_in(m, 5)   ? index - limit
                                       : index);
    }
}

static void put_updates(maker *m, tenon_shape shape)
{
    const tenon_tensor *x = m->node.operands[0];
    put_typed(m, EITHER, m->type, x && x->quant.count ? &x->quant : NULL, shape, USUAL);
}

static void index_along_axis(maker *m)
{
    tenon_shape x = put_any(m, 1, 3), indices = x;
    int32_t axis = choose_axis(m, x.rank);
    bool scatters = m->node.op == TENON_OP_SCATTER_ELEMENTS;
    indices.dims[axis] = between(m, 1, x.dims[axis]);
    if (m->node.op == TENON_OP_GATHER) {
        int32_t shared = one_in(m, 3) ? between(m, 0, axis) : 0;
        SET_INTS(m, BATCH_DIMS, shared);
        indices.rank = shared + between(m, 0, 2);
        for (int32_t i = shared; i < indices.rank; i++)
            indices.dims[i] = between(m, 1, 5);
    }
    put_indices(m, indices, &x.dims[axis], 1, scatters ? tenon_shape_product(&x, axis + 1, x.rank) : 0);
    if (scatters)
        put_updates(m, indices);
}

static void index_slices(maker *m)
{
    tenon_shape x = put_any(m, 1, 4);
    int32_t depth = between(m, 1, x.rank), count = between(m, 1, x.dims[0]);
    bool scatters = m->node.op == TENON_OP_SCATTER_ND;
    put_indices(m, TENON_SHAPE(count, depth), x.dims, (size_t)depth, scatters ? (size_t)depth : 0);
    tenon_shape updates = TENON_SHAPE(count);
    for (int32_t i = depth; i < x.rank; i++)
        updates.dims[updates.rank++] = x.dims[i];
    if (scatters)
        put_updates(m, updates);
}

static void sequence(maker *m)
{
    const range parts[] = {{-2, -1}, {1, 8}, {0.25F, 1}};
    for (int i = 0; i < 3; i++)
        put_typed(m, CONSTANT, m->type, NULL, TENON_SCALAR_SHAPE, parts[i]);
}

/* TensorFlow Lite's integer form: 8-bit values and a 16-bit cell. */
static void integer_lstm(maker *m, tenon_shape x, int32_t hidden)
{
    const float weight_scale = 0.5F / 127, state_scale = 1.0F / 128, cell_scale = 1.0F / 2048;
    const int32_t zero = 0;
    const range small = {-0.5F, 0.5F};
    tenon_quant weights = {1, 0, &weight_scale, &zero};
    m->node.attr_count = 0;
    SET_FLOATS(m, INNER_SCALES, 1.0F / 4096, 1.0F / 4096, 1.0F / 4096, 1.0F / 4096, state_scale);
    put_typed(m, CONSTANT, m->type, &weights, TENON_SHAPE(4 * hidden, x.dims[2]), small);
    put_typed(m, CONSTANT, m->type, &weights, TENON_SHAPE(4 * hidden, hidden), small);
    put(m, NULL);
    tenon_quant state = {1, 0, &state_scale, &zero}, cell = {1, 0, &cell_scale, &zero};
    put_typed(m, INPUT, m->type, &state, TENON_SHAPE(x.dims[1], hidden), small);
    put(m, NULL);
    put_typed(m, INPUT, TENON_TYPE_INT16, &cell, TENON_SHAPE(x.dims[1], hidden), USUAL);
    m->node.results[0] = tenon_new_tensor(m->at.call, NULL, m->type, &state);
}

static void recurrent(maker *m)
{
    tenon_op op = m->node.op;
    int32_t steps = between(m, 1, 4), batch = between(m, 1, 3), width = between(m, 1, 20);
    int32_t hidden = between(m, 1, 20), rows = hidden * (op == TENON_OP_LSTM  ? 4
                                                         : op == TENON_OP_GRU ? 3
                                                                              : 1);
    bool projects = op == TENON_OP_LSTM && one_in(m, 4);
    int32_t state = projects ? between(m, 1, 12) : hidden;
    const range small = {-0.4F, 0.4F};
    put_numbers(m, INPUT, TENON_SHAPE(steps, batch, width), USUAL);
    if (op == TENON_OP_LSTM && m->type == TENON_TYPE_INT8 && !one_in(m, 3)) {
        integer_lstm(m, TENON_SHAPE(steps, batch, width), hidden);
        return;
    }
    if (one_in(m, 2))
        m->node.attr_count = 0;
    put_numbers(m, CONSTANT, TENON_SHAPE(rows, width), small);
    put_numbers(m, CONSTANT, TENON_SHAPE(rows, state), small);
    put_perhaps(m, CONSTANT, TENON_SHAPE(rows), small);
    put_perhaps(m, INPUT, TENON_SHAPE(batch, state), (range){-1, 1});
    if (one_in(m, 4))
        put_typed(m, INPUT, TENON_TYPE_INT32, NULL, TENON_SHAPE(batch), (range){0, (float)steps / 4});
    else
        put(m, NULL);
    if (op != TENON_OP_RNN)
        put_perhaps(m, op == TENON_OP_GRU ? CONSTANT : INPUT,
                    op == TENON_OP_GRU ? TENON_SHAPE(rows) : TENON_SHAPE(batch, hidden), USUAL);
    if (projects) {
        put_perhaps(m, CONSTANT, TENON_SHAPE(3 * hidden), small);
        put(m, NULL);
        put_numbers(m, CONSTANT, TENON_SHAPE(state, hidden), small);
        put_perhaps(m, CONSTANT, TENON_SHAPE(state), small);
    }
}

static void detect_boxes(maker *m)
{
    int32_t anchors = between(m, 4, 30), classes = between(m, 1, 4);
    put_numbers(m, INPUT, TENON_SHAPE(1, anchors, 4), USUAL);
    put_numbers(m, INPUT, TENON_SHAPE(1, anchors, classes + one_in(m, 2)), (range){0, 1});
    put_numbers(m, CONSTANT, TENON_SHAPE(anchors, 4), (range){0.2F, 0.8F});
    SET_INTS(m, CLASSES, classes);
    SET_INTS(m, LIMITS, between(m, 1, 10), 1, 5);
    SET_FLOATS(m, THRESHOLDS, 0.3F, 0.5F);
    SET_FLOATS(m, BOX_SCALES, 10, 10, 5, 5);
}

void follow_recipe(maker *m)
{
    typedef void recipe(maker *);
    static recipe *const by_operator[TENON_OP_COUNT] = {
        [TENON_OP_FULLY_CONNECTED] = fully_connected,
        [TENON_OP_MATMUL] = products,
        [TENON_OP_MATMUL_INTEGER] = products,
        [TENON_OP_ATTENTION] = products,
        [TENON_OP_SAFE_ATTENTION] = products,
        [TENON_OP_ARG_MAX] = along_axis,
        [TENON_OP_TOP_K] = along_axis,
        [TENON_OP_BATCH_NORM] = along_axis,
        [TENON_OP_LAYER_NORM] = over_axes,
        [TENON_OP_RESIZE] = resample,
        [TENON_OP_GRID_SAMPLE] = resample,
        [TENON_OP_RESHAPE] = relabel,
        [TENON_OP_SQUEEZE] = relabel,
        [TENON_OP_UNSQUEEZE] = relabel,
        [TENON_OP_TRANSPOSE] = transpose,
        [TENON_OP_SLICE] = slice_or_pad,
        [TENON_OP_PAD] = slice_or_pad,
        [TENON_OP_TILE] = repeat,
        [TENON_OP_EXPAND] = repeat,
        [TENON_OP_GATHER] = index_along_axis,
        [TENON_OP_GATHER_ELEMENTS] = index_along_axis,
        [TENON_OP_SCATTER_ELEMENTS] = index_along_axis,
        [TENON_OP_GATHER_ND] = index_slices,
        [TENON_OP_SCATTER_ND] = index_slices,
        [TENON_OP_CONCAT] = concat,
        [TENON_OP_RANGE] = sequence,
        [TENON_OP_DETECT_BOXES] = detect_boxes,
    };
    static recipe *const by_family[TENON_FAMILY_RECURRENT + 1] = {
        [TENON_FAMILY_WINDOW] = window,       [TENON_FAMILY_CONVERT] = convert,
        [TENON_FAMILY_REDUCE] = over_axes,    [TENON_FAMILY_AXIS] = along_axis,
        [TENON_FAMILY_RECURRENT] = recurrent,
    };
    recipe *chosen =
        by_operator[m->node.op] ? by_operator[m->node.op] : by_family[tenon_op_family(m->node.op)];
    (chosen ? chosen : elementwise)(m);
}
