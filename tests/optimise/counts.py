"""Checks what the passes leave of some networks. Usage: counts.py BENCH_FOLDER GRAPHS_FOLDER CORPUS_FOLDER"""

import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Any


def inspect(case: Path) -> Any:
    command = [*os.environ["TENON"].split(), "inspect", "--json", str(case / "model.onnx")]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def operators(case: Path) -> Counter[str]:
    return Counter(inspect(case)["operators"])


def share_in_8_bits(case: Path) -> float:
    nodes = [node for node in inspect(case)["nodes"] if node["macs"]]
    narrow = [node for node in nodes if all(x["type"] in ("int8", "uint8") for x in node["inputs"][:2])]
    return float(sum(node["macs"] for node in narrow) / sum(node["macs"] for node in nodes))


def main(bench: Path, graphs: Path, corpus: Path) -> int:
    resnet = operators(bench / "resnet50_f32")
    encoder = operators(bench / "encoder_f32")
    shared = inspect(graphs / "shared_weights_f32")
    share = share_in_8_bits(corpus / "retinaface_qdq")
    results = {
        f"ResNet-50: {dict(resnet)}": (
            resnet["conv"] == 53 and resnet["batch_norm"] == resnet["mul"] == 0 and resnet["transpose"] <= 1
        ),
        f"encoder: {dict(encoder)}": encoder["attention"] == encoder["gelu"] == 6 and encoder["matmul"] == 0,
        f"shared weights: {shared['operators']}": (
            shared["operators"].get("batch_norm") == 1
            and any(note["text"] == "norms folded: 2" for note in shared["notes"])
        ),
        f"RetinaFace: {share:.1%} of the multiply-adds are 8-bit": share >= 0.95,
    }
    for text, holds in results.items():
        print("ok  " if holds else "FAIL", text)
    return 0 if all(results.values()) else 1


if __name__ == "__main__":
    sys.exit(main(*map(Path, sys.argv[1:])))
