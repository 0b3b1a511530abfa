/* Turns a section's texts into the typed values that its options declare. */
#include "config/reader.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

typedef struct option_reader {
    settings *all;
    place at;
    const tenon_option *option;
    char name[160]; /* for messages: "cpu.isa" */
} option_reader;

typedef struct unit {
    const char *name;
    int64_t factor;
} unit;

static const unit byte_units[] = {{"", 1},          {"B", 1},        {"KiB", 1 << 10},   {"MiB", 1 << 20},
                                  {"GiB", 1 << 30}, {"K", 1 << 10},  {"M", 1 << 20},     {"G", 1 << 30},
                                  {"kB", 1000},     {"MB", 1000000}, {"GB", 1000000000}, {NULL, 0}};
static const unit time_units[] = {
    {"ns", 1},           {"us", 1000},         {"\xc2\xb5s", 1000},  {"ms", 1000000}, {"s", 1000000000},
    {"sec", 1000000000}, {"min", 60000000000}, {"h", 3600000000000}, {NULL, 0}};

static const char *section_title(const section *within)
{
    return within->kind == SECTION_RUNTIME ? "runtime" : within->name;
}

static tenon_status report_value(const option_reader *r, const char *text, const char *expected)
{
    return MISTAKE_AT(&r->at, "%s must be %s, not '%.200s'", r->name, expected, text);
}

/* False if there is no digit, or on overflow. */
static bool read_digits(const char **text, int64_t *number)
{
    const char *start = *text;
    for (*number = 0; **text >= '0' && **text <= '9'; ++*text)
        if (__builtin_mul_overflow(*number, 10, number) ||
            __builtin_add_overflow(*number, **text - '0', number))
            return false;
    return *text != start;
}

/* Such as "1.5 GiB". Zero needs no unit. */
static bool read_quantity(const char *text, const unit *units, int64_t *number)
{
    int64_t whole;
    if (!read_digits(&text, &whole))
        return false;
    const char *fraction = text + (*text == '.');
    size_t places = strspn(fraction, "0123456789");
    text = fraction + places + strspn(fraction + places, " \t");
    *number = 0;
    if (!whole && !places && !*text)
        return true;
    while (units->name && !word_equal(units->name, text))
        units++;
    if (!units->name || (places && units->factor == 1))
        return false;
    int64_t part = 0;
    while (places--)
        part = (part + (fraction[places] - '0') * units->factor) / 10;
    return !__builtin_mul_overflow(whole, units->factor, number) &&
           !__builtin_add_overflow(*number, part, number);
}

static tenon_status read_bool(const option_reader *r, tenon_value *value)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};
    for (size_t i = 0; i < sizeof words / sizeof *words; i++) {
        if (word_equal(value->text, words[i])) {
            value->number = (int64_t)(i % 2);
            value->text = words[i % 2];
            return TENON_OK;
        }
    }
    return report_value(r, value->text, "true or false (or yes, no, on, off)");
}

static tenon_status read_int(const option_reader *r, tenon_value *value)
{
    bool bounded = r->option->least || r->option->most;
    int64_t least = bounded ? r->option->least : INT64_MIN, most = bounded ? r->option->most : INT64_MAX;
    const char *rest = value->text + (*value->text == '-' || *value->text == '+');
    if (read_digits(&rest, &value->number) && !*rest) {
        value->number *= *value->text == '-' ? -1 : 1;
        if (value->number >= least && value->number <= most)
            return TENON_OK;
    }
    char expected[80];
    snprintf(expected, sizeof expected, "a whole number from %" PRId64 " to %" PRId64, least, most);
    return report_value(r, value->text, bounded ? expected : "a whole number");
}

/* Replaces *text with the choice as it is declared. */
static tenon_status read_choice(const option_reader *r, const char **text, int64_t *index)
{
    const char *choices = r->option->choices ? r->option->choices : "";
    char *rest = arena_copy(r->at.call, &r->all->memory, choices, strlen(choices));
    if (!rest)
        return NO_MEMORY_AT(&r->at);
    char *first = rest;
    *index = 0;
    for (const char *choice; (choice = strtok_r(rest, " ", &rest)); ++*index) {
        if (word_equal(choice, *text)) {
            *text = choice;
            return TENON_OK;
        }
    }
    const char *nearest = ""; /* among the words that strtok_r() has left */
    for (const char *word = first, *end = first + strlen(choices); word < end; word += strlen(word) + 1)
        if (*word && (!*nearest || word_distance(*text, word) < word_distance(*text, nearest)))
            nearest = word;
    return MISTAKE_AT(&r->at, "%s cannot be '%.200s'; did you mean '%s'? The choices are: %s", r->name, *text,
                      nearest, choices);
}

