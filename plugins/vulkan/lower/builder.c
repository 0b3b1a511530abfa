/* The builder lowers a partition's nodes to a program: a list of steps, each one dispatch of a compute
 * shader, and the values (buffers) that they read and write.
 *
 * To lower a node, a function in this folder turns its tensors into operands, fills in a `launch` and calls
 * emit(). Every shape, stride and scale in a launch becomes a specialisation constant, so the driver compiles
 * each shader for one layer, and equal launches share a pipeline. A constant is packed and uploaded when it
 * first becomes an operand. Any other value notes the first and last step that use it, from which compile.c
 * lays out the arena. */
#include "plugins/vulkan/lower/builder.h"

void decline(builder *b, const char *format, ...)
{
    if (b->status != TENON_OK)
        return;
    va_list args;
    va_start(args, format);
    b->status = TENON_ERROR_UNSUPPORTED;
    b->call->host->fail(b->call, b->status, b->program ? b->node : NULL, format, args);
    va_end(args);
}

int32_t float_bits(float real)
{
    int32_t bits;
    memcpy(&bits, &real, sizeof bits);
    return bits;
}

static bool is_building(const builder *b)
{
    return b->program && b->status == TENON_OK;
}

static void check_size(builder *b, double bytes)
{
    if (bytes == 0)
        decline(b, "a tensor is empty");
    if (bytes > (double)(b->gpu->caps.buffer_bytes - QUAD_BYTES))
        decline(b, "a tensor of %.0f bytes is past the device's limit of %zu for a buffer", bytes,
                b->gpu->caps.buffer_bytes);
}

static value *new_value(builder *b, place where, int32_t stored, size_t bytes)
{
    check_size(b, (double)bytes);
    if (!is_building(b))
        return &b->dummy;
    value *v = &b->program->values[b->program->value_count++];
    *v = (value){.place = where, .stored = stored, .bytes = bytes, .first_step = UINT32_MAX};
    return v;
}

static int32_t stored_as(tenon_type type)
{
    switch (type) {
    case TENON_TYPE_FLOAT32: return STORED_FLOAT32;
    case TENON_TYPE_FLOAT16: return STORED_FLOAT16;
    case TENON_TYPE_INT8: return STORED_INT8;
    case TENON_TYPE_UINT8:
    case TENON_TYPE_BOOL: return STORED_UINT8;
    default: return STORED_INT32;
    }
}

value *port_value(builder *b, const tenon_tensor *t)
{
    value *v = &b->program->values[b->program->value_count++];
    *v = (value){
        .place = PLACE_PORT, .stored = stored_as(t->type), .bytes = t->bytes, .first_step = UINT32_MAX};
    return v;
}

static tenon_status fill_weights(builder *b, const weights_key *key, const rows *data, value *v)
{
    const tenon_block *block;
    bool fresh;
    TENON_TRY(b->call->host->weights(b->call, NULL, key, sizeof *key, roundup(v->bytes, QUAD_BYTES), &block,
                                     &fresh));
    TENON_TRY(locate_block(b->gpu, b->call, block, &v->region, &v->import));
    return fresh ? upload(b->gpu, b->call, &b->uploader, data, v->region) : TENON_OK;
}

operand packed_operand(builder *b, const weights_key *key, const rows *data, int32_t stored)
{
    check_size(b, (double)data->count * (double)data->bytes);
    value *v = new_value(b, PLACE_WEIGHTS, stored, data->count * data->bytes);
    if (is_building(b))
        b->status = fill_weights(b, key, data, v);
    return (operand){.value = v, .scale = 1};
}

static void fill_stored(const void *source, size_t first, size_t count, void *destination)
{
    const tenon_tensor *t = source;
    size_t bytes = tenon_type_bytes(t->type);
    memcpy(destination, (const char *)t->data + first * bytes, count * bytes);
}

static void fill_real(const void *source, size_t first, size_t count, void *destination)
{
    for (size_t i = 0; i < count; i++)
        ((float *)destination)[i] = tenon_constant_real(source, first + i);
}

static value *value_of(builder *b, const tenon_tensor *t)
{
    if (b->program && *value_place(b, t))
        return *value_place(b, t);
    value *v;
    if (tenon_is_constant(t)) {
        weights_key key = {KEY_STORED, .constants = {t->constant_id}};
        rows data = {tenon_elements(t), tenon_type_bytes(t->type), fill_stored, t};
        v = packed_operand(b, &key, &data, stored_as(t->type)).value;
    } else if (t->type == TENON_TYPE_FLOAT32 && b->gpu->settings.half && b->program) {
        v = new_value(b, PLACE_ARENA, STORED_FLOAT16, t->bytes / 2);
    } else {
        v = new_value(b, PLACE_ARENA, stored_as(t->type), t->bytes);
    }
    if (is_building(b))
        *value_place(b, t) = v;
    return v;
}

static operand any_operand(builder *b, const tenon_tensor *t)
{
    bool quantised = t->quant.count == 1;
    return (operand){value_of(b, t), t->shape, quantised ? t->quant.scales[0] : 1,
                     quantised ? t->quant.zero_points[0] : 0};
}

operand stored_operand(builder *b, const tenon_tensor *t)
{
    if (t->type == TENON_TYPE_INT16 || t->type == TENON_TYPE_INT64)
        decline(b, "there are no kernels for %s", tenon_type_name(t->type));
    return any_operand(b, t);
}

