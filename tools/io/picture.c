#include "tools/io/picture.h"

#include "tools/io/files.h"
#include "tools/io/module.h"
#include "tools/io/values.h"

#include <errno.h>
#include <stdlib.h>

enum { BRIGHTEST = 255, LETTERBOX_GREY = 114 };

/* Axes of the input. The width's follows the height's. */
typedef struct layout {
    int32_t height;
    int32_t channels; /* -1: none, so grey */
} layout;

static bool counts_channels(int32_t size)
{
    return size == 1 || size == 3 || size == 4;
}

/* [H,W], [H,W,C] or [C,H,W], the last two also after a batch of 1. */
static bool find_layout(const tenon_shape *shape, layout *found)
{
    int32_t first = shape->rank - 3, last = shape->rank - 1;
    if (shape->rank == 2) {
        *found = (layout){0, -1};
        return shape->dims[0] != 1;
    }
    if (shape->rank != 3 && (shape->rank != 4 || (shape->dims[0] != 1 && shape->dims[0] != TENON_UNKNOWN)))
        return false;
    bool channels_first = counts_channels(shape->dims[first]) && !counts_channels(shape->dims[last]);
    *found = channels_first ? (layout){first + 1, first} : (layout){first, last};
    return counts_channels(shape->dims[found->channels]) || shape->dims[found->channels] == TENON_UNKNOWN;
}

static void set_if_free(int32_t *size, int32_t value)
{
    if (*size == TENON_UNKNOWN)
        *size = value;
}

static bool refuse_picture(const char *path, const codec_error *why)
{
    return REFUSE("cannot read the picture %s: %s", path, why->text);
}

/* size * numerator / denominator, and at least 1. */
static int32_t in_proportion(int size, int numerator, int denominator)
{
    return round_into((double)size * numerator / denominator, 1, INT32_MAX);
}

bool picture_fit(FILE *file, const char *path, const tenon_port *port, tenon_shape *shape)
{
    const picture_codec *module = picture_module();
    picture own;
    codec_error why;
    if (!module)
        return false;
    if (!module->measure(file, &own, &why))
        return refuse_picture(path, &why);
    layout axes;
    if (!find_layout(shape, &axes) || port->tensor->type == TENON_TYPE_BOOL)
        return REFUSE("input '%s' is %s, which cannot hold the picture %s", port->name,
                      format_tensor(port->tensor->type, shape).text, path);
    int32_t *height = &shape->dims[axes.height], *width = height + 1;
    set_if_free(height, *width == TENON_UNKNOWN ? own.height : in_proportion(own.height, *width, own.width));
    set_if_free(width, in_proportion(own.width, *height, own.height));
    if (axes.channels >= 0)
        set_if_free(&shape->dims[axes.channels], 3);
    set_if_free(&shape->dims[0], 1);
    return (int64_t)*height * *width <= MAX_PIXELS ||
           REFUSE("%s cannot be resized to %s", path, format_tensor(port->tensor->type, shape).text);
}

static float for_channel(const channel_numbers *numbers, int channel, float otherwise)
{
    return numbers->count ? numbers->values[numbers->count > 1 ? channel : 0] : otherwise;
}

/* What to store for a pixel's value from 0 to 255, before rounding. */
static float stored_value(const picture_options *given, const tenon_tensor *tensor, size_t index, int channel,
                          float pixel)
{
    float real = pixel / BRIGHTEST;
    if (given->mean.count || given->deviation.count) {
        float deviation = for_channel(&given->deviation, channel, 1);
        real = ((deviation < 1 ? real : pixel) - for_channel(&given->mean, channel, 0)) / deviation;
    } else if (tensor->type == TENON_TYPE_INT8) {
        /* An 8-bit input's range was calibrated to that of its pictures, whatever scaling the model expects.
         */
        return pixel + INT8_MIN;
    } else if (tensor->type == TENON_TYPE_UINT8 ||
               (!tenon_type_is_any_float(tensor->type) && !tensor->quant.count)) {
        return pixel;
    }
    if (!tensor->quant.count)
        return real;
    size_t scale = tenon_quant_channel(tensor, index);
    return real / tensor->quant.scales[scale] + (float)tensor->quant.zero_points[scale];
}

