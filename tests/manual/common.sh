# Runs in the build folder, with $srcdir set by `make check`.
# shellcheck shell=bash

export TENON_DEFAULTS=$PWD/uninstalled/default.ini TENON_CONFIG=/dev/null
tenon=$PWD/tools/tenon
failed=0
work=$(mktemp -d)

finish() {
    local status=$?
    rm -rf "$work"
    exit $((status | failed))
}
trap finish EXIT

complain() {
    echo "FAILED: $*"
    failed=1
}

# enough LEAST ITEM...: a list that came out short would let everything pass.
enough() {
    [ $# -gt "$1" ] || complain "expected at least $1 items, and found: ${*:2}"
}

options_of() {
    # shellcheck disable=SC2086 # a command may be two words
    "$tenon" $1 --help | grep '^  ' | cut -c1-32 | grep -oE ' --?[a-z][a-z-]*' | tr -d ' '
}

mapfile -t commands < <("$tenon" --help | grep -oE '^  [a-z]+( [a-z]+)*' | cut -c3-)
enough 6 "${commands[@]}"
