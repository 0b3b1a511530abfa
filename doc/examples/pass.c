/* A pass that turns a division by a constant into a multiplication.
 *     cc -shared -fPIC -o reciprocal.so pass.c $(pkg-config --cflags --libs tenon-plugin) */
#include <tenon/sdk/edit.h>

static bool divides_by_constant(const tenon_node *node)
{
    if (node->op != TENON_OP_DIV || tenon_attr_int(node, TENON_ATTR_FLOOR) ||
        !tenon_is_constant(node->inputs[1]))
        return false;
    const tenon_tensor *divisor = node->inputs[1];
    for (size_t i = 0; i < tenon_elements(divisor); i++)
        if (!isnormal(1 / tenon_constant_real(divisor, i)))
            return false;
    return divisor->type == TENON_TYPE_FLOAT32;
}

/* After an edit fails, the rest do nothing and the core reports the first cause. */
static tenon_status run(void *self, tenon_call *call, const tenon_graph *graph)
{
    (void)self;
    for (const tenon_node *node = graph->first; node; node = tenon_next_node(node)) {
        if (!divides_by_constant(node))
            continue;
        const tenon_tensor *divisor = node->inputs[1];
        void *data;
        const tenon_tensor *factor =
            tenon_create_constant(call, NULL, TENON_TYPE_FLOAT32, divisor->shape, NULL, &data);
        for (size_t i = 0; factor && i < tenon_elements(factor); i++)
            ((float *)data)[i] = 1 / tenon_constant_real(divisor, i);
        tenon_cursor at = tenon_take_out(call, node);
        tenon_emit_into(&at, node->outputs[0], TENON_OP_MUL, TENON_INPUTS(node->inputs[0], factor),

                        TENON_WITH(TENON_FLOATS(MIN, tenon_attr_float(node, TENON_ATTR_MIN)),
                                   TENON_FLOATS(MAX, tenon_attr_float(node, TENON_ATTR_MAX))));
    }
    return TENON_OK;
}

static tenon_status open_plugin(tenon_call *call, const tenon_setup *setup, void **state)
{
    (void)setup, (void)state;
    tenon_pass pass = {.size = sizeof pass, .stage = TENON_STAGE_MODEL, .name = "divisions", .run = run};
    return call->host->register_pass(call, &pass);
}

const tenon_plugin *tenon_plugin_entry(uint32_t oldest_abi, uint32_t newest_abi)
{
    static const tenon_plugin plugin = {.size = sizeof plugin,
                                        .abi_version = TENON_ABI_VERSION,
                                        .name = "reciprocal",
                                        .version = "1.0",
                                        .open = open_plugin};
    (void)oldest_abi, (void)newest_abi;
    return &plugin;
}
