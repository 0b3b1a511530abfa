#!/bin/bash
# The installed command: bad input is named, files that NumPy wrote are read rightly, and verify raises no
# false alarm on real models.
set -euo pipefail

root=$PWD demo=$PWD/demo
cd "$WORK"

# refuses STATUS MESSAGE ARGUMENT...
refuses() {
    local expected=$1 message=$2 status=0
    shift 2
    "$TENON" "$@" >stdout 2>stderr || status=$?
    if [ "$status" != "$expected" ] || [ "$(grep -c -- "$message" stderr)" != 1 ]; then
        echo "tenon $*: expected status $expected and '$message' once, but got status $status and:"
        cat stderr
        exit 1
    fi
}

"$TENON" run "$demo/fashion.tflite" -i "$demo/pictures/bag.png" --labels "$demo/labels.txt" >stdout
sed -n 2p stdout | grep -q ' bag '
"$TENON" config check "$PREFIX/share/doc/tenon/examples/example.yaml" >in-force.ini 2>stderr
"$TENON" config check in-force.ini >stdout 2>stderr

head -c 20000 "$demo/fashion.tflite" >cut.tflite
printf 'version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n' >pointer.tflite
printf '<!DOCTYPE html>\n<html></html>\n' >page.onnx
printf '[runtime]\nthraeds = 2\n' >key.ini
printf 'runtime:\n  threads: 2\n  exact: flase\n' >value.yaml
refuses 1 'cut short\|truncated' inspect cut.tflite
refuses 1 'Git LFS' inspect pointer.tflite
refuses 1 'HTML' inspect page.onnx
refuses 1 'labels.txt' inspect "$demo/labels.txt"
refuses 2 "key.ini:2: .*did you mean 'threads'" config check key.ini
refuses 2 "value.yaml:3: .*'flase'" config check value.yaml
refuses 2 'libgone.so' config check --set npu.library=libgone.so
refuses 2 'tenon_plugin_entry' config check --set "npu.library=$PREFIX/lib/libtenon.so"

"$TENON" run "$demo/fashion.tflite" -i "$demo/pictures" --labels "$demo/labels.txt" >stdout
grep -q 'trouser.png: trouser ' stdout
# The libraries for other files stay out of a process that meets none.
if ldd "$TENON" | grep 'stb\|exif\|nettle\|sndfile\|samplerate\|libzip'; then exit 1; fi

# The nodes around custom operators are verified.
python3 "$root/tests/ffi/cblas.py" "$TENON" "$root/doc/examples/cblas.ini" "$WORK" >stdout
"$TENON" verify cblas.onnx -c "$root/doc/examples/cblas.ini" -i x.npy --fallback deny >stdout
grep -q '^not checked: 3 nodes' stdout

have_shared "NumPy's files and verify" || exit 0
float_case=$SHARED/corpus/tiny_resnet_f32
python3 - "$float_case/input_0.npy" <<'END'
import sys
import numpy as np

clean = np.load(sys.argv[1])
forms = {"fortran": np.asfortranarray(clean), "big": clean.astype(">f4"), "wide": clean.astype(">f8")[0]}
for name, array in forms.items():
    np.save(f"form_{name}.npy", array)
for version in (2, 3):
    with open(f"form_v{version}.npy", "wb") as file:
        np.lib.format.write_array(file, clean, (version, 0))
np.savez_compressed("form_packed.npz", clean)
np.save("wrong.npy", clean.astype(np.int32)[:, 1:])
END
"$TENON" run "$float_case/model.tflite" -i "$float_case/input_0.npy" -o clean >stdout
for form in form_*.np?; do
    "$TENON" run "$float_case/model.tflite" -i "$form" -o other >stdout
    cmp clean/output_0.npy other/output_0.npy
done
refuses 1 'must be float32.*holds int32' run "$float_case/model.tflite" -i wrong.npy

# Published models: labels from inside the file, SSD's boxes, and a mask.
python3 - "$SHARED/corpus" <<'END'
import sys
import struct
import numpy as np

for case in "mobilenet_v2_uint8", "ssd_mobilenet_v1_uint8", "deeplab_v3_uint8":
    pixels = np.load(f"{sys.argv[1]}/{case}/input_0.npy")[0]
    height, width, _ = pixels.shape
    rows = np.pad(pixels[::-1, :, ::-1].reshape(height, -1), ((0, 0), (0, -3 * width % 4)))
    header = struct.pack("<2sI4xIIiiHH24x", b"BM", 54 + rows.size, 54, 40, width, height, 1, 24)
    with open(f"{case}.bmp", "wb") as file:
        file.write(header + rows.tobytes())
END
shows() {
    "$TENON" run "$SHARED/corpus/$1/model.tflite" -i "$1.bmp" "${@:3}" >stdout
    grep -- "$2" stdout || { cat stdout && exit 1; }
}
shows mobilenet_v2_uint8 '^ *0\.[0-9]*  [A-Za-z].* ([0-9]*)$'
shows ssd_mobilenet_v1_uint8 'class [0-9]* from (' --draw boxes.png
shows deeplab_v3_uint8 '%  class [1-9]' --draw mask.png

for folder in "$SHARED"/corpus/tiny_* "$SHARED"/corpus/mobilenet_v2_int8 "$SHARED"/suites/tflite-ops/*_int16; do
    [[ $folder != *_vela_* ]] || continue
    "$TENON" verify "$folder"/model.* -i "$folder"/input_*.npy >stdout || { cat stdout && exit 1; }
done
echo "command: passed"
