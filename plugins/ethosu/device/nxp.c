/*
 * NXP's i.MX 93 driver, which relays jobs to Cortex-M firmware, in its operator mode.
 *
 * It has no version to ask for, shares its node and call numbers with Arm's driver, and answers 0
 * to any call that it does not know. So it is recognised only by what it is seen to do.
 *
 * Its call to cancel a job is of no use: the firmware reads the request only once that job has finished.
 */
#include "device.h"
#include "plugins/common/descriptors.h"
#include "system.h"

#include <errno.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

enum { MAX_FDS = 16, NETWORK_IN_BUFFER = 1, OPERATOR_MODE = 1 };
enum { STATUS_OK, STATUS_ERROR, STATUS_RUNNING, STATUS_REJECTED, STATUS_ABORTED, STATUS_ABORTING };
enum { PRODUCT_U65 = 6, FIRMWARE_FAST_SCRATCH = 384 * 1024, TRIAL_TIMEOUT_MS = 2000 };

enum variant {
    SIZES_IN_BUFFER, /* to lf-6.6.3: creating an inference starts it, and a buffer lists the operands */
    NO_SIZES,        /* the same call, to firmware that no longer takes that buffer */
    PREPARED,        /* an inference is created once, with the ranges to keep coherent, then invoked */
};

struct capabilities {
    uint32_t version_status, version_minor, version_major, product;
    uint32_t architecture_patch, architecture_minor, architecture_major;
    uint32_t log2_macs, stream_version, custom_dma;
    uint32_t driver_version[3];
};

struct window {
    uint32_t offset, size;
};

struct network_request {
    uint32_t type, fd;
};

struct fd_list {
    uint32_t count, fds[MAX_FDS];
};

struct range_list {
    uint32_t count, offsets[MAX_FDS], sizes[MAX_FDS];
};

struct counter_settings {
    uint32_t events[4], cycles;
};

struct run_request {
    struct fd_list inputs, outputs;
    uint32_t mode;
    struct counter_settings counters;
};

struct prepare_request {
    struct fd_list inputs, outputs;
    uint32_t constants_offset, scratch_offset;
    struct range_list flushed, invalidated;
    uint32_t mode;
    struct counter_settings counters;
};

struct result {
    uint32_t status;
    struct counter_settings counters;
    uint32_t events[4];
    uint64_t cycles;
};

#define REQUEST_VERSION _IO(1, 0x01)
#define GET_CAPABILITIES _IOR(1, 0x02, struct capabilities)
#define CREATE_BUFFER _IOR(1, 0x10, uint32_t)
#define SET_WINDOW _IOR(1, 0x11, struct window)
#define CREATE_NETWORK _IOR(1, 0x20, struct network_request)
#define RUN_INFERENCE _IOR(1, 0x30, struct run_request)
#define PREPARE_INFERENCE _IOR(1, 0x30, struct prepare_request)
#define GET_STATUS _IOR(1, 0x31, struct result)
#define INVOKE _IOR(1, 0x33, struct result)

/* Arm's driver, whose later versions have one more field among the capabilities. */
#define GET_ARM_CAPABILITIES _IOR(1, 0x02, uint32_t[14])

/* Returns a descriptor, which the driver makes close-on-exec, or -1. It is never 0, which the driver answers
 * to a call that it does not know. */
static int create(int parent, unsigned long request, void *argument)
{
    unsigned plugged = stdio_plug();
    int fd = ethosu_ioctl(parent, request, argument);
    stdio_unplug(plugged);
    if (fd == 0)
        errno = ENOTTY;
    return fd > 0 ? above_stdio(fd) : -1;
}

static bool create_buffer(const struct ethosu_device *device, size_t size, struct ethosu_buffer *buffer,
                          struct ethosu_error *error)
{
    uint32_t capacity = size;
    if (capacity != size)
        return ETHOSU_FAIL(error, ETHOSU_NO_MEMORY, "the driver's buffers hold less than 4 GiB");
    int fd = create(device->fd, CREATE_BUFFER, &capacity);
    if (fd < 0)
        return ETHOSU_FAIL_ERRNO(error, "cannot create a device buffer");

