#include "tools/results/save.h"

#include "tools/cli/source.h"
#include "tools/io/files.h"

#include <stdlib.h>

char *result_path(const char *path, const char *input_file)
{
    const char *name = basename(path);
    return input_file ? must_format("%.*s%s-%s", (int)(name - path), path, basename(input_file), name)
                      : must_format("%s", path);
}

bool check_result_names(const arguments *given, const word_list *files)
{
    json_t *seen = json_object();
    bool are_distinct = true, writes = given->output_folder || given->drawing || given->saves.count;
    for (uint32_t i = 0; writes && are_distinct && i < files->count; i++) {
        const char *name = basename(files->words[i]);
        are_distinct = !json_object_get(seen, name) ||
                       REFUSE("two inputs are named %s, so their results would overwrite each other", name);
        json_object_set_new_nocheck(seen, name, json_true());
    }
    json_decref(seen);
    return are_distinct;
}

static bool write_arrays(const tenon_session *session, const char *folder, const char *input_file)
{
    if (!*folder)
        return REFUSE("the output folder's name is empty");
    const tenon_graph *graph = tenon_session_graph(session);
    bool written = true;
    for (uint32_t i = 0; written && i < graph->output_count; i++) {
        const tenon_tensor *tensor = graph->outputs[i].tensor;
        char *path = must_format("%s/%s%soutput_%u.npy", folder, input_file ? basename(input_file) : "",
                                 input_file ? "/" : "", i);
        make_folders_for(path);
        written = npy_write(path, tensor->type, &tensor->shape, tenon_session_output(session, i));
        free(path);
    }
    return written;
}

/* The output that a word names, or else the first that can be saved so, or else the first. */
static uint32_t choose_output(const tenon_graph *graph, const char *word, bool is_sound, const char **path)
{
    for (uint32_t i = 0; i < graph->output_count; i++) {
        size_t length = strlen(graph->outputs[i].name);
        if (strncmp(word, graph->outputs[i].name, length) == 0 && word[length] == '=') {
            *path = word + length + 1;
            return i;
        }
    }
    *path = word;
    if (word[strcspn(word, "=/")] == '=' || !graph->output_count)
        return TENON_NONE;
    for (uint32_t i = 0; i < graph->output_count; i++)
        if ((is_sound ? sound_can_be : picture_can_be)(graph->outputs[i].tensor))
            return i;
    return 0;
}

/* Failing a stated rate, a sound comes out as one went in. */
static int rate_to_save(const job *work)
{
    int rate = known_rate(work);
    for (uint32_t i = 0; !rate && i < work->entry->input_count; i++)
        rate = work->inputs[i].sound.rate;
    return rate;
}

static bool save_one(const job *work, const char *word, const char *input_file)
{
    const tenon_graph *graph = tenon_session_graph(work->session);
    file_format format;
    const char *named;
    bool is_sound = format_of_name(word, &format) && format >= FORMAT_WAV;
    uint32_t index = choose_output(graph, word, is_sound, &named);
    if (index == TENON_NONE)
        return REFUSE("'%s' names no output", word);
    if (is_sound && !rate_to_save(work))
        return REFUSE("the model does not state its sound's rate; give it with --rate");
    const tenon_tensor *tensor = graph->outputs[index].tensor;
    const void *data = tenon_session_output(work->session, index);
    char *path = result_path(named, input_file);
    bool saved = is_sound ? sound_write(path, format, rate_to_save(work), tensor, data)
                          : picture_write(path, format, &work->given->pictures, tensor, data);
    free(path);
    return saved;
}

static bool check_spares_inputs(const job *work, const char *path)
{
    for (uint32_t i = 0; i < work->entry->input_count; i++)
        if (work->inputs[i].file && is_same_file(path, work->inputs[i].text))
            return REFUSE("%s is an input, so no result is written over it", path);
    return true;
}

/* Of the pictures and sounds, before any is written. */
static bool check_paths(const job *work, const char *input_file)
{
    const arguments *given = work->given;
    word_list paths = {0};
    if (given->drawing)
        take_word(&paths, result_path(given->drawing, input_file));
    for (uint32_t i = 0; i < given->saves.count; i++) {
        const char *named;
        choose_output(tenon_session_graph(work->session), given->saves.words[i], false, &named);
        take_word(&paths, result_path(named, input_file));
    }
    bool are_free = true;
    for (uint32_t i = 0; are_free && i < paths.count; i++) {
        are_free = check_spares_inputs(work, paths.words[i]);
        for (uint32_t earlier = 0; are_free && earlier < i; earlier++)
            are_free = !is_same_file(paths.words[earlier], paths.words[i]) ||
                       REFUSE("two results would be written to %s", paths.words[i]);
    }
    free_words(&paths);
    return are_free;
}

bool save_outputs(const job *work, const char *input_file)
{
    const arguments *given = work->given;
    bool saved = check_paths(work, input_file) &&
                 (!given->output_folder || write_arrays(work->session, given->output_folder, input_file));
    for (uint32_t i = 0; saved && i < given->saves.count; i++)
        saved = save_one(work, given->saves.words[i], input_file);
    return saved;
}