static tenon_status read_list(const option_reader *r, tenon_value *value)
{
    size_t length = strlen(value->text), capacity = 1;
    for (size_t i = 0; i < length; i++)
        capacity += value->text[i] == ',';
    if (capacity > SETTINGS_MAX_ENTRIES)
        return MISTAKE_AT(&r->at, "%s has more than %d items", r->name, SETTINGS_MAX_ENTRIES);
    size_t bracket = length >= 2 && value->text[0] == '[' && value->text[length - 1] == ']';
    char *rest = arena_copy(r->at.call, &r->all->memory, value->text + bracket, length - 2 * bracket);
    const char **items = arena_alloc(r->at.call, &r->all->memory, 1, capacity * sizeof *items);
    if (!rest || !items)
        return NO_MEMORY_AT(&r->at);
    value->items = items;
    while (rest) {
        const char *item = word_unquote(word_trim(strsep(&rest, ",")));
        int64_t index;
        if (*item && r->option->choices)
            TENON_TRY(read_choice(r, &item, &index));
        if (*item)
            items[value->item_count++] = item;
    }
    return TENON_OK;
}

/* The result is absolute, so that it survives a change of the working directory. */
static tenon_status read_path(const option_reader *r, tenon_value *value)
{
    const char *file = r->at.file ? r->at.file : "";
    /* U+2018 to U+201F, as a word processor leaves them. */
    if (strncmp(value->text, "\xe2\x80", 2) == 0 && (value->text[2] & 0xf8) == 0x98)
        return MISTAKE_AT(&r->at, "%s starts with a curly quote; use a straight one", r->name);
    if (strchr(value->text, '\n'))
        return MISTAKE_AT(&r->at, "%s holds a line break", r->name);
    if (!*value->text || *value->text == '/')
        return TENON_OK;
    char working[PATH_MAX] = "";
    if (*file != '/' && !getcwd(working, sizeof working))
        return FAIL_AT(&r->at, TENON_ERROR_IO, "%s is relative, and the working directory is unknown",
                       r->name);
    const char *slash = strrchr(file, '/');
    int folder_length = slash ? (int)(slash - file) + 1 : 0;
    size_t bytes = strlen(working) + 1 + (size_t)folder_length + strlen(value->text) + 1;
    char *path = arena_alloc(r->at.call, &r->all->memory, 1, bytes);
    if (!path)
        return NO_MEMORY_AT(&r->at);
    snprintf(path, bytes, "%s%s%.*s%s", working, *working ? "/" : "", folder_length, file, value->text);
    value->text = path;
    return TENON_OK;
}

static tenon_status read_value(const option_reader *r, tenon_value *value)
{
    switch (r->option->type) {
    case TENON_OPTION_TEXT: return TENON_OK;
    case TENON_OPTION_BOOL: return read_bool(r, value);
    case TENON_OPTION_INT: return read_int(r, value);
    case TENON_OPTION_CHOICE: return read_choice(r, &value->text, &value->number);
    case TENON_OPTION_LIST: return read_list(r, value);
    case TENON_OPTION_LIBRARY: return strchr(value->text, '/') ? read_path(r, value) : TENON_OK;
    case TENON_OPTION_PATH: return read_path(r, value);
    case TENON_OPTION_BYTES:
        if (read_quantity(value->text, byte_units, &value->number))
            return TENON_OK;
        return report_value(r, value->text, "a size such as 4096, 512KiB or 64MiB");
    case TENON_OPTION_DURATION:
        if (read_quantity(value->text, time_units, &value->number))
            return TENON_OK;
        return report_value(r, value->text, "a time with its unit, such as 500ms, 2s or 1min");
    }
    return FAIL_AT(&r->at, TENON_ERROR_PLUGIN, "%s is declared with an unknown type", r->name);
}

static bool is_family(const tenon_option *option)
{
    return strncmp(option->name, "*.", 2) == 0;
}

/* The ".KEY" of "LABEL.KEY", or NULL if there is no label. */
static const char *after_label(const char *key)
{
    const char *dot = strrchr(key, '.');
    return dot != key ? dot : NULL;
}

bool option_takes_key(const tenon_option *option, const char *key)
{
    if (!is_family(option))
        return word_equal(key, option->name);
    return after_label(key) && word_equal(after_label(key), option->name + 1);
}

