/* tenon conform. Each check runs in a child process (child.c). It opens the plugin in a runtime (harness.c),
 * behind a proxy that reports breaches of the contract (monitor.c), and runs generated or sample models on it
 * (run_case.c). */
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tools/cli/job.h"
#include "tools/cli/progress.h"
#include "tools/conform/checks.h"

enum { FIRST_CHECKS = 2, DEFAULT_CASES = 4 };

#define TOOK_NOTHING                                                                                         \
    "it took no node of a generated model or a sample; give one that it runs with --sample FILE"
#define TOOK_NO_GENERATED "it took no generated node"
#define CASES(which, ...)                                                                                    \
    NULL, &(const case_set)                                                                                  \
    {                                                                                                        \
        .models = which, __VA_ARGS__                                                                         \
    }

static const struct check {
    const char *name;
    unsigned concerns; /* plugins that offer one of these; 0: all */
    bool needs_device;
    uint32_t seconds;  /* after which it leaves cases out, unless --cases is given; 0: it has none to spare */
    void (*run)(void); /* or NULL, for check_cases() on `cases` */
    const case_set *cases;
} checks[] = {
    {"descriptor", 0, false, 0, check_descriptor, NULL},
    {"open", 0, false, 0, check_open, NULL},
    {"guards", OFFERS_backend, true, 30,
     CASES(OPERATORS | NETWORKS | SAMPLES, WITH_GUARDS, TOOK_NOTHING, {.guarded = true},
           .heeds_exact = true)},
    {"operators", OFFERS_backend, true, 50, CASES(OPERATORS, 0, TOOK_NO_GENERATED)},
    {"exact", OFFERS_backend, true, 25,
     CASES(OPERATORS | NETWORKS, 0, TOOK_NO_GENERATED " with `exact` set", {.exact = true})},
    {"networks", OFFERS_backend, true, 15, CASES(NETWORKS, 0, TOOK_NO_GENERATED)},
    {"reshape", OFFERS_backend, true, 30,
     CASES(OPERATORS | NETWORKS, WITH_RESHAPE, "it took no generated model with free dimensions whole",
           {.guarded = true})},
    {"control", OFFERS_backend, true, 10, CASES(NETWORKS | BODIES, 0, TOOK_NO_GENERATED)},
    {"threads", OFFERS_backend, true, 10, CASES(FEW_NETWORKS | SAMPLES, WITH_THREADS, TOOK_NOTHING)},
    {"isolated", OFFERS_backend, true, 15,
     CASES(OPERATORS | FEW_NETWORKS | SAMPLES, 0, TOOK_NOTHING, {.isolated = true}, .heeds_exact = true)},
    {"passes", OFFERS_pass, false, 30,
     CASES(OPERATORS | NETWORKS, WITH_PASSES,
           "it changed no generated model; give one that it rewrites with --sample FILE")},
    {"samples", OFFERS_backend | OFFERS_pass, true, 0,
     CASES(SAMPLES, WITH_PASSES, "it had no part in any sample", .heeds_exact = true)},
    {"evaluator", OFFERS_evaluator, false, 15, CASES(FOLDED, 0, "it computed no generated node")},
    {"probe", OFFERS_importer, false, 0, check_probe, NULL},
    {"importer", OFFERS_importer, false, 0, check_importer, NULL},
    {"allocators", OFFERS_allocator, true, 0, check_allocators, NULL},
    {"hooks", OFFERS_hook, false, 0, check_hooks, NULL},
    {"isolator", OFFERS_isolator, false, 15,
     CASES(FEW_NETWORKS | SAMPLES, WITH_GUARDS | WITH_ANY_PLACEMENT, "nothing ran", {.isolates = true})},
    {"failures", 0, false, 30, check_failures, NULL},
    {"leaks", 0, false, 0, check_leaks, NULL},
    {"reopen", 0, false, 0, check_reopen, NULL},
};

static void run_in_child(const void *argument)
{
    const struct check *check = argument;
    if (check->run)
        check->run();
    else
        check_cases(check->cases);
}

/* The installed defaults say where the shipped plugins are, and which of them read models. */
static int find_shipped_plugins(void)
{
    const char *none[] = {"", NULL};
    arguments plain = {.configs = {none, 1}};
    job work = {.given = &plain, .hide_load_failures = true};
    int status = job_open_runtime(&work);
    const tenon_plugin_info *each;
    settings.directory = must_format(
        "%s", status == EXIT_DONE ? job_setting(&work, "runtime", "plugin_directory")->value : "");
    for (uint32_t i = 0; status == EXIT_DONE && (each = tenon_runtime_plugin(work.runtime, i)); i++)
        if (each->importer)
            ADD_WORD(&settings.importers, "%s", each->name);
    return job_finish(&work, status);
}