    void *data = MAP_FAILED;
    if (ethosu_ioctl(fd, SET_WINDOW, &(struct window){.size = capacity}) == 0)
        data = ethosu_system_mmap(fd, size, 0);
    if (data == MAP_FAILED) {
        ethosu_error_from_errno(error, "cannot map a device buffer");
        ethosu_system_close(fd);
        return false;
    }
    *buffer = (struct ethosu_buffer){.data = data, .size = size, .handle = fd};
    return true;
}

static void destroy_buffer(const struct ethosu_device *device, struct ethosu_buffer *buffer)
{
    (void)device;
    if (!buffer->data)
        return;
    ethosu_system_munmap(buffer->data, buffer->size);
    ethosu_system_close(buffer->handle);
    buffer->data = NULL;
}

/* The firmware knows only COP1 and the first three regions. */
static bool write_payload(struct ethosu_upload *upload, const struct ethosu_stream *stream,
                          struct ethosu_error *error)
{
    struct ethosu_snippet header;
    size_t body = ethosu_relocate(stream, upload->places, NULL), size = body + sizeof(uint32_t);

    if (size > ETHOSU_MAX_COMMAND_BYTES)
        return ETHOSU_FAIL(error, ETHOSU_UNSUPPORTED, "the commands exceed the NPU's limit of 16 MiB");
    ethosu_snippet_header(&header, stream->config, stream->id, size);
    if (!create_buffer(upload->device, header.size + size, &upload->payload, error))
        return false;
    uint8_t *commands = mempcpy(upload->payload.data, header.bytes, header.size);
    ethosu_relocate(stream, upload->places, commands);
    memcpy(commands + body, stream->commands + stream->stop, size - body);
    return true;
}

static bool load(struct ethosu_upload *upload, const struct ethosu_stream *stream, struct ethosu_error *error)
{
    const struct ethosu_device *device = upload->device;

    if (upload->sizes[ETHOSU_FAST_SCRATCH] > device->sram_size)
        return ETHOSU_FAIL(error, ETHOSU_UNSUPPORTED,
                           "the model needs %zu bytes of fast scratch but the firmware has %zu; "
                           "compile it with vela --arena-cache-size %zu",
                           upload->sizes[ETHOSU_FAST_SCRATCH], device->sram_size, device->sram_size);
    if (!write_payload(upload, stream, error))
        return false;

    int fd = create(device->fd, CREATE_NETWORK,
                    &(struct network_request){NETWORK_IN_BUFFER, upload->payload.handle});
    upload->is_loaded = fd >= 0;
    upload->handle = fd;
    return upload->is_loaded || ETHOSU_FAIL_ERRNO(error, "cannot upload the commands");
}

static void unload(struct ethosu_upload *upload)
{
    if (upload->is_loaded)
        ethosu_system_close(upload->handle);
    destroy_buffer(upload->device, &upload->payload);
}

static struct fd_list input_buffers(const struct ethosu_job *job)
{
    struct fd_list list = {.count = 1, .fds = {job->scratch.handle}};
    if (job->aux.data)
        list.fds[list.count++] = job->aux.handle;
    if (job->upload->constants.data)
        list.fds[list.count++] = job->upload->constants.handle;
    return list;
}

/* Two counts, each region's and operand's size, and room for the firmware to put as many addresses. */
static bool list_sizes(struct ethosu_job *job, struct ethosu_error *error)
{
    const struct ethosu_upload *upload = job->upload;
    size_t operands = upload->input_count + upload->output_count, count = ETHOSU_VELA_REGIONS + operands;

    if (!create_buffer(upload->device, 2 * sizeof(uint32_t) + count * (sizeof(uint32_t) + sizeof(uint64_t)),
                       &job->aux, error))
        return false;
    uint32_t *word = job->aux.data;
    *word++ = upload->input_count;
    *word++ = upload->output_count;
    for (size_t region = 0; region < ETHOSU_VELA_REGIONS; region++)
        *word++ = upload->sizes[region];
    for (size_t i = 0; i < operands; i++)
        *word++ = upload->ranges[i].size;
    return true;
}

/*
 * The kernel maintains the CPU's cache only for the ranges named here. They cover the whole scratch:
 * operands are not aligned to cache lines, so a stale line beside an input could otherwise be
 * written over a tensor that an earlier operator left there.
 */
