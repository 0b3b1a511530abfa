/* The lower half of the stand-in loader: it makes lavapipe behave as `faulty.board` does where that matters
 * to the plugin. The facts are from the sources of Mesa and Linux, and not from a device. One thread at a
 * time. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "tests/vulkan/faulty_loader.h"

#define DMA_BUF VK_EXTERNAL_MEMORY_HANDLE_TYPE_DMA_BUF_BIT_EXT
#define HOST_POINTER VK_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT

enum {
    LOCAL = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT,
    VISIBLE = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT,
    COHERENT = VISIBLE | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT,
    CACHED = VISIBLE | VK_MEMORY_PROPERTY_HOST_CACHED_BIT,
};

enum { PAGE = 4096, ATOM = 128, MAX_RECORDS = 512, MAX_EXTENSIONS = 512 };

static const struct traits {
    const char *name;
    uint32_t vendor;
    uint32_t version;
    VkMemoryPropertyFlags memory[3];
} boards[] = {
    [BOARD_V3DV] = {"V3D 7.1", 0x14e4, VK_API_VERSION_1_2, {LOCAL | COHERENT}},
    [BOARD_TURNIP] = {"Turnip Adreno 630", 0x5143, VK_API_VERSION_1_3, {LOCAL | COHERENT, LOCAL | CACHED}},
    [BOARD_PANVK_G52] = {"Mali-G52", 0x13b5, VK_API_VERSION_1_0, {LOCAL | COHERENT}},
    [BOARD_DISCRETE] = {"Radeon", 0x1002, VK_API_VERSION_1_3, {LOCAL, COHERENT, COHERENT | CACHED}},
};

/* Every board imports dma-bufs, and only the discrete card host pointers. */
static const char *const pretended_extensions[] = {VK_KHR_EXTERNAL_MEMORY_FD_EXTENSION_NAME,
                                                   VK_EXT_EXTERNAL_MEMORY_DMA_BUF_EXTENSION_NAME,
                                                   VK_EXT_QUEUE_FAMILY_FOREIGN_EXTENSION_NAME};
enum { PRETENDED_COUNT = sizeof pretended_extensions / sizeof *pretended_extensions };

typedef struct memory_record {
    VkDeviceMemory handle;
    VkMemoryPropertyFlags flags;
    size_t bytes;
    char *data;
    char *cache; /* what the host sees of memory that is not coherent */
    bool is_dma_buf;
} memory_record;

typedef struct commands_record {
    VkCommandBuffer handle;
    uint32_t groups;
    bool reads_dma_buf;
    bool owns_dma_buf;
} commands_record;

typedef const VkAllocationCallbacks *callbacks;

TENON_EXPORT extern faulty_state faulty;

static functions real;
static memory_record memories[MAX_RECORDS];
static commands_record recordings[MAX_RECORDS];
static VkBufferCreateInfo last_buffer;
static VkBuffer frame; /* over the one dma-buf that a test imports at a time */
static VkDescriptorSet frame_reader;
static bool has_foreign_queue, is_lost;

static void misuse(const char *what)
{
    printf("misuse of %s: %s\n", boards[faulty.board].name, what);
    faulty.misuses++;
}

static memory_record *find_memory(VkDeviceMemory handle)
{
    for (int i = 0; i < MAX_RECORDS; i++)
        if (memories[i].handle == handle)
            return &memories[i];
    abort();
}

static commands_record *find_commands(VkCommandBuffer handle)
{
    for (int i = 0; i < MAX_RECORDS; i++) {
        if (!recordings[i].handle || recordings[i].handle == handle) {
            recordings[i].handle = handle;
            return &recordings[i];
        }
    }
    abort();
}

static bool is_uncached(const void *data)
{
    for (const memory_record *m = memories; m < memories + MAX_RECORDS; m++)
        if (m->data && !m->is_dma_buf && (uintptr_t)data - (uintptr_t)m->data < m->bytes)
            return (m->flags & CACHED) != CACHED;
    return false;
}

/* The device */

