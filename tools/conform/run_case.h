/* Runs a specimen in a trial and on the reference kernels, and compares. */
#ifndef TOOLS_CONFORM_EXERCISE_H
#define TOOLS_CONFORM_EXERCISE_H

#include "tools/conform/harness.h"
#include "tools/conform/test_case.h"

enum {
    WITH_PASSES = 1,
    WITH_GUARDS = 2,        /* inputs and outputs are bound buffers with guards around them */
    WITH_THREADS = 4,       /* another session runs meanwhile */
    WITH_ANY_PLACEMENT = 8, /* it counts even if the plugin has no part in it */
};

typedef enum result {
    RESULT_UNUSED, /* the specimen is not valid, or the plugin left it to others */
    RESULT_PASSED,
    RESULT_FAILED, /* a step failed, and the trial's `error` says why */
    RESULT_WRONG,  /* a finding was made */
} result;

/* `context` is put after the specimen's description in findings. Needs reference_runtime(). */
result exercise(trial *t, specimen chosen, unsigned manner, const char *context);
/* The same, making a finding of a failure, which then counts as wrong. */
result exercise_and_blame(trial *t, specimen chosen, unsigned manner);
/* Without any check. Returns NULL if the specimen does not load. */
tenon_session *specimen_session(tenon_runtime *runtime, specimen chosen);

/* The index-th generated network, of the first few types in turn. */
specimen network_specimen(uint32_t index);

#endif
