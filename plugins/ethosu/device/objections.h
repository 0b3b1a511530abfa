/* What the mainline kernel's validator objects to in valid streams. It gives no cause itself. */
#ifndef ETHOSU_OBJECTIONS_H
#define ETHOSU_OBJECTIONS_H

#include "../stream/stream.h"

/* Every version takes a negative stride for a huge one, and so rejects each job of such a stream. */
bool ethosu_writes_backwards(const struct ethosu_stream *stream);

/* How far every version takes a U85's matrix products to reach into each region, which may be further than
 * they do. */
void ethosu_assumed_sizes(const struct ethosu_stream *stream, uint64_t sizes[ETHOSU_REGIONS]);

/* The likely cause of a refusal, to follow "the kernel's validator refused the commands". */
const char *ethosu_likely_objection(const struct ethosu_stream *stream);

#endif
