#include "mappings.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "descriptors.h"

typedef struct mapping {
    LIST_ENTRY(mapping) link;
    const void *key; /* as the caller gave it */
    void *data;
    size_t bytes;
    int fd;
    ino_t inode; /* of its file */
    bool lost;
    void *copy; /* these two last for one fork */
    int copy_fd;
} mapping;

/* Fork handlers take no argument, so these are the library's. Unloading it removes the handlers. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(mapping_list, mapping) all;
static pthread_once_t registration = PTHREAD_ONCE_INIT;
static int registration_error;

void *map_memory_file(size_t bytes, int *fd)
{
    /* Growing a file past the limit would end the application with SIGXFSZ. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes > limit.rlim_cur) {
        errno = EFBIG;
        return NULL;
    }
    int file = OPEN_ABOVE_STDIO(memfd_create("tenon", MFD_CLOEXEC | MFD_ALLOW_SEALING));
    if (file < 0)
        return NULL;
    void *data = MAP_FAILED;
    if (ftruncate(file, (off_t)bytes) == 0 && fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) == 0)
        data = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (data != MAP_FAILED) {
        *fd = file;
        return data;
    }
    int error = errno;
    close(file);
    errno = error;
    return NULL;
}

static ino_t inode_of(int fd)
{
    struct stat file;
    return fd >= 0 && fstat(fd, &file) == 0 ? file.st_ino : 0;
}

/* A daemon may close all its descriptors after a fork, and then reuse their numbers. */
static void check_descriptor(mapping *m)
{
    if (inode_of(m->fd) != m->inode) {
        m->fd = -1;
        m->inode = 0;
        m->lost = true;
    }
}

/* The copy is made before the fork, since afterwards the parent may already be writing its next input. */
static void before_fork(void)
{
    int error = errno;
    pthread_mutex_lock(&lock);
    for (mapping *m = LIST_FIRST(&all); m; m = LIST_NEXT(m, link)) {
        check_descriptor(m);
        m->copy = m->fd >= 0 ? map_memory_file(m->bytes, &m->copy_fd) : map_zeros(NULL, m->bytes, 0);
        if (m->copy)
            memcpy(m->copy, m->data, m->bytes);
    }
    errno = error;
}

static void in_parent(void)
{
    int error = errno;
    for (mapping *m = LIST_FIRST(&all); m; m = LIST_NEXT(m, link)) {
        if (m->copy)
            munmap(m->copy, m->bytes);
        if (m->copy && m->fd >= 0)
            close(m->copy_fd);
    }
    pthread_mutex_unlock(&lock);
    errno = error;
}

static bool adopt_copy(mapping *m)
{
    bool adopted = mremap(m->copy, m->bytes, m->bytes, MREMAP_MAYMOVE | MREMAP_FIXED, m->data) != MAP_FAILED;
    if (m->fd >= 0) {
        adopted = adopted && dup3(m->copy_fd, m->fd, O_CLOEXEC) >= 0;
        close(m->copy_fd);
        m->inode = inode_of(m->fd);
    }
    return adopted;
}

static void in_child(void)
{
    for (mapping *m = LIST_FIRST(&all); m; m = LIST_NEXT(m, link)) {
        if (!m->copy || !adopt_copy(m)) {
            m->lost = true;
            map_zeros(m->data, m->bytes, MAP_FIXED);
        }
    }
    pthread_mutex_unlock(&lock);
}

static void register_handlers(void)
{
    registration_error = pthread_atfork(before_fork, in_parent, in_child);
}

bool mapping_track(void *data, size_t bytes, int fd)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t lead = -(uintptr_t)data % page;
    if (fd < 0 && bytes < lead + page)
        return true;
    pthread_once(&registration, register_handlers);
    mapping *m = registration_error ? NULL : malloc(sizeof *m);
    if (!m)
        return false;
    *m = (mapping){.key = data,
                   .data = (char *)data + lead,
                   .bytes = fd < 0 ? (bytes - lead) / page * page : bytes,
                   .fd = fd,
                   .inode = inode_of(fd)};
    pthread_mutex_lock(&lock);
    LIST_INSERT_HEAD(&all, m, link);
    pthread_mutex_unlock(&lock);
    return true;
}

void mapping_untrack(const void *data)
{
    pthread_mutex_lock(&lock);
    mapping *m = LIST_FIRST(&all);
    while (m && m->key != data)
        m = LIST_NEXT(m, link);
    if (m)
        LIST_REMOVE(m, link);
    pthread_mutex_unlock(&lock);
    free(m);
}

bool mappings_were_lost(void)
{
    bool any = false;
    pthread_mutex_lock(&lock);
    for (mapping *m = LIST_FIRST(&all); m; m = LIST_NEXT(m, link)) {
        check_descriptor(m);
        any = any || m->lost;
    }
    pthread_mutex_unlock(&lock);
    return any;
}
