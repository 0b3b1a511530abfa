/* What the INI and YAML readers share. */
#ifndef TENON_CONFIG_READER_H
#define TENON_CONFIG_READER_H

#include "config/settings.h"

enum {
    SETTINGS_MAX_FILE_BYTES = 1 << 20,
    SETTINGS_MAX_ENTRIES = 1024, /* sections in all, keys in a section, and items in a list */
    SETTINGS_MAX_NAME_BYTES = 40,
};

/* Where something was written, and where a mistake in it is recorded. */
typedef struct place {
    const char *file; /* NULL for an override */
    uint32_t line;    /* 0: the file as a whole */
    call *call;
} place;

TENON_PRINTF(3, 4) void place_record(const place *at, tenon_status status, const char *format, ...);

#define FAIL_AT(at, status, ...) (place_record(at, status, __VA_ARGS__), (status))
#define MISTAKE_AT(at, ...) FAIL_AT(at, TENON_ERROR_CONFIG, __VA_ARGS__)
#define NO_MEMORY_AT(at) FAIL_AT(at, TENON_ERROR_MEMORY, "out of memory while reading the settings")

/* These find or add a section or key. They copy the texts, except at->file, which must last. */
tenon_status settings_open_section(settings *all, const place *at, section_kind kind, const char *name,
                                   section **opened);
tenon_status settings_put(settings *all, const place *at, section *within, const char *key,
                          const char *value);

/* `text` ends with a NUL after its `bytes`. */
tenon_status settings_read_ini(settings *all, place at, char *text, size_t bytes);
tenon_status settings_read_yaml(settings *all, place at, const char *text, size_t bytes);

/* Words. Case is ASCII's, whatever the application's locale. */

void word_lower(char *word);
bool word_equal(const char *a, const char *b);
/* These two cut the text in place. Quotes go only if one pair encloses it all. */
char *word_trim(char *text);
char *word_unquote(char *text);
/* The fewest insertions, deletions, replacements and swaps that turn one into the other, ignoring case. */
size_t word_distance(const char *a, const char *b);
const char *word_nearest(const char *word, const char *const *known, size_t count);

#endif
