/* Places a model's values of fixed size in a session's arenas. Time counts the instructions of all entry
 * points, one after another. */
#include <stdlib.h>

#include "core/compile/model.h"
#include "core/host/planner.h"

#define UNUSED UINT32_MAX

typedef struct timeline {
    tenon_lifetime *lifetimes; /* for each value */
    uint32_t start;            /* of the entry point */
    uint32_t now;
    struct {
        uint32_t first, last;
    } loops[TENON_MAX_NESTING]; /* that are open now, from the outermost */
    uint32_t depth;
} timeline;

/* A value from before a loop is needed again in its next turn. */
static void touch(timeline *t, uint32_t value)
{
    tenon_lifetime *life = &t->lifetimes[value];
    uint32_t last = t->now;
    if (life->first == UNUSED)
        life->first = t->now;
    for (uint32_t i = t->depth; i-- && life->first < t->loops[i].first;)
        last = t->loops[i].last;
    if (life->last < last)
        life->last = last;
}

static void follow(timeline *t, const entry_point *entry, const instruction *at)
{
    while (t->depth && t->loops[t->depth - 1].last < t->now)
        t->depth--;
    if (at->opcode == JUMP_UNLESS && at->node->op == TENON_OP_WHILE) {
        t->loops[t->depth].first = t->now;
        t->loops[t->depth++].last = t->start + at->to - 1;
    }
    if (at->opcode == RUN) {
        const segment *s = entry->segments[at->from];
        const tenon_graph *g = &s->graph->public;
        uint32_t results = s->plan ? s->plan->result_count : g->output_count + g->update_count;
        for (uint32_t i = 0; i < g->input_count + results; i++)
            touch(t, s->values[i]);
        return;
    }
    if (at->opcode == JUMP || at->opcode == REFUSE)
        return;
    touch(t, at->from);
    if (at->opcode != JUMP_UNLESS && at->opcode != CHECK)
        touch(t, at->to);
}

static void find_lifetimes(const tenon_model *model, tenon_lifetime *lifetimes)
{
    const tenon_lifetime always = {.last = UINT32_MAX}, never = {.first = UNUSED};
    timeline t = {.lifetimes = lifetimes};
    for (uint32_t i = 0; i < model->value_count; i++)
        lifetimes[i] = model->values[i].is_lasting ? always : never;
    for (const entry_point *entry = model->entries; entry < model->entries + model->net.entry_count;
         entry++) {
        if (entry->scope->failure)
            continue;
        const tenon_graph *g = entry_graph(entry);
        t.start = t.now;
        for (uint32_t i = 0; i < entry->instruction_count; i++, t.now++)
            follow(&t, entry, &entry->code[i]);
        t.depth = 0;
        for (uint32_t i = 0; i < g->update_count; i++)
            touch(&t, entry->values[g->input_count + g->output_count + i]);
        t.now++;
    }
}

const tenon_tensor *tensor_replaced_by(const tenon_tensor *result)
{
    const tenon_node *update = result->producer;
    if (!update || update->op != TENON_OP_CACHE_UPDATE || !tenon_attr_int(update, TENON_ATTR_TIME_AXIS))
        return NULL;
    const tenon_tensor *cache = update->inputs[0];
    for (uint32_t i = 0; i < cache->user_count; i++)
        if (cache->users[i]->op != TENON_OP_SHAPE &&
            (cache->users[i] != update || tensor_of(cache)->user_inputs[i]))
            return NULL;
    return cache->output_uses ? NULL : cache;
}

static void find_replacements(const tenon_model *model, const entry_point *entry)
{
    const tenon_graph *g = entry_graph(entry);
    for (uint32_t i = 0; i < g->output_count + g->update_count; i++) {
        const tenon_tensor *cache = tensor_replaced_by(result_at(g, i));
        value_spec *next = &model->values[entry->values[g->input_count + i]];
        for (uint32_t j = 0; cache && i < g->output_count && j < g->input_count; j++)
            if (g->inputs[j].tensor == cache)
                next->replaces = &model->values[entry->values[j]];
        if (i >= g->output_count && cache == g->updates[i - g->output_count].state) {
            next->replaces = &model->values[state_value(model, cache)];
            next->is_lasting = next->is_new_state = true;
        }
    }
}

static tenon_status place(call *c, tenon_model *model, uint32_t index, const tenon_lifetime *lifetimes,
                          tenon_lifetime *items)
{
    size_t count = 0;
    for (uint32_t i = 0; i < model->value_count; i++) {
        if (arena_of(model, &model->values[i]) != index)
            continue;
        size_t bytes = model->values[i].tensor->bytes;
        items[count] = lifetimes[i];
        if (items[count].first == UNUSED)
            items[count].first = 0;
        items[count++].bytes = bytes ? bytes : 1; /* empty tensors have an address too */
    }
    TENON_TRY(count ? plan_memory(c, items, count, &model->arena_bytes[index]) : TENON_OK);
    for (uint32_t i = 0, next = 0; i < model->value_count; i++)
        if (arena_of(model, &model->values[i]) == index)
            model->values[i].offset = items[next++].offset;
    return TENON_OK;
}

tenon_status values_lay_out(call *c, tenon_model *model)
{
    network *net = &model->net;
    model->arena_bytes = arena_alloc(c, &net->memory, net->backend_count + 1, sizeof *model->arena_bytes);
    tenon_lifetime *lifetimes =
        model->arena_bytes ? checked_calloc(c, model->value_count, 2 * sizeof *lifetimes) : NULL;
    if (!lifetimes)
        return TENON_ERROR_MEMORY;
    for (const entry_point *entry = model->entries; entry < model->entries + net->entry_count; entry++)
        if (!entry->scope->failure)
            find_replacements(model, entry);
    find_lifetimes(model, lifetimes);
    tenon_status status = TENON_OK;
    for (uint32_t i = 0; i <= net->backend_count && status == TENON_OK; i++)
        status = place(c, model, i, lifetimes, lifetimes + model->value_count);
    free(lifetimes);
    return status;
}
