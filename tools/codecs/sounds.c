/* Sound files through libsndfile, and their rates through libsamplerate. */
#include "tools/codecs/codecs.h"

#include <sndfile.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef HAVE_SAMPLERATE
#include <samplerate.h>
#endif

enum { BLOCK_SAMPLES = 8192, MAX_CHANNELS = 256, MAX_RATIO = 256 };

struct sound {
    SNDFILE *file;
    SF_INFO own;
    int64_t decoded; /* frames */
    int channels;
    double ratio;
    void *resampler; /* NULL if the rate stays */
    const char *failure;
    float raw[BLOCK_SAMPLES], mixed[BLOCK_SAMPLES];
};

/* A program that wrote to a pipe gives a length near 2^31 or 2^32 for "unknown". */
enum { UNKNOWN_LENGTH = 0x7ff00000 };

/* Of AU, RF64 and Wave64 files, only libsndfile's log tells, as in "riff : 2000 (should be 1000)". */
static bool is_logged_as_short(SNDFILE *file)
{
    static const char *const titles[] = {"Data Size   :", "Riff size :", "riff :"};
    static const char between[] = " (should be ";
    char log[2048] = "", *end = log;
    sf_command(file, SFC_GET_LOG_INFO, log, sizeof log);
    for (size_t i = 0; i < sizeof titles / sizeof *titles; i++) {
        const char *line = strstr(log, titles[i]);
        long long stated = line ? strtoll(line + strlen(titles[i]), &end, 10) : UNKNOWN_LENGTH;
        if (stated < UNKNOWN_LENGTH && strncmp(end, between, strlen(between)) == 0 &&
            stated > strtoll(end + strlen(between), NULL, 10))
            return true;
    }
    return false;
}

/* libsndfile takes what is left of an uncompressed file without a word. */
static bool is_cut_short(SNDFILE *file, int descriptor)
{
    enum { LEAST_HEADER = 44 };
    SF_CHUNK_INFO chunks[] = {{.id = "data", .id_size = 4}, {.id = "SSND", .id_size = 4}};
    struct stat about;
    for (size_t i = 0; i < sizeof chunks / sizeof *chunks && fstat(descriptor, &about) == 0; i++) {
        const SF_CHUNK_ITERATOR *found = sf_get_chunk_iterator(file, &chunks[i]);
        if (found && sf_get_chunk_size(found, &chunks[i]) == SF_ERR_NO_ERROR)
            return chunks[i].datalen < UNKNOWN_LENGTH &&
                   (off_t)chunks[i].datalen + LEAST_HEADER > about.st_size;
    }
    return false;
}

static bool start_decoding(sound *s, int descriptor, codec_error *why)
{
    if (lseek(descriptor, 0, SEEK_SET) != 0)
        return FAIL_WITH(why, "a sound must be a file, and not a pipe");
    if (!(s->file = sf_open_fd(descriptor, SFM_READ, &s->own, SF_FALSE)))
        return FAIL_WITH(why, "%s", sf_strerror(NULL));
    if (s->own.channels > MAX_CHANNELS)
        return FAIL_WITH(why, "it has %d channels; the most is %d", s->own.channels, MAX_CHANNELS);
    if (s->own.frames == SF_COUNT_MAX)
        return FAIL_WITH(why, "it is cut short, or does not give its length");
    if (is_cut_short(s->file, descriptor) || is_logged_as_short(s->file))
        return FAIL_WITH(why, "it is cut short");
    return s->own.frames > 0 || FAIL_WITH(why, "it has no samples");
}

static void close_sound(sound *s)
{
    if (s && s->file)
        sf_close(s->file);
#ifdef HAVE_SAMPLERATE
    if (s && s->resampler)
        src_delete(s->resampler);
#endif
    free(s);
}

static sound *open_sound(FILE *file, sound_info *own, codec_error *why)
{
    sound *s = calloc(1, sizeof *s);
    if (s ? start_decoding(s, fileno(file), why) : FAIL_WITH(why, "out of memory")) {
        *own = (sound_info){s->own.samplerate, s->own.channels, s->own.frames};
        return s;
    }
    close_sound(s);
    return NULL;
}

