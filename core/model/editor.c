#include "core/model/editor.h"

#include "core/base/text.h"
#include "core/graph/edit.h"
#include "core/graph/schema.h"
#include "core/model/fold.h"
#include "core/model/infer.h"

static tenon_status may_edit(const frame *f)
{
    if (f->call->is_sticky)
        return f->call->failure.status;
    return host_require(f->call, f->mode == MODE_IMPORTING || f->mode == MODE_REWRITING, "a graph edit",
                        "by an importer or a pass");
}

static tenon_status make_sticky(call *c, tenon_status status)
{
    c->is_sticky = status != TENON_OK;
    return status;
}

/* Performs the edit unless an earlier one has failed. Its own failure is then the one that the plugin's call
 * ends with. `edit` may use `f`, `c` and `ed`: the plugin's frame, its call and its editor. */
#define EDIT(public, edit)                                                                                   \
    __extension__({                                                                                          \
        const frame *f = frame_of(public);                                                                   \
        call *c = f->call;                                                                                   \
        const editor *ed __attribute__((unused)) = f->subject;                                               \
        make_sticky(c, may_edit(f) == TENON_OK ? (edit) : c->failure.status);                                \
    })

static tenon_status give_value(const frame *f, tensor *made, const tenon_tensor_spec *spec, void **writable)
{
    call *c = f->call;
    const editor *ed = f->subject;
    const model_source *source = &ed->network->source;
    const tenon_tensor *t = &made->public;
    bool is_constant = t->kind == TENON_TENSOR_CONSTANT;
    if (writable) {
        TENON_TRY(budget_spend(c, ed->graph, t->bytes, t));
        return (*writable = constant_allocate(c, made, f->plugin)) ? TENON_OK : TENON_ERROR_MEMORY;
    }
    if (!is_constant && !spec->data)
        return TENON_OK;
    if (t->bytes && (!spec->data || spec->bytes < t->bytes))
        return FAIL(c, invalid_graph(c), NULL, "tensor '%s' (%s) needs %zu bytes, but has %zu", t->name,
                    describe(t->type, &t->shape).text, t->bytes, spec->data ? spec->bytes : 0);
    if (!t->bytes)
        return constant_allocate(c, made, NULL) ? TENON_OK : TENON_ERROR_MEMORY;
    bool borrows =
        is_constant && spec->flags & TENON_TENSOR_BORROWED && source_lends(source, spec->data, t->bytes);
    extent *from = borrows && source->extents ? extent_holding(source, spec->data, t->bytes) : NULL;
    TENON_TRY(constant_borrow(c, made, spec->data, from));
    return borrows ? TENON_OK : constant_make_own(c, ed->graph, made, f->plugin);
}

static tenon_status add_tensor(const frame *f, const tenon_tensor_spec *given, void **writable, tensor **made)
{
    tenon_tensor_spec spec;
    copy_sized(&spec, sizeof spec, given);
    const editor *ed = f->subject;
    TENON_TRY(edit_add_tensor(f->call, ed->graph, &spec, made));
    if (f->mode == MODE_IMPORTING)
        (*made)->scope = ed->network->current_scope;
    if (spec.kind == TENON_TENSOR_CONSTANT || spec.kind == TENON_TENSOR_STATE)
        return give_value(f, *made, &spec, writable);
    return host_require(f->call, !writable, "add_tensor", "with `writable` for a constant or state");
}

const tenon_tensor *host_add_tensor(tenon_call *public, const tenon_tensor_spec *given, void **writable)
{
    tensor *made = NULL;
    if (writable)
        *writable = NULL;
    return EDIT(public, add_tensor(f, given, writable, &made)) == TENON_OK ? &made->public : NULL;
}

/* A body's nodes are named by the path to them. */
static tenon_status enter_scope(call *c, network *net, graph_node *made)
{
    tenon_node *node = &made->public;
    const scope *within = &net->scopes[made->scope = net->current_scope];
    made->is_imported = true;
    for (uint32_t i = 0; i < node->output_count; i++)
        tensor_of(node->outputs[i])->scope = made->scope;
    if (within->depth && !(node->name = scope_path(c, net, node->name)))
        return TENON_ERROR_MEMORY;
    return is_control(node) ? control_take_bodies(c, net, node) : TENON_OK;
}

static tenon_status add_node(const frame *f, const tenon_node_spec *given, graph_node **made)
{
    const editor *ed = f->subject;
    TENON_TRY(edit_add_node(f->call, ed->graph, given, made));
    if (f->mode == MODE_IMPORTING)
        TENON_TRY(enter_scope(f->call, ed->network, *made));
    return infer_node(f->call, ed->network, ed->graph, &(*made)->public);
}

const tenon_node *host_add_node(tenon_call *public, const tenon_node_spec *given)
{
    graph_node *made = NULL;
    return EDIT(public, add_node(f, given, &made)) == TENON_OK ? &made->public : NULL;
}

static tenon_status add_port(const frame *f, bool is_input, const char *name, const tenon_tensor *t,
                             const char *const *dim_names)
{
    const editor *ed = f->subject;
    TENON_TRY(edit_add_port(f->call, ed->graph, is_input, name, t, dim_names));
    if (f->mode != MODE_IMPORTING)
        return TENON_OK;
    TENON_TRY(scope_take_port(f->call, ed->network, is_input));
    return is_input ? port_settings_shape_input(f->call, ed->network, name && *name ? name : t->name, t)
                    : TENON_OK;
}

