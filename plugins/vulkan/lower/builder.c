/* The builder lowers a partition's nodes to a program: a list of steps, each one dispatch of a compute
 * shader, and the values (buffers) that they read and write.
 *
 * To lower a node, a function in this folder turns its tensors into operands, fills in a `launch` and calls
 * emit(). A launch's parameters become specialisation constants, so the driver compiles each shader for one
 * layer, and equal launches share a pipeline. Each value notes the first and last step that use it, from
 * which arena.c lays them out.
 *
 * An open partition is lowered again for each set of shapes. Whatever follows from a free dimension is then
 * a push constant, so all shapes lead to the same pipelines. Compiling it is a rehearsal on example shapes,
 * which builds those and packs the weights. So a function here must push every parameter that may vary, and
 * should not decline some shapes of a node that varies: each such set is compiled on its own, or fails if
 * there is no fallback. */
#include <stdio.h>

#include "plugins/vulkan/lower/builder.h"

void decline(builder *b, const char *format, ...)
{
    if (b->status != TENON_OK)
        return;
    va_list args;
    va_start(args, format);
    b->status = TENON_ERROR_UNSUPPORTED;
    char reason[256];
    vsnprintf(reason, sizeof reason, format, args);
    va_end(args);
    const tenon_node *node = b->program && b->node ? b->program->partition->nodes[b->position] : NULL;
    tenon_record(b->call, b->status, node, "%s", reason);
}

int32_t float_bits(float real)
{
    int32_t bits;
    memcpy(&bits, &real, sizeof bits);
    return bits;
}

bool reserve(builder *b, void *array, size_t *capacity, size_t used, size_t count, size_t item_bytes)
{
    if (count <= *capacity)
        return true;
    count = MAX(count, *capacity * 2);
    void *old, *larger = b->call->host->alloc(b->call, count, item_bytes);
    if (!larger) {
        b->status = TENON_ERROR_MEMORY;
        return false;
    }
    memcpy((void *)&old, array, sizeof old);
    if (used)
        memcpy(larger, old, used * item_bytes);
    b->call->host->free(b->call, old);
    memcpy(array, (const void *)&larger, sizeof larger);
    *capacity = count;
    return true;
}

launch new_launch(kernel k)
{
    launch l = {.s.kernel = k};
    for (int i = 0; i < MAX_AXES; i++)
        l.s.p[P_SIZE + i] = l.s.p[P_EXTENT + i] = 1;
    /* Shaders divide by these, even in branches that specialisation removes, so they must not be 0. */
    l.s.p[P_LANES] = l.s.p[P_LENGTH] = l.s.p[P_INNER] = l.s.p[P_SPLIT] = 1;
    set_real(&l, P_GAIN, 1);
    set_real(&l, P_LOW, -INFINITY);
    set_real(&l, P_HIGH, INFINITY);
    return l;
}

void set_size(launch *l, enum parameter p, int64_t size, bool varies)
{
    l->s.p[p] = (int32_t)size;
    l->is_pushed[p] = varies;
}

void set_node_number(const builder *b, launch *l)
{
    set_size(l, P_NODE_NUMBER, b->position + 1, true);
}

void set_real(launch *l, enum parameter p, float real)
{
    l->s.p[p] = float_bits(real);
}

void set_operand(launch *l, int slot, operand o)
{
    int32_t *p = &l->s.p[slot * (P_B_TYPE - P_A_TYPE)];
    l->operands[slot] = o.value;
    p[P_A_TYPE] = o.value->stored;
    p[P_A_SCALE] = float_bits(o.scale);
    p[P_A_ZERO] = o.zero;
}

void set_multiplier(launch *l, enum parameter mantissa, struct tenon_multiplier by)
{
    l->s.p[mantissa] = by.mantissa;
    l->s.p[mantissa + 1] = by.shift;
}

void set_stored_range(launch *l, const tenon_node *node)
{
    const tenon_tensor *y = node->outputs[0];
    struct tenon_quant_range range =
        tenon_activation_range(tenon_attr_float(node, TENON_ATTR_MIN), tenon_attr_float(node, TENON_ATTR_MAX),
                               y->quant.scales[0], y->quant.zero_points[0], type_range(y->type));
    l->s.p[P_INTEGER] = 1;
    l->s.p[P_STORED_LOW] = MIN(range.min, range.max);
    l->s.p[P_STORED_HIGH] = range.max;
}

