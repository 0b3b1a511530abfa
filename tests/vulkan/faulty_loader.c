#include "tests/vulkan/faulty_loader.h"

#include <malloc.h>
#include <string.h>

#include "tests/support/stand_in.h"

TENON_EXPORT faulty_state faulty;
TENON_EXPORT PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char *name);

static const uint64_t minute_ns = UINT64_C(60000000000);

static functions real;
static int objects_before;

static void plug(const char *name)
{
    (void)name;
    faulty.result = VK_ERROR_OUT_OF_HOST_MEMORY;
    objects_before = faulty.live_objects;
}

static int count_leftovers(void)
{
    return faulty.live_objects - objects_before;
}

static void stall(unsigned waits)
{
    faulty.busy_ns = waits * UINT64_C(10000000);
}

stand_in_driver stand_in = {.plug = plug, .count_leftovers = count_leftovers, .stall = stall};

static bool fails(const char *function)
{
    if (stand_in.refuses)
        return stand_in.refuses(function);
    if (!faulty.countdown || (faulty.function && strcmp(faulty.function, function) != 0))
        return false;
    if (faulty.countdown > 1 || !faulty.persistent)
        if (--faulty.countdown)
            return false;
    return true;
}

/* `on_success` is a statement. */
#define FALLIBLE(name, parameters, arguments, on_success)                                                    \
    static VkResult name parameters                                                                          \
    {                                                                                                        \
        VkResult result = fails("vk" #name) ? faulty.result : real.name arguments;                           \
        if (result == VK_SUCCESS) {                                                                          \
            on_success;                                                                                      \
        }                                                                                                    \
        return result;                                                                                       \
    }

#define COUNTED(name, parameters, arguments, statement)                                                      \
    static void name parameters                                                                              \
    {                                                                                                        \
        statement;                                                                                           \
        real.name arguments;                                                                                 \
    }

typedef const VkAllocationCallbacks *callbacks;

#define DESTRUCTOR(kind)                                                                                     \
    COUNTED(Destroy##kind, (VkDevice d, Vk##kind object, callbacks c), (d, object, c), faulty.live_objects--)
#define OBJECT(kind)                                                                                         \
    FALLIBLE(Create##kind, (VkDevice d, const Vk##kind##CreateInfo *info, callbacks c, Vk##kind *made),      \
             (d, info, c, made), faulty.live_objects++)                                                      \
    DESTRUCTOR(kind)

static VkResult CreateComputePipelines(VkDevice d, VkPipelineCache cache, uint32_t n,
                                       const VkComputePipelineCreateInfo *info, callbacks c, VkPipeline *made)
{
    if (fails("vkCreateComputePipelines"))
        return faulty.result;
    size_t before = mallinfo2().uordblks;
    VkResult result = real.CreateComputePipelines(d, cache, n, info, c, made);
    faulty.pipeline_bytes += (long long)mallinfo2().uordblks - (long long)before;
    faulty.live_objects += result == VK_SUCCESS ? (int)n : 0;
    return result;
}

// clang-format off
OBJECT(BufferView) OBJECT(Fence) OBJECT(QueryPool) OBJECT(ShaderModule) OBJECT(PipelineLayout)
OBJECT(Buffer) OBJECT(DescriptorSetLayout) OBJECT(DescriptorPool) OBJECT(CommandPool)
DESTRUCTOR(Pipeline) DESTRUCTOR(PipelineCache)

FALLIBLE(CreateInstance, (const VkInstanceCreateInfo *info, callbacks c, VkInstance *made), (info, c, made),
         faulty.live_objects++)
FALLIBLE(CreatePipelineCache, (VkDevice d, const VkPipelineCacheCreateInfo *info, callbacks c, VkPipelineCache *made),
         (d, info, c, made), faulty.live_objects++; faulty.cache_bytes_given = info->initialDataSize)
FALLIBLE(CreateDevice, (VkPhysicalDevice p, const VkDeviceCreateInfo *info, callbacks c, VkDevice *made),
         (p, info, c, made), faulty.live_objects++)
FALLIBLE(AllocateMemory, (VkDevice d, const VkMemoryAllocateInfo *info, callbacks c, VkDeviceMemory *made),
         (d, info, c, made), faulty.live_objects++; faulty.allocations++)
FALLIBLE(EnumerateInstanceExtensionProperties, (const char *layer, uint32_t *n, VkExtensionProperties *all),
         (layer, n, all), )
FALLIBLE(EnumerateDeviceExtensionProperties, (VkPhysicalDevice p, const char *layer, uint32_t *n,
         VkExtensionProperties *all), (p, layer, n, all), )
FALLIBLE(GetMemoryFdPropertiesKHR, (VkDevice d, VkExternalMemoryHandleTypeFlagBits t, int fd,
         VkMemoryFdPropertiesKHR *about), (d, t, fd, about), )
FALLIBLE(EnumeratePhysicalDevices, (VkInstance i, uint32_t *n, VkPhysicalDevice *all), (i, n, all), )
FALLIBLE(GetPipelineCacheData, (VkDevice d, VkPipelineCache cache, size_t *n, void *data), (d, cache, n, data), )
FALLIBLE(MapMemory, (VkDevice d, VkDeviceMemory m, VkDeviceSize at, VkDeviceSize n, VkMemoryMapFlags f, void **data),
         (d, m, at, n, f, data), )
FALLIBLE(BindBufferMemory, (VkDevice d, VkBuffer b, VkDeviceMemory m, VkDeviceSize at), (d, b, m, at), )
FALLIBLE(GetMemoryHostPointerPropertiesEXT, (VkDevice d, VkExternalMemoryHandleTypeFlagBits t, const void *p,
         VkMemoryHostPointerPropertiesEXT *about), (d, t, p, about), )
FALLIBLE(AllocateDescriptorSets, (VkDevice d, const VkDescriptorSetAllocateInfo *info, VkDescriptorSet *made),
         (d, info, made), )
FALLIBLE(AllocateCommandBuffers, (VkDevice d, const VkCommandBufferAllocateInfo *info, VkCommandBuffer *made),
         (d, info, made), )
FALLIBLE(BeginCommandBuffer, (VkCommandBuffer b, const VkCommandBufferBeginInfo *info), (b, info), faulty.recordings++)
FALLIBLE(EndCommandBuffer, (VkCommandBuffer b), (b), )
FALLIBLE(ResetFences, (VkDevice d, uint32_t n, const VkFence *fences), (d, n, fences), )
FALLIBLE(QueueSubmit, (VkQueue q, uint32_t n, const VkSubmitInfo *info, VkFence f), (q, n, info, f),
         faulty.submissions++; if (faulty.on_submit) faulty.on_submit(faulty.listener))
FALLIBLE(GetQueryPoolResults, (VkDevice d, VkQueryPool p, uint32_t first, uint32_t n, size_t bytes, void *data,
         VkDeviceSize stride, VkQueryResultFlags f), (d, p, first, n, bytes, data, stride, f), )

COUNTED(DestroyInstance, (VkInstance i, callbacks c), (i, c), faulty.live_objects--)
COUNTED(DestroyDevice, (VkDevice d, callbacks c), (d, c), faulty.live_objects--)
COUNTED(FreeMemory, (VkDevice d, VkDeviceMemory m, callbacks c), (d, m, c), faulty.live_objects--; faulty.allocations--)
COUNTED(CmdDispatch, (VkCommandBuffer b, uint32_t x, uint32_t y, uint32_t z), (b, x, y, z),
        faulty.dispatches++; faulty.groups += x * y * z)
COUNTED(CmdCopyBuffer, (VkCommandBuffer b, VkBuffer from, VkBuffer to, uint32_t n, const VkBufferCopy *parts),
        (b, from, to, n, parts),
        faulty.copies++; if (parts->size > faulty.largest_copy) faulty.largest_copy = parts->size)
COUNTED(CmdPipelineBarrier, (VkCommandBuffer b, VkPipelineStageFlags from, VkPipelineStageFlags to, VkDependencyFlags f,
        uint32_t n, const VkMemoryBarrier *memory, uint32_t nb, const VkBufferMemoryBarrier *buffers, uint32_t ni,
        const VkImageMemoryBarrier *images), (b, from, to, f, n, memory, nb, buffers, ni, images), faulty.barriers++)
    // clang-format on

    /* The real work is over before any failure is claimed, so that the plugin may believe the claim. */
    static VkResult
    WaitForFences(VkDevice d, uint32_t n, const VkFence *fences, VkBool32 all, uint64_t timeout)
{
    bool failing = fails("vkWaitForFences");
    if (!failing && !faulty.busy_ns)
        return real.WaitForFences(d, n, fences, all, timeout);
    real.WaitForFences(d, n, fences, all, UINT64_MAX);
    if (failing) {
        faulty.busy_ns = faulty.result == VK_TIMEOUT && timeout < minute_ns ? minute_ns - timeout : 0;
        return faulty.result;
    }
    bool finishes = timeout > faulty.busy_ns;
    faulty.busy_ns = finishes ? 0 : faulty.busy_ns - timeout;
    return finishes ? VK_SUCCESS : VK_TIMEOUT;
}

static void GetPhysicalDeviceProperties(VkPhysicalDevice device, VkPhysicalDeviceProperties *properties)
{
    real.GetPhysicalDeviceProperties(device, properties);
    if (faulty.pretended_type)
        properties->deviceType = faulty.pretended_type;
}

// clang-format off
#define WRAPPED(X) \
    X(CreateInstance) X(DestroyInstance) X(EnumeratePhysicalDevices) X(EnumerateDeviceExtensionProperties) \
    X(GetPhysicalDeviceProperties) X(EnumerateInstanceExtensionProperties) X(CreateDevice) X(DestroyDevice) \
    X(QueueSubmit) X(AllocateMemory) X(FreeMemory) X(MapMemory) X(CreateBuffer) X(DestroyBuffer) \
    X(BindBufferMemory) X(CreateBufferView) X(DestroyBufferView) X(CreateFence) X(DestroyFence) X(ResetFences) \
    X(WaitForFences) X(CreateQueryPool) X(DestroyQueryPool) X(GetQueryPoolResults) X(CreateShaderModule) \
    X(DestroyShaderModule) X(CreatePipelineCache) X(DestroyPipelineCache) X(GetPipelineCacheData) \
    X(CreateComputePipelines) X(DestroyPipeline) X(CreatePipelineLayout) X(DestroyPipelineLayout) \
    X(CreateDescriptorSetLayout) X(DestroyDescriptorSetLayout) X(CreateDescriptorPool) X(DestroyDescriptorPool) \
    X(AllocateDescriptorSets) X(CreateCommandPool) X(DestroyCommandPool) X(AllocateCommandBuffers) \
    X(BeginCommandBuffer) X(EndCommandBuffer) X(CmdDispatch) X(CmdCopyBuffer) X(CmdPipelineBarrier) \
    X(GetMemoryHostPointerPropertiesEXT) X(GetMemoryFdPropertiesKHR)
// clang-format on

PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char *name)
{
#define INTERCEPT(function)                                                                                  \
    if (!strcmp(name, "vk" #function)) {                                                                     \
        real.function = (PFN_vk##function)find_on_board(instance, name);                                     \
        return (PFN_vkVoidFunction)(function);                                                               \
    }
    WRAPPED(INTERCEPT)
    return find_on_board(instance, name);
}
