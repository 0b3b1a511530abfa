#!/usr/bin/env python3
"""Generates up to 2,048 tokens with doc/examples/decode.c on one thread, and checks what that costs.

A token reads the weights and the cache, so its time may grow only as their bytes do. The peak of memory may
be those bytes and a tenth more, and no token after the first may call the heap. It needs an installed Tenon
that pkg-config finds, and a decoder from onnxruntime-genai's builder.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
CONTEXT, PROMPT, SAMPLES = 2048, ["504", "3575", "282", "4649", "314"], 64
# For each run: its processor time, the heap calls so far, the bytes of weights and caches, and the peak.
PROBE = r"""
#include <stdio.h>
#include <sys/resource.h>
#include <tenon/inspect.h>
#include <time.h>
#include "tests/core/heap.h"
tenon_status __real_tenon_session_run(tenon_session *, tenon_failure *);
tenon_status __wrap_tenon_session_run(tenon_session *session, tenon_failure *why)
{
    static char buffer[BUFSIZ];
    if (!*buffer)
        setvbuf(stdout, buffer, _IOFBF, sizeof buffer);
    clock_t start = clock();
    tenon_status status = __real_tenon_session_run(session, why);
    double seconds = (double)(clock() - start) / CLOCKS_PER_SEC;
    tenon_memory_info memory = {.size = sizeof memory};
    tenon_session_memory(session, &memory);
    const tenon_graph *graph = tenon_session_graph(session);
    size_t bytes = memory.weight_bytes;
    for (uint32_t i = 0; i < graph->output_count; i++)
        bytes += graph->outputs[i].tensor->shape.rank == 4 ? graph->outputs[i].tensor->bytes : 0;
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("%g %lu %zu %ld ", seconds, (unsigned long)heap_allocations, bytes, usage.ru_maxrss * 1024);
    return status;
}
"""


def bandwidth() -> float:
    """The bytes that one core reads in a second."""
    data, times = np.ones(1 << 26, np.int32), []
    for _ in range(5):
        start = time.process_time()
        data.max()
        times.append(time.process_time() - start)
    return data.nbytes / min(times)


def generate(model: Path) -> np.ndarray:
    flags = subprocess.check_output(["pkg-config", "--cflags", "--libs", "tenon"], text=True).split()
    sources = [ROOT / "doc/examples/decode.c", ROOT / "tests/core/heap.c", "-xc", "-"]
    with tempfile.TemporaryDirectory() as folder:
        program, config = Path(folder, "decode"), Path(folder, "tenon.ini")
        command = ["cc", "-O2", f"-I{ROOT}", "-Wl,--wrap=tenon_session_run", "-o", program, *sources, *flags]
        subprocess.run(command, input=PROBE, text=True, check=True)
        config.write_text("[runtime]\nthreads = 1\n")
        command = [program, model, str(CONTEXT - len(PROMPT)), *PROMPT]
        lines = subprocess.check_output(command, env=os.environ | {"TENON_CONFIG": str(config)}, text=True)
    return np.loadtxt(lines.splitlines())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path)
    seconds, calls, sizes, peaks, _ = generate(parser.parse_args().model)[1:].T
    best, rates = bandwidth(), []
    for name, part in (("first", slice(SAMPLES)), ("last", slice(-SAMPLES, None))):
        size, each = np.median(sizes[part]), np.median(seconds[part])
        rates.append(size / each)
        print(f"{name} tokens: {each * 1e3:.2f} ms for {size / 1e6:.0f} MB, {size / each / 1e9:.1f} GB/s")
    print(f"one core reads {best / 1e9:.1f} GB/s")
    print(f"peak: {peaks[-1] / 1e6:.0f} MB, {peaks[-1] / sizes[-1]:.3f} of weights and cache")
    print(f"heap calls while generating: {calls[-1] - calls[0]:.0f}")
    return int(rates[1] < 0.9 * rates[0] or peaks[-1] > 1.1 * sizes[-1] or calls[-1] != calls[0])


if __name__ == "__main__":
    sys.exit(main())
