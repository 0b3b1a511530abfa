/* .npy files, read into every type that they convert to. */
#include <stdlib.h>
#include <string.h>

#include "tests/fuzz/fuzz.h"
#include "tools/io/npy.h"

static bool read_as(FILE *file, const npy_header *header, tenon_type type)
{
    size_t bytes = tenon_shape_elements(&header->shape) * tenon_type_bytes(type);
    void *values = malloc(bytes ? bytes : 1);
    EXPECT(values);
    long start = ftell(file);
    bool read = npy_read_data(file, "input", header, type, values);
    EXPECT(fseek(file, start, SEEK_SET) == 0);
    free(values);
    return read;
}

static bool run(const uint8_t *data, size_t bytes)
{
    FILE *file = fmemopen((void *)data, bytes, "rb");
    EXPECT(file);
    npy_header header;
    bool read = false;
    output_start();
    if (!npy_read_header(file, "input", &header)) {
        EXPECT(last_error());
    } else if (header.data_bytes <= 2 * FUZZ_MAX_BYTES) {
        EXPECT(npy_format(&header).text[0]);
        for (tenon_type type = TENON_TYPE_UNKNOWN + 1; type < TENON_TYPE_COUNT; type++)
            if (npy_converts_to(&header, type))
                read = read_as(file, &header, type);
    }
    output_finish();
    fclose(file);
    return read;
}

static void seed_with(int version, const char *dictionary)
{
    enum { DATA_BYTES = 96 };
    uint8_t file[512] = "\x93NUMPY";
    size_t start = version == 1 ? 10 : 12, length = strlen(dictionary);
    file[6] = (uint8_t)version;
    file[8] = (uint8_t)length;
    uint8_t *values = mempcpy(file + start, dictionary, length);
    for (int i = 0; i < DATA_BYTES; i++)
        values[i] = (uint8_t)(37 * i);
    fuzz_seed(file, start + length + DATA_BYTES);
}

static void seeds(void)
{
    fuzz_seed_files(SOURCE_DIR "/tests/ethosu/fixtures/*.npy");
    seed_with(1, "{'descr': '>f8', 'fortran_order': True, 'shape': (2, 3, 2), }\n");
    seed_with(2, "{'descr': '<f2', 'fortran_order': False, 'shape': (), }\n");
    seed_with(3, "{\"shape\": (4L, 0), \"descr\": \"=i8\", \"fortran_order\": True}\n");
    seed_with(1, "{'descr': '|b1', 'fortran_order': False, 'shape': (1,1,2,1,3,1,2,4)}\n");
}

FUZZ_TARGET("npy", run, seeds, NULL, NULL)
