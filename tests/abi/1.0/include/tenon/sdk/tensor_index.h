/* Numbers the tensors of one partition, for a backend's tables. A table by tensor id would cost as much as
 * the whole graph for each partition. */
#ifndef TENON_SDK_TENSOR_INDEX_H
#define TENON_SDK_TENSOR_INDEX_H

#include <tenon/plugin.h>

typedef struct tenon_tensor_index {
    size_t capacity;              /* the length that a table needs */
    const tenon_tensor **tensors; /* a hash table, or NULL where the ids themselves serve */
} tenon_tensor_index;

/* The index lasts until the call returns. */
static inline tenon_status tenon_index_partition(tenon_call *call, const tenon_partition *partition,
                                                 tenon_tensor_index *index)
{
    uint64_t operands = 0;
    for (uint32_t i = 0; i < partition->node_count; i++)
        operands += (uint64_t)partition->nodes[i]->input_count + partition->nodes[i]->output_count;
    index->capacity = partition->graph->tensor_count;
    index->tensors = NULL;
    if (4 * operands >= index->capacity)
        return TENON_OK;
    index->capacity = (size_t)(2 * operands + 1);
    index->tensors =
        (const tenon_tensor **)call->host->alloc_temporary(call, index->capacity, sizeof *index->tensors);
    return index->tensors ? TENON_OK : TENON_ERROR_MEMORY;
}

/* A number below the capacity that is this tensor's alone. It must be an operand of the partition's nodes. */
static inline size_t tenon_index_of(tenon_tensor_index *index, const tenon_tensor *tensor)
{
    if (!index->tensors)
        return tensor->id;
    uint32_t scattered = tensor->id * 0x9e3779b1U;
    size_t at = (size_t)((uint64_t)scattered * index->capacity >> 32);
    while (index->tensors[at] && index->tensors[at] != tensor)
        at = (at + 1) % index->capacity;
    index->tensors[at] = tensor;
    return at;
}

#endif
