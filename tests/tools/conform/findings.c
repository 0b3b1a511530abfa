/* tenon conform passes sound plugins, and tells the author of a faulty one what to fix. */
#include <stdio.h>
#include <tenon/ops.h>

#include "tests/tools/shell.h"

#define LIBRARY(path) BUILD_DIR "/" path ".so"
#define PLANTED LIBRARY("tests/tools/conform/.libs/planted")
#define CPU LIBRARY("plugins/cpu/.libs/cpu")

static const json_t *check_named(const outcome *done, const char *name)
{
    const json_t *checks = member(done->report, "checks");
    for (size_t i = 0; i < json_array_size(checks); i++)
        if (member_is(json_array_get(checks, i), "name", name))
            return json_array_get(checks, i);
    suite_abandon(__FILE__, __LINE__, name);
}

static void expect_finding(const char *words, const char *check, const char *message)
{
    char line[1024];
    snprintf(line, sizeof line, "conform %s --json --threads 1 --check %s", words, check);
    const outcome *done = tenon(line);
    char *findings = json_dumps(member(check_named(done, check), "findings"), 0);
    CHECK(done->status == 1 && json_is_false(member(done->report, "conforms")));
    CHECK_CONTAINS(findings, message);
    free(findings);
}

TEST(each_planted_fault_is_named)
{
    static const char *const faults[][3] = {
        {"sizeless", "open", "Set `size` to sizeof(tenon_backend)"},
        {"rigid", "open", "it refuses a later host"},
        {"crashes", "networks", "it crashed (Aborted) in `backend.execute`"},
        {"exits", "networks", "it ended the process with status 0 in `backend.execute`"},
        {"hangs --timeout 2", "networks", "it hung for 2 s in `backend.execute`"},
        {"wrong", "operators", "but the reference kernels give"},
        {"lazy", "operators", "That element was never written"},
        {"accumulates", "networks", "The first run was right"},
        {"overruns", "guards", "it wrote up to 4 bytes past the end of output 0"},
        {"overreads", "guards", "read or wrote past the end of input 0"},
        {"overruns_scratch", "guards", "past the end of a block (weights, scratch or session memory)"},
        {"keeps_bindings", "guards", "in a buffer that is no longer bound"},
        {"overruns_heap", "networks", "past the end of heap memory that `backend.compile` allocated"},
        {"spoils_input", "operators", "`backend.execute` changed input 0"},
        {"keeps_constant --cases 8", "networks", "touched a constant's `data` after `compile`"},
        {"shares_scratch", "threads", "sessions must share nothing"},
        {"allocates", "networks", "`backend.execute` called alloc_temporary()"},
        {"mute", "networks", "declined a node without a reason"},
        {"causeless", "networks", "`backend.compile` failed without a cause"},
        {"boasts", "networks", "`backend.compile` refused what `backend.supports` took"},
        {"denies", "networks", "takes neg, but `backend.knows` denies it"},
        {"frees_twice", "networks", "`backend.release_executable` freed memory twice"},
        {"leaks", "networks", "4 bytes that `backend.compile` allocated were never freed"},
        {"leaks_block", "open", "Free each block from allocate_block()"},
        {"leaks_on_failure", "failures", "alloc() failed in `backend.compile`"},
        {"ignores", "failures", "`open` went on after register_backend() had failed"},
        {"leaks_file", "reopen", "it leaks file descriptors: 1 each time"},
        {"global", "reopen", "not in a global"},
        {"wrong_in_bodies", "control", "wrong result"},
        {"stale_shape", "reshape", "reshaped to"},
        {"stale_scratch", "reshape", "scratch"},
        {"stays_broken", "failures", "its session does not recover from one failure"},
        {"bad_pass", "passes", "A pass must keep what the model computes"},
        {"bad_evaluator --op abs", "evaluator", "abs of float32"},
        {"bad_probe", "probe", "in `importer.probe`: it read or wrote past the end of the source"},
        {"bad_allocator", "allocators", "two live blocks of allocator 'plain' overlap"},
#ifndef __SANITIZE_ADDRESS__
        /* A sanitizer ends the process before these crash, and has a heap of its own. */
        {"unchecked", "failures", " in `backend.compile`"},
        {"bad_hook", "hooks", " in `hook.hear`"},
        {"leaks_shapes", "leaks", "it leaks bytes of heap"},
        {"leaks_malloc", "leaks", "it leaks bytes of heap"},
#endif
    };
    for (size_t i = 0; i < COUNT(faults); i++) {
        char words[512];
        snprintf(words, sizeof words, "%s --cases 2 --op neg --set planted.fault=%s", PLANTED, faults[i][0]);
        expect_finding(words, faults[i][1], faults[i][2]);
    }
}

TEST(a_library_that_is_no_usable_plugin_is_explained)
{
    expect_finding(LIBRARY("tests/core/.libs/future"), "descriptor",
                   "needs ABI version 99, but this Tenon has versions 1 to 1");
    expect_finding(LIBRARY("tests/core/.libs/no_entry"), "descriptor", "does not export tenon_plugin_entry");
    expect_finding(LIBRARY("tests/core/.libs/no_dependency"), "descriptor", "vendor_driver_open");
    expect_finding(LIBRARY("tests/core/.libs/incomplete"), "open", "the backend lacks its `supports` entry");
    expect_finding(LIBRARY("tests/tools/conform/.libs/picky"), "descriptor",
                   "Return a descriptor even if no version fits");
}

