"""Loading a model, and calling it without state."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NoReturn

from . import _core
from ._arrays import Array
from ._descriptions import Declaration, Entry, Port, declarations_from, ports_from
from ._errors import Error, make_error
from ._runtime import Runtime, overrides_from, shared_runtime, spell
from ._session import Session

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class Model:
    """A loaded model, from a path, from bytes, or by its `name` in the configuration.

    Any number of threads may call it at once. Each call starts from the model's first state; `session()`
    keeps the state from call to call.

    `threads` replaces the configured number for one run. Each other keyword sets a key of a model's section,
    as in `backends=["vulkan", "cpu"]` or `feedback={"stateN": "state"}`. With `declare`, `declarations` holds
    what the file declares, and so does the exception if the model is refused.
    """

    def __init__(
        self,
        source: str | os.PathLike[str] | bytes | bytearray | memoryview | None = None,
        *,
        name: str | None = None,
        runtime: Runtime | None = None,
        threads: int | None = None,
        declare: bool = False,
        **settings: object,
    ) -> None:
        if (source is None) == (name is None):
            raise make_error("give either a model's path or bytes, or its configured name", phase="load")
        if runtime is not None and threads is not None:
            raise make_error("a runtime has its own number of threads", phase="load")
        if isinstance(feedback := settings.get("feedback"), Mapping):
            settings["feedback"] = [f"{output} -> {input}" for output, input in feedback.items()]
        self.runtime = runtime or shared_runtime(threads)
        path = os.fsencode(source) if isinstance(source, str | os.PathLike) else None
        declared: list[tuple[Any, ...]] = []
        try:
            self._core = _core.Model(
                self.runtime._core,
                path,
                None if name is None else name.encode(),
                source if path is None else None,
                overrides_from({"time_first": os.environ.get("TENON_TIME_FIRST") != "0", **settings}),
                declared if declare else None,
            )
        except Error as error:
            error.declarations = declarations_from(declared)
            raise
        self.declarations: tuple[Declaration, ...] = declarations_from(declared)
        self.entries: tuple[Entry, ...] = tuple(
            Entry(entry, ports_from(inputs), ports_from(outputs))
            for entry, inputs, outputs in self._core.entries()
        )
        """The entry points. Calls and new sessions use the first."""
        self._feedback = self._ties(name, settings.get("feedback"))
        self._idle: list[Session] = []

    def _ties(self, name: str | None, feedback: object) -> list[tuple[str, str]]:
        """The core applies `feedback` itself, but a session must know which inputs may be left out."""
        if feedback is None and name is not None:
            found = self.runtime.settings.get(f"model.{name}.feedback")
            feedback = found.value if found else None
        text = "" if feedback is None else spell(feedback).strip()
        items = (text[1:-1] if text.startswith("[") and text.endswith("]") else text).split(",")
        pairs = (item.partition("->") for item in items if item.strip())
        return [(output.strip(), input.strip()) for output, _, input in pairs]

    @property
    def inputs(self) -> tuple[Port, ...]:
        return self.entries[0].inputs

    @property
    def outputs(self) -> tuple[Port, ...]:
        return self.entries[0].outputs

    @property
    def importer(self) -> str:
        """The configured name of the plugin that read the file."""
        return self._core.importer()

    @cached_property
    def metadata(self) -> Mapping[str, bytes]:
        """What the file says about itself."""
        return MappingProxyType(dict(self._core.metadata()))

    def session(self, entry: str | int | None = None) -> Session:
        """A new session, with state of its own."""
        return Session(self, entry)

    def __call__(self, /, *inputs: ArrayLike, **named: ArrayLike) -> Any:
        """Runs once. Returns the only output, or else a tuple of all."""
        session = self._borrow()
        results = session(*inputs, **named)
        self._idle.append(session)
        return results

    def run(
        self, inputs: Mapping[str, ArrayLike] | Sequence[ArrayLike], outputs: Iterable[str] | None = None
    ) -> dict[str, Array]:
        """Runs once. Returns the named outputs, or all."""
        session = self._borrow()
        results = session.run(inputs, outputs)
        self._idle.append(session)
        return results

    def _borrow(self) -> Session:
        """An idle session or a new one. Callers drop it after a failure, which may last, as after a fork."""
        try:
            session = self._idle.pop()
        except IndexError:
            return self._session_for_calls()
        session._core.reset()
        return session

    def _session_for_calls(self) -> Session:
        """A reset leaves a tied input the shape of an earlier call, so one whose shape is free is untied."""
        session = Session(self)
        for index, port in enumerate(self.inputs if self._feedback else ()):
            if port.shape is None or None in port.shape:
                session.untie(index)
        return session

    def trim(self) -> None:
        """Gives back the memory that calls have taken."""
        self._idle.clear()

    def __reduce__(self) -> NoReturn:
        raise TypeError("cannot pickle a tenon.Model: load it in each process")

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(map(_describe, ports)) for ports in (self.inputs, self.outputs))
        return f"<tenon.Model ({inputs}) -> ({outputs})>"


def _describe(port: Port) -> str:
    dims = "..." if port.shape is None else ",".join("?" if dim is None else str(dim) for dim in port.shape)
    return f"{port.name}: {port.dtype}[{dims}]"
