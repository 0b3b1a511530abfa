/* tenon replay, on bundles that the dump plugin has just written, and on those of earlier releases. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/dump/scene.h"

#define FIRST_RELEASE SOURCE_DIR "/tests/dump/version-1"

static const outcome *replays(const char *words, const char *expected)
{
    char line[1024];
    snprintf(line, sizeof line, "replay --json %s", words);
    const outcome *done = tenon(line);
    CHECK(done->status == (strcmp(expected, "passed") == 0 ? 0 : 1));
    CHECK(member_is(done->report, "outcome", expected));
    return done;
}

static void copy_file(const char *from, const char *to)
{
    static char data[65536];
    write_temporary(to, data, load_file(from, data, sizeof data));
}

TEST(saved_inputs_repeat_the_failure)
{
    rig r;
    OPEN(&r, "dump.directory=saved", "dump.inputs=true");
    fail_once(&r);
    const outcome *done = replays("saved/bundle-000001", "repeated");
    CHECK(member_is(done->report, "inputs", "saved"));
    CHECK(json_equal(member(done->report, "saved"), member(done->report, "heard")));
    CHECK_CONTAINS(done->err, r.heard[0].message);
    CHECK_CONTAINS(tenon("replay saved/bundle-000001/failure.json")->out,
                   "The failure was repeated, with saved inputs.");
    check_refusal("run lookup.onnx -i saved/bundle-000001/input_0.npy", 1, r.heard[0].message);

    save_text("dumping.ini", "[plugin.onnx]\n[plugin.absent]\n[plugin.dump]\ndirectory = mine\n");
    replays("saved/bundle-000001 -c dumping.ini --trust", "repeated");
    CHECK(strcmp(listing("saved"), "bundle-000001 ") == 0 && access("mine", F_OK) != 0);
    save_text("bare.ini", "");
    CHECK_CONTAINS(replays("saved/bundle-000001 -c bare.ini", "different")->err, ", and is not loaded here");
}

TEST(without_inputs_it_seeds_them_in_the_same_shapes_and_says_so)
{
    rig r;
    OPEN(&r, "dump.directory=seeded");
    save_model("free.onnx", "n");
    tenon_session *session = start(&r, FROM("free.onnx"), 5);
    fail_run(&r, session);
    tenon_session_release(session, NULL);
    rig_close(&r);
    CHECK(number_at(record_of("seeded/bundle-000001"), "inputs/0/shape/0") == 5);
    const outcome *done = replays("seeded/bundle-000001", "passed");
    CHECK(member_is(done->report, "inputs", "seeded"));
    CHECK_CONTAINS(done->err, "seeded ones are used");
}

TEST(the_model_is_the_one_that_was_loaded)
{
    rig r;
    OPEN(&r, "dump.directory=updated", "dump.inputs=true", "model.named.path=updated.onnx");
    save_model("updated.onnx", "2");
    tenon_session *session = start(&r, (tenon_model_options){.name = "named"}, 2);
    save_model("updated.onnx", "3");
    fail_run(&r, session);
    tenon_session_release(session, NULL);
    rig_close(&r);
    CHECK(member_is(record_of("updated/bundle-000001"), "model/name", "named"));
    check_refusal("replay updated/bundle-000001", 2, "updated.onnx is not the model that failed");
    check_refusal("replay updated/bundle-000001 --model empty.ini", 2, "is not the model that failed");
    REQUIRE(unlink("updated.onnx") == 0);
    check_refusal("replay updated/bundle-000001", 2, "give the model with --model FILE");
    replays("updated/bundle-000001 --model lookup.onnx", "repeated");
}

TEST(a_model_from_memory_needs_its_file)
{
    rig r;
    message model = lookup_model("2", "lookup");
    OPEN(&r, "dump.directory=memory", "dump.inputs=true");
    tenon_session *session = start(&r, (tenon_model_options){.data = model.data, .bytes = model.bytes}, 2);
    memset(model.data, 0, model.bytes);
    fail_run(&r, session);
    tenon_session_release(session, NULL);
    rig_close(&r);
    check_refusal("replay memory/bundle-000001", 2, "loaded from memory");
    replays("memory/bundle-000001 --model lookup.onnx", "repeated");
}

TEST(failures_of_each_phase_repeat)
{
    rig r;
    tenon_model *model;
    tenon_session *session;
    OPEN(&r, "dump.directory=phases");
    CHECK(tenon_model_load_file(r.runtime, "absent.onnx", &model, NULL) == TENON_ERROR_IO);
    message cut = lookup_model("2", "lookup");
    CHECK(tenon_model_load_file(r.runtime, write_temporary("cut.onnx", cut.data, cut.bytes - 9), &model,
                                NULL) == TENON_ERROR_MODEL);
    REQUIRE_OK(tenon_model_load_file(r.runtime, "lookup.onnx", &model, &r.why), r.why);
    CHECK(tenon_session_create(model, &(tenon_shape){2, {3, 4}}, &session, NULL) == TENON_ERROR_ARGUMENT);
    REQUIRE_OK(tenon_session_create(model, NULL, &session, &r.why), r.why);
    tenon_session_set_deadline(session, 1);
    CHECK(tenon_session_run(session, NULL) == TENON_ERROR_TIMEOUT);
    tenon_session_release(session, NULL);
    tenon_model_release(model, NULL);
    rig_close(&r);
    CHECK_CONTAINS(replays("phases/bundle-000001", "repeated")->err, "the bundle has no hash");
    replays("phases/bundle-000002", "repeated");
    CHECK_CONTAINS(replays("phases/bundle-000003", "repeated")->err, "given int64[3,4]");
    replays("phases/bundle-000004", "repeated");
}

TEST(failures_without_a_model_repeat)
{
    rig r;
    OPEN(&r, "dump.directory=modelless", "runtime.backends=absent,cpu");
    rig_close(&r);
    CHECK(!json_object_get(record_of("modelless/bundle-000001"), "model"));
    CHECK(strcmp(listing("modelless/bundle-000001"), "failure.json ") == 0);
    replays("modelless/bundle-000001", "repeated");
    replays("modelless/bundle-000001 --backends cpu", "passed");

    save_text("wrong.ini", "[plugin.onnx]\nspeed = 11\n[plugin.dump]\ndirectory = modelless\n");
    check_refusal("plugins -c wrong.ini", 2, "unknown key 'speed'");
    replays("modelless/bundle-000002 -c wrong.ini", "repeated");
    CHECK_CONTAINS(replays("modelless/bundle-000002", "passed")->err, "give its file with -c");
    CHECK(strcmp(listing("modelless"), "bundle-000001 bundle-000002 ") == 0);
}

TEST(a_named_model_keeps_its_backends_and_policy)
{
    rig r;
    OPEN(&r, NULL);
    rig_close(&r);
    save_text("named.ini", "[plugin.onnx]\n[plugin.dump]\ndirectory = policy\n"
                           "[model.strict]\npath = lookup.onnx\nbackends = fixture, cpu\nfallback = deny\n");
    check_refusal("bench strict -c named.ini", 1, "fallback is denied");
    replays("policy/bundle-000001", "repeated");
    replays("policy/bundle-000001 --fallback allow", "passed");
}

TEST(a_model_keeps_the_settings_that_were_given_for_it_alone)
{
    rig r;
    tenon_model *model;
    OPEN(&r, "dump.directory=own", "fixture.library=" BUILD_DIR "/tests/tools/.libs/fixture.so");
    tenon_model_options options = {.size = sizeof options,
                                   .path = "lookup.onnx",
                                   .overrides = RIG_SET("backends=fixture,cpu", "fallback=deny"),
                                   .override_count = 2};
    CHECK(tenon_model_load(r.runtime, &options, &model, NULL) == TENON_ERROR_FALLBACK);
    rig_close(&r);
    replays("own/bundle-000001", "repeated");
}

TEST(a_model_keeps_the_settings_that_changed_its_ports)
{
    rig r;
    OPEN(&r, "dump.directory=ports", "dump.inputs=true");
    tenon_model_options options = {.path = "lookup.onnx",
                                   .overrides =
                                       RIG_SET("input_shapes=index:3", "expose=found", "time_first=true"),
                                   .override_count = 3};
    tenon_session *session = start(&r, options, 3);
    fail_run(&r, session);
    tenon_session_release(session, NULL);
    rig_close(&r);
    replays("ports/bundle-000001", "repeated");
}

TEST(texts_and_libraries_are_taken_only_on_trust)
{
    rig r;
    OPEN(&r, "dump.directory=foreign", "runtime.backends=vendor,cpu", "runtime.fallback=deny",
         "vendor.library=" BUILD_DIR "/tests/tools/.libs/fixture.so", "cpu.memory_limit=7MiB",
         "fixture.library=" BUILD_DIR "/tests/tools/.libs/fixture.so", "fixture.wrong=/some/file",
         "fixture.by=3");
    tenon_model *model;
    CHECK(tenon_model_load_file(r.runtime, "lookup.onnx", &model, NULL) == TENON_ERROR_FALLBACK);
    rig_close(&r);
    const char *said = tenon("replay foreign/bundle-000001")->err;
    CHECK_CONTAINS(said, "/vendor.so");
    CHECK_CONTAINS(said, "fixture.so is not taken from the bundle");
    CHECK_CONTAINS(said, "fixture.wrong=/some/file is not taken");
    CHECK(!strstr(said, "fixture.by") && !strstr(said, "memory_limit"));
    said = replays("foreign/bundle-000001 --trust", "repeated")->err;
    CHECK_CONTAINS(said, "it only negates");
    CHECK(!strstr(said, "not taken"));
}

TEST(a_trusted_bundle_replays_from_any_folder)
{
    save_text("model", "fixture input x float32 1 2 abs first");
    save_text("site/a.ini", "[plugin.vendor]\nlibrary = vendor.so\n");
    REQUIRE(symlink(BUILD_DIR "/tests/tools/.libs/fixture.so", "site/vendor.so") == 0);
    check_refusal("inspect model -c site --backends vendor,cpu --fallback deny --set dump.directory=moved", 1,
                  "it only negates");
    REQUIRE(chdir("moved") == 0);
    replays("bundle-000001 --trust", "repeated");
    REQUIRE(chdir("..") == 0);
}

TEST(a_plugins_limit_is_taken)
{
    rig r;
    tenon_model *model;
    tenon_session *session;
    OPEN(&r, "dump.directory=tight", "cpu.memory_limit=1MiB");
    save_model("free.onnx", "n");
    REQUIRE_OK(tenon_model_load_file(r.runtime, "free.onnx", &model, &r.why), r.why);
    CHECK(tenon_session_create(model, &(tenon_shape){1, {1000000}}, &session, NULL) == TENON_ERROR_MEMORY);
    tenon_model_release(model, NULL);
    rig_close(&r);
    replays("tight/bundle-000001", "repeated");
    replays("tight/bundle-000001 --set cpu.memory_limit=1GiB", "passed");
}

/* Runs a model in the fixture's format with the command, which must fail, and replays that. */
static const json_t *replay_run(const char *folder, const char *model, const char *flags)
{
    char line[256];
    save_text("model", model);
    snprintf(line, sizeof line, "run model -i x.npy --set dump.directory=%s --set dump.inputs=true %s",
             folder, flags);
    CHECK(tenon(line)->status == 1);
    snprintf(line, sizeof line, "%s/bundle-000001", folder);
    const json_t *report = replays(line, "repeated")->report;
    CHECK(json_equal(member(report, "saved"), member(report, "heard")));
    return report;
}

