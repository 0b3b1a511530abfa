/* The plugin's state: its settings, the loader, one device, and that device's memory and queue. */
#ifndef VULKAN_GPU_H
#define VULKAN_GPU_H

#include <pthread.h>
#include <stdatomic.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <tenon/plugin.h>

#include "plugins/vulkan/device/functions.h"

enum {
    SLOT_A,
    SLOT_B,
    SLOT_C,
    SLOT_Y,
    SLOT_COUNT, /* as many storage buffers as every device allows a kernel */
    RECEIPTS_BINDING = SLOT_COUNT
};

/* The start of the push constants, as shaders/access.glsl declares it. */
typedef struct dispatch_constants {
    uint32_t first_group;
    uint32_t receipt; /* the word in which the workgroups count themselves */
} dispatch_constants;

enum { PUSH_CONSTANT_BYTES = 128 /* on every device */ };

enum {
    QUAD_BYTES = 16,     /* kernels may read up to the next multiple of this past a tensor's end */
    MAX_ALIGNMENT = 256, /* that a device may demand of a buffer's offset */
};

typedef enum reads { READS_AUTO, READS_STORAGE, READS_TEXEL } reads;

typedef enum method { METHOD_AUTO, METHOD_DIRECT, METHOD_SPLIT, METHOD_SHARED, METHOD_WINOGRAD } method;

typedef struct settings {
    const char *loader;
    const char *device;
    const char *cache;
    bool half;
    bool half_arithmetic;
    bool subgroups, avoids_subgroups; /* neither: chosen for the device */
    bool tune;
    bool minimum_limits;
    bool validate;
    bool exact;
    reads reads;
    method method;
    int64_t least_work; /* 0: chosen for the device */
    int32_t tile_rows;  /* 0: chosen for the device */
    int32_t tile_quads;
    bool holds_no_reserve; /* there is a memory limit */
    size_t staging_bytes;
    int64_t timeout_ns;
    int64_t submission_ns;
} settings;

typedef enum device_class { DEVICE_MOBILE, DEVICE_INTEGRATED, DEVICE_DISCRETE, DEVICE_SOFTWARE } device_class;

/* What the device allows, or less if the settings say so. */
typedef struct capabilities {
    size_t buffer_bytes;
    size_t allocation_bytes;
    size_t alignment;
    size_t texels;           /* in one view; 0 if kernels are to read storage buffers */
    size_t import_alignment; /* of host pointers; 0 if they cannot be imported */
    size_t shared_bytes;     /* of one workgroup */
    device_class device_class;
    /* The usual size, or 0 if shaders cannot use subgroups. A kernel may get another, in gl_SubgroupSize. */
    uint32_t subgroup_size;
    bool subgroup_arithmetic; /* subgroupAdd() and its kin, in shaders compiled for Vulkan 1.1 */
    bool half_arithmetic;     /* float16_t in registers and shared memory, but not in buffers */
    bool dot_product;
    bool imports_dma_buf;
    bool foreign_queue; /* a dma-buf's other owner need not be a Vulkan device */
    bool host_cached;   /* some of its memory is as fast for the host to read as the heap */
    bool unified;       /* kernels reach the host's memory as fast as their own */
    bool software;
    uint32_t timestamp_bits; /* 0 if it has no timestamps */
} capabilities;

/* One piece of device memory, with a buffer that covers it. */
typedef struct allocation {
    VkDeviceMemory memory;
    VkBuffer buffer;
    void *data;
    bool needs_flushes; /* it is mapped, and not coherent */
} allocation;

typedef struct region {
    VkBuffer buffer;
    size_t offset;
    size_t bytes;
} region;

typedef struct heap {
    struct gpu *gpu;
    bool host_visible;
    pthread_mutex_t lock;
    LIST_HEAD(chunk_list, chunk) chunks;
} heap;

