/* The file as a whole: its entry points, their inputs, outputs and state, and the metadata. */
#include <stdio.h>

#include "plugins/common/obstacles.h"
#include "tflite.h"

enum { MAX_ENTRY_POINTS = 1024 };

fb_vector file_range(builder *gb, uint64_t offset, uint64_t size)
{
    importer *im = gb->importer;
    if (offset > im->file.size || size > im->file.size - offset)
        malformed(gb, "the file is truncated or damaged: it has %zu bytes, but refers to %llu at offset %llu",
                  im->file.size, (unsigned long long)size, (unsigned long long)offset);
    return (fb_vector){&im->file, (size_t)offset, (size_t)size, 1};
}

fb_vector buffer_bytes(builder *gb, uint64_t index)
{
    fb_vector buffers = tenon_fb_vector_of(gb->importer->model, MODEL_BUFFERS, 4);
    if (index >= buffers.count) {
        if (index > 0)
            malformed(gb, "buffer %llu is used, but the file has %zu", (unsigned long long)index,
                      buffers.count);
        return file_range(gb, 0, 0);
    }
    fb_table buffer = tenon_fb_table_at(buffers, index);
    uint64_t offset = tenon_fb_uint(buffer, BUFFER_OFFSET, 8, 0);
    if (offset > 1) /* 1 is what the converter writes until it knows the offset */
        return file_range(gb, offset, tenon_fb_uint(buffer, BUFFER_SIZE, 8, 0));
    return tenon_fb_vector_of(buffer, BUFFER_DATA, 1);
}

void count_items(builder *gb, size_t items)
{
    require_intact(gb);
    if (items > MAX_ITEMS - gb->importer->items_read)
        fail(gb, TENON_ERROR_LIMIT, "the model has more than %d operators and operands", MAX_ITEMS);
    gb->importer->items_read += (uint32_t)items;
}

/* The signature with this key, or for an empty key the first subgraph's, which may be an absent table. */
static fb_table choose_signature(builder *gb, const char *key)
{
    fb_vector signatures = tenon_fb_vector_of(gb->importer->model, MODEL_SIGNATURES, 4);
    char offered[1024] = "";
    for (size_t i = 0; i < signatures.count; i++) {
        fb_table signature = tenon_fb_table_at(signatures, i);
        fb_vector own_key = tenon_fb_vector_of(signature, SIGNATURE_KEY, 1);
        if (*key ? tenon_fb_equals(own_key, key) : tenon_fb_uint(signature, SIGNATURE_SUBGRAPH, 4, 0) == 0)
            return signature;
        size_t used = strlen(offered);
        snprintf(offered + used, sizeof offered - used, "%s'%s'", i ? ", " : "", name_of(own_key).text);
    }
    if (*key)
        malformed(gb, "the file has no signature '%s'; it has %s", key, *offered ? offered : "none");
    return tenon_fb_table_from(&gb->importer->file, 0);
}

static void add_update(builder *gb, tensor state, tensor current)
{
    if (state && current && current != state)
        CALL_HOST(gb, add_update, state, current);
}

static void add_metadata(builder *gb)
{
    fb_vector entries = tenon_fb_vector_of(gb->importer->model, MODEL_METADATA, 4);
    for (size_t i = 0; i < entries.count; i++) {
        fb_table entry = tenon_fb_table_at(entries, i);
        short_text key = name_of(tenon_fb_vector_of(entry, METADATA_NAME, 1));
        fb_vector bytes = buffer_bytes(gb, tenon_fb_uint(entry, METADATA_BUFFER, 4, 0));
        require_intact(gb);
        CALL_HOST(gb, add_metadata, key.text, tenon_fb_bytes(bytes), bytes.count);
    }
    fb_vector description = tenon_fb_vector_of(gb->importer->model, MODEL_DESCRIPTION, 1);
    require_intact(gb);
    if (description.count)
        CALL_HOST(gb, add_metadata, "description", tenon_fb_bytes(description), description.count);
}

