/* tenon run on several files. */
#include "tests/tools/shell.h"

#include <unistd.h>

static void save_folder(void)
{
    save_text("model", "fixture input x float32 1 n input gain float32 0");
    save_floats("in/2.npy", (const float[]){1, 5}, 2);
    save_floats("in/10\x1b[2J.npy", (const float[]){7, 2, 3}, 3);
    save_text("in/3.npy", "\x93NUMPY");
    save_text("in/README", "These are arrays.");
}

TEST(each_file_of_a_folder_has_a_line_of_json)
{
    save_folder();
    const outcome *done = tenon("run model -i in gain=2 --json -o out");
    CHECK(done->status == 1 && strstr(done->err, "1 of 3 files failed"));
    json_t *lines = json_array();
    const char *line = done->out;
    for (const char *end; (end = strchr(line, '\n')); line = end + 1)
        json_array_append_new(lines, json_loadb(line, (size_t)(end - line), 0, NULL));
    CHECK(json_array_size(lines) == 3 && !*line);
    CHECK(member_is(lines, "0/file", "in/2.npy") && number_at(lines, "0/outputs/0/max") == 5);
    CHECK(member_is(lines, "1/error", "in/3.npy is not a .npy file"));
    CHECK(number_at(lines, "2/outputs/0/mean") == 4 && number_at(lines, "2/outputs/1/max") == 2);
    CHECK(!strchr(done->out, '\x1b') && access("out/2.npy/output_1.npy", F_OK) == 0);
    json_decref(lines);
}

TEST(several_files_are_told_from_several_inputs)
{
    save_folder();
    CHECK_CONTAINS(tenon("run model -i x=in/ --zeros gain")->out,
                   "in/10\\x1b[2J.npy:\noutput 0 'x': float32[3]");
    save_text("labels", "low\nhigh\n");
    save_floats("other/2.npy", (const float[]){4, 3}, 2);
    CHECK_CONTAINS(tenon("run model -i in/2.npy other gain=1 --labels labels")->out,
                   "in/2.npy: high (1) 5.0000\nother/2.npy: low (0) 4.0000\n");
    check_refusal("run model -i in/2.npy other gain=1 -o out", 2, "would overwrite each other");
    check_refusal("run model -i in/2.npy other/2.npy", 1, "input 'gain' must be float32[]");
    check_refusal("bench model -i in", 1, "in is a folder; only run takes one");
    save_text("bare/notes.txt", "");
    check_refusal("run model -i bare gain=1", 1, "nothing in the folder bare is");
}

TEST(a_dictionary_of_labels_goes_by_its_numbers)
{
    save_text("model", "fixture input x float32 1 3 meta names {2:'c9',0:'it\\'s','1':\"b\"}");
    CHECK_CONTAINS(tenon("run model -i 3,2,1")->out, "it's (0)\n     2.0000  b (1)\n     1.0000  c9 (2)\n");
    save_text("model", "fixture input x float32 1 2 meta names {1:'a',2:'b'}");
    CHECK_CONTAINS(tenon("run model -i 3,2")->out, "\n  3 2\n");
}
