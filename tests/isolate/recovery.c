/* What follows a lost helper: restarts, retirement and fallback. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/isolate/scene.h"

static void finish(rig *r, tenon_session *session)
{
    behave();
    REQUIRE_OK(tenon_session_release(session, &r->why), r->why);
    rig_close(r);
    CHECK(!has_children());
}

static const char *backend_of(const tenon_session *session, uint32_t partition)
{
    return tenon_session_partition(session, partition)->backend;
}

TEST(each_next_run_restarts_the_helper_and_resets_the_state)
{
    rig r;
    OPEN_UNRULY(&r, NULL);
    tenon_session *session = rig_session(&r, build_tally, NULL);
    tenon_session *other = rig_session(&r, build_tally, NULL);
    void *input = tenon_session_input(session, 0);
    CHECK(tally(&r, session) == 1 && tally(&r, other) == 1);
    size_t descriptors = count_descriptors();
    for (uint64_t round = suite_count("rounds", 5); round--;) {
        CHECK(tally(&r, session) == 2);
        r.heard_count = 0;
        order("execute", "crash");
        CHECK(!tally(&r, session) && r.why.status == TENON_ERROR_PLUGIN && r.why.node_index == 10);
        CHECK(!has_children());
        behave();
        CHECK(tally(&r, session) == 1 && r.heard_count == 2 && r.heard[1].severity == TENON_SEVERITY_WARNING);
        CHECK_CONTAINS(r.heard[1].message, "'unruly' was restarted, and the session's state is reset");
        CHECK(tally(&r, other) == 1 && r.heard_count == 3 && count_descriptors() == descriptors);
    }
    CHECK(input == tenon_session_input(session, 0));
    tenon_session_release(other, NULL);
    finish(&r, session);
}

TEST(a_helper_that_dies_between_runs_is_reported_and_restarted)
{
    rig r;
    OPEN_UNRULY(&r, NULL);
    tenon_session *session = rig_session(&r, build_tally, NULL);
    CHECK(tally(&r, session) == 1);
    pid_t helper = helper_of(&r);
    siginfo_t end;
    REQUIRE(kill(helper, SIGKILL) == 0 && waitid(P_ALL, 0, &end, WEXITED | WNOWAIT) == 0);
    CHECK(tally(&r, session) == 1 && r.heard_count == 2);
    CHECK_CONTAINS(r.heard[0].message, "(SIGKILL) between calls");
    finish(&r, session);
}

TEST(a_forked_child_has_a_helper_of_its_own_and_a_copy_of_the_state)
{
    rig r;
    OPEN_UNRULY(&r, NULL);
    tenon_session *session = rig_session(&r, build_tally, NULL);
    pid_t helper = helper_of(&r);
    CHECK(tally(&r, session) == 1);
    pid_t child = fork();
    if (child == 0) {
        int second = tally(&r, session);
        bool is_right = second == 2 && tally(&r, session) == 3 && helper_of(&r) != helper;
        tenon_session_release(session, NULL);
        _exit(!is_right || tenon_runtime_release(r.runtime, NULL) != TENON_OK || r.heard_count);
    }
    CHECK(tally(&r, session) == 2);
    int status = -1;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    CHECK(tally(&r, session) == 3 && helper_of(&r) == helper && r.heard_count == 0);
    finish(&r, session);
}

TEST(a_daemon_that_closes_all_descriptors_keeps_the_ones_that_it_opens)
{
    enum { COUNT = 32 };
    rig r;
    OPEN_UNRULY(&r, NULL);
    tenon_session *session = rig_session(&r, build_tally, NULL);
    pid_t child = fork();
    if (child == 0) {
        closefrom(STDERR_FILENO + 1);
        for (int i = 0; i < COUNT; i++)
            open("/dev/null", O_RDONLY);
        if (fork() != 0) {
            int status = -1;
            wait(&status);
            _exit(status != 0);
        }
        bool is_right = !tally(&r, session) && strstr(r.why.message, "fork");
        tenon_session_release(session, NULL);
        tenon_runtime_release(r.runtime, NULL);
        for (int fd = STDERR_FILENO + 1; fd <= STDERR_FILENO + COUNT; fd++)
            is_right = is_right && read(fd, &child, 1) == 0;
        _exit(!is_right);
    }
    int status = -1;
    CHECK(waitpid(child, &status, 0) == child && status == 0 && tally(&r, session) == 1);
    finish(&r, session);
}

/* The first failure is in `execute`; the restarts then fail in `phase`. */
static tenon_session *wear_out(rig *r, tenon_model *model, const char *phase, const char *fault)
{
    tenon_session *session;
    REQUIRE_OK(tenon_session_create(model, NULL, &session, &r->why), r->why);
    CHECK(tally(r, session) == 1);
    order("execute", "abort");
    for (int i = 0; i < 3; i++) {
        CHECK(!tally(r, session));
        order(phase, fault);
    }
    r->heard_count = 0;
    return session;
}

