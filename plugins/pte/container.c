/* The headers and segments of .pte and .ptd files, their named data, and the header of a payload. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "pte.h"

enum { HEADER_MAGIC = 8, PROGRAM_SEGMENT_AREA = 24, DATA_FILE_SEGMENT_AREA = 32 };
enum { PAYLOAD_GRAPH = 10, PAYLOAD_GRAPH_SIZE = 14, PAYLOAD_DATA = 18, PAYLOAD_DATA_SIZE = 22 };
enum { CONSTANT_OFFSET, CONSTANT_SIZE, CONSTANT_KEY };

typedef struct named_entry {
    bytes key, data;
    fb_table layout;
} named_entry;

bytes bytes_of(fb_vector vector)
{
    return (bytes){tenon_fb_bytes(vector), vector.count};
}

bytes part_of(builder *gb, bytes whole, uint64_t offset, uint64_t size)
{
    if (offset > whole.size || size > whole.size - offset)
        malformed(gb, "the file is damaged or cut short: %llu bytes at %llu lie outside a part of %zu",
                  (unsigned long long)size, (unsigned long long)offset, whole.size);
    return (bytes){offset ? whole.data + offset : whole.data, (size_t)size};
}

bytes tail_of(builder *gb, bytes whole, uint64_t offset)
{
    return part_of(gb, whole, offset, offset < whole.size ? whole.size - offset : 0);
}

bytes segment_at(builder *gb, const container *from, uint64_t index)
{
    fb_table segment = tenon_fb_table_at(from->segments, index);
    uint64_t size = tenon_fb_uint(segment, SEGMENT_SIZE, 8, 0);
    return part_of(gb, from->segment_area, size ? tenon_fb_uint(segment, SEGMENT_OFFSET, 8, 0) : 0, size);
}

static int compare_keys(const void *first, const void *second)
{
    const bytes *a = first;
    const bytes *b = second;
    return a->size != b->size ? (a->size > b->size) - (a->size < b->size) : memcmp(a->data, b->data, a->size);
}

static void add_named_data(builder *gb, const container *from, fb_vector list)
{
    importer *im = gb->importer;
    spend(gb, list.count);
    named_entry *all = temporary(gb, im->named_count + list.count, sizeof *all);
    if (im->named_count)
        memcpy(all, im->named, im->named_count * sizeof *all);
    free_temporary(gb, im->named);
    im->named = all;
    for (size_t i = 0; i < list.count; i++) {
        fb_table entry = tenon_fb_table_at(list, i);
        bytes key = bytes_of(tenon_fb_vector_of(entry, NAMED_KEY, 1));
        spend(gb, key.size / 256);
        all[im->named_count++] =
            (named_entry){key, segment_at(gb, from, tenon_fb_uint(entry, NAMED_SEGMENT, 4, 0)),
                          tenon_fb_child(entry, NAMED_LAYOUT)};
    }
    qsort(all, im->named_count, sizeof *all, compare_keys);
}

static bool has_header(const container *file, const char *magic, size_t length)
{
    return file->buffer.size >= HEADER_MAGIC + 4 &&
           memcmp(file->buffer.data + HEADER_MAGIC, magic, length) == 0;
}

static void find_segments(builder *gb, container *file, size_t position_at)
{
    bytes whole = {file->buffer.data, file->buffer.size};
    file->segment_area = tail_of(gb, whole, tenon_fb_load(&file->buffer, position_at, 8));
}

void open_program(builder *gb, const tenon_source *source)
{
    importer *im = gb->importer;
    container *file = &im->file;
    file->buffer = (struct tenon_fb){source->data, source->bytes, false};
    const char *identifier = (const char *)source->data + 4;
    if (tenon_fb_has_identifier(source->data, source->bytes, "FT01"))
        refuse(gb, "this is an ExecuTorch .ptd file, which holds only weights; load the .pte file beside it");
    if (!tenon_fb_has_identifier(source->data, source->bytes, "ET12"))
        refuse(gb, "the program has ExecuTorch's format %.4s; only ET12 is supported", identifier);
    if (has_header(file, "eh00", 4))
        find_segments(gb, file, PROGRAM_SEGMENT_AREA);
    else if (has_header(file, "eh", 2))
        refuse(gb, "the program has the header %.4s; only eh00 is supported", identifier + 4);
    im->program = tenon_fb_root(&file->buffer);
    uint64_t version = tenon_fb_uint(im->program, PROGRAM_VERSION, 4, 0);
    if (version)
        refuse(gb, "the program has schema version %llu; only 0 is supported", (unsigned long long)version);
    file->segments = tenon_fb_vector_of(im->program, PROGRAM_SEGMENTS, 4);
    add_named_data(gb, file, tenon_fb_vector_of(im->program, PROGRAM_NAMED_DATA, 4));
}

/* It ends the import, since it is no obstacle of the node that first needs the weights. */
static void refuse_data_file(builder *gb, const char *relative_path, const char *why)
{
    require_ok(gb, tenon_decline(gb->call, "'%s' %s", relative_path, why));
}