static int prepare_inference(const struct ethosu_job *job)
{
    struct range_list everything = {.count = 1, .sizes = {job->scratch.size}};
    struct prepare_request request = {.inputs = input_buffers(job),
                                      .flushed = everything,
                                      .invalidated = everything,
                                      .mode = OPERATOR_MODE};
    return create(job->upload->handle, PREPARE_INFERENCE, &request);
}

static bool attach(struct ethosu_job *job, struct ethosu_error *error)
{
    job->fd = -1;
    if (job->upload->device->variant == SIZES_IN_BUFFER)
        return list_sizes(job, error);
    if (job->upload->device->variant == PREPARED && (job->fd = prepare_inference(job)) < 0)
        return ETHOSU_FAIL_ERRNO(error, "cannot create the inference");
    return true;
}

static void close_inference(struct ethosu_job *job)
{
    if (job->fd >= 0)
        ethosu_system_close(job->fd);
    job->fd = -1;
}

static void detach(struct ethosu_job *job)
{
    close_inference(job);
    destroy_buffer(job->upload->device, &job->aux);
}

static bool start(struct ethosu_job *job, const struct ethosu_buffer *fast, struct ethosu_error *error)
{
    bool started;

    (void)fast; /* the firmware supplies it */
    if (job->upload->device->variant == PREPARED) {
        started = ethosu_ioctl(job->fd, INVOKE, &(struct result){0}) == 0;
    } else {
        struct run_request request = {.inputs = input_buffers(job), .mode = OPERATOR_MODE};
        close_inference(job);
        job->fd = create(job->upload->handle, RUN_INFERENCE, &request);
        started = job->fd >= 0;
    }
    return started || ETHOSU_FAIL_ERRNO(error, "the driver rejected the job");
}

/* Waits with poll(), not by asking for the status: only poll() makes the outputs visible to the CPU. */
static enum ethosu_progress wait_for(struct ethosu_job *job, int milliseconds, struct ethosu_error *error)
{
    int ready = ethosu_system_poll(job->fd, milliseconds);
    if (ready > 0)
        return ETHOSU_FINISHED;
    if (ready == 0 || errno == EINTR)
        return ETHOSU_RUNNING;
    ethosu_error_from_errno(error, "cannot wait for the job");
    return ETHOSU_WAIT_FAILED;
}

static bool outcome(struct ethosu_job *job, struct ethosu_error *error)
{
    struct result result = {.status = STATUS_ERROR};

    if (ethosu_ioctl(job->fd, GET_STATUS, &result) < 0)
        return ETHOSU_FAIL_ERRNO(error, "cannot read the job's status");
    switch (result.status) {
    case STATUS_OK: return true;
    case STATUS_REJECTED: return ETHOSU_FAIL(error, ETHOSU_DEVICE, "the firmware rejected the job");
    case STATUS_ABORTED: return ETHOSU_FAIL(error, ETHOSU_DEVICE, "the firmware aborted the job");
    default:
        return ETHOSU_FAIL(error, ETHOSU_DEVICE, "the job failed in the firmware (status %u)", result.status);
    }
}

