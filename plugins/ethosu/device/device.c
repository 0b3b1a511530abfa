#include "device.h"
#include "system.h"

#include <errno.h>
#include <stdio.h>

enum { ACCEL_NODES = 16, WAIT_SLICE_MS = 10 };

int ethosu_ioctl(int fd, unsigned long request, void *argument)
{
    int result;
    do
        result = ethosu_system_ioctl(fd, request, argument);
    while (result < 0 && errno == EINTR);
    return result;
}

bool ethosu_call_was_unknown(void)
{
    return errno == ENOTTY || errno == EINVAL;
}

static bool open_node(struct ethosu_device *device, const char *path, struct ethosu_error *error)
{
    do
        device->fd = ethosu_system_open(path);
    while (device->fd < 0 && errno == EINTR);
    if (device->fd >= 0)
        return true;

    int cause = errno;
    ethosu_error_from_errno(error,
                            cause == EACCES || cause == EPERM
                                ? "this user needs read and write access, usually through the node's group"
                                : "cannot open it");
    if (cause == ENOENT)
        error->fault = ETHOSU_NO_DEVICE;
    return false;
}

static bool identify(struct ethosu_device *device, struct ethosu_error *error)
{
    if (!ethosu_mainline_probe(device, error) || (!device->driver && !ethosu_nxp_probe(device, error)))
        return false;
    return device->driver || ETHOSU_FAIL(error, ETHOSU_DEVICE,
                                         "it answers neither as the mainline Ethos-U driver nor as NXP's");
}

bool ethosu_device_open(struct ethosu_device *device, const char *path, struct ethosu_error *error)
{
    *device = (struct ethosu_device){.fd = -1};
    snprintf(device->path, sizeof device->path, "%s", path);
    if (open_node(device, path, error) && identify(device, error))
        return true;
    ethosu_device_close(device);
    return ETHOSU_FAIL_IN(error, "%s", device->path);
}

void ethosu_device_close(struct ethosu_device *device)
{
    if (device->fd >= 0)
        ethosu_system_close(device->fd);
    device->fd = -1;
    device->driver = NULL;
}

bool ethosu_device_candidate(unsigned index, struct ethosu_name *path)
{
    if (index < ACCEL_NODES)
        snprintf(path->text, sizeof path->text, "/dev/accel/accel%u", index);
    else
        *path = (struct ethosu_name){"/dev/ethosu0"};
    return index <= ACCEL_NODES;
}

bool ethosu_job_await(struct ethosu_job *job, const struct ethosu_stop_check *stop_check,
                      struct ethosu_error *error)
{
    for (;;) {
        enum ethosu_progress progress = job->upload->device->driver->wait(job, WAIT_SLICE_MS, error);
        if (progress != ETHOSU_RUNNING)
            return progress == ETHOSU_FINISHED;
        if (stop_check->expired(stop_check->context))
            return ETHOSU_FAIL(error, ETHOSU_STOPPED, "the NPU has not finished");
    }
}
