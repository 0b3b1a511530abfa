#include "operator.h"
#include "plugins/common/table.h"

#include <sys/param.h>

enum { PAYLOAD, CONSTANTS, SCRATCH, FAST_SCRATCH, FIRST_INPUT };
enum { FIRST_STREAM_INPUT = CONSTANTS + 1 };

/* A bare stream does not say how much fast scratch it has; Vela's own configurations have at most 4 MiB. */
enum { MAX_FAST_SCRATCH = 16 << 20 };

/* Vela's memory layout is an array of int32: a version, a subgraph, a count, then each tensor's offset in the
 * scratch or -1. */
static const char allocation_name[] = "OfflineMemoryAllocation";
enum { COUNT_AT = 2, OFFSETS_AT = 3 };

static bool is_named(const tenon_node *node, const char *name)
{
    return node->op == TENON_OP_CUSTOM && strcmp(tenon_attr_text(node, TENON_ATTR_CUSTOM_NAME), name) == 0;
}

static bool is_bare_stream(const tenon_node *node)
{
    return is_named(node, "ethos-u-stream");
}

bool ethosu_operator_matches(const tenon_node *node)
{
    return is_named(node, "ethos-u") || is_bare_stream(node);
}

static uint32_t first_input(const tenon_node *node)
{
    return is_bare_stream(node) ? FIRST_STREAM_INPUT : FIRST_INPUT;
}

static size_t input_count(const tenon_node *node)
{
    return node->input_count > first_input(node) ? node->input_count - first_input(node) : 0;
}

size_t ethosu_operator_operand_count(const tenon_node *node)
{
    return input_count(node) + node->output_count;
}

const tenon_tensor *ethosu_operator_operand(const tenon_node *node, size_t index)
{
    return index < input_count(node) ? node->inputs[first_input(node) + index]
                                     : node->outputs[index - input_count(node)];
}

static int32_t allocation_entry(const tenon_metadata *allocation, size_t index)
{
    return index < allocation->bytes / 4 ? (int32_t)ethosu_read32((const char *)allocation->data + 4 * index)
                                         : -1;
}

static const tenon_metadata *find_allocation(const tenon_graph *graph)
{
    for (uint32_t i = 0; i < graph->metadata_count; i++)
        if (strcmp(graph->metadata[i].name, allocation_name) == 0)
            return &graph->metadata[i];
    return NULL;
}

static tenon_status check_operands(tenon_call *call, const tenon_node *node)
{
    if (node->input_count < first_input(node))
        return tenon_fail(call, TENON_ERROR_MODEL, node, "it lacks its commands, constants or scratch");
    for (uint32_t i = 0; i < node->input_count; i++) {
        const tenon_tensor *tensor = node->inputs[i];
        if (!tensor)
            return tenon_fail(call, TENON_ERROR_MODEL, node, "its operand %u is absent", i);
        if (i <= CONSTANTS && tensor->bytes && tensor->kind != TENON_TENSOR_CONSTANT)
            return tenon_fail(call, TENON_ERROR_MODEL, node, "the file holds no data for its %s",
                              i == PAYLOAD ? "commands" : "constants");
        if (i >= first_input(node) && tensor->kind == TENON_TENSOR_PLACEHOLDER)
            return tenon_fail(call, TENON_ERROR_MODEL, node, "nothing computes its input \"%s\"",
                              tensor->name);
    }
    return TENON_OK;
}

/* A pass may have replaced the tensor, so its source_index cannot be used. */
static int32_t index_in_file(const tenon_node *node, size_t operand)
{
    return tenon_attr_int_at(node, TENON_ATTR_CUSTOM_OPERANDS, FIRST_INPUT + operand);
}

static tenon_status place_operands(tenon_call *call, const tenon_graph *graph, const tenon_node *node,
                                   struct ethosu_range *ranges)
{
    const tenon_metadata *allocation = find_allocation(graph);
    if (!allocation)
        return tenon_fail(call, TENON_ERROR_MODEL, node, "the file lacks Vela's %s metadata",
                          allocation_name);

