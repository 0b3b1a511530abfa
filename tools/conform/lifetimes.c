/* Failure paths, leaks, and opening and closing again. */
#include <dirent.h>
#include <dlfcn.h>
#include <link.h>
#include <malloc.h>
#include <stdlib.h>
#include <unistd.h>

#include "tools/conform/checks.h"

enum { MAX_CASES = 8, WANTED_GENERATED = 2, CANDIDATE_NETWORKS = 12, GROWING_ROUNDS = 16, REOPENINGS = 5 };

/* A small workload that uses everything that the plugin offers. */
static struct {
    harness_options options;
    unsigned run_flags;
    test_case cases[MAX_CASES];
    uint32_t count;
    const test_case *reshaped; /* one of those, or NULL */
} workload;

static bool keep_if_used(harness *h, test_case candidate)
{
    bool is_used = workload.count < MAX_CASES && !should_stop() &&
                   run_case_or_report(h, candidate, workload.run_flags) == RESULT_PASSED;
    if (is_used)
        workload.cases[workload.count++] = candidate;
    return is_used;
}

/* The first with a free batch that the backend reshapes. */
static void choose_reshaped_case(harness *h)
{
    for (uint32_t i = 0; i < CANDIDATE_NETWORKS + TENON_OP_COUNT - 1 && !shared->check.finding_count; i++) {
        test_case candidate = network_case(i < CANDIDATE_NETWORKS ? i : 0);
        candidate.op = i < CANDIDATE_NETWORKS ? TENON_OP_CUSTOM : (tenon_op)(i - CANDIDATE_NETWORKS + 1);
        candidate.free_axes = 1;
        unsigned reshapes = h->monitor.reshapes;
        if (!keep_if_used(h, candidate))
            continue;
        if (h->monitor.reshapes > reshapes + 1) {
            workload.reshaped = &workload.cases[workload.count - 1];
            return;
        }
        workload.count--;
    }
}

static void choose_cases(harness *h)
{
    unsigned offers = shared->plugin.offers;
    for (uint32_t i = 0;
         i < CANDIDATE_NETWORKS && workload.count < WANTED_GENERATED && !shared->check.finding_count; i++)
        keep_if_used(h, network_case(i));
    for (uint32_t i = 0; i < (TENON_OP_COUNT - 1) * 2 && !workload.count && !shared->check.finding_count; i++)
        keep_if_used(h, (test_case){.op = (tenon_op)(1 + i / 2),
                                    .type = case_types[i % 2],
                                    .seed = settings.given->seed});
    if (h->info->backend && h->info->backend->reshape)
        choose_reshaped_case(h);
    if (offers & OFFERS_evaluator)
        keep_if_used(h, (test_case){.op = TENON_OP_ADD,
                                    .type = TENON_TYPE_FLOAT32,
                                    .seed = settings.given->seed,
                                    .folded = true});
    for (uint32_t i = 0; i < settings.given->samples.count; i++)
        keep_if_used(h, (test_case){.path = settings.given->samples.words[i]});
}

static void ignore_line(void *self, const char *line)
{
    (void)self, (void)line;
}

/* Stops at the first failure, which is left in the harness. */
static result work(harness *h, const char *context)
{
    result outcome = RESULT_PASSED;
    harness_clear(h);
    for (uint32_t i = 0; i < workload.count && outcome != RESULT_FAILED && outcome != RESULT_WRONG; i++) {
        unsigned more = &workload.cases[i] == workload.reshaped ? WITH_NO_FALLBACK : 0;
        outcome = run_case(h, workload.cases[i], workload.run_flags | more, context);
    }
    if (outcome == RESULT_FAILED || outcome == RESULT_WRONG)
        return outcome;
    set_activity("%s", context);
    if (shared->plugin.offers & OFFERS_importer)
        read_samples(h);
    if (!*shared->plugin.no_device) {
        use_allocators(h);
        tenon_runtime_list_devices(h->runtime, h->info->name, ignore_line, NULL, NULL);
    }
    if (h->error.status != TENON_OK)
        return RESULT_FAILED;
    tenon_model *none;
    if (shared->plugin.offers & OFFERS_hook)
        tenon_model_load_file(h->runtime, "", &none, NULL);
    harness_clear(h);
    return RESULT_PASSED;
}

/* Keeps the libraries that the plugin has loaded from being unloaded. A driver may leak each time that it is,
 * as Mesa does, which is not the plugin's fault. */
static void keep_later_libraries(const harness *h)
{
    struct link_map *each;
    if (dlinfo(h->library, RTLD_DI_LINKMAP, &each) == 0)
        while ((each = each->l_next))
            dlopen(each->l_name, RTLD_LAZY | RTLD_NOLOAD);
}

/* Returns false if the plugin does not get through it even when nothing is made to fail. */
static bool choose_workload(void)
{
    unsigned offers = shared->plugin.offers;
    bool computes = offers & (OFFERS_backend | OFFERS_pass | OFFERS_evaluator | OFFERS_isolator) &&
                    !*shared->plugin.no_device;
    workload.options = (harness_options){.idle = !computes, .isolates = computes && offers & OFFERS_isolator};
    workload.run_flags = WITH_PASSES | (offers & OFFERS_isolator ? WITH_ANY_PLACEMENT : 0);
    harness h;
    if ((computes && !reference_runtime()) || !harness_must_open(&h, workload.options))
        return false;
    if (computes)
        choose_cases(&h);
    if (!should_stop() && !shared->check.finding_count &&
        work(&h, "with nothing made to fail") == RESULT_FAILED)
        harness_report(&h, "it failed");
    keep_later_libraries(&h);
    harness_close(&h);
    return !should_stop() && !shared->check.finding_count;
}

