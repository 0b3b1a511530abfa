/* The proxy passes calls on unchanged, and fails the one that it is told to. */
#include "tools/conform/proxy.h"

#include <dlfcn.h>

#include "tests/support/rig.h"

static void build_negation(const tenon_cursor *at, void *unused)
{
    (void)unused;
    const tenon_tensor *x = rig_input(at, TENON_TYPE_FLOAT32, TENON_SHAPE(1), NULL);
    rig_output(at, tenon_emit(at, TENON_OP_NEG, TENON_INPUTS(x), TENON_PLAIN));
}

/* Returns how many records held the injected cause. */
static uint32_t run_through_proxy(proxy_faults *faults)
{
    void *library = dlopen(BUILD_DIR "/plugins/cpu/.libs/cpu.so", RTLD_NOW);
    REQUIRE(library);
    proxy p;
    REQUIRE(proxy_start(&p, (tenon_plugin_entry_fn *)dlsym(library, "tenon_plugin_entry"), faults));
    rig r;
    tenon_model *model = NULL;
    tenon_session *session = NULL;
    rig_open(&r, (rig_options){.builtins = &(tenon_builtin){"cpu", p.entry}, .builtin_count = 1});
    if (rig_try_load(&r, build_negation, NULL, &model) == TENON_OK &&
        tenon_session_create(model, NULL, &session, NULL) == TENON_OK) {
        *(float *)tenon_session_input(session, 0) = 3;
        if (tenon_session_run(session, NULL) == TENON_OK)
            CHECK(*(const float *)tenon_session_output(session, 0) == -3);
    }
    tenon_session_release(session, NULL);
    tenon_model_release(model, NULL);
    tenon_runtime_release(r.runtime, NULL);
    proxy_stop(&p);
    dlclose(library);
    uint32_t injected = 0;
    for (uint32_t i = 0; i < r.heard_count; i++) {
        CHECK(r.heard[i].status != TENON_ERROR_LEAK);
        injected += strstr(r.heard[i].message, PROXY_CAUSE) != NULL;
    }
    return injected;
}

TEST(each_counted_call_can_be_made_to_fail)
{
    for (unsigned side = PROXY_HOST_CALLS; side <= PROXY_PLUGIN_CALLS; side++) {
        proxy_faults none = {.counted = side};
        CHECK(run_through_proxy(&none) == 0 && none.injected == 0 && none.calls >= 6);
        for (uint32_t n = 1; n <= none.calls; n++) {
            proxy_faults one = {.counted = side, .fail_at = n};
            CHECK(run_through_proxy(&one) >= 1 && one.injected == 1);
        }
    }
}

TEST(the_failed_call_is_named)
{
    proxy_faults faults = {.counted = PROXY_HOST_CALLS, .fail_at = 1};
    run_through_proxy(&faults);
    CHECK_CONTAINS(faults.failed_call, "alloc");
    CHECK_CONTAINS(faults.failed_within, "open");
}
