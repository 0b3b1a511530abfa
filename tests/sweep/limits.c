/* Cancelling, a deadline and memory_limit stop each real backend, and the session works afterwards. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/sweep/proxies.h"

enum { DEADLINE_US = 20000, MOST_SESSIONS = 2048 };

static struct {
    tenon_session *session;
    bool by_deadline;
    unsigned polls_left; /* the poll that takes this to 0 finds the run cancelled or late */
} interruption;

static bool interrupt_at_poll(const char *plugin, const char *call)
{
    (void)plugin;
    if (strcmp(call, "poll") != 0 || !interruption.polls_left || --interruption.polls_left)
        return false;
    if (interruption.by_deadline)
        usleep(DEADLINE_US);
    else
        tenon_session_cancel(interruption.session);
    return false;
}

static void run_well(rig *r, tenon_session *session)
{
    fill_inputs(session);
    REQUIRE_OK(tenon_session_run(session, &r->why), r->why);
}

static outputs two_runs(rig *r, tenon_session *session)
{
    tenon_session_reset(session);
    run_well(r, session);
    run_well(r, session);
    return copy_outputs(session);
}

/* Returns false if the run has fewer polls than that. */
static bool interrupt_between_two_runs(const stage *on, rig *r, unsigned poll, const outputs *expected)
{
    tenon_session *session = interruption.session;
    tenon_session_reset(session);
    run_well(r, session);
    if (on->driver)
        on->driver->stall(2);
    r->heard_count = 0;
    interruption.polls_left = poll;
    tenon_session_set_deadline(session, interruption.by_deadline ? DEADLINE_US * UINT64_C(1000) : 0);
    tenon_status status = tenon_session_run(session, &r->why);
    tenon_session_set_deadline(session, 0);
    bool reached = !interruption.polls_left;
    interruption.polls_left = 0;
    if (reached) {
        CHECK(status == (interruption.by_deadline ? TENON_ERROR_TIMEOUT : TENON_ERROR_CANCELLED));
        CHECK(r->heard_count == 1 && r->heard[0].status == status && r->heard[0].phase == TENON_PHASE_RUN);
        run_well(r, session);
        CHECK(outputs_equal(session, expected));
    }
    return reached;
}

static void interrupt_at_each_poll(const stage *on)
{
    rig r;
    tenon_model *model;
    REQUIRE_OK(stage_try_open(on, &r, NULL, proxies_start(on, interrupt_at_poll)), r.why);
    REQUIRE_OK(load_subject(r.runtime, &model, &r.why), r.why);
    REQUIRE_OK(tenon_session_create(model, NULL, &interruption.session, &r.why), r.why);
    outputs expected = two_runs(&r, interruption.session);
    bool backend_noticed = false;
    interruption.by_deadline = false;
    for (unsigned poll = 1; poll < 100 && interrupt_between_two_runs(on, &r, poll, &expected); poll++)
        backend_noticed |= !strcmp(r.heard[0].plugin, stage_backend(on));
    CHECK(backend_noticed);
    /* On a busy machine the deadline may pass before any poll of a backend. */
    interruption.by_deadline = true;
    bool reached = false;
    for (int tries = 0; tries < 100 && !reached; tries++)
        reached = interrupt_between_two_runs(on, &r, 1, &expected);
    CHECK(reached);
    free(expected.data);
    CHECK(!tenon_session_release(interruption.session, NULL) && !tenon_model_release(model, NULL));
    rig_close(&r);
    proxies_stop();
}

TEST(a_run_stops_at_any_poll_and_the_next_is_right)
{
    for_each_scenario(interrupt_at_each_poll);
}

static void check_refusal(const rig *r, tenon_status status)
{
    CHECK(status == TENON_ERROR_MEMORY);
    CHECK_CONTAINS(r->why.message, "memory_limit");
    CHECK(r->heard_count == 1);
}

/* Sessions are made until the limit refuses one. The first is unharmed, and a release makes room. */
static void fill_up(rig *r, tenon_model *model, tenon_session *first)
{
    static tenon_session *others[MOST_SESSIONS];
    outputs expected = two_runs(r, first);
    tenon_status status = TENON_OK;
    size_t count = 0;
    while (count < MOST_SESSIONS && !(status = tenon_session_create(model, NULL, &others[count], &r->why)))
        count++;
    check_refusal(r, status);
    free(two_runs(r, first).data);
    CHECK(outputs_equal(first, &expected));
    CHECK(tenon_session_release(first, NULL) == TENON_OK);
    REQUIRE_OK(tenon_session_create(model, NULL, &first, &r->why), r->why);
    free(two_runs(r, first).data);
    CHECK(outputs_equal(first, &expected));
    CHECK(tenon_session_release(first, NULL) == TENON_OK);
    while (count)
        CHECK(tenon_session_release(others[--count], NULL) == TENON_OK);
    free(expected.data);
}

/* Returns whether the limit has room for a session. */
static bool work_within(const stage *on, size_t limit)
{
    char setting[64];
    snprintf(setting, sizeof setting, "%s.memory_limit=%zu", stage_backend(on), limit);
    rig r;
    tenon_model *model = NULL;
    tenon_session *session = NULL;
    REQUIRE_OK(stage_try_open(on, &r, RIG_SET(setting, "runtime.fallback=deny"), NULL), r.why);
    if (r.heard_count) {
        r.why = r.heard[0]; /* the plugin did not open */
        check_refusal(&r, r.why.status);
    } else if (load_subject(r.runtime, &model, &r.why) ||
               tenon_session_create(model, NULL, &session, &r.why)) {
        check_refusal(&r, r.why.status);
    } else {
        fill_up(&r, model, session);
    }
    CHECK(tenon_model_release(model, NULL) == TENON_OK);
    rig_close(&r);
    return session;
}

static void raise_the_limit(const stage *on)
{
    size_t limit = 64;
    while (limit < 64 << 20 && !work_within(on, limit))
        limit += limit / 2;
    CHECK(limit > 64 && limit < 64 << 20);
}

TEST(memory_limit_refuses_cleanly_at_any_size)
{
    for_each_scenario(raise_the_limit);
}
