#!/bin/bash
# Graphs that tempt an optimiser, with and without the passes, and what the passes leave of real networks.
set -euo pipefail
export PYTHONDONTWRITEBYTECODE=1

tools=$SHARED/tools
graphs=$SHARED/suites/onnx-graphs

python3 "$tools/make_cases.py" onnx-graphs "$WORK/more" --seed 4242 --count 1000 &
making=$!
python3 "$tools/make_cases.py" bench "$WORK/bench"
python3 "$tools/check.py" "$graphs" "$WORK/bench"
python3 "$tools/check.py" "$graphs" -- --set optimise.passes=
python3 tests/optimise/counts.py "$WORK/bench" "$graphs" "$SHARED/corpus"
wait "$making"
python3 "$tools/check.py" "$WORK/more"
