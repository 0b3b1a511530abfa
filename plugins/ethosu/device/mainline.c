/*
 * The kernel's own driver, drivers/accel/ethosu.
 *
 * It gives no job status: after a fault or a hang it resets the NPU and signals the job as if it
 * had finished. So each stream gets an epilogue that copies a serial number into a receipt, and a
 * job without its receipt has failed.
 */
#include "device.h"
#include "objections.h"
#include "plugins/common/clock.h"
#include "system.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>

struct version_request {
    int major, minor, patch;
    size_t name_length;
    char *name;
    size_t date_length;
    char *date;
    size_t description_length;
    char *description;
};

struct close_request {
    uint32_t handle, zero;
};

struct npu_info {
    uint32_t id, config, sram_size;
};

struct query_request {
    uint32_t type, size;
    uint64_t pointer;
};

struct create_request {
    uint64_t size;
    uint32_t flags, handle;
};

struct wait_request {
    uint32_t handle, zero;
    int64_t deadline; /* on the monotonic clock */
};

struct map_request {
    uint32_t handle, zero;
    uint64_t offset;
};

struct commands_request {
    uint32_t size, flags;
    uint64_t pointer;
    uint32_t handle, zero;
};

struct job_request {
    uint32_t commands, sram_size, regions[8];
};

struct submit_request {
    uint64_t jobs;
    uint32_t count, monitor;
};

#define GET_VERSION _IOWR('d', 0x00, struct version_request)
#define CLOSE_HANDLE _IOW('d', 0x09, struct close_request)
#define QUERY_DEVICE _IOWR('d', 0x40, struct query_request)
#define CREATE_BUFFER _IOWR('d', 0x41, struct create_request)
#define WAIT_FOR_BUFFER _IOWR('d', 0x42, struct wait_request)
#define GET_MAP_OFFSET _IOWR('d', 0x43, struct map_request)
#define CREATE_COMMANDS _IOWR('d', 0x44, struct commands_request)
#define SUBMIT _IOWR('d', 0x45, struct submit_request)

/* Each job has a small auxiliary buffer for its receipt, in a region that Vela does not use. */
enum { AUX_REGION = 7 };
/* The kernel ties region 2 to the NPU's SRAM port, which need not reach DRAM, and all others to its DRAM
 * port. So a fast scratch that the SRAM cannot hold becomes another region. */
enum { SPILL_REGION = 6 };
enum { SERIAL_AT = 0, RECEIPT_AT = 64, DISCARD_AT = 128, AUX_SIZE = 192 };

static void close_handle(const struct ethosu_device *device, uint32_t handle)
{
    ethosu_ioctl(device->fd, CLOSE_HANDLE, &(struct close_request){.handle = handle});
}

static bool create_buffer(const struct ethosu_device *device, size_t size, struct ethosu_buffer *buffer,
                          struct ethosu_error *error)
{
    struct create_request create = {.size = size};
    if (ethosu_ioctl(device->fd, CREATE_BUFFER, &create) < 0)
        return ETHOSU_FAIL_ERRNO(error, "cannot create a device buffer");

    struct map_request map = {.handle = create.handle};
    void *data = MAP_FAILED;
    if (ethosu_ioctl(device->fd, GET_MAP_OFFSET, &map) == 0)
        data = ethosu_system_mmap(device->fd, size, map.offset);
    if (data == MAP_FAILED) {
        ethosu_error_from_errno(error, "cannot map a device buffer");
        close_handle(device, create.handle);
        return false;
    }
    *buffer = (struct ethosu_buffer){.data = data, .size = size, .handle = create.handle};
    return true;
}

static void destroy_buffer(const struct ethosu_device *device, struct ethosu_buffer *buffer)
{
    if (!buffer->data)
        return;
    ethosu_system_munmap(buffer->data, buffer->size);
    close_handle(device, buffer->handle);
    buffer->data = NULL;
}

/* The kernel wants scale registers even for pooling that reads none; Vela's legacy core omits them. */
static void write_prologue(struct ethosu_snippet *code)
{
    ethosu_snippet_command(code, ETHOSU_SCALE_REGION, AUX_REGION);
    ethosu_snippet_wide(code, ETHOSU_SCALE_BASE, 0);
    ethosu_snippet_wide(code, ETHOSU_SCALE_BASE + 1, 0);
}

