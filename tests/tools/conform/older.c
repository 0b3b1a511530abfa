/* A plugin whose structs are smaller than the host's, as if from older headers, works; so does one whose
 * structs are larger. What lies past each `size` is filled with bytes that would crash the core if it used
 * them. */
#include <stdlib.h>

#include "tests/support/rig.h"

enum { NEWER_BY = 24, JUNK = 0x71 };

static bool is_newer;
static struct {
    _Alignas(max_align_t) char bytes[4096];
    size_t used;
} heap;
static struct {
    int64_t options[2];
    unsigned passes, evaluations, blocks, records;
} seen;

/* Copies it as a struct that ends at `older_size`, or that goes on after today's end. Those of an array
 * follow each other. */
static void *resized(const void *given, size_t older_size, size_t today)
{
    char *copy = heap.bytes + heap.used;
    uint32_t size = (uint32_t)(is_newer ? today + NEWER_BY : older_size);
    REQUIRE((heap.used += size) + today < sizeof heap.bytes);
    memcpy(copy, given, is_newer ? today : older_size);
    memcpy(copy, &size, sizeof size);
    return copy;
}

static void leave_gap(void)
{
    heap.used = (heap.used + 128) / 16 * 16;
}

#define ENDING_BEFORE(type, member, ...)                                                                     \
    (leave_gap(), (const type *)resized(&(type){__VA_ARGS__}, offsetof(type, member), sizeof(type)))
#define WHOLE(type, ...)                                                                                     \
    (leave_gap(), (const type *)resized(&(type){__VA_ARGS__}, sizeof(type), sizeof(type)))

static int probe(void *self, const tenon_source *source)
{
    (void)self;
    return source->bytes == 3 ? 100 : 0;
}

static const tenon_tensor *negate(tenon_call *call, const tenon_tensor *x)
{
    const tenon_tensor *y = call->host->add_tensor(
        call, ENDING_BEFORE(tenon_tensor_spec, quant, .shape = {TENON_UNKNOWN, {0}}, .source_index = -1),
        NULL);
    call->host->add_node(call, ENDING_BEFORE(tenon_node_spec, attrs, .op = TENON_OP_NEG, .input_count = 1,
                                             .output_count = 1, .inputs = &x, .outputs = &y));
    return y;
}

static tenon_status import(void *self, tenon_call *call, const tenon_source *source, const tenon_graph *graph)
{
    (void)self, (void)source, (void)graph;
    tenon_cursor at = {.call = call};
    const tenon_tensor *folded = negate(call, tenon_float_scalar(call, 5));
    CHECK(call->host->fold(call, folded) && tenon_constant_real(folded, 0) == -5);
    rig_output(&at, negate(call, rig_input(&at, TENON_TYPE_FLOAT32, TENON_SHAPE(1), NULL)));
    return TENON_OK;
}

static tenon_status run_pass(void *self, tenon_call *call, const tenon_graph *graph)
{
    (void)self, (void)call, (void)graph;
    seen.passes++;
    return TENON_OK;
}

static tenon_status evaluate(void *self, tenon_call *call, const tenon_node *node, void *const *outputs)
{
    (void)self, (void)call;
    seen.evaluations++;
    *(float *)outputs[0] = -tenon_constant_real(node->inputs[0], 0);
    return TENON_OK;
}

static tenon_status supports(void *self, tenon_call *call, const tenon_graph *graph, const tenon_node *node)
{
    (void)self, (void)call, (void)graph, (void)node;
    return TENON_OK;
}

static tenon_status compile(void *self, tenon_call *call, const tenon_partition *partition, void **executable)
{
    (void)self, (void)call, (void)partition, (void)executable;
    return TENON_OK;
}

static tenon_status execute(void *self, tenon_call *call, void *instance, const tenon_bindings *bindings)
{
    (void)self, (void)call, (void)instance;
    *(float *)tenon_span_data(bindings->outputs) = -*(float *)tenon_span_data(bindings->inputs);
    return TENON_OK;
}

static tenon_status allocate(void *self, tenon_call *call, tenon_block *block)
{
    (void)self, (void)call;
    seen.blocks++;
    block->data = aligned_alloc(TENON_ALIGNMENT, tenon_align(block->bytes));
    return TENON_OK;
}

static tenon_status free_block(void *self, tenon_call *call, const tenon_block *block)
{
    (void)self, (void)call;
    free(block->data);
    return TENON_OK;
}

static void hear(void *self, const tenon_failure *failure, const tenon_scene *scene)
{
    (void)self, (void)failure, (void)scene;
    seen.records++;
}