void set_rounding(builder *b, launch *l)
{
    int32_t rounding = tenon_attr_int(b->node, TENON_ATTR_ROUNDING);
    if (rounding != TENON_ROUNDING_HALF_AWAY && rounding != TENON_ROUNDING_HALF_EVEN)
        decline(b, "it rounds only to nearest, with ties away from zero or to even");
    l->s.p[P_TIES_TO_EVEN] = rounding == TENON_ROUNDING_HALF_EVEN;
}

void set_window(const builder *b, launch *l, const tenon_window *window, const operand *x)
{
    _Static_assert(sizeof *window == (P_AFTER_W + 1 - P_IN_H) * sizeof(int32_t),
                   "the parameters mirror a window");
    memcpy(&l->s.p[P_IN_H], window, sizeof *window);
    bool is_transposed = b->node->op == TENON_OP_TRANSPOSE_CONV;
    bool pads_follow = is_transposed || tenon_attr_int(b->node, TENON_ATTR_PADDING) != TENON_PADDING_EXPLICIT;
    const tenon_tensor *size = is_transposed ? tenon_input(b->node, 3) : NULL;
    for (int32_t axis = 0; axis < 2; axis++) {
        bool *is_pushed = &l->is_pushed[axis * (P_IN_W - P_IN_H)];
        bool varies = is_free(x, 1 + axis, 2 + axis) || (size && !tenon_is_constant(size));
        is_pushed[P_IN_H] = is_pushed[P_OUT_H] = varies;
        is_pushed[P_BEFORE_H] = is_pushed[P_AFTER_H] = varies && pads_follow;
    }
}

static bool can_read_texels(const builder *b, const launch *l)
{
    for (int slot = 0; slot < SLOT_Y; slot++) {
        const value *v = l->operands[slot];
        if (v && roundup(v->bytes, QUAD_BYTES) / (4 * stored_bytes(v->stored)) > b->gpu->caps.texels)
            return false;
    }
    return b->gpu->caps.texels && has_texel_form(l->s.kernel);
}

/* A parameter for which there is no room stays a constant, at the cost of a pipeline for each of its values.
 */
static specialisation push_sizes(const launch *l, step *s)
{
    specialisation result = l->s;
    for (int p = 0; p < PARAMETER_COUNT && s->pushed_count < MAX_PUSHED; p++) {
        if (!l->is_pushed[p])
            continue;
        if (p == P_Y_START)
            s->in_place.pushed_at = s->pushed_count;
        result.p[p] = PUSHED + (int32_t)s->pushed_count;
        s->pushed[s->pushed_count++] = l->s.p[p];
    }
    return result;
}

/* An iteration's loads take about as long as 64 multiply-adds, and an invocation's start and end as long as
 * two iterations. */
static uint64_t group_work(const launch *l, size_t iterations)
{
    return GROUP_SIZE * ((uint64_t)iterations + 2) * MAX(l->products, 64);
}

step *emit(builder *b, launch *l, size_t invocations, size_t iterations)
{
    if (iterations > MAX_ITERATIONS)
        decline(b, "one invocation would loop %zu times, past the limit of %d", iterations, MAX_ITERATIONS);
    if (invocations > INT32_MAX / 4)
        decline(b, "%zu invocations are too many for one dispatch", invocations);
    program *p = b->program;
    if (!p || b->status != TENON_OK || !invocations)
        return NULL;
    l->s.texel = can_read_texels(b, l);
    step s = {.texel = l->s.texel,
              .groups = (uint32_t)howmany(invocations, GROUP_SIZE),
              .group_work = group_work(l, iterations),
              .first_node = b->position,
              .node_count = 1 + b->fused};
    specialisation constants = push_sizes(l, &s);
    b->status = find_pipeline(b->gpu, b->call, p->library, &b->modules, &constants, &s.pipeline);
    if (b->status != TENON_OK || b->purpose == REHEARSING)
        return NULL;
    for (int slot = 0; slot < SLOT_COUNT; slot++) {
        value *v = bound_value(b, l->operands[slot] ? l->operands[slot] : l->operands[SLOT_A]);
        v->first_step = MIN(v->first_step, p->step_count);
        v->last_step = p->step_count;
        s.operands[slot] = v;
    }
    if (b->status != TENON_OK ||
        !reserve(b, &p->steps, &p->step_capacity, p->step_count, p->step_count + 1, sizeof s))
        return NULL;
    p->steps[p->step_count] = s;
    return &p->steps[p->step_count++];
}
