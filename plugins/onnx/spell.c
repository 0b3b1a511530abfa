/* Short spellings of the nodes that converters need most. */
#include "convert.h"

void emit_node(importer *im, tenon_op op, const tensor *inputs, uint32_t input_count, const tenon_attr *attrs,
               uint32_t attr_count, const tensor *outputs, uint32_t output_count)
{
    if (!tenon_emit_node(&im->at, op, inputs, input_count, attrs, attr_count, outputs, output_count))
        require_tensor(im, NULL);
}

tensor new_tensor(importer *im, const storage *as)
{
    return require_tensor(
        im, tenon_new_tensor(im->call, NULL, as ? as->type : TENON_TYPE_UNKNOWN, as ? &as->quant : NULL));
}

static bool takes_rounding(tenon_op op)
{
    return op == TENON_OP_CONV || op == TENON_OP_DEPTHWISE_CONV || op == TENON_OP_AVERAGE_POOL ||
           op == TENON_OP_FULLY_CONNECTED || op == TENON_OP_MATMUL || op == TENON_OP_ADD ||
           op == TENON_OP_MUL || op == TENON_OP_REDUCE_MEAN || op == TENON_OP_QUANTIZE;
}

tensor emit_as(importer *im, const storage *as, tenon_op op, const tensor *inputs, uint32_t input_count,
               const tenon_attr *attrs, uint32_t attr_count)
{
    tensor result = new_tensor(im, as);
    static const int32_t half_even = TENON_ROUNDING_HALF_EVEN;
    if (as && as->quant.count && takes_rounding(op)) {
        tenon_attr *more = reserve(im, attr_count + 1, sizeof *more);
        for (uint32_t i = 0; i < attr_count; i++)
            more[i] = attrs[i];
        more[attr_count++] = tenon_make_attr(TENON_ATTR_ROUNDING, &half_even, 1);
        attrs = more;
    }
    emit_node(im, op, inputs, input_count, attrs, attr_count, &result, 1);
    return result;
}

tensor emit(importer *im, tenon_op op, const tensor *inputs, uint32_t input_count, const tenon_attr *attrs,
            uint32_t attr_count)
{
    return emit_as(im, NULL, op, inputs, input_count, attrs, attr_count);
}

bool folds(importer *im, tensor x)
{
    return tenon_is_constant(x) || im->call->host->fold(im->call, x);
}

tensor unary(importer *im, tenon_op op, tensor x)
{
    return emit(im, op, TENON_INPUTS(x), TENON_PLAIN);
}

tensor binary(importer *im, tenon_op op, tensor a, tensor b)
{
    return emit(im, op, TENON_INPUTS(a, b), TENON_PLAIN);
}

tensor add(importer *im, tensor a, tensor b)
{
    return b ? binary(im, TENON_OP_ADD, a, b) : a;
}

tensor subtract(importer *im, tensor a, tensor b)
{
    return b ? binary(im, TENON_OP_SUB, a, b) : a;
}

tensor multiply(importer *im, tensor a, tensor b)
{
    return binary(im, TENON_OP_MUL, a, b);
}

tensor divide(importer *im, tensor a, tensor b)
{
    return binary(im, TENON_OP_DIV, a, b);
}

tensor scaled(importer *im, tensor x, double factor)
{
    return factor == 1 ? x : multiply(im, x, number(im, x->type, factor));
}

tensor choose(importer *im, tensor condition, tensor a, tensor b)
{
    return emit_as(im, &(storage){.type = a->type}, TENON_OP_SELECT, TENON_INPUTS(condition, a, b),
                   TENON_PLAIN);
}

tensor clamp(importer *im, tensor x, float least, float most)
{
    return emit(im, TENON_OP_CLAMP, TENON_INPUTS(x),
                TENON_WITH(TENON_FLOATS(MIN, least), TENON_FLOATS(MAX, most)));
}

tensor cast(importer *im, tensor x, tenon_type type)
{
    if (x->type == type)
        return x;
    return emit_as(im, &(storage){.type = type}, TENON_OP_CAST, TENON_INPUTS(x), TENON_PLAIN);
}

tensor to_float(importer *im, tensor x)
{
    return x && x->type != TENON_TYPE_FLOAT64 ? cast(im, x, TENON_TYPE_FLOAT32) : x;
}