static tenon_status open_plugin(tenon_call *call, const tenon_setup *setup, void **state)
{
    (void)state;
    const tenon_host *host = call->host;
    seen.options[0] = setup->values[0]->number;
    seen.options[1] = setup->values[1]->number;
    TENON_TRY(host->register_importer(call, ENDING_BEFORE(tenon_importer, operator_name, .format = "old",
                                                          .probe = probe, .import = import)));
    TENON_TRY(host->register_pass(call, WHOLE(tenon_pass, .name = "look", .run = run_pass)));
    TENON_TRY(host->register_evaluator(call, WHOLE(tenon_evaluator, .evaluate = evaluate)));
    TENON_TRY(host->register_hook(call, ENDING_BEFORE(tenon_hook, mark_source, .hear = hear)));
    TENON_TRY(host->register_allocator(
        call, ENDING_BEFORE(tenon_allocator, destroy, .flags = TENON_ALLOCATOR_HOST_VISIBLE, .name = "plain",
                            .allocate = allocate, .free = free_block)));
    return host->register_backend(call, ENDING_BEFORE(tenon_backend, list_devices, .supports = supports,
                                                      .compile = compile, .execute = execute));
}

static const tenon_plugin *entry(uint32_t oldest_abi, uint32_t newest_abi)
{
    (void)oldest_abi, (void)newest_abi;
    const tenon_option *options = ENDING_BEFORE(tenon_option, help, .type = TENON_OPTION_BYTES,
                                                .name = "first", .default_value = "1KiB");
    resized(&(tenon_option){.type = TENON_OPTION_BOOL, .name = "second"}, offsetof(tenon_option, help),
            sizeof(tenon_option));
    return ENDING_BEFORE(tenon_plugin, close, .abi_version = TENON_ABI_VERSION, .name = "old", .version = "1",
                         .options = options, .option_count = 2, .open = open_plugin);
}

static void use_every_part(void)
{
    memset(&seen, 0, sizeof seen);
    memset(heap.bytes, JUNK, sizeof heap.bytes);
    heap.used = 0;
    rig r;
    tenon_model *model;
    tenon_session *session;
    rig_open(&r, (rig_options){.builtins = &(tenon_builtin){"old", entry},
                               .builtin_count = 1,
                               .overrides = RIG_SET("runtime.backends=old", "old.second=true")});
    CHECK(r.heard_count == 0 && seen.options[0] == 1024 && seen.options[1] == 1);
    CHECK(tenon_runtime_list_devices(r.runtime, "old", NULL, NULL, NULL) == TENON_OK);
    const tenon_plugin_info *info = tenon_runtime_plugin(r.runtime, 1);
    CHECK(!info->backend->knows && !info->importer->operator_name && !info->options[1]->help);

    tenon_model_options file = {.size = sizeof file, .data = "old", .bytes = 3};
    REQUIRE_OK(tenon_model_load(r.runtime, &file, &model, &r.why), r.why);
    REQUIRE_OK(tenon_session_create(model, NULL, &session, &r.why), r.why);
    *(float *)tenon_session_input(session, 0) = 3;
    REQUIRE_OK(tenon_session_run(session, &r.why), r.why);
    CHECK(*(const float *)tenon_session_output(session, 0) == -3);
    tenon_session_release(session, NULL);
    tenon_model_release(model, NULL);

    CHECK(tenon_model_load(r.runtime, ENDING_BEFORE(tenon_model_options, name, .path = "absent"), &model,
                           NULL) == TENON_ERROR_IO);
    CHECK(seen.passes == 1 && seen.evaluations == 1 && seen.blocks > 0 && seen.records == 1);
    rig_close(&r);
}

TEST(smaller_structs_work)
{
    is_newer = false;
    use_every_part();
}

TEST(larger_structs_work)
{
    is_newer = true;
    use_every_part();
}

static const tenon_plugin *later_entry(uint32_t oldest_abi, uint32_t newest_abi)
{
    CHECK(oldest_abi == 1 && newest_abi == TENON_ABI_VERSION);
    /* Of a later ABI's descriptor, only these two members can be relied on. */
    static const uint32_t descriptor[2] = {sizeof descriptor, 7};
    return (const tenon_plugin *)descriptor;
}

TEST(a_plugin_of_a_later_abi_is_refused_with_both_versions)
{
    rig r;
    rig_open(&r, (rig_options){.plugins = "cpu",
                               .builtins = &(tenon_builtin){"later", later_entry},
                               .builtin_count = 1});
    CHECK(r.heard_count == 1 && r.heard[0].status == TENON_ERROR_PLUGIN);
    CHECK_CONTAINS(r.heard[0].message, "needs ABI version 7, but this Tenon has versions 1 to 1");
    rig_close(&r);
}
