/* Each function that is named for a part of the network both writes and reads it, so the two cannot differ.
 * After a failure they go on harmlessly until a loop looks. */
#include "core/model/archive.h"

#include <stdlib.h>

#include "core/graph/schema.h"

enum { MAX_INLINE_BYTES = 4096 }; /* of a constant: a smaller one would cost a page of its own */
enum {
    MAX_GRAPH_BYTES = 1 << 28
}; /* what tensors share is written for each, so a small file can ask for more */
enum { EVENTS_END, EVENT_DECLARATION, EVENT_REPORT };

static bool is_sound(const archive *a)
{
    return a->call->failure.status == TENON_OK;
}

static void pass(archive *a, void *item, size_t bytes)
{
    if (!a->lasting && is_sound(a) && bytes > a->capacity - a->used) {
        char *larger = bytes < MAX_GRAPH_BYTES - a->used ? realloc(a->data, 2 * (a->used + bytes)) : NULL;
        a->capacity = 2 * (a->used + bytes);
        if (larger)
            a->data = larger;
        else
            out_of_memory(a->call, a->capacity);
    }
    if (!is_sound(a) || !bytes)
        return;
    memcpy(a->lasting ? item : a->data + a->used, a->lasting ? a->data + a->used : item, bytes);
    a->used += bytes;
}

#define PASS(a, item) pass(a, (void *)&(item), sizeof(item))

static size_t number(archive *a, size_t value)
{
    PASS(a, value);
    return value;
}

/* What a pointer that has just been passed points to. It stays NULL if it was. */
static void *array(archive *a, const void *pointer, size_t bytes)
{
    void *items;
    memcpy(&items, pointer, sizeof items);
    if (a->lasting && items) {
        items = is_sound(a) ? arena_alloc(a->call, a->lasting, 1, bytes) : NULL;
        memcpy((void *)pointer, &items, sizeof items);
    }
    if (items)
        pass(a, items, bytes);
    return is_sound(a) ? items : NULL;
}

static void text(archive *a, const char *const *pointer)
{
    array(a, pointer, number(a, !a->lasting && *pointer ? strlen(*pointer) : 0));
}

static void pass_quant(archive *a, const tenon_quant *quant)
{
    array(a, &quant->scales, quant->count * sizeof(float));
    array(a, &quant->zero_points, quant->count * sizeof(int32_t));
}

static void pass_dim_names(archive *a, const char *const *names)
{
    for (size_t i = 0; i < TENON_MAX_RANK; i++)
        if (names[i])
            text(a, &names[i]);
}

static void pass_declaration(archive *a, const tenon_declaration *declaration)
{
    PASS(a, *declaration);
    text(a, &declaration->entry);
    text(a, &declaration->name);
    text(a, &declaration->tensor_name);
    text(a, &declaration->type_name);
    pass_dim_names(a, declaration->dim_names);
    pass_quant(a, &declaration->quant);
}

static void pass_value(archive *a, tensor *t)
{
    size_t bytes = t->public.bytes;
    if (!number(a, t->blob != NULL))
        return;
    if (bytes <= MAX_INLINE_BYTES || t->public.kind != TENON_TENSOR_CONSTANT) {
        pass(a, a->lasting ? constant_allocate(a->call, t, NULL) : (void *)t->public.data, bytes);
    } else if (a->lasting) {
        constant_borrow(a->call, t, a->constants + number(a, 0) - 1, NULL);
    } else if (t->blob) {
        if (!t->blob->archived_at) {
            t->blob->archived_at = (size_t)a->constant_bytes + 1;
            a->constant_bytes += tenon_align(bytes);
            ARENA_APPEND(a->call, &a->memory, a->pieces, a->piece_count, {t->public.data, bytes});
        }
        number(a, t->blob->archived_at);
    }
}

