/* The dump plugin: which records it acts on, and the system log. */
#include "dump.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <syslog.h>
#include <unistd.h>

#include "plugins/common/clock.h"
#include "plugins/common/descriptors.h"
#include "plugins/common/entry.h"
#include "plugins/common/locks.h"

enum { OPTION_DIRECTORY, OPTION_INPUTS, OPTION_BUNDLES, OPTION_BYTES, OPTION_INTERVAL, OPTION_SYSLOG };
enum { MAX_KINDS = 16, MIN_BYTES = 64 << 10, RESERVE_BYTES = 512 << 10 };

static const tenon_option options[] = {
    [OPTION_DIRECTORY] = {OPTION(PATH, "directory", "", "Where failures leave bundles; empty for nowhere")},
    [OPTION_INPUTS] = {OPTION(BOOL, "inputs", "false", "Save a failed run's inputs, which may be private")},
    [OPTION_BUNDLES] = {OPTION(INT, "max_bundles", "16", "The oldest are removed beyond this number"),
                        .least = 1, .most = 1000},
    [OPTION_BYTES] = {OPTION(BYTES, "max_size", "64MiB", "The oldest are removed beyond this total")},
    [OPTION_INTERVAL] = {OPTION(DURATION, "interval", "1min", "Repeats within this time are only counted")},
    [OPTION_SYSLOG] = {OPTION(BOOL, "syslog", "false", "Send records to the system log")},
};

/* The rate limit of one kind of record; key_of() says which are of a kind. */
typedef struct kind {
    uint8_t key[SHA256_DIGEST_SIZE];
    uint64_t quiet_until;
    uint64_t suppressed;
} kind;

typedef struct dump {
    const tenon_host *host;
    store bundles; /* none are written if its directory is empty */
    bool logs;
    uint64_t interval_ns;
    kind kinds[2][MAX_KINDS]; /* errors apart, so that warnings cannot crowd them out */
    uint64_t unreported;      /* suppressed records that no later record has counted */
    uint64_t lost;            /* bundles that could not be written */
    int lost_because;
    /* Freed while a bundle is written, so that an out-of-memory failure can still be saved. Its size is a
     * guess. It comes from malloc(), since a hook has no call with which to ask the host. */
    void *reserve;
    pthread_mutex_t writing; /* only to tell the child of a fork() that a record was being written */
} dump;

_Static_assert(sizeof(fingerprint) <= sizeof(tenon_mark), "a fingerprint must fit the core's mark");

/* Hashed as it loads, since by the time of a failure the file may be another, or the memory gone. */
static void mark_source(void *self, const tenon_source *source, tenon_mark *mark)
{
    (void)self;
    fingerprint print = {.bytes = source->bytes};
    struct sha256_ctx hash;
    sha256_init(&hash);
    sha256_update(&hash, source->bytes, source->data);
    sha256_digest(&hash, sizeof print.sha256, print.sha256);
    memcpy(mark, &print, sizeof print);
}

static void hash_text(struct sha256_ctx *hash, const char *text)
{
    sha256_update(hash, strlen(text) + 1, (const uint8_t *)text);
}

/* What makes records alike. A run's message may quote its data, so it is left out. */
static void key_of(const tenon_failure *failure, const tenon_scene *scene, uint8_t key[SHA256_DIGEST_SIZE])
{
    const int32_t numbers[] = {failure->status, failure->phase, failure->node_index};
    struct sha256_ctx hash;
    sha256_init(&hash);
    sha256_update(&hash, sizeof numbers, (const uint8_t *)numbers);
    hash_text(&hash, failure->plugin);
    hash_text(&hash, failure->node); /* each body numbers its own nodes */
    hash_text(&hash, scene->graph ? scene->graph->name : "");
    hash_text(&hash, failure->phase == TENON_PHASE_RUN ? "" : failure->message);
    hash_text(&hash, scene->model_path ? scene->model_path : "");
    if (scene->mark)
        sha256_update(&hash, sizeof *scene->mark, (const uint8_t *)scene->mark);
    sha256_digest(&hash, SHA256_DIGEST_SIZE, key);
}

