/* Operators that take or replace parts of a tensor. */
#include "tflite.h"

void convert_slice(operation *op)
{
    tensor starts = as_int64(op->gb, op->in[1]);
    tensor sizes = as_int64(op->gb, op->in[2]);
    tensor to_end = emit(op->gb, PLAIN(LESS, sizes, VECTOR(op->gb, 0)));
    tensor ends = emit(op->gb, PLAIN(SELECT, to_end, VECTOR(op->gb, INT32_MAX), add(op->gb, starts, sizes)));
    finish(op, PLAIN(SLICE, op->in[0], starts, ends));
}

enum { BEGIN_MASK, END_MASK, ELLIPSIS_MASK, NEW_AXIS_MASK, SHRINK_MASK, ENDS_ARE_OFFSETS };
enum { MAX_ENTRIES = 2 * TENON_MAX_RANK, FAR_END = -2, FAR_START = -1 };

/* A strided slice as a plain slice, a squeeze and an unsqueeze. */
typedef struct slicing {
    uint32_t count;
    int32_t axes[TENON_MAX_RANK];
    int64_t steps[TENON_MAX_RANK];
    int64_t starts[TENON_MAX_RANK]; /* indices into the begin and end inputs; see picked_bounds() */
    int64_t ends[TENON_MAX_RANK];
    uint32_t dropped; /* axes of the input */
    uint32_t added;   /* axes of the output */
} slicing;

static bool masked(const operation *op, size_t mask, uint32_t entry)
{
    return (uint32_t)option_int(op, mask, 0) >> entry & 1;
}

static void slice_axis(operation *op, slicing *how, uint32_t entry, int32_t axis, int32_t stride)
{
    uint32_t i = how->count++;
    bool shrinks = masked(op, SHRINK_MASK, entry);
    if (stride == 0)
        malformed(op->gb, "a stride is 0");
    /* An axis that shrinks gets a huge step and an open end. That takes one element even at index -1, where
     * start + 1 would be an end of 0. */
    how->axes[i] = axis;
    how->steps[i] = shrinks ? INT32_MAX : stride;
    bool forward = how->steps[i] > 0;
    how->starts[i] = !masked(op, BEGIN_MASK, entry) ? (int64_t)entry : forward ? FAR_START : FAR_END;
    how->ends[i] = !masked(op, END_MASK, entry) && !shrinks ? (int64_t)entry : forward ? FAR_END : FAR_START;
    how->dropped |= (uint32_t)shrinks << axis;
}

static slicing read_slicing(operation *op)
{
    slicing how = {0};
    int32_t strides[MAX_ENTRIES];
    uint32_t entries = constant_ints(op, 3, strides, MAX_ENTRIES);
    int32_t rank = operand_rank(op, 0);
    int32_t skipped = rank;
    for (uint32_t i = 0; i < entries; i++)
        skipped -= !masked(op, ELLIPSIS_MASK, i) && !masked(op, NEW_AXIS_MASK, i);
    if (skipped < 0)
        malformed(op->gb, "it slices more axes than the input's %d", rank);
    for (int32_t i = 0, axis = 0, output_axis = 0; i < (int32_t)entries; i++) {
        if (masked(op, ELLIPSIS_MASK, i)) {
            axis += skipped;
            output_axis += skipped;
            skipped = 0;
        } else if (masked(op, NEW_AXIS_MASK, i)) {
            how.added |= 1U << output_axis++;
        } else {
            slice_axis(op, &how, i, axis++, strides[i]);
            output_axis += !masked(op, SHRINK_MASK, i);
        }
    }
    if (how.added >> TENON_MAX_RANK)
        refuse(op->gb, "its output has more than %d dimensions", TENON_MAX_RANK);
    return how;
}

/* Gathers from the given bounds, after appending the two extremes that FAR_END and FAR_START index. */
static tensor picked_bounds(operation *op, tensor given, const int64_t *picks, uint32_t count)
{
    tensor all = JOIN(op->gb, given, VECTOR(op->gb, INT32_MAX, INT32_MIN));
    return emit(op->gb, PLAIN(GATHER, all, int64_vector(op->gb, picks, count)));
}

