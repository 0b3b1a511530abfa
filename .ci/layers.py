#!/usr/bin/env python3
"""Check that the C files named as arguments include only those folders of core/ that their layer may use."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# The folders of core/, from the lowest up.
LAYERS = ["base", "host", "graph", "shape", "runtime", "model", "compile", "exec"]
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)')


def layers_open_to(source: Path) -> list[str] | None:
    """None where there is no limit, as for tests."""
    match source.parts:
        case ("core", layer, _, *_) if layer in LAYERS:
            return LAYERS[: LAYERS.index(layer) + 1]
        case ("config", *_):
            return ["base"]
        case ("plugins", "isolate", "helper", *_):
            return ["base", "host"]
        case ("plugins", *_):
            return []
    return None


def faults(source: Path) -> Iterator[str]:
    allowed = layers_open_to(source)
    if allowed is None:
        if source.parts[0] == "core":
            yield f"{source}: is in none of the layers {', '.join(LAYERS)}"
        return
    for number, line in enumerate(source.read_text(encoding="utf-8").splitlines(), 1):
        if found := INCLUDE.match(line):
            beside = source.parent / found[1]
            header = Path(os.path.normpath(beside if beside.exists() else found[1]))
            if header.parts[0] == "core" and header.parts[1] not in allowed:
                names = ", ".join(allowed) or "nothing"
                yield f"{source}:{number}: includes {header}, but of core/ it may use: {names}"


def main() -> int:
    if not any(Path("core", layer).is_dir() for layer in LAYERS):
        print("SKIPPED: core/ has no layers")
        return 0
    found = [fault for name in sys.argv[1:] for fault in faults(Path(name))]
    print("\n".join(found) or "Every include keeps to the layers")
    return int(bool(found))


if __name__ == "__main__":
    sys.exit(main())
