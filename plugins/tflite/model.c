/* The file as a whole: which subgraph runs, its inputs, outputs and state, and the metadata. */
#include <stdio.h>

#include "tflite.h"

static const char damaged[] = "the file is truncated or damaged: an offset or index in it leads nowhere";

void fail(importer *im, tenon_status status, const char *format, ...)
{
    /* What was read from damaged bytes would only mislead. */
    if (!healthy(im))
        return;
    va_list args;
    va_start(args, format);
    im->call->host->fail(im->call, status, NULL, format, args);
    va_end(args);
    im->status = status;
}

bool healthy(importer *im)
{
    if (im->status == TENON_OK && im->file.corrupt)
        im->status = tenon_fail(im->call, TENON_ERROR_MODEL, NULL, damaged);
    return im->status == TENON_OK;
}

void expect(importer *im, const void *result)
{
    if (!result && im->status == TENON_OK)
        im->status = TENON_ERROR_MODEL;
}

static void expect_ok(importer *im, tenon_status status)
{
    if (im->status == TENON_OK)
        im->status = status;
}

void *temporary(importer *im, size_t count, size_t bytes)
{
    if (!healthy(im))
        return NULL;
    void *memory = im->call->host->alloc_temporary(im->call, count ? count : 1, bytes);
    expect_ok(im, memory ? TENON_OK : TENON_ERROR_MEMORY);
    return memory;
}

name name_of(fb_vector string)
{
    name result;
    size_t length = string.count < sizeof result.text ? string.count : sizeof result.text - 1;
    memcpy(result.text, tenon_fb_bytes(string), length);
    result.text[length] = '\0';
    return result;
}

fb_vector file_range(importer *im, uint64_t offset, uint64_t size)
{
    if (offset <= im->file.size && size <= im->file.size - offset)
        return (fb_vector){&im->file, (size_t)offset, (size_t)size, 1};
    fail(im, TENON_ERROR_MODEL,
         "the file is truncated or damaged: it has %zu bytes, but refers to %llu at offset %llu",
         im->file.size, (unsigned long long)size, (unsigned long long)offset);
    return (fb_vector){&im->file, 0, 0, 1};
}

fb_vector buffer_bytes(importer *im, uint64_t index)
{
    fb_vector buffers = tenon_fb_vector_of(im->model, MODEL_BUFFERS, 4);
    if (index >= buffers.count) {
        if (index > 0)
            fail(im, TENON_ERROR_MODEL, "buffer %llu is used, but the file has %zu",
                 (unsigned long long)index, buffers.count);
        return file_range(im, 0, 0);
    }
    fb_table buffer = tenon_fb_table_at(buffers, index);
    uint64_t offset = tenon_fb_uint(buffer, BUFFER_OFFSET, 8, 0);
    if (offset > 1) /* 1 is what the converter writes until it knows the offset */
        return file_range(im, offset, tenon_fb_uint(buffer, BUFFER_SIZE, 8, 0));
    return tenon_fb_vector_of(buffer, BUFFER_DATA, 1);
}

bool open_scope(importer *im, uint64_t subgraph, int depth, scope *opened)
{
    if (depth > MOST_NESTING)
        fail(im, TENON_ERROR_LIMIT, "subgraphs call each other more than %d deep", MOST_NESTING);
    *opened = (scope){.importer = im, .subgraph = tenon_fb_table_at(im->subgraphs, subgraph), .depth = depth};
    opened->tensors = tenon_fb_vector_of(opened->subgraph, SUBGRAPH_TENSORS, 4);
    opened->slots = temporary(im, opened->tensors.count, sizeof(slot));
    return opened->slots;
}

/* The one asked for, or else the first subgraph's. The table is absent if that has none. */
static fb_table choose_signature(importer *im, const char *key)
{
    fb_vector signatures = tenon_fb_vector_of(im->model, MODEL_SIGNATURES, 4);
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
        fail(im, TENON_ERROR_MODEL, "the file has no signature '%s'; it has %s", key,
             *offered ? offered : "none");
    return tenon_fb_table_from(&im->file, 0);
}

/* The signature's name for each of a subgraph's tensors; absent where it has none. */
static fb_vector *port_names(scope *s, fb_table signature, size_t field)
{
    fb_vector *names = temporary(s->importer, s->tensors.count, sizeof *names);
    fb_vector ports = tenon_fb_vector_of(signature, field, 4);
    for (size_t i = 0; names && i < ports.count; i++) {
        fb_table port = tenon_fb_table_at(ports, i);
        uint64_t index = tenon_fb_uint(port, PORT_TENSOR, 4, 0);
        if (index < s->tensors.count)
            names[index] = tenon_fb_vector_of(port, PORT_NAME, 1);
    }
    return names;
}