/* The validation layer then holds the plugin to the board's version. */
static VkResult CreateInstance(const VkInstanceCreateInfo *info, callbacks c, VkInstance *made)
{
    VkInstanceCreateInfo changed = *info;
    VkApplicationInfo application = *info->pApplicationInfo;
    application.apiVersion = MIN(application.apiVersion, boards[faulty.board].version);
    changed.pApplicationInfo = &application;
    faulty.is_uncached = is_uncached;
    return real.CreateInstance(&changed, c, made);
}

static void GetPhysicalDeviceProperties(VkPhysicalDevice device, VkPhysicalDeviceProperties *properties)
{
    real.GetPhysicalDeviceProperties(device, properties);
    snprintf(properties->deviceName, sizeof properties->deviceName, "%s", boards[faulty.board].name);
    properties->vendorID = boards[faulty.board].vendor;
    properties->apiVersion = boards[faulty.board].version;
    properties->deviceType = faulty.board == BOARD_DISCRETE ? VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU
                                                            : VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU;
    properties->limits.nonCoherentAtomSize = ATOM;
    if (faulty.storage_buffers)
        properties->limits.maxPerStageDescriptorStorageBuffers = faulty.storage_buffers;
}

static bool is_pretended(const char *extension)
{
    for (int i = 0; i < PRETENDED_COUNT; i++)
        if (!strcmp(extension, pretended_extensions[i]))
            return true;
    return false;
}

static bool is_host_import(const char *extension)
{
    return !strcmp(extension, VK_EXT_EXTERNAL_MEMORY_HOST_EXTENSION_NAME);
}

static VkResult EnumerateDeviceExtensionProperties(VkPhysicalDevice device, const char *layer,
                                                   uint32_t *count, VkExtensionProperties *all)
{
    static VkExtensionProperties found[MAX_EXTENSIONS];
    uint32_t found_count = MAX_EXTENSIONS - PRETENDED_COUNT;
    VkResult result = real.EnumerateDeviceExtensionProperties(device, layer, &found_count, found);
    *count = 0;
    for (uint32_t i = 0; i < found_count; i++)
        if (!is_pretended(found[i].extensionName) &&
            (faulty.board == BOARD_DISCRETE || !is_host_import(found[i].extensionName)))
            found[(*count)++] = found[i];
    for (int i = 0; i < PRETENDED_COUNT; i++)
        snprintf(found[(*count)++].extensionName, VK_MAX_EXTENSION_NAME_SIZE, "%s", pretended_extensions[i]);
    if (all)
        memcpy(all, found, *count * sizeof *all);
    return result;
}

static VkResult CreateDevice(VkPhysicalDevice device, const VkDeviceCreateInfo *info, callbacks c,
                             VkDevice *made)
{
    const char *names[MAX_EXTENSIONS] = {VK_EXT_EXTERNAL_MEMORY_HOST_EXTENSION_NAME};
    VkDeviceCreateInfo changed = *info;
    changed.ppEnabledExtensionNames = names;
    changed.enabledExtensionCount = 1;
    has_foreign_queue = is_lost = false;
    memset(recordings, 0, sizeof recordings);
    for (uint32_t i = 0; i < info->enabledExtensionCount; i++) {
        const char *name = info->ppEnabledExtensionNames[i];
        has_foreign_queue |= !strcmp(name, VK_EXT_QUEUE_FAMILY_FOREIGN_EXTENSION_NAME);
        if (!is_pretended(name) && !is_host_import(name))
            names[changed.enabledExtensionCount++] = name;
    }
    return real.CreateDevice(device, &changed, c, made);
}

/* Memory. lavapipe has one type, and takes a dma-buf as a host pointer. */

static void GetPhysicalDeviceMemoryProperties(VkPhysicalDevice device,
                                              VkPhysicalDeviceMemoryProperties *memory)
{
    real.GetPhysicalDeviceMemoryProperties(device, memory);
    memory->memoryTypeCount = 0;
    for (int i = 0; i < 3 && boards[faulty.board].memory[i]; i++)
        memory->memoryTypes[memory->memoryTypeCount++] = (VkMemoryType){boards[faulty.board].memory[i], 0};
}

static void GetPhysicalDeviceExternalBufferProperties(VkPhysicalDevice device,
                                                      const VkPhysicalDeviceExternalBufferInfo *info,
                                                      VkExternalBufferProperties *answer)
{
    VkPhysicalDeviceExternalBufferInfo changed = *info;
    changed.handleType = HOST_POINTER;
    real.GetPhysicalDeviceExternalBufferProperties(device, &changed, answer);
}

