/* An image is a file that holds a copy of ABI structs, with offsets in place of pointers and a list of where
 * those are. The helper maps it and adds its address to each. Every image is written twice: a dry run
 * measures it. */
#include "image.h"

#include <sys/mman.h>

#include "shared.h"

typedef struct writer {
    char *base; /* NULL while measuring */
    size_t end;
    size_t values_end; /* tensors' values lie together after the rest, each aligned */
    image_header header;
    bool is_too_large;
    size_t tensors, nodes; /* the offsets of a graph's arrays */
} writer;

typedef size_t root_writer(writer *w, const void *subject);

#define AT(type, offset, member) ((offset) + offsetof(type, member))

static size_t reserve_at(writer *w, size_t *end, size_t bytes, size_t alignment)
{
    size_t offset = (*end + alignment - 1) / alignment * alignment;
    w->is_too_large = w->is_too_large || offset > SIZE_MAX / 4 || bytes > SIZE_MAX / 4;
    *end = offset + bytes;
    return offset;
}

static size_t reserve(writer *w, size_t bytes)
{
    return reserve_at(w, &w->end, bytes, sizeof(uint64_t));
}

static size_t fill(writer *w, size_t offset, const void *data, size_t bytes)
{
    if (w->base && bytes)
        memcpy(w->base + offset, data, bytes);
    return offset;
}

/* These give 0 for NULL. */
static size_t put(writer *w, const void *data, size_t bytes)
{
    return data ? fill(w, reserve(w, bytes), data, bytes) : 0;
}

static size_t put_text(writer *w, const char *text)
{
    return text ? put(w, text, strlen(text) + 1) : 0;
}

/* Makes the pointer at `field` point to `target`. */
static void point(writer *w, size_t field, size_t target)
{
    fill(w, field, &target, sizeof target);
    if (target)
        fill(w, w->header.relocations + w->header.relocation_count++ * sizeof field, &field, sizeof field);
}

static tenon_status write_image(tenon_call *call, root_writer *write_root, const void *subject, int *fd)
{
    writer measured = {.end = sizeof(image_header)};
    write_root(&measured, subject);
    size_t relocations = reserve(&measured, measured.header.relocation_count * sizeof(size_t));
    size_t values = reserve_at(&measured, &measured.end, measured.values_end, TENON_ALIGNMENT);
    if (measured.is_too_large)
        return tenon_fail(call, TENON_ERROR_LIMIT, NULL,
                          "the model is too large to copy to a helper process");

    tenon_block file = {.bytes = measured.end};
    TENON_TRY(shared_create_file(call, &file));
    writer w = {.base = file.data,
                .end = sizeof(image_header),
                .values_end = values,
                .header.relocations = relocations};
    w.header.root = write_root(&w, subject);
    fill(&w, 0, &w.header, sizeof w.header);
    munmap(file.data, file.bytes);
    *fd = file.fd;
    return TENON_OK;
}

/* Settings */

static size_t write_isolation(writer *w, const void *subject)
{
    const tenon_isolation *isolation = subject;
    size_t at = put(w, isolation, sizeof *isolation);
    point(w, AT(tenon_isolation, at, library), put_text(w, isolation->library));
    point(w, AT(tenon_isolation, at, allocator), put_text(w, isolation->allocator));
    return at;
}

tenon_status image_of_isolation(tenon_call *call, const tenon_isolation *isolation, int *fd)
{
    return write_image(call, write_isolation, isolation, fd);
}

static size_t put_values(writer *w, const tenon_value *const *values, uint32_t count)
{
    size_t list = reserve(w, count * sizeof(void *));
    for (uint32_t i = 0; i < count; i++) {
        const tenon_value *value = values[i];
        size_t at = put(w, value, sizeof *value);
        size_t items = reserve(w, value->item_count * sizeof(char *));
        for (uint32_t j = 0; j < value->item_count; j++)
            point(w, items + j * sizeof(char *), put_text(w, value->items[j]));
        point(w, AT(tenon_value, at, items), items);
        point(w, AT(tenon_value, at, text), put_text(w, value->text));
        point(w, AT(tenon_value, at, origin), put_text(w, value->origin));
        point(w, AT(tenon_value, at, label), put_text(w, value->label));
        point(w, AT(tenon_value, at, members), put_values(w, value->members, value->member_count));
        point(w, list + i * sizeof(void *), at);
    }
    return list;
}

