/* Importing memory that is not the plugin's own, and saying what must be copied instead. */
#include <errno.h>
#include <fcntl.h>
#include <linux/dma-buf.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "plugins/vulkan/device/gpu.h"

#define DMA_BUF VK_EXTERNAL_MEMORY_HANDLE_TYPE_DMA_BUF_BIT_EXT
#define HOST_POINTER VK_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT

static const char refused[] = "the driver refuses to import it";
static const char no_dma_bufs[] = "the device cannot import dma-bufs";
static const char no_pointers[] = "the device cannot import the host's memory";
static const char too_short[] =
    "the driver needs room past the tensor's end, so make the buffer a page longer";

const char misaligned[] = "it lacks the device's alignment";

static size_t page_bytes(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

/* A dma-buf knows this request, and rejects it for naming no direction. */
bool is_dma_buf(const tenon_block *block)
{
    struct dma_buf_sync nothing = {0};
    return block->fd >= 0 && ioctl(block->fd, DMA_BUF_IOCTL_SYNC, &nothing) != 0 && errno == EINVAL;
}

tenon_status bracket_dma_buf(tenon_call *call, int fd, bool is_start, bool is_written)
{
    struct dma_buf_sync request = {(is_start ? DMA_BUF_SYNC_START : DMA_BUF_SYNC_END) |
                                   (is_written ? DMA_BUF_SYNC_RW : DMA_BUF_SYNC_READ)};
    while (ioctl(fd, DMA_BUF_IOCTL_SYNC, &request) != 0)
        if (errno != EINTR && errno != EAGAIN)
            return tenon_fail(call, TENON_ERROR_DEVICE, NULL, "cannot synchronise a dma-buf: %s",
                              strerror(errno));
    return TENON_OK;
}

/* V3DV pads a buffer for each use that reads ahead, so an input has only the uses that it needs. */
static bool create_buffer(gpu *g, VkExternalMemoryHandleTypeFlagBits kind, size_t bytes, bool is_input,
                          allocation *a, VkMemoryRequirements *needs)
{
    VkExternalMemoryBufferCreateInfo external = {
        .sType = VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_BUFFER_CREATE_INFO, .handleTypes = kind};
    VkBufferCreateInfo info = buffer_info(bytes, &external);
    if (is_input && g->caps.unified)
        info.usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_UNIFORM_TEXEL_BUFFER_BIT;
    VkBuffer buffer;
    if (g->vk.CreateBuffer(g->device, &info, NULL, &buffer) != VK_SUCCESS)
        return false;
    a->buffer = buffer;
    g->vk.GetBufferMemoryRequirements(g->device, buffer, needs);
    return true;
}

static bool bind_memory(gpu *g, const void *source, size_t bytes, int type, allocation *a)
{
    VkMemoryAllocateInfo request = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, source, bytes, (uint32_t)type};
    VkDeviceMemory memory;
    if (type < 0 || g->vk.AllocateMemory(g->device, &request, NULL, &memory) != VK_SUCCESS)
        return false;
    a->memory = memory;
    return g->vk.BindBufferMemory(g->device, a->buffer, memory, 0) == VK_SUCCESS;
}

static const char *import_dma_buf(gpu *g, const tenon_span *span, bool is_input, region *where, allocation *a)
{
    int fd = span->block->fd;
    where->offset = span->offset;
    if (!g->caps.imports_dma_buf)
        return no_dma_bufs;
    if (where->offset % g->caps.alignment)
        return misaligned;
    VkMemoryFdPropertiesKHR about = {.sType = VK_STRUCTURE_TYPE_MEMORY_FD_PROPERTIES_KHR};
    VkMemoryRequirements needs;
    off_t size = lseek(fd, 0, SEEK_END);
    if (size < 0 || g->vk.GetMemoryFdPropertiesKHR(g->device, DMA_BUF, fd, &about) != VK_SUCCESS ||
        !create_buffer(g, DMA_BUF, where->offset + where->bytes, is_input, a, &needs))
        return refused;
    if (needs.size > (uint64_t)size)
        return too_short;
    VkImportMemoryFdInfoKHR source = {.sType = VK_STRUCTURE_TYPE_IMPORT_MEMORY_FD_INFO_KHR,
                                      .handleType = DMA_BUF,
                                      .fd = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)};
    if (source.fd < 0)
        return "the process has no descriptor left";
    /* The host does not reach it through Vulkan, so any type will do. */
    int type = find_memory_type(g, needs.memoryTypeBits & about.memoryTypeBits, 0, 0);
    bool imported = bind_memory(g, &source, needs.size, type, a);
    if (!a->memory) /* otherwise the driver owns the descriptor */
        close(source.fd);
    return imported ? NULL : refused;
}

