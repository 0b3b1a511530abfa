/* A runtime with the plugin under test in it, and only those others that the test needs. */
#ifndef TOOLS_CONFORM_TRIAL_H
#define TOOLS_CONFORM_TRIAL_H

#include "tools/cli/job.h"
#include "tools/conform/child.h"
#include "tools/conform/monitor.h"

/* The same for all checks. */
typedef struct trial_terms {
    const arguments *given;
    char *library;
    char *directory;   /* of the shipped plugins */
    json_t *importers; /* the names of those that read samples */
} trial_terms;

extern trial_terms terms;

typedef struct trial_options {
    bool exact;
    bool guarded;     /* the plugin's `allocator` gives blocks with guard bytes */
    bool idle;        /* the only backend takes every node and computes nothing */
    bool newer;       /* the host poses as a later version */
    bool isolates;    /* the reference kernels run in a process of their own */
    uint32_t fail_at; /* among the plugin's host calls */
    bool persistent;
    proxy_faults *around; /* for calls into the generator and the idle backend */
} trial_options;

/* It must not move while it is open. */
typedef struct trial {
    trial_options options;
    void *library;
    watch watch;
    proxy around;
    tenon_runtime *runtime;
    const tenon_plugin_info *info;
    tenon_failure error; /* the first since trial_clear(), unless its status is TENON_OK */
    tenon_failure leak;
} trial;

/* Makes a finding and returns NULL if the library is no plugin. */
tenon_plugin_entry_fn *open_library(void **library);
void close_library(void *library);

/* Returns whether the plugin opened; if not, `error` says why. Close the trial in either case. */
bool trial_open(trial *t, trial_options options);
/* Makes a finding of a leak, and of a failure in teardown that was not injected. */
void trial_close(trial *t);
void trial_clear(trial *t);
/* Makes a finding of `error`, unless that is the lack of a device, which skips the check. */
void trial_blame(const trial *t, const char *what_failed);
/* trial_open(), with a failure blamed and the trial closed again. */
bool trial_must_open(trial *t, trial_options options);

/* With the cpu plugin's reference kernels, and open for the rest of the process. Without that plugin it skips
 * the check and returns NULL. */
tenon_runtime *reference_runtime(void);

#endif
