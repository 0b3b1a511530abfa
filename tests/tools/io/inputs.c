/* Files on their way into a model. The fixture's models give their inputs back. */
#include "tests/tools/shell.h"

#include <math.h>
#include <stb_image_write.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef HAVE_LIBZIP
#include <zip.h>
#endif

enum { HEADER_BYTES = 128 }; /* of the outputs here */

static const float six[] = {1, 2, 3, 4, 5, 6};

static void save_npy(const char *name, int version, const char *dictionary, const void *data, size_t bytes)
{
    char file[512] = "\x93NUMPY";
    size_t start = version == 1 ? 10 : 12, length = (size_t)sprintf(file + start, "%s\n", dictionary);
    file[6] = (char)version;
    file[8] = (char)length;
    memcpy(file + start + length, data, bytes);
    write_temporary(name, file, start + length + bytes);
}

static void save_plain(const char *name, const char *type, const char *shape, const void *data, size_t bytes)
{
    char dictionary[128];
    snprintf(dictionary, sizeof dictionary, "{'descr': '%s', 'fortran_order': False, 'shape': (%s), }", type,
             shape);
    save_npy(name, 1, dictionary, data, bytes);
}

/* Runs "model" with these words, and gives the values in output 0's file. */
static const void *echo(const char *words, size_t bytes)
{
    static _Alignas(8) char file[1024];
    char line[256];
    snprintf(line, sizeof line, "run model -o out/deep %s", words);
    REQUIRE(tenon(line)->status == 0);
    REQUIRE(load_file("out/deep/output_0.npy", file, sizeof file) == HEADER_BYTES + bytes);
    return file + HEADER_BYTES;
}

static void check_floats(const char *words, const float *expected, size_t count)
{
    const float *got = echo(words, count * sizeof *got);
    for (size_t i = 0; i < count; i++)
        CHECK(fabsf(got[i] - expected[i]) < 1e-5F);
}

TEST(npy_in_all_its_usual_forms)
{
    save_text("model", "fixture input x float32 3 1 2 3");
    save_plain("a.npy", "=f4", "1, 2, 3", six, sizeof six);
    check_floats("-i a.npy", six, 6);
    save_plain("a.npy", "=f8", "2, 3", (const double[]){1, 2, 3, 4, 5, 6}, 48);
    check_floats("-i x=a.npy", six, 6);
    save_npy("a.npy", 2, "{'descr': '=f4', 'fortran_order': True, 'shape': (2L, 3L), }",
             (const float[]){1, 4, 2, 5, 3, 6}, 24);
    check_floats("-i a.npy", six, 6);
    save_npy("a.npy", 3, "{\"shape\":(1,2,3),\"fortran_order\":False,\"descr\":\">f4\"}",
             "\x3f\x80\0\0\x40\0\0\0\x40\x40\0\0\x40\x80\0\0\x40\xa0\0\0\x40\xc0\0\0", 24);
    check_floats("-i a.npy", six, 6);
}

TEST(wide_unsigned_types_keep_their_bits)
{
    const uint64_t bits[] = {UINT64_MAX - 1, UINT64_MAX};
    for (int bytes = 2; bytes <= 8; bytes *= 2) {
        char text[64], type[16], shape[16], file[HEADER_BYTES + sizeof bits + 1] = "";
        snprintf(text, sizeof text, "fixture input x uint%d 1 %d", 8 * bytes, 16 / bytes);
        snprintf(type, sizeof type, "=u%d", bytes);
        snprintf(shape, sizeof shape, "%d,", 16 / bytes);
        save_text("model", text);
        save_plain("a.npy", type, shape, bits, sizeof bits);
        CHECK(memcmp(echo("-i a.npy", sizeof bits), bits, sizeof bits) == 0);
        load_file("out/deep/output_0.npy", file, sizeof file);
        CHECK_CONTAINS(file + 10, type + 1);
        double printed = number_at(tenon("run model -i a.npy --json")->report, "outputs/0/max");
        CHECK(bytes < 8 ? printed == exp2(8 * bytes) - 1 : fabs(printed / 0x1p64 - 1) < 1e-8);
    }
}

