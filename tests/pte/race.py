#!/usr/bin/env python3
"""Times Tenon and ExecuTorch's own runtime on the same programs, in alternating rounds.

Needs PyPI's executorch. The `tenon` command is taken from $TENON. Exits 1 if Tenon is slower on any program.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import torch
from executorch.extension.pybindings import portable_lib


def inputs_of(case: Path) -> list[Path]:
    return [case / f"input_{index}.npy" for index in range(len(list(case.glob("input_*.npy"))))]


def tenon_ms(case: Path, threads: int, runs: int) -> float:
    command = [
        os.environ.get("TENON", "tenon"),
        "bench",
        str(case / "model.pte"),
        "--json",
        "--backends",
        "cpu",
    ]
    command += [
        f"--threads={threads}",
        f"--runs={runs}",
        *(word for path in inputs_of(case) for word in ("-i", str(path))),
    ]
    return float(json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)["median_ms"])


def executorch_ms(case: Path, runs: int) -> float:
    module = portable_lib._load_for_executorch(str(case / "model.pte"))
    inputs = [torch.from_numpy(np.load(path)) for path in inputs_of(case)]
    module.forward(inputs)
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        module.forward(inputs)
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", type=Path, help="folders from make_cases.py")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--runs", type=int, default=20, help="in each round")
    args = parser.parse_args()

    print(f"{'program':32} threads  Tenon ms  ExecuTorch ms  ratio")
    slower = 0
    for threads in args.threads:
        portable_lib._unsafe_reset_threadpool(threads)
        for case in args.cases:
            rounds = [
                (tenon_ms(case, threads, args.runs), executorch_ms(case, args.runs))
                for _ in range(args.rounds)
            ]
            ours, theirs = (statistics.median(times) for times in zip(*rounds, strict=True))
            slower += ours > theirs
            print(f"{case.name:32} {threads:7} {ours:9.2f} {theirs:14.2f} {ours / theirs:6.2f}", flush=True)
    return int(slower > 0)


if __name__ == "__main__":
    sys.exit(main())
