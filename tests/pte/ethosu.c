/* EthosUBackend payloads on the simulator, and on both drivers' code over fake devices. */
#include <stdlib.h>

#include "fixtures.h"
#include "tests/ethosu/fake/fake.h"

static const char two_delegates[] = "two_delegates_u65_qdq";

/* `board` is NULL for the simulator. */
static void open_board(rig *r, const char *board)
{
    static const tenon_builtin builtin = {"ethosu", tenon_plugin_entry};
    fake_plug(board ? board : "none");
    rig_open(r, (rig_options){.plugins = "pte optimise cpu",
                              .overrides = RIG_SET("runtime.backends=ethosu,cpu", "runtime.threads=1",
                                                   "runtime.fallback=deny",
                                                   board ? "ethosu.device=auto" : "ethosu.device=simulator"),
                              .builtins = &builtin,
                              .builtin_count = 1});
}

static void close_board(rig *r)
{
    rig_close(r);
    fake_drain();
    CHECK(fake.live_objects == 0 && fake.misuses == 0);
}

static void check_without_source(rig *r, const char *name)
{
    tenon_model *model = NULL;
    file program = fixture_read(name, ".pte");
    REQUIRE_OK(load_bytes(r, program, &model), r->why);
    memset(program.data, 0xa5, program.size);
    tenon_session *session = session_of(r, model);
    fixture_check(r, session, name);
    tenon_session_release(session, NULL);
    free(program.data);
}

TEST(payloads_match_pytorch_on_the_simulator)
{
    rig r;
    open_board(&r, NULL);
    for_each_fixture("*_u[568]5_*", check_without_source, &r);
    close_board(&r);
}

static tenon_memory_info memory_of(const tenon_session *session)
{
    tenon_memory_info info = {.size = sizeof info};
    tenon_session_memory(session, &info);
    return info;
}

TEST(two_delegates_run_ten_thousand_times_in_the_larger_ones_scratch)
{
    rig r;
    open_board(&r, NULL);
    tenon_session *session = fixture_session(&r, two_delegates);
    size_t needs[2] = {0};
    size_t count = 0;
    size_t others = 0;
    const tenon_partition_info *part;
    for (uint32_t i = 0; (part = tenon_session_partition(session, i)); i++) {
        if (strcmp(part->backend, "ethosu") == 0)
            needs[count++ % 2] = part->scratch_bytes;
        else
            others = part->scratch_bytes > others ? part->scratch_bytes : others;
    }
    size_t larger = needs[0] > needs[1] ? needs[0] : needs[1];
    CHECK(count == 2 && needs[0] && needs[1] && needs[0] != needs[1]);
    tenon_memory_info before = memory_of(session);
    CHECK(before.scratch_bytes == larger + others); /* each allocator has its own */

    fixture_check(&r, session, two_delegates);
    for (int run = 0; run < 10000; run++)
        REQUIRE_OK(tenon_session_run(session, &r.why), r.why);
    fixture_check(&r, session, two_delegates);
    tenon_memory_info after = memory_of(session);
    CHECK(after.scratch_bytes == before.scratch_bytes && after.backend_bytes == before.backend_bytes);
    tenon_session_release(session, NULL);
    close_board(&r);
}

TEST(a_driver_gets_its_buffers_once_even_if_a_job_fails)
{
    static const char *const boards[] = {"mainline", "nxp-listed", "nxp-bare", "nxp-invoked"};
    for (size_t i = 0; i < sizeof boards / sizeof *boards; i++) {
        rig r;
        open_board(&r, boards[i]);
        tenon_session *session = fixture_session(&r, two_delegates);
        fixture_check(&r, session, two_delegates);
        unsigned buffers = fake.buffers_created;
        unsigned jobs = fake.jobs_run;
        fixture_check(&r, session, two_delegates);
        CHECK(fake.jobs_run == jobs + 2);
        fake.fault = true;
        CHECK(tenon_session_run(session, &r.why) == TENON_ERROR_DEVICE);
        fixture_check(&r, session, two_delegates);
        CHECK(fake.buffers_created == buffers);
        tenon_session_release(session, NULL);
        close_board(&r);
    }
}

TEST(input_and_output_regions_reach_every_driver)
{
    static const char *const boards[] = {"mainline", "nxp-listed", "nxp-invoked"};
    for (size_t i = 0; i < sizeof boards / sizeof *boards; i++) {
        rig r;
        open_board(&r, boards[i]);
        check_without_source(&r, "residual_u65_separate_qdq");
        close_board(&r);
    }
}

TEST(a_transformer_runs_on_a_u85_through_the_mainline_driver)
{
    rig r;
    open_board(&r, "mainline-u85");
    check_without_source(&r, "transformer_u85_qdq");
    CHECK(fake.jobs_run > 0);
    close_board(&r);
}

TEST(a_payload_for_another_npu_is_refused)
{
    rig r;
    tenon_model *model;
    open_board(&r, "mainline");
    CHECK(fixture_load(&r, "residual_u55_qdq", &model) != TENON_OK);
    CHECK_CONTAINS(r.why.message, "U55");
    close_board(&r);
}
