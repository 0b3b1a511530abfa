/* Runs: scratch, the heap, failures, bound buffers, state and cancelling. */
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/core/heap.h"
#include "tests/core/toy.h"

static tenon_session *open_chain(rig *r, const char *setting)
{
    toys_open(r, NULL, RIG_SET("runtime.backends=a,b", "runtime.fallback=allow", setting));
    return rig_session(r, build_chain, NULL);
}

static void finish(rig *r, tenon_session *session)
{
    REQUIRE_OK(tenon_session_release(session, &r->why), r->why);
    rig_close(r);
}

/* Also fails the case if the runs call the heap. */
static uint32_t count_good_runs(tenon_session *session, uint32_t runs)
{
    unsigned long before = heap_allocations + heap_frees;
    uint32_t good = 0;
    while (runs--)
        good += tenon_session_run(session, NULL) == TENON_OK;
    CHECK(heap_allocations + heap_frees == before);
    return good;
}

TEST(scratch_for_the_largest_call_serves_two_backends_also_after_a_failure)
{
    rig r;
    toys_reset();
    toys[0] = (toy){.name = "a", .takes = "add neg", .extra_scratch = 4096};
    toys[1].extra_scratch = 8192;
    tenon_session *session = open_chain(&r, NULL);
    tenon_memory_info memory = {.size = sizeof memory};
    tenon_session_memory(session, &memory);
    CHECK(memory.scratch_bytes == 8192 + TENON_ALIGNMENT);
    CHECK(heap_allocations > 0);
    CHECK(count_good_runs(session, 10000) == 10000);
    toys[1].fails_at = "times";
    CHECK(count_good_runs(session, 3) == 0 && r.heard_count == 3);
    toys[1].fails_at = NULL;
    CHECK(count_good_runs(session, 10000) == 10000);
    CHECK(toys[0].scratch_seen == toys[1].scratch_seen);
    check_chain(&r, session);

    toys[1].undeclared_scratch = 1;
    CHECK(tenon_session_run(session, &r.why) == TENON_ERROR_MEMORY);
    CHECK_CONTAINS(r.why.message, "need_scratch() declared 8256");
    finish(&r, session);
}

static void build_network(const tenon_cursor *at, void *unused)
{
    (void)unused;
    uint64_t seed = 2;
    const tenon_tensor *x = rig_input(at, TENON_TYPE_FLOAT32, TENON_SHAPE(1, 24, 24, 16), NULL);
    const tenon_tensor *w =
        rig_random_constant(at, TENON_TYPE_FLOAT32, TENON_SHAPE(32, 3, 3, 16), NULL, &seed);
    x = tenon_emit(at, TENON_OP_CONV, TENON_INPUTS(x, w), TENON_PLAIN);
    x = tenon_emit(at, TENON_OP_REDUCE_MEAN, &x, 1, TENON_WITH(TENON_INTS(AXES, 1, 2)));
    rig_output(at, tenon_emit(at, TENON_OP_SOFTMAX, &x, 1, TENON_PLAIN));
}

TEST(a_run_on_the_cpu_makes_no_heap_call_with_one_thread_or_two)
{
    for (int i = 0; i < 2; i++) {
        rig r;
        rig_open(&r, (rig_options){.plugins = "cpu",
                                   .overrides = RIG_SET(i ? "runtime.threads=2" : "runtime.threads=1")});
        tenon_session *session = rig_session(&r, build_network, NULL);
        CHECK(count_good_runs(session, 50) == 50);
        finish(&r, session);
    }
}

typedef struct worker {
    pthread_t thread;
    tenon_model *model;
    const float *wanted;
    int right;
} worker;

