/* An isolated backend at several shapes and in several segments. */
#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "tests/isolate/scene.h"

enum { WIDTH = 1 << 16, WEIGHT_BYTES = WIDTH * sizeof(float) };

/* The files that this process holds of about the weight's size, which is that of no port. */
static int count_copies(void)
{
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    REQUIRE(folder);
    struct stat about;
    for (const struct dirent *each; (each = readdir(folder));)
        count += fstatat(dirfd(folder), each->d_name, &about, 0) == 0 && S_ISREG(about.st_mode) &&
                 !about.st_nlink && about.st_blocks * 512 >= WEIGHT_BYTES && about.st_size < 2 * WEIGHT_BYTES;
    closedir(folder);
    return count;
}

/* Looks the input up in a table whose values count from 1, before a branch and in both its sides. */
static void build_lookups(const tenon_cursor *at, void *unused)
{
    (void)unused;
    const tenon_host *host = at->call->host;
    const tenon_tensor *x = rig_input(at, TENON_TYPE_INT32, TENON_SHAPE(TENON_UNKNOWN), NULL);
    const tenon_tensor *condition = rig_input(at, TENON_TYPE_BOOL, TENON_SCALAR_SHAPE, NULL);
    void *data = NULL;
    const tenon_tensor *table =
        tenon_create_constant(at->call, NULL, TENON_TYPE_INT32, TENON_SHAPE(WIDTH), NULL, &data);
    for (int32_t i = 0; table && i < WIDTH; i++)
        ((int32_t *)data)[i] = i + 1;
    x = tenon_emit(at, TENON_OP_GATHER, TENON_INPUTS(table, x), TENON_PLAIN);
    int32_t bodies[2] = {0};
    for (int i = 0; i < 2; i++) {
        host->begin_body(at->call, i ? "else" : "then");
        const tenon_tensor *y = tenon_emit(at, TENON_OP_GATHER, TENON_INPUTS(table, x), TENON_PLAIN);
        rig_output(at, i ? y : tenon_emit(at, TENON_OP_NEG, &y, 1, TENON_PLAIN));
        host->end_body(at->call, &bodies[i]);
    }
    rig_output(
        at, tenon_emit(at, TENON_OP_IF, &condition, 1, TENON_WITH(TENON_INTS(BODIES, bodies[0], bodies[1]))));
}

static void look_up(rig *r, tenon_session *session, int32_t length)
{
    const int32_t indices[] = {7, 60000, 0, 1, 2, 3};
    bool negates = length % 2;
    REQUIRE_OK(tenon_session_set_input(session, 0, TENON_TYPE_INT32, &TENON_SHAPE(length), indices, &r->why),
               r->why);
    memcpy(tenon_session_input(session, 1), &negates, 1);
    REQUIRE_OK(tenon_session_run(session, &r->why), r->why);
    CHECK(tenon_session_output_shape(session, 0)->dims[0] == length);
    for (int32_t i = 0; i < length; i++)
        CHECK(((const int32_t *)tenon_session_output(session, 0))[i] ==
              (indices[i] + 2) * (negates ? -1 : 1));
}

TEST(constants_are_sent_once_and_go_with_the_model)
{
    rig r;
    rig_open(&r, (rig_options){.plugins = "cpu isolate",
                               .overrides = RIG_SET("cpu.isolation=process", "runtime.plans=2")});
    tenon_session *session = rig_session(&r, build_lookups, NULL);
    for (int32_t length = 0; length <= 6; length++)
        look_up(&r, session, length);
    CHECK(count_copies() == 1);
    tenon_session_release(session, NULL);
    CHECK(count_copies() == 0);
    rig_close(&r);
}

static void build_product(const tenon_cursor *at, void *unused)
{
    (void)unused;
    const tenon_tensor *x = rig_input(at, TENON_TYPE_FLOAT32, TENON_SHAPE(TENON_UNKNOWN, 1, 4), NULL);
    void *data = NULL;
    const tenon_tensor *factors =
        tenon_create_constant(at->call, NULL, TENON_TYPE_FLOAT32, TENON_SHAPE(WIDTH / 4, 4), NULL, &data);
    for (int32_t i = 0; factors && i < WIDTH; i++)
        ((float *)data)[i] = (float)i + 1;
    rig_output(at, tenon_emit(at, TENON_OP_MUL, TENON_INPUTS(x, factors), TENON_PLAIN));
}

static int tally_at(rig *r, tenon_session *session, int32_t batch)
{
    REQUIRE_OK(tenon_session_set_input_shape(session, 0, &TENON_SHAPE(batch, 1, 4), NULL, &r->why), r->why);
    return tally(r, session);
}

TEST(a_restarted_helper_gets_the_same_copy_for_old_and_new_shapes)
{
    rig r;
    behave();
    OPEN_UNRULY(&r, NULL);
    tenon_session *session = rig_session(&r, build_product, NULL);
    CHECK(tally_at(&r, session, 2) == 1);
    order("execute", "crash");
    CHECK(!tally_at(&r, session, 3));
    behave();
    CHECK(tally_at(&r, session, 4) == 1 && tally_at(&r, session, 2) == 1 && tally_at(&r, session, 3) == 1);
    CHECK(count_copies() == 1);
    tenon_session_release(session, NULL);
    rig_close(&r);
}

static void build_free_tally(const tenon_cursor *at, void *unused)
{
    (void)unused;
    const tenon_tensor *x = rig_input(at, TENON_TYPE_FLOAT32, TENON_SHAPE(TENON_UNKNOWN, 1, 4), NULL);
    tenon_tensor_spec spec =
        tenon_tensor_spec_of(TENON_TENSOR_STATE, "total", TENON_TYPE_FLOAT32, TENON_SHAPE(4), NULL);
    const tenon_tensor *total = at->call->host->add_tensor(at->call, &spec, NULL);
    const tenon_tensor *steps =
        tenon_copy_constant(at->call, NULL, TENON_TYPE_FLOAT32, TENON_SHAPE(4), NULL, (float[]){1, 2, 3, 4});
    const tenon_tensor *sum = tenon_emit(at, TENON_OP_ADD, TENON_INPUTS(total, steps), TENON_PLAIN);
    at->call->host->add_update(at->call, total, sum);
    rig_output(at, tenon_emit(at, TENON_OP_MUL, TENON_INPUTS(x, sum), TENON_PLAIN));
}

TEST(a_restart_resets_the_state_once_for_all_shapes)
{
    rig r;
    behave();
    OPEN_UNRULY(&r, NULL);
    tenon_session *session = rig_session(&r, build_free_tally, NULL);
    CHECK(tally_at(&r, session, 1) == 1 && tally_at(&r, session, 2) == 2);
    order("execute", "crash");
    CHECK(!tally_at(&r, session, 2));
    behave();
    CHECK(tally_at(&r, session, 3) == 1);
    CHECK(tally_at(&r, session, 2) == 2);
    CHECK(tally_at(&r, session, 1) == 3);
    tenon_session_release(session, NULL);
    rig_close(&r);
}
