/* Several files, or a folder, for one input: each is a run of its own. */
#ifndef TOOLS_BATCH_H
#define TOOLS_BATCH_H

#include "tools/cli/job.h"

/* Starts zeroed, and has no files if -i describes a single run. */
typedef struct batch {
    word_list files;
    uint32_t skipped;  /* entries of folders */
    word_list words;   /* of -i, for the chosen file */
    uint32_t slot;     /* which of them names it */
    const char *named; /* the word that starts with that input's NAME= */
    int name_length;
} batch;

/* For a job with a model. Prints why if it returns false. */
bool batch_plan(const job *work, batch *plan);
void batch_choose(batch *plan, uint32_t file);
void batch_free(batch *plan);

#endif