static void open_data_file(builder *gb, const char *relative_path)
{
    const void *data = NULL;
    size_t size = 0;
    CALL_HOST(gb, map_file, relative_path, &data, &size);
    container *file = &gb->importer->data_files[gb->importer->data_file_count++];
    file->buffer = (struct tenon_fb){data, size, false};
    if (!tenon_fb_has_identifier(data, size, "FT01") || !has_header(file, "FH01", 4))
        refuse_data_file(gb, relative_path, "is not a .ptd file in the format FT01, with the header FH01");
    find_segments(gb, file, DATA_FILE_SEGMENT_AREA);
    fb_table root = tenon_fb_root(&file->buffer);
    if (tenon_fb_uint(root, DATA_FILE_VERSION, 4, 0))
        refuse_data_file(gb, relative_path, "has a newer schema version than 0");
    file->segments = tenon_fb_vector_of(root, DATA_FILE_SEGMENTS, 4);
    add_named_data(gb, file, tenon_fb_vector_of(root, DATA_FILE_NAMED_DATA, 4));
    if (file->buffer.corrupt)
        malformed(gb, "'%s' is damaged or cut short", relative_path);
}

/* Keys such as "fc.weight" recur between models, so no other file of the folder is tried. */
static void open_default_data_file(builder *gb)
{
    const char *program = gb->importer->source->path;
    const char *slash = strrchr(program, '/');
    int folder = slash ? (int)(slash + 1 - program) : 0;
    const char *dot = strrchr(program + folder, '.');
    int stem = dot ? (int)(dot - program) : (int)strlen(program);
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%.*s.ptd", stem, program);
    if (access(path, F_OK) != 0) {
        /* Asking for it anyway tells the cache on disk to notice when it appears. */
        const void *data;
        size_t size;
        if (gb->call->host->map_file(gb->call, path + folder, &data, &size) != TENON_OK)
            snprintf(path, sizeof path, "%.*s_default_external_constant.ptd", folder, program);
    }
    if (access(path, F_OK) == 0)
        open_data_file(gb, path + folder);
}

static void open_data_files(builder *gb)
{
    importer *im = gb->importer;
    const tenon_value *listed = im->settings->data_files;
    im->data_files = temporary(gb, listed->item_count, sizeof *im->data_files);
    for (uint32_t i = 0; i < listed->item_count; i++)
        open_data_file(gb, listed->items[i]);
    if (!listed->item_count && im->source->path)
        open_default_data_file(gb);
}

static const named_entry *find_named(const builder *gb, bytes key)
{
    importer *im = gb->importer;
    return im->named_count ? bsearch(&key, im->named, im->named_count, sizeof *im->named, compare_keys)
                           : NULL;
}

bytes named_data(builder *gb, bytes key, fb_table *layout)
{
    spend(gb, key.size / 256);
    if (!find_named(gb, key) && !gb->importer->data_files)
        open_data_files(gb);
    const named_entry *found = find_named(gb, key);
    if (!found)
        fail(gb, TENON_ERROR_IO, "the weights '%.*s' are not in the program%s; %s",
             key.size < 200 ? (int)key.size : 200, (const char *)key.data,
             gb->importer->data_file_count ? " or in its .ptd files" : "",
             gb->importer->source->path
                 ? "put its .ptd file beside it under the same name, or list the files in pte.data"
                 : "load it from its path, so that its .ptd file can be found");
    if (layout)
        *layout = found->layout;
    return found->data;
}

static bool holds(const container *file, const void *data)
{
    return (uintptr_t)data - (uintptr_t)file->buffer.data < file->buffer.size;
}

bool is_in_source(const builder *gb, const void *data)
{
    for (size_t i = 0; i < gb->importer->data_file_count; i++)
        if (holds(&gb->importer->data_files[i], data))
            return true;
    return holds(&gb->importer->file, data);
}

fb_table open_payload(builder *gb, bytes payload, const char *header, const char *identifier, bytes *data)
{
    importer *im = gb->importer;
    require_intact(gb); /* the previous payload's damage flag is about to be replaced */
    bytes graph = payload;
    *data = (bytes){payload.data, 0};
    im->payload = (struct tenon_fb){payload.data, payload.size, false};
    if (tenon_fb_has_identifier(payload.data, payload.size, header)) {
        graph = part_of(gb, payload, tenon_fb_load(&im->payload, PAYLOAD_GRAPH, 4),
                        tenon_fb_load(&im->payload, PAYLOAD_GRAPH_SIZE, 4));
        uint64_t size = tenon_fb_load(&im->payload, PAYLOAD_DATA_SIZE, 8);
        *data = part_of(gb, payload, size ? tenon_fb_load(&im->payload, PAYLOAD_DATA, 4) : 0, size);
    }
    if (graph.size < 8)
        malformed(gb, "its payload is cut short");
    if (!tenon_fb_has_identifier(graph.data, graph.size, identifier))
        refuse(gb, "its payload has the format %.4s; only %s with %s is supported",
               (const char *)graph.data + 4, header, identifier);
    require_intact(gb); /* and now the header's */
    im->payload = (struct tenon_fb){graph.data, graph.size, false};
    return tenon_fb_root(&im->payload);
}

bytes payload_constant(builder *gb, fb_table entry, bytes data)
{
    uint64_t offset = tenon_fb_uint(entry, CONSTANT_OFFSET, 8, 0);
    if (offset == UINT64_MAX)
        return named_data(gb, bytes_of(tenon_fb_vector_of(entry, CONSTANT_KEY, 1)), NULL);
    return part_of(gb, data, offset, tenon_fb_uint(entry, CONSTANT_SIZE, 8, 0));
}
