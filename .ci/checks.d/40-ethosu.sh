#!/bin/bash
# Vela's output on the simulator, and on both drivers' code over fake devices.
set -euo pipefail

make -s -C "$BUILD" tests/ethosu/fake_ethosu.la >/dev/null
fake=(--set "ethosu.library=$BUILD/tests/ethosu/.libs/fake_ethosu.so" --fallback deny --exact)
echo "The command for boards, on a fake device"
TENON_FAKE_BOARD=nxp-invoked tests/ethosu/try-board /dev/ethosu0 "${fake[@]}"
for board in mainline mainline-u85; do
    TENON_FAKE_BOARD=$board tests/ethosu/try-board /dev/accel/accel1 "${fake[@]}"
done

have_shared 'the published models and the operator suite' || exit 0
tools=$SHARED/tools
corpus=$SHARED/corpus
operators=$SHARED/suites/tflite-ops
simulator=(--set ethosu.device=simulator --fallback deny --exact)
networks=("$corpus"/tiny_*_int8 "$corpus"/mobilenet_v2_*8 "$corpus/movenet_int8")
# Vela miscompiles these cases (see doc/ethosu-simulator.md). For a U65, its legacy core does not.
miscompiled=reduce_extremes_1_int8
miscompiled_for_u85=resize_nearest_1_int8

compile() {
    local folder=$1
    shift
    python3 tests/ethosu/compile_cases.py "$WORK/$folder" "$@" 2>>"$WORK/vela.log" || {
        cat "$WORK/vela.log" >&2
        return 1
    }
}

compile_networks() {
    for npu in u55-32 u55-128 u65-256 u65-512 u85-128 u85-256 u85-512 u85-1024 u85-2048; do
        compile networks "$npu" "${networks[@]}"
    done
}

compile_networks &
compiling=$!
compile legacy u65-256 "${networks[@]}" --vela-flags=--debug-force-legacy-core
for npu in u65-256 u85-256; do
    compile size "$npu" "${networks[@]}" --vela-flags='--optimise Size'
    compile operators "$npu" "$operators"/*_int8 "$operators"/*_int16
done
compile operators u65-256 "$operators/$miscompiled" --vela-flags=--debug-force-legacy-core
rm -r "$WORK/operators/${miscompiled}_vela_u85-256" "$WORK/operators/${miscompiled_for_u85}_vela_u85-256"
wait "$compiling"

echo "Published models, on the simulator"
python3 "$tools/check.py" "$corpus" --only '*_vela_u[568]5' -- "${simulator[@]}"
for folder in networks legacy size operators; do
    echo "Compiled by Vela $(vela --version), on the simulator: $folder"
    python3 "$tools/check.py" "$WORK/$folder" -- "${simulator[@]}"
done
echo "SKIPPED: $miscompiled from Vela's default core, and $miscompiled_for_u85 for a U85 (miscompiled)"

for board in mainline nxp-listed nxp-bare nxp-invoked; do
    echo "On the fake device $board"
    TENON_FAKE_BOARD=$board python3 "$tools/check.py" "$corpus" "$WORK/networks" \
        --only '*_vela_u65' --only 'movenet_*_u65-256' -- "${fake[@]}"
done
echo "On the fake device mainline-u85"
TENON_FAKE_BOARD=mainline-u85 python3 "$tools/check.py" "$corpus" --only '*_vela_u85' -- "${fake[@]}"
echo "On the fake device mainline-u55"
TENON_FAKE_BOARD=mainline-u55 python3 "$tools/check.py" "$corpus" --only '*_vela_u55' -- "${fake[@]}"
