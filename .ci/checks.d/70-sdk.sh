#!/bin/bash
# A third party's first hour, from the installed files alone; and every shipped plugin conforms.
set -euo pipefail

root=$PWD
export PKG_CONFIG_PATH=$PREFIX/lib/pkgconfig ACLOCAL_PATH=$PREFIX/share/aclocal
examples=$PREFIX/share/doc/tenon/examples
demo=$root/demo/fashion.tflite
onnx_sample=$SHARED/corpus/mnist_f32/model.onnx optimise_checks='passes samples'
have_shared 'the passes on a published model' || onnx_sample=$root/tests/dump/version-1/lookup.onnx optimise_checks=passes
strict=(-pedantic -Wall -Wextra -Werror)
read -ra for_plugins <<<"$(pkg-config --cflags --libs tenon-plugin)"
read -ra for_programs <<<"$(pkg-config --cflags --libs tenon) -Wl,-rpath,$PREFIX/lib"
cd "$WORK"

# conforms 'CHECK...' ARGUMENT...: none fails, and those named pass and are not skipped.
conforms() {
    local needed=$1 report
    shift
    report=$("$TENON" conform "$@") || { echo "$report" && return 1; }
    for check in $needed failures leaks reopen; do
        grep -q "^passed *$check " <<<"$report" || { echo "$report" && echo "$check did not run" && return 1; }
    done
    echo "$1: $(tail -n 1 <<<"$report")"
    grep '^skipped\|^  on stand-in' <<<"$report" || true
}

