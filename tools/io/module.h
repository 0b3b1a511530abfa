/* Opens the modules of tools/codecs on demand. */
#ifndef TOOLS_IO_MODULE_H
#define TOOLS_IO_MODULE_H

#include "tools/codecs/codecs.h"

/* Each gives NULL if the module does not load, after printing why. */
const picture_codec *picture_module(void);
const sound_codec *sound_module(void);
const hash_codec *hash_module(void);
/* Unless it `is_needed`, a failure is not printed. */
const archive_codec *archive_module(bool is_needed);

#endif