TEST(after_its_restarts_the_backend_falls_back)
{
    static const char *const cases[][2] = {
        {"execute", "crash"}, {"load", "crash"}, {"open", "refuse"}, {"compile", "refuse"}, {"bind", "exit"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        rig r;
        OPEN_UNRULY(&r, "isolate.restarts=2");
        tenon_model *model = rig_load(&r, build_tally, NULL);
        tenon_session *session = wear_out(&r, model, cases[i][0], cases[i][1]);
        CHECK(tally(&r, session) == 1 && r.heard_count == 2 && r.heard[0].status == TENON_ERROR_FALLBACK);
        CHECK_CONTAINS(r.heard[0].message, "2 nodes fall back to cpu");
        CHECK_CONTAINS(r.heard[0].message, "retired after 3 failures in a row");
        CHECK(tally(&r, session) == 2 && r.heard_count == 2 && strcmp(backend_of(session, 0), "cpu") == 0);

        tenon_session *later;
        REQUIRE_OK(tenon_session_create(model, NULL, &later, &r.why), r.why);
        CHECK(tally(&r, later) == 1 && strcmp(backend_of(later, 0), "cpu") == 0);
        tenon_session_release(later, NULL);
        tenon_model_release(model, NULL);
        finish(&r, session);
    }
}

TEST(a_retired_backend_is_passed_over_by_later_models)
{
    rig r;
    OPEN_UNRULY(&r, "isolate.restarts=2");
    tenon_model *model = rig_load(&r, build_tally, NULL);
    tenon_session_release(wear_out(&r, model, "execute", "crash"), NULL);
    tenon_model_release(model, NULL);
    tenon_session *session = rig_session(&r, build_tally, NULL);
    CHECK(tally(&r, session) == 1 && strcmp(backend_of(session, 0), "cpu") == 0 && !has_children());
    finish(&r, session);
}

TEST(without_a_fallback_each_run_says_why)
{
    static const char *const cases[][2] = {{"runtime.fallback=deny", "fallback is denied, but"},
                                           {"runtime.backends=unruly", "No later backend takes"}};
    for (size_t i = 0; i < 2; i++) {
        rig r;
        OPEN_UNRULY(&r, "isolate.restarts=2", cases[i][0]);
        tenon_model *model = rig_load(&r, build_tally, NULL);
        tenon_session *session = wear_out(&r, model, "execute", "crash");
        for (uint32_t run = 1; run < 3; run++) {
            CHECK(!tally(&r, session) && r.heard_count == run && !has_children());
            CHECK_CONTAINS(r.why.message, cases[i][1]);
            CHECK_CONTAINS(r.why.message, "SIGSEGV");
        }
        tenon_model_release(model, NULL);
        finish(&r, session);
    }
}

TEST(one_bad_partition_retires_alone)
{
    rig r;
    OPEN_UNRULY(&r, "isolate.restarts=1", "runtime.fallback=allow");
    tenon_session *session = rig_session(&r, build_tally, &r);
    order("multiply", "crash");
    CHECK(!tally(&r, session) && !tally(&r, session));
    CHECK(tally(&r, session) == 1);
    CHECK(tally(&r, session) == 2);
    CHECK(strcmp(backend_of(session, 0), "unruly") == 0 && strcmp(backend_of(session, 2), "cpu") == 0);
    finish(&r, session);
}

TEST(a_partition_that_crashes_outside_execute_retires_too)
{
    static const char *const phases[] = {"recover_multiply", "bind_multiply"};
    for (size_t i = 0; i < 2; i++) {
        rig r;
        OPEN_UNRULY(&r, "isolate.restarts=1", "runtime.fallback=allow");
        tenon_session *good = rig_session(&r, build_tally, NULL), *bad = NULL;
        tenon_model *model = rig_load(&r, build_tally, &r);
        order(phases[i], "crash");
        for (int tries = 1; tries <= 3; tries++) {
            if (!bad)
                tenon_session_create(model, NULL, &bad, &r.why);
            CHECK((bad && tally(&r, bad)) == (tries == 3));
            CHECK(tally(&r, good));
        }
        CHECK(bad && strcmp(backend_of(bad, 2), "cpu") == 0);
        tenon_session_release(bad, NULL);
        tenon_model_release(model, NULL);
        finish(&r, good);
    }
}

static bool has_heard(const rig *r, const char *words)
{
    for (uint32_t i = 0; i < r->heard_count && i < RIG_MAX_RECORDS; i++)
        if (strstr(r->heard[i].message, words))
            return true;
    return false;
}

TEST(fallback_is_reported_although_the_retired_instance_fails_to_go)
{
    rig r;
    OPEN_UNRULY(&r, NULL);
    tenon_session *session = rig_session(&r, build_tally, &r);
    r.heard_count = 0;
    order("recover_multiply", "refuse");
    CHECK(!tally(&r, session) && has_heard(&r, "the device is gone"));
    CHECK(tally(&r, session) == 1 && has_heard(&r, "1 node falls back to cpu"));
    finish(&r, session);
}

static void crash_once(rig *r, tenon_session *session)
{
    order("execute", "crash");
    CHECK(!tally(r, session));
    r->heard_count = 0;
}

TEST(a_new_session_restarts_a_helper_on_the_stand_in_that_was_allowed)
{
    rig r;
    OPEN_UNRULY(&r, NULL);
    order("compile", "stand-in");
    tenon_model *model = rig_load(&r, build_tally, NULL);
    tenon_session *first, *second;
    REQUIRE_OK(tenon_session_create(model, NULL, &first, &r.why), r.why);
    crash_once(&r, first);
    order("compile", "stand-in");
    REQUIRE_OK(tenon_session_create(model, NULL, &second, &r.why), r.why);
    CHECK(tally(&r, second) == 1 && r.heard_count == 0);
    tenon_session_release(first, NULL);
    tenon_model_release(model, NULL);
    finish(&r, second);
}

TEST(a_restart_brings_in_no_new_stand_in)
{
    rig r;
    OPEN_UNRULY(&r, "isolate.restarts=1", "runtime.fallback=deny");
    tenon_session *session = rig_session(&r, build_tally, NULL);
    crash_once(&r, session);
    order("compile", "stand-in");
    CHECK(!tally(&r, session) && r.why.status == TENON_ERROR_FALLBACK && r.heard_count == 1);
    CHECK_CONTAINS(r.why.message, "a simulator stands in");
    CHECK(!tally(&r, session) && has_heard(&r, "fallback is denied, but the partition has retired"));
    finish(&r, session);
}

TEST(an_isolated_successor_reports_its_stand_in)
{
    rig r;
    const char *spare = "spare.library=" BUILD_DIR "/tests/isolate/.libs/unruly.so";
    OPEN_UNRULY(&r, "isolate.restarts=0", "runtime.backends=unruly,spare", "spare.isolation=process", spare);
    tenon_session *session = rig_session(&r, build_tally, NULL);
    crash_once(&r, session);
    order("compile", "stand-in");
    CHECK(tally(&r, session) == 1 && strcmp(backend_of(session, 0), "spare") == 0);
    CHECK(has_heard(&r, "a simulator stands in"));
    finish(&r, session);
}

typedef struct canceller {
    tenon_session *session;
    _Atomic bool is_done;
} canceller;

static void *keep_cancelling(void *given)
{
    canceller *self = given;
    while (usleep(20000), !self->is_done)
        tenon_session_cancel(self->session);
    return NULL;
}

TEST(a_run_is_cancelled_with_or_without_the_backends_help)
{
    rig r;
    OPEN_UNRULY(&r, NULL);
    tenon_session *session = rig_session(&r, build_tally, NULL);
    pid_t helper = helper_of(&r);
    order("execute", "dawdle");
    canceller self = {.session = session};
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, keep_cancelling, &self) == 0);
    CHECK(!tally(&r, session) && r.why.status == TENON_ERROR_CANCELLED && helper_of(&r) == helper);
    self.is_done = true;
    pthread_join(thread, NULL);

    tenon_session_set_deadline(session, 200000000);
    CHECK(!tally(&r, session) && r.why.status == TENON_ERROR_TIMEOUT && helper_of(&r) == helper);
    CHECK_CONTAINS(r.why.message, "passed its deadline of 200 ms");
    order("execute", "hang");
    CHECK(!tally(&r, session) && r.why.status == TENON_ERROR_TIMEOUT && !has_children());
    CHECK_CONTAINS(r.why.message, "went on after the run passed its deadline");
    behave();
    tenon_session_set_deadline(session, 0);
    CHECK(tally(&r, session) == 1);
    finish(&r, session);
}