void convert_strided_slice(operation *op)
{
    slicing how = read_slicing(op);
    int_list dropped = axes_in(how.dropped);
    int_list added = axes_in(how.added);
    tensor x = op->in[0];
    if (how.count) {
        tensor starts = as_int64(op->gb, op->in[1]);
        tensor ends = as_int64(op->gb, op->in[2]);
        if (option_flag(op, ENDS_ARE_OFFSETS))
            ends = add(op->gb, starts, ends);
        x = finish_if(op, !how.dropped && !how.added,
                      NODE(SLICE,
                           TENON_INPUTS(x, picked_bounds(op, starts, how.starts, how.count),
                                        picked_bounds(op, ends, how.ends, how.count),
                                        int64_vector(op->gb, how.steps, how.count)),
                           TENON_WITH(ARRAY_ATTR(AXES, how.axes, how.count))));
    }
    if (how.dropped)
        x = finish_if(op, !how.added, NODE(SQUEEZE, &x, 1, TENON_WITH(LIST_ATTR(AXES, dropped))));
    if (how.added)
        finish(op, NODE(UNSQUEEZE, &x, 1, TENON_WITH(LIST_ATTR(AXES, added))));
    else if (!how.count)
        finish(op, PLAIN(CAST, x));
}

#define PART(x, start, end, axis) NODE(SLICE, TENON_INPUTS(x, start, end), TENON_WITH(TENON_INTS(AXES, axis)))

void convert_split(operation *op)
{
    int32_t axis = checked_axis(op->gb, constant_int(op, 0), operand_rank(op, 1));
    int64_t parts = (int64_t)op->outputs.count;
    int32_t length = operand_dim(op, 1, axis);
    if (length > 0 && length % parts)
        malformed(op->gb, "%d elements do not split into %lld equal parts", length, (long long)parts);
    tensor size = emit(op->gb, PLAIN(DIV, dim_of(op->gb, op->in[1], axis), VECTOR(op->gb, parts)));
    tensor start = VECTOR(op->gb, 0);
    for (int64_t i = 0; i < parts; i++) {
        tensor end = multiply(op->gb, size, VECTOR(op->gb, i + 1));
        finish_output(op, (size_t)i, PART(op->in[1], start, end, axis));
        start = end;
    }
}

void convert_split_v(operation *op)
{
    int32_t axis = checked_axis(op->gb, constant_int(op, 2), operand_rank(op, 0));
    uint32_t parts = (uint32_t)op->outputs.count;
    int32_t *sizes = temporary(op->gb, parts, sizeof *sizes);
    if (constant_ints(op, 1, sizes, parts) != parts)
        malformed(op->gb, "it needs one size for each output");
    int64_t total = 0;
    uint32_t open_sizes = 0;
    for (uint32_t i = 0; i < parts; i++) {
        total += sizes[i] < 0 ? 0 : sizes[i];
        open_sizes += sizes[i] < 0;
    }
    int32_t length = operand_dim(op, 0, axis);
    if (open_sizes > 1 || (length >= 0 && (open_sizes ? total > length : total != length)))
        malformed(op->gb, "its sizes do not add up to the input's %d", length);

    /* After a size of -1 the bounds count from the end, so the length need not be known. */
    int64_t start = 0;
    bool from_end = false;
    for (uint32_t i = 0; i < parts; i++) {
        int64_t first = from_end && start == 0 ? INT32_MAX : start;
        start += sizes[i] < 0 ? -total : sizes[i];
        from_end |= sizes[i] < 0;
        int64_t end = from_end && start == 0 ? INT32_MAX : start;
        finish_output(op, i, PART(op->in[0], VECTOR(op->gb, first), VECTOR(op->gb, end), axis));
    }
}

void convert_unpack(operation *op)
{
    enum { AXIS = 1 };
    int32_t axis = checked_axis(op->gb, option_int(op, AXIS, 0), operand_rank(op, 0));
    int64_t parts = (int64_t)op->outputs.count;
    int32_t length = operand_dim(op, 0, axis);
    if (length >= 0 && length != parts)
        malformed(op->gb, "it has %lld outputs for %d slices", (long long)parts, length);
    for (int64_t i = 0; i < parts; i++) {
        tensor part = slice_at(op->gb, op->in[0], axis, i, i + 1);
        finish_output(op, (size_t)i, NODE(SQUEEZE, &part, 1, TENON_WITH(TENON_INTS(AXES, axis))));
    }
}

void convert_reverse(operation *op)
{
    int32_t axes[TENON_MAX_RANK];
    int64_t back[TENON_MAX_RANK] = {0};
    int64_t ends[TENON_MAX_RANK] = {0};
    uint32_t count = constant_ints(op, 1, axes, TENON_MAX_RANK);
    for (uint32_t i = 0; i < count; i++) {
        back[i] = -1;
        ends[i] = INT32_MIN;
    }
    tensor minus_ones = int64_vector(op->gb, back, count);
    finish(op, NODE(SLICE, TENON_INPUTS(op->in[0], minus_ones, int64_vector(op->gb, ends, count), minus_ones),
                    TENON_WITH(ARRAY_ATTR(AXES, axes, count))));
}

