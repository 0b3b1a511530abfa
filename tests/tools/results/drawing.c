/* --draw and --save. The fixture gives its inputs back, so numbers on the command line play a detector's
 * outputs. */
#include "tests/tools/shell.h"

#include <stb_image.h>
#include <stb_image_write.h>
#include <stdio.h>

enum { WIDTH = 200, HEIGHT = 100 };

/* Runs a model with these outputs, whose input is 100 x 100, on a black picture. */
static const outcome *draw(const char *outputs, const char *words)
{
    static const uint8_t black[HEIGHT][WIDTH];
    char line[1024];
    REQUIRE(stbi_write_png(save_text("a.png", ""), WIDTH, HEIGHT, 1, black, 0));
    snprintf(line, sizeof line, "fixture %s hidden picture uint8 4 1 100 100 3", outputs);
    save_text("model", line);
    snprintf(line, sizeof line, "run model --json --draw drawn.png -i picture=a.png %s", words);
    return tenon(line);
}

static bool is_painted(int x, int y)
{
    int width, height, channels;
    uint8_t *pixels = stbi_load("drawn.png", &width, &height, &channels, 1);
    REQUIRE(pixels && width == WIDTH && height == HEIGHT);
    bool painted = pixels[y * WIDTH + x];
    stbi_image_free(pixels);
    return painted;
}

static void check_one_box(const outcome *done, int class_index, int left, int top, int right, int bottom)
{
    CHECK(json_array_size(member(done->report, "boxes")) == 1);
    const json_t *box = member(done->report, "boxes/0");
    CHECK(number_at(box, "class") == class_index);
    CHECK(number_at(box, "left") == left && number_at(box, "top") == top);
    CHECK(number_at(box, "right") == right && number_at(box, "bottom") == bottom);
    CHECK(is_painted(right - 1, bottom - 1) && !is_painted(right - 4, bottom - 4));
}

TEST(finished_boxes_are_drawn_in_any_order_of_outputs)
{
    const char *values = "b=.4,.1,.9,.3,0,0,1,1 c=1,0 s=.9,.8 n=1 --labels labels";
    save_text("labels", "???\nfirst\nsec\xc3\xb6nd\x1b\n");
    const outcome *done = draw(
        "input b float32 3 1 2 4 input c float32 2 1 2 input s float32 2 1 2 input n float32 1 1", values);
    check_one_box(done, 1, 20, 40, 60, 90);
    CHECK(member_is(done->report, "boxes/0/label", "sec\xc3\xb6nd\x1b") && is_painted(21, 29));
    CHECK(!strchr(tenon("run model --draw drawn.png -i picture=a.png b=.4,.1,.9,.3,0,0,1,1 c=1,0 s=.9,.8 n=1 "
                        "--labels labels")
                      ->out,
                  '\x1b'));
    check_one_box(
        draw("input s float32 2 1 2 input b float32 3 1 2 4 input n float32 1 1 input c float32 2 1 2",
             values),
        1, 20, 40, 60, 90);
    const char *in_pixels = "input b float32 2 n 4 input c int64 1 n input s float32 1 n";
    check_one_box(draw(in_pixels, "b=10,40,30,70 c=5 s=.9 --fit letterbox"), 5, 20, 30, 60, 90);
    check_one_box(draw(in_pixels, "b=10,40,30,70 c=5 s=.9 --fit crop"), 5, 60, 40, 80, 70);
    CHECK(
        !json_array_size(member(draw(in_pixels, "b=10,40,30,70 c=5 s=.9 --threshold .95")->report, "boxes")));
}

TEST(scored_boxes_lose_their_background_and_repeats)
{
    const char *outputs = "input s float32 3 1 3 2 input b float32 3 1 3 4";
    check_one_box(draw(outputs, "s=.2,.8,.1,.9,.9,.1 b=.1,.4,.3,.8,.1,.4,.3,.9,0,0,1,1"), 1, 20, 40, 60, 90);
    CHECK_CONTAINS(draw(outputs, "s=.2,.8,.1,.9,.9,.1 b=.1,.4,-1,.8,.1,.4,.3,.9,0,0,1,1")->err, "anchors");
}

