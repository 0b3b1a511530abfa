#include "tools/cli/describe.h"

#include <float.h>

/* A free dimension is its name, or null. `dim_names` may be NULL. */
static json_t *describe_shape(const tenon_shape *shape, const char *const *dim_names)
{
    json_t *dims = shape->rank < 0 ? json_null() : json_array();
    for (int32_t i = 0; i < shape->rank; i++)
        json_array_append_new(dims, shape->dims[i] >= 0         ? json_integer(shape->dims[i])
                                    : dim_names && dim_names[i] ? text_value(dim_names[i])
                                                                : json_null());
    return dims;
}

static json_t *describe_tensor(const tenon_tensor *tensor, const char *name, const char *const *dim_names)
{
    if (!tensor)
        return json_null();
    json_t *described =
        json_pack("{so ss so}", "name", text_value(name ? name : tensor->name), "type",
                  tenon_type_name(tensor->type), "shape", describe_shape(&tensor->shape, dim_names));
    if (tensor->kind == TENON_TENSOR_CONSTANT)
        add(described, "constant", json_true());
    if (tensor->quant.count == 1) {
        add(described, "scale", real_value(tensor->quant.scales[0]));
        add(described, "zero_point", json_integer(tensor->quant.zero_points[0]));
    } else if (tensor->quant.count) {
        add(described, "quantised_axis", json_integer(tensor->quant.axis));
    }
    return described;
}

bool describes_float64(const json_t *part)
{
    const char *key;
    json_t *member;
    for (size_t i = 0; i < json_array_size(part); i++)
        if (describes_float64(json_array_get(part, i)))
            return true;
    json_object_foreach((json_t *)part, key, member) if (describes_float64(member)) return true;
    return strcmp(text_at(part, "type"), tenon_type_name(TENON_TYPE_FLOAT64)) == 0;
}

