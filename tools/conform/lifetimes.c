/* Failure paths, leaks, and opening and closing again. */
#include <dirent.h>
#include <dlfcn.h>
#include <link.h>
#include <malloc.h>
#include <stdlib.h>
#include <unistd.h>

#include "tools/conform/checks.h"

enum {
    MOST_SPECIMENS = 8,
    WANTED_GENERATED = 2,
    CANDIDATE_NETWORKS = 12,
    GROWING_ROUNDS = 8,
    REOPENINGS = 5
};

/* A little of all that the plugin does. */
static struct {
    trial_options options;
    unsigned manner;
    specimen specimens[MOST_SPECIMENS];
    uint32_t count;
} workload;

static bool keep_if_used(trial *t, specimen candidate)
{
    bool is_used = workload.count < MOST_SPECIMENS && !should_stop() &&
                   exercise_and_blame(t, candidate, workload.manner) == RESULT_PASSED;
    if (is_used)
        workload.specimens[workload.count++] = candidate;
    return is_used;
}

static void choose_specimens(trial *t)
{
    unsigned offers = shared->plugin.offers;
    for (uint32_t i = 0;
         i < CANDIDATE_NETWORKS && workload.count < WANTED_GENERATED && !shared->check.finding_count; i++)
        keep_if_used(t, network_specimen(i));
    for (uint32_t i = 0; i < (TENON_OP_COUNT - 1) * 2 && !workload.count && !shared->check.finding_count; i++)
        keep_if_used(t, (specimen){.op = (tenon_op)(1 + i / 2),
                                   .type = specimen_types[i % 2],
                                   .seed = terms.given->seed});
    if (offers & OFFERS_evaluator)
        keep_if_used(t, (specimen){.op = TENON_OP_ADD,
                                   .type = TENON_TYPE_FLOAT32,
                                   .seed = terms.given->seed,
                                   .folded = true});
    for (uint32_t i = 0; i < terms.given->samples.count; i++)
        keep_if_used(t, (specimen){.path = terms.given->samples.words[i]});
}

static void ignore_line(void *self, const char *line)
{
    (void)self, (void)line;
}

/* Stops at the first failure, which is left in the trial. */
static result work(trial *t, const char *context)
{
    result outcome = RESULT_PASSED;
    trial_clear(t);
    for (uint32_t i = 0; i < workload.count && outcome != RESULT_FAILED && outcome != RESULT_WRONG; i++)
        outcome = exercise(t, workload.specimens[i], workload.manner, context);
    if (outcome == RESULT_FAILED || outcome == RESULT_WRONG)
        return outcome;
    doing("%s", context);
    if (shared->plugin.offers & OFFERS_importer)
        read_samples(t);
    if (!*shared->plugin.no_device) {
        use_allocators(t);
        tenon_runtime_list_devices(t->runtime, t->info->name, ignore_line, NULL, NULL);
    }
    if (t->error.status != TENON_OK)
        return RESULT_FAILED;
    tenon_model *none;
    if (shared->plugin.offers & OFFERS_hook)
        tenon_model_load_file(t->runtime, "", &none, NULL);
    trial_clear(t);
    return RESULT_PASSED;
}

/* A driver may leak each time that it is unloaded, as Mesa does, which is no fault of the plugin's. */
static void keep_later_libraries(const trial *t)
{
    struct link_map *each;
    if (dlinfo(t->library, RTLD_DI_LINKMAP, &each) == 0)
        while ((each = each->l_next))
            dlopen(each->l_name, RTLD_LAZY | RTLD_NOLOAD);
}

/* Returns false if the plugin does not get through it even when nothing is made to fail. */
static bool choose_workload(void)
{
    unsigned offers = shared->plugin.offers;
    bool computes = offers & (OFFERS_backend | OFFERS_pass | OFFERS_evaluator | OFFERS_isolator) &&
                    !*shared->plugin.no_device;
    workload.options = (trial_options){.idle = !computes, .isolates = computes && offers & OFFERS_isolator};
    workload.manner = WITH_PASSES | (offers & OFFERS_isolator ? WITH_ANY_PLACEMENT : 0);
    trial t;
    if ((computes && !reference_runtime()) || !trial_must_open(&t, workload.options))
        return false;
    if (computes)
        choose_specimens(&t);
    if (!should_stop() && !shared->check.finding_count &&
        work(&t, "with nothing made to fail") == RESULT_FAILED)
        trial_blame(&t, "it failed");
    keep_later_libraries(&t);
    trial_close(&t);
    return !should_stop() && !shared->check.finding_count;
}

static void say_what_was_left_out(void)
{
    unsigned offers = shared->plugin.offers;
    if (offers & (OFFERS_backend | OFFERS_pass) && !workload.count)
        SUMMARISE("; models skipped: %s",
                  *shared->plugin.no_device ? "no device" : "it has a part in none, give --sample FILE");
    if (offers & OFFERS_importer && !terms.given->samples.count)
        SUMMARISE("; importing skipped: give --sample FILE");
}

/* What the ledger does not see */

static size_t open_files(void)
{
    size_t count = 0;
    DIR *listing = opendir("/proc/self/fd");
    while (listing && readdir(listing))
        count++;
    if (listing)
        closedir(listing);
    return count;
}

static size_t threads(void)
{
    return (size_t)process_status("Threads:");
}

