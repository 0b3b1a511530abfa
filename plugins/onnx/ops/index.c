/* Operators that pick elements by position. */
#include "../convert.h"

/* Exporters read one dimension out of a whole shape. If that one is fixed, so is all that follows from it. */
static tensor fixed_dimension(importer *im, tensor x, tensor index)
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
    return size < 0 ? NULL : integer(im, size);
}

static tensor convert_gather(importer *im)
{
    tensor x = input(im, 0);
    tensor indices = input(im, 1);
    int32_t axis = int_attribute(im, "axis", 0);
    tensor known = axis == 0 ? fixed_dimension(im, x, indices) : NULL;
    return known ? known : gather(im, x, axis, indices);
}

static tensor convert_gather_elements(importer *im)
{
    return emit(im, TENON_OP_GATHER_ELEMENTS, TENON_INPUTS(input(im, 0), input(im, 1)),
                TENON_WITH(TENON_INTS(AXIS, int_attribute(im, "axis", 0))));
}

static tensor convert_gather_nd(importer *im)
{
    return emit(im, TENON_OP_GATHER_ND, TENON_INPUTS(input(im, 0), input(im, 1)),
                TENON_WITH(TENON_INTS(BATCH_DIMS, int_attribute(im, "batch_dims", 0))));
}

/* The choices are in the order of tenon_combine. */
static int32_t read_combine(importer *im)
{
    return choice_attribute(im, "reduction", "none add mul max min");
}

static tensor convert_scatter_elements(importer *im)
{
    return emit(
        im, TENON_OP_SCATTER_ELEMENTS, TENON_INPUTS(input(im, 0), input(im, 1), input(im, 2)),
        TENON_WITH(TENON_INTS(AXIS, int_attribute(im, "axis", 0)), TENON_INTS(COMBINE, read_combine(im))));
}

static tensor convert_scatter_nd(importer *im)
{
    return emit(im, TENON_OP_SCATTER_ND, TENON_INPUTS(input(im, 0), input(im, 1), input(im, 2)),
                TENON_WITH(TENON_INTS(COMBINE, read_combine(im))));
}

static tensor convert_one_hot(importer *im)
{
    tensor indices = cast(im, input(im, 0), TENON_TYPE_INT64);
    tensor depth = as_scalar(im, cast(im, input(im, 1), TENON_TYPE_INT64));
    tensor values = input(im, 2);
    expect_rank(im, indices, 0, TENON_MAX_RANK - 1, "the tensor of indices");
    int32_t rank = indices->shape.rank + 1;
    int32_t axis = axis_within(im, int_attribute(im, "axis", -1), rank);
    if (im->opset >= 11)
        indices =
            choose(im, binary(im, TENON_OP_LESS, indices, integer(im, 0)), add(im, indices, depth), indices);
    tensor hot = binary(im, TENON_OP_EQUAL, unsqueeze(im, indices, axis),
                        along_axis(im, count_to(im, depth), axis, rank));
    return choose(im, hot, gather(im, values, 0, integer(im, 1)), gather(im, values, 0, integer(im, 0)));
}

/* For each element of x's last two axes, its column less its row. */
static tensor diagonal_numbers(importer *im, tensor x)
{
    tensor rows = unsqueeze(im, count_to(im, dim_of(im, x, -2)), 1);
    return subtract(im, count_to(im, dim_of(im, x, -1)), rows);
}

static tensor convert_trilu(importer *im)
{
    tensor x = input(im, 0);
    tensor given = optional_input(im, 1);
    tensor k = given ? as_scalar(im, given) : integer(im, 0);
    tensor diagonals = diagonal_numbers(im, x);
    tensor kept = flag_attribute(im, "upper", true) ? binary(im, TENON_OP_LESS_EQUAL, k, diagonals)
                                                    : binary(im, TENON_OP_LESS_EQUAL, diagonals, k);
    return choose(im, kept, x, number(im, x->type, 0));
}

static tensor convert_eye_like(importer *im)
{
    tensor x = input(im, 0);
    expect_rank(im, x, 2, 2, "the input");
    tenon_type type = x->type;
    if (has_attribute(im, "dtype")) {
        im->node->result_type = count_attribute(im, "dtype");
        type = working_type(im, im->node->result_type, span_of("dtype"));
    }
    return cast(im,
                binary(im, TENON_OP_EQUAL, diagonal_numbers(im, x), integer(im, int_attribute(im, "k", 0))),
                type);
}

const converter index_converters[] = {
    {"EyeLike", convert_eye_like, 0, 0},
    {"Gather", convert_gather, 0, KEEPS_QUANT},
    {"GatherElements", convert_gather_elements, 0, KEEPS_QUANT},
    {"GatherND", convert_gather_nd, 0, KEEPS_QUANT},
    {"OneHot", convert_one_hot, 0, 0},
    {"Scatter", convert_scatter_elements, 0, 0},
    {"ScatterElements", convert_scatter_elements, 0, 0},
    {"ScatterND", convert_scatter_nd, 0, 0},
    {"Trilu", convert_trilu, 0, 0},
    {0},
};
