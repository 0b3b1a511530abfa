/* The code for both drivers, against the fakes. */
#include "bench.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>

static const char *const boards[] = {"mainline", "nxp-listed", "nxp-bare", "nxp-invoked"};
static const char *const deny[] = {"runtime.fallback=deny", NULL};

#define FOR_EACH_BOARD(board) for (const char *const *(board) = boards; (board) < boards + 4; (board)++)

TEST(models_run_on_each_driver_and_a_run_creates_no_buffer)
{
    static const char *const names[] = {"mixed.u65-256", "mixed.legacy", "wide.legacy", "split.u65-256"};
    FOR_EACH_BOARD(board)
    {
        rig r;
        bench_open(&r, *board, deny);
        for (size_t i = 0; i < sizeof names / sizeof names[0]; i++) {
            tenon_session *session = fixture_session(&r, names[i]);
            struct fake_board before = fake;
            rig_run_random(&r, session, i);
            fixture_check(&r, session, names[i]);
            CHECK(has_note(session, "runs on /dev/"));
            CHECK(fake.jobs_run >= before.jobs_run + 2);
            CHECK(fake.buffers_created == before.buffers_created && fake.uploads == before.uploads);
            tenon_session_release(session, NULL);
        }
        CHECK(r.heard_count == 0);
        bench_close(&r);
    }
}

TEST(the_fast_scratch_is_sram_when_it_fits_and_else_another_region)
{
    static const char *const names[] = {"mixed.u65-256", "mixed.legacy", "roomy.u65-256"};
    for (size_t i = 0; i < 2 * sizeof names / sizeof names[0]; i++) {
        bool fits = i % 2;
        rig r;
        bench_open(&r, "mainline", deny);
        fake.sram_size = fits ? 384 << 10 : 64;
        tenon_session *session = fixture_session(&r, names[i / 2]);
        unsigned buffers = fake.buffers_created;
        fixture_check(&r, session, names[i / 2]);
        CHECK(fake.jobs_in_sram == (unsigned)fits);
        CHECK(has_note(session, "--arena-cache-size 64") == !fits);
        CHECK(fake.buffers_created == buffers);
        tenon_session_release(session, NULL);
        bench_close(&r);
    }
}

TEST(more_fast_scratch_than_the_firmware_has_is_refused)
{
    struct sample sample;
    tenon_model *model;
    rig r;

    bench_open(&r, "nxp-listed", deny);
    sample_begin(&sample);
    sample.fast_scratch = 512 << 10;
    sample_copy(&sample, ETHOSU_SCRATCH, 0, ETHOSU_FAST_SCRATCH, 384 << 10, 16);
    CHECK(sample_load(&r, &sample, &model) == TENON_ERROR_UNSUPPORTED);
    CHECK_CONTAINS(r.why.message, "--arena-cache-size 393216");
    bench_close(&r);
}

TEST(a_u85_job_passes_through_the_mainline_driver)
{
    rig r;

    bench_open(&r, "mainline-u85", deny);
    tenon_session *session = fixture_session(&r, "split.u85-256");
    CHECK(has_note(session, "compiled for Ethos-U85-256, runs on /dev/accel/accel1"));
    fixture_check(&r, session, "split");
    CHECK(fake.jobs_run == 2);
    fake.fault = true;
    CHECK(tenon_session_run(session, &r.why) == TENON_ERROR_DEVICE);
    tenon_session_release(session, NULL);
    bench_close(&r);
}

TEST(a_model_for_another_npu_is_refused_with_the_option_that_fits)
{
    FOR_EACH_BOARD(board)
    {
        struct sample sample;
        tenon_model *model;
        rig r;

        bench_open(&r, *board, NULL);
        CHECK(fixture_load(&r, "mixed.u55-32", &model) == TENON_ERROR_UNSUPPORTED);
        CHECK_CONTAINS(r.why.message, "compiled for an Ethos-U55-32 but the device is an Ethos-U65-256");
        CHECK_CONTAINS(r.why.message, "--accelerator-config ethos-u65-256");
        CHECK(fixture_load(&r, "mixed.u65-512", &model) == TENON_ERROR_UNSUPPORTED);
        sample_begin(&sample);
        sample.words[3] = 0x10100000;
        CHECK(sample_load(&r, &sample, &model) == TENON_ERROR_UNSUPPORTED);
        CHECK_CONTAINS(r.why.message, "architecture 1.1");
        bench_close(&r);
    }
}

