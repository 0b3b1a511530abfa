/* The checks. Each runs in a child process, and leaves its findings in the shared state. */
#ifndef TOOLS_CONFORM_CHECKS_H
#define TOOLS_CONFORM_CHECKS_H

#include "tools/conform/run_case.h"

/* contract.c. These two learn the plugin's name and what it offers. */
void check_descriptor(void);
void check_open(void);

/* results.c. Most checks run a set of models and compare the results with the reference kernels'. */
enum { OPERATORS = 1, FOLDED = 2, NETWORKS = 4, FEW_NETWORKS = 8, SAMPLES = 16 };
enum { BODIES = 32 }; /* the networks have a branch and a loop */
typedef struct case_set {
    unsigned models;
    unsigned run_flags;    /* WITH_ flags */
    const char *if_unused; /* why the check is skipped if the plugin had a part in none of them */
    harness_options options;
    bool heeds_exact; /* --exact applies */
} case_set;
void check_cases(const case_set *set);

/* offers.c */
void check_probe(void);
void check_importer(void);
void check_allocators(void);
void check_hooks(void);
/* Parts of those, for the checks below. A failure is left in the harness. */
void read_samples(harness *h);
void use_allocators(harness *h);

/* lifetimes.c */
void check_failures(void);
void check_leaks(void);
void check_reopen(void);

#define CUT_SHORT "; the rest skipped for lack of time (--cases 4 runs all)"

/* An empty list chooses all. */
static inline bool is_chosen(const word_list *chosen, const char *name)
{
    for (uint32_t i = 0; i < chosen->count; i++)
        if (strcmp(chosen->words[i], name) == 0)
            return true;
    return !chosen->count;
}

static inline bool should_stop(void)
{
    return *shared->check.skipped || shared->check.finding_count == MAX_FINDINGS;
}

#endif
