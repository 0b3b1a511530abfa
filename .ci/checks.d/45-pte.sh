#!/bin/bash
# The committed ExecuTorch exports, through the installed command. tests/pte/ethosu has the 10,000 runs.
# `tests/pte/make_cases.py networks` exports the full-size networks.
set -euo pipefail
have_shared all || exit 0

check=(python3 "$SHARED/tools/check.py" "$WORK/cases")
python3 tests/pte/unpack_fixtures.py "$WORK/cases"

echo "On the CPU"
"${check[@]}" --skip '*_u[568]5_*' -- --backends cpu
echo "On the Ethos-U simulator"
"${check[@]}" --only '*_u[568]5_*' -- --set ethosu.device=simulator --fallback deny
echo "On Vulkan (lavapipe)"
"${check[@]}" --only 'network_*' --only 'encoder_*' --only 'convolutions_*' --skip '*_qdq' --on vulkan -- \
    --backends vulkan,cpu --set vulkan.device=software
"${check[@]}" --only 'bounded_*' --only 'branch_*' --only 'loop_*' --only 'searches_*' --only 'rare_types_*' \
    --skip '*_qdq*' -- --backends vulkan,cpu --set vulkan.device=software
echo "SKIPPED: the full-size networks (need PyTorch)"
