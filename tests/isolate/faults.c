/* Whatever the backend does, and whenever, the application gets one record and keeps nothing of the helper.
 * rounds=N repeats each case. */
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/isolate/scene.h"

typedef struct phase {
    const char *name;
    const char *words;
    tenon_phase phase;
} phase;

static const phase phases[] = {
    {"load", "while loading the library", TENON_PHASE_LOAD},
    {"open", "while opening the plugin", TENON_PHASE_LOAD},
    {"supports", "while answering for node 'plus'", TENON_PHASE_COMPILE},
    {"compile", "while compiling the partition of 2 nodes from 'plus' to 'times'", TENON_PHASE_COMPILE},
    {"end_graph", "while ending a graph", TENON_PHASE_COMPILE},
    {"prepare", "while preparing the partition", TENON_PHASE_COMPILE},
    {"bind", "while binding the partition", TENON_PHASE_COMPILE},
    {"execute", "while executing the partition of 2 nodes from 'plus' to 'times'", TENON_PHASE_RUN},
    {"release_instance", "while releasing an instance", TENON_PHASE_TEARDOWN},
    {"release_executable", "while releasing the executable", TENON_PHASE_TEARDOWN},
    {"destroy", "while destroying the backend", TENON_PHASE_TEARDOWN},
    {"close", "while closing the plugin", TENON_PHASE_TEARDOWN},
    {"unload", "while unloading the library", TENON_PHASE_TEARDOWN},
};
enum { PHASE_COUNT = sizeof phases / sizeof *phases };

/* A whole life. Whenever there is a result, it is right. */
static void live_on(rig *r, const char *backends)
{
    OPEN_UNRULY(r, "runtime.fallback=allow", "unruly.timeout=30min", backends);
    tenon_model *model = rig_load(r, build_tally, NULL);
    tenon_session *session;
    if (tenon_session_create(model, NULL, &session, &r->why) == TENON_OK)
        CHECK(tally(r, session) <= 1);
    tenon_session_release(session, NULL);
    tenon_model_release(model, NULL);
    tenon_runtime_release(r->runtime, NULL);
}

static void live(rig *r)
{
    live_on(r, "runtime.backends=unruly,cpu");
}

static void survive(const phase *at, const char *fault, const char *words, bool waits)
{
    size_t descriptors = count_descriptors();
    /* With a later backend there is a trial instance too, which would be a second fault. */
    bool is_alone = strcmp(at->name, "release_instance") == 0;
    order(at->name, fault);
    skip_time_when_stuck(waits);
    for (uint64_t round = suite_count("rounds", 1); round--;) {
        rig r;
        live_on(&r, is_alone ? "runtime.backends=unruly" : "runtime.backends=unruly,cpu");
        REQUIRE(r.heard_count == 1);
        CHECK_CONTAINS(r.heard[0].message, words);
        CHECK_CONTAINS(r.heard[0].message, at->words);
        CHECK(r.heard[0].status == (waits ? TENON_ERROR_TIMEOUT : TENON_ERROR_PLUGIN));
        CHECK(r.heard[0].phase == at->phase && strcmp(r.heard[0].plugin, "unruly") == 0);
        REQUIRE(!has_children() && count_descriptors() == descriptors);
    }
    skip_time_when_stuck(false);
    behave();
}

TEST(a_crash_in_each_phase_is_survived)
{
    for (size_t i = 0; i < PHASE_COUNT; i++)
        survive(&phases[i], "crash", "died of signal 11 (SIGSEGV)", false);
}

TEST(an_abort_in_each_phase_is_survived)
{
    for (size_t i = 0; i < PHASE_COUNT; i++)
        survive(&phases[i], "abort", "(SIGABRT)", false);
}

TEST(an_exit_in_each_phase_is_survived)
{
    for (size_t i = 0; i < PHASE_COUNT; i++)
        survive(&phases[i], "exit", "exited with status 7", false);
}

TEST(a_hang_in_each_phase_is_survived)
{
    for (size_t i = 0; i < PHASE_COUNT; i++)
        survive(&phases[i], "hang", "was killed", true);
}

