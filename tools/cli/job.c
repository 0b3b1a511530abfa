#include "tools/cli/job.h"

#include "plugins/common/clock.h"
#include "tools/cli/inputs.h"

#include <stdlib.h>

static void on_failure(void *self, const tenon_failure *failure, const tenon_scene *scene)
{
    (void)scene;
    const job *work = self;
    if (!work->hide_load_failures || work->runtime || failure->phase != TENON_PHASE_LOAD)
        print_failure_message(failure, work->subject);
}

/* Only one model loads at a time. The bar ends with the first session, and after a run that compiled. */
static progress loading = {.title = "loading"};

static void on_progress(void *self, const char *what, uint64_t done, uint64_t total)
{
    (void)self;
    progress_show(&loading, total ? (double)done / (double)total : -1, what);
}

static void add_override(word_list *overrides, const char *section, const char *key, const char *value)
{
    if (value)
        ADD_WORD(overrides, "%s.%s=%s", section, key, value);
}

/* The flags also win over the keys of `model_section`, unless that is NULL. */
static int create_runtime(job *work, const char *model_section)
{
    const arguments *given = work->given;
    word_list overrides = {0};
    for (uint32_t i = 0; i < given->sets.count; i++)
        ADD_WORD(&overrides, "%s", given->sets.words[i]);
    add_override(&overrides, "runtime", "backends", given->backends);
    add_override(&overrides, "runtime", "fallback", given->fallback);
    add_override(&overrides, "runtime", "threads", given->threads);
    add_override(&overrides, "runtime", "exact", given->exact ? "true" : NULL);
    if (model_section) {
        add_override(&overrides, model_section, "backends", given->backends);
        add_override(&overrides, model_section, "fallback", given->fallback);
    }
    if (work->extra_override)
        ADD_WORD(&overrides, "%s", work->extra_override);

    tenon_hook hook = {.size = sizeof hook, .self = work, .hear = on_failure};
    tenon_runtime_options options = {.size = sizeof options,
                                     .overrides = overrides.words,
                                     .override_count = overrides.count,
                                     .hooks = work->hook ? work->hook : &hook,
                                     .hook_count = 1};
    take_configs(given, &options);
    tenon_failure why;
    work->started_ns = monotonic_ns();
    tenon_status status = tenon_runtime_create(&options, &work->runtime, &why);
    free_words(&overrides);
    if (status == TENON_OK)
        return EXIT_DONE;
    print_failure_message(&why, NULL); /* in case it failed before it had the hook */
    return status == TENON_ERROR_MEMORY ? EXIT_FAILED : EXIT_USAGE;
}

int job_open_runtime(job *work)
{
    return create_runtime(work, NULL);
}

long long process_status(const char *field)
{
    FILE *file = fopen("/proc/self/status", "re");
    long long number = 0;
    char line[256];
    while (file && fgets(line, sizeof line, file))
        if (strncmp(line, field, strlen(field)) == 0)
            number = strtoll(line + strlen(field), NULL, 10);
    if (file)
        fclose(file);
    return number;
}

/* The hook has printed the cause. */
static int exit_status_of(tenon_status status)
{
    return status == TENON_OK ? EXIT_DONE : status == TENON_ERROR_CONFIG ? EXIT_USAGE : EXIT_FAILED;
}

int job_load_entry(job *work, tenon_model_options options, const char *entry)
{
    word_list overrides = {0};
    for (uint32_t i = 0; i < options.override_count; i++)
        ADD_WORD(&overrides, "%s", options.overrides[i]);
    if (entry && *entry)
        ADD_WORD(&overrides, "entry=%s", entry);
    for (uint32_t i = 0; work->opens_all && tenon_runtime_plugin(work->runtime, i); i++)
        continue;
    options.progress = on_progress;
    options.overrides = overrides.words;
    options.override_count = overrides.count;
    work->subject = work->model_path ? work->model_path : options.path;
    tenon_status status = tenon_model_load(work->runtime, &options, &work->model, NULL);
    work->subject = NULL;
    if (status == TENON_OK)
        work->entry = tenon_model_graph(work->model);
    free_words(&overrides);
    return exit_status_of(status);
}