/* Eight boxes, of which the first is the best, the second repeats it, and the third is no object. */
static void check_layout(bool by_column, float unit)
{
    const float rows[8][7] = {{20, 65, 20, 50, 0.9F, 0.1F, 0.9F},
                              {21, 65, 20, 50, 0.9F, 0.1F, 0.8F},
                              {70, 20, 9, 9, 0.1F, 0.9F, 0}};
    float values[8 * 7];
    size_t count = 0;
    for (size_t i = 0; i < COUNT(values); i++) {
        size_t row = by_column ? i % 8 : i / 7, column = by_column ? i / 8 : i % 7;
        /* Without an object's score, the classes' include it. */
        if (!by_column || column != 4)
            values[count++] = rows[row][column] * (column < 4 ? unit : by_column ? rows[row][4] : 1);
    }
    char text[1024] = "y=";
    for (size_t i = 0; i < count; i++)
        snprintf(text + strlen(text), sizeof text - strlen(text), "%s%g", i ? "," : "", values[i]);
    check_one_box(draw(by_column ? "input y float32 3 1 6 8" : "input y float32 3 1 8 7", text), 1, 20, 40,
                  60, 90);
}

TEST(yolos_layouts_are_drawn)
{
    check_layout(false, 1);
    check_layout(true, 1);
    check_layout(true, 0.01F);
    check_one_box(draw("input y float32 3 1 2 6", "y=10,40,30,90,.9,7,0,0,50,50,.1,2"), 7, 20, 40, 60, 90);
    CHECK_CONTAINS(draw("input y float32 2 1 3", "y=1,2,3")->err,
                   "neither SSD's or YOLO's boxes, nor a mask");
}

TEST(a_mask_colours_all_but_the_background)
{
    static const char *const forms[] = {"input m int64 3 1 8 8", "input m float32 4 1 1 8 8",
                                        "input m float32 4 1 2 8 8", "input m float32 4 1 8 8 2"};
    for (size_t form = 0; form < COUNT(forms); form++) {
        char text[768] = "m=";
        for (int i = 0; i < (form < 2 ? 64 : 128); i++) {
            int pixel = form == 3 ? i / 2 : i % 64, scored = form == 2 ? i / 64 : form == 3 ? i % 2 : 1;
            bool is_high = (pixel % 8 >= 6 && pixel / 8 >= 4) == scored;
            snprintf(text + strlen(text), sizeof text - strlen(text), "%s%s", i ? "," : "",
                     form == 1 ? (is_high ? ".2" : "-3")
                     : is_high ? "1"
                               : "0");
        }
        const json_t *mask = member(draw(forms[form], text)->report, "mask");
        CHECK(number_at(mask, "1/class") == 1 && number_at(mask, "1/share") == 0.125);
        CHECK(is_painted(150, 50) && !is_painted(149, 50) && !is_painted(150, 49));
    }
}

TEST(a_picture_is_saved_as_it_was_read)
{
    static const uint8_t pixels[] = {0, 51, 102, 153, 204, 255};
    static const char *const cases[][2] = {{"float32 4 1 3 1 2", ""},
                                           {"float32 4 1 3 1 2", " --bgr --std 1"},
                                           {"float32 4 1 1 2 3", " --mean 0.5,0.4,0.3 --std 0.2"},
                                           {"int8 3 1 2 3", ""}};
    REQUIRE(stbi_write_png(save_text("a.png", ""), 2, 1, 3, pixels, 0));
    for (size_t i = 0; i < COUNT(cases); i++) {
        char line[256];
        snprintf(line, sizeof line, "fixture input x %s", cases[i][0]);
        save_text("model", line);
        snprintf(line, sizeof line, "run model -i a.png --save b.bmp%s", cases[i][1]);
        REQUIRE(tenon(line)->status == 0);
        int width, height, channels;
        uint8_t *saved = stbi_load("b.bmp", &width, &height, &channels, 3);
        CHECK(saved && width == 2 && height == 1 && memcmp(saved, pixels, sizeof pixels) == 0);
        stbi_image_free(saved);
    }
}

TEST(a_result_replaces_no_input_and_no_other_result)
{
    char before[4096], after[4096];
    const char *outputs = "input b float32 2 1 6";
    CHECK(draw(outputs, "b=10,40,30,70,.9,1")->status == 0);
    size_t size = load_file("a.png", before, sizeof before);
    check_refusal("run model -i picture=a.png b=10,40,30,70,.9,1 --draw ./a.png", 1, "./a.png is an input");
    save_text("model", "fixture input x uint8 3 8 8 3");
    check_refusal("run model -i a.png --save x=a.png", 1, "a.png is an input");
    CHECK(load_file("a.png", after, sizeof after) == size && memcmp(before, after, size) == 0);
    check_refusal("run model -i a.png --save x=b.png --draw b.png", 1,
                  "two results would be written to b.png");
}