static tenon_status keep_origin(const option_reader *r, const setting *given, tenon_value *value)
{
    size_t bytes = given->file ? strlen(given->file) + sizeof ":4294967295" : 0;
    char *origin = bytes ? arena_alloc(r->at.call, &r->all->memory, 1, bytes) : NULL;
    if (bytes && !origin)
        return NO_MEMORY_AT(&r->at);
    if (origin)
        snprintf(origin, bytes, "%s:%u", given->file, given->line);
    value->origin = origin ? origin : "override";
    return TENON_OK;
}

/* `given` may be NULL. */
static tenon_status read_setting(option_reader r, const section *within, const setting *given,
                                 tenon_value *value)
{
    const char *default_value = r.option->default_value ? r.option->default_value : "";
    *value = (tenon_value){.size = sizeof *value, .text = "", .origin = "default", .label = ""};
    if (given) {
        r.at = (place){given->file, given->line, r.at.call};
        snprintf(r.name, sizeof r.name, "%s.%s", section_title(within), given->key);
        value->text = given->value;
        TENON_TRY(keep_origin(&r, given, value));
    } else {
        snprintf(r.name, sizeof r.name, "the default of %s", r.option->name);
        value->text = default_value;
    }
    return *value->text || *default_value ? read_value(&r, value) : TENON_OK;
}

static tenon_status read_members(option_reader r, const section *within, tenon_value *family)
{
    size_t count = 0;
    for (const setting *given = within ? within->settings : NULL; given; given = given->next)
        count += option_takes_key(r.option, given->key);
    if (!count)
        return TENON_OK;
    const tenon_value **members = arena_alloc(r.at.call, &r.all->memory, 1, count * sizeof *members);
    if (!members)
        return NO_MEMORY_AT(&r.at);
    family->members = members;
    for (const setting *given = within->settings; given; given = given->next) {
        if (!option_takes_key(r.option, given->key))
            continue;
        tenon_value *member = arena_alloc(r.at.call, &r.all->memory, 1, sizeof *member);
        char *label =
            arena_copy(r.at.call, &r.all->memory, given->key, (size_t)(after_label(given->key) - given->key));
        if (!member || !label)
            return NO_MEMORY_AT(&r.at);
        TENON_TRY(read_setting(r, within, given, member));
        member->label = label;
        members[family->member_count++] = member;
    }
    return TENON_OK;
}

tenon_status section_values(settings *all, const section *within, const tenon_option *options, uint32_t count,
                            tenon_value *values, call *c)
{
    for (uint32_t i = 0; i < count; i++) {
        const setting *given = is_family(&options[i]) ? NULL : section_setting(within, options[i].name);
        option_reader r = {.all = all, .at = {.call = c}, .option = &options[i]};
        TENON_TRY(read_setting(r, within, given, &values[i]));
        if (is_family(&options[i]))
            TENON_TRY(read_members(r, within, &values[i]));
    }
    return TENON_OK;
}

static size_t key_distance(const char *key, const tenon_option *option)
{
    return is_family(option) && after_label(key) ? word_distance(after_label(key), option->name + 1)
                                                 : word_distance(key, option->name);
}

static tenon_status report_unknown_key(const section *within, const setting *given,
                                       const tenon_option *options, uint32_t count, call *c)
{
    char known[768] = "";
    const tenon_option *nearest = options;
    for (uint32_t i = 0; i < count; i++) {
        size_t used = strlen(known);
        snprintf(known + used, sizeof known - used, "%s%s", i ? ", " : "", options[i].name);
        if (key_distance(given->key, &options[i]) < key_distance(given->key, nearest))
            nearest = &options[i];
    }
    place at = {given->file, given->line, c};
    if (!count)
        return MISTAKE_AT(&at, "unknown key '%.100s': %s has none", given->key, section_title(within));
    return MISTAKE_AT(&at, "unknown key '%.100s' for %s; did you mean '%s'? The keys are %s", given->key,
                      section_title(within), nearest->name, known);
}

tenon_status section_check_keys(const section *within, const tenon_option *options, uint32_t count, call *c)
{
    for (const setting *given = within ? within->settings : NULL; given; given = given->next) {
        uint32_t i = 0;
        while (i < count && !option_takes_key(&options[i], given->key))
            i++;
        if (i == count)
            return report_unknown_key(within, given, options, count, c);
    }
    return TENON_OK;
}
