#include "tools/commands/dot.h"

#include <stdlib.h>

enum { MAX_NAME_BYTES = 400 }; /* Graphviz refuses a string of over 16 KiB */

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

/* Constants are left out: they would double the size of the picture. */
static void print_edge(const tenon_tensor *tensor, char prefix, uint32_t index)
{
    if (!tensor ||
        (!tensor->producer && tensor->kind != TENON_TENSOR_INPUT && tensor->kind != TENON_TENSOR_STATE))
        return;
    printf("  %c%u -> %c%u [label=\" %s\"];\n", tensor->producer ? 'n' : 't',
           tensor->producer ? tensor->producer->id : tensor->id, prefix, index,
           format_tensor(tensor->type, &tensor->shape).text);
}

static const char *colour_of(json_t *backends_seen, const char *backend)
{
    static const char *const colours[] = {"lightblue", "palegreen", "khaki",
                                          "lightpink", "plum",      "lightsalmon"};
    if (!json_object_get(backends_seen, backend))
        add(backends_seen, backend, json_integer((json_int_t)json_object_size(backends_seen)));
    return colours[(size_t)integer_at(backends_seen, backend) % COUNT_OF(colours)];
}

static void print_node(const tenon_node *node, const tenon_session *session, json_t *backends_seen)
{
    const tenon_node_info *info = session ? tenon_session_node(session, node->id) : NULL;
    const char *backend = info ? tenon_session_partition(session, info->partition)->backend : "";
    printf("  n%u [fillcolor=%s, label=\"%s%s", node->id, colour_of(backends_seen, backend),
           tenon_op_name(node->op), info ? " on " : "");
    print_text(backend);
    fputs("\\n", stdout);
    print_text(node->name);
    puts("\"];");
    for (uint32_t i = 0; i < node->input_count; i++)
        print_edge(node->inputs[i], 'n', node->id);
}

void print_dot(const tenon_graph *graph, const tenon_session *session)
{
    puts("digraph model {\n  node [shape=box, style=filled, fillcolor=white];");
    for (uint32_t i = 0; i < graph->input_count; i++)
        print_terminal('t', graph->inputs[i].tensor->id, graph->inputs[i].name);
    json_t *backends_seen = json_object();
    for (const tenon_node *node = graph->first; node; node = node->next)
        print_node(node, session, backends_seen);
    json_decref(backends_seen);
    for (uint32_t i = 0; i < graph->output_count; i++) {
        print_terminal('o', i, graph->outputs[i].name);
        print_edge(graph->outputs[i].tensor, 'o', i);
    }
    for (uint32_t i = 0; i < graph->update_count; i++) {
        print_terminal('t', graph->updates[i].state->id, graph->updates[i].state->name);
        print_edge(graph->updates[i].value, 't', graph->updates[i].state->id);
    }
    puts("}");
}
