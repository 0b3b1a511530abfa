#include "tools/cli/inputs.h"

#include "tools/cli/describe.h"
#include "tools/cli/source.h"
#include "tools/io/archive.h"
#include "tools/io/files.h"

#include <stdlib.h>
#include <unistd.h>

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

int64_t inputs_named(const tenon_graph *graph, const char *word, const char **value)
{
    for (uint32_t i = 0; i < graph->input_count; i++)
        if ((*value = value_for(graph->inputs[i].name, word)))
            return i;
    for (uint32_t i = 0; i < graph->input_count; i++)
        if ((*value = value_for(graph->inputs[i].tensor->name, word)))
            return i;
    return -1;
}

/* Assigns the words of -i or --shape that have the form NAME=VALUE. */
static bool assign_named(const tenon_graph *graph, const word_list *given, const char *noun,
                         const char **assigned)
{
    const char *value;
    for (uint32_t i = 0; i < given->count; i++) {
        int64_t index = inputs_named(graph, given->words[i], &value);
        if (index >= 0 && assigned[index])
            return REFUSE("input '%s' is given two %s", graph->inputs[index].name, noun);
        if (index >= 0)
            assigned[index] = value;
    }
    return true;
}

/* Gives the other words, in order, to the inputs that are left. */
static bool assign_rest(const tenon_graph *graph, const word_list *given, const char *noun,
                        const char **assigned)
{
    const char *value;
    uint32_t next = 0;
    for (uint32_t i = 0; i < given->count; i++) {
        const char *word = given->words[i];
        if (inputs_named(graph, word, &value) >= 0 || kind_of_name(word) == KIND_ARCHIVE)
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
    if (inputs_named(graph, word, value) >= 0 && !strstr(*value, ".."))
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

/* Whether a word of --zeros is the name, or has it among others with commas between. */
static bool lists_name(const char *word, const char *name)
{
    size_t length = strlen(name);
    for (const char *at = word; at; at = strchr(at, ','), at += at != NULL)
        if (strncmp(at, name, length) == 0 && (!at[length] || at[length] == ','))
            return true;
    return false;
}

bool inputs_is_zeroed(const job *work, uint32_t index)
{
    for (uint32_t i = 0; i < work->given->zeros.count; i++)
        if (lists_name(work->given->zeros.words[i], work->entry->inputs[index].name))
            return true;
    return false;
}

static bool check_zeros(const tenon_graph *graph, const char *word)
{
    size_t covered = 0;
    for (uint32_t i = 0; i < graph->input_count; i++)
        covered += lists_name(word, graph->inputs[i].name) ? strlen(graph->inputs[i].name) + 1 : 0;
    if (covered <= strlen(word))
        print_error_with_inputs(graph, must_format("--zeros %s names something that is no input", word));
    return covered > strlen(word);
}

static bool assign_zeros(const job *work, const char **texts)
{
    const tenon_graph *graph = work->entry;
    for (uint32_t i = 0; i < work->given->zeros.count; i++)
        if (!check_zeros(graph, work->given->zeros.words[i]))
            return false;
    for (uint32_t i = 0; i < graph->input_count; i++) {
        if (!inputs_is_zeroed(work, i))
            continue;
        if (texts[i])
            return REFUSE("input '%s' is given both with -i and with --zeros", graph->inputs[i].name);
        work->inputs[i].kind = SOURCE_ZEROS;
        texts[i] = "";
    }
    return true;
}

/* The member that NumPy numbered so, or the only one. TENON_NONE if there is none. */
static uint32_t numbered_member(const word_list *names, uint32_t number)
{
    short_text name;
    WRITE(name.text, "arr_%u", number);
    for (uint32_t i = 0; i < names->count; i++)
        if (names->count == 1 ? !number : strcmp(names->words[i], name.text) == 0)
            return i;
    return TENON_NONE;
}

/* Arrays go to the inputs of their names. Those that NumPy numbered, or a single one, then go in order.
 * Others are passed over, since they may be results. */
static bool assign_members(const job *work, const char *path, const word_list *names, const char **texts)
{
    const tenon_graph *graph = work->entry;
    bool is_used = false;
    for (uint32_t member = 0; member < names->count; member++) {
        uint32_t index = tenon_graph_find_input(graph, names->words[member]);
        is_used |= index != TENON_NONE;
        if (index != TENON_NONE && !texts[index]) {
            source_choose_member(&work->inputs[index], path, names, member);
            texts[index] = path;
        }
    }
    for (uint32_t index = 0, number = 0; index < graph->input_count; index++) {
        uint32_t member = texts[index] ? TENON_NONE : numbered_member(names, number++);
        if (member != TENON_NONE && tenon_graph_find_input(graph, names->words[member]) == TENON_NONE) {
            source_choose_member(&work->inputs[index], path, names, member);
            texts[index] = path;
            is_used = true;
        }
    }
    if (!is_used)
        print_error_with_inputs(graph, must_format("no array in %s has the name of an input", path));
    return is_used;
}

static bool assign_archives(const job *work, const word_list *given, const char **texts)
{
    bool assigned = true;
    for (uint32_t i = 0; assigned && i < given->count; i++) {
        const char *word = given->words[i], *value;
        word_list names = {0};
        if (inputs_named(work->entry, word, &value) < 0 && kind_of_name(word) == KIND_ARCHIVE)
            assigned = archive_list(word, &names) && assign_members(work, word, &names, texts);
        free_words(&names);
    }
    return assigned;
}

static int assign_texts(const job *work, bool may_be_absent, const char **texts)
{
    const tenon_graph *graph = work->entry;
    const word_list *given = work->input_words ? work->input_words : &work->given->inputs;
    if (!assign_named(graph, given, "files", texts) || !assign_zeros(work, texts))
        return EXIT_USAGE;
    if (!assign_archives(work, given, texts))
        return EXIT_FAILED;
    if (!assign_rest(graph, given, "files", texts))
        return EXIT_USAGE;
    for (uint32_t i = 0; i < graph->input_count; i++) {
        input *source = &work->inputs[i];
        if (!texts[i] && !may_be_absent) {
            print_error_with_inputs(
                graph, must_format("input '%s' needs a file (-i), or --zeros", graph->inputs[i].name));
            return EXIT_USAGE;
        }
        if (texts[i] && source->kind == SOURCE_SEED) {
            source->text = texts[i];
            source->kind = is_numbers(texts[i]) ? SOURCE_NUMBERS : SOURCE_ARRAY;
        }
    }
    return EXIT_DONE;
}

static int assign_all(job *work, const tenon_graph *graph, bool may_be_absent)
{
    const char **texts = must_allocate(graph->input_count, 2 * sizeof *texts);
    const char **shapes = texts + graph->input_count;
    word_list of_inputs = {must_allocate(work->given->shapes.count, sizeof *of_inputs.words), 0};
    int status = assign_texts(work, may_be_absent, texts);
    if (status == EXIT_DONE &&
        !(take_dimensions(work, &of_inputs) && assign_named(graph, &of_inputs, "shapes", shapes) &&
          assign_rest(graph, &of_inputs, "shapes", shapes)))
        status = EXIT_USAGE;
    for (uint32_t i = 0; i < graph->input_count; i++)
        work->inputs[i].shape_text = shapes[i];
    free(of_inputs.words);
    free(texts);
    return status;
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

/* A stream's state starts so. */
static bool starts_at_zero(const job *work, uint32_t index)
{
    return work->inputs[index].kind == SOURCE_ZEROS ||
           (work->inputs[index].kind == SOURCE_SEED && work->given->stream);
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
            else if (*size == TENON_UNKNOWN && session && (axis == 0 || starts_at_zero(work, i)))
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
        if (work->inputs[i].text && axes_named(work, i, named->name))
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
    TRY_EXIT(assign_all(work, graph, may_be_absent));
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
        if (work->inputs[i].text && !source_open(work, i))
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
        if (work->inputs[i].kind == SOURCE_SEED)
            return false;
    return work->entry->input_count;
}

int inputs_apply_shapes(const job *work)
{
    for (uint32_t i = 0; i < work->entry->input_count; i++)
        if (!work->inputs[i].is_filled &&
            tenon_session_set_input_shape(work->session, i, &work->shapes[i], NULL, NULL) != TENON_OK)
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
        void *data = tenon_session_input(work->session, i);
        if (starts_at_zero(work, i))
            for (size_t k = 0, count = tenon_elements(&tensor); k < count; k++)
                store_real(&tensor, data, k, 0);
        else if (work->inputs[i].kind == SOURCE_SEED)
            fill_seeded(data, &tensor, state);
    }
}

int inputs_fill(const job *work)
{
    inputs_seed(work);
    for (uint32_t i = 0; i < work->entry->input_count; i++) {
        input *source = &work->inputs[i];
        if (!source->text)
            continue;
        tenon_tensor tensor = inputs_tensor(work, i);
        source->is_filled = source_read(work, i, &tensor, tenon_session_input(work->session, i));
        if (!source->is_filled)
            return EXIT_FAILED;
    }
    return EXIT_DONE;
}

void inputs_close(job *work)
{
    for (uint32_t i = 0; work->inputs && i < work->entry->input_count; i++)
        source_close(&work->inputs[i]);
    free(work->inputs);
    free(work->shapes);
    free(work->dimensions);
    work->inputs = NULL;
    work->shapes = NULL;
    work->dimensions = NULL;
    work->dimension_count = 0;
}
