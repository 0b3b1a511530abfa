#include "error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

void ethosu_error_set(struct ethosu_error *error, enum ethosu_fault fault, const char *format, ...)
{
    error->fault = fault;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
}

void ethosu_error_prefix(struct ethosu_error *error, const char *format, ...)
{
    struct ethosu_error cause = *error;
    char context[sizeof error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);
    ethosu_error_set(error, cause.fault, "%s: %s", context, cause.message);
}

void ethosu_error_from_errno(struct ethosu_error *error, const char *what)
{
    error->fault = errno == ENOMEM ? ETHOSU_NO_MEMORY : ETHOSU_DEVICE;
    snprintf(error->message, sizeof error->message, "%s: %m", what);
}
