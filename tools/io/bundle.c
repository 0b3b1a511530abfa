/* Reads a bundle. It may come from anywhere, so it is checked like any outside input. */
#include "tools/io/bundle.h"
#include "tools/io/npy.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

enum { NEWEST_VERSION = 1, MAX_RECORD_BYTES = 16 << 20, SEED_DIGITS = 16 };

static const char record_name[] = "failure.json";

/* A pipe or a device could block, or never end. */
static FILE *open_regular(const char *path, const char *advice, off_t *bytes)
{
    struct stat about;
    bool found = stat(path, &about) == 0;
    if (found && !S_ISREG(about.st_mode)) {
        print_error("%s is not a regular file%s", path, advice);
        return NULL;
    }
    FILE *file = found ? fopen(path, "rbe") : NULL;
    if (!file)
        print_error("cannot read %s: %s%s", path, strerror(errno), advice);
    *bytes = found ? about.st_size : 0;
    return file;
}

static bool is_damaged(const char *name, const char *part, const json_error_t *error)
{
    print_error("%s is damaged, in %s: %s", name, part, error->text);
    return true;
}

/* Whether `value` lacks a member that the json_unpack() format names, or has one of another type. */
#define DAMAGED(part, value, ...)                                                                            \
    (json_unpack_ex((json_t *)(value), &error, JSON_VALIDATE_ONLY, __VA_ARGS__) != 0 &&                      \
     is_damaged(name, part, &error))

/* Whether a member is there, but is not so many hexadecimal digits. */
static bool lacks_digits(const json_t *object, const char *key, size_t digits)
{
    const char *text = text_at(object, key);
    return json_object_get(object, key) && (strspn(text, "0123456789abcdef") != digits || text[digits]);
}

static bool check_members(const bundle *saved, const char *name)
{
    json_error_t error;
    const json_t *each;
    if (DAMAGED("its top level", saved->record, "{s:s s:{} s:[] s:[] s?{} s?[] s?b s?I s?s s?s}", "tenon",
                "failure", "settings", "plugins", "model", "inputs", "inputs_saved", "deadline_ns", "entry",
                "seed") ||
        DAMAGED("the failure", saved->failure, "{s:s s:s s:s s:I s:s s:s s:s}", "status", "phase", "plugin",
                "node_index", "node", "op", "message") ||
        (saved->model && DAMAGED("the model", saved->model, "{s?s s?s s?s s?I s?I}", "path", "name", "sha256",
                                 "bytes", "flags")))
        return false;
    FOR_EACH (each, saved->record, "settings")
        if (DAMAGED("a setting", each, "{s:s s:s s:s s:s}", "section", "key", "value", "origin"))
            return false;
    FOR_EACH (each, saved->record, "plugins")
        if (DAMAGED("a plugin", each, "{s:s s:s s?s}", "name", "library", "version"))
            return false;
    FOR_EACH (each, saved->record, "inputs")
        if (DAMAGED("an input", each, "{s:[]}", "shape"))
            return false;
    if (lacks_digits(saved->model, "sha256", HASH_DIGITS))
        return REFUSE("%s is damaged: the model's hash is not %d hexadecimal digits", name, HASH_DIGITS);
    if (lacks_digits(saved->record, "seed", SEED_DIGITS))
        return REFUSE("%s is damaged: the seed is not %d hexadecimal digits", name, SEED_DIGITS);
    if (true_at(saved->record, "inputs_saved") && !saved->inputs)
        return REFUSE("%s is damaged: it says that inputs were saved, but lists none", name);
    return true;
}

static bool read_shape(const json_t *input, tenon_shape *shape)
{
    const json_t *size;
    FOR_EACH (size, input, "shape") {
        json_int_t number = json_integer_value(size);
        if (size_index == TENON_MAX_RANK || !json_is_integer(size) || number != (int32_t)number)
            return false;
        shape->dims[shape->rank++] = (int32_t)number;
    }
    return true;
}

