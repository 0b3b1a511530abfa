"""Puts the stand-ins in place of the real packages, and keeps those within reach.

A real package is imported under another name, `_tenon_real_NAME`, and its own imports of NAME lead there too.
It therefore never meets a stand-in, and `sys.modules` is never swapped under another thread.

Every child of `python -m tenon` imports this file, so it imports as little as it can.
"""

from __future__ import annotations

import builtins
import os
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from importlib.metadata import Distribution, DistributionFinder
    from types import CodeType, ModuleType
    from typing import Any

STAND_INS = {"onnxruntime": "onnxruntime", "ai_edge_litert": "litert", "tflite_runtime": "litert"}
VERSIONS = {"onnxruntime": "1.32.0", "ai_edge_litert": "2.4.1", "tflite_runtime": "2.14.0"}
"""The releases that the stand-ins imitate."""

_HIDDEN = "_tenon_real_"
_FOLDER = os.path.dirname(os.path.abspath(__file__))


def _top(name: str) -> str:
    return name.partition(".")[0]


def _import_in_real(
    name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
) -> Any:
    hidden = _HIDDEN + name if level == 0 and _top(name) in STAND_INS else name
    return builtins.__import__(hidden, globals, locals, fromlist, level)


class _RealLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = {**vars(builtins), "__import__": _import_in_real}
        super().exec_module(module)


def _find_real(name: str) -> ModuleSpec | None:
    """Finds a module of a real package, and imports nothing."""
    parent = name.rpartition(".")[0]
    if parent:
        above = _find_real(parent)
        folders = above.submodule_search_locations if above else None
        return PathFinder.find_spec(name.rpartition(".")[2], list(folders)) if folders else None
    specs = (
        finder.find_spec(name, None)
        for finder in sys.meta_path
        if hasattr(finder, "find_spec") and finder is not _finder
    )
    return next((spec for spec in specs if spec and spec.origin), None)


def _hidden_spec(name: str) -> ModuleSpec | None:
    found = _find_real(name.removeprefix(_HIDDEN))
    if found is None:
        return None
    spec = ModuleSpec(name, None, origin=found.origin)
    if found.origin:
        is_source = isinstance(found.loader, SourceFileLoader)
        loader: Any = _RealLoader if is_source else type(found.loader)
        spec.loader, spec.has_location = loader(name, found.origin), True
    if found.submodule_search_locations is not None:
        spec.submodule_search_locations = list(found.submodule_search_locations)
    return spec


class _Alias:
    """Loads a module that has another name."""

    def __init__(self, target: str, found: ModuleSpec) -> None:
        self._target, self._found = target, found

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        module = import_module(self._target)
        self._own_spec = module.__spec__
        return module

    def exec_module(self, module: ModuleType) -> None:
        module.__spec__ = self._own_spec  # which the import system has just replaced

    def get_code(self, name: str) -> CodeType | None:
        """For `-m`."""
        return SourceFileLoader(name, self._found.origin or "").get_code(name)


def _alias_spec(name: str, target: str, found: ModuleSpec) -> ModuleSpec:
    loader: Any = _Alias(target, found)
    spec = ModuleSpec(name, loader, origin=found.origin)
    spec.submodule_search_locations, spec.has_location = found.submodule_search_locations, found.has_location
    return spec


def _find_own(name: str) -> ModuleSpec | None:
    """Finds a module below `tenon`, and imports nothing."""
    *folders, last = name.split(".")
    found = PathFinder.find_spec(last, [os.path.join(_FOLDER, *folders)])
    return found if found and found.origin else None


def _real_alias_spec(name: str, packages: Sequence[str], rest: str) -> ModuleSpec | None:
    for package in packages:
        if found := _find_real(package + rest):
            return _alias_spec(name, _HIDDEN + package + rest, found)
    return None


class _Finder:
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        top = _top(name)
        if name == "tflite_runtime":  # not an alias, since its version is its own
            origin = os.path.join(_FOLDER, "litert", "_tflite_runtime.py")
            spec = ModuleSpec(name, SourceFileLoader(name, origin), origin=origin, is_package=True)
            spec.has_location = True
            return spec
        if top in STAND_INS:
            rest = name[len(top) :]
            if found := _find_own(STAND_INS[top] + rest):
                return _alias_spec(name, f"tenon.{STAND_INS[top]}{rest}", found)
            return _real_alias_spec(name, [top], rest) if rest else None
        if top.startswith(_HIDDEN):
            return _hidden_spec(name)
        if top == "tenon" and name.count(".") > 1:
            # `from onnxruntime import quantization` asks for it below the stand-in's own name.
            own = name.split(".")[1]
            packages = [package for package, stand_in in STAND_INS.items() if stand_in == own]
            if packages and not _find_own(name.removeprefix("tenon.")):
                return _real_alias_spec(name, packages, name.removeprefix(f"tenon.{own}"))
        return None

    def find_distributions(self, context: DistributionFinder.Context | None = None) -> Iterator[Distribution]:
        """Answers `importlib.metadata` for the packages that are not installed."""
        wanted = getattr(context, "name", None)
        for package, version in VERSIONS.items():
            if wanted is None or wanted.lower().replace("-", "_").replace(".", "_") == package:
                if not _find_real(package) and getattr(context, "path", sys.path) == sys.path:
                    yield _distribution(package, version)


def _distribution(package: str, version: str) -> Distribution:
    from importlib.metadata import Distribution
    from pathlib import Path

    files = {
        "METADATA": f"Metadata-Version: 2.1\nName: {package.replace('_', '-')}\nVersion: {version}\n"
        "Summary: Tenon's stand-in\n",
        "top_level.txt": package + "\n",
    }

    class StandIn(Distribution):
        def read_text(self, filename: str) -> str | None:
            return files.get(filename)

        def locate_file(self, path: Any) -> Any:
            return Path(_FOLDER, path)

    return StandIn()


_finder = _Finder()


def import_real(name: str) -> ModuleType | None:
    """A module of a real runtime, such as "ai_edge_litert.interpreter", or None if it cannot be imported."""
    try:
        module = import_module(_HIDDEN + name if _finder in sys.meta_path else name)
    except ImportError:
        return None
    # A program may have put a stand-in in sys.modules itself.
    return None if _top(module.__name__) == "tenon" else module


def install() -> None:
    """Makes Tenon answer for `onnxruntime`, `ai_edge_litert` and `tflite_runtime`, in child processes too.

    Call it first: code that has already imported a real package keeps that.
    """
    if _finder not in sys.meta_path:
        for name in [name for name in list(sys.modules) if _top(name) in STAND_INS]:
            sys.modules[_HIDDEN + name] = sys.modules.pop(name)
        sys.meta_path.insert(0, _finder)
    startup, path = os.path.join(_FOLDER, "_startup"), os.environ.get("PYTHONPATH")
    if not path or path.split(os.pathsep)[0] != startup:
        os.environ["PYTHONPATH"] = startup + os.pathsep + path if path else startup
