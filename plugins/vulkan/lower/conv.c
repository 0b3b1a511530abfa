/* Convolutions, and products with a constant matrix: the tiling, and the packing of weights into panels. The
 * layout is described in shaders/conv.comp and shaders/conv_integer.comp. */
#include "plugins/vulkan/lower/builder.h"

enum { MAX_LANES = GROUP_SIDE /* so that a workgroup of conv_shared.comp spans a panel */ };

typedef struct product {
    const tenon_node *node;
    const tenon_tensor *x, *weights, *bias, *y;
    int32_t operation; /* a CONV_ code */
    tenon_window window;
    size_t rows, groups, taps;
    size_t depth;   /* input channels that one output reads under a tap */
    size_t columns; /* of one group */
    /* Weight k of output channel n, counted over taps and depth, is at n * column_stride + k * depth_stride.
     */
    size_t column_stride, depth_stride;
    int32_t column_axis;
    bool is_winograd; /* the product between the transforms, with a group for each point */

    int32_t stored; /* of the panels */
    size_t tile_quads, lanes, panels, panel_rows;
} product;

static tenon_window row_window(size_t count)
{
    return (tenon_window){.y = {1, 1, 1, 1, 1, 0, 0}, .x = {(int32_t)count, (int32_t)count, 1, 1, 1, 0, 0}};
}

static void describe_matrix(product *p)
{
    const tenon_shape *w = &p->weights->shape;
    bool by_row = p->node->op == TENON_OP_FULLY_CONNECTED || tenon_attr_int(p->node, TENON_ATTR_TRANSPOSE_B);
    p->column_axis = w->rank - 1 - by_row;
    p->columns = (size_t)w->dims[p->column_axis];
    p->depth = (size_t)w->dims[w->rank - 2 + by_row];
    p->column_stride = by_row ? p->depth : 1;
    p->depth_stride = by_row ? 1 : p->columns;
    p->window = row_window(p->rows);
}

static void describe_window(product *p)
{
    const tenon_shape *w = &p->weights->shape;
    p->window = tenon_window_of(p->node);
    p->taps = (size_t)w->dims[1] * (size_t)w->dims[2];
    p->groups = (size_t)tenon_attr_int(p->node, TENON_ATTR_GROUPS);
    p->depth = (size_t)w->dims[3];
    p->column_stride = p->taps * p->depth;
    p->depth_stride = 1;
    if (p->node->op == TENON_OP_DEPTHWISE_CONV) {
        p->column_axis = 3;
        p->column_stride = 1;
        p->depth_stride = p->depth;
    }
    if (p->node->op == TENON_OP_TRANSPOSE_CONV) {
        p->operation = CONV_TRANSPOSED;
    } else if (p->node->op == TENON_OP_DEPTHWISE_CONV || (p->depth == 1 && p->groups > 1)) {
        p->operation = CONV_DEPTHWISE;
        p->groups = p->depth = 1;
    }
    p->columns = (size_t)w->dims[p->column_axis] / p->groups;
}

static product describe(const tenon_node *node)
{
    product p = {.node = node,
                 .x = node->inputs[0],
                 .weights = node->inputs[1],
                 .bias = tenon_input(node, 2),
                 .y = node->outputs[0],
                 .operation = CONV_PLAIN,
                 .groups = 1,
                 .taps = 1};
    p.rows = tenon_shape_product(&p.y->shape, 0, p.y->shape.rank - 1);
    if (tenon_op_family(node->op) == TENON_FAMILY_WINDOW)
        describe_window(&p);
    else
        describe_matrix(&p);
    return p;
}

/* The layout does not depend on the input's shape, so that all of a model's shapes share the panels. */
static void lay_out(const builder *b, product *p)
{
    size_t quads = howmany(p->columns, 4);
    p->tile_quads = choose_tile_quads(b, quads, p->operation == CONV_DEPTHWISE);
    size_t tiles = howmany(quads, p->tile_quads);
    p->panels = howmany(tiles, MAX_LANES);
    p->lanes = howmany(tiles, p->panels);
    p->panel_rows = p->stored == STORED_INT32 ? CONV_INTEGER_HEADER + p->taps * howmany(p->depth, 4)
                                              : 1 + p->taps * p->depth;
}

