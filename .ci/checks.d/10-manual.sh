#!/bin/bash
# The operator reference is what the code prints, and the manual's links lead somewhere.
set -euo pipefail

"$TENON" plugins --operators --set vulkan.device=auto | diff doc/operators.md - ||
    { echo 'Update it: tenon plugins --operators --set vulkan.device=auto >doc/operators.md' && exit 1; }

for page in README.md doc/*.md "$PREFIX"/share/doc/tenon/*.md; do
    for link in $({ grep -oP '\]\(\K(?!http)[^)#]+' "$page" || true; }); do
        [ -e "$(dirname "$page")/$link" ] || { echo "$page links to $link, which is not there" && exit 1; }
    done
done
echo "manual: passed"
