#!/bin/bash
# The Vulkan backend on lavapipe, under the validation layers.
set -euo pipefail

tests/vulkan/check-gpu.sh software "$SHARED" checks
