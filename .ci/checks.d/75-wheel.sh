#!/bin/bash
# The wheel, built from a git URL and used in a new environment outside the checkout.
set -euo pipefail

root=$PWD
outside=$(mktemp -d)
trap 'rm -rf "$outside"' EXIT
cd "$outside"

# A repository of its own also has what is not committed yet.
mkdir source
git -C "$root" ls-files -z | tar -C "$root" --null -cT - | tar -xC source
git -C source init -q
git -C source add -A -f
git -C source -c user.name=CI -c user.email=ci@tenon.invalid commit -qm Source
python3 -m venv venv
export PATH=$outside/venv/bin:$PATH
pip wheel -q --no-deps -w wheels "git+file://$outside/source" >build.log 2>&1 || { tail -n 60 build.log && exit 1; }
rm -rf source

wheel=$(echo wheels/tenon_runtime-*-cp311-abi3-manylinux_*.whl)
echo "$wheel has $(stat -c %s "$wheel") bytes"
[ "$(stat -c %s "$wheel")" -lt 5000000 ]
pip install -q "$wheel"
[ "$(pip freeze | sed 's/[ =].*//' | xargs)" = 'numpy tenon-runtime' ]

# Nothing may come from the system but the C library, and what the command opens for sounds and archives.
find venv -path '*/site-packages/tenon/*' -type f \( -name '*.so*' -o -name tenon -o -name tenon-helper \) \
    ! -name tenon-sounds.so ! -name tenon-archives.so \
    -exec ldd {} + | awk '$2 == "=>" && $3 !~ /site-packages/ && $1 !~ /^lib(c|m)\.so/ { print; bad = 1 } END { exit bad }'

cp -r "$root/demo" .
# shellcheck disable=SC2016 # the backquotes are Markdown's
sed -n '/^```python$/,/^```$/p' "$root/README.md" | grep -v '^```' >example.py
python example.py | tee example.log
[ -s example.log ]

classify=(tenon run demo/fashion.tflite -i demo/pictures/sneaker.png --labels demo/labels.txt)
"${classify[@]}" --set cpu.isolation=process | sed -n 2p | grep -F sneaker

# Another vendor's plugin, which the configuration names.
cc -shared -fPIC -I"$root/abi" -o example.so "$root/doc/examples/backend/example.c" -lm
printf '[runtime]\nbackends = example, ...\nfallback = allow\nextra_plugin_directory = .\n' >site.ini
TENON_CONFIG=site.ini "${classify[@]}" --json | grep -F '"backend": "example"'
TENON_CONFIG=site.ini python example.py >/dev/null
echo "wheel: passed"