static void add_inputs(scope *s, fb_table signature, bool fixed_shapes)
{
    importer *im = s->importer;
    fb_vector inputs = tenon_fb_vector_of(s->subgraph, SUBGRAPH_INPUTS, 4);
    const fb_vector *names = port_names(s, signature, SIGNATURE_INPUTS);
    declaration d;
    for (size_t i = 0; names && i < inputs.count && declare(s, tenon_fb_int_at(inputs, i), &d); i++) {
        if (s->slots[d.index].parts[0])
            fail(im, TENON_ERROR_MODEL, "tensor %d ('%s') is listed twice as an input", d.index, d.name.text);
        if (d.file_type == TYPE_COMPLEX64 || d.file_type >= TYPE_INT4)
            fail(im, TENON_ERROR_UNSUPPORTED, "input '%s' is complex, int4 or bfloat16", d.name.text);
        tenon_tensor_spec spec = spec_of(&d, TENON_TENSOR_INPUT);
        spec.shape = fixed_shapes ? d.shape : d.signature;
        value input = s->slots[d.index].parts[0] = add_tensor(im, &spec, NULL);
        if (!input)
            return;
        name port = names[d.index].count ? name_of(names[d.index]) : d.name;
        expect_ok(im, im->call->host->add_input(im->call, *port.text ? port.text : input->name, input, NULL));
    }
}

static void add_outputs(scope *s, fb_table signature)
{
    importer *im = s->importer;
    fb_vector outputs = tenon_fb_vector_of(s->subgraph, SUBGRAPH_OUTPUTS, 4);
    const fb_vector *names = port_names(s, signature, SIGNATURE_OUTPUTS);
    for (size_t i = 0; names && i < outputs.count; i++) {
        int64_t index = tenon_fb_int_at(outputs, i);
        value output = tensor_at(s, index, false);
        if (!output)
            return;
        if (s->slots[index].parts[1])
            fail(im, TENON_ERROR_UNSUPPORTED, "output '%s' is complex", output->name);
        else if (names[index].count)
            expect_ok(im, im->call->host->add_output(im->call, name_of(names[index]).text, output));
        else
            expect_ok(im, im->call->host->add_output(im->call, output->name, output));
    }
}

static void add_update(importer *im, value state, value current)
{
    if (state && current != state && healthy(im))
        expect_ok(im, im->call->host->add_update(im->call, state, current));
}

static void add_metadata(importer *im)
{
    fb_vector entries = tenon_fb_vector_of(im->model, MODEL_METADATA, 4);
    for (size_t i = 0; i < entries.count; i++) {
        fb_table entry = tenon_fb_table_at(entries, i);
        name key = name_of(tenon_fb_vector_of(entry, METADATA_NAME, 1));
        fb_vector bytes = buffer_bytes(im, tenon_fb_uint(entry, METADATA_BUFFER, 4, 0));
        if (!healthy(im))
            return;
        expect_ok(im, im->call->host->add_metadata(im->call, key.text, tenon_fb_bytes(bytes), bytes.count));
    }
}

tenon_status import_model(tenon_call *call, const tenon_source *source, const settings *chosen)
{
    importer im = {.call = call, .file = {source->data, source->bytes, false}};
    im.model = tenon_fb_root(&im.file);
    im.subgraphs = tenon_fb_vector_of(im.model, MODEL_SUBGRAPHS, 4);
    uint32_t version = (uint32_t)tenon_fb_uint(im.model, MODEL_VERSION, 4, 0);
    if (version != 3)
        fail(&im, TENON_ERROR_UNSUPPORTED, "the file has schema version %u; only 3 is supported", version);
    if (im.subgraphs.count == 0)
        fail(&im, TENON_ERROR_MODEL, "the file has no subgraph");

    fb_table signature = choose_signature(&im, chosen->signature);
    uint64_t subgraph = tenon_fb_uint(signature, SIGNATURE_SUBGRAPH, 4, 0);
    survey_operators(&im, subgraph);
    scope top;
    if (!open_scope(&im, subgraph, 0, &top))
        return im.status;
    add_inputs(&top, signature, chosen->fixed_shapes || im.has_custom);
    convert_operators(&top);
    add_outputs(&top, signature);
    for (size_t i = 0; i < top.tensors.count; i++)
        add_update(&im, top.slots[i].state, top.slots[i].parts[0]);
    for (uint32_t i = 0; i < im.variable_count; i++)
        add_update(&im, im.variables[i].state, im.variables[i].current);
    add_metadata(&im);
    healthy(&im);
    return im.status;
}
