/* Where operands lie: COP2 payloads, separate input and output regions, and variables. */
#include "bench.h"

#include <limits.h>
#include <stdlib.h>

static void check_on(const char *board, const char *name)
{
    rig r;
    if (board)
        bench_open(&r, board, RIG_SET("runtime.fallback=deny"));
    else
        bench_open_simulator(&r);
    tenon_session *session = fixture_session(&r, name);
    rig_run_random(&r, session, 1);
    fixture_check(&r, session, name);
    tenon_session_release(session, NULL);
    bench_close(&r);
}

TEST(cop2_payloads_run_with_and_without_regions_of_their_own)
{
    static const char *const boards[] = {NULL, "mainline", "nxp-listed", "nxp-bare", "nxp-invoked"};
    for (size_t i = 0; i < sizeof boards / sizeof boards[0]; i++) {
        check_on(boards[i], "split.cop2");
        check_on(boards[i], "ports.u65-separate");
    }
    check_on(NULL, "ports.u85-separate");
    check_on("mainline-u85", "ports.u85-separate");
    check_on(NULL, "ports.u55-separate");
    check_on("mainline-u55", "ports.u55-separate");
}

/* The expected outputs are those of a third run. */
static const char *const stateful[][2] = {
    {"mainline", "lstm.u65-256"},     {"mainline", "lstm.legacy"},     {"nxp-invoked", "lstm.u65-256"},
    {"mainline-u85", "lstm.u85-256"}, {"nxp-listed", "tally.u65-256"}, {"mainline-u85", "tally.u85-256"},
};

static void run_twice(rig *r, tenon_session *session, const char *name)
{
    for (int run = 0; run < 2; run++) {
        fixture_set_input(session, name);
        REQUIRE_OK(tenon_session_run(session, &r->why), r->why);
        CHECK(!fixture_output_is_exact(session, name));
    }
}

TEST(variables_last_from_run_to_run_until_a_reset)
{
    for (size_t i = 0; i < sizeof stateful / sizeof stateful[0]; i++) {
        const char *name = stateful[i][1];
        rig r;
        bench_open_simulator(&r);
        tenon_session *session = fixture_session(&r, name), *other = fixture_session(&r, name);
        rig_run_random(&r, session, i);
        tenon_session_reset(session);
        run_twice(&r, session, name);
        REQUIRE_OK(tenon_session_copy_state(other, session, &r.why), r.why);
        fixture_check(&r, session, name);
        fixture_check(&r, other, name);
        tenon_session_release(other, NULL);
        tenon_session_release(session, NULL);
        bench_close(&r);
    }
}

TEST(a_failed_run_leaves_the_variables_as_they_were)
{
    for (size_t i = 0; i < sizeof stateful / sizeof stateful[0]; i++) {
        const char *name = stateful[i][1];
        rig r;
        bench_open(&r, stateful[i][0], RIG_SET("runtime.fallback=deny"));
        tenon_session *session = fixture_session(&r, name);
        fake.fault = true;
        CHECK(tenon_session_run(session, &r.why) == TENON_ERROR_DEVICE);
        run_twice(&r, session, name);

        /* These jobs do run, and change the variables in the scratch. */
        tenon_session_set_deadline(session, 1);
        CHECK(tenon_session_run(session, &r.why) == TENON_ERROR_TIMEOUT);
        tenon_session_set_deadline(session, 5000000);
        fake.stall = UINT_MAX;
        CHECK(tenon_session_run(session, &r.why) == TENON_ERROR_TIMEOUT);
        fake.stall = 0;
        tenon_session_set_deadline(session, 0);
        fixture_check(&r, session, name);
        tenon_session_release(session, NULL);
        bench_close(&r);
    }
}

TEST(what_vela_misplaces_in_separate_regions_is_refused)
{
    tenon_model *model;
    rig r;
    bench_open_simulator(&r);
    CHECK(fixture_load(&r, "lstm.u65-separate", &model) == TENON_ERROR_UNSUPPORTED);
    CHECK_CONTAINS(r.why.message, "misplaces variables");
    CHECK(fixture_load(&r, "handed.u65-separate", &model) == TENON_ERROR_UNSUPPORTED);
    CHECK_CONTAINS(r.why.message, "with an earlier NPU operator");
    bench_close(&r);
}

TEST(damaged_cop2_headers_are_refused_by_name)
{
    static const struct {
        size_t at;
        uint8_t value;
        tenon_status status;
        const char *message;
    } cases[] = {
        {4, 2, TENON_ERROR_UNSUPPORTED, "version 2 of COP2"},
        {16, 2, TENON_ERROR_UNSUPPORTED, "other entries"},
        {23, 1, TENON_ERROR_MODEL, "declares an entry of"},
        {24, 8, TENON_ERROR_MODEL, "lack Vela's metadata"},
        {27, 255, TENON_ERROR_MODEL, "lack Vela's metadata"},
        {28, 'X', TENON_ERROR_MODEL, "lack Vela's metadata"},
        {32, 3, TENON_ERROR_UNSUPPORTED, "version 3 of Vela's metadata"},
        {48, 6, TENON_ERROR_UNSUPPORTED, "unknown features 0x6"},
        {48, 1, TENON_ERROR_MODEL, "outside the 0 bytes of"},
    };
    rig r;
    bench_open_simulator(&r);
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        tenon_model_options options = {.size = sizeof options};
        uint8_t *bytes = fixture_read("ports.u65-separate.tflite", &options.bytes);
        uint8_t *payload = memmem(bytes, options.bytes, "COP2", 4);
        tenon_model *model;
        REQUIRE(payload);
        payload[cases[i].at] = cases[i].value;
        options.data = bytes;
        CHECK(tenon_model_load(r.runtime, &options, &model, &r.why) == cases[i].status);
        CHECK_CONTAINS(r.why.message, cases[i].message);
        free(bytes);
    }
    bench_close(&r);
}

/* Under the sanitizers this shows that neither the importer nor a moved stream reaches outside its memory. */
TEST(damaged_files_with_variables_or_regions_are_refused_or_run)
{
    static const char *const cases[][2] = {
        {"mainline-u85", "tally.u85-256.tflite"}, {"mainline-u85", "ports.u85-separate.tflite"},
        {"none", "ports.u65-separate.tflite"},    {"nxp-invoked", "tally.u65-256.tflite"},
        {"mainline", "lstm.u65-256.tflite"},
    };
    unsigned refused = 0, ran = 0;
    uint64_t seed = 5;

    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        rig r;
        bench_open(&r, cases[i][0],
                   RIG_SET("ethosu.timeout=100ms", "ethosu.memory_limit=8MiB", "cpu.memory_limit=8MiB"));
        for (int round = 0; round < 150; round++) {
            tenon_model_options options = {.size = sizeof options};
            uint8_t *bytes = fixture_read(cases[i][1], &options.bytes);
            tenon_model *model;
            tenon_session *session;

            for (int flips = 1 + round % 3; flips > 0; flips--)
                bytes[random_between(&seed, 0, options.bytes - 1)] ^= 1 << random_between(&seed, 0, 7);
            options.data = bytes;
            if (tenon_model_load(r.runtime, &options, &model, &r.why) == TENON_OK) {
                if (tenon_session_create(model, NULL, &session, &r.why) == TENON_OK) {
                    ran += tenon_session_run(session, &r.why) == TENON_OK;
                    tenon_session_release(session, NULL);
                }
                tenon_model_release(model, NULL);
            } else {
                refused++;
            }
            free(bytes);
        }
        bench_close(&r);
    }
    CHECK(refused > 100 && ran > 100);
}
