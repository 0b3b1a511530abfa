/* tenon inspect */
#include "tools/cli/describe.h"
#include "tools/cli/inputs.h"
#include "tools/commands/dot.h"
#include "tools/commands/outline.h"

enum { SHOWN_METADATA_BYTES = 60 };

static void add_decisions(json_t *node, const tenon_session *session, uint32_t index)
{
    const tenon_node_info *info = tenon_session_node(session, index);
    add(node, "id", json_integer(index));
    add(node, "backend", text_value(backend_of_node(session, index)));
    add(node, "partition", json_integer(partition_of_node(session, index)));
    add(node, "macs", json_integer((json_int_t)info->macs));
    add(node, "fallback", json_boolean(info->fallback));
    add(node, "declined", text_value(info->declined));
}

static void count_operators(json_t *counts, const tenon_graph *graph)
{
    for (const tenon_node *node = graph ? graph->first : NULL; node; node = node->next)
        add(counts, tenon_op_name(node->op), json_integer(integer_at(counts, tenon_op_name(node->op)) + 1));
}

static uint32_t count_segments(const tenon_session *session, bool shaped)
{
    uint32_t count = 0;
    const tenon_segment_info *each;
    for (uint32_t i = 0; (each = tenon_session_segment(session, i)); i++)
        count += (each->graph != NULL) == shaped;
    return count;
}

static void add_segments(json_t *report, const tenon_session *session)
{
    static const char *const kinds[] = {[TENON_SEGMENT_FIXED] = "fixed",
                                        [TENON_SEGMENT_RESHAPED] = "reshaped",
                                        [TENON_SEGMENT_PER_SHAPE] = "per_shape"};
    json_t *segments = add_list(report, "segments");
    const tenon_segment_info *each;
    for (uint32_t i = 0; (each = tenon_session_segment(session, i)); i++)
        ADD_ITEM(segments, "{ss so sI so}", "kind",
                 each->kind < COUNT_OF(kinds) ? kinds[each->kind] : "other", "body", text_value(each->body),
                 "first_node", (json_int_t)each->first_node, "nodes",
                 each->graph ? json_integer(each->graph->node_count) : json_null());
}

static void add_placed_nodes(json_t *report, const tenon_session *session)
{
    json_t *counts = json_object();
    add(report, "operators", counts);
    json_t *nodes = add_list(report, "nodes");
    const tenon_segment_info *each;
    for (uint32_t i = 0; (each = tenon_session_segment(session, i)); i++) {
        count_operators(counts, each->graph);
        for (const tenon_node *node = each->graph ? each->graph->first : NULL; node; node = node->next) {
            json_t *described = describe_node(node);
            add(described, "segment", json_integer(i));
            add_decisions(described, session, each->first_node + node->id);
            json_array_append_new(nodes, described);
        }
    }
}

static void add_declared_nodes(json_t *report, const tenon_graph *graph)
{
    json_t *counts = json_object();
    add(report, "operators", counts);
    count_operators(counts, graph);
    json_t *nodes = add_list(report, "nodes");
    for (const tenon_node *node = graph->first; node; node = node->next)
        json_array_append_new(nodes, describe_node(node));
}

static void add_entries(json_t *report, const job *work)
{
    add(report, "entry", text_value(work->entry->name));
    json_t *entries = add_list(report, "entries");
    const tenon_graph *each;
    for (uint32_t i = 0; (each = tenon_model_entry(work->model, i)); i++) {
        json_t *entry = json_pack("{so}", "name", text_value(each->name));
        add_ports(entry, "inputs", each->inputs, each->input_count);
        add_ports(entry, "outputs", each->outputs, each->output_count);
        json_array_append_new(entries, entry);
    }
}

/* An item has `text` only if it is UTF-8 without a NUL. */
static void add_metadata(json_t *report, const tenon_model *model)
{
    json_t *items = add_list(report, "metadata");
    const tenon_metadata *each;
    for (uint32_t i = 0; (each = tenon_model_metadata(model, i)); i++)
        ADD_ITEM(items, "{so sI so*}", "name", text_value(each->name), "bytes", (json_int_t)each->bytes,
                 "text", strlen(each->data) == each->bytes ? json_string(each->data) : NULL);
}

static void add_notes(json_t *report, const tenon_session *session)
{
    json_t *notes = add_list(report, "notes");
    const tenon_note_info *note;
    for (uint32_t i = 0; (note = tenon_session_note(session, i)); i++)
        ADD_ITEM(notes, "{ss so so}", "phase", tenon_phase_name(note->phase), "source",
                 text_value(note->source), "text", text_value(note->text));
}

static int load_or_outline(job *work, json_t *report)
{
    json_t *outline = work->listener = json_array();
    work->declared = outline_add;
    work->opens_all = true;
    int status = job_load_model(work);
    if (status == EXIT_FAILED && json_array_size(outline) && !work->given->dot)
        add(report, "outline", json_incref(outline));
    json_decref(outline);
    return status;
}