TEST(float64_keeps_its_digits)
{
    save_text("model", "fixture input x float64 1 2");
    const double stamps[] = {1700000000123.5, 0.1};
    save_plain("a.npy", "=f8", "2,", stamps, sizeof stamps);
    const double *got = echo("-i a.npy", sizeof stamps);
    CHECK(got[0] == stamps[0] && got[1] == stamps[1]);
    CHECK_CONTAINS(tenon("run model -i a.npy")->out, " 1700000000123.5 ");
    CHECK(number_at(tenon("run model -i a.npy --json")->report, "outputs/0/first_values/0") == stamps[0]);

    save_plain("a.npy", "=f4", "2,", six, 2 * sizeof *six);
    got = echo("-i a.npy", sizeof stamps);
    CHECK(got[0] == 1 && got[1] == 2);
}

TEST(outputs_are_written_as_numpy_writes_them)
{
    save_text("model", "fixture input x bool 1 2 input y int8 0 input z int8 2 0 2");
    save_plain("x.npy", "|b1", "2,", "\0\7", 2);
    save_plain("y.npy", "|i1", "", "\5", 1);
    save_plain("z.npy", "|i1", "0, 2", "", 0);
    CHECK(memcmp(echo("-i y=y.npy x.npy z.npy", 2), "\0\1", 2) == 0);
    char file[256];
    load_file("out/deep/output_0.npy", file, sizeof file);
    CHECK(memcmp(file, "\x93NUMPY\1\0\x76\0", 10) == 0 && file[HEADER_BYTES - 1] == '\n');
    CHECK_CONTAINS(file + 10, "{'descr': '|b1', 'fortran_order': False, 'shape': (2,), }  ");
    CHECK(load_file("out/deep/output_1.npy", file, sizeof file) == HEADER_BYTES + 1 &&
          file[HEADER_BYTES] == 5);
    CHECK_CONTAINS(file + 10, "'shape': (), }");
    CHECK(load_file("out/deep/output_2.npy", file, sizeof file) == HEADER_BYTES);
    check_refusal("run model -i x.npy y.npy z.npy -o model", 1, "cannot write model/output_0.npy");
}

TEST(infinities_are_told_from_nan)
{
    save_text("model", "fixture input x float32 1 3");
    save_plain("x.npy", "<f4", "3,", (float[]){-INFINITY, INFINITY, NAN}, sizeof(float[3]));
    CHECK_CONTAINS(tenon("run model -i x.npy")->out, " -inf inf nan");
    const json_t *output = member(tenon("run model -i x.npy --json")->report, "outputs/0");
    CHECK(member_is(output, "min", "-Infinity") && member_is(output, "max", "Infinity") &&
          member_is(output, "first_values/2", "NaN"));
}

TEST(wrong_inputs_are_named)
{
    save_text("model", "fixture input x float32 2 2 3");
    const char *run = "run model -i a.npy";
    save_plain("a.npy", "<f4", "3, 2", six, sizeof six);
    check_refusal(run, 1, "input 'x' must be float32[2,3], but a.npy holds float32[3,2]");
    save_plain("a.npy", "<u4", "2, 3", six, sizeof six);
    check_refusal(run, 1, "must be float32[2,3], but a.npy holds uint32[2,3]");
    save_plain("a.npy", "<f4", "2, 3", six, sizeof six - 1);
    check_refusal(run, 1, "a.npy is cut short");
    save_plain("a.npy", "|O", "2, 3", six, sizeof six);
    check_refusal(run, 1, "holds '|O', not plain numbers");
    save_plain("a.npy", "<f4", "2000000000, 2000000000, 2000000000", six, sizeof six);
    check_refusal(run, 1, "too large");
    save_text("a.npy", "1,2,3\n4,5,6\n");
    check_refusal(run, 1, "a.npy is not a .npy or .npz file, a picture");
    check_refusal("run model -i absent.npy", 1, "cannot read absent.npy: No such file");
    check_refusal("run model", 2,
                  "input 'x' needs a file (-i), or --zeros; the model takes 'x' float32[2,3]");
    check_refusal("bench model -i a.npy a.npy", 2, "2 files are too many");
    check_refusal("run model -i y=a.npy", 2, "'y=a.npy' names no input");
}

