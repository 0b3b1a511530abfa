#!/usr/bin/env python3
"""Exports tiny seeded language models of several families, and compares Tenon with ONNX Runtime on them.

genai FOLDER      exports with onnxruntime-genai's builder
optimum FOLDER    exports with Optimum
compare FOLDER    runs a prompt and further tokens through each FOLDER/*/model.onnx, with the tenon package.
                  Exits 1 if the results differ, or if a cache is not appended to in place.
"""

from __future__ import annotations

import argparse
import re
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

WORDS, HEAD, WINDOW = 320, 32, 8
SIZES = {
    "vocab_size": WORDS,
    "hidden_size": 4 * HEAD,
    "intermediate_size": 192,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 64,
    "initializer_range": 0.1,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "pad_token_id": 0,
}
LOCAL = {"head_dim": HEAD, "sliding_window": WINDOW, "layer_types": ["sliding_attention", "full_attention"]}
FAMILIES: dict[str, dict[str, Any]] = {
    "llama": {"tie_word_embeddings": True},
    "qwen2": {},  # biases
    "qwen3": {"head_dim": HEAD},  # norms of queries and keys
    "gemma2": LOCAL | {"attn_logit_softcapping": 2.0, "query_pre_attn_scalar": HEAD},
    "gemma3_text": LOCAL | {"query_pre_attn_scalar": HEAD},
    "phi": {"partial_rotary_factor": 0.5, "num_key_value_heads": 4},
    "phi3": {"partial_rotary_factor": 0.5, "original_max_position_embeddings": 64},  # packed projections
    "gpt2": {},  # no rotation, and no shared heads
}
GENAI_OPTIONS = ["hf_token=false", "windowed_kv_cache=false"]
STEPS = (11, 1, 1, 1, 1, 1)  # the prompt is longer than the window


def save_seeded(family: str, folder: Path) -> None:
    import torch
    import transformers
    from tokenizers import Tokenizer, models

    torch.manual_seed(1)
    config = transformers.AutoConfig.for_model(family, **SIZES | FAMILIES[family])
    model = transformers.AutoModelForCausalLM.from_config(config)
    for weights in model.parameters():
        if weights.ndim == 1:  # biases and norms start as constants
            weights.data += 0.1 * torch.randn_like(weights)
    model.save_pretrained(folder)
    words = Tokenizer(models.WordLevel({str(i): i for i in range(WORDS)}, "0"))
    transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(folder)


def with_genai(precision: str, provider: str, source: Path, target: Path) -> None:
    from onnxruntime_genai.models import builder

    target.mkdir(parents=True, exist_ok=True)
    options = builder.parse_extra_options(
        None, str(source), str(target), precision, provider, str(source / "work"), GENAI_OPTIONS
    )
    builder.create_model(None, str(source), str(target), precision, provider, str(source / "work"), **options)


def with_optimum(dtype: str, source: Path, target: Path) -> None:
    import torch
    from optimum.exporters.onnx import main_export

    torch.onnx.export = partial(torch.onnx.export, dynamo=False)
    main_export(str(source), target, task="text-generation-with-past", dtype=dtype, do_validation=False)


EXPORTERS: dict[str, dict[str, Callable[[Path, Path], None]]] = {
    "genai": {
        "int4": partial(with_genai, "int4", "cpu"),
        "fp16": partial(with_genai, "fp16", "cpu"),  # in plain operators
        "q4f16": partial(with_genai, "int4", "webgpu"),
    },
    "optimum": {"fp32": partial(with_optimum, "fp32"), "fp16": partial(with_optimum, "fp16")},
}


def export(tool: str, folder: Path, only: str) -> int:
    for family in FAMILIES:
        for kind, exporter in EXPORTERS[tool].items():
            name = f"{tool}_{family}_{kind}"
            if not re.search(only, name):
                continue
            with tempfile.TemporaryDirectory() as source:
                save_seeded(family, Path(source))
                try:
                    exporter(Path(source), folder / name)
                except Exception as error:  # noqa: BLE001 - neither tool takes every family
                    print(f"SKIPPED: {name} does not export: {error!r:.200}")
    return 0


def decode(session: Any) -> list[np.ndarray]:
    """The logits of each step, and the last presents."""
    inputs = {port.name: port for port in session.get_inputs()}
    caches = {}
    for name, port in inputs.items():
        if name.startswith("past"):
            dtype = np.float16 if "16" in port.type else np.float32
            caches[name] = np.zeros((1, port.shape[1], 0, HEAD), dtype)
    tokens = np.random.default_rng(1).integers(3, WORDS, (1, sum(STEPS)))
    results, start = [], 0
    for end in np.cumsum(STEPS):
        feeds = {
            "input_ids": tokens[:, start:end],
            "attention_mask": np.ones((1, end), np.int64),
            "position_ids": np.arange(start, end)[None],
        }
        outputs = [port.name for port in session.get_outputs()]
        given = session.run(None, {name: feeds[name] for name in feeds if name in inputs} | caches)
        named = dict(zip(outputs, given, strict=True))
        caches = {name: named[name.replace("past_key_values", "present")] for name in caches}
        results.append(named["logits"])
        start = end
    return [*results, *caches.values()]


def compare(path: Path) -> tuple[bool, str]:
    import onnxruntime
    import tenon.onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.enable_mem_reuse = False  # with it, float16 models fail
    try:
        expected = decode(onnxruntime.InferenceSession(path, options))
    except Exception as error:  # noqa: BLE001 - its errors have no common class
        return True, f"SKIPPED: ONNX Runtime does not run it: {error!s:.200}"
    got = decode(tenon.onnxruntime.InferenceSession(path))
    error = max(
        float(np.abs(a.astype(float) - b).max() / np.abs(b).max()) for a, b in zip(got, expected, strict=True)
    )
    # A present that is appended to has time first in memory.
    in_place = sum(cache.strides[2] == max(cache.strides[1:]) for cache in got[len(STEPS) :])
    is_good = error < (1e-4 if "fp32" in str(path) else 0.03) and in_place == len(got) - len(STEPS)
    return is_good, f"{'' if is_good else 'FAILED: '}error {error:.1e}, {in_place} caches in place"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("action", choices=(*EXPORTERS, "compare"))
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="", metavar="PATTERN", help="the models whose name matches")
    args = parser.parse_args()
    if args.action != "compare":
        return export(args.action, args.folder, args.only)
    outcomes = []
    for path in sorted(args.folder.glob("*/model.onnx")):
        if not re.search(args.only, path.parent.name):
            continue
        is_good, outcome = compare(path)
        outcomes.append(is_good)
        print(f"{path.parent.name}: {outcome}", flush=True)
    return int(not outcomes or not all(outcomes))


if __name__ == "__main__":
    sys.exit(main())