void convert_gather(operation *op)
{
    enum { AXIS, BATCH_DIMS };
    int32_t batch_dims = option_int(op, BATCH_DIMS, 0);
    if (batch_dims < 0)
        batch_dims += operand_rank(op, 1);
    finish(op,
           NODE(GATHER, op->in, 2,
                TENON_WITH(TENON_INTS(AXIS, option_int(op, AXIS, 0)), TENON_INTS(BATCH_DIMS, batch_dims))));
}

static tensor rows_of(operation *op, bool last, tensor table)
{
    return finish_if(op, last, NODE(GATHER, TENON_INPUTS(table, op->in[0]), TENON_WITH(TENON_INTS(AXIS, 0))));
}

/* A quantised table stays so: only the rows that are looked up become float. */
void convert_embedding_lookup(operation *op)
{
    tensor table = op->in[1];
    if (!table->quant.count || output_file_type(op) != TYPE_FLOAT32) {
        rows_of(op, true, table);
        return;
    }
    require_constant(op, 1);
    /* TensorFlow Lite reads such a table as signed and symmetric, whatever the file says. */
    if (tenon_type_bytes(table->type) != 1 || table->shape.rank < 2 ||
        (table->quant.count > 1 && table->quant.axis))
        refuse(op->gb, "a quantised table needs 8 or 4 bits, and one scale or one for each row");
    tenon_shape scale_shape = {table->shape.rank, {(int32_t)table->quant.count, 1, 1, 1, 1, 1, 1, 1}};
    tensor scales = copy_constant(op->gb, NULL, TENON_TYPE_FLOAT32, scale_shape, NULL, table->quant.scales);
    tensor stored = copy_constant(op->gb, table->name, TENON_TYPE_INT8, table->shape, NULL, table->data);
    tensor rows = emit_as(op->gb, TENON_TYPE_FLOAT32, NULL, PLAIN(CAST, rows_of(op, false, stored)));
    finish(op, PLAIN(MUL, rows, table->quant.count > 1 ? rows_of(op, false, scales) : scales));
}

void convert_scatter_nd(operation *op)
{
    if (op->in[1]->quant.count)
        refuse(op->gb, "quantised updates are not supported");
    tensor zeros = emit(op->gb, PLAIN(EXPAND, integer_as(op->gb, 0, op->in[1]->type), op->in[2]));
    finish(op, NODE(SCATTER_ND, TENON_INPUTS(zeros, op->in[0], op->in[1]),
                    TENON_WITH(TENON_INTS(COMBINE, TENON_COMBINE_ADD))));
}

static tensor between_zero_and(operation *op, tensor x, tensor max)
{
    return emit(op->gb, PLAIN(MAXIMUM, emit(op->gb, PLAIN(MINIMUM, x, max)), VECTOR(op->gb, 0)));
}

/* The start is known only at run time. So the update is gathered to the size of the whole tensor, and a mask
 * selects it inside its window. */
void convert_update_slice(operation *op)
{
    int32_t rank = operand_rank(op, 0);
    tensor update = op->in[1];
    tensor starts = as_int64(op->gb, op->in[2]);
    tensor outside = integer_as(op->gb, 0, TENON_TYPE_BOOL);
    require_input_rank(op, 1, rank);
    for (int32_t axis = 0; axis < rank; axis++) {
        if (operand_dim(op, 0, axis) >= 0 && operand_dim(op, 0, axis) == operand_dim(op, 1, axis))
            continue;
        tensor length = dim_of(op->gb, op->in[0], axis);
        tensor size = dim_of(op->gb, op->in[1], axis);
        tensor start = emit(op->gb, PLAIN(GATHER, starts, VECTOR(op->gb, axis)));
        start = between_zero_and(op, start, subtract(op->gb, length, size));
        tensor wanted = subtract(op->gb, count_to(op->gb, length), start);
        tensor nearest = between_zero_and(op, wanted, subtract(op->gb, size, VECTOR(op->gb, 1)));
        update = gather(op->gb, update, axis, nearest);
        tensor missed = emit(op->gb, PLAIN(NOT_EQUAL, wanted, nearest));
        outside = emit(op->gb, PLAIN(OR, outside, with_trailing_axes(op->gb, missed, rank - 1 - axis)));
    }
    finish(op, PLAIN(SELECT, outside, op->in[0], update));
}