TEST(free_dimensions_follow_files_shapes_and_names)
{
    save_text("model", "fixture input a float32 2 batch length input b int64 2 batch length");
    save_plain("a.npy", "=f4", "2, 3", six, sizeof six);
    const json_t *report = tenon("bench -i a.npy model --runs 1 --json")->report;
    CHECK(number_at(report, "inputs/1/shape/0") == 2 && number_at(report, "inputs/1/shape/1") == 3);
    report = tenon("bench model --shape b=7 --runs 1 --json")->report;
    CHECK(number_at(report, "inputs/0/shape/0") == 1 && number_at(report, "inputs/0/shape/1") == 7);
    CHECK(member_is(tenon("inspect model --json")->report, "inputs/0/shape/1", "length"));
    check_refusal("bench model", 2, "--shape");
    check_refusal("bench model --shape a=1x2x3", 2, "--shape 1x2x3 does not fit input 'a'");
    check_refusal("bench model --shape a=1x", 2, "as in 1x3x224x224");
}

TEST(pictures_are_laid_out_scaled_and_quantised)
{
    static const uint8_t pixels[] = {0, 51, 102, 153, 204, 255};
    REQUIRE(stbi_write_png(save_text("a.png", ""), 2, 1, 3, pixels, 0));
    save_text("model", "fixture input x float32 4 n h w 3");
    check_floats("-i a.png", (const float[]){0, 0.2F, 0.4F, 0.6F, 0.8F, 1}, 6);
    check_floats("-i a.png --mean 127.5 --std 127.5", (const float[]){-1, -0.6F, -0.2F, 0.2F, 0.6F, 1}, 6);
    check_refusal("run model -i a.png --mean 1,2", 1, "--mean has 2 numbers, but the input has 3 channels");
    save_text("model", "fixture input x float32 4 1 3 1 2");
    check_floats("-i a.png --mean 0,0.2,0.4 --std 0.5", (const float[]){0, 1.2F, 0, 1.2F, 0, 1.2F}, 6);
    save_text("model", "fixture input x q8 3 1 2 3");
    CHECK(memcmp(echo("-i a.png", 6), (const int8_t[]){-128, -77, -26, 25, 76, 127}, 6) == 0);
    CHECK(memcmp(echo("-i a.png --mean 102 --std 2", 6), (const int8_t[]){-99, -48, 3, 54, 105, 127}, 6) ==
          0);
    save_text("model", "fixture input x float32 2 1 6");
    check_refusal("run model -i a.png", 1, "cannot hold the picture");
    save_text("a.png", "\x89PNG\r\n");
    check_refusal("run model -i a.png", 1, "cannot read the picture a.png");
}

TEST(pictures_are_resized)
{
    uint8_t halves[32][64];
    for (int i = 0; i < 32 * 64; i++)
        halves[i / 64][i % 64] = i % 64 < 32 ? 40 : 200;
    REQUIRE(stbi_write_jpg(save_text("a.jpg", ""), 64, 32, 1, halves, 95));
    save_text("model", "fixture input x uint8 4 1 2 8 1");
    const uint8_t *got = echo("-i a.jpg", 16);
    for (int i = 0; i < 16; i++)
        CHECK(fabs(got[i] - (const double[]){40, 40, 40, 60, 180, 200, 200, 200}[i % 8]) <= 2);
}

TEST(pictures_shrink_by_any_ratio)
{
    uint8_t grey[24 * 24];
    memset(grey, 77, sizeof grey);
    REQUIRE(stbi_write_png(save_text("a.png", ""), 24, 24, 1, grey, 0));
    save_text("model", "fixture input x uint8 2 h w");
    for (size_t side = 2; side < 24; side++) {
        char words[64];
        snprintf(words, sizeof words, "-i a.png --shape x=%zux%zu", side, side);
        CHECK(memcmp(echo(words, side * side), grey, side * side) == 0);
    }
}

