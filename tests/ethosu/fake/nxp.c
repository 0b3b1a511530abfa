/*
 * The rules of NXP's drivers/staging/ethosu, and as much of Arm's driver as tells the two apart.
 * NXP's firmware is closed: its side follows what NXP's TensorFlow Lite delegate sends it.
 */
#include "kernel.h"

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

enum { OK, ERROR, RUNNING, REJECTED, ABORTED, ABORTING };
enum { SCRATCH, SIZES, CONSTANTS, NETWORK };                /* what a job holds */
enum { OUTPUT_COUNT = 17, LAYOUT = 34, LAYOUT_WORDS = 68 }; /* words of the request that creates one */
enum { FLUSHED = 2, INVALIDATED = 35 };                     /* words of the layout */
enum { FAST_SCRATCH = 384 << 10 };

static const uint32_t capabilities[13] = {1, 0, 0, 6, 6, 0, 1, 8, 0, 0, 0, 16, 0};

static int unknown_call(void)
{
    return fake.driver >= FAKE_ARM_2023 ? -ENOTTY : 0;
}

static void flush(struct object *buffer)
{
    if (buffer && buffer->cached)
        memcpy(buffer->memory, buffer->cached, buffer->size);
}

/* `list` is a count, 16 offsets and 16 sizes. The kernel checks none of them. */
static void synchronise(uint8_t *to, const uint8_t *from, size_t size, const uint32_t *list)
{
    for (uint32_t i = 0; i < list[0]; i++) {
        if (i >= 16 || (uint64_t)list[1 + i] + list[17 + i] > size)
            fake.misuses++;
        else
            memcpy(to + list[1 + i], from + list[1 + i], list[17 + i]);
    }
}

static int create_network(const uint32_t *words)
{
    struct object *buffer = name_find(words[1], OBJECT_BUFFER);
    if (words[0] != 1 || !buffer)
        return -EINVAL;
    struct object *network = object_create(OBJECT_NETWORK, 0);
    network->held[0] = object_hold(buffer);
    flush(buffer);
    fake.uploads++;
    return name_create(network);
}

static int device_ioctl(unsigned long request, uint32_t *words)
{
    bool is_2025 = fake.driver == FAKE_ARM_2025;

    if (request == 0x101 && fake.driver < FAKE_ARM_2023)
        return 0;
    if (request == (is_2025 ? 0x80380102 : 0x80340102)) {
        memcpy(words, capabilities, sizeof capabilities);
        return 0;
    }
    if (request == 0x80040110 && !is_2025)
        return words[0] ? name_create(object_create(OBJECT_BUFFER, words[0])) : -EINVAL;
    if (request == 0x80080120 && fake.driver < FAKE_ARM_2023)
        return create_network(words);
    return unknown_call();
}

static int buffer_ioctl(struct object *buffer, unsigned long request, const uint32_t *words)
{
    if (request != 0x80080111 || fake.driver >= FAKE_ARM_2023)
        return unknown_call();
    if ((uint64_t)words[0] + words[1] > buffer->size)
        return -EINVAL;
    buffer->valid_size = words[1];
    return 0;
}

/* The older firmware takes the regions' sizes from this buffer, and writes their addresses after them. */
static bool read_sizes(const struct object *buffer, size_t *sizes)
{
    uint32_t words[5];
    if (!buffer || buffer->valid_size < sizeof words)
        return false;
    memcpy(words, buffer->memory, sizeof words);
    for (int i = 0; i < 3; i++) {
        if (words[2 + i] > sizes[i])
            return false;
        sizes[i] = words[2 + i];
    }
    return buffer->valid_size >= 8 + 12 * (3 + (uint64_t)words[0] + words[1]);
}

