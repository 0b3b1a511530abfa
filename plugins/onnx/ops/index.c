/* Operators that pick elements by position. */
#include "blocks.h"

/* Exporters gather one dimension from a whole shape. If that dimension is known it becomes a constant, even
 * though the others are free. NULL otherwise. */
static tensor fixed_dimension(builder *gb, tensor x, tensor index)
{
    const tenon_node *shape = x->producer;
    if (!shape || shape->op != TENON_OP_SHAPE || shape->inputs[0]->shape.rank < 0 ||
        !tenon_is_constant(index) || index->shape.rank != 0 || index->type != TENON_TYPE_INT64)
        return NULL;
    int32_t axes[TENON_MAX_RANK];
    int32_t count = tenon_axes(shape, shape->inputs[0]->shape.rank, axes);
    int64_t at = tenon_constant_int(index, 0);
    if (at < -count || at >= count)
        return NULL;
    int32_t size = shape->inputs[0]->shape.dims[axes[at < 0 ? at + count : at]];
    return size < 0 ? NULL : integer(gb, size);
}

/* Each part gives its nearest row, and the last that starts at or before the index wins. An index that is out
 * of range fails the gather from the last part. */
static tensor gather_from_parts(builder *gb, const tensor *parts, uint32_t count, tensor indices)
{
    int64_t rows = 0, first = 0;
    for (uint32_t i = 0; i < count; i++)
        rows += parts[i]->shape.dims[0];
    tensor zero = integer(gb, 0), end = integer(gb, rows), y = NULL;
    indices = cast(gb, indices, TENON_TYPE_INT64);
    indices = choose(gb, binary(gb, TENON_OP_LESS, indices, zero), add(gb, indices, end), indices);
    indices = choose(gb, binary(gb, TENON_OP_LESS, indices, zero), end, indices);
    for (uint32_t i = 0; i < count; first += parts[i++]->shape.dims[0]) {
        tensor own = subtract(gb, indices, integer(gb, first));
        tensor nearest = binary(gb, TENON_OP_MAXIMUM, own, zero);
        if (i + 1 < count)
            nearest = binary(gb, TENON_OP_MINIMUM, nearest, integer(gb, parts[i]->shape.dims[0] - 1));
        tensor picked = gather(gb, parts[i], 0, nearest);
        y = y ? choose(gb, unsqueeze(gb, binary(gb, TENON_OP_LESS, own, zero), -1), y, picked) : picked;
    }
    return y;
}

static tensor convert_gather(builder *gb)
{
    source_node *node = gb->importer->node;
    int32_t axis = int_attribute(gb, "axis", 0);
    tensor parts[MAX_TABLE_PARTS];
    bool takes_rows = node->input_count && (axis == 0 || axis == -2);
    uint32_t count = takes_rows ? read_in_parts(gb, node->inputs[0].value, parts) : 0;
    if (count) {
        node->inputs[0].handled = true;
        node->result_type = notes_of(gb, parts[0])->narrow;
        return gather_from_parts(gb, parts, count, input(gb, 1));
    }
    tensor x = input(gb, 0);
    tensor indices = input(gb, 1);
    tensor known = axis == 0 ? fixed_dimension(gb, x, indices) : NULL;
    if (!known && (axis == 0 || axis == -2))
        known = rows_from_blocks(gb, x, indices);
    return known ? known : gather(gb, x, axis, indices);
}

static tensor convert_gather_elements(builder *gb)
{
    return emit(gb, NODE(GATHER_ELEMENTS, TENON_INPUTS(input(gb, 0), input(gb, 1)),
                         TENON_WITH(TENON_INTS(AXIS, int_attribute(gb, "axis", 0)))));
}

static tensor convert_gather_nd(builder *gb)
{
    return emit(gb, NODE(GATHER_ND, TENON_INPUTS(input(gb, 0), input(gb, 1)),
                         TENON_WITH(TENON_INTS(BATCH_DIMS, int_attribute(gb, "batch_dims", 0)))));
}