static void *allocate_samples(const picture *p)
{
    return must_allocate((size_t)p->width * (size_t)p->height, pixel_bytes(p));
}

/* From 0 to 255, with a fraction if it has 16 bits. */
static float sample_of(const picture *p, size_t index)
{
    if (p->is_deep)
        return (float)((const uint16_t *)p->samples)[index] * BRIGHTEST / UINT16_MAX;
    return ((const uint8_t *)p->samples)[index];
}

/* The largest area of the given proportions, in the middle of `outer`. */
static area centred(area outer, area proportions)
{
    area inner = outer;
    if ((int64_t)proportions.width * outer.height > (int64_t)proportions.height * outer.width)
        inner.height = in_proportion(outer.width, proportions.height, proportions.width);
    else
        inner.width = in_proportion(outer.height, proportions.width, proportions.height);
    inner.x = (outer.width - inner.width) / 2;
    inner.y = (outer.height - inner.height) / 2;
    return inner;
}

static picture_view choose_view(const picture *own, const picture *fitted, picture_fitting fitting)
{
    area whole = {0, 0, own->width, own->height}, input = {0, 0, fitted->width, fitted->height};
    return (picture_view){own->width,
                          own->height,
                          fitted->width,
                          fitted->height,
                          fitting == FIT_CROP ? centred(whole, input) : whole,
                          fitting == FIT_LETTERBOX ? centred(input, whole) : input};
}

/* Keeps 16 bits only if `loaded` has them on entry. */
static bool load(FILE *file, const char *path, picture *loaded)
{
    const picture_codec *module = picture_module();
    picture own;
    codec_error why;
    if (!module)
        return false;
    if (!module->measure(file, &own, &why))
        return refuse_picture(path, &why);
    loaded->is_deep &= own.is_deep;
    return module->load(file, loaded, &why) || refuse_picture(path, &why);
}

/* The caller sets the size and channels of `fitted`, and frees its samples. */
static bool load_fitted(FILE *file, const char *path, picture_fitting fitting, picture *fitted,
                        picture_view *view)
{
    picture own = {.channels = fitted->channels, .is_deep = true};
    if (!load(file, path, &own))
        return false;
    *view = choose_view(&own, fitted, fitting);
    if (own.width == fitted->width && own.height == fitted->height) {
        *fitted = own;
        return true;
    }
    fitted->is_deep = own.is_deep;
    fitted->samples = allocate_samples(fitted);
    /* Twice the byte is the same grey in 16 bits. */
    memset(fitted->samples, LETTERBOX_GREY,
           (size_t)fitted->width * (size_t)fitted->height * pixel_bytes(fitted));
    bool resized = picture_module()->resize(&own, view->source, fitted, view->target);
    free(own.samples);
    if (!resized)
        free(fitted->samples);
    return resized || REFUSE("cannot resize %s: out of memory", path);
}

static bool check_count(const char *flag, const channel_numbers *numbers, int channels)
{
    return numbers->count <= 1 || numbers->count == channels ||
           REFUSE("%s has %d numbers, but the input has %d channel%s", flag, numbers->count, channels,
                  plural(channels));
}

/* Gives the size and channels of the picture that a tensor holds, and whether each channel is a plane. */
static bool describe_picture(const tenon_tensor *tensor, picture *p, bool *has_planes)
{
    layout axes;
    const int32_t *dims = tensor->shape.dims;
    if (!find_layout(&tensor->shape, &axes) || !tenon_elements(tensor) || tenon_elements(tensor) > MAX_PIXELS)
        return false;
    *p = (picture){.width = dims[axes.height + 1],
                   .height = dims[axes.height],
                   .channels = axes.channels < 0 ? 1 : dims[axes.channels]};
    *has_planes = axes.channels < axes.height;
    return true;
}

/* The picture's channel for a tensor's. */
static size_t own_channel(const picture_options *given, const picture *p, int channel)
{
    return (size_t)(given->bgr && p->channels >= 3 && channel < 3 ? 2 - channel : channel);
}

