"""The tenon package on one thread."""

import gc
import logging
import mmap
import os
import pickle
import sys
import tracemalloc
import weakref
from pathlib import Path

import numpy as np
import onnx_models as models
import pytest
import tenon
from numpy.testing import assert_array_equal

FASHION = Path(__file__).parents[2] / "demo" / "fashion.tflite"
SMALL_AND_LARGE = pytest.mark.parametrize("rows", [2, 5000])


def numbers(rows, seed=0):
    return np.random.default_rng(seed).integers(-99, 99, (rows, 4)).astype(np.float32)


@pytest.fixture(scope="module")
def model():
    return tenon.Model(models.ARITHMETIC)


def test_a_model_comes_from_a_path_bytes_or_a_name(tmp_path):
    path = tmp_path / "é.onnx"
    path.write_bytes(models.LOOKUP)
    (tmp_path / "tenon.ini").write_text("[model.table]\npath = é.onnx\n", "utf-8")
    named = tenon.Model(name="table", runtime=tenon.Runtime(config=tmp_path / "tenon.ini"))
    sources = [path, str(path), models.LOOKUP, bytearray(models.LOOKUP), memoryview(models.LOOKUP)]
    for each in [named, *map(tenon.Model, sources)]:
        assert each([2, 0]).tolist() == [30, 10]
    with pytest.raises(ValueError, match="null byte"):
        tenon.Model(f"{path}\0.txt")


def test_inputs_go_by_position_or_name(model):
    a, b = numbers(3), numbers(3, 1)
    for total, product in [model(a, b), model(b=b, a=a), model(a, b=b), model.run([a, b]).values()]:
        assert_array_equal(total, a + b)
        assert_array_equal(product, a * b)
    chosen = model.run({"a": a, "b": b}, ["product"])
    assert list(chosen) == ["product"]
    assert_array_equal(chosen["product"], a * b)


def misaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@SMALL_AND_LARGE
@pytest.mark.parametrize(
    "disguise",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        misaligned,
        memoryview,
        np.ma.array,
        lambda a: a.astype(">f4"),
        lambda a: a.astype(np.float64),
        lambda a: a.astype(np.int8),
        lambda a: a[::-1].copy()[::-1],
        lambda a: np.repeat(a, 2, 1)[:, ::2],
        lambda a: np.frombuffer(a.tobytes(), a.dtype).reshape(a.shape),
        lambda a: pickle.loads(pickle.dumps(a)),
    ],
)
def test_any_array_like_will_do(model, disguise, rows):
    a, b = numbers(rows), numbers(rows, 1)
    assert_array_equal(model(disguise(a), b)[0], a + b)


@pytest.mark.parametrize("type", sorted(set(models.TYPES) - {"string"}))
def test_each_type_comes_back(type):
    result = tenon.Model(models.identity(type))([1, 0, 1])
    assert result.dtype == type and result.tolist() == [1, 0, 1]


def test_scalars_and_empty_tensors(model):
    count = tenon.Model(models.COUNTER)(5)
    assert count.shape == () and count == 5
    assert model(numbers(0), numbers(0))[0].shape == (0, 4)
    assert tenon.Model(models.LOOKUP)([]).shape == (0,)


@pytest.mark.parametrize(
    "call, text",
    [
        (lambda m, x: m(x), "input 'b' is missing"),
        (lambda m, x: m(x, None), "input 'b' is missing"),
        (lambda m, x: m(x, x, x), "takes 2 inputs"),
        (lambda m, x: m(x, a=x), "'a' is given twice"),
        (lambda m, x: m(a=x, c=x), r"no input 'c', but has \['a', 'b'\]"),
        (lambda m, x: m(x, x[0]), r"'b': expected float32\[\?,4\], given float32\[4\]"),
        (lambda m, x: m(x, x.T), "'b': expected"),
        (lambda m, x: m(x, np.zeros([1] * 9)), "more than 8 axes"),
        (lambda m, x: m(x, np.zeros((2**31, 0), np.float32)), "dimension above"),
        (lambda m, x: m(x, x * 1j), "expected float32, given complex64"),
        (lambda m, x: m(x, "text"), "expected float32"),
        (lambda m, x: m.run(x), "dict, list or tuple"),
        (lambda m, x: m.run([x, x], ["total"]), "no output 'total'"),
    ],
)
@SMALL_AND_LARGE
def test_a_mistake_is_named_and_leaves_the_session_usable(model, call, text, rows):
    session, x = model.session(), numbers(rows)
    references = sys.getrefcount(x)
    with pytest.raises(tenon.ArgumentError, match=text):
        call(session, x)
    assert_array_equal(session(x, x)[0], 2 * x)
    gc.collect()
    assert sys.getrefcount(x) == references


