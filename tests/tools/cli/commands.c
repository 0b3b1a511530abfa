#include "tests/tools/shell.h"

#include <glob.h>
#include <stdio.h>
#include <unistd.h>

static const char chain[] = "fixture input x float32 2 4 50 neg first neg second abs third neg fourth";
static const char quantised_chain[] = "fixture input x q8 2 4 50 neg first neg second neg third";

#define MIXED " --backends fixture,cpu --fallback allow"

TEST(usage_mistakes_give_status_2)
{
    save_text("model", chain);
    check_refusal("", 2, "Usage: tenon COMMAND");
    check_refusal("walk", 2, "'walk' is not a command");
    check_refusal("run", 2, "run needs a MODEL");
    check_refusal("run model other", 2, "unexpected argument 'other'");
    check_refusal("run model --fast", 2, "unknown option --fast");
    check_refusal("run model --runs 2", 2, "run does not take --runs");
    check_refusal("bench model --runs 0", 2, "--runs takes a whole number");
    check_refusal("bench model --threads", 2, "--threads needs a value");
    check_refusal("bench model --threads many", 2, "not 'many'");
    check_refusal("bench model --set fixture.wrnog=1", 2, "did you mean 'wrong'?");
    const outcome *done = tenon("bench --help");
    CHECK(done->status == 0 && strstr(done->out, "--profile") && !strstr(done->out, "--labels"));
    CHECK_CONTAINS(tenon("--version")->out, "tenon " PACKAGE_VERSION "\n");
}

TEST(tune_needs_a_cache_and_compares_with_the_cpu)
{
    save_text("model", chain);
    check_refusal("tune model" MIXED, 2, "--set runtime.cache=");
    const outcome *done = tenon("tune model --set runtime.cache=kept --json" MIXED);
    REQUIRE(done->status == 0);
    bool is_faster = number_at(done->report, "cpu/median_ms") < number_at(done->report, "tuned/median_ms");
    CHECK(!is_faster || json_is_true(member(done->report, "cpu_is_faster")));
    CHECK_CONTAINS(tenon("tune model --set runtime.cache=kept" MIXED)->out, "The CPU alone takes");
    CHECK_CONTAINS(tenon("tune model --set runtime.cache=kept")->out, "Every node runs on the CPU");
}

TEST(a_failure_is_printed_once_and_is_in_the_json)
{
    check_refusal("inspect absent.model", 1, "No such file");
    CHECK_CONTAINS(json_string_value(member(tenon("verify absent.model --json")->report, "error")),
                   "absent.model");
}

TEST(a_failed_load_names_its_file_and_the_json_has_the_failures_parts)
{
    save_text("chain.model", chain);
    const outcome *done = tenon("bench chain.model --backends fixture,cpu --fallback deny --json");
    CHECK_CONTAINS(done->err, "tenon: chain.model: ");
    CHECK(member_is(done->report, "status", "fallback") && member_is(done->report, "phase", "compile"));
    CHECK(member_is(done->report, "op", "abs") && member_is(done->report, "node", "third"));
    CHECK(number_at(done->report, "node_index") == 2);
    done = tenon("run chain.model -i absent.npy --json");
    CHECK(member_is(done->report, "phase", "command") && member_is(done->report, "plugin", ""));
}

TEST(settings_come_from_folders_and_files_in_order)
{
    save_text("try.d/10.ini", "[runtime]\nthreads = 2\n[plugin.fixture]\nby = 3\n");
    save_text("try.d/README", "These are settings.");
    save_text("late.yaml", "runtime: {threads: 5}");
    const outcome *done = tenon("config check -c try.d -c late.yaml");
    CHECK(done->status == 0 && strstr(done->out, "threads = 5 ") && strstr(done->out, "by = 3 "));
    CHECK_CONTAINS(tenon("config check -c late.yaml -c try.d")->out, "threads = 2 ");
}

TEST(bench_reports_times_profile_and_trace)
{
    save_text("model", chain);
    const json_t *report = tenon("bench model --runs 7 --json --profile --trace trace.json" MIXED)->report;
    CHECK(number_at(report, "runs") == 7 && number_at(report, "load_ms") > 0 &&
          number_at(report, "first_ms") > 0);
    CHECK(number_at(report, "min_ms") <= number_at(report, "median_ms"));
    CHECK(number_at(report, "median_ms") <= number_at(report, "p99_ms"));
    CHECK(number_at(report, "p99_ms") <= number_at(report, "max_ms"));
    CHECK(number_at(report, "memory/arena_bytes") >= 1600);
    CHECK(member_is(report, "placement/0/backend", "fixture") && number_at(report, "placement/0/nodes") == 2);
    CHECK(member_is(report, "profile/0/op", "neg+neg") && member_is(report, "profile/1/name", "third"));
    json_t *trace = json_load_file("trace.json", 0, NULL);
    CHECK(json_array_size(member(trace, "traceEvents")) == 28 &&
          member_is(trace, "traceEvents/1/name", "abs"));
    json_decref(trace);
    CHECK_CONTAINS(tenon("bench model --runs 1 --profile")->out, "1 run: median");
}