static void *work(void *given)
{
    worker *self = given;
    for (int i = 0; i < 10; i++) {
        tenon_session *session;
        uint64_t seed = 5;
        if (tenon_session_create(self->model, NULL, &session, NULL) != TENON_OK)
            break;
        rig_fill_random(tenon_session_input(session, 0), TENON_TYPE_FLOAT32, (size_t)24 * 24 * 16, &seed);
        self->right +=
            tenon_session_run(session, NULL) == TENON_OK &&
            memcmp(tenon_session_output(session, 0), (const void *)self->wanted, sizeof(float[32])) == 0;
        tenon_session_release(session, NULL);
    }
    return NULL;
}

TEST(threads_with_their_own_sessions_share_a_model)
{
    rig r;
    tenon_session *session;
    worker workers[4];
    rig_open(&r, (rig_options){.plugins = "cpu", .overrides = RIG_SET("runtime.threads=2")});
    tenon_model *model = rig_load(&r, build_network, NULL);
    REQUIRE_OK(tenon_session_create(model, NULL, &session, &r.why), r.why);
    rig_run_random(&r, session, 5);
    for (int i = 0; i < 4; i++) {
        workers[i] = (worker){.model = model, .wanted = tenon_session_output(session, 0)};
        REQUIRE(pthread_create(&workers[i].thread, NULL, work, &workers[i]) == 0);
    }
    for (int i = 0; i < 4; i++)
        CHECK(pthread_join(workers[i].thread, NULL) == 0 && workers[i].right == 10);
    tenon_model_release(model, NULL);
    finish(&r, session);
}

TEST(the_hook_gets_the_failing_node_and_the_caller_the_original_error)
{
    rig r;
    toys_reset();
    toys[0].fails_at = "plus";
    tenon_session *session = open_chain(&r, NULL);
    CHECK(tenon_session_run(session, &r.why) == TENON_ERROR_DEVICE);
    REQUIRE(r.heard_count == 1);
    const tenon_failure *heard = &r.heard[0];
    CHECK(heard->phase == TENON_PHASE_RUN && heard->status == TENON_ERROR_DEVICE && heard->node_index == 10);
    CHECK(strcmp(heard->plugin, "a") == 0 && strcmp(heard->node, "plus") == 0 &&
          strcmp(heard->op, "add (PLUS)") == 0);
    CHECK_CONTAINS(heard->operands, "input: float32[1,4], bias: float32[4] -> ");
    CHECK(strcmp(r.why.message, "the adder is on fire") == 0 && strcmp(heard->message, r.why.message) == 0);
    finish(&r, session);
}

TEST(a_session_that_fails_to_start_leaves_nothing)
{
    for (int i = 0; i < 2; i++) {
        rig r;
        tenon_session *session;
        toys_reset();
        toys[0] = (toy){.name = "a", .takes = "add neg", .allocators = 1};
        toys[1].fails_in = i ? "bind" : "prepare";
        toys_open(&r, NULL, RIG_SET("runtime.backends=a,b", "runtime.fallback=allow"));
        tenon_model *model = rig_load(&r, build_chain, NULL);
        uint32_t weights = toys[0].live_blocks;
        CHECK(tenon_session_create(model, NULL, &session, &r.why) == TENON_ERROR_DEVICE && !session);
        CHECK(r.heard_count == 1 && toys[0].live_blocks == weights);
        CHECK_CONTAINS(toy_journal, "a.release_instance");
        tenon_model_release(model, NULL);
        rig_close(&r);
    }
}

