/* An isolated backend that behaves is the same backend. */
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tests/isolate/scene.h"

/* A convolution, then a reshape by a shape that only the evaluator can work out. */
static void build_network(const tenon_cursor *at, void *unused)
{
    (void)unused;
    uint64_t seed = 1;
    const tenon_tensor *x = rig_input(at, TENON_TYPE_FLOAT32, TENON_SHAPE(TENON_UNKNOWN, 6, 6, 8), NULL);
    const tenon_tensor *filter =
        rig_random_constant(at, TENON_TYPE_FLOAT32, TENON_SHAPE(4, 3, 3, 8), NULL, &seed);
    x = tenon_emit(at, TENON_OP_CONV, TENON_INPUTS(x, filter), TENON_PLAIN);
    const tenon_tensor *dims =
        tenon_copy_constant(at->call, NULL, TENON_TYPE_INT32, TENON_SHAPE(2), NULL, (int32_t[]){1, -64});
    dims = tenon_emit(at, TENON_OP_NEG, &dims, 1, TENON_PLAIN);
    x = tenon_emit(at, TENON_OP_RESHAPE, TENON_INPUTS(x, dims), TENON_PLAIN);
    rig_output(at, tenon_emit(at, TENON_OP_SOFTMAX, &x, 1, TENON_PLAIN));
}

TEST(the_cpu_gives_the_same_results_for_each_shape)
{
    rig rigs[2];
    tenon_model *models[2];
    for (int i = 0; i < 2; i++) {
        rig_open(&rigs[i], (rig_options){.plugins = "cpu isolate",
                                         .overrides = RIG_SET("runtime.threads=2",
                                                              i ? "cpu.isolation=process" : NULL)});
        models[i] = rig_load(&rigs[i], build_network, NULL);
    }
    for (int32_t batch = 1; batch < 8; batch++) {
        tenon_session *sessions[2];
        tenon_shape shape = TENON_SHAPE(batch, 6, 6, 8);
        for (int i = 0; i < 2; i++) {
            REQUIRE_OK(tenon_session_create(models[i], &shape, &sessions[i], &rigs[i].why), rigs[i].why);
            tenon_session_set_profiling(sessions[i], true);
            rig_run_random(&rigs[i], sessions[i], 5);
        }
        CHECK(memcmp(tenon_session_output(sessions[0], 0), tenon_session_output(sessions[1], 0),
                     (size_t)batch * 64 * sizeof(float)) == 0);
        CHECK(tenon_session_timing(sessions[1], 1));
        tenon_session_release(sessions[0], NULL);
        tenon_session_release(sessions[1], NULL);
    }
    for (int i = 0; i < 2; i++) {
        tenon_model_release(models[i], NULL);
        rig_close(&rigs[i]);
        CHECK(rigs[i].heard_count == 0);
    }
}

TEST(bound_buffers_cross_and_outlive_a_restart)
{
    rig r;
    OPEN_UNRULY(&r, NULL);
    tenon_session *session = rig_session(&r, build_tally, NULL);
    float own[4];
    int fd = memfd_create("output", MFD_CLOEXEC);
    REQUIRE(fd >= 0 && ftruncate(fd, sizeof own) == 0);
    tenon_buffer *buffers[2];
    REQUIRE_OK(tenon_buffer_wrap(r.runtime, own, sizeof own, &buffers[0], &r.why), r.why);
    REQUIRE_OK(tenon_buffer_import(r.runtime, fd, sizeof own, &buffers[1], &r.why), r.why);
    close(fd);
    for (int i = 0; i < 2; i++) {
        REQUIRE_OK(tenon_session_bind_output(session, 0, NULL, &r.why), r.why);
        REQUIRE_OK(tenon_session_bind_input(session, 0, buffers[i], &r.why), r.why);
        REQUIRE_OK(tenon_session_bind_output(session, 0, buffers[!i], &r.why), r.why);
        CHECK(tally(&r, session) == i + 1);
        order("execute", "crash");
        CHECK(!tally(&r, session));
        behave();
        CHECK(tally(&r, session) == 1 && ((float *)tenon_buffer_data(buffers[!i]))[3] == 4);
    }
    tenon_buffer_release(buffers[0], NULL);
    tenon_buffer_release(buffers[1], NULL);
    tenon_session_release(session, NULL);
    rig_close(&r);
}

