/* The INI spelling. inih tells comments, headings and keys apart. Its limits are process-wide variables that
 * a library must leave alone, so it is fed one unindented line at a time, cut to fit its buffer, and a value
 * is taken from the whole line. */
#include "config/reader.h"

#include <ini.h>
#include <stdio.h>

enum { MOST_HEADING_BYTES = 49 }; /* inih cuts longer ones */

typedef struct ini_file {
    settings *all;
    place at;
    char *rest;
    char *line;
    bool heading_pending;
    bool line_pending; /* inih has a line that it should pass to the handler */
    section *current;
    tenon_status status;
} ini_file;

static bool starts_comment(char letter)
{
    return letter == ';' || letter == '#';
}

static tenon_status check_heading(const place *at, const char *line)
{
    const char *closing = strchr(line, ']');
    if (!closing)
        return MISTAKE_AT(at, "the heading '%.100s' lacks its ']'", line);
    if (closing - line - 1 > MOST_HEADING_BYTES)
        return MISTAKE_AT(at, "the heading is too long: a name has at most %d bytes",
                          SETTINGS_MOST_NAME_BYTES);
    const char *after = closing + 1 + strspn(closing + 1, " \t");
    if (*after && !starts_comment(*after))
        return MISTAKE_AT(at, "'%.100s' follows the heading; give it a line of its own", after);
    return TENON_OK;
}

/* Text that was pasted from a web page has them for blanks. From the first quote on, they may be meant. */
static void replace_no_break_spaces(char *line)
{
    char *kept = line;
    for (bool quoted = false; *line; line++) {
        quoted |= *line == '"' || *line == '\'';
        if (!quoted && line[0] == '\xc2' && line[1] == '\xa0')
            *++line = ' ';
        *kept++ = *line;
    }
    *kept = '\0';
}

static char *cut_line(ini_file *file)
{
    char *line = file->rest;
    char *end = line + strcspn(line, "\r\n");
    file->rest = end + (end[0] == '\r' && end[1] == '\n') + (end[0] != '\0');
    *end = '\0';
    file->at.line++;
    replace_no_break_spaces(line);
    /* Files that were joined have a byte-order mark in the middle too. */
    return word_trim(strncmp(line, "\xef\xbb\xbf", 3) == 0 ? line + 3 : line);
}

static tenon_status not_a_setting(const ini_file *file)
{
    return MISTAKE_AT(&file->at, "expected 'key = value' or '[section]', not '%.100s'", file->line);
}

static char *feed_line(char *buffer, int capacity, void *self)
{
    ini_file *file = self;
    if (file->heading_pending) {
        /* inih reports a section only with a key, so an empty one is made up. */
        snprintf(buffer, (size_t)capacity, "=");
        file->heading_pending = false;
        return buffer;
    }
    if (file->line_pending)
        file->status = not_a_setting(file);
    if (file->status != TENON_OK || !*file->rest)
        return NULL;
    file->line = cut_line(file);
    file->line_pending = *file->line && !starts_comment(*file->line);
    file->heading_pending = *file->line == '[';
    if (file->heading_pending)
        file->status = check_heading(&file->at, file->line);
    snprintf(buffer, (size_t)capacity - 2, "%s", file->line);
    return file->status == TENON_OK ? buffer : NULL;
}

/* Takes "runtime", "plugin.NAME" or "model.NAME". */
static tenon_status open_heading(ini_file *file, const char *heading)
{
    static const char *const kinds[] = {
        [SECTION_RUNTIME] = "runtime", [SECTION_PLUGIN] = "plugin", [SECTION_MODEL] = "model"};
    char copy[MOST_HEADING_BYTES + 1];
    snprintf(copy, sizeof copy, "%s", heading);
    char *name = copy;
    const char *word = word_trim(strsep(&name, "."));
    for (section_kind kind = SECTION_RUNTIME; kind <= SECTION_MODEL; kind++)
        if (word_equal(word, kinds[kind]) && (kind == SECTION_RUNTIME) == !name)
            return settings_open_section(file->all, &file->at, kind,
                                         name ? word_unquote(word_trim(name)) : "", &file->current);
    const char *nearest = word_nearest(word, kinds, 3);
    if (!name && word_distance(word, nearest) > 2)
        return MISTAKE_AT(&file->at,
                          "unknown section [%s]; expected [runtime], [plugin.NAME] or [model.NAME]", heading);
    bool named = nearest != kinds[SECTION_RUNTIME];
    return MISTAKE_AT(&file->at, "unknown section [%s]; did you mean [%s%s%s]?", heading, nearest,
                      named ? "." : "",
                      !named ? ""
                      : name ? name
                             : "NAME");
}

/* A comment starts after a blank, outside quotes. A quote counts only where a value or list item begins. */
static tenon_status cut_comment(const place *at, char *value)
{
    bool item_begins = true;
    for (char *next = value; *next; next++) {
        if (starts_comment(*next) && (next == value || strchr(" \t", next[-1]))) {
            *next = '\0';
            break;
        }
        if (item_begins && (*next == '"' || *next == '\'')) {
            char *closing = strchr(next + 1, *next);
            if (!closing)
                return MISTAKE_AT(at, "the quote in %.100s is not closed", next);
            /* Later quotes may be part of a text, as in a function's signature. */
            const char *rest = closing + 1 + strspn(closing + 1, " \t\r\n\v\f");
            if (next == value + strspn(value, " \t") && *rest && *rest != ',' && !starts_comment(*rest))
                return MISTAKE_AT(at, "'%.100s' follows the closing quote", rest);
            next = closing;
            if (starts_comment(next[1]))
                next[1] = '\0';
        }
        item_begins = strchr(",[", *next) || (item_begins && strchr(" \t", *next));
    }
    return TENON_OK;
}

static tenon_status put_line(ini_file *file, const char *key)
{
    if (!file->current)
        return MISTAKE_AT(&file->at, "'%.100s' comes before any section, such as [runtime]", key);
    char *value = strpbrk(file->line, "=:");
    if (!value)
        return not_a_setting(file);
    TENON_TRY(cut_comment(&file->at, ++value));
    return settings_put(file->all, &file->at, file->current, key, word_unquote(word_trim(value)));
}

static int take_line(void *self, const char *heading, const char *key, const char *cut_value)
{
    (void)cut_value;
    ini_file *file = self;
    file->line_pending = false;
    file->status = *file->line == '[' ? open_heading(file, heading) : put_line(file, key);
    return 1;
}

tenon_status settings_read_ini(settings *all, place at, char *text, size_t bytes)
{
    if (memchr(text, '\0', bytes)) {
        at.line = 1;
        for (const char *next = text; *next; next++)
            at.line += *next == '\n';
        return MISTAKE_AT(&at, "the file is binary or UTF-16; save it as UTF-8 text");
    }
    ini_file file = {.all = all, .at = at, .rest = text};
    int result = ini_parse_stream(feed_line, &file, take_line, &file);
    if (file.status != TENON_OK || result == 0)
        return file.status;
    return result < 0 ? NO_MEMORY_AT(&at) : MISTAKE_AT(&at, "a heading or key is malformed");
}
