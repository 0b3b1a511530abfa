/* What an executable keeps of a model's constants. */
#include <float.h>
#include <stdio.h>

#include "builder.h"
#include "plugins/common/halves.h"

enum {
    MIN_COUNTED_TABLE = 16 << 10, /* bytes. A smaller one is not worth a block of its own */
    MIN_RELEASED_BYTES = 2 << 20, /* a smaller constant adds little to the peak */
};

/* A table is written in every load, so the cache on disk has no use for it. */
void *cpu_weights(struct cpu_builder *builder, const struct cpu_weight_key *key, size_t bytes, bool *fresh)
{
    const tenon_block *block = NULL;
    const tenon_host *host = builder->call->host;
    struct {
        struct cpu_weight_key key;
        char isa[16];
    } whole = {*key, ""};
    snprintf(whole.isa, sizeof whole.isa, "%s", builder->plugin->isa->name);
    *fresh = false;
    if (!builder->status)
        builder->status = (key->layout == CPU_LAYOUT_TABLE ? host->weights : host->kept_weights)(
            builder->call, NULL, &whole, sizeof whole, cpu_max(bytes, 1), &block, fresh);
    if (!builder->status && !block->data)
        builder->status = tenon_fail(builder->call, TENON_ERROR_CONFIG, NULL, CPU_UNREACHABLE_MEMORY);
    *fresh = *fresh && !builder->status;
    return builder->status ? NULL : block->data;
}

void *cpu_finding(struct cpu_builder *builder, const tenon_tensor *constant, enum cpu_question question,
                  void *local, size_t bytes, bool *fresh)
{
    const struct cpu_weight_key key = {constant->constant_id, CPU_LAYOUT_FINDING, {question}};
    /* The second user of a tied table may ask when the first has released it. */
    bool is_kept = (builder->plugin->has_disk_cache && constant->bytes > TENON_SMALL_BYTES) ||
                   cpu_is_released_in_parts(constant, 2);
    void *kept = is_kept ? cpu_weights(builder, &key, bytes, fresh) : NULL;
    *fresh = !kept || *fresh;
    return kept ? kept : local;
}

bool cpu_values_are(struct cpu_builder *builder, const tenon_tensor *constant, enum cpu_question question)
{
    bool local, fresh;
    bool *answer = cpu_finding(builder, constant, question, &local, sizeof local, &fresh);
    if (fresh)
        *answer = tenon_constant_is_below(constant, question == CPU_IS_FINITE ? FLT_MAX : 0x1p120f);
    return *answer;
}

void *cpu_alloc_table(struct cpu_builder *builder, size_t count, size_t size)
{
    size_t bytes = cpu_size_product(count, size);
    if (bytes < MIN_COUNTED_TABLE)
        return cpu_alloc(builder, count, size);
    struct cpu_weight_key key = {0, CPU_LAYOUT_TABLE, {builder->compilation, builder->table_count++}};
    bool fresh;
    void *table = cpu_weights(builder, &key, bytes, &fresh);
    return table ? memset(table, 0, bytes) : NULL;
}

bool cpu_is_released_in_parts(const tenon_tensor *constant, uint32_t users)
{
    return constant->bytes >= MIN_RELEASED_BYTES && constant->user_count == users && !constant->output_uses;
}

static void copy_constant(tenon_call *call, const tenon_tensor *constant, char *copy)
{
    bool in_parts = cpu_is_released_in_parts(constant, 1);
    size_t part = in_parts ? constant->bytes / CPU_RELEASED_PARTS : constant->bytes;
    for (size_t done = 0; done < constant->bytes; done += part) {
        size_t bytes = cpu_min(part, constant->bytes - done);
        memcpy(copy + done, (const char *)constant->data + done, bytes);
        if (in_parts)
            call->host->constant_part_done(call, constant, done, bytes);
    }
}

const void *cpu_keep(struct cpu_builder *builder, const tenon_tensor *tensor)
{
    if (!tenon_is_constant(tensor))
        return NULL;
    struct cpu_weight_key key = {.constant = tensor->constant_id, .layout = CPU_LAYOUT_COPY};
    bool fresh;
    void *copy = cpu_weights(builder, &key, tensor->bytes, &fresh);
    if (fresh)
        copy_constant(builder->call, tensor, copy);
    if (builder->executable->constants)
        builder->executable->constants[tensor->id].stored = copy;
    return copy;
}

void cpu_read_reals(const tenon_tensor *constant, size_t first, size_t stride, size_t count, float *reals)
{
    const char *data = constant->data;
    bool one_scale =
        constant->quant.count == 1 ||
        (constant->quant.count && constant->quant.axis == 0 &&
         tenon_quant_channel(constant, first) == tenon_quant_channel(constant, first + (count - 1) * stride));
    if (constant->type == TENON_TYPE_FLOAT32 && stride == 1) {
        memcpy(reals, data + first * sizeof(float), count * sizeof(float));
    } else if (constant->type == TENON_TYPE_FLOAT16 && stride == 1) {
        widen_halves(reals, data + first * sizeof(uint16_t), count);
    } else if (constant->type == TENON_TYPE_FLOAT16) {
        for (size_t i = 0; i < count; i++)
            reals[i] = tenon_load_float(data, TENON_TYPE_FLOAT16, first + i * stride);
    } else if (constant->type == TENON_TYPE_INT8 && one_scale) {
        size_t channel = tenon_quant_channel(constant, first);
        float scale = constant->quant.scales[channel], zero = (float)constant->quant.zero_points[channel];
        for (size_t i = 0; i < count; i++)
            reals[i] = scale * ((float)(int8_t)data[first + i * stride] - zero);
    } else {
        for (size_t i = 0; i < count; i++)
            reals[i] = tenon_constant_real(constant, first + i * stride);
    }
}

const float *cpu_keep_reals(struct cpu_builder *builder, const tenon_tensor *tensor)
{
    if (!tenon_is_constant(tensor) || tensor->type == TENON_TYPE_FLOAT32)
        return cpu_keep(builder, tensor);
    struct cpu_weight_key key = {.constant = tensor->constant_id, .layout = CPU_LAYOUT_REALS};
    size_t count = tenon_elements(tensor);
    bool fresh;
    float *reals = cpu_weights(builder, &key, cpu_size_product(count, sizeof(float)), &fresh);
    if (fresh && count)
        cpu_read_reals(tensor, 0, 1, count, reals);
    if (builder->executable->constants)
        builder->executable->constants[tensor->id].reals = reals;
    return reals;
}
