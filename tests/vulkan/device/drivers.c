/* The plugin on drivers that differ from lavapipe, as tests/vulkan/boards.c imitates them. */
#include <errno.h>
#include <linux/dma-buf.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/vulkan/fixture.h"

enum { PAGE = 4096 };

static faulty_state *state;
static ino_t frame_inode;
static uint64_t open_direction;

/* Makes one memory file answer as a dma-buf does. */
TENON_EXPORT int ioctl(int fd, unsigned long request, ...)
{
    va_list args;
    va_start(args, request);
    void *argument = va_arg(args, void *);
    va_end(args);
    struct stat about;
    if (request != DMA_BUF_IOCTL_SYNC || fstat(fd, &about) || about.st_ino != frame_inode)
        return (int)syscall(SYS_ioctl, fd, request, argument);
    uint64_t flags = ((const struct dma_buf_sync *)argument)->flags;
    if (!(flags & DMA_BUF_SYNC_RW)) {
        errno = EINVAL;
        return -1;
    }
    bool is_end = flags & DMA_BUF_SYNC_END;
    CHECK(state->host_accesses == is_end && (!is_end || (flags & DMA_BUF_SYNC_RW) == open_direction));
    open_direction = flags & DMA_BUF_SYNC_RW;
    state->host_accesses = !is_end;
    return 0;
}

/* Returns a buffer of `bytes`, in a dma-buf of `pages`. */
static tenon_buffer *import_frame(rig *r, size_t bytes, size_t pages)
{
    struct stat about;
    tenon_buffer *buffer;
    int fd = memfd_create("frame", MFD_CLOEXEC);
    REQUIRE(fd >= 0 && ftruncate(fd, (off_t)(pages * PAGE)) == 0 && fstat(fd, &about) == 0);
    frame_inode = about.st_ino;
    REQUIRE_OK(tenon_buffer_import(r->runtime, fd, bytes, &buffer, &r->why), r->why);
    close(fd);
    return buffer;
}

static void plug(board_kind kind)
{
    if (getenv("TENON_VULKAN_DEVICE") || sysconf(_SC_PAGESIZE) != PAGE) {
        puts("skipped: the boards are imitated on the software device, with pages of 4 KiB");
        exit(SKIPPED);
    }
    (void)validation();
    state = reset_faults();
    state->board = kind;
}

/* `setting` and `other` may be NULL. */
static void open_board(rig *r, board_kind kind, const char *setting, const char *other)
{
    static const char *const names[] = {[BOARD_V3DV] = "vulkan.device=V3D",
                                        [BOARD_TURNIP] = "vulkan.device=Adreno",
                                        [BOARD_PANVK_G52] = "vulkan.device=Mali",
                                        [BOARD_DISCRETE] = "vulkan.device=Radeon"};
    plug(kind);
    open_vulkan(r, RIG_SET(names[kind], setting, other));
}

static void finish(rig *r, tenon_session *session)
{
    REQUIRE_OK(tenon_session_release(session, &r->why), r->why);
    rig_close(r);
    CHECK(state->live_objects == 0 && state->misuses == 0 && state->host_accesses == 0);
}

static bool has_note(const tenon_session *session, const char *part)
{
    for (uint32_t i = 0; tenon_session_note(session, i); i++)
        if (strstr(tenon_session_note(session, i)->text, part))
            return true;
    return false;
}

/* |x| - x, in two steps with a workgroup for each 256 elements. */
static void build_difference(const tenon_cursor *at, void *elements)
{
    const tenon_tensor *x = rig_input(at, TENON_TYPE_FLOAT32, TENON_SHAPE(*(const int32_t *)elements), NULL);
    const tenon_tensor *size = tenon_emit(at, TENON_OP_ABS, TENON_INPUTS(x), TENON_PLAIN);
    rig_output(at, tenon_emit(at, TENON_OP_SUB, TENON_INPUTS(size, x), TENON_PLAIN));
}

