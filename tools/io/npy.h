/* NumPy's .npy files, versions 1 to 3. A function that returns false has printed why. */
#ifndef TOOLS_NPY_H
#define TOOLS_NPY_H

#include "tools/io/output.h"

typedef struct npy_header {
    char kind; /* NumPy's letter: b, i, u, f or c */
    size_t element_bytes;
    bool swapped; /* not in this machine's byte order */
    bool fortran_order;
    tenon_shape shape;
    size_t data_bytes;
} npy_header;

/* `path` is for messages. */
bool npy_read_header(FILE *file, const char *path, npy_header *header);
short_text npy_format(const npy_header *header);
/* True for the array's own type, for float32 as float64, and for NumPy's defaults, int64 and float64, as any
 * type. */
bool npy_converts_to(const npy_header *header, tenon_type type);
/* Writes the elements in row-major order. Fails on one that does not fit in the type. */
bool npy_read_data(FILE *file, const char *path, const npy_header *header, tenon_type type, void *data);

bool npy_write(const char *path, tenon_type type, const tenon_shape *shape, const void *data);

#endif