bool picture_read(FILE *file, const char *path, const picture_options *given, const tenon_tensor *tensor,
                  void *data, picture_view *view)
{
    picture fitted;
    bool has_planes;
    if (!describe_picture(tensor, &fitted, &has_planes))
        return REFUSE("%s cannot be resized to %s", path, format_tensor(tensor->type, &tensor->shape).text);
    int channels = fitted.channels;
    if (!check_count("--mean", &given->mean, channels) ||
        !check_count("--std", &given->deviation, channels) ||
        !load_fitted(file, path, given->fitting, &fitted, view))
        return false;
    size_t pixels = (size_t)fitted.width * (size_t)fitted.height;
    for (size_t position = 0; position < pixels; position++) {
        for (int channel = 0; channel < channels; channel++) {
            size_t first = position * (size_t)channels;
            size_t index = has_planes ? (size_t)channel * pixels + position : first + (size_t)channel;
            float pixel = sample_of(&fitted, first + own_channel(given, &fitted, channel));
            store_number(data, tensor->type, index, stored_value(given, tensor, index, channel, pixel));
        }
    }
    free(fitted.samples);
    return true;
}

bool picture_load(const char *path, picture *loaded)
{
    FILE *file = fopen(path, "rbe");
    if (!file)
        return REFUSE_READ(path);
    *loaded = (picture){.channels = 3};
    bool done = load(file, path, loaded);
    fclose(file);
    return done;
}

bool picture_save(const char *path, file_format format, const picture *p)
{
    const picture_codec *module = picture_module();
    if (format == FORMAT_JPEG && (p->width > UINT16_MAX || p->height > UINT16_MAX))
        return REFUSE("cannot write %s: a JPEG cannot have %d x %d pixels", path, p->width, p->height);
    FILE *file = module ? create_file(path) : NULL;
    return file && finish_file(file, path, module->save(file, format, p) ? NULL : "out of memory");
}

bool picture_can_be(const tenon_tensor *tensor)
{
    return describe_picture(tensor, &(picture){0}, &(bool){false});
}

/* A model's pictures overshoot a little, so the scale is told by wide margins. */
static double pixel_value(const picture_options *given, int channel, double real, double least, double most)
{
    if (most > 8)
        return real;
    if (least > -0.5)
        return real * BRIGHTEST;
    if (!given->mean.count && !given->deviation.count)
        return (real + 1) / 2 * BRIGHTEST;
    double deviation = for_channel(&given->deviation, channel, 1);
    return (real * deviation + for_channel(&given->mean, channel, 0)) * (deviation < 1 ? BRIGHTEST : 1);
}

bool picture_write(const char *path, file_format format, const picture_options *given,
                   const tenon_tensor *tensor, const void *data)
{
    picture p;
    bool has_planes;
    if (!describe_picture(tensor, &p, &has_planes))
        return REFUSE("cannot write %s: %s is no picture", path,
                      format_tensor(tensor->type, &tensor->shape).text);
    size_t pixels = (size_t)p.width * (size_t)p.height, channels = (size_t)p.channels;
    double least = 0, most = 0;
    for (size_t i = 0; i < pixels * channels; i++) {
        least = fmin(least, real_element(tensor, data, i));
        most = fmax(most, real_element(tensor, data, i));
    }
    bool holds_pixels =
        !tenon_type_is_any_float(tensor->type) && !tensor->quant.count && tensor->type != TENON_TYPE_BOOL;
    p.samples = allocate_samples(&p);
    for (size_t position = 0; position < pixels; position++) {
        for (int channel = 0; channel < p.channels; channel++) {
            size_t first = position * channels;
            double real = real_element(
                tensor, data, has_planes ? (size_t)channel * pixels + position : first + (size_t)channel);
            store_number(p.samples, TENON_TYPE_UINT8, first + own_channel(given, &p, channel),
                         !holds_pixels                     ? pixel_value(given, channel, real, least, most)
                         : tensor->type == TENON_TYPE_INT8 ? real - INT8_MIN
                                                           : real);
        }
    }
    bool saved = picture_save(path, format, &p);
    free(p.samples);
    return saved;
}
