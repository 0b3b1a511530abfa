/* Where a program's values lie in its arena. */
#include "plugins/vulkan/lower/program.h"

/* On a discrete GPU the partition's inputs and outputs are in the arena too: inputs from the first step on,
 * and outputs until after the last. Not so a cache, which would be copied both ways for each token. */
static tenon_lifetime needs_of(const gpu *g, const program *p, uint32_t index)
{
    const value *v = &p->values[index];
    bool is_input = index < p->partition->input_count;
    bool is_port = v->place == PLACE_PORT;
    if (v->place != PLACE_ARENA && (!is_port || g->caps.unified || v->is_cache))
        return (tenon_lifetime){0};
    return (tenon_lifetime){.bytes = roundup(v->bytes, MAX_ALIGNMENT),
                            .first = is_input ? 0 : MIN(v->first_step, v->last_step),
                            .last = is_port && !is_input ? p->step_count : v->last_step};
}

static bool has_same_lifetimes(const gpu *g, const program *p)
{
    bool same = p->life_count == p->value_count;
    for (uint32_t i = 0; same && i < p->value_count; i++) {
        tenon_lifetime needs = needs_of(g, p, i);
        same = !needs.bytes || (needs.first == p->lives[i].first && needs.last == p->lives[i].last);
    }
    return same;
}

/* New shapes mostly lead to the same steps. Each value then keeps its place while it fits, which spares the
 * planning and the descriptors. One that outgrows its room gets half as much again. */
tenon_status lay_out_arena(const gpu *g, tenon_call *call, program *p)
{
    bool keeps_rooms = has_same_lifetimes(g, p);
    bool fits = keeps_rooms;
    for (uint32_t i = 0; i < p->value_count; i++) {
        tenon_lifetime needs = needs_of(g, p, i);
        size_t room = keeps_rooms ? p->lives[i].bytes : 0;
        if (keeps_rooms && needs.bytes <= room)
            continue;
        needs.bytes =
            MAX(needs.bytes, roundup(MIN(room + room / 2, g->caps.buffer_bytes / 2), MAX_ALIGNMENT));
        p->lives[i] = needs;
        fits = false;
    }
    p->life_count = 0;
    if (!fits && g->settings.holds_no_reserve)
        for (uint32_t i = 0; i < p->value_count; i++)
            p->lives[i] = needs_of(g, p, i);
    TENON_TRY(fits ? TENON_OK : call->host->plan_memory(call, p->lives, p->value_count, &p->arena_bytes));
    p->life_count = p->value_count;
    for (uint32_t i = 0; i < p->value_count; i++) {
        if (needs_of(g, p, i).bytes) {
            p->values[i].offset = p->lives[i].offset;
            p->values[i].room = p->lives[i].bytes;
        }
    }
    return TENON_OK;
}