static void write_epilogue(const struct ethosu_upload *upload, struct ethosu_snippet *code)
{
    ethosu_snippet_command(code, ETHOSU_OP_KERNEL_WAIT, 0);
    ethosu_snippet_command(code, ETHOSU_OP_DMA_WAIT, 0);
    /* The kernel refuses a buffer for a region that it thinks unused, and its versions disagree on which
     * those are. A dummy read from each region makes all of them used. */
    for (unsigned region = 0; region < ETHOSU_VELA_REGIONS; region++)
        if (upload->sizes[region])
            ethosu_snippet_copy(code, upload->places[region].region, 0, AUX_REGION, DISCARD_AT);
    ethosu_snippet_copy(code, AUX_REGION, SERIAL_AT, AUX_REGION, RECEIPT_AT);
    ethosu_snippet_command(code, ETHOSU_OP_STOP, 0xFFFF);
}

/* Buffers must be as large as the kernel takes them to be. */
static void allow_for_assumptions(struct ethosu_upload *upload, const struct ethosu_stream *stream)
{
    uint64_t assumed[ETHOSU_REGIONS];

    ethosu_assumed_sizes(stream, assumed);
    for (unsigned region = ETHOSU_SCRATCH; region < ETHOSU_REGIONS; region++) {
        const struct ethosu_place *place = &upload->places[region];
        size_t *size = &upload->sizes[place->region];
        if (*size && assumed[region])
            *size = MAX(*size, MIN(place->offset + assumed[region], INT32_MAX));
    }
}

static bool load(struct ethosu_upload *upload, const struct ethosu_stream *stream, struct ethosu_error *error)
{
    struct ethosu_snippet prologue = {0}, epilogue = {0};

    if (ethosu_writes_backwards(stream))
        return ETHOSU_FAIL(error, ETHOSU_UNSUPPORTED,
                           "the mainline driver rejects streams that write backwards, as MIRROR_PAD does; "
                           "leave that operator to the CPU with vela --ignore-ops MIRROR_PAD");
    allow_for_assumptions(upload, stream);
    if (upload->sizes[ETHOSU_FAST_SCRATCH] > upload->device->sram_size)
        upload->places[ETHOSU_FAST_SCRATCH].region = SPILL_REGION;
    write_prologue(&prologue);
    write_epilogue(upload, &epilogue);

    size_t body = ethosu_relocate(stream, upload->places, NULL), size = prologue.size + body + epilogue.size;
    if (size > ETHOSU_MAX_COMMAND_BYTES)
        return ETHOSU_FAIL(error, ETHOSU_UNSUPPORTED, "the commands exceed the NPU's limit of 16 MiB");
    uint8_t *commands = malloc(size);
    if (!commands)
        return ETHOSU_FAIL_ERRNO(error, "cannot copy the commands");
    memcpy(commands, prologue.bytes, prologue.size);
    ethosu_relocate(stream, upload->places, commands + prologue.size);
    memcpy(commands + prologue.size + body, epilogue.bytes, epilogue.size);

    struct commands_request request = {.size = size, .pointer = (uintptr_t)commands};
    upload->is_loaded = ethosu_ioctl(upload->device->fd, CREATE_COMMANDS, &request) == 0;
    upload->handle = request.handle;
    if (!upload->is_loaded && errno == EINVAL)
        ethosu_error_set(error, ETHOSU_DEVICE, "the kernel's validator refused the commands: %s",
                         ethosu_likely_objection(stream));
    else if (!upload->is_loaded)
        ethosu_error_from_errno(error, "cannot upload the commands");
    free(commands);
    return upload->is_loaded;
}

static void unload(struct ethosu_upload *upload)
{
    if (upload->is_loaded)
        close_handle(upload->device, upload->handle);
}

static bool attach(struct ethosu_job *job, struct ethosu_error *error)
{
    if (!create_buffer(job->upload->device, AUX_SIZE, &job->aux, error))
        return false;
    memset(job->aux.data, 0, AUX_SIZE);
    return true;
}

static void detach(struct ethosu_job *job)
{
    destroy_buffer(job->upload->device, &job->aux);
}

