#include "tools/io/npy.h"

#include "tools/io/values.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <tenon/sdk/npy.h>

enum { MAGIC_BYTES = 6, MAX_HEADER_BYTES = 65535 };

static const char magic[] = TENON_NPY_MAGIC;

static const char *skip_blanks(const char *text)
{
    return text + strspn(text, " \t\r\n");
}

/* Where the value of a key starts in the header, which is a Python dictionary; "" if it has no such key. */
static const char *value_of(const char *dictionary, const char *key)
{
    const char *found = strstr(dictionary, key);
    if (!found || !strspn(found + strlen(key), "'\""))
        return "";
    found = skip_blanks(found + strlen(key) + 1);
    return *found == ':' ? skip_blanks(found + 1) : "";
}

/* Such as '<f4'. */
static bool parse_type(const char *text, npy_header *header)
{
    if (!strspn(text++, "'\""))
        return false;
    header->swapped = (*text == '<' || *text == '>') && *text != TENON_NPY_NATIVE_ORDER;
    text += strspn(text, "<>|=") > 0;
    if (!strspn(text, "biufc"))
        return false;
    char *end;
    header->kind = *text;
    header->element_bytes = strtoul(text + 1, &end, 10);
    return strspn(end, "'\"") && header->element_bytes >= 1 && header->element_bytes <= 32;
}

static bool parse_shape(const char *text, npy_header *header)
{
    if (*text != '(')
        return false;
    header->data_bytes = header->element_bytes;
    for (text = skip_blanks(text + 1); *text != ')';) {
        char *end;
        long long size = strtoll(text, &end, 10);
        if (end == text || size < 0 || size > INT32_MAX || header->shape.rank == TENON_MAX_RANK ||
            __builtin_mul_overflow(header->data_bytes, size, &header->data_bytes))
            return false;
        header->shape.dims[header->shape.rank++] = (int32_t)size;
        text = skip_blanks(end + (*end == 'L')); /* as Python 2 wrote them */
        if (*text != ',' && *text != ')')
            return false;
        text = skip_blanks(text + (*text == ','));
    }
    return true;
}

static bool parse_dictionary(const char *text, const char *path, npy_header *header)
{
    const char *type = value_of(text, "descr"), *order = value_of(text, "fortran_order");
    header->fortran_order = strncmp(order, "True", 4) == 0;
    if (!*type || (!header->fortran_order && strncmp(order, "False", 5) != 0))
        return REFUSE("%s has a damaged .npy header", path);
    if (!parse_type(type, header))
        return REFUSE("%s holds %.*s, not plain numbers", path, (int)strcspn(type, ",\n"), type);
    if (!parse_shape(value_of(text, "shape"), header))
        return REFUSE("%s has a shape that is damaged, too large, or of more than %d dimensions", path,
                      TENON_MAX_RANK);
    return true;
}

static bool read_exactly(FILE *file, const char *path, void *data, size_t bytes)
{
    if (fread(data, 1, bytes, file) == bytes)
        return true;
    return ferror(file) ? REFUSE_READ(path) : REFUSE("%s is cut short", path);
}

static bool read_header_length(FILE *file, const char *path, size_t *length)
{
    uint8_t start[MAGIC_BYTES + 2] = {0}, digits[4] = {0};
    size_t got = fread(start, 1, sizeof start, file);
    if (got < sizeof start || memcmp(start, magic, MAGIC_BYTES) != 0)
        return REFUSE("%s is not a .npy file", path);
    int version = start[MAGIC_BYTES];
    if (version < 1 || version > 3)
        return REFUSE("%s is of .npy version %d; versions 1 to 3 are known", path, version);
    if (!read_exactly(file, path, digits, version == 1 ? 2 : 4))
        return false;
    *length = digits[0] | (size_t)digits[1] << 8 | (size_t)digits[2] << 16 | (size_t)digits[3] << 24;
    return *length <= MAX_HEADER_BYTES || REFUSE("%s has a header of over %d bytes", path, MAX_HEADER_BYTES);
}

