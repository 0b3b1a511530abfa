/* Commands, memory, imports and the cache, as the driver sees them. */
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/vulkan/fixture.h"

enum { CHAIN_LINKS = 200, CHAIN_WIDTH = 1024 };

static void finish(rig *r, tenon_session *session, const faulty_state *faulty)
{
    REQUIRE_OK(tenon_session_release(session, &r->why), r->why);
    rig_close(r);
    CHECK(faulty->live_objects == 0);
}

/* Two independent steps, and one that needs both. */
static void build_fork(const tenon_cursor *at, void *unused)
{
    (void)unused;
    const tenon_tensor *x = rig_input(at, TENON_TYPE_FLOAT32, TENON_SHAPE(8), NULL);
    const tenon_tensor *left = tenon_emit(at, TENON_OP_ABS, TENON_INPUTS(x), TENON_PLAIN);
    const tenon_tensor *right = tenon_emit(at, TENON_OP_NEG, TENON_INPUTS(x), TENON_PLAIN);
    x = tenon_emit(at, TENON_OP_MUL, TENON_INPUTS(left, right), TENON_PLAIN);
    rig_output(at, tenon_emit(at, TENON_OP_TANH, TENON_INPUTS(x), TENON_PLAIN));
}

TEST(commands_are_recorded_once_with_the_barriers_that_are_needed)
{
    faulty_state *faulty = reset_faults();
    faulty->pretended_type = VK_PHYSICAL_DEVICE_TYPE_CPU;
    rig r;
    open_vulkan(&r, RIG_SET(validation()));
    tenon_session *session = rig_session(&r, build_fork, NULL);
    for (int run = 0; run < 3; run++)
        check_against_cpu(&r, session, build_fork, NULL, 1e-4F, 0);
    CHECK(faulty->recordings == 1 && faulty->submissions == 3 && faulty->copies == 0);
    CHECK(faulty->dispatches == 3 && faulty->barriers == 2); /* before the product, and for the host */

    tenon_session_set_profiling(session, true);
    rig_run_random(&r, session, 1);
    const tenon_timing *fused = tenon_session_timing(session, 2);
    CHECK(fused && fused->first_node == 2 && fused->node_count == 2 && !tenon_session_timing(session, 3));
    finish(&r, session, faulty);
}

static void build_chain(const tenon_cursor *at, void *unused)
{
    (void)unused;
    uint64_t seed = 1;
    const tenon_tensor *x = rig_input(at, TENON_TYPE_FLOAT32, TENON_SHAPE(CHAIN_WIDTH), NULL);
    for (int i = 0; i < CHAIN_LINKS; i++)
        x = tenon_emit(at, TENON_OP_SUB,
                       TENON_INPUTS(x, rig_random_constant(at, x->type, x->shape, NULL, &seed)), TENON_PLAIN);
    rig_output(at, x);
}

TEST(weights_share_allocations_and_activations_share_memory)
{
    faulty_state *faulty = reset_faults();
    rig r;
    open_vulkan(&r, NULL);
    tenon_session *session = rig_session(&r, build_chain, NULL);
    check_against_cpu(&r, session, build_chain, NULL, 1e-4F, 0);
    tenon_memory_info memory = {.size = sizeof memory};
    tenon_session_memory(session, &memory);
    CHECK(faulty->allocations <= 8);
    CHECK(memory.weight_bytes == sizeof(float) * CHAIN_LINKS * CHAIN_WIDTH);
    CHECK(memory.backend_bytes <= sizeof(float) * 4 * CHAIN_WIDTH);
    finish(&r, session, faulty);
}

TEST(a_discrete_device_gets_its_inputs_by_transfer)
{
    faulty_state *faulty = reset_faults();
    faulty->pretended_type = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
    rig r;
    open_vulkan(&r, RIG_SET(validation(), "vulkan.device=0"));
    tenon_session *session = rig_session(&r, build_fork, NULL);
    check_against_cpu(&r, session, build_fork, NULL, 1e-4F, 0);
    CHECK(faulty->copies == 3); /* with the receipts */
    finish(&r, session, faulty);
}

TEST(weights_may_come_from_another_allocator)
{
    faulty_state *faulty = reset_faults();
    rig r;
    open_vulkan(&r, RIG_SET(validation(), "vulkan.allocator=vulkan.host"));
    tenon_session *session = rig_session(&r, build_small_network, NULL);
    check_small_network(&r, session);
    finish(&r, session, faulty);

    tenon_model *model;
    open_vulkan(&r, RIG_SET("vulkan.allocator=heap", "vulkan.limits=minimum"));
    CHECK(rig_try_load(&r, build_small_network, NULL, &model) == TENON_ERROR_DEVICE);
    CHECK_CONTAINS(r.why.message, "cannot import");
    rig_close(&r);
}

