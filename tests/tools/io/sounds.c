/* Sounds into a model and out of it, and streams. */
#include "tests/tools/shell.h"

#include <math.h>
#include <stdio.h>
#include <unistd.h>

enum { WAV_HEADER = 44, MAX_SAMPLES = 4800 };

static void put_number(uint8_t *at, uint32_t number, int bytes)
{
    for (int i = 0; i < bytes; i++)
        at[i] = (uint8_t)(number >> 8 * i);
}

/* The file lacks its last `missing` bytes. */
static void save_wav(const char *name, uint32_t rate, uint32_t channels, const int16_t *samples,
                     uint32_t count, uint32_t missing)
{
    static uint8_t file[WAV_HEADER + 2 * MAX_SAMPLES] = "RIFF....WAVEfmt \20\0\0\0\1\0............\20\0data";
    put_number(file + 4, WAV_HEADER - 8 + 2 * count, 4);
    put_number(file + 22, channels, 2);
    put_number(file + 24, rate, 4);
    put_number(file + 28, 2 * channels * rate, 4);
    put_number(file + 32, 2 * channels, 2);
    put_number(file + 40, 2 * count, 4);
    for (size_t i = 0; i < count; i++)
        put_number(file + WAV_HEADER + 2 * i, (uint16_t)samples[i], 2);
    write_temporary(name, file, WAV_HEADER + 2 * count - missing);
}

static const int16_t stereo[] = {16384, 0, -8192, -24576, 4096, 4096};

#ifdef HAVE_SNDFILE
static void check_heard(const char *model, const char *words, const char *values)
{
    save_text("model", model);
    CHECK_CONTAINS(tenon(words)->out, values);
}

TEST(sounds_are_mixed_padded_and_cut_to_fit)
{
    const char *run = "run model -i a.wav";
    save_wav("a.wav", 16000, 2, stereo, 6, 0);
    check_heard("fixture input x float32 2 batch length", run, "[1,3]\n  0.25 -0.5 0.125\n");
    check_heard("fixture input x int16 1 5", run, "  8192 -16384 4096 0 0\n");
    check_heard("fixture input x float32 2 2 n", run, "  0.5 -0.25 0.125 0 -0.75 0.125\n");
    check_heard("fixture input x float32 2 n 2", run, "  0.5 0 -0.25 -0.75 0.125 0.125\n");
    save_wav("a.wav", 16000, 1, stereo, 6, 0);
    check_heard("fixture input x float32 1 3", run, "  0.5 0 -0.25\n");
    check_refusal(run, 0, "takes only the first");
    save_text("model", "fixture input x float32 3 1 80 100");
    check_refusal(run, 1, "cannot hold the samples of a.wav");
    save_text("model", "fixture input x float32 3 1 frames 80");
    check_refusal(run, 1, "cannot hold the samples of a.wav");
}

TEST(a_sound_is_saved_as_it_was_read)
{
    save_wav("a.wav", 8000, 2, stereo, 6, 0);
    check_heard("fixture input x float32 2 2 n meta sample_rate 8000",
                "run model -i a.wav --save x=out/b.flac", "[2,3]");
    const outcome *done = tenon("run model -i out/b.flac");
    CHECK(!*done->err && strstr(done->out, "  0.5 -0.25 0.125 0 -0.75 0.125\n"));
    save_text("model", "fixture input x float32 1 3");
    check_refusal("run model -i x=0,1,0 --save b.wav", 1, "give it with --rate");
    check_refusal("run model -i x=0,-300,0 --rate 8000 --save b.wav", 0, "its samples reach 300");
    check_refusal("run model -i x=0,1,0 --rate 2000000 --save b.flac", 1, "cannot write b.flac");
    CHECK(access("b.flac", F_OK) != 0);
    check_refusal("run model -i x=0,1,0 --save y=b.wav", 1, "names no output");
    check_refusal("run model -i x=0,1,0 --save b.mp4", 2, "--save takes a file that ends in");
}

#ifdef HAVE_SAMPLERATE
TEST(sounds_are_resampled_without_aliases)
{
    int16_t tones[MAX_SAMPLES];
    for (int i = 0; i < MAX_SAMPLES; i++)
        tones[i] = (int16_t)(8192 * (sin(2 * M_PI * 1000 * i / 48000) + sin(2 * M_PI * 13000 * i / 48000)));
    save_wav("a.wav", 48000, 1, tones, MAX_SAMPLES, 0);
    save_text("model", "fixture input x float32 1 n input sr int64 0");
    check_refusal("run model -i a.wav --zeros sr -o out", 0, "resampled to 16000 Hz");
    enum { HEADER_FLOATS = 32, FRAMES = MAX_SAMPLES / 3 };
    float file[HEADER_FLOATS + FRAMES + 1];
    REQUIRE(load_file("out/output_0.npy", file, sizeof file) == sizeof file - sizeof *file);
    double worst = 0;
    for (int i = 100; i < FRAMES - 100; i++)
        worst = fmax(worst, fabs(file[HEADER_FLOATS + i] - sin(2 * M_PI * i / 16) / 4));
    CHECK(worst < 1e-3);
    const outcome *done = tenon("run model -i a.wav sr=8000");
    CHECK(!*done->err && strstr(done->out, "float32[800]"));
}
#endif

