/* A debug-fail hook that appends a line to a file for each failure and warning.
 *     cc -shared -fPIC -o logbook.so hook.c $(pkg-config --cflags --libs tenon-plugin) */
#include <errno.h>
#include <stdio.h>
#include <tenon/plugin.h>

typedef struct logbook {
    const tenon_host *host; /* a hook gets no call */
    FILE *file;
} logbook;

static void hear(void *self, const tenon_failure *failure, const tenon_scene *scene)
{
    const logbook *book = self;
    fprintf(book->file, "%s: %s%s%s", book->host->phase_name(failure->phase), failure->plugin,
            *failure->plugin ? ": " : "", failure->message);
    if (scene->node)
        fprintf(book->file, " (at %s)", tenon_op_name(scene->node->op));
    fputc('\n', book->file);
    fflush(book->file);
}

static tenon_status open_plugin(tenon_call *call, const tenon_setup *setup, void **state)
{
    const char *path = setup->values[0]->text;
    logbook *book = *state = call->host->alloc(call, 1, sizeof *book);
    if (!book)
        return TENON_ERROR_MEMORY;
    /* If opening fails, the core undoes these two. It cannot close a file, so that comes last. */
    TENON_TRY(call->host->register_hook(
        call, &(tenon_hook){.size = sizeof(tenon_hook), .self = book, .hear = hear}));
    *book = (logbook){call->host, fopen(path, "ae")};
    return book->file ? TENON_OK
                      : tenon_fail(call, TENON_ERROR_CONFIG, NULL, "cannot write to file '%s': %s", path,
                                   strerror(errno));
}

static tenon_status close_plugin(tenon_call *call, void *state)
{
    fclose(((logbook *)state)->file);
    call->host->free(call, state);
    return TENON_OK;
}

const tenon_plugin *tenon_plugin_entry(uint32_t oldest_abi, uint32_t newest_abi)
{
    static const tenon_option file = {
        .size = sizeof file, .type = TENON_OPTION_PATH, .name = "file", .help = "Where the lines go"};
    static const tenon_plugin plugin = {.size = sizeof plugin,
                                        .abi_version = TENON_ABI_VERSION,
                                        .name = "logbook",
                                        .version = "1.0",
                                        .options = &file,
                                        .option_count = 1,
                                        .open = open_plugin,
                                        .close = close_plugin};
    (void)oldest_abi, (void)newest_abi;
    return &plugin;
}
