/* The YAML reader. libyaml parses the file into a tree that keeps each key's line, libcyaml checks the top
 * level against a declared schema, and the tree is copied into the settings.
 *
 * The schema ends at the top level. libcyaml cannot declare a mapping with free keys (the names of plugins
 * and models, and a plugin's options), or a value that may be either text or a list (any setting), and it
 * does not say on which line a value stood. */
#include "config/reader.h"

#include <cyaml/cyaml.h>
#include <yaml.h>

enum { MAX_KEYS = 8 * SETTINGS_MAX_ENTRIES, MAX_DEPTH = 4 /* plugins, a name, a label, a key */ };
enum { MAX_LABEL_BYTES = 255 };

typedef enum form { FORM_NOTHING, FORM_TEXT, FORM_LIST, FORM_MAPPING } form;

/* A key with its value, or an item of a list. */
typedef struct node {
    struct node *next;
    struct node *children; /* a mapping's keys */
    struct node *previous_anchored;
    const char *key;
    const char *text; /* of FORM_TEXT and FORM_LIST */
    const char *anchor;
    form form;
    uint32_t line;
} node;

typedef struct yaml_file {
    settings *all;
    arena scratch; /* holds the tree */
    place at;
    const char *text;
    yaml_parser_t parser;
    yaml_event_t event;
    node *last_anchored;
    uint32_t key_count;
} yaml_file;

/* Parsing */

static tenon_status report_syntax(yaml_file *file)
{
    const yaml_parser_t *parser = &file->parser;
    if (parser->error == YAML_MEMORY_ERROR || !parser->problem)
        return NO_MEMORY_AT(&file->at);
    if (parser->error == YAML_READER_ERROR) {
        file->at.line = 1;
        for (size_t i = 0; i < parser->problem_offset; i++)
            file->at.line += file->text[i] == '\n';
        return MISTAKE_AT(&file->at, "%s; save the file as UTF-8 text", parser->problem);
    }
    file->at.line = (uint32_t)parser->problem_mark.line + 1;
    if (parser->buffer.pointer && *parser->buffer.pointer == '\t')
        return MISTAKE_AT(&file->at, "YAML is indented with spaces, not tabs");
    if (!parser->context)
        return MISTAKE_AT(&file->at, "%s", parser->problem);
    return MISTAKE_AT(&file->at, "%s (%s that starts on line %zu)", parser->problem, parser->context,
                      parser->context_mark.line + 1);
}

static tenon_status advance(yaml_file *file)
{
    yaml_event_delete(&file->event);
    if (!yaml_parser_parse(&file->parser, &file->event))
        return report_syntax(file);
    const yaml_event_t *event = &file->event;
    file->at.line = (uint32_t)event->start_mark.line + 1;
    if (event->type == YAML_SCALAR_EVENT && memchr(event->data.scalar.value, 0, event->data.scalar.length))
        return MISTAKE_AT(&file->at, "the text holds a NUL character");
    return TENON_OK;
}

static tenon_status keep_text(yaml_file *file, const yaml_char_t *text, const char **copy)
{
    *copy = arena_copy(file->at.call, &file->scratch, (const char *)text, strlen((const char *)text));
    return *copy ? TENON_OK : NO_MEMORY_AT(&file->at);
}

static tenon_status keep_anchor(yaml_file *file, node *entry, const yaml_char_t *anchor)
{
    if (!anchor)
        return TENON_OK;
    TENON_TRY(keep_text(file, anchor, &entry->anchor));
    entry->previous_anchored = file->last_anchored;
    file->last_anchored = entry;
    return TENON_OK;
}

static tenon_status resolve_alias(yaml_file *file, node *entry)
{
    const char *name = (const char *)file->event.data.alias.anchor;
    const node *anchored = file->last_anchored;
    while (anchored && strcmp(anchored->anchor, name) != 0)
        anchored = anchored->previous_anchored;
    if (!anchored)
        return MISTAKE_AT(&file->at, "*%.100s does not name an earlier value or list", name);
    entry->form = anchored->form;
    entry->text = anchored->text;
    return TENON_OK;
}

static bool is_null(const yaml_event_t *scalar)
{
    const char *text = (const char *)scalar->data.scalar.value;
    return scalar->data.scalar.plain_implicit &&
           (!*text || strcmp(text, "~") == 0 || word_equal(text, "null"));
}

static tenon_status parse_scalar(yaml_file *file, node *entry)
{
    entry->form = is_null(&file->event) ? FORM_NOTHING : FORM_TEXT;
    TENON_TRY(keep_text(file, file->event.data.scalar.value, &entry->text));
    return keep_anchor(file, entry, file->event.data.scalar.anchor);
}

/* A setting holds a list as one text, with commas between the items. */
static tenon_status join_items(yaml_file *file, node *sequence, const node *items)
{
    size_t bytes = 1;
    for (const node *item = items; item; item = item->next)
        bytes += strlen(item->text) + 2;
    char *end = arena_alloc(file->at.call, &file->scratch, 1, bytes);
    if (!end)
        return NO_MEMORY_AT(&file->at);
    sequence->text = end;
    sequence->form = items ? FORM_LIST : FORM_NOTHING;
    for (const node *item = items; item; item = item->next)
        end = stpcpy(stpcpy(end, item->text), item->next ? ", " : "");
    return TENON_OK;
}

