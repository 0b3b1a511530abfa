"""Builds Tenon with its own build system, and lays the result out as a package that can lie anywhere."""

import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# configure fails if it cannot build one of these. It leaves out any other whose libraries are missing.
REQUIRED = ["python", "tflite", "onnx", "pte", "optimise", "cpu", "ethosu", "isolate", "cache"]
# Where Tenon's system package has its plugins, and so where other vendors install theirs.
SYSTEM_PLUGINS = Path(
    "/usr/lib64"
    if Path("/usr/lib64/libc.so.6").exists()
    else "/usr/lib/" + (sysconfig.get_config_var("MULTIARCH") or ""),
    "tenon",
)


def run(*command: str | Path, cwd: Path | None = None) -> None:
    subprocess.run(command, cwd=cwd, check=True)


def copy_source(root: Path, copy: Path) -> None:
    """Leaves out earlier builds, whose objects make would take for its own."""
    objects = shutil.ignore_patterns(".*", "*.o", "*.lo", "*.la")

    def is_left_out(folder: str, names: list[str]) -> set[str]:
        builds = [
            name for name in names if Path(folder) == root and re.fullmatch(r"build(?!-aux).*|.*venv", name)
        ]
        return {*builds, *objects(folder, names)}

    shutil.copytree(root, copy, ignore=is_left_out, symlinks=True)


def install(source: Path, stage: Path) -> None:
    if not (source / "configure").exists():
        run("autoreconf", "-i", cwd=source)
    options = ["--prefix=/usr", "--libdir=/usr/lib", "--sysconfdir=/etc", "--disable-dependency-tracking"]
    options += [f"--enable-{part}" for part in REQUIRED]
    run(
        "./configure",
        "tenon_cv_packed_relocations=no",  # so that the wheel runs on a glibc before 2.36
        "-q",
        *options,
        f"PYTHON={sys.executable}",
        f"CFLAGS={os.environ.get('CFLAGS', '-O2')}",
        cwd=source,
    )
    make = ["make", "-s", f"-j{len(os.sched_getaffinity(0))}"]
    run(*make, "install-strip", f"DESTDIR={stage}", "pythondir=/python", "pyexecdir=/python", cwd=source)


def assemble(stage: Path) -> Path:
    package, usr = stage / "python/tenon", stage / "usr"
    native = package / "_native"
    (usr / "lib/tenon").rename(native)
    (usr / "bin/tenon").rename(native / "tenon")
    for module in list(native.glob("command/*.so")):
        module.rename(native / module.name)
    (library,) = (usr / "lib").glob("libtenon.so.?")
    shutil.copy(library, native)
    shutil.copy(Path(__file__).with_name("command.py"), package / "_command.py")
    run("patchelf", "--set-rpath", "$ORIGIN", native / "tenon")
    run("patchelf", "--set-rpath", "$ORIGIN/_native", *package.glob("*.so"))

    folders = f'plugin_directory = .\nextra_plugin_directory = "{SYSTEM_PLUGINS}"'
    defaults = (usr / "share/tenon/default.ini").read_text()
    (native / "default.ini").write_text(re.sub(r"(?m)^plugin_directory = .*", folders, defaults))
    for unwanted in [*package.rglob("*.pyc"), *package.rglob("*.la")]:
        unwanted.unlink()
    return package


class NativeBuild(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.work = tempfile.TemporaryDirectory()
        source, stage = Path(self.work.name, "source"), Path(self.work.name, "stage")
        copy_source(Path(self.root), source)
        install(source, stage)
        build_data["force_include"][str(assemble(stage))] = "tenon"
        build_data.update(pure_python=False, tag=f"cp311-abi3-linux_{platform.machine()}")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.work.cleanup()