TEST(bound_buffers_are_used_in_place)
{
    rig r;
    float x[4];
    tenon_buffer *input;
    tenon_buffer *output;
    toys_reset();
    tenon_session *session = open_chain(&r, NULL);
    int fd = memfd_create("frame", 0);
    REQUIRE(fd >= 0 && ftruncate(fd, sizeof x) == 0);
    CHECK(tenon_buffer_import(r.runtime, fd, 4096, &output, &r.why) == TENON_ERROR_ARGUMENT);
    REQUIRE_OK(tenon_buffer_import(r.runtime, fd, sizeof x, &output, &r.why), r.why);
    REQUIRE_OK(tenon_buffer_wrap(r.runtime, x, sizeof x, &input, &r.why), r.why);
    REQUIRE_OK(tenon_session_bind_input(session, 0, input, &r.why), r.why);
    CHECK(tenon_session_bind_output(session, 0, input, &r.why) == TENON_ERROR_ARGUMENT);
    CHECK_CONTAINS(r.why.message, "overlaps");
    REQUIRE_OK(tenon_session_bind_output(session, 0, output, &r.why), r.why);
    const void *mapped = tenon_buffer_data(output);
    tenon_buffer_release(input, NULL);
    tenon_buffer_release(output, NULL);
    check_chain(&r, session);
    CHECK(toys[0].input_seen == x && toys[0].output_seen == mapped);
    float y[4];
    CHECK(pread(fd, y, sizeof y, 0) == sizeof y && y[3] == -14);
    close(fd);

    toys[0].fails_in = "bind";
    CHECK(tenon_session_bind_input(session, 0, NULL, &r.why) == TENON_ERROR_DEVICE);
    toys[0].fails_in = NULL;
    check_chain(&r, session);
    CHECK(toys[0].input_seen == x);
    REQUIRE_OK(tenon_session_bind_input(session, 0, NULL, &r.why), r.why);
    check_chain(&r, session);
    CHECK(toys[0].input_seen != x);
    finish(&r, session);
}

TEST(a_wrong_input_is_refused_with_what_was_expected)
{
    rig r;
    float x[8] = {0};
    tenon_buffer *small;
    toys_reset();
    tenon_session *session = open_chain(&r, NULL);
    CHECK(tenon_session_set_input(session, 0, TENON_TYPE_INT8, &TENON_SHAPE(2, 4), x, &r.why) ==
          TENON_ERROR_ARGUMENT);
    CHECK_CONTAINS(r.why.message, "expected float32[1,4], given int8[2,4]");
    CHECK(tenon_session_set_input(session, 1, TENON_TYPE_FLOAT32, &TENON_SHAPE(1, 4), x, &r.why) ==
          TENON_ERROR_ARGUMENT);
    REQUIRE_OK(tenon_buffer_wrap(r.runtime, x, 15, &small, &r.why), r.why);
    CHECK(tenon_session_bind_input(session, 0, small, &r.why) == TENON_ERROR_ARGUMENT);
    CHECK_CONTAINS(r.why.message, "needs 16 bytes, but the buffer has 15");
    tenon_buffer_release(small, NULL);
    finish(&r, session);
}

/* (older, newer) becomes (newer, older + newer), and the outputs are both old values and the input. */
static void build_fibonacci(const tenon_cursor *at, void *unused)
{
    (void)unused;
    const tenon_host *host = at->call->host;
    tenon_tensor_spec spec =
        tenon_tensor_spec_of(TENON_TENSOR_STATE, "state", TENON_TYPE_FLOAT32, TENON_SHAPE(1), NULL);
    const tenon_tensor *older = host->add_tensor(at->call, &spec, NULL);
    spec.data = &(float){1};
    spec.bytes = sizeof(float);
    const tenon_tensor *newer = host->add_tensor(at->call, &spec, NULL);
    host->add_update(at->call, newer, tenon_emit(at, TENON_OP_ADD, TENON_INPUTS(older, newer), TENON_PLAIN));
    host->add_update(at->call, older, newer);
    rig_output(at, older);
    rig_output(at, rig_input(at, TENON_TYPE_FLOAT32, TENON_SHAPE(1), NULL));
}