static size_t panel_width(const product *p)
{
    return p->lanes * p->tile_quads * 4;
}

/* One row of one panel. */
typedef struct panel_row {
    size_t index;
    size_t channel; /* of its first column */
    size_t count;   /* of its columns that exist; the rest hold zeros */
} panel_row;

static panel_row locate_row(const product *p, size_t row)
{
    size_t panel = row / p->panel_rows;
    size_t column = panel % p->panels * panel_width(p);
    return (panel_row){row % p->panel_rows, panel / p->panels * p->columns + column,
                       column < p->columns ? MIN(panel_width(p), p->columns - column) : 0};
}

static float real_entry(const product *p, size_t row, size_t channel)
{
    if (p->is_winograd && row)
        return winograd_weight(p->weights, channel / p->columns, channel % p->columns, row - 1);
    if (p->is_winograd)
        return p->bias && winograd_has_bias(channel / p->columns)
                   ? tenon_constant_real(p->bias, channel % p->columns)
                   : 0;
    if (row)
        return tenon_constant_real(p->weights, channel * p->column_stride + (row - 1) * p->depth_stride);
    return p->bias ? tenon_constant_real(p->bias, channel) : 0;
}

static void fill_real_row(const product *p, panel_row row, void *destination)
{
    for (size_t i = 0, n = row.channel; i < panel_width(p); i++, n++) {
        float real = i < row.count ? real_entry(p, row.index, n) : 0;
        if (p->stored == STORED_FLOAT32)
            ((float *)destination)[i] = real;
        else
            ((uint16_t *)destination)[i] = tenon_float_to_half(real);
    }
}

/* Subtracting this brings a stored value into the range of an int8. */
static int32_t sign_offset(const tenon_tensor *t)
{
    return t->type == TENON_TYPE_UINT8 ? 128 : 0;
}

static int32_t signed_zero(const tenon_tensor *t, size_t channel)
{
    return zero_at(t, channel) - sign_offset(t);
}

static int32_t signed_weight(const product *p, size_t channel, size_t k)
{
    return (int32_t)tenon_constant_int(p->weights, channel * p->column_stride + k * p->depth_stride) -
           sign_offset(p->weights);
}

static struct tenon_multiplier multiplier_of(const product *p, size_t channel)
{
    return layer_multiplier(p->node->op, p->x, p->weights, p->y, channel);
}

/* The bias, with the input's zero point folded in. The depthwise kernel subtracts that zero point itself. */
static uint32_t integer_bias(const product *p, size_t channel)
{
    int64_t bias = p->bias ? tenon_constant_int(p->bias, channel) : 0;
    int64_t sum = 0;
    for (size_t k = 0; p->operation != CONV_DEPTHWISE && k < p->taps * p->depth; k++)
        sum += signed_weight(p, channel, k) - signed_zero(p->weights, channel);
    return (uint32_t)(bias - sum * signed_zero(p->x, 0));
}

static uint32_t integer_word(const product *p, size_t row, size_t channel)
{
    switch (row) {
    case 0: return integer_bias(p, channel);
    case 1: return (uint32_t)multiplier_of(p, channel).mantissa;
    case 2: return (uint32_t)multiplier_of(p, channel).shift;
    case 3: return (uint32_t)signed_zero(p->weights, channel);
    default: row -= CONV_INTEGER_HEADER;
    }
    if (p->operation == CONV_DEPTHWISE)
        return (uint32_t)(signed_weight(p, channel, row) - signed_zero(p->weights, channel));
    size_t words = howmany(p->depth, 4);
    size_t first = row % words * 4;
    uint32_t word = 0;
    for (size_t i = 0; i < 4 && first + i < p->depth; i++)
        word |= (uint32_t)(uint8_t)signed_weight(p, channel, row / words * p->depth + first + i) << 8 * i;
    return word;
}

