#!/bin/bash
# The ONNX importer against the conformance suite, published models and ONNX Runtime.
set -euo pipefail
export PYTHONDONTWRITEBYTECODE=1

check() {
    echo "check.py $*"
    python "$SHARED/tools/check.py" "$@"
}

models=()
for model in "$SHARED"/corpus/*/model.onnx; do
    models+=("$(dirname "$model")")
done

check "${models[@]}" "$SHARED/suites/onnx-node" "$SHARED/suites/onnx-graphs"
check "$SHARED/suites/onnx-graphs" -- --set optimise.passes=

python tests/onnx/make_cases.py "$WORK/cases" "$SHARED/suites/onnx-node"
check "$WORK/cases"

python "$SHARED/tools/make_cases.py" bench "$WORK/bench"
check "$WORK/bench"

PYTHONPATH="$SHARED/tools" python tests/onnx/minilm.py "$PREFIX/lib/libtenon.so"

exported=$(nm -D --defined-only --format=just-symbols "$PREFIX/lib/tenon/onnx.so")
if [ "$exported" != tenon_plugin_entry ]; then
    echo "onnx.so exports more than its entry point: $exported" >&2
    exit 1
fi