void print_json(json_t *report, int status, bool on_one_line)
{
    if (status != EXIT_DONE && last_error())
        json_object_update(report, (json_t *)last_error());
    int digits = describes_float64(report) ? DBL_DECIMAL_DIG : FLT_DECIMAL_DIG;
    set_status_line(NULL);
    json_dumpf(report, stdout,
               JSON_INDENT(on_one_line ? 0 : 2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(digits));
    putchar('\n');
}

int printed_digits(const json_t *part)
{
    const char *type = text_at(part, "type");
    bool is_plain_integer =
        strstr(type, "int") && !json_object_get(part, "scale") && !json_object_get(part, "quantised_axis");
    return is_plain_integer || describes_float64(part) ? DBL_DECIMAL_DIG : FLT_DIG;
}

json_t *describe_port(const tenon_port *port)
{
    return describe_tensor(port->tensor, port->name, port->dim_names);
}

static void add_operands(json_t *described, const char *key, const tenon_tensor *const *tensors,
                         uint32_t count)
{
    json_t *list = add_list(described, key);
    for (uint32_t i = 0; i < count; i++)
        json_array_append_new(list, describe_tensor(tensors[i], NULL, NULL));
}

json_t *describe_node(const tenon_node *node)
{
    char attributes[512];
    tenon_format_attrs(attributes, sizeof attributes, node);
    json_t *described =
        json_pack("{sI ss so so si so}", "id", (json_int_t)node->id, "op", tenon_op_name(node->op), "name",
                  text_value(node->name), "source_op", text_value(node->source_op), "source_index",
                  node->source_index, "attributes", text_value(attributes));
    add_operands(described, "inputs", node->inputs, node->input_count);
    add_operands(described, "outputs", node->outputs, node->output_count);
    return described;
}

void add_ports(json_t *report, const char *key, const tenon_port *ports, uint32_t count)
{
    json_t *list = add_list(report, key);
    for (uint32_t i = 0; i < count; i++)
        json_array_append_new(list, describe_port(&ports[i]));
}

uint32_t partition_of_node(const tenon_session *session, uint32_t index)
{
    const tenon_segment_info *each;
    for (uint32_t i = 0; (each = tenon_session_segment(session, i)); i++)
        if (each->graph && index >= each->first_node && index - each->first_node < each->graph->node_count)
            break;
    return each ? each->first_partition + tenon_session_node(session, index)->partition : TENON_NONE;
}

const char *backend_of_node(const tenon_session *session, uint32_t index)
{
    const tenon_partition_info *partition =
        tenon_session_partition(session, partition_of_node(session, index));
    return partition ? partition->backend : "";
}

void add_placement(json_t *report, const tenon_session *session)
{
    json_t *list = add_list(report, "placement");
    const tenon_partition_info *each;
    for (uint32_t i = 0; (each = tenon_session_partition(session, i)); i++)
        ADD_ITEM(list, "{so sI sI}", "backend", text_value(each->backend), "nodes",
                 (json_int_t)each->partition->node_count, "macs", (json_int_t)each->macs);
}

void add_memory(json_t *report, const tenon_session *session)
{
    tenon_memory_info memory = {.size = sizeof memory};
    tenon_session_memory(session, &memory);
    add(report, "memory",
        json_pack("{sI sI sI sI}", "weight_bytes", (json_int_t)memory.weight_bytes, "arena_bytes",
                  (json_int_t)memory.arena_bytes, "backend_bytes", (json_int_t)memory.backend_bytes,
                  "scratch_bytes", (json_int_t)memory.scratch_bytes));
}

short_text format_described(const json_t *tensor)
{
    short_text formatted;
    const json_t *size;
    WRITE(formatted.text, "%s[", text_at(tensor, "type"));
    /* Names are cut to 40 bytes so that TENON_MAX_RANK of them fit. */
    FOR_EACH (size, tensor, "shape") {
        const char *comma = size_index ? "," : "";
        if (json_is_integer(size))
            APPEND(formatted.text, "%s%lld", comma, json_integer_value(size));
        else
            APPEND(formatted.text, "%s%.40s", comma, json_is_string(size) ? json_string_value(size) : "?");
    }
    APPEND(formatted.text, "%s]", json_is_null(json_object_get(tensor, "shape")) ? "..." : "");
    return formatted;
}

void print_port(const json_t *port, const char *noun, size_t index)
{
    char quantisation[64] = "";
    if (json_object_get(port, "scale"))
        snprintf(quantisation, sizeof quantisation, ", scale %g, zero point %lld", real_at(port, "scale"),
                 integer_at(port, "zero_point"));
    print_line("%s %zu '%s': %s%s", noun, index, text_at(port, "name"), format_described(port).text,
               quantisation);
}

void print_ports(const json_t *report, const char *key, const char *noun)
{
    const json_t *port;
    FOR_EACH (port, report, key)
        print_port(port, noun, port_index);
}

void print_operator_counts(const json_t *report)
{
    json_t *counts = json_object_get(report, "operators");
    FOR_EACH_MEMBER (op, counts)
        print_line("%5lld  %s", json_integer_value(json_object_iter_value(op)), json_object_iter_key(op));
}

void print_placement(const json_t *report)
{
    json_t *totals = json_object();
    const json_t *part;
    FOR_EACH (part, report, "placement") {
        const json_t *before = json_object_get(totals, text_at(part, "backend"));
        add(totals, text_at(part, "backend"),
            json_pack("{sI sI sf}", "partitions", integer_at(before, "partitions") + 1, "nodes",
                      integer_at(before, "nodes") + integer_at(part, "nodes"), "macs",
                      real_at(before, "macs") + real_at(part, "macs")));
    }
    FOR_EACH_MEMBER (backend, totals) {
        const json_t *total = json_object_iter_value(backend);
        print_line("on %s: %lld node%s in %lld partition%s, %.2f million multiply-adds",
                   json_object_iter_key(backend), integer_at(total, "nodes"),
                   plural(integer_at(total, "nodes")), integer_at(total, "partitions"),
                   plural(integer_at(total, "partitions")), real_at(total, "macs") / 1e6);
    }
    json_decref(totals);
}

void print_memory(const json_t *report)
{
    const json_t *memory = json_object_get(report, "memory");
    print_line("memory: weights %s, arena %s, backends %s, scratch %s",
               format_bytes(integer_at(memory, "weight_bytes")).text,
               format_bytes(integer_at(memory, "arena_bytes")).text,
               format_bytes(integer_at(memory, "backend_bytes")).text,
               format_bytes(integer_at(memory, "scratch_bytes")).text);
}
