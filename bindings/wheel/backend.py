"""Hatchling's build backend, followed by auditwheel, which copies in the libraries that Tenon needs."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import hatchling.build
from hatchling.build import build_sdist

__all__ = ["build_sdist", "build_wheel"]

# Only the command uses these, for sounds and archives, and it takes them from the system when it meets one.
# With their codecs and OpenSSL they would triple the wheel.
BORROWED = ["libsndfile.so.*", "libsamplerate.so.*", "libzip.so.*"]


def build_wheel(
    wheel_directory: str,
    config_settings: dict[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    with tempfile.TemporaryDirectory() as work:
        bare = Path(work, hatchling.build.build_wheel(work, config_settings, metadata_directory))
        repaired = Path(work, "repaired")
        repair = [sys.executable, "-m", "auditwheel", "repair", *(f"--exclude={name}" for name in BORROWED)]
        subprocess.run([*repair, "-w", repaired, bare], check=True)
        (wheel,) = repaired.iterdir()
        shutil.copy(wheel, wheel_directory)
        return wheel.name
