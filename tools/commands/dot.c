#include "tools/commands/dot.h"

#include "tools/cli/describe.h"

#include <stdlib.h>

enum { MAX_NAME_BYTES = 400 }; /* Graphviz refuses a string of over 16 KiB */

typedef struct drawing {
    const tenon_session *session;
    json_t
        *sources; /* the vertex that each tensor comes from, by its name, which is the same in all segments */
    json_t *backends_seen;
    uint32_t terminals;
} drawing;

/* Inside a quoted label, where Graphviz would otherwise act on escapes and entities. */
static void print_text(const char *text)
{
    char *cut = must_format("%.*s%s", MAX_NAME_BYTES, text, strlen(text) > MAX_NAME_BYTES ? "..." : "");
    char *safe = printable(cut);
    for (const char *at = safe; *at; at++) {
        if (*at == '"' || *at == '\\')
            putchar('\\');
        if (*at == '&')
            fputs("&amp;", stdout);
        else
            putchar(*at);
    }
    free(safe);
    free(cut);
}

static void print_terminal(char prefix, uint32_t index, const char *name)
{
    printf("  %c%u [shape=ellipse, label=\"", prefix, index);
    print_text(name);
    puts("\"];");
}

static void set_source(drawing *d, const tenon_tensor *tensor, char prefix, uint32_t index)
{
    json_object_set_new_nocheck(d->sources, tensor->name, json_sprintf("%c%u", prefix, index));
}

/* What no node has given, such as an input or a body's result, is drawn as a terminal with this label. */
static const char *source_of(drawing *d, const tenon_tensor *tensor, const char *label)
{
    if (!json_object_get(d->sources, tensor->name)) {
        print_terminal('t', d->terminals, label);
        set_source(d, tensor, 't', d->terminals++);
    }
    return text_at(d->sources, tensor->name);
}

/* Constants are left out: they would double the size of the picture. */
static void print_edge(drawing *d, const tenon_tensor *tensor, const char *target)
{
    if (!tensor || tensor->kind == TENON_TENSOR_CONSTANT || tensor->kind == TENON_TENSOR_PLACEHOLDER)
        return;
    const char *source = source_of(d, tensor, tensor->name);
    printf("  %s -> %s [label=\" %s\"];\n", source, target, format_tensor(tensor->type, &tensor->shape).text);
}

static const char *colour_of(json_t *backends_seen, const char *backend)
{
    static const char *const colours[] = {"lightblue", "palegreen", "khaki",
                                          "lightpink", "plum",      "lightsalmon"};
    if (!json_object_get(backends_seen, backend))
        add(backends_seen, backend, json_integer((json_int_t)json_object_size(backends_seen)));
    return colours[(size_t)integer_at(backends_seen, backend) % COUNT_OF(colours)];
}

static void print_node(drawing *d, const tenon_node *node, uint32_t index)
{
    const char *backend = d->session ? backend_of_node(d->session, index) : "";
    printf("  n%u [fillcolor=%s, label=\"%s%s", index, colour_of(d->backends_seen, backend),
           tenon_op_name(node->op), *backend ? " on " : "");
    print_text(backend);
    fputs("\\n", stdout);
    print_text(node->name);
    printf("\\nnode %u", index);
    if (node->source_index >= 0 && (uint32_t)node->source_index != index)
        printf(", %d in the file", node->source_index);
    puts("\"];");
}

static void print_edges(drawing *d, const tenon_graph *graph, uint32_t first_node)
{
    for (const tenon_node *node = graph->first; node; node = node->next) {
        char target[16];
        WRITE(target, "n%u", first_node + node->id);
        for (uint32_t i = 0; i < node->input_count; i++)
            print_edge(d, node->inputs[i], target);
        for (uint32_t i = 0; i < node->output_count; i++)
            if (node->outputs[i])
                set_source(d, node->outputs[i], 'n', first_node + node->id);
    }
    for (uint32_t i = 0; i < graph->update_count; i++) {
        const tenon_tensor *state = graph->updates[i].state;
        print_edge(d, graph->updates[i].value, source_of(d, state, state->name));
    }
}

/* The edges stay outside a segment's frame, since Graphviz would draw both their ends inside. */
static void print_segment(drawing *d, const tenon_segment_info *segment, uint32_t index, bool is_framed)
{
    if (is_framed) {
        printf("  subgraph cluster_%u {\n  label=\"segment %u%s", index, index, *segment->body ? " in " : "");
        print_text(segment->body);
        puts("\";");
    }
    for (const tenon_node *node = segment->graph->first; node; node = node->next)
        print_node(d, node, segment->first_node + node->id);
    if (is_framed)
        puts("  }");
    print_edges(d, segment->graph, segment->first_node);
}

void print_dot(const tenon_graph *graph, const tenon_session *session)
{
    drawing d = {.session = session, .sources = json_object(), .backends_seen = json_object()};
    puts("digraph model {\n  node [shape=box, style=filled, fillcolor=white];");
    for (uint32_t i = 0; i < graph->input_count; i++)
        source_of(&d, graph->inputs[i].tensor, graph->inputs[i].name);
    const tenon_segment_info *each;
    for (uint32_t i = 0; session && (each = tenon_session_segment(session, i)); i++)
        if (each->graph)
            print_segment(&d, each, i, i || tenon_session_segment(session, 1));
    if (!session)
        print_segment(&d, &(tenon_segment_info){.graph = graph, .body = ""}, 0, false);
    for (uint32_t i = 0; i < graph->output_count; i++) {
        char target[16];
        WRITE(target, "o%u", i);
        print_terminal('o', i, graph->outputs[i].name);
        print_edge(&d, graph->outputs[i].tensor, target);
    }
    puts("}");
    json_decref(d.backends_seen);
    json_decref(d.sources);
}
