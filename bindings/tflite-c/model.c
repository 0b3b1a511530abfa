/* A TfLiteModel is one version of a file, which its interpreters may load at any time, and more than once.
 *
 * They load it by its path while that leads to the same version, since the core can then give the weights
 * back as it packs them, and reports name the file. For afterwards a small file is copied. A large one is
 * kept open, which survives deleting and renaming; writing into it is noticed, and fails the load. */
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "internal.h"

enum { MAX_COPIED_BYTES = 1 << 20, HEADER_BYTES = 8, SETTLE_MS = 20 };

struct TfLiteModel {
    atomic_size_t references;
    const void *data; /* the program's, the copy, or NULL */
    size_t bytes;
    void *copy;
    int descriptor;
    char *path; /* NULL unless `version` can tell a change */
    struct stat version;
};

static bool is_same_version(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_size == b->st_size &&
           a->st_mtim.tv_sec == b->st_mtim.tv_sec && a->st_mtim.tv_nsec == b->st_mtim.tv_nsec;
}

static bool is_still_at_path(const TfLiteModel *model)
{
    struct stat now;
    return model->path && stat(model->path, &now) == 0 && is_same_version(&now, &model->version) &&
           now.st_ctim.tv_sec == model->version.st_ctim.tv_sec &&
           now.st_ctim.tv_nsec == model->version.st_ctim.tv_nsec;
}

/* A file's times advance in ticks, so they would not show a write that closely follows the last. */
static bool has_settled(const struct stat *file)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    double age = difftime(now.tv_sec, file->st_ctim.tv_sec) * 1e3 +
                 (double)(now.tv_nsec - file->st_ctim.tv_nsec) / 1e6;
    return age > SETTLE_MS || age < -SETTLE_MS;
}

/* Reads the start of the file, and fails unless it is still the same version afterwards. */
static tenon_status read_start(const TfLiteModel *model, void *to, size_t bytes, tenon_failure *why)
{
    size_t done = 0;
    for (ssize_t got = 1; done < bytes && got; done += got > 0 ? (size_t)got : 0)
        if ((got = pread(model->descriptor, (char *)to + done, bytes - done, (off_t)done)) < 0 &&
            errno != EINTR)
            return fail(why, TENON_ERROR_IO, "cannot read the model's file: %s", strerror(errno));
    struct stat now;
    if (done < bytes || fstat(model->descriptor, &now) != 0 || !is_same_version(&now, &model->version))
        return fail(why, TENON_ERROR_IO,
                    "the model's file has been overwritten since it was opened; replace a model by renaming");
    return TENON_OK;
}

static tenon_status check_header(const char *header, size_t bytes, const char *name, tenon_failure *why)
{
    if (!header || bytes < HEADER_BYTES || memcmp(header + 4, "TFL3", 4) != 0)
        return fail(why, TENON_ERROR_MODEL, "%s is not a TensorFlow Lite model", name);
    return TENON_OK;
}

static tenon_status open_file(TfLiteModel *model, const char *path, tenon_failure *why)
{
    int opened = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    model->descriptor = opened < 0 ? -1 : fcntl(opened, F_DUPFD_CLOEXEC, 3); /* a daemon may reuse 0 to 2 */
    int error = errno;
    if (opened >= 0)
        close(opened);
    if (model->descriptor < 0)
        return fail(why, TENON_ERROR_IO, "cannot open %s: %s", path, strerror(error));
    if (fstat(model->descriptor, &model->version) != 0 || !S_ISREG(model->version.st_mode))
        return fail(why, TENON_ERROR_IO, "%s is not a regular file", path);
    if ((uintmax_t)model->version.st_size > SIZE_MAX / 2)
        return fail(why, TENON_ERROR_LIMIT, "%s is too large", path);
    model->bytes = (size_t)model->version.st_size;
    if (has_settled(&model->version) && !(model->path = strdup(path)))
        return out_of_memory(why);

    char header[HEADER_BYTES] = "";
    if ((model->bytes >= sizeof header && read_start(model, header, sizeof header, why) != TENON_OK) ||
        check_header(header, model->bytes, path, why) != TENON_OK)
        return why->status;
    if (model->path && model->bytes > MAX_COPIED_BYTES)
        return TENON_OK;
    if (!(model->data = model->copy = malloc(model->bytes)))
        return out_of_memory(why);
    tenon_status status = read_start(model, model->copy, model->bytes, why);
    close(model->descriptor);
    model->descriptor = -1;
    return status;
}

static TfLiteModel *create(const char *path, const void *data, size_t bytes, reporter errors)
{
    TfLiteModel *model = malloc(sizeof *model);
    tenon_failure why;
    if (model)
        *model = (TfLiteModel){.references = 1, .data = data, .bytes = bytes, .descriptor = -1};
    tenon_status status = !model ? out_of_memory(&why)
                          : path ? open_file(model, path, &why)
                                 : check_header(data, bytes, "the data", &why);
    if (status == TENON_OK)
        return model;
    report_failure(&errors, &why);
    TfLiteModelDelete(model);
    return NULL;
}

TfLiteModel *TfLiteModelCreate(const void *data, size_t bytes)
{
    return create(NULL, data, bytes, (reporter){0});
}

TfLiteModel *TfLiteModelCreateWithErrorReporter(const void *data, size_t bytes, TfLiteReporter *function,
                                                void *user_data)
{
    return create(NULL, data, bytes, (reporter){function, user_data});
}

TfLiteModel *TfLiteModelCreateFromFile(const char *path)
{
    return create(path, NULL, 0, (reporter){0});
}

TfLiteModel *TfLiteModelCreateFromFileWithErrorReporter(const char *path, TfLiteReporter *function,
                                                        void *user_data)
{
    return create(path, NULL, 0, (reporter){function, user_data});
}

TfLiteModel *model_retain(const TfLiteModel *model)
{
    TfLiteModel *kept = (TfLiteModel *)model;
    atomic_fetch_add(&kept->references, 1);
    return kept;
}

void TfLiteModelDelete(TfLiteModel *model)
{
    if (!model || atomic_fetch_sub(&model->references, 1) != 1)
        return;
    if (model->descriptor >= 0)
        close(model->descriptor);
    free(model->copy);
    free(model->path);
    free(model);
}

tenon_status model_load(const TfLiteModel *model, tenon_runtime *runtime, tenon_model_options options,
                        tenon_model **loaded, tenon_failure *why)
{
    *loaded = NULL;
    options.size = sizeof options;
    if (is_still_at_path(model)) {
        options.path = model->path;
        tenon_status status = tenon_model_load(runtime, &options, loaded, why);
        if (status != TENON_ERROR_IO && is_still_at_path(model))
            return status;
        tenon_model_release(*loaded, NULL);
        *loaded = NULL;
        options.path = NULL;
        if (options.declared)
            options.declared(options.declared_self, NULL);
    }
    options.data = model->data;
    options.bytes = model->bytes;
    if (options.data)
        return tenon_model_load(runtime, &options, loaded, why);
    void *whole = malloc(model->bytes);
    options.data = whole;
    tenon_status status = whole ? read_start(model, whole, model->bytes, why) : out_of_memory(why);
    if (status == TENON_OK)
        status = tenon_model_load(runtime, &options, loaded, why);
    free(whole);
    return status;
}
