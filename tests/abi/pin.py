#!/usr/bin/env python3
"""Prints the layout of the headers' structs and the values of their enums, as layout.c reads them.

With the table of a release as its argument, checks instead that no member was added inside an old struct's
padding, where the struct's size would not show it and an old caller may have left anything.
"""

import json
import pathlib
import re
import subprocess
import sys

ROOT = pathlib.Path(__file__).resolve().parents[2]
TARGETS = ("aarch64-linux-gnu", "arm-linux-gnueabihf", "i686-linux-gnu")
HEADERS = "#include <tenon/inspect.h>\n"


def clang(target: str, source: str, *flags: str) -> str:
    command = [
        "clang",
        f"--target={target}",
        f"-isystem/usr/{target}/include",
        f"-I{ROOT}/abi",
        *flags,
        "-xc",
        "-",
    ]
    return subprocess.run(command, input=source, text=True, stdout=subprocess.PIPE, check=True).stdout


def rows() -> list[tuple[str, str]]:
    """Each row's opening text, and the C expression whose values end it."""
    tree = json.loads(clang(TARGETS[0], HEADERS, "-fsyntax-only", "-Xclang", "-ast-dump=json"))
    found = []
    for item in tree["inner"]:
        names = [
            each["name"]
            for each in item.get("inner", [])
            if each["kind"] in ("FieldDecl", "EnumConstantDecl")
        ]
        if item["kind"] == "RecordDecl" and names and item.get("name", "").startswith("tenon_"):
            struct = item["name"]
            found.append((f"{'GROWS' if names[0] == 'size' else 'FIXED'}({struct}", f"sizeof({struct})"))
            found += [(f"MEMBER({struct}, {name}", f"offsetof({struct}, {name})") for name in names]
        elif item["kind"] == "EnumDecl":
            found += [
                (f"VALUE({name}", name) for name in names if re.fullmatch(r"TENON_\w+(?<!_COUNT)", name)
            ]
    return found


def table() -> list[str]:
    listed = rows()
    source = HEADERS + "const int values[] = {" + ",".join(expression for _, expression in listed) + "};"
    columns = []
    for target in TARGETS:
        array = re.search(r"@values = .*\] \[(.*)\]", clang(target, source, "-S", "-emit-llvm", "-o", "-"))
        assert array
        columns.append(re.findall(r"i32 (\d+)", array[1]))
    return [
        f"{start}, {values[0] if start.startswith('VALUE') else ', '.join(values)})"
        for (start, _), *values in zip(listed, *columns, strict=True)
    ]


def members_in_padding(released: list[str]) -> list[str]:
    sizes = {
        row[1]: row[2:] for row in (re.findall(r"\w+", line) for line in released) if row[:1] == ["GROWS"]
    }
    added = [
        re.findall(r"\w+", line) for line in table() if line.startswith("MEMBER") and line not in released
    ]
    return [
        f"{struct}.{member} lies within the released struct"
        for _, struct, member, *offsets in added
        if any(int(offset) < int(size) for offset, size in zip(offsets, sizes.get(struct, []), strict=False))
    ]


if __name__ == "__main__":
    if len(sys.argv) == 1:
        print("/* Sizes and offsets with 64 bits, on 32-bit Arm and on 32-bit x86. Written by ../pin.py. */")
        print("\n".join(table()))
    elif faults := members_in_padding(pathlib.Path(sys.argv[1]).read_text().splitlines()):
        sys.exit("\n".join(faults))
