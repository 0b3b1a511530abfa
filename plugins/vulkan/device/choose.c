/* The devices that the drivers offer, and the one that the `device` key names. */
#include <stdio.h>
#include <stdlib.h>

#include "plugins/common/descriptors.h"
#include "plugins/vulkan/device/gpu.h"
#include "plugins/vulkan/shaders/codes.h"

enum { MAX_DEVICES = 32, MAX_QUEUE_FAMILIES = 16 };

typedef struct candidates {
    uint32_t count;
    candidate items[MAX_DEVICES];
} candidates;

static const struct kind {
    const char *name;
    int preference;
} kinds[] = {
    [VK_PHYSICAL_DEVICE_TYPE_OTHER] = {"other", 2},
    [VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU] = {"integrated", 4},
    [VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU] = {"discrete", 5},
    [VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU] = {"virtual", 3},
    [VK_PHYSICAL_DEVICE_TYPE_CPU] = {"software", 1},
};

static const struct kind *kind_of(const candidate *c)
{
    size_t type = c->properties.deviceType;
    return &kinds[type < sizeof kinds / sizeof *kinds ? type : VK_PHYSICAL_DEVICE_TYPE_OTHER];
}

/* The specification requires all this, but drivers that do not conform to it are in use. */
static const char *find_lack(const gpu *g, const candidate *c)
{
    const VkPhysicalDeviceLimits *limits = &c->properties.limits;
    VkFormatProperties word;
    g->vk.GetPhysicalDeviceFormatProperties(c->handle, VK_FORMAT_R32_UINT, &word);
    if (MIN(limits->maxComputeWorkGroupInvocations, limits->maxComputeWorkGroupSize[0]) < GROUP_SIZE)
        return "its workgroups are too small";
    if (limits->maxPerStageDescriptorStorageBuffers < SLOT_COUNT)
        return "it gives a kernel too few storage buffers";
    if (!(word.bufferFeatures & VK_FORMAT_FEATURE_STORAGE_TEXEL_BUFFER_ATOMIC_BIT))
        return "it has no atomics on texel buffers";
    return NULL;
}

static candidate examine(const gpu *g, VkPhysicalDevice handle)
{
    candidate c = {.handle = handle, .unusable = "it has no compute queue"};
    g->vk.GetPhysicalDeviceProperties(handle, &c.properties);
    VkQueueFamilyProperties families[MAX_QUEUE_FAMILIES];
    uint32_t count = MAX_QUEUE_FAMILIES;
    g->vk.GetPhysicalDeviceQueueFamilyProperties(handle, &count, families);
    for (uint32_t i = 0; i < count && c.unusable; i++) {
        if (families[i].queueFlags & VK_QUEUE_COMPUTE_BIT) {
            c.queue_family = i;
            c.timestamp_bits = families[i].timestampValidBits;
            c.unusable = NULL;
        }
    }
    if (!c.unusable)
        c.unusable = find_lack(g, &c);
    return c;
}

/* The result lasts for the call. */
static tenon_status find_candidates(gpu *g, tenon_call *call, candidates **found)
{
    VkPhysicalDevice handles[MAX_DEVICES];
    uint32_t count = MAX_DEVICES;
    TENON_TRY(VULKAN(g, call, EnumeratePhysicalDevices, g->instance, &count, handles));
    if (!count)
        return tenon_fail(call, TENON_ERROR_DEVICE, NULL, "no Vulkan driver has a device");
    *found = call->host->alloc_temporary(call, 1, sizeof **found);
    if (!*found)
        return TENON_ERROR_MEMORY;
    for (uint32_t i = 0; i < count; i++)
        (*found)->items[i] = examine(g, handles[i]);
    (*found)->count = count;
    return TENON_OK;
}

static bool is_named(const char *wanted, uint32_t index, const candidate *c)
{
    if (!strcasecmp(wanted, "auto"))
        return true;
    if (!strcasecmp(wanted, "software"))
        return c->properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
    if (!wanted[strspn(wanted, "0123456789")])
        return strtoull(wanted, NULL, 10) == index;
    return strcasestr(c->properties.deviceName, wanted) != NULL;
}

static int preference_for(const candidate *c)
{
    return c->unusable ? 0 : kind_of(c)->preference;
}

static tenon_status fail_to_match(const gpu *g, tenon_call *call, const candidates *all)
{
    char names[1024] = "";
    for (uint32_t i = 0; i < all->count; i++) {
        size_t used = strlen(names);
        snprintf(names + used, sizeof names - used, "%s%u: %s", i ? ", " : "", i,
                 all->items[i].properties.deviceName);
    }
    return tenon_fail(call, TENON_ERROR_DEVICE, NULL, "no Vulkan device matches '%s' among %s",
                      g->settings.device, names);
}

tenon_status choose_device(gpu *g, tenon_call *call, candidate *chosen)
{
    candidates *all;
    TENON_TRY(find_candidates(g, call, &all));
    const candidate *best = NULL;
    for (uint32_t i = 0; i < all->count; i++) {
        const candidate *c = &all->items[i];
        if (is_named(g->settings.device, i, c) && (!best || preference_for(c) > preference_for(best)))
            best = c;
    }
    if (!best)
        return fail_to_match(g, call, all);
    if (best->unusable)
        return tenon_fail(call, TENON_ERROR_DEVICE, NULL, "%s cannot be used: %s",
                          best->properties.deviceName, best->unusable);
    *chosen = *best;
    return TENON_OK;
}

tenon_status list_devices(void *self, tenon_call *call)
{
    gpu *g = self;
    candidates *all = NULL;
    pthread_mutex_lock(&g->open_lock);
    unsigned plugged = stdio_plug();
    tenon_status status = open_instance(g, call);
    if (status == TENON_OK)
        status = find_candidates(g, call, &all);
    stdio_unplug(plugged);
    pthread_mutex_unlock(&g->open_lock);
    TENON_TRY(status);
    for (uint32_t i = 0; i < all->count; i++) {
        const candidate *c = &all->items[i];
        tenon_note(call, "%u: %s, %s, Vulkan %u.%u%s%s", i, c->properties.deviceName, kind_of(c)->name,
                   VK_API_VERSION_MAJOR(c->properties.apiVersion),
                   VK_API_VERSION_MINOR(c->properties.apiVersion), c->unusable ? "; " : "",
                   c->unusable ? c->unusable : "");
    }
    return TENON_OK;
}
