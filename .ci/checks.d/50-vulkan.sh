#!/bin/bash
# The Vulkan backend on lavapipe, under the validation layers.
set -euo pipefail

[ ! -d "$SHARED/corpus" ] || make_bench
tests/vulkan/check-gpu.sh software "$SHARED" checks