int job_load_model(job *work)
{
    const arguments *given = work->given;
    TRY_EXIT(job_open_runtime(work));
    short_text section;
    snprintf(section.text, sizeof section.text, "model.%s", given->operand);
    tenon_model_options options = {.size = sizeof options,
                                   .flags = work->model_flags,
                                   .declared = work->declared,
                                   .declared_self = work->listener};
    if (job_setting(work, section.text, NULL))
        options.name = given->operand;
    else
        options.path = given->operand;
    /* An override creates its section, so the model's are applied only now that the section is known to
     * exist. */
    if (options.name && (given->backends || given->fallback)) {
        tenon_runtime_release(work->runtime, NULL);
        work->runtime = NULL;
        TRY_EXIT(create_runtime(work, section.text));
    }
    const tenon_setting_info *path = job_setting(work, section.text, "path");
    work->model_path = path ? path->value : given->operand;
    return job_load_entry(work, options, given->entry);
}

int job_create_session(job *work, const tenon_shape *shapes)
{
    const char *subject = work->subject;
    work->subject = subject ? subject : work->model_path;
    tenon_status status = tenon_session_create(work->model, shapes, &work->session, NULL);
    work->subject = subject;
    progress_end(&loading);
    if (status == TENON_OK)
        tenon_session_set_seed(work->session, work->given->seed);
    work->load_ms = (double)(monotonic_ns() - work->started_ns) / 1e6;
    return exit_status_of(status);
}

int job_start_session(job *work)
{
    if (!work->session && !inputs_unresolved(work))
        return job_create_session(work, work->shapes);
    if (!work->session)
        TRY_EXIT(job_create_session(work, NULL));
    inputs_take_first_shapes(work);
    if (inputs_unresolved(work))
        return EXIT_DONE;
    TRY_EXIT(inputs_apply_shapes(work));
    tenon_status status = tenon_session_reshape(work->session, NULL);
    work->load_ms = (double)(monotonic_ns() - work->started_ns) / 1e6;
    return exit_status_of(status);
}

int job_take_inputs(job *work, bool may_seed)
{
    inputs_close(work);
    if (work->session) {
        tenon_session_reset(work->session);
        tenon_session_set_seed(work->session, work->given->seed);
    }
    TRY_EXIT(inputs_open(work, may_seed));
    TRY_EXIT(job_start_session(work));
    const tenon_port *unresolved = inputs_unresolved(work);
    if (unresolved) {
        print_error("input '%s' is %s: give a file with -i, or its dimensions with --shape NAME=1x2x3",
                    unresolved->name,
                    format_tensor(unresolved->tensor->type, &unresolved->tensor->shape).text);
        return EXIT_USAGE;
    }
    return inputs_fill(work);
}

int job_prepare(job *work, bool may_seed)
{
    TRY_EXIT(job_load_model(work));
    return job_take_inputs(work, may_seed);
}

void job_show_progress(job *work, double share, const char *doing)
{
    progress_show(&work->bar, work->steps ? (work->step + share) / work->steps : share, doing);
}

int job_run(const job *work, double *milliseconds)
{
    uint64_t start = monotonic_ns();
    tenon_status status = tenon_session_run(work->session, NULL);
    if (milliseconds)
        *milliseconds = (double)(monotonic_ns() - start) / 1e6;
    progress_end(&loading);
    return exit_status_of(status);
}

int job_finish(job *work, int status)
{
    progress_end(&loading);
    progress_end(&work->bar);
    inputs_close(work);
    bool failed = tenon_session_release(work->session, NULL) != TENON_OK;
    failed |= tenon_model_release(work->model, NULL) != TENON_OK;
    failed |= tenon_runtime_release(work->runtime, NULL) != TENON_OK;
    return failed && status == EXIT_DONE ? EXIT_FAILED : status;
}