TEST(inspect_says_what_runs_where_and_why)
{
    save_text("model", chain);
    const json_t *report = tenon("inspect model --json" MIXED)->report;
    CHECK(number_at(report, "operators/neg") == 3 && member_is(report, "nodes/2/op", "abs"));
    CHECK(member_is(report, "nodes/2/backend", "cpu") &&
          member_is(report, "nodes/2/inputs/0/type", "float32"));
    CHECK_CONTAINS(tenon("inspect model" MIXED)->out, "fallback from fixture: it only negates");
    CHECK_CONTAINS(tenon("inspect model" MIXED)->out, "\n    2       2  cpu ");
    const char *dot = tenon("inspect model --dot" MIXED)->out;
    CHECK_CONTAINS(dot, "label=\"abs on cpu\\nthird\\nnode 2\"");
    CHECK_CONTAINS(dot, "n1 -> n2 [label=\" float32[4,50]\"]");
    CHECK(!json_object_get(tenon("inspect model --json")->report, "outline"));
}

TEST(inspect_shows_what_a_refused_file_declares)
{
    save_text("model", chain);
    const outcome *done = tenon("inspect model --backends fixture,cpu --fallback deny");
    CHECK(done->status == 1);
    CHECK_CONTAINS(done->err, "it only negates) (node 2 of the file, 'third'");
    CHECK_CONTAINS(done->out, "entry point 'main'\ninput 0 'words\\x1b': string[batch,2]\n\n    2  SUM\n");
    const json_t *report = tenon("inspect model --backends fixture,cpu --fallback deny --json")->report;
    CHECK(number_at(report, "outline/0/operators/SUM") == 2 && member(report, "error"));
}

TEST(names_from_a_model_stay_text)
{
    save_text("model",
              "fixture input caf\xc3\xa9\"\\N&lt; float32 1 2 neg \x1b[2J\xc2\x9b\n%s neg ../\xff\xfe");
    const json_t *report = tenon("inspect model --json")->report;
    CHECK(member_is(report, "inputs/0/name", "caf\xc3\xa9\"\\N&lt;"));
    CHECK(member_is(report, "nodes/0/name", "\x1b[2J\xc2\x9b\n%s") &&
          member_is(report, "nodes/1/name", "../\\xff\\xfe"));
    CHECK_CONTAINS(tenon("inspect model")->out, "\\x1b[2J\\xc2\\x9b\\x0a%s\n");
    CHECK_CONTAINS(tenon("inspect model --dot")->out, "label=\"caf\xc3\xa9\\\"\\\\N&amp;lt;\"");
    CHECK(!strpbrk(tenon("bench model --runs 1 --profile")->out, "\x1b\x9b\xff"));
}

/* An escape sequence, CSI, a byte that is not UTF-8, three marks that reorder text, and a way out. */
#define HOSTILE "../\x1b]0;\a\xc2\x9b\xff\xe2\x80\xae\xe2\x80\x8f\xd8\x9c\"%n\xc3\xa9"

static void check_is_plain(const char *text)
{
    static const char *const raw[] = {"\x1b", "\a", "\x9b", "\xff", "\xe2\x80", "\xd8\x9c"};
    for (size_t i = 0; i < COUNT(raw); i++)
        CHECK(!strstr(text, raw[i]));
}

