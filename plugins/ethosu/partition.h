/* The backend's entries for a run of `ethos-u` operators: copy in, run the stream, copy out. */
#ifndef ETHOSU_PARTITION_H
#define ETHOSU_PARTITION_H

#include <tenon/plugin.h>

/* `self` is the ethosu_backend. */
tenon_status ethosu_compile(void *self, tenon_call *call, const tenon_partition *partition,
                            void **executable);
tenon_status ethosu_release_executable(void *self, tenon_call *call, void *executable);
tenon_status ethosu_prepare(void *self, tenon_call *call, void *executable, void **instance);
tenon_status ethosu_release_instance(void *self, tenon_call *call, void *instance);
tenon_status ethosu_execute(void *self, tenon_call *call, void *instance, const tenon_bindings *bindings);

#endif
