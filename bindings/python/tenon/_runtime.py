"""Settings and plugins."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from . import _core
from ._descriptions import Setting
from ._errors import make_error, warn

_core.setup(make_error, warn, np.ndarray, np.empty, np.dtype)

__version__ = _core.version()

_BUNDLED_DEFAULTS = os.path.join(os.path.dirname(__file__), "_native", "default.ini")


def spell(value: object) -> str:
    """A setting's value as a file would have it."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, str | bytes | os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, Iterable):
        return ", ".join(map(spell, value))
    return str(value)


def overrides_from(settings: Mapping[str, object]) -> tuple[bytes, ...]:
    return tuple(os.fsencode(f"{key}={spell(value)}") for key, value in settings.items() if value is not None)


class _Settings(Mapping[str, Setting]):
    """Asks the core each time: a listing opens every plugin that waits, and a look-up only the key's own."""

    def __init__(self, core: _core.Runtime) -> None:
        self._core = core

    def __getitem__(self, name: str) -> Setting:
        if isinstance(name, str) and "\0" not in name:
            # A plugin's key may hold dots, and so may a model's name.
            dots = name.split(".")
            cut = 2 if dots[0].lower() == "plugin" else -1
            section, key = (".".join(part).encode(errors="replace") for part in (dots[:cut], dots[cut:]))
            for found in self._core.settings(section, key):
                return Setting(*found[2:])
        raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        return (f"{each[0]}.{each[1]}" for each in self._core.settings())

    def __len__(self) -> int:
        return len(self._core.settings())

    def __repr__(self) -> str:
        return repr(dict(self))


class Runtime:
    """The system's configuration and its plugins. Most programs need none of their own.

    `settings` overrides keys such as "vulkan.device", and each keyword a key of `[runtime]`, such as
    `threads` or `backends`. The file `config` is read in place of the system's files, and `defaults` in place
    of the installed default; "" means no file.
    """

    def __init__(
        self,
        settings: Mapping[str, object] | None = None,
        *,
        config: str | os.PathLike[str] | None = None,
        defaults: str | os.PathLike[str] | None = None,
        **runtime_settings: object,
    ) -> None:
        if defaults is None and not os.environ.get("TENON_DEFAULTS") and os.path.exists(_BUNDLED_DEFAULTS):
            defaults = _BUNDLED_DEFAULTS
        own = {f"runtime.{key}": value for key, value in runtime_settings.items()}
        self._core = _core.Runtime(
            None if defaults is None else os.fsencode(defaults),
            None if config is None else os.fsencode(config),
            overrides_from(settings or {}) + overrides_from(own),
        )
        self.settings: Mapping[str, Setting] = _Settings(self._core)
        """Those in force, under "runtime.KEY", "plugin.NAME.KEY" and "model.NAME.KEY"."""


# Threads that race may each make a runtime, and all then use the first. A lock would not survive a fork.
_by_threads: dict[int, Runtime] = {}
_by_default: dict[int, Runtime] = {}


def shared_runtime(threads: int | None = None, default: int = 1) -> Runtime:
    """The process's runtime for a number of threads, where 0 means every usable core.

    `threads` wins over a configured `runtime.threads`, and that over `default`.
    """
    if threads is not None:
        return _by_threads.get(threads) or _by_threads.setdefault(threads, Runtime(threads=threads))
    if default not in _by_default:
        runtime = Runtime()
        setting = runtime.settings["runtime.threads"]
        if setting.origin == "default" and int(setting.value) != default:
            del runtime  # so that no device is held twice
            runtime = shared_runtime(default)
        else:
            runtime = _by_threads.setdefault(int(setting.value), runtime)
        _by_default.setdefault(default, runtime)
    return _by_default[default]
