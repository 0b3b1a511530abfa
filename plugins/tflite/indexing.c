/* Operators that take or replace parts of a tensor. */
#include "tflite.h"

void convert_slice(operation *op)
{
    value starts = as_int64(op, op->in[1]);
    value sizes = as_int64(op, op->in[2]);
    value to_end = step(op, PLAIN(LESS, sizes, TENON_VECTOR(op->call, 0)));
    value ends = step(
        op, PLAIN(SELECT, to_end, TENON_VECTOR(op->call, INT32_MAX), step(op, PLAIN(ADD, starts, sizes))));
    finish(op, PLAIN(SLICE, op->in[0], starts, ends));
}

enum { BEGIN_MASK, END_MASK, ELLIPSIS_MASK, NEW_AXIS_MASK, SHRINK_MASK, ENDS_ARE_OFFSETS };
enum { MOST_ENTRIES = 2 * TENON_MAX_RANK, FAR_END = -2, FAR_START = -1 };

/* A strided slice as a plain slice, a squeeze and an unsqueeze. */
typedef struct slicing {
    uint32_t count;
    int32_t axes[TENON_MAX_RANK];
    int64_t steps[TENON_MAX_RANK];
    int64_t starts[TENON_MAX_RANK]; /* entries of the operator's own vectors, or FAR_END or FAR_START */
    int64_t ends[TENON_MAX_RANK];
    uint32_t dropped; /* axes of the input */
    uint32_t added;   /* axes of the output */
} slicing;

static bool masked(const operation *op, size_t mask, uint32_t entry)
{
    return (uint32_t)option_int(op, mask, 0) >> entry & 1;
}

static void slice_axis(operation *op, slicing *plan, uint32_t entry, int32_t axis, int32_t stride)
{
    uint32_t i = plan->count++;
    bool shrinks = masked(op, SHRINK_MASK, entry);
    if (stride == 0)
        malformed(op, "a stride is 0");
    /* A step past any end takes one element, even at -1, which has no end to name. */
    plan->axes[i] = axis;
    plan->steps[i] = shrinks ? INT32_MAX : stride;
    bool forward = plan->steps[i] > 0;
    plan->starts[i] = !masked(op, BEGIN_MASK, entry) ? (int64_t)entry : forward ? FAR_START : FAR_END;
    plan->ends[i] = !masked(op, END_MASK, entry) && !shrinks ? (int64_t)entry : forward ? FAR_END : FAR_START;
    plan->dropped |= (uint32_t)shrinks << axis;
}

static slicing plan_slicing(operation *op)
{
    slicing plan = {0};
    int32_t strides[MOST_ENTRIES];
    uint32_t entries = constant_ints(op, 3, strides, MOST_ENTRIES);
    int32_t rank = operand_rank(op, 0);
    int32_t skipped = rank;
    for (uint32_t i = 0; i < entries; i++)
        skipped -= !masked(op, ELLIPSIS_MASK, i) && !masked(op, NEW_AXIS_MASK, i);
    if (skipped < 0) {
        malformed(op, "it slices more axes than the input's %d", rank);
        return plan;
    }
    for (int32_t i = 0, axis = 0, output_axis = 0; i < (int32_t)entries; i++) {
        if (masked(op, ELLIPSIS_MASK, i)) {
            axis += skipped;
            output_axis += skipped;
            skipped = 0;
        } else if (masked(op, NEW_AXIS_MASK, i)) {
            plan.added |= 1U << output_axis++;
        } else {
            slice_axis(op, &plan, i, axis++, strides[i]);
            output_axis += !masked(op, SHRINK_MASK, i);
        }
    }
    if (plan.added >> TENON_MAX_RANK)
        refuse(op, "its output has more than %d dimensions", TENON_MAX_RANK);
    return plan;
}

static value picked_bounds(operation *op, value given, const int64_t *picks, uint32_t count)
{
    value all = joined(op, TENON_INPUTS(given, TENON_VECTOR(op->call, INT32_MAX, INT32_MIN)));
    return step(op, PLAIN(GATHER, all, tenon_int64_vector(op->call, picks, count)));
}

