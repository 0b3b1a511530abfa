/* Ports that grow, empty out and move between the session's memory and the application's. */
#include <math.h>

#include "tests/vulkan/fixture.h"

enum { MAX_LENGTH = 1001 };

/* y = -x or |x|, by a branch; then y * y + y. */
static void build_branch(const tenon_cursor *at, void *unused)
{
    (void)unused;
    const tenon_tensor *x = rig_input(at, TENON_TYPE_FLOAT32, TENON_SHAPE(TENON_UNKNOWN), NULL);
    const tenon_tensor *condition = rig_input(at, TENON_TYPE_BOOL, TENON_SCALAR_SHAPE, NULL);
    int32_t bodies[2] = {0};
    for (int i = 0; i < 2; i++) {
        at->call->host->begin_body(at->call, i ? "else" : "then");
        rig_output(at, tenon_emit(at, i ? TENON_OP_ABS : TENON_OP_NEG, &x, 1, TENON_PLAIN));
        at->call->host->end_body(at->call, &bodies[i]);
    }
    const tenon_tensor *y =
        tenon_emit(at, TENON_OP_IF, &condition, 1, TENON_WITH(TENON_INTS(BODIES, bodies[0], bodies[1])));
    const tenon_tensor *square = tenon_emit(at, TENON_OP_MUL, TENON_INPUTS(y, y), TENON_PLAIN);
    rig_output(at, tenon_emit(at, TENON_OP_ADD, TENON_INPUTS(square, y), TENON_PLAIN));
}

static void check_length(rig *r, tenon_session *session, int32_t length, tenon_buffer *input)
{
    REQUIRE_OK(tenon_session_set_input_shape(session, 0, &TENON_SHAPE(length), input, &r->why), r->why);
    for (int negates = 0; negates < 2; negates++) {
        float *x = tenon_session_input(session, 0);
        for (int32_t i = 0; i < length; i++)
            x[i] = (float)(i % 7 - 3);
        *(bool *)tenon_session_input(session, 1) = negates;
        REQUIRE_OK(tenon_session_run(session, &r->why), r->why);
        REQUIRE(tenon_session_output_shape(session, 0)->dims[0] == length);
        const float *result = tenon_session_output(session, 0);
        int32_t wrong = 0;
        for (int32_t i = 0; i < length; i++) {
            float y = negates ? -x[i] : fabsf(x[i]);
            wrong += result[i] != y * y + y;
        }
        CHECK(wrong == 0);
    }
}

static void check_device(VkPhysicalDeviceType type)
{
    static const int32_t lengths[] = {3, 0, MAX_LENGTH, 3};
    static const char *const allocators[] = {NULL, "vulkan.host"};
    faulty_state *faulty = reset_faults();
    faulty->pretended_type = type;
    rig r;
    open_vulkan(&r, RIG_SET(validation(), "vulkan.device=0"));
    tenon_session *session = rig_session(&r, build_branch, NULL);
    for (size_t way = 0; way < 3; way++) {
        tenon_buffer *buffers[2] = {NULL, NULL};
        for (int i = 0; way && i < 2; i++)
            REQUIRE_OK(tenon_buffer_allocate(r.runtime, allocators[way - 1], MAX_LENGTH * sizeof(float),
                                             &buffers[i], &r.why),
                       r.why);
        REQUIRE_OK(tenon_session_bind_output(session, 0, buffers[1], &r.why), r.why);
        for (size_t i = 0; i < sizeof lengths / sizeof *lengths; i++)
            check_length(&r, session, lengths[i], buffers[0]);
        tenon_buffer_release(buffers[0], NULL);
        tenon_buffer_release(buffers[1], NULL);
    }
    CHECK(faulty->dispatches > 0);
    REQUIRE_OK(tenon_session_release(session, &r.why), r.why);
    rig_close(&r);
    CHECK(faulty->live_objects == 0 && r.heard_count == 0);
}

TEST(a_session_follows_its_shapes_through_a_branch)
{
    check_device(VK_PHYSICAL_DEVICE_TYPE_CPU);
    check_device(VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU);
}

/* Its nodes fall back, but the core still asks the preferred backend for a port's memory. */
TEST(a_port_past_the_largest_allocation_lies_on_the_heap)
{
    const size_t bytes = (size_t)1 << 30;
    faulty_state *faulty = reset_faults();
    rig r;
    tenon_buffer *buffer;
    open_vulkan(&r, RIG_SET("vulkan.limits=minimum"));
    CHECK(tenon_buffer_allocate(r.runtime, "vulkan.host", bytes, &buffer, &r.why) == TENON_ERROR_LIMIT);
    REQUIRE_OK(tenon_buffer_allocate(r.runtime, "vulkan.cached", bytes, &buffer, &r.why), r.why);
    CHECK(faulty->allocations == 0);
    REQUIRE_OK(tenon_buffer_release(buffer, &r.why), r.why);
    rig_close(&r);
}