/* Puts bytes into a file, at an offset. */
static void insert(const char *name, size_t offset, const void *bytes, size_t count)
{
    char file[4096];
    size_t size = load_file(name, file, sizeof file - count);
    memmove(file + offset + count, file + offset, size - offset);
    memcpy(file + offset, bytes, count);
    write_temporary(name, file, size + count);
}

/* Two rows of three flat blocks, which JPEG keeps. The JPEG's tag is big-endian and follows another APP1
 * segment. */
static void save_turned(int tag)
{
    enum { BLOCK = 8, AFTER_JPEG_START = 2, AFTER_PNG_HEADER = 33 };
    uint8_t pixels[2 * BLOCK][3 * BLOCK];
    for (int y = 0; y < 2 * BLOCK; y++)
        for (int x = 0; x < 3 * BLOCK; x++)
            pixels[y][x] = (uint8_t)(40 * (1 + y / BLOCK * 3 + x / BLOCK));
    char segment[] = "\xff\xe1\0\4hi\xff\xe1\0\42Exif\0\0MM\0*\0\0\0\10\0\1\1\22\0\3\0\0\0\1\0?\0\0\0\0\0\0";
    char chunk[] = "\0\0\0\32eXIfII*\0\10\0\0\0\1\0\22\1\3\0\1\0\0\0?\0\0\0\0\0\0\0csum";
    *(char *)memchr(segment, '?', sizeof segment) = *(char *)memchr(chunk, '?', sizeof chunk) = (char)tag;
    REQUIRE(stbi_write_jpg(save_text("a.jpg", ""), 3 * BLOCK, 2 * BLOCK, 1, pixels, 100));
    insert("a.jpg", AFTER_JPEG_START, segment, sizeof segment - 1);
    REQUIRE(stbi_write_png(save_text("a.png", ""), 3 * BLOCK, 2 * BLOCK, 1, pixels, 0));
    insert("a.png", AFTER_PNG_HEADER, chunk, sizeof chunk - 1);
    save_text("model", "fixture input x uint8 4 1 h w 1");
}

#ifdef HAVE_LIBEXIF
TEST(pictures_are_turned_upright)
{
    /* The blocks in reading order, for each tag. 0 and 9 mean nothing. */
    static const char *const orders[] = {"123456", "123456", "321654", "654321", "456123",
                                         "142536", "415263", "635241", "362514", "123456"};
    for (int tag = 0; tag < (int)COUNT(orders); tag++) {
        save_turned(tag);
        int width = tag >= 5 && tag <= 8 ? 16 : 24;
        for (int is_png = 0; is_png < 2; is_png++) {
            const uint8_t *got = echo(is_png ? "-i a.png" : "-i a.jpg", (size_t)16 * 24);
            int wrong = 0;
            for (int i = 0; i < 16 * 24; i++)
                wrong +=
                    abs(got[i] - 40 * (orders[tag][i / width / 8 * (width / 8) + i % width / 8] - '0')) > 2;
            CHECK(wrong == 0);
        }
    }
    save_turned(6);
    save_text("model", "fixture input x uint8 4 1 12 8 1");
    const uint8_t *resized = echo("-i a.png", (size_t)12 * 8);
    CHECK(resized[0] == 160 && resized[7] == 40 && resized[12 * 8 - 1] == 120);
}
#else
TEST(pictures_that_may_be_turned_are_refused)
{
    save_turned(6);
    check_refusal("run model -i a.jpg", 1, "built without libexif");
    check_refusal("run model -i a.png", 1, "built without libexif");
}
#endif

