/* One entry: writing it so that it appears whole, and knowing that it still is.
 *
 * To read all of a large entry would take as long as the rest of a load. So once it has been checked, a stamp
 * records the file's identity and times, which any write changes, and the boot, which a power failure ends.
 */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <unistd.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "cache.h"
#include "plugins/common/clock.h"

/* A write within the same tick as the last would leave a file's times alone. So an entry is dated back by
 * more than the coarsest tick, and one with a recent date gets no stamp. */
enum { TICK_S = 2, CHUNK_BYTES = 16 << 10 };

typedef struct trailer {
    char format[8];
    uint64_t bytes;
    tenon_digest name;
    uint64_t checksum[2];
} trailer;

typedef struct stamp {
    uint64_t numbers[7];
    char boot[sizeof((cache *)0)->boot];
} stamp;

static trailer trailer_for(const entry_name *name, uint64_t bytes, const XXH3_state_t *hash)
{
    XXH128_hash_t sum = XXH3_128bits_digest(hash);
    return (trailer){"tenon 1", bytes, name->digest, {sum.low64, sum.high64}};
}

static stamp stamp_for(const cache *self, const struct stat *file)
{
    stamp made = {.numbers = {file->st_dev, file->st_ino, (uint64_t)file->st_size,
                              (uint64_t)file->st_mtim.tv_sec, (uint64_t)file->st_mtim.tv_nsec,
                              (uint64_t)file->st_ctim.tv_sec, (uint64_t)file->st_ctim.tv_nsec}};
    memcpy(made.boot, self->boot, sizeof made.boot);
    return made;
}

/* Writing past the process's limit would end it with SIGXFSZ. */
static bool may_write(uint64_t bytes)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY || bytes <= limit.rlim_cur;
}

static int write_all(int fd, const void *data, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        ssize_t written = write(fd, (const char *)data + done, bytes - done);
        if (written == 0 || (written < 0 && errno != EINTR))
            return written ? errno : EIO;
        done += written > 0 ? (size_t)written : 0;
    }
    return 0;
}

static int read_all(int fd, void *data, size_t bytes, uint64_t offset)
{
    for (size_t done = 0; done < bytes;) {
        ssize_t got = pread(fd, (char *)data + done, bytes - done, (off_t)(offset + done));
        if (got == 0 || (got < 0 && errno != EINTR))
            return got ? errno : CAUSE_DAMAGED;
        done += got > 0 ? (size_t)got : 0;
    }
    return 0;
}

/* A stamp that is missing or torn only costs a check. One that outlasts the boot must follow the data to the
 * disk. */
static void put_stamp(const cache *self, int folder, const entry_name *name, int entry,
                      const struct stat *file)
{
    if (!may_write(sizeof(stamp)) || difftime(time(NULL), file->st_mtime) < TICK_S ||
        (self->verify == VERIFY_CHANGED && fsync(entry) != 0))
        return;
    char text[NAME_CAPACITY];
    stamp_name(text, name->text);
    unlinkat(folder, text, 0);
    int fd = folder_open_file(folder, text, O_WRONLY | O_CREAT | O_EXCL, 0600);
    if (fd < 0)
        return;
    stamp made = stamp_for(self, file);
    write_all(fd, &made, sizeof made);
    close(fd);
}

/* It also notes the use. */
static bool has_stamp(const cache *self, int folder, const entry_name *name, const struct stat *file)
{
    char text[NAME_CAPACITY];
    stamp_name(text, name->text);
    int fd = folder_open_file(folder, text, O_RDONLY, 0);
    if (fd < 0)
        return false;
    stamp found, wanted = stamp_for(self, file);
    struct stat about;
    bool fits = fstat(fd, &about) == 0 && is_own(&about) && read_all(fd, &found, sizeof found, 0) == 0 &&
                memcmp(&found, &wanted, sizeof found) == 0;
    if (fits)
        futimens(fd, NULL);
    close(fd);
    return fits;
}

static int check_contents(int fd, const entry_name *name, uint64_t bytes)
{
    XXH3_state_t hash;
    XXH3_128bits_reset(&hash);
    char chunk[CHUNK_BYTES];
    for (uint64_t done = 0; done < bytes; done += sizeof chunk) {
        size_t part = bytes - done < sizeof chunk ? (size_t)(bytes - done) : sizeof chunk;
        int cause = read_all(fd, chunk, part, done);
        if (cause)
            return cause;
        XXH3_128bits_update(&hash, chunk, part);
    }
    trailer found, wanted = trailer_for(name, bytes, &hash);
    int cause = read_all(fd, &found, sizeof found, bytes);
    return cause ? cause : memcmp(&found, &wanted, sizeof found) == 0 ? 0 : CAUSE_DAMAGED;
}

