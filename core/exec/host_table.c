/* The table through which plugins call the core. It is put together here, above all the layers that fill it.
 */
#include "core/exec/session.h"
#include "core/model/editor.h"

static const tenon_host table = {HOST_SHARED_ENTRIES,
                                 .fall_back = host_fall_back,
                                 .constants_done = host_constants_done,
                                 .constant_part_done = host_constant_part_done,
                                 .poll = host_poll,
                                 .time_nodes = host_time_nodes,
                                 .save_rows = host_save_rows,
                                 EDITOR_FUNCTIONS(HOST_ENTRY)};

tenon_status tenon_runtime_create(const tenon_runtime_options *options, tenon_runtime **runtime,
                                  tenon_failure *why)
{
    return runtime_create(&table, options, runtime, why);
}
