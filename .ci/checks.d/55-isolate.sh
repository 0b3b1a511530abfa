#!/bin/bash
# Misbehaving backends are survived 100 times in a row, and the real ones give the same answers in a helper.
set -euo pipefail

"$BUILD/tests/isolate/isolate" rounds=100 &
surviving=$!
have_shared 'the real backends' || { wait "$surviving"; exit; }

check=(python3 "$SHARED/tools/check.py" "$SHARED/corpus")
"${check[@]}" --skip '*_vela_*' -- --set cpu.isolation=process
echo "On the Ethos-U simulator"
"${check[@]}" --only '*_vela_u55' --only '*_vela_u65' -- --set ethosu.device=simulator --set ethosu.isolation=process \
    --set cpu.isolation=process --fallback deny --exact
echo "On a software Vulkan device"
"${check[@]}" --only 'tiny_*' --only face_detection_f16w --skip '*_vela_*' -- --backends vulkan,cpu \
    --fallback allow --set vulkan.isolation=process
wait "$surviving"