static int check(const cache *self, int folder, const entry_name *name, int fd, size_t *bytes)
{
    struct stat file;
    if (fstat(fd, &file) != 0)
        return errno;
    if (!is_own(&file))
        return CAUSE_FOREIGN;
    if (!S_ISREG(file.st_mode) || file.st_size <= (off_t)sizeof(trailer) ||
        (uint64_t)file.st_size > SIZE_MAX / 2)
        return CAUSE_DAMAGED;
    *bytes = (size_t)file.st_size - sizeof(trailer);
    bool is_large = file.st_size >= LARGE_BYTES;
    bool is_stamped = is_large && has_stamp(self, folder, name, &file);
    int cause = is_stamped && self->verify != VERIFY_ALWAYS ? 0 : check_contents(fd, name, *bytes);
    if (!cause && !is_large)
        futimens(fd, NULL);
    if (!cause && is_large && !is_stamped)
        put_stamp(self, folder, name, fd, &file);
    if (cause == CAUSE_DAMAGED && is_stamped) { /* it must not vouch for the entry to another process */
        char text[NAME_CAPACITY];
        stamp_name(text, name->text);
        unlinkat(folder, text, 0);
    }
    return cause;
}

int entry_find(const cache *self, int folder, const entry_name *name, int *fd, size_t *bytes)
{
    if ((*fd = folder_open_file(folder, name->text, O_RDONLY, 0)) < 0)
        return errno;
    int cause = check(self, folder, name, *fd, bytes);
    if (cause)
        close(*fd);
    return cause;
}

static uint64_t padding_after(uint64_t bytes)
{
    return -bytes % TENON_ALIGNMENT;
}

static int write_contents(int fd, const entry_name *name, const tenon_piece *pieces, uint32_t count)
{
    static const char zeros[TENON_ALIGNMENT];
    XXH3_state_t hash;
    XXH3_128bits_reset(&hash);
    uint64_t bytes = 0;
    for (uint64_t i = 0; i < 2 * (uint64_t)count; i++) {
        tenon_piece piece = i % 2 ? pieces[i / 2] : (tenon_piece){zeros, (size_t)padding_after(bytes)};
        int cause = write_all(fd, piece.data, piece.bytes);
        if (cause)
            return cause;
        XXH3_128bits_update(&hash, piece.data, piece.bytes);
        bytes += piece.bytes;
    }
    trailer end = trailer_for(name, bytes, &hash);
    return write_all(fd, &end, sizeof end);
}

/* The file has its size from the start, so that every process that makes room counts it. */
static int fill(const cache *self, int folder, int fd, const entry_name *name, const tenon_piece *pieces,
                uint32_t count, uint64_t bytes)
{
    (void)flock(fd, LOCK_EX | LOCK_NB); /* where there are no locks, nothing counts as abandoned */
    if (ftruncate(fd, (off_t)bytes) != 0)
        return errno;
    if (bytes < LARGE_BYTES)
        return write_contents(fd, name, pieces, count);
    folder_trim(self, folder);
    /* A disk that is too full is not filled up first. */
    if (fallocate(fd, 0, 0, (off_t)bytes) != 0 && (errno == ENOSPC || errno == EDQUOT))
        return errno;
    int cause = write_contents(fd, name, pieces, count);
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {.tv_sec = time(NULL) - (time_t)2 * TICK_S}};
    futimens(fd, times);
    return cause;
}

static int create_temporary(int folder, const entry_name *name, char temporary[NAME_CAPACITY])
{
    enum { MAX_TRIES = 16 };
    int fd = -1;
    for (int i = 0; i < MAX_TRIES && fd < 0 && (!i || errno == EEXIST); i++) {
        snprintf(temporary, NAME_CAPACITY, "%.*s.%016" PRIx64, NAME_LENGTH, name->text,
                 (monotonic_ns() + (uint64_t)i) ^ (uint64_t)gettid() << 40);
        fd = folder_open_file(folder, temporary, O_WRONLY | O_CREAT | O_EXCL, 0400);
    }
    return fd;
}

/* A model has two large entries. Were either over half of the limit, each load could evict one to write the
 * other. */
int entry_keep(const cache *self, int folder, const entry_name *name, const tenon_piece *pieces,
               uint32_t count)
{
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < count; i++)
        bytes += padding_after(bytes) + pieces[i].bytes;
    bytes += sizeof(trailer);
    if (bytes > self->max_bytes / 2)
        return CAUSE_TOO_LARGE;
    if (!may_write(bytes))
        return CAUSE_FILE_LIMIT;
    char temporary[NAME_CAPACITY];
    int fd = create_temporary(folder, name, temporary);
    if (fd < 0)
        return errno;
    int cause = fill(self, folder, fd, name, pieces, count, bytes);
    if (!cause && renameat(folder, temporary, folder, name->text) != 0)
        cause = errno;
    struct stat file;
    if (cause)
        unlinkat(folder, temporary, 0);
    else if (bytes >= LARGE_BYTES && fstat(fd, &file) == 0)
        put_stamp(self, folder, name, fd, &file);
    /* A file system on a network may only now say that it is full. */
    if (close(fd) != 0 && !cause) {
        cause = errno;
        unlinkat(folder, name->text, 0);
    }
    if (!cause)
        folder_trim(self, folder);
    return cause;
}
