/* What is missing or fails gives its cause to the caller and the hooks, and leaves nothing behind. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/support/stand_in.h"
#include "tests/vulkan/fixture.h"

static bool was_heard(const rig *r, tenon_status status, const char *cause)
{
    for (uint32_t i = 0; i < r->heard_count && i < RIG_MAX_RECORDS; i++)
        if (r->heard[i].status == status && strstr(r->heard[i].message, cause) &&
            !strcmp(r->heard[i].plugin, "vulkan"))
            return true;
    return false;
}

static void check_no_device(const char *setting, const char *cause)
{
    rig r;
    tenon_model *model;
    open_vulkan(&r, RIG_SET(setting));
    CHECK(rig_try_load(&r, build_small_network, NULL, &model) != TENON_OK);
    CHECK(was_heard(&r, TENON_ERROR_DEVICE, cause));
    rig_close(&r);

    open_vulkan(&r, RIG_SET(setting, "runtime.backends=vulkan,cpu", "runtime.fallback=allow"));
    tenon_session *session = rig_session(&r, build_small_network, NULL);
    CHECK(r.heard_count == 1 && was_heard(&r, TENON_ERROR_DEVICE, cause));
    CHECK(!strcmp(tenon_session_partition(session, 0)->backend, "cpu"));
    tenon_session_release(session, NULL);
    rig_close(&r);
}

TEST(absent_loader_driver_or_device)
{
    faulty_state *faulty = reset_faults();
    check_no_device("vulkan.loader=libno-such-vulkan.so.1", "no Vulkan loader: libno-such-vulkan.so.1");
    check_no_device("vulkan.loader=libm.so.6", "'libm.so.6' is not a Vulkan loader");
    check_no_device("vulkan.device=99", "no Vulkan device matches '99' among 0: ");
    check_no_device("vulkan.device=No Such Card", "no Vulkan device matches");
    setenv("VK_ICD_FILENAMES", write_temporary("no-driver.json", "{}", 2), 1);
    check_no_device("vulkan.device=auto", "no Vulkan driver is installed");
    unsetenv("VK_ICD_FILENAMES");
    CHECK(faulty->live_objects == 0);
}

TEST(a_software_device_unasked_is_fallback)
{
    reset_faults()->pretended_type = VK_PHYSICAL_DEVICE_TYPE_CPU;
    rig r;
    tenon_model *model;
    open_vulkan(&r, RIG_SET("vulkan.device=auto"));
    CHECK(rig_try_load(&r, build_small_network, NULL, &model) == TENON_ERROR_FALLBACK);
    CHECK_CONTAINS(r.why.message, "software Vulkan device");
    rig_close(&r);
    open_vulkan(&r, RIG_SET("vulkan.device=auto", "runtime.fallback=warn"));
    tenon_model_release(rig_load(&r, build_small_network, NULL), NULL);
    CHECK(r.heard_count == 1 && r.heard[0].severity == TENON_SEVERITY_WARNING);
    rig_close(&r);
    open_vulkan(&r, RIG_SET("vulkan.device=0"));
    tenon_model_release(rig_load(&r, build_small_network, NULL), NULL);
    CHECK(r.heard_count == 0);
    rig_close(&r);
}

static void arm(faulty_state *faulty, const char *function, int countdown, VkResult result)
{
    faulty->function = function;
    faulty->countdown = countdown;
    faulty->result = result;
}

TEST(a_failed_upload_leaves_nothing_on_the_device)
{
    static const struct {
        const char *function;
        int countdown;
        VkResult result;
        tenon_status status;
        const char *cause;
    } faults[] = {
        {"vkAllocateMemory", 1, VK_ERROR_OUT_OF_DEVICE_MEMORY, TENON_ERROR_MEMORY, "device is out of memory"},
        {"vkQueueSubmit", 2, VK_ERROR_OUT_OF_HOST_MEMORY, TENON_ERROR_MEMORY, "out of host memory"},
        {"vkWaitForFences", 2, VK_TIMEOUT, TENON_ERROR_TIMEOUT, "within the timeout of 60000 ms"},
    };
    faulty_state *faulty = reset_faults();
    rig r;
    open_vulkan(&r, RIG_SET(validation(), "vulkan.staging=4KiB", "vulkan.timeout=60s"));
    tenon_model_release(rig_load(&r, build_small_network, NULL), NULL);
    int idle = faulty->live_objects;
    CHECK(faulty->largest_copy == 4096);
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) {
        tenon_model *model;
        arm(faulty, faults[i].function, faults[i].countdown, faults[i].result);
        CHECK(rig_try_load(&r, build_small_network, NULL, &model) == faults[i].status);
        CHECK(was_heard(&r, faults[i].status, faults[i].cause));
        CHECK(faulty->live_objects == idle && faulty->allocations == 0);
    }
    tenon_session *session = rig_session(&r, build_small_network, NULL);
    check_small_network(&r, session);
    tenon_session_release(session, NULL);
    rig_close(&r);
}

TEST(a_lost_device_stays_lost_and_is_torn_down)
{
    faulty_state *faulty = reset_faults();
    rig r;
    open_vulkan(&r, RIG_SET("runtime.backends=vulkan,cpu", "runtime.fallback=allow"));
    tenon_session *session = rig_session(&r, build_small_network, NULL);
    arm(faulty, "vkWaitForFences", 1, VK_ERROR_DEVICE_LOST);
    CHECK(tenon_session_run(session, &r.why) == TENON_ERROR_DEVICE);
    CHECK(r.heard_count == 1 && was_heard(&r, TENON_ERROR_DEVICE, "the device was lost (vkWaitForFences)"));
    int submissions = faulty->submissions;
    CHECK(tenon_session_run(session, &r.why) == TENON_ERROR_DEVICE && faulty->submissions == submissions);
    tenon_session *later = rig_session(&r, build_small_network, NULL);
    CHECK(!strcmp(tenon_session_partition(later, 0)->backend, "cpu"));
    CHECK(tenon_session_release(later, NULL) == TENON_OK && tenon_session_release(session, NULL) == TENON_OK);
    rig_close(&r);
    CHECK(faulty->live_objects == 0);
}

TEST(a_session_outlives_a_timeout)
{
    faulty_state *faulty = reset_faults();
    rig r;
    open_vulkan(&r, RIG_SET(validation(), "vulkan.timeout=60s"));
    tenon_session *session = rig_session(&r, build_small_network, NULL);
    arm(faulty, "vkWaitForFences", 1, VK_TIMEOUT);
    CHECK(tenon_session_run(session, &r.why) == TENON_ERROR_TIMEOUT);
    CHECK(r.heard_count == 1 && was_heard(&r, TENON_ERROR_TIMEOUT, "did not finish"));
    check_small_network(&r, session);
    arm(faulty, "vkWaitForFences", 1, VK_TIMEOUT);
    CHECK(tenon_session_run(session, &r.why) == TENON_ERROR_TIMEOUT);
    CHECK(tenon_session_release(session, NULL) == TENON_OK);
    rig_close(&r);
    CHECK(faulty->live_objects == 0);
}

/* The stand-in loader lets the real work end before it claims a timeout, so whatever the device would write
 * late is already there when the run returns. */
