/* Which files are read, in what order, and the overrides after them. */
#include "config/reader.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

static tenon_status cannot_read(const place *at, int error)
{
    char text[128];
    return FAIL_AT(at, error == ENOMEM ? TENON_ERROR_MEMORY : TENON_ERROR_IO, "cannot read the settings: %s",
                   strerror_r(error, text, sizeof text));
}

static bool is_yaml(const char *suffix)
{
    return word_equal(suffix, ".yaml") || word_equal(suffix, ".yml");
}

static tenon_status read_stream(settings *all, const place *at, FILE *stream, char *text)
{
    size_t bytes = fread(text, 1, SETTINGS_MAX_FILE_BYTES + 1, stream);
    if (ferror(stream))
        return cannot_read(at, errno);
    if (bytes > SETTINGS_MAX_FILE_BYTES)
        return FAIL_AT(at, TENON_ERROR_LIMIT, "a settings file holds at most %d bytes",
                       SETTINGS_MAX_FILE_BYTES);
    text[bytes] = '\0';
    const char *suffix = strrchr(at->file, '.');
    if (suffix && is_yaml(suffix))
        return settings_read_yaml(all, *at, text, bytes);
    return settings_read_ini(all, *at, text, bytes);
}

static tenon_status read_file(settings *all, const char *path, call *c)
{
    place at = {arena_copy(c, &all->memory, path, strlen(path)), 0, c};
    if (!at.file)
        return NO_MEMORY_AT(&at);
    FILE *stream = fopen(path, "re");
    if (!stream)
        return cannot_read(&at, errno);
    char *text = malloc(SETTINGS_MAX_FILE_BYTES + 1);
    tenon_status status = text ? read_stream(all, &at, stream, text) : NO_MEMORY_AT(&at);
    free(text);
    fclose(stream);
    return status;
}

static const char *join(call *c, settings *all, const char *first, const char *between, const char *last)
{
    char *path = arena_alloc(c, &all->memory, 1, strlen(first) + strlen(between) + strlen(last) + 1);
    if (path)
        stpcpy(stpcpy(stpcpy(path, first), between), last);
    return path;
}

/* Anything else may be a README, a plugin, or a copy that an editor or a package manager left. */
static bool is_snippet(const char *name)
{
    const char *suffix = strrchr(name, '.');
    return suffix && (is_yaml(suffix) || word_equal(suffix, ".ini") || word_equal(suffix, ".conf"));
}

/* Release 1.0 read a file of any name, so one that holds settings is not passed over in silence. */
static void warn_if_settings(const char *path, call *c)
{
    settings found = {0};
    call quiet;
    call_begin(&quiet, TENON_PHASE_CONFIGURE, NULL);
    if (read_file(&found, path, &quiet) == TENON_OK && found.sections)
        call_warn(c, TENON_ERROR_CONFIG, NULL,
                  "%s holds settings, but is not read: end its name in .ini, or else in .disabled", path);
    arena_free(&found.memory);
}

static tenon_status read_if_present(settings *all, const char *directory, const char *name, call *c)
{
    place at = {join(c, all, directory, "/", name), 0, c};
    struct stat status;
    if (!at.file)
        return NO_MEMORY_AT(&at);
    if (stat(at.file, &status) != 0)
        return errno == ENOENT || !is_snippet(name) ? TENON_OK : cannot_read(&at, errno);
    if (S_ISREG(status.st_mode) && is_snippet(name))
        return read_file(all, at.file, c);
    if (S_ISREG(status.st_mode))
        warn_if_settings(at.file, c);
    return TENON_OK;
}

static int is_no_leftover(const struct dirent *entry)
{
    static const char leftovers[][12] = {".*",     "*~",         "#*#",      "*.bak",   "*.old", "*.orig",
                                         "*.save", "*.disabled", "*.dpkg-*", "*.ucf-*", "*.rpm*"};
    for (size_t i = 0; i < sizeof leftovers / sizeof *leftovers; i++)
        if (fnmatch(leftovers[i], entry->d_name, 0) == 0)
            return false;
    return true;
}

