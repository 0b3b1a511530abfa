/* The YAML spelling. libcyaml loads only keys that its schema names and gives no positions, so libyaml first
 * outlines the file: its keys, their lines, and the form of each value. The outline becomes a schema in which
 * every value is text, and libcyaml loads the values into one array of slots. */
#include "config/reader.h"

#include <cyaml/cyaml.h>
#include <yaml.h>

enum { MOST_KEYS = 8 * SETTINGS_MOST_ENTRIES, MOST_DEPTH = 4 /* plugins, a name, a label, a key */ };
enum { MOST_LABEL_BYTES = 255 };

typedef enum form { FORM_NOTHING, FORM_TEXT, FORM_LIST, FORM_MAPPING } form;

typedef struct outline {
    struct outline *next;
    struct outline *children;
    struct outline *earlier_anchored;
    const char *key;
    const char *anchor;
    form form;
    uint32_t line;
    uint32_t slot;
} outline;

typedef struct slot {
    char *text;
    char **items;
    uint32_t item_count;
} slot;

typedef struct yaml_file {
    settings *all;
    settings scratch; /* holds the outline and schema */
    place at;
    const char *text;
    yaml_parser_t parser;
    yaml_event_t event;
    outline *last_anchored;
    uint32_t slot_count;
    const slot *slots;
} yaml_file;

/* The outline */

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
    *copy = settings_copy(&file->scratch, (const char *)text, strlen((const char *)text));
    return *copy ? TENON_OK : NO_MEMORY_AT(&file->at);
}

static tenon_status keep_anchor(yaml_file *file, outline *entry, const yaml_char_t *anchor)
{
    if (!anchor)
        return TENON_OK;
    TENON_TRY(keep_text(file, anchor, &entry->anchor));
    entry->earlier_anchored = file->last_anchored;
    file->last_anchored = entry;
    return TENON_OK;
}

static tenon_status outline_alias(yaml_file *file, outline *entry)
{
    const char *name = (const char *)file->event.data.alias.anchor;
    const outline *anchored = file->last_anchored;
    while (anchored && strcmp(anchored->anchor, name) != 0)
        anchored = anchored->earlier_anchored;
    if (!anchored)
        return MISTAKE_AT(&file->at, "*%.100s does not name an earlier value or list", name);
    entry->form = anchored->form;
    return TENON_OK;
}

static bool is_null(const yaml_event_t *scalar)
{
    const char *text = (const char *)scalar->data.scalar.value;
    return scalar->data.scalar.plain_implicit &&
           (!*text || strcmp(text, "~") == 0 || word_equal(text, "null"));
}

static tenon_status outline_list(yaml_file *file, outline *entry)
{
    for (uint32_t count = 0;; count++) {
        TENON_TRY(advance(file));
        if (file->event.type == YAML_SEQUENCE_END_EVENT)
            return TENON_OK;
        if (file->event.type != YAML_SCALAR_EVENT)
            return MISTAKE_AT(&file->at, "the items of '%.100s' must be plain values", entry->key);
        if (count == SETTINGS_MOST_ENTRIES)
            return MISTAKE_AT(&file->at, "the list has more than %d items", SETTINGS_MOST_ENTRIES);
        if (strchr((const char *)file->event.data.scalar.value, ','))
            return MISTAKE_AT(&file->at, "an item of '%.100s' holds a comma", entry->key);
        entry->form = FORM_LIST;
    }
}

/* Adds the key that is the current event. */
static tenon_status outline_key(yaml_file *file, outline *parent, outline **added)
{
    if (file->event.type != YAML_SCALAR_EVENT)
        return MISTAKE_AT(&file->at, "a key must be a plain word");
    const char *key = (const char *)file->event.data.scalar.value;
    if (strcmp(key, "<<") == 0)
        return MISTAKE_AT(&file->at, "merging with '<<' is not supported; write the keys out");
    if (file->slot_count == MOST_KEYS)
        return MISTAKE_AT(&file->at, "the file has more than %d keys", MOST_KEYS);
    outline **link = &parent->children;
    for (; *link; link = &(*link)->next)
        if (word_equal((*link)->key, key))
            return MISTAKE_AT(&file->at, "'%.100s' is already given on line %u", key, (*link)->line);
    *added = *link = settings_alloc(&file->scratch, sizeof **link);
    if (!*link)
        return NO_MEMORY_AT(&file->at);
    **link = (outline){.line = file->at.line, .slot = file->slot_count++};
    parent->form = FORM_MAPPING;
    return keep_text(file, file->event.data.scalar.value, &(*link)->key);
}

