/* Stands in for plugins/ethosu/device/system.c. No call leaves the process. */
#include "kernel.h"
#include "plugins/ethosu/device/system.h"
#include "plugins/ethosu/simulator/simulator.h"
#include "tests/support/stand_in.h"

#include <dlfcn.h>
#include <errno.h>
#include <gnu/lib-names.h>
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { MOST = 512, PAGE = 4096 };

struct fake_board fake;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct object *names[MOST], *mappings[MOST], *queue[MOST];
static size_t queued;
static bool just_interrupted;

void fake_plug(const char *name)
{
    static const struct {
        const char *name;
        struct fake_board board;
    } boards[] = {
        {"mainline",
         {.driver = FAKE_MAINLINE, .config = 0x10003008, .id = 0x10066001, .sram_size = 96 << 10}},
        {"mainline-u55", {.driver = FAKE_MAINLINE, .config = 0x3008, .id = 0x10104201}},
        {"mainline-u65-512", {.driver = FAKE_MAINLINE, .config = 0x10006009, .id = 0x10066001}},
        {"mainline-u85",
         {.driver = FAKE_MAINLINE, .config = 0x20000118, .id = 0x20007001, .sram_size = 256 << 10}},
        {"mainline-u85-128", {.driver = FAKE_MAINLINE, .config = 0x20000117, .id = 0x20007001}},
        {"mainline-u85-512", {.driver = FAKE_MAINLINE, .config = 0x20001119, .id = 0x20007001}},
        {"mainline-u85-1024", {.driver = FAKE_MAINLINE, .config = 0x2000251A, .id = 0x20007001}},
        {"mainline-u85-2048", {.driver = FAKE_MAINLINE, .config = 0x2000261B, .id = 0x20007001}},
        {"nxp-listed", {.driver = FAKE_NXP_LISTED}},
        {"nxp-bare", {.driver = FAKE_NXP_BARE}},
        {"nxp-invoked", {.driver = FAKE_NXP_INVOKED}},
        {"arm-2022", {.driver = FAKE_ARM_2022}},
        {"arm-2023", {.driver = FAKE_ARM_2023}},
        {"arm-2025", {.driver = FAKE_ARM_2025}},
    };
    size_t length = strcspn(name, ":");

    fake = (struct fake_board){0};
    for (size_t i = 0; i < sizeof boards / sizeof boards[0]; i++)
        if (strncmp(name, boards[i].name, length) == 0 && !boards[i].name[length])
            fake = boards[i].board;
    if (name[length])
        fake.validator = strcmp(name + length, ":first") == 0 ? FAKE_FIRST : FAKE_STABLE;
}

__attribute__((constructor)) static void plug_from_environment(void)
{
    const char *name = getenv("TENON_FAKE_BOARD");
    fake_plug(name ? name : "none");
}

static void *zeros(size_t size)
{
    void *memory = memalign(PAGE, size ? size : 1);
    if (!memory)
        abort();
    return memset(memory, 0, size);
}

/* The C library's own, since the sweep makes the program's mmap() fail. */
static __typeof__(&mmap) map;

__attribute__((constructor)) static void find_mmap(void)
{
    map = (__typeof__(&mmap))dlsym(dlopen(LIBC_SO, RTLD_NOW), "mmap");
}

/* Shared, as a driver's memory is with the child of a fork(). Other objects need none. */
static void *map_zeros(size_t size)
{
    void *memory = size ? map(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0) : NULL;
    if (memory == MAP_FAILED)
        abort();
    return memory;
}

struct object *object_create(enum object_kind kind, size_t size)
{
    struct object *object = zeros(sizeof *object);
    *object = (struct object){.kind = kind, .references = 1, .size = size, .memory = map_zeros(size)};
    if (kind == OBJECT_BUFFER && fake.driver == FAKE_NXP_INVOKED)
        object->cached = map_zeros(size);
    fake.buffers_created += kind == OBJECT_BUFFER;
    fake.live_objects++;
    return object;
}

struct object *object_hold(struct object *object)
{
    if (object)
        object->references++;
    return object;
}

void object_drop(struct object *object)
{
    if (!object || --object->references)
        return;
    for (size_t i = 0; i <= ETHOSU_REGIONS; i++)
        object_drop(object->held[i]);
    if (object->memory)
        munmap(object->memory, object->size);
    if (object->cached)
        munmap(object->cached, object->size);
    free(object);
    fake.live_objects--;
}

static int put(struct object **table, struct object *object)
{
    for (int i = STDERR_FILENO + 1; i < MOST; i++) {
        if (!table[i]) {
            table[i] = object;
            return i;
        }
    }
    abort();
}

int name_create(struct object *object)
{
    return put(names, object);
}

static struct object *named(uint32_t name)
{
    return name < MOST ? names[name] : NULL;
}

struct object *name_find(uint32_t name, enum object_kind kind)
{
    return named(name) && named(name)->kind == kind ? named(name) : NULL;
}

void name_remove(uint32_t name)
{
    fake.misuses += !named(name);
    if (named(name)) {
        object_drop(names[name]);
        names[name] = NULL;
    }
}

void job_enqueue(struct object *job)
{
    job->pending = true;
    queue[queued++] = object_hold(job);
}

void job_dequeue(struct object *job)
{
    size_t kept = 0;
    for (size_t i = 0; i < queued; i++)
        if (queue[i] != job)
            queue[kept++] = queue[i];
    queued = kept;
    job->pending = false;
    object_drop(job);
}

