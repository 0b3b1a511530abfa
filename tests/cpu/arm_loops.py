#!/usr/bin/env python3
"""Estimate the speed of the Arm kernels' inner loops with llvm-mca. Nothing is run, so nothing is timed."""

import argparse
import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# LLVM has no model of the A76 or the A710. These server cores are built on them.
CORES = {"A53": "cortex-a53", "A55": "cortex-a55", "A76": "neoverse-n1", "A710": "neoverse-n2"}
# The title, the variant, its source, the function, and the first core that can run it.
LOOPS = [
    ("Float product", "neon", "float_gemm.h", "panel_4", "A53"),
    ("8-bit product", "neon", "int8_gemm.c", "panel_4", "A53"),
    ("8-bit product", "neondot", "int8_gemm.c", "panel_4", "A55"),
    ("8-bit product", "neoni8mm", "int8_gemm.c", "panel_4", "A710"),
    ("Float 3x3 depthwise", "neon", "depthwise_pool.h", "depthwise_float_3_1", "A53"),
    ("8-bit 3x3 depthwise", "neon", "depthwise_pool.h", "depthwise_byte_3_1", "A53"),
]
PRODUCTS = {"fmla": 4, "smlal": 4, "smlal2": 4, "smull": 8, "smull2": 8, "sdot": 16, "smmla": 32}


def assembly(compiler: str, variant: str, source: str) -> str:
    """Compiles with the flags that the build gives the variant."""
    rules = dict(re.findall(r"^(\w+) = (.*)$", (ROOT / "plugins/cpu/local.mk").read_text(), re.M))
    flags = re.sub(
        r"\$\((\w+)\)", lambda m: rules.get(m[1], ""), rules[f"plugins_cpu_lib{variant}_la_CFLAGS"]
    )
    command = [
        compiler,
        "-std=c11",
        "-O2",
        "-fPIC",
        "-fkeep-static-functions",
        f"-I{ROOT}/abi",
        *flags.split(),
    ]
    command += ["-S", "-o", "-", "-x", "c", str(ROOT / "plugins/cpu/kernels" / source)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def products(loop: list[str]) -> int:
    return sum(PRODUCTS.get(line.split()[0], 0) for line in loop)


def inner_loop(text: str, function: str) -> list[str]:
    """Of the loops without a branch inside, the one that multiplies most."""
    body = text[text.index(f"\n{function}:") : text.index(f"\t.size\t{function},")]
    body = re.sub(r"^(//|#).*\n", "", body, flags=re.M)
    loops = re.findall(r"^(\.L\d+):\n((?:\t(?!b\w?\w?\t|[ct]bn?z\t).*\n)+\t.*\1)$", body, re.M)
    return max((lines.replace(label, ".").splitlines() for label, lines in loops), key=products)


def cycles(mca: str, loop: list[str], core: str) -> float:
    command = [mca, "-mtriple=aarch64", f"-mcpu={CORES[core]}", "-json"]
    done = subprocess.run(command, input="\n".join(loop), check=True, stdout=subprocess.PIPE, text=True)
    summary = json.loads(done.stdout)["CodeRegions"][0]["SummaryView"]
    return float(summary["TotalCycles"] / summary["Iterations"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cc", default="aarch64-linux-gnu-gcc")
    parser.add_argument("--mca", default="llvm-mca-19")
    parser.add_argument("--show", action="store_true", help="print each loop")
    args = parser.parse_args()
    print("| Loop | `cpu.isa` | Instructions | Multiply-adds | Stack accesses |", " | ".join(CORES), "|")
    print("|---" * (5 + len(CORES)) + "|")
    with ThreadPoolExecutor() as pool:
        texts = {key: pool.submit(assembly, args.cc, *key) for key in {row[1:3] for row in LOOPS}}
    spilled = 0
    for title, variant, source, function, oldest in LOOPS:
        loop = inner_loop(texts[variant, source].result(), function)
        spills = sum("[sp" in line for line in loop)
        able = list(CORES)[list(CORES).index(oldest) :]
        rates = [f"{products(loop) / cycles(args.mca, loop, c):.1f}" if c in able else "" for c in CORES]
        print(
            f"| {title} | `{variant}` | {len(loop)} | {products(loop)} | {spills} |", " | ".join(rates), "|"
        )
        if args.show:
            print("\n".join(loop))
        spilled += spills
    return int(spilled > 0)


if __name__ == "__main__":
    sys.exit(main())