/* Binds both ends of the fork, and checks the result and the bytes around it. */
static void check_bound(rig *r, tenon_session *session, tenon_buffer *input, float *output)
{
    tenon_buffer *buffer;
    for (int i = -1; i <= 8; i++)
        output[i] = 7;
    for (int i = 0; i < 8; i++)
        ((float *)tenon_buffer_data(input))[i] = (float)i / 4;
    REQUIRE_OK(tenon_buffer_wrap(r->runtime, output, 8 * sizeof *output, &buffer, &r->why), r->why);
    REQUIRE_OK(tenon_session_bind_input(session, 0, input, &r->why), r->why);
    REQUIRE_OK(tenon_session_bind_output(session, 0, buffer, &r->why), r->why);
    tenon_buffer_release(input, NULL);
    tenon_buffer_release(buffer, NULL);
    REQUIRE_OK(tenon_session_run(session, &r->why), r->why);
    for (int i = -1; i <= 8; i++)
        CHECK(fabsf(output[i] - (i < 0 || i == 8 ? 7 : tanhf((float)(-i * i) / 16))) < 1e-4F);
}

TEST(bound_buffers_are_imported_or_else_copied)
{
    static _Alignas(4096) float memory[2048];
    const char *const limits[] = {"vulkan.limits=device", "vulkan.limits=minimum"};
    for (int i = 0; i < 2; i++) {
        faulty_state *faulty = reset_faults();
        rig r;
        open_vulkan(&r, RIG_SET(validation(), limits[i]));
        tenon_session *session = rig_session(&r, build_fork, NULL);
        tenon_buffer *input;
        for (int misalignment = 0; misalignment < 2; misalignment++) {
            REQUIRE_OK(tenon_buffer_wrap(r.runtime, memory + misalignment, 32, &input, &r.why), r.why);
            check_bound(&r, session, input, memory + 1024 + 64 + misalignment);
        }
        REQUIRE_OK(tenon_buffer_allocate(r.runtime, "vulkan.host", 32, &input, &r.why), r.why);
        check_bound(&r, session, input, memory + 1);
        finish(&r, session, faulty);
    }
}

/* Returns how many bytes of the cache the driver was given. */
static size_t load_with_cache(rig *r, const char *path)
{
    char setting[1024];
    snprintf(setting, sizeof setting, "vulkan.cache=%s", path);
    faulty_state *faulty = reset_faults();
    open_vulkan(r, RIG_SET(setting));
    tenon_model_release(rig_load(r, build_fork, NULL), NULL);
    rig_close(r);
    return faulty->cache_bytes_given;
}

TEST(a_damaged_or_stale_cache_is_ignored_and_replaced)
{
    rig r;
    const char *path = write_temporary("pipelines", "rubbish", 7);
    CHECK(load_with_cache(&r, path) == 0 && r.heard_count == 0);
    CHECK(load_with_cache(&r, path) > 0);
    const off_t driver_version = 20;
    const off_t contents = 70;
    for (int damage = 0; damage < 3; damage++) {
        int fd = open(path, O_WRONLY | O_CLOEXEC);
        REQUIRE(damage == 2 ? ftruncate(fd, contents) == 0
                            : pwrite(fd, "????", 4, damage ? driver_version : contents) == 4);
        close(fd);
        CHECK(load_with_cache(&r, path) == 0 && r.heard_count == 0);
        CHECK(load_with_cache(&r, path) > 0);
    }

    char other[1024];
    snprintf(other, sizeof other, "%s/below-a-file", path);
    CHECK(load_with_cache(&r, other) == 0 && r.heard_count == 1 &&
          r.heard[0].severity == TENON_SEVERITY_WARNING);
    CHECK_CONTAINS(r.heard[0].message, "was not written: Not a directory");
    snprintf(other, sizeof other, "%s.folder", path);
    REQUIRE(mkdir(other, 0700) == 0);
    CHECK(load_with_cache(&r, other) == 0);
    CHECK(load_with_cache(&r, other) > 0);
}