static void fill_panels(const void *source, size_t first, size_t count, void *destination)
{
    const product *p = source;
    for (size_t r = 0; r < count; r++) {
        panel_row row = locate_row(p, first + r);
        void *line = (char *)destination + r * panel_width(p) * stored_bytes(p->stored);
        if (p->stored != STORED_INT32)
            fill_real_row(p, row, line);
        else
            for (size_t i = 0; i < panel_width(p); i++)
                ((uint32_t *)line)[i] = i < row.count ? integer_word(p, row.index, row.channel + i) : 0;
    }
}

static operand pack_panels(builder *b, const product *p)
{
    bool integer = p->stored == STORED_INT32;
    weights_key key = {KEY_PANELS,
                       {p->stored, p->operation == CONV_DEPTHWISE, (int32_t)p->groups, p->column_axis},
                       {p->weights->constant_id, p->bias ? p->bias->constant_id : 0}};
    key.numbers[8] = p->is_winograd;
    if (integer) {
        const int32_t more[] = {float_bits(p->x->quant.scales[0]), signed_zero(p->x, 0),
                                float_bits(p->y->quant.scales[0]),
                                multiplies_by_channel(p->node->op, p->weights)};
        memcpy(&key.numbers[4], more, sizeof more);
    }
    rows data = {p->groups * p->panels * p->panel_rows, panel_width(p) * stored_bytes(p->stored), fill_panels,
                 p};
    return packed_operand(b, &key, &data, p->stored);
}

static bool is_integer(const product *p)
{
    const tenon_tensor *w = p->weights;
    if (states_rounding(p->node) && tenon_attr_int(p->node, TENON_ATTR_ROUNDING) != TENON_ROUNDING_HALF_EVEN)
        return false;
    return is_quantised_byte(p->x) && is_quantised_byte(p->y) && tenon_type_bytes(w->type) == 1 &&
           (w->quant.count == 1 || (w->quant.count > 1 && w->quant.axis == p->column_axis)) &&
           (!p->bias || p->bias->type == TENON_TYPE_INT32);
}

static launch integer_launch(builder *b, const product *p, operand x)
{
    launch l = new_launch(b->gpu->caps.dot_product ? KERNEL_CONV_DOT : KERNEL_CONV_INTEGER);
    set_operand(&l, SLOT_Y, stored_operand(b, p->y));
    /* The scales are in the panels; leaving them out here lets layers of one shape share a pipeline. */
    x.scale = 0;
    set_operand(&l, SLOT_A, x);
    l.s.p[P_Y_SCALE] = 0;
    set_stored_range(&l, p->node);
    set_rounding(b, &l);
    if (b->gpu->settings.exact && states_rounding(p->node))
        decline(b, "it would be rounded in floats, which is not exact");
    for (uint32_t i = 0; i < p->weights->quant.count; i++)
        l.s.p[P_OFFSET_WEIGHTS] |= p->operation != CONV_DEPTHWISE && signed_zero(p->weights, i);
    return l;
}

/* Declines weights that would give a wrong result: one that overflows fp16, or an infinity, which gives NaN
 * when the shader multiplies it by the zeros of the padding. */
static void check_weights(builder *b, const product *p)
{
    const float half_overflow = 65520;
    const tenon_window_axis *x = &p->window.x, *y = &p->window.y;
    bool padded = p->operation == CONV_TRANSPOSED || x->before || x->after || y->before || y->after;
    padded |= b->varies && tenon_attr_int(p->node, TENON_ATTR_PADDING) != TENON_PADDING_EXPLICIT;
    if (p->stored == STORED_FLOAT16 && (!tenon_constant_is_below(p->weights, half_overflow) ||
                                        (p->bias && !tenon_constant_is_below(p->bias, half_overflow))))
        decline(b, "a weight or bias is beyond the range of fp16");
    else if (padded && !tenon_constant_is_below(p->weights, INFINITY))
        decline(b, "a weight that is not finite would meet the padding");
}

static launch real_launch(builder *b, const product *p, operand x)
{
    launch l = new_launch(KERNEL_CONV);
    if (p->bias && !tenon_type_is_float(p->bias->type) && !p->bias->quant.count)
        decline(b, "an integer bias has no scale");
    if (b->purpose == ASKING)
        check_weights(b, p);
    set_operand(&l, SLOT_A, x);
    set_fused_result(b, &l, true);
    return l;
}

