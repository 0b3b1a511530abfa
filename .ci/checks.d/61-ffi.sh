#!/bin/bash
# The manual's example: functions of CBLAS as custom operators, in an ONNX and a TensorFlow Lite model.
set -euo pipefail

example=doc/examples/cblas.ini
python3 tests/ffi/cblas.py "$TENON" "$example" "$WORK"
python3 tests/ffi/cblas.py "$TENON" "$example" "$WORK" --set ffi.isolation=process

for model in "$WORK"/cblas.{onnx,tflite}; do
    if "$TENON" inspect "$model" -c "$example" --set 'ffi.gemm.inputs=float32 a[m..., k], float32 b[n, k]' \
        2>"$WORK/refusal"; then
        exit 1
    fi
    grep -F 'does not fit' "$WORK/refusal"
done