static tenon_status parse_list(yaml_file *file, node *entry)
{
    node *items = NULL, **link = &items;
    for (uint32_t count = 0;; count++, link = &(*link)->next) {
        TENON_TRY(advance(file));
        if (file->event.type == YAML_SEQUENCE_END_EVENT)
            return join_items(file, entry, items);
        if (file->event.type != YAML_SCALAR_EVENT)
            return MISTAKE_AT(&file->at, "the items of '%.100s' must be plain values", entry->key);
        if (count == SETTINGS_MAX_ENTRIES)
            return MISTAKE_AT(&file->at, "the list has more than %d items", SETTINGS_MAX_ENTRIES);
        if (strchr((const char *)file->event.data.scalar.value, ','))
            return MISTAKE_AT(&file->at, "an item of '%.100s' holds a comma", entry->key);
        *link = arena_alloc(file->at.call, &file->scratch, 1, sizeof **link);
        TENON_TRY(*link ? parse_scalar(file, *link) : NO_MEMORY_AT(&file->at));
    }
}

/* Adds the key that is the current event. */
static tenon_status parse_key(yaml_file *file, node *parent, node **added)
{
    if (file->event.type != YAML_SCALAR_EVENT)
        return MISTAKE_AT(&file->at, "a key must be a plain word");
    const char *key = (const char *)file->event.data.scalar.value;
    if (strcmp(key, "<<") == 0)
        return MISTAKE_AT(&file->at, "merging with '<<' is not supported; write the keys out");
    if (file->key_count++ == MAX_KEYS)
        return MISTAKE_AT(&file->at, "the file has more than %d keys", MAX_KEYS);
    node **link = &parent->children;
    for (; *link; link = &(*link)->next)
        if (word_equal((*link)->key, key))
            return MISTAKE_AT(&file->at, "'%.100s' is already given on line %u", key, (*link)->line);
    node *name = arena_alloc(file->at.call, &file->scratch, 1,
                             sizeof *name); /* an alias may refer to the key itself */
    *added = *link = arena_alloc(file->at.call, &file->scratch, 1, sizeof **link);
    TENON_TRY(name && *link ? parse_scalar(file, name) : NO_MEMORY_AT(&file->at));
    **link = (node){.key = name->text, .line = file->at.line};
    parent->form = FORM_MAPPING;
    return TENON_OK;
}

static tenon_status parse_value(yaml_file *file, node *entry, int depth)
{
    TENON_TRY(advance(file));
    switch (file->event.type) {
    case YAML_ALIAS_EVENT: return resolve_alias(file, entry);
    case YAML_SCALAR_EVENT: return parse_scalar(file, entry);
    case YAML_SEQUENCE_START_EVENT:
        TENON_TRY(keep_anchor(file, entry, file->event.data.sequence_start.anchor));
        return parse_list(file, entry);
    default: break;
    }
    if (depth == MAX_DEPTH)
        return MISTAKE_AT(&file->at, "'%.100s' takes a value or a list, not further keys", entry->key);
    for (;;) {
        TENON_TRY(advance(file));
        if (file->event.type == YAML_MAPPING_END_EVENT)
            return TENON_OK;
        node *child;
        TENON_TRY(parse_key(file, entry, &child));
        TENON_TRY(parse_value(file, child, depth + 1));
    }
}

static tenon_status parse_file(yaml_file *file, node *root)
{
    TENON_TRY(advance(file)); /* the stream starts */
    for (bool first = true;; first = false) {
        TENON_TRY(advance(file));
        if (file->event.type == YAML_STREAM_END_EVENT)
            return TENON_OK;
        place start = file->at;
        node *later = first ? root : arena_alloc(file->at.call, &file->scratch, 1, sizeof *later);
        if (!later)
            return NO_MEMORY_AT(&start);
        *later = (node){.key = "the file", .line = start.line};
        TENON_TRY(parse_value(file, later, 0));
        if (!first && later->form != FORM_NOTHING)
            return MISTAKE_AT(&start, "a second document starts here; the file must hold one");
        TENON_TRY(advance(file)); /* the document ends */
    }
}

/* From the tree to the settings */

static tenon_status expect_keys(yaml_file *file, const node *entry)
{
    file->at.line = entry->line;
    if (entry->form == FORM_TEXT || entry->form == FORM_LIST)
        return MISTAKE_AT(&file->at, "%.100s must hold 'key: value' pairs", entry->key);
    return TENON_OK;
}

