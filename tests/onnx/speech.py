#!/usr/bin/env python3
"""Compare Tenon with ONNX Runtime on published speech models, each through one session.

The folder has any of these, with their published file names:
  silero*/     Silero's voice detectors, of version 4 or later
  moonshine*/  encoder_model.onnx and decoder_model_merged.onnx, and the same with _quantized
  whisper*/    the same two files of Whisper
  piper*/      voices, each with its .json
  kokoro*/     model.onnx and its variants
"""

from __future__ import annotations

import argparse
import json
import sys
import tempfile
import time
import wave
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from binding import Session, TenonError

RATE = 16000
PHONEMES = ["hɛlˈoʊ wˈɜːld.", "ðə bˈɜːdz ɐɹˈaɪv sˈuːn ˈæftɚ ðə sˈʌn ɹˈaɪzᵻz.", "jˈɛs."]  # noqa: RUF001
KOKORO_TOKENS = [[50, 83, 54, 156, 57, 135, 16, 65, 156, 87, 158, 54, 46, 4], [52, 156, 86, 61, 4]]


class MismatchError(Exception):
    pass


def require(condition: object, why: str) -> None:
    if not condition:
        raise MismatchError(why)


class Side:
    """One runtime's sessions for a comparison, and the processor time of their runs."""

    def __init__(self, open_session: Callable[[Path], Callable[[Mapping[str, np.ndarray]], list]]) -> None:
        self.open_session = open_session
        self.sessions: dict[Path, Callable[[Mapping[str, np.ndarray]], list]] = {}
        self.seconds = 0.0

    def run(self, path: Path, feeds: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        if path not in self.sessions:
            self.sessions[path] = self.open_session(path)
        start = time.process_time()
        outputs = self.sessions[path](feeds)
        self.seconds += time.process_time() - start
        return outputs


Sides = tuple[Side, Side]  # Tenon, then ONNX Runtime


def peer_session(path: Path) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return ort.InferenceSession(path, options)


@cache
def port_shapes(path: Path) -> tuple[dict[str, list], dict[str, list]]:
    session = peer_session(path)
    inputs, outputs = session.get_inputs(), session.get_outputs()
    return {port.name: port.shape for port in inputs}, {port.name: port.shape for port in outputs}


def input_shapes(path: Path) -> dict[str, list]:
    return port_shapes(path)[0]


def relative_error(got: np.ndarray, expected: np.ndarray) -> float:
    require(got.shape == expected.shape, f"the shape is {got.shape}, not {expected.shape}")
    return float(np.sqrt(np.mean((got - expected) ** 2)) / expected.std())


def detect(side: Side, path: Path, audio: np.ndarray, rate: int) -> np.ndarray:
    """The chance of speech in each frame. Each state output is fed to the state input of its position."""
    shapes = input_shapes(path)
    states = {name: shape for name, shape in shapes.items() if name not in ("input", "sr")}
    feeds = {name: np.zeros((shape[0], 1, shape[2]), np.float32) for name, shape in states.items()}
    if "sr" in shapes:
        feeds["sr"] = np.array(rate)
    hop, context = 512 * rate // RATE, 64 * rate // RATE
    signal = np.pad(audio[:: RATE // rate], (context, 0))
    frames = np.lib.stride_tricks.sliding_window_view(signal, hop + context)[::hop]
    together = 50 if shapes["input"][1] == hop + context else 1
    chances = []
    for first in range(0, len(frames), together):
        chance, *carried = side.run(path, feeds | {"input": frames[first : first + together].copy()})
        feeds |= dict(zip(states, carried, strict=True))
        chances += list(chance.flat)
    return np.array(chances)


def check_silero(path: Path, audio: np.ndarray, sides: Sides) -> str:
    rates = [RATE, 8000, RATE] if path.name == "silero_vad.onnx" else [RATE]
    worst = 0.0
    for rate in rates:
        got, expected = (detect(side, path, audio, rate) for side in sides)
        require(expected.min() < 0.2 and expected.max() > 0.8, "the recording needs both speech and silence")
        worst = np.maximum(worst, np.abs(got - expected).max())
    require(worst < 1e-3, f"a chance is off by {worst:.2g}")
    return f"chances within {worst:.1e} at {' and '.join(map(str, sorted(set(rates))))} Hz"


def log_mel(audio: np.ndarray) -> np.ndarray:
    """Whisper's features: 80 bands of Slaney's mel scale for 30 seconds."""
    signal = np.pad(np.pad(audio, (0, 30 * RATE - len(audio))), 200, mode="reflect")
    frames = np.lib.stride_tricks.sliding_window_view(signal, 400)[::160][:3000]
    power = np.abs(np.fft.rfft(frames * np.hanning(401)[:400])) ** 2
    mels = np.linspace(0, 15 + 27 * np.log(8) / np.log(6.4), 82)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * 6.4 ** ((mels - 15) / 27))
    bins = np.linspace(0, RATE / 2, 201)
    bands = [np.interp(bins, edges[i : i + 3], [0, 2 / (edges[i + 2] - edges[i]), 0]) for i in range(80)]
    levels = np.log10(np.maximum(bands @ power.T, 1e-10))
    return ((np.maximum(levels, levels.max() - 8) + 4) / 4).astype(np.float32)[None]


def transcribe(side: Side, decoder: Path, audio: np.ndarray, given: np.ndarray | None = None) -> np.ndarray:
    """The logits of each turn, which takes the best token of its own or of the `given` logits.

    It feeds the model as Moonshine's client does, whose first caches have a batch of 0.
    """
    encoder = decoder.with_name(decoder.name.replace("decoder_model_merged", "encoder_model"))
    is_whisper = "input_features" in input_shapes(encoder)
    features = {"input_features": log_mel(audio)} if is_whisper else {"input_values": audio[None]}
    tokens, last = ([50257, 50362], 50256) if is_whisper else ([1], 2)
    if port_shapes(decoder)[1]["logits"][-1] == 51865:  # Whisper for many languages
        tokens, last = [50258, 50259, 50359, 50363], 50257
    caches = {
        name: np.zeros((0, shape[1], 1, shape[3]), np.float32)
        for name, shape in input_shapes(decoder).items()
        if name.startswith("past")
    }
    feeds = {"encoder_hidden_states": side.run(encoder, features)[0], "input_ids": np.array([tokens])}
    turns = []
    for turn in range(100):
        logits, *present = side.run(decoder, feeds | caches | {"use_cache_branch": np.array([turn > 0])})
        turns.append(logits[0, -1])
        token = (turns if given is None else given)[turn].argmax()
        if token == last:
            break
        feeds["input_ids"] = np.array([[token]])
        caches |= {
            name: new for name, new in zip(caches, present, strict=False) if not turn or "decoder" in name
        }
    return np.array(turns)


def check_recogniser(decoder: Path, audio: np.ndarray, sides: Sides) -> str:
    """Rounding lets a quantised model settle a near tie either way, so Tenon follows the other's tokens."""
    clips = audio, audio[: len(audio) // 3]
    expected = [transcribe(sides[1], decoder, clip) for clip in clips]
    got = np.vstack([transcribe(sides[0], decoder, *each) for each in zip(clips, expected, strict=True)])
    same = np.sum(got.argmax(axis=1) == np.vstack(expected).argmax(axis=1))
    error = relative_error(got, np.vstack(expected))
    outcome = f"{same} of {len(got)} tokens the same, RMS error of {error:.1e} in the logits"
    require(len(got) > 10, "the recording has too few words")
    if "quantized" in decoder.name:
        require(same >= 0.9 * len(got) and error < 0.2, outcome)
    else:
        require(same == len(got) and error < 1e-3, outcome)
    return outcome


def check_piper(path: Path, _audio: np.ndarray, sides: Sides) -> str:
    numbers = json.loads(Path(f"{path}.json").read_text(encoding="utf-8"))["phoneme_id_map"]
    speaker = {"sid": np.array([0])} if "sid" in input_shapes(path) else {}
    worst = 0.0
    for text in PHONEMES:
        ids = [
            number
            for phoneme in "^" + "".join(f"_{each}" for each in text) + "_$"
            for number in numbers[phoneme]
        ]
        feeds = speaker | {"input": np.array([ids]), "input_lengths": np.array([len(ids)])}
        got, expected = (side.run(path, feeds | {"scales": np.float32([0, 1, 0])})[0] for side in sides)
        worst = np.maximum(worst, relative_error(got, expected))
    require(worst < 1e-2, f"the RMS error is {worst:.2g} of the signal")
    first, second = (
        sides[0].sessions[path](feeds | {"scales": np.float32([0.667, 1, 0])})[0] for _ in range(2)
    )
    require(1e-2 < relative_error(first, second) < 3, "two runs with noise should differ, but not wildly")
    return f"RMS error of {worst:.1e} without noise"


def loudness(samples: np.ndarray) -> np.ndarray:
    """In decibels, for each 25 ms."""
    return 10 * np.log10(np.mean(samples.reshape(-1, 600) ** 2, axis=1) + 1e-8)


def save_without_phases(path: Path, copy: Path) -> None:
    """The vocoder reads the magnitudes and phases of a tone. In the copy it gets the magnitudes twice."""
    model = onnx.load(path)
    (joined,) = (node for node in model.graph.node if node.name.endswith("/generator/Concat_3"))
    joined.input[1] = joined.input[0]
    onnx.save(model, copy)


def check_kokoro(path: Path, _audio: np.ndarray, sides: Sides) -> str:
    """The phases of empty bins turn on the last bit of a sum, so samples can agree only without those."""
    is_float = path.name == "model.onnx"
    style = np.random.default_rng(1).normal(0, 0.02, (1, 256)).astype(np.float32)
    worst = 0.0
    for tokens in KOKORO_TOKENS:
        feeds = {"input_ids": np.array([[0, *tokens, 0]]), "style": style, "speed": np.float32([1])}
        got, expected = (side.run(path, feeds)[0] for side in sides)
        require(got.shape == expected.shape, f"the shape is {got.shape}, not {expected.shape}")
        require(np.isfinite(got).all(), "some samples are not finite")
        worst = max(worst, relative_error(loudness(got), loudness(expected)))
    # ONNX Runtime differs from itself by 0.07 in floats and 0.18 in integers when the style moves by 1e-5.
    require(worst < (0.2 if is_float else 0.5), f"the loudness is off by {worst:.2g} of its deviation")
    outcome = f"the same lengths, loudness within {worst:.1e}"
    if not is_float:
        return outcome
    with tempfile.TemporaryDirectory() as folder:
        save_without_phases(path, Path(folder, path.name))
        error = relative_error(*(side.run(Path(folder, path.name), feeds)[0] for side in sides))
    require(error < 1e-2, f"without phases, the RMS error is {error:.2g} of the signal")
    return f"{outcome}, RMS error of {error:.1e} without phases"


CHECKS = {
    "silero*/*.onnx": check_silero,
    "moonshine*/decoder_model_merged*.onnx": check_recogniser,
    "whisper*/decoder_model_merged*.onnx": check_recogniser,
    "piper*/*.onnx": check_piper,
    "kokoro*/model*.onnx": check_kokoro,
}


def found_models(folder: Path) -> Iterator[tuple[Path, Callable[[Path, np.ndarray, Sides], str]]]:
    for pattern, check in CHECKS.items():
        paths = sorted(folder.glob(pattern))
        if not paths:
            print(f"SKIPPED: there is no {pattern}")
        yield from ((path, check) for path in paths)


def read_recording(path: Path) -> np.ndarray:
    with wave.open(str(path)) as file:
        if (file.getnchannels(), file.getsampwidth(), file.getframerate()) != (1, 2, RATE):
            raise SystemExit(f"{path} must have one channel of 16 bits at {RATE} Hz")
        return (np.frombuffer(file.readframes(30 * RATE), np.int16) / 32768).astype(np.float32)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("library", type=Path, help="an installed libtenon.so")
    parser.add_argument("folder", type=Path)
    parser.add_argument("recording", type=Path, help="a WAV file of English sentences, with pauses")
    parser.add_argument("--only", default="", metavar="TEXT", help="the models whose path has this text")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting for Tenon")
    arguments = parser.parse_args()
    audio = read_recording(arguments.recording)
    sessions: list[Session] = []

    def open_session(path: Path) -> Callable[[Mapping[str, np.ndarray]], list]:
        sessions.append(Session(arguments.library, path, ["runtime.threads=1", *arguments.set]))
        return sessions[-1].run

    checked = failed = 0
    for path, check in found_models(arguments.folder):
        if arguments.only not in str(path):
            continue
        sides = Side(open_session), Side(lambda path: partial(peer_session(path).run, None))
        try:
            outcome = check(path, audio, sides)
            outcome += f"; {sides[0].seconds:.2f} s of processor time against {sides[1].seconds:.2f} s"
            while sessions:
                sessions.pop().close()
        except (MismatchError, TenonError) as error:
            outcome = f"FAILED: {error}"
            failed += 1
        checked += 1
        print(f"{path.relative_to(arguments.folder)}: {outcome}", flush=True)
    print(f"{checked - failed} of {checked} models agree")
    return int(failed > 0 or not checked)


if __name__ == "__main__":
    sys.exit(main())
