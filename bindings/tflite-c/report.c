/* Many programs ignore every status, so a failure that no reporter takes is printed. */
#include <stdio.h>

#include "internal.h"

TfLiteStatus report(const reporter *to, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (to && to->function) {
        to->function(to->user_data, format, arguments);
    } else {
        flockfile(stderr);
        fputs("tenon: ", stderr);
        vfprintf(stderr, format, arguments);
        fputc('\n', stderr);
        funlockfile(stderr);
    }
    va_end(arguments);
    return kTfLiteError;
}

TfLiteStatus report_failure(const reporter *to, const tenon_failure *why)
{
    char node[sizeof why->op + sizeof why->node + 48] = "";
    if (*why->op)
        snprintf(node, sizeof node, "node %d of the file (%s '%s'): ", (int)why->node_index, why->op,
                 why->node);
    report(to, "%s%s%s%s%s", why->severity == TENON_SEVERITY_WARNING ? "warning: " : "", why->plugin,
           *why->plugin ? ": " : "", node, why->message);
    return why->status == TENON_ERROR_CANCELLED ? kTfLiteCancelled : kTfLiteError;
}

tenon_status fail(tenon_failure *why, tenon_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    *why = (tenon_failure){.status = status, .node_index = -1};
    vsnprintf(why->message, sizeof why->message, format, arguments);
    va_end(arguments);
    return status;
}

tenon_status out_of_memory(tenon_failure *why)
{
    return fail(why, TENON_ERROR_MEMORY, "out of memory");
}