static int act(job *work, json_t *report)
{
    TRY_EXIT(load_or_outline(work, report));
    TRY_EXIT(inputs_open(work, true));
    TRY_EXIT(job_start_session(work));
    const tenon_session *session = work->session;
    bool has_shapes = !inputs_unresolved(work);
    /* Made-up inputs could fail or loop for ever, so they must be asked for. */
    bool runs =
        has_shapes && count_segments(session, false) && (inputs_have_files(work) || work->given->has_seed);
    if (runs) {
        TRY_EXIT(inputs_fill(work));
        TRY_EXIT(job_run(work, NULL));
    }
    bool is_placed = has_shapes && (count_segments(session, true) || !count_segments(session, false));
    const tenon_graph *graph = has_shapes ? tenon_session_graph(session) : work->entry;
    if (work->given->dot) {
        print_dot(is_placed ? graph : work->entry, is_placed ? session : NULL);
        return EXIT_DONE;
    }
    add(report, "importer", text_value(work->entry->importer));
    add_entries(report, work);
    add_metadata(report, work->model);
    add_ports(report, "declared_inputs", work->entry->inputs, work->entry->input_count);
    add_ports(report, "inputs", graph->inputs, graph->input_count);
    add_ports(report, "outputs", graph->outputs, graph->output_count);
    add(report, "has_shapes", json_boolean(has_shapes));
    add(report, "has_run", json_boolean(runs));
    add_segments(report, session);
    if (is_placed) {
        add_placed_nodes(report, session);
        add_placement(report, session);
        add_memory(report, session);
        add_notes(report, session);
    } else {
        add_declared_nodes(report, work->entry);
    }
    return EXIT_DONE;
}

static void print_node(const json_t *node)
{
    const json_t *result = json_array_get(json_object_get(node, "outputs"), 0);
    char in_file[24] = "-";
    if (integer_at(node, "source_index") >= 0)
        WRITE(in_file, "%lld", integer_at(node, "source_index"));
    print_line("%5lld %7s  %-8s %-20s %-24s %12lld  %s", integer_at(node, "id"), in_file,
               text_at(node, "backend"), text_at(node, "op"), format_described(result).text,
               integer_at(node, "macs"), text_at(node, "name"));
    if (*text_at(node, "declined"))
        print_line("%15s%s %s", "", true_at(node, "fallback") ? "fallback from" : "not on",
                   text_at(node, "declined"));
}

static bool lacks_shapes(const json_t *segment)
{
    return json_is_null(json_object_get(segment, "nodes"));
}

static void print_segment(const json_t *segment, size_t index)
{
    const char *kind = text_at(segment, "kind"), *body = text_at(segment, "body");
    print_line("segment %zu%s%s: %s%s", index, *body ? " in " : "", body,
               strcmp(kind, "fixed") == 0      ? "fixed shapes"
               : strcmp(kind, "reshaped") == 0 ? "compiled once and reshaped"
                                               : "compiled for each set of shapes",
               lacks_shapes(segment) ? ", not run yet" : "");
}

/* The heading of a lone segment with fixed shapes would say nothing. */
static void print_segments(const json_t *report)
{
    bool is_placed = json_object_get(report, "placement");
    if (is_placed)
        print_line("%5s %7s  %-8s %-20s %-24s %12s  %s", "node", "in file", "backend", "operator", "output",
                   "MACs", "name");
    const json_t *segment;
    size_t next = 0;
    FOR_EACH (segment, report, "segments") {
        if (json_array_size(json_object_get(report, "segments")) > 1 ||
            strcmp(text_at(segment, "kind"), "fixed") != 0)
            print_segment(segment, segment_index);
        for (long long i = 0; is_placed && i < integer_at(segment, "nodes"); i++)
            print_node(json_array_get(json_object_get(report, "nodes"), next++));
    }
    putchar('\n');
}

static void print_metadata(const json_t *item)
{
    const char *text = text_at(item, "text");
    size_t shown = strnlen(text, SHOWN_METADATA_BYTES);
    while ((text[shown] & 0xc0) == 0x80)
        shown--;
    if (json_object_get(item, "text") && !text[shown])
        print_line("metadata '%s': %s", text_at(item, "name"), text);
    else
        print_line("metadata '%s': %.*s%s(%s)", text_at(item, "name"), (int)shown, text, *text ? "... " : "",
                   format_bytes(integer_at(item, "bytes")).text);
}

static void print_model(const json_t *report)
{
    const json_t *each;
    print_line("read by %s", text_at(report, "importer"));
    FOR_EACH (each, report, "metadata")
        print_metadata(each);
    FOR_EACH (each, report, "entries")
        if (*text_at(each, "name"))
            print_line("entry point '%s'%s", text_at(each, "name"),
                       strcmp(text_at(each, "name"), text_at(report, "entry")) == 0 ? ", shown here" : "");
}

static void print_advice(const json_t *report)
{
    const json_t *segment;
    bool needs_run = false;
    FOR_EACH (segment, report, "segments")
        needs_run |= lacks_shapes(segment);
    if (!true_at(report, "has_shapes"))
        print_line(
            "Fix the free dimensions with --shape to see placement, memory and what the passes changed.");
    else if (needs_run && !true_at(report, "has_run"))
        print_line("A segment shows its nodes once it has run. To run the model, give -i or --seed.");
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
    if (json_object_get(report, "outline")) {
        outline_print(report);
        return;
    }
    print_model(report);
    print_inputs(report);
    print_ports(report, "outputs", "output");
    putchar('\n');
    print_segments(report);
    print_operator_counts(report);
    putchar('\n');
    const json_t *note;
    FOR_EACH (note, report, "notes")
        print_line("%s%s%s", text_at(note, "source"), *text_at(note, "source") ? ": " : "",
                   text_at(note, "text"));
    if (json_object_get(report, "placement")) {
        print_placement(report);
        print_memory(report);
    }
    print_advice(report);
}

const command inspect_command = {"inspect",
                                 "MODEL",
                                 "Show a model, and what runs where",
                                 TAKES_INPUTS | TAKES_SHAPES | TAKES_SEED | TAKES_DOT,
                                 act,
                                 print};