TEST(the_device_never_writes_the_applications_memory)
{
    static _Alignas(4096) float memory[1024];
    static const float untouched[1024];
    const VkPhysicalDeviceType types[] = {VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU,
                                          VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU};
    for (int i = 0; i < 2; i++) {
        faulty_state *faulty = reset_faults();
        faulty->pretended_type = types[i];
        rig r;
        tenon_buffer *output;
        open_vulkan(&r, RIG_SET("vulkan.timeout=60s", "vulkan.device=0"));
        tenon_session *session = rig_session(&r, build_small_network, NULL);
        memset(memory, 0, sizeof memory);
        REQUIRE_OK(tenon_buffer_wrap(r.runtime, memory, sizeof memory, &output, &r.why), r.why);
        REQUIRE_OK(tenon_session_bind_output(session, 0, output, &r.why), r.why);
        tenon_buffer_release(output, NULL);
        arm(faulty, "vkWaitForFences", 1, VK_TIMEOUT);
        CHECK(tenon_session_run(session, &r.why) == TENON_ERROR_TIMEOUT);
        CHECK(memcmp((const char *)memory, (const char *)untouched, sizeof memory) == 0);
        check_small_network(&r, session);
        tenon_session_release(session, NULL);
        rig_close(&r);
    }
}

TEST(a_late_run_returns_only_when_the_device_has_stopped)
{
    faulty_state *faulty = reset_faults();
    rig r;
    open_vulkan(&r, RIG_SET("vulkan.timeout=60s"));
    tenon_session *session = rig_session(&r, build_small_network, NULL);
    faulty->busy_ns = UINT64_C(61000000000);
    CHECK(tenon_session_run(session, &r.why) == TENON_ERROR_TIMEOUT && faulty->busy_ns == 0);
    check_small_network(&r, session);
    tenon_session_release(session, NULL);
    rig_close(&r);
}

