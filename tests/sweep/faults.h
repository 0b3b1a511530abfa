/* Counts the operations of one kind, and fails the chosen one. */
#ifndef TESTS_FAULTS_H
#define TESTS_FAULTS_H

#include <stdbool.h>
#include <stdio.h>

typedef enum fault_kind {
    FAULT_ALLOCATION,
    FAULT_SYSTEM_CALL, /* that Tenon's own code makes */
    FAULT_PLUGIN_CALL, /* in either direction */
    FAULT_DRIVER_CALL,
} fault_kind;

typedef struct fault {
    fault_kind kind;
    unsigned long nth;  /* from 1; 0 is none */
    bool lasting;       /* all later ones fail too */
    bool own_code_only; /* allocations by other libraries do not count */
} fault;

/* Lies in a file that this variable names, so that a helper process can go on with the count. */
#define FAULT_COUNT_VARIABLE "TENON_TEST_FAULT_COUNT"

typedef struct fault_count {
    fault plan;
    bool is_running;
    unsigned long operations, strikes;
    char victim[64];
} fault_count;

static inline bool fault_count_strikes(fault_count *count, fault_kind kind, const char *operation)
{
    const fault *plan = &count->plan;
    if (!count->is_running || kind != plan->kind || !plan->nth || ++count->operations < plan->nth ||
        (count->strikes && !plan->lasting))
        return false;
    if (!count->strikes++)
        snprintf(count->victim, sizeof count->victim, "%s", operation);
    return true;
}

/* Until this is called, the count is this process's alone. */
void faults_share_with_helpers(void);
/* Takes every library that is loaded now and lies outside the build tree for another's code. */
void faults_survey_libraries(void);
/* Starts counting from 0, paused. */
void fault_plan(fault planned);
/* Operations count only in between, so that the test's own do not. */
void faults_resume(void);
void faults_pause(void);

/* Counts an operation, and says whether it is to fail. */
bool fault_strikes(fault_kind kind, const char *operation);
bool fault_strikes_caller(fault_kind kind, const char *operation, const void *caller);
unsigned long fault_strike_count(void);
const char *fault_first_victim(void);

#endif
