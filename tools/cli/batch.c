#include "tools/cli/batch.h"

#include "tools/cli/inputs.h"
#include "tools/cli/source.h"
#include "tools/io/files.h"

#include <stdlib.h>

/* Whether the words without a name are too many to mean one run. */
static bool are_alternatives(const job *work)
{
    const arguments *given = work->given;
    int64_t open = work->entry->input_count, bare = 0, archives = 0;
    for (uint32_t i = 0; i < work->entry->input_count; i++)
        open -= inputs_is_zeroed(work, i);
    for (uint32_t i = 0; i < given->inputs.count; i++) {
        const char *word = given->inputs.words[i], *value;
        if (inputs_named(work->entry, word, &value) >= 0 || is_numbers(word))
            open--;
        else
            bare++, archives += kind_of_name(word) == KIND_ARCHIVE;
    }
    /* In a stream, the other inputs are its state. */
    return bare > 1 && (open == 1 || archives == bare || given->stream);
}

static bool add_files(batch *plan, const char *path)
{
    if (is_folder(path))
        return list_folder(path, &plan->files, &plan->skipped);
    ADD_WORD(&plan->files, "%s", path);
    return true;
}

bool batch_plan(const job *work, batch *plan)
{
    const word_list *given = &work->given->inputs;
    bool varies = are_alternatives(work);
    for (uint32_t i = 0; i < given->count; i++) {
        const char *word = given->words[i], *value;
        bool is_bare = inputs_named(work->entry, word, &value) < 0, is_first = !plan->files.count;
        value = is_bare ? word : value;
        bool is_member = varies ? is_bare && !is_numbers(word) : is_first && is_folder(value);
        if (is_member && is_first) {
            plan->slot = plan->words.count;
            plan->named = word;
            plan->name_length = (int)(value - word);
        }
        if (!is_member || is_first)
            ADD_WORD(&plan->words, "%s", word);
        if (is_member && !add_files(plan, value))
            return false;
    }
    return true;
}

void batch_choose(batch *plan, uint32_t file)
{
    free((char *)plan->words.words[plan->slot]);
    plan->words.words[plan->slot] =
        must_format("%.*s%s", plan->name_length, plan->named, plan->files.words[file]);
}

void batch_free(batch *plan)
{
    free_words(&plan->files);
    free_words(&plan->words);
}
