"""What runs a session's model: Tenon or, after a fallback, the real runtime."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import Any, TypeVar

import numpy as np

from .. import _core
from .._arrays import Array, dense
from .._model import Model
from .._runtime import Runtime
from . import _environment
from ._descriptions import ELEMENT_TYPES, ModelMetadata, NodeArg, node_arg, type_name
from ._exceptions import InvalidArgument, InvalidProtobuf, failure, from_real, unhonoured
from ._options import RunOptions, SessionOptions
from ._values import OrtValue, presents

_Result = TypeVar("_Result")


def _convert(value: Any, dtype: np.dtype[Any], name: str) -> Array:
    """As in ONNX Runtime, a list takes the input's type, an array must have it, and nothing else will do."""
    if isinstance(value, OrtValue):
        value = value.numpy()
    if isinstance(value, list):
        try:
            return np.array(value, dtype)
        except (TypeError, ValueError, OverflowError) as error:
            raise RuntimeError(f"cannot make a tensor for input '{name}' from this list: {error}") from error
    if not isinstance(value, np.ndarray):
        raise RuntimeError(f"input '{name}' takes an array or a list, not {type(value).__name__}")
    if (value.dtype.kind, value.dtype.itemsize) == (dtype.kind, dtype.itemsize):
        return dense(value, dtype)
    cause = f"input '{name}': expected {type_name(dtype)}, given {type_name(value.dtype)}"
    if value.dtype.name in ELEMENT_TYPES.values() or value.dtype.kind in "OSU":
        raise failure(InvalidArgument, cause)
    raise RuntimeError(cause)


def _check_shape(name: str, given: Sequence[int], expected: Sequence[int | str | None]) -> None:
    """Tenon checks the file's sizes itself, but knows nothing of those that the options override."""
    if any(isinstance(size, int) and size != found for found, size in zip(given, expected, strict=False)):
        raise failure(InvalidArgument, f"input '{name}': expected {expected}, given {list(given)}")


class TenonEngine:
    """Keeps a session for each thread that has ever run at the same time."""

    def __init__(self, source: str | bytes, options: SessionOptions, runtime: Runtime) -> None:
        model = self._model = Model(source, runtime=runtime, declare=True)
        if model.importer in ("tflite", "pte"):
            raise failure(InvalidProtobuf, "the model is not in ONNX's format")
        declared = {(each.kind, each.name): each for each in model.declarations}
        model.declarations = ()
        sizes = options._dimensions
        self.inputs = [node_arg(port, declared.get(("input", port.name)), sizes) for port in model.inputs]
        self.outputs = [node_arg(port, declared.get(("output", port.name)), sizes) for port in model.outputs]
        self.overridable: list[NodeArg] = []
        self._scalars = [port for port in model.inputs if port.shape == ()]
        self._input_count = len(model.inputs)
        self._overridden = [
            (port, arg.shape)
            for port, arg in zip(model.inputs, self.inputs, strict=True)
            if not sizes.keys().isdisjoint(port.dim_names)
        ]
        self._output_indices = {port.name: index for index, port in enumerate(model.outputs)}
        self._has_caches = model._core.has_caches()
        self._seed = _environment.seed
        self._session_count = 0
        self._idle = [self._new_session()]
        if options.enable_profiling:
            warnings.warn(
                "Tenon writes no profile for onnxruntime; see tenon.Session.timings()", stacklevel=3
            )

    def metadata(self) -> ModelMetadata:
        return ModelMetadata(self._model.metadata)

    def end_profiling(self) -> str:
        raise unhonoured("ONNX Runtime's profiles; see tenon.Session.timings()")

    def _new_session(self) -> _core.Session:
        session = _core.Session(self._model._core, _convert)
        if self._seed is not None:
            session.set_seed((self._seed + self._session_count) % 2**64)
        self._session_count += 1
        return session

    def _wanted(self, names: Sequence[str]) -> tuple[int, ...]:
        if not isinstance(names, str):
            try:
                return tuple([self._output_indices[name] for name in names])
            except KeyError as error:
                if isinstance(error.args[0], str):
                    raise failure(InvalidArgument, f"Invalid output name: {error.args[0]}") from None
        raise TypeError(f"output_names must be a list of names, not {names!r}")

    def run(
        self, names: Sequence[str] | None, feed: Mapping[str, Any], options: RunOptions | None
    ) -> list[Any]:
        wanted = self._wanted(names) if names else None
        if type(feed) is not dict or len(feed) > self._input_count:
            # None stands for an absent input, under any name.
            feed = {name: feed[name] for name in feed.keys() if feed[name] is not None}
        for port in self._scalars:
            # ONNX Runtime checks no shape for these, and programs give them one axis.
            value = feed.get(port.name)
            if value is not None and (type(value) is not np.ndarray or value.ndim):
                array = _convert(value, port.dtype, port.name)
                feed = {**feed, port.name: array.reshape(()) if array.size == 1 else array}
        for port, shape in self._overridden:
            if feed.get(port.name) is not None:
                _check_shape(port.name, _convert(feed[port.name], port.dtype, port.name).shape, shape)

        try:
            session = self._idle.pop()
        except IndexError:
            session = self._new_session()
        if options is None:
            results = session.run(feed, wanted)
        else:
            results = _checked(options)._watch(session.cancel, session.run, feed, wanted)
            if options._entries.get("memory.enable_memory_arena_shrinkage"):
                session.trim()
        self._idle.append(session)  # not after a failure, which may last, as after a fork
        for result in results if self._has_caches else ():
            if not result.flags.c_contiguous:
                presents.add(result)
        return results