/* Lets each kind through once in an interval, and no more than MAX_KINDS of them. */
static bool passes_rate_limit(dump *self, incident *what, bool is_error)
{
    uint64_t now = monotonic_ns();
    kind fresh = {.quiet_until = now + self->interval_ns};
    key_of(what->failure, what->scene, fresh.key);

    kind *kinds = self->kinds[is_error], *chosen = kinds;
    bool is_known = false;
    for (kind *each = kinds; each < kinds + MAX_KINDS && !is_known; each++) {
        is_known = memcmp(each->key, fresh.key, sizeof fresh.key) == 0;
        if (is_known || each->quiet_until < chosen->quiet_until)
            chosen = each;
    }
    if (now < chosen->quiet_until) {
        chosen->suppressed += is_known;
        self->unreported++;
        return false;
    }
    what->suppressed = is_known ? chosen->suppressed : 0;
    self->unreported -= what->suppressed;
    *chosen = fresh;
    return true;
}

/* The identity and facility are the application's, so openlog() is never called. */
static void log_record(const incident *what)
{
    const tenon_failure *failure = what->failure;
    bool is_error = failure->severity == TENON_SEVERITY_ERROR;
    char node[1024] = "", repeats[64] = "";
    if (*failure->op || *failure->node)
        snprintf(node, sizeof node, " (node %d of the file, '%s', %s: %s)", failure->node_index,
                 failure->node, failure->op, failure->operands);
    if (what->suppressed)
        snprintf(repeats, sizeof repeats, " [after %" PRIu64 " more like it]", what->suppressed);
    syslog(is_error ? LOG_ERR : LOG_WARNING, "tenon: %s %s in phase %s: %s%s%s%s%s",
           what->host->status_name(failure->status), is_error ? "error" : "warning",
           what->host->phase_name(failure->phase), failure->plugin, *failure->plugin ? ": " : "",
           failure->message, node, repeats);
}

static void save(dump *self, const incident *what)
{
    bundle_name name;
    free(self->reserve);
    int error = store_add(&self->bundles, what, &name);
    self->reserve = malloc(RESERVE_BYTES);
    if (error) {
        self->lost++;
        self->lost_because = error;
    }
    if (self->logs && error)
        syslog(LOG_WARNING, "tenon: cannot write a bundle in %s: %s", self->bundles.directory,
               strerror(error));
    else if (self->logs)
        syslog(LOG_NOTICE, "tenon: saved %s/%s", self->bundles.directory, name.text);
}

static void on_failure(void *state, const tenon_failure *failure, const tenon_scene *scene)
{
    dump *self = state;
    int callers_error = errno;
    incident what = {self->host, failure, scene, 0};
    /* The application asked for a cancellation, so it leaves no bundle. */
    bool is_error = failure->severity == TENON_SEVERITY_ERROR && failure->status != TENON_ERROR_CANCELLED;
    bool saves = is_error && *self->bundles.directory;
    if ((saves || self->logs) && passes_rate_limit(self, &what, is_error)) {
        unsigned plugged = stdio_plug(); /* for the bundle's files, and the socket that syslog() keeps */
        pthread_mutex_lock(&self->writing);
        if (self->logs)
            log_record(&what);
        if (saves)
            save(self, &what);
        pthread_mutex_unlock(&self->writing);
        stdio_unplug(plugged);
    }
    errno = callers_error;
}

/* Only a warning, since the disk may be mounted later. */
static void warn_if_unwritable(tenon_call *call, const char *directory)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", directory);
    while (access(*path ? path : "/", W_OK | X_OK) != 0) {
        if (errno != ENOENT || !*path) {
            tenon_report(call, TENON_SEVERITY_WARNING, TENON_ERROR_IO, NULL,
                         "bundles cannot be written in %s: %s", directory, strerror(errno));
            return;
        }
        *strrchr(path, '/') = '\0';
    }
}