static void convert_entry(builder *gb, void *context)
{
    importer *im = gb->importer;
    fb_table signature = *(const fb_table *)context;
    uint64_t subgraph = tenon_fb_uint(signature, SIGNATURE_SUBGRAPH, 4, 0);
    survey_operators(gb, subgraph);
    scope top = open_scope(gb, subgraph, 0);
    add_ports(&top, signature, false);
    if (im->findings[subgraph].has_vela_operator)
        initialise_first(&top);
    convert_operators(&top);
    add_ports(&top, signature, true);
    refuse_obstacles(gb);
    for (size_t i = 0; i < top.tensors.count; i++) {
        add_update(gb, top.slots[i].state, top.slots[i].parts[0]);
        label_tensor(&top, (int64_t)i);
    }
    for (uint32_t i = 0; i < im->variable_count; i++) {
        add_update(gb, im->variables[i].state, im->variables[i].current);
        im->variables[i].is_shared = im->variables[i].state != NULL;
    }
    free_temporary(gb, top.slots);
}

static void add_entry(builder *gb, fb_table signature)
{
    importer *im = gb->importer;
    im->has_custom = im->is_resized = false;
    im->body_depth = im->trial_depth = 0;
    for (uint32_t i = 0; i < im->variable_count; i++)
        im->variables[i].current = NULL;
    short_text key = name_of(tenon_fb_vector_of(signature, SIGNATURE_KEY, 1));
    import_entry(gb, key.text, im->entry == 1, convert_entry, &signature);
    if (im->entry == 1)
        add_metadata(gb);
}

/* Damage in a subgraph that nothing uses is no reason to refuse the file. */
static size_t tensor_count(importer *im, size_t subgraph)
{
    bool was_corrupt = im->file.corrupt;
    size_t count = tenon_fb_vector_of(tenon_fb_table_at(im->subgraphs, subgraph), SUBGRAPH_TENSORS, 4).count;
    im->file.corrupt = was_corrupt;
    return count;
}

void open_model(builder *gb)
{
    importer *im = gb->importer;
    im->model = tenon_fb_root(&im->file);
    im->subgraphs = tenon_fb_vector_of(im->model, MODEL_SUBGRAPHS, 4);
    uint32_t version = (uint32_t)tenon_fb_uint(im->model, MODEL_VERSION, 4, 0);
    if (version != 3)
        refuse(gb, "the file has schema version %u; only 3 is supported", version);
    if (im->subgraphs.count == 0)
        malformed(gb, "the file has no subgraph");
}

fb_table subgraph_at(builder *gb, uint64_t index)
{
    fb_vector subgraphs = gb->importer->subgraphs;
    if (index >= subgraphs.count)
        malformed(gb, "subgraph %llu is used, but the file has %zu", (unsigned long long)index,
                  subgraphs.count);
    return tenon_fb_table_at(subgraphs, index);
}

void for_each_entry(builder *gb, void (*visit)(builder *gb, fb_table signature))
{
    importer *im = gb->importer;
    fb_table first = choose_signature(gb, im->settings->signature);
    fb_vector signatures = tenon_fb_vector_of(im->model, MODEL_SIGNATURES, 4);
    im->has_several_entries = signatures.count > (first.at ? 1 : 0);
    im->entry = 1;
    visit(gb, first);
    for (size_t i = 0; i < signatures.count && im->entry < MAX_ENTRY_POINTS; i++)
        if (tenon_fb_table_at(signatures, i).at != first.at) {
            im->entry++;
            visit(gb, tenon_fb_table_at(signatures, i));
        }
}

static void convert_model(builder *gb)
{
    importer *im = gb->importer;
    open_model(gb);
    im->findings = temporary(gb, im->subgraphs.count, sizeof *im->findings);
    for (size_t i = 1; i < im->subgraphs.count; i++)
        im->findings[i].first_tensor = im->findings[i - 1].first_tensor + tensor_count(im, i - 1);
    for_each_entry(gb, add_entry);
}

builder builder_for(importer *im, tenon_call *call, const tenon_graph *graph)
{
    return (builder){.call = call,
                     .graph = graph,
                     .importer = im,
                     .damage_flags = {&im->file.corrupt},
                     .damage_message =
                         "the file is truncated or damaged: an offset or index in it leads nowhere"};
}

tenon_status import_model(void *self, tenon_call *call, const tenon_source *source, const tenon_graph *graph)
{
    importer state = {.settings = self, .file = {source->data, source->bytes, false}};
    builder gb = builder_for(&state, call, graph);
    return build(&gb, convert_model);
}
