/* The INI reader: inih's ini_parse_stream() with a line reader and a handler.
 *
 * inih's options are process-wide variables, which a library must leave alone. With their defaults it cuts
 * lines at 200 bytes, joins an indented line to the one before, finds comments inside quotes, and reports no
 * section that has no key. So the line reader removes indentation and opens the sections, and the handler
 * takes the key from inih but the value from the whole line. */
#include "config/reader.h"

#include <ini.h>
#include <stdio.h>

enum { MAX_HEADING_BYTES = 49 }; /* as much as inih keeps */

typedef struct ini_file {
    settings *all;
    place at;
    char *rest;
    char *line;
    bool expects_key; /* inih has been given a line that is no heading or comment */
    section *current;
    tenon_status status;
} ini_file;

static bool starts_comment(char letter)
{
    return letter == ';' || letter == '#';
}

/* Text pasted from a web page has no-break spaces for blanks. Those after a quote may be meant, and stay. */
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

/* Takes "runtime", "plugin.NAME" or "model.NAME". */
static tenon_status open_section(ini_file *file, const char *heading)
{
    static const char *const kinds[] = {
        [SECTION_RUNTIME] = "runtime", [SECTION_PLUGIN] = "plugin", [SECTION_MODEL] = "model"};
    char copy[MAX_HEADING_BYTES + 1];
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

static tenon_status read_heading(ini_file *file)
{
    char *closing = strchr(file->line, ']');
    if (!closing)
        return MISTAKE_AT(&file->at, "the heading '%.100s' lacks its ']'", file->line);
    if (closing - file->line - 1 > MAX_HEADING_BYTES)
        return MISTAKE_AT(&file->at, "the heading is too long: a name has at most %d bytes",
                          SETTINGS_MAX_NAME_BYTES);
    const char *after = closing + 1 + strspn(closing + 1, " \t");
    if (*after && !starts_comment(*after))
        return MISTAKE_AT(&file->at, "'%.100s' follows the heading; give it a line of its own", after);
    *closing = '\0';
    return open_section(file, file->line + 1);
}

/* inih's line reader. It ends the file at the first mistake. */
static char *read_line(char *buffer, int capacity, void *self)
{
    ini_file *file = self;
    if (file->expects_key)
        file->status = not_a_setting(file);
    if (file->status != TENON_OK || !*file->rest)
        return NULL;
    file->line = cut_line(file);
    snprintf(buffer, (size_t)capacity - 2, "%s", file->line);
    if (*file->line == '[')
        file->status = read_heading(file);
    else
        file->expects_key = *file->line && !starts_comment(*file->line);
    return file->status == TENON_OK ? buffer : NULL;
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

static int handle_key(void *self, const char *heading, const char *key, const char *cut_value)
{
    (void)heading, (void)cut_value;
    ini_file *file = self;
    file->expects_key = false;
    file->status = put_line(file, key);
    return file->status == TENON_OK;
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
    int result = ini_parse_stream(read_line, &file, handle_key, &file);
    if (file.status != TENON_OK || result == 0)
        return file.status;
    if (result < 0)
        return NO_MEMORY_AT(&at);
    at.line = (uint32_t)result;
    return MISTAKE_AT(&at, "a heading or key is malformed");
}