static bool is_window(const product *p)
{
    return tenon_op_family(p->node->op) == TENON_FAMILY_WINDOW && !p->is_winograd;
}

static size_t loads_per_tap(const product *p)
{
    return p->stored == STORED_INT32 || p->depth % 4 == 0 ? howmany(p->depth, 4) : p->depth;
}

static bool is_three_wide(const tenon_window_axis *axis)
{
    return axis->kernel == 3 && axis->stride == 1 && axis->dilation == 1;
}

static product winograd_product(const builder *b, product p)
{
    p.is_winograd = true;
    p.rows = winograd_tiles(&p.y->shape);
    p.window = row_window(p.rows);
    p.groups = WINOGRAD_POINTS;
    p.taps = 1;
    lay_out(b, &p);
    return p;
}

static bool fits_buffer(const builder *b, double floats)
{
    return floats * sizeof(float) <= (double)(b->gpu->caps.buffer_bytes - QUAD_BYTES);
}

/* The result must be able to hold the NaNs by which the repair finds its work. */
static bool suits_winograd(const builder *b, const launch *l, const product *p)
{
    return p->node->op == TENON_OP_CONV && p->groups == 1 && is_three_wide(&p->window.x) &&
           is_three_wide(&p->window.y) && p->columns % 4 == 0 && tenon_type_is_float(p->y->type) &&
           stored_bytes(l->s.p[P_Y_TYPE]) > 1 &&
           fits_buffer(b, WINOGRAD_POINTS * (double)(p->depth + 1) * (double)(p->panels * panel_width(p)));
}

/* New shapes may outgrow what the transforms can hold, or be empty. The plain kernel then takes over. */
static bool has_room_for_winograd(const builder *b, const product *p)
{
    double points = (double)WINOGRAD_POINTS * (double)winograd_tiles(&p->y->shape);
    return p->x->bytes && fits_buffer(b, points * (double)MAX(p->depth, p->columns));
}

static layer layer_of(const builder *b, const launch *l, const product *p)
{
    bool is_depthwise = p->operation == CONV_DEPTHWISE;
    bool shares = p->stored != STORED_INT32 && !is_depthwise && p->depth % 4 == 0;
    return (layer){
        .kernel = l->s.kernel,
        .traits = (is_depthwise ? LAYER_DEPTHWISE : 0) | (is_window(p) ? LAYER_WINDOW : 0) |
                  (shares ? LAYER_SHARES : 0) | (b->varies ? LAYER_VARIES : 0) |
                  (shares && suits_winograd(b, l, p) ? LAYER_WINOGRAD : 0),
        .rows = (uint32_t)p->rows,
        .panels = (uint32_t)(p->groups * p->panels),
        .panel_quads = (uint32_t)(p->lanes * p->tile_quads),
        .tile_quads = (uint32_t)p->tile_quads,
        .taps = (uint32_t)p->taps,
        .loads = (uint32_t)loads_per_tap(p),
        .details = {p->operation, p->window.x.stride, p->window.x.dilation, (int32_t)(p->depth % 4)}};
}

/* Splits and depthwise convolutions wait for memory, so halves would gain them nothing. */
static form form_of(const builder *b, const launch *l, const product *p, tiling t)
{
    if (t.split > 1)
        return t.subgroups ? FORM_SUBGROUP : FORM_PLAIN;
    bool halves = b->gpu->settings.half_arithmetic && b->gpu->caps.half_arithmetic &&
                  p->stored == STORED_FLOAT16 && p->operation != CONV_DEPTHWISE && !l->s.p[P_REPAIRS];
    return halves ? FORM_HALF : FORM_PLAIN;
}