tensor relabel(importer *im, tensor x, const tenon_quant *quant)
{
    storage as = {x->type, quant ? *quant : (tenon_quant){0}};
    if (tenon_quant_equal(&x->quant, &as.quant))
        return x;
    if (!tenon_is_constant(x))
        return emit_as(im, &as, TENON_OP_CAST, TENON_INPUTS(x), TENON_PLAIN);
    tensor copy = notes_of(im, x)->relabelled;
    if (!copy || !tenon_quant_equal(&copy->quant, &as.quant)) {
        copy = constant_view(im, x, x->shape, quant);
        notes_of(im, x)->relabelled = copy;
    }
    return copy;
}

tensor reduce(importer *im, tenon_op op, tensor x, int_list axes, bool keep_dims)
{
    const tenon_attr attrs[] = {TENON_INTS(KEEP_DIMS, keep_dims), LIST_ATTR(AXES, axes)};
    return emit(im, op, TENON_INPUTS(x), attrs, axes.count ? 2 : 1);
}

static tensor scalar(importer *im, tenon_type type, const void *bytes)
{
    return require_tensor(im, tenon_copy_constant(im->call, NULL, type, TENON_SCALAR_SHAPE, NULL, bytes));
}

tensor number(importer *im, tenon_type type, double real)
{
    if (type == TENON_TYPE_FLOAT64)
        return scalar(im, type, &real);
    if (type == TENON_TYPE_FLOAT32)
        return scalar(im, type, &(float){(float)real});
    if (real != trunc(real) || fabs(real) > 0x1p24)
        refuse(im, "the number %g does not suit %s operands", real, tenon_type_name(type));
    int64_t whole = (int64_t)real; /* its first bytes are the same number in any narrower type */
    return scalar(im, type, &whole);
}

tensor integer(importer *im, int64_t whole)
{
    return scalar(im, TENON_TYPE_INT64, &whole);
}

tensor vector(importer *im, const int64_t *values, uint32_t count)
{
    return require_tensor(im, tenon_int64_vector(im->call, values, count));
}

tensor count_to(importer *im, tensor limit)
{
    return emit(im, TENON_OP_RANGE, TENON_INPUTS(integer(im, 0), as_scalar(im, limit), integer(im, 1)),
                TENON_PLAIN);
}

int32_t rank_of(importer *im, tensor x)
{
    if (x->shape.rank < 0)
        refuse(im, "the rank of \"%.120s\" must be known when the model is loaded", x->name);
    return x->shape.rank;
}

void expect_rank(importer *im, tensor x, int32_t least, int32_t most, const char *what)
{
    int32_t rank = rank_of(im, x);
    if (rank < least)
        malformed(im, "%s has %d axes, but needs at least %d", what, rank, least);
    if (rank > most)
        refuse(im, "%s has %d axes; at most %d are supported", what, rank, most);
}

int32_t axis_within(importer *im, int32_t axis, int32_t rank)
{
    if (axis < -rank || axis >= rank)
        malformed(im, "axis %d is out of range for %d axes", axis, rank);
    return axis < 0 ? axis + rank : axis;
}

int_list axis_range(int32_t first, int32_t end)
{
    int_list axes = {0};
    while (first < end)
        axes.at[axes.count++] = first++;
    return axes;
}

static bool dims_are_known(tensor x, int32_t first, int32_t end)
{
    for (int32_t i = first; i < end; i++)
        if (x->shape.dims[i] < 0)
            return false;
    return true;
}

tensor dims_of(importer *im, tensor x, int32_t first, int32_t end)
{
    int_list axes = axis_range(first, end);
    if (!dims_are_known(x, first, end))
        return emit(im, TENON_OP_SHAPE, TENON_INPUTS(x), TENON_WITH(LIST_ATTR(AXES, axes)));
    int64_t dims[TENON_MAX_RANK] = {0};
    for (uint32_t i = 0; i < axes.count; i++)
        dims[i] = x->shape.dims[axes.at[i]];
    return vector(im, dims, axes.count);
}

tensor dim_of(importer *im, tensor x, int32_t axis)
{
    int32_t first = axis_within(im, axis, rank_of(im, x));
    return dims_of(im, x, first, first + 1);
}

tensor shape_of(importer *im, tensor x)
{
    return x->shape.rank < 0 ? unary(im, TENON_OP_SHAPE, x) : dims_of(im, x, 0, x->shape.rank);
}