TEST(no_command_lets_a_name_steer_the_terminal_or_choose_a_file)
{
    static const struct {
        const char *words;
        int status;
    } cases[] = {
        {"run model -i x.npy -o results", 0},
        {"run model", 2},
        {"run model -i x.npy --backends fixture,cpu --fallback deny", 1},
        {"bench model --runs 1 --profile --trace trace.json --backends fixture,cpu", 0},
        {"inspect model --backends fixture,cpu", 0},
        {"verify model --set fixture.wrong=" HOSTILE "1" MIXED, 1},
    };
    static const char npy[] = "\x93NUMPY\1\0\x30\0{'descr':'<f4','fortran_order':False,'shape':()}\0\0\0";
    write_temporary("x.npy", npy, sizeof npy);
    save_text("model", "fixture input " HOSTILE " float32 1 d" HOSTILE " neg " HOSTILE "1 abs " HOSTILE "2");
    for (size_t i = 0; i < 2 * COUNT(cases); i++) {
        char line[256];
        snprintf(line, sizeof line, "%s%s", cases[i / 2].words, i % 2 ? " --json" : "");
        const outcome *done = tenon(line);
        CHECK(done->status == cases[i / 2].status && (done->report != NULL) == i % 2);
        CHECK(strstr(done->out, "%n") || strstr(done->err, "%n"));
        check_is_plain(done->out);
        check_is_plain(done->err);
    }
    /* Only what is harmful is spelled out. */
    CHECK_CONTAINS(tenon("inspect model")->out, "\\xff\\xe2\\x80\\xae\\xe2\\x80\\x8f\\xd8\\x9c\"%n\xc3\xa9");
    check_is_plain(tenon("inspect model --dot")->out);

    char trace[4096];
    load_file("trace.json", trace, sizeof trace);
    check_is_plain(trace);
    json_t *parsed = json_loads(trace, 0, NULL);
    CHECK(parsed && strstr(trace, "%n"));
    json_decref(parsed);
    glob_t written;
    REQUIRE(glob("results/*", 0, NULL, &written) == 0);
    CHECK(written.gl_pathc == 2 && !strcmp(written.gl_pathv[0], "results/output_0.npy") &&
          !strcmp(written.gl_pathv[1], "results/output_1.npy"));
    globfree(&written);
}

TEST(long_names_are_cut_in_a_drawing)
{
    char model[1024];
    snprintf(model, sizeof model, "fixture input %0900d float32 1 2", 7);
    save_text("model", model);
    const char *dot = tenon("inspect model --dot")->out;
    CHECK(strstr(dot, "000...\"];") && !strstr(dot, "007"));
}

TEST(switches_and_paths_as_people_type_them)
{
    static const char *const spellings[][2] = {
        {"YES", "true"}, {"on", "true"}, {"\"True\"", "true"}, {"No", "false"}, {"'off'", "false"}};
    save_text("r\xc3\xa9glages/\xe6\xa8\xa1 1.model", chain);
    for (size_t i = 0; i < 2 * COUNT(spellings); i++) {
        char text[256], expected[32];
        snprintf(
            text, sizeof text,
            i % 2
                ? "\xef\xbb\xbfRUNTIME:\r\n  EXACT: %s # so\r\nmodels:\r\n  m: {PATH: \xe6\xa8\xa1 1.model}"
                : "\xef\xbb\xbf[runtime]\r\n\tEXACT = %s ; so\r\n[model.m]\r\n  PATH = \xe6\xa8\xa1 1.model",
            spellings[i / 2][0]);
        save_text(i % 2 ? "r\xc3\xa9glages/a.yaml" : "r\xc3\xa9glages/a.ini", text);
        snprintf(expected, sizeof expected, "exact = %s ", spellings[i / 2][1]);
        const outcome *done =
            tenon(i % 2 ? "config check r\xc3\xa9glages/a.yaml" : "config check r\xc3\xa9glages/a.ini");
        CHECK(done->status == 0 && !*done->err);
        CHECK_CONTAINS(done->out, expected);
    }
    CHECK(tenon("inspect m -c r\xc3\xa9glages/a.ini")->status == 0);
    CHECK(tenon("inspect m -c r\xc3\xa9glages/a.yaml")->status == 0);
}

static void check_verify_blames(const char *flags, const char *node)
{
    char line[256];
    snprintf(line, sizeof line, "verify model --json" MIXED " %s", flags);
    const outcome *done = tenon(line);
    CHECK(done->status == (node != NULL));
    if (node)
        CHECK(member_is(done->report, "difference/node/name", node) &&
              member_is(done->report, "difference/backend", "fixture"));
    else
        CHECK(json_is_true(member(done->report, "agrees")) && number_at(done->report, "compared") >= 3);
}

TEST(verify_names_the_node_that_a_backend_gets_wrong)
{
    save_text("model", chain);
    check_verify_blames("", NULL);
    check_verify_blames("--set fixture.wrong=second", "second");
    check_verify_blames("--set fixture.wrong=fourth --set fixture.by=1", "fourth");
    CHECK_CONTAINS(tenon("verify model --set fixture.wrong=first" MIXED)->out,
                   "node 0 'first' differs on fixture");
}