TEST(a_png_keeps_all_16_bits)
{
    /* Written as grey and alpha, whose pairs of bytes the header then declares to be grey alone. */
    enum { DEPTH_AT = 24, COLOUR_AT = 25 };
    static const uint8_t samples[] = {0, 1, 0, 1, 0x12, 0xf0, 0x12, 0xf0};
    char file[256];
    REQUIRE(stbi_write_png(save_text("a.png", ""), 2, 2, 2, samples, 0));
    size_t size = load_file("a.png", file, sizeof file);
    file[DEPTH_AT] = 16;
    file[COLOUR_AT] = 0;
    write_temporary("a.png", file, size);
    const float low = 1.0F / 65535, high = 0x12f0 / 65535.0F;
    save_text("model", "fixture input x float32 2 h w");
    check_floats("-i a.png", (const float[]){low, low, high, high}, 4);
    save_text("model", "fixture input x float32 2 2 1");
    check_floats("-i a.png", (const float[]){low, high}, 2);
    check_floats("-i a.png --mean 1 --std 2", (const float[]){(255 * low - 1) / 2, (255 * high - 1) / 2}, 2);
    save_text("model", "fixture input x uint8 2 2 1");
    CHECK(memcmp(echo("-i a.png", 2), (const uint8_t[]){0, 19}, 2) == 0);
}

TEST(labels_name_the_top_classes)
{
    save_text("model", "fixture input x float32 2 1 3");
    save_plain("a.npy", "=f4", "3,", (const float[]){0.2F, 0.1F, 0.7F}, 12);
    save_text("labels", "\xef\xbb\xbf"
                        "cat \r\ndog\r\nsea lion\r\n\r\n");
    const json_t *top = member(tenon("run model -i a.npy --labels labels --json")->report, "outputs/0/top");
    CHECK(member_is(top, "0/label", "sea lion") && member_is(top, "1/label", "cat"));
    CHECK(number_at(top, "0/class") == 2 && number_at(top, "0/score") == 0.699999988);
    save_text("labels", "cat\ndog\n");
    check_refusal("run model -i a.npy --labels labels", 1, "has 2 labels, but no output has that many");
}

TEST(numpys_defaults_are_taken_where_they_fit)
{
    save_text("model", "fixture input x int16 1 2");
    save_plain("a.npy", "=i8", "2,", (const int64_t[]){-32768, 7}, 16);
    CHECK(memcmp(echo("-i a.npy", 4), (const int16_t[]){-32768, 7}, 4) == 0);
    save_plain("a.npy", "=f8", "2,", (const double[]){-3, 7}, 16);
    CHECK(memcmp(echo("-i a.npy", 4), (const int16_t[]){-3, 7}, 4) == 0);
    save_plain("a.npy", "=i8", "2,", (const int64_t[]){1, 32768}, 16);
    check_refusal("run model -i a.npy", 1, "a.npy holds 32768, which does not fit in int16");
    save_text("model", "fixture input x bool 1 2");
    check_refusal("run model -i a.npy", 1, "does not fit in bool");
    save_text("model", "fixture input x float64 1 2");
    CHECK(((const double *)echo("-i a.npy", 16))[1] == 32768);
    save_plain("a.npy", "=f8", "2,", (const double[]){0.5, 1e300}, 16);
    save_text("model", "fixture input x int64 1 2");
    check_refusal("run model -i a.npy", 1, "holds 0.5, which does not fit in int64");
    save_text("model", "fixture input x float32 1 2");
    check_refusal("run model -i a.npy", 1, "holds 1e+300, which does not fit in float32");
}

TEST(numbers_and_zeros_need_no_file)
{
    save_text("model", "fixture input n int64 0 input v float32 2 batch length input z q8 2 batch other");
    CHECK(*(const int64_t *)echo("-i n=9007199254740993 v=1 --zeros z", 8) == 9007199254740993);
    const json_t *report = tenon("run model -i v=0.5,-2,3 n=true --zeros z --json")->report;
    CHECK(number_at(report, "outputs/0/max") == 1 && number_at(report, "outputs/1/shape/1") == 3);
    CHECK(number_at(report, "outputs/1/min") == -2 && number_at(report, "outputs/2/elements") == 1);
    CHECK(number_at(report, "outputs/2/max") == 0 && tenon("run model --zeros n,v --zeros z")->status == 0);
    check_refusal("run model -i n=1.5 --zeros v,z", 1, "input 'n' is int64, which cannot hold 1.5");
    check_refusal("run model -i n=1,2 --zeros v,z", 1, "but is given 2 numbers");
    check_refusal("run model --zeros n,v,w", 2, "--zeros n,v,w names something that is no input");
    check_refusal("run model -i n=1 --zeros n,v,z", 2, "both with -i and with --zeros");
}

