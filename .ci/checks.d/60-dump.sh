#!/bin/bash
# The installed dump plugin and tenon replay, with a bundle's files read by other people's tools.
set -euo pipefail

old=$PWD/tests/dump/version-1
cd "$WORK"

fails_with() {
    local expected=$1 status=0
    shift
    "$TENON" "$@" >out 2>err || status=$?
    [ "$status" = "$expected" ] || { cat out err && exit 1; }
}

fails_with 1 run "$old/lookup.onnx" -i "$old/input_0.npy" --set dump.directory=log --set dump.inputs=true
python3 - "$old/lookup.onnx" <<'END'
import hashlib, json, pathlib, sys, numpy
record = json.loads(pathlib.Path("log/bundle-000001/failure.json").read_text())
assert record["model"]["sha256"] == hashlib.sha256(pathlib.Path(sys.argv[1]).read_bytes()).hexdigest()
assert numpy.load("log/bundle-000001/input_0.npy").tolist() == [2, 77, 0]
END
fails_with 1 replay log/bundle-000001
grep -F 'The failure was repeated' out
fails_with 1 replay "$old" --model "$old/lookup.onnx"
grep -F 'The failure was repeated' out
fails_with 2 replay "$old" --model "$old/graph.txt"
grep -F 'is not the model that failed' err
