#include "tools/io/module.h"

#include "tools/io/output.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct module {
    const char *file, *purpose, *library;
    const void *table;
} module;

/* The path of `name` in a `folder` beside `file`, or NULL if there is no such file. */
static char *find_beside(const char *file, const char *folder, const char *name)
{
    char real[PATH_MAX];
    if (!file || !realpath(file, real))
        return NULL;
    char *path = must_format("%.*s%s%s", (int)(basename(real) - real), real, folder, name);
    if (access(path, F_OK) == 0)
        return path;
    free(path);
    return NULL;
}

/* Modules lie beside the program in a build folder and in the wheel, and below libtenon in an installation,
 * which may have been moved. */
static char *find_module(const char *name)
{
    Dl_info library;
    char *path = find_beside("/proc/self/exe", "", name);
    if (!path && dladdr(tenon_version(), &library))
        path = find_beside(library.dli_fname, "tenon/command/", name);
    return path ? path : must_format("%s/%s", MODULE_DIRECTORY, name);
}

static const void *load(module *wanted, bool is_needed)
{
    if (wanted->table)
        return wanted->table;
    char *path = find_module(wanted->file);
    void *handle = dlopen(path, RTLD_NOW);
    const char *const *version = handle ? dlsym(handle, "tenon_codec") : NULL;
    if (version && strcmp(*version, PACKAGE_VERSION) == 0)
        wanted->table = version;
    else if (is_needed && version)
        print_error("%s belongs to Tenon %s, not to %s", path, *version, PACKAGE_VERSION);
    else if (is_needed && access(path, F_OK) != 0)
        print_error("%s need %s, and tenon was built without it: there is no %s", wanted->purpose,
                    wanted->library, path);
    else if (is_needed)
        print_error("%s need %s: %s", wanted->purpose, wanted->library, dlerror());
    free(path);
    return wanted->table;
}

const picture_codec *picture_module(void)
{
    static module pictures = {"tenon-pictures.so", "pictures", "stb", NULL};
    return load(&pictures, true);
}

const sound_codec *sound_module(void)
{
    static module sounds = {"tenon-sounds.so", "sound files", "libsndfile", NULL};
    return load(&sounds, true);
}

const hash_codec *hash_module(void)
{
    static module hash = {"tenon-hash.so", "the hashes of models", "Nettle", NULL};
    return load(&hash, true);
}

const archive_codec *archive_module(bool is_needed)
{
    static module archives = {"tenon-archives.so", "archives such as .npz", "libzip", NULL};
    return load(&archives, is_needed);
}
