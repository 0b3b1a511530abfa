"""python -m tenon, tenon.install(), and the real runtime behind the stand-in."""

import os
import signal
from importlib.util import find_spec

import onnx_models as models
import pytest

SHOW = """
    import atexit, sys
    print(sys.argv, sys.path[0], __name__, globals().get("__file__"), __spec__ and __spec__.name, __package__)
    print(sorted(globals()))
    atexit.register(lambda: print(vars(sys.modules["__main__"]) is globals()))
    sys.exit(3)
"""


@pytest.mark.parametrize(
    "arguments",
    [["./app/show.py"], ["app/"], ["."], ["-m", "app.show"], ["-mapp"], ["-c", SHOW], ["-"]],
    ids=["script", "folder", "here", "module", "package", "code", "stdin"],
)
def test_a_program_starts_as_under_python(python, arguments):
    files = {"app/show.py": SHOW, "app/__main__.py": SHOW, "__main__.py": SHOW}
    plain = python(*arguments, "-m", "x", files=files, status=3, stdin=SHOW)
    assert python("-m", "tenon", *arguments, "-m", "x", status=3, stdin=SHOW).stdout == plain.stdout


@pytest.mark.parametrize(
    "source, status",
    [("def f():\n    1 / 0\nf()", 1), ("1 +", 1), ("raise KeyboardInterrupt", -signal.SIGINT)],
)
def test_a_traceback_shows_only_the_program(python, source, status):
    plain = python("bad.py", files={"bad.py": source}, status=status)
    assert python("-m", "tenon", "bad.py", status=status).stderr == plain.stderr


def test_the_prompt_can_inspect_a_failure(python):
    typed = "import sys\nprint(repr(sys.last_value), sys.last_traceback.tb_frame.f_globals is globals())\n"
    done = python("-i", "-m", "tenon", "-c", "raise EOFError", stdin=typed)
    assert done.stdout == "EOFError() True\n" and "SystemExit" not in done.stderr


@pytest.mark.parametrize(
    "arguments, text", [([], "Usage"), (["-m"], "Usage"), (["absent.py"], "cannot open")]
)
def test_a_wrong_command_line_is_refused(python, arguments, text):
    assert text in python("-m", "tenon", *arguments, status=2).stderr


def test_nothing_is_imported_or_started_until_it_is_asked_for(python):
    program = """
        import importlib.util, os, sys
        assert importlib.util.find_spec("onnxruntime")
        print(sorted(name for name in sys.modules if name.startswith(("tenon.", "numpy", "onnxruntime"))))
        import numpy
        threads = os.listdir("/proc/self/task")
        import onnxruntime
        assert os.listdir("/proc/self/task") == threads and "cpu.so" not in open("/proc/self/maps").read()
    """
    assert python("-m", "tenon", "-c", program).stdout == "['tenon.__main__', 'tenon._importing']\n"


def test_probes_find_packages_that_are_not_installed(python):
    program = """
        from importlib import metadata, util
        for name in ["onnxruntime", "ai-edge-litert", "tflite-runtime"]:
            print(metadata.version(name), util.find_spec(name.replace("-", "_")).name)
        assert "tflite-runtime" in [each.name for each in metadata.distributions()]
        assert not util.find_spec("onnxruntime_extensions")
    """
    lines = python("-S", "-m", "tenon", "-c", program).stdout.splitlines()
    assert lines == ["1.32.0 onnxruntime", "2.4.1 ai_edge_litert", "2.14.0 tflite_runtime"]


def test_each_name_leads_to_the_one_stand_in(python):
    program = """
        import tenon
        tenon.install()
        tenon.install()
        import onnxruntime.capi._pybind_state as state, onnxruntime, ai_edge_litert.interpreter
        from tflite_runtime.interpreter import Interpreter
        assert onnxruntime is tenon.onnxruntime and onnxruntime.__spec__.name == "tenon.onnxruntime"
        assert state.Fail is tenon.onnxruntime.capi.onnxruntime_pybind11_state.Fail
        assert Interpreter is ai_edge_litert.interpreter.Interpreter is tenon.litert.interpreter.Interpreter
        import tflite_runtime.interpreter
        assert tflite_runtime.interpreter is tenon.litert.interpreter
        assert (tflite_runtime.__version__, ai_edge_litert.__version__) == ("2.14.0", "2.4.1")
    """
    python("-c", program)


def test_children_get_the_stand_ins_and_keep_their_own_sitecustomize(python, tmp_path):
    program = """
        import importlib.util, os, subprocess, sys, sitecustomize
        print(sitecustomize.MARK, "tenon" in importlib.util.find_spec("onnxruntime").origin, flush=True)
        assert not any(entry.endswith("_startup") for entry in sys.path)
        if len(sys.argv) < 3:
            # The last has no path to the package but the one that install() has added.
            os.environ["PYTHONPATH"] = os.pathsep.join(os.environ["PYTHONPATH"].split(os.pathsep)[:2])
            subprocess.run([sys.executable, *sys.argv, "deeper"], check=True)
    """
    files = {"main.py": program, "own/sitecustomize.py": "MARK = 'mine'"}
    path = f"{tmp_path / 'own'}{os.pathsep}{os.environ['PYTHONPATH']}"
    done = python("-m", "tenon", "main.py", files=files, PYTHONPATH=path)
    assert (done.stdout, done.stderr) == ("mine True\n" * 3, "")