static void run_job(struct object *job)
{
    const struct object *payload = job->held[NETWORK]->held[0], *constants = job->held[CONSTANTS];
    uint8_t *fast = memalign(sizeof(void *), FAST_SCRATCH);
    uint8_t *regions[ETHOSU_REGIONS] = {constants ? constants->memory : NULL, job->held[SCRATCH]->memory,
                                        fast};
    size_t sizes[ETHOSU_REGIONS] = {constants ? constants->valid_size : 0, job->held[SCRATCH]->valid_size,
                                    FAST_SCRATCH};
    struct ethosu_target npu = ethosu_target_from_words(0x10003008, 0x10060000);
    struct ethosu_stream stream;
    struct ethosu_error error;

    bool done = fast && !fake.fault && !job->layout[0] && !job->layout[1] &&
                (fake.driver != FAKE_NXP_LISTED || read_sizes(job->held[SIZES], sizes)) &&
                ethosu_stream_parse(&stream, payload->memory, payload->valid_size, &error) &&
                memcmp(payload->memory, "COP1", 4) == 0 && (stream.commands - payload->memory) % 16 == 0 &&
                ethosu_target_check(&stream.target, &npu, &error) && npu_execute(&stream, regions, sizes);
    job->status = done ? OK : fake.fault ? REJECTED : ERROR;
    fake.fault = false;
    free(fast);
}

static int send_job(struct object *job)
{
    struct object *scratch = job->held[SCRATCH];
    int error = fake.submit_error;

    fake.submit_error = 0;
    fake.misuses += job->pending;
    if (error || job->pending)
        return error ? -error : 0;
    if (scratch->cached)
        synchronise(scratch->memory, scratch->cached, scratch->size, job->layout + FLUSHED);
    job->status = RUNNING;
    job_enqueue(job);
    return 0;
}

static int create_inference(struct object *network, const uint32_t *words)
{
    bool invoked = fake.driver == FAKE_NXP_INVOKED, listed = fake.driver == FAKE_NXP_LISTED;

    if (words[0] > 16 || words[OUTPUT_COUNT] > 16)
        return -EFAULT;
    for (uint32_t i = 0; i < words[0]; i++)
        if (!name_find(words[1 + i], OBJECT_BUFFER))
            return -EINVAL;
    if (!words[0] || words[OUTPUT_COUNT] || words[LAYOUT + (invoked ? LAYOUT_WORDS : 0)] != 1) {
        fake.misuses++;
        return -EINVAL;
    }

    struct object *job = object_create(OBJECT_JOB, 0);
    uint32_t next = 0;
    for (int role = SCRATCH; role <= CONSTANTS && next < words[0]; role++) {
        if (role != SIZES || listed)
            job->held[role] = object_hold(name_find(words[1 + next++], OBJECT_BUFFER));
        flush(job->held[role]);
    }
    job->held[NETWORK] = object_hold(network);
    job->run = run_job;
    job->status = ERROR;
    if (invoked)
        memcpy(job->layout, words + LAYOUT, sizeof job->layout);
    int result = invoked ? 0 : send_job(job);
    if (result == 0)
        return name_create(job);
    object_drop(job);
    return result;
}

/* The firmware has one task, which reads this request only when it has finished the job, and then always
 * agrees. The kernel waits two seconds for that, and no signal ends the wait. */
static int cancel(struct object *job, uint32_t *status)
{
    *status = job->pending ? OK : ERROR;
    if (!job->pending)
        return 0;
    fake.misuses++;
    jobs_advance(INT64_C(2000000000));
    return job->pending ? -EIO : 0;
}

static int job_ioctl(struct object *job, unsigned long request, uint32_t *words)
{
    if (request == 0x80300131) {
        memset(words, 0, 48);
        words[0] = job->status;
        return 0;
    }
    if (request == 0x80040132)
        return cancel(job, words);
    return request == 0x80300133 && fake.driver == FAKE_NXP_INVOKED ? send_job(job) : unknown_call();
}

int nxp_ioctl(struct object *object, unsigned long request, void *argument)
{
    unsigned long create = fake.driver == FAKE_NXP_INVOKED ? 0x81B00130
                           : fake.driver < FAKE_ARM_2022   ? 0x80A00130
                                                           : 0x809C0130;

    switch (object->kind) {
    case OBJECT_DEVICE: return device_ioctl(request, argument);
    case OBJECT_BUFFER: return buffer_ioctl(object, request, argument);
    case OBJECT_NETWORK: return request == create ? create_inference(object, argument) : unknown_call();
    default: return job_ioctl(object, request, argument);
    }
}

int nxp_poll(struct object *job, int milliseconds)
{
    if (!job)
        return -EINVAL;
    if (job->pending)
        jobs_advance(milliseconds * INT64_C(1000000));
    struct object *scratch = job->held[SCRATCH];
    if (!job->pending && scratch->cached)
        synchronise(scratch->cached, scratch->memory, scratch->size, job->layout + INVALIDATED);
    return !job->pending;
}