void convert_strided_slice(operation *op)
{
    slicing plan = plan_slicing(op);
    int32_t axes[TENON_MAX_RANK];
    value x = op->in[0];
    if (plan.count) {
        value starts = as_int64(op, op->in[1]);
        value ends = as_int64(op, op->in[2]);
        if (option_flag(op, ENDS_ARE_OFFSETS))
            ends = step(op, PLAIN(ADD, starts, ends));
        x = chain(op, !plan.dropped && !plan.added,
                  NODE(SLICE,
                       TENON_INPUTS(x, picked_bounds(op, starts, plan.starts, plan.count),
                                    picked_bounds(op, ends, plan.ends, plan.count),
                                    tenon_int64_vector(op->call, plan.steps, plan.count)),
                       TENON_WITH(LIST(AXES, plan.axes, plan.count))));
    }
    if (plan.dropped)
        x = chain(op, !plan.added,
                  NODE(SQUEEZE, &x, 1, TENON_WITH(LIST(AXES, axes, axes_in(plan.dropped, axes)))));
    if (plan.added)
        finish(op, NODE(UNSQUEEZE, &x, 1, TENON_WITH(LIST(AXES, axes, axes_in(plan.added, axes)))));
    else if (!plan.count)
        finish(op, PLAIN(CAST, x));
}

#define PART(x, start, end, axis) NODE(SLICE, TENON_INPUTS(x, start, end), TENON_WITH(TENON_INTS(AXES, axis)))

void convert_split(operation *op)
{
    int32_t axis = checked_axis(op, constant_int(op, 0), operand_rank(op, 1));
    int64_t parts = (int64_t)op->outputs.count;
    int32_t length = operand_dim(op, 1, axis);
    if (length > 0 && length % parts)
        malformed(op, "%d elements do not split into %lld equal parts", length, (long long)parts);
    value size = step(op, PLAIN(DIV, length_of(op, op->in[1], axis), TENON_VECTOR(op->call, parts)));
    value start = TENON_VECTOR(op->call, 0);
    for (int64_t i = 0; i < parts && healthy(op->importer); i++) {
        value end = step(op, PLAIN(MUL, size, TENON_VECTOR(op->call, i + 1)));
        finish_output(op, (size_t)i, PART(op->in[1], start, end, axis));
        start = end;
    }
}

void convert_split_v(operation *op)
{
    int32_t axis = checked_axis(op, constant_int(op, 2), operand_rank(op, 0));
    uint32_t parts = (uint32_t)op->outputs.count;
    int32_t *sizes = temporary(op->importer, parts, sizeof *sizes);
    if (!sizes || constant_ints(op, 1, sizes, parts) != parts) {
        malformed(op, "it needs one size for each output");
        return;
    }
    int64_t total = 0;
    uint32_t open_sizes = 0;
    for (uint32_t i = 0; i < parts; i++) {
        total += sizes[i] < 0 ? 0 : sizes[i];
        open_sizes += sizes[i] < 0;
    }
    int32_t length = operand_dim(op, 0, axis);
    if (open_sizes > 1 || (length >= 0 && (open_sizes ? total > length : total != length)))
        malformed(op, "its sizes do not add up to the input's %d", length);

    /* From the open size on, bounds count from the end, so the length need not be known. */
    int64_t start = 0;
    bool from_end = false;
    for (uint32_t i = 0; i < parts && healthy(op->importer); i++) {
        int64_t first = from_end && start == 0 ? INT32_MAX : start;
        start += sizes[i] < 0 ? -total : sizes[i];
        from_end |= sizes[i] < 0;
        int64_t end = from_end && start == 0 ? INT32_MAX : start;
        finish_output(op, i,
                      PART(op->in[0], TENON_VECTOR(op->call, first), TENON_VECTOR(op->call, end), axis));
    }
}