# The working directory comes first in sys.path, so this is the real package even where there is another.
OTHER_RUNTIME = {
    "strings.onnx": models.STRINGS,
    "lookup.onnx": models.LOOKUP,
    "onnxruntime/__init__.py": """
        print("imported")
        import onnxruntime.inner
        InferenceSession = onnxruntime.inner.Session
        class SessionOptions: ...
    """,
    "onnxruntime/inner.py": """
        class Session:
            def __init__(self, *_): ...
            get_inputs = get_outputs = get_overridable_initializers = lambda _: []
            def run(self, *_):
                from onnxruntime import InferenceSession
                return ["real" if InferenceSession is Session else "confused"]
    """,
    "onnxruntime/tools/extra.py": "from onnxruntime import InferenceSession\nprint(__name__ == '__main__')",
}

REFUSED_TWICE = """
    import onnxruntime
    print(onnxruntime.InferenceSession("lookup.onnx").run(None, {"index": [0]})[0])
    for _ in range(2):
        print(*onnxruntime.InferenceSession("strings.onnx").run(None, {}))
"""


@pytest.mark.parametrize("policy, warnings", [("", 1), ("fallback = allow", 0)])
def test_a_refused_model_goes_to_the_real_runtime(python, policy, warnings):
    files = {**OTHER_RUNTIME, "t.ini": f"[runtime]\n{policy}"}
    done = python("-m", "tenon", "-c", REFUSED_TWICE, files=files, TENON_CONFIG="t.ini")
    assert done.stdout.split() == ["[10.]", "imported", "real", "real"]
    assert len(done.stderr.splitlines()) == warnings
    assert not warnings or "strings.onnx, so onnxruntime does" in done.stderr and "string" in done.stderr


@pytest.mark.parametrize(
    "change",
    [{"t.ini": "[runtime]\nfallback = deny"}, {"onnxruntime/__init__.py": "raise ImportError"}],
    ids=["denied", "unavailable"],
)
def test_without_a_fallback_the_refusal_is_raised(python, change):
    files = {**OTHER_RUNTIME, "t.ini": "", **change}
    done = python("-m", "tenon", "-c", REFUSED_TWICE, files=files, status=1, TENON_CONFIG="t.ini")
    assert done.stdout.split() == ["[10.]"] and "NOT_IMPLEMENTED" in done.stderr.splitlines()[-1]


def test_a_stand_in_is_never_taken_for_the_real_package(python):
    program = "\n    import sys, tenon\n    sys.modules['onnxruntime'] = tenon.onnxruntime" + REFUSED_TWICE
    assert "NOT_IMPLEMENTED" in python("-c", program, files=OTHER_RUNTIME, status=1).stderr.splitlines()[-1]


def test_a_real_package_that_was_imported_first_serves_the_fallback(python):
    program = "\n    import onnxruntime, tenon\n    tenon.install()" + REFUSED_TWICE
    lines = python("-c", program, files=OTHER_RUNTIME).stdout.split()
    assert lines[:2] == ["imported", "[10.]"] and len(lines) == 4


def test_other_submodules_come_from_the_real_package(python):
    program = """
        import importlib.util, onnxruntime
        assert not importlib.util.find_spec("onnxruntime.absent") and not hasattr(onnxruntime, "absent")
        from onnxruntime import inner
        import onnxruntime.inner, onnxruntime.tools.extra
        assert onnxruntime.inner is inner and onnxruntime.tools.extra.InferenceSession is inner.Session
        assert onnxruntime.InferenceSession is not inner.Session
    """
    assert python("-m", "tenon", "-c", program, files=OTHER_RUNTIME).stdout.split() == ["imported", "False"]
    assert python("-m", "tenon", "-m", "onnxruntime.tools.extra").stdout.split() == ["imported", "True"]


@pytest.mark.skipif(not find_spec("onnxruntime"), reason="falling back to onnxruntime (not installed)")
def test_the_published_runtime_loads_behind_the_stand_in(python):
    program = """
        import numpy as np, onnxruntime
        from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        session = onnxruntime.InferenceSession("strings.onnx", options)
        print(session.get_inputs(), session.get_modelmeta().version)
        print(*session.run(None, {"x": np.array(["a"])}, onnxruntime.RunOptions()))
        try:
            session.run(None, {"x": np.zeros(1)})
        except InvalidArgument:
            print("refused")
    """
    done = python("-m", "tenon", "-c", program, files={"strings.onnx": models.STRINGS})
    assert done.stdout == "[NodeArg(name='x', type='tensor(string)', shape=['n'])] 3\n['a']\nrefused\n"


def test_a_refusal_during_a_run_falls_back_too(python):
    reshape = models.model(
        [models.node("Reshape", ["x", "shape"], ["y"])],
        [models.port("x", shape=[1]), models.port("shape", "int64", ["rank"])],
        [models.port("y")],
    )
    program = """
        import onnxruntime
        session = onnxruntime.InferenceSession("m.onnx")
        for rank in (1, 9):
            print(*session.run(None, {"x": [5], "shape": [1] * rank}))
    """
    done = python("-m", "tenon", "-c", program, files={**OTHER_RUNTIME, "m.onnx": reshape})
    assert done.stdout.split() == ["[5.]", "imported", "real"] and "more than 8 axes" in done.stderr
