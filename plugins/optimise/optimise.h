/* The passes, and what they share beyond the SDK's editing helpers. */
#ifndef OPTIMISE_H
#define OPTIMISE_H

#include <tenon/sdk/edit.h>
#include <tenon/sdk/geometry.h>

/* One run of one pass. After a failed edit the others do nothing, and the core fails the pass. */
typedef struct editor {
    tenon_call *call;
    const tenon_graph *graph;
    bool exact;
    bool failed;
} editor;

typedef void pass_function(editor *ed);

pass_function remove_dead_nodes, remove_identities;
pass_function fold_constants, fold_constants_and_dequantise;
pass_function cancel_transposes, simplify_transposes;
pass_function recognise_layer_norm, recognise_gelu, recognise_hard_swish, recognise_swish;
pass_function recognise_attention, recognise_fully_connected;
pass_function fold_batch_norms, fuse_activations, fuse_padding;
pass_function sink_dequantisation, fold_quantisation;

/* A rewrite looks at one node and at what feeds it, and returns whether it changed the graph. */
typedef bool rewrite_function(editor *ed, const tenon_node *node);

/* Each offers every node once and returns how many were rewritten. Going backward, new nodes are offered too.
 */
uint32_t sweep_forward(editor *ed, rewrite_function *rewrite);
uint32_t sweep_backward(editor *ed, rewrite_function *rewrite);
/* A line for `tenon inspect`, such as "norms folded: 2", unless the count is 0. */
void note_count(editor *ed, const char *what, uint32_t count);

/* Reading */

static inline const tenon_node *made_by(const tenon_tensor *tensor, tenon_op op)
{
    return tensor && tensor->producer && tensor->producer->op == op ? tensor->producer : NULL;
}

/* The same, if the tensor has just one use. */
static inline const tenon_node *made_only_for_one(const tenon_tensor *tensor, tenon_op op)
{
    return tensor && tenon_sole_user(tensor) ? made_by(tensor, op) : NULL;
}

static inline bool is_float32(const tenon_tensor *tensor)
{
    return tensor->type == TENON_TYPE_FLOAT32;
}

static inline bool stored_alike(const tenon_tensor *a, const tenon_tensor *b)
{
    return a->type == b->type && tenon_quant_equal(&a->quant, &b->quant);
}

static inline bool is_clamped(const tenon_node *node)
{
    return tenon_attr_float(node, TENON_ATTR_MIN) != -INFINITY ||
           tenon_attr_float(node, TENON_ATTR_MAX) != INFINITY;
}

static inline bool is_reshape(tenon_op op)
{
    return op == TENON_OP_RESHAPE || op == TENON_OP_SQUEEZE || op == TENON_OP_UNSQUEEZE;
}

/* Operators with the inputs x, weights and bias, whose channels are the output's last axis. */
static inline bool has_weights(tenon_op op)
{
    return op == TENON_OP_CONV || op == TENON_OP_DEPTHWISE_CONV || op == TENON_OP_TRANSPOSE_CONV ||
           op == TENON_OP_FULLY_CONNECTED;
}

static inline int32_t weights_channel_axis(tenon_op op)
{
    return op == TENON_OP_DEPTHWISE_CONV ? 3 : 0;
}

/* Whether it is a float constant with one element. */
bool read_scalar(const tenon_tensor *tensor, double *value);
/* The tensor if it is a constant, the constant that it dequantises, or NULL. */
const tenon_tensor *constant_behind(const tenon_tensor *tensor);
/* Whether broadcasting `operand` with `shape` is known to give `shape`. */
bool fits_into(const tenon_shape *operand, const tenon_shape *shape);

/* Editing */

enum { DRAFT_INPUTS = 11, DRAFT_ATTRS = 12 }; /* of any operator; only a concat has more inputs */

/* A node to be. It points into itself, so it is never copied. */
typedef struct draft {
    tenon_op op;
    uint32_t input_count;
    uint32_t attr_count;
    const tenon_tensor *inputs[DRAFT_INPUTS];
    tenon_attr attrs[DRAFT_ATTRS];
    int32_t values[DRAFT_ATTRS][TENON_MAX_RANK];
} draft;

void draft_new(draft *d, tenon_op op, const tenon_tensor *const *inputs, uint32_t input_count);
void draft_copy(draft *d, const tenon_node *node);
void draft_input(draft *d, uint32_t index, const tenon_tensor *tensor);
/* Adds or replaces an attribute, copying its numbers. */
void draft_set(draft *d, tenon_attr attr);
/* Applies a further clamp to what the draft computes. */
void draft_clamp(draft *d, float least, float most);

/* Returns the tensor, and records a failure if it is NULL. */
const tenon_tensor *checked(editor *ed, const tenon_tensor *tensor);
/* A new tensor to be computed, with the type and quantisation of another. */
const tenon_tensor *tensor_like(editor *ed, const tenon_tensor *tensor);
const tenon_tensor *emit_draft(editor *ed, const tenon_cursor *at, const draft *d,
                               const tenon_tensor *output);
/* Computes a tensor now if it follows from constants alone, and deletes those that it leaves unused. */
bool fold_now(editor *ed, const tenon_tensor *tensor);
/* Removes what only a removed node was using: constants, and the nodes nearby. */
void prune_inputs(editor *ed, const tenon_node *removed);
/* The draft computes the node's output in its place. */
void replace_node(editor *ed, const tenon_node *node, const draft *d);
/* The node's users read another tensor with the same values. */
void bypass_node(editor *ed, const tenon_node *node, const tenon_tensor *same);

/* The node whose result goes to one user alone, perhaps through a reshape. */
typedef struct feed {
    const tenon_node *producer; /* NULL if there is none */
    const tenon_node *reshape;
} feed;

feed feed_of(const tenon_tensor *tensor);
/* The draft, which does the work of both, replaces the feed's producer and its user. */
void absorb_user(editor *ed, feed from, const tenon_node *user, const draft *d);

/* Output axis i of a transpose is input axis of[i]. */
typedef struct permutation {
    int32_t rank;
    int32_t of[TENON_MAX_RANK];
} permutation;

permutation permutation_of(const tenon_node *transpose);
permutation swapping_last_two(int32_t rank);
/* A new tensor, with any per-channel quantisation moved along. A constant is transposed at once. */
const tenon_tensor *emit_transpose(editor *ed, const tenon_cursor *at, const tenon_tensor *x,
                                   permutation order);

#endif
