/* Writes rows into a cache, which is copied first unless the output is bound where it starts. */
#include "decoder.h"
#include "kernels.h"

enum { CACHE, ROWS, STARTS };

static void copy_and_grow(const tenon_node *node, int32_t axis, const char *cache, char *output)
{
    axis_split split = split_at(&node->outputs[0]->shape, axis);
    size_t line = split.inner * tenon_type_bytes(node->outputs[0]->type), bytes = split.length * line;
    size_t kept = (size_t)node->inputs[CACHE]->shape.dims[axis] * line;
    for (size_t outer = 0; outer < split.outer; outer++) {
        if (output != cache)
            memcpy(output + outer * bytes, cache + outer * kept, kept);
        memset(output + outer * bytes + kept, 0, bytes - kept);
    }
}

tenon_status update_cache(tenon_call *call, const tenon_node *node, const char *cache, const char *rows,
                          const void *starts, char *output)
{
    int32_t axis = tenon_attr_int(node, TENON_ATTR_TIME_AXIS), count = node->inputs[ROWS]->shape.dims[1];
    const cache_layout y = cache_layout_of(&node->outputs[0]->shape, axis);
    size_t past = (size_t)node->inputs[CACHE]->shape.dims[axis];
    for (size_t entry = 0; entry < y.batch; entry++) {
        int64_t start = entry_of_batch(tenon_input(node, STARTS), starts, entry, past);
        if (start < 0 || start > (int64_t)y.time - count)
            return tenon_fail(call, TENON_ERROR_DATA, node, "%d rows from %lld do not fit a cache of %zu",
                              count, (long long)start, y.time);
        if (output == cache && !axis && count && (size_t)start < past)
            return tenon_fail(call, TENON_ERROR_DATA, node,
                              "rows from %lld would overwrite a cache of %zu that is appended to in place",
                              (long long)start, past);
    }
    /* An empty cache may have the output's address by chance. */
    bool overwrites = output == cache && y.time == past;
    if (!overwrites)
        copy_and_grow(node, axis, cache, output);
    size_t width = tenon_type_bytes(node->outputs[0]->type), bytes = y.size * width;
    for (size_t entry = 0; entry < y.batch; entry++) {
        size_t start = (size_t)entry_of_batch(tenon_input(node, STARTS), starts, entry, past);
        if (overwrites && axis) {
            size_t runs = axis == 1 ? 1 : y.heads;
            TENON_TRY(
                call->host->save_rows(call, output + (entry * y.batch_stride + start * y.time_stride) * width,
                                      (size_t)count * y.time_stride * width, runs, y.head_stride * width));
        }
        for (size_t time = start; time < start + (size_t)count; time++) {
            char *to = output + (entry * y.batch_stride + time * y.time_stride) * width;
            for (size_t head = 0; head < y.heads; head++, rows += bytes)
                memcpy(to + head * y.head_stride * width, rows, bytes);
        }
    }
    return TENON_OK;
}

tenon_status plain_cache_update(const plain_job *job)
{
    return update_cache(job->call, job->graph_node, job->inputs[CACHE], job->inputs[ROWS],
                        plain_optional(job, STARTS), job->outputs[0]);
}