static VkResult GetMemoryFdPropertiesKHR(VkDevice d, VkExternalMemoryHandleTypeFlagBits type, int fd,
                                         VkMemoryFdPropertiesKHR *about)
{
    (void)d, (void)type, (void)fd;
    about->memoryTypeBits = UINT32_MAX;
    return VK_SUCCESS;
}

static VkResult GetMemoryHostPointerPropertiesEXT(VkDevice d, VkExternalMemoryHandleTypeFlagBits type,
                                                  const void *pointer,
                                                  VkMemoryHostPointerPropertiesEXT *about)
{
    VkResult result = real.GetMemoryHostPointerPropertiesEXT(d, type, pointer, about);
    about->memoryTypeBits = UINT32_MAX;
    return result;
}

static VkResult CreateBuffer(VkDevice d, const VkBufferCreateInfo *info, callbacks c, VkBuffer *made)
{
    VkExternalMemoryBufferCreateInfo external = {VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_BUFFER_CREATE_INFO, NULL,
                                                 HOST_POINTER};
    VkBufferCreateInfo changed = last_buffer = *info;
    changed.pNext = info->pNext ? &external : NULL;
    return real.CreateBuffer(d, &changed, c, made);
}

/* V3D reads past the end of a storage buffer that fills its last page, and of the source of a transfer. */
static void GetBufferMemoryRequirements(VkDevice d, VkBuffer buffer, VkMemoryRequirements *needs)
{
    real.GetBufferMemoryRequirements(d, buffer, needs);
    needs->memoryTypeBits = UINT32_MAX;
    if (faulty.board != BOARD_V3DV)
        return;
    VkDeviceSize bytes = last_buffer.size;
    if (last_buffer.usage & VK_BUFFER_USAGE_TRANSFER_SRC_BIT)
        bytes += 64;
    else if ((last_buffer.usage & VK_BUFFER_USAGE_STORAGE_BUFFER_BIT) && bytes % PAGE == 0)
        bytes += 4;
    needs->size = roundup(bytes, 256);
}

static VkResult AllocateMemory(VkDevice d, const VkMemoryAllocateInfo *info, callbacks c,
                               VkDeviceMemory *made)
{
    const VkImportMemoryFdInfoKHR *import = info->pNext;
    VkImportMemoryHostPointerInfoEXT pointer = {VK_STRUCTURE_TYPE_IMPORT_MEMORY_HOST_POINTER_INFO_EXT, NULL,
                                                HOST_POINTER, NULL};
    memory_record m = {.flags = boards[faulty.board].memory[info->memoryTypeIndex],
                       .bytes = info->allocationSize,
                       .is_dma_buf = import && import->sType == VK_STRUCTURE_TYPE_IMPORT_MEMORY_FD_INFO_KHR &&
                                     import->handleType == DMA_BUF};
    VkMemoryAllocateInfo changed = *info;
    changed.memoryTypeIndex = 0;
    if (m.is_dma_buf) {
        if (lseek(import->fd, 0, SEEK_END) < (off_t)m.bytes)
            return VK_ERROR_INVALID_EXTERNAL_HANDLE;
        changed.allocationSize = m.bytes = roundup(m.bytes, PAGE);
        pointer.pHostPointer = m.data =
            mmap(NULL, m.bytes, PROT_READ | PROT_WRITE, MAP_SHARED, import->fd, 0);
        changed.pNext = &pointer;
        close(import->fd);
        faulty.dma_buf_imports++;
    }
    VkResult result = real.AllocateMemory(d, &changed, c, made);
    if (result == VK_SUCCESS) {
        m.handle = *made;
        *find_memory(VK_NULL_HANDLE) = m;
    }
    return result;
}

static void FreeMemory(VkDevice d, VkDeviceMemory handle, callbacks c)
{
    memory_record *m = find_memory(handle);
    real.FreeMemory(d, handle, c);
    if (m->is_dma_buf) {
        munmap(m->data, m->bytes);
        frame = VK_NULL_HANDLE;
        frame_reader = VK_NULL_HANDLE;
    }
    free(m->cache);
    *m = (memory_record){0};
}

