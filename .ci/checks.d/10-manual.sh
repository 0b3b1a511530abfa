#!/bin/bash
# The operator reference is what the code prints, and the manual's links and paths lead somewhere.
set -euo pipefail

"$TENON" plugins --operators --set vulkan.device=auto | diff doc/operators.md - ||
    { echo 'Update it: tenon plugins --operators --set vulkan.device=auto >doc/operators.md' && exit 1; }

tests/manual/links.py ./*.md doc/*.md "$PREFIX"/share/doc/tenon/*.md
echo "manual: passed"