TEST(nonsense_in_each_phase_is_survived)
{
    static const char *const faults[][2] = {{"babble", "bytes that are not an answer"},
                                            {"overlong", "a text that is too long"},
                                            {"unasked", "a result of the wrong size"},
                                            {"misstate", "an unknown status"}};
    /* Nothing is read while the library unloads. */
    for (size_t i = 0; i < PHASE_COUNT - 1; i++)
        for (size_t j = 0; j < sizeof faults / sizeof *faults; j++)
            survive(&phases[i], faults[j][0], faults[j][1], false);
}

TEST(a_helper_that_never_stops_talking_or_hangs_up_is_lost)
{
    survive(&phases[3], "chatter", "passed its timeout", true);
    survive(&phases[7], "hangup", "the helper process", false);
}

TEST(a_helper_cannot_flood_the_hooks)
{
    rig r;
    order("compile", "stand-ins");
    OPEN_UNRULY(&r, NULL);
    tenon_model_release(rig_load(&r, build_tally, NULL), NULL);
    behave();
    CHECK(r.heard_count == 64);
    tenon_runtime_release(r.runtime, NULL);
}

TEST(an_ordinary_failure_keeps_the_helper)
{
    static const char *const faults[][2] = {{"refuse", "it will not?[2J"},
                                            {"status", "without giving a cause"}};
    rig r;
    OPEN_UNRULY(&r, NULL);
    tenon_session *session = rig_session(&r, build_tally, NULL);
    pid_t helper = helper_of(&r);
    for (int i = 0; i < 2; i++) {
        order("execute", faults[i][0]);
        CHECK(!tally(&r, session) && r.why.status == (i ? TENON_ERROR_PLUGIN : TENON_ERROR_DEVICE));
        CHECK_CONTAINS(r.why.message, faults[i][1]);
        behave();
        CHECK(tally(&r, session) == i + 1 && helper_of(&r) == helper);
    }
    tenon_session_release(session, NULL);
    rig_close(&r);
}

/* As a subreaper, this process would inherit whatever outlived the helper. */
TEST(what_the_helper_started_goes_with_it)
{
    const char *const endings[] = {"daemon-crash", "daemon-exit", "daemon-babble", "daemon-nothing"};
    REQUIRE(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
    for (size_t i = 0; i < 8; i++) {
        rig r;
        signal(SIGCHLD, i < 4 ? SIG_DFL : SIG_IGN);
        order("execute", endings[i % 4]);
        live(&r);
        CHECK(r.heard_count == (i % 4 != 3) && !has_children());
    }
    behave();
    signal(SIGCHLD, SIG_DFL);
    prctl(PR_SET_CHILD_SUBREAPER, 0);
}

TEST(a_hung_helper_ends_when_its_application_does)
{
    int channel[2];
    pid_t helper = 0;
    order("execute", "hang");
    REQUIRE(pipe(channel) == 0);
    pid_t application = fork();
    REQUIRE(application >= 0);
    if (application == 0) {
        rig r;
        OPEN_UNRULY(&r, NULL);
        tenon_session *session = rig_session(&r, build_tally, NULL);
        helper = helper_of(&r);
        if (write(channel[1], &helper, sizeof helper) > 0)
            tally(&r, session);
        _exit(1);
    }
    close(channel[1]);
    CHECK(read(channel[0], &helper, sizeof helper) == sizeof helper);
    close(channel[0]);
    usleep(50000);
    kill(application, SIGKILL);
    waitpid(application, NULL, 0);
    CHECK(goes_away(helper));
    behave();
}

TEST(an_application_may_ignore_its_children)
{
    rig r;
    signal(SIGCHLD, SIG_IGN);
    live(&r);
    CHECK(r.heard_count == 0);
    order("execute", "crash");
    live(&r);
    behave();
    signal(SIGCHLD, SIG_DFL);
    CHECK(r.heard_count == 1 && !has_children());
    CHECK_CONTAINS(r.heard[0].message, "the application took its status");
}