/* The launch has its input and its result. */
static void emit_tiles(builder *b, launch *l, const product *p, const operand *x, tiling t)
{
    size_t lanes = p->lanes * p->tile_quads / t.tile_quads, panels = p->groups * p->panels;
    size_t count = t.shares ? howmany(p->rows, (size_t)t.tile_rows * GROUP_SIDE) * panels * GROUP_SIZE
                            : howmany(p->rows, t.tile_rows) * panels * lanes;
    set_operand(l, SLOT_B, pack_panels(b, p));
    /* The shader reads the first pixel in place of padding, and the panels are at least as long as one. */
    if (!p->x->bytes)
        l->operands[SLOT_A] = l->operands[SLOT_B];
    const operand fixed = {0};
    set_window(b, l, &p->window, is_window(p) ? x : &fixed);
    if (!is_window(p))
        l->is_pushed[P_IN_W] = l->is_pushed[P_OUT_W] = b->varies;
    set_size(l, P_COUNT, (int64_t)count, b->varies);
    set_size(l, P_ROWS, (int64_t)p->rows, b->varies);
    if (p->operation == CONV_DEPTHWISE)
        set_size(l, P_DEPTH, x->shape.dims[3], is_free(x, 3, 4));
    else
        l->s.p[P_DEPTH] = (int32_t)p->depth;
    l->s.kernel = t.shares ? KERNEL_CONV_SHARED : l->s.kernel;
    l->s.form = form_of(b, l, p, t);
    l->s.p[P_OPERATION] = p->operation;
    l->s.p[P_COLUMNS] = (int32_t)p->columns;
    l->s.p[P_GROUPS] = (int32_t)p->groups;
    l->s.p[P_TILE_ROWS] = (int32_t)t.tile_rows;
    l->s.p[P_TILE_QUADS] = (int32_t)t.tile_quads;
    l->s.p[P_PANELS] = (int32_t)p->panels;
    l->s.p[P_LANES] = (int32_t)lanes;
    l->s.p[P_SPLIT] = (int32_t)t.split;
    l->products = 16 * (size_t)t.tile_rows * t.tile_quads;
    size_t loads = howmany(loads_per_tap(p), t.split);
    size_t outer = t.shares ? loads / 2 : l->s.form == FORM_HALF ? 2 * howmany(loads, HALF_RUN) : 0;
    emit(b, l, count * t.split, p->taps * (loads + outer + 2) + (t.split - 1) * l->products / 16);
}

/* The plain kernel follows, for the tiles that have met a NaN or an infinity. */
static void emit_winograd(builder *b, launch *l, const product *p, const operand *x, tiling t)
{
    if (has_room_for_winograd(b, p)) {
        product inner = winograd_product(b, *p);
        operand inputs = emit_winograd_input(b, x);
        tenon_shape shape = TENON_SHAPE((int32_t)inner.rows, WINOGRAD_POINTS, (int32_t)p->columns);
        operand points = temporary_operand(b, shape, b->varies);
        launch product_launch = new_launch(KERNEL_CONV);
        set_operand(&product_launch, SLOT_A, inputs);
        set_operand(&product_launch, SLOT_Y, points);
        emit_tiles(b, &product_launch, &inner, &inputs, t);
        emit_winograd_output(b, *l, x, points);
        l->s.p[P_REPAIRS] = 1;
    }
    emit_tiles(b, l, p, x, (tiling){.tile_rows = 2, .tile_quads = (uint32_t)p->tile_quads, .split = 1});
}

void lower_conv(builder *b)
{
    const tenon_tensor *bias = tenon_input(b->node, 2);
    if (!tenon_is_constant(b->node->inputs[1]) || (bias && !tenon_is_constant(bias)))
        decline(b, "the weights or the bias are not constant");
    if (!b->node->inputs[1]->bytes)
        decline(b, "a tensor is empty");
    if (b->status != TENON_OK)
        return;
    product p = describe(b->node);
    p.stored = is_integer(&p) ? STORED_INT32 : b->gpu->settings.half ? STORED_FLOAT16 : STORED_FLOAT32;
    operand x = p.stored == STORED_INT32 ? stored_operand(b, p.x) : real_operand(b, p.x);
    launch l = p.stored == STORED_INT32 ? integer_launch(b, &p, x) : real_launch(b, &p, x);
    if (b->status != TENON_OK)
        return;
    lay_out(b, &p);
    layer shape = layer_of(b, &l, &p);
    tiling t = choose_tiling(b, &shape);
    (t.winograd ? emit_winograd : emit_tiles)(b, &l, &p, &x, t);
}
