/* What the fake drivers share. Their entries return a negative errno, as the kernel's do. */
#ifndef TESTS_ETHOSU_KERNEL_H
#define TESTS_ETHOSU_KERNEL_H

#include "fake.h"
#include "plugins/ethosu/stream/stream.h"

enum object_kind {
    OBJECT_DEVICE,
    OBJECT_OTHER_DEVICE,
    OBJECT_BUFFER,
    OBJECT_COMMANDS,
    OBJECT_NETWORK,
    OBJECT_JOB
};

struct object {
    enum object_kind kind;
    unsigned references;
    struct object *held[ETHOSU_REGIONS + 1]; /* released with it */
    /* A buffer, or commands. `cached` is the CPU's view, where that is not coherent with `memory`. */
    uint8_t *memory, *cached;
    size_t size, valid_size;
    uint64_t region_sizes[ETHOSU_REGIONS];
    unsigned written_regions;
    /* A job. */
    void (*run)(struct object *job);
    uint32_t status, layout[68];
    bool pending;
};

/* Descriptors and GEM handles are drawn from one table. */
struct object *object_create(enum object_kind kind, size_t size);
struct object *object_hold(struct object *object);
void object_drop(struct object *object);
int name_create(struct object *object); /* takes the caller's reference */
struct object *name_find(uint32_t name, enum object_kind kind);
void name_remove(uint32_t name);

void job_enqueue(struct object *job);
void job_dequeue(struct object *job);
/* Runs the queue unless it is stalled, in which case the time passes. */
void jobs_advance(int64_t nanoseconds);
bool jobs_write(const struct object *buffer);

bool npu_execute(const struct ethosu_stream *stream, uint8_t *const regions[ETHOSU_REGIONS],
                 const size_t sizes[ETHOSU_REGIONS]);

/* Fills in the sizes of the regions, and which are written. */
bool mainline_validate(struct object *commands);
int mainline_ioctl(struct object *object, unsigned long request, void *argument);
int nxp_ioctl(struct object *object, unsigned long request, void *argument);
int nxp_poll(struct object *job, int milliseconds);

#endif
