#!/bin/bash
# Graphs that tempt an optimiser, with and without the passes, and what the passes leave of real networks.
set -euo pipefail
have_shared all || exit 0

tools=$SHARED/tools
graphs=$SHARED/suites/onnx-graphs

python3 "$tools/make_cases.py" onnx-graphs "$WORK/more" --seed 4242 --count 1000 &
making=$!
make_bench
python3 "$tools/check.py" "$graphs" "$BENCH"
python3 "$tools/check.py" "$graphs" -- --set optimise.passes=
python3 tests/optimise/counts.py "$BENCH" "$graphs" "$SHARED/corpus"
wait "$making"
python3 "$tools/check.py" "$WORK/more"
