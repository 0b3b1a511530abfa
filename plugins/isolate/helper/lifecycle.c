/* Loading, opening and closing the plugin. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "core/host/allocator.h"
#include "core/host/ledger.h"
#include "helper.h"

static char *description;
static size_t description_bytes;
static const char *allocator_key;

tenon_status serve_greet(job *j)
{
    void *page = mmap(NULL, sizeof(control), PROT_READ, MAP_SHARED, j->fd, 0);
    if (page == MAP_FAILED)
        return FAIL(&j->call, TENON_ERROR_MEMORY, NULL, "the helper process cannot map shared memory: %s",
                    strerror(errno));
    control_page = page;
    return TENON_OK;
}

static void write_text(FILE *to, const char *text)
{
    fprintf(to, "%s%c", text ? text : "", '\0');
}

static tenon_status describe(job *j, const tenon_plugin *described)
{
    FILE *to = open_memstream(&description, &description_bytes);
    if (!to)
        return FAIL(&j->call, TENON_ERROR_MEMORY, NULL, "the helper process is out of memory");
    write_text(to, described->name);
    write_text(to, described->version);
    write_text(to, described->summary);
    for (uint32_t i = 0; described->options && i < described->option_count; i++) {
        tenon_option option;
        copy_sized(&option, sizeof option,
                   (const char *)described->options + (size_t)i * described->options->size);
        fprintf(to, "%d%c%" PRId64 "%c%" PRId64 "%c", (int)option.type, '\0', option.least, '\0', option.most,
                '\0');
        write_text(to, option.name);
        write_text(to, option.default_value);
        write_text(to, option.help);
        write_text(to, option.choices);
    }
    return fclose(to) == 0 ? TENON_OK
                           : FAIL(&j->call, TENON_ERROR_MEMORY, NULL, "the helper process is out of memory");
}

/* An allocator that is not in this process is the application's, and serves only the sessions' arenas. */
static void apply_allocator_key(void)
{
    guest.core_values[PLUGIN_ALLOCATOR].text = allocator_key;
    if (!allocator_supplier_of(&guest))
        guest.core_values[PLUGIN_ALLOCATOR].text = "";
}

/* The image stays mapped, and the library loaded, until the process ends. */
tenon_status serve_load(job *j)
{
    mapping image;
    TENON_TRY(map_image(j, &image));
    const tenon_isolation *isolation = image.root;
    static char limit[32];
    snprintf(limit, sizeof limit, "%" PRId64 " bytes", isolation->memory_limit);
    guest.core_values[PLUGIN_MEMORY_LIMIT] = (tenon_value){.number = isolation->memory_limit, .text = limit};
    allocator_key = isolation->allocator;
    guest.info.library = isolation->library;
    TENON_TRY(allocator_register_heap(&j->call, guest.host));
    apply_allocator_key();
    TENON_TRY(plugin_load_library(&j->call, &guest));
    TENON_TRY(plugin_accept(&j->call, &guest, plugin_describe(&guest)));
    TENON_TRY(describe(j, &guest.descriptor));
    j->results[0] = description_bytes;
    j->results[1] = guest.descriptor.abi_version;
    return TENON_OK;
}

tenon_status serve_describe(job *j)
{
    (void)j;
    tell_data(description, description_bytes);
    free(description);
    description = NULL;
    return TENON_OK;
}

/* The failures of these two go to the application as reports. */
tenon_status serve_destroy(job *j)
{
    plugin_destroy_backend(&j->call, &guest);
    return TENON_OK;
}

static void close_guest(call *c)
{
    ledger_reclaim_blocks(c, &guest);
    allocators_destroy(c, &guest);
    plugin_close(c, &guest);
}

tenon_status serve_close(job *j)
{
    close_guest(&j->call);
    return TENON_OK;
}

tenon_status serve_open(job *j)
{
    mapping image;
    TENON_TRY(map_image(j, &image));
    guest.setup = *(const tenon_setup *)image.root;
    guest.info.name = guest.setup.name;
    if (*guest.setup.cache)
        use_applications_store();
    tenon_status status = plugin_open(&j->call, &guest);
    if (status != TENON_OK) {
        call unwinding;
        begin_call(&unwinding, TENON_PHASE_TEARDOWN);
        plugin_destroy_backend(&unwinding, &guest);
        close_guest(&unwinding);
        return status;
    }
    apply_allocator_key();
    const tenon_backend *backend = &guest.backend;
    offer offered;
    memset(&offered, 0, sizeof offered);
    offered.backend_flags = backend->flags;
    offered.has_backend = backend->execute != NULL;
    offered.has_evaluator = guest.evaluator.evaluate != NULL;
    offered.claims_custom = backend->infer != NULL;
    offered.recovers = backend->recover != NULL;
    offered.weighs_partitions = backend->wants_partition != NULL;
    offered.says_what_it_knows = backend->knows != NULL;
    for (int op = 0; backend->knows && op < TENON_OP_COUNT; op++)
        offered.knows[op] = backend->knows(backend->self, (tenon_op)op);
    tell_data(&offered, sizeof offered);
    return TENON_OK;
}