typedef struct counted_setup {
    const tenon_setup *setup;
    uint32_t value_count;
} counted_setup;

static size_t write_setup(writer *w, const void *subject)
{
    const counted_setup *given = subject;
    size_t at = put(w, given->setup, sizeof *given->setup);
    point(w, AT(tenon_setup, at, name), put_text(w, given->setup->name));
    point(w, AT(tenon_setup, at, cache), put_text(w, given->setup->cache));
    point(w, AT(tenon_setup, at, values), put_values(w, given->setup->values, given->value_count));
    return at;
}

tenon_status image_of_setup(tenon_call *call, const tenon_setup *setup, uint32_t value_count, int *fd)
{
    return write_image(call, write_setup, &(counted_setup){setup, value_count}, fd);
}

/* Graphs */

static size_t tensor_at(const writer *w, const tenon_tensor *tensor)
{
    return tensor ? w->tensors + tensor->id * sizeof *tensor : 0;
}

static size_t node_at(const writer *w, const tenon_node *node)
{
    return node && w->nodes ? w->nodes + node->id * sizeof(tenon_node) : 0;
}

/* Returns where its value lies. */
static size_t fill_tensor(writer *w, size_t at, const tenon_tensor *tensor)
{
    tenon_tensor copy = *tensor;
    copy.user_count = w->nodes ? copy.user_count : 0;
    fill(w, at, &copy, sizeof copy);
    const tenon_quant *quant = &tensor->quant;
    point(w, AT(tenon_tensor, at, quant.scales), put(w, quant->scales, quant->count * sizeof(float)));
    point(w, AT(tenon_tensor, at, quant.zero_points),
          put(w, quant->zero_points, quant->count * sizeof(int32_t)));
    point(w, AT(tenon_tensor, at, name), put_text(w, tensor->name));
    point(w, AT(tenon_tensor, at, producer), node_at(w, tensor->producer));
    size_t users = reserve(w, copy.user_count * sizeof(void *));
    for (uint32_t i = 0; i < copy.user_count; i++)
        point(w, users + i * sizeof(void *), node_at(w, tensor->users[i]));
    point(w, AT(tenon_tensor, at, users), users);

    size_t value = 0;
    if (tensor->data && !(w->nodes && lies_apart(tensor))) {
        /* While measuring the first one is at 0, which would pass for NULL. */
        value = fill(w, reserve_at(w, &w->values_end, tensor->bytes, TENON_ALIGNMENT), tensor->data,
                     tensor->bytes);
        value += !w->base;
    }
    point(w, AT(tenon_tensor, at, data), value);
    return value;
}

static size_t put_operands(writer *w, const tenon_tensor *const *operands, uint32_t count)
{
    size_t list = reserve(w, count * sizeof(void *));
    for (uint32_t i = 0; i < count; i++) {
        size_t at = w->nodes || !operands[i] ? tensor_at(w, operands[i]) : reserve(w, sizeof(tenon_tensor));
        if (at && !w->nodes)
            fill_tensor(w, at, operands[i]);
        point(w, list + i * sizeof(void *), at);
    }
    return list;
}

static size_t put_attrs(writer *w, const tenon_node *node)
{
#define IS_BYTES(key, name, type, ...) TENON_ATTR_TYPE_##type == TENON_ATTR_TYPE_BYTES,
    static const bool is_bytes[] = {TENON_ATTRS(IS_BYTES)}; // NOLINT(misc-redundant-expression)
    size_t list = put(w, node->attrs, node->attr_count * sizeof(tenon_attr));
    for (uint32_t i = 0; i < node->attr_count; i++) {
        const tenon_attr *attr = &node->attrs[i];
        size_t bytes = is_bytes[attr->key] ? (size_t)attr->count + 1 : attr->count * sizeof(int32_t);
        point(w, AT(tenon_attr, list + i * sizeof *attr, values), put(w, attr->values, bytes));
    }
    return list;
}

static size_t fill_node(writer *w, size_t at, const tenon_node *node)
{
    fill(w, at, node, sizeof *node);
    point(w, AT(tenon_node, at, name), put_text(w, node->name));
    point(w, AT(tenon_node, at, source_op), put_text(w, node->source_op));
    point(w, AT(tenon_node, at, inputs), put_operands(w, node->inputs, node->input_count));
    point(w, AT(tenon_node, at, outputs), put_operands(w, node->outputs, node->output_count));
    point(w, AT(tenon_node, at, attrs), put_attrs(w, node));
    point(w, AT(tenon_node, at, previous), node_at(w, node->previous));
    point(w, AT(tenon_node, at, next), node_at(w, node->next));
    return at;
}

