/* fork() at each moment of a model's life, from a thread other than the one that lives it. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/events/moments.h"

static tenon_failure why;

/* A child cannot use the suite's assertions. */
#define EXPECT(condition)                                                                                    \
    do {                                                                                                     \
        if (!(condition)) {                                                                                  \
            printf("\n      line %d of the child: %s (%s)", __LINE__, #condition, why.message);              \
            fflush(stdout);                                                                                  \
            _exit(1);                                                                                        \
        }                                                                                                    \
    } while (0)

static bool has_device(const life *l)
{
    return l->on->scenario->driver != NULL;
}

static bool went_well(tenon_status status, bool may_be_refused)
{
    EXPECT(status == TENON_OK || (may_be_refused && strstr(why.message, "fork")));
    return status == TENON_OK;
}

static void run_and_check(const life *l, tenon_session *session)
{
    if (went_well(tenon_session_run(session, &why), has_device(l)))
        EXPECT(has_device(l) ? outputs_close(session, &l->expected) : outputs_equal(session, &l->expected));
}

static void use_new_session(const life *l, tenon_model *model)
{
    tenon_session *session;
    if (!went_well(tenon_session_create(model, NULL, &session, &why), has_device(l)))
        return;
    fill_inputs(session);
    run_and_check(l, session);
    went_well(tenon_session_release(session, &why), false);
}

static void scribble(tenon_session *session)
{
    memset(tenon_session_input(session, 0), 0x55, tenon_session_graph(session)->inputs[0].tensor->bytes);
}

static void be_child(const life *l)
{
    alarm(120);
    if (l->active) {
        scribble(l->active); /* before any call that could notice the fork */
        bool was_in_use = l->is_amid_call && strstr(l->doing, "running");
        EXPECT(!went_well(tenon_session_run(l->active, &why), was_in_use || has_device(l)) || !was_in_use);
    }
    if (l->idle) {
        run_and_check(l, l->idle);
        scribble(l->idle);
    }
    if (l->model)
        use_new_session(l, l->model);
    tenon_model *model;
    /* The device may be free to open here, but the stand-ins for drivers do not survive a fork themselves. */
    bool could_open_device = has_device(l) && !l->idle;
    if (!could_open_device &&
        went_well(stage_load_file(l->on, l->runtime, l->path, &model, &why), has_device(l))) {
        use_new_session(l, model);
        went_well(tenon_model_release(model, &why), false);
    }
    went_well(tenon_session_release(l->active, &why), false);
    went_well(tenon_session_release(l->idle, &why), false);
    went_well(tenon_model_release(l->model, &why), false);
    went_well(tenon_runtime_release(l->runtime, &why), false);
}

static void *fork_and_wait(void *given)
{
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        be_child(given);
        _exit(0);
    }
    int status = -1;
    waitpid(child, &status, 0);
    return status == 0 ? given : NULL;
}

static void fork_here(life *l)
{
    pthread_t thread;
    void *succeeded = NULL;
    REQUIRE(pthread_create(&thread, NULL, fork_and_wait, l) == 0 && pthread_join(thread, &succeeded) == 0);
    if (!succeeded)
        printf("\n      %s: the child failed when forked while %s", l->on->scenario->name, l->doing);
    CHECK(succeeded);
}

static void fork_throughout(const stage *on)
{
    life l;
    life_begin(&l, on);
    REQUIRE_OK(life_live(&l, fork_here), l.rig.why);
    CHECK(l.rig.heard_count == 0);
    life_end(&l);
}

TEST(a_child_works_or_names_fork_and_leaves_its_parent_alone)
{
    for_each_scenario(fork_throughout);
}