TEST(verify_allows_rounding_unless_exact)
{
    save_text("model", quantised_chain);
    check_verify_blames("--exact", NULL);
    check_verify_blames("--set fixture.wrong=second --set fixture.by=1", NULL);
    check_verify_blames("--set fixture.wrong=second --set fixture.by=1 --exact", "second");
    check_verify_blames("--set fixture.wrong=second --set fixture.by=3", "second");
    check_verify_blames("--set fixture.sloppy=first --set fixture.wrong=third --set fixture.by=1", NULL);
    check_verify_blames("--set fixture.sloppy=first --set fixture.wrong=third --set fixture.by=12", "third");
}

TEST(verify_finds_a_fault_that_only_fusion_shows)
{
    save_text("model", chain);
    const outcome *done = tenon("verify model --set fixture.wrong=first --set fixture.only_fused=yes" MIXED);
    CHECK(done->status == 1);
    CHECK_CONTAINS(done->out, "an output differs when they run together");
}

TEST(named_models_load_and_flags_win_over_their_keys)
{
    save_text("site/chain.model", quantised_chain);
    save_text("site/a.yaml", "models:\n  chain: {path: chain.model, backends: [fixture]}\n");
    CHECK(member_is(tenon("inspect chain -c site/a.yaml --json")->report, "placement/0/backend", "fixture"));
    CHECK(member_is(tenon("inspect chain -c site/a.yaml --json --backends cpu")->report,
                    "placement/0/backend", "cpu"));
    CHECK(tenon("verify chain -c site/a.yaml --set fixture.wrong=first")->status == 1);
}

TEST(plugins_lists_those_that_load_and_those_that_do_not)
{
    const outcome *done = tenon("plugins --set gone.library=./gone.so --set fixture.by=7");
    CHECK(done->status == 0 && !*done->err);
    CHECK_CONTAINS(done->out, "fixture 1.2\n");
    CHECK_CONTAINS(done->out, "device     abacus");
    CHECK_CONTAINS(done->out, "option     by = 7");
    CHECK_CONTAINS(done->out, "gone did not load: ");
    done = tenon("plugins --operators --backends fixture");
    CHECK_CONTAINS(done->out, "### Fixture\n\n2 operators:\nA\\|BS, NEG.\n\n1 operator missing:\nSUM.\n");
    CHECK_CONTAINS(done->out, "| `neg` | yes | x | y |");
    CHECK_CONTAINS(done->out, "| `abs` |  | x | y |");
}

TEST(config_check_prints_the_settings_in_force)
{
    save_text("a.ini", "[runtime]\nthreads = 2\n[plugin.fixture]\nwrong = \"a ; b\"\n");
    const outcome *done = tenon("config check a.ini");
    CHECK(done->status == 0);
    CHECK_CONTAINS(done->out, "threads = 2                              ; a.ini:2\n");
    CHECK_CONTAINS(done->out, "wrong = \"a ; b\"");
    save_text("again.ini", done->out);
    CHECK(tenon("config check again.ini")->status == 0);
    save_text("a.ini", "[model.m]\npath = gone.onnx\n");
    check_refusal("config check a.ini", 0, "warning: [model.m] cannot read");
    save_text("a.ini", "[runtime]\n\nexact = flase\n");
    check_refusal("config check a.ini", 2, "a.ini:3: runtime.exact must be true or false");
    save_text("a.ini", "[plugin.npu]\nlibrary = ./libgone.so\n");
    check_refusal("config check a.ini", 2, "No such file");
    CHECK(json_is_false(member(tenon("config check a.ini --json")->report, "valid")));
}

#ifdef HAVE_TFLITE
TEST(the_demo_classifies_its_pictures)
{
    static const char *const pictures[][2] = {{"ankle-boot", "ankle boot"},
                                              {"bag", "bag"},
                                              {"pullover", "pullover"},
                                              {"sneaker", "sneaker"},
                                              {"trouser", "trouser"}};
    char line[256];
    CHECK(tenon("--version")->status == 0 && symlink(SOURCE_DIR "/demo", "demo") == 0);
    save_text("a.ini", "[plugin.tflite]\n");
    for (size_t i = 0; i < COUNT(pictures); i++) {
        snprintf(line, sizeof line,
                 "run demo/fashion.tflite -c a.ini --json --labels demo/labels.txt -i demo/pictures/%s.png",
                 pictures[i][0]);
        CHECK(member_is(tenon(line)->report, "outputs/0/top/0/label", pictures[i][1]));
    }
    CHECK(tenon("verify demo/fashion.tflite -c a.ini -i demo/pictures/bag.png")->status == 0);
    CHECK(tenon("verify demo/fashion.tflite -c a.ini --exact")->status == 0);
}
#endif
