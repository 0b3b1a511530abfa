/* Vela's own output, on the simulator. */
#include "bench.h"

#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

TEST(compiled_models_match_the_reference_kernels)
{
    static const char *const names[] = {
        "mixed.u55-32",     "mixed.u65-256",   "mixed.u65-512",    "mixed.legacy",    "mixed.size",
        "wide.u55-32",      "wide.u65-512",    "wide.legacy",      "split.u65-256",   "split.legacy",
        "split.u85-256",    "filters.u85-128", "filters.u85-256",  "filters.u85-512", "filters.u85-1024",
        "filters.u85-2048", "moves.u85-256",   "products.u85-512", "curves.u65-256",  "curves.legacy",
        "curves.u85-128",   "curves.u85-1024"};
    rig r;
    bench_open_simulator(&r);
    for (size_t i = 0; i < sizeof names / sizeof names[0]; i++) {
        tenon_session *session = fixture_session(&r, names[i]);
        rig_run_random(&r, session, i); /* leaves rubbish in the scratch */
        fixture_check(&r, session, names[i]);
        tenon_session_release(session, NULL);
    }
    CHECK(r.heard_count == 0);
    CHECK(fake.opens == 0);
    bench_close(&r);
}

TEST(the_shipped_plugin_simulates_and_refuses_what_is_no_device)
{
    char setting[1100] = "ethosu.device=simulator";
    rig_options options = {.plugins = "tflite ethosu cpu",
                           .overrides = RIG_SET("runtime.backends=ethosu,cpu", setting)};
    tenon_model *model;
    rig r;

    rig_open(&r, options);
    tenon_session *session = fixture_session(&r, "mixed.u65-256");
    fixture_check(&r, session, "mixed");
    tenon_session_release(session, NULL);
    rig_close(&r);

    snprintf(setting, sizeof setting, "ethosu.device=%s", write_temporary("node", "", 0));
    rig_open(&r, options);
    CHECK(fixture_load(&r, "mixed.u65-256", &model) == TENON_ERROR_DEVICE);
    CHECK_CONTAINS(r.why.message, "answers neither as the mainline Ethos-U driver nor as NXP's");
    rig_close(&r);
}

TEST(inspect_describes_each_stream)
{
    rig r;
    bench_open_simulator(&r);
    tenon_session *session = fixture_session(&r, "split.u65-256");
    CHECK(strcmp(tenon_session_partition(session, 0)->backend, "ethosu") == 0);
    CHECK(strcmp(tenon_session_partition(session, 1)->backend, "cpu") == 0);
    CHECK(strcmp(tenon_session_partition(session, 2)->backend, "ethosu") == 0);
    CHECK(has_note(session, "operator 0: compiled for Ethos-U65-256, runs on the simulator"));
    CHECK(has_note(session, "operator 0: operations: 2 convolution, 0 depthwise"));
    CHECK(has_note(session, "operator 2: bytes of memory"));
    CHECK(!has_note(session, "not compiled"));
    tenon_session_release(session, NULL);
    session = fixture_session(&r, "moves.u85-256");
    CHECK(has_note(session, "operator 0: compiled for Ethos-U85-256, runs on the simulator"));
    CHECK(has_note(session, "2 resize"));
    tenon_session_release(session, NULL);
    bench_close(&r);
}

TEST(a_model_that_vela_has_not_seen_runs_on_the_cpu_and_opens_no_device)
{
    rig r;
    bench_open(&r, "mainline", RIG_SET("runtime.fallback=deny"));
    tenon_session *session = fixture_session(&r, "split.plain");
    fixture_check(&r, session, "split");
    CHECK(has_note(session, "vela --accelerator-config"));
    CHECK(fake.opens == 0);
    CHECK(r.heard_count == 0);
    tenon_session_release(session, NULL);
    bench_close(&r);
}

TEST(an_unasked_simulator_is_a_fallback)
{
    tenon_model *model;
    rig r;

    bench_open(&r, "none", NULL);
    tenon_session *session = fixture_session(&r, "split.u65-256");
    fixture_check(&r, session, "split");
    REQUIRE(r.heard_count == 1);
    CHECK(r.heard[0].severity == TENON_SEVERITY_WARNING);
    CHECK_CONTAINS(r.heard[0].message, "no Ethos-U device was found");
    tenon_session_release(session, NULL);
    bench_close(&r);

    bench_open(&r, "none", RIG_SET("runtime.fallback=deny"));
    CHECK(fixture_load(&r, "split.u65-256", &model) == TENON_ERROR_FALLBACK);
    bench_close(&r);
}