bool npy_read_header(FILE *file, const char *path, npy_header *header)
{
    size_t length;
    *header = (npy_header){0};
    if (!read_header_length(file, path, &length))
        return false;
    char *text = must_allocate(length + 1, 1);
    bool parsed = read_exactly(file, path, text, length) && parse_dictionary(text, path, header);
    free(text);
    /* Checked now, so that a damaged header cannot make a session allocate a huge input. */
    struct stat status;
    if (parsed && fstat(fileno(file), &status) == 0 && S_ISREG(status.st_mode) &&
        (uint64_t)(status.st_size - ftello(file)) < header->data_bytes)
        return REFUSE("%s is cut short: %s needs %zu bytes, and it has %lld", path, npy_format(header).text,
                      header->data_bytes, (long long)(status.st_size - ftello(file)));
    return parsed;
}

short_text npy_format(const npy_header *header)
{
    short_text formatted, shape = format_tensor(TENON_TYPE_BOOL, &header->shape);
    if (header->kind == 'b')
        return shape;
    const char *name = header->kind == 'f'   ? "float"
                       : header->kind == 'i' ? "int"
                       : header->kind == 'u' ? "uint"
                                             : "complex";
    snprintf(formatted.text, sizeof formatted.text, "%s%zu%.120s", name, 8 * header->element_bytes,
             shape.text + strlen(tenon_type_name(TENON_TYPE_BOOL)));
    return formatted;
}

static bool is_own_type(const npy_header *header, tenon_type type)
{
    return header->kind == tenon_npy_kind(type) && header->element_bytes == tenon_type_bytes(type);
}

bool npy_converts_to(const npy_header *header, tenon_type type)
{
    size_t bytes = header->element_bytes;
    return is_own_type(header, type) || ((header->kind == 'f' || header->kind == 'i') && bytes == 8) ||
           (header->kind == 'f' && bytes == 4 && type == TENON_TYPE_FLOAT64);
}

static bool store_element(const npy_header *header, const char *path, const uint8_t *stored, tenon_type type,
                          void *data, size_t index)
{
    uint8_t element[8] = {0};
    size_t bytes = header->element_bytes;
    for (size_t i = 0; i < bytes; i++)
        element[i] = stored[header->swapped ? bytes - 1 - i : i];

    if (header->kind == 'b') {
        ((uint8_t *)data)[index] = element[0] != 0;
        return true;
    }
    if (is_own_type(header, type)) {
        memcpy((char *)data + index * bytes, element, bytes);
        return true;
    }
    if (header->kind == 'i') {
        int64_t whole;
        memcpy(&whole, element, sizeof whole);
        return store_if_whole_fits(data, type, index, whole) ||
               REFUSE("%s holds %lld, which does not fit in %s", path, (long long)whole,
                      tenon_type_name(type));
    }
    double real = tenon_load_double(element, bytes == 8 ? TENON_TYPE_FLOAT64 : TENON_TYPE_FLOAT32, 0);
    return store_if_real_fits(data, type, index, real) ||
           REFUSE("%s holds %.15g, which does not fit in %s", path, real, tenon_type_name(type));
}

/* In Fortran order the first axis changes fastest. */
static size_t row_major_index(const tenon_shape *shape, size_t fortran_index)
{
    size_t index = 0;
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        size_t size = (size_t)shape->dims[axis];
        index = index * size + fortran_index % size;
        fortran_index /= size;
    }
    return index;
}

bool npy_read_data(FILE *file, const char *path, const npy_header *header, tenon_type type, void *data)
{
    size_t bytes = header->element_bytes, count = header->data_bytes / bytes;
    if (!header->swapped && !header->fortran_order && is_own_type(header, type) && type != TENON_TYPE_BOOL)
        return !count || read_exactly(file, path, data, header->data_bytes);
    for (size_t i = 0; i < count; i++) {
        uint8_t stored[8];
        size_t index = header->fortran_order ? row_major_index(&header->shape, i) : i;
        if (!read_exactly(file, path, stored, bytes) ||
            !store_element(header, path, stored, type, data, index))
            return false;
    }
    return true;
}

bool npy_write(const char *path, tenon_type type, const tenon_shape *shape, const void *data)
{
    size_t bytes = tenon_type_bytes(type) * tenon_shape_elements(shape);
    tenon_npy_header header = tenon_npy_header_of(type, shape);
    FILE *file = fopen(path, "wbe");
    bool written = file && fwrite(header.data, 1, header.bytes, file) == header.bytes &&
                   (!bytes || fwrite(data, 1, bytes, file) == bytes);
    if (file && fclose(file) != 0)
        written = false;
    return written || REFUSE("cannot write %s: %s", path, strerror(errno));
}