static const struct ethosu_driver nxp_driver = {
    .name = "NXP driver",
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

static bool refuse_arm(struct ethosu_error *error)
{
    return ETHOSU_FAIL(error, ETHOSU_DEVICE,
                       "its driver is Arm's ethos-u-linux-driver-stack, which has no operator mode; "
                       "only the mainline driver and NXP's i.MX driver are supported");
}

static bool finishes_in_time(struct ethosu_job *job, struct ethosu_error *error)
{
    enum ethosu_progress progress = ETHOSU_RUNNING;
    for (int waited = 0; progress == ETHOSU_RUNNING && waited < TRIAL_TIMEOUT_MS; waited += 100)
        progress = wait_for(job, 100, error);
    if (progress == ETHOSU_RUNNING)
        return ETHOSU_FAIL(error, ETHOSU_DEVICE, "the firmware did not answer a trial job");
    return progress == ETHOSU_FINISHED && outcome(job, error);
}

/* Finds the driver's variant. If it cannot prepare an inference, a trial job copies the start of the
 * constants to the scratch, which shows which buffer the firmware took for the constants. */
static bool choose_variant(struct ethosu_device *device, struct ethosu_job *trial, struct ethosu_error *error)
{
    trial->fd = prepare_inference(trial);
    if (trial->fd >= 0) {
        device->variant = PREPARED;
        return true;
    }
    if (errno != ENOTTY)
        return ETHOSU_FAIL_ERRNO(error, "cannot create an inference");

    device->variant = SIZES_IN_BUFFER;
    memset(trial->upload->constants.data, 0x5A, ETHOSU_ALIGNMENT);
    if (!list_sizes(trial, error))
        return false;
    if (!start(trial, NULL, error))
        return errno == ENOTTY ? refuse_arm(error) : false;
    if (!finishes_in_time(trial, error))
        return false;
    if (memcmp(trial->scratch.data, trial->aux.data, ETHOSU_ALIGNMENT) == 0)
        device->variant = NO_SIZES;
    else if (memcmp(trial->scratch.data, trial->upload->constants.data, ETHOSU_ALIGNMENT) != 0)
        return ETHOSU_FAIL(error, ETHOSU_DEVICE,
                           "NXP's driver has firmware of an unknown kind: a trial job gave a wrong result");
    return true;
}

static bool run_trial(struct ethosu_device *device, uint32_t config, uint32_t id, struct ethosu_error *error)
{
    static const struct ethosu_range ranges[] = {{0, ETHOSU_ALIGNMENT}, {0, ETHOSU_ALIGNMENT}};
    struct ethosu_upload upload = {.device = device,
                                   .sizes = {ETHOSU_ALIGNMENT, ETHOSU_ALIGNMENT},
                                   .places = {[ETHOSU_SCRATCH].region = ETHOSU_SCRATCH},
                                   .ranges = ranges,
                                   .input_count = 1,
                                   .output_count = 1};
    struct ethosu_job trial = {.upload = &upload, .fd = -1};
    struct ethosu_snippet commands = {0};

    ethosu_snippet_copy(&commands, ETHOSU_CONSTANTS, 0, ETHOSU_SCRATCH, 0);
    struct ethosu_stream stream = {.commands = commands.bytes,
                                   .stop = commands.size,
                                   .config = config,
                                   .id = id,
                                   .target = device->target};
    ethosu_snippet_command(&commands, ETHOSU_OP_STOP, 0xFFFF);
    bool known = create_buffer(device, ETHOSU_ALIGNMENT, &upload.constants, error) &&
                 create_buffer(device, ETHOSU_ALIGNMENT, &trial.scratch, error) &&
                 load(&upload, &stream, error) && choose_variant(device, &trial, error);
    detach(&trial);
    unload(&upload);
    destroy_buffer(device, &trial.scratch);
    destroy_buffer(device, &upload.constants);
    return known;
}

bool ethosu_nxp_probe(struct ethosu_device *device, struct ethosu_error *error)
{
    struct capabilities npu = {0};
    uint32_t arm_capabilities[14] = {0};

    /* Arm's driver has dropped this call, while NXP's own library always begins with it. */
    bool has_version_request = ethosu_ioctl(device->fd, REQUEST_VERSION, NULL) == 0;
    if (!has_version_request && !ethosu_call_was_unknown())
        return ETHOSU_FAIL_ERRNO(error, "the NPU's firmware does not answer");
    if (ethosu_ioctl(device->fd, GET_CAPABILITIES, &npu) < 0) {
        if (!ethosu_call_was_unknown())
            return ETHOSU_FAIL_ERRNO(error, "the NPU's firmware does not answer");
        return ethosu_ioctl(device->fd, GET_ARM_CAPABILITIES, arm_capabilities) < 0 || refuse_arm(error);
    }
    if (!npu.log2_macs)
        return true;
    if (!has_version_request || npu.product != PRODUCT_U65)
        return refuse_arm(error);

    uint32_t config = (uint32_t)ETHOSU_U65 << 28 | (npu.stream_version & 15) << 4 | (npu.log2_macs & 15);
    uint32_t id = npu.architecture_major << 28 | (npu.architecture_minor & 0xFF) << 20 |
                  (npu.architecture_patch & 15) << 16;
    device->target = ethosu_target_from_words(config, id);
    device->sram_size = FIRMWARE_FAST_SCRATCH;
    config |= ethosu_target_shram(&device->target) / 1024 * (device->target.macs / 256) << 8;
    if (!run_trial(device, config, id, error))
        return false;
    device->driver = &nxp_driver;
    return true;
}