/* In a child, since the settings may load the plugin under test. */
static void read_extra_directory(const void *unused)
{
    (void)unused;
    arguments plain = {.configs = settings.given->configs};
    for (uint32_t i = 0; i < settings.given->sets.count; i++)
        if (strncmp(settings.given->sets.words[i], "runtime.", strlen("runtime.")) == 0)
            ADD_WORD(&plain.sets, "%s", settings.given->sets.words[i]);
    job work = {.given = &plain, .hide_load_failures = true};
    if (job_open_runtime(&work) == EXIT_DONE)
        WRITE(shared->plugin.extra_directory, "%s",
              job_setting(&work, "runtime", "extra_plugin_directory")->value);
}

/* Takes over the path. */
static bool take_if_file(char *path)
{
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISDIR(status.st_mode))
        settings.library = path;
    else
        free(path);
    return settings.library;
}

static bool find_in(const char *directory, const char *name)
{
    return *directory && !strchr(name, '/') &&
           (take_if_file(must_format("%s/%s", directory, name)) ||
            take_if_file(must_format("%s/%s.so", directory, name)));
}

static bool find_library(const char *given)
{
    if (take_if_file(must_format("%s%s", strchr(given, '/') ? "" : "./", given)) ||
        find_in(settings.directory, given))
        return true;
    bool hung;
    char *extra = shared->plugin.extra_directory;
    child_run(&(child_task){.check = read_extra_directory, .timeout_seconds = settings.given->timeout},
              &hung);
    extra[sizeof shared->plugin.extra_directory - 1] = '\0';
    return find_in(extra, given) || REFUSE("'%s' is neither a file nor a plugin in %s%s%s", given,
                                           settings.directory, *extra ? " or " : "", extra);
}

static bool check_arguments(const arguments *given)
{
    if (given->backends || given->fallback)
        return REFUSE("conform chooses the backends and the fallback policy itself");
    for (uint32_t i = 0; i < given->samples.count; i++)
        if (access(given->samples.words[i], R_OK) != 0)
            return REFUSE_READ(given->samples.words[i]);
    for (uint32_t i = 0; i < given->ops.count; i++) {
        int op = TENON_OP_CUSTOM + 1;
        while (op < TENON_OP_COUNT && strcmp(tenon_op_name((tenon_op)op), given->ops.words[i]) != 0)
            op++;
        if (op == TENON_OP_COUNT)
            return REFUSE("no case is generated for '%s'; `tenon plugins --operators` lists the operators",
                          given->ops.words[i]);
    }
    for (uint32_t i = 0; i < given->checks.count; i++) {
        char names[256] = "";
        bool exists = false;
        for (const struct check *each = checks; each < checks + COUNT_OF(checks); each++) {
            exists |= strcmp(each->name, given->checks.words[i]) == 0;
            APPEND(names, " %s", each->name);
        }
        if (!exists)
            return REFUSE("there is no check '%s'; there are:%s", given->checks.words[i], names);
    }
    return true;
}

/* A child that corrupted its memory may have left a text unterminated. */
#define SHARED_TEXT(array) ((array)[sizeof(array) - 1] = '\0', text_value(array))

static json_t *describe_cases(void)
{
    json_t *operators = json_object();
    for (int op = TENON_OP_CUSTOM + 1; op < TENON_OP_COUNT; op++) {
        json_t *types = json_object();
        for (int type = 0; type < TENON_TYPE_COUNT; type++)
            if (shared->check.passed[op][type])
                add(types, tenon_type_name((tenon_type)type), json_integer(shared->check.passed[op][type]));
        if (json_object_size(types))
            add(operators, tenon_op_name((tenon_op)op), json_incref(types));
        json_decref(types);
    }
    return operators;
}

static json_t *describe_outcome(const char *name)
{
    bool failed = shared->check.finding_count, skipped = !failed && *shared->check.skipped;
    json_t *described =
        json_pack("{ss ss so so}", "name", name, "result",
                  failed    ? "failed"
                  : skipped ? "skipped"
                            : "passed",
                  "detail", skipped ? SHARED_TEXT(shared->check.skipped) : SHARED_TEXT(shared->check.summary),
                  "cases", describe_cases());
    json_t *findings = add_list(described, "findings");
    for (uint32_t i = 0; i < shared->check.finding_count && i < MAX_FINDINGS; i++)
        ADD_ITEM(findings, "{so so}", "message", SHARED_TEXT(shared->check.findings[i].message), "case",
                 SHARED_TEXT(shared->check.findings[i].activity));
    return described;
}

static void describe_plugin(json_t *report)
{
    static const char *const kinds[] = {"allocator", "hook",    "importer", "pass",
                                        "evaluator", "backend", "isolator"};
    add(report, "name", SHARED_TEXT(shared->plugin.name));
    add(report, "version", SHARED_TEXT(shared->plugin.version));
    json_t *offers = add_list(report, "offers"), *devices = add_list(report, "devices");
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (shared->plugin.offers & 1U << i)
            json_array_append_new(offers, json_string(kinds[i]));
    shared->plugin.devices[sizeof shared->plugin.devices - 1] = '\0';
    for (char *rest = shared->plugin.devices, *line; (line = strtok_r(rest, "\n", &rest));)
        add_text(devices, line);
}

