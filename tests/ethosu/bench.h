/* What the Ethos-U cases share: a runtime whose plugin sits on the fake drivers, and the fixtures. */
#ifndef TESTS_ETHOSU_BENCH_H
#define TESTS_ETHOSU_BENCH_H

#include "fake/fake.h"
#include "plugins/ethosu/simulator/simulator.h"
#include "tests/support/rig.h"

/* `settings` ends with NULL, or is NULL. */
void bench_open(rig *r, const char *board, const char *const *settings);
void bench_open_simulator(rig *r);
/* Also checks that the fake kernel holds nothing more and was not misused. */
void bench_close(rig *r);

/* The bytes of a file in fixtures/, which the caller frees. */
uint8_t *fixture_read(const char *name, size_t *size);
/* A fixture is named MODEL.BUILD, such as "mixed.u55-32". */
tenon_status fixture_load(rig *r, const char *name, tenon_model **model);
tenon_session *fixture_session(rig *r, const char *name);
void fixture_set_input(tenon_session *session, const char *name);
bool fixture_output_is_exact(const tenon_session *session, const char *name);
/* Sets the input, runs, and compares. */
void fixture_check(rig *r, tenon_session *session, const char *name);

bool has_note(const tenon_session *session, const char *part);

/* A model around hand-written commands. Its int8 input and output have 16 elements. */
enum { SAMPLE_SIZE = 16, SAMPLE_OUTPUT_AT = 32, SAMPLE_SCRATCH = 64 };

struct sample {
    uint32_t words[256]; /* the payload */
    size_t count;
    uint8_t constants[2048];
    int32_t plan[5];
    size_t plan_size, fast_scratch;
    tenon_tensor_kind input_kind;
    bool transposes_first; /* so that another backend has a part in the model */
    bool is_bare;          /* the operator is an `ethos-u-stream` */
    unsigned repeats;      /* further copies of the operator, each fed by the last */
};

struct command {
    uint16_t code;
    uint64_t value;
};

/* Starts a U65-256 stream whose registers describe 1x2x8 maps at the input and the output. */
void sample_begin(struct sample *sample);
void sample_put(struct sample *sample, uint16_t code, uint64_t value);
/* Stops early at a code of 0. */
void sample_put_all(struct sample *sample, const struct command *commands, size_t most);
void sample_copy(struct sample *sample, unsigned from_region, uint32_t from, unsigned to_region, uint32_t to,
                 uint32_t size);
/* Adds the stop, and compiles it for the simulator alone. The caller frees the result, which is NULL if that
 * failed. */
void *sample_compile(struct sample *sample, size_t constant_bytes, struct ethosu_simulation *simulation,
                     struct ethosu_error *error);
/* Adds the stop, and loads. */
tenon_status sample_load(rig *r, struct sample *sample, tenon_model **model);
void sample_run(rig *r, struct sample *sample, const void *input, void *output);

#endif
