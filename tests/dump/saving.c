/* What the dump plugin writes, and what it does when it cannot. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/core/heap.h"
#include "tests/dump/scene.h"

#define CHECK_LISTING(folder, names) CHECK(strcmp(listing(folder), names) == 0)

/* Stand-ins for the C library's functions: the system log, and a disk that fills. */

static char logged[8192]; /* "<PRIORITY>text\n" for each */
static long disk_room = -1;

TENON_PRINTF(2, 0) static void log_line(int priority, const char *format, va_list args)
{
    char line[1024];
    size_t used = strlen(logged);
    vsnprintf(line, sizeof line, format, args);
    snprintf(logged + used, sizeof logged - used, "<%d>%s\n", priority, line);
}

TENON_EXPORT TENON_PRINTF(2, 3) void syslog(int priority, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    log_line(priority, format, args);
    va_end(args);
}

// NOLINTNEXTLINE(bugprone-reserved-identifier): what _FORTIFY_SOURCE makes of syslog()
TENON_EXPORT TENON_PRINTF(3, 4) void __syslog_chk(int priority, int flag, const char *format, ...)
{
    (void)flag;
    va_list args;
    va_start(args, format);
    log_line(priority, format, args);
    va_end(args);
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
TENON_EXPORT ssize_t write(int fd, const void *data, size_t bytes)
{
    if (disk_room < 0 || fd <= STDERR_FILENO)
        return syscall(SYS_write, fd, data, bytes);
    off_t room = disk_room - lseek(fd, 0, SEEK_CUR);
    errno = ENOSPC;
    return room > 0 ? syscall(SYS_write, fd, data, bytes < (size_t)room ? bytes : (size_t)room) : -1;
}

static unsigned mode_of(const char *path)
{
    struct stat about;
    REQUIRE(stat(path, &about) == 0);
    return about.st_mode & 0777;
}

static bool has_setting(const json_t *record, const char *section, const char *key, const char *value)
{
    const json_t *settings = member(record, "settings");
    for (size_t i = 0; i < json_array_size(settings); i++) {
        const json_t *each = json_array_get(settings, i);
        if (member_is(each, "section", section) && member_is(each, "key", key))
            return member_is(each, "value", value);
    }
    return false;
}

TEST(nothing_happens_until_it_is_configured)
{
    rig r;
    char before[4096];
    OPEN(&r, "dump.inputs=true");
    snprintf(before, sizeof before, "%s", listing("."));
    logged[0] = '\0';
    fail_once(&r);
    CHECK_LISTING(".", before);
    CHECK(!*logged);
}

TEST(a_bundle_tells_what_failed_and_is_private)
{
    rig r;
    char text[4096];
    mode_t mask = umask(0);
    OPEN(&r, "dump.directory=first/deep", "runtime.threads=2");
    fail_once(&r);
    umask(mask);
    CHECK_LISTING("first/deep", "bundle-000001 ");
    CHECK_LISTING("first/deep/bundle-000001", "failure.json graph.txt ");
    CHECK(mode_of("first") == 0700 && mode_of("first/deep") == 0700);
    CHECK(mode_of("first/deep/bundle-000001") == 0700);
    CHECK(mode_of("first/deep/bundle-000001/failure.json") == 0600);

    const json_t *record = record_of("first/deep/bundle-000001");
    CHECK(number_at(record, "version") == 1 && member_is(record, "tenon", tenon_version()));
    CHECK(member_is(record, "failure/status", "data") && member_is(record, "failure/phase", "run"));
    CHECK(member_is(record, "failure/plugin", "cpu") && member_is(record, "failure/node", "lookup"));
    CHECK(member_is(record, "failure/message", r.heard[0].message));
    CHECK(member_is(record, "plugins/0/name", "script") && member_is(record, "plugins/0/version", "1"));
    CHECK(member_is(record, "model/path", realpath("lookup.onnx", text)));
    CHECK(number_at(record, "inputs/0/shape/0") == 2 && json_is_false(member(record, "inputs_saved")));
    CHECK(has_setting(record, "runtime", "threads", "2"));
    load_file("first/deep/bundle-000001/graph.txt", text, sizeof text);
    CHECK_CONTAINS(text, "\n>>> node 0 \"lookup\" gather(\"table\" constant float32[4], \"index\" int64[2])");
    CHECK_CONTAINS(text, " <<< FAILED\n    node 1 ");
}

TEST(the_hash_is_sha256)
{
    rig r;
    tenon_model *model;
    OPEN(&r, "dump.directory=hashed");
    CHECK(tenon_model_load_file(r.runtime, save_text("abc", "abc"), &model, NULL) == TENON_ERROR_MODEL);
    rig_close(&r);
    const json_t *record = record_of("hashed/bundle-000001");
    CHECK(member_is(record, "model/sha256",
                    "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"));
    CHECK(number_at(record, "model/bytes") == 3);
}

TEST(names_from_a_model_stay_text)
{
    rig r;
    char text[4096];
    message model = lookup_model("2", "a\"\n>>> \033[2J%s/../\xff");
    OPEN(&r, "dump.directory=names", "dump.syslog=on");
    logged[0] = '\0';
    tenon_session *session = start(&r, (tenon_model_options){.data = model.data, .bytes = model.bytes}, 2);
    fail_run(&r, session);
    tenon_session_release(session, NULL);
    rig_close(&r);
    CHECK(member_is(record_of("names/bundle-000001"), "failure/node", "a\"?>>> ?[2J%s/../?"));
    load_file("names/bundle-000001/graph.txt", text, sizeof text);
    CHECK_CONTAINS(text, "\"a\\x22\\x0a>>> \\x1b[2J%s/../\\xff\" gather");
    CHECK_CONTAINS(logged, "'a\"?>>> ?[2J%s/../");
}

TEST(a_flood_is_counted_and_the_oldest_bundles_go)
{
    rig r;
    OPEN(&r, "dump.directory=flood", "dump.interval=1h", "dump.syslog=true");
    logged[0] = '\0';
    tenon_session *session = start(&r, FROM("lookup.onnx"), 2);
    for (int i = 0; i < 1000; i++)
        fail_run(&r, session);
    tenon_session_release(session, NULL);
    rig_close(&r);
    CHECK_LISTING("flood", "bundle-000001 ");
    CHECK_CONTAINS(logged, "<3>tenon: data error in phase run: cpu: ");
    CHECK_CONTAINS(logged, "/flood/bundle-000001\n<4>tenon: 999 more records were only counted\n");

    save_text("flood/bundle-000001/notes/mine", "");
    save_text("flood/bundle-kept/failure.json", "");
    char abandoned[64];
    snprintf(abandoned, sizeof abandoned, "flood/.partial-%u/failure.json", (unsigned)geteuid());
    save_text(abandoned, "{");
    OPEN(&r, "dump.directory=flood", "dump.interval=0", "dump.max_bundles=2");
    session = start(&r, FROM("lookup.onnx"), 2);
    for (int i = 0; i < 4; i++)
        fail_run(&r, session);
    tenon_session_release(session, NULL);
    rig_close(&r);
    CHECK_LISTING("flood", "bundle-000001.kept bundle-000004 bundle-000005 bundle-kept ");
}

TEST(a_flood_of_different_failures_is_bounded_too)
{
    rig r;
    tenon_model *model;
    OPEN(&r, "dump.directory=varied", "dump.interval=1h", "dump.max_bundles=1");
    for (int i = 0; i < 100; i++) {
        char path[32];
        snprintf(path, sizeof path, "absent-%d", i);
        CHECK(tenon_model_load_file(r.runtime, path, &model, NULL) == TENON_ERROR_IO);
    }
    rig_close(&r);
    CHECK_LISTING("varied", "bundle-000016 ");
}

TEST(the_next_bundle_counts_the_repeats)
{
    rig r;
    OPEN(&r, "dump.directory=repeats", "dump.interval=200ms");
    tenon_session *session = start(&r, FROM("lookup.onnx"), 2);
    int runs = 0;
    for (; runs < 1000 && access("repeats/bundle-000002", F_OK) != 0; runs++) {
        fail_run(&r, session);
        usleep(10000);
    }
    tenon_session_release(session, NULL);
    rig_close(&r);
    CHECK(number_at(record_of("repeats/bundle-000002"), "repeats") == runs - 2);
}

static void fail_with_length(rig *r, int32_t length)
{
    save_model("free.onnx", "n");
    tenon_session *session = start(r, FROM("free.onnx"), length);
    fail_run(r, session);
    tenon_session_release(session, NULL);
}

TEST(size_is_capped_for_one_bundle_and_for_all)
{
    rig r;
    OPEN(&r, "dump.directory=sized", "dump.interval=0", "dump.max_size=100KiB", "dump.inputs=yes");
    for (int i = 0; i < 3; i++)
        fail_with_length(&r, 5000);
    CHECK_LISTING("sized", "bundle-000002 bundle-000003 ");
    CHECK_LISTING("sized/bundle-000003", "failure.json graph.txt input_0.npy ");
    fail_with_length(&r, 20000);
    rig_close(&r);
    CHECK_LISTING("sized/bundle-000004", "failure.json graph.txt ");
    const json_t *record = record_of("sized/bundle-000004");
    CHECK(json_is_false(member(record, "inputs_saved")) &&
          member_is(record, "left_out_because", strerror(EFBIG)));
    CHECK(rig_try_open(&r, (rig_options){.plugins = "dump cpu", .overrides = RIG_SET("dump.max_size=10")}) ==
          TENON_ERROR_CONFIG);
}

static void build_long_lookup(const tenon_cursor *at, void *unused)
{
    (void)unused;
    const tenon_tensor *index = rig_input(at, TENON_TYPE_INT64, TENON_SHAPE(1), NULL);
    const tenon_tensor *y =
        tenon_emit(at, TENON_OP_GATHER, TENON_INPUTS(TENON_VECTOR(at->call, 1, 2), index), TENON_PLAIN);
    for (int i = 0; i < 3000; i++)
        y = tenon_emit(at, TENON_OP_NEG, &y, 1, TENON_PLAIN);
    rig_output(at, y);
}

TEST(a_graph_that_is_too_large_does_not_cost_the_inputs)
{
    rig r;
    OPEN(&r, "dump.directory=long", "dump.max_size=64KiB", "dump.inputs=yes");
    tenon_session *session = rig_session(&r, build_long_lookup, NULL);
    *(int64_t *)tenon_session_input(session, 0) = OUT_OF_RANGE;
    CHECK(tenon_session_run(session, NULL) != TENON_OK);
    tenon_session_release(session, NULL);
    rig_close(&r);
    CHECK_LISTING("long/bundle-000001", "failure.json input_0.npy ");
}

TEST(a_full_disk_does_not_hide_the_error)
{
    rig r;
    OPEN(&r, "dump.directory=full", "dump.interval=0", "dump.inputs=true", "dump.syslog=true");
    logged[0] = '\0';
    save_model("free.onnx", "n");
    tenon_session *session = start(&r, FROM("free.onnx"), 10000);
    disk_room = 100;
    fail_run(&r, session);
    CHECK_LISTING("full", "");
    CHECK_CONTAINS(logged, "/full: No space left on device");
    disk_room = 40000;
    fail_run(&r, session);
    disk_room = -1;
    CHECK_LISTING("full/bundle-000001", "failure.json graph.txt ");
    CHECK(member_is(record_of("full/bundle-000001"), "left_out_because", strerror(ENOSPC)));
    tenon_session_release(session, NULL);
    rig_close(&r);
    REQUIRE(r.heard_count == 3);
    CHECK(r.heard[2].severity == TENON_SEVERITY_WARNING);
    CHECK_CONTAINS(r.heard[2].message, "1 bundle could not be written in ");
}

TEST(a_limit_on_file_size_does_not_end_the_process)
{
    rig r;
    struct rlimit before;
    OPEN(&r, "dump.directory=limited");
    REQUIRE(getrlimit(RLIMIT_FSIZE, &before) == 0);
    REQUIRE(setrlimit(RLIMIT_FSIZE, &(struct rlimit){100, before.rlim_max}) == 0);
    fail_once(&r);
    setrlimit(RLIMIT_FSIZE, &before);
    CHECK_LISTING("limited", "");
}

TEST(a_directory_that_is_unusable_or_locked_is_given_up)
{
    rig r;
    OPEN(&r, "dump.directory=lookup.onnx/below");
    CHECK(r.heard_count == 1 && r.heard[0].severity == TENON_SEVERITY_WARNING);
    CHECK_CONTAINS(r.heard[0].message, strerror(ENOTDIR));
    r.heard_count = 0;
    fail_once(&r);
    CHECK_CONTAINS(r.heard[1].message, strerror(ENOTDIR));

    OPEN(&r, "dump.directory=locked");
    REQUIRE(mkdir("locked", 0700) == 0);
    int holder = open("locked", O_RDONLY | O_CLOEXEC);
    REQUIRE(flock(holder, LOCK_EX) == 0);
    fail_once(&r);
    close(holder);
    CHECK_CONTAINS(r.heard[1].message, strerror(EBUSY));
}

static bool child_succeeds(void)
{
    int status;
    return wait(&status) > 0 && WIFEXITED(status) && WEXITSTATUS(status) == 0;
}

TEST(processes_share_a_directory)
{
    rig r;
    OPEN(&r, "dump.directory=shared", "dump.interval=0", "dump.max_bundles=3");
    tenon_session *session = start(&r, FROM("lookup.onnx"), 2);
    for (int i = 0; i < 4; i++) {
        if (fork() != 0)
            continue;
        for (int j = 0; j < 3; j++)
            fail_run(&r, session);
        _exit(0);
    }
    for (int i = 0; i < 4; i++)
        CHECK(child_succeeds());
    tenon_session_release(session, NULL);
    rig_close(&r);
    CHECK_LISTING("shared", "bundle-000010 bundle-000011 bundle-000012 ");
    CHECK(member_is(record_of("shared/bundle-000010"), "failure/status", "data"));
}

TEST(a_bundle_is_whole_or_absent_whichever_allocation_fails)
{
    rig r;
    OPEN(&r, "dump.directory=swept", "dump.interval=0", "dump.max_bundles=1");
    tenon_session *session = start(&r, FROM("lookup.onnx"), 2);
    unsigned long before = heap_allocations;
    fail_run(&r, session);
    unsigned long count = heap_allocations - before;
    json_t *whole = json_deep_copy(record_of("swept/bundle-000001"));
    for (unsigned long i = 1; i <= count; i += i < 150 ? 1 : 7) {
        char path[64];
        heap_failing = heap_allocations + i;
        fail_run(&r, session);
        heap_failing = 0;
        const char *names = listing("swept");
        REQUIRE(names[0] == 'b');
        snprintf(path, sizeof path, "swept/%.13s", names + strlen(names) - 14);
        const json_t *record = record_of(path);
        json_object_set(whole, "time", (json_t *)member(record, "time"));
        CHECK(json_equal(record, whole));
    }
    json_decref(whole);
    tenon_session_release(session, NULL);
    rig_close(&r);
}

TEST(a_bundle_is_written_when_the_heap_is_exhausted)
{
#ifdef __SANITIZE_ADDRESS__
    puts("SKIPPED: AddressSanitizer needs more address space than a limit leaves");
#else
    rig r;
    OPEN(&r, "dump.directory=starved");
    if (fork() == 0) {
        static void *volatile taken;
        tenon_model *model;
        if (setrlimit(RLIMIT_AS, &(struct rlimit){1 << 20, 1 << 20}) != 0)
            _exit(1);
        for (size_t bytes = 4096; bytes; bytes -= 8)
            while ((taken = malloc(bytes)))
                continue;
        _exit(tenon_model_load_file(r.runtime, "lookup.onnx", &model, NULL) != TENON_ERROR_MEMORY);
    }
    CHECK(child_succeeds());
    rig_close(&r);
    CHECK(member_is(record_of("starved/bundle-000001"), "failure/status", "memory"));
#endif
}

TEST(warnings_are_logged_but_leave_no_bundle)
{
    rig r;
    logged[0] = '\0';
    const char *library = "fixture.library=" BUILD_DIR "/tests/tools/.libs/fixture.so";
    OPEN(&r, "dump.directory=warned", "dump.syslog=true", "runtime.backends=fixture,cpu", library);
    tenon_session_release(start(&r, FROM("lookup.onnx"), 2), NULL);
    rig_close(&r);
    CHECK_CONTAINS(logged, "<4>tenon: fallback warning in phase compile: ");
    CHECK_LISTING("warned", "");
}

static tenon_status open_leaking(tenon_call *call, const tenon_setup *setup, void **state)
{
    (void)setup, (void)state;
    return call->host->alloc(call, 1, 24) ? TENON_OK : TENON_ERROR_MEMORY;
}

static const tenon_plugin *leaking_entry(uint32_t oldest_abi, uint32_t newest_abi)
{
    (void)oldest_abi, (void)newest_abi;
    static const tenon_plugin plugin = {.size = sizeof plugin,
                                        .abi_version = TENON_ABI_VERSION,
                                        .name = "leaking",
                                        .version = "1",
                                        .open = open_leaking};
    return &plugin;
}

TEST(a_failure_in_teardown_is_saved_after_other_libraries_have_gone)
{
    rig r;
    OPEN(&r, NULL);
    rig_close(&r);
    rig_open(&r, (rig_options){.plugins = "dump cpu",
                               .overrides = RIG_SET("dump.directory=ending"),
                               .builtins = &(tenon_builtin){"leaking", leaking_entry},
                               .builtin_count = 1});
    CHECK(tenon_runtime_release(r.runtime, NULL) == TENON_ERROR_LEAK);
    const json_t *record = record_of("ending/bundle-000001");
    CHECK(member_is(record, "failure/phase", "teardown") && member_is(record, "failure/plugin", "leaking"));
    CHECK(member_is(record, "plugins/3/name", "cpu") &&
          member_is(record, "plugins/3/version", tenon_version()));
}
