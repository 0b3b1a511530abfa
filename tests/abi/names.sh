#!/bin/bash
# Prints the keys, subcommands and flags that the given tenon command has, one to a line.
set -euo pipefail

tenon=$1
"$tenon" config check /dev/null --set vulkan.device=auto --json | python3 -c '
import json, sys
for each in json.load(sys.stdin)["settings"]:
    print(each["section"], each["key"])'
"$tenon" plugins --set vulkan.device=auto --json | python3 -c '
import json, sys
for plugin in json.load(sys.stdin)["plugins"]:
    for option in plugin["options"]:
        print(plugin["name"], option["name"], option["type"])'
for command in run bench inspect verify plugins 'config check' replay conform; do
    # shellcheck disable=SC2086 # one command has two words
    "$tenon" $command --help | grep -oP '(?<![\w-])--?[a-z][\w-]*' | sort -u | sed "s/^/$command /"
done