/* The choices are in the order of tenon_combine. */
static int32_t read_combine(builder *gb)
{
    return choice_attribute(gb, "reduction", "none add mul max min");
}

static tensor convert_scatter(builder *gb)
{
    tenon_op op = (tenon_op)variant(gb);
    bool has_axis = op == TENON_OP_SCATTER_ELEMENTS;
    const tenon_attr attrs[] = {TENON_INTS(COMBINE, read_combine(gb)),
                                TENON_INTS(AXIS, has_axis ? int_attribute(gb, "axis", 0) : 0)};
    return emit(
        gb, (node_def){op, TENON_INPUTS(input(gb, 0), input(gb, 1), input(gb, 2)), attrs, has_axis ? 2 : 1});
}

tensor from_start(builder *gb, tensor indices)
{
    indices = cast(gb, indices, TENON_TYPE_INT64);
    return choose(gb, binary(gb, TENON_OP_LESS, indices, integer(gb, 0)), integer(gb, INT32_MIN), indices);
}

/* Writes each sequence's update into its cache, at the position that it names. */
static tensor convert_tensor_scatter(builder *gb)
{
    tensor cache = input(gb, 0);
    tensor update = input(gb, 1);
    int32_t axis = int_attribute(gb, "axis", -2);
    if (axis == 0 || (cache->shape.rank >= 0 && checked_axis(gb, axis, cache->shape.rank) == 0))
        malformed(gb, "the axis must not be that of the batch");
    tensor batch = dim_of(gb, cache, 0);
    tensor length = dim_of(gb, cache, axis);
    tensor lanes = product_of_list(gb, dims_between(gb, cache, 1, axis));
    tensor width = axis == -1 ? VECTOR(gb, 1)
                              : product_of_list(gb, dims_between(gb, cache, (int64_t)axis + 1, INT64_MAX));
    tensor written = dim_of(gb, update, axis);
    tensor places = count_to(gb, written);
    if (optional_input(gb, 2))
        places = add(gb, places, reshape(gb, as_list(gb, input(gb, 2)), JOIN(gb, batch, VECTOR(gb, 1, 1))));
    if (choice_attribute(gb, "mode", "linear circular"))
        places = emit(gb, NODE(MOD, TENON_INPUTS(places, length), TENON_WITH(TENON_INTS(FLOOR, 1))));
    else /* fails a run that would write past the end */
        places = gather(gb, count_to(gb, length), 0, from_start(gb, places));
    tensor all_lanes = multiply(gb, batch, lanes);
    tensor starts =
        reshape(gb, multiply(gb, count_to(gb, all_lanes), length), JOIN(gb, batch, lanes, VECTOR(gb, 1)));
    tensor rows = reshape(gb, cache, JOIN(gb, multiply(gb, all_lanes, length), width));
    tensor indices = unsqueeze(gb, add(gb, starts, places), 3);
    update = reshape(gb, update, JOIN(gb, batch, lanes, written, width));
    return reshape(gb, emit(gb, PLAIN(SCATTER_ND, rows, indices, update)), shape_of(gb, cache));
}

static tensor convert_one_hot(builder *gb)
{
    tensor indices = cast(gb, input(gb, 0), TENON_TYPE_INT64);
    tensor depth = as_scalar(gb, cast(gb, input(gb, 1), TENON_TYPE_INT64));
    tensor values = input(gb, 2);
    int32_t axis = int_attribute(gb, "axis", -1);
    if (gb->importer->opset >= 11)
        indices =
            choose(gb, binary(gb, TENON_OP_LESS, indices, integer(gb, 0)), add(gb, indices, depth), indices);
    indices = unsqueeze(gb, indices, axis);
    tensor hot = binary(gb, TENON_OP_EQUAL, indices, along_axis_of(gb, count_to(gb, depth), indices, axis));
    return choose(gb, hot, gather(gb, values, 0, integer(gb, 1)), gather(gb, values, 0, integer(gb, 0)));
}

