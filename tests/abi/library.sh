#!/bin/bash
# Builds libtenon as the given file, for abidw and abidiff. They find no types in the real one, which is
# optimised as a whole. Run it in the source's root.
set -euo pipefail

read -ra readers <<<"$(pkg-config --cflags --libs inih libcyaml yaml-0.1)"
cc -g -shared -fPIC -D_GNU_SOURCE -D{PACKAGE_VERSION,DEFAULTS_FILE,SYSTEM_DIRECTORY,PLUGIN_DIRECTORY}='""' -Iabi -I. \
    -Wl,-soname,libtenon.so.0,--version-script=core/libtenon.map -o "$1" core/*/*.c config/*.c "${readers[@]}" -lm
