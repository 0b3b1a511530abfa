/* Importing memory that is not the plugin's own. */
#include <fcntl.h>
#include <unistd.h>

#include "plugins/vulkan/device/gpu.h"

/* A refused import is no failure, since the caller can copy. It leaves `a` for the caller to free. */
static bool import_memory(gpu *g, VkExternalMemoryHandleTypeFlagBits kind, const void *source,
                          uint32_t allowed_types, size_t bytes, allocation *a)
{
    VkExternalMemoryBufferCreateInfo external = {
        .sType = VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_BUFFER_CREATE_INFO, .handleTypes = kind};
    VkBufferCreateInfo info = buffer_info(bytes, &external);
    VkBuffer buffer;
    if (g->vk.CreateBuffer(g->device, &info, NULL, &buffer) != VK_SUCCESS)
        return false;
    a->buffer = buffer;
    VkMemoryRequirements needs;
    g->vk.GetBufferMemoryRequirements(g->device, buffer, &needs);
    int type = find_memory_type(g, needs.memoryTypeBits & allowed_types, HOST_COHERENT, 0);
    VkMemoryAllocateInfo request = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, source, bytes, (uint32_t)type};
    VkDeviceMemory memory;
    if (type < 0 || needs.size > bytes ||
        g->vk.AllocateMemory(g->device, &request, NULL, &memory) != VK_SUCCESS)
        return false;
    a->memory = memory;
    return g->vk.BindBufferMemory(g->device, buffer, memory, 0) == VK_SUCCESS;
}

bool import_dma_buf(gpu *g, const tenon_span *span, region *where, allocation *a)
{
    const VkExternalMemoryHandleTypeFlagBits kind = VK_EXTERNAL_MEMORY_HANDLE_TYPE_DMA_BUF_BIT_EXT;
    VkMemoryFdPropertiesKHR about = {.sType = VK_STRUCTURE_TYPE_MEMORY_FD_PROPERTIES_KHR};
    if (!g->caps.imports_dma_buf || span->block->fd < 0 || span->offset % g->caps.alignment ||
        g->vk.GetMemoryFdPropertiesKHR(g->device, kind, span->block->fd, &about) != VK_SUCCESS)
        return false;
    VkImportMemoryFdInfoKHR source = {.sType = VK_STRUCTURE_TYPE_IMPORT_MEMORY_FD_INFO_KHR,
                                      .handleType = kind,
                                      .fd = fcntl(span->block->fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)};
    if (source.fd < 0)
        return false;
    /* A dma-buf is made of whole pages. */
    size_t bytes = roundup(span->offset + span->bytes, (size_t)sysconf(_SC_PAGESIZE));
    bool imported = import_memory(g, kind, &source, about.memoryTypeBits, bytes, a);
    if (!a->memory) /* otherwise the driver owns the descriptor */
        close(source.fd);
    where->offset = span->offset;
    return imported;
}

/* Imports the whole pages that the span touches. */
bool import_pointer(gpu *g, const tenon_span *span, region *where, allocation *a)
{
    const VkExternalMemoryHandleTypeFlagBits kind = VK_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT;
    size_t page = g->caps.import_alignment;
    if (!page || page > (size_t)sysconf(_SC_PAGESIZE) || !span->block->data)
        return false;
    where->offset = (uintptr_t)tenon_span_data(span) % page;
    VkImportMemoryHostPointerInfoEXT source = {.sType = VK_STRUCTURE_TYPE_IMPORT_MEMORY_HOST_POINTER_INFO_EXT,
                                               .handleType = kind,
                                               .pHostPointer = (char *)tenon_span_data(span) - where->offset};
    VkMemoryHostPointerPropertiesEXT about = {.sType = VK_STRUCTURE_TYPE_MEMORY_HOST_POINTER_PROPERTIES_EXT};
    return where->offset % g->caps.alignment == 0 &&
           g->vk.GetMemoryHostPointerPropertiesEXT(g->device, kind, source.pHostPointer, &about) ==
               VK_SUCCESS &&
           import_memory(g, kind, &source, about.memoryTypeBits, roundup(where->offset + where->bytes, page),
                         a);
}
