/* tenon inspect */
#include "tools/cli/describe.h"
#include "tools/cli/inputs.h"
#include "tools/commands/dot.h"

static void add_decisions(json_t *node, const tenon_session *session, const tenon_node_info *info)
{
    add(node, "backend", text_value(tenon_session_partition(session, info->partition)->backend));
    add(node, "partition", json_integer(info->partition));
    add(node, "macs", json_integer((json_int_t)info->macs));
    add(node, "fallback", json_boolean(info->fallback));
    add(node, "declined", text_value(info->declined));
}

/* `session` is NULL if the shapes are not known. */
static void add_nodes(json_t *report, const tenon_graph *graph, const tenon_session *session)
{
    json_t *counts = json_object();
    add(report, "operators", counts);
    json_t *nodes = add_list(report, "nodes");
    for (const tenon_node *node = graph->first; node; node = node->next) {
        const char *op = tenon_op_name(node->op);
        add(counts, op, json_integer(integer_at(counts, op) + 1));
        json_t *described = describe_node(node);
        if (session)
            add_decisions(described, session, tenon_session_node(session, node->id));
        json_array_append_new(nodes, described);
    }
}

static void add_notes(json_t *report, const tenon_session *session)
{
    json_t *notes = add_list(report, "notes");
    const tenon_note_info *note;
    for (uint32_t i = 0; (note = tenon_session_note(session, i)); i++)
        ADD_ITEM(notes, "{ss so so}", "phase", tenon_phase_name(note->phase), "source",
                 text_value(note->source), "text", text_value(note->text));
}

static int act(job *work, json_t *report)
{
    TRY_EXIT(job_load_model(work));
    TRY_EXIT(inputs_open(work, true));
    if (!inputs_unresolved(work))
        TRY_EXIT(job_create_session(work, work->shapes));
    const tenon_graph *declared = tenon_model_graph(work->model);
    const tenon_graph *graph = work->session ? tenon_session_graph(work->session) : declared;
    add(report, "importer", text_value(graph->importer));
    add_ports(report, "declared_inputs", declared->inputs, declared->input_count);
    add_ports(report, "inputs", graph->inputs, graph->input_count);
    add_ports(report, "outputs", graph->outputs, graph->output_count);
    add_nodes(report, graph, work->session);
    if (work->session) {
        add_placement(report, work->session);
        add_memory(report, work->session);
        add_notes(report, work->session);
    }
    if (work->given->dot) {
        print_dot(graph, work->session);
        json_object_clear(report);
    }
    return EXIT_DONE;
}

static void print_nodes(const json_t *report)
{
    print_line("%5s  %-8s %-20s %-24s %12s  %s", "node", "backend", "operator", "output", "MACs", "name");
    const json_t *node;
    FOR_EACH (node, report, "nodes") {
        const json_t *result = json_array_get(json_object_get(node, "outputs"), 0);
        print_line("%5lld  %-8s %-20s %-24s %12lld  %s", integer_at(node, "id"), text_at(node, "backend"),
                   text_at(node, "op"), format_described(result).text, integer_at(node, "macs"),
                   text_at(node, "name"));
        if (*text_at(node, "declined"))
            print_line("%7s%s %s", "", true_at(node, "fallback") ? "fallback from" : "not on",
                       text_at(node, "declined"));
    }
}

static void print_inputs(const json_t *report)
{
    const json_t *declared;
    FOR_EACH (declared, report, "declared_inputs") {
        const json_t *used = json_array_get(json_object_get(report, "inputs"), declared_index);
        print_port(declared, "input", declared_index);
        if (!json_equal(declared, used))
            print_line("  here %s", format_described(used).text);
    }
}

static void print(const json_t *report)
{
    print_line("read by %s", text_at(report, "importer"));
    print_inputs(report);
    print_ports(report, "outputs", "output");
    putchar('\n');
    if (json_object_get(report, "placement")) {
        print_nodes(report);
        putchar('\n');
    }
    json_t *counts = json_object_get(report, "operators");
    FOR_EACH_MEMBER (op, counts)
        print_line("%5lld  %s", json_integer_value(json_object_iter_value(op)), json_object_iter_key(op));
    putchar('\n');
    if (!json_object_get(report, "placement")) {
        print_line(
            "Fix the free dimensions with --shape to see placement, memory and what the passes changed.");
        return;
    }
    const json_t *note;
    FOR_EACH (note, report, "notes")
        print_line("%s%s%s", text_at(note, "source"), *text_at(note, "source") ? ": " : "",
                   text_at(note, "text"));
    print_placement(report);
    print_memory(report);
}

const command inspect_command = {
    "inspect", "MODEL", "Show a model, and what runs where", TAKES_INPUTS | TAKES_SHAPES | TAKES_DOT,
    act,       print};
