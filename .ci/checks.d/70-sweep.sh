#!/bin/bash
# The thorough fault sweep, and the soak at full length on the CPU. make check has the short forms.
set -euo pipefail

"$BUILD/tests/sweep/sweep" thorough=1 'only=!(*vulkan*)'
"$BUILD/tests/soak/soak" only=cpu-state runs=1000000 cycles=10000 runtimes=1000