TEST(a_failure_in_a_body_of_a_later_entry_point_repeats)
{
    save_floats("x.npy", (float[]){1, 2, 9}, 3);
    const json_t *report =
        replay_run("body",
                   "fixture entry one input a float32 1 5 neg minus entry two input b float32 1 n "
                   "if outer if inner lookup table else neg no end else neg never end",
                   "--entry two");
    CHECK_CONTAINS(json_string_value(member(report, "saved/node")), "inner/then/table");
    const json_t *record = record_of("body/bundle-000001");
    CHECK(member_is(record, "entry", "two") && number_at(record, "inputs/0/shape/0") == 3);
    char graph[4096];
    load_file("body/bundle-000001/graph.txt", graph, sizeof graph);
    CHECK_CONTAINS(graph, "inner/then/table\" gather(");
}

TEST(a_computed_size_past_the_limits_repeats)
{
    save_floats("x.npy", (float[]){1e6F, 1}, 2);
    CHECK(
        member_is(replay_run("size", "fixture input x float32 1 n spread zeros", ""), "saved/node", "zeros"));
}

/* The message quotes the index, which the noise decides. */
TEST(random_operators_give_the_same_numbers_again)
{
    save_floats("x.npy", (float[]){100}, 1);
    replay_run("random",
               "fixture input x float32 1 n noise a noise b noise c noise d noise e noise f noise g "
               "noise h noise i noise j noise k noise l lookup table",
               "--seed 77");
    CHECK(json_string_length(member(record_of("random/bundle-000001"), "seed")) == 16);
}

