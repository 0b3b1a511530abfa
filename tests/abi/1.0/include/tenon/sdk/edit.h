/* Short ways to build and rewrite graphs, for importers and passes. Like the host's edits, they do nothing
 * after one has failed, and return NULL; they accept that NULL as an operand. The macros are for C only. */
#ifndef TENON_SDK_EDIT_H
#define TENON_SDK_EDIT_H

#include <tenon/plugin.h>
#include <tenon/sdk/values.h>

/* Lists, each of which expands to a pointer and a count:
 *     tenon_emit(&at, TENON_OP_CONV, TENON_INPUTS(x, w), TENON_WITH(TENON_INTS(STRIDES, 2, 2))); */
#define TENON_LIST(type, ...) (type[]){__VA_ARGS__}, (uint32_t)(sizeof((type[]){__VA_ARGS__}) / sizeof(type))
#define TENON_INPUTS(...) TENON_LIST(const tenon_tensor *, __VA_ARGS__)
#define TENON_WITH(...) TENON_LIST(tenon_attr, __VA_ARGS__)
#define TENON_PLAIN NULL, 0
#define TENON_INTS(key, ...) tenon_make_attr(TENON_ATTR_##key, TENON_LIST(int32_t, __VA_ARGS__))
#define TENON_FLOATS(key, ...) tenon_make_attr(TENON_ATTR_##key, TENON_LIST(float, __VA_ARGS__))
#define TENON_SHAPE(...)                                                                                     \
    ((tenon_shape){(int32_t)(sizeof((int32_t[]){__VA_ARGS__}) / sizeof(int32_t)), {__VA_ARGS__}})
#define TENON_SCALAR_SHAPE ((tenon_shape){0, {0}})

static inline tenon_attr tenon_make_attr(tenon_attr_key key, const void *values, uint32_t count)
{
    tenon_attr attr = {key, count, values};
    return attr;
}

/* Where new nodes go, and which node of the source file they stand for in messages. */
typedef struct tenon_cursor {
    tenon_call *call;
    const tenon_node *before; /* NULL: at the end */
    const char *name;
    const char *source_op;
    int32_t source_index;
} tenon_cursor;

static inline tenon_cursor tenon_cursor_before(tenon_call *call, const tenon_node *node)
{
    tenon_cursor at = {call, node, node->name, node->source_op, node->source_index};
    return at;
}

static inline tenon_tensor_spec tenon_tensor_spec_of(tenon_tensor_kind kind, const char *name,
                                                     tenon_type type, tenon_shape shape,
                                                     const tenon_quant *quant)
{
    tenon_tensor_spec spec;
    memset(&spec, 0, sizeof spec);
    spec.size = sizeof spec;
    spec.kind = kind;
    spec.type = type;
    spec.shape = shape;
    spec.source_index = -1;
    spec.name = name;
    if (quant)
        spec.quant = *quant;
    return spec;
}

/* A tensor for a node to compute. `name` and `quant` may be NULL, and `type` unknown. */
static inline const tenon_tensor *tenon_new_tensor(tenon_call *call, const char *name, tenon_type type,
                                                   const tenon_quant *quant)
{
    tenon_shape unknown = {TENON_UNKNOWN, {0}};
    tenon_tensor_spec spec = tenon_tensor_spec_of(TENON_TENSOR_COMPUTED, name, type, unknown, quant);
    return call->host->add_tensor(call, &spec, NULL);
}

/* A new constant, whose bytes the caller fills through *data. It is never an existing one: a name that is
 * taken gets a suffix. */
static inline const tenon_tensor *tenon_create_constant(tenon_call *call, const char *name, tenon_type type,
                                                        tenon_shape shape, const tenon_quant *quant,
                                                        void **data)
{
    tenon_tensor_spec spec = tenon_tensor_spec_of(TENON_TENSOR_CONSTANT, name, type, shape, quant);
    return call->host->add_tensor(call, &spec, data);
}

static inline const tenon_tensor *tenon_copy_constant(tenon_call *call, const char *name, tenon_type type,
                                                      tenon_shape shape, const tenon_quant *quant,
                                                      const void *values)
{
    void *data = NULL;
    const tenon_tensor *constant = tenon_create_constant(call, name, type, shape, quant, &data);
    if (constant && constant->bytes)
        memcpy(data, values, constant->bytes);
    return constant;
}

