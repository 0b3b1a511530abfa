#!/bin/bash
# The published TensorFlow Lite models and the operator suite give the right answers, in each arithmetic.
set -euo pipefail
have_shared all || exit 0

cases=("$SHARED/suites/tflite-ops")
for model in "$SHARED"/corpus/*/model.tflite; do
    folder=$(dirname "$model")
    if [ -f "$folder/original.tflite" ]; then
        # A Vela case's outputs come from the uncompiled model beside it.
        original="$WORK/$(basename "${folder/_vela_/_original_}")_int8"
        mkdir "$original"
        cp "$folder"/*.npy "$original"
        cp "$folder/original.tflite" "$original/model.tflite"
        folder=$original
    fi
    cases+=("$folder")
done

python3 "$SHARED/tools/check.py" "${cases[@]}"
python3 "$SHARED/tools/check.py" "${cases[@]}" -- --exact
python3 "$SHARED/tools/check.py" "${cases[@]}" -- --exact --set cpu.isa=reference
