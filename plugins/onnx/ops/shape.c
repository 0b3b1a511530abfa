/* Operators that make constants, read shapes, or move whole blocks of elements. */
#include "../convert.h"

/* An input since the given opset, and a list attribute before it. NULL if it is absent. */
static tensor parameter(importer *im, uint32_t index, const char *name, int64_t input_since)
{
    return im->opset < input_since ? constant_attribute(im, name) : optional_input(im, index);
}

static tensor required_parameter(importer *im, uint32_t index, const char *name, int64_t input_since)
{
    tensor given = parameter(im, index, name, input_since);
    if (!given)
        malformed(im, "\"%s\" is missing", name);
    return given;
}

static tensor convert_constant(importer *im)
{
    static const char *const plain[] = {"value_float", "value_floats", "value_int", "value_ints"};
    span message = tensor_attribute(im, "value");
    if (message.data) {
        /* It is read when it is first used, as an initializer is. */
        set_output(im, 0, NULL);
        if (output_is_used(im, 0))
            im->node->outputs[0].value->initializer = message;
        return NULL;
    }
    for (size_t i = 0; i < sizeof plain / sizeof *plain; i++)
        if (has_attribute(im, plain[i]))
            return constant_attribute(im, plain[i]);
    refuse(im, "only dense constants of numbers are supported");
}

static tensor convert_constant_of_shape(importer *im)
{
    tensor fill = constant_attribute(im, "value");
    fill = fill ? as_scalar(im, fill) : number(im, TENON_TYPE_FLOAT32, 0);
    return binary(im, TENON_OP_EXPAND, fill, input(im, 0));
}

static tensor convert_range(importer *im)
{
    return emit(
        im, TENON_OP_RANGE,
        TENON_INPUTS(as_scalar(im, input(im, 0)), as_scalar(im, input(im, 1)), as_scalar(im, input(im, 2))),
        TENON_PLAIN);
}

static int32_t clamped_axis(int32_t axis, int32_t rank)
{
    return axis < -rank ? 0 : axis < 0 ? axis + rank : axis > rank ? rank : axis;
}

static tensor convert_shape(importer *im)
{
    tensor x = labelled_input(im, 0, true);
    if (!has_attribute(im, "start") && !has_attribute(im, "end"))
        return shape_of(im, x);
    int32_t rank = rank_of(im, x);
    return dims_of(im, x, clamped_axis(int_attribute(im, "start", 0), rank),
                   clamped_axis(int_attribute(im, "end", rank), rank));
}

static tensor convert_size(importer *im)
{
    return reduce(im, TENON_OP_REDUCE_PRODUCT, shape_of(im, labelled_input(im, 0, true)), (int_list){0},
                  false);
}

static tensor convert_reshape(importer *im)
{
    tensor x = input(im, 0);
    tensor shape = input(im, 1);
    return flag_attribute(im, "allowzero", false) ? reshape(im, x, shape) : reshape_keeping(im, x, shape);
}

static tensor convert_flatten(importer *im)
{
    tensor x = input(im, 0);
    int32_t rank = rank_of(im, x);
    int32_t axis = int_attribute(im, "axis", 1);
    return flatten(im, x, axis == rank ? rank : axis_within(im, axis, rank));
}

static tensor convert_squeeze(importer *im)
{
    int_list axes = axes_operand(im, 1, 13);
    const tenon_attr attr = LIST_ATTR(AXES, axes);
    return emit(im, TENON_OP_SQUEEZE, TENON_INPUTS(input(im, 0)), &attr, axes.count > 0);
}

static tensor convert_unsqueeze(importer *im)
{
    tensor x = input(im, 0);
    if (im->opset < 13)
        require_attribute(im, "axes");
    else
        input(im, 1);
    int_list axes = axes_operand(im, 1, 13);
    return axes.count ? emit(im, TENON_OP_UNSQUEEZE, TENON_INPUTS(x), TENON_WITH(LIST_ATTR(AXES, axes))) : x;
}

static tensor convert_transpose(importer *im)
{
    tensor x = input(im, 0);
    int_list order = list_attribute(im, "perm");
    return order.count ? transpose(im, x, order.at, order.count) : unary(im, TENON_OP_TRANSPOSE, x);
}

static tensor convert_with_shape(importer *im)
{
    return binary(im, (tenon_op)variant(im), input(im, 0), input(im, 1));
}

