/*
 * The rules of the kernel's drivers/accel/ethosu. Requests are matched by their full numbers, which
 * hold the structs' sizes, and read as arrays of words, so nothing is shared with the code under test.
 */
#include "kernel.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { PAGE = 4096, SRAM_REGION = 2, COMMANDS = ETHOSU_REGIONS };

static void *pointer_at(const uint32_t *words)
{
    uint64_t address;
    memcpy(&address, words, sizeof address);
    return (void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
}

/* Three ints, then a length and a pointer for each of three texts. */
static int get_version(const struct object *device, void *argument)
{
    struct {
        int numbers[3];
        size_t length;
        char *name;
    } *version = argument;
    const char *name = device->kind == OBJECT_DEVICE ? "ethosu" : "rocket";

    memcpy(version->name, name, version->length < 6 ? version->length : 6);
    version->length = 6;
    version->numbers[0] = 1;
    return 0;
}

static int query(const uint32_t *words)
{
    uint32_t info[] = {fake.id, fake.config, fake.sram_size, 4};
    if (words[0] != 0 || words[1] < 12)
        return -EINVAL;
    memcpy(pointer_at(words + 2), info, words[1] < sizeof info ? words[1] : sizeof info);
    return 0;
}

static int create_buffer(uint32_t *words)
{
    if (!(words[0] | words[1]) || words[2] & ~1U)
        return -EINVAL;
    if (words[1] || words[0] > 64 << 20)
        return -ENOMEM;
    words[0] = (words[0] + PAGE - 1) / PAGE * PAGE;
    words[3] = name_create(object_create(OBJECT_BUFFER, words[0]));
    return 0;
}

static int get_map_offset(uint32_t *words)
{
    if (words[1])
        return -EINVAL;
    words[2] = words[0] * PAGE;
    words[3] = 0;
    return name_find(words[0], OBJECT_BUFFER) ? 0 : -ENOENT;
}

static int wait_for_buffer(const uint32_t *words)
{
    const struct object *buffer = name_find(words[0], OBJECT_BUFFER);
    struct timespec now;
    int64_t deadline;

    if (words[1] || !buffer)
        return -EINVAL;
    if (!jobs_write(buffer))
        return 0;
    clock_gettime(CLOCK_MONOTONIC, &now);
    memcpy(&deadline, words + 2, sizeof deadline);
    int64_t left = deadline - (now.tv_sec * INT64_C(1000000000) + now.tv_nsec);
    fake.misuses += left < -INT64_C(10000000000); /* a relative time */
    jobs_advance(left > 0 ? left : 0);
    return jobs_write(buffer) ? -ETIME : 0;
}

/* The NPU takes bare commands, but the simulator a payload. */
static bool execute(const struct object *commands, uint8_t *const regions[ETHOSU_REGIONS],
                    const size_t sizes[ETHOSU_REGIONS])
{
    struct ethosu_snippet header;
    struct ethosu_stream stream;
    struct ethosu_error error;

    ethosu_snippet_header(&header, fake.config, fake.id, commands->size);
    struct object *payload = object_create(OBJECT_NETWORK, header.size + commands->size);
    memcpy(mempcpy(payload->memory, header.bytes, header.size), commands->memory, commands->size);
    bool done = ethosu_stream_parse(&stream, payload->memory, payload->size, &error) &&
                npu_execute(&stream, regions, sizes);
    object_drop(payload);
    return done;
}

static int create_commands(uint32_t *words)
{
    if (!words[0] || words[0] % 4 || words[1] || !pointer_at(words + 2) || words[5])
        return -EINVAL;
    struct object *commands = object_create(OBJECT_COMMANDS, words[0]);
    memcpy(commands->memory, pointer_at(words + 2), words[0]);
    if (!mainline_validate(commands)) {
        object_drop(commands);
        return -EINVAL;
    }
    fake.uploads++;
    words[4] = name_create(commands);
    return 0;
}

/* After a fault the driver resets the NPU and signals the job like any other. */
static void run_job(struct object *job)
{
    uint8_t *regions[ETHOSU_REGIONS] = {[SRAM_REGION] = job->memory};
    size_t sizes[ETHOSU_REGIONS] = {[SRAM_REGION] = job->size};

    for (size_t i = 0; i < ETHOSU_REGIONS; i++) {
        if (job->held[i]) {
            regions[i] = job->held[i]->memory;
            sizes[i] = job->held[i]->size;
        }
    }
    if (!fake.fault)
        execute(job->held[COMMANDS], regions, sizes);
    fake.fault = false;
}

static int check_regions(const struct object *commands, const uint32_t *handles, uint32_t sram_size)
{
    /* The driver allows this, but sends that region through the NPU's SRAM port. */
    fake.misuses += handles[SRAM_REGION] != 0;
    for (size_t i = 0; i < ETHOSU_REGIONS; i++) {
        uint64_t needed = commands->region_sizes[i];
        const struct object *buffer = name_find(handles[i], OBJECT_BUFFER);
        if (!handles[i] && (!needed || (i == SRAM_REGION && needed <= sram_size)))
            continue;
        if (handles[i] ? !needed || name_find(handles[i], OBJECT_COMMANDS) : i == SRAM_REGION)
            return -EINVAL;
        if (!buffer)
            return -ENOENT;
        if (needed > buffer->size)
            return -EOVERFLOW;
    }
    return 0;
}

static int submit_job(const uint32_t *words)
{
    struct object *commands = name_find(words[0], OBJECT_COMMANDS);
    const uint32_t sram_size = words[1], *handles = words + 2;

    if ((handles[SRAM_REGION] && sram_size) || sram_size > fake.sram_size)
        return -EINVAL;
    if (!commands)
        return name_find(words[0], OBJECT_BUFFER) ? -EINVAL : -ENOENT;
    int result = fake.submit_error ? -fake.submit_error : check_regions(commands, handles, sram_size);
    fake.submit_error = 0;
    if (result)
        return result;

    struct object *job = object_create(OBJECT_JOB, sram_size ? fake.sram_size : 0);
    for (size_t i = 0; i < ETHOSU_REGIONS; i++)
        job->held[i] = object_hold(name_find(handles[i], OBJECT_BUFFER));
    job->held[COMMANDS] = object_hold(commands);
    job->written_regions = commands->written_regions;
    job->run = run_job;
    fake.jobs_in_sram += sram_size != 0;
    job_enqueue(job);
    object_drop(job);
    return 0;
}

static int submit(const uint32_t *words)
{
    const uint32_t *jobs = pointer_at(words);
    int result = 0;
    for (uint32_t i = 0; i < words[2] && !result; i++)
        result = submit_job(jobs + 10 * i);
    return result;
}

int mainline_ioctl(struct object *object, unsigned long request, void *argument)
{
    if (request == (sizeof(void *) == 8 ? 0xC0406400 : 0xC0246400))
        return get_version(object, argument);
    if (object->kind != OBJECT_DEVICE) { /* the same numbers mean something else to another driver */
        fake.misuses++;
        return -EINVAL;
    }

    uint32_t words[6] = {0};
    size_t size = request >> 16 & 0x3FFF;
    int result = -EINVAL;
    if (size && size <= sizeof words)
        memcpy(words, argument, size);
    switch (request) {
    case 0x40086409: name_remove(words[0]); return 0;
    case 0xC0106440: result = query(words); break;
    case 0xC0106441: result = create_buffer(words); break;
    case 0xC0106442: result = wait_for_buffer(words); break;
    case 0xC0106443: result = get_map_offset(words); break;
    case 0xC0186444: result = create_commands(words); break;
    case 0xC0106445: result = submit(words); break;
    default: return -ENOTTY;
    }
    memcpy(argument, words, size);
    return result;
}
