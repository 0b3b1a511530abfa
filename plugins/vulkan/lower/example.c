/* Example shapes for the nodes of an open partition, on which they can be lowered before any session has real
 * ones. */
#include "plugins/vulkan/lower/builder.h"

/* The first input that decides where a result's elements come from, even if its shape is known. */
static uint32_t first_parameter(const tenon_node *node)
{
    switch (node->op) {
    case TENON_OP_RANGE: return 0;
    case TENON_OP_SLICE:
    case TENON_OP_PAD:
    case TENON_OP_RESIZE: return 1;
    case TENON_OP_TRANSPOSE_CONV: return 3;
    default: return node->input_count;
    }
}

bool node_varies(const tenon_node *declared)
{
    bool varies = !tenon_shape_is_known(&declared->outputs[0]->shape);
    for (uint32_t i = 0; i < declared->input_count; i++) {
        const tenon_tensor *t = declared->inputs[i];
        varies |= t && !tenon_is_constant(t) &&
                  (i >= first_parameter(declared) || !tenon_shape_is_known(&t->shape));
    }
    return varies;
}

typedef struct example_tensor {
    tenon_tensor tensor;
    int64_t ones[TENON_MAX_RANK]; /* in its own type; no parameter is longer */
} example_tensor;

static void fill_example(builder *b, example_tensor *e, const tenon_tensor *declared, int32_t size)
{
    tenon_tensor *t = &e->tensor;
    *t = *declared;
    if (tenon_is_constant(t))
        return;
    if (t->shape.rank < 0)
        decline(b, "the rank of a tensor is not known");
    double bytes = (double)tenon_type_bytes(t->type);
    for (int32_t i = 0; i < t->shape.rank; i++) {
        t->shape.dims[i] = t->shape.dims[i] < 0 ? size : t->shape.dims[i];
        bytes *= t->shape.dims[i];
    }
    if (bytes > INT32_MAX)
        decline(b, "a tensor is too large for a buffer");
    t->bytes = b->status == TENON_OK ? (size_t)bytes : 0;
    const uint16_t half = tenon_float_to_half(1);
    const int32_t word = t->type == TENON_TYPE_FLOAT32 ? float_bits(1) : 1;
    for (size_t i = 0; i < TENON_MAX_RANK; i++) {
        char *one = (char *)e->ones + i * tenon_type_bytes(t->type);
        if (t->type == TENON_TYPE_INT64)
            e->ones[i] = 1;
        else if (t->type == TENON_TYPE_FLOAT16)
            memcpy(one, &half, sizeof half);
        else if (tenon_type_bytes(t->type) == sizeof(int32_t))
            memcpy(one, &word, sizeof word);
    }
    t->data = e->ones;
}

tenon_node *example_node(builder *b, const tenon_node *declared, int32_t size)
{
    typedef struct example {
        tenon_node node;
        example_tensor tensors[]; /* the inputs, then the one output; and after them, the list of all */
    } example;
    size_t count = (size_t)declared->input_count + 1;
    example *e =
        b->call->host->alloc_temporary(b->call, 1, sizeof *e + count * (sizeof *e->tensors + sizeof(void *)));
    if (!e) {
        b->status = TENON_ERROR_MEMORY;
        return NULL;
    }
    const tenon_tensor **list = (const tenon_tensor **)&e->tensors[count];
    for (size_t i = 0; i < count; i++) {
        const tenon_tensor *t = i < declared->input_count ? declared->inputs[i] : declared->outputs[0];
        if (t)
            fill_example(b, &e->tensors[i], t, size);
        list[i] = t ? &e->tensors[i].tensor : NULL;
    }
    e->node = *declared;
    e->node.inputs = list;
    e->node.outputs = list + declared->input_count;
    return b->status == TENON_OK ? &e->node : NULL;
}
