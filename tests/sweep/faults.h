/* Counts the operations of one kind, and fails the chosen one. */
#ifndef TESTS_FAULTS_H
#define TESTS_FAULTS_H

#include <stdbool.h>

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
