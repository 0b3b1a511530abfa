#!/bin/bash
# The man pages name every command, option, core key, exported function and entry of the plugin interface.
set -u
# shellcheck source=tests/manual/common.sh
. "${srcdir:?}/tests/manual/common.sh"

text_of() {
    sed -E 's/\\f[BIR]|\\[:&]//g; s/\\-/-/g' "doc/man/$1"
}

# mentions PAGE PATTERN ITEM...: the pattern has % for the item.
mentions() {
    local text item
    text=$(text_of "$1")
    for item in "${@:3}"; do
        grep -qE -- "${2/\%/$item}" <<<"$text" || complain "$1 lacks '$item'"
    done
}

mentions tenon.1 '^tenon %( |$)' "${commands[@]}"
mapfile -t options < <(for command in "${commands[@]}"; do options_of "$command"; done | sort -u)
enough 20 "${options[@]}"
mentions tenon.1 '(^|[ [])%([^a-z-]|$)' "${options[@]}"

# An unknown key is answered with the list of the known ones. The optimiser's own come after the core's.
for section in runtime model.m optimise; do
    mapfile -t keys < <("$tenon" config check --set "$section.unknown=1" 2>&1 |
        sed -n 's/.*he keys are //p' | grep -oE '[a-z_]+' | sed '/^passes$/,$d')
    enough 3 "${keys[@]}"
    mentions tenon.ini.5 '^([a-z_]+, )*%(,|$)' "${keys[@]}"
done

mapfile -t functions < <(nm -D --defined-only .libs/libtenon.so | grep -oE ' T tenon_\w+' | cut -c4-)
enough 40 "${functions[@]}"
mentions libtenon.3 '[ *]%\([a-z].*\);' "${functions[@]}"

mapfile -t entries < <(grep -oE '\(\*\w+\)\(' "$srcdir/abi/tenon/plugin.h" | tr -d '(*)')
enough 50 "${entries[@]}"
mentions tenon-plugin.7 '\(\*%\)\(.*\);' "${entries[@]}"

for page in doc/man/*.[1-8]; do
    [ "$(wc -l <"$page")" -gt 1 ] || continue
    if grep -nE '\]\(|\*\*[A-Za-z]+ .*\*\*|^\||/\* ' <(sed '/^\.EX/,/^\.EE/d' "$page"); then
        complain "$page has markup that was not converted"
    fi
    if command -v groff >/dev/null; then
        warnings=$(groff -man -Tutf8 -Kutf8 -ww -z "$page" 2>&1)
        [ -z "$warnings" ] || complain "$warnings"
    else
        echo "SKIPPED: formatting $page, for lack of groff"
    fi
done
