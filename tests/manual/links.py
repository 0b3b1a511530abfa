#!/usr/bin/env python3
"""Checks that the links and anchors of the Markdown pages named as arguments lead somewhere.

Run it at the top of the source tree. It also checks each path into that tree that a page names.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

LINK = re.compile(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)")
SOURCE_PATH = re.compile(
    r"(?<![\w/.<-])(?:\.ci|abi|config|core|debian|demo|doc|plugins|tests|tools)/[\w./-]*"
)


def anchors(page: Path) -> set[str]:
    prose = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def is_in_tree(path: str) -> bool:
    """A test program counts, by its name in a local.mk."""
    if Path(path).exists():
        return True
    return any(
        path in makefile.read_text(encoding="utf-8").split() for makefile in Path("tests").rglob("local.mk")
    )


def faults(page: Path) -> Iterator[str]:
    text = page.read_text(encoding="utf-8")
    for file, anchor in LINK.findall(text):
        target = page.parent / file if file else page
        if not target.exists():
            yield f"{page} links to {file}, which is not there"
        elif anchor and anchor not in anchors(target):
            yield f"{page} links to {file}#{anchor}, but that page has no such heading"
    for path in SOURCE_PATH.findall(text):
        if not is_in_tree(path.rstrip(".")):
            yield f"{page} names {path}, which is not in the source"


if __name__ == "__main__":
    found = [fault for name in sys.argv[1:] for fault in faults(Path(name))]
    sys.exit("\n".join(found) or None)
