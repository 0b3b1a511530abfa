/* What the mainline kernel's validator objects to in valid streams. It gives no cause itself. */
#ifndef ETHOSU_OBJECTIONS_H
#define ETHOSU_OBJECTIONS_H

#include "../stream/stream.h"

/* Every version takes a negative stride for a huge one, and so rejects each job of such a stream. */
bool ethosu_writes_backwards(const struct ethosu_stream *stream);

/* The likely cause of a refusal, to follow "the kernel's validator refused the commands". */
const char *ethosu_likely_objection(const struct ethosu_stream *stream);

#endif
