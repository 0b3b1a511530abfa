#include "tools/io/picture.h"

#include "tools/io/orientation.h"
#include "tools/io/stb_resize.h"
#include "tools/io/values.h"

#include <stb_image.h>
#include <stdlib.h>

enum { MAX_PIXELS = 1 << 27, BRIGHTEST = 255 };

/* Axes of the input. The width's follows the height's. */
typedef struct layout {
    int32_t height;
    int32_t channels; /* -1: none, so grey */
} layout;

typedef struct picture {
    int width, height, channels;
    bool is_deep; /* its samples have 16 bits, not 8 */
    void *samples;
} picture;

bool picture_may_start_with(int first_byte)
{
    return first_byte == 0x89 || first_byte == 0xff;
}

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

static bool refuse_picture(const char *path)
{
    return REFUSE("cannot read %s as a PNG or JPEG picture: %s", path,
                  stbi_failure_reason() ? stbi_failure_reason() : "it is damaged");
}

bool picture_fit(FILE *file, const char *path, const tenon_port *port, tenon_shape *shape)
{
    int width, height, channels;
    orientation turn;
    if (!orientation_read(file, path, &turn))
        return false;
    if (!stbi_info_from_file(file, &width, &height, &channels))
        return refuse_picture(path);
    if ((int64_t)width * height > MAX_PIXELS)
        return REFUSE("%s has %d x %d pixels; the most is %d", path, width, height, MAX_PIXELS);
    layout axes;
    if (!find_layout(shape, &axes) || port->tensor->type == TENON_TYPE_BOOL)
        return REFUSE("input '%s' is %s, which cannot hold the picture %s", port->name,
                      format_tensor(port->tensor->type, shape).text, path);
    set_if_free(&shape->dims[axes.height], turn.transposes ? width : height);
    set_if_free(&shape->dims[axes.height + 1], turn.transposes ? height : width);
    if (axes.channels >= 0)
        set_if_free(&shape->dims[axes.channels], 3);
    set_if_free(&shape->dims[0], 1);
    return true;
}

static float for_channel(const channel_numbers *numbers, int channel, float otherwise)
{
    return numbers->count ? numbers->values[numbers->count > 1 ? channel : 0] : otherwise;
}

/* What to store for a pixel's value from 0 to 255, before rounding. */
static float stored_value(const pixel_scaling *given, const tenon_tensor *tensor, size_t index, int channel,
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

static size_t pixel_bytes(const picture *p)
{
    return (size_t)p->channels * (p->is_deep ? sizeof(uint16_t) : 1);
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

/* A fourth channel is filtered like the others, and not treated as alpha. */
static bool resize(const picture *from, const picture *to)
{
#ifdef HAS_RESIZE2
    stbir_pixel_layout channels = to->channels == 1   ? STBIR_1CHANNEL
                                  : to->channels == 3 ? STBIR_RGB
                                                      : STBIR_4CHANNEL;
    return stbir_resize(from->samples, from->width, from->height, 0, to->samples, to->width, to->height, 0,
                        channels, to->is_deep ? STBIR_TYPE_UINT16 : STBIR_TYPE_UINT8, STBIR_EDGE_CLAMP,
                        STBIR_FILTER_TRIANGLE);
#else
    return stbir_resize(from->samples, from->width, from->height, 0, to->samples, to->width, to->height, 0,
                        to->is_deep ? STBIR_TYPE_UINT16 : STBIR_TYPE_UINT8, to->channels,
                        STBIR_ALPHA_CHANNEL_NONE, 0, STBIR_EDGE_CLAMP, STBIR_EDGE_CLAMP,
                        STBIR_FILTER_TRIANGLE, STBIR_FILTER_TRIANGLE, STBIR_COLORSPACE_LINEAR, NULL);
#endif
}

/* The caller sets upright->channels, and frees its samples. */
static bool load_upright(FILE *file, const char *path, picture *upright)
{
    orientation turn;
    if (!orientation_read(file, path, &turn))
        return false;
    int width, height, own_channels;
    upright->is_deep = stbi_is_16_bit_from_file(file);
    void *stored =
        upright->is_deep
            ? (void *)stbi_load_from_file_16(file, &width, &height, &own_channels, upright->channels)
            : (void *)stbi_load_from_file(file, &width, &height, &own_channels, upright->channels);
    if (!stored)
        return refuse_picture(path);
    upright->width = turn.transposes ? height : width;
    upright->height = turn.transposes ? width : height;
    /* stb_image allocates with malloc(). */
    upright->samples = stored;
    if (turn.flips_x || turn.flips_y || turn.transposes) {
        upright->samples = allocate_samples(upright);
        orientation_apply(turn, stored, (size_t)width, (size_t)height, pixel_bytes(upright),
                          upright->samples);
        free(stored);
    }
    return true;
}

/* The caller sets the size and channels of `fitted`, and frees its samples. */
static bool load_fitted(FILE *file, const char *path, picture *fitted)
{
    picture own = {.channels = fitted->channels};
    if (!load_upright(file, path, &own))
        return false;
    if (own.width == fitted->width && own.height == fitted->height) {
        *fitted = own;
        return true;
    }
    fitted->is_deep = own.is_deep;
    fitted->samples = allocate_samples(fitted);
    bool resized = resize(&own, fitted);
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

bool picture_read(FILE *file, const char *path, const pixel_scaling *given, const tenon_tensor *tensor,
                  void *data)
{
    layout axes;
    const int32_t *dims = tensor->shape.dims;
    if (!find_layout(&tensor->shape, &axes) || !tensor->bytes || tenon_elements(tensor) > MAX_PIXELS)
        return REFUSE("%s cannot be resized to %s", path, format_tensor(tensor->type, &tensor->shape).text);
    int height = dims[axes.height], width = dims[axes.height + 1];
    int channels = axes.channels < 0 ? 1 : dims[axes.channels];
    if (!check_count("--mean", &given->mean, channels) || !check_count("--std", &given->deviation, channels))
        return false;
    picture fitted = {.width = width, .height = height, .channels = channels};
    if (!load_fitted(file, path, &fitted))
        return false;
    size_t area = (size_t)width * (size_t)height, next = 0;
    for (size_t position = 0; position < area; position++) {
        for (int channel = 0; channel < channels; channel++, next++) {
            size_t index = axes.channels < axes.height ? (size_t)channel * area + position : next;
            store_number(data, tensor->type, index,
                         stored_value(given, tensor, index, channel, sample_of(&fitted, next)));
        }
    }
    free(fitted.samples);
    return true;
}