static bool imports_pointers(const gpu *g)
{
    return g->caps.import_alignment && g->caps.import_alignment <= page_bytes();
}

/* Imports the whole pages that the span touches. */
static const char *import_pointer(gpu *g, const tenon_span *span, bool is_input, region *where, allocation *a)
{
    size_t page = g->caps.import_alignment;
    if (!imports_pointers(g) || !span->block->data)
        return no_pointers;
    where->offset = (uintptr_t)tenon_span_data(span) % page;
    if (where->offset % g->caps.alignment)
        return misaligned;
    size_t bytes = roundup(where->offset + where->bytes, page);
    VkImportMemoryHostPointerInfoEXT source = {.sType = VK_STRUCTURE_TYPE_IMPORT_MEMORY_HOST_POINTER_INFO_EXT,
                                               .handleType = HOST_POINTER,
                                               .pHostPointer = (char *)tenon_span_data(span) - where->offset};
    VkMemoryHostPointerPropertiesEXT about = {.sType = VK_STRUCTURE_TYPE_MEMORY_HOST_POINTER_PROPERTIES_EXT};
    VkMemoryRequirements needs;
    if (g->vk.GetMemoryHostPointerPropertiesEXT(g->device, HOST_POINTER, source.pHostPointer, &about) !=
            VK_SUCCESS ||
        !create_buffer(g, HOST_POINTER, bytes, is_input, a, &needs) || needs.size > bytes)
        return refused;
    int type = find_memory_type(g, needs.memoryTypeBits & about.memoryTypeBits, HOST_COHERENT, 0);
    return bind_memory(g, &source, bytes, type, a) ? NULL : refused;
}

const char *import_span(gpu *g, const tenon_span *span, bool is_input, region *where, allocation *a)
{
    const char *obstacle =
        (is_dma_buf(span->block) ? import_dma_buf : import_pointer)(g, span, is_input, where, a);
    if (obstacle)
        free_allocation(g, a);
    where->buffer = a->buffer;
    return obstacle;
}

/* Whether a dma-buf of just enough pages for the tensor would be too short. */
static bool needs_spare_page(gpu *g, const tenon_tensor *t)
{
    allocation trial = {0};
    VkMemoryRequirements needs;
    bool spills = t->bytes &&
                  create_buffer(g, DMA_BUF, roundup(t->bytes, QUAD_BYTES), true, &trial, &needs) &&
                  needs.size > roundup(t->bytes, page_bytes());
    free_allocation(g, &trial);
    return spills;
}

static void note_bound_inputs(gpu *g, tenon_call *call, const tenon_partition *part)
{
    bool has_any = false;
    for (uint32_t i = 0; i < part->input_count; i++) {
        const tenon_tensor *t = part->inputs[i];
        if (t->kind != TENON_TENSOR_INPUT)
            continue;
        has_any = true;
        if (g->caps.imports_dma_buf && needs_spare_page(g, t))
            tenon_note(call, "a dma-buf that '%s' fills is copied: %s", t->name, too_short);
    }
    if (has_any && !g->caps.imports_dma_buf)
        tenon_note(call, "a bound dma-buf is copied: %s", no_dma_bufs);
    if (has_any && !imports_pointers(g))
        tenon_note(call, "an input in your own memory is copied: %s", no_pointers);
}

static bool has_graph_output(const tenon_partition *part)
{
    for (uint32_t i = 0; i < part->output_count; i++)
        for (uint32_t j = 0; j < part->graph->output_count; j++)
            if (part->graph->outputs[j].tensor == part->outputs[i])
                return true;
    return false;
}

void note_copies(gpu *g, tenon_call *call, const tenon_partition *part)
{
    if (!g->caps.unified)
        tenon_note(call, "inputs and outputs are copied by the device, which works in memory of its own");
    if (!g->caps.host_cached)
        tenon_note(call, "%s outside vulkan.host are copied: the host reads the device's memory uncached",
                   imports_pointers(g) ? "outputs" : "inputs and outputs");
    else if (has_graph_output(part))
        tenon_note(call, "an output in your own memory is copied, so that a hung device cannot write it");
    if (g->caps.alignment > TENON_ALIGNMENT)
        tenon_note(call, "a tensor is copied unless it has the device's alignment of %zu bytes",
                   g->caps.alignment);
    note_bound_inputs(g, call, part);
}
