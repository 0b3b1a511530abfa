#include "tools/results/labels.h"

#include "tools/io/files.h"
#include "tools/io/module.h"
#include "tools/io/values.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>

enum { TOP_CLASSES = 5, MAX_LABEL_BYTES = 1 << 24, MAX_PACKED_FILES = 16 };

static void split_labels(char *text, json_t *labels)
{
    if (strncmp(text, "\xef\xbb\xbf", 3) == 0)
        text += 3;
    while (text[strspn(text, " \t\r\n")]) {
        text += strspn(text, " \t");
        char *end = text + strcspn(text, "\r\n");
        char *next = end + (end[0] == '\r' && end[1] == '\n') + (end[0] != '\0');
        while (end > text && (end[-1] == ' ' || end[-1] == '\t'))
            end--;
        *end = '\0';
        json_array_append_new(labels, text_value(text));
        text = next;
    }
}

/* Gives the text to free, or NULL and the fault. */
static char *read_text(FILE *file, const char **fault)
{
    char *text = must_allocate(MAX_LABEL_BYTES + 2, 1);
    size_t bytes = fread(text, 1, MAX_LABEL_BYTES + 1, file);
    *fault = ferror(file)              ? strerror(errno)
             : strlen(text) != bytes   ? "it is binary or UTF-16; save it as UTF-8 text"
             : bytes > MAX_LABEL_BYTES ? "it is larger than 16 MiB"
                                       : NULL;
    fclose(file);
    if (!*fault)
        return text;
    free(text);
    return NULL;
}

json_t *labels_read(const char *path)
{
    FILE *file = fopen(path, "re");
    const char *fault = file ? NULL : strerror(errno);
    char *text = file ? read_text(file, &fault) : NULL;
    if (!text) {
        print_error("cannot read %s: %s", path, fault);
        return NULL;
    }
    json_t *labels = json_array();
    split_labels(text, labels);
    free(text);
    return labels;
}

/* A list, or an object whose keys count from 0. */
static void take_json(const json_t *names, json_t *labels)
{
    for (size_t i = 0;; i++) {
        char key[24];
        snprintf(key, sizeof key, "%zu", i);
        json_t *name = json_is_array(names) ? json_array_get(names, i) : json_object_get(names, key);
        if (!json_is_string(name))
            return;
        json_array_append(labels, name);
    }
}

/* Cuts out the text that starts with this quote, and gives what follows it. */
static char *unquote(char *text)
{
    char quote = *text, *end = text++;
    for (; *text && *text != quote; text++) {
        text += *text == '\\' && (text[1] == quote || text[1] == '\\');
        *end++ = *text;
    }
    *end = '\0';
    return text + (*text != '\0');
}

/* What Python prints for a list of names, or for a dictionary from numbers to names. */
static void take_quoted(char *text, json_t *labels)
{
    json_t *names = json_object();
    long number = 0;
    for (char *name; (name = strpbrk(text, "'\""));) {
        char *digits = text + strcspn(text, "0123456789'\"");
        number = digits < name ? strtol(digits, NULL, 10) : number;
        text = unquote(name);
        if (*text == ':') {
            number = strtol(name, NULL, 10);
            continue;
        }
        short_text key;
        WRITE(key.text, "%ld", number);
        add(names, key.text, text_value(name));
        number += number < LONG_MAX;
    }
    take_json(names, labels);
    json_decref(names);
}

static const char *const label_keys[] = {"labels", "names", "classes", "class_names", "id2label"};

static void parse_stated(char *text, json_t *labels)
{
    if (*text != '{' && *text != '[') {
        if (!strchr(text, '\n'))
            for (char *comma = text; (comma = strchr(comma, ','));)
                *comma = '\n';
        split_labels(text, labels);
        return;
    }
    json_t *parsed = json_loads(text, 0, NULL);
    if (parsed)
        take_json(parsed, labels);
    else
        take_quoted(text, labels);
    for (size_t i = 0; !json_array_size(labels) && i < COUNT_OF(label_keys); i++)
        take_json(json_object_get(parsed, label_keys[i]), labels);
    json_decref(parsed);
}