bool bundle_parse(bundle *saved, const char *name, const char *text, size_t bytes)
{
    json_error_t error;
    size_t mark = bytes >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0; /* an editor may add one */
    if (!(saved->record = json_loadb(text + mark, bytes - mark, JSON_REJECT_DUPLICATES, &error)))
        return REFUSE("%s:%d: not a bundle's record: %s", name, error.line, error.text);
    long long version = integer_at(saved->record, "version");
    if (strcmp(text_at(saved->record, "format"), "tenon-bundle") != 0 || version < 1)
        return REFUSE("%s is not a bundle's record: it lacks the format's name or version", name);
    if (version > NEWEST_VERSION)
        return REFUSE("%s has format version %lld, but this Tenon reads up to version %d", name, version,
                      NEWEST_VERSION);
    saved->failure = json_object_get(saved->record, "failure");
    saved->model = json_object_get(saved->record, "model");
    saved->inputs = json_object_get(saved->record, "inputs");
    if (!check_members(saved, name))
        return false;
    saved->seed = strtoull(text_at(saved->record, "seed"), NULL, 16);
    saved->shapes = must_allocate(json_array_size(saved->inputs), sizeof *saved->shapes);
    const json_t *input;
    FOR_EACH (input, saved->record, "inputs")
        if (!read_shape(input, &saved->shapes[input_index]))
            return REFUSE("%s is damaged: the shape of input %zu is not up to %d whole numbers", name,
                          input_index, TENON_MAX_RANK);
    return true;
}

static bool read_record(bundle *saved, const char *path)
{
    off_t bytes;
    FILE *file = open_regular(path, "; a bundle is a folder such as bundle-000001", &bytes);
    if (!file)
        return false;
    bool done = bytes <= MAX_RECORD_BYTES ||
                REFUSE("%s is not a bundle's record: it is larger than %d MiB", path, MAX_RECORD_BYTES >> 20);
    if (done) {
        char *text = must_allocate((size_t)bytes, 1);
        size_t got = fread(text, 1, (size_t)bytes, file);
        done = ferror(file) ? REFUSE_READ(path) : bundle_parse(saved, path, text, got);
        free(text);
    }
    fclose(file);
    return done;
}

bool bundle_open(bundle *saved, const char *path)
{
    struct stat about;
    if (stat(path, &about) != 0 || !S_ISDIR(about.st_mode)) {
        saved->folder = must_format("%.*s.", (int)(basename(path) - path), path);
        return read_record(saved, path);
    }
    saved->folder = must_format("%s", path);
    char *record = must_format("%s/%s", path, record_name);
    bool done = read_record(saved, record);
    free(record);
    return done;
}

void bundle_close(bundle *saved)
{
    json_decref(saved->record);
    free(saved->shapes);
    free(saved->folder);
}

bool bundle_check_model(const bundle *saved, const char *path, const hash_codec *hash)
{
    const char *wanted = text_at(saved->model, "sha256");
    long long wanted_bytes = integer_at(saved->model, "bytes");
    char found[HASH_DIGITS + 1] = "";
    off_t bytes;
    FILE *file = open_regular(path, "; give the model with --model FILE", &bytes);
    if (!file)
        return false;
    if (bytes && bytes == wanted_bytes)
        hash->sha256(file, found);
    bool readable = !ferror(file) || REFUSE_READ(path);
    fclose(file);
    if (!readable)
        return false;
    if (bytes != wanted_bytes)
        return REFUSE("%s is not the model that failed, which had %lld bytes and the SHA-256 hash %s: it has "
                      "%lld bytes",
                      path, wanted_bytes, wanted, (long long)bytes);
    return !bytes || strcmp(found, wanted) == 0 ||
           REFUSE("%s is not the model that failed, which had the SHA-256 hash %s: it has %s", path, wanted,
                  found);
}

static bool read_array(FILE *file, const char *path, const tenon_tensor *tensor, void *data)
{
    npy_header header;
    if (!npy_read_header(file, path, &header))
        return false;
    if (!npy_converts_to(&header, tensor->type) || !tenon_shape_equal(&header.shape, &tensor->shape))
        return REFUSE("%s holds %s, but the input is %s", path, npy_format(&header).text,
                      format_tensor(tensor->type, &tensor->shape).text);
    return npy_read_data(file, path, &header, tensor->type, data);
}

bool bundle_read_input(const bundle *saved, uint32_t index, const tenon_tensor *tensor, void *data)
{
    off_t bytes;
    char *path = must_format("%s/input_%u.npy", saved->folder, index);
    FILE *file = open_regular(path, "", &bytes);
    bool done = file && read_array(file, path, tensor, data);
    if (file)
        fclose(file);
    free(path);
    return done;
}
