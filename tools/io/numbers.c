#include "tools/io/numbers.h"

#include "tools/io/values.h"

#include <errno.h>
#include <stdlib.h>

typedef struct number {
    bool is_whole;
    int64_t whole;
    double real;
} number;

/* Gives what follows the number, which is a comma or the end, or else NULL. */
static const char *read_number(const char *text, number *found)
{
    size_t length = strcspn(text, ",");
    bool is_true = length == 4 && strncasecmp(text, "true", length) == 0;
    *found = (number){true, is_true, 0};
    if (is_true || (length == 5 && strncasecmp(text, "false", length) == 0))
        return text + length;
    char *end;
    errno = 0;
    found->whole = strtoll(text, &end, 10);
    found->is_whole = end == text + length && !errno;
    found->real = strtod(text, &end);
    return length && end == text + length ? end : NULL;
}

size_t numbers_count(const char *text)
{
    number each;
    for (size_t count = 1; (text = read_number(text, &each)); count++)
        if (!*text++)
            return count;
    return 0;
}

/* The last free dimension takes what the others leave. */
bool numbers_fit(const char *text, const tenon_port *port, tenon_shape *shape)
{
    size_t count = numbers_count(text);
    tenon_shape fitted = shape->rank == TENON_UNKNOWN ? (tenon_shape){count > 1, {TENON_UNKNOWN}} : *shape;
    int32_t *last_free = NULL;
    for (int32_t *size = fitted.dims; size < fitted.dims + fitted.rank; size++)
        if (*size == TENON_UNKNOWN)
            *(last_free = size) = 1;
    size_t others = tenon_shape_elements(&fitted);
    if (last_free && others)
        *last_free = (int32_t)(count / others);
    if (tenon_shape_elements(&fitted) != count)
        return REFUSE("input '%s' is %s, but is given %zu number%s", port->name,
                      format_tensor(port->tensor->type, shape).text, count, plural((long long)count));
    *shape = fitted;
    return true;
}

bool numbers_read(const char *text, const tenon_port *port, void *data)
{
    tenon_type type = port->tensor->type;
    for (size_t i = 0, count = numbers_count(text); i < count && text; i++) {
        number each;
        const char *end = read_number(text, &each);
        if (!(each.is_whole ? store_if_whole_fits(data, type, i, each.whole)
                            : store_if_real_fits(data, type, i, each.real)))
            return REFUSE("input '%s' is %s, which cannot hold %.*s", port->name, tenon_type_name(type),
                          (int)strcspn(text, ","), text);
        text = end && *end ? end + 1 : NULL;
    }
    return true;
}