static tenon_status open_plugin(tenon_call *call, const tenon_setup *setup, void **state)
{
    const tenon_value *const *values = setup->values;
    const char *directory = values[OPTION_DIRECTORY]->text;
    if (values[OPTION_BYTES]->number < MIN_BYTES)
        return tenon_fail(call, TENON_ERROR_CONFIG, NULL, "%s: %s.max_size must be at least %dKiB, not '%s'",
                          values[OPTION_BYTES]->origin, setup->name, MIN_BYTES >> 10,
                          values[OPTION_BYTES]->text);
    if (!*directory && !values[OPTION_SYSLOG]->number)
        return TENON_OK;
    dump *self = *state = call->host->alloc(call, 1, sizeof *self);
    if (!self)
        return TENON_ERROR_MEMORY;
    self->host = call->host;
    self->writing = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    self->logs = values[OPTION_SYSLOG]->number;
    self->interval_ns = (uint64_t)values[OPTION_INTERVAL]->number;
    self->bundles.max_bundles = (uint64_t)values[OPTION_BUNDLES]->number;
    self->bundles.max_bytes = (uint64_t)values[OPTION_BYTES]->number;
    self->bundles.saves_inputs = values[OPTION_INPUTS]->number;
    int error = *directory ? make_absolute(self->bundles.directory, PATH_MAX, directory) : 0;
    if (error)
        return tenon_fail(call, TENON_ERROR_CONFIG, NULL, "%s: %s.directory cannot be '%.200s': %s",
                          values[OPTION_DIRECTORY]->origin, setup->name, directory, strerror(error));
    if (*directory)
        warn_if_unwritable(call, self->bundles.directory);
    tenon_hook hook = {.size = sizeof hook,
                       .self = self,
                       .hear = on_failure,
                       .mark_source = *directory ? mark_source : NULL};
    TENON_TRY(call->host->register_hook(call, &hook));
    if (*directory && !(self->reserve = malloc(RESERVE_BYTES)))
        return tenon_fail(call, TENON_ERROR_MEMORY, NULL, "out of memory (%d bytes were needed)",
                          RESERVE_BYTES);
    return TENON_OK;
}

static tenon_status close_plugin(tenon_call *call, void *state)
{
    dump *self = state;
    if (!self)
        return TENON_OK;
    if (self->logs && self->unreported)
        syslog(LOG_WARNING, "tenon: %" PRIu64 " more records were only counted", self->unreported);
    if (self->lost)
        tenon_report(call, TENON_SEVERITY_WARNING, TENON_ERROR_IO, NULL,
                     "%" PRIu64 " bundle%s could not be written in %s: %s", self->lost,
                     self->lost == 1 ? "" : "s", self->bundles.directory, strerror(self->lost_because));
    free(self->reserve);
    call->host->free(call, self);
    return TENON_OK;
}

static tenon_status after_fork(tenon_call *call, void *state)
{
    dump *self = state;
    if (!self)
        return TENON_OK;
    self->unreported = self->lost = 0; /* the parent reports its own */
    memset(self->kinds, 0, sizeof self->kinds);
    if (!lock_was_held_at_fork(&self->writing))
        return TENON_OK;
    /* The other thread may have freed the reserve, and may hold the C library's lock on the system log. */
    self->reserve = NULL;
    bool logged = self->logs;
    self->logs = false;
    if (logged)
        tenon_report(call, TENON_SEVERITY_WARNING, TENON_ERROR_IO, NULL,
                     "another thread was writing to the system log at the fork(), so this process cannot");
    return TENON_OK;
}

DEFINE_PLUGIN("dump", WITH_OPTIONS(options), .summary = "Saves failures for tenon replay, and logs them",
              .open = open_plugin, .close = close_plugin, .after_fork = after_fork)