TEST(a_backend_that_polls_returns_from_a_timeout_and_keeps_its_helper)
{
    /* The core keeps the plugin's own timeout in a run, and knows nothing of the default one. */
    for (int i = 0; i < 2; i++) {
        rig r;
        skip_time_once_when_stuck();
        OPEN_UNRULY(&r, i ? "unruly.timeout=30min" : "isolate.default_timeout=30min");
        tenon_session *session = rig_session(&r, build_tally, NULL);
        pid_t helper = helper_of(&r);
        CHECK(tally(&r, session) == 1);
        order("execute", "dawdle");
        CHECK(!tally(&r, session) && r.why.status == TENON_ERROR_TIMEOUT && r.heard_count == 1);
        CHECK_CONTAINS(r.why.message, "the call passed its timeout of");
        skip_time_when_stuck(false);
        behave();
        CHECK(helper_of(&r) == helper && tally(&r, session) == 2);
        finish(&r, session);
    }
}

TEST(cancelling_does_not_retire_a_backend_that_never_polls)
{
    rig r;
    OPEN_UNRULY(&r, "isolate.restarts=0", "runtime.fallback=deny");
    tenon_session *session = rig_session(&r, build_tally, NULL);
    order("execute", "hang");
    canceller self = {.session = session};
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, keep_cancelling, &self) == 0);
    while (has_children()) /* one may come before the call does */
        CHECK(!tally(&r, session) && r.why.status == TENON_ERROR_CANCELLED);
    self.is_done = true;
    pthread_join(thread, NULL);
    behave();
    CHECK(tally(&r, session) == 1);
    finish(&r, session);
}

TEST(an_isolated_backend_declines_a_partition_or_crashes_over_it)
{
    for (int crashes = 0; crashes < 2; crashes++) {
        rig r;
        order("want_multiply", crashes ? "crash" : "decline");
        OPEN_UNRULY(&r, "runtime.fallback=allow");
        tenon_session *session = rig_session(&r, build_tally, &r);
        behave();
        const tenon_node_info *times = tenon_session_node(session, 2);
        CHECK(strcmp(tenon_session_partition(session, times->partition)->backend, "cpu") == 0);
        CHECK(times->partition == tenon_session_node(session, 1)->partition);
        CHECK(times->fallback == crashes && r.heard_count == (uint32_t)crashes);
        CHECK_CONTAINS(times->declined, crashes ? "SIGSEGV" : "unruly: too small");
        CHECK(tally(&r, session) == 1);
        finish(&r, session);
    }
}