TEST(a_cache_past_the_file_size_limit_is_only_a_warning)
{
    rig r;
    struct rlimit usual;
    char setting[1024];
    const char *path = write_temporary("limited", "", 0);
    snprintf(setting, sizeof setting, "vulkan.cache=%s", path);
    reset_faults();
    setenv("MESA_SHADER_CACHE_DISABLE", "true", 1);
    open_vulkan(&r, RIG_SET(setting));
    fflush(NULL);
    REQUIRE(getrlimit(RLIMIT_FSIZE, &usual) == 0);
    REQUIRE(setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, usual.rlim_max}) == 0);
    tenon_model *model;
    tenon_status status = rig_try_load(&r, build_fork, NULL, &model);
    setrlimit(RLIMIT_FSIZE, &usual);
    unsetenv("MESA_SHADER_CACHE_DISABLE");
    REQUIRE_OK(status, r.why);
    CHECK(r.heard_count == 1 && r.heard[0].severity == TENON_SEVERITY_WARNING);
    CHECK_CONTAINS(r.heard[0].message, "was not written: File too large");
    tenon_model_release(model, NULL);
    rig_close(&r);
}

/* Gives the session, after it has run. */
static void *run_repeatedly(void *model)
{
    tenon_session *session = NULL;
    tenon_status status = tenon_session_create(model, NULL, &session, NULL);
    for (int run = 0; run < 20 && status == TENON_OK; run++)
        status = tenon_session_run(session, NULL);
    return status == TENON_OK ? session : NULL;
}

TEST(sessions_run_on_several_threads)
{
    faulty_state *faulty = reset_faults();
    rig r;
    open_vulkan(&r, RIG_SET(validation()));
    tenon_model *model = rig_load(&r, build_small_network, NULL);
    pthread_t threads[3];
    for (int i = 0; i < 3; i++)
        REQUIRE(pthread_create(&threads[i], NULL, run_repeatedly, model) == 0);
    for (int i = 0; i < 3; i++) {
        void *session = NULL;
        REQUIRE(pthread_join(threads[i], &session) == 0 && session);
        check_small_network(&r, session);
        tenon_session_release(session, NULL);
    }
    tenon_model_release(model, NULL);
    finish(&r, NULL, faulty);
}

static size_t heap_in_use(void)
{
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

static void build_link(const tenon_cursor *at, void *unused)
{
    (void)unused;
    uint64_t seed = 1;
    const tenon_tensor *x = rig_input(at, TENON_TYPE_FLOAT32, TENON_SHAPE(8), NULL);
    const tenon_tensor *w = rig_random_constant(at, x->type, x->shape, NULL, &seed);
    rig_output(at, tenon_emit(at, TENON_OP_SUB, TENON_INPUTS(x, w), TENON_PLAIN));
}

/* $TENON_VULKAN_CYCLES sets how many there are. What glibc keeps in its threads' caches counts as in use, so
 * the bound is tight only if GLIBC_TUNABLES turns those off. */
TEST(loading_running_and_unloading_leaves_nothing)
{
    enum { WARM_UP = 10 };
    const char *tunables = getenv("GLIBC_TUNABLES");
    long noise = tunables && strstr(tunables, "tcache_count=0") ? 16 << 10 : 1 << 20;
    int cycles = environment_count("TENON_VULKAN_CYCLES", 10);
    faulty_state *faulty = reset_faults();
    rig r;
    open_vulkan(&r, NULL);
    size_t settled_heap = 0;
    int settled_objects = 0;
    for (int i = -WARM_UP; i < cycles; i++) {
        if (i == 0) {
            settled_heap = heap_in_use();
            settled_objects = faulty->live_objects;
        }
        tenon_session *session = rig_session(&r, build_link, NULL);
        rig_run_random(&r, session, 1);
        REQUIRE_OK(tenon_session_release(session, &r.why), r.why);
    }
    long growth = (long)(heap_in_use() - settled_heap);
    printf("%d cycles: the heap grew by %ld bytes\n", cycles, growth);
    CHECK(growth <= noise);
    CHECK(faulty->live_objects == settled_objects && faulty->allocations == 0);
    finish(&r, NULL, faulty);
}

TEST(a_forked_child_does_not_open_the_driver_that_it_inherits)
{
    (void)validation(); /* leaves the driver open */
    pid_t child = fork();
    if (child == 0) {
        rig r;
        open_vulkan(&r, NULL);
        tenon_buffer *buffer;
        tenon_status status = tenon_buffer_allocate(r.runtime, "vulkan.host", 1, &buffer, &r.why);
        _exit(status != TENON_ERROR_DEVICE || !strstr(r.why.message, "fork"));
    }
    int status = -1;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}