@pytest.mark.parametrize("value", [[0.5], [256], [-1]])
def test_no_value_is_cut_to_fit_an_integer(value):
    with pytest.raises(tenon.ArgumentError, match="uint8"):
        tenon.Model(models.identity("uint8"))(value)


@pytest.mark.parametrize("shape", [("n", 4), (100000, 4), None])
def test_large_arrays_are_not_copied(shape):
    session, x = tenon.Model(models.arithmetic(shape or ("n", "m"))).session(), numbers(100000)
    tracemalloc.start()
    total = session.run([x, x], ["sum"])["sum"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(total, 2 * x)
    assert peak < 1.5 * x.nbytes
    if shape != (100000, 4):
        assert session.memory().arena < 2.5 * x.nbytes  # room for the outputs, and none for the inputs


def test_a_run_lets_go_of_its_inputs(model):
    memory = mmap.mmap(-1, 160000)
    x = np.frombuffer(memory, np.float32).reshape(-1, 4)
    session = model.session()
    session(x, x)
    del x
    memory.close()
    assert_array_equal(session(numbers(10000), numbers(10000))[0], 2 * numbers(10000))


def test_outputs_outlive_later_runs_and_the_session():
    session, positions = tenon.Model(models.ARITHMETIC).session(), tenon.Model(models.POSITIONS).session()
    inputs = [numbers(rows, seed) for seed, rows in enumerate([2, 2, 9000, 9000, 3, 20000, 9000, 0, 9000])]
    results = [(*session(x, x), positions(x.ravel())) for x in inputs]
    del session, positions
    for x, (total, product, where) in zip(inputs, results, strict=True):
        assert_array_equal(total, x + x)
        assert_array_equal(product, x * x)
        assert_array_equal(where, np.nonzero(x.ravel()))
        assert total.flags.writeable and total.flags.owndata


def test_the_memory_of_a_very_large_output_is_used_again_only_once_it_is_free(model):
    session, x = model.session(), np.ones((2**21, 4), np.float32)

    def total(factor):
        return session.run([x, x * factor], ["sum"])["sum"]

    kept = memoryview(total(1)[-1].view(np.float32))
    second = total(2)
    block = weakref.ref(second.base)
    del second
    third = total(3)
    assert third.base is block() and third.flags.writeable and (third == 4).all()
    assert kept.tolist() == [2, 2, 2, 2]
    del third
    session.trim()
    assert block() is None
    block = weakref.ref(total(4).base)
    session(x[:2], x[:2])
    assert block() is None


@pytest.mark.parametrize("count", [1, 20000])
def test_a_tied_output_is_state(count):
    session, x = tenon.Model(models.HISTORY).session(), np.ones(count)
    session.tie("present", "past")
    assert session(x, [])[0] == count
    assert [session(x)[0] for _ in range(2)] == [2 * count, 3 * count]
    with pytest.raises(tenon.ArgumentError):
        session([x], [7])
    session.trim()
    assert session.run([x], ["total"]) == {"total": 4 * count}
    session.reset()
    assert session(x)[0] == count
    session.untie("past")
    with pytest.raises(tenon.ArgumentError, match="'past' is missing"):
        session(x)


def test_feedback_ties_sessions_and_calls_start_afresh(tmp_path):
    (tmp_path / "m.onnx").write_bytes(models.arithmetic([1]))
    (tmp_path / "t.yaml").write_text("models: {Tally: {path: m.onnx, feedback: [sum -> b]}}")
    for model in [
        tenon.Model(tmp_path / "m.onnx", feedback={"sum": "b"}),
        tenon.Model(tmp_path / "m.onnx", feedback="[sum->b]"),
        tenon.Model(name="Tally", runtime=tenon.Runtime(config=tmp_path / "t.yaml")),
    ]:
        session = model.session()
        assert [session([2])[0] for _ in range(3)] == [2, 4, 6]
        assert [model([2])[0] for _ in range(3)] == [2, 2, 2]


def test_a_call_does_not_inherit_the_shape_of_a_tied_input():
    model = tenon.Model(models.HISTORY, feedback={"present": "past"})
    assert model([1], [5, 6])[1].tolist() == [5, 6, 1]
    with pytest.raises(tenon.ArgumentError, match="'past' is missing"):
        model([1])


def test_reshape_gives_the_shapes_that_need_no_run(model):
    assert model.session().reshape({"a": (7, 4), "b": (1, 4)}) == [(7, 4), (7, 4)]
    assert tenon.Model(models.POSITIONS).session().reshape([(5,)]) == [(1, None)]
    with pytest.raises(tenon.ArgumentError, match="negative"):
        model.session().reshape([(-1, 4), None])


def test_a_seed_repeats_random_numbers():
    session, draws = tenon.Model(models.NOISE).session(), []
    for seed in (1, np.int64(1), -1):
        session.seed(seed)
        draws.append(session(np.zeros(4)).tolist())
    assert draws[0] == draws[1] != draws[2]


def test_a_deadline_ends_a_run():
    session = tenon.Model(models.COUNTER).session()
    session.deadline = 0.01
    with pytest.raises(tenon.DeadlineError):
        session(models.ENDLESS)
    session.deadline = None
    assert session(3) == 3


def test_a_model_describes_itself(model):
    assert model.inputs[0] == ("a", np.float32, (None, 4), ("batch", None), None)
    assert model.metadata["alphabet"] == "aé\n".encode() and model.importer == "onnx"
    assert repr(tenon.Model(models.LOOKUP)) == "<tenon.Model (index: int64[?]) -> (found: float32[?])>"


def test_a_quantised_port_converts_real_values():
    model = tenon.Model(FASHION)
    picture = model.inputs[0]
    assert picture.quantise([-1, 0, 1, 2]).tolist() == [-128, -128, 127, 127]
    scores = model.session("serving_default")(picture.quantise(np.zeros(picture.shape)))
    assert model.outputs[0].dequantise(scores).sum() == pytest.approx(1, abs=0.05)
    with pytest.raises(tenon.ArgumentError, match="no entry point 'other'"):
        model.session("other")


def test_a_refused_file_still_declares_its_ports():
    with pytest.raises(tenon.UnsupportedError) as caught:
        tenon.Model(models.STRINGS, declare=True)
    found = {each.name: (each.kind, each.type_name, each.dim_names) for each in caught.value.declarations}
    assert found["x"] == ("input", "string", ("n",)) and found["Identity"][0] == "operator"


def test_a_session_says_what_ran_where_and_how_long(model):
    session = model.session()
    session.profiling = True
    session(numbers(9000), numbers(9000))
    assert [(node.name, node.op, node.backend) for node in session.nodes()] == [
        ("the Add", "add", "cpu"),
        ("the Mul", "mul", "cpu"),
    ]
    assert [node for timing in session.timings() for node in timing.nodes] == session.nodes()
    assert all(timing.seconds > 0 for timing in session.timings())
    before = session.memory().arena
    session(numbers(1), numbers(1))
    session.trim()
    assert session.memory().arena < before / 10


def test_an_error_says_where_and_survives_pickling(caplog):
    with pytest.raises(tenon.Error, match="the Gather") as caught:
        tenon.Model(models.LOOKUP)([3])
    for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert (error.status, error.phase, error.plugin) == ("data", "run", "cpu")
        assert (error.node, error.node_index, error.op) == ("the Gather", 0, "gather")
    assert not caplog.records


def test_failures_to_load_have_their_classes(tmp_path):
    with pytest.raises(OSError, match="absent") as caught:
        tenon.Model(tmp_path / "absent")
    assert pickle.loads(pickle.dumps(caught.value)).status == "io"
    with pytest.raises(tenon.ModelError):
        tenon.Model(b"not a model")
    with pytest.raises(tenon.ConfigError, match="colour"):
        tenon.Model(models.LOOKUP, colour="red")
    with pytest.raises(tenon.ConfigError, match="threads"):
        tenon.Runtime(threads="many")


def test_warnings_go_through_logging(caplog):
    runtime = tenon.Runtime(backends=["absent", "cpu"])
    assert [(record.name, record.failure.plugin) for record in caplog.records] == [("tenon", "absent")]
    caplog.clear()
    assert tenon.Model(models.arithmetic([1]), runtime=runtime)([1], [2])[0] == 3
    assert [(each.levelno, each.failure.status) for each in caplog.records] == [(logging.WARNING, "fallback")]
    with pytest.raises(tenon.UnsupportedError):
        tenon.Model(models.arithmetic([1]), runtime=runtime, fallback="deny")


@pytest.mark.parametrize("configured, expected", [("", "3 2 1"), ("threads = 5", "3 5 5")])
def test_threads_come_from_the_program_then_the_configuration_then_the_default(python, configured, expected):
    program = """
        from tenon._standins import shared_runtime as shared
        print(*(each.settings["runtime.threads"].value for each in [shared(3, 2), shared(None, 2), shared()]))
        assert shared(3) is shared(3) and shared(3).settings["runtime.plans"].value == "9"
    """
    done = python("-c", program, files={"t.ini": f"[runtime]\nplans = 9\n{configured}"}, TENON_CONFIG="t.ini")
    assert done.stdout.strip() == expected


def test_a_look_at_a_setting_opens_no_other_plugin(tmp_path, caplog):
    (tmp_path / "unneeded.so").touch()
    given = {"unneeded.open_for": "0:x", "model.a.b.path": "/absent"}
    settings = tenon.Runtime(given, extra_plugin_directory=tmp_path).settings
    assert settings["model.a.b.path"].value == "/absent" and settings["plugin.onnx.isolation"].value == "none"
    assert not any(name in settings for name in ["runtime", "plugin.onnx", "runtime.absent", "a.\0", 3])
    assert not caplog.records
    assert dict(settings)["runtime.plans"].value == "4" and len(settings) == len(set(settings))
    assert [record.failure.plugin for record in caplog.records] == ["unneeded"]


def test_a_backend_that_waits_for_custom_operators_causes_no_fallback():
    model = tenon.Model(models.ARITHMETIC, runtime=tenon.Runtime(fallback="deny"))
    assert_array_equal(model(numbers(2), numbers(2))[0], 2 * numbers(2))


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


def test_nothing_grows_over_100000_calls(model):
    import tenon.onnxruntime

    stand_in = tenon.onnxruntime.InferenceSession(models.ARITHMETIC)
    session, inputs = model.session(), [numbers(1), numbers(2), numbers(3).astype(float), numbers(2048)]

    def work(turns):
        for turn in range(turns):
            x, y = inputs[turn % 4], inputs[turn % 2]
            model(x, x)
            stand_in.run(["sum"], {"a": y, "b": y})
            if turn % 50 == 0:
                try:
                    session(inputs[3], y[0])
                except tenon.ArgumentError:
                    model.session().nodes()

    def measure():
        gc.collect()
        return np.array([sys.getallocatedblocks(), sys.getrefcount(inputs[0].dtype), resident_bytes()])

    work(2000)
    before = measure()
    work(50000)
    blocks, references, resident = measure() - before
    assert blocks < 200 and abs(references) < 10
    # The least leak in each call would be twice this. The sanitizer holds on to freed memory.
    assert resident < 1600000 or "asan" in os.environ.get("LD_PRELOAD", "")