typedef struct gpu {
    settings settings;
    heap heaps[2];

    pthread_mutex_t open_lock; /* the members down to `cache` change only while opening, under this */
    void *loader;
    functions vk;
    VkInstance instance;
    bool queries_old_devices; /* it can ask a Vulkan 1.0 device about its extensions' properties */
    VkDebugUtilsMessengerEXT messenger;
    VkPhysicalDeviceProperties properties;
    VkPhysicalDeviceMemoryProperties memory;
    capabilities caps;
    VkDevice device;
    VkQueue queue;
    uint32_t queue_family;
    VkDescriptorSetLayout set_layouts[2]; /* by whether the inputs are texel buffers */
    VkPipelineLayout pipeline_layouts[2];
    VkPipelineCache cache;
    _Atomic uint64_t cache_checksum; /* of what the file holds */

    pthread_mutex_t queue_lock;
    atomic_bool lost;
    /* Some work never finished. Objects in use must not be destroyed, so none is until the process ends. */
    atomic_bool abandoned;

    pthread_mutex_t validation_lock;
    char validation_message[1024]; /* the first since the last check */
} gpu;

#define DESTROY(g, kind, handle)                                                                             \
    do {                                                                                                     \
        if ((handle) && !(g)->abandoned)                                                                     \
            (g)->vk.Destroy##kind((g)->device, handle, NULL);                                                \
        (handle) = VK_NULL_HANDLE;                                                                           \
    } while (0)

/* Calls a Vulkan function, and yields a status with the cause recorded. */
#define VULKAN(g, call, name, ...) check_result(g, call, "vk" #name, (g)->vk.name(__VA_ARGS__))
/* Makes one object of the device or returns the failure. A failed call may write anything, so `handle` is set
 * only after a successful one. */
