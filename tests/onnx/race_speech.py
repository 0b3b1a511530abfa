#!/usr/bin/env python3
"""Races tenon.onnxruntime against ONNX Runtime in transcribing a recording, with one thread.

The folder is as for speech.py. Times are processor time, of the encoder and all tokens, in the best round.
Exits 1 if a float model's tokens differ, or if Tenon is not ahead by the ratio.
"""

from __future__ import annotations

import argparse
import sys
from functools import partial
from pathlib import Path

import numpy as np
import tenon.onnxruntime
from speech import Side, peer_session, read_recording, transcribe


def own_session(path: Path) -> tenon.onnxruntime.InferenceSession:
    options = tenon.onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return tenon.onnxruntime.InferenceSession(path, options)


def race(decoder: Path, audio: np.ndarray, rounds: int, ratio: float) -> bool:
    ours, theirs = (Side(lambda path, f=f: partial(f(path).run, None)) for f in (own_session, peer_session))
    times = []
    for _ in range(rounds):
        ours.seconds = theirs.seconds = 0
        expected = transcribe(theirs, decoder, audio)
        got = transcribe(ours, decoder, audio, expected)
        times.append((ours.seconds, theirs.seconds))
    own, other = np.min(times, axis=0)
    same = np.sum(got.argmax(axis=1) == expected.argmax(axis=1))
    print(
        f"{decoder.parent.name}/{decoder.name}: {same} of {len(got)} tokens the same; "
        f"{own:.3f} s against {other:.3f} s, ratio {other / own:.2f}",
        flush=True,
    )
    return (same == len(got) or "quantized" in decoder.name) and other / own >= ratio


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("recording", type=Path, help="a WAV file of English sentences")
    parser.add_argument("--only", default="", metavar="TEXT", help="the models whose path has this text")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--ratio", type=float, default=1.3)
    args = parser.parse_args()
    audio = read_recording(args.recording)
    decoders = [path for path in args.folder.glob("*/decoder_model_merged*.onnx") if args.only in str(path)]
    outcomes = [race(path, audio, args.rounds, args.ratio) for path in sorted(decoders)]
    return int(not outcomes or not all(outcomes))


if __name__ == "__main__":
    sys.exit(main())
