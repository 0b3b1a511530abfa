/* Submitting commands, waiting for them, and uploading through a staging buffer. */
#include "plugins/vulkan/device/gpu.h"

/* A guess, meant to be longer than a kernel driver takes to reset a hung GPU. */
static const uint64_t drain_ns = UINT64_C(20000000000);
static const uint64_t poll_interval_ns = 10000000;
/* Vulkan cannot stop a submission, and one that is left running can make the next run fail. So a run that is
 * cancelled or late waits this much longer for it. The length is a guess. */
static const uint64_t grace_ns = 1000000000;

static tenon_status create_batch(gpu *g, tenon_call *call, batch *b)
{
    VkFenceCreateInfo fence = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    CREATE(g, call, Fence, &fence, b->fence);
    VkCommandPoolCreateInfo command_pool = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                            .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                            .queueFamilyIndex = g->queue_family};
    CREATE(g, call, CommandPool, &command_pool, b->command_pool);
    VkCommandBufferAllocateInfo commands = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                            .commandPool = b->command_pool,
                                            .commandBufferCount = 1};
    return VULKAN(g, call, AllocateCommandBuffers, g->device, &commands, &b->commands);
}

void destroy_batch(gpu *g, batch *b)
{
    DESTROY(g, CommandPool, b->command_pool);
    DESTROY(g, Fence, b->fence);
    b->commands = VK_NULL_HANDLE;
}

tenon_status begin_batch(gpu *g, tenon_call *call, batch *b)
{
    if (!b->commands) {
        destroy_batch(g, b);
        TENON_TRY(create_batch(g, call, b));
    }
    VkCommandBufferBeginInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    return VULKAN(g, call, BeginCommandBuffer, b->commands, &info);
}

void record_barrier(gpu *g, const batch *b, bool for_host)
{
    const VkPipelineStageFlags stages = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
    const VkAccessFlags writes = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
    VkMemoryBarrier barrier = {.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                               .srcAccessMask = writes,
                               .dstAccessMask = writes | VK_ACCESS_SHADER_READ_BIT |
                                                VK_ACCESS_TRANSFER_READ_BIT |
                                                (for_host ? VK_ACCESS_HOST_READ_BIT : 0)};
    g->vk.CmdPipelineBarrier(b->commands, stages, stages | (for_host ? VK_PIPELINE_STAGE_HOST_BIT : 0), 0, 1,
                             &barrier, 0, NULL, 0, NULL);
}

void record_copy(gpu *g, const batch *b, region from, region to, size_t bytes)
{
    VkBufferCopy copy = {from.offset, to.offset, bytes};
    g->vk.CmdCopyBuffer(b->commands, from.buffer, to.buffer, 1, &copy);
}

tenon_status end_batch(gpu *g, tenon_call *call, batch *b)
{
    record_barrier(g, b, true);
    return VULKAN(g, call, EndCommandBuffer, b->commands);
}

/* Nothing is pending on a lost device. */
static VkResult wait_for_fence(gpu *g, batch *b, uint64_t nanoseconds)
{
    VkResult result = g->vk.WaitForFences(g->device, 1, &b->fence, VK_TRUE, nanoseconds);
    b->pending = result != VK_SUCCESS && result != VK_ERROR_DEVICE_LOST;
    return result;
}

tenon_status wait_for_batch(gpu *g, tenon_call *call, batch *b)
{
    int64_t timeout = g->settings.timeout_ns;
    tenon_status interrupted = TENON_OK;
    for (uint64_t left = timeout ? (uint64_t)timeout : UINT64_MAX; left;) {
        uint64_t slice = MIN(left, poll_interval_ns);
        VkResult result = wait_for_fence(g, b, slice);
        if (result != VK_TIMEOUT)
            return result == VK_SUCCESS ? interrupted : check_result(g, call, "vkWaitForFences", result);
        left -= slice;
        if (left && interrupted == TENON_OK && (interrupted = call->host->poll(call)) != TENON_OK)
            left = MIN(left, grace_ns);
    }
    TENON_TRY(interrupted);
    return tenon_fail(call, TENON_ERROR_TIMEOUT, NULL,
                      "the device did not finish within the timeout of %g ms", (double)timeout / 1e6);
}

tenon_status run_batch(gpu *g, tenon_call *call, batch *b)
{
    TENON_TRY(VULKAN(g, call, ResetFences, g->device, 1, &b->fence));
    VkSubmitInfo info = {
        .sType = VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &b->commands};
    pthread_mutex_lock(&g->queue_lock);
    tenon_status status = VULKAN(g, call, QueueSubmit, g->queue, 1, &info, b->fence);
    pthread_mutex_unlock(&g->queue_lock);
    TENON_TRY(status);
    return wait_for_batch(g, call, b);
}

void drain_batch(gpu *g, tenon_call *call, batch *b)
{
    if (!b->pending || g->abandoned)
        return;
    /* A software device is slow but does not hang, and it runs in this process's memory. The wait itself may
     * fail for want of memory. */
    VkResult result = VK_NOT_READY;
    for (int tries = 0; tries < 3 && b->pending && result != VK_TIMEOUT; tries++)
        result = wait_for_fence(g, b, g->caps.software ? UINT64_MAX : drain_ns);
    if (result == VK_ERROR_DEVICE_LOST)
        g->lost = true;
    if (!b->pending)
        return;
    g->abandoned = true;
    tenon_report(call, TENON_SEVERITY_ERROR, result == VK_TIMEOUT ? TENON_ERROR_TIMEOUT : TENON_ERROR_MEMORY,
                 NULL, "%s; its objects are left until the process ends",
                 result == VK_TIMEOUT ? "the device is hung"
                                      : "the driver has no memory to wait for the device");
}

tenon_status flush_uploads(gpu *g, tenon_call *call, uploader *u)
{
    if (!u->used)
        return TENON_OK;
    u->used = 0;
    TENON_TRY(end_batch(g, call, &u->batch));
    return run_batch(g, call, &u->batch);
}

tenon_status upload(gpu *g, tenon_call *call, uploader *u, const rows *data, region to)
{
    size_t capacity = g->settings.staging_bytes / QUAD_BYTES * QUAD_BYTES;
    TENON_TRY(allocate_visible(g, call, capacity, &u->staging, &u->region));
    for (size_t done = 0; done < data->count;) {
        if (capacity - u->used < data->bytes)
            TENON_TRY(flush_uploads(g, call, u));
        if (!u->used)
            TENON_TRY(begin_batch(g, call, &u->batch));
        size_t count = MIN(data->count - done, (capacity - u->used) / data->bytes);
        size_t bytes = count * data->bytes;
        data->fill(data->source, done, count, (char *)u->staging->data + u->used);
        record_copy(g, &u->batch, (region){u->region.buffer, u->region.offset + u->used, bytes}, to, bytes);
        u->used += roundup(bytes, QUAD_BYTES);
        to.offset += bytes;
        done += count;
    }
    return TENON_OK;
}

void close_uploader(gpu *g, tenon_call *call, uploader *u)
{
    drain_batch(g, call, &u->batch);
    destroy_batch(g, &u->batch);
    call->host->free_block(call, u->staging);
    u->staging = NULL;
}
