#include "tests/dump/scene.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>

message lookup_model(const char *dims, const char *node_name)
{
    enum { NODE_INPUT = 1, NODE_OUTPUT, NODE_NAME, NODE_OP_TYPE };
    message graph = {0}, node = {0};
    declare(&graph, GRAPH_INPUT, "index", INT64, dims);
    add_initializer(&graph, "table", FLOAT, "4", VALUES(float, 1, 2, 3, 4));
    put_text(&node, NODE_INPUT, "table");
    put_text(&node, NODE_INPUT, "index");
    put_text(&node, NODE_OUTPUT, "found");
    put_text(&node, NODE_NAME, node_name);
    put_text(&node, NODE_OP_TYPE, "Gather");
    put_message(&graph, GRAPH_NODE, &node);
    add_node(&graph, "Neg", "found", "y", "");
    declare(&graph, GRAPH_OUTPUT, "y", FLOAT, dims);
    return model_of(&graph, 13);
}

void save_model(const char *path, const char *dims)
{
    message model = lookup_model(dims, "lookup");
    write_temporary(path, model.data, model.bytes);
}

void open_with(rig *r, const char *const *overrides)
{
    static bool entered;
    if (!entered) {
        tenon("--version");
        save_model("lookup.onnx", "2");
        save_text("empty.ini", "[plugin.onnx]\n"); /* the settings of the command's machine */
    }
    entered = true;
    rig_open(r, (rig_options){.plugins = "onnx cpu dump", .overrides = overrides});
}

tenon_session *start(rig *r, tenon_model_options source, int32_t length)
{
    tenon_model *model;
    tenon_session *session;
    source.size = sizeof source;
    REQUIRE_OK(tenon_model_load(r->runtime, &source, &model, &r->why), r->why);
    REQUIRE_OK(tenon_session_create(model, &(tenon_shape){1, {length}}, &session, &r->why), r->why);
    tenon_model_release(model, NULL);
    return session;
}

void fail_run(rig *r, tenon_session *session)
{
    uint32_t heard = r->heard_count;
    ((int64_t *)tenon_session_input(session, 0))[1] = OUT_OF_RANGE;
    CHECK(tenon_session_run(session, &r->why) == TENON_ERROR_DATA);
    CHECK(r->why.status == TENON_ERROR_DATA && r->why.node_index == 0);
    CHECK(r->heard_count == heard + 1);
}

void fail_once(rig *r)
{
    tenon_session *session = start(r, FROM("lookup.onnx"), 2);
    fail_run(r, session);
    tenon_session_release(session, NULL);
    rig_close(r);
}

const char *listing(const char *folder)
{
    static char names[4096];
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, NULL, alphasort);
    names[0] = '\0';
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        size_t used = strlen(names);
        if (name[strspn(name, ".")])
            snprintf(names + used, sizeof names - used, "%s ", name);
        free(entries[i]);
    }
    free(entries);
    return names;
}

const json_t *record_of(const char *bundle)
{
    static json_t *record;
    char path[256];
    snprintf(path, sizeof path, "%s/failure.json", bundle);
    json_decref(record);
    record = json_load_file(path, 0, NULL);
    REQUIRE(record);
    return record;
}