static inline const tenon_tensor *tenon_int64_vector(tenon_call *call, const int64_t *values, uint32_t count)
{
    tenon_shape shape = {1, {(int32_t)count}};
    return tenon_copy_constant(call, NULL, TENON_TYPE_INT64, shape, NULL, values);
}

static inline const tenon_tensor *tenon_int32_vector(tenon_call *call, const int32_t *values, uint32_t count)
{
    tenon_shape shape = {1, {(int32_t)count}};
    return tenon_copy_constant(call, NULL, TENON_TYPE_INT32, shape, NULL, values);
}

#define TENON_VECTOR(call, ...) tenon_int64_vector(call, TENON_LIST(int64_t, __VA_ARGS__))

static inline const tenon_tensor *tenon_float_scalar(tenon_call *call, float value)
{
    tenon_shape scalar = {0, {0}};
    return tenon_copy_constant(call, NULL, TENON_TYPE_FLOAT32, scalar, NULL, &value);
}

/* Graph outputs and state updates count as users. */
static inline uint32_t tenon_use_count(const tenon_tensor *tensor)
{
    return tensor->user_count + tensor->output_uses;
}

/* The one node that uses a tensor, once, if nothing else does. */
static inline const tenon_node *tenon_sole_user(const tenon_tensor *tensor)
{
    return tensor->user_count == 1 && tensor->output_uses == 0 ? tensor->users[0] : NULL;
}

/* Fails if the constant is in use. */
static inline tenon_status tenon_delete_constant(tenon_call *call, const tenon_tensor *constant)
{
    if (!tenon_is_constant(constant))
        return tenon_fail(call, TENON_ERROR_PLUGIN, NULL, "only a constant can be deleted as one");
    return call->host->remove_tensor(call, constant);
}

/* Deletes those of a removed node's constants that nothing else uses. */
static inline tenon_status tenon_delete_unused_constants(tenon_call *call, const tenon_node *removed)
{
    for (uint32_t i = 0; i < removed->input_count; i++)
        if (tenon_is_constant(removed->inputs[i]) && tenon_use_count(removed->inputs[i]) == 0)
            TENON_TRY(tenon_delete_constant(call, removed->inputs[i]));
    return TENON_OK;
}

static inline const tenon_node *tenon_emit_node(const tenon_cursor *at, tenon_op op,
                                                const tenon_tensor *const *inputs, uint32_t input_count,
                                                const tenon_attr *attrs, uint32_t attr_count,
                                                const tenon_tensor *const *outputs, uint32_t output_count)
{
    tenon_node_spec spec = {sizeof spec, op,        at->source_index, input_count, output_count,
                            attr_count,  at->name,  at->source_op,    inputs,      outputs,
                            attrs,       at->before};
    return at->call->host->add_node(at->call, &spec);
}

/* Adds a node that computes `output`, and returns that. */
static inline const tenon_tensor *tenon_emit_into(const tenon_cursor *at, const tenon_tensor *output,
                                                  tenon_op op, const tenon_tensor *const *inputs,
                                                  uint32_t input_count, const tenon_attr *attrs,
                                                  uint32_t attr_count)
{
    return tenon_emit_node(at, op, inputs, input_count, attrs, attr_count, &output, 1) ? output : NULL;
}

/* Adds a node with one new output, whose type follows from the operator's rule. */
static inline const tenon_tensor *tenon_emit(const tenon_cursor *at, tenon_op op,
                                             const tenon_tensor *const *inputs, uint32_t input_count,
                                             const tenon_attr *attrs, uint32_t attr_count)
{
    const tenon_tensor *output = tenon_new_tensor(at->call, NULL, TENON_TYPE_UNKNOWN, NULL);
    return tenon_emit_into(at, output, op, inputs, input_count, attrs, attr_count);
}

/* The next node that is still in the graph, also after one that was removed. */
static inline const tenon_node *tenon_next_node(const tenon_node *node)
{
    do
        node = node->next;
    while (node && node->removed);
    return node;
}

/* Removes a node, and returns a cursor at its place. */
static inline tenon_cursor tenon_take_out(tenon_call *call, const tenon_node *node)
{
    tenon_cursor at = tenon_cursor_before(call, node);
    call->host->remove_node(call, node);
    at.before = tenon_next_node(node);
    return at;
}

#endif
