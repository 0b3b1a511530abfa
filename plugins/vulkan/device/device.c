/* Opening the chosen device, and finding what it can do. */
#include "plugins/common/descriptors.h"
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

static tenon_status find_capabilities(gpu *g, tenon_call *call, const candidate *chosen)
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

static tenon_status create_device(gpu *g, tenon_call *call, const candidate *chosen)
{
    const char *names[4];
    uint32_t count = 0;
    if (g->caps.dot_product)
        names[count++] = VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME;
    if (g->caps.import_alignment)
        names[count++] = VK_EXT_EXTERNAL_MEMORY_HOST_EXTENSION_NAME;
    if (g->caps.imports_dma_buf) {
        names[count++] = VK_KHR_EXTERNAL_MEMORY_FD_EXTENSION_NAME;
        names[count++] = VK_EXT_EXTERNAL_MEMORY_DMA_BUF_EXTENSION_NAME;
    }
    VkPhysicalDeviceShaderIntegerDotProductFeaturesKHR dot = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES_KHR,
        .shaderIntegerDotProduct = VK_TRUE};
    const float priority = 0.5F;
    VkDeviceQueueCreateInfo queue = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                     .queueFamilyIndex = chosen->queue_family,
                                     .queueCount = 1,
                                     .pQueuePriorities = &priority};
    VkDeviceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                               .pNext = g->caps.dot_product ? &dot : NULL,
                               .queueCreateInfoCount = 1,
                               .pQueueCreateInfos = &queue,
                               .enabledExtensionCount = count,
                               .ppEnabledExtensionNames = names};
    VkDevice device;
    TENON_TRY(VULKAN(g, call, CreateDevice, chosen->handle, &info, NULL, &device));
    g->device = device;
    g->queue_family = chosen->queue_family;
    g->vk.GetDeviceQueue(device, g->queue_family, 0, &g->queue);
    return TENON_OK;
}

static tenon_status create_layouts(gpu *g, tenon_call *call, bool texel)
{
    VkDescriptorSetLayoutBinding bindings[SLOT_COUNT];
    for (uint32_t slot = 0; slot < SLOT_COUNT; slot++)
        bindings[slot] = (VkDescriptorSetLayoutBinding){.binding = slot,
                                                        .descriptorType = descriptor_type(texel, slot),
                                                        .descriptorCount = 1,
                                                        .stageFlags = VK_SHADER_STAGE_COMPUTE_BIT};
    VkDescriptorSetLayoutCreateInfo set = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                           .bindingCount = SLOT_COUNT,
                                           .pBindings = bindings};
    CREATE(g, call, DescriptorSetLayout, &set, g->set_layouts[texel]);
    VkPipelineLayoutCreateInfo pipeline = {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                           .setLayoutCount = 1,
                                           .pSetLayouts = &g->set_layouts[texel]};
    CREATE(g, call, PipelineLayout, &pipeline, g->pipeline_layouts[texel]);
    return TENON_OK;
}

static tenon_status open_device(gpu *g, tenon_call *call)
{
    candidate chosen;
    TENON_TRY(open_instance(g, call));
    TENON_TRY(choose_device(g, call, &chosen));
    TENON_TRY(find_capabilities(g, call, &chosen));
    TENON_TRY(create_device(g, call, &chosen));
    TENON_TRY(create_layouts(g, call, false));
    TENON_TRY(create_layouts(g, call, true));
    return open_cache(g, call);
}

tenon_status check_device(const gpu *g, tenon_call *call)
{
    if (g->lost || g->abandoned)
        return tenon_fail(call, TENON_ERROR_DEVICE, NULL,
                          "the device %s earlier; a new runtime opens it anew",
                          g->lost ? "was lost" : "hung");
    return TENON_OK;
}

tenon_status need_device(gpu *g, tenon_call *call)
{
    TENON_TRY(check_device(g, call));
    pthread_mutex_lock(&g->open_lock);
    tenon_status status = TENON_OK;
    if (!g->device) {
        unsigned plugged = stdio_plug(); /* for the descriptors that the driver opens */
        if ((status = open_device(g, call)) != TENON_OK)
            close_device(g);
        stdio_unplug(plugged);
    }
    pthread_mutex_unlock(&g->open_lock);
    return status;
}

void close_device(gpu *g)
{
    DESTROY(g, PipelineCache, g->cache);
    for (int texel = 0; texel < 2; texel++) {
        DESTROY(g, PipelineLayout, g->pipeline_layouts[texel]);
        DESTROY(g, DescriptorSetLayout, g->set_layouts[texel]);
    }
    if (g->device && !g->abandoned)
        g->vk.DestroyDevice(g->device, NULL);
    g->device = VK_NULL_HANDLE;
}
