/* An importer for a small format of perceptrons, with a ReLU between layers. A file has "MLP1", the width of
 * the input, and then each layer: its number of units, weights [units, width] and bias [units]. Counts are
 * int32 and the rest float32, all little-endian.
 *     cc -shared -fPIC -o mlp.so importer.c $(pkg-config --cflags --libs tenon-plugin)
 *     tenon inspect net.mlp --shape x=1,8 --set mlp.library=./mlp.so */
#include <tenon/sdk/edit.h>

/* What is left of the file. It is untrusted, so every size is checked against this before it is used. */
typedef struct reader {
    tenon_call *call;
    const char *at;
    size_t left;
} reader;

static int probe(void *self, const tenon_source *source)
{
    (void)self;
    return source->bytes >= 4 && memcmp(source->data, "MLP1", 4) == 0 ? 100 : 0;
}

static tenon_status read_count(reader *r, int32_t *count)
{
    if (r->left < sizeof *count)
        return tenon_fail(r->call, TENON_ERROR_MODEL, NULL, "the file ends within a count");
    memcpy(count, r->at, sizeof *count);
    r->at += sizeof *count;
    r->left -= sizeof *count;
    return *count > 0 ? TENON_OK : tenon_fail(r->call, TENON_ERROR_MODEL, NULL, "a count is %d", *count);
}

/* The core checks that `bytes` are enough for the shape. A borrowed constant is not copied. */
static const tenon_tensor *read_constant(reader *r, const char *name, tenon_shape shape)
{
    tenon_tensor_spec spec =
        tenon_tensor_spec_of(TENON_TENSOR_CONSTANT, name, TENON_TYPE_FLOAT32, shape, NULL);
    spec.flags = TENON_TENSOR_BORROWED;
    spec.data = r->at;
    spec.bytes = r->left;
    const tenon_tensor *constant = r->call->host->add_tensor(r->call, &spec, NULL);
    if (constant) {
        r->at += constant->bytes;
        r->left -= constant->bytes;
    }
    return constant;
}

/* After an edit fails, the rest do nothing and give NULL, and the core reports the first cause. */
static tenon_status import(void *self, tenon_call *call, const tenon_source *source, const tenon_graph *graph)
{
    (void)self, (void)graph;
    reader r = {call, (const char *)source->data + 4, source->bytes - 4};
    int32_t width, units;
    TENON_TRY(read_count(&r, &width));
    tenon_tensor_spec spec = tenon_tensor_spec_of(TENON_TENSOR_INPUT, "x", TENON_TYPE_FLOAT32,
                                                  TENON_SHAPE(TENON_UNKNOWN, width), NULL);
    const tenon_tensor *x = call->host->add_tensor(call, &spec, NULL);
    const char *const dim_names[] = {"batch", NULL};
    TENON_TRY(call->host->add_input(call, "x", x, dim_names));
    for (int32_t index = 0; x && r.left; index++, width = units) {
        /* These two let a failure name the layer as the file does. */
        tenon_cursor at = {call, NULL, "layer", "DENSE", index};
        call->host->locate(call, index, at.source_op, at.name);
        TENON_TRY(read_count(&r, &units));
        const tenon_tensor *weights = read_constant(&r, "weights", TENON_SHAPE(units, width));
        const tenon_tensor *bias = read_constant(&r, "bias", TENON_SHAPE(units));
        x = tenon_emit(&at, TENON_OP_FULLY_CONNECTED, TENON_INPUTS(x, weights, bias),
                       TENON_WITH(TENON_FLOATS(MIN, r.left ? 0 : -INFINITY)));
    }
    return call->host->add_output(call, "y", x);
}

static tenon_status open_plugin(tenon_call *call, const tenon_setup *setup, void **state)
{
    (void)setup, (void)state;
    tenon_importer importer = {.size = sizeof importer, .format = "MLP", .probe = probe, .import = import};
    return call->host->register_importer(call, &importer);
}

const tenon_plugin *tenon_plugin_entry(uint32_t oldest_abi, uint32_t newest_abi)
{
    static const tenon_plugin plugin = {.size = sizeof plugin,
                                        .abi_version = TENON_ABI_VERSION,
                                        .name = "mlp",
                                        .version = "1.0",
                                        .open = open_plugin};
    (void)oldest_abi, (void)newest_abi;
    return &plugin;
}