static void check_difference(rig *r, tenon_session *session, int32_t elements, uint64_t seed)
{
    float *x = tenon_session_input(session, 0);
    rig_fill_random(x, TENON_TYPE_FLOAT32, (size_t)elements, &seed);
    REQUIRE_OK(tenon_session_run(session, &r->why), r->why);
    const float *y = tenon_session_output(session, 0);
    int32_t i = 0;
    while (i < elements && y[i] == fabsf(x[i]) - x[i])
        i++;
    CHECK(i == elements);
}

TEST(every_board_computes_the_same)
{
    for (board_kind kind = BOARD_V3DV; kind <= BOARD_DISCRETE; kind++) {
        rig r;
        open_board(&r, kind, validation(), "vulkan.staging=4KiB");
        tenon_session *session = rig_session(&r, build_small_network, NULL);
        check_small_network(&r, session);
        CHECK(r.heard_count == 0);
        CHECK(has_note(session, "copied by the device") == (kind == BOARD_DISCRETE));
        finish(&r, session);
    }
}

TEST(a_device_that_lacks_what_the_kernels_need_is_refused)
{
    rig r;
    tenon_model *model;
    open_board(&r, BOARD_PANVK_G52, NULL, NULL);
    state->storage_buffers = 3;
    CHECK(rig_try_load(&r, build_small_network, NULL, &model) != TENON_OK);
    CHECK_CONTAINS(r.heard[0].message, "Mali-G52 cannot be used: it gives a kernel too few storage buffers");
    finish(&r, NULL);
}

TEST(a_dispatch_that_a_reset_cuts_short_fails_the_run)
{
    const char *const ops[] = {"abs", "sub"};
    for (int i = 0; i < 2; i++) {
        rig r;
        open_board(&r, BOARD_V3DV, NULL, NULL);
        state->cut_dispatch = i + 1;
        tenon_session *session = rig_session(&r, build_difference, &(int32_t){1024});
        CHECK(tenon_session_run(session, &r.why) == TENON_ERROR_DEVICE && !strcmp(r.why.op, ops[i]));
        CHECK_CONTAINS(r.why.message, "finished 3 of 4 workgroups");
        finish(&r, session);
    }
}

TEST(the_receipts_of_a_good_run_do_not_cover_the_next)
{
    rig r;
    int32_t elements = 1024;
    open_board(&r, BOARD_V3DV, NULL, NULL);
    tenon_session *session = rig_session(&r, build_difference, &elements);
    check_difference(&r, session, elements, 1);
    state->reset_submission = 1;
    CHECK(tenon_session_run(session, &r.why) == TENON_ERROR_DEVICE);
    check_difference(&r, session, elements, 2);
    finish(&r, session);
}

enum { SIDE = 640 };

static void build_square(const tenon_cursor *at, void *unused)
{
    (void)unused;
    const tenon_tensor *x = rig_input(at, TENON_TYPE_FLOAT32, TENON_SHAPE(SIDE, SIDE), NULL);
    rig_output(at, tenon_emit(at, TENON_OP_MATMUL, TENON_INPUTS(x, x), TENON_PLAIN));
}

TEST(one_long_dispatch_stays_under_the_watchdog)
{
    rig r;
    open_board(&r, BOARD_TURNIP, NULL, NULL);
    tenon_session *session = rig_session(&r, build_square, NULL);
    state->watchdog_groups = state->groups * 3 / 4;
    float *x = tenon_session_input(session, 0);
    for (int i = 0; i < SIDE * SIDE; i++)
        x[i] = (float)(i % SIDE);
    tenon_status status = tenon_session_run(session, &r.why);
    REQUIRE_OK(status, r.why);
    const float *y = tenon_session_output(session, 0);
    int i = 0;
    while (i < SIDE * SIDE && fabsf(y[i] - x[i] * SIDE * (SIDE - 1) / 2) <= 1e-4F * y[i])
        i++;
    CHECK(i == SIDE * SIDE);
    finish(&r, session);
}