#define CREATE(g, call, kind, info, handle)                                                                  \
    do {                                                                                                     \
        Vk##kind created;                                                                                    \
        TENON_TRY(VULKAN(g, call, Create##kind, (g)->device, info, NULL, &created));                         \
        (handle) = created;                                                                                  \
    } while (0)

/* Puts a structure at the front of a chain. */
#define CHAIN(head, item) ((item).pNext = (void *)(head), (head) = &(item))

static inline bool is_vulkan_1_0(const gpu *g)
{
    return g->properties.apiVersion < VK_API_VERSION_1_1;
}

#define BUFFER_USAGE                                                                                         \
    (VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_UNIFORM_TEXEL_BUFFER_BIT |                         \
     VK_BUFFER_USAGE_STORAGE_TEXEL_BUFFER_BIT | VK_BUFFER_USAGE_TRANSFER_SRC_BIT |                           \
     VK_BUFFER_USAGE_TRANSFER_DST_BIT)

static inline VkDescriptorType descriptor_type(bool texel, uint32_t slot)
{
    if (slot == RECEIPTS_BINDING)
        return VK_DESCRIPTOR_TYPE_STORAGE_TEXEL_BUFFER;
    return texel && slot != SLOT_Y ? VK_DESCRIPTOR_TYPE_UNIFORM_TEXEL_BUFFER
                                   : VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
}

/* loader.c */

typedef struct extensions {
    uint32_t count;
    VkExtensionProperties *items;
} extensions;

bool has_extension(const extensions *all, const char *name);
tenon_status check_result(gpu *g, tenon_call *call, const char *function, VkResult result);
/* Fails if the validation layer has said anything since the last check. */
tenon_status check_validation(gpu *g, tenon_call *call);
/* With open_lock held. Does nothing if it is open, and leaves nothing if it fails. */
tenon_status open_instance(gpu *g, tenon_call *call);
void close_instance(gpu *g);

/* choose.c */

typedef struct candidate {
    VkPhysicalDevice handle;
    VkPhysicalDeviceProperties properties;
    uint32_t queue_family;
    uint32_t timestamp_bits;
    const char *unusable; /* why it cannot be used, or NULL */
} candidate;

/* With the instance open. */
tenon_status choose_device(gpu *g, tenon_call *call, candidate *chosen);
tenon_status list_devices(void *self, tenon_call *call);

/* capabilities.c */

/* Sets `properties`, `memory` and `caps`. */
tenon_status find_capabilities(gpu *g, tenon_call *call, const candidate *chosen);

/* device.c */

/* Fails if the device was lost or abandoned. */
tenon_status check_device(const gpu *g, tenon_call *call);
/* The same, and opens the device unless it is open. */
tenon_status need_device(gpu *g, tenon_call *call);
void close_device(gpu *g);

/* cache.c */

tenon_status open_cache(gpu *g, tenon_call *call);
/* A file that cannot be written is only a warning. */
void save_cache(gpu *g, tenon_call *call);

/* memory.c */

tenon_status register_heaps(gpu *g, tenon_call *call);
/* Whether the block is device memory from one of the plugin's allocators. */
bool is_own_block(const gpu *g, const tenon_block *block);
/* Finds where kernels can reach a span in place, importing it if it is not the plugin's own, and only for
 * reading if `is_input`. Returns NULL, or why they cannot. The caller frees `import`, which stays empty
 * unless it is needed. */
const char *locate_span(gpu *g, const tenon_span *span, bool is_input, region *where, allocation *import);
/* The same for a whole block, failing if the device cannot use it in place. */
tenon_status locate_block(gpu *g, tenon_call *call, const tenon_block *block, region *where,
                          allocation *import);
/* Allocates *block from `vulkan.host` unless it is large enough already, and finds its region. */
tenon_status allocate_visible(gpu *g, tenon_call *call, size_t bytes, const tenon_block **block,
                              region *where);
void free_allocation(gpu *g, allocation *a);
/* Before and after the device uses memory that the host does too. They do nothing unless it is the plugin's
 * own and not coherent. Both act on whole atoms, so whatever is invalidated must have been flushed. */
tenon_status flush_span(gpu *g, tenon_call *call, tenon_span span);
tenon_status invalidate_span(gpu *g, tenon_call *call, tenon_span span);

static inline tenon_span whole_block(const tenon_block *block)
{
    return (tenon_span){block, 0, block ? block->bytes : 0};
}

#define HOST_CACHED (VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_CACHED_BIT)
#define HOST_COHERENT (VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT)

static inline VkBufferCreateInfo buffer_info(size_t bytes, const void *next)
{
    return (VkBufferCreateInfo){
        .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .pNext = next, .size = bytes, .usage = BUFFER_USAGE};
}

/* Gives -1 if no type has the flags that are needed. */
int find_memory_type(const gpu *g, uint32_t allowed, VkMemoryPropertyFlags needed,
                     VkMemoryPropertyFlags preferred);

/* import.c */

extern const char misaligned[];

/* As locate_span(), for memory that is not the plugin's own. */
const char *import_span(gpu *g, const tenon_span *span, bool is_input, region *where, allocation *a);
bool is_dma_buf(const tenon_block *block);
/* Starts or ends the host's access. */
tenon_status bracket_dma_buf(tenon_call *call, int fd, bool is_start, bool is_written);
/* Tells `tenon inspect` which of the partition's inputs and outputs this device has to copy, and why. */
void note_copies(gpu *g, tenon_call *call, const tenon_partition *part);

/* queue.c */

/* A pool of command buffers, and the fence that tells when some have run. Starts zeroed. */
typedef struct batch {
    VkCommandPool command_pool;
    VkCommandBuffer commands; /* the one that is being recorded */
    VkFence fence;
} batch;

/* Starts to record *commands afresh, taking it from the pool unless it is set. */
tenon_status begin_commands(gpu *g, tenon_call *call, batch *b, VkCommandBuffer *commands);
/* Whatever was written before is visible to whatever follows, on the device or, with `for_host`, the host. */
void record_barrier(gpu *g, const batch *b, bool for_host);
void record_copy(gpu *g, const batch *b, region from, region to, size_t bytes);
/* Takes a dma-buf over from whatever else uses it, or gives it back. */
void record_handover(gpu *g, const batch *b, VkBuffer buffer, bool inward);
tenon_status end_commands(gpu *g, tenon_call *call, const batch *b);
/* Submits and waits. Vulkan cannot stop a submission, so even after a failure this returns only when the work
 * has ended, or the device has been abandoned. */
tenon_status run_commands(gpu *g, tenon_call *call, const batch *b, const VkCommandBuffer *commands,
                          uint32_t count);
void destroy_batch(gpu *g, batch *b);

/* Data that is produced in rows, so that it need never be whole on the host. */
typedef struct rows {
    size_t count;
    size_t bytes; /* of one row; at most the smallest staging buffer */
    void (*fill)(const void *source, size_t first, size_t count, void *destination);
    const void *source;
} rows;

/* Starts zeroed. */
typedef struct uploader {
    batch batch;
    const tenon_block *staging;
    region region;
    size_t used; /* nonzero while copies are being recorded */
} uploader;

tenon_status upload(gpu *g, tenon_call *call, uploader *u, const rows *data, region to);
tenon_status flush_uploads(gpu *g, tenon_call *call, uploader *u);
void close_uploader(gpu *g, tenon_call *call, uploader *u);

#endif