static tenon_status outline_value(yaml_file *file, outline *entry, int depth)
{
    TENON_TRY(advance(file));
    switch (file->event.type) {
    case YAML_ALIAS_EVENT: return outline_alias(file, entry);
    case YAML_SCALAR_EVENT:
        entry->form = is_null(&file->event) ? FORM_NOTHING : FORM_TEXT;
        return keep_anchor(file, entry, file->event.data.scalar.anchor);
    case YAML_SEQUENCE_START_EVENT:
        TENON_TRY(keep_anchor(file, entry, file->event.data.sequence_start.anchor));
        return outline_list(file, entry);
    default: break;
    }
    if (depth == MOST_DEPTH)
        return MISTAKE_AT(&file->at, "'%.100s' takes a value or a list, not further keys", entry->key);
    for (;;) {
        TENON_TRY(advance(file));
        if (file->event.type == YAML_MAPPING_END_EVENT)
            return TENON_OK;
        outline *child;
        TENON_TRY(outline_key(file, entry, &child));
        TENON_TRY(outline_value(file, child, depth + 1));
    }
}

static tenon_status outline_file(yaml_file *file, outline *root)
{
    TENON_TRY(advance(file)); /* the stream starts */
    for (bool first = true;; first = false) {
        TENON_TRY(advance(file));
        if (file->event.type == YAML_STREAM_END_EVENT)
            return TENON_OK;
        place start = file->at;
        outline *later = first ? root : settings_alloc(&file->scratch, sizeof *later);
        if (!later)
            return NO_MEMORY_AT(&start);
        *later = (outline){.key = "the file", .line = start.line};
        TENON_TRY(outline_value(file, later, 0));
        if (!first && later->form != FORM_NOTHING)
            return MISTAKE_AT(&start, "a second document starts here; the file must hold one");
        TENON_TRY(advance(file)); /* the document ends */
    }
}

/* The schema. Every mapping lies over the whole array of slots. */

static const cyaml_schema_value_t text_schema = {
    CYAML_VALUE_STRING(CYAML_FLAG_POINTER, char, 0, CYAML_UNLIMITED)};

static tenon_status describe_mapping(yaml_file *file, const outline *mapping, cyaml_schema_value_t *schema)
{
    size_t count = 0;
    for (const outline *child = mapping->children; child; child = child->next)
        count++;
    cyaml_schema_field_t *field = settings_alloc(&file->scratch, (count + 1) * sizeof *field);
    if (!field)
        return NO_MEMORY_AT(&file->at);
    *schema = (cyaml_schema_value_t){
        .type = CYAML_MAPPING, .data_size = file->slot_count * sizeof(slot), .mapping.fields = field};
    for (const outline *child = mapping->children; child; child = child->next, field++) {
        uint32_t base = child->slot * sizeof(slot);
        field->key = child->key;
        switch (child->form) {
        case FORM_NOTHING: field->value.type = CYAML_IGNORE; break;
        case FORM_MAPPING: TENON_TRY(describe_mapping(file, child, &field->value)); break;
        case FORM_TEXT:
            field->data_offset = base + offsetof(slot, text);
            field->value = text_schema;
            break;
        case FORM_LIST:
            field->data_offset = base + offsetof(slot, items);
            field->count_offset = base + offsetof(slot, item_count);
            field->count_size = sizeof(uint32_t);
            field->value = (cyaml_schema_value_t){
                CYAML_VALUE_SEQUENCE(CYAML_FLAG_POINTER, char *, &text_schema, 0, CYAML_UNLIMITED)};
        }
    }
    return TENON_OK;
}

/* From the slots to the settings */

static const char *join_items(yaml_file *file, const slot *list)
{
    size_t bytes = 1;
    for (uint32_t i = 0; i < list->item_count; i++)
        bytes += strlen(list->items[i]) + 2;
    char *joined = settings_alloc(&file->scratch, bytes);
    char *end = joined;
    for (uint32_t i = 0; joined && i < list->item_count; i++)
        end = stpcpy(stpcpy(end, i ? ", " : ""), list->items[i]);
    return joined;
}

static tenon_status expect_keys(yaml_file *file, const outline *entry)
{
    file->at.line = entry->line;
    if (entry->form == FORM_TEXT || entry->form == FORM_LIST)
        return MISTAKE_AT(&file->at, "%.100s must hold 'key: value' pairs", entry->key);
    return TENON_OK;
}