TEST(a_mistyped_device_is_named)
{
    rig r;
    rig_options options = {.plugins = "ethosu",
                           .overrides = RIG_SET("runtime.backends=ethosu", "ethosu.device=simulater")};
    CHECK(rig_try_open(&r, options) == TENON_ERROR_CONFIG);
    CHECK_CONTAINS(r.why.message, "auto, simulator or an absolute path");
}

static void *run_often(void *session)
{
    for (int i = 0; i < 200; i++)
        if (tenon_session_run(session, NULL) != TENON_OK)
            return NULL;
    return session;
}

TEST(sessions_share_weights_but_not_their_scratch)
{
    static const char *const boards[] = {"none", "mainline", "nxp-invoked"};
    for (size_t i = 0; i < 3; i++) {
        tenon_session *checked, *other;
        tenon_model *model;
        pthread_t thread;
        void *result;
        rig r;

        bench_open(&r, boards[i], NULL);
        REQUIRE_OK(fixture_load(&r, "split.u65-256", &model), r.why);
        unsigned uploads = fake.uploads;
        REQUIRE_OK(tenon_session_create(model, NULL, &checked, &r.why), r.why);
        REQUIRE_OK(tenon_session_create(model, NULL, &other, &r.why), r.why);
        rig_run_random(&r, other, 1);
        REQUIRE(pthread_create(&thread, NULL, run_often, other) == 0);
        for (int run = 0; run < 200; run++)
            fixture_check(&r, checked, "split");
        pthread_join(thread, &result);
        CHECK(result == other);
        CHECK(fake.uploads == uploads);
        tenon_model_release(model, NULL);
        tenon_session_release(checked, NULL);
        tenon_session_release(other, NULL);
        bench_close(&r);
    }
}

TEST(a_hundred_thousand_runs_use_the_memory_of_the_first)
{
    tenon_memory_info before = {.size = sizeof before}, after = before;
    unsigned failures = 0;
    rig r;

    bench_open_simulator(&r);
    tenon_session *session = fixture_session(&r, "split.u65-256");
    fixture_check(&r, session, "split");
    tenon_session_memory(session, &before);
    struct mallinfo2 first = mallinfo2();
    for (int run = 1; run < 100000; run++)
        failures += tenon_session_run(session, NULL) != TENON_OK;
    struct mallinfo2 last = mallinfo2();
    tenon_session_memory(session, &after);

    CHECK(failures == 0);
    CHECK(last.uordblks == first.uordblks && last.hblkhd == first.hblkhd);
    CHECK(after.backend_bytes == before.backend_bytes && after.scratch_bytes == before.scratch_bytes);
    CHECK(fixture_output_is_exact(session, "split"));
    tenon_session_release(session, NULL);
    bench_close(&r);
}

/* Under the sanitizers this shows that no stream reaches outside its memory. */
TEST(damaged_files_are_refused_or_run_within_bounds)
{
    static const char *const files[] = {
        "mixed.u65-512.tflite", "wide.u55-32.tflite",      "mixed.legacy.tflite",  "filters.u85-512.tflite",
        "moves.u85-256.tflite", "products.u85-512.tflite", "curves.u85-128.tflite"};
    unsigned refused = 0, ran = 0;
    uint64_t seed = 11;
    rig r;

    bench_open(&r, "none",
               RIG_SET("ethosu.device=simulator", "ethosu.timeout=100ms", "ethosu.memory_limit=32MiB"));
    for (int round = 0; round < 1050; round++) {
        tenon_model_options options = {.size = sizeof options};
        uint8_t *bytes = fixture_read(files[round % 7], &options.bytes);
        const uint8_t *payload = memmem(bytes, options.bytes, "COP1", 4);
        tenon_model *model;
        tenon_session *session;

        REQUIRE(payload);
        int32_t start = payload - bytes, length = 4 * (payload[30] | payload[31] << 8);
        for (int flips = 1 + round % 2; flips > 0; flips--) {
            int32_t at = round % 5 ? start + random_between(&seed, 0, length)
                                   : random_between(&seed, 0, options.bytes - 1);
            bytes[at] ^= 1 << random_between(&seed, 0, 7);
        }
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
    CHECK(refused > 100 && ran > 100);
    bench_close(&r);
}
