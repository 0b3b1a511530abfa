/* tenon tune. The backends do the tuning, when `runtime.tune` is set. */
#include "tools/cli/describe.h"
#include "tools/commands/latency.h"

#include <math.h>

enum { TOTAL_MS = 1000, MIN_RUNS = 3, MAX_RUNS = 1000 };

static const char processor[] = "cpu";

static int need_cache(job *probe)
{
    TRY_EXIT(job_open_runtime(probe));
    const tenon_setting_info *cache = job_setting(probe, "runtime", "cache");
    if (cache && *cache->value)
        return EXIT_DONE;
    print_error("there is no cache to keep the results in: set `cache = FOLDER` under [runtime] in the "
                "application's settings, or give --set runtime.cache=FOLDER");
    return EXIT_USAGE;
}

/* The first run is not counted, and may still compile. */
static int time_model(job *work, json_t *times)
{
    double run_ms;
    TRY_EXIT(job_prepare(work, true));
    TRY_EXIT(job_run(work, NULL));
    TRY_EXIT(job_run(work, &run_ms));
    return time_runs(work, (uint32_t)fmin(fmax(TOTAL_MS / run_ms, MIN_RUNS), MAX_RUNS), times);
}

static bool uses_a_device(const tenon_session *session)
{
    for (uint32_t i = 0; tenon_session_node(session, i); i++) {
        const char *backend = backend_of_node(session, i);
        if (backend && *backend && strcmp(backend, processor) != 0)
            return true;
    }
    return false;
}

/* A model that only the device can run is no failure. */
static void compare_with_processor(const job *work, json_t *report)
{
    arguments given = *work->given;
    given.backends = processor;
    job rival = {.given = &given};
    json_t *times = json_object();
    if (job_finish(&rival, time_model(&rival, times)) == EXIT_DONE) {
        double tuned_ms = real_at(json_object_get(report, "tuned"), "median_ms");
        add(report, "cpu_is_faster", json_boolean(real_at(times, "median_ms") < tuned_ms));
        add(report, "cpu", json_incref(times));
    }
    json_decref(times);
}

static int act(job *work, json_t *report)
{
    job probe = {.given = work->given};
    TRY_EXIT(job_finish(&probe, need_cache(&probe)));
    work->extra_override = "runtime.tune=true";
    json_t *times = json_object();
    add(report, "tuned", times);
    int status = time_model(work, times);
    if (status != EXIT_DONE) {
        json_object_clear(report);
        return status;
    }
    add(report, "cache", text_value(job_setting(work, "runtime", "cache")->value));
    add_placement(report, work->session);
    json_t *notes = add_list(report, "notes");
    const tenon_note_info *note;
    for (uint32_t i = 0; (note = tenon_session_note(work->session, i)); i++)
        if (note->phase == TENON_PHASE_COMPILE && *note->source)
            ADD_ITEM(notes, "{so so}", "source", text_value(note->source), "text", text_value(note->text));
    add(report, "uses_device", json_boolean(uses_a_device(work->session)));
    if (uses_a_device(work->session) && tenon_runtime_find_plugin(work->runtime, processor))
        compare_with_processor(work, report);
    return EXIT_DONE;
}

static void print(const json_t *report)
{
    const json_t *note, *rival = json_object_get(report, "cpu");
    FOR_EACH (note, report, "notes")
        print_line("%s: %s", text_at(note, "source"), text_at(note, "text"));
    print_placement(report);
    double tuned_ms = real_at(json_object_get(report, "tuned"), "median_ms");
    if (!json_is_true(json_object_get(report, "uses_device"))) {
        print_line("Every node runs on the CPU, in %.3f ms. To tune for a device, name it in --backends.",
                   tuned_ms);
        return;
    }
    print_line("A run now takes %.3f ms. Later loads find what was tuned in %s.", tuned_ms,
               text_at(report, "cache"));
    if (rival)
        print_line("The CPU alone takes %.3f ms, so it is %s for this model.", real_at(rival, "median_ms"),
                   json_is_true(json_object_get(report, "cpu_is_faster")) ? "faster" : "slower");
}

const command tune_command = {"tune",
                              "MODEL",
                              "Find the device's fastest kernels, and keep them in the cache",
                              TAKES_INPUTS | TAKES_SHAPES | TAKES_SEED,
                              act,
                              print};
