#!/bin/bash
# MobileNetV2 and the MLPerf Tiny models on each set of kernels that this machine can run.
set -euo pipefail
have_shared all || exit 0

check() {
    echo "cpu: $*"
    python3 "$SHARED/tools/check.py" "$SHARED/corpus" --only 'tiny_*' --only 'mobilenet_v2_*8' -- "$@"
}

check --threads 1
check --threads 2
case $(uname -m) in
x86_64) tuned=(avx2 avxvnni avx512 avx512vnni) ;;
aarch64) tuned=(neon neondot neoni8mm) ;;
*) tuned=() ;;
esac
for isa in reference portable "${tuned[@]}"; do
    if "$TENON" run "$SHARED/corpus/tiny_anomaly_int8/model.tflite" -i "$SHARED/corpus/tiny_anomaly_int8/input_0.npy" \
        -o "$WORK" --set "cpu.isa=$isa" >/dev/null 2>"$WORK/why"; then
        check --set "cpu.isa=$isa"
        check --set "cpu.isa=$isa" --exact
    elif grep -q 'this processor lacks' "$WORK/why"; then
        echo "SKIPPED: $isa (not on this processor)"
    else
        cat "$WORK/why" >&2
        exit 1
    fi
done
