/* Memory that plugins take through the host: who holds how much, and what is left when they close. */
#ifndef TENON_CORE_LEDGER_H
#define TENON_CORE_LEDGER_H

#include "core/host/frame.h"

/* Both accept a NULL plugin, for memory that nobody is charged for. */
tenon_status ledger_charge(call *c, plugin *who, size_t bytes);
void ledger_refund(plugin *who, size_t bytes);
void ledger_free_temporaries(frame *ended);
/* These free what the plugin left. If it had opened and was not left behind, that is a leak, which they
 * flush. */
void ledger_reclaim_blocks(call *c, plugin *who);
void ledger_reclaim_heap(call *c, plugin *who);

#endif
