/* Lowers convolutions, transposed convolutions and products with a constant to the GEMM driver or
 * Winograd. */
#include "gemm.h"

enum {
    MAX_PHASES = 64,   /* estimate; each phase of a transposed convolution is a step */
    TYPICAL_SIZE = 64, /* outputs along an axis whose size is not known */
};

/* Whether the window's sizes are known, or else keep the same relation at all sizes of the input. */
static bool has_regular_window(const tenon_node *node)
{
    const tenon_shape *shape = &node->inputs[0]->shape;
    const tenon_tensor *size = tenon_input(node, 3);
    return !size || (tenon_is_constant(size) && shape->rank == 4 && shape->dims[1] > 0 && shape->dims[2] > 0);
}

static tenon_window typical_window(const tenon_node *node)
{
    tenon_tensor input = *node->inputs[0];
    const tenon_tensor *inputs[] = {&input, node->inputs[1], NULL,
                                    has_regular_window(node) ? tenon_input(node, 3) : NULL};
    tenon_node typical = *node;
    typical.inputs = inputs;
    typical.input_count = 4;
    for (uint32_t axis = 0; axis < 2; axis++) {
        if (input.shape.rank == 4 && input.shape.dims[1 + axis] > 0)
            continue;
        int64_t size = node->op == TENON_OP_TRANSPOSE_CONV
                           ? TYPICAL_SIZE + tenon_attr_int_at(node, TENON_ATTR_PADS, axis) +
                                 tenon_attr_int_at(node, TENON_ATTR_PADS, 2 + axis)
                           : (int64_t)TYPICAL_SIZE * tenon_attr_int_at(node, TENON_ATTR_STRIDES, axis) +
                                 (int64_t)(inputs[1]->shape.dims[1 + axis] - 1) *
                                     tenon_attr_int_at(node, TENON_ATTR_DILATIONS, axis);
        input.shape.dims[1 + axis] = size < INT32_MAX ? (int32_t)size : INT32_MAX;
    }
    return tenon_window_of(&typical);
}

/* False if there is no tuned arithmetic for the group, or no window that gives an output. */
static bool window_spec(const struct cpu_builder *builder, const struct cpu_fusion_group *group,
                        struct cpu_conv_spec *spec)
{
    const tenon_node *node = group->node;
    const tenon_shape *input = &node->inputs[0]->shape;
    bool is_depthwise = node->op == TENON_OP_DEPTHWISE_CONV;
    if ((is_depthwise && (input->rank != 4 || input->dims[3] <= 0)) ||
        !cpu_product_of(builder, group, weights_channel_axis(node->op), &spec->product))
        return false;
    spec->product.may_quantise_input &= has_regular_window(node);
    spec->window = typical_window(node);
    size_t taps = (size_t)spec->window.y.kernel * (size_t)spec->window.x.kernel;
    size_t groups = (size_t)(is_depthwise ? input->dims[3] : tenon_attr_int(node, TENON_ATTR_GROUPS));
    size_t length = is_depthwise ? 1 : cpu_channels(spec->product.weights);
    spec->matrix = (struct cpu_matrix){.tensor = spec->product.weights,
                                       .groups = groups,
                                       .columns = spec->product.channels / groups,
                                       .column_stride = is_depthwise ? 1 : taps * length,
                                       .element_stride = is_depthwise ? spec->product.channels : 1,
                                       .segments = taps,
                                       .length = length};
    return spec->window.y.output > 0 && spec->window.x.output > 0 && spec->matrix.columns > 0;
}

/* The kernels multiply the zeros of the padding too, and 0 times an infinite weight is NaN. The limit is
 * below the largest float so that Winograd's transform of the weights cannot overflow. */
static bool weights_fit(struct cpu_builder *builder, const struct cpu_conv_spec *spec)
{
    const tenon_window_axis *x = &spec->window.x, *y = &spec->window.y;
    bool is_pointwise = spec->matrix.segments == 1 && !x->before && !x->after && !y->before && !y->after &&
                        spec->product.group->node->op != TENON_OP_TRANSPOSE_CONV;
    return is_pointwise || cpu_values_are(builder, spec->product.weights, CPU_IS_MODERATE);
}

