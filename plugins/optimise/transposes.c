/* Transpose cancelling. A transpose sinks below the nodes that work in any order of axes, until it meets its
 * inverse. It only sinks where that inverse lies ahead, or where sinking costs nothing. */
#include "optimise.h"

typedef struct tensor_notes {
    permutation awaited; /* by a transpose further on, which nothing in between would mind; or rank 0 */
    const tenon_node *transpose; /* the last one seen that reads the tensor */
} tensor_notes;

typedef struct sinker {
    editor *ed;
    tensor_notes *notes; /* by id */
    uint32_t capacity;
    tensor_notes spare;
} sinker;

static tensor_notes *notes_on(sinker *s, const tenon_tensor *tensor)
{
    if (tensor->id >= s->capacity) {
        tenon_call *call = s->ed->call;
        uint32_t capacity = 2 * s->ed->graph->tensor_count;
        tensor_notes *notes = call->host->alloc_temporary(call, capacity, sizeof *notes);
        if (!notes) {
            s->ed->failed = true;
            return &s->spare;
        }
        if (s->notes)
            memcpy(notes, s->notes, s->capacity * sizeof *notes);
        call->host->free(call, s->notes);
        s->notes = notes;
        s->capacity = capacity;
    }
    return &s->notes[tensor->id];
}

static bool same_order(permutation a, permutation b)
{
    return a.rank == b.rank && memcmp(a.of, b.of, (size_t)a.rank * sizeof a.of[0]) == 0;
}

static permutation inverse_of(permutation order)
{
    permutation inverse = {.rank = order.rank};
    for (int32_t i = 0; i < order.rank; i++)
        inverse.of[order.of[i]] = i;
    return inverse;
}

/* Whether transposing a tensor of this shape leaves its elements in order. NULL stands for any shape. */
static bool keeps_order(permutation order, const tenon_shape *shape)
{
    int32_t last = -1;
    for (int32_t i = 0; i < order.rank; i++) {
        if (shape && shape->dims[order.of[i]] == 1)
            continue;
        if (order.of[i] < last)
            return false;
        last = order.of[i];
    }
    return true;
}

/* A transpose of known rank that does not also relabel the quantisation. */
static bool is_pure_transpose(const tenon_node *node)
{
    return node && node->op == TENON_OP_TRANSPOSE && node->inputs[0]->shape.rank >= 0 &&
           node->inputs[0]->quant.count <= 1 && stored_alike(node->inputs[0], node->outputs[0]);
}

static bool is_transposed_by(const tenon_tensor *tensor, permutation order)
{
    return is_pure_transpose(tensor->producer) && same_order(permutation_of(tensor->producer), order);
}

static tenon_attr as_attr(const permutation *order)
{
    return tenon_make_attr(TENON_ATTR_PERMUTATION, order->of, (uint32_t)order->rank);
}

/* The result of an earlier transpose that does this, or NULL. */
static const tenon_tensor *already_transposed(sinker *s, const tenon_tensor *x, permutation order)
{
    const tenon_node *earlier = notes_on(s, x)->transpose;
    bool usable = earlier && !earlier->removed && same_order(permutation_of(earlier), order);
    return usable ? earlier->outputs[0] : NULL;
}

/* Joins a transpose with the one before it, and drops it if it does nothing or repeats another. */
static void merge_transpose(sinker *s, const tenon_node *node)
{
    const tenon_tensor *x = node->inputs[0];
    const tenon_tensor *y = node->outputs[0];
    permutation order = permutation_of(node);
    if (is_pure_transpose(x->producer)) {
        for (int32_t i = 0; i < order.rank; i++)
            order.of[i] = tenon_permutation_at(x->producer, order.of[i]);
        x = x->producer->inputs[0];
    }
    const tenon_tensor *same = keeps_order(order, NULL) ? x : already_transposed(s, x, order);
    if (same && same != y) {
        bypass_node(s->ed, node, same);
        return;
    }
    if (x != node->inputs[0]) {
        draft d;
        draft_new(&d, TENON_OP_TRANSPOSE, TENON_INPUTS(x));
        draft_set(&d, as_attr(&order));
        replace_node(s->ed, node, &d);
    }
    notes_on(s, x)->transpose = y->producer;
}

