/* Loading, opening and closing the plugin. */
#include <dlfcn.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "helper.h"

hosted guest;

static char *description;
static size_t description_bytes;

tenon_status serve_greet(job *j)
{
    void *page = mmap(NULL, sizeof(control), PROT_READ, MAP_SHARED, j->fd, 0);
    if (page == MAP_FAILED)
        return FAIL(j, TENON_ERROR_MEMORY, "the helper process cannot map shared memory: %s",
                    strerror(errno));
    guest.control = page;
    return TENON_OK;
}

static void write_text(FILE *to, const char *text)
{
    fprintf(to, "%s%c", text ? text : "", '\0');
}

static tenon_status describe(job *j, const tenon_plugin *plugin)
{
    FILE *to = open_memstream(&description, &description_bytes);
    if (!to)
        return FAIL(j, TENON_ERROR_MEMORY, "the helper process is out of memory");
    write_text(to, plugin->name);
    write_text(to, plugin->version);
    write_text(to, plugin->summary);
    for (uint32_t i = 0; plugin->options && i < plugin->option_count; i++) {
        tenon_option option;
        copy_sized(&option, sizeof option, (const char *)plugin->options + (size_t)i * plugin->options->size);
        fprintf(to, "%d%c%" PRId64 "%c%" PRId64 "%c", (int)option.type, '\0', option.least, '\0', option.most,
                '\0');
        write_text(to, option.name);
        write_text(to, option.default_value);
        write_text(to, option.help);
        write_text(to, option.choices);
    }
    return fclose(to) == 0 ? TENON_OK : FAIL(j, TENON_ERROR_MEMORY, "the helper process is out of memory");
}

/* The image stays mapped, and the library loaded, until the process ends. */
tenon_status serve_load(job *j)
{
    mapping image;
    TENON_TRY(map_image(j, &image));
    guest.order = image.root;
    const char *path = guest.order->library;
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return FAIL(j, TENON_ERROR_PLUGIN, "cannot load %s: %s", path, dlerror());
    void *symbol = dlsym(library, "tenon_plugin_entry");
    if (!symbol)
        return FAIL(j, TENON_ERROR_PLUGIN, "%s is not a Tenon plugin: it does not export tenon_plugin_entry",
                    path);
    tenon_plugin_entry_fn *entry;
    memcpy(&entry, &symbol, sizeof symbol);
    copy_sized(&guest.descriptor, sizeof guest.descriptor, entry(1, TENON_ABI_VERSION));

    /* The core refuses another version, whose descriptor may look different from there on. */
    uint32_t version = guest.descriptor.abi_version;
    bool is_readable = version >= 1 && version <= TENON_ABI_VERSION;
    if (is_readable && !guest.descriptor.open)
        return FAIL(j, TENON_ERROR_PLUGIN, "the plugin's descriptor lacks its `open`");
    TENON_TRY(describe(j, is_readable ? &guest.descriptor : &(tenon_plugin){0}));
    j->results[0] = description_bytes;
    j->results[1] = version;
    return TENON_OK;
}

tenon_status serve_describe(job *j)
{
    tell_data(j, description, description_bytes);
    free(description);
    description = NULL;
    return TENON_OK;
}

tenon_status serve_destroy(job *j)
{
    tenon_backend backend = guest.backend;
    guest.backend = (tenon_backend){0};
    return backend.destroy ? backend.destroy(backend.self, &j->call) : TENON_OK;
}

tenon_status serve_open(job *j)
{
    mapping image;
    TENON_TRY(map_image(j, &image));
    guest.setup = image.root;
    guest.is_opening = true;
    tenon_status status = guest.descriptor.open(&j->call, guest.setup, &guest.state);
    guest.is_opening = false;
    if (status != TENON_OK) {
        job side;
        begin_side_job(&side, j);
        end_side_job(&side, serve_destroy(&side));
        reclaim_blocks(j, false);
        return status;
    }
    const tenon_backend *backend = &guest.backend;
    offer offered;
    memset(&offered, 0, sizeof offered);
    offered.backend_flags = backend->flags;
    offered.has_backend = backend->execute != NULL;
    offered.has_evaluator = guest.evaluator.evaluate != NULL;
    offered.claims_custom = backend->infer != NULL;
    offered.recovers = backend->recover != NULL;
    offered.says_what_it_knows = backend->knows != NULL;
    for (int op = 0; backend->knows && op < TENON_OP_COUNT; op++)
        offered.knows[op] = backend->knows(backend->self, (tenon_op)op);
    tell_data(j, &offered, sizeof offered);
    return TENON_OK;
}

tenon_status serve_close(job *j)
{
    reclaim_blocks(j, true);
    tenon_status status = guest.descriptor.close ? guest.descriptor.close(&j->call, guest.state) : TENON_OK;
    reclaim_heap(j, true);
    return status;
}