tenon_status host_add_input(tenon_call *public, const char *name, const tenon_tensor *input,
                            const char *const *dim_names)
{
    return EDIT(public, add_port(f, true, name, input, dim_names));
}

tenon_status host_add_output(tenon_call *public, const char *name, const tenon_tensor *output)
{
    return EDIT(public, add_port(f, false, name, output, NULL));
}

tenon_status host_size_input(tenon_call *public, const tenon_tensor *input, const tenon_shape *first,
                             const tenon_shape *most)
{
    return EDIT(public, input && tensor_of(input)->has_given_shape
                            ? TENON_OK
                            : edit_size_input(c, ed->graph, input, first, most));
}

static tenon_status add_update(const frame *f, const tenon_tensor *state, const tenon_tensor *value)
{
    const editor *ed = f->subject;
    bool is_importing = f->mode == MODE_IMPORTING;
    bool is_inner =
        is_importing ? ed->network->scopes[ed->network->current_scope].depth : ed->graph->public.is_inner;
    TENON_TRY(host_require(f->call, !is_inner, "add_update", "at the top of an entry point"));
    TENON_TRY(edit_add_update(f->call, ed->graph, state, value));
    return is_importing ? scope_take_update(f->call, ed->network) : TENON_OK;
}

tenon_status host_add_update(tenon_call *public, const tenon_tensor *state, const tenon_tensor *value)
{
    return EDIT(public, add_update(f, state, value));
}

static tenon_status require_importer(const frame *f, const char *function)
{
    return host_require(f->call, f->mode == MODE_IMPORTING, function, "by an importer");
}

/* The same as EDIT, for what only an importer may do. */
#define IMPORT(public, function, edit)                                                                       \
    EDIT(public, require_importer(f, function) ? c->failure.status : (edit))

tenon_status host_begin_entry(tenon_call *public, const char *name)
{
    return IMPORT(public, "begin_entry", scope_begin_entry(c, ed->network, name ? name : ""));
}

tenon_status host_abandon_entry(tenon_call *public)
{
    const frame *f = frame_of(public);
    TENON_TRY(require_importer(f, "abandon_entry"));
    return scope_abandon_entry(f->call, ((const editor *)f->subject)->network);
}

tenon_status host_begin_body(tenon_call *public, const char *name)
{
    return IMPORT(public, "begin_body", scope_begin_body(c, ed->network, name ? name : ""));
}

tenon_status host_end_body(tenon_call *public, int32_t *number)
{
    return IMPORT(public, "end_body", scope_end_body(c, ed->network, number));
}

static tenon_status add_metadata(call *c, graph *g, const char *name, const void *data, size_t bytes)
{
    if (!(name = arena_text(c, &g->memory, name)))
        return TENON_ERROR_MEMORY;
    TENON_TRY(budget_spend(c, g, bytes, &(tenon_tensor){.name = name}));
    if (!(data = arena_copy(c, &g->memory, data, bytes)))
        return TENON_ERROR_MEMORY;
    return ARENA_APPEND(c, &g->memory, g->public.metadata, g->public.metadata_count, {name, data, bytes});
}

tenon_status host_add_metadata(tenon_call *public, const char *name, const void *borrowed, size_t bytes)
{
    return IMPORT(public, "add_metadata", add_metadata(c, ed->graph, name, borrowed, bytes));
}

tenon_status host_map_file(tenon_call *public, const char *relative_path, const void **data, size_t *bytes)
{
    const frame *f = frame_of(public);
    TENON_TRY(require_importer(f, "map_file"));
    network *net = ((const editor *)f->subject)->network;
    TENON_TRY(source_read_beside(f->call, &net->source, relative_path, data, bytes));
    net->shared.source_bytes = source_bytes(&net->source);
    return TENON_OK;
}

tenon_status host_remove_node(tenon_call *public, const tenon_node *node)
{
    return EDIT(public, edit_remove_node(c, ed->graph, node));
}

tenon_status host_remove_tensor(tenon_call *public, const tenon_tensor *removed)
{
    return EDIT(public, edit_remove_tensor(c, ed->graph, removed));
}

tenon_status host_rename_tensor(tenon_call *public, const tenon_tensor *renamed, const char *name)
{
    return EDIT(public, edit_rename_tensor(c, ed->graph, renamed, name));
}

tenon_status host_replace_uses(tenon_call *public, const tenon_tensor *from, const tenon_tensor *to)
{
    return EDIT(public, edit_replace_uses(c, ed->graph, from, to));
}

static tenon_status fold(call *c, const editor *ed, const tenon_tensor *folded, fold_need need)
{
    TENON_TRY(edit_check_member(c, ed->graph, folded));
    return fold_tensor(c, ed->network->runtime, ed->graph, folded, need);
}

bool host_fold(tenon_call *public, const tenon_tensor *folded)
{
    return EDIT(public, fold(c, ed, folded, f->mode == MODE_REWRITING ? FOLD_IF_CHEAP : FOLD_ALWAYS)) ==
               TENON_OK &&
           folded->kind == TENON_TENSOR_CONSTANT;
}

static tenon_status ask_for_custom(call *c, network *net, const char *name, bool *is_claimed)
{
    TENON_TRY(custom_is_claimed(c, net, name, is_claimed));
    source_list_ingredient(&net->source, ASK_FOR_CUSTOM, name, &(tenon_digest){{*is_claimed}});
    return TENON_OK;
}

bool host_claims_custom(tenon_call *public, const char *custom_name)
{
    bool is_claimed = false;
    return EDIT(public, ask_for_custom(c, ed->network, custom_name, &is_claimed)) == TENON_OK && is_claimed;
}
