/* From the command line to a session. Functions that return an int give an exit status, and have printed the
 * cause unless it is EXIT_DONE. */
#ifndef TOOLS_JOB_H
#define TOOLS_JOB_H

#include "tools/cli/command.h"
#include "tools/cli/progress.h"

#define TRY_EXIT(expression)                                                                                 \
    do {                                                                                                     \
        int exit_status = (expression);                                                                      \
        if (exit_status != EXIT_DONE)                                                                        \
            return exit_status;                                                                              \
    } while (0)

/* Set the members above `runtime`, and call job_finish() whatever happens. */
typedef struct job {
    const arguments *given;
    uint32_t model_flags;
    const char *extra_override;
    const tenon_hook *hook;         /* in place of the one that prints each record */
    bool opens_all;                 /* plugins, so that each backend has its say on each node */
    bool hide_load_failures;        /* of plugins, since the report has them */
    bool takes_ranges;              /* in --shape */
    tenon_declaration_fn *declared; /* these two are for tenon_model_options */
    void *listener;
    const word_list *input_words; /* in place of those of -i */
    bool has_reported;            /* for each of several files, so the report stays empty */
    progress bar;
    uint32_t step, steps; /* of the bar, if the work has several */

    tenon_runtime *runtime;
    tenon_model *model;
    const char *model_path;
    const char *subject;      /* the file that a failure would now concern, or NULL */
    const tenon_graph *entry; /* the chosen entry point, as the model declares it */
    tenon_session *session;
    struct input *inputs; /* one for each of the entry point's */
    tenon_shape *shapes;
    struct dimension *dimensions; /* those that --shape names */
    uint32_t dimension_count;
    uint64_t started_ns;
    double load_ms;
} job;

int job_open_runtime(job *work);
/* Opens the runtime too. */
int job_load_model(job *work);
/* `entry` may be NULL, for the default one. */
int job_load_entry(job *work, tenon_model_options options, const char *entry);
int job_create_session(job *work, const tenon_shape *shapes);
/* Creates the session, or reshapes it, for the shapes that inputs_open() found. It takes the rest from the
 * model if it can. */
int job_start_session(job *work);
/* For a loaded model: starts the session, with the inputs filled from their files, or else from the seed if
 * that is allowed. It may be called again for other files. */
int job_take_inputs(job *work, bool may_seed);
/* Loads the model first. */
int job_prepare(job *work, bool may_seed);
/* `milliseconds` may be NULL. */
int job_run(const job *work, double *milliseconds);
/* `share` is of the present step. */
void job_show_progress(job *work, double share, const char *doing);
/* Returns `status`, or EXIT_FAILED if that was EXIT_DONE and the teardown fails. */
int job_finish(job *work, int status);

/* The setting in force, or NULL. With a NULL key, the section's first. */
static inline const tenon_setting_info *job_setting(const job *work, const char *section, const char *key)
{
    return tenon_runtime_find_setting(work->runtime, section, key);
}

/* The number after a field of /proc/self/status, such as "Threads:", or 0. Sizes are in KiB. */
long long process_status(const char *field);

#endif