    for (size_t i = 0; i < ethosu_operator_operand_count(node); i++) {
        const tenon_tensor *tensor = ethosu_operator_operand(node, i);
        int32_t index = index_in_file(node, i);
        bool listed = index >= 0 && index < allocation_entry(allocation, COUNT_AT);
        int32_t offset = listed ? allocation_entry(allocation, OFFSETS_AT + (size_t)index) : -1;
        if (offset < 0)
            return tenon_fail(call, TENON_ERROR_MODEL, node, "%s gives \"%s\" no place", allocation_name,
                              tensor->name);
        ranges[i] = (struct ethosu_range){.offset = offset, .size = tensor->bytes};
    }
    return TENON_OK;
}

/* With --separate-io-regions, an operator's inputs follow one another in a region of their own, and so do its
 * outputs. The file's offsets are then not reliable, so we work them out as Vela does. Both regions go after
 * the scratch. The operators share that, so each asks for the room that the largest needs. */
struct io_layout {
    const tenon_node *node;
    struct ethosu_range *outputs;
    struct table own;  /* its operands' ranges, by their indices in the file */
    uint64_t sizes[2]; /* of the input region and the output region */
    bool is_past_node, has_moved;
};

static uint64_t padded(uint64_t bytes)
{
    return roundup(bytes, ETHOSU_ALIGNMENT);
}

/* An input of several operators lies where the last has it, for all of them. What an operator wrote stays in
 * the output region for later ones, at an offset that the file does not show. */
static tenon_status lay_out_operator(tenon_call *call, struct io_layout *layout, const tenon_node *other)
{
    uint64_t ends[2] = {0};

    for (size_t i = 0; i < ethosu_operator_operand_count(other); i++) {
        const tenon_tensor *tensor = ethosu_operator_operand(other, i);
        bool is_output = i >= input_count(other);
        int32_t index = index_in_file(other, i);
        void **entry = table_find(&layout->own, &index, sizeof index);
        struct ethosu_range *own = entry ? *entry : NULL;
        if (own && is_output && !layout->is_past_node)
            return tenon_fail(
                call, TENON_ERROR_UNSUPPORTED, layout->node,
                "it shares \"%s\" with an earlier NPU operator, and the file does not say where; "
                "compile it without vela --separate-io-regions",
                tensor->name);
        if (own && layout->is_past_node && (other == layout->node || (!is_output && own < layout->outputs))) {
            layout->has_moved |= other != layout->node && own->offset != ends[is_output];
            own->offset = ends[is_output];
        }
        ends[is_output] += tensor ? padded(MIN(tensor->bytes, INT32_MAX)) : 0;
        layout->sizes[is_output] = MAX(layout->sizes[is_output], ends[is_output]);
    }
    return TENON_OK;
}

static bool may_overlap(const struct ethosu_range *ranges, size_t count)
{
    enum { MOST_COMPARED = 256 };
    for (size_t i = 0; i < count && count <= MOST_COMPARED; i++)
        for (size_t j = 0; j < i; j++)
            if (ranges[i].offset < ranges[j].offset + ranges[j].size &&
                ranges[j].offset < ranges[i].offset + ranges[i].size)
                return true;
    return count > MOST_COMPARED;
}

static tenon_status append_operands(tenon_call *call, const tenon_graph *graph, const tenon_node *node,
                                    struct ethosu_range *ranges, struct ethosu_source *source)
{
    size_t count = ethosu_operator_operand_count(node);
    int32_t *indices = call->host->alloc_temporary(call, count, sizeof *indices);
    struct io_layout layout = {.node = node, .outputs = ranges + source->input_count};

    for (size_t i = 0; i < count; i++) {
        if (!indices)
            return TENON_ERROR_MEMORY;
        indices[i] = index_in_file(node, i);
        void **own = table_slot(&layout.own, call, &indices[i], sizeof indices[i]);
        if (!own)
            return TENON_ERROR_MEMORY;
        *own = &ranges[i];
        ranges[i] = (struct ethosu_range){.size = ethosu_operator_operand(node, i)->bytes};
    }
    for (const tenon_node *other = graph->first; other; other = other->next) {
        layout.is_past_node |= other == node;
        if (is_named(other, "ethos-u"))
            TENON_TRY(lay_out_operator(call, &layout, other));
    }
    uint64_t start = padded(MIN(source->scratch_size, INT32_MAX)),
             end = start + layout.sizes[0] + layout.sizes[1];
    if (end > INT32_MAX)
        return tenon_fail(call, TENON_ERROR_LIMIT, node, "its scratch and operands are larger than 2 GiB");
    if (layout.has_moved && may_overlap(ranges, source->input_count))
        return tenon_fail(call, TENON_ERROR_UNSUPPORTED, node,
                          "Vela has put an input that a later NPU operator shares over another; compile it "
                          "without --separate-io-regions");
    source->inputs_at = start;
    source->outputs_at = start + layout.sizes[0];
    source->scratch_size = end;
    for (size_t i = 0; i < count; i++)
        ranges[i].offset += i < source->input_count ? source->inputs_at : source->outputs_at;
    return TENON_OK;
}