/* Stereo is kept if that is wanted. Otherwise each channel gets the mean of all. */
static long decode(sound *s, float *mixed, int64_t frames)
{
    int own = s->own.channels, most = BLOCK_SAMPLES / (own > s->channels ? own : s->channels);
    sf_count_t count = sf_readf_float(s->file, s->raw, frames < most ? frames : most);
    s->decoded += count;
    /* An MPEG file's length is an estimate. */
    bool is_exact = (s->own.format & SF_FORMAT_TYPEMASK) <= SF_FORMAT_RF64;
    if (sf_error(s->file) || (!count && is_exact && s->decoded < s->own.frames))
        s->failure = "it is damaged or cut short";
    for (sf_count_t i = 0; i < count; i++) {
        const float *frame = s->raw + i * own;
        float sum = 0;
        for (int channel = 0; channel < own; channel++)
            sum += frame[channel];
        for (int channel = 0; channel < s->channels; channel++)
            *mixed++ = own == s->channels ? frame[channel] : sum / (float)own;
    }
    return (long)count;
}

#ifdef HAVE_SAMPLERATE
static long supply(void *self, float **data)
{
    sound *s = self;
    *data = s->mixed;
    return decode(s, s->mixed, BLOCK_SAMPLES);
}
#endif

static bool convert_sound(sound *s, int rate, int channels, codec_error *why)
{
    s->channels = channels;
    s->ratio = (double)rate / s->own.samplerate;
    if (rate == s->own.samplerate)
        return true;
    if (s->ratio > MAX_RATIO || s->ratio * MAX_RATIO < 1)
        return FAIL_WITH(why, "its rate of %d Hz is too far from %d Hz", s->own.samplerate, rate);
#ifdef HAVE_SAMPLERATE
    int error;
    s->resampler = src_callback_new(supply, SRC_SINC_MEDIUM_QUALITY, channels, &error, s);
    return s->resampler || FAIL_WITH(why, "%s", src_strerror(error));
#else
    return FAIL_WITH(why, "its rate is %d Hz, not %d Hz, and tenon was built without libsamplerate",
                     s->own.samplerate, rate);
#endif
}

static long read_some(sound *s, float *samples, int64_t frames)
{
#ifdef HAVE_SAMPLERATE
    if (s->resampler) {
        long count = src_callback_read(s->resampler, s->ratio, (long)frames, samples);
        if (src_error(s->resampler))
            s->failure = src_strerror(src_error(s->resampler));
        return count;
    }
#endif
    return decode(s, samples, frames);
}

static int64_t read_sound(sound *s, float *samples, int64_t frames, codec_error *why)
{
    int64_t done = 0;
    for (long count = 1; count > 0 && done < frames && !s->failure; done += count)
        count = read_some(s, samples + done * s->channels, frames - done);
    return !s->failure || FAIL_WITH(why, "%s", s->failure) ? done : -1;
}

static bool save_sound(FILE *file, file_format format, sound_info info, const float *samples,
                       codec_error *why)
{
    SF_INFO wanted = {.samplerate = info.rate,
                      .channels = info.channels,
                      .format = (format == FORMAT_FLAC ? SF_FORMAT_FLAC : SF_FORMAT_WAV) | SF_FORMAT_PCM_16};
    SNDFILE *out = sf_open_fd(fileno(file), SFM_WRITE, &wanted, SF_FALSE);
    if (!out)
        return FAIL_WITH(why, "%s", sf_strerror(NULL));
    sf_command(out, SFC_SET_CLIPPING, NULL, SF_TRUE);
    bool written =
        sf_writef_float(out, samples, info.frames) == info.frames || FAIL_WITH(why, "%s", sf_strerror(out));
    int error = sf_close(out);
    return written && (!error || FAIL_WITH(why, "%s", sf_error_number(error)));
}

MODULE_TABLE(sound_codec) = {PACKAGE_VERSION, open_sound, convert_sound, read_sound, close_sound, save_sound};