static bool refuses_two_waits(const char *call)
{
    static int refusals;
    return !strcmp(call, "vkWaitForFences") && refusals++ < 2;
}

TEST(a_wait_that_fails_is_not_taken_for_a_hang)
{
    faulty_state *faulty = reset_faults();
    stand_in_driver *driver = dlsym(dlopen(FAULTY_LOADER, RTLD_NOW), "stand_in");
    rig r;
    open_vulkan(&r, NULL);
    tenon_session *session = rig_session(&r, build_small_network, NULL);
    faulty->result = VK_ERROR_OUT_OF_HOST_MEMORY;
    driver->refuses = refuses_two_waits;
    CHECK(tenon_session_run(session, &r.why) == TENON_ERROR_MEMORY);
    CHECK(tenon_session_release(session, NULL) == TENON_OK);
    driver->refuses = NULL;
    rig_close(&r);
    CHECK(r.heard_count == 1 && faulty->live_objects == 0);
}

/* Under a leak checker, what is abandoned on purpose must not count. */
void __lsan_disable(void) __attribute__((weak)); // NOLINT(bugprone-reserved-identifier)
void __lsan_enable(void) __attribute__((weak));  // NOLINT(bugprone-reserved-identifier)

TEST(nothing_is_destroyed_under_work_that_never_ends)
{
    faulty_state *faulty = reset_faults();
    rig r;
    open_vulkan(&r, RIG_SET("vulkan.timeout=60s"));
    if (__lsan_disable)
        __lsan_disable();
    tenon_session *session = rig_session(&r, build_small_network, NULL);
    int objects = faulty->live_objects;
    arm(faulty, "vkWaitForFences", 1, VK_TIMEOUT);
    faulty->persistent = true;
    CHECK(tenon_session_run(session, &r.why) == TENON_ERROR_TIMEOUT);
    tenon_session_release(session, NULL);
    CHECK(was_heard(&r, TENON_ERROR_TIMEOUT, "the device is hung"));
    tenon_runtime_release(r.runtime, NULL);
    CHECK(faulty->live_objects == objects);
    if (__lsan_enable)
        __lsan_enable();
}

static void cancel(void *session)
{
    tenon_session_cancel(session);
}

TEST(a_run_is_cancelled_even_if_the_device_never_answers)
{
    faulty_state *faulty = reset_faults();
    rig r;
    open_vulkan(&r, NULL);
    if (__lsan_disable)
        __lsan_disable();
    tenon_session *session = rig_session(&r, build_small_network, NULL);
    arm(faulty, "vkWaitForFences", 1, VK_TIMEOUT);
    faulty->persistent = true;
    faulty->on_submit = cancel;
    faulty->listener = session;
    CHECK(tenon_session_run(session, &r.why) == TENON_ERROR_CANCELLED);
    CHECK(was_heard(&r, TENON_ERROR_TIMEOUT, "the device is hung"));
    CHECK(tenon_session_run(session, &r.why) == TENON_ERROR_DEVICE);
    tenon_session_release(session, NULL);
    tenon_runtime_release(r.runtime, NULL);
    if (__lsan_enable)
        __lsan_enable();
}

static void build_activation(const tenon_cursor *at, void *elements)
{
    const tenon_tensor *x = rig_input(at, TENON_TYPE_FLOAT32, TENON_SHAPE(*(int32_t *)elements), NULL);
    rig_output(at, tenon_emit(at, TENON_OP_SOFTMAX, TENON_INPUTS(x), TENON_PLAIN));
}

