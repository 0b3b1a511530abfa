/* Graphs of several nodes, which give a backend something to fuse and plan, and a pass something to rewrite.
 */
#include "tools/conform/generator.h"

static const tenon_op steps[] = {
    TENON_OP_CONV,
    TENON_OP_CONV,
    TENON_OP_DEPTHWISE_CONV,
    TENON_OP_FULLY_CONNECTED,
    TENON_OP_ADD,
    TENON_OP_ADD,
    TENON_OP_MUL,
    TENON_OP_SUB,
    TENON_OP_CLAMP,
    TENON_OP_NEG,
    TENON_OP_TANH,
    TENON_OP_HARD_SWISH,
    TENON_OP_SIGMOID,
    TENON_OP_BATCH_NORM,
    TENON_OP_MAX_POOL,
    TENON_OP_CLAMP,
    TENON_OP_TRANSPOSE,
    TENON_OP_RESHAPE,
};

/* Every step keeps the shape: square images, with any batch. */
static void put_operands(maker *m, const tenon_tensor *earlier, int32_t channels)
{
    int32_t taps = one_in(m, 2) ? 1 : 3;
    if (tenon_op_family(m->node.op) == TENON_FAMILY_WINDOW)
        SET_INTS(m, PADDING, TENON_PADDING_SAME_UPPER);
    switch (m->node.op) {
    case TENON_OP_CONV: put_weights(m, TENON_SHAPE(channels, taps, taps, channels), 0, true); break;
    case TENON_OP_DEPTHWISE_CONV: put_weights(m, TENON_SHAPE(1, 3, 3, channels), 3, true); break;
    case TENON_OP_FULLY_CONNECTED: put_weights(m, TENON_SHAPE(channels, channels), 0, true); break;
    case TENON_OP_MAX_POOL: SET_INTS(m, KERNEL, 2, 2); break;
    case TENON_OP_CLAMP: SET_FLOATS(m, MIN, 0); break;
    case TENON_OP_TRANSPOSE: SET_INTS(m, PERMUTATION, 0, 2, 1, 3); break;
    case TENON_OP_RESHAPE:
        put_list(m, (int32_t[]){-1, earlier->shape.dims[1], earlier->shape.dims[2], channels}, 4);
        break;
    case TENON_OP_BATCH_NORM:
        for (int i = 0; i < 4; i++)
            put_numbers(m, CONSTANT, TENON_SHAPE(channels), (range){0.5F, 1});
        break;
    case TENON_OP_ADD:
    case TENON_OP_SUB:
    case TENON_OP_MUL:
        if (m->node.op == TENON_OP_ADD && one_in(m, 2))
            put(m, earlier);
        else
            put_numbers(m, CONSTANT, one_in(m, 3) ? TENON_SCALAR_SHAPE : TENON_SHAPE(channels),
                        (range){-1, 1});
        break;
    default: break;
    }
}

void make_network(maker *m)
{
    enum { MOST_STEPS = 10 };
    tenon_call *call = m->at.call;
    int32_t batch = between(m, 1, 3), side = between(m, 3, 8), channels = between(m, 3, 24);
    int32_t count = between(m, 3, MOST_STEPS);
    const tenon_tensor *made[MOST_STEPS + 1] = {
        put_numbers(m, one_in(m, 2) ? FREE_INPUT : INPUT, TENON_SHAPE(batch, side, side, channels), USUAL)};
    for (int32_t i = 0; i < count && made[i]; i++) {
        m->at.source_index = i;
        start_node(m, steps[between(m, 0, sizeof steps / sizeof *steps - 1)]);
        put(m, made[i]);
        put_operands(m, made[between(m, 0, i)], channels);
        const tenon_node *node = finish_node(m);
        made[i + 1] = node ? node->outputs[0] : NULL;
    }
    call->host->add_output(call, "last", made[count]);
    if (one_in(m, 2))
        call->host->add_output(call, "middle", made[between(m, 1, count - 1)]);
}