static void say_what_was_left_out(void)
{
    unsigned offers = shared->plugin.offers;
    if (offers & (OFFERS_backend | OFFERS_pass) && !workload.count)
        SUMMARISE("; models skipped: %s",
                  *shared->plugin.no_device ? "no device" : "it has a part in none, give --sample FILE");
    if (offers & OFFERS_importer && !settings.given->samples.count)
        SUMMARISE("; importing skipped: give --sample FILE");
}

/* Leaks that the core's own accounting cannot see */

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

/* Caches fill and then stay, so only what grows in every round is a leak. With a driver's threads, the heap
 * can creep up for several rounds by chance. */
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
    uint32_t calls; /* to the host, in all */
} injection;

static void inject_once(void *argument)
{
    injection *chosen = argument;
    harness_options options = workload.options;
    options.fail_at = chosen->fail_at;
    options.persistent = chosen->persistent;
    harness h;
    shared->check.injection[0] = '\0';
    set_activity("opening it");
    bool opened = harness_open(&h, options);
    result outcome = opened ? work(&h, "") : RESULT_FAILED;
    const char *cause = h.error.message;
    if (outcome == RESULT_FAILED && h.monitor.ignored_failure && !strstr(cause, PROXY_CAUSE))
        finding(
            "`%s` went on after %s() had failed, which led to: %s. Return the status of the host function",
            h.monitor.faults.failed_within, h.monitor.faults.failed_call, cause);
    else if (outcome == RESULT_FAILED && opened && !chosen->persistent &&
             work(&h, "trying again") == RESULT_FAILED)
        finding("it does not recover from one failure: %s. Leave things as they were before the call",
                h.error.message);
    harness_finish(&h);
    chosen->happened = h.monitor.faults.injected;
    chosen->calls = h.monitor.faults.calls;
}

void check_failures(void)
{
    if (!choose_workload())
        return;
    injection chosen = {0};
    inject_once(&chosen);
    uint32_t calls = chosen.calls, tried = 0;
    for (uint32_t at = 1; !shared->check.finding_count; at++, tried++) {
        /* One that falls behind its time leaves calls out, evenly. */
        uint32_t due = (uint32_t)(calls * fmin(time_used(), 1));
        shared->check.is_cut_short |= due > at;
        at = shared->check.is_cut_short && due > at ? due : at;
        set_share_done((double)at / (calls + 1));
        for (int persistent = 0; persistent < 2 && !shared->check.finding_count; persistent++) {
            chosen = (injection){.fail_at = at, .persistent = persistent};
            look_for_growth(inject_once, &chosen, 1, "that this fails");
        }
        if (!chosen.happened)
            break;
    }
    if (!shared->check.finding_count && shared->check.is_cut_short)
        SUMMARISE("%u of %u host calls, once and for good" CUT_SHORT, tried, calls);
    else if (!shared->check.finding_count)
        SUMMARISE("each of %u host calls, once and for good", tried);
    say_what_was_left_out();
}

/* Leaks and reopening */

static void work_or_report(void *argument)
{
    if (work(argument, "again and again") == RESULT_FAILED)
        harness_report(argument, "it failed");
}

static void run_again(void *session)
{
    tenon_session_run(session, NULL);
}

static void reshape_and_return(void *session)
{
    tenon_shape shapes[2] = {*tenon_session_input_shape(session, 0), *tenon_session_input_shape(session, 0)};
    shapes[0].dims[0]++;
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        tenon_session_set_input_shape(session, 0, &shapes[i], NULL, NULL);
        tenon_session_run(session, NULL);
    }
}

static void use_one_session(const harness *h, const test_case *chosen, cycle_fn *cycle, const char *each_time)
{
    tenon_session *session = chosen ? case_session(h->runtime, *chosen) : NULL;
    set_activity("running one session again and again");
    if (session)
        look_for_growth(cycle, session, 16, each_time);
    tenon_session_release(session, NULL);
}

void check_leaks(void)
{
    harness h;
    if (!choose_workload() || !harness_must_open(&h, workload.options))
        return;
    look_for_growth(work_or_report, &h, 4, "that its work is repeated in one runtime");
    use_one_session(&h, workload.count ? workload.cases : NULL, run_again, "that a session runs");
    use_one_session(&h, workload.reshaped, reshape_and_return, "that a session changes its shapes and back");
    harness_finish(&h);
    SUMMARISE("heap, blocks, mappings, descriptors and threads");
    say_what_was_left_out();
}

static void open_work_close(void *unused)
{
    (void)unused;
    harness h;
    set_activity("opening it again");
    if (!harness_must_open(&h, workload.options))
        return;
    work_or_report(&h);
    harness_finish(&h);
}

void check_reopen(void)
{
    if (!choose_workload())
        return;
    look_for_growth(open_work_close, NULL, REOPENINGS, "that it is opened, used and closed");
    harness first, second;
    set_activity("opening it in two runtimes at once, which must share nothing");
    if (!harness_must_open(&first, workload.options))
        return;
    bool has_second = harness_must_open(&second, workload.options);
    work_or_report(&first);
    set_activity("closing one of two runtimes, which must share nothing");
    harness_close(&first);
    if (!has_second)
        return;
    if (work(&second, "after another runtime closed it; runtimes must share nothing") == RESULT_FAILED)
        harness_report(&second, "it failed");
    harness_close(&second);
    SUMMARISE("in turn, and in two runtimes at once");
    say_what_was_left_out();
}