TEST(a_sound_plugin_passes_and_what_was_not_tested_is_skipped)
{
    const outcome *done = tenon("conform " PLANTED " --json --cases 2 --op neg --op conv --threads 1");
    CHECK(done->status == 0 && json_is_true(member(done->report, "conforms")));
    const char *const passed[] = {"guards",     "operators", "networks", "control", "passes", "probe",
                                  "allocators", "hooks",     "failures", "leaks",   "reopen"};
    for (size_t i = 0; i < COUNT(passed); i++)
        CHECK(member_is(check_named(done, passed[i]), "result", "passed"));
    CHECK(member_is(check_named(done, "importer"), "result", "skipped"));
    CHECK_CONTAINS(json_string_value(member(check_named(done, "importer"), "detail")), "--sample");

    CHECK(member_is(check_named(done, "reshape"), "result", "skipped"));

    done = tenon("conform " PLANTED " --json --set planted.fault=reshapes --check reshape --check failures "
                 "--check leaks --op neg --threads 1");
    CHECK(done->status == 0 && member_is(check_named(done, "reshape"), "result", "passed"));

    done = tenon("conform " PLANTED
                 " --json --set planted.fault=older_structs --check networks --check failures --threads 1");
    CHECK(done->status == 0 && member_is(check_named(done, "networks"), "result", "passed"));

    done = tenon("conform " PLANTED " --set planted.fault=no_device --threads 1");
    CHECK(done->status == 0);
    CHECK_CONTAINS(done->out, "skipped  operators   no device: /dev/planted0 is not there");
}

TEST(the_cases_cover_every_operator_in_float_and_quantised_types)
{
    const outcome *done =
        tenon("conform " CPU " --json --threads 1 --cases 4 --check operators --check exact");
    CHECK(done->status == 0);
    const json_t *cases = member(check_named(done, "operators"), "cases");
    char lacking[1024] = "";
    for (tenon_op op = TENON_OP_CUSTOM + 1; op < TENON_OP_COUNT; op++) {
        const json_t *types = json_object_get(cases, tenon_op_name(op));
        if (!json_object_get(types, "float32") || !json_object_get(types, "int8"))
            snprintf(lacking + strlen(lacking), sizeof lacking - strlen(lacking), "%s%s ", tenon_op_name(op),
                     types ? "" : "!");
    }
    /* These take booleans, or only one of the two; no backend sees a `shape` or control flow. */
    const char *wanted = "matmul_integer and or not dynamic_quantize shape! range if! while! random_key! "
                         "random_uniform random_normal bit_and bit_or bit_xor shift_left shift_right fft "
                         "block_matmul block_gather grouped_attention rotary ";
    CHECK_CONTAINS(lacking, wanted);
    CHECK(strlen(lacking) == strlen(wanted));
}

TEST(the_cpu_follows_changing_shapes_branches_and_loops)
{
    const outcome *done =
        tenon("conform " CPU " --json --threads 1 --cases 2 --check reshape --check control");
    CHECK(done->status == 0);
    CHECK(member_is(check_named(done, "reshape"), "result", "passed"));
    CHECK(member_is(check_named(done, "control"), "result", "passed"));
    CHECK(number_at(check_named(done, "reshape"), "cases/conv/int8") > 0);
}

TEST(an_isolated_plugin_is_checked_in_both_processes)
{
    const outcome *done = tenon("conform " PLANTED " --json --cases 1 --op neg --op conv --check isolated");
    CHECK(done->status == 0 && member_is(check_named(done, "isolated"), "result", "skipped"));

    /* The generated partitions are small, and are still tried on a backend that declines such. */
    done = tenon("conform " PLANTED " --json --cases 1 --op neg --op conv --check isolated --check operators "
                 "--set planted.isolation=process --set planted.fault=choosy");
    CHECK(done->status == 0 && number_at(check_named(done, "operators"), "cases/neg/float32") == 1);
    CHECK(number_at(check_named(done, "isolated"), "cases/neg/float32") == 1);
}

TEST(a_name_is_also_looked_up_in_the_extra_plugin_directory)
{
    const outcome *done =
        tenon("conform planted --json --check open --set runtime.extra_plugin_directory=" BUILD_DIR
              "/tests/tools/conform/.libs");
    CHECK(done->status == 0 && member_is(done->report, "library", PLANTED));
}

TEST(wrong_usage_is_not_held_against_the_plugin)
{
    check_refusal("conform absent", 2, "'absent' is neither a file nor a plugin");
    check_refusal("conform " PLANTED " --check speed", 2, "there is no check 'speed'");
    check_refusal("conform " PLANTED " --op convolve", 2, "no case is generated for 'convolve'");
    check_refusal("conform " PLANTED " --sample absent.onnx", 2, "cannot read absent.onnx");
    check_refusal("conform " PLANTED " --set planted.fualt=none", 2, "did you mean 'fault'");
    check_refusal("conform " PLANTED " --set npu.fault=none", 2, "The one under test is called 'planted'");
    check_refusal("conform " PLANTED " --tolerance 5", 2, "between 0 and 1");
}