/* How an operator depends on the order of axes. */
typedef enum layout_use { FIXED_LAYOUT, ELEMENTWISE, NAMES_AXIS, NAMES_AXES } layout_use;

static layout_use layout_use_of(tenon_op op)
{
    switch (op) {
    case TENON_OP_SELECT: return ELEMENTWISE;
    case TENON_OP_CONCAT:
    case TENON_OP_BATCH_NORM:
    case TENON_OP_ARG_MAX: return NAMES_AXIS;
    case TENON_OP_PAD:
    case TENON_OP_SLICE:
    case TENON_OP_RESIZE:
    case TENON_OP_LAYER_NORM: return NAMES_AXES;
    default: break;
    }
    switch (tenon_op_family(op)) {
    case TENON_FAMILY_BINARY:
    case TENON_FAMILY_COMPARE:
    case TENON_FAMILY_UNARY:
    case TENON_FAMILY_CONVERT: return ELEMENTWISE;
    case TENON_FAMILY_AXIS: return NAMES_AXIS;
    case TENON_FAMILY_REDUCE: return NAMES_AXES;
    default: return FIXED_LAYOUT;
    }
}

static bool reduces(const tenon_node *node)
{
    return node->op == TENON_OP_ARG_MAX || tenon_op_family(node->op) == TENON_FAMILY_REDUCE;
}

/* The leading inputs that share the layout; the others are parameters or vectors. */
static uint32_t laid_out_inputs(const tenon_node *node)
{
    bool all = layout_use_of(node->op) == ELEMENTWISE || node->op == TENON_OP_CONCAT ||
               node->op == TENON_OP_LAYER_NORM;
    return all ? node->input_count : 1;
}

/* The rank of the layout that a node works in, or 0 if it needs the one that it has. */
static int32_t free_layout_rank(const editor *ed, const tenon_node *node)
{
    layout_use use = layout_use_of(node->op);
    if (use == FIXED_LAYOUT || node->outputs[0]->quant.count > 1)
        return 0;
    /* Integer kernels that look along an axis may round differently along another. */
    bool computes =
        use != ELEMENTWISE && node->op != TENON_OP_CONCAT && tenon_op_family(node->op) != TENON_FAMILY_MOVE;
    if (ed->exact && computes && node->inputs[0]->quant.count)
        return 0;
    if (node->op == TENON_OP_SLICE && !tenon_shape_is_known(&node->inputs[1]->shape))
        return 0;
    int32_t rank = 0;
    for (uint32_t i = 0; i < laid_out_inputs(node); i++) {
        const tenon_tensor *input = node->inputs[i];
        if (input && (input->shape.rank < 0 || input->quant.count > 1))
            return 0;
        rank = input && input->shape.rank > rank ? input->shape.rank : rank;
    }
    return rank;
}

static void find_awaited_orders(sinker *s)
{
    for (const tenon_node *node = s->ed->graph->last; node; node = node->previous) {
        if (is_pure_transpose(node)) {
            notes_on(s, node->inputs[0])->awaited = permutation_of(node);
            continue;
        }
        int32_t rank = free_layout_rank(s->ed, node);
        if (!rank)
            continue;
        permutation awaited = notes_on(s, node->outputs[0])->awaited;
        for (uint32_t i = 0; awaited.rank == rank && i < laid_out_inputs(node); i++)
            if (node->inputs[i] && node->inputs[i]->shape.rank == rank)
                notes_on(s, node->inputs[i])->awaited = awaited;
    }
}

static tenon_shape with_rank(const tenon_shape *shape, int32_t rank)
{
    tenon_shape result = {.rank = rank};
    for (int32_t i = 0, own = shape->rank - rank; i < rank; i++, own++)
        result.dims[i] = own < 0 ? 1 : shape->dims[own];
    return result;
}

