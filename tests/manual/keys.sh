#!/bin/bash
# Each plugin's page names all of its keys.
set -u
# shellcheck source=tests/manual/common.sh
. "${srcdir:?}/tests/manual/common.sh"

# A plugin that was not built is listed without options.
mapfile -t keys < <("$tenon" plugins --set vulkan.device=auto 2>/dev/null |
    awk '/^[a-z]/ { plugin = $1 } $1 == "option" { sub(/^\*\./, "", $2); print plugin "." $2 }')
enough 3 "${keys[@]}"
for key in "${keys[@]}"; do
    page=doc/${key%.*}.md
    grep -qF -e "\`${key#*.}\`" -e "\`$key\`" "$srcdir/${page/isolate/isolation}" ||
        complain "the manual lacks the key $key"
done
