"""Failures as exceptions, and warnings as log records."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._descriptions import Declaration


class Error(Exception):
    """A failure in Tenon. A text that does not apply is empty."""

    status: str = ""
    """As the C API names it, such as "unsupported" or "data"."""
    phase: str = ""
    """One of "configure", "load", "import", "pass", "compile", "run" and "teardown"."""
    plugin: str = ""
    node: str = ""
    node_index: int | None = None
    """The node's place in the model's file."""
    op: str = ""
    operands: str = ""
    message: str = ""
    """The cause alone, without the plugin and the node."""
    declarations: tuple[Declaration, ...] = ()
    """What the file declares, if it was loaded with `declare=True`."""


class ArgumentError(Error, ValueError):
    """The caller's mistake, such as a wrong name, type or shape."""


class ConfigError(Error):
    """A wrong key or value in the settings."""


class FileError(Error, OSError):
    """A file cannot be read or written."""


class OutOfMemoryError(Error, MemoryError):
    """An allocation failed, or passed a `memory_limit`."""


class ModelError(Error):
    """The model is damaged, or contradicts itself or its inputs' shapes."""


class UnsupportedError(Error):
    """The model is valid, but past a limit or beyond the configured plugins."""


class DeviceError(Error):
    """A plugin, its device or its helper process is absent or has failed."""


class DeadlineError(Error, TimeoutError):
    """A run passed its deadline, or a plugin its timeout."""


class CancelledError(Error):
    """`Session.cancel()` stopped the run."""


_CLASSES: dict[str, type[Error]] = {
    "argument": ArgumentError,
    "config": ConfigError,
    "io": FileError,
    "memory": OutOfMemoryError,
    "model": ModelError,
    "unsupported": UnsupportedError,
    "limit": UnsupportedError,
    "fallback": UnsupportedError,
    "plugin": DeviceError,
    "device": DeviceError,
    "timeout": DeadlineError,
    "cancelled": CancelledError,
}


def make_error(
    message: str,
    status: str = "argument",
    phase: str = "run",
    plugin: str = "",
    node: str = "",
    node_index: int = -1,
    op: str = "",
    operands: str = "",
) -> Error:
    text = f"{plugin}: {message}" if plugin else message
    if node or op:
        index = f" {node_index} of the file," if node_index >= 0 else ""
        text += f" (node{index} '{node}', {op}{': ' if operands else ''}{operands})"
    error = _CLASSES.get(status, Error)(text)
    error.message, error.status, error.phase, error.plugin = message, status, phase, plugin
    error.node, error.op, error.operands = node, op, operands
    error.node_index = node_index if node_index >= 0 else None
    return error


def warn(failure: Error, text: str | None = None) -> None:
    """Logs a warning, or a failure that Tenon got over. The record has it as `failure`."""
    import logging

    logging.getLogger("tenon").warning("%s", text or failure, extra={"failure": failure})
