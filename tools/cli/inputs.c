#include "tools/cli/inputs.h"

#include "tools/cli/describe.h"
#include "tools/io/files.h"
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
    bool is_filled; /* from its file */
    npy_header array;
} input;

static void print_error_with_inputs(const tenon_graph *graph, char *cause)
{
    char list[1024] = "";
    for (uint32_t i = 0; i < graph->input_count; i++) {
        json_t *port = describe_port(&graph->inputs[i]);
        APPEND(list, "%s'%s' %s", i ? ", " : "", graph->inputs[i].name, format_described(port).text);
        json_decref(port);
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
            print_error_with_inputs(graph, must_format(strcmp(noun, "shapes") == 0
                                                           ? "'%s' names no input or dimension"
                                                           : "'%s' names no input, and is no file",
                                                       word));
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

/* The dimension that a word of --shape names, or NULL. An input of the same name comes first. */
static const char *named_dimension(const tenon_graph *graph, const char *word, const char **value)
{
    if (named_input(graph, word, value) >= 0 && !strstr(*value, ".."))
        return NULL;
    for (const tenon_port *port = graph->inputs; port < graph->inputs + graph->input_count; port++)
        for (int32_t axis = 0; axis < port->tensor->shape.rank; axis++)
            if (port->dim_names[axis] && (*value = value_for(port->dim_names[axis], word)))
                return port->dim_names[axis];
    return NULL;
}

/* Returns what follows the size, or NULL if there is none. */
static const char *read_size(const char *text, int32_t *size)
{
    char *end;
    long long number = strtoll(text, &end, 10);
    *size = (int32_t)number;
    return end == text || number < 0 || number > INT32_MAX ? NULL : end;
}

static bool add_dimension(job *work, const char *name, const char *text)
{
    for (uint32_t i = 0; i < work->dimension_count; i++)
        if (strcmp(work->dimensions[i].name, name) == 0)
            return REFUSE("dimension '%s' is given twice", name);
    dimension *added = &work->dimensions[work->dimension_count++];
    added->name = name;
    const char *rest = read_size(text, &added->least);
    added->most = added->least;
    if (rest && strncmp(rest, "..", 2) == 0)
        rest = read_size(rest + 2, &added->most);
    if (!rest || *rest || added->most < added->least)
        return REFUSE("dimension '%s' takes a size or a rising range, as in 5 or 5..128, not '%s'", name,
                      text);
    return work->takes_ranges || added->least == added->most ||
           REFUSE("only bench takes a range of sizes, such as '%s'", text);
}

/* Takes the words of --shape that name dimensions, and leaves the others in `rest`. */
static bool take_dimensions(job *work, word_list *rest)
{
    const word_list *given = &work->given->shapes;
    work->dimensions = must_allocate(given->count, sizeof *work->dimensions);
    for (uint32_t i = 0; i < given->count; i++) {
        const char *value, *name = named_dimension(work->entry, given->words[i], &value);
        if (!name)
            rest->words[rest->count++] = given->words[i];
        else if (!add_dimension(work, name, value))
            return false;
    }
    return true;
}

static bool assign_all(job *work, const tenon_graph *graph, bool may_be_absent)
{
    const char **paths = must_allocate(graph->input_count, 2 * sizeof *paths);
    const char **shapes = paths + graph->input_count;
    word_list of_inputs = {must_allocate(work->given->shapes.count, sizeof *of_inputs.words), 0};
    bool assigned = assign(graph, &work->given->inputs, "files", paths) &&
                    take_dimensions(work, &of_inputs) && assign(graph, &of_inputs, "shapes", shapes);
    for (uint32_t i = 0; assigned && i < graph->input_count; i++) {
        work->inputs[i] = (input){.path = paths[i], .shape_text = shapes[i]};
        assigned = paths[i] || may_be_absent;
        if (!assigned)
            print_error_with_inputs(graph,
                                    must_format("input '%s' needs a file (-i)", graph->inputs[i].name));
    }
    free(of_inputs.words);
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
        int32_t size;
        const char *end = read_size(rest, &size);
        if (!end || given.rank == TENON_MAX_RANK || !strchr("xX,", *end))
            return REFUSE(
                "--shape takes up to %d dimensions, as in 1x3x224x224, not '%s'%s", TENON_MAX_RANK, text,
                strstr(text, "..") ? "; a range is for a named dimension, as in length=5..128" : "");
        given.dims[given.rank++] = size;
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
    file_kind kind;
    if (!source->file)
        return REFUSE_READ(source->path);
    if (!kind_of_file(source->file, source->path, &kind))
        return false;
    source->is_picture = kind == KIND_PICTURE;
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

/* A free dimension takes the size of another with the same name. Failing that, it takes the one that it has
 * in `session`, unless that is NULL. */
static void resolve_dimensions(job *work, const tenon_session *session)
{
    const tenon_graph *graph = work->entry;
    tenon_shape *shapes = work->shapes;
    json_t *sizes = json_object();
    for (uint32_t i = 0; i < graph->input_count; i++)
        for (int32_t axis = 0; axis < shapes[i].rank; axis++)
            remember_size(sizes, graph->inputs[i].dim_names[axis], shapes[i].dims[axis]);
    for (uint32_t i = 0; i < graph->input_count; i++) {
        const tenon_shape *first = session ? tenon_session_input_shape(session, i) : NULL;
        bool has_first = first && tenon_shape_is_known(first);
        if (has_first && shapes[i].rank == TENON_UNKNOWN)
            shapes[i] = *first;
        for (int32_t axis = 0; axis < shapes[i].rank; axis++) {
            const char *name = graph->inputs[i].dim_names[axis];
            const json_t *known = name ? json_object_get(sizes, name) : NULL;
            int32_t *size = &shapes[i].dims[axis];
            if (*size == TENON_UNKNOWN && known)
                *size = (int32_t)json_integer_value(known);
            else if (*size == TENON_UNKNOWN && has_first)
                *size = first->dims[axis];
            else if (*size == TENON_UNKNOWN && session && axis == 0)
                *size = 1;
            remember_size(sizes, name, *size);
        }
    }
    json_decref(sizes);
}

/* One bit for each axis of an input that has this name. An input's own --shape wins over the name. */
static uint32_t axes_named(const job *work, uint32_t index, const char *name)
{
    const tenon_port *port = &work->entry->inputs[index];
    uint32_t axes = 0;
    for (int32_t axis = 0; axis < port->tensor->shape.rank && !work->inputs[index].shape_text; axis++)
        if (port->dim_names[axis] && strcmp(port->dim_names[axis], name) == 0)
            axes |= 1U << axis;
    return axes;
}

void inputs_set_dimension(job *work, const char *name, int32_t size)
{
    for (uint32_t i = 0; i < work->entry->input_count; i++)
        for (uint32_t axes = axes_named(work, i, name); axes; axes &= axes - 1)
            work->shapes[i].dims[__builtin_ctz(axes)] = size;
}

static bool apply_dimension(job *work, const dimension *named)
{
    for (uint32_t i = 0; named->least < named->most && i < work->entry->input_count; i++)
        if (work->inputs[i].path && axes_named(work, i, named->name))
            return REFUSE("input '%s' cannot have a file while its dimension '%s' has a range",
                          work->entry->inputs[i].name, named->name);
    inputs_set_dimension(work, named->name, named->most);
    return true;
}

int inputs_open(job *work, bool may_be_absent)
{
    const tenon_graph *graph = work->entry;
    work->inputs = must_allocate(graph->input_count, sizeof *work->inputs);
    work->shapes = must_allocate(graph->input_count, sizeof *work->shapes);
    if (!assign_all(work, graph, may_be_absent))
        return EXIT_USAGE;
    for (uint32_t i = 0; i < graph->input_count; i++) {
        const char *text = work->inputs[i].shape_text;
        work->shapes[i] = graph->inputs[i].tensor->shape;
        if (text && !apply_shape_text(&graph->inputs[i], text, &work->shapes[i]))
            return EXIT_USAGE;
    }
    for (uint32_t i = 0; i < work->dimension_count; i++)
        if (!apply_dimension(work, &work->dimensions[i]))
            return EXIT_USAGE;
    for (uint32_t i = 0; i < graph->input_count; i++)
        if (work->inputs[i].path && !open_file(&work->inputs[i], &graph->inputs[i], &work->shapes[i]))
            return EXIT_FAILED;
    resolve_dimensions(work, NULL);
    return EXIT_DONE;
}

void inputs_take_first_shapes(job *work)
{
    resolve_dimensions(work, work->session);
}

const tenon_port *inputs_unresolved(const job *work)
{
    for (uint32_t i = 0; i < work->entry->input_count; i++)
        if (!tenon_shape_is_known(&work->shapes[i]))
            return &work->entry->inputs[i];
    return NULL;
}

bool inputs_have_files(const job *work)
{
    for (uint32_t i = 0; i < work->entry->input_count; i++)
        if (!work->inputs[i].path)
            return false;
    return work->entry->input_count;
}

int inputs_apply_shapes(const job *work)
{
    for (uint32_t i = 0; i < work->entry->input_count; i++)
        if (!work->inputs[i].is_filled &&
            tenon_session_shape_input(work->session, i, &work->shapes[i], NULL, NULL) != TENON_OK)
            return EXIT_FAILED;
    return EXIT_DONE;
}

tenon_tensor inputs_tensor(const job *work, uint32_t index)
{
    tenon_tensor tensor = *work->entry->inputs[index].tensor;
    tensor.shape = work->shapes[index];
    tensor.bytes = tenon_shape_elements(&tensor.shape) * tenon_type_bytes(tensor.type);
    return tensor;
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
        else if (tensor->type == TENON_TYPE_UINT16 || tensor->type == TENON_TYPE_UINT8)
            value = (uint32_t)bits >> (tensor->type == TENON_TYPE_UINT16 ? 16 : 24);
        store_number(data, tensor->type, i, value);
    }
}

void inputs_seed(const job *work)
{
    unsigned short state[3] = {0x330e, (unsigned short)work->given->seed,
                               (unsigned short)(work->given->seed >> 16)};
    for (uint32_t i = 0; i < work->entry->input_count; i++) {
        tenon_tensor tensor = inputs_tensor(work, i);
        if (!work->inputs[i].path)
            fill_seeded(tenon_session_input(work->session, i), &tensor, state);
    }
}

int inputs_fill(const job *work)
{
    inputs_seed(work);
    for (uint32_t i = 0; i < work->entry->input_count; i++) {
        input *source = &work->inputs[i];
        if (!source->path)
            continue;
        tenon_tensor tensor = inputs_tensor(work, i);
        void *data = tenon_session_input(work->session, i);
        source->is_filled =
            source->is_picture ? picture_read(source->file, source->path, &work->given->pictures, &tensor,
                                              data, &(picture_view){0})
                               : npy_read_data(source->file, source->path, &source->array, tensor.type, data);
        if (!source->is_filled)
            return EXIT_FAILED;
    }
    return EXIT_DONE;
}

void inputs_close(job *work)
{
    for (uint32_t i = 0; work->inputs && i < work->entry->input_count; i++)
        if (work->inputs[i].file)
            fclose(work->inputs[i].file);
    free(work->inputs);
    free(work->shapes);
    free(work->dimensions);
}
