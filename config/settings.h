/* The settings model that the INI and YAML readers fill, and the typed reading of its values.
 * Functions that fail record "FILE:LINE: cause" in the call. */
#ifndef TENON_CONFIG_SETTINGS_H
#define TENON_CONFIG_SETTINGS_H

#include "core/base/arena.h"

typedef struct setting {
    struct setting *next;
    const char *key;   /* in lower case */
    const char *value; /* unquoted; a list's items are separated by commas */
    const char *file;  /* NULL for an override */
    uint32_t line;
} setting;

typedef enum section_kind { SECTION_RUNTIME, SECTION_PLUGIN, SECTION_MODEL } section_kind;

/* The keys of the runtime, a plugin or a model, in order of first mention. Each has its latest value. */
typedef struct section {
    struct section *next;
    section_kind kind;
    const char *name; /* "" for the runtime */
    const char *file; /* where it is first mentioned, or NULL */
    uint32_t line;
    setting *settings; /* may be empty */
} section;

/* Starts zeroed, and its memory holds all that these functions return. */
typedef struct settings {
    section *sections;
    arena memory;
} settings;

typedef struct settings_sources {
    const char *defaults_file;    /* NULL: none */
    const char *config_file;      /* or a folder. NULL: the files in system_directory */
    const char *system_directory; /* holds tenon.ini or tenon.yaml, and conf.d; may be NULL or absent */
    const char *const *overrides; /* "runtime.KEY=VALUE" or "PLUGIN.KEY=VALUE" */
    uint32_t override_count;
    const char *const *more_config_files; /* ends with NULL; may be NULL */
} settings_sources;

tenon_status settings_read(settings *all, const settings_sources *sources, call *c);

/* `name` is ignored for the runtime. These two give NULL if there is none, and accept a NULL section. */
const section *settings_section(const settings *all, section_kind kind, const char *name);
const setting *section_setting(const section *within, const char *key);

/* Whether the key is the option's name or, for a family, one of its members'. */
bool option_takes_key(const tenon_option *option, const char *key);
/* Fills one value for each option, from the section (which may be NULL) or else from its default. */
tenon_status section_values(settings *all, const section *within, const tenon_option *options, uint32_t count,
                            tenon_value *values, call *c);
/* Fails on a key of the section (which may be NULL) that is not among the options, naming the nearest that
 * is. */
tenon_status section_check_keys(const section *within, const tenon_option *options, uint32_t count, call *c);

#endif
