/* The Vulkan loader and instance, and the wording of what they report. */
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "plugins/vulkan/device/gpu.h"

static const struct {
    VkResult result;
    tenon_status status;
    const char *cause;
} causes[] = {
    {VK_ERROR_OUT_OF_HOST_MEMORY, TENON_ERROR_MEMORY, "the driver is out of host memory"},
    {VK_ERROR_OUT_OF_DEVICE_MEMORY, TENON_ERROR_MEMORY, "the device is out of memory"},
    {VK_ERROR_TOO_MANY_OBJECTS, TENON_ERROR_MEMORY, "the device has too many objects"},
    {VK_ERROR_MEMORY_MAP_FAILED, TENON_ERROR_MEMORY, "the device's memory cannot be mapped"},
    {VK_ERROR_DEVICE_LOST, TENON_ERROR_DEVICE, "the device was lost"},
    {VK_ERROR_INCOMPATIBLE_DRIVER, TENON_ERROR_DEVICE,
     "no Vulkan driver is installed, or the loader is older than Vulkan 1.1"},
    {VK_ERROR_INITIALIZATION_FAILED, TENON_ERROR_DEVICE, "the driver did not start, or found no device"},
    {VK_ERROR_LAYER_NOT_PRESENT, TENON_ERROR_DEVICE, "the validation layer is not installed"},
};

tenon_status check_result(gpu *g, tenon_call *call, const char *function, VkResult result)
{
    if (result == VK_SUCCESS || result == VK_INCOMPLETE)
        return TENON_OK;
    if (result == VK_ERROR_DEVICE_LOST && g->device)
        g->lost = true;
    for (size_t i = 0; i < sizeof causes / sizeof *causes; i++)
        if (causes[i].result == result)
            return tenon_fail(call, causes[i].status, NULL, "%s (%s)", causes[i].cause, function);
    return tenon_fail(call, TENON_ERROR_DEVICE, NULL, "%s failed with VkResult %d", function, result);
}

static VKAPI_ATTR VkBool32 VKAPI_CALL on_validation_message(VkDebugUtilsMessageSeverityFlagBitsEXT severity,
                                                            VkDebugUtilsMessageTypeFlagsEXT type,
                                                            const VkDebugUtilsMessengerCallbackDataEXT *data,
                                                            void *self)
{
    (void)severity, (void)type;
    gpu *g = self;
    pthread_mutex_lock(&g->validation_lock);
    if (!g->validation_message[0])
        snprintf(g->validation_message, sizeof g->validation_message, "%s", data->pMessage);
    pthread_mutex_unlock(&g->validation_lock);
    return VK_FALSE;
}

tenon_status check_validation(gpu *g, tenon_call *call)
{
    if (!g->settings.validate)
        return TENON_OK;
    tenon_status status = TENON_OK;
    pthread_mutex_lock(&g->validation_lock);
    if (g->validation_message[0])
        status = tenon_fail(call, TENON_ERROR_DEVICE, NULL, "the validation layer says: %s",
                            g->validation_message);
    g->validation_message[0] = '\0';
    pthread_mutex_unlock(&g->validation_lock);
    return status;
}

static tenon_status load_functions(gpu *g, tenon_call *call, PFN_vkGetInstanceProcAddr find)
{
    const char *missing = NULL;
#define LOAD(name) g->vk.name = (PFN_vk##name)find(g->instance, "vk" #name);
#define LOAD_EXTENSION(name) g->vk.name = (PFN_vk##name)find(g->instance, "vk" #name "KHR");
#define CHECK(name) missing = g->vk.name ? missing : "vk" #name;
    CORE_FUNCTIONS(LOAD)
    EXTENSION_FUNCTIONS(LOAD)
    if (g->queries_old_devices) {
        PROMOTED_FUNCTIONS(LOAD_EXTENSION)
    } else {
        PROMOTED_FUNCTIONS(LOAD)
    }
    CORE_FUNCTIONS(CHECK)
    PROMOTED_FUNCTIONS(CHECK)
    if (missing)
        return tenon_fail(call, TENON_ERROR_DEVICE, NULL, "the loader is older than Vulkan 1.1: it lacks %s",
                          missing);
    return TENON_OK;
}

bool has_extension(const extensions *all, const char *name)
{
    for (uint32_t i = 0; i < all->count; i++)
        if (!strcmp(all->items[i].extensionName, name))
            return true;
    return false;
}

/* Each call makes the loader open every driver, so there is room for more than any has, and only one call. */
static tenon_status find_instance_extensions(gpu *g, tenon_call *call, extensions *all)
{
    all->count = 128;
    all->items = call->host->alloc_temporary(call, all->count, sizeof *all->items);
    if (!all->items)
        return TENON_ERROR_MEMORY;
    return VULKAN(g, call, EnumerateInstanceExtensionProperties, NULL, &all->count, all->items);
}