operand index_operand(builder *b, const tenon_tensor *t)
{
    if (t->type != TENON_TYPE_INT32 && t->type != TENON_TYPE_INT64)
        decline(b, "there are no kernels for %s indices", tenon_type_name(t->type));
    return any_operand(b, t);
}

operand real_operand(builder *b, const tenon_tensor *t)
{
    if (tenon_type_is_float(t->type) || t->type == TENON_TYPE_BOOL)
        return any_operand(b, t);
    if (b->gpu->settings.exact && t->quant.count)
        decline(b, "it would be computed in floats, which is not exact");
    if (tenon_is_constant(t) && t->quant.count && !is_quantised_byte(t)) {
        weights_key key = {KEY_REAL, .constants = {t->constant_id}};
        operand o =
            packed_operand(b, &key, &(rows){tenon_elements(t), sizeof(float), fill_real, t}, STORED_FLOAT32);
        o.shape = t->shape;
        return o;
    }
    if (!is_quantised_byte(t))
        decline(b, "there is no arithmetic on %s%s", tenon_type_name(t->type),
                t->quant.count > 1 ? " with several scales"
                : t->quant.count   ? ""
                                   : " that is not quantised");
    return any_operand(b, t);
}

operand temporary_operand(builder *b, tenon_shape shape)
{
    double bytes = sizeof(float);
    for (int32_t i = 0; i < shape.rank; i++)
        bytes *= shape.dims[i];
    check_size(b, bytes);
    return (operand){new_value(b, PLACE_ARENA, STORED_FLOAT32, b->status == TENON_OK ? (size_t)bytes : 0),
                     shape, 1, 0};
}

operand fault_operand(builder *b)
{
    if (b->program)
        b->program->checks_indices = true;
    return (operand){.value = new_value(b, PLACE_FAULT, STORED_INT32, sizeof(int32_t)), .scale = 1};
}

launch new_launch(kernel k)
{
    launch l = {.s.kernel = k};
    for (int i = 0; i < MAX_AXES; i++)
        l.s.p[P_SIZE + i] = l.s.p[P_EXTENT + i] = 1;
    /* Shaders divide by these, even in branches that specialisation removes, so they must not be 0. */
    l.s.p[P_LANES] = l.s.p[P_LENGTH] = l.s.p[P_INNER] = 1;
    set_real(&l, P_GAIN, 1);
    set_real(&l, P_LOW, -INFINITY);
    set_real(&l, P_HIGH, INFINITY);
    return l;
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

void set_window(launch *l, const tenon_window *window)
{
    _Static_assert(sizeof *window == (P_AFTER_W + 1 - P_IN_H) * sizeof(int32_t),
                   "the parameters mirror a window");
    memcpy(&l->s.p[P_IN_H], window, sizeof *window);
}

static bool can_read_texels(const builder *b, const launch *l)
{
    for (int slot = 0; slot < SLOT_Y; slot++) {
        const value *v = l->operands[slot];
        if (v && roundup(v->bytes, QUAD_BYTES) / (4 * stored_bytes(v->stored)) > b->gpu->caps.texels)
            return false;
    }
    return l->s.kernel != KERNEL_GATHER;
}

static tenon_status find_pipeline(builder *b, const specialisation *s, step *new_step)
{
    for (uint32_t i = 0; i < b->program->step_count; i++) {
        if (!memcmp(&b->specialisations[i], s, sizeof *s)) {
            new_step->pipeline = b->program->steps[i].pipeline;
            return TENON_OK;
        }
    }
    new_step->owns_pipeline = true;
    return create_pipeline(b->gpu, b->call, &b->modules, s, &new_step->pipeline);
}

/* An iteration's loads take about as long as 64 multiply-adds, and an invocation's start and end as long as
 * two iterations. */
static uint64_t group_work(const launch *l, size_t iterations)
{
    uint64_t products = 16 * (uint64_t)l->s.p[P_TILE_ROWS] * (uint64_t)l->s.p[P_TILE_QUADS];
    return GROUP_SIZE * (iterations + 2) * MAX(products, 64);
}

void emit(builder *b, launch *l, size_t invocations, size_t iterations)
{
    if (iterations > MAX_ITERATIONS)
        decline(b, "one invocation would loop %zu times, past the limit of %d", iterations, MAX_ITERATIONS);
    if (invocations > INT32_MAX / 4)
        decline(b, "%zu invocations are too many for one dispatch", invocations);
    if (!is_building(b))
        return;
    program *p = b->program;
    l->s.texel = can_read_texels(b, l);
    step s = {.texel = l->s.texel,
              .groups = (uint32_t)howmany(invocations, GROUP_SIZE),
              .group_work = group_work(l, iterations),
              .first_node = b->position,
              .node_count = 1 + b->fused};
    for (int slot = 0; slot < SLOT_COUNT; slot++) {
        value *v = l->operands[slot] ? l->operands[slot] : l->operands[SLOT_A];
        v->first_step = MIN(v->first_step, p->step_count);
        v->last_step = p->step_count;
        s.operands[slot] = v;
    }
    b->status = find_pipeline(b, &l->s, &s);
    if (b->status != TENON_OK)
        return;
    b->specialisations[p->step_count] = l->s;
    p->steps[p->step_count++] = s;
}
