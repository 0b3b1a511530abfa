/* Every Vulkan function that the plugin calls. It links against none: all come from the loader's
 * vkGetInstanceProcAddr, so a library that stands in for the loader sees each call. */
#ifndef VULKAN_FUNCTIONS_H
#define VULKAN_FUNCTIONS_H

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan.h>

// clang-format off
#define CORE_FUNCTIONS(X) \
    X(DestroyInstance) X(EnumeratePhysicalDevices) X(EnumerateDeviceExtensionProperties) \
    X(GetPhysicalDeviceProperties) X(GetPhysicalDeviceMemoryProperties) \
    X(GetPhysicalDeviceQueueFamilyProperties) X(GetPhysicalDeviceFormatProperties) \
    X(CreateDevice) X(DestroyDevice) X(GetDeviceQueue) X(QueueSubmit) \
    X(AllocateMemory) X(FreeMemory) X(MapMemory) X(FlushMappedMemoryRanges) X(InvalidateMappedMemoryRanges) \
    X(CreateBuffer) X(DestroyBuffer) X(GetBufferMemoryRequirements) X(BindBufferMemory) \
    X(CreateBufferView) X(DestroyBufferView) \
    X(CreateFence) X(DestroyFence) X(ResetFences) X(WaitForFences) \
    X(CreateQueryPool) X(DestroyQueryPool) X(GetQueryPoolResults) \
    X(CreateShaderModule) X(DestroyShaderModule) \
    X(CreatePipelineCache) X(DestroyPipelineCache) X(GetPipelineCacheData) \
    X(CreateComputePipelines) X(DestroyPipeline) X(CreatePipelineLayout) X(DestroyPipelineLayout) \
    X(CreateDescriptorSetLayout) X(DestroyDescriptorSetLayout) \
    X(CreateDescriptorPool) X(DestroyDescriptorPool) X(AllocateDescriptorSets) X(UpdateDescriptorSets) \
    X(CreateCommandPool) X(DestroyCommandPool) X(AllocateCommandBuffers) \
    X(BeginCommandBuffer) X(EndCommandBuffer) \
    X(CmdBindPipeline) X(CmdBindDescriptorSets) X(CmdDispatch) X(CmdCopyBuffer) X(CmdPipelineBarrier) \
    X(CmdPushConstants) X(CmdFillBuffer) X(CmdResetQueryPool) X(CmdWriteTimestamp)

/* Vulkan 1.1 has these. A Vulkan 1.0 device answers them only under their extensions' names, which end in KHR. */
#define PROMOTED_FUNCTIONS(X) \
    X(GetPhysicalDeviceProperties2) X(GetPhysicalDeviceFeatures2) X(GetPhysicalDeviceExternalBufferProperties)

/* NULL where their extension is absent. */
#define EXTENSION_FUNCTIONS(X) \
    X(CreateDebugUtilsMessengerEXT) X(DestroyDebugUtilsMessengerEXT) \
    X(GetMemoryHostPointerPropertiesEXT) X(GetMemoryFdPropertiesKHR)
// clang-format on

typedef struct functions {
#define DECLARE_FUNCTION(name) PFN_vk##name name;
    DECLARE_FUNCTION(CreateInstance)
    DECLARE_FUNCTION(EnumerateInstanceExtensionProperties)
    CORE_FUNCTIONS(DECLARE_FUNCTION)
    PROMOTED_FUNCTIONS(DECLARE_FUNCTION)
    EXTENSION_FUNCTIONS(DECLARE_FUNCTION)
#undef DECLARE_FUNCTION
} functions;

#endif
