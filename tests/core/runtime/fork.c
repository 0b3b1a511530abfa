/* What the core does for plugins in the child of a fork(). tests/events has the shipped plugins. */
#include <glob.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/core/toy.h"

static bool succeeds_in_child(bool (*work)(rig *r, void *subject), rig *r, void *subject)
{
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        alarm(60);
        _exit(!work(r, subject));
    }
    int status = -1;
    return waitpid(child, &status, 0) == child && status == 0;
}

static bool is_refused_and_never_called(rig *r, void *session)
{
    r->heard_count = 0;
    bool is_refused = tenon_session_run(session, &r->why) == TENON_ERROR_DEVICE && r->heard_count == 1 &&
                      strstr(r->why.message, "fork") && strstr(r->why.message, "after_fork");
    return is_refused && tenon_session_release(session, NULL) == TENON_OK &&
           tenon_runtime_release(r->runtime, NULL) == TENON_OK && !*toy_journal && r->heard_count == 1;
}

TEST(a_backend_that_knows_nothing_of_fork_stays_with_the_parent)
{
    const char *const *const uses[] = {RIG_SET("runtime.backends=a"),
                                       RIG_SET("runtime.backends=a", "a.allocator=heap")};
    for (size_t i = 0; i < 2; i++) {
        rig r;
        toys_reset();
        toys[0].allocators = 1;
        toys_open(&r, NULL, uses[i]);
        tenon_session *session = rig_session(&r, build_chain, NULL);
        CHECK(succeeds_in_child(is_refused_and_never_called, &r, session));
        check_chain(&r, session);
        tenon_session_release(session, NULL);
        rig_close(&r);
    }
}

static bool is_refused(rig *r, void *session)
{
    return tenon_session_run(session, &r->why) == TENON_ERROR_DEVICE && strstr(r->why.message, "fork");
}

TEST(so_does_whatever_uses_its_memory)
{
    for (int is_bound = 0; is_bound < 2; is_bound++) {
        rig r;
        tenon_buffer *buffer;
        toys_reset();
        toys[0].allocators = 1;
        toys_open(&r, "cpu", RIG_SET(is_bound ? "cpu.allocator=heap" : "cpu.allocator=a"));
        tenon_session *session = rig_session(&r, build_chain, NULL);
        REQUIRE_OK(tenon_buffer_allocate(r.runtime, "a", 16, &buffer, &r.why), r.why);
        REQUIRE_OK(tenon_session_bind_output(session, 0, is_bound ? buffer : NULL, &r.why), r.why);
        CHECK(succeeds_in_child(is_refused, &r, session));
        tenon_buffer_release(buffer, NULL);
        tenon_session_release(session, NULL);
        rig_close(&r);
    }
}

static bool runs_chain(rig *r, void *model)
{
    tenon_session *session;
    if (tenon_session_create(model, &TENON_SHAPE(3, 4), &session, &r->why) != TENON_OK ||
        tenon_session_run(session, &r->why) != TENON_OK)
        return false;
    return ((const float *)tenon_session_output(session, 0))[11] == -8 &&
           tenon_session_release(session, NULL) == TENON_OK;
}

static bool falls_back(rig *r, void *model)
{
    r->heard_count = 0;
    return runs_chain(r, model) && r->heard_count > 0 && strstr(r->heard[0].message, "fork") &&
           succeeds_in_child(runs_chain, r, model);
}

TEST(a_child_and_its_children_compile_for_the_next_backend)
{
    rig r;
    toys_reset();
    toys_open(&r, "cpu", RIG_SET("runtime.backends=a,cpu"));
    tenon_model *model = rig_load(&r, build_chain, &(int32_t){TENON_UNKNOWN});
    CHECK(succeeds_in_child(falls_back, &r, model));
    tenon_model_release(model, NULL);
    rig_close(&r);
}

static bool has_its_threads_again(rig *r, void *session)
{
    glob_t tasks;
    return tenon_session_run(session, &r->why) == TENON_OK &&
           glob("/proc/self/task/*", 0, NULL, &tasks) == 0 && tasks.gl_pathc == 3 &&
           tenon_session_release(session, NULL) == TENON_OK &&
           tenon_runtime_release(r->runtime, NULL) == TENON_OK;
}

TEST(the_cpu_starts_its_threads_again)
{
    rig r;
    rig_open(&r, (rig_options){.plugins = "cpu", .overrides = RIG_SET("runtime.threads=3")});
    tenon_session *session = rig_session(&r, build_chain, &(int32_t){1 << 18});
    rig_run_random(&r, session, 1);
    CHECK(succeeds_in_child(has_its_threads_again, &r, session));
    tenon_session_release(session, NULL);
    rig_close(&r);
}

static _Atomic bool is_done;

static void *keep_compiling(void *model)
{
    for (int32_t rows = 0; !is_done; rows++) {
        tenon_session *session;
        if (tenon_session_create(model, &TENON_SHAPE(1 + rows % 9, 4), &session, NULL) == TENON_OK)
            tenon_session_release(session, NULL);
    }
    return NULL;
}

/* The moments inside the core's own locks can only be met by chance. */
TEST(a_child_makes_sessions_whatever_another_thread_was_doing)
{
#ifdef __SANITIZE_ADDRESS__
    printf("skipped, since the sanitizer's allocator does not survive such a fork ");
    return;
#endif
    rig r;
    rig_open(&r, (rig_options){.plugins = "optimise cpu"});
    tenon_model *model = rig_load(&r, build_chain, &(int32_t){TENON_UNKNOWN});
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, keep_compiling, model) == 0);
    for (unsigned long forks = suite_count("forks", 200); forks--;)
        CHECK(succeeds_in_child(runs_chain, &r, model));
    is_done = true;
    pthread_join(thread, NULL);
    tenon_model_release(model, NULL);
    rig_close(&r);
}