/* For each element of x's last two axes, its column minus its row. */
static tensor diagonal_numbers(builder *gb, tensor x)
{
    tensor rows = unsqueeze(gb, count_to(gb, dim_of(gb, x, -2)), 1);
    return subtract(gb, count_to(gb, dim_of(gb, x, -1)), rows);
}

static tensor convert_trilu(builder *gb)
{
    tensor x = input(gb, 0);
    tensor given = optional_input(gb, 1);
    tensor k = given ? as_scalar(gb, given) : integer(gb, 0);
    tensor diagonals = diagonal_numbers(gb, x);
    tensor kept = flag_attribute(gb, "upper", true) ? binary(gb, TENON_OP_LESS_EQUAL, k, diagonals)
                                                    : binary(gb, TENON_OP_LESS_EQUAL, diagonals, k);
    return choose(gb, kept, x, number_like(gb, x, 0));
}

static tensor convert_eye_like(builder *gb)
{
    tensor x = of_rank(gb, input(gb, 0), 2, "the input");
    tenon_type type = x->type;
    if (has_attribute(gb, "dtype")) {
        gb->importer->node->result_type = count_attribute(gb, "dtype");
        type = working_type(gb, gb->importer->node->result_type, span_of("dtype"));
    }
    return cast(gb,
                binary(gb, TENON_OP_EQUAL, diagonal_numbers(gb, x), integer(gb, int_attribute(gb, "k", 0))),
                type);
}

static tensor convert_reverse_sequence(builder *gb)
{
    tensor x = input(gb, 0);
    int32_t time_axis = int_attribute(gb, "time_axis", 0);
    if ((time_axis != 0 && time_axis != 1) || int_attribute(gb, "batch_axis", 1) != 1 - time_axis)
        malformed(gb, "one of \"time_axis\" and \"batch_axis\" must be 0, and the other 1");
    tensor lengths =
        along_axis(gb, reshape(gb, input(gb, 1), dim_of(gb, x, 1 - time_axis)), 1 - time_axis, 2);
    tensor steps = along_axis(gb, count_to(gb, dim_of(gb, x, time_axis)), time_axis, 2);
    tensor sources = choose(gb, binary(gb, TENON_OP_LESS, steps, lengths),
                            subtract(gb, plus(gb, lengths, -1), steps), steps);
    if (time_axis == 1)
        return emit(gb, NODE(GATHER, TENON_INPUTS(x, sources),
                             TENON_WITH(TENON_INTS(AXIS, 1), TENON_INTS(BATCH_DIMS, 1))));
    tensor sequences = binary(gb, TENON_OP_EXPAND, count_to(gb, dim_of(gb, x, 1)), shape_of(gb, sources));
    return binary(gb, TENON_OP_GATHER_ND, x,
                  concat(gb, 2, TENON_INPUTS(unsqueeze(gb, sources, 2), unsqueeze(gb, sequences, 2))));
}

const converter index_converters[] = {
    {"EyeLike", convert_eye_like, 0, 0},
    {"Gather", convert_gather, 0, KEEPS_QUANT},
    {"GatherElements", convert_gather_elements, 0, KEEPS_QUANT},
    {"GatherND", convert_gather_nd, 0, KEEPS_QUANT},
    {"OneHot", convert_one_hot, 0, 0},
    {"ReverseSequence", convert_reverse_sequence, 0, KEEPS_QUANT},
    {"Scatter", convert_scatter, TENON_OP_SCATTER_ELEMENTS, 0},
    {"ScatterElements", convert_scatter, TENON_OP_SCATTER_ELEMENTS, 0},
    {"ScatterND", convert_scatter, TENON_OP_SCATTER_ND, 0},
    {"TensorScatter", convert_tensor_scatter, 0, 0},
    {"Trilu", convert_trilu, 0, 0},
    {0},
};
