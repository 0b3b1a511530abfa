#include "tools/cli/inputs.h"

#include "tools/io/npy.h"
#include "tools/io/picture.h"
#include "tools/io/values.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct input {
    const char *path;       /* NULL: seeded */
    const char *shape_text; /* from --shape */
    FILE *file;
    bool is_picture;
    npy_header array;
} input;

static void print_error_with_inputs(const tenon_graph *graph, char *cause)
{
    char list[1024] = "";
    for (uint32_t i = 0; i < graph->input_count; i++) {
        const tenon_port *port = &graph->inputs[i];
        APPEND(list, "%s'%s' %s", i ? ", " : "", port->name,
               format_tensor(port->tensor->type, &port->tensor->shape).text);
    }
    print_error("%s; the model takes %s", cause, graph->input_count ? list : "no inputs");
    free(cause);
}

/* The VALUE of a word NAME=VALUE, or NULL. Either part may hold a '=' of its own. */
static const char *value_for(const char *name, const char *word)
{
    size_t length = strlen(name);
    return strncmp(word, name, length) == 0 && word[length] == '=' ? word + length + 1 : NULL;
}

/* The input that a word names, by its own name or else its tensor's, or -1. */
static int64_t named_input(const tenon_graph *graph, const char *word, const char **value)
{
    for (uint32_t i = 0; i < graph->input_count; i++)
        if ((*value = value_for(graph->inputs[i].name, word)))
            return i;
    for (uint32_t i = 0; i < graph->input_count; i++)
        if ((*value = value_for(graph->inputs[i].tensor->name, word)))
            return i;
    return -1;
}

/* Assigns the words of -i or --shape to the inputs: those of the form NAME=VALUE first, then the others in
 * order. */
static bool assign(const tenon_graph *graph, const word_list *given, const char *noun, const char **assigned)
{
    const char *value;
    for (uint32_t i = 0; i < given->count; i++) {
        int64_t index = named_input(graph, given->words[i], &value);
        if (index >= 0 && assigned[index])
            return REFUSE("input '%s' is given two %s", graph->inputs[index].name, noun);
        if (index >= 0)
            assigned[index] = value;
    }
    uint32_t next = 0;
    for (uint32_t i = 0; i < given->count; i++) {
        const char *word = given->words[i];
        if (named_input(graph, word, &value) >= 0)
            continue;
        while (next < graph->input_count && assigned[next])
            next++;
        if (strchr(word, '=') && access(word, F_OK) != 0) {
            print_error_with_inputs(graph, must_format("'%s' names no input, and is no file", word));
            return false;
        }
        if (next == graph->input_count) {
            print_error_with_inputs(graph, must_format("%u %s are too many", given->count, noun));
            return false;
        }
        assigned[next] = word;
    }
    return true;
}

static bool assign_all(job *work, const tenon_graph *graph, bool may_be_absent)
{
    const char **paths = must_allocate(graph->input_count, 2 * sizeof *paths);
    const char **shapes = paths + graph->input_count;
    bool assigned = assign(graph, &work->given->inputs, "files", paths) &&
                    assign(graph, &work->given->shapes, "shapes", shapes);
    for (uint32_t i = 0; assigned && i < graph->input_count; i++) {
        work->inputs[i] = (input){.path = paths[i], .shape_text = shapes[i]};
        assigned = paths[i] || may_be_absent;
        if (!assigned)
            print_error_with_inputs(graph,
                                    must_format("input '%s' needs a file (-i)", graph->inputs[i].name));
    }
    free(paths);
    return assigned;
}

/* Fixes the free dimensions of `shape`, if `given` fits it. A batch axis of 1 may be missing. */
static bool fit_shape(tenon_shape *shape, tenon_shape given)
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

static bool apply_shape_text(const tenon_port *port, const char *text, tenon_shape *shape)
{
    tenon_shape given = {0};
    for (const char *rest = text;;) {
        char *end;
        long long size = strtoll(rest, &end, 10);
        if (end == rest || size < 0 || size > INT32_MAX || given.rank == TENON_MAX_RANK ||
            !strchr("xX,", *end))
            return REFUSE("--shape takes up to %d dimensions, as in 1x3x224x224, not '%s'", TENON_MAX_RANK,
                          text);
        given.dims[given.rank++] = (int32_t)size;
        if (!*end)
            break;
        rest = end + 1;
    }
    if (!fit_shape(shape, given))
        return REFUSE("--shape %s does not fit input '%s', which is %s", text, port->name,
                      format_tensor(port->tensor->type, shape).text);
    return true;
}

