/* DMA: plain, strided, and the indexed rows of a gather or scatter. */
#include "internal.h"

static uint8_t *row_address(const struct ethosu_task *task, const struct ethosu_endpoint *end, int64_t plane,
                            int64_t row, int64_t index)
{
    return task->regions[end->reach.region] +
           (end->base + plane * end->strides[1] + (end->indexed ? index : row) * end->strides[0]);
}

bool ethosu_run_transfer(struct ethosu_task *task, struct ethosu_error *error)
{
    const struct ethosu_transfer *transfer = &task->operation->transfer;
    uint64_t index_at = transfer->indices.offset;

    for (uint32_t plane = 0; plane < transfer->counts[1]; plane++, index_at += transfer->index_skip) {
        for (uint32_t row = 0; row < transfer->counts[0]; row++, index_at += sizeof(uint32_t)) {
            uint32_t index = transfer->indices.size
                                 ? ethosu_read32(task->regions[transfer->indices.region] + index_at)
                                 : 0;
            if (index > transfer->last_index)
                return ETHOSU_FAIL(error, ETHOSU_INVALID, "index %d is outside 0 to %u", (int32_t)index,
                                   transfer->last_index);
            if (transfer->length)
                memmove(row_address(task, &transfer->target, plane, row, index),
                        row_address(task, &transfer->source, plane, row, index), transfer->length);
            if (ethosu_task_expired(task, transfer->length + 1))
                return ethosu_fail_stopped(error);
        }
    }
    return true;
}