static bool worth_sinking(sinker *s, const tenon_node *node, permutation order)
{
    permutation inverse = inverse_of(order);
    uint32_t matching = 0;
    uint32_t shared = 0; /* matching ones that would stay for other users */
    uint32_t added = 0;
    for (uint32_t i = 0; i < laid_out_inputs(node); i++) {
        const tenon_tensor *input = node->inputs[i];
        if (!input || constant_behind(input))
            continue;
        tenon_shape shape = with_rank(&input->shape, order.rank);
        if (is_transposed_by(input, order)) {
            matching++;
            shared += !tenon_sole_user(input);
        } else if (!keeps_order(inverse, &shape) && !already_transposed(s, input, inverse)) {
            added++;
        }
    }
    if (same_order(notes_on(s, node->outputs[0])->awaited, inverse))
        return added <= matching;
    if (reduces(node))
        return !shared || order.rank > 3;
    if (tenon_type_bytes(node->outputs[0]->type) > tenon_type_bytes(node->inputs[0]->type))
        return false;
    /* This brings norms and activations next to the convolution that they can join. */
    return (layout_use_of(node->op) == ELEMENTWISE || node->op == TENON_OP_BATCH_NORM) && !shared && !added;
}

/* The operand as it would be before a transpose by `order`. */
static const tenon_tensor *untransposed(sinker *s, const tenon_cursor *at, const tenon_tensor *x,
                                        permutation order)
{
    if (!x || (tenon_shape_is_known(&x->shape) && tenon_elements(x) == 1))
        return x;
    if (is_transposed_by(x, order))
        return x->producer->inputs[0];
    permutation inverse = inverse_of(order);
    const tenon_tensor *y = already_transposed(s, x, inverse);
    if (y)
        return y;
    if (x->shape.rank < order.rank) {
        static const int32_t leading[TENON_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
        tenon_attr axes = tenon_make_attr(TENON_ATTR_AXES, leading, (uint32_t)(order.rank - x->shape.rank));
        x = checked(s->ed, tenon_emit(at, TENON_OP_UNSQUEEZE, TENON_INPUTS(x), &axes, 1));
        fold_now(s->ed, x);
    }
    y = emit_transpose(s->ed, at, x, inverse);
    if (x && y && y->producer)
        notes_on(s, x)->transpose = y->producer;
    return y;
}

/* Renames the axes in the draft, and returns them as a mask of the old ones. */
static uint32_t rename_axes(draft *d, const tenon_node *node, permutation order)
{
    if (layout_use_of(node->op) == NAMES_AXIS) {
        int32_t axis = tenon_axis(node, order.rank);
        draft_set(d, TENON_INTS(AXIS, order.of[axis]));
        return 1U << axis;
    }
    int32_t axes[TENON_MAX_RANK];
    int32_t count = tenon_axes(node, order.rank, axes);
    if (node->op == TENON_OP_SLICE && tenon_elements(node->inputs[1]) < (size_t)count)
        count = (int32_t)tenon_elements(node->inputs[1]);
    for (int32_t i = 0; i < count; i++)
        axes[i] = order.of[axes[i]];
    draft_set(d, tenon_make_attr(TENON_ATTR_AXES, axes, (uint32_t)count));
    return tenon_axes_mask(node, order.rank);
}

/* What is left of a transpose when some of its output's axes are dropped. */
static permutation without_axes(permutation order, uint32_t dropped)
{
    permutation rest = {0};
    for (int32_t i = 0; i < order.rank; i++) {
        if (dropped >> i & 1)
            continue;
        for (int32_t j = 0; j < order.rank; j++)
            rest.of[rest.rank] += !(dropped >> j & 1) && order.of[j] < order.of[i];
        rest.rank++;
    }
    return rest;
}

static void sink(sinker *s, const tenon_node *node, permutation order)
{
    editor *ed = s->ed;
    const tenon_tensor **inputs =
        ed->call->host->alloc_temporary(ed->call, node->input_count, sizeof *inputs);
    if (!inputs) {
        ed->failed = true;
        return;
    }
    tenon_cursor at = tenon_cursor_before(ed->call, node);
    for (uint32_t i = 0; i < node->input_count; i++)
        inputs[i] =
            i < laid_out_inputs(node) ? untransposed(s, &at, node->inputs[i], order) : node->inputs[i];

    draft d;
    draft_copy(&d, node);
    uint32_t axes = layout_use_of(node->op) == ELEMENTWISE ? 0 : rename_axes(&d, node, order);
    if (reduces(node) && !tenon_attr_int(node, TENON_ATTR_KEEP_DIMS))
        order = without_axes(order, axes);

    const tenon_tensor *y = node->outputs[0];
    const tenon_tensor *inner = keeps_order(order, NULL) ? y : tensor_like(ed, y);
    at = tenon_take_out(ed->call, node);
    checked(ed, tenon_emit_into(&at, inner, d.op, inputs, node->input_count, d.attrs, d.attr_count));
    if (inner != y)
        checked(ed, tenon_emit_into(&at, y, TENON_OP_TRANSPOSE, TENON_INPUTS(inner),
                                    TENON_WITH(as_attr(&order))));
    ed->call->host->free(ed->call, inputs);
    prune_inputs(ed, node);
}

/* A shape is read from above a transpose, so that it does not count as a user of the result. */
static void read_shape_above(editor *ed, const tenon_node *node)
{
    const tenon_node *transpose = node->inputs[0]->producer;
    draft d;
    draft_new(&d, TENON_OP_SHAPE, TENON_INPUTS(transpose->inputs[0]));
    rename_axes(&d, node, permutation_of(transpose));
    replace_node(ed, node, &d);
}

static void consider_sinking(sinker *s, const tenon_node *node)
{
    int32_t rank = free_layout_rank(s->ed, node);
    for (uint32_t i = 0; rank > 1 && i < laid_out_inputs(node); i++) {
        const tenon_tensor *input = node->inputs[i];
        if (!input || input->shape.rank != rank || !is_pure_transpose(input->producer))
            continue;
        permutation order = permutation_of(input->producer);
        if (worth_sinking(s, node, order))
            sink(s, node, order);
        return;
    }
}

static void sweep(sinker *s, bool sinking)
{
    if (s->notes)
        for (uint32_t i = 0; i < s->capacity; i++)
            s->notes[i].transpose = NULL;
    for (const tenon_node *node = s->ed->graph->first; node && !s->ed->failed; node = tenon_next_node(node)) {
        if (is_pure_transpose(node))
            merge_transpose(s, node);
        else if (node->op == TENON_OP_SHAPE && is_pure_transpose(node->inputs[0]->producer))
            read_shape_above(s->ed, node);
        else if (sinking)
            consider_sinking(s, node);
    }
}

void cancel_transposes(editor *ed)
{
    sinker s = {.ed = ed};
    sweep(&s, false);
    find_awaited_orders(&s);
    sweep(&s, true);
}

static bool turn_into_reshape(editor *ed, const tenon_node *node)
{
    if (!is_pure_transpose(node) || !tenon_shape_is_known(&node->outputs[0]->shape) ||
        !keeps_order(permutation_of(node), &node->inputs[0]->shape))
        return false;
    const tenon_shape *shape = &node->outputs[0]->shape;
    draft d;
    draft_new(
        &d, TENON_OP_RESHAPE,
        TENON_INPUTS(node->inputs[0], tenon_int32_vector(ed->call, shape->dims, (uint32_t)shape->rank)));
    replace_node(ed, node, &d);
    return true;
}

static bool absorb_into_matmul(editor *ed, const tenon_node *node)
{
    if (node->op != TENON_OP_MATMUL || !is_float32(node->outputs[0]))
        return false;
    draft d;
    draft_copy(&d, node);
    bool changed = false;
    for (uint32_t i = 0; i < 2; i++) {
        const tenon_tensor *operand = node->inputs[i];
        if (operand->shape.rank < 2 || !is_transposed_by(operand, swapping_last_two(operand->shape.rank)))
            continue;
        tenon_attr_key key = i ? TENON_ATTR_TRANSPOSE_B : TENON_ATTR_TRANSPOSE_A;
        int32_t flipped = !tenon_attr_int(node, key);
        draft_set(&d, tenon_make_attr(key, &flipped, 1));
        d.inputs[i] = operand->producer->inputs[0];
        changed = true;
    }
    if (changed)
        replace_node(ed, node, &d);
    return changed;
}

/* For the transposes that are left when all else is done. */
void simplify_transposes(editor *ed)
{
    sweep_forward(ed, absorb_into_matmul);
    sweep_forward(ed, turn_into_reshape);
}
