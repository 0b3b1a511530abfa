#include "tools/io/sound.h"

#include "tools/io/files.h"
#include "tools/io/module.h"
#include "tools/io/values.h"

#include <stdlib.h>

enum { MAX_FRAMES = 1 << 25, FULL_SCALE = 32768 };

/* Time is the one axis that is longer than 2, or else the last free one. Another may have two channels. With
 * a long axis, only the batch may be free, since [1,?,80] holds features. */
static bool find_layout(const tenon_tensor *tensor, const tenon_shape *shape, sound_layout *found)
{
    int32_t last_free = -1, pair = -1, time = -1;
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        int32_t size = shape->dims[axis];
        int32_t *role = size == TENON_UNKNOWN ? &last_free : size == 2 ? &pair : size > 2 ? &time : NULL;
        if (!size || (role && role != &last_free && *role >= 0))
            return false;
        if (role)
            *role = axis;
    }
    if (time >= 0 && last_free > 0)
        return false;
    time = time >= 0 ? time : last_free;
    *found = (sound_layout){time, pair >= 0 ? 2 : 1, pair >= 0 && pair < time};
    return time >= 0 &&
           (tenon_type_is_any_float(tensor->type) || tensor->quant.count || tensor->type == TENON_TYPE_INT16);
}

/* Of the sample that is at `interleaved` in a file. */
static size_t index_in(const sound_layout *layout, size_t frames, size_t interleaved)
{
    return layout->has_planes ? interleaved % 2 * frames + interleaved / 2 : interleaved;
}

static double scale_of(const tenon_tensor *tensor)
{
    return tensor->type == TENON_TYPE_INT16 && !tensor->quant.count ? FULL_SCALE : 1;
}

static bool refuse_sound(const sound_reader *reader, const codec_error *why)
{
    return REFUSE("cannot read the sound %s: %s", reader->path, why->text);
}

bool sound_open(sound_reader *reader, FILE *file, const char *path, int rate, int32_t length,
                const tenon_port *port, tenon_shape *shape)
{
    const sound_codec *module = sound_module();
    codec_error why;
    *reader = (sound_reader){.path = path, .rate = rate};
    if (!module)
        return false;
    if (!(reader->source = module->open(file, &reader->own, &why)))
        return refuse_sound(reader, &why);
    if (!find_layout(port->tensor, shape, &reader->layout))
        return REFUSE("input '%s' is %s, which cannot hold the samples of %s", port->name,
                      format_tensor(port->tensor->type, shape).text, path);
    if (!module->convert(reader->source, rate, reader->layout.channels, &why))
        return refuse_sound(reader, &why);
    double frames = fmin(fmax(round((double)reader->own.frames * rate / reader->own.rate), 1), 0x1p62);
    int32_t *time = &shape->dims[reader->layout.time];
    reader->frames = (int64_t)frames;
    if (*time == TENON_UNKNOWN && length == SOUND_UNSET)
        return REFUSE("input '%s' takes any number of samples: give the model's window with --window, and "
                      "--hop if windows overlap",
                      port->name);
    if (*time == TENON_UNKNOWN && length == SOUND_WHOLE && frames > MAX_FRAMES)
        return REFUSE("%s lasts %.0f s, and one run takes up to %d s at %d Hz; try --stream", path,
                      frames / rate, MAX_FRAMES / rate, rate);
    if (*time == TENON_UNKNOWN)
        *time = length == SOUND_WHOLE ? (int32_t)frames : length;
    for (int32_t axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] == TENON_UNKNOWN)
            shape->dims[axis] = 1;
    return true;
}

bool sound_read(sound_reader *reader, int32_t hop, const tenon_tensor *tensor, void *data)
{
    size_t frames = (size_t)tensor->shape.dims[reader->layout.time],
           channels = (size_t)reader->layout.channels;
    size_t fresh = (size_t)hop * channels, kept = frames * channels - fresh;
    if (!reader->window)
        reader->window = must_allocate(frames * channels, sizeof *reader->window);
    float *window = reader->window;
    memmove(window, window + fresh, kept * sizeof *window);
    memset(window + kept, 0, fresh * sizeof *window);
    codec_error why;
    int64_t count = sound_module()->read(reader->source, window + kept, hop, &why);
    if (count < 0)
        return refuse_sound(reader, &why);
    reader->position += count;
    for (size_t i = 0; i < frames * channels; i++)
        store_real(tensor, data, index_in(&reader->layout, frames, i), window[i] * scale_of(tensor));
    return true;
}

void sound_close(sound_reader *reader)
{
    if (reader->source)
        sound_module()->close(reader->source);
    free(reader->window);
}

bool sound_can_be(const tenon_tensor *tensor)
{
    return find_layout(tensor, &tensor->shape, &(sound_layout){0});
}

bool sound_write(const char *path, file_format format, int rate, const tenon_tensor *tensor, const void *data)
{
    sound_layout layout;
    if (!find_layout(tensor, &tensor->shape, &layout))
        return REFUSE("cannot write %s: %s is no sound", path,
                      format_tensor(tensor->type, &tensor->shape).text);
    const sound_codec *module = sound_module();
    FILE *file = module ? create_file(path) : NULL;
    if (!file)
        return false;
    size_t frames = (size_t)tensor->shape.dims[layout.time], count = tenon_elements(tensor);
    float *samples = must_allocate(count, sizeof *samples);
    double loudest = 0;
    for (size_t i = 0; i < count; i++) {
        double sample = real_element(tensor, data, index_in(&layout, frames, i)) / scale_of(tensor);
        samples[i] = isnan(sample) ? 0 : (float)fmin(fmax(sample, -1), 1);
        loudest = fmax(loudest, fabs(sample));
    }
    if (loudest > 1)
        print_warning("%s is clipped to -1..1, since its samples reach %g; -o saves them as they are", path,
                      loudest);
    codec_error why;
    bool saved =
        module->save(file, format, (sound_info){rate, layout.channels, (int64_t)frames}, samples, &why);
    free(samples);
    return finish_file(file, path, saved ? NULL : why.text);
}
