/* Graphs of several nodes, which give a backend something to fuse and plan, and a pass something to rewrite.
 */
#include "tools/conform/generator.h"

static const tenon_op layers[] = {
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

/* Every layer keeps the shape: square images, with any batch. */
static void put_operands(generator *g, const tenon_tensor *earlier, int32_t channels)
{
    int32_t taps = one_in(g, 2) ? 1 : 3;
    if (tenon_op_family(g->node.op) == TENON_FAMILY_WINDOW)
        SET_INTS(g, PADDING, TENON_PADDING_SAME_UPPER);
    switch (g->node.op) {
    case TENON_OP_CONV: put_weights(g, TENON_SHAPE(channels, taps, taps, channels), 0, true); break;
    case TENON_OP_DEPTHWISE_CONV: put_weights(g, TENON_SHAPE(1, 3, 3, channels), 3, true); break;
    case TENON_OP_FULLY_CONNECTED: put_weights(g, TENON_SHAPE(channels, channels), 0, true); break;
    case TENON_OP_MAX_POOL: SET_INTS(g, KERNEL, 2, 2); break;
    case TENON_OP_CLAMP: SET_FLOATS(g, MIN, 0); break;
    case TENON_OP_TRANSPOSE: SET_INTS(g, PERMUTATION, 0, 2, 1, 3); break;
    case TENON_OP_RESHAPE:
        put_list(g, (int32_t[]){-1, earlier->shape.dims[1], earlier->shape.dims[2], channels}, 4);
        break;
    case TENON_OP_BATCH_NORM:
        for (int i = 0; i < 4; i++)
            put_numbers(g, CONSTANT, TENON_SHAPE(channels), (range){0.5F, 1});
        break;
    case TENON_OP_ADD:
    case TENON_OP_SUB:
    case TENON_OP_MUL:
        if (g->node.op == TENON_OP_ADD && one_in(g, 2))
            put(g, earlier);
        else
            put_numbers(g, CONSTANT, one_in(g, 3) ? TENON_SCALAR_SHAPE : TENON_SHAPE(channels),
                        (range){-1, 1});
        break;
    default: break;
    }
}

void make_network(generator *g)
{
    enum { MAX_LAYERS = 10 };
    tenon_call *call = g->at.call;
    int32_t batch = between(g, 1, 3), side = between(g, 3, 8), channels = between(g, 3, 24);
    int32_t count = between(g, 3, MAX_LAYERS);
    const tenon_tensor *made[MAX_LAYERS + 1] = {
        put_numbers(g, one_in(g, 2) ? FREE_INPUT : INPUT, TENON_SHAPE(batch, side, side, channels), USUAL)};
    for (int32_t i = 0; i < count && made[i]; i++) {
        g->at.source_index = i;
        start_node(g, layers[between(g, 0, sizeof layers / sizeof *layers - 1)]);
        put(g, made[i]);
        put_operands(g, made[between(g, 0, i)], channels);
        const tenon_node *node = finish_node(g);
        made[i + 1] = node ? node->outputs[0] : NULL;
    }
    call->host->add_output(call, "last", made[count]);
    if (one_in(g, 2))
        call->host->add_output(call, "middle", made[between(g, 1, count - 1)]);
}
