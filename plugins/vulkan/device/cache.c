/* The pipeline cache on disk. Drivers do not validate a cache, so it reaches the driver only if the checksum
 * and the driver's identity in our own header match. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "plugins/common/descriptors.h"
#include "plugins/common/table.h"
#include "plugins/vulkan/device/gpu.h"

enum { MAX_CACHE_BYTES = 256 << 20 };

typedef struct cache_file {
    char magic[12];
    uint32_t vendor, device, driver;
    uint8_t uuid[VK_UUID_SIZE];
    uint64_t bytes;
    uint64_t checksum;
    uint8_t data[];
} cache_file;

static void fill_header(const gpu *g, const uint8_t *data, size_t bytes, cache_file *header)
{
    *header = (cache_file){.magic = "TenonVkCache",
                           .vendor = g->properties.vendorID,
                           .device = g->properties.deviceID,
                           .driver = g->properties.driverVersion,
                           .bytes = bytes,
                           .checksum = hash_bytes(data, bytes, 0)};
    memcpy(header->uuid, g->properties.pipelineCacheUUID, VK_UUID_SIZE);
}

/* The key names a file, or a folder that has one for each device. A name that is too long becomes empty. */
static void find_path(const gpu *g, char path[PATH_MAX])
{
    struct stat about;
    const char *given = g->settings.cache;
    int length = stat(given, &about) == 0 && S_ISDIR(about.st_mode)
                     ? snprintf(path, PATH_MAX, "%s/vulkan-%x-%x.cache", given, g->properties.vendorID,
                                g->properties.deviceID)
                     : snprintf(path, PATH_MAX, "%s", given);
    if (length >= PATH_MAX)
        path[0] = '\0';
}

/* The result lasts for the call; NULL unless the file is whole and this driver's. */
static const cache_file *read_cache(const gpu *g, tenon_call *call, int fd)
{
    struct stat about;
    if (fstat(fd, &about) || !S_ISREG(about.st_mode) || about.st_size <= (off_t)sizeof(cache_file) ||
        about.st_size > MAX_CACHE_BYTES)
        return NULL;
    size_t bytes = (size_t)about.st_size;
    cache_file *file = call->host->alloc_temporary(call, 1, bytes);
    if (!file || read(fd, file, bytes) != (ssize_t)bytes)
        return NULL;
    cache_file expected;
    fill_header(g, file->data, bytes - sizeof *file, &expected);
    return memcmp(file, &expected, sizeof expected) ? NULL : file;
}

tenon_status open_cache(gpu *g, tenon_call *call)
{
    if (!g->settings.cache[0])
        return TENON_OK;
    char path[PATH_MAX];
    find_path(g, path);
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    const cache_file *file = fd < 0 ? NULL : read_cache(g, call, fd);
    if (fd >= 0)
        close(fd);
    VkPipelineCacheCreateInfo info = {.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                                      .initialDataSize = file ? file->bytes : 0,
                                      .pInitialData = file ? file->data : NULL};
    g->cache_checksum = file ? file->checksum : 0;
    CREATE(g, call, PipelineCache, &info, g->cache);
    return TENON_OK;
}

/* Readers see the old file or the new one. Returns an errno value. */
static int replace_file(const char *path, const void *data, size_t bytes)
{
    struct stat about;
    if (stat(path, &about) == 0 && !S_ISREG(about.st_mode))
        return EEXIST;
    /* Writing past the process's limit would end it with SIGXFSZ. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes > limit.rlim_cur)
        return EFBIG;
    char temporary[PATH_MAX + 8];
    snprintf(temporary, sizeof temporary, "%s.XXXXXX", path);
    int fd = path[0] ? OPEN_ABOVE_STDIO(mkostemp(temporary, O_CLOEXEC)) : -1;
    if (fd < 0)
        return path[0] ? errno : ENAMETOOLONG;
    errno = ENOSPC; /* a short write sets none */
    int error = write(fd, data, bytes) != (ssize_t)bytes || fsync(fd) || rename(temporary, path) ? errno : 0;
    close(fd);
    if (error)
        unlink(temporary);
    return error;
}

/* The result lasts for the call; NULL if the driver gives none. */
static cache_file *export_cache(const gpu *g, tenon_call *call)
{
    size_t bytes;
    if (g->vk.GetPipelineCacheData(g->device, g->cache, &bytes, NULL) != VK_SUCCESS ||
        bytes > MAX_CACHE_BYTES - sizeof(cache_file))
        return NULL;
    cache_file *file = call->host->alloc_temporary(call, 1, sizeof *file + bytes);
    /* If another thread has added to it, the part that fits is still a valid cache. */
    if (!file || g->vk.GetPipelineCacheData(g->device, g->cache, &bytes, file->data) < 0)
        return NULL;
    fill_header(g, file->data, bytes, file);
    return file;
}

void save_cache(gpu *g, tenon_call *call)
{
    if (!g->cache)
        return;
    cache_file *file = export_cache(g, call);
    int error = file ? 0 : ENOMEM;
    if (file && atomic_exchange(&g->cache_checksum, file->checksum) != file->checksum) {
        char path[PATH_MAX];
        find_path(g, path);
        error = replace_file(path, file, sizeof *file + file->bytes);
    }
    call->host->free(call, file);
    if (error)
        tenon_report(call, TENON_SEVERITY_WARNING, TENON_ERROR_IO, NULL,
                     "the pipeline cache '%s' was not written: %s", g->settings.cache,
                     error == EEXIST ? "it is not a regular file" : strerror(error));
}
