/* In place of tuning, in a build without the reference kernels. */
#include "plugins/vulkan/lower/program.h"

tenon_status tune_partition(gpu *g, tenon_call *call, const tenon_partition *partition)
{
    (void)g;
    (void)partition;
    tenon_report(call, TENON_SEVERITY_WARNING, TENON_ERROR_UNSUPPORTED, NULL,
                 "nothing is tuned, since this build lacks the cpu plugin's reference kernels");
    return TENON_OK;
}