TEST(the_cores_rules_hold_in_the_helper)
{
    rig r;
    tenon_model *model;
    OPEN_UNRULY(&r, "unruly.memory_limit=512KiB", "runtime.fallback=deny");
    order("compile", "stand-in");
    CHECK(rig_try_load(&r, build_tally, NULL, &model) == TENON_ERROR_FALLBACK);
    CHECK_CONTAINS(r.why.message, "fallback is denied, but a simulator stands in");
    order("compile", "gorge");
    CHECK(rig_try_load(&r, build_tally, NULL, &model) == TENON_ERROR_MEMORY);
    CHECK_CONTAINS(r.why.message, "memory_limit");
    order("compile", "leak");
    tenon_model_release(rig_load(&r, build_tally, NULL), NULL);
    behave();
    CHECK(tenon_runtime_release(r.runtime, &r.why) == TENON_ERROR_LEAK && r.heard_count == 3);
    CHECK_CONTAINS(r.why.message, "'unruly' leaked 100 bytes");
}

TEST(the_configured_allocator_serves_the_helper_and_its_failure_is_heard_once)
{
    rig r;
    order("open", "offer");
    OPEN_UNRULY(&r, "unruly.allocator=.shared");
    tenon_session *session = rig_session(&r, build_tally, NULL);
    order("execute", "careless-block");
    CHECK(tally(&r, session) == 1 && r.heard_count == 1);
    order("execute", "block");
    CHECK(!tally(&r, session) && r.heard_count == 2);
    CHECK_CONTAINS(r.heard[0].message, "it cannot free");
    CHECK_CONTAINS(r.why.message, "it cannot free");
    behave();
    tenon_session_release(session, NULL);
    rig_close(&r);
}

TEST(a_limit_on_file_size_gives_an_error_and_no_signal)
{
    rig r;
    tenon_model *model;
    struct rlimit usual;
    OPEN_UNRULY(&r, "runtime.fallback=deny");
    REQUIRE(getrlimit(RLIMIT_FSIZE, &usual) == 0);
    REQUIRE(setrlimit(RLIMIT_FSIZE, &(struct rlimit){512, usual.rlim_max}) == 0);
    tenon_status status = rig_try_load(&r, build_tally, NULL, &model);
    setrlimit(RLIMIT_FSIZE, &usual);
    CHECK(status != TENON_OK);
    CHECK_CONTAINS(r.heard[0].message, "ulimit -f");
    rig_close(&r);
}

TEST(what_cannot_be_isolated_is_named)
{
    static const struct {
        const char *settings[2];
        tenon_status status;
        const char *words;
    } cases[] = {
        {{"cpu.isolation=process", "cpu.isaa=x"}, TENON_ERROR_CONFIG, "did you mean 'isa'"},
        {{"isolate.isolation=process"}, TENON_OK, "no plugin provides isolation"},
        {{"script.isolation=process"}, TENON_ERROR_CONFIG, "is linked into the program"},
        {{"again.isolation=process", "again.library=" BUILD_DIR "/plugins/isolate/.libs/isolate.so"},
         TENON_ERROR_CONFIG,
         "is for backends, but 'again' registers an isolator"},
        {{"cpu.isolation=process", "isolate.helper=/nonexistent"}, TENON_OK, "cannot start /nonexistent"},
        {{"cpu.isolation=process", "cpu.library=/nonexistent.so"}, TENON_OK, "cannot load /nonexistent.so"},
        {{"cpu.isolation=process", "cpu.library=" BUILD_DIR "/tests/core/.libs/future.so"},
         TENON_OK,
         "needs ABI version 99, but this Tenon has versions 1 to 1"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        rig r;
        rig_options options = {.plugins = "cpu isolate",
                               .overrides = RIG_SET(cases[i].settings[0], cases[i].settings[1])};
        CHECK(rig_try_open(&r, options) == cases[i].status && r.heard_count == 1);
        CHECK_CONTAINS(r.heard[0].message, cases[i].words);
        rig_close(&r);
        CHECK(!has_children());
    }
}

static void *run_many(void *session)
{
    memcpy(tenon_session_input(session, 0), (float[]){1, 1, 1, 1}, sizeof(float[4]));
    for (int i = 0; i < 100; i++)
        tenon_session_run(session, NULL);
    return NULL;
}

static void *open_on_a_thread(void *r)
{
    OPEN_UNRULY(r, NULL);
    return NULL;
}

TEST(threads_share_a_helper_that_outlives_the_one_that_started_it)
{
    enum { THREADS = 4 };
    rig r;
    pthread_t threads[THREADS];
    tenon_session *sessions[THREADS];
    REQUIRE(pthread_create(threads, NULL, open_on_a_thread, &r) == 0 && pthread_join(*threads, NULL) == 0);
    for (int i = 0; i < THREADS; i++) {
        sessions[i] = rig_session(&r, build_tally, NULL);
        REQUIRE(pthread_create(&threads[i], NULL, run_many, sessions[i]) == 0);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        CHECK(tally(&r, sessions[i]) == 101);
        tenon_session_release(sessions[i], NULL);
    }
    rig_close(&r);
    CHECK(r.heard_count == 0);
}