static void copy_first_release(void)
{
    rig r;
    OPEN(&r, NULL);
    rig_close(&r);
    copy_file(FIRST_RELEASE "/failure.json", "old/failure.json");
    copy_file(FIRST_RELEASE "/input_0.npy", "old/input_0.npy");
    copy_file(FIRST_RELEASE "/lookup.onnx", "old.onnx");
}

TEST(a_bundle_of_version_1_stays_readable)
{
    copy_first_release();
    const outcome *done = replays("old --model old.onnx", "repeated");
    CHECK(member_is(done->report, "inputs", "saved") && member_is(done->report, "heard/node", "lookup"));
}

static void check_damage(const char *key, const char *value, const char *complaint)
{
    json_t *record = json_load_file(FIRST_RELEASE "/failure.json", 0, NULL);
    CHECK(json_object_set_new(record, key, json_loads(value, JSON_DECODE_ANY, NULL)) == 0);
    CHECK(json_dump_file(record, "old/failure.json", 0) == 0);
    json_decref(record);
    check_refusal("replay old --model old.onnx", 2, complaint);
}

TEST(damaged_bundles_are_refused_with_the_cause)
{
    copy_first_release();
    save_text("old/input_0.npy", "text");
    check_refusal("replay old --model old.onnx", 2, "input_0.npy");
    REQUIRE(unlink("old/input_0.npy") == 0 && mkfifo("old/input_0.npy", 0600) == 0);
    check_refusal("replay old --model old.onnx", 2, "input_0.npy is not a regular file");
    REQUIRE(unlink("old/input_0.npy") == 0);
    check_damage("version", "2", "has format version 2, but this Tenon reads up to version 1");
    check_damage("format", "\"other\"", "is not a bundle's record");
    check_damage("failure", "{}", "is damaged, in the failure");
    check_damage("seed", "\"12\"", "16 hexadecimal digits");
    check_damage("entry", "1", "is damaged, in its top level");
    check_damage("settings", "[7]", "is damaged, in a setting");
    check_damage("model", "{\"sha256\": \"12\"}", "64 hexadecimal digits");
    check_damage("inputs", "[{\"shape\": [1,1,1,1,1,1,1,1,1]}]", "the shape of input 0");
    check_damage("inputs", "[{\"shape\": [4294967298]}]", "the shape of input 0");
    check_damage("inputs", "[]", "lists 0 inputs, but the model has 1");
    save_text("old/failure.json", "{\"format\":\n");
    check_refusal("replay old", 2, "old/failure.json:2: ");
    check_refusal("replay .", 2, "a bundle is a folder such as");
    CHECK_CONTAINS(json_string_value(member(tenon("replay absent --json")->report, "error")),
                   "cannot read absent");
}
