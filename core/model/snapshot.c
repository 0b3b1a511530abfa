#include "core/model/snapshot.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/statfs.h>
#include <time.h>
#include <unistd.h>

#include "core/base/pages.h"

enum { MAX_TRIES = 3 };

/* A file's times advance with the kernel's tick, which is 10 ms at most, so a write can go unseen within the
 * tick of the one before. A file is therefore read only once its last change is two ticks old. A writer that
 * still has it open gets longer to go on, but not for ever: a program may well keep its temporary file open.
 */
enum { SETTLE_MS = 20, WRITER_PAUSE_MS = 500, RECENT_MS = 5000, POLL_MS = 5 };

typedef enum writers { WRITERS_NONE, WRITERS_SOME, WRITERS_UNKNOWN } writers;

tenon_status fail_on_file(call *c, const char *verb, const char *path)
{
    return FAIL(c, errno == ENOMEM ? TENON_ERROR_MEMORY : TENON_ERROR_IO, NULL, "cannot %s %s: %s", verb,
                path, strerror(errno));
}

tenon_status fail_as_changed(call *c, const char *path)
{
    return FAIL(c, TENON_ERROR_IO, NULL, "%s changed while the model was being loaded; load it again", path);
}

static bool same_time(struct timespec a, struct timespec b)
{
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

/* `cp -p` sets the time of modification back, so that of the last change counts too. That also moves when
 * another file is renamed over this one, which leaves the contents alone. */
bool snapshot_is_current(const snapshot *taken, const struct stat *now)
{
    const struct stat *then = &taken->version;
    return now->st_dev == then->st_dev && now->st_ino == then->st_ino && now->st_size == then->st_size &&
           same_time(now->st_mtim, then->st_mtim) &&
           (same_time(now->st_ctim, then->st_ctim) || now->st_nlink < then->st_nlink);
}

/* A time well in the future comes from another clock, and counts as long ago. */
static double ms_since_change(const struct stat *file)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    double age = difftime(now.tv_sec, file->st_ctim.tv_sec) * 1e3 +
                 (double)(now.tv_nsec - file->st_ctim.tv_nsec) / 1e6;
    return age < -SETTLE_MS ? RECENT_MS : age;
}

/* The kernel grants a read lease only while nobody has the file open for writing, and only to its owner. A
 * writer that comes during that moment sends a signal, so this asks for one that is ignored by default. */
static writers find_writers(int fd)
{
    if (fcntl(fd, F_SETSIG, SIGURG) != 0 || fcntl(fd, F_SETLEASE, F_RDLCK) != 0)
        return errno == EAGAIN ? WRITERS_SOME : WRITERS_UNKNOWN;
    fcntl(fd, F_SETLEASE, F_UNLCK);
    return WRITERS_NONE;
}

/* Returns false if the file changes meanwhile. */
static bool wait_until_settled(int fd, snapshot *taken)
{
    for (double age; (age = ms_since_change(&taken->version)) < RECENT_MS;) {
        writers found = find_writers(fd);
        taken->may_be_partial = found != WRITERS_NONE;
        if (age >= (found == WRITERS_SOME ? WRITER_PAUSE_MS : SETTLE_MS))
            break;
        nanosleep(&(struct timespec){.tv_nsec = POLL_MS * 1000000L}, NULL);
        struct stat now;
        if (fstat(fd, &now) == 0 && !snapshot_is_current(taken, &now))
            return false;
    }
    return true;
}

/* A write through a mapping moves the times only if its page is clean. Where the kernel will not tell whether
 * there is a writer, flushing the file makes them all so. A read-only file system has nothing to flush. */
static bool shows_next_write(int fd)
{
    writers found = find_writers(fd);
    return found == WRITERS_UNKNOWN ? fsync(fd) == 0 || errno == EINVAL || errno == EROFS
                                    : found == WRITERS_NONE;
}

/* Only the kernel sets the time of the last change, and no program can set it back. It tells versions apart
 * unless it is coarse, as on FAT and in built images, or a writer may come through a mapping unnoticed, as
 * any can on tmpfs. */
static bool has_lasting_version(int fd, const snapshot *taken)
{
    enum { COARSE_NS = 1000000 };
    struct statfs system;
    return taken->version.st_ctim.tv_nsec % COARSE_NS && !taken->may_be_partial &&
           fstatfs(fd, &system) == 0 && system.f_type != TMPFS_MAGIC && shows_next_write(fd);
}

/* Returns how many bytes there were, or -1. */
static ssize_t read_all(int fd, char *data, size_t bytes)
{
    size_t done = 0;
    while (done < bytes) {
        ssize_t got = pread(fd, data + done, bytes - done, (off_t)done);
        if (got == 0)
            break;
        if (got < 0 && errno != EINTR)
            return -1;
        done += got > 0 ? (size_t)got : 0;
    }
    return (ssize_t)done;
}

static tenon_status read_version(call *c, int fd, const char *path, snapshot *taken, bool *is_whole)
{
    struct stat *file = &taken->version;
    if (fstat(fd, file) != 0)
        return fail_on_file(c, "read", path);
    if (!S_ISREG(file->st_mode))
        return FAIL(c, TENON_ERROR_IO, NULL, "%s is %s", path,
                    S_ISDIR(file->st_mode) ? "a directory" : "not a regular file");
    if ((uint64_t)file->st_size > MAX_FILE_BYTES)
        return FAIL(c, TENON_ERROR_LIMIT, NULL, "%s is larger than %llu GiB", path, MAX_FILE_BYTES >> 30);
    if (!wait_until_settled(fd, taken))
        return TENON_OK;
    taken->has_lasting_version = taken->has_lasting_version && has_lasting_version(fd, taken);

    ssize_t got = 0;
    if (file->st_size) {
        void *data = pages_map((size_t)file->st_size);
        if (!data)
            return fail_on_file(c, "read", path);
        taken->data = data;
        taken->bytes = (size_t)file->st_size;
        got = read_all(fd, data, taken->bytes);
        /* The kernel would otherwise fill discarded pages in again, to make huge ones. */
        madvise(data, taken->bytes, MADV_NOHUGEPAGE);
        mprotect(data, taken->bytes, PROT_READ);
    }
    struct stat after;
    if (got < 0 || fstat(fd, &after) != 0)
        return fail_on_file(c, "read", path);
    *is_whole = got == file->st_size && snapshot_is_current(taken, &after);
    return TENON_OK;
}

tenon_status snapshot_take(call *c, const char *path, bool judges_version, snapshot *taken)
{
    for (int tries = 0; tries < MAX_TRIES; tries++) {
        int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a FIFO must not block */
        if (fd < 0)
            return fail_on_file(c, "open", path);
        bool is_whole = false;
        *taken = (snapshot){.data = "", .has_lasting_version = judges_version};
        tenon_status status = read_version(c, fd, path, taken, &is_whole);
        close(fd);
        if (is_whole)
            return TENON_OK;
        snapshot_free(taken);
        TENON_TRY(status);
    }
    return fail_as_changed(c, path);
}

void snapshot_free(const snapshot *taken)
{
    if (taken->bytes)
        munmap((void *)taken->data, taken->bytes);
}
