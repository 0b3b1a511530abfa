/* What the chosen device can do. */
#include "plugins/vulkan/device/gpu.h"

enum {
    VENDOR_AMD = 0x1002,
    VENDOR_APPLE = 0x106b,
    VENDOR_INTEL = 0x8086,
    VENDOR_NVIDIA = 0x10de,
    VENDOR_QUALCOMM = 0x5143
};

/* What every device has, from the specification's table of required limits. */
static const capabilities minimum_capabilities = {.buffer_bytes = 1 << 27,
                                                  .allocation_bytes = 1 << 30,
                                                  .alignment = MAX_ALIGNMENT,
                                                  .texels = 1 << 16,
                                                  .shared_bytes = 1 << 14};

static tenon_status find_extensions(gpu *g, tenon_call *call, VkPhysicalDevice handle, extensions *all)
{
    TENON_TRY(VULKAN(g, call, EnumerateDeviceExtensionProperties, handle, NULL, &all->count, NULL));
    all->items = call->host->alloc_temporary(call, all->count + 1, sizeof *all->items);
    if (!all->items)
        return TENON_ERROR_MEMORY;
    return VULKAN(g, call, EnumerateDeviceExtensionProperties, handle, NULL, &all->count, all->items);
}

static bool imports(const gpu *g, VkPhysicalDevice handle, const extensions *all,
                    VkExternalMemoryHandleTypeFlagBits type)
{
    if (is_vulkan_1_0(g) && !has_extension(all, VK_KHR_EXTERNAL_MEMORY_EXTENSION_NAME))
        return false;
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

static void query_properties(gpu *g, VkPhysicalDevice handle, const extensions *all)
{
    VkPhysicalDeviceExternalMemoryHostPropertiesEXT host = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_EXTERNAL_MEMORY_HOST_PROPERTIES_EXT};
    VkPhysicalDeviceMaintenance3Properties sizes = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES,
        .maxMemoryAllocationSize = minimum_capabilities.allocation_bytes};
    VkPhysicalDeviceSubgroupProperties subgroups = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES};
    VkPhysicalDeviceProperties2 properties = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
    if (has_extension(all, VK_EXT_EXTERNAL_MEMORY_HOST_EXTENSION_NAME) &&
        imports(g, handle, all, VK_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT))
        CHAIN(properties.pNext, host);
    if (!is_vulkan_1_0(g) || has_extension(all, VK_KHR_MAINTENANCE_3_EXTENSION_NAME))
        CHAIN(properties.pNext, sizes);
    if (!is_vulkan_1_0(g))
        CHAIN(properties.pNext, subgroups);
    g->vk.GetPhysicalDeviceProperties2(handle, &properties);

    const VkSubgroupFeatureFlags arithmetic =
        VK_SUBGROUP_FEATURE_BASIC_BIT | VK_SUBGROUP_FEATURE_ARITHMETIC_BIT;
    capabilities *caps = &g->caps;
    caps->allocation_bytes = MIN(sizes.maxMemoryAllocationSize, SIZE_MAX / 2) / MAX_ALIGNMENT * MAX_ALIGNMENT;
    caps->import_alignment = host.minImportedHostPointerAlignment;
    caps->imports_dma_buf = has_extension(all, VK_KHR_EXTERNAL_MEMORY_FD_EXTENSION_NAME) &&
                            has_extension(all, VK_EXT_EXTERNAL_MEMORY_DMA_BUF_EXTENSION_NAME) &&
                            imports(g, handle, all, VK_EXTERNAL_MEMORY_HANDLE_TYPE_DMA_BUF_BIT_EXT);
    caps->foreign_queue =
        caps->imports_dma_buf && has_extension(all, VK_EXT_QUEUE_FAMILY_FOREIGN_EXTENSION_NAME);
    if (subgroups.supportedStages & VK_SHADER_STAGE_COMPUTE_BIT) {
        caps->subgroup_size = subgroups.subgroupSize;
        caps->subgroup_arithmetic = (subgroups.supportedOperations & arithmetic) == arithmetic;
    }
}

static void query_features(gpu *g, VkPhysicalDevice handle, const extensions *all)
{
    VkPhysicalDeviceShaderIntegerDotProductFeaturesKHR dot = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES_KHR};
    VkPhysicalDeviceShaderFloat16Int8FeaturesKHR half = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_FLOAT16_INT8_FEATURES_KHR};
    VkPhysicalDeviceFeatures2 features = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
    if (has_extension(all, VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME))
        CHAIN(features.pNext, dot);
    if (has_extension(all, VK_KHR_SHADER_FLOAT16_INT8_EXTENSION_NAME))
        CHAIN(features.pNext, half);
    g->vk.GetPhysicalDeviceFeatures2(handle, &features);
    g->caps.dot_product = dot.shaderIntegerDotProduct;
    g->caps.half_arithmetic = half.shaderFloat16;
}

static void read_limits(gpu *g, const candidate *chosen)
{
    const VkPhysicalDeviceLimits *limits = &g->properties.limits;
    VkPhysicalDeviceType type = g->properties.deviceType;
    capabilities *caps = &g->caps;
    /* Kernels index bytes with 32-bit signed integers. */
    caps->buffer_bytes = MIN(limits->maxStorageBufferRange, 1U << 30);
    caps->alignment =
        MAX(MAX(limits->minStorageBufferOffsetAlignment, limits->minTexelBufferOffsetAlignment), QUAD_BYTES);
    caps->texels = limits->maxTexelBufferElements;
    caps->shared_bytes = limits->maxComputeSharedMemorySize;
    caps->timestamp_bits = chosen->timestamp_bits;
    caps->unified = type == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU || type == VK_PHYSICAL_DEVICE_TYPE_CPU;
}

/* Vulkan calls the GPUs of phones and small boards integrated too, so the vendor tells them apart. */
static device_class class_of(const VkPhysicalDeviceProperties *properties)
{
    if (properties->deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU)
        return DEVICE_SOFTWARE;
    if (properties->deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU)
        return DEVICE_DISCRETE;
    switch (properties->vendorID) {
    case VENDOR_AMD:
    case VENDOR_APPLE:
    case VENDOR_INTEL:
    case VENDOR_NVIDIA: return DEVICE_INTEGRATED;
    default: return DEVICE_MOBILE;
    }
}

tenon_status find_capabilities(gpu *g, tenon_call *call, const candidate *chosen)
{
    extensions all;
    TENON_TRY(find_extensions(g, call, chosen->handle, &all));
    g->properties = chosen->properties;
    g->vk.GetPhysicalDeviceMemoryProperties(chosen->handle, &g->memory);
    g->caps = minimum_capabilities;
    if (!g->settings.minimum_limits)
        read_limits(g, chosen);
    if (!g->settings.minimum_limits && (!is_vulkan_1_0(g) || g->queries_old_devices)) {
        query_properties(g, chosen->handle, &all);
        query_features(g, chosen->handle, &all);
    }
    g->caps.device_class = class_of(&g->properties);
    g->caps.software = g->caps.device_class == DEVICE_SOFTWARE;
    g->caps.host_cached = find_memory_type(g, UINT32_MAX, HOST_CACHED, 0) >= 0;

    /* lavapipe vectorises texel reads but not storage reads. On Adreno only texture reads use the first-level
     * cache; that choice is reasoned, not measured. */
    bool prefers_texels = g->caps.software || g->properties.vendorID == VENDOR_QUALCOMM;
    if (g->settings.reads == READS_STORAGE || (g->settings.reads == READS_AUTO && !prefers_texels))
        g->caps.texels = 0;
    return TENON_OK;
}
