/* The short-time Fourier transform, as a convolution with windowed sines and cosines. */
#include "../convert.h"

enum { MOST_FRAME_LENGTH = 4096 };

static int32_t positive_input(importer *im, uint32_t index, const char *what)
{
    int_list given = constant_list(im, input(im, index), what);
    if (given.count != 1 || given.at[0] < 1)
        malformed(im, "%s must be one positive number", what);
    return given.at[0];
}

static void store(void *data, tenon_type type, size_t index, double real)
{
    if (type == TENON_TYPE_FLOAT64)
        ((double *)data)[index] = real;
    else
        ((float *)data)[index] = (float)real;
}

/* Two filters for each bin, which give its real and its imaginary part. */
static tensor fourier_filters(importer *im, tenon_type type, int32_t bins, int32_t length, int32_t parts)
{
    void *data = NULL;
    tensor filters =
        require_tensor(im, tenon_create_constant(im->call, NULL, type,
                                                 TENON_SHAPE(2 * bins, 1, length, parts), NULL, &data));
    for (int32_t bin = 0; bin < bins; bin++) {
        size_t real = (size_t)2 * bin * length * parts;
        size_t imaginary = real + (size_t)length * parts;
        for (int32_t i = 0; i < length; i++, real += parts, imaginary += parts) {
            double angle = -2 * M_PI * (bin * i % length) / length;
            store(data, type, real, cos(angle));
            store(data, type, imaginary, sin(angle));
            if (parts == 2) {
                store(data, type, real + 1, -sin(angle));
                store(data, type, imaginary + 1, cos(angle));
            }
        }
    }
    return filters;
}

static tensor convert_stft(importer *im)
{
    tensor signal = input(im, 0);
    tensor window = optional_input(im, 2);
    /* PyTorch leaves out the last axis of a real signal. */
    expect_rank(im, signal, 2, 3, "the signal");
    if (signal->shape.rank == 2)
        signal = unsqueeze(im, signal, 2);
    if (window)
        expect_rank(im, window, 1, 1, "the window");
    int32_t step = positive_input(im, 1, "frame_step");
    int32_t length =
        optional_input(im, 3) || !window ? positive_input(im, 3, "frame_length") : window->shape.dims[0];
    if (length < 1 || length > MOST_FRAME_LENGTH)
        refuse(im, "the length of a frame must be fixed, and at most %d", MOST_FRAME_LENGTH);
    int32_t bins = flag_attribute(im, "onesided", true) ? length / 2 + 1 : length;

    tenon_type type = signal->type == TENON_TYPE_FLOAT64 ? signal->type : TENON_TYPE_FLOAT32;
    tensor filters = fourier_filters(im, type, bins, length, signal->shape.dims[2] == 2 ? 2 : 1);
    if (window)
        filters = multiply(im, filters, unsqueeze(im, window, 1));
    folds(im, filters);
    tensor frames = emit(im, TENON_OP_CONV, TENON_INPUTS(to_image(im, signal, true), filters),
                         TENON_WITH(TENON_INTS(STRIDES, 1, step)));
    return reshape_keeping(im, from_image(im, frames, 3, true), VECTOR(im, 0, 0, bins, 2));
}

const converter signal_converters[] = {
    {"STFT", convert_stft, 0, 0},
    {0},
};