static tenon_status create_instance(gpu *g, tenon_call *call, PFN_vkGetInstanceProcAddr find)
{
    static const char *const layer = "VK_LAYER_KHRONOS_validation";
    /* Two for Vulkan 1.0 devices, and two for validation. */
    static const char *const names[] = {VK_KHR_GET_PHYSICAL_DEVICE_PROPERTIES_2_EXTENSION_NAME,
                                        VK_KHR_EXTERNAL_MEMORY_CAPABILITIES_EXTENSION_NAME,
                                        VK_EXT_DEBUG_UTILS_EXTENSION_NAME,
                                        VK_EXT_VALIDATION_FEATURES_EXTENSION_NAME};
    extensions all;
    TENON_TRY(find_instance_extensions(g, call, &all));
    g->queries_old_devices = has_extension(&all, names[0]) && has_extension(&all, names[1]);
    uint32_t first = g->queries_old_devices ? 0 : 2;
    static const VkValidationFeatureEnableEXT hazards =
        VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT;
    VkValidationFeaturesEXT features = {.sType = VK_STRUCTURE_TYPE_VALIDATION_FEATURES_EXT,
                                        .enabledValidationFeatureCount = 1,
                                        .pEnabledValidationFeatures = &hazards};
    VkDebugUtilsMessengerCreateInfoEXT listener = {
        .sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT,
        .messageSeverity =
            VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT | VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
        .messageType =
            VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT | VK_DEBUG_UTILS_MESSAGE_TYPE_PERFORMANCE_BIT_EXT,
        .pfnUserCallback = on_validation_message,
        .pUserData = g};
    VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                     .pEngineName = "Tenon",
                                     .apiVersion = VK_API_VERSION_1_1};
    bool validate = g->settings.validate;
    VkInstanceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                 .pNext = validate ? &features : NULL,
                                 .pApplicationInfo = &application,
                                 .enabledLayerCount = validate ? 1 : 0,
                                 .ppEnabledLayerNames = &layer,
                                 .enabledExtensionCount = (validate ? 4 : 2) - first,
                                 .ppEnabledExtensionNames = names + first};
    VkInstance instance;
    TENON_TRY(VULKAN(g, call, CreateInstance, &info, NULL, &instance));
    g->instance = instance;
    TENON_TRY(load_functions(g, call, find));
    return validate ? VULKAN(g, call, CreateDebugUtilsMessengerEXT, instance, &listener, NULL, &g->messenger)
                    : TENON_OK;
}

/* A driver keeps threads and locks for the whole process, which a forked child inherits broken. So these
 * count the loaders that all runtimes hold open, and name the process that opened them. */
static atomic_uint open_loaders;
static _Atomic pid_t opening_process;

tenon_status open_instance(gpu *g, tenon_call *call)
{
    if (g->instance)
        return TENON_OK;
    if (open_loaders && opening_process != getpid())
        return tenon_fail(call, TENON_ERROR_DEVICE, NULL,
                          "the Vulkan driver was opened before fork(); isolate the backend, or fork first");
    g->loader = dlopen(g->settings.loader, RTLD_NOW | RTLD_LOCAL);
    if (!g->loader)
        return tenon_fail(call, TENON_ERROR_DEVICE, NULL, "no Vulkan loader: %s", dlerror());
    opening_process = getpid();
    open_loaders++;
    PFN_vkGetInstanceProcAddr find = (PFN_vkGetInstanceProcAddr)dlsym(g->loader, "vkGetInstanceProcAddr");
    g->vk.CreateInstance = find ? (PFN_vkCreateInstance)find(NULL, "vkCreateInstance") : NULL;
    if (g->vk.CreateInstance)
        g->vk.EnumerateInstanceExtensionProperties =
            (PFN_vkEnumerateInstanceExtensionProperties)find(NULL, "vkEnumerateInstanceExtensionProperties");
    tenon_status status =
        g->vk.CreateInstance && g->vk.EnumerateInstanceExtensionProperties
            ? create_instance(g, call, find)
            : tenon_fail(call, TENON_ERROR_DEVICE, NULL, "'%s' is not a Vulkan loader", g->settings.loader);
    if (status != TENON_OK)
        close_instance(g);
    return status;
}

void close_instance(gpu *g)
{
    if (g->messenger)
        g->vk.DestroyDebugUtilsMessengerEXT(g->instance, g->messenger, NULL);
    g->messenger = VK_NULL_HANDLE;
    if (g->abandoned)
        return;
    if (g->instance && g->vk.DestroyInstance)
        g->vk.DestroyInstance(g->instance, NULL);
    if (g->loader) {
        dlclose(g->loader);
        open_loaders--;
    }
    g->instance = VK_NULL_HANDLE;
    g->loader = NULL;
}