static tensor convert_concat(importer *im)
{
    uint32_t count = im->node->input_count;
    tensor *parts = reserve(im, count + 1, sizeof *parts);
    parts[0] = labelled_input(im, 0, true);
    bool same_quant = parts[0]->quant.count == 1;
    for (uint32_t i = 1; i < count; i++) {
        parts[i] = labelled_input(im, i, true);
        same_quant = same_quant && tenon_quant_equal(&parts[i]->quant, &parts[0]->quant);
    }
    for (uint32_t i = 0; i < count && !same_quant; i++)
        parts[i] = relabel(im, parts[i], NULL);
    require_attribute(im, "axis");
    return concat(im, int_attribute(im, "axis", 0), parts, count);
}

static bool may_be_below(importer *im, tensor list, int64_t bound)
{
    if (!folds(im, list))
        return true;
    for (size_t i = 0; i < tenon_elements(list); i++)
        if (tenon_constant_int(list, i) < bound)
            return true;
    return false;
}

/* Going backward from before the first element takes that element, where Python takes none. */
static tensor clamped_starts(importer *im, tensor x, tensor starts, int_list axes)
{
    if (!may_be_below(im, starts, -1))
        return starts;
    tensor sizes = axes.count ? sizes_along(im, x, axes)
                              : slice(im, shape_of(im, x), 0, VECTOR(im, 0), shape_of(im, starts));
    return binary(im, TENON_OP_MAXIMUM, cast(im, starts, TENON_TYPE_INT64), unary(im, TENON_OP_NEG, sizes));
}

/* ONNX Runtime takes the largest int32 or int64 as "to the end", in either direction. */
static tensor opened_ends(importer *im, tensor ends, tensor steps)
{
    ends = cast(im, ends, TENON_TYPE_INT64);
    tensor is_open = binary(im, TENON_OP_OR, binary(im, TENON_OP_EQUAL, ends, integer(im, INT32_MAX)),
                            binary(im, TENON_OP_EQUAL, ends, integer(im, INT64_MAX)));
    tensor is_backward = binary(im, TENON_OP_LESS, steps, number(im, steps->type, 0));
    return choose(im, binary(im, TENON_OP_AND, is_open, is_backward), integer(im, INT64_MIN), ends);
}

static tensor convert_slice(importer *im)
{
    tensor x = input(im, 0);
    tensor starts = required_parameter(im, 1, "starts", 10);
    tensor ends = required_parameter(im, 2, "ends", 10);
    tensor steps = im->opset < 10 ? NULL : nonempty_input(im, 4);
    int_list axes = axes_operand(im, 3, 10);
    if (steps && may_be_below(im, steps, 0)) {
        starts = clamped_starts(im, x, starts, axes);
        ends = opened_ends(im, ends, steps);
    }
    const tenon_attr attr = LIST_ATTR(AXES, axes);
    return emit(im, TENON_OP_SLICE, TENON_INPUTS(x, starts, ends, steps), &attr, axes.count > 0);
}

static void check_split_sizes(importer *im, tensor sizes, int32_t length)
{
    uint32_t count = im->node->output_count;
    if (rank_of(im, sizes) != 1 || sizes->type != TENON_TYPE_INT64 ||
        (sizes->shape.dims[0] >= 0 && (uint32_t)sizes->shape.dims[0] != count))
        malformed(im, "\"split\" must have one int64 size for each of the %u outputs", count);
    if (!folds(im, sizes))
        return;
    int64_t total = 0;
    for (uint32_t i = 0; i < count; i++) {
        int64_t size = tenon_constant_int(sizes, i);
        if (size < 0 || size > INT32_MAX)
            malformed(im, "size %u in \"split\" is out of range", i);
        total += size;
    }
    if (length >= 0 && total != length)
        malformed(im, "the sizes in \"split\" do not add up to the axis's %d", length);
}

/* Where each output of a Split ends. */
static tensor split_ends(importer *im, tensor x, int32_t axis)
{
    int32_t count = (int32_t)im->node->output_count;
    int32_t length = x->shape.dims[axis];
    tensor sizes = parameter(im, 1, "split", 13);
    if (sizes && sizes->shape.dims[0] != 0) {
        check_split_sizes(im, sizes, length);
        return unary(im, TENON_OP_CUMSUM, sizes);
    }
    if (im->opset >= 18 && int_attribute(im, "num_outputs", count) != count)
        malformed(im, "\"num_outputs\" differs from the number of outputs, %d", count);
    if (im->opset < 18 && length >= 0 && length % count)
        malformed(im, "an axis of %d does not split into %d equal parts", length, count);
    tensor part = divide(im, add(im, dim_of(im, x, axis), integer(im, count - 1)), integer(im, count));
    return multiply(im, add(im, count_to(im, integer(im, count)), integer(im, 1)), part);
}