/* A plugin's `LABEL: {KEY: ...}` means `LABEL.KEY: ...`. `label` is "" at the top of a section. */
static tenon_status put_keys(yaml_file *file, const node *mapping, section *within, const char *label)
{
    for (const node *child = mapping->children; child; child = child->next) {
        file->at.line = child->line;
        if (child->form == FORM_MAPPING && within->kind != SECTION_PLUGIN)
            return MISTAKE_AT(&file->at, "'%.100s' takes a value or a list, not further keys", child->key);
        if (child->form == FORM_MAPPING) {
            TENON_TRY(put_keys(file, child, within, child->key));
            continue;
        }
        if (strlen(label) > MAX_LABEL_BYTES)
            return MISTAKE_AT(&file->at, "'%.100s...' is longer than %d bytes", label, MAX_LABEL_BYTES);
        char *key = arena_alloc(file->at.call, &file->scratch, 1, strlen(label) + strlen(child->key) + 2);
        if (!key)
            return NO_MEMORY_AT(&file->at);
        stpcpy(stpcpy(stpcpy(key, label), *label ? "." : ""), child->key);
        TENON_TRY(
            settings_put(file->all, &file->at, within, key, child->form == FORM_NOTHING ? "" : child->text));
    }
    return TENON_OK;
}

static tenon_status put_section(yaml_file *file, const node *entry, section_kind kind)
{
    section *within;
    TENON_TRY(expect_keys(file, entry));
    TENON_TRY(settings_open_section(file->all, &file->at, kind, kind == SECTION_RUNTIME ? "" : entry->key,
                                    &within));
    return put_keys(file, entry, within, "");
}

/* Each key of the top level holds the sections of one kind. */
static const cyaml_schema_field_t top_level[] = {
    [SECTION_RUNTIME] = CYAML_FIELD_IGNORE("runtime", CYAML_FLAG_OPTIONAL),
    [SECTION_PLUGIN] = CYAML_FIELD_IGNORE("plugins", CYAML_FLAG_OPTIONAL),
    [SECTION_MODEL] = CYAML_FIELD_IGNORE("models", CYAML_FLAG_OPTIONAL),
    CYAML_FIELD_END};
static const cyaml_schema_value_t schema = {CYAML_VALUE_MAPPING(CYAML_FLAG_POINTER, char, top_level)};

static section_kind nearest_kind(const char *key)
{
    section_kind nearest = SECTION_RUNTIME;
    for (section_kind kind = SECTION_PLUGIN; kind <= SECTION_MODEL; kind++)
        if (word_distance(key, top_level[kind].key) < word_distance(key, top_level[nearest].key))
            nearest = kind;
    return nearest;
}

static tenon_status check_schema(yaml_file *file, const node *root, size_t bytes)
{
    static const cyaml_config_t config = {
        .mem_fn = cyaml_mem, .log_level = CYAML_LOG_ERROR, .flags = CYAML_CFG_CASE_INSENSITIVE};
    cyaml_data_t *loaded = NULL;
    cyaml_err_t error = cyaml_load_data((const uint8_t *)file->text, bytes, &config, &schema, &loaded, NULL);
    cyaml_free(&config, &schema, loaded, 0);
    /* The syntax has passed once, so libyaml can only have run out of memory. */
    if (error == CYAML_ERR_OOM || error == CYAML_ERR_LIBYAML_PARSER || error == CYAML_ERR_LIBYAML_PARSER_INIT)
        return NO_MEMORY_AT(&file->at);
    /* libcyaml does not say which key it refused. */
    for (const node *group = root->children; group && error == CYAML_ERR_INVALID_KEY; group = group->next) {
        const char *nearest = top_level[nearest_kind(group->key)].key;
        file->at.line = group->line;
        if (!word_equal(group->key, nearest))
            return MISTAKE_AT(&file->at,
                              "unknown key '%.100s' at the top level; did you mean '%s'? "
                              "The keys are runtime, plugins, models",
                              group->key, nearest);
    }
    return error == CYAML_OK ? TENON_OK : MISTAKE_AT(&file->at, "%s", cyaml_strerror(error));
}

static tenon_status put_file(yaml_file *file, const node *root, size_t bytes)
{
    TENON_TRY(expect_keys(file, root));
    if (root->form == FORM_MAPPING)
        TENON_TRY(check_schema(file, root, bytes));
    for (const node *group = root->children; group; group = group->next) {
        section_kind kind = nearest_kind(group->key);
        TENON_TRY(kind == SECTION_RUNTIME ? put_section(file, group, kind) : expect_keys(file, group));
        for (const node *named = group->children; named && kind != SECTION_RUNTIME; named = named->next)
            TENON_TRY(put_section(file, named, kind));
    }
    return TENON_OK;
}

tenon_status settings_read_yaml(settings *all, place at, const char *text, size_t bytes)
{
    yaml_file file = {.all = all, .at = at, .text = text};
    if (!yaml_parser_initialize(&file.parser))
        return NO_MEMORY_AT(&at);
    yaml_parser_set_input_string(&file.parser, (const unsigned char *)text, bytes);
    node root = {0};
    tenon_status status = parse_file(&file, &root);
    yaml_event_delete(&file.event);
    yaml_parser_delete(&file.parser);
    if (status == TENON_OK)
        status = put_file(&file, &root, bytes);
    arena_free(&file.scratch);
    return status;
}
