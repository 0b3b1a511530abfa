#include "tools/io/output.h"

#include <stdlib.h>

static json_t *printed_messages; /* as keys */
static json_t *latest_error;
static bool shows_status;

_Noreturn static void out_of_memory(void)
{
    fputs("tenon: out of memory\n", stderr);
    exit(EXIT_FAILED);
}

void *must_allocate(size_t count, size_t bytes)
{
    void *memory = calloc(count ? count : 1, bytes ? bytes : 1);
    if (!memory)
        out_of_memory();
    return memory;
}

static void *allocate_for_json(size_t bytes)
{
    return must_allocate(1, bytes);
}

void output_start(void)
{
    json_set_alloc_funcs(allocate_for_json, free);
    printed_messages = json_object();
}

void output_finish(void)
{
    json_decref(printed_messages);
    json_decref(latest_error);
    printed_messages = latest_error = NULL;
}

char *must_format(const char *format, ...)
{
    char *text;
    va_list args;
    va_start(args, format);
    if (vasprintf(&text, format, args) < 0)
        out_of_memory();
    va_end(args);
    return text;
}

void append_text(char *text, size_t capacity, const char *format, ...)
{
    size_t used = strnlen(text, capacity - 1);
    va_list args;
    va_start(args, format);
    vsnprintf(text + used, capacity - used, format, args);
    va_end(args);
}

void take_word(word_list *list, const char *allocated)
{
    const char **grown = reallocarray(list->words, list->count + 2, sizeof *grown);
    if (!grown)
        out_of_memory();
    list->words = grown;
    list->words[list->count++] = allocated;
    list->words[list->count] = NULL;
}

void free_words(word_list *list)
{
    while (list->count)
        free((char *)list->words[--list->count]);
    free(list->words);
}

/* The bytes of the UTF-8 character here, or 0 if there is none. */
static size_t character_length(const unsigned char *at)
{
    if (*at < 0x80)
        return 1;
    size_t length = *at >= 0xf0 ? 4 : *at >= 0xe0 ? 3 : 2;
    json_t *valid = json_stringn((const char *)at, strnlen((const char *)at, length));
    length = valid ? length : 0;
    json_decref(valid);
    return length;
}

/* Whether a character is a control, or a mark that reorders or breaks the line. */
static bool is_control(const unsigned char *at)
{
    if (at[0] == 0xe2 && at[1] == 0x80)
        return at[2] == 0x8e || at[2] == 0x8f || (at[2] >= 0xa8 && at[2] <= 0xae);
    if (at[0] == 0xe2 && at[1] == 0x81)
        return at[2] >= 0xa6 && at[2] <= 0xa9;
    return at[0] < ' ' || at[0] == 0x7f || (at[0] == 0xc2 && at[1] < 0xa0) ||
           (at[0] == 0xd8 && at[1] == 0x9c);
}

char *printable(const char *text)
{
    char *copy = must_allocate(strlen(text) + 1, 4), *end = copy;
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        size_t length = character_length(at);
        bool escaped = !length || is_control(at);
        for (length += !length; length--; at++) {
            if (escaped)
                end += sprintf(end, "\\x%02x", *at);
            else
                *end++ = (char)*at;
        }
    }
    return copy;
}

void set_status_line(const char *line)
{
    if (line)
        fflush(stdout);
    if (line || shows_status)
        fprintf(stderr, "\r%s\033[K", line ? line : "");
    shows_status = line;
}

bool has_status_line(void)
{
    return shows_status;
}

void print_allocated_line(char *text)
{
    set_status_line(NULL);
    size_t length = strlen(text);
    while (length && text[length - 1] == ' ')
        text[--length] = '\0';
    char *line = printable(text);
    puts(line);
    free(line);
    free(text);
}

static void report_message(const tenon_failure *failure, const char *phase, char *text)
{
    char *line = printable(text);
    set_status_line(NULL);
    if (!json_object_get(printed_messages, line))
        fprintf(stderr, "tenon: %s%s\n", failure->severity == TENON_SEVERITY_WARNING ? "warning: " : "",
                line);
    add(printed_messages, line, json_true());
    if (failure->severity == TENON_SEVERITY_ERROR) {
        json_decref(latest_error);
        latest_error = json_pack("{ss ss ss so so si so}", "error", line, "status",
                                 tenon_status_name(failure->status), "phase", phase, "plugin",
                                 text_value(failure->plugin), "node", text_value(failure->node), "node_index",
                                 failure->node_index, "op", text_value(failure->op));
    }
    free(line);
    free(text);
}

void print_message(tenon_severity severity, char *text)
{
    report_message(&(tenon_failure){.status = TENON_ERROR_ARGUMENT, .severity = severity, .node_index = -1},
                   "command", text);
}

/* A bare word, such as "model", may be in a message by chance. */
static bool mentions(const char *message, const char *file)
{
    return strpbrk(file, "./") && strstr(message, file);
}

void print_failure_message(const tenon_failure *failure, const char *file)
{
    char node[1024] = "", index[32] = "";
    if (failure->node_index >= 0)
        snprintf(index, sizeof index, " %d of the file,", failure->node_index);
    if (*failure->op || *failure->node)
        snprintf(node, sizeof node, " (node%s '%s', %s%s%s)", index, failure->node, failure->op,
                 *failure->operands ? ": " : "", failure->operands);
    bool names_file = file && failure->severity == TENON_SEVERITY_ERROR && !mentions(failure->message, file);
    report_message(failure, tenon_phase_name(failure->phase),
                   must_format("%s%s%s%s%s%s", names_file ? file : "", names_file ? ": " : "",
                               failure->plugin, *failure->plugin ? ": " : "", failure->message, node));
}

const json_t *last_error(void)
{
    return latest_error;
}

json_t *text_value(const char *text)
{
    json_t *value = json_string(text ? text : "");
    if (!value && text) {
        char *escaped = printable(text);
        value = json_string(escaped);
        free(escaped);
    }
    return value;
}

json_t *real_value(double number)
{
    /* A real is printed with nine digits, which would round a wide integer. */
    if (fabs(number) >= 1e9 && fabs(number) <= 0x1p53 && number == trunc(number))
        return json_integer((json_int_t)number);
    if (isfinite(number))
        return json_real(number);
    return json_string(isnan(number) ? "NaN" : number > 0 ? "Infinity" : "-Infinity");
}

double real_of(const json_t *value)
{
    return json_is_string(value) ? strtod(json_string_value(value), NULL) : json_number_value(value);
}

void add(json_t *object, const char *key, json_t *value)
{
    json_object_set_new(object, key, value);
}

json_t *add_list(json_t *object, const char *key)
{
    json_t *list = json_array();
    add(object, key, list);
    return list;
}

void add_text(void *list, const char *text)
{
    json_array_append_new(list, text_value(text));
}

const char *text_at(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

double real_at(const json_t *object, const char *key)
{
    return real_of(json_object_get(object, key));
}

long long integer_at(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

bool true_at(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

short_text format_tensor(tenon_type type, const tenon_shape *shape)
{
    short_text formatted = {""};
    tenon_format_tensor(formatted.text, sizeof formatted.text, type, shape);
    return formatted;
}

short_text format_bytes(long long bytes)
{
    short_text formatted;
    if (bytes < 1024)
        snprintf(formatted.text, sizeof formatted.text, "%lld B", bytes);
    else if (bytes < 1 << 20)
        snprintf(formatted.text, sizeof formatted.text, "%.1f KiB", (double)bytes / 1024);
    else
        snprintf(formatted.text, sizeof formatted.text, "%.1f MiB", (double)bytes / (1 << 20));
    return formatted;
}
