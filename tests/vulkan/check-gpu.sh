#!/bin/bash
# Repeats the Vulkan backend's checks and timings on any device. See doc/vulkan.md.
set -euo pipefail

if [ $# -lt 2 ]; then
    echo "usage: [TENON=installed/bin/tenon] [BUILD=build] $0 DEVICE SHARED [all|checks|timings] [race.py options]" >&2
    exit 2
fi
device=$1 shared=$2 part=${3:-all}
shift $(($# < 3 ? 2 : 3))
here=$(dirname "$0")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
bench=${BENCH:-$scratch/bench} build=${BUILD:-build}
export TENON=${TENON:-tenon}
failures=0

step() {
    local title=$1 start=$SECONDS
    shift
    echo "== $title"
    "$@" || { failures=$((failures + 1)) && echo "FAILED: $title"; }
    echo "   $((SECONDS - start)) s"
}

# check CASES... -- FLAGS...
check() {
    python3 "$shared/tools/check.py" "$@" --backends vulkan,cpu --set "vulkan.device=$device" --set vulkan.validate=true
}

make_networks() {
    [ -d "$bench/resnet50_f32" ] || python3 "$shared/tools/make_cases.py" bench "$bench" >/dev/null
}

checks() {
    local programs=$build/tests/vulkan graphs=$shared/suites/onnx-graphs
    [ "$device" = software ] || export TENON_VULKAN_DEVICE=$device
    make -s -C "$build" check TESTS= >"$scratch/make.log" 2>&1 || { cat "$scratch/make.log" && exit 1; }
    step "kernels against the CPU" env TENON_VULKAN_ROUNDS=3 "$programs/operators"
    step "free dimensions and caches" env TENON_VULKAN_ROUNDS=2 "$programs/open"
    step "each variant of the kernels, and tuning" env TENON_VULKAN_ROUNDS=2 "$programs/variants"
    step "failures" "$programs/failures"
    step "resources, and 1,000 load cycles" \
        env GLIBC_TUNABLES=glibc.malloc.tcache_count=0 TENON_VULKAN_CYCLES=1000 "$programs/resources"
    [ -d "$shared/corpus" ] || { echo "SKIPPED: the models and suites (no corpus)" && return; }
    make_networks
    step "one copy of ResNet-50's weights" env TENON_VULKAN_MODEL="$bench/resnet50_f32/model.onnx" "$programs/resident"
    step "corpus" check "$shared/corpus" --skip '*_vela_*' --skip 'tiny_*' --skip 'mobilenet_v2_*8' --
    step "small networks on the device" check --on vulkan "$shared"/corpus/{tiny_*,mobilenet_v2_*8} --
    step "integer networks, exactly" check --on vulkan "$shared"/corpus/{tiny_*int8,mobilenet_v2_*8} -- --exact
    step "operator suites" check "$shared"/suites/{onnx-node,tflite-ops} --
    step "float graphs without fallback" check "$graphs" -- --fallback deny
    step "the same at Vulkan's minimum" check "$graphs" -- --fallback deny --set vulkan.limits=minimum
    # With no fallback, every node is on the first backend, and so in one partition.
    step "full-size networks in one partition" check --on vulkan "$bench" -- --fallback deny
    if [ -d "${EXPORTS:-}" ]; then
        step "transformers with free dimensions" check --on vulkan "$EXPORTS" -- --fallback deny
    else
        echo "SKIPPED: the transformers (EXPORTS names no folder from make_cases.py exports)"
    fi
}

[ "$part" = timings ] || checks
if [ "$part" != checks ]; then
    make_networks
    step "timings" python3 "$here/race.py" --device "$device" "$@" "$bench"/{resnet50,mobilenet_v2}_f32
fi
echo "$failures failed"
[ "$failures" = 0 ]