/* The node's data is the size of the scratch, then each operand's offset in it. An input or output region
 * starts with the lowest of its operands. */
static tenon_status read_stream_layout(tenon_call *call, const tenon_node *node, struct ethosu_range *ranges,
                                       struct ethosu_source *source)
{
    const tenon_attr *data = tenon_attr_find(node, TENON_ATTR_CUSTOM_DATA);
    size_t count = ethosu_operator_operand_count(node);
    uint32_t word;

    if (!data || data->count != (1 + count) * sizeof word)
        return tenon_fail(call, TENON_ERROR_MODEL, node, "its data does not place its %zu operands", count);
    memcpy(&word, data->values, sizeof word);
    if (word > INT32_MAX)
        return tenon_fail(call, TENON_ERROR_LIMIT, node, "its scratch is larger than 2 GiB");
    source->scratch_size = word;
    source->scratch_is_transient = true;
    source->fast_scratch_limit = MAX_FAST_SCRATCH;
    source->inputs_at = source->outputs_at = word;
    for (size_t i = 0; i < count; i++) {
        memcpy(&word, (const char *)data->values + (1 + i) * sizeof word, sizeof word);
        ranges[i] = (struct ethosu_range){.offset = word, .size = ethosu_operator_operand(node, i)->bytes};
        size_t *start = i < source->input_count ? &source->inputs_at : &source->outputs_at;
        *start = MIN(*start, word);
    }
    return TENON_OK;
}

size_t ethosu_largest_stream_scratch(const tenon_graph *graph)
{
    size_t largest = 0;
    for (const tenon_node *node = graph->first; node; node = node->next) {
        const tenon_attr *data = is_bare_stream(node) ? tenon_attr_find(node, TENON_ATTR_CUSTOM_DATA) : NULL;
        uint32_t bytes = 0;
        if (data && data->count >= sizeof bytes)
            memcpy(&bytes, data->values, sizeof bytes);
        if (bytes > largest && bytes <= INT32_MAX) /* a larger one is refused when it is compiled */
            largest = bytes;
    }
    return largest;
}

static struct ethosu_blob blob_of(const tenon_tensor *tensor)
{
    return (struct ethosu_blob){.data = tensor->data, .size = tensor->bytes, .id = tensor->constant_id};
}

tenon_status ethosu_operator_read(tenon_call *call, const tenon_graph *graph, const tenon_node *node,
                                  struct ethosu_range *ranges, struct ethosu_source *source)
{
    TENON_TRY(check_operands(call, node));
    *source = (struct ethosu_source){
        .node = node,
        .payload = blob_of(node->inputs[PAYLOAD]),
        .constants = blob_of(node->inputs[CONSTANTS]),
        .ranges = ranges,
        .input_count = input_count(node),
        .output_count = node->output_count,
    };
    if (is_bare_stream(node))
        return read_stream_layout(call, node, ranges, source);
    source->scratch_size = node->inputs[SCRATCH]->bytes;
    source->scratch_id = node->inputs[SCRATCH]->id;
    source->fast_scratch_limit = node->inputs[FAST_SCRATCH]->bytes;

    struct ethosu_stream stream;
    struct ethosu_error error;
    if (!ethosu_stream_parse(&stream, source->payload.data, source->payload.size, &error))
        return ethosu_raise(call, node, &error);
    return stream.has_io_regions ? append_operands(call, graph, node, ranges, source)
                                 : place_operands(call, graph, node, ranges);
}
