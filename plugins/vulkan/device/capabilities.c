/* What the chosen device can do. */
#include "plugins/vulkan/device/gpu.h"

enum { VENDOR_QUALCOMM = 0x5143 };

/* What Vulkan 1.1 guarantees, from the specification's table of required limits. */
static const capabilities minimum_capabilities = {
    .buffer_bytes = 1 << 27, .allocation_bytes = 1 << 30, .alignment = MAX_ALIGNMENT, .texels = 1 << 16};

typedef struct extensions {
    uint32_t count;
    VkExtensionProperties *items;
} extensions;

static tenon_status find_extensions(gpu *g, tenon_call *call, VkPhysicalDevice handle, extensions *all)
{
    TENON_TRY(VULKAN(g, call, EnumerateDeviceExtensionProperties, handle, NULL, &all->count, NULL));
    all->items = call->host->alloc_temporary(call, all->count + 1, sizeof *all->items);
    if (!all->items)
        return TENON_ERROR_MEMORY;
    return VULKAN(g, call, EnumerateDeviceExtensionProperties, handle, NULL, &all->count, all->items);
}

static bool has(const extensions *all, const char *name)
{
    for (uint32_t i = 0; i < all->count; i++)
        if (!strcmp(all->items[i].extensionName, name))
            return true;
    return false;
}

static bool imports(const gpu *g, VkPhysicalDevice handle, VkExternalMemoryHandleTypeFlagBits type)
{
    VkPhysicalDeviceExternalBufferInfo info = {.sType =
                                                   VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_EXTERNAL_BUFFER_INFO,
                                               .usage = BUFFER_USAGE,
                                               .handleType = type};
    VkExternalBufferProperties answer = {.sType = VK_STRUCTURE_TYPE_EXTERNAL_BUFFER_PROPERTIES};
    g->vk.GetPhysicalDeviceExternalBufferProperties(handle, &info, &answer);
    VkExternalMemoryFeatureFlags features = answer.externalMemoryProperties.externalMemoryFeatures;
    return (features & VK_EXTERNAL_MEMORY_FEATURE_IMPORTABLE_BIT) &&
           !(features & VK_EXTERNAL_MEMORY_FEATURE_DEDICATED_ONLY_BIT);
}

static capabilities query_capabilities(const gpu *g, VkPhysicalDevice handle, const extensions *all)
{
    bool host_pointers = has(all, VK_EXT_EXTERNAL_MEMORY_HOST_EXTENSION_NAME) &&
                         imports(g, handle, VK_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT);
    VkPhysicalDeviceExternalMemoryHostPropertiesEXT host = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_EXTERNAL_MEMORY_HOST_PROPERTIES_EXT};
    VkPhysicalDeviceMaintenance3Properties sizes = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES,
        .pNext = host_pointers ? &host : NULL};
    VkPhysicalDeviceProperties2 properties = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                              .pNext = &sizes};
    g->vk.GetPhysicalDeviceProperties2(handle, &properties);

    VkPhysicalDeviceShaderIntegerDotProductFeaturesKHR dot = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES_KHR};
    VkPhysicalDeviceFeatures2 features = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2,
                                          .pNext = &dot};
    if (has(all, VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME))
        g->vk.GetPhysicalDeviceFeatures2(handle, &features);

    const VkPhysicalDeviceLimits *limits = &g->properties.limits;
    VkPhysicalDeviceType type = g->properties.deviceType;
    return (capabilities){
        /* Kernels index bytes with 32-bit signed integers. */
        .buffer_bytes = MIN(limits->maxStorageBufferRange, 1U << 30),
        .allocation_bytes = MIN(sizes.maxMemoryAllocationSize, SIZE_MAX / 2),
        .alignment = MAX(MAX(limits->minStorageBufferOffsetAlignment, limits->minTexelBufferOffsetAlignment),
                         QUAD_BYTES),
        .texels = limits->maxTexelBufferElements,
        .import_alignment = host.minImportedHostPointerAlignment,
        .imports_dma_buf = has(all, VK_KHR_EXTERNAL_MEMORY_FD_EXTENSION_NAME) &&
                           has(all, VK_EXT_EXTERNAL_MEMORY_DMA_BUF_EXTENSION_NAME) &&
                           imports(g, handle, VK_EXTERNAL_MEMORY_HANDLE_TYPE_DMA_BUF_BIT_EXT),
        .dot_product = dot.shaderIntegerDotProduct,
        .unified = type == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU || type == VK_PHYSICAL_DEVICE_TYPE_CPU};
}

tenon_status find_capabilities(gpu *g, tenon_call *call, const candidate *chosen)
{
    extensions all;
    TENON_TRY(find_extensions(g, call, chosen->handle, &all));
    g->properties = chosen->properties;
    g->vk.GetPhysicalDeviceMemoryProperties(chosen->handle, &g->memory);
    g->caps = g->settings.minimum_limits ? minimum_capabilities : query_capabilities(g, chosen->handle, &all);
    g->caps.software = g->properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
    g->caps.timestamp_bits = g->settings.minimum_limits ? 0 : chosen->timestamp_bits;

    /* lavapipe vectorises texel reads but not storage reads. On Adreno only texture reads use the first-level
     * cache; that choice is reasoned, not measured. */
    bool prefers_texels = g->caps.software || g->properties.vendorID == VENDOR_QUALCOMM;
    if (g->settings.reads == READS_STORAGE || (g->settings.reads == READS_AUTO && !prefers_texels))
        g->caps.texels = 0;
    return TENON_OK;
}
