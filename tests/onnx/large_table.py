#!/usr/bin/env python3
"""Gathers from an embedding table of over 2 GiB, with the tenon package.

The file is sparse, but a loaded model holds its weights, so this needs some 3 GiB of memory.
"""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path

import numpy as np
import tenon
from onnx import TensorProto, helper

ROWS, WIDTH = 131200, 4096
EDGE = 2**31 // (4 * WIDTH)
MARKED = np.array([[0, 1, EDGE - 2], [EDGE - 1, EDGE, ROWS - 1]])


def write_model(folder: Path) -> Path:
    stored = np.memmap(folder / "table", np.float32, "w+", shape=(ROWS, WIDTH))
    stored[MARKED] = MARKED[..., None] + np.arange(WIDTH)
    stored.flush()
    table = TensorProto(name="table", data_type=TensorProto.FLOAT, dims=(ROWS, WIDTH))
    table.data_location = TensorProto.EXTERNAL
    table.external_data.add(key="location", value="table")
    ids = helper.make_tensor_value_info("ids", TensorProto.INT64, ["batch", "tokens"])
    rows = helper.make_tensor_value_info("rows", TensorProto.FLOAT, None)
    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", "ids"], ["rows"])], "", [ids], [rows], [table]
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        model = tenon.Model(write_model(Path(folder)))
    for ids in (MARKED, MARKED - ROWS):
        np.testing.assert_array_equal(model(ids), MARKED[..., None] + np.arange(WIDTH))
    for wrong in (ROWS, -ROWS - 1):
        np.testing.assert_raises_regex(tenon.Error, "out of range", model, np.array([[wrong]]))
    print("the rows are right, and indices outside the table fail the run")
    return 0


if __name__ == "__main__":
    sys.exit(main())