static VkResult MapMemory(VkDevice d, VkDeviceMemory handle, VkDeviceSize offset, VkDeviceSize bytes,
                          VkMemoryMapFlags flags, void **data)
{
    memory_record *m = find_memory(handle);
    if (!(m->flags & VISIBLE))
        return VK_ERROR_MEMORY_MAP_FAILED;
    VkResult result = real.MapMemory(d, handle, offset, bytes, flags, data);
    m->data = *data;
    if ((m->flags & COHERENT) != COHERENT) {
        *data = m->cache = aligned_alloc(PAGE, roundup(m->bytes, PAGE));
        if (!m->cache)
            return VK_ERROR_MEMORY_MAP_FAILED;
        memset(m->cache, 0x5a, m->bytes);
    }
    return result;
}

static VkResult move_lines(uint32_t count, const VkMappedMemoryRange *ranges, bool to_device)
{
    for (const VkMappedMemoryRange *r = ranges; r < ranges + count; r++) {
        const memory_record *m = find_memory(r->memory);
        if (!m->cache || r->offset % ATOM || r->size % ATOM || r->offset + r->size > m->bytes)
            misuse("a range is not whole atoms of memory that needs flushes");
        else
            memcpy((to_device ? m->data : m->cache) + r->offset, (to_device ? m->cache : m->data) + r->offset,
                   r->size);
        faulty.flushes += to_device;
    }
    return VK_SUCCESS;
}

static VkResult FlushMappedMemoryRanges(VkDevice d, uint32_t count, const VkMappedMemoryRange *ranges)
{
    (void)d;
    return move_lines(count, ranges, true);
}

static VkResult InvalidateMappedMemoryRanges(VkDevice d, uint32_t count, const VkMappedMemoryRange *ranges)
{
    (void)d;
    return move_lines(count, ranges, false);
}

/* Commands */

static VkResult BindBufferMemory(VkDevice d, VkBuffer buffer, VkDeviceMemory memory, VkDeviceSize offset)
{
    if (find_memory(memory)->is_dma_buf)
        frame = buffer;
    return real.BindBufferMemory(d, buffer, memory, offset);
}

static void UpdateDescriptorSets(VkDevice d, uint32_t count, const VkWriteDescriptorSet *writes,
                                 uint32_t copy_count, const VkCopyDescriptorSet *copies)
{
    for (uint32_t i = 0; i < count; i++)
        if (frame && writes[i].pBufferInfo && writes[i].pBufferInfo->buffer == frame)
            frame_reader = writes[i].dstSet;
    real.UpdateDescriptorSets(d, count, writes, copy_count, copies);
}

static void read_dma_buf(VkCommandBuffer b)
{
    find_commands(b)->reads_dma_buf = true;
    if (!find_commands(b)->owns_dma_buf)
        misuse("a dma-buf is read without being acquired");
}

static void CmdBindDescriptorSets(VkCommandBuffer b, VkPipelineBindPoint point, VkPipelineLayout layout,
                                  uint32_t first, uint32_t count, const VkDescriptorSet *sets,
                                  uint32_t offset_count, const uint32_t *offsets)
{
    if (*sets == frame_reader)
        read_dma_buf(b);
    real.CmdBindDescriptorSets(b, point, layout, first, count, sets, offset_count, offsets);
}

static void CmdCopyBuffer(VkCommandBuffer b, VkBuffer from, VkBuffer to, uint32_t count,
                          const VkBufferCopy *parts)
{
    if (from == frame)
        read_dma_buf(b);
    real.CmdCopyBuffer(b, from, to, count, parts);
}

static VkResult BeginCommandBuffer(VkCommandBuffer b, const VkCommandBufferBeginInfo *info)
{
    *find_commands(b) = (commands_record){.handle = b};
    return real.BeginCommandBuffer(b, info);
}