TEST(pictures_keep_their_proportions_if_asked)
{
    uint8_t pixels[2][6][3];
    for (int i = 0; i < 36; i++)
        pixels[i / 18][i / 3 % 6][i % 3] = (uint8_t)(i % 3 ? i % 3 : 10 * (i / 3 % 6));
    REQUIRE(stbi_write_bmp(save_text("a.bmp", ""), 6, 2, 3, pixels));
    save_text("model", "fixture input x uint8 4 1 2 2 3");
    CHECK(memcmp(echo("-i a.bmp --fit crop", 12), (const uint8_t[]){20, 1, 2, 30, 1, 2}, 6) == 0);
    CHECK(memcmp(echo("-i a.bmp --fit crop --bgr", 12), (const uint8_t[]){2, 1, 20, 2, 1, 30}, 6) == 0);
    save_text("model", "fixture input x uint8 4 1 6 6 3");
    const uint8_t *got = echo("-i a.bmp --fit letterbox", 108);
    CHECK(got[35] == 114 && memcmp(got + 36, pixels, 36) == 0 && got[72] == 114);
    save_text("model", "fixture input x uint8 4 1 3 8 w");
    CHECK(number_at(tenon("run model -i a.bmp --json")->report, "outputs/0/shape/3") == 24);
    save_text("model", "fixture input x uint8 4 1 3 h 12");
    CHECK(number_at(tenon("run model -i a.bmp --json")->report, "outputs/0/shape/2") == 4);
    char file[256];
    write_temporary("a.bmp", file, load_file("a.bmp", file, sizeof file) - 1);
    check_refusal("run model -i a.bmp", 1, "cannot read the picture a.bmp: it is cut short");
}

TEST(labels_come_from_metadata)
{
    static const char *const forms[] = {"names {0:'a',1:\"b's\",2:'c'}", "labels a,b's,c",
                                        "classes a\nb's\nc",
                                        "id2label {\"1\":\"b's\",\"2\":\"c\",\"0\":\"a\"}"};
    for (size_t i = 0; i < COUNT(forms); i++) {
        char model[256];
        snprintf(model, sizeof model, "fixture input x float32 1 3 meta %s", forms[i]);
        save_text("model", model);
        const json_t *top = member(tenon("run model -i x=1,3,2 --json")->report, "outputs/0/top");
        CHECK(member_is(top, "0/label", "b's") && member_is(top, "2/label", "a"));
    }
    save_text("model", "fixture input x float32 1 2 meta labels a,b,c");
    CHECK_CONTAINS(tenon("run model -i x=1,3")->out, "  1 3\n");
}

#ifdef HAVE_LIBZIP
/* Pairs of a member's name and the file that it holds, up to a NULL. */
static void save_archive(const char *name, zip_int32_t method, const char *const *members)
{
    zip_t *archive = zip_open(name, ZIP_CREATE | ZIP_TRUNCATE, NULL);
    REQUIRE(archive);
    for (zip_uint64_t i = 0; members[2 * i]; i++)
        CHECK(zip_file_add(archive, members[2 * i], zip_source_file(archive, members[2 * i + 1], 0, 0), 0) >=
                  0 &&
              zip_set_file_compression(archive, i, method, 0) == 0);
    REQUIRE(zip_close(archive) == 0);
}

