/* The checks. Each runs in a child process, and leaves its findings in the shared state. */
#ifndef TOOLS_CONFORM_CHECKS_H
#define TOOLS_CONFORM_CHECKS_H

#include "tools/conform/run_case.h"

/* contract.c. These two learn the plugin's name and what it offers. */
void check_descriptor(void);
void check_open(void);

/* results.c */
void check_guards(void);
void check_operators(void);
void check_exact(void);
void check_networks(void);
void check_samples(void);
void check_threads(void);
void check_passes(void);
void check_evaluator(void);
void check_isolator(void);

/* offers.c */
void check_probe(void);
void check_importer(void);
void check_allocators(void);
void check_hooks(void);
/* Parts of those, for the checks below. A failure is left in the trial. */
void read_samples(trial *t);
void use_allocators(trial *t);

/* lifetimes.c */
void check_failures(void);
void check_leaks(void);
void check_reopen(void);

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
    return *shared->check.skipped || shared->check.finding_count == MOST_FINDINGS;
}

#endif