/* malloc counts what it caches for a thread as in use, so that cache is filled first. */
static size_t heap_bytes(void)
{
    enum { LARGEST_CACHED = 1032, ENOUGH = 16 };
    for (size_t bytes = 8; bytes <= LARGEST_CACHED; bytes += 8) {
        void *pieces[ENOUGH];
        for (size_t i = 0; i < ENOUGH; i++)
            pieces[i] = must_allocate(1, bytes);
        for (size_t i = 0; i < ENOUGH; i++)
            free(pieces[i]);
    }
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

static size_t mapped_pages(void)
{
#ifdef __SANITIZE_ADDRESS__
    return 0; /* it keeps freed memory, so the count always grows */
#endif
    return (size_t)(process_status("VmSize:") * 1024 / sysconf(_SC_PAGESIZE));
}

static const struct gauge {
    size_t (*read)(void);
    const char *unit;
    const char *cure;
} gauges[] = {
    {open_files, "file descriptors", "Close them"},
    {threads, "threads", "Join them"},
    {heap_bytes, "bytes of heap", "Free them; the host's alloc() would say where they are from"},
    {mapped_pages, "mapped pages", "Unmap them"},
};

typedef void cycle_fn(void *argument);

/* Caches fill and then stay, so only what grows in every round is a leak. */
static void look_for_growth(cycle_fn *cycle, void *argument, uint32_t repeats, const char *each_time)
{
    size_t first[COUNT_OF(gauges)], last[COUNT_OF(gauges)];
    unsigned growing = (1U << COUNT_OF(gauges)) - 1;
    for (size_t i = 0; i < COUNT_OF(gauges); i++)
        last[i] = gauges[i].read();
    for (uint32_t round = 0; round <= GROWING_ROUNDS && growing; round++) {
        for (uint32_t i = 0; i < repeats; i++)
            cycle(argument);
        for (size_t i = 0; i < COUNT_OF(gauges); i++) {
            size_t now = gauges[i].read();
            growing &= ~((unsigned)(now <= last[i]) << i);
            last[i] = now;
            first[i] = round ? first[i] : now;
        }
        growing = shared->check.finding_count ? 0 : growing;
    }
    if (!growing)
        return;
    int worst = __builtin_ctz(growing);
    finding("it leaks %s: %.0f each time %s. %s", gauges[worst].unit,
            ceil((double)(last[worst] - first[worst]) / (GROWING_ROUNDS * repeats)), each_time,
            gauges[worst].cure);
}

/* Failures */

typedef struct injection {
    uint32_t fail_at;
    bool persistent;
    bool happened;
} injection;

static void inject_once(void *argument)
{
    injection *planned = argument;
    trial_options options = workload.options;
    options.fail_at = planned->fail_at;
    options.persistent = planned->persistent;
    trial t;
    shared->check.injection[0] = '\0';
    doing("opening it");
    bool opened = trial_open(&t, options);
    result outcome = opened ? work(&t, "") : RESULT_FAILED;
    const char *cause = t.error.message;
    if (outcome == RESULT_FAILED && t.watch.ignored_failure && !strstr(cause, PROXY_CAUSE))
        finding(
            "`%s` went on after %s() had failed, which led to: %s. Return the status of the host function",
            t.watch.faults.failed_within, t.watch.faults.failed_call, cause);
    else if (outcome == RESULT_FAILED && opened && !planned->persistent &&
             work(&t, "trying again") == RESULT_FAILED)
        finding("it does not recover from one failure: %s. Leave things as they were before the call",
                t.error.message);
    doing("closing it");
    trial_close(&t);
    planned->happened = t.watch.faults.injected;
}

void check_failures(void)
{
    if (!choose_workload())
        return;
    injection planned = {.happened = true};
    for (uint32_t step = 0; planned.happened && !shared->check.finding_count; step++) {
        planned = (injection){.fail_at = 1 + step / 2, .persistent = step % 2};
        look_for_growth(inject_once, &planned, 1, "that this fails");
    }
    if (!shared->check.finding_count)
        SUMMARISE("each of %u host calls, once and for good", planned.fail_at - 1);
    say_what_was_left_out();
}

/* Leaks and reopening */

static void work_or_blame(void *argument)
{
    if (work(argument, "again and again") == RESULT_FAILED)
        trial_blame(argument, "it failed");
}

static void run_again(void *session)
{
    tenon_session_run(session, NULL);
}

void check_leaks(void)
{
    trial t;
    if (!choose_workload() || !trial_must_open(&t, workload.options))
        return;
    look_for_growth(work_or_blame, &t, 4, "that its work is repeated in one runtime");
    tenon_session *session = workload.count ? specimen_session(t.runtime, workload.specimens[0]) : NULL;
    doing("running one session again and again");
    if (session)
        look_for_growth(run_again, session, 16, "that a session runs");
    tenon_session_release(session, NULL);
    doing("closing it");
    trial_close(&t);
    SUMMARISE("heap, blocks, mappings, descriptors and threads");
    say_what_was_left_out();
}

static void live_once(void *unused)
{
    (void)unused;
    trial t;
    doing("opening it again");
    if (!trial_must_open(&t, workload.options))
        return;
    work_or_blame(&t);
    doing("closing it");
    trial_close(&t);
}

void check_reopen(void)
{
    if (!choose_workload())
        return;
    look_for_growth(live_once, NULL, REOPENINGS, "that it is opened, used and closed");
    trial first, second;
    doing("opening it in two runtimes at once, which must share nothing");
    if (!trial_must_open(&first, workload.options))
        return;
    bool has_second = trial_must_open(&second, workload.options);
    work_or_blame(&first);
    doing("closing one of two runtimes, which must share nothing");
    trial_close(&first);
    if (!has_second)
        return;
    if (work(&second, "after another runtime closed it; runtimes must share nothing") == RESULT_FAILED)
        trial_blame(&second, "it failed");
    trial_close(&second);
    SUMMARISE("in turn, and in two runtimes at once");
    say_what_was_left_out();
}