static const struct cpu_filter *prepare_filter(struct cpu_builder *builder, const struct cpu_conv_spec *spec)
{
    struct cpu_filter filter;
    if (!cpu_winograd_filter(builder, spec, &filter)) {
        filter = cpu_gemm_filter(builder, spec);
        filter.line = cpu_winograd_line_filter(builder, spec, &filter);
    }
    cpu_keep_product_input(builder, &spec->product);
    return cpu_duplicate(builder, &filter, sizeof filter);
}

/* A product that takes a sum has no clamp of its own, so only its bias remains when the group is cut. */
static const struct cpu_filter *without_followers(struct cpu_builder *builder, const struct cpu_filter *whole)
{
    struct cpu_filter filter = *whole;
    filter.post_ops.activation.kind = CPU_UNARY_NONE;
    filter.post_ops.epilogue.slopes = NULL;
    filter.post_ops.epilogue.output.min = -INFINITY;
    filter.post_ops.epilogue.output.max = INFINITY;
    return cpu_duplicate(builder, &filter, sizeof filter);
}

static bool add_with_operands(struct cpu_builder *builder, const struct cpu_fusion_group *group,
                              struct cpu_conv_site *site)
{
    const struct cpu_filter *filter =
        group->is_cut ? without_followers(builder, group->prepared) : group->prepared;
    if (!filter)
        return true;
    site->input = cpu_product_input(builder, group, filter->in_bytes);
    site->output = cpu_product_output(builder, group, filter->in_bytes);
    site->residual = group->residual;
    if (filter->tile_size)
        cpu_add_winograd(builder, filter, site);
    else if (!cpu_add_winograd_line(builder, filter, site))
        cpu_add_conv(builder, filter, site);
    cpu_product_done(builder, group, filter->in_bytes, site->output);
    return true;
}

static struct cpu_conv_site window_site(const tenon_node *node)
{
    return (struct cpu_conv_site){.window = tenon_window_of(node),
                                  .images = (size_t)node->inputs[0]->shape.dims[0]};
}

const void *cpu_prepare_conv(struct cpu_builder *builder, const struct cpu_fusion_group *group)
{
    struct cpu_conv_spec spec;
    if (!window_spec(builder, group, &spec) || !cpu_conv_fits(&spec) || !weights_fit(builder, &spec))
        return NULL;
    return prepare_filter(builder, &spec);
}

bool cpu_build_conv(struct cpu_builder *builder, const struct cpu_fusion_group *group)
{
    struct cpu_conv_site site = window_site(group->node);
    return add_with_operands(builder, group, &site);
}

static tenon_window pointwise_window(int32_t height, int32_t width)
{
    return (tenon_window){{height, height, 1, 1, 1, 0, 0}, {width, width, 1, 1, 1, 0, 0}};
}

struct cpu_conv_spec cpu_pointwise_spec(const struct cpu_product *product, bool weights_by_rows)
{
    size_t depth = (size_t)product->weights->shape.dims[weights_by_rows];
    return (struct cpu_conv_spec){.product = *product,
                                  .matrix = {.tensor = product->weights,
                                             .groups = 1,
                                             .columns = product->channels,
                                             .column_stride = weights_by_rows ? depth : 1,
                                             .element_stride = weights_by_rows ? 1 : product->channels,
                                             .segments = 1,
                                             .length = depth},
                                  .window = pointwise_window(1, 1)};
}

bool cpu_exceeds_pointwise(const tenon_tensor *input)
{
    return input->bytes > INT32_MAX && tenon_elements(input) > INT32_MAX;
}

struct cpu_conv_site cpu_pointwise_site(struct cpu_builder *builder, const tenon_tensor *input)
{
    if (cpu_exceeds_pointwise(input)) {
        builder->status = tenon_fail(builder->call, TENON_ERROR_LIMIT, builder->node, CPU_TOO_MANY_ELEMENTS);
        return (struct cpu_conv_site){0};
    }
    struct cpu_lines lines = cpu_lines_of(&input->shape, tenon_type_bytes(input->type));
    return (struct cpu_conv_site){
        .window = pointwise_window((int32_t)lines.lines, (int32_t)(lines.elements / cpu_channels(input))),
        .images = lines.images};
}