void convert_unpack(operation *op)
{
    enum { AXIS = 1 };
    int32_t axis = checked_axis(op, option_int(op, AXIS, 0), operand_rank(op, 0));
    int64_t parts = (int64_t)op->outputs.count;
    int32_t length = operand_dim(op, 0, axis);
    if (length >= 0 && length != parts)
        malformed(op, "it has %lld outputs for %d slices", (long long)parts, length);
    for (int64_t i = 0; i < parts && healthy(op->importer); i++) {
        value part =
            step(op, PART(op->in[0], TENON_VECTOR(op->call, i), TENON_VECTOR(op->call, i + 1), axis));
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
    value minus_ones = tenon_int64_vector(op->call, back, count);
    finish(op,
           NODE(SLICE,
                TENON_INPUTS(op->in[0], minus_ones, tenon_int64_vector(op->call, ends, count), minus_ones),
                TENON_WITH(LIST(AXES, axes, count))));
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

static value rows_of(operation *op, bool last, value table)
{
    return chain(op, last, NODE(GATHER, TENON_INPUTS(table, op->in[0]), TENON_WITH(TENON_INTS(AXIS, 0))));
}

/* A quantised table stays so: only the rows that are looked up become float. */
void convert_embedding_lookup(operation *op)
{
    value table = op->in[1];
    if (!table->quant.count || file_type_of(op->scope, tenon_fb_int_at(op->outputs, 0)) != TYPE_FLOAT32) {
        rows_of(op, true, table);
        return;
    }
    if (!require_constant(op, 1))
        return;
    /* TensorFlow Lite reads such a table as signed and symmetric, whatever the file says. */
    if (tenon_type_bytes(table->type) != 1 || table->shape.rank < 2 ||
        (table->quant.count > 1 && table->quant.axis)) {
        refuse(op, "a quantised table needs 8 or 4 bits, and one scale or one for each row");
        return;
    }
    tenon_shape scale_shape = {table->shape.rank, {(int32_t)table->quant.count, 1, 1, 1, 1, 1, 1, 1}};
    value scales =
        tenon_copy_constant(op->call, NULL, TENON_TYPE_FLOAT32, scale_shape, NULL, table->quant.scales);
    value stored =
        tenon_copy_constant(op->call, table->name, TENON_TYPE_INT8, table->shape, NULL, table->data);
    value rows = step_as(op, TENON_TYPE_FLOAT32, NULL, PLAIN(CAST, rows_of(op, false, stored)));
    finish(op, PLAIN(MUL, rows, table->quant.count > 1 ? rows_of(op, false, scales) : scales));
}

void convert_scatter_nd(operation *op)
{
    if (op->in[1]->quant.count)
        refuse(op, "quantised updates are not supported");
    value zeros = step(op, PLAIN(EXPAND, zero_of_type(op, op->in[1]->type), op->in[2]));
    finish(op, NODE(SCATTER_ND, TENON_INPUTS(zeros, op->in[0], op->in[1]),
                    TENON_WITH(TENON_INTS(COMBINE, TENON_COMBINE_ADD))));
}

static value between_zero_and(operation *op, value x, value most)
{
    return step(op, PLAIN(MAXIMUM, step(op, PLAIN(MINIMUM, x, most)), TENON_VECTOR(op->call, 0)));
}

/* The start is data, so the update is stretched to the whole tensor and chosen where it belongs. */
void convert_update_slice(operation *op)
{
    int32_t rank = operand_rank(op, 0);
    value update = op->in[1];
    value starts = as_int64(op, op->in[2]);
    value outside = zero_of_type(op, TENON_TYPE_BOOL);
    require_rank(op, 1, rank);
    for (int32_t axis = 0; axis < rank; axis++) {
        if (operand_dim(op, 0, axis) >= 0 && operand_dim(op, 0, axis) == operand_dim(op, 1, axis))
            continue;
        value length = length_of(op, op->in[0], axis);
        value size = length_of(op, op->in[1], axis);
        value start = step(op, PLAIN(GATHER, starts, TENON_VECTOR(op->call, axis)));
        start = between_zero_and(op, start, step(op, PLAIN(SUB, length, size)));
        value wanted = step(op, PLAIN(SUB, counted_to(op, length, 0), start));
        value nearest = between_zero_and(op, wanted, step(op, PLAIN(SUB, size, TENON_VECTOR(op->call, 1))));
        update = step(op, NODE(GATHER, TENON_INPUTS(update, nearest), TENON_WITH(TENON_INTS(AXIS, axis))));
        value missed = step(op, PLAIN(NOT_EQUAL, wanted, nearest));
        for (int32_t later = axis + 1; later < rank; later++)
            missed = unsqueezed(op, missed, 1);
        outside = step(op, PLAIN(OR, outside, missed));
    }
    finish(op, PLAIN(SELECT, outside, op->in[0], update));
}
