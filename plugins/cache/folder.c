/* The folder as a whole: whether it can be trusted, and keeping it within its size. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

#include "cache.h"
#include "plugins/common/descriptors.h"

bool is_own(const struct stat *file)
{
    return (file->st_uid == geteuid() || file->st_uid == 0) && !(file->st_mode & (S_IWGRP | S_IWOTH));
}

int folder_open_file(int folder, const char *name, int flags, mode_t mode)
{
    return OPEN_ABOVE_STDIO(openat(folder, name, flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, mode));
}

void stamp_name(char stamp[NAME_CAPACITY], const char *entry)
{
    snprintf(stamp, NAME_CAPACITY, "%.*s" STAMP_SUFFIX, NAME_LENGTH, entry);
}

static int open_directory(const char *path)
{
    return OPEN_ABOVE_STDIO(open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

static int make_with_parents(const cache *self)
{
    char path[sizeof self->path];
    memcpy(path, self->path, sizeof path);
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        (void)mkdir(path, 0700); /* the last one says what is wrong */
    }
    return mkdir(path, 0700) == 0 || errno == EEXIST ? 0 : errno;
}

int folder_open(const cache *self, bool creates, int *folder)
{
    if ((*folder = open_directory(self->path)) < 0 && errno == ENOENT && creates) {
        int cause = make_with_parents(self);
        if (cause)
            return cause;
        *folder = open_directory(self->path);
    }
    if (*folder < 0)
        return errno;
    struct stat about;
    int cause = fstat(*folder, &about) != 0 ? errno : is_own(&about) ? 0 : CAUSE_FOREIGN;
    if (cause)
        close(*folder);
    return cause;
}

typedef struct listed_entry {
    char name[NAME_LENGTH + 1];
    uint64_t bytes;
    struct timespec used;
} listed_entry;

typedef struct listing {
    int folder;
    listed_entry *entries;
    size_t count, capacity;
    uint64_t total;
} listing;

static uint64_t bytes_on_disk(const struct stat *file)
{
    uint64_t allocated = (uint64_t)file->st_blocks * 512;
    return allocated > (uint64_t)file->st_size ? allocated : (uint64_t)file->st_size;
}

static bool look_at(int folder, const char *name, struct stat *file)
{
    return fstatat(folder, name, file, AT_SYMLINK_NOFOLLOW) == 0;
}

/* A writer locks its file before it gives it a size, so an empty one may be brand new. */
static bool is_abandoned(int folder, const char *name, const struct stat *file)
{
    enum { LONG_AGO_S = 60 };
    if (!file->st_size && difftime(time(NULL), file->st_mtime) < LONG_AGO_S)
        return false;
    int fd = folder_open_file(folder, name, O_RDONLY, 0);
    bool is_free = fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) == 0;
    if (fd >= 0)
        close(fd);
    return is_free;
}

static void add_entry(listing *all, const char *name, const struct stat *file)
{
    listed_entry entry = {.bytes = bytes_on_disk(file), .used = file->st_mtim};
    memcpy(entry.name, name, NAME_LENGTH);
    char stamp[NAME_CAPACITY];
    struct stat stamped;
    stamp_name(stamp, name);
    if (file->st_size >= LARGE_BYTES && look_at(all->folder, stamp, &stamped)) {
        entry.bytes += bytes_on_disk(&stamped);
        entry.used = stamped.st_mtim;
    }
    if (all->count == all->capacity) {
        listed_entry *larger = reallocarray(all->entries, 2 * all->capacity + 16, sizeof *larger);
        if (!larger)
            return;
        all->entries = larger;
        all->capacity = 2 * all->capacity + 16;
    }
    all->entries[all->count++] = entry;
    all->total += entry.bytes;
}

/* Files with other names are somebody else's, and are neither counted nor removed. */
static void list_file(listing *all, const char *name)
{
    static const char digits[] = "0123456789abcdef";
    struct stat file;
    if (strncmp(name, NAME_PREFIX, PREFIX_LENGTH) != 0 ||
        PREFIX_LENGTH + strspn(name + PREFIX_LENGTH, digits) != NAME_LENGTH ||
        !look_at(all->folder, name, &file) || !S_ISREG(file.st_mode))
        return;
    const char *suffix = name + NAME_LENGTH;
    if (!*suffix) {
        add_entry(all, name, &file);
    } else if (strcmp(suffix, STAMP_SUFFIX) == 0) {
        char entry[NAME_LENGTH + 1] = "";
        memcpy(entry, name, NAME_LENGTH);
        if (!look_at(all->folder, entry, &file) && errno == ENOENT)
            unlinkat(all->folder, name, 0);
    } else if (*suffix == '.' && strspn(suffix + 1, digits) == SUFFIX_LENGTH - 1 && !suffix[SUFFIX_LENGTH]) {
        if (!is_abandoned(all->folder, name, &file) || unlinkat(all->folder, name, 0) != 0)
            all->total += bytes_on_disk(&file);
    }
}

static int by_last_use(const void *left, const void *right)
{
    struct timespec a = ((const listed_entry *)left)->used, b = ((const listed_entry *)right)->used;
    if (a.tv_sec != b.tv_sec)
        return a.tv_sec < b.tv_sec ? -1 : 1;
    return (a.tv_nsec > b.tv_nsec) - (a.tv_nsec < b.tv_nsec);
}

/* A process that has an entry mapped keeps its bytes, since only the name goes. */
void folder_trim(const cache *self, int folder)
{
    int fd = folder_open_file(folder, ".", O_RDONLY | O_DIRECTORY, 0);
    DIR *directory = fd >= 0 ? fdopendir(fd) : NULL;
    if (!directory) {
        if (fd >= 0)
            close(fd);
        return;
    }
    listing all = {.folder = folder};
    for (const struct dirent *each; (each = readdir(directory));)
        list_file(&all, each->d_name);
    closedir(directory);
    if (all.count && all.total > self->max_bytes)
        qsort(all.entries, all.count, sizeof *all.entries, by_last_use);
    for (size_t i = 0; i < all.count && all.total > self->max_bytes; i++) {
        char stamp[NAME_CAPACITY];
        stamp_name(stamp, all.entries[i].name);
        if (unlinkat(folder, all.entries[i].name, 0) == 0 || errno == ENOENT)
            all.total -= all.entries[i].bytes;
        unlinkat(folder, stamp, 0);
    }
    free(all.entries);
}