static const char *reason_to_skip(const struct check *next, bool hung)
{
    if (hung)
        return "it hung in an earlier check";
    if (next > checks && !*shared->plugin.name)
        return "its descriptor is not usable";
    if (next >= checks + FIRST_CHECKS && !shared->plugin.opens)
        return "it does not open";
    return next->needs_device && *shared->plugin.no_device ? shared->plugin.no_device : NULL;
}

static bool applies(const struct check *check)
{
    return (check < checks + FIRST_CHECKS || is_chosen(&settings.given->checks, check->name)) &&
           (!check->concerns || check->concerns & shared->plugin.offers);
}

static struct {
    progress bar;
    const struct check *running;
} shown = {.bar = {.title = "conform", .is_logged = true}};

/* A check weighs as much as the time that it may take. */
static void show_progress(double share)
{
    enum { LEAST_WEIGHT = 3 };
    double done = 0, all = 0;
    for (const struct check *each = checks + FIRST_CHECKS; each < checks + COUNT_OF(checks); each++) {
        double weight = applies(each) ? LEAST_WEIGHT + each->seconds : 0;
        all += weight;
        done += each < shown.running ? weight : each == shown.running ? share * weight : 0;
    }
    progress_show(&shown.bar, done / fmax(all, 1), shown.running->name);
}

static int run_checks(const arguments *given, json_t *list)
{
    bool hung = false;
    int status = EXIT_DONE;
    for (const struct check *each = checks; each < checks + COUNT_OF(checks); each++) {
        if (!applies(each))
            continue;
        shown.running = each;
        child_task task = {run_in_child, each, given->timeout, given->cases ? 0 : each->seconds,
                           show_progress};
        const char *reason = reason_to_skip(each, hung);
        if (reason) {
            memset(&shared->check, 0, sizeof shared->check);
            SKIP("%s", reason);
        } else if (!child_run(&task, &hung)) {
            print_error("cannot start a process: %s", strerror(errno));
            return EXIT_FAILED;
        }
        if (*shared->plugin.wrong_settings) {
            print_error("%.1023s", shared->plugin.wrong_settings);
            return EXIT_USAGE;
        }
        json_array_append_new(list, describe_outcome(each->name));
        status = shared->check.finding_count ? EXIT_FAILED : status;
    }
    return status;
}

static int examine(json_t *report)
{
    TRY_EXIT(find_shipped_plugins());
    if (!child_setup()) {
        print_error("cannot map memory: %s", strerror(errno));
        return EXIT_FAILED;
    }
    if (!find_library(settings.given->operand) || !check_arguments(settings.given))
        return EXIT_USAGE;
    add(report, "library", text_value(settings.library));
    int status = run_checks(settings.given, add_list(report, "checks"));
    progress_end(&shown.bar);
    describe_plugin(report);
    add(report, "conforms", json_boolean(status == EXIT_DONE));
    if (status == EXIT_USAGE)
        json_object_clear(report);
    return status;
}

static int act(job *own, json_t *report)
{
    settings.given = own->given;
    settings.cases = own->given->cases ? own->given->cases : DEFAULT_CASES;
    int status = examine(report);
    free(settings.library);
    free(settings.directory);
    free_words(&settings.importers);
    return status;
}

static void print(const json_t *report)
{
    const json_t *each, *found;
    long long failed = 0, skipped = 0, all = 0;
    if (*text_at(report, "name"))
        print_line("%s %s (%s)", text_at(report, "name"), text_at(report, "version"),
                   text_at(report, "library"));
    FOR_EACH (each, report, "devices")
        print_line("  on %s", json_string_value(each));
    FOR_EACH (each, report, "checks") {
        const char *outcome = text_at(each, "result");
        bool has_failed = strcmp(outcome, "failed") == 0;
        print_line("%-8s %-11s %s", has_failed ? "FAILED" : outcome, text_at(each, "name"),
                   has_failed ? "" : text_at(each, "detail"));
        FOR_EACH (found, each, "findings") {
            print_line("  - %s", text_at(found, "message"));
            if (*text_at(found, "case"))
                print_line("    case: %s", text_at(found, "case"));
        }
        failed += has_failed;
        skipped += strcmp(outcome, "skipped") == 0;
        all++;
    }
    print_line("%lld passed, %lld failed, %lld skipped", all - failed - skipped, failed, skipped);
}

const command conform_command = {.name = "conform",
                                 .operand = "LIBRARY",
                                 .summary = "Test a plugin against the ABI's contract",
                                 .takes = TAKES_SEED | TAKES_CONFORM,
                                 .act = act,
                                 .print = print};
