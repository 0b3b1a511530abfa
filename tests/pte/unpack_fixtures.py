#!/usr/bin/env python3
"""Writes the fixtures as cases, so that the `tenon` command can run them on any backend. Needs numpy."""

from __future__ import annotations

import argparse
import math
import shutil
import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np

TENON_TYPES = ("unknown", "float32", "float16", "int8", "uint8", "int16", "int32", "int64", "bool")
FIXTURES = Path(__file__).parent / "fixtures"


def arrays_in(data: bytes) -> Iterator[np.ndarray]:
    at = 0
    while at < len(data):
        code, rank = struct.unpack_from("<2i", data, at)
        shape = struct.unpack_from(f"<{rank}i", data, at + 8)
        array = np.frombuffer(data, TENON_TYPES[code], math.prod(shape), at + 8 + 4 * rank).reshape(shape)
        at += 8 + 4 * rank + array.nbytes
        yield array


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    out = parser.parse_args().out
    for program in FIXTURES.glob("*.pte"):
        if program.stem.startswith("refused"):
            continue
        folder = out / program.stem
        folder.mkdir(parents=True, exist_ok=True)
        for file in (program, program.with_suffix(".ptd")):
            if file.exists():
                shutil.copyfile(file, folder / f"model{file.suffix}")
        input_count, *arrays = arrays_in(program.with_suffix(".values").read_bytes())
        for prefix, part in (("input", arrays[: int(input_count)]), ("output", arrays[int(input_count) :])):
            for index, array in enumerate(part):
                np.save(folder / f"{prefix}_{index}.npy", array)


if __name__ == "__main__":
    main()