shipped_plugins_conform() {
    local backend='guards operators exact networks threads'
    for library in "$PREFIX"/lib/tenon/*.so; do
        case $(basename "$library" .so) in
        example) ;;
        cpu) conforms "$backend reshape control samples evaluator allocators" cpu --sample "$demo" --cases 4 ;;
        # Compiling the shaders of every case takes minutes on a software device.
        vulkan)
            "$TENON" conform vulkan --check={guards,operators,exact,networks,control,threads,allocators,leaks,reopen} \
                --cases 1 --op add --op fully_connected --op gather --set vulkan.cache="$WORK/cache" >vulkan.log ||
                { cat vulkan.log && return 1; }
            echo "vulkan, on a software device: $(tail -n 1 vulkan.log)"
            echo "SKIPPED: conform's failures on Vulkan (tests/sweep fails those calls)"
            ;;
        ethosu) conforms 'guards threads samples' ethosu --sample "$root/tests/ethosu/fixtures/split.u65-256.tflite" ;;
        optimise) conforms "$optimise_checks" optimise --sample "$onnx_sample" ;;
        tflite) conforms 'probe importer' tflite --sample "$demo" ;;
        onnx) conforms 'probe importer' onnx --sample "$onnx_sample" ;;
        pte) conforms 'probe importer' pte --sample "$root/tests/pte/fixtures/network_portable.pte" ;;
        ffi)
            python3 "$root/tests/ffi/cblas.py" "$TENON" "$examples/cblas.ini" "$WORK" >/dev/null
            conforms 'guards threads samples' ffi -c "$examples/cblas.ini" --sample cblas.onnx --sample cblas.tflite --cases 1
            ;;
        dump) conforms hooks dump --set dump.directory="$WORK/bundles" ;;
        isolate) conforms isolator isolate --cases 1 ;;
        *) conforms '' "$library" ;;
        esac
    done
}
shipped_plugins_conform >shipped.log 2>&1 &
shipped=$!

find "$PREFIX/include/tenon" -name '*.h' | while read -r header; do
    echo "#include <${header#"$PREFIX/include/"}>" >alone.c
    cc -std=c99 "${strict[@]}" -fsyntax-only -I"$PREFIX/include" alone.c
    c++ -std=c++11 "${strict[@]}" -fsyntax-only -I"$PREFIX/include" -x c++ alone.c
done
echo "each header compiles alone as C99 and as C++11"

cp -r "$examples/backend" .
(cd backend && autoreconf -i && ./configure && make CFLAGS="-O2 -std=c99 ${strict[*]}") >backend.log 2>&1 ||
    { cat backend.log && exit 1; }
conforms 'guards operators networks threads samples' backend/.libs/example.so --sample "$demo"

cc -std=c99 "${strict[@]}" -shared -fPIC -o reciprocal.so "$examples/pass.c" "${for_plugins[@]}"
conforms passes ./reciprocal.so --cases 8 --op div

cc -std=c99 "${strict[@]}" -shared -fPIC -o logbook.so "$examples/hook.c" "${for_plugins[@]}"
conforms hooks ./logbook.so --set logbook.file=conform.log
if "$TENON" inspect absent.onnx --set logbook.library=./logbook.so --set logbook.file=failures.log 2>/dev/null; then exit 1; fi
grep -q '^load: .*absent.onnx' failures.log

for each in sharing:allocator mlp:importer dense:reshaping; do
    cc -std=c99 "${strict[@]}" -shared -fPIC -Wl,--build-id -o "${each%:*}.so" "$examples/${each#*:}.c" "${for_plugins[@]}"
done
python3 - <<'END'
import json
import os
import subprocess

import numpy as np

random = np.random.default_rng(1)
x = y = random.normal(size=(3, 8)).astype(np.float32)
np.save("x.npy", x)
with open("net.mlp", "wb") as file:
    file.write(b"MLP1" + np.int32(8).tobytes())
    for units, least in (5, 0), (4, -np.inf):
        weights, bias = (random.normal(size=shape).astype(np.float32) for shape in ((units, y.shape[1]), units))
        file.write(np.int32(units).tobytes() + weights.tobytes() + bias.tobytes())
        y = np.maximum(y @ weights.T + bias, least)


def tenon(*words):
    settings = [f"{name}.library=./{name}.so" for name in ("sharing", "mlp", "dense")]
    line = [os.environ["TENON"], *words, "net.mlp", "-i", "x.npy", "--json", "--backends=dense", *(f"--set={each}" for each in settings)]
    return json.loads(subprocess.run(line, stdout=subprocess.PIPE, check=True).stdout)


cache = f"--set=runtime.cache={os.getcwd()}/kept"
for wanted in "packed", "found":
    report = tenon("inspect", cache)
    assert [each["kind"] for each in report["segments"]] == ["reshaped"], report["segments"]
    assert [each["text"].split()[0] for each in report["notes"] if each["source"] == "dense"] == [wanted] * 2, report["notes"]
for setting in cache, "--set=dense.allocator=sharing":
    tenon("run", setting, "-o", "mlp-out")
    np.testing.assert_allclose(np.load("mlp-out/output_0.npy"), y, rtol=1e-5, atol=1e-5)
END
conforms allocators ./sharing.so
conforms 'probe importer' ./mlp.so --sample net.mlp
conforms 'guards operators networks reshape threads isolated' dense --cases 2 --op fully_connected \
    --sample net.mlp --set mlp.library=./mlp.so --set dense.isolation=process --set runtime.extra_plugin_directory="$PWD"
echo "the allocator, the importer and the backend that reshapes work, also from the cache"

cc -std=c99 "${strict[@]}" -o shapes "$examples/shapes.c" "${for_programs[@]}"
./shapes "$demo" | grep -q '^length 128: .* is int8\[1,10\]$'

cc -std=c99 "${strict[@]}" -o decode "$examples/decode.c" "${for_programs[@]}"

cc -std=c99 "${strict[@]}" -o buffers "$examples/buffers.c" "${for_programs[@]}"
python3 - "$demo" <<'END'
import os
import subprocess
import sys

import numpy as np

frames = np.random.default_rng(1).integers(-128, 128, (3, 1, 28, 28, 1), np.int8)
got = subprocess.run(["./buffers", sys.argv[1]], input=frames.tobytes(), stdout=subprocess.PIPE, check=True).stdout
expected = b""
for frame in frames:
    np.save("frame.npy", frame)
    subprocess.run([os.environ["TENON"], "run", sys.argv[1], "-i", "frame.npy", "-o", "out"], capture_output=True, check=True)
    expected += np.load("out/output_0.npy").tobytes()
assert got == expected, "the application's own buffers give other results"
END
echo "the pass, the hook and the application work"

wait "$shipped" || { cat shipped.log && exit 1; }
cat shipped.log

trap 'make -s -C "$WORK/backend" uninstall >/dev/null' EXIT
make -s -C backend install >/dev/null
"$TENON" run "$demo" -i "$root/demo/pictures/sneaker.png" --labels "$root/demo/labels.txt" --json 2>/dev/null | python3 -c '
import json, sys
report = json.load(sys.stdin)
assert [each["backend"] for each in report["placement"]] == ["cpu", "example"], report["placement"]
assert "sneaker" in json.dumps(report["outputs"][0]["top"][0])'
echo "once its snippet is in conf.d, the example backend is used"
