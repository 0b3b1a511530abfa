#!/bin/bash
# MobileNetV2 and the MLPerf Tiny models on each set of kernels that this machine can run.
set -euo pipefail

check() {
    echo "cpu: $*"
    python3 "$SHARED/tools/check.py" "$SHARED/corpus" --only 'tiny_*' --only 'mobilenet_v2_*8' -- "$@"
}

check --threads 1
check --threads 2
for isa in reference portable avx2 avxvnni avx512 avx512vnni neon neondot neoni8mm; do
    if "$TENON" run "$SHARED/corpus/tiny_anomaly_int8/model.tflite" -i "$SHARED/corpus/tiny_anomaly_int8/input_0.npy" \
        -o "$WORK" --set "cpu.isa=$isa" >/dev/null 2>"$WORK/why"; then
        check --set "cpu.isa=$isa"
        check --set "cpu.isa=$isa" --exact
    elif grep -qE 'this processor lacks|auto,? reference' "$WORK/why"; then
        echo "cpu: skipped $isa, which this machine lacks"
    else
        cat "$WORK/why" >&2
        exit 1
    fi
done
