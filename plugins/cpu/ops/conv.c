/* Lowers convolutions, transposed convolutions and products with a constant to the GEMM driver or
 * Winograd. */
#include "gemm.h"

enum { MAX_PHASES = 64 }; /* estimate; each phase of a transposed convolution is a step */

static struct cpu_conv_spec window_spec(const struct cpu_product *product)
{
    const tenon_node *node = product->group->node;
    struct cpu_conv_spec spec = {.product = *product,
                                 .window = tenon_window_of(node),
                                 .images = (size_t)product->input->shape.dims[0],
                                 .channels = cpu_channels(product->input)};
    size_t taps = (size_t)spec.window.y.kernel * (size_t)spec.window.x.kernel;
    bool is_depthwise = node->op == TENON_OP_DEPTHWISE_CONV;
    size_t groups = is_depthwise ? spec.channels : (size_t)tenon_attr_int(node, TENON_ATTR_GROUPS);
    spec.matrix = (struct cpu_matrix){.tensor = product->weights,
                                      .groups = groups,
                                      .columns = product->channels / groups,
                                      .column_stride = is_depthwise ? 1 : taps * (spec.channels / groups),
                                      .element_stride = is_depthwise ? product->channels : 1,
                                      .segments = taps,
                                      .length = spec.channels / groups};
    return spec;
}

/* The kernels multiply the zeros of the padding too, and 0 times an infinite weight is NaN. The limit is
 * below the largest float so that Winograd's transform of the weights cannot overflow. */
static bool weights_fit(const struct cpu_conv_spec *spec)
{
    const tenon_window_axis *x = &spec->window.x, *y = &spec->window.y;
    bool is_pointwise = spec->matrix.segments == 1 && !x->before && !x->after && !y->before && !y->after &&
                        spec->product.group->node->op != TENON_OP_TRANSPOSE_CONV;
    return is_pointwise || tenon_constant_is_below(spec->product.weights, 0x1p120f);
}

static void add_with_operands(struct cpu_builder *builder, struct cpu_conv_spec *spec)
{
    spec->input = cpu_product_input(builder, &spec->product);
    spec->output = cpu_product_output(builder, &spec->product);
    if (!cpu_add_winograd(builder, spec))
        cpu_add_conv(builder, spec);
    cpu_product_done(builder, &spec->product, spec->output);
}

bool cpu_build_conv(struct cpu_builder *builder, const struct cpu_fusion_group *group)
{
    struct cpu_product product;
    if (!cpu_product_of(builder, group, group->node->op == TENON_OP_DEPTHWISE_CONV ? 3 : 0, &product))
        return false;
    struct cpu_conv_spec spec = window_spec(&product);
    if (!cpu_conv_fits(&spec) || !weights_fit(&spec))
        return false;
    add_with_operands(builder, &spec);
    return true;
}

struct cpu_conv_spec cpu_pointwise_spec(const struct cpu_product *product, bool weights_by_rows)
{
    size_t depth = cpu_channels(product->input);
    struct cpu_lines lines = cpu_lines_of(&product->input->shape, tenon_type_bytes(product->input->type));
    int32_t height = (int32_t)lines.lines, width = (int32_t)(lines.elements / depth);
    return (struct cpu_conv_spec){.product = *product,
                                  .matrix = {.tensor = product->weights,
                                             .groups = 1,
                                             .columns = product->channels,
                                             .column_stride = weights_by_rows ? depth : 1,
                                             .element_stride = weights_by_rows ? 1 : product->channels,
                                             .segments = 1,
                                             .length = depth},
                                  .window = {{height, height, 1, 1, 1, 0, 0}, {width, width, 1, 1, 1, 0, 0}},
                                  .images = lines.images,
                                  .channels = depth};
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
    return tenon_is_constant(weights) && (!a_zero || tenon_elements(a_zero) == 1) &&
           (!b_zero || (tenon_is_constant(b_zero) && tenon_elements(b_zero) == cpu_channels(b_zero)));
}

