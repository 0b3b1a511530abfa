/* Messages, reports and memory for the tenon command. A command builds its report as JSON and prints its text
 * from that, so the two cannot disagree. Running out of memory ends the process with a message. */
#ifndef TOOLS_OUTPUT_H
#define TOOLS_OUTPUT_H

#include <jansson.h>
#include <tenon/inspect.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

enum { EXIT_DONE = 0, EXIT_FAILED = 1, EXIT_USAGE = 2 };

void output_start(void);
void output_finish(void);
__attribute__((returns_nonnull)) void *must_allocate(size_t count, size_t bytes); /* zeroed */
TENON_PRINTF(1, 2) __attribute__((returns_nonnull)) char *must_format(const char *format, ...);

/* Adds to the text in an array, or replaces it, as far as it fits. */
TENON_PRINTF(3, 4) void append_text(char *text, size_t capacity, const char *format, ...);
#define APPEND(array, ...) append_text(array, sizeof(array), __VA_ARGS__)
#define WRITE(array, ...) ((array)[0] = '\0', APPEND(array, __VA_ARGS__))

/* A list that owns its texts, which a NULL follows. All zeros is an empty one. */
typedef struct word_list {
    const char **words;
    uint32_t count;
} word_list;
void take_word(word_list *list, const char *allocated);
void free_words(word_list *list);
#define ADD_WORD(list, ...) take_word(list, must_format(__VA_ARGS__))

/* A copy, to be freed, in which control characters and bytes that are not UTF-8 are written as \xNN. */
char *printable(const char *text);

/* One printable line on standard output, or a message, which is never printed twice, on standard error. The
 * functions free the text. */
void print_allocated_line(char *text);
void print_message(tenon_severity severity, char *text);
#define print_line(...) print_allocated_line(must_format(__VA_ARGS__))
#define print_error(...) print_message(TENON_SEVERITY_ERROR, must_format(__VA_ARGS__))
#define print_warning(...) print_message(TENON_SEVERITY_WARNING, must_format(__VA_ARGS__))
/* An error starts with the `file` that it concerns, unless that is NULL or the message has it. */
void print_failure_message(const tenon_failure *failure, const char *file);
/* Replaces the terminal's last line, until the next output. NULL erases it. For tools/cli/progress.h. */
void set_status_line(const char *line);
bool has_status_line(void);
/* The latest message that was not a warning, as the members of a failed command's JSON, or NULL. */
const json_t *last_error(void);

#define REFUSE(...) (print_error(__VA_ARGS__), false)
#define REFUSE_READ(path) REFUSE("cannot read %s: %s", path, strerror(errno))

/* Like json_string() and json_real(), but they never fail: bad UTF-8 is escaped, and a number that is not
 * finite becomes a text. */
json_t *text_value(const char *text);
json_t *real_value(double number);
/* The value is taken over. add_list() returns the new list, which the object owns. */
void add(json_t *object, const char *key, json_t *value);
json_t *add_list(json_t *object, const char *key);
/* Appends what json_pack() makes of the other arguments. */
#define ADD_ITEM(list, ...) json_array_append_new(list, json_pack(__VA_ARGS__))
void add_text(void *list, const char *text); /* a tenon_line_fn */

/* Members of a report. Absent ones read as "", 0 and false. */
const char *text_at(const json_t *object, const char *key);
double real_of(const json_t *value);
double real_at(const json_t *object, const char *key);
long long integer_at(const json_t *object, const char *key);
bool true_at(const json_t *object, const char *key);

#define FOR_EACH(item, object, key)                                                                          \
    for (size_t item##_index = 0; ((item) = json_array_get(json_object_get(object, key), item##_index));     \
         item##_index++)

#define FOR_EACH_MEMBER(at, object)                                                                          \
    for (void *(at) = json_object_iter(object); (at); (at) = json_object_iter_next(object, at))

/* Texts that live until the end of the statement that makes them. */
typedef struct short_text {
    char text[384];
} short_text;

short_text format_tensor(tenon_type type, const tenon_shape *shape);
short_text format_bytes(long long bytes);

static inline const char *plural(long long count)
{
    return count == 1 ? "" : "s";
}

#endif