TEST(a_submission_needs_a_length)
{
    rig r;
    CHECK(rig_try_open(
              &r, (rig_options){.plugins = "vulkan",
                                .overrides = RIG_SET("runtime.backends=vulkan", "vulkan.submission=0s")}) ==
          TENON_ERROR_CONFIG);
    CHECK_CONTAINS(r.why.message, "from 1ns to 60s");
}

TEST(nodes_past_a_limit_are_declined_with_it)
{
    reset_faults();
    rig r;
    tenon_model *model;
    open_vulkan(&r, RIG_SET("vulkan.limits=minimum"));
    CHECK(rig_try_load(&r, build_activation, &(int32_t){(1 << 25) + 4}, &model) != TENON_OK);
    CHECK_CONTAINS(r.why.message, "past the device's limit of 134217728");
    CHECK(rig_try_load(&r, build_activation, &(int32_t){1 << 24}, &model) != TENON_OK);
    CHECK_CONTAINS(r.why.message, "would loop");
    rig_close(&r);
}

static void build_copy_of_type(const tenon_cursor *at, void *type)
{
    const tenon_tensor *x = rig_input(at, *(const tenon_type *)type, TENON_SHAPE(2, 3), NULL);
    rig_output(at, tenon_emit(at, TENON_OP_TRANSPOSE, TENON_INPUTS(x), TENON_PLAIN));
}

static void build_bitcast(const tenon_cursor *at, void *unused)
{
    (void)unused;
    const tenon_tensor *x = rig_input(at, TENON_TYPE_INT32, TENON_SHAPE(2, 3), NULL);
    const tenon_tensor *y = tenon_new_tensor(at->call, NULL, TENON_TYPE_FLOAT32, NULL);
    rig_output(at, tenon_emit_into(at, y, TENON_OP_BITCAST, TENON_INPUTS(x), TENON_PLAIN));
}

TEST(newer_types_and_bitcast_are_declined)
{
    reset_faults();
    rig r;
    tenon_model *model;
    open_vulkan(&r, RIG_SET("vulkan.limits=minimum"));
    for (tenon_type type = TENON_TYPE_FLOAT64; type < TENON_TYPE_COUNT; type++) {
        char reason[64];
        snprintf(reason, sizeof reason, "no kernels for %s", tenon_type_name(type));
        CHECK(rig_try_load(&r, build_copy_of_type, &type, &model) == TENON_ERROR_UNSUPPORTED);
        CHECK_CONTAINS(r.why.message, reason);
    }
    CHECK(rig_try_load(&r, build_bitcast, NULL, &model) == TENON_ERROR_UNSUPPORTED);
    CHECK_CONTAINS(r.why.message, "no kernel for bitcast");
    rig_close(&r);
}

static void build_lookup(const tenon_cursor *at, void *unused)
{
    (void)unused;
    const float table[] = {10, 20, 30};
    const tenon_tensor *data =
        tenon_copy_constant(at->call, NULL, TENON_TYPE_FLOAT32, TENON_SHAPE(3), NULL, table);
    const tenon_tensor *index = rig_input(at, TENON_TYPE_INT64, TENON_SHAPE(1), NULL);
    rig_output(at, tenon_emit(at, TENON_OP_GATHER, TENON_INPUTS(data, index), TENON_PLAIN));
}

TEST(an_index_out_of_range_fails_the_run)
{
    reset_faults();
    rig r;
    open_vulkan(&r, RIG_SET(validation()));
    tenon_session *session = rig_session(&r, build_lookup, NULL);
    const int64_t bad[] = {3, -4, INT64_C(1) << 32};
    for (int i = 0; i < 3; i++) {
        *(int64_t *)tenon_session_input(session, 0) = bad[i];
        CHECK(tenon_session_run(session, &r.why) == TENON_ERROR_DATA && !strcmp(r.why.op, "gather"));
    }
    *(int64_t *)tenon_session_input(session, 0) = -2;
    REQUIRE_OK(tenon_session_run(session, &r.why), r.why);
    CHECK(*(const float *)tenon_session_output(session, 0) == 20);
    tenon_session_release(session, NULL);
    rig_close(&r);
}