static bool open_file(input *source, const tenon_port *port, tenon_shape *shape)
{
    source->file = fopen(source->path, "rbe");
    int first = source->file ? getc(source->file) : EOF;
    if (!source->file || ferror(source->file))
        return REFUSE_READ(source->path);
    if (first == EOF)
        return REFUSE("%s is empty", source->path);
    ungetc(first, source->file);
    source->is_picture = picture_may_start_with(first);
    if (source->is_picture)
        return picture_fit(source->file, source->path, port, shape);

    npy_header *array = &source->array;
    if (!npy_read_header(source->file, source->path, array))
        return false;
    if (!npy_converts_to(array, port->tensor->type) || !fit_shape(shape, array->shape))
        return REFUSE("input '%s' must be %s, but %s holds %s", port->name,
                      format_tensor(port->tensor->type, shape).text, source->path, npy_format(array).text);
    return true;
}

static void remember_size(json_t *sizes, const char *name, int32_t size)
{
    if (name && size != TENON_UNKNOWN && !json_object_get(sizes, name))
        json_object_set_new_nocheck(sizes, name, json_integer(size));
}

/* A free dimension takes the size of another with the same name. Failing that, a first dimension is 1. */
static void resolve_dimensions(const tenon_graph *graph, tenon_shape *shapes)
{
    json_t *sizes = json_object();
    for (uint32_t i = 0; i < graph->input_count; i++)
        for (int32_t axis = 0; axis < shapes[i].rank; axis++)
            remember_size(sizes, graph->inputs[i].dim_names[axis], shapes[i].dims[axis]);
    for (uint32_t i = 0; i < graph->input_count; i++) {
        for (int32_t axis = 0; axis < shapes[i].rank; axis++) {
            const char *name = graph->inputs[i].dim_names[axis];
            const json_t *known = name ? json_object_get(sizes, name) : NULL;
            int32_t *size = &shapes[i].dims[axis];
            if (*size == TENON_UNKNOWN && (known || axis == 0))
                *size = known ? (int32_t)json_integer_value(known) : 1;
            remember_size(sizes, name, *size);
        }
    }
    json_decref(sizes);
}

int inputs_open(job *work, bool may_be_absent)
{
    const tenon_graph *graph = tenon_model_graph(work->model);
    work->inputs = must_allocate(graph->input_count, sizeof *work->inputs);
    work->shapes = must_allocate(graph->input_count, sizeof *work->shapes);
    if (!assign_all(work, graph, may_be_absent))
        return EXIT_USAGE;
    for (uint32_t i = 0; i < graph->input_count; i++) {
        input *source = &work->inputs[i];
        work->shapes[i] = graph->inputs[i].tensor->shape;
        if (source->shape_text && !apply_shape_text(&graph->inputs[i], source->shape_text, &work->shapes[i]))
            return EXIT_USAGE;
        if (source->path && !open_file(source, &graph->inputs[i], &work->shapes[i]))
            return EXIT_FAILED;
    }
    resolve_dimensions(graph, work->shapes);
    return EXIT_DONE;
}

const tenon_port *inputs_unresolved(const job *work)
{
    const tenon_graph *graph = tenon_model_graph(work->model);
    for (uint32_t i = 0; i < graph->input_count; i++)
        if (!tenon_shape_is_known(&work->shapes[i]))
            return &graph->inputs[i];
    return NULL;
}

/* Wide integers are mostly indices or masks, for which only 0 and 1 are sure to be valid. */
static void fill_seeded(void *data, const tenon_tensor *tensor, unsigned short state[3])
{
    for (size_t i = 0, count = tenon_elements(tensor); i < count; i++) {
        int32_t bits = (int32_t)jrand48(state);
        double value = bits < 0;
        if (tenon_type_is_any_float(tensor->type))
            value = (float)bits / 2147483648.0F;
        else if (tensor->type == TENON_TYPE_INT16 || tensor->type == TENON_TYPE_INT8)
            value = bits >> (tensor->type == TENON_TYPE_INT16 ? 16 : 24);
        else if (tensor->type == TENON_TYPE_UINT8)
            value = (uint32_t)bits >> 24;
        store_number(data, tensor->type, i, value);
    }
}

int inputs_fill(job *work)
{
    const tenon_graph *graph = tenon_session_graph(work->session);
    unsigned short state[3] = {0x330e, (unsigned short)work->given->seed,
                               (unsigned short)(work->given->seed >> 16)};
    for (uint32_t i = 0; i < graph->input_count; i++) {
        const input *source = &work->inputs[i];
        const tenon_tensor *tensor = graph->inputs[i].tensor;
        void *data = tenon_session_input(work->session, i);
        if (!source->path)
            fill_seeded(data, tensor, state);
        else if (source->is_picture
                     ? !picture_read(source->file, source->path, &work->given->scaling, tensor, data)
                     : !npy_read_data(source->file, source->path, &source->array, tensor->type, data))
            return EXIT_FAILED;
    }
    return EXIT_DONE;
}

void inputs_close(job *work)
{
    for (uint32_t i = 0; work->inputs && i < tenon_model_graph(work->model)->input_count; i++)
        if (work->inputs[i].file)
            fclose(work->inputs[i].file);
    free(work->inputs);
    free(work->shapes);
}
