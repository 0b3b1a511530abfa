/* How the plugin's inner layers say what went wrong. Filling one allocates nothing. */
#ifndef ETHOSU_ERROR_H
#define ETHOSU_ERROR_H

#include <stdbool.h>

enum ethosu_fault {
    ETHOSU_INVALID = 1, /* the model is damaged */
    ETHOSU_UNSUPPORTED,
    ETHOSU_NO_MEMORY,
    ETHOSU_NO_DEVICE, /* the device file is missing, or is another driver's */
    ETHOSU_DEVICE,
    ETHOSU_STOPPED, /* the caller's stop check asked for it */
};

struct ethosu_error {
    enum ethosu_fault fault;
    char message[400];
};

void ethosu_error_set(struct ethosu_error *error, enum ethosu_fault fault, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Puts "CONTEXT: " before the message. */
void ethosu_error_prefix(struct ethosu_error *error, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Records "WHAT: the text of errno". */
void ethosu_error_from_errno(struct ethosu_error *error, const char *what);

/* These yield false, for `return ETHOSU_FAIL(...)`. */
#define ETHOSU_FAIL(...) (ethosu_error_set(__VA_ARGS__), false)
#define ETHOSU_FAIL_IN(...) (ethosu_error_prefix(__VA_ARGS__), false)
#define ETHOSU_FAIL_ERRNO(...) (ethosu_error_from_errno(__VA_ARGS__), false)

/* Asked now and then during long work whether to give up, on cancellation or timeout. */
struct ethosu_stop_check {
    bool (*expired)(void *context);
    void *context;
};

#endif
