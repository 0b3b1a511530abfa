/* What the Vulkan suites share. They run on the device that $TENON_VULKAN_DEVICE names, or the software one.
 */
#ifndef TESTS_VULKAN_FIXTURE_H
#define TESTS_VULKAN_FIXTURE_H

#include "tests/support/rig.h"
#include "tests/vulkan/faulty_loader.h"

enum { SKIPPED = 77 /* the exit status that Automake reads so */ };

/* The stand-in loader's state, zeroed. */
faulty_state *reset_faults(void);
/* Opens a runtime that runs everything on Vulkan or fails, through the stand-in loader. `overrides` may be
 * NULL. Where there is no such device, the program ends as skipped. */
void open_vulkan(rig *r, const char *const *overrides);
void open_vulkan_with(rig *r, const char *plugins, const char *const *overrides);
const char *device_setting(void);
/* "vulkan.validate=true", unless the layer is absent. */
const char *validation(void);
/* A positive number from the environment. */
int environment_count(const char *name, int otherwise);

/* The number that starts the first note with that text in it, or 0. */
long noted_number(const tenon_session *session, const char *text);

/* Floats may differ by `tolerance` of the largest, and integers by `steps`. */
void compare_outputs(tenon_session *session, tenon_session *reference, float tolerance, int steps);
/* Runs the session with seeded inputs, and compares its outputs with the CPU's for the same graph. */
void check_against_cpu(rig *r, tenon_session *session, rig_builder *build, void *argument, float tolerance,
                       int steps);

/* A float convolution of [1,6,6,8] with 9 KiB of weights, then a softmax. */
void build_small_network(const tenon_cursor *at, void *unused);
void check_small_network(rig *r, tenon_session *session);

#endif
