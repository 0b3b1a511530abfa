/* Nothing stays registered, nothing dangles, and teardown's failures reach the hooks. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/core/toy.h"

static void add_name(void *names, const char *name)
{
    snprintf((char *)names + strlen(names), 128, "%s ", name);
}

static const char *allocators_of(const rig *r)
{
    static char names[1024];
    names[0] = '\0';
    tenon_runtime_list_allocators(r->runtime, NULL, add_name, names);
    return names;
}

#define CHECK_TEXT(text, wanted) (CHECK_CONTAINS(text, wanted), CHECK(strlen(text) == strlen(wanted)))

TEST(a_plugin_that_fails_to_open_is_unwound_in_reverse)
{
    rig r;
    toys_reset();
    toys[1] = (toy){.name = "b",
                    .allocators = 2,
                    .leaked_block = 100,
                    .leaked_heap = 9,
                    .hooks = true,
                    .fails_in = "open"};
    toys_open(&r, NULL, RIG_SET("runtime.backends=a"));
    CHECK_TEXT(toy_journal, "b.destroy b.free b.second.destroy b.first.destroy ");
    CHECK_TEXT(allocators_of(&r), "heap ");
    REQUIRE(r.heard_count == 1);
    CHECK(r.heard[0].phase == TENON_PHASE_LOAD && strcmp(r.heard[0].plugin, "b") == 0);
    CHECK_CONTAINS(tenon_runtime_plugin(r.runtime, 2)->failure->message, "b broke in open");
    toy_journal[0] = '\0';
    rig_close(&r);
    CHECK_TEXT(toy_journal, "c.destroy a.destroy c.close a.close ");
    CHECK(r.heard_count == 1 && toys[1].heard_count == 0 && toys[1].live_blocks == 0);
}

TEST(allocators_are_destroyed_once_whether_or_not_their_plugin_unregisters)
{
    rig r;
    toys_reset();
    toys[0].allocators = 2;
    toys[1] = (toy){.name = "b", .allocators = 1, .unregisters = "first"};
    toys_open(&r, NULL, RIG_SET("runtime.backends=a"));
    CHECK_TEXT(allocators_of(&r), "heap a.first a.second b.first ");
    rig_close(&r);
    CHECK_TEXT(toy_journal, "c.destroy b.destroy a.destroy b.first.destroy a.second.destroy a.first.destroy "
                            "c.close b.close a.close ");
    CHECK(r.heard_count == 0);
}

TEST(a_plugin_that_failed_to_open_may_unregister_what_it_never_registered)
{
    rig r;
    toys_reset();
    toys[1] = (toy){.name = "b", .allocators = 1, .unregisters = "second", .fails_in = "open"};
    toys_open(&r, NULL, RIG_SET("runtime.backends=a"));
    rig_close(&r);
    CHECK(r.heard_count == 1);
}

TEST(leaks_are_reported_with_owner_and_size_and_reclaimed)
{
    rig r;
    toys_reset();
    toys[0].allocators = 1;
    toys[1].leaked_block = 4321;
    toys[2].leaked_heap = 77;
    toys_open(&r, NULL, RIG_SET("runtime.backends=a", "b.allocator=a.first"));
    CHECK(toys[0].live_blocks == 1);
    CHECK(tenon_runtime_release(r.runtime, &r.why) == TENON_ERROR_LEAK);
    CHECK_CONTAINS(r.why.message, "'b' leaked a block of 4321 bytes from allocator 'a.first'");
    REQUIRE(r.heard_count == 2);
    CHECK_CONTAINS(r.heard[1].message, "'c' leaked 77 bytes");
    CHECK(strcmp(r.heard[0].plugin, "b") == 0 && r.heard[0].phase == TENON_PHASE_TEARDOWN);
    CHECK_CONTAINS(toy_journal, "a.free a.first.destroy c.close b.close a.close ");
    CHECK(toys[0].live_blocks == 0);
}

TEST(a_block_that_was_reclaimed_is_not_freed_again_when_its_plugin_closes)
{
    rig r;
    toys_reset();
    toys[0] = (toy){.name = "a", .allocators = 1, .leaked_block = 100, .frees_in_close = true};
    toys_open(&r, NULL, RIG_SET("runtime.backends=a"));
    CHECK(tenon_runtime_release(r.runtime, &r.why) == TENON_ERROR_LEAK);
    CHECK(r.heard_count == 1 && toys[0].live_blocks == 0);
}

TEST(a_failing_step_of_teardown_stops_no_other_and_the_last_release_returns_it)
{
    const char *const entries[] = {"release_instance", "release_executable", "destroy", "first.destroy",
                                   "close"};
    char clean[sizeof toy_journal] = "";
    for (int i = -1; i < 5; i++) {
        rig r;
        toys_reset();
        toys[1] = (toy){.name = "b", .allocators = 1, .fails_in = i < 0 ? NULL : entries[i]};
        toys_open(&r, NULL, RIG_SET("runtime.backends=b"));
        tenon_session *session = rig_session(&r, build_chain, NULL);
        rig_close(&r);
        tenon_status status = tenon_session_release(session, &r.why);
        if (i < 0) {
            memcpy(clean, toy_journal, sizeof clean);
            CHECK_TEXT(clean, "b.release_instance b.free b.free b.release_executable b.free b.free c.destroy "
                              "b.destroy a.destroy b.first.destroy c.close b.close a.close ");
            continue;
        }
        CHECK(status == TENON_ERROR_DEVICE && r.heard_count == 1 && r.heard[0].phase == TENON_PHASE_TEARDOWN);
        CHECK_CONTAINS(r.why.message, entries[i]);
        CHECK_TEXT(toy_journal, clean);
    }
}

TEST(each_failure_to_free_a_block_is_heard)
{
    rig r;
    toys_reset();
    toys[0] = (toy){.name = "a", .allocators = 1, .fails_in = "free"};
    toys_open(&r, NULL, RIG_SET("runtime.backends=a"));
    tenon_session *session = rig_session(&r, build_chain, NULL);
    uint32_t blocks = toys[0].live_blocks;
    CHECK(tenon_session_release(session, &r.why) == TENON_ERROR_DEVICE);
    CHECK(blocks == 4 && r.heard_count == blocks);
    rig_close(&r);
}

TEST(a_plugins_hook_hears_what_came_before_it_and_goes_last)
{
    rig r;
    toys_reset();
    toys[0].fails_in = "open";
    toys[1].fails_in = "close";
    toys[2].hooks = true;
    toys_open(&r, NULL, RIG_SET("runtime.backends=b"));
    CHECK(toys[2].heard_count == 1);
    CHECK_CONTAINS(toys[2].last_heard.message, "a broke in open");
    CHECK(tenon_runtime_release(r.runtime, NULL) == TENON_ERROR_DEVICE);
    CHECK(toys[2].heard_count == 2 && r.heard_count == 2);
    CHECK_CONTAINS(toys[2].last_heard.message, "b broke in close");
    CHECK_CONTAINS(toy_journal, "b.close c.close ");
}

typedef struct counter {
    size_t bytes, blocks, destroyed;
} counter;

static tenon_status count_allocate(void *self, tenon_call *call, tenon_block *block)
{
    (void)call;
    ((counter *)self)->bytes += block->bytes;
    ((counter *)self)->blocks++;
    block->data = aligned_alloc(TENON_ALIGNMENT, tenon_align(block->bytes));
    return TENON_OK;
}

static tenon_status count_free(void *self, tenon_call *call, const tenon_block *block)
{
    (void)call;
    ((counter *)self)->bytes -= block->bytes;
    ((counter *)self)->blocks--;
    free(block->data);
    return TENON_OK;
}

static tenon_status count_destroy(void *self, tenon_call *call)
{
    (void)call;
    CHECK(((counter *)self)->blocks == 0);
    ((counter *)self)->destroyed++;
    return TENON_OK;
}

static tenon_status register_counter(rig *r, counter *self)
{
    tenon_allocator table = {
        sizeof table, TENON_ALLOCATOR_HOST_VISIBLE, "counting", self, count_allocate, count_free,
        count_destroy};
    return tenon_allocator_register(r->runtime, &table, &r->why);
}

TEST(two_runtimes_have_their_own_allocator_of_one_name)
{
    rig r[2];
    counter counters[2] = {{0}};
    toys_reset();
    for (int i = 0; i < 2; i++) {
        toys_open(&r[i], NULL, RIG_SET("runtime.backends=a", "a.allocator=counting"));
        REQUIRE_OK(register_counter(&r[i], &counters[i]), r[i].why);
    }
    CHECK(register_counter(&r[0], &counters[1]) == TENON_ERROR_ARGUMENT);
    rig_close(&r[0]);
    CHECK(counters[0].destroyed == 1 && counters[1].destroyed == 0);
    tenon_session *session = rig_session(&r[1], build_chain, NULL);
    check_chain(&r[1], session);
    CHECK(counters[0].blocks == 0 && counters[1].blocks > 0);
    tenon_session_release(session, NULL);
    rig_close(&r[1]);
    CHECK(counters[1].destroyed == 1);
}

TEST(an_unregistered_allocator_lasts_until_its_last_buffer)
{
    rig r;
    counter count = {0};
    tenon_buffer *buffer;
    tenon_buffer *refused;
    toys_reset();
    toys_open(&r, NULL, RIG_SET("runtime.backends=a"));
    REQUIRE_OK(register_counter(&r, &count), r.why);
    REQUIRE_OK(tenon_buffer_allocate(r.runtime, "counting", 10, &buffer, &r.why), r.why);
    REQUIRE_OK(tenon_allocator_unregister(r.runtime, "counting", &r.why), r.why);
    CHECK(tenon_buffer_allocate(r.runtime, "counting", 10, &refused, &r.why) == TENON_ERROR_CONFIG);
    CHECK_CONTAINS(r.why.message, "allocator 'counting' is not registered");
    CHECK(count.destroyed == 0);
    tenon_buffer_release(buffer, NULL);
    CHECK(count.destroyed == 1);
    rig_close(&r);
    CHECK(count.destroyed == 1);
}

static void build_two_layers(const tenon_cursor *at, void *unused)
{
    (void)unused;
    uint64_t seed = 1;
    const tenon_tensor *x = rig_input(at, TENON_TYPE_FLOAT32, TENON_SHAPE(1, 16, 16, 32), NULL);
    for (int i = 0; i < 2; i++) {
        const tenon_tensor *w =
            rig_random_constant(at, TENON_TYPE_FLOAT32, TENON_SHAPE(32, 1, 1, 32), NULL, &seed);
        x = tenon_emit(at, TENON_OP_CONV, TENON_INPUTS(x, w), TENON_PLAIN);
    }
    rig_output(at, x);
}

TEST(the_cpu_takes_all_weights_and_arenas_from_the_allocator_that_it_is_given)
{
    rig r;
    counter count = {0};
    rig_open(&r, (rig_options){.plugins = "cpu", .overrides = RIG_SET("cpu.allocator=counting")});
    REQUIRE_OK(register_counter(&r, &count), r.why);
    tenon_session *session = rig_session(&r, build_two_layers, NULL);
    rig_run_random(&r, session, 1);
    tenon_memory_info memory = {.size = sizeof memory};
    tenon_session_memory(session, &memory);
    CHECK(memory.weight_bytes >= sizeof(float[2][32][32]) &&
          memory.arena_bytes == sizeof(float[2][16][16][32]));
    CHECK(count.bytes ==
          memory.weight_bytes + memory.arena_bytes + memory.backend_bytes + memory.scratch_bytes);
    tenon_session_release(session, NULL);
    CHECK(count.blocks == 0 && count.destroyed == 0);
    rig_close(&r);
    CHECK(count.destroyed == 1);
}

static void release_in_order(int order, const char *plugins, const char *backends)
{
    rig r;
    toys_reset();
    toys[0].allocators = 1;
    toys_open(&r, plugins, RIG_SET(backends));
    tenon_model *model = rig_load(&r, build_chain, NULL);
    tenon_session *session;
    tenon_buffer *output;
    REQUIRE_OK(tenon_session_create(model, NULL, &session, &r.why), r.why);
    REQUIRE_OK(tenon_session_output_buffer(session, 0, &output, &r.why), r.why);
    check_chain(&r, session);
    char left[] = "rmsb";
    for (int count = 4; count > 0; order /= count--) {
        CHECK(!strstr(toy_journal, "close"));
        char which = left[order % count];
        memmove(left + order % count, left + order % count + 1, (size_t)(count - order % count));
        tenon_status status = which == 'r'   ? tenon_runtime_release(r.runtime, NULL)
                              : which == 'm' ? tenon_model_release(model, NULL)
                              : which == 's' ? tenon_session_release(session, NULL)
                                             : tenon_buffer_release(output, NULL);
        CHECK(status == TENON_OK);
        if (strchr(left, 's'))
            check_chain(&r, session);
        if (strchr(left, 'b'))
            CHECK(((const float *)tenon_buffer_data(output))[3] == -14);
    }
    CHECK_CONTAINS(toy_journal, "a.first.destroy c.close b.close a.close ");
    CHECK(r.heard_count == 0 && toys[0].live_blocks == 0);
}

TEST(runtime_model_session_and_buffer_go_in_all_24_orders)
{
    for (int order = 0; order < 24; order++) {
        release_in_order(order, NULL, "runtime.backends=a");
        release_in_order(order, "cpu", "runtime.backends=cpu");
    }
}
