#!/usr/bin/env python3
"""Train the demo's classifier on Fashion-MNIST, quantise it to int8, and save it with a few test pictures.

Needs TensorFlow 2.19 and Debian's dataset-fashion-mnist. Building and running Tenon need neither.
"""

from __future__ import annotations

import argparse
import gzip
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf  # type: ignore[import-untyped,import-not-found,unused-ignore]

SIDE = 28
PICTURED = ("ankle boot", "pullover", "trouser", "sneaker", "bag")


def read_split(folder: Path, split: str) -> tuple[np.ndarray, np.ndarray]:
    """The pictures, as uint8 [N,28,28,1], and their classes."""
    pictures = gzip.decompress((folder / f"{split}-images-idx3-ubyte.gz").read_bytes())
    classes = gzip.decompress((folder / f"{split}-labels-idx1-ubyte.gz").read_bytes())
    return (
        np.frombuffer(pictures, np.uint8, offset=16).reshape(-1, SIDE, SIDE, 1),
        np.frombuffer(classes, np.uint8, offset=8),
    )


def train(pictures: np.ndarray, classes: np.ndarray, epochs: int) -> tf.keras.Model:
    layers = tf.keras.layers
    model = tf.keras.Sequential(
        [
            layers.Input((SIDE, SIDE, 1), name="picture"),
            layers.Conv2D(16, 3, strides=2, padding="same", activation="relu"),
            layers.Conv2D(32, 3, padding="same", activation="relu"),
            layers.MaxPool2D(),
            layers.Flatten(),
            layers.Dense(32, activation="relu"),
            layers.Dense(10, activation="softmax"),
        ]
    )
    batch = 100
    rate = tf.keras.optimizers.schedules.CosineDecay(4e-3, epochs * len(pictures) // batch)
    model.compile(tf.keras.optimizers.Adam(rate), "sparse_categorical_crossentropy")
    model.fit(pictures.astype(np.float32) / 255, classes, batch_size=batch, epochs=epochs, verbose=2)
    return model


def quantise(model: tf.keras.Model, pictures: np.ndarray) -> bytes:
    def samples() -> Iterator[list[np.ndarray]]:
        for picture in pictures[:500]:
            yield [picture[np.newaxis].astype(np.float32) / 255]

    picture = tf.keras.Input((SIDE, SIDE, 1), batch_size=1, name="picture")
    converter = tf.lite.TFLiteConverter.from_keras_model(tf.keras.Model(picture, model(picture)))
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = samples
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    converter.inference_input_type = converter.inference_output_type = tf.int8
    return bytes(converter.convert())


def classify(model: bytes, pictures: np.ndarray) -> np.ndarray:
    interpreter = tf.lite.Interpreter(model_content=model)
    interpreter.allocate_tensors()
    source, result = interpreter.get_input_details()[0]["index"], interpreter.get_output_details()[0]["index"]
    answers = []
    for picture in (pictures.astype(np.int16) - 128).astype(np.int8):
        interpreter.set_tensor(source, picture[np.newaxis])
        interpreter.invoke()
        answers.append(interpreter.get_tensor(result).argmax())
    return np.array(answers)


def main() -> None:
    here = Path(__file__).parent
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--epochs", type=int, default=4)
    args = parser.parse_args()

    tf.keras.utils.set_random_seed(1)
    pictures, classes = read_split(args.data, "train")
    model = quantise(train(pictures, classes, args.epochs), pictures)
    (here / "fashion.tflite").write_bytes(model)

    pictures, classes = read_split(args.data, "t10k")
    print(f"{len(model)} bytes; {np.mean(classify(model, pictures) == classes):.1%} of the test set is right")
    labels = (here / "labels.txt").read_text().splitlines()
    for label in PICTURED:
        first = pictures[classes == labels.index(label)][0]
        (here / "pictures" / f"{label.replace(' ', '-')}.png").write_bytes(tf.io.encode_png(first).numpy())


if __name__ == "__main__":
    main()