bool cpu_build_constant_product(struct cpu_builder *builder, const struct cpu_fusion_group *group)
{
    const tenon_node *node = group->node;
    bool by_rows = node->op == TENON_OP_FULLY_CONNECTED || tenon_attr_int(node, TENON_ATTR_TRANSPOSE_B);
    struct cpu_product product;
    if (node->inputs[1]->shape.rank != 2 || tenon_attr_int(node, TENON_ATTR_TRANSPOSE_A) ||
        tenon_elements(node->inputs[0]) > INT32_MAX)
        return false;
    if (node->op == TENON_OP_MATMUL_INTEGER ? !integer_product_of(group, &product)
                                            : !cpu_product_of(builder, group, by_rows ? 0 : 1, &product))
        return false;
    struct cpu_conv_spec spec = cpu_pointwise_spec(&product, by_rows);
    add_with_operands(builder, &spec);
    return true;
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

static struct cpu_conv_spec phase_spec(const struct cpu_conv_spec *whole, struct phase y, struct phase x)
{
    struct cpu_conv_spec spec = *whole;
    spec.window = (tenon_window){y.axis, x.axis};
    spec.matrix.segments = (size_t)y.axis.kernel * (size_t)x.axis.kernel;
    return spec;
}

static void add_phase(struct cpu_builder *builder, const struct cpu_conv_spec *whole, int32_t row,
                      int32_t column)
{
    const tenon_window *window = &whole->window;
    struct phase y = phase_of(&window->y, row), x = phase_of(&window->x, column);
    struct cpu_conv_spec spec = phase_spec(whole, y, x);
    size_t *starts = cpu_alloc_temporary(builder, spec.matrix.segments, sizeof *starts);
    spec.output = cpu_new_value(builder, 0);
    if (!starts || !spec.output)
        return;
    for (size_t i = 0; i < spec.matrix.segments; i++) {
        size_t tap_y = (size_t)y.last_tap - i / (size_t)x.axis.kernel * (size_t)y.tap_stride;
        size_t tap_x = (size_t)x.last_tap - i % (size_t)x.axis.kernel * (size_t)x.tap_stride;
        starts[i] = (tap_y * (size_t)window->x.kernel + tap_x) * spec.matrix.length;
    }
    spec.matrix.starts = starts;
    spec.matrix.variant =
        1 + ((uint64_t)starts[0] << 32 | (uint64_t)y.tap_stride << 16 | (uint64_t)x.tap_stride << 8);
    size_t pixel =
        spec.product.channels *
        (spec.product.in_bytes ? tenon_type_bytes(spec.product.group->output->type) : sizeof(float));
    size_t line = (size_t)window->x.output * pixel;
    spec.output_pixel_bytes = (size_t)window->x.stride * pixel;
    spec.output_line_bytes = (size_t)window->y.stride * line;
    spec.output_image_bytes = (size_t)window->y.output * line;
    *spec.output = (struct cpu_value){
        .place = CPU_VIEW, .parent = whole->output, .offset = (size_t)row * line + (size_t)column * pixel};
    cpu_add_conv(builder, &spec);
    cpu_free(builder, starts);
}

bool cpu_build_transpose_conv(struct cpu_builder *builder, const struct cpu_fusion_group *group)
{
    struct cpu_product product;
    if (!cpu_product_of(builder, group, 0, &product))
        return false;
    struct cpu_conv_spec spec = window_spec(&product);
    const tenon_window *window = &spec.window;
    int64_t phases = (int64_t)window->y.stride * window->x.stride;
    if (phases > MAX_PHASES || window->y.output < window->y.stride || window->x.output < window->x.stride ||
        !weights_fit(&spec))
        return false;
    for (int32_t i = 0; i < phases; i++) {
        struct cpu_conv_spec part = phase_spec(&spec, phase_of(&window->y, i / window->x.stride),
                                               phase_of(&window->x, i % window->x.stride));
        if (!part.matrix.segments || !cpu_conv_fits(&part))
            return false;
    }
    spec.input = cpu_product_input(builder, &product);
    spec.output = cpu_product_output(builder, &product);
    for (int32_t i = 0; i < phases; i++)
        add_phase(builder, &spec, i / window->x.stride, i % window->x.stride);
    cpu_product_done(builder, &product, spec.output);
    return true;
}