static void pass_tensor(archive *a, graph *g, const tenon_tensor *given)
{
    tenon_tensor copy = {0};
    if (given)
        copy = *given;
    PASS(a, copy);
    if (!copy.name) {
        if (a->lasting)
            graph_skip_tensor(a->call, g);
        return;
    }
    size_t length = number(a, a->lasting ? 0 : strlen(copy.name) + 1);
    tensor *t = tensor_of(given);
    if (a->lasting) {
        if (!is_sound(a) || !(t = graph_new_tensor(a->call, g, a->data + a->used)))
            return;
        a->used += length;
        copy.name = t->public.name;
        copy.data = copy.producer = NULL;
        copy.users = NULL;
        copy.user_count = copy.output_uses = 0;
        t->public = copy;
    } else {
        pass(a, (void *)copy.name, length);
    }
    pass_quant(a, &t->public.quant);
    PASS(a, t->sizes);
    array(a, &t->sizes, sizeof *t->sizes);
    PASS(a, t->state_id);
    PASS(a, t->ruled_as);
    PASS(a, t->lists_dims);
    pass_value(a, t);
}

static void pass_reference(archive *a, const graph *g, const tenon_tensor *const *reference)
{
    size_t id = number(a, !a->lasting && *reference ? (*reference)->id + 1 : 0);
    if (a->lasting)
        *(const tenon_tensor **)reference = id ? g->public.tensors[id - 1] : NULL;
}

static void pass_operands(archive *a, const graph *g, const tenon_tensor *const *const *field, uint32_t count)
{
    const tenon_tensor **operands = array(a, field, count * sizeof *operands);
    for (uint32_t i = 0; operands && i < count; i++)
        pass_reference(a, g, &operands[i]);
}

static void pass_node(archive *a, graph *g, const tenon_node *given)
{
    graph_node copy = {0};
    if (given)
        copy = *node_of(given);
    tenon_node *node = &copy.public;
    PASS(a, copy);
    text(a, &node->name);
    text(a, &node->source_op);
    pass_operands(a, g, &node->inputs, node->input_count);
    pass_operands(a, g, &node->outputs, node->output_count);
    const tenon_attr *attrs = array(a, &node->attrs, node->attr_count * sizeof *attrs);
    for (uint32_t i = 0; attrs && i < node->attr_count; i++)
        array(a, &attrs[i].values, attrs[i].count * schema_attr_element_bytes(attrs[i].key));
    graph_node *made = a->lasting && is_sound(a) ? graph_link_node(a->call, g, node, NULL) : NULL;
    if (made)
        made->is_imported = copy.is_imported;
}

static void pass_ports(archive *a, graph *g, bool is_input, const tenon_port *ports, uint32_t count)
{
    for (uint32_t i = 0; i < count && is_sound(a); i++) {
        tenon_port port = {0};
        if (!a->lasting)
            port = ports[i];
        PASS(a, port);
        text(a, &port.name);
        pass_dim_names(a, port.dim_names);
        pass_reference(a, g, &port.tensor);
        if (a->lasting && is_sound(a))
            graph_add_port(a->call, g, is_input, &port);
    }
}

/* While reading, `g` starts empty, and only the counts of `was` mean anything. */
static void pass_graph(archive *a, graph *g)
{
    tenon_graph was = g->public;
    PASS(a, was);
    for (uint32_t i = 0; i < was.tensor_count && is_sound(a); i++)
        pass_tensor(a, g, a->lasting ? NULL : was.tensors[i]);
    const tenon_node *node = g->public.first;
    for (uint32_t i = 0; i < was.node_count && is_sound(a); i++, node = node ? node->next : NULL)
        pass_node(a, g, node);
    pass_ports(a, g, true, was.inputs, was.input_count);
    pass_ports(a, g, false, was.outputs, was.output_count);
    for (uint32_t i = 0; i < was.update_count && is_sound(a); i++) {
        tenon_update update = {0};
        if (!a->lasting)
            update = was.updates[i];
        pass_reference(a, g, &update.state);
        pass_reference(a, g, &update.value);
        if (a->lasting && is_sound(a))
            graph_add_update(a->call, g, update.state, update.value);
    }
    if (number(a, g->checked_count == g->edit_count))
        g->checked_count = g->edit_count;
}

