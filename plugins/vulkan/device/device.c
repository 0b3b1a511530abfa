/* Opening the chosen device. */
#include "plugins/common/descriptors.h"
#include "plugins/vulkan/device/gpu.h"

static tenon_status create_device(gpu *g, tenon_call *call, const candidate *chosen)
{
    const char *names[7];
    uint32_t count = 0;
    if (g->caps.dot_product)
        names[count++] = VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME;
    if (g->caps.half_arithmetic)
        names[count++] = VK_KHR_SHADER_FLOAT16_INT8_EXTENSION_NAME;
    if (is_vulkan_1_0(g) && (g->caps.import_alignment || g->caps.imports_dma_buf))
        names[count++] = VK_KHR_EXTERNAL_MEMORY_EXTENSION_NAME;
    if (g->caps.foreign_queue)
        names[count++] = VK_EXT_QUEUE_FAMILY_FOREIGN_EXTENSION_NAME;
    if (g->caps.import_alignment)
        names[count++] = VK_EXT_EXTERNAL_MEMORY_HOST_EXTENSION_NAME;
    if (g->caps.imports_dma_buf) {
        names[count++] = VK_KHR_EXTERNAL_MEMORY_FD_EXTENSION_NAME;
        names[count++] = VK_EXT_EXTERNAL_MEMORY_DMA_BUF_EXTENSION_NAME;
    }
    VkPhysicalDeviceShaderIntegerDotProductFeaturesKHR dot = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES_KHR,
        .shaderIntegerDotProduct = VK_TRUE};
    VkPhysicalDeviceShaderFloat16Int8FeaturesKHR half = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_FLOAT16_INT8_FEATURES_KHR,
        .shaderFloat16 = VK_TRUE};
    const float priority = 0.5F;
    VkDeviceQueueCreateInfo queue = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                     .queueFamilyIndex = chosen->queue_family,
                                     .queueCount = 1,
                                     .pQueuePriorities = &priority};
    VkDeviceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,

                               .queueCreateInfoCount = 1,
                               .pQueueCreateInfos = &queue,
                               .enabledExtensionCount = count,
                               .ppEnabledExtensionNames = names};
    if (g->caps.dot_product)
        CHAIN(info.pNext, dot);
    if (g->caps.half_arithmetic)
        CHAIN(info.pNext, half);
    VkDevice device;
    TENON_TRY(VULKAN(g, call, CreateDevice, chosen->handle, &info, NULL, &device));
    g->device = device;
    g->queue_family = chosen->queue_family;
    g->vk.GetDeviceQueue(device, g->queue_family, 0, &g->queue);
    return TENON_OK;
}

static tenon_status create_layouts(gpu *g, tenon_call *call, bool texel)
{
    VkDescriptorSetLayoutBinding bindings[RECEIPTS_BINDING + 1];
    for (uint32_t slot = 0; slot <= RECEIPTS_BINDING; slot++)
        bindings[slot] = (VkDescriptorSetLayoutBinding){.binding = slot,
                                                        .descriptorType = descriptor_type(texel, slot),
                                                        .descriptorCount = 1,
                                                        .stageFlags = VK_SHADER_STAGE_COMPUTE_BIT};
    VkDescriptorSetLayoutCreateInfo set = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                           .bindingCount = RECEIPTS_BINDING + 1,
                                           .pBindings = bindings};
    CREATE(g, call, DescriptorSetLayout, &set, g->set_layouts[texel]);
    VkPushConstantRange constants = {VK_SHADER_STAGE_COMPUTE_BIT, 0, PUSH_CONSTANT_BYTES};
    VkPipelineLayoutCreateInfo pipeline = {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                           .setLayoutCount = 1,
                                           .pSetLayouts = &g->set_layouts[texel],
                                           .pushConstantRangeCount = 1,
                                           .pPushConstantRanges = &constants};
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