/* Takes a matmul_integer with constant weights, one zero point for the input, and constant ones for the
 * columns. */
static bool integer_product_of(const struct cpu_fusion_group *group, struct cpu_product *product)
{
    const tenon_node *node = group->node;
    const tenon_tensor *weights = node->inputs[1], *a_zero = tenon_input(node, 2),
                       *b_zero = tenon_input(node, 3);
    *product =
        (struct cpu_product){group, node->inputs[0], weights, NULL, cpu_channels(weights), .in_bytes = true};
    return tenon_is_constant(weights) && (!a_zero || a_zero->bytes == 1) &&
           (!b_zero || (tenon_is_constant(b_zero) && tenon_elements(b_zero) == cpu_channels(b_zero)));
}

const void *cpu_prepare_constant_product(struct cpu_builder *builder, const struct cpu_fusion_group *group)
{
    const tenon_node *node = group->node;
    bool by_rows = node->op == TENON_OP_FULLY_CONNECTED || tenon_attr_int(node, TENON_ATTR_TRANSPOSE_B);
    struct cpu_product product;
    if (node->inputs[1]->shape.rank != 2 || tenon_attr_int(node, TENON_ATTR_TRANSPOSE_A) ||
        cpu_exceeds_pointwise(node->inputs[0]))
        return NULL;
    if (node->op == TENON_OP_MATMUL_INTEGER ? !integer_product_of(group, &product)
                                            : !cpu_product_of(builder, group, by_rows ? 0 : 1, &product))
        return NULL;
    if (node->op == TENON_OP_MATMUL_INTEGER)
        cpu_keep(builder, tenon_input(node, 2));
    struct cpu_conv_spec spec = cpu_pointwise_spec(&product, by_rows);
    return prepare_filter(builder, &spec);
}

bool cpu_build_constant_product(struct cpu_builder *builder, const struct cpu_fusion_group *group)
{
    const tenon_node *node = group->node;
    struct cpu_conv_site site = cpu_pointwise_site(builder, node->inputs[0]);
    site.factors = group->factors;
    site.zero_point = node->op == TENON_OP_MATMUL_INTEGER ? tenon_input(node, 2) : NULL;
    return add_with_operands(builder, group, &site);
}

/* A transposed convolution with stride s splits into s phases along each axis. Phase p has the outputs p,
 * p + s, p + 2s and so on, and is an ordinary convolution with a subset of the taps, in reverse order. */
struct phase {
    tenon_window_axis axis;
    int32_t last_tap, tap_stride;
};

static struct phase phase_of(const tenon_window_axis *whole, int32_t index)
{
    struct phase phase = {.axis = {.input = whole->input,
                                   .output = (whole->output - index + whole->stride - 1) / whole->stride,
                                   .stride = 1,
                                   .dilation = 1}};
    for (int32_t tap = 0; tap < whole->kernel; tap++) {
        int32_t distance = tap * whole->dilation - whole->before - index;
        if (distance % whole->stride)
            continue;
        if (phase.axis.kernel++) {
            phase.tap_stride = tap - phase.last_tap;
            phase.axis.dilation = phase.tap_stride * whole->dilation / whole->stride;
        }
        phase.last_tap = tap;
        phase.axis.before = distance / whole->stride;
    }
    return phase;
}

/* Which taps a phase has depends on the padding, which may vary with the shapes. So the filters are in the
 * order that the phases have without padding. */
static int32_t filter_index(const tenon_window *window, int32_t row, int32_t column)
{
    return (row + window->y.before) % window->y.stride * window->x.stride +
           (column + window->x.before) % window->x.stride;
}

/* A phase with no output at the typical size is prepared as if it had one. */
static struct cpu_conv_spec phase_spec(const struct cpu_conv_spec *whole, struct phase y, struct phase x)
{
    struct cpu_conv_spec spec = *whole;
    spec.window = (tenon_window){y.axis, x.axis};
    spec.window.y.output += !y.axis.output;
    spec.window.x.output += !x.axis.output;
    spec.matrix.segments = (size_t)y.axis.kernel * (size_t)x.axis.kernel;
    return spec;
}