tensor sizes_along(importer *im, tensor x, int_list axes)
{
    if (x->shape.rank < 0)
        return gather(im, shape_of(im, x), 0,
                      require_tensor(im, tenon_int32_vector(im->call, axes.at, axes.count)));
    tensor *sizes = reserve(im, axes.count, sizeof *sizes);
    for (uint32_t i = 0; i < axes.count; i++)
        sizes[i] = dim_of(im, x, axes.at[i]);
    return concat(im, 0, sizes, axes.count);
}

/* Below 0 if a dimension is free, or if no dimension could be that large. */
static int64_t known_product(tensor x, int32_t first, int32_t end)
{
    int64_t product = 1;
    for (int32_t i = first; i < end; i++) {
        if (x->shape.dims[i] < 0 || product > INT32_MAX)
            return TENON_UNKNOWN;
        product *= x->shape.dims[i];
    }
    return product;
}

tensor product_of(importer *im, tensor x, int32_t first, int32_t end)
{
    int64_t known = known_product(x, first, end);
    if (known >= 0)
        return VECTOR(im, known);
    tensor dims = dims_of(im, x, first, end);
    return end - first == 1 ? dims : reduce(im, TENON_OP_REDUCE_PRODUCT, dims, axis_range(0, 1), true);
}

tensor concat(importer *im, int32_t axis, const tensor *parts, uint32_t count)
{
    return emit(im, TENON_OP_CONCAT, parts, count, TENON_WITH(TENON_INTS(AXIS, axis)));
}

tensor reshape(importer *im, tensor x, tensor shape)
{
    return binary(im, TENON_OP_RESHAPE, x, shape);
}

tensor reshape_keeping(importer *im, tensor x, tensor shape)
{
    return emit(im, TENON_OP_RESHAPE, TENON_INPUTS(x, shape), TENON_WITH(TENON_INTS(COPY_ZEROS, 1)));
}

tensor as_scalar(importer *im, tensor x)
{
    return x->shape.rank == 0 ? x : reshape(im, x, dims_of(im, x, 0, 0));
}

tensor flatten(importer *im, tensor x, int32_t axis)
{
    int32_t rank = rank_of(im, x);
    int64_t rows = known_product(x, 0, axis);
    int64_t columns = known_product(x, axis, rank);
    /* A constant shape keeps the known dimension known. */
    if (rows > 0 || columns > 0 || (rows == 0 && columns == 0))
        return reshape(im, x, VECTOR(im, rows, columns));
    return reshape(im, x, JOIN(im, product_of(im, x, 0, axis), product_of(im, x, axis, rank)));
}

tensor transpose(importer *im, tensor x, const int32_t *order, uint32_t count)
{
    return emit(im, TENON_OP_TRANSPOSE, TENON_INPUTS(x),
                TENON_WITH(tenon_make_attr(TENON_ATTR_PERMUTATION, order, count)));
}

tensor squeeze(importer *im, tensor x, int32_t axis)
{
    return emit(im, TENON_OP_SQUEEZE, TENON_INPUTS(x), TENON_WITH(TENON_INTS(AXES, axis)));
}

tensor unsqueeze(importer *im, tensor x, int32_t axis)
{
    return emit(im, TENON_OP_UNSQUEEZE, TENON_INPUTS(x), TENON_WITH(TENON_INTS(AXES, axis)));
}

tensor slice(importer *im, tensor x, int32_t axis, tensor start, tensor end)
{
    return emit(im, TENON_OP_SLICE, TENON_INPUTS(x, start, end), TENON_WITH(TENON_INTS(AXES, axis)));
}

tensor slice_at(importer *im, tensor x, int32_t axis, int64_t start, int64_t end)
{
    return slice(im, x, axis, VECTOR(im, start), VECTOR(im, end));
}

tensor gather(importer *im, tensor x, int32_t axis, tensor indices)
{
    return emit(im, TENON_OP_GATHER, TENON_INPUTS(x, indices), TENON_WITH(TENON_INTS(AXIS, axis)));
}

tensor along_axis(importer *im, tensor x, int32_t axis, int32_t rank)
{
    int64_t dims[TENON_MAX_RANK] = {-1, 1, 1, 1, 1, 1, 1, 1};
    if (rank - axis == 1 && x->shape.rank == 1)
        return x;
    return reshape(im, x, vector(im, dims, (uint32_t)(rank - axis)));
}