/* A plugin's `LABEL: {KEY: ...}` means `LABEL.KEY: ...`. `label` is "" at the top of a section. */
static tenon_status put_keys(yaml_file *file, const outline *mapping, section *within, const char *label)
{
    for (const outline *child = mapping->children; child; child = child->next) {
        const slot *loaded = &file->slots[child->slot];
        file->at.line = child->line;
        if (child->form == FORM_MAPPING && within->kind != SECTION_PLUGIN)
            return MISTAKE_AT(&file->at, "'%.100s' takes a value or a list, not further keys", child->key);
        if (child->form == FORM_MAPPING) {
            TENON_TRY(put_keys(file, child, within, child->key));
            continue;
        }
        if (strlen(label) > MOST_LABEL_BYTES)
            return MISTAKE_AT(&file->at, "'%.100s...' is longer than %d bytes", label, MOST_LABEL_BYTES);
        const char *value = child->form == FORM_TEXT ? loaded->text : join_items(file, loaded);
        char *key = settings_alloc(&file->scratch, strlen(label) + strlen(child->key) + 2);
        if (!value || !key)
            return NO_MEMORY_AT(&file->at);
        stpcpy(stpcpy(stpcpy(key, label), *label ? "." : ""), child->key);
        TENON_TRY(settings_put(file->all, &file->at, within, key, value));
    }
    return TENON_OK;
}

static tenon_status put_section(yaml_file *file, const outline *entry, section_kind kind)
{
    section *within;
    TENON_TRY(expect_keys(file, entry));
    TENON_TRY(settings_open_section(file->all, &file->at, kind, kind == SECTION_RUNTIME ? "" : entry->key,
                                    &within));
    return put_keys(file, entry, within, "");
}

static tenon_status put_group(yaml_file *file, const outline *group)
{
    static const char *const known[] = {"runtime", "plugins", "models"};
    if (word_equal(group->key, "runtime"))
        return put_section(file, group, SECTION_RUNTIME);
    file->at.line = group->line;
    bool plugins = word_equal(group->key, "plugins");
    if (!plugins && !word_equal(group->key, "models"))
        return MISTAKE_AT(&file->at,
                          "unknown key '%.100s' at the top level; did you mean '%s'? "
                          "The keys are runtime, plugins, models",
                          group->key, word_nearest(group->key, known, 3));
    TENON_TRY(expect_keys(file, group));
    for (const outline *entry = group->children; entry; entry = entry->next)
        TENON_TRY(put_section(file, entry, plugins ? SECTION_PLUGIN : SECTION_MODEL));
    return TENON_OK;
}

static tenon_status load_values(yaml_file *file, const outline *root, size_t bytes)
{
    static const cyaml_config_t quiet = {.mem_fn = cyaml_mem, .log_level = CYAML_LOG_ERROR};
    TENON_TRY(expect_keys(file, root));
    if (root->form == FORM_NOTHING)
        return TENON_OK;
    cyaml_schema_value_t schema;
    TENON_TRY(describe_mapping(file, root, &schema));
    schema.flags = CYAML_FLAG_POINTER;
    cyaml_data_t *slots = NULL;
    cyaml_err_t error = cyaml_load_data((const uint8_t *)file->text, bytes, &quiet, &schema, &slots, NULL);
    /* The syntax has passed once, so libyaml can only have run out of memory. */
    if (error == CYAML_ERR_OOM || error == CYAML_ERR_LIBYAML_PARSER || error == CYAML_ERR_LIBYAML_PARSER_INIT)
        return NO_MEMORY_AT(&file->at);
    if (error != CYAML_OK)
        return MISTAKE_AT(&file->at, "%s", cyaml_strerror(error));
    file->slots = slots;
    tenon_status status = TENON_OK;
    for (const outline *group = root->children; group && status == TENON_OK; group = group->next)
        status = put_group(file, group);
    cyaml_free(&quiet, &schema, slots, 0);
    return status;
}

tenon_status settings_read_yaml(settings *all, place at, const char *text, size_t bytes)
{
    yaml_file file = {.all = all, .at = at, .text = text};
    if (!yaml_parser_initialize(&file.parser))
        return NO_MEMORY_AT(&at);
    yaml_parser_set_input_string(&file.parser, (const unsigned char *)text, bytes);
    outline root = {0};
    tenon_status status = outline_file(&file, &root);
    yaml_event_delete(&file.event);
    yaml_parser_delete(&file.parser);
    if (status == TENON_OK)
        status = load_values(&file, &root, bytes);
    settings_free(&file.scratch);
    return status;
}