TEST(the_shortest_submissions_are_single_workgroups)
{
    for (board_kind kind = BOARD_TURNIP; kind <= BOARD_DISCRETE; kind++) {
        rig r;
        int32_t elements = 1000;
        open_board(&r, kind, validation(), "vulkan.submission=1ns");
        state->watchdog_groups = 1;
        tenon_session *session = rig_session(&r, build_difference, &elements);
        for (uint64_t run = 0; run < 2; run++) {
            tenon_session_set_profiling(session, run);
            check_difference(&r, session, elements, run);
        }
        CHECK(state->submissions == 16 && tenon_session_timing(session, 1));
        finish(&r, session);
    }
}

static void build_long_chain(const tenon_cursor *at, void *unused)
{
    (void)unused;
    const tenon_tensor *x = rig_input(at, TENON_TYPE_FLOAT32, TENON_SHAPE(8), NULL);
    for (int i = 0; i < 100; i++)
        x = tenon_emit(at, TENON_OP_MAXIMUM, TENON_INPUTS(x, x), TENON_PLAIN);
    rig_output(at, x);
}

TEST(a_device_that_is_quick_gets_everything_at_once)
{
    rig r;
    open_board(&r, BOARD_DISCRETE, validation(), "vulkan.submission=60s");
    tenon_session *session = rig_session(&r, build_long_chain, NULL);
    rig_run_random(&r, session, 1);
    CHECK(state->submissions > 1);
    rig_run_random(&r, session, 1);
    state->submissions = 0;
    check_against_cpu(&r, session, build_long_chain, NULL, 0, 0);
    CHECK(state->submissions == 1);
    finish(&r, session);
}

static void cancel_third(void *session)
{
    if (state->submissions == 3)
        tenon_session_cancel(session);
}

TEST(a_cancelled_run_submits_no_more)
{
    rig r;
    int32_t elements = 1024;
    open_board(&r, BOARD_TURNIP, validation(), "vulkan.submission=1ns");
    tenon_session *session = rig_session(&r, build_difference, &elements);
    state->on_submit = cancel_third;
    state->listener = session;
    CHECK(tenon_session_run(session, &r.why) == TENON_ERROR_CANCELLED && state->submissions == 3);
    check_difference(&r, session, elements, 1);
    finish(&r, session);
}

/* The arc tangent runs on the CPU, between two partitions. */
static void build_mixed(const tenon_cursor *at, void *unused)
{
    (void)unused;
    const tenon_tensor *x = rig_input(at, TENON_TYPE_FLOAT32, TENON_SHAPE(9), NULL);
    x = tenon_emit(at, TENON_OP_NEG, TENON_INPUTS(x), TENON_PLAIN);
    x = tenon_emit(at, TENON_OP_ATAN, TENON_INPUTS(x), TENON_PLAIN);
    rig_output(at, x);
    rig_output(at, tenon_emit(at, TENON_OP_ABS, TENON_INPUTS(x), TENON_PLAIN));
}

TEST(the_host_works_in_cached_memory)
{
    for (board_kind kind = BOARD_V3DV; kind <= BOARD_DISCRETE; kind++) {
        rig r;
        open_board(&r, kind, "runtime.backends=vulkan,cpu", "runtime.fallback=allow");
        tenon_session *session = rig_session(&r, build_mixed, NULL);
        CHECK(tenon_session_partition(session, 2));
        check_against_cpu(&r, session, build_mixed, NULL, 1e-5F, 0);
        CHECK(!state->is_uncached(tenon_session_input(session, 0)));
        CHECK(!state->is_uncached(tenon_session_output(session, 0)));
        CHECK(!state->is_uncached(tenon_session_output(session, 1)));
        CHECK(has_note(session, "uncached") == (kind == BOARD_V3DV || kind == BOARD_PANVK_G52));
        CHECK((state->flushes > 0) == (kind == BOARD_TURNIP));
        finish(&r, session);
    }
}

