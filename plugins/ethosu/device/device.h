/* An NPU behind one of the Linux drivers. */
#ifndef ETHOSU_DEVICE_H
#define ETHOSU_DEVICE_H

#include "relocate.h"

struct ethosu_driver;

/* Constant once open, so threads may share it. */
struct ethosu_device {
    const struct ethosu_driver *driver;
    int fd;
    char path[256];
    struct ethosu_target target;
    size_t sram_size; /* on-chip memory that can serve as the fast scratch */
    int variant;      /* the driver's own */
};

/* Mapped device memory. `data` is NULL if there is none. */
struct ethosu_buffer {
    void *data;
    size_t size;
    uint32_t handle;
};

struct ethosu_range {
    size_t offset, size;
};

/* A stream that the device holds, for all of a model's sessions. */
struct ethosu_upload {
    const struct ethosu_device *device;
    size_t sizes[ETHOSU_REGIONS];               /* 0 for a region that the stream does not use */
    struct ethosu_place places[ETHOSU_REGIONS]; /* input and output regions lie in the scratch */
    struct ethosu_buffer constants;
    const struct ethosu_range *ranges; /* of the scratch: the inputs, then the outputs */
    size_t input_count, output_count;
    /* The driver's own. */
    bool is_loaded;
    uint32_t handle;
    struct ethosu_buffer payload;
};

/* An upload joined to one session's scratch. It runs any number of times, one after another. */
struct ethosu_job {
    const struct ethosu_upload *upload;
    struct ethosu_buffer scratch;
    /* The driver's own. */
    struct ethosu_buffer aux;
    uint64_t serial;
    int fd;
};

enum ethosu_progress { ETHOSU_RUNNING, ETHOSU_FINISHED, ETHOSU_WAIT_FAILED };

/* The kernel keeps what a running job uses alive, so anything may be destroyed at any time. No driver can
 * stop a job. */
struct ethosu_driver {
    const char *name;
    bool (*create_buffer)(const struct ethosu_device *device, size_t size, struct ethosu_buffer *buffer,
                          struct ethosu_error *error);
    void (*destroy_buffer)(const struct ethosu_device *device, struct ethosu_buffer *buffer);
    /* `load` may raise the upload's sizes. After it and `attach` fail, `unload` and `detach` are still
     * called. */
    bool (*load)(struct ethosu_upload *upload, const struct ethosu_stream *stream,
                 struct ethosu_error *error);
    void (*unload)(struct ethosu_upload *upload);
    bool (*attach)(struct ethosu_job *job, struct ethosu_error *error);
    void (*detach)(struct ethosu_job *job);
    /* `fast` holds the fast scratch if that is larger than the device's SRAM. */
    bool (*start)(struct ethosu_job *job, const struct ethosu_buffer *fast, struct ethosu_error *error);
    enum ethosu_progress (*wait)(struct ethosu_job *job, int milliseconds, struct ethosu_error *error);
    /* Of a finished job: whether it succeeded. */
    bool (*outcome)(struct ethosu_job *job, struct ethosu_error *error);
};

bool ethosu_device_open(struct ethosu_device *device, const char *path, struct ethosu_error *error);
void ethosu_device_close(struct ethosu_device *device);

/* The nodes that `auto` tries, in order. False after the last. */
bool ethosu_device_candidate(unsigned index, struct ethosu_name *path);

/* Fails if the stop check expires first; the job then still owns its buffers. */
bool ethosu_job_await(struct ethosu_job *job, const struct ethosu_stop_check *stop_check,
                      struct ethosu_error *error);

/* For the drivers. A probe that succeeds sets device->driver only if the node is its own. */

bool ethosu_mainline_probe(struct ethosu_device *device, struct ethosu_error *error);
bool ethosu_nxp_probe(struct ethosu_device *device, struct ethosu_error *error);

/* Whether errno says that the driver does not know the last call, rather than that the call failed. */
bool ethosu_call_was_unknown(void);

/* Repeats a call that a signal interrupted. */
int ethosu_ioctl(int fd, unsigned long request, void *argument);

#endif