static void CmdPipelineBarrier(VkCommandBuffer b, VkPipelineStageFlags from, VkPipelineStageFlags to,
                               VkDependencyFlags flags, uint32_t count, const VkMemoryBarrier *memory,
                               uint32_t buffer_count, const VkBufferMemoryBarrier *buffers,
                               uint32_t image_count, const VkImageMemoryBarrier *images)
{
    VkBufferMemoryBarrier changed = {0};
    if (buffer_count == 1) {
        changed = *buffers;
        bool inward = changed.srcQueueFamilyIndex == VK_QUEUE_FAMILY_FOREIGN_EXT;
        uint32_t *other = inward ? &changed.srcQueueFamilyIndex : &changed.dstQueueFamilyIndex;
        if (*other != VK_QUEUE_FAMILY_FOREIGN_EXT || !has_foreign_queue)
            misuse("a transfer of ownership does not name the foreign queue");
        find_commands(b)->owns_dma_buf = inward;
        faulty.handovers++;
        *other = VK_QUEUE_FAMILY_EXTERNAL;
        buffers = &changed;
    }
    real.CmdPipelineBarrier(b, from, to, flags, count, memory, buffer_count, buffers, image_count, images);
}

static void CmdDispatch(VkCommandBuffer b, uint32_t x, uint32_t y, uint32_t z)
{
    find_commands(b)->groups += x * y * z;
    bool is_cut = faulty.cut_dispatch && !--faulty.cut_dispatch;
    real.CmdDispatch(b, is_cut ? x - 1 : x, y, z);
}

static VkResult QueueSubmit(VkQueue queue, uint32_t count, const VkSubmitInfo *info, VkFence fence)
{
    uint32_t groups = 0;
    for (uint32_t i = 0; i < info->commandBufferCount; i++) {
        const commands_record *recorded = find_commands(info->pCommandBuffers[i]);
        groups += recorded->groups;
        if (recorded->owns_dma_buf)
            misuse("a dma-buf is not released");
        if (recorded->reads_dma_buf && faulty.host_accesses)
            misuse("the host's access to a dma-buf is open while the device reads it");
    }
    bool is_reset = faulty.watchdog_groups && groups > faulty.watchdog_groups;
    is_reset |= faulty.reset_submission && !--faulty.reset_submission;
    /* On these two, the fence signals as if nothing had happened. */
    is_lost |= is_reset && faulty.board != BOARD_V3DV && faulty.board != BOARD_PANVK_G52;
    return real.QueueSubmit(queue, is_reset ? 0 : count, info, fence);
}

static VkResult WaitForFences(VkDevice d, uint32_t count, const VkFence *fences, VkBool32 all,
                              uint64_t timeout)
{
    VkResult result = real.WaitForFences(d, count, fences, all, timeout);
    return result == VK_SUCCESS && is_lost ? VK_ERROR_DEVICE_LOST : result;
}

// clang-format off
#define CHANGED(X) \
    X(CreateInstance) X(GetPhysicalDeviceProperties) X(EnumerateDeviceExtensionProperties) X(CreateDevice) \
    X(GetPhysicalDeviceMemoryProperties) X(GetPhysicalDeviceExternalBufferProperties) X(GetMemoryFdPropertiesKHR) \
    X(GetMemoryHostPointerPropertiesEXT) X(CreateBuffer) X(GetBufferMemoryRequirements) X(AllocateMemory) \
    X(FreeMemory) X(MapMemory) X(FlushMappedMemoryRanges) X(InvalidateMappedMemoryRanges) X(BeginCommandBuffer) \
    X(BindBufferMemory) X(UpdateDescriptorSets) X(CmdBindDescriptorSets) X(CmdCopyBuffer) X(CmdPipelineBarrier) \
    X(CmdDispatch) X(QueueSubmit) X(WaitForFences)
// clang-format on

PFN_vkVoidFunction find_on_board(VkInstance instance, const char *name)
{
    static PFN_vkGetInstanceProcAddr find;
    if (!find)
        find = (PFN_vkGetInstanceProcAddr)dlsym(dlopen("libvulkan.so.1", RTLD_NOW), "vkGetInstanceProcAddr");
#define INTERCEPT(function)                                                                                  \
    if (faulty.board && (!strcmp(name, "vk" #function) || !strcmp(name, "vk" #function "KHR"))) {            \
        real.function = (PFN_vk##function)find(instance, name);                                              \
        return (PFN_vkVoidFunction)(function);                                                               \
    }
    CHANGED(INTERCEPT)
    return find(instance, name);
}
