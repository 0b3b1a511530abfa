#!/usr/bin/env python3
"""Compile test cases with Vela, and keep their inputs and expected outputs.

A case is a folder with model.tflite, input_N.npy and output_N.npy. Starting Vela takes longer than compiling
a small model, so this imports it once.
"""

from __future__ import annotations

import argparse
import multiprocessing
import os
import shutil
import sys
import tempfile
from pathlib import Path

from ethosu.vela import vela


def compile_case(case: Path, folder: Path, flags: list[str]) -> None:
    with open(os.devnull, "w") as nowhere, tempfile.TemporaryDirectory() as work:
        os.dup2(nowhere.fileno(), sys.stdout.fileno())
        if vela.main([str(case / "model.tflite"), "--output-dir", work, *flags]):
            sys.exit(1)
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(Path(work, "model_vela.tflite"), folder / "model.tflite")
    for array in case.glob("*.npy"):
        shutil.copyfile(array, folder / array.name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="gets a folder CASE_vela_NPU for each case")
    parser.add_argument("npu", help="such as u65-256")
    parser.add_argument("cases", nargs="+", type=Path)
    parser.add_argument("--vela-flags", default="", help="write it as --vela-flags='--optimise Size'")
    args = parser.parse_args()
    flags = ["--accelerator-config", f"ethos-{args.npu}", *args.vela_flags.split()]
    for case in args.cases:
        # Vela keeps global state, so each case gets a process of its own.
        arguments = (case, args.out / f"{case.name}_vela_{args.npu}", flags)
        child = multiprocessing.get_context("fork").Process(target=compile_case, args=arguments)
        child.start()
        child.join()
        if child.exitcode:
            sys.exit(f"Vela could not compile {case}")


if __name__ == "__main__":
    main()