static size_t write_node(writer *w, const void *subject)
{
    return fill_node(w, reserve(w, sizeof(tenon_node)), subject);
}

tenon_status image_of_node(tenon_call *call, const tenon_node *node, int *fd)
{
    return write_image(call, write_node, node, fd);
}

static size_t put_ports(writer *w, const tenon_port *ports, uint32_t count)
{
    size_t list = reserve(w, count * sizeof *ports);
    for (uint32_t i = 0; i < count; i++) {
        size_t at = list + i * sizeof *ports;
        point(w, AT(tenon_port, at, name), put_text(w, ports[i].name));
        point(w, AT(tenon_port, at, tensor), tensor_at(w, ports[i].tensor));
        for (size_t j = 0; j < TENON_MAX_RANK; j++)
            point(w, AT(tenon_port, at, dim_names) + j * sizeof(char *), put_text(w, ports[i].dim_names[j]));
    }
    return list;
}

static size_t put_updates(writer *w, const tenon_graph *graph)
{
    size_t list = reserve(w, graph->update_count * sizeof(tenon_update));
    for (uint32_t i = 0; i < graph->update_count; i++) {
        size_t at = list + i * sizeof(tenon_update);
        point(w, AT(tenon_update, at, state), tensor_at(w, graph->updates[i].state));
        point(w, AT(tenon_update, at, value), tensor_at(w, graph->updates[i].value));
    }
    return list;
}

static size_t put_metadata(writer *w, const tenon_graph *graph)
{
    size_t list = put(w, graph->metadata, graph->metadata_count * sizeof(tenon_metadata));
    for (uint32_t i = 0; i < graph->metadata_count; i++) {
        const tenon_metadata *item = &graph->metadata[i];
        size_t at = list + i * sizeof *item;
        point(w, AT(tenon_metadata, at, name), put_text(w, item->name));
        point(w, AT(tenon_metadata, at, data), put(w, item->data, item->bytes));
    }
    return list;
}

typedef struct graph_request {
    const tenon_graph *graph;
    size_t *value_offsets;
} graph_request;

static size_t write_graph(writer *w, const void *subject)
{
    const graph_request *request = subject;
    const tenon_graph *graph = request->graph;
    size_t at = put(w, graph, sizeof *graph);
    size_t by_id = reserve(w, graph->tensor_count * sizeof(void *));
    w->tensors = reserve(w, graph->tensor_count * sizeof(tenon_tensor));
    w->nodes = reserve(w, graph->node_id_count * sizeof(tenon_node));
    for (uint32_t i = 0; i < graph->tensor_count; i++) {
        const tenon_tensor *tensor = graph->tensors[i];
        point(w, by_id + i * sizeof(void *), tensor_at(w, tensor));
        request->value_offsets[i] = tensor ? fill_tensor(w, tensor_at(w, tensor), tensor) : 0;
    }
    for (const tenon_node *node = graph->first; node; node = node->next)
        fill_node(w, node_at(w, node), node);
    point(w, AT(tenon_graph, at, importer), put_text(w, graph->importer));
    point(w, AT(tenon_graph, at, name), put_text(w, graph->name));
    point(w, AT(tenon_graph, at, first), node_at(w, graph->first));
    point(w, AT(tenon_graph, at, last), node_at(w, graph->last));
    point(w, AT(tenon_graph, at, tensors), by_id);
    point(w, AT(tenon_graph, at, inputs), put_ports(w, graph->inputs, graph->input_count));
    point(w, AT(tenon_graph, at, outputs), put_ports(w, graph->outputs, graph->output_count));
    point(w, AT(tenon_graph, at, updates), put_updates(w, graph));
    point(w, AT(tenon_graph, at, metadata), put_metadata(w, graph));
    return at;
}

// NOLINTNEXTLINE(readability-non-const-parameter): written through the request
tenon_status image_of_graph(tenon_call *call, const tenon_graph *graph, size_t *value_offsets, int *fd)
{
    return write_image(call, write_graph, &(graph_request){graph, value_offsets}, fd);
}
