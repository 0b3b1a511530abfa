/* ZIP files through libzip: NumPy's .npz, and the files that follow a TFLite model. */
#include "tools/codecs/codecs.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <zip.h>

enum { MAX_MEMBERS = 65536, MAX_DEFLATE_RATIO = 1032 };

typedef struct member {
    zip_t *archive;
    zip_file_t *file;
} member;

static zip_t *open_archive(const char *path, codec_error *why)
{
    int code;
    zip_t *archive = zip_open(path, ZIP_RDONLY, &code);
    if (!archive) {
        zip_error_t error;
        zip_error_init_with_code(&error, code);
        (void)FAIL_WITH(why, "%s",
                        code == ZIP_ER_NOZIP ? "it is damaged or cut short" : zip_error_strerror(&error));
        zip_error_fini(&error);
    }
    return archive;
}

static bool list_archive(const char *path, void (*each)(void *self, const char *name), void *self,
                         codec_error *why)
{
    zip_t *archive = open_archive(path, why);
    if (!archive)
        return false;
    zip_int64_t count = zip_get_num_entries(archive, 0);
    bool listed = count <= MAX_MEMBERS || FAIL_WITH(why, "it has over %d members", MAX_MEMBERS);
    for (zip_int64_t i = 0; listed && i < count; i++) {
        const char *name = zip_get_name(archive, (zip_uint64_t)i, 0);
        each(self, name ? name : "");
    }
    zip_discard(archive);
    return listed;
}

static ssize_t read_member(void *self, char *data, size_t bytes)
{
    zip_int64_t count = zip_fread(((member *)self)->file, data, bytes);
    if (count < 0)
        errno = EBADMSG;
    return (ssize_t)count;
}

static int close_member(void *self)
{
    member *m = self;
    if (m->file)
        zip_fclose(m->file);
    if (m->archive)
        zip_discard(m->archive);
    free(m);
    return 0;
}

/* The size is checked against the file's, since memory is allocated on its word. */
static bool find_member(member *m, const char *path, uint32_t index, uint64_t *bytes, codec_error *why)
{
    zip_stat_t about;
    struct stat whole;
    if (!(m->archive = open_archive(path, why)))
        return false;
    if (zip_stat_index(m->archive, index, 0, &about) != 0)
        return FAIL_WITH(why, "%s", zip_strerror(m->archive));
    if (about.comp_method != ZIP_CM_STORE && about.comp_method != ZIP_CM_DEFLATE)
        return FAIL_WITH(why, "it is compressed otherwise than by deflate");
    uint64_t ratio = about.comp_method == ZIP_CM_STORE ? 1 : MAX_DEFLATE_RATIO;
    if (stat(path, &whole) != 0 || about.comp_size > (uint64_t)whole.st_size ||
        about.size / ratio > about.comp_size)
        return FAIL_WITH(why, "it is damaged: it claims %llu bytes", (unsigned long long)about.size);
    *bytes = about.size;
    m->file = zip_fopen_index(m->archive, index, 0);
    return m->file || FAIL_WITH(why, "%s", zip_strerror(m->archive));
}

static FILE *open_member(const char *path, uint32_t index, uint64_t *bytes, codec_error *why)
{
    (void)FAIL_WITH(why, "out of memory");
    member *m = calloc(1, sizeof *m);
    cookie_io_functions_t functions = {.read = read_member, .close = close_member};
    FILE *file = m && find_member(m, path, index, bytes, why) ? fopencookie(m, "r", functions) : NULL;
    if (m && !file)
        close_member(m);
    return file; /* NOLINT(clang-analyzer-unix.Malloc): the stream owns the member */
}

MODULE_TABLE(archive_codec) = {PACKAGE_VERSION, list_archive, open_member};
