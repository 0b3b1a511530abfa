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
    TENON_TRY(edit_add_tensor(f->call, ((const editor *)f->subject)->graph, &spec, made));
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

static tenon_status add_node(call *c, const editor *ed, const tenon_node_spec *given, graph_node **made)
{
    TENON_TRY(edit_add_node(c, ed->graph, given, made));
    return infer_node(c, ed->network, ed->graph, &(*made)->public);
}

const tenon_node *host_add_node(tenon_call *public, const tenon_node_spec *given)
{
    graph_node *made = NULL;
    return EDIT(public, add_node(c, ed, given, &made)) == TENON_OK ? &made->public : NULL;
}

tenon_status host_add_input(tenon_call *public, const char *name, const tenon_tensor *input,
                            const char *const *dim_names)
{
    return EDIT(public, edit_add_port(c, ed->graph, true, name, input, dim_names));
}

tenon_status host_add_output(tenon_call *public, const char *name, const tenon_tensor *output)
{
    return EDIT(public, edit_add_port(c, ed->graph, false, name, output, NULL));
}

tenon_status host_add_update(tenon_call *public, const tenon_tensor *state, const tenon_tensor *value)
{
    return EDIT(public, edit_add_update(c, ed->graph, state, value));
}

static tenon_status add_metadata(const frame *f, const char *name, const void *data, size_t bytes)
{
    call *c = f->call;
    const editor *ed = f->subject;
    graph *g = ed->graph;
    TENON_TRY(host_require(c, f->mode == MODE_IMPORTING, "add_metadata", "by an importer"));
    if (!source_lends(&ed->network->source, data, bytes))
        data = arena_copy(c, &g->memory, data, bytes);
    if (!data || !(name = arena_text(c, &g->memory, name)))
        return TENON_ERROR_MEMORY;
    return ARENA_APPEND(c, &g->memory, g->public.metadata, g->public.metadata_count, {name, data, bytes});
}

tenon_status host_add_metadata(tenon_call *public, const char *name, const void *borrowed, size_t bytes)
{
    return EDIT(public, add_metadata(f, name, borrowed, bytes));
}

tenon_status host_map_file(tenon_call *public, const char *relative_path, const void **data, size_t *bytes)
{
    const frame *f = frame_of(public);
    TENON_TRY(host_require(f->call, f->mode == MODE_IMPORTING, "map_file", "by an importer"));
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

bool host_claims_custom(tenon_call *public, const char *custom_name)
{
    bool is_claimed = false;
    return EDIT(public, custom_is_claimed(c, ed->network, custom_name, &is_claimed)) == TENON_OK &&
           is_claimed;
}