TEST(buffers_from_the_device_are_used_in_place)
{
    for (board_kind kind = BOARD_V3DV; kind <= BOARD_TURNIP; kind++) {
        rig r;
        int32_t elements = 100;
        tenon_buffer *buffers[2];
        open_board(&r, kind, NULL, NULL);
        tenon_session *session = rig_session(&r, build_difference, &elements);
        for (int i = 0; i < 2; i++)
            REQUIRE_OK(tenon_buffer_allocate(r.runtime, "vulkan.host", 400, &buffers[i], &r.why), r.why);
        REQUIRE_OK(tenon_session_bind_input(session, 0, buffers[0], &r.why), r.why);
        REQUIRE_OK(tenon_session_bind_output(session, 0, buffers[1], &r.why), r.why);
        CHECK(state->is_uncached(tenon_buffer_data(buffers[0])) == (kind == BOARD_V3DV));
        for (int i = 0; i < 2; i++) {
            check_difference(&r, session, elements, (uint64_t)i);
            tenon_buffer_release(buffers[i], NULL);
        }
        finish(&r, session);
    }
}

static void bind_frame(rig *r, tenon_session *session, int32_t elements, size_t pages)
{
    tenon_buffer *frame = import_frame(r, (size_t)elements * sizeof(float), pages);
    REQUIRE_OK(tenon_session_bind_input(session, 0, frame, &r->why), r->why);
    tenon_buffer_release(frame, NULL);
}

TEST(dma_bufs_are_read_in_place_and_handed_over)
{
    for (board_kind kind = BOARD_V3DV; kind <= BOARD_DISCRETE; kind++) {
        rig r;
        int32_t elements = PAGE / sizeof(float) - 8;
        open_board(&r, kind, validation(), "vulkan.submission=1ns");
        tenon_session *session = rig_session(&r, build_difference, &elements);
        bind_frame(&r, session, elements, 1);
        check_difference(&r, session, elements, 1);
        CHECK(state->dma_buf_imports == 1 && r.heard_count == 0 && !has_note(session, "dma-buf"));
        state->function = "vkQueueSubmit";
        state->countdown = 2;
        state->result = VK_ERROR_OUT_OF_HOST_MEMORY;
        CHECK(tenon_session_run(session, &r.why) == TENON_ERROR_MEMORY);
        check_difference(&r, session, elements, 2);
        finish(&r, session);
    }
}

TEST(a_dma_buf_that_the_cpu_writes_is_handed_over_too)
{
    rig r;
    open_board(&r, BOARD_V3DV, "runtime.backends=vulkan,cpu", "runtime.fallback=allow");
    tenon_session *session = rig_session(&r, build_mixed, NULL);
    tenon_buffer *frame = import_frame(&r, 9 * sizeof(float), 1);
    REQUIRE_OK(tenon_session_bind_output(session, 0, frame, &r.why), r.why);
    tenon_buffer_release(frame, NULL);
    check_against_cpu(&r, session, build_mixed, NULL, 1e-5F, 0);
    CHECK(state->dma_buf_imports == 1 && state->handovers == 2);
    finish(&r, session);
}

TEST(a_dma_buf_that_is_copied_is_told_of_once)
{
    rig r;
    int32_t elements = PAGE / sizeof(float);
    open_board(&r, BOARD_V3DV, NULL, NULL);
    tenon_session *session = rig_session(&r, build_difference, &elements);
    CHECK(has_note(session, "fills is copied: the driver needs room past the tensor's end"));
    CHECK(has_note(session, "an input in your own memory is copied"));
    for (uint64_t run = 0; run < 2; run++) {
        bind_frame(&r, session, elements, 1);
        check_difference(&r, session, elements, run);
    }
    CHECK(state->dma_buf_imports == 0 && r.heard_count == 1 && r.heard[0].severity == TENON_SEVERITY_WARNING);
    CHECK_CONTAINS(r.heard[0].message, "make the buffer a page longer");

    bind_frame(&r, session, elements, 2);
    check_difference(&r, session, elements, 2);
    CHECK(state->dma_buf_imports == 1 && r.heard_count == 1);

    state->function = "vkGetMemoryFdPropertiesKHR";
    state->countdown = 1;
    state->result = VK_ERROR_INVALID_EXTERNAL_HANDLE;
    bind_frame(&r, session, elements, 2);
    check_difference(&r, session, elements, 3);
    CHECK(state->dma_buf_imports == 1 && r.heard_count == 2);
    CHECK_CONTAINS(r.heard[1].message, "the driver refuses");
    finish(&r, session);
}