/* Frees the text. */
static void add_stated(json_t *lists, char *text)
{
    json_t *labels = json_array();
    parse_stated(text, labels);
    if (json_array_size(labels))
        json_array_append(lists, labels);
    json_decref(labels);
    free(text);
}

static void add_name(void *names, const char *name)
{
    ADD_WORD(names, "%s", name);
}

/* TFLite's tools append a ZIP archive to the model, with files of labels among others. */
static void add_packed(json_t *lists, const char *path)
{
    const archive_codec *module = archive_module(false);
    word_list names = {0};
    codec_error why;
    if (module)
        module->list(path, add_name, &names, &why);
    for (uint32_t i = 0; module && i < names.count && i < MAX_PACKED_FILES; i++) {
        const char *name = names.words[i], *fault;
        bool may_be_labels = strcasestr(name, "label") || strcasestr(name, "class") || strstr(name, ".json");
        FILE *file = may_be_labels ? module->open(path, i, &(uint64_t){0}, &why) : NULL;
        char *text = file ? read_text(file, &fault) : NULL;
        if (text)
            add_stated(lists, text);
    }
    free_words(&names);
}

static bool may_end_in_archive(const char *path)
{
    enum { END_RECORD_BYTES = 22 };
    char magic[4];
    FILE *file = fopen(path, "rbe");
    bool may = file && fseeko(file, -END_RECORD_BYTES, SEEK_END) == 0 &&
               fread(magic, sizeof magic, 1, file) == 1 && memcmp(magic, "PK\5\6", sizeof magic) == 0;
    if (file)
        fclose(file);
    return may;
}

void labels_of_model(const tenon_model *model, const char *path, json_t *lists)
{
    for (size_t i = 0; i < COUNT_OF(label_keys); i++) {
        const tenon_metadata *stated = tenon_model_find_metadata(model, label_keys[i]);
        if (stated && stated->bytes <= MAX_LABEL_BYTES)
            add_stated(lists, must_format("%s", (const char *)stated->data));
    }
    if (is_regular(path) && may_end_in_archive(path))
        add_packed(lists, path);
}

const char *label_of(const json_t *labels, size_t index)
{
    const char *label = json_string_value(json_array_get(labels, index));
    return label ? label : "";
}

size_t rows_of_scores(const tenon_tensor *tensor, size_t classes)
{
    if (classes && tenon_elements(tensor) == classes)
        return 1;
    if (classes && tensor->shape.rank > 1 &&
        tenon_shape_product(&tensor->shape, 1, tensor->shape.rank) == classes)
        return (size_t)tensor->shape.dims[0];
    return 0;
}

static void add_top_classes(json_t *top, const tenon_tensor *tensor, const void *data, size_t row,
                            const json_t *labels)
{
    size_t classes = json_array_size(labels), first = row * classes;
    bool *taken = must_allocate(classes, sizeof *taken);
    for (size_t place = 0; place < TOP_CLASSES && place < classes; place++) {
        size_t best = classes;
        for (size_t i = 0; i < classes; i++)
            if (!taken[i] && (best == classes || real_element(tensor, data, first + i) >
                                                     real_element(tensor, data, first + best)))
                best = i;
        taken[best] = true;
        ADD_ITEM(top, "{sI sI sO so}", "row", (json_int_t)row, "class", (json_int_t)best, "label",
                 json_array_get(labels, best), "score", real_value(real_element(tensor, data, first + best)));
    }
    free(taken);
}

bool add_top(json_t *summary, const tenon_tensor *tensor, const void *data, const json_t *lists)
{
    for (size_t i = 0; i < json_array_size(lists); i++) {
        const json_t *labels = json_array_get(lists, i);
        size_t rows = rows_of_scores(tensor, json_array_size(labels));
        json_t *top = rows ? add_list(summary, "top") : NULL;
        for (size_t row = 0; row < rows; row++)
            add_top_classes(top, tensor, data, row, labels);
        if (rows)
            return true;
    }
    return false;
}