TEST(damaged_and_oversized_sounds_are_refused)
{
    static const int16_t silence[MAX_SAMPLES];
    const char *run = "run model -i a.wav";
    save_text("model", "fixture input x float32 1 n");
    save_wav("a.wav", 16000, 2, stereo, 6, 4);
    check_refusal(run, 1, "cannot read the sound a.wav: it is cut short");
    save_wav("a.wav", 16000, 2, stereo, 6, 30);
    check_refusal(run, 1, "cannot read the sound a.wav");
    static const char au[] = ".snd\0\0\0\x18\0\0\0\x08\0\0\0\3\0\0\x3e\x80\0\0\0\1abcdefgh";
    write_temporary("a.au", au, sizeof au - 1);
    CHECK_CONTAINS(tenon("run model -i a.au")->out, "float32[4]");
    write_temporary("a.au", au, sizeof au - 5);
    check_refusal("run model -i a.au", 1, "it is cut short");
    save_wav("a.wav", 16000, 1, stereo, 0, 0);
    check_refusal(run, 1, "it has no samples");
    save_wav("a.wav", 1, 1, silence, MAX_SAMPLES, 0);
    check_refusal(run, 1, "too far from 16000 Hz");

    /* A FLAC file's header gives its length, in the 36 bits that end here. */
    enum { END_OF_LENGTH = 25 };
    char file[1024];
    save_wav("a.wav", 16000, 1, silence, MAX_SAMPLES, 0);
    CHECK(tenon("run model -i a.wav --save a.flac")->status == 0);
    size_t size = load_file("a.flac", file, sizeof file);
    file[END_OF_LENGTH - 2] = 1;
    write_temporary("a.flac", file, size);
    check_refusal("run model -i a.flac", 1, "it is damaged or cut short");
    file[END_OF_LENGTH - 3] = 0x7f;
    write_temporary("a.flac", file, size);
    check_refusal("run model -i a.flac", 1, "one run takes up to 2097 s");
}

TEST(a_stream_says_when_a_class_fires)
{
    /* Each sample of a window is the score of a class. The gap after 0.4 s is a pause, and no end. */
    int16_t samples[300] = {0};
    samples[31] = samples[34] = samples[40] = 20000;
    samples[37] = 10000;
    samples[122] = samples[299] = 24576;
    save_wav("a.wav", 100, 1, samples, COUNT(samples), 0);
    save_text("model", "fixture input x float32 2 1 n meta labels a,\x1b[2J,c");
    check_refusal("run model -i a.wav --rate 100 --stream", 1, "give the model's window");
    const json_t *report = tenon("run model -i a.wav --rate 100 --stream --window 3 --json")->report;
    CHECK(json_array_size(member(report, "events")) == 3 && number_at(report, "stream/runs") == 100);
    CHECK(number_at(report, "events/0/start") == 0.3 && number_at(report, "events/0/end") == 0.42);
    CHECK(member_is(report, "events/1/label", "c") && number_at(report, "events/1/score") == 0.75);
    CHECK(number_at(report, "events/2/end") == 3);
    CHECK_CONTAINS(tenon("run model -i a.wav --rate 100 --stream --window 3")->out,
                   "0.30 s to 0.42 s  0.6104  \\x1b[2J (1)\n");
    /* With a hop of 1, a sample passes through the window from its end. */
    report =
        tenon("run model -i a.wav --rate 100 --stream --window 3 --hop 1 --threshold 0.7 --json")->report;
    CHECK(number_at(report, "events/0/class") == 2 && number_at(report, "events/0/start") == 1.22);
    CHECK(number_at(report, "events/2/class") == 0 && number_at(report, "events/2/start") == 1.24);
}

TEST(a_streams_state_is_fed_back_and_starts_anew_with_each_file)
{
    static const int16_t silence[300];
    save_wav("a.wav", 16000, 1, silence, COUNT(silence), 0);
    save_text("model", "fixture hidden x float32 1 3 input sum float32 1 n noise more abs next_sum");
    const json_t *report = tenon("run model -i a.wav --stream --json")->report;
    CHECK(member_is(report, "states/0/output", "next_sum") && number_at(report, "events/0/start") > 0);
    CHECK(fabs(number_at(report, "events/0/score") - 50) < 15);
    const char *out = tenon("run model -i a.wav a.wav --stream")->out, *first = strstr(out, " s to ");
    const char *second = first ? strstr(first + 1, " s to ") : NULL;
    CHECK(second && strncmp(first, second, strcspn(first, "\n")) == 0);
    save_text("model", "fixture input x float32 1 3 hidden other int32 1 7");
    check_refusal("run model -i a.wav --stream", 2, "input 'other' has no output to feed it");
}
#else
TEST(sounds_are_refused)
{
    save_wav("a.wav", 16000, 2, stereo, 6, 0);
    save_text("model", "fixture input x float32 1 n");
    check_refusal("run model -i a.wav", 1, "need libsndfile, and tenon was built without it");
}
#endif
