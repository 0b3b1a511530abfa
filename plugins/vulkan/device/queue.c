/* Submitting commands, waiting for them, and uploading through a staging buffer. */
#include "plugins/vulkan/device/gpu.h"

/* A guess, meant to be longer than a kernel driver takes to reset a hung GPU. */
static const uint64_t drain_ns = UINT64_C(20000000000);
static const uint64_t poll_interval_ns = 10000000;

static tenon_status create_batch(gpu *g, tenon_call *call, batch *b)
{
    VkFenceCreateInfo fence = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    VkCommandPoolCreateInfo command_pool = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                            .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                            .queueFamilyIndex = g->queue_family};
    if (!b->fence)
        CREATE(g, call, Fence, &fence, b->fence);
    if (!b->command_pool)
        CREATE(g, call, CommandPool, &command_pool, b->command_pool);
    return TENON_OK;
}

void destroy_batch(gpu *g, batch *b)
{
    DESTROY(g, CommandPool, b->command_pool);
    DESTROY(g, Fence, b->fence);
    b->commands = VK_NULL_HANDLE;
}

tenon_status begin_commands(gpu *g, tenon_call *call, batch *b, VkCommandBuffer *commands)
{
    if (!*commands) {
        TENON_TRY(create_batch(g, call, b));
        VkCommandBufferAllocateInfo request = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                               .commandPool = b->command_pool,
                                               .commandBufferCount = 1};
        VkCommandBuffer made;
        TENON_TRY(VULKAN(g, call, AllocateCommandBuffers, g->device, &request, &made));
        *commands = made;
    }
    b->commands = *commands;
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

void record_handover(gpu *g, const batch *b, VkBuffer buffer, bool inward)
{
    const VkPipelineStageFlags stages = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
    uint32_t other = g->caps.foreign_queue ? VK_QUEUE_FAMILY_FOREIGN_EXT : VK_QUEUE_FAMILY_EXTERNAL;
    VkBufferMemoryBarrier barrier = {.sType = VK_STRUCTURE_TYPE_BUFFER_MEMORY_BARRIER,
                                     .dstAccessMask =
                                         inward ? VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT : 0,
                                     .srcQueueFamilyIndex = inward ? other : g->queue_family,
                                     .dstQueueFamilyIndex = inward ? g->queue_family : other,
                                     .buffer = buffer,
                                     .size = VK_WHOLE_SIZE};
    g->vk.CmdPipelineBarrier(b->commands, stages, stages, 0, 0, NULL, 1, &barrier, 0, NULL);
}

tenon_status end_commands(gpu *g, tenon_call *call, const batch *b)
{
    return VULKAN(g, call, EndCommandBuffer, b->commands);
}

/* Nothing is running on a lost device. */
static bool has_ended(VkResult waited)
{
    return waited == VK_SUCCESS || waited == VK_ERROR_DEVICE_LOST;
}

/* Until the work ends, the timeout passes, or the run is cancelled or late. */
static tenon_status wait_in_time(gpu *g, tenon_call *call, const batch *b, VkResult *waited)
{
    int64_t timeout = g->settings.timeout_ns;
    for (uint64_t left = timeout ? (uint64_t)timeout : UINT64_MAX; left;) {
        uint64_t slice = MIN(left, poll_interval_ns);
        *waited = g->vk.WaitForFences(g->device, 1, &b->fence, VK_TRUE, slice);
        if (*waited != VK_TIMEOUT)
            return check_result(g, call, "vkWaitForFences", *waited);
        left -= slice;
        if (left)
            TENON_TRY(call->host->poll(call));
    }
    return tenon_fail(call, TENON_ERROR_TIMEOUT, NULL,
                      "the device did not finish within the timeout of %g ms", (double)timeout / 1e6);
}

static void wait_or_abandon(gpu *g, tenon_call *call, const batch *b)
{
    /* A software device is slow but does not hang, and it runs in this process's memory. The wait itself may
     * fail for want of memory. */
    VkResult result = VK_NOT_READY;
    for (int tries = 0; tries < 3 && !has_ended(result) && result != VK_TIMEOUT; tries++)
        result =
            g->vk.WaitForFences(g->device, 1, &b->fence, VK_TRUE, g->caps.software ? UINT64_MAX : drain_ns);
    if (result == VK_ERROR_DEVICE_LOST)
        g->lost = true;
    if (has_ended(result))
        return;
    g->abandoned = true;
    tenon_report(call, TENON_SEVERITY_ERROR, result == VK_TIMEOUT ? TENON_ERROR_TIMEOUT : TENON_ERROR_MEMORY,
                 NULL, "%s; its objects are left until the process ends",
                 result == VK_TIMEOUT ? "the device is hung"
                                      : "the driver has no memory to wait for the device");
}

tenon_status run_commands(gpu *g, tenon_call *call, const batch *b, const VkCommandBuffer *commands,
                          uint32_t count)
{
    TENON_TRY(check_device(g, call));
    TENON_TRY(VULKAN(g, call, ResetFences, g->device, 1, &b->fence));
    VkSubmitInfo info = {
        .sType = VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = count, .pCommandBuffers = commands};
    pthread_mutex_lock(&g->queue_lock);
    tenon_status status = VULKAN(g, call, QueueSubmit, g->queue, 1, &info, b->fence);
    pthread_mutex_unlock(&g->queue_lock);
    TENON_TRY(status);
    VkResult waited = VK_NOT_READY;
    status = wait_in_time(g, call, b, &waited);
    if (!has_ended(waited))
        wait_or_abandon(g, call, b);
    return status;
}

tenon_status flush_uploads(gpu *g, tenon_call *call, uploader *u)
{
    tenon_span staged = {u->staging, 0, u->used};
    if (!u->used)
        return TENON_OK;
    u->used = 0;
    record_barrier(g, &u->batch, true);
    TENON_TRY(end_commands(g, call, &u->batch));
    TENON_TRY(flush_span(g, call, staged));
    return run_commands(g, call, &u->batch, &u->batch.commands, 1);
}

tenon_status upload(gpu *g, tenon_call *call, uploader *u, const rows *data, region to)
{
    size_t capacity = g->settings.staging_bytes / QUAD_BYTES * QUAD_BYTES;
    TENON_TRY(allocate_visible(g, call, capacity, &u->staging, &u->region));
    for (size_t done = 0; done < data->count;) {
        if (capacity - u->used < data->bytes)
            TENON_TRY(flush_uploads(g, call, u));
        if (!u->used)
            TENON_TRY(begin_commands(g, call, &u->batch, &u->batch.commands));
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
    destroy_batch(g, &u->batch);
    call->host->free_block(call, u->staging);
    u->staging = NULL;
}