static int by_name(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

/* Reads the files in the folder, if there is one, whose path is `stem` followed by `ending`. */
static tenon_status read_snippets(settings *all, const char *stem, const char *ending, call *c)
{
    place at = {join(c, all, stem, "", ending), 0, c};
    if (!at.file)
        return NO_MEMORY_AT(&at);
    struct dirent **entries;
    int count = scandir(at.file, &entries, is_no_leftover, by_name);
    if (count < 0)
        return errno == ENOENT ? TENON_OK : cannot_read(&at, errno);
    tenon_status status = TENON_OK;
    for (int i = 0; i < count; i++) {
        if (status == TENON_OK)
            status = read_if_present(all, at.file, entries[i]->d_name, c);
        free(entries[i]);
    }
    free(entries);
    return status;
}

static tenon_status read_file_or_folder(settings *all, const char *path, call *c)
{
    struct stat status;
    if (!path || !*path)
        return TENON_OK;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode) ? read_snippets(all, path, "", c)
                                                               : read_file(all, path, c);
}

static tenon_status read_defaults(settings *all, const char *file, call *c)
{
    TENON_TRY(read_file(all, file, c));
    return read_snippets(all, file, ".d", c);
}

static tenon_status read_system(settings *all, const char *directory, call *c)
{
    TENON_TRY(read_if_present(all, directory, "tenon.ini", c));
    TENON_TRY(read_if_present(all, directory, "tenon.yaml", c));
    TENON_TRY(read_if_present(all, directory, "tenon.yml", c));
    return read_snippets(all, directory, "/conf.d", c);
}

/* Besides "PLUGIN.KEY", takes the sections' full names: "plugin.NAME.KEY" and "model.NAME.KEY". */
static tenon_status apply_override(settings *all, const char *override, call *c)
{
    place at = {NULL, 0, c};
    char *value = arena_copy(c, &all->memory, override, strlen(override));
    if (!value)
        return NO_MEMORY_AT(&at);
    char *name = word_trim(strsep(&value, "="));
    section_kind kind = strncasecmp(name, "model.", 6) == 0 ? SECTION_MODEL : SECTION_PLUGIN;
    bool has_prefix = kind == SECTION_MODEL || strncasecmp(name, "plugin.", 7) == 0;
    if (has_prefix)
        name = strchr(name, '.') + 1;
    /* A model's name may hold dots, and so may a plugin's key. */
    char *key = kind == SECTION_MODEL ? strrchr(name, '.') : strchr(name, '.');
    if (!value || !key)
        return MISTAKE_AT(&at, "the override '%.200s' is not runtime.KEY=VALUE or PLUGIN.KEY=VALUE",
                          override);
    *key++ = '\0';
    if (!has_prefix && word_equal(name, "runtime"))
        kind = SECTION_RUNTIME;
    section *within;
    TENON_TRY(settings_open_section(all, &at, kind, kind == SECTION_RUNTIME ? "" : name, &within));
    return settings_put(all, &at, within, key, word_unquote(word_trim(value)));
}

tenon_status settings_read(settings *all, const settings_sources *sources, call *c)
{
    if (sources->defaults_file && *sources->defaults_file)
        TENON_TRY(read_defaults(all, sources->defaults_file, c));
    TENON_TRY(read_file_or_folder(all, sources->config_file, c));
    if (!sources->config_file && sources->system_directory)
        TENON_TRY(read_system(all, sources->system_directory, c));
    for (const char *const *each = sources->more_config_files; each && *each; each++)
        TENON_TRY(read_file_or_folder(all, *each, c));
    for (uint32_t i = 0; i < sources->override_count; i++)
        TENON_TRY(apply_override(all, sources->overrides[i], c));
    return TENON_OK;
}