def _checked(options: RunOptions) -> RunOptions:
    if not isinstance(options, RunOptions):
        raise TypeError(f"expected RunOptions, not {type(options).__name__}")
    return options


def _call_real(function: Callable[..., _Result], *arguments: Any) -> _Result:
    try:
        return function(*arguments)
    except Exception as error:
        if own := from_real(error):
            raise own from None
        raise


def _node_args(real: Sequence[Any]) -> list[NodeArg]:
    return [NodeArg(each.name, each.type, each.shape) for each in real]


class RealEngine:
    def __init__(self, source: str | bytes, options: SessionOptions, module: ModuleType) -> None:
        if _environment.logger_severity is not None:
            module.set_default_logger_severity(_environment.logger_severity)
        if _environment.seed is not None:
            module.set_seed(_environment.seed)
        real_options = _call_real(options._real, module)
        if not options.use_per_session_threads:
            real_options.use_per_session_threads = True
            real_options.intra_op_num_threads = _environment.global_threads
        self._module = module
        self._session = _call_real(module.InferenceSession, source, real_options, [_environment.CPU])
        self.inputs = _node_args(self._session.get_inputs())
        self.outputs = _node_args(self._session.get_outputs())
        self.overridable = _node_args(self._session.get_overridable_initializers())

    def metadata(self) -> ModelMetadata:
        real = self._session.get_modelmeta()
        metadata = ModelMetadata({})
        vars(metadata).update({name: getattr(real, name) for name in vars(metadata) if name != "_custom"})
        metadata._custom = real.custom_metadata_map
        return metadata

    def end_profiling(self) -> str:
        return str(self._session.end_profiling())

    def run(
        self, names: Sequence[str] | None, feed: Mapping[str, Any], options: RunOptions | None
    ) -> list[Any]:
        plain = {
            name: feed[name]._value if isinstance(feed[name], OrtValue) else feed[name]
            for name in feed.keys()
        }
        results: list[Any]
        if options is None:
            results = _call_real(self._session.run, names, plain)
        else:
            real = _checked(options)._real(self._module)
            results = options._watch(
                lambda: setattr(real, "terminate", True), _call_real, self._session.run, names, plain, real
            )
        return results