static void pass_scope(archive *a, network *net, scope *own, const tenon_graph *common)
{
    text(a, &own->name);
    array(a, &own->failure, sizeof *own->failure);
    if (!own->graph)
        return;
    if (a->lasting) {
        if (network_adopt(a->call, net, own->graph = graph_create(a->call, common->importer, &net->shared)))
            return;
        tenon_graph *g = &own->graph->public;
        g->name = net->scopes[own->entry].name;
        g->is_inner = own->depth;
        g->metadata = common->metadata;
        g->metadata_count = common->metadata_count;
    }
    pass_graph(a, own->graph);
}

static void *counted_array(archive *a, const void *pointer, uint32_t *count, size_t each)
{
    PASS(a, *count);
    pass(a, (void *)pointer, sizeof(void *));
    return array(a, pointer, *count * each);
}

#define COUNTED_ARRAY(a, items, count) counted_array(a, &(items), &(count), sizeof *(items))

static void pass_network(archive *a, network *net)
{
    tenon_graph common = {0};
    if (!a->lasting)
        common = net->imported->public;
    PASS(a, common.importer);
    text(a, &common.importer);
    const tenon_metadata *items = COUNTED_ARRAY(a, common.metadata, common.metadata_count);
    for (uint32_t i = 0; items && i < common.metadata_count; i++) {
        text(a, &items[i].name);
        array(a, &items[i].data, items[i].bytes);
    }
    PASS(a, net->shared);
    COUNTED_ARRAY(a, net->entries, net->entry_count);
    COUNTED_ARRAY(a, net->caches, net->cache_count);
    COUNTED_ARRAY(a, net->scopes, net->scope_count);
    for (uint32_t i = 0; i < net->scope_count && is_sound(a); i++)
        pass_scope(a, net, &net->scopes[i], &common);
    for (size_t i = 0, count = number(a, net->notes.count); i < count && is_sound(a); i++) {
        tenon_note_info note = {0};
        if (!a->lasting)
            note = net->notes.items[i];
        PASS(a, note);
        text(a, &note.source);
        text(a, &note.text);
        if (a->lasting)
            ARENA_APPEND(a->call, &net->notes.memory, net->notes.items, net->notes.count, note);
    }
}

/* The first number is where the constants start. */
void archive_begin(archive *a)
{
    number(a, 0);
    ARENA_APPEND(a->call, &a->memory, a->pieces, a->piece_count, {NULL, 0});
}

void archive_add_declaration(archive *a, const tenon_declaration *declaration)
{
    tenon_declaration whole;
    copy_sized(&whole, sizeof whole, declaration);
    number(a, EVENT_DECLARATION);
    pass_declaration(a, &whole);
}

void archive_add_report(archive *a, const tenon_failure *report)
{
    number(a, EVENT_REPORT);
    PASS(a, *report);
}

bool archive_add_network(archive *a, network *net)
{
    number(a, EVENTS_END);
    pass_network(a, net);
    if (!is_sound(a) || a->constant_bytes > SIZE_MAX / 2)
        return false;
    size_t constants = tenon_align(a->used);
    memcpy(a->data, &constants, sizeof constants);
    a->pieces[0] = (tenon_piece){a->data, a->used};
    return true;
}

void archive_free(archive *a)
{
    free(a->data);
    arena_free(&a->memory);
}

static void read_events(archive *a, const tenon_model_options *options)
{
    call *c = a->call;
    for (size_t kind; (kind = number(a, EVENTS_END)) != EVENTS_END;) {
        if (kind == EVENT_DECLARATION) {
            tenon_declaration declaration = {0};
            pass_declaration(a, &declaration);
            if (options && is_sound(a))
                options->declared(options->declared_self, &declaration);
            arena_free(&a->memory);
        } else {
            tenon_failure report;
            PASS(a, report);
            if (options)
                c->listener(c->listener_self, &report, &c->context, NULL);
        }
    }
}

tenon_status archive_read(call *c, network *net, const tenon_model_options *options)
{
    archive a = {.call = c, .data = net->source.kept.data};
    a.lasting = &a.memory;
    a.constants = a.data + number(&a, 0);
    read_events(&a, options);
    a.lasting = &net->memory;
    pass_network(&a, net);
    return c->failure.status;
}