static void prepare_phase(struct cpu_builder *builder, const struct cpu_conv_spec *whole, int32_t row,
                          int32_t column, struct cpu_filter *filters)
{
    const tenon_window *window = &whole->window;
    struct phase y = phase_of(&window->y, row), x = phase_of(&window->x, column);
    struct cpu_conv_spec spec = phase_spec(whole, y, x);
    size_t *starts = cpu_alloc_temporary(builder, spec.matrix.segments, sizeof *starts);
    if (!starts)
        return;
    for (size_t i = 0; i < spec.matrix.segments; i++) {
        size_t tap_y = (size_t)y.last_tap - i / (size_t)x.axis.kernel * (size_t)y.tap_stride;
        size_t tap_x = (size_t)x.last_tap - i % (size_t)x.axis.kernel * (size_t)x.tap_stride;
        starts[i] = (tap_y * (size_t)window->x.kernel + tap_x) * spec.matrix.length;
    }
    spec.matrix.starts = starts;
    spec.matrix.variant =
        1 + ((uint64_t)starts[0] << 32 | (uint64_t)y.tap_stride << 16 | (uint64_t)x.tap_stride << 8);
    filters[filter_index(window, row, column)] = cpu_gemm_filter(builder, &spec);
    cpu_free(builder, starts);
}

const void *cpu_prepare_transpose_conv(struct cpu_builder *builder, const struct cpu_fusion_group *group)
{
    struct cpu_conv_spec spec;
    if (!window_spec(builder, group, &spec))
        return NULL;
    const tenon_window *window = &spec.window;
    int64_t phases = (int64_t)window->y.stride * window->x.stride;
    if (phases > MAX_PHASES || !weights_fit(builder, &spec))
        return NULL;
    for (int32_t i = 0; i < phases; i++) {
        struct cpu_conv_spec part = phase_spec(&spec, phase_of(&window->y, i / window->x.stride),
                                               phase_of(&window->x, i % window->x.stride));
        if (!part.matrix.segments || !cpu_conv_fits(&part))
            return NULL;
    }
    struct cpu_filter *filters = cpu_alloc(builder, (size_t)phases, sizeof *filters);
    for (int32_t i = 0; filters && i < phases; i++)
        prepare_phase(builder, &spec, i / window->x.stride, i % window->x.stride, filters);
    cpu_keep_product_input(builder, &spec.product);
    return filters;
}

static void add_phase(struct cpu_builder *builder, const struct cpu_filter *filters,
                      const struct cpu_conv_site *whole, int32_t row, int32_t column)
{
    const tenon_window *window = &whole->window;
    const struct cpu_filter *filter = &filters[filter_index(window, row, column)];
    size_t pixel =
        filter->groups * filter->columns * cpu_storage_size(filter->post_ops.epilogue.output.storage);
    size_t line = (size_t)window->x.output * pixel;
    struct cpu_conv_site site = {
        .window = {phase_of(&window->y, row).axis, phase_of(&window->x, column).axis},
        .images = whole->images,
        .input = whole->input,
        .output = cpu_new_value(builder, 0),
        .output_pixel_bytes = (size_t)window->x.stride * pixel,
        .output_line_bytes = (size_t)window->y.stride * line,
        .output_image_bytes = (size_t)window->y.output * line};
    if (!site.output)
        return;
    *site.output = (struct cpu_value){
        .place = CPU_VIEW, .parent = whole->output, .offset = (size_t)row * line + (size_t)column * pixel};
    cpu_add_conv(builder, filter, &site);
}

bool cpu_build_transpose_conv(struct cpu_builder *builder, const struct cpu_fusion_group *group)
{
    const struct cpu_filter *filters = group->prepared;
    struct cpu_conv_site site = window_site(group->node);
    site.input = cpu_product_input(builder, group, filters->in_bytes);
    site.output = cpu_product_output(builder, group, filters->in_bytes);
    for (int32_t row = 0; row < site.window.y.stride; row++)
        for (int32_t column = 0; column < site.window.x.stride; column++)
            add_phase(builder, filters, &site, row, column);
    cpu_product_done(builder, group, filters->in_bytes, site.output);
    return true;
}
