#!/bin/bash
# What release 1.0 offered is still there, and what was built against its headers still runs.
set -euo pipefail

released=tests/abi/1.0
demo=demo/fashion.tflite

for target in aarch64-linux-gnu arm-linux-gnueabihf i686-linux-gnu; do
    clang --target="$target" -isystem "/usr/$target/include" -Iabi -fsyntax-only tests/abi/layout.c
done
tests/abi/library.sh "$WORK/libtenon.so"
tests/abi/pin.py "$released/layout.def"

if [ "$(uname -m)" = x86_64 ]; then
    abidiff --no-added-syms --fail-no-debug-info --suppressions tests/abi/growth.abignore \
        --headers-dir2 abi/tenon --drop-private-types "$released/libtenon.abi" "$WORK/libtenon.so"
else
    echo "SKIPPED: abidiff, whose baseline is for x86-64"
fi

# missing RELEASED CURRENT: fails on a line that only the first has.
missing() {
    if grep -vxFf "$2" "$1"; then echo "release 1.0 has the lines above, and this one does not" && return 1; fi
}
operators() {
    printf '%s\n' '#include <tenon/ops.h>' '#define ROW(op, name, family, inputs, outputs, attrs, ...) @ name inputs outputs attrs' \
        'TENON_OPS(ROW)' | cc -E -P -I"$1" - | tail -n 1 | tr @ '\n' | sed 's/ *$//'
}
missing <(operators "$released/include") <(operators abi)
# abidiff passes over any change in a struct that may grow, and the layout shows no types.
members() {
    cc -E -P -I"$1" "$1/tenon/inspect.h" | tr -s ' \n' ' ' | grep -oP 'struct tenon_\w+ \{[^{}]*' |
        awk -F'[{;]' '{ for (i = 2; i < NF; i++) print $1 $i }'
}
[ "$(members "$released/include" | wc -l)" -gt 200 ]
missing <(members "$released/include") <(members abi)
missing "$released/names.txt" <(tests/abi/names.sh "$TENON")

# A member that is appended to a struct that crosses to the helper must stop `isolate` from compiling.
for struct in tensor node graph setup value option plugin backend partition bindings; do
    rm -rf "$WORK/abi" && cp -r abi "$WORK/abi"
    sed -i -E "/^(typedef )?struct tenon_$struct \{/,/^\}/s/^\}/void *appended; }/" "$WORK"/abi/tenon/{graph,plugin}.h
    { cc -fsyntax-only -I"$WORK/abi" plugins/isolate/abi_check.c 2>&1 || true; } | grep -q "tenon_$struct has a member"
done

old=(cc -std=c99 -Wall -Wextra -Werror -I"$released/include")
linked=(-L"$PREFIX/lib" "-Wl,-rpath,$PREFIX/lib" -ltenon)
"${old[@]}" -shared -fPIC -o "$WORK/example.so" doc/examples/backend/example.c -lm
"${old[@]}" -shared -fPIC -o "$WORK/reciprocal.so" doc/examples/pass.c -lm
"${old[@]}" -shared -fPIC -o "$WORK/logbook.so" doc/examples/hook.c
"${old[@]}" -o "$WORK/run" doc/examples/run.c "${linked[@]}"
"${old[@]}" -o "$WORK/buffers" doc/examples/buffers.c "${linked[@]}"
cat >"$WORK/old.ini" <<END
[runtime]
backends = example, cpu
fallback = allow
[plugin.example]
library = example.so
[plugin.reciprocal]
library = reciprocal.so
[plugin.logbook]
library = logbook.so
file = failures.log
END
export TENON_CONFIG=$WORK/old.ini
"$WORK/run" "$demo"
[ "$(head -c 784 /dev/zero | "$WORK/buffers" "$demo" | wc -c)" -gt 0 ]
for isolation in none process; do
    "$TENON" run "$demo" -i demo/pictures/sneaker.png --labels demo/labels.txt --json --set example.isolation=$isolation |
        python3 -c '
import json, sys
report = json.load(sys.stdin)
assert report["placement"][-1]["backend"] == "example" and "sneaker" in json.dumps(report["outputs"][0]["top"][0])'
done
if "$WORK/run" absent.onnx 2>/dev/null; then exit 1; fi
grep -q absent.onnx "$WORK/failures.log"
echo "the examples, built against the 1.0 headers, run on this library"
