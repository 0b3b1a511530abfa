/* Another backend may take its memory from `ethosu.device`. */
#include "bench.h"

#include <limits.h>

enum { BORROWED_BYTES = 256, PATTERN = 0x6b };

static tenon_status supports(void *self, tenon_call *call, const tenon_graph *graph, const tenon_node *node)
{
    (void)self, (void)graph;
    return node->op == TENON_OP_TRANSPOSE ? TENON_OK : tenon_decline(call, "it only transposes");
}

static tenon_status compile(void *self, tenon_call *call, const tenon_partition *partition, void **executable)
{
    (void)self, (void)partition, (void)executable;
    call->host->need_scratch(call, BORROWED_BYTES);
    return TENON_OK;
}

/* Copies a vector by way of the scratch. Any job that the NPU still has ends in the middle of that. */
static tenon_status execute(void *self, tenon_call *call, void *instance, const tenon_bindings *bindings)
{
    (void)self, (void)instance;
    tenon_span span;
    TENON_TRY(call->host->scratch(call, BORROWED_BYTES, &span));
    char *scratch = memset(tenon_span_data(&span), 0, BORROWED_BYTES);
    memcpy(scratch + SAMPLE_OUTPUT_AT, tenon_span_data(&bindings->inputs[0]), SAMPLE_SIZE);
    fake_drain();
    memcpy(tenon_span_data(&bindings->outputs[0]), scratch + SAMPLE_OUTPUT_AT, SAMPLE_SIZE);
    return TENON_OK;
}

static tenon_status open_borrower(tenon_call *call, const tenon_setup *setup, void **state)
{
    (void)setup, (void)state;
    static const tenon_backend backend = {
        .size = sizeof backend, .supports = supports, .compile = compile, .execute = execute};
    return call->host->register_backend(call, &backend);
}

static const tenon_plugin *borrower_entry(uint32_t oldest_abi, uint32_t newest_abi)
{
    (void)oldest_abi, (void)newest_abi;
    static const tenon_plugin plugin = {.size = sizeof plugin,
                                        .abi_version = TENON_ABI_VERSION,
                                        .name = "borrower",
                                        .version = "1",
                                        .open = open_borrower};
    return &plugin;
}

static void check_late_job(const char *board, bool is_bare)
{
    static const tenon_builtin builtins[] = {{"ethosu", tenon_plugin_entry}, {"borrower", borrower_entry}};
    const char input[SAMPLE_SIZE] = "sixteen letters";
    struct sample sample;
    tenon_model *model;
    tenon_session *session;
    rig r;

    fake_plug(board);
    fake.sram_size = 0;
    rig_open(&r,
             (rig_options){.plugins = "",
                           .overrides = RIG_SET("runtime.backends=ethosu,borrower", "ethosu.timeout=150ms",
                                                "borrower.allocator=ethosu.device"),
                           .builtins = builtins,
                           .builtin_count = 2});
    sample_begin(&sample);
    sample.transposes_first = true;
    sample.is_bare = is_bare;
    sample.fast_scratch = SAMPLE_SCRATCH;
    sample_copy(&sample, ETHOSU_SCRATCH, 0, ETHOSU_FAST_SCRATCH, SAMPLE_OUTPUT_AT, SAMPLE_SIZE);
    sample_copy(&sample, ETHOSU_SCRATCH, 0, ETHOSU_SCRATCH, SAMPLE_OUTPUT_AT, SAMPLE_SIZE);
    REQUIRE_OK(sample_load(&r, &sample, &model), r.why);
    REQUIRE_OK(tenon_session_create(model, NULL, &session, &r.why), r.why);

    fake.stall = UINT_MAX;
    memset(tenon_session_input(session, 0), PATTERN, SAMPLE_SIZE);
    CHECK(tenon_session_run(session, &r.why) == TENON_ERROR_TIMEOUT);
    fake.stall = 0;
    memcpy(tenon_session_input(session, 0), input, SAMPLE_SIZE);
    REQUIRE_OK(tenon_session_run(session, &r.why), r.why);
    CHECK(memcmp(tenon_session_output(session, 0), input, SAMPLE_SIZE) == 0);
    tenon_session_release(session, NULL);
    tenon_model_release(model, NULL);
    bench_close(&r);
}

TEST(a_late_job_leaves_another_backends_scratch_alone)
{
    check_late_job("mainline", false); /* the fast scratch is a buffer, since there is no SRAM */
    check_late_job("mainline", true);
    check_late_job("nxp-invoked", true);
}