TEST(state_changes_all_at_once_after_a_good_run_and_can_be_reset)
{
    rig r;
    toys_reset();
    toys_open(&r, NULL, RIG_SET("runtime.backends=a"));
    tenon_session *session = rig_session(&r, build_fibonacci, NULL);
    const float wanted[] = {0, 1, 1, 2, 3, 5, 8};
    for (int i = 0; i < 14; i++) {
        if (i == 7)
            tenon_session_reset(session);
        *(float *)tenon_session_input(session, 0) = (float)i;
        toys[0].fails_at = "built";
        CHECK(tenon_session_run(session, NULL) != TENON_OK);
        toys[0].fails_at = NULL;
        REQUIRE_OK(tenon_session_run(session, &r.why), r.why);
        CHECK(*(const float *)tenon_session_output(session, 0) == wanted[i % 7]);
        CHECK(*(const float *)tenon_session_output(session, 1) == (float)i);
    }
    finish(&r, session);
}

static tenon_session *running;

static void cancel(void)
{
    tenon_session_cancel(running);
}

static void dawdle(void)
{
    usleep(2000);
}

TEST(a_run_ends_when_cancelled_or_late_and_the_next_one_works)
{
    rig r;
    toys_reset();
    running = open_chain(&r, NULL);
    toys[0].during_execute = cancel;
    CHECK(tenon_session_run(running, NULL) == TENON_ERROR_CANCELLED);
    toys[0].during_execute = dawdle;
    tenon_session_set_deadline(running, 1000000);
    CHECK(tenon_session_run(running, NULL) == TENON_ERROR_TIMEOUT);
    tenon_session_set_deadline(running, 0);
    check_chain(&r, running);
    finish(&r, running);

    running = open_chain(&r, "a.timeout=1ms");
    CHECK(tenon_session_run(running, &r.why) == TENON_ERROR_TIMEOUT);
    CHECK_CONTAINS(r.why.message, "timeout of 1ms");
    finish(&r, running);
}

TEST(a_backend_that_ends_late_without_polling_fails_the_run)
{
    rig r;
    toys_reset();
    toys[0].never_polls = true;
    toys[0].during_execute = dawdle;
    running = open_chain(&r, "a.timeout=1ms");
    CHECK(tenon_session_run(running, &r.why) == TENON_ERROR_TIMEOUT && strcmp(r.why.plugin, "a") == 0);
    finish(&r, running);
}

static tenon_status whole_life(rig *r)
{
    int32_t rows = TENON_UNKNOWN;
    tenon_model *model = NULL;
    tenon_session *session = NULL;
    tenon_buffer *output = NULL;
    tenon_status status = toys_try_open(r, NULL, RIG_SET("runtime.backends=a,b", "runtime.fallback=allow"));
    status = status ? status : rig_try_load(r, build_chain, &rows, &model);
    status = status ? status : tenon_session_create(model, &TENON_SHAPE(2, 4), &session, &r->why);
    status = status ? status : tenon_session_output_buffer(session, 0, &output, &r->why);
    if (status == TENON_OK)
        check_chain(r, session);
    CHECK(!tenon_buffer_release(output, NULL) && !tenon_session_release(session, NULL));
    CHECK(!tenon_model_release(model, NULL) && !tenon_runtime_release(r->runtime, NULL));
    return status;
}

TEST(any_failed_allocation_ends_in_a_heard_error_or_a_right_result_and_leaks_nothing)
{
    uint32_t errors = 0;
    for (unsigned long nth = 1;; nth++) {
        rig r;
        toys_reset();
        toys[0] = (toy){.name = "a", .takes = "add neg", .allocators = 2};
        heap_failing = heap_allocations + nth;
        tenon_status status = whole_life(&r);
        bool met_fault = heap_allocations >= heap_failing;
        heap_failing = 0;
        errors += status != TENON_OK;
        CHECK(toys[0].live_blocks == 0 && (status == TENON_OK || r.heard_count > 0));
        uint32_t out_of_memory = 0;
        for (uint32_t i = 0; i < r.heard_count; i++)
            out_of_memory += r.heard[i].status == TENON_ERROR_MEMORY;
        CHECK(out_of_memory <= 1);
        if (!met_fault)
            break;
    }
    CHECK(errors > 20);
}