static tensor convert_split(importer *im)
{
    tensor x = input(im, 0);
    int32_t axis = axis_within(im, int_attribute(im, "axis", 0), rank_of(im, x));
    if (!im->node->output_count)
        malformed(im, "it has no outputs");
    tensor ends = split_ends(im, x, axis);
    tensor start = VECTOR(im, 0);
    for (uint32_t i = 0; i < im->node->output_count; i++) {
        tensor end = slice_at(im, ends, 0, i, i + 1);
        set_output(im, i, slice(im, x, axis, start, end));
        start = end;
    }
    return NULL;
}

static tensor convert_pad(importer *im)
{
    static const int32_t borders[] = {TENON_BORDER_CONSTANT, TENON_BORDER_EDGE, TENON_BORDER_REFLECT,
                                      TENON_BORDER_WRAP};
    tensor x = input(im, 0);
    tensor amounts = required_parameter(im, 1, "pads", 11);
    tensor fill = im->opset < 11 ? constant_attribute(im, "value") : nonempty_input(im, 2);
    int_list axes = {0};
    if (im->opset >= 18)
        axes = axes_operand(im, 3, 18);
    if (!axes.count)
        axes = axis_range(0, rank_of(im, x));
    int32_t border = borders[choice_attribute(im, "mode", "constant edge reflect wrap")];
    if (fill) {
        fill = cast(im, as_scalar(im, fill), x->type);
        folds(im, fill);
    }
    /* The open end lets the core see a list that is too long. */
    tensor before = slice_at(im, amounts, 0, 0, axes.count);
    tensor after = slice_at(im, amounts, 0, axes.count, INT64_MAX);
    return emit(im, TENON_OP_PAD, TENON_INPUTS(x, before, after, fill),
                TENON_WITH(LIST_ATTR(AXES, axes), TENON_INTS(BORDER, border)));
}

static tensor convert_depth_to_space(importer *im)
{
    tensor x = input(im, 0);
    expect_rank(im, x, 4, 4, "the input");
    int64_t block = count_attribute(im, "blocksize");
    bool channels_first = choice_attribute(im, "mode", "DCR CRD");
    tensor batch = dim_of(im, x, 0);
    tensor depth = divide(im, dim_of(im, x, 1), integer(im, block * block));
    tensor area = dims_of(im, x, 2, 4);
    tensor square = VECTOR(im, block, block);
    tensor blocks =
        channels_first
            ? TRANSPOSE(im, reshape(im, x, JOIN(im, batch, depth, square, area)), 0, 1, 4, 2, 5, 3)
            : TRANSPOSE(im, reshape(im, x, JOIN(im, batch, square, depth, area)), 0, 3, 4, 1, 5, 2);
    return reshape(im, blocks, JOIN(im, batch, depth, multiply(im, area, square)));
}

static tensor convert_space_to_depth(importer *im)
{
    tensor x = input(im, 0);
    expect_rank(im, x, 4, 4, "the input");
    int64_t size = count_attribute(im, "blocksize");
    tensor block = VECTOR(im, size);
    tensor height = divide(im, dim_of(im, x, 2), block);
    tensor width = divide(im, dim_of(im, x, 3), block);
    tensor blocks = reshape(im, x, JOIN(im, dims_of(im, x, 0, 2), height, block, width, block));
    tensor depth = multiply(im, dim_of(im, x, 1), integer(im, size * size));
    return reshape(im, TRANSPOSE(im, blocks, 0, 3, 5, 1, 2, 4),
                   JOIN(im, dim_of(im, x, 0), depth, height, width));
}

const converter shape_converters[] = {
    {"Concat", convert_concat, 0, 0},
    {"Constant", convert_constant, 0, ANY_OPSET},
    {"ConstantOfShape", convert_constant_of_shape, 0, 0},
    {"DepthToSpace", convert_depth_to_space, 0, KEEPS_QUANT},
    {"Expand", convert_with_shape, TENON_OP_EXPAND, KEEPS_QUANT},
    {"Flatten", convert_flatten, 0, KEEPS_QUANT},
    {"Pad", convert_pad, 0, 0},
    {"Range", convert_range, 0, 0},
    {"Reshape", convert_reshape, 0, KEEPS_QUANT},
    {"Shape", convert_shape, 0, 0},
    {"Size", convert_size, 0, 0},
    {"Slice", convert_slice, 0, KEEPS_QUANT},
    {"SpaceToDepth", convert_space_to_depth, 0, KEEPS_QUANT},
    {"Split", convert_split, 0, KEEPS_QUANT},
    {"Squeeze", convert_squeeze, 0, KEEPS_QUANT},
    {"Tile", convert_with_shape, TENON_OP_TILE, KEEPS_QUANT},
    {"Transpose", convert_transpose, 0, KEEPS_QUANT},
    {"Unsqueeze", convert_unsqueeze, 0, KEEPS_QUANT},
    {0},
};
