/* The ffi plugin's signatures, and the FlexBuffers options that they read. An input is the four parts of a
 * signature, each ended by a NUL, and then the options of a node to fit it to. No function is called. */
#include <stdlib.h>
#include <tenon/sdk/edit.h>

#include "plugins/ffi/fit.h"
#include "tests/ffi/options.h"
#include "tests/fuzz/fuzz.h"

static bool fits(const signature *parsed, tenon_shape first, const uint8_t *options, size_t bytes)
{
    static const tenon_host host = {.format_tensor = tenon_format_tensor};
    static fit f;
    const tenon_tensor tensors[] = {{.type = TENON_TYPE_FLOAT32, .shape = first},
                                    {.type = TENON_TYPE_FLOAT32, .shape = TENON_SHAPE(3)},
                                    {.type = TENON_TYPE_UNKNOWN}};
    const tenon_tensor *const operands[] = {tensors, tensors + 1, tensors + 2};
    const tenon_attr data = {TENON_ATTR_CUSTOM_DATA, (uint32_t)bytes, options};
    const tenon_node node = {.input_count = 2,
                             .output_count = 1,
                             .attr_count = 1,
                             .inputs = operands,
                             .outputs = operands + 2,
                             .attrs = &data};
    if (!fit_types(&f, &host, parsed, &node) || !fit_shapes(&f)) {
        EXPECT(*f.cause);
        return false;
    }
    bool is_fixed = tenon_shape_is_known(&first);
    EXPECT(!is_fixed || tenon_shape_is_known(&binding_of(&f, parsed->outputs[0].symbol)->shape));
    for (uint32_t i = 0; i < parsed->argument_count; i++)
        if (parsed->arguments[i].term)
            EXPECT(evaluate(&f, parsed->arguments[i].term).known || f.failed || !is_fixed);
    return fit_is_valid(&f);
}

static bool run(const uint8_t *data, size_t bytes)
{
    static signature parsed;
    memset(&parsed, 0, sizeof parsed);
    for (signature_part part = 0; part < PART_COUNT; part++) {
        parse_error why = {""};
        size_t length = bytes ? strnlen((const char *)data, bytes) : 0;
        if (length == bytes)
            return false;
        if (!signature_parse(&parsed, part, (const char *)data, &why)) {
            EXPECT(*why.text);
            return false;
        }
        data += length + 1;
        bytes -= length + 1;
    }
    fits(&parsed, (tenon_shape){.rank = TENON_UNKNOWN}, data, bytes);
    fits(&parsed, TENON_SHAPE(TENON_UNKNOWN, 0, TENON_UNKNOWN), data, bytes);
    return fits(&parsed, TENON_SHAPE(2, 3), data, bytes);
}

static void seeds(void)
{
    static const char parts[] = SAMPLE_SIGNATURE("\0");
    uint8_t input[sizeof parts + sizeof sample_options];
    memcpy(mempcpy(input, parts, sizeof parts), sample_options, sizeof sample_options);
    fuzz_seed(input, sizeof input);
}

FUZZ_TARGET("signature", run, seeds, NULL, NULL)
