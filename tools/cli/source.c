#include "tools/cli/source.h"

#include "tools/io/archive.h"
#include "tools/io/files.h"
#include "tools/io/numbers.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

enum { USUAL_RATE = 16000, MAX_RATE = 1000000 };

bool fit_shape(tenon_shape *shape, tenon_shape given)
{
    if (shape->rank == given.rank + 1) {
        memmove(given.dims + 1, given.dims, (size_t)given.rank++ * sizeof *given.dims);
        given.dims[0] = 1;
    }
    if (shape->rank != TENON_UNKNOWN && shape->rank != given.rank)
        return false;
    for (int32_t i = 0; i < shape->rank; i++)
        if (shape->dims[i] != TENON_UNKNOWN && shape->dims[i] != given.dims[i])
            return false;
    *shape = given;
    return true;
}

bool is_numbers(const char *text)
{
    return numbers_count(text) && access(text, F_OK) != 0;
}

static int rate_in(const char *text)
{
    double rate = text ? strtod(text, NULL) : 0;
    return rate >= 1 && rate <= MAX_RATE ? (int)rate : 0;
}

int known_rate(const job *work)
{
    static const char *const names[] = {"sample_rate", "sampling_rate", "sr"};
    int rate = (int)work->given->rate;
    for (size_t i = 0; !rate && i < COUNT_OF(names); i++) {
        uint32_t index = tenon_graph_find_input(work->entry, names[i]);
        if (index != TENON_NONE && work->inputs[index].kind == SOURCE_NUMBERS)
            rate = rate_in(work->inputs[index].text);
    }
    for (size_t i = 0; !rate && i < COUNT_OF(names); i++) {
        const tenon_metadata *stated = tenon_model_find_metadata(work->model, names[i]);
        rate = rate_in(stated ? stated->data : NULL);
    }
    return rate;
}

static bool open_sound(const job *work, input *source, const tenon_port *port, tenon_shape *shape)
{
    const arguments *given = work->given;
    int known = known_rate(work), rate = known ? known : USUAL_RATE;
    int32_t free_length = !given->stream ? SOUND_WHOLE : given->window ? (int32_t)given->window : SOUND_UNSET;
    if (!sound_open(&source->sound, source->file, source->text, rate, free_length, port, shape))
        return false;
    if (!known && source->sound.own.rate != rate)
        print_warning("sounds are resampled to %d Hz; give --rate if the model takes another", rate);
    int32_t length = shape->dims[source->sound.layout.time];
    if (!given->stream && source->sound.frames > length)
        print_warning(
            "input '%s' takes only the first %.3g s of a sound; run --stream goes through all of it",
            port->name, (double)length / rate);
    return true;
}

void source_choose_member(input *source, const char *path, const word_list *names, uint32_t member)
{
    source->kind = SOURCE_MEMBER;
    source->text = path;
    source->member = member;
    source->title = must_format("'%.200s' in %s", names->words[member], path);
}

/* The array of the input's name, or the only one. */
static bool find_member(input *source, const tenon_port *port)
{
    word_list names = {0};
    bool found = archive_list(source->text, &names);
    uint32_t index = 0;
    while (names.count > 1 && index < names.count && strcmp(names.words[index], port->name) != 0)
        index++;
    found = found && (index < names.count || REFUSE("%s has no array '%s'", source->text, port->name));
    if (found)
        source_choose_member(source, source->text, &names, index);
    free_words(&names);
    return found;
}

static bool fit_array(const input *source, const tenon_port *port, tenon_shape *shape)
{
    return (npy_converts_to(&source->array, port->tensor->type) && fit_shape(shape, source->array.shape)) ||
           REFUSE("input '%s' must be %s, but %s holds %s", port->name,
                  format_tensor(port->tensor->type, shape).text, source->title ? source->title : source->text,
                  npy_format(&source->array).text);
}

static bool open_member(input *source, const tenon_port *port, tenon_shape *shape)
{
    source->file = archive_open_array(source->text, source->member, source->title, &source->array);
    return source->file && fit_array(source, port, shape);
}

bool source_open(const job *work, uint32_t index)
{
    input *source = &work->inputs[index];
    const tenon_port *port = &work->entry->inputs[index];
    tenon_shape *shape = &work->shapes[index];
    file_kind kind;
    if (source->kind == SOURCE_NUMBERS)
        return numbers_fit(source->text, port, shape);
    if (source->kind == SOURCE_MEMBER)
        return open_member(source, port, shape);
    if (is_folder(source->text))
        return REFUSE("%s is a folder; only run takes one, and for one input", source->text);
    if (!(source->file = fopen(source->text, "rbe")))
        return REFUSE_READ(source->text);
    if (!kind_of_file(source->file, source->text, &kind))
        return false;
    switch (kind) {
    case KIND_PICTURE:
        source->kind = SOURCE_PICTURE;
        return picture_fit(source->file, source->text, port, shape);
    case KIND_SOUND: source->kind = SOURCE_SOUND; return open_sound(work, source, port, shape);
    case KIND_ARCHIVE:
        fclose(source->file);
        source->file = NULL;
        return find_member(source, port) && open_member(source, port, shape);
    default:
        return npy_read_header(source->file, source->text, &source->array) && fit_array(source, port, shape);
    }
}

bool source_read(const job *work, uint32_t index, const tenon_tensor *tensor, void *data)
{
    input *source = &work->inputs[index];
    switch (source->kind) {
    case SOURCE_NUMBERS: return numbers_read(source->text, &work->entry->inputs[index], data);
    case SOURCE_PICTURE:
        return picture_read(source->file, source->text, &work->given->pictures, tensor, data, &source->view);
    case SOURCE_SOUND:
        return work->given->stream ||
               sound_read(&source->sound, tensor->shape.dims[source->sound.layout.time], tensor, data);
    case SOURCE_MEMBER:
        return npy_read_data(source->file, source->title, &source->array, tensor->type, data) &&
               archive_check_end(source->file, source->title);
    default: return npy_read_data(source->file, source->text, &source->array, tensor->type, data);
    }
}

void source_close(input *source)
{
    sound_close(&source->sound);
    if (source->file)
        fclose(source->file);
    free(source->title);
}