TEST(other_drivers_are_refused_by_name)
{
    static const char *const cases[][3] = {
        {"arm-2022", "ethosu.device=/dev/ethosu0", "Arm's ethos-u-linux-driver-stack"},
        {"arm-2023", "ethosu.device=/dev/ethosu0", "Arm's ethos-u-linux-driver-stack"},
        {"arm-2025", "ethosu.device=/dev/ethosu0", "Arm's ethos-u-linux-driver-stack"},
        {"mainline", "ethosu.device=/dev/accel/accel0", "its driver is \"rocket\""},
        {"none", "ethosu.device=/dev/ethosu0", "/dev/ethosu0: cannot open it"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        tenon_model *model;
        rig r;
        bench_open(&r, cases[i][0], RIG_SET(cases[i][1]));
        CHECK(fixture_load(&r, "split.u65-256", &model) == TENON_ERROR_DEVICE);
        CHECK_CONTAINS(r.why.message, cases[i][2]);
        CHECK(fake.jobs_run == 0);
        bench_close(&r);
    }
}

TEST(a_missing_permission_is_explained_and_can_be_mended)
{
    FOR_EACH_BOARD(board)
    {
        tenon_model *model;
        rig r;

        bench_open(&r, *board, deny);
        fake.open_error = EACCES;
        CHECK(fixture_load(&r, "split.u65-256", &model) == TENON_ERROR_FALLBACK);
        CHECK_CONTAINS(r.why.message, "read and write access");
        bench_close(&r);

        bench_open(
            &r, *board,
            RIG_SET(board == boards ? "ethosu.device=/dev/accel/accel1" : "ethosu.device=/dev/ethosu0"));
        fake.open_error = EACCES;
        CHECK(fixture_load(&r, "split.u65-256", &model) == TENON_ERROR_DEVICE);
        CHECK_CONTAINS(r.why.message, "read and write access");
        fake.open_error = 0;
        tenon_session *session = fixture_session(&r, "split.u65-256");
        fixture_check(&r, session, "split");
        tenon_session_release(session, NULL);
        bench_close(&r);
    }
}

TEST(interrupted_calls_are_repeated)
{
    FOR_EACH_BOARD(board)
    {
        rig r;
        bench_open(&r, *board, deny);
        fake.interrupts = true;
        tenon_session *session = fixture_session(&r, "split.u65-256");
        fixture_check(&r, session, "split");
        tenon_session_release(session, NULL);
        CHECK(fake.interrupted > 10);
        CHECK(r.heard_count == 0);
        bench_close(&r);
    }
}

static void expect_failure(rig *r, tenon_session *session, tenon_status status, const char *message)
{
    r->heard_count = 0;
    CHECK(tenon_session_run(session, &r->why) == status);
    CHECK_CONTAINS(r->why.message, message);
    CHECK(r->heard_count == 1);
}

TEST(a_failed_job_is_an_error_and_the_next_run_works)
{
    FOR_EACH_BOARD(board)
    {
        rig r;
        bench_open(&r, *board, deny);
        tenon_session *session = fixture_session(&r, "split.u65-256");
        fixture_check(&r, session, "split"); /* so that stale results would look right */

        fake.fault = true;
        expect_failure(&r, session, TENON_ERROR_DEVICE,
                       board == boards ? "reset the NPU" : "firmware rejected the job");
        fixture_check(&r, session, "split");
        fake.submit_error = EIO;
        expect_failure(&r, session, TENON_ERROR_DEVICE, "driver rejected the job");
        fixture_check(&r, session, "split");
        tenon_session_release(session, NULL);
        bench_close(&r);
    }
}

static const char *const impatient[] = {"runtime.fallback=deny", "ethosu.timeout=150ms", NULL};

TEST(a_late_job_is_not_cancelled_and_keeps_its_memory_until_it_ends)
{
    FOR_EACH_BOARD(board)
    {
        rig r;
        bench_open(&r, *board, impatient);
        tenon_session *session = fixture_session(&r, "split.u65-256");
        fake.stall = UINT_MAX;
        expect_failure(&r, session, TENON_ERROR_TIMEOUT, "cannot be cancelled");
        expect_failure(&r, session, TENON_ERROR_TIMEOUT, "still holds this session's memory");
        fake.stall = 1; /* it then writes the scratch, which must not yet hold the new input */
        fixture_check(&r, session, "split");

        fake.stall = UINT_MAX;
        tenon_session_set_deadline(session, 30000000);
        CHECK(tenon_session_run(session, &r.why) == TENON_ERROR_TIMEOUT);
        tenon_session_release(session, NULL);
        bench_close(&r); /* and this one ends after everything is released */
    }
}

TEST(only_the_simulator_takes_another_allocator)
{
    tenon_model *model;
    rig r;

    bench_open(&r, "mainline", RIG_SET("ethosu.allocator=heap"));
    CHECK(fixture_load(&r, "split.u65-256", &model) == TENON_ERROR_CONFIG);
    CHECK_CONTAINS(r.why.message, "only memory from its own driver");
    bench_close(&r);

    bench_open(&r, "none", RIG_SET("ethosu.allocator=heap", "ethosu.device=simulator"));
    tenon_session *session = fixture_session(&r, "split.u65-256");
    fixture_check(&r, session, "split");
    tenon_session_release(session, NULL);
    bench_close(&r);
}

static void append_line(void *text, const char *line)
{
    size_t used = strlen(text);
    snprintf((char *)text + used, 1024 - used, "%s\n", line);
}

TEST(devices_and_the_allocator_are_listed)
{
    char text[1024] = "";
    tenon_buffer *buffer;
    rig r;

    bench_open(&r, "mainline", NULL);
    REQUIRE_OK(tenon_runtime_list_devices(r.runtime, "ethosu", append_line, text, &r.why), r.why);
    CHECK_CONTAINS(text, "/dev/accel/accel1: Ethos-U65-256, mainline driver, 96 KiB of SRAM\nsimulator");
    REQUIRE_OK(tenon_buffer_allocate(r.runtime, "ethosu.device", 100, &buffer, &r.why), r.why);
    CHECK(fake.buffers_created == 1);
    tenon_buffer_release(buffer, NULL);
    bench_close(&r);
}
