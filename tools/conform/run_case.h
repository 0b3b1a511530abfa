/* Runs a case in a harness and on the reference kernels, and compares. */
#ifndef TOOLS_CONFORM_RUN_CASE_H
#define TOOLS_CONFORM_RUN_CASE_H

#include "tools/conform/harness.h"
#include "tools/conform/test_case.h"

enum {
    WITH_PASSES = 1,
    WITH_GUARDS = 2,        /* inputs and outputs are bound buffers with guards around them */
    WITH_THREADS = 4,       /* another session runs meanwhile */
    WITH_ANY_PLACEMENT = 8, /* it counts even if the plugin has no part in it */
    WITH_RESHAPE = 16,      /* it counts only if the plugin's `reshape` is called */
    WITH_NO_FALLBACK =
        32, /* the plugin is the only backend, so that its instance outlives a failed `reshape` */
};

typedef enum result {
    RESULT_UNUSED, /* the case is not valid, or the plugin left it to others */
    RESULT_PASSED,
    RESULT_FAILED, /* a call failed, and the harness's `error` says why */
    RESULT_WRONG,  /* a finding was made */
} result;

/* One session takes a case with free axes or bodies through several shapes and paths.
 * `context` is put after the case's description in findings. Needs reference_runtime(). */
result run_case(harness *h, test_case chosen, unsigned run_flags, const char *context);
/* The same, making a finding of a failure, which then counts as wrong. */
result run_case_or_report(harness *h, test_case chosen, unsigned run_flags);
/* Without any check. Returns NULL if the case does not load. */
tenon_session *case_session(tenon_runtime *runtime, test_case chosen);

/* The index-th generated network, of the first few types in turn. */
test_case network_case(uint32_t index);
/* The index-th choice of free axes for an operator, or for a network. */
uint32_t free_axes_of(tenon_op op, uint32_t index);

#endif