void fake_drain(void)
{
    while (queued) {
        queue[0]->run(queue[0]);
        job_dequeue(queue[0]);
    }
}

void jobs_advance(int64_t nanoseconds)
{
    if (!queued || !fake.stall) {
        fake_drain();
        return;
    }
    fake.stall--;
    nanosleep(&(struct timespec){nanoseconds / 1000000000, nanoseconds % 1000000000}, NULL);
}

bool jobs_write(const struct object *buffer)
{
    for (size_t i = 0; i < queued; i++)
        for (size_t region = 0; region < ETHOSU_REGIONS; region++)
            if (queue[i]->held[region] == buffer && queue[i]->written_regions >> region & 1)
                return true;
    return false;
}

static bool never(void *context)
{
    (void)context;
    return false;
}

bool npu_execute(const struct ethosu_stream *stream, uint8_t *const regions[ETHOSU_REGIONS],
                 const size_t sizes[ETHOSU_REGIONS])
{
    struct ethosu_decoder decoder;
    struct ethosu_simulation simulation;
    struct ethosu_error error;
    void *plan = zeros(ethosu_simulation_bytes(stream));
    bool done = ethosu_decoder_init(&decoder, stream, sizes, &error) &&
                ethosu_simulation_compile(&simulation, plan, &decoder, &error);

    if (done) {
        void *unpacked = zeros(simulation.unpacked_bytes);
        void *work = zeros(simulation.unpack_work_bytes + simulation.run_work_bytes);
        done = ethosu_simulation_unpack(&simulation, regions[ETHOSU_CONSTANTS], unpacked, work, &error) &&
               ethosu_simulation_run(&simulation, unpacked, regions, work,
                                     &(struct ethosu_stop_check){never, NULL}, &error);
        free(work);
        free(unpacked);
    }
    free(plan);
    fake.jobs_run += done;
    return done;
}

static int count_leftovers(void)
{
    fake_drain();
    return (int)(fake.live_objects + fake.misuses);
}

static void stall(unsigned waits)
{
    fake.stall = waits;
}

stand_in_driver stand_in = {.plug = fake_plug, .count_leftovers = count_leftovers, .stall = stall};

static bool is_refused(const char *call)
{
    return call && stand_in.refuses && stand_in.refuses(call);
}

/* Takes the lock, and gives the error that this call is to fail with, or 0. NULL is one that needs no memory.
 */
static int enter(const char *call)
{
    pthread_mutex_lock(&lock);
    just_interrupted = fake.interrupts && !just_interrupted;
    fake.interrupted += just_interrupted;
    if (just_interrupted)
        return -EINTR;
    return is_refused(call) ? -ENOMEM : 0;
}

static int leave(int result)
{
    pthread_mutex_unlock(&lock);
    if (result < 0)
        errno = -result;
    return result < 0 ? -1 : result;
}

static int open_node(const char *path)
{
    bool is_mainline = fake.driver == FAKE_MAINLINE;

    fake.opens++;
    if (is_mainline && strcmp(path, "/dev/accel/accel0") == 0)
        return name_create(object_create(OBJECT_OTHER_DEVICE, 0));
    if (fake.driver == FAKE_NONE || strcmp(path, is_mainline ? "/dev/accel/accel1" : "/dev/ethosu0") != 0)
        return -ENOENT;
    return fake.open_error ? -fake.open_error : name_create(object_create(OBJECT_DEVICE, 0));
}

int ethosu_system_open(const char *path)
{
    int result = enter("open");
    return leave(result ? result : open_node(path));
}

int ethosu_system_close(int fd)
{
    pthread_mutex_lock(&lock);
    name_remove(fd);
    return leave(0);
}

int ethosu_system_ioctl(int fd, unsigned long request, void *argument)
{
    bool closes_handle = (request & 0xFFFF) == 0x6409;
    int result = enter(closes_handle ? NULL : "ioctl");
    if (!result && !named(fd))
        result = -EBADF;
    if (!result)
        result = (fake.driver == FAKE_MAINLINE ? mainline_ioctl : nxp_ioctl)(named(fd), request, argument);
    return leave(result);
}

int ethosu_system_poll(int fd, int milliseconds)
{
    int result = enter("poll");
    return leave(result ? result : nxp_poll(name_find(fd, OBJECT_JOB), milliseconds));
}

static void *view_of(const struct object *buffer)
{
    return buffer->cached ? buffer->cached : buffer->memory;
}

void *ethosu_system_mmap(int fd, size_t size, uint64_t offset)
{
    pthread_mutex_lock(&lock);
    bool by_offset = fake.driver == FAKE_MAINLINE && name_find(fd, OBJECT_DEVICE);
    struct object *buffer = name_find(by_offset ? offset / PAGE : (uint32_t)fd, OBJECT_BUFFER);
    if (!buffer || !size || size > buffer->size || (!by_offset && offset)) {
        leave(-EINVAL);
        return MAP_FAILED;
    }
    if (is_refused("mmap")) {
        leave(-ENOMEM);
        return MAP_FAILED;
    }
    put(mappings, object_hold(buffer));
    leave(0);
    return view_of(buffer);
}

int ethosu_system_munmap(void *data, size_t size)
{
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < MOST; i++) {
        if (mappings[i] && view_of(mappings[i]) == data && size <= mappings[i]->size) {
            object_drop(mappings[i]);
            mappings[i] = NULL;
            return leave(0);
        }
    }
    fake.misuses++;
    return leave(-EINVAL);
}
