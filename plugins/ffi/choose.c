/* Which function serves a node, and what the node's outputs are then. */
#include <stdio.h>

#include "backend.h"

static bool serves(const function *candidate, const char *name)
{
    return candidate->operator_name ? strcmp(candidate->operator_name, name) == 0
                                    : strcasecmp(candidate->label, name) == 0;
}

#define MISMATCH_FORMAT "the signature of %s (%s) does not fit: %s"

tenon_status fail_mismatch(tenon_call *call, const function *tried, const fit *f)
{
    return tenon_fail(call, TENON_ERROR_MODEL, f->node, MISMATCH_FORMAT, tried->label, tried->origin,
                      f->cause);
}

static bool accounts_for(const function *candidate, struct tenon_flex map, size_t index)
{
    const signature *wanted = &candidate->signature;
    for (uint32_t i = 0; i < wanted->symbol_count; i++)
        if (wanted->symbols[i].kind >= SYMBOL_INT && tenon_flex_key_is(map, index, wanted->symbols[i].name))
            return true;
    for (uint32_t i = 0; i < candidate->unused_count; i++)
        if (tenon_flex_key_is(map, index, candidate->unused[i]))
            return true;
    return tenon_flex_item(map, index).type == TENON_FLEX_NULL;
}

/* Fails if the node has an attribute that is neither declared nor listed as unused, since ignoring it could
 * give a wrong result. */
static bool accounts_for_attributes(const function *candidate, fit *f)
{
    enum { MAX_SHOWN = 64 };
    bool does_without_all = false;
    for (uint32_t i = 0; i < candidate->unused_count; i++)
        does_without_all |= strcmp(candidate->unused[i], "*") == 0;
    if (!f->options.size || does_without_all)
        return true;
    struct tenon_fb options = f->options;
    struct tenon_flex map = tenon_flex_root(&options);
    for (size_t i = 0, count = tenon_flex_count(map); i < count && !options.corrupt && !f->failed; i++) {
        size_t key = tenon_flex_key_at(map, i);
        if (!accounts_for(candidate, map, i) && tenon_fb_check(&options, key, 1))
            mismatch(f,
                     "the node has the attribute '%.*s'; declare it in ffi.%s.attributes or, if it does not "
                     "change the result, list it in ffi.%s.unused",
                     options.size - key < MAX_SHOWN ? (int)(options.size - key) : MAX_SHOWN,
                     (const char *)options.data + key, candidate->label, candidate->label);
    }
    if (options.corrupt)
        mismatch(f,
                 "the node's options are not a sound FlexBuffers map; if they do not change the result, set "
                 "ffi.%s.unused to *",
                 candidate->label);
    return !f->failed;
}

tenon_status choose_function(const backend *self, tenon_call *call, const tenon_node *node, fit *f,
                             const function **chosen)
{
    if (node->op != TENON_OP_CUSTOM)
        return tenon_decline(call, "it runs only custom operators");
    char causes[1536] = "";
    for (uint32_t i = 0; i < self->function_count; i++) {
        const function *each = *chosen = &self->functions[i];
        if (!serves(each, tenon_attr_text(node, TENON_ATTR_CUSTOM_NAME)))
            continue;
        if (fit_types(f, call->host, &each->signature, node))
            return fit_shapes(f) && accounts_for_attributes(each, f) ? TENON_OK
                                                                     : fail_mismatch(call, each, f);
        size_t used = strlen(causes);
        snprintf(causes + used, sizeof causes - used, "%s" MISMATCH_FORMAT, used ? "; " : "", each->label,
                 each->origin, f->cause);
    }
    return *causes ? tenon_fail(call, TENON_ERROR_MODEL, node, "%s", causes)
                   : tenon_decline(call, "no function is configured for it");
}

tenon_status claims_custom(void *self, tenon_call *call, const char *custom_name)
{
    const backend *all = self;
    for (uint32_t i = 0; i < all->function_count; i++)
        if (serves(&all->functions[i], custom_name))
            return TENON_OK;
    return tenon_decline(call, "no function is configured for it");
}

tenon_status infer(void *self, tenon_call *call, const tenon_node *node, tenon_type *types,
                   tenon_shape *shapes)
{
    fit f;
    const function *chosen;
    TENON_TRY(choose_function(self, call, node, &f, &chosen));
    for (uint32_t i = 0; i < node->output_count; i++) {
        types[i] = chosen->signature.outputs[i].type;
        shapes[i] = binding_of(&f, chosen->signature.outputs[i].symbol)->shape;
    }
    return TENON_OK;
}

tenon_status supports(void *self, tenon_call *call, const tenon_graph *graph, const tenon_node *node)
{
    (void)graph;
    fit f;
    const function *chosen;
    TENON_TRY(choose_function(self, call, node, &f, &chosen));
    for (uint32_t i = 0; i < node->output_count; i++) {
        const symbol *output = chosen->signature.outputs[i].symbol;
        if (!tenon_shape_equal(&node->outputs[i]->shape, &binding_of(&f, output)->shape))
            return tenon_decline(call, "an earlier backend gave output '%s' another shape", output->name);
    }
    return TENON_OK;
}