static bool start(struct ethosu_job *job, const struct ethosu_buffer *fast, struct ethosu_error *error)
{
    const struct ethosu_upload *upload = job->upload;
    struct job_request request = {.commands = upload->handle, .regions[AUX_REGION] = job->aux.handle};
    struct submit_request submit = {.jobs = (uintptr_t)&request, .count = 1};

    if (upload->sizes[ETHOSU_CONSTANTS])
        request.regions[ETHOSU_CONSTANTS] = upload->constants.handle;
    if (upload->sizes[ETHOSU_SCRATCH])
        request.regions[ETHOSU_SCRATCH] = job->scratch.handle;
    if (fast->data)
        request.regions[SPILL_REGION] = fast->handle;
    else if (upload->sizes[ETHOSU_FAST_SCRATCH]) /* the kernel may reckon with more than the stream needs */
        request.sram_size = upload->device->sram_size;

    job->serial++;
    memcpy((uint8_t *)job->aux.data + SERIAL_AT, &job->serial, sizeof job->serial);
    if (ethosu_ioctl(upload->device->fd, SUBMIT, &submit) == 0)
        return true;
    /* We have checked the stream against these buffers, so the kernel's sums differ from the NPU's. */
    bool is_misjudged = errno == EOVERFLOW || errno == EINVAL || errno == ENOENT;
    return ETHOSU_FAIL_ERRNO(
        error, is_misjudged ? "the driver rejected the job, since it overestimates the buffers that it needs"
                            : "the driver rejected the job");
}

/* The driver waits on buffers, not on jobs, and only on those that the job writes. Every job writes the
 * auxiliary buffer. */
static enum ethosu_progress wait_for(struct ethosu_job *job, int milliseconds, struct ethosu_error *error)
{
    struct wait_request request = {.handle = job->aux.handle,
                                   .deadline = (int64_t)monotonic_ns() + milliseconds * INT64_C(1000000)};
    if (ethosu_ioctl(job->upload->device->fd, WAIT_FOR_BUFFER, &request) == 0)
        return ETHOSU_FINISHED;
    if (errno == ETIME)
        return ETHOSU_RUNNING;
    ethosu_error_from_errno(error, "cannot wait for the job");
    return ETHOSU_WAIT_FAILED;
}

static bool outcome(struct ethosu_job *job, struct ethosu_error *error)
{
    return memcmp((uint8_t *)job->aux.data + RECEIPT_AT, &job->serial, sizeof job->serial) == 0 ||
           ETHOSU_FAIL(error, ETHOSU_DEVICE,
                       "the job did not reach its end: the driver reset the NPU after a fault or a hang "
                       "(see the kernel log)");
}

static const struct ethosu_driver mainline_driver = {
    .name = "mainline driver",
    .create_buffer = create_buffer,
    .destroy_buffer = destroy_buffer,
    .load = load,
    .unload = unload,
    .attach = attach,
    .detach = detach,
    .start = start,
    .wait = wait_for,
    .outcome = outcome,
};

bool ethosu_mainline_probe(struct ethosu_device *device, struct ethosu_error *error)
{
    char name[32] = "";
    struct version_request version = {.name = name, .name_length = sizeof name - 1};
    struct npu_info info = {0};
    struct query_request query = {.size = sizeof info, .pointer = (uintptr_t)&info};

    if (ethosu_ioctl(device->fd, GET_VERSION, &version) < 0 && !ethosu_call_was_unknown())
        return ETHOSU_FAIL_ERRNO(error, "cannot ask for its driver's name");
    /* NXP's driver answers 0 to whatever it does not know, so only a name counts. */
    if (!name[0])
        return true;
    if (strcmp(name, "ethosu") != 0)
        return ETHOSU_FAIL(error, ETHOSU_NO_DEVICE, "its driver is \"%s\", not \"ethosu\"", name);
    if (version.major != 1)
        return ETHOSU_FAIL(error, ETHOSU_DEVICE, "version %d of the mainline ethosu driver is not supported",
                           version.major);
    if (ethosu_ioctl(device->fd, QUERY_DEVICE, &query) < 0)
        return ETHOSU_FAIL_ERRNO(error, "cannot query the NPU");
    device->driver = &mainline_driver;
    device->target = ethosu_target_from_words(info.config, info.id);
    device->sram_size = info.sram_size;
    return true;
}