TEST(an_npz_file_gives_its_arrays_by_name_or_in_order)
{
    save_text("model", "fixture input x float32 1 n input y float32 1 m");
    save_floats("six.npy", six, 6);
    save_floats("two.npy", six + 4, 2);
    CHECK(tenon("--version")->status == 0);
    save_archive("a.npz", ZIP_CM_DEFLATE,
                 (const char *[]){"y.npy", "six.npy", "other", "model", "x.npy", "two.npy", NULL});
    check_floats("-i a.npz", six + 4, 2);
    check_floats("-i x=six.npy a.npz", six, 6);
    check_floats("-i x=a.npz --zeros y", six + 4, 2);
    save_archive("b.npz", ZIP_CM_STORE,
                 (const char *[]){"arr_0.npy", "six.npy", "arr_1.npy", "two.npy", NULL});
    check_floats("-i b.npz", six, 6);
    CHECK_CONTAINS(tenon("run model -i a.npz b.npz")->out, "b.npz:\noutput 0 'x': float32[6]");
    check_refusal("run model -i x=b.npz y=1", 1, "b.npz has no array 'x'");
}

TEST(the_order_of_an_archives_members_does_not_matter)
{
    save_text("model", "fixture input x float32 1 n input y float32 1 m");
    save_floats("six.npy", six, 6);
    save_floats("two.npy", six + 4, 2);
    CHECK(tenon("--version")->status == 0);
    save_archive("a.npz", ZIP_CM_STORE,
                 (const char *[]){"arr_1.npy", "six.npy", "arr_0.npy", "two.npy", NULL});
    check_floats("-i a.npz", six + 4, 2);
    save_archive("a.npz", ZIP_CM_STORE, (const char *[]){"arr_0.npy", "two.npy", "x.npy", "six.npy", NULL});
    check_floats("-i a.npz", six, 6);
    save_archive("b.npz", ZIP_CM_STORE, (const char *[]){"x", "two.npy", "x.npy", "six.npy", NULL});
    check_refusal("run model -i b.npz y=1", 1, "b.npz has two arrays named 'x'");
    /* One that lacks an input does not stop the next. */
    save_archive("b.npz", ZIP_CM_STORE, (const char *[]){"x.npy", "two.npy", NULL});
    const outcome *done = tenon("run model -i b.npz a.npz");
    CHECK(done->status == 1 && strstr(done->err, "b.npz failed") && strstr(done->out, "a.npz:\noutput 0"));
}

TEST(damaged_and_oversized_archives_are_refused)
{
    save_text("model", "fixture input x float32 1 n");
    save_floats("six.npy", six, 6);
    CHECK(tenon("--version")->status == 0);
    save_archive("a.npz", ZIP_CM_STORE, (const char *[]){"\x1b[2J.npy", "six.npy", NULL});
    char file[1024];
    size_t size = load_file("a.npz", file, sizeof file);
    write_temporary("a.npz", file, size - 30);
    check_refusal("run model -i a.npz", 1, "cannot read the archive a.npz: it is damaged or cut short");
    char *values = memmem(file, size, six, sizeof six), *entry = memmem(file, size, "PK\1\2", 4);
    REQUIRE(values && entry);
    *values ^= 1;
    write_temporary("a.npz", file, size);
    check_refusal("run model -i a.npz", 1, "[2J' in a.npz is damaged");
    CHECK(!strchr(tenon("run model -i a.npz")->err, '\x1b'));
    enum { TOP_OF_SIZE_AT = 27 };
    entry[TOP_OF_SIZE_AT] = 0x7f;
    write_temporary("a.npz", file, size);
    check_refusal("run model -i a.npz", 1, "it is damaged: it claims");
    save_plain("huge.npy", "=f4", "2000000000,", six, sizeof six);
    save_archive("a.npz", ZIP_CM_DEFLATE, (const char *[]){"x.npy", "huge.npy", NULL});
    check_refusal("run model -i a.npz", 1, "'x' in a.npz is cut short");
}
#else
TEST(archives_are_refused)
{
    save_text("model", "fixture input x float32 1 n");
    check_refusal("run model -i a.npz", 1, "need libzip, and tenon was built without it");
}
#endif
