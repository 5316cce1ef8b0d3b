"""maturin's build backend, extended so that the wheel also holds the `newt` executable.

maturin puts either an extension module or executables into a wheel. It also adds the files of a data directory, so the
executable is built first and is linked there.
"""

import json
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import maturin  # type: ignore[import-untyped]
from maturin import (
    get_requires_for_build_editable,
    get_requires_for_build_wheel,
    prepare_metadata_for_build_editable,
    prepare_metadata_for_build_wheel,
)

__all__ = [
    "build_editable",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_editable",
    "prepare_metadata_for_build_wheel",
]

Settings = Mapping[str, Any] | None
# maturin looks for this name, which is the extension module's with a suffix.
DATA = Path("newt._native.data")


def _build_executable(settings: Settings) -> Path:
    arguments = maturin.get_maturin_pep517_args(settings)
    profile = arguments[arguments.index("--profile") + 1] if "--profile" in arguments else "release"
    # With both packages chosen, their dependencies have the features that maturin's build needs, and are built once.
    command = ["cargo", "build", "--locked", "--profile", profile, "-p", "newt-programs", "-p", "newt-python"]
    command += ["--bin", "newt", "--message-format", "json-render-diagnostics"]
    if not shutil.which("cargo"):
        raise SystemExit("NEWT is built from source, and needs Rust: https://rustup.rs")
    messages = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()
    return Path(next(filter(None, (json.loads(message).get("executable") for message in messages))))


@contextmanager
def _executable_as_data(settings: Settings) -> Iterator[None]:
    executable = _build_executable(settings)
    shutil.rmtree(DATA, ignore_errors=True)
    (DATA / "scripts").mkdir(parents=True)
    try:
        (DATA / "scripts/newt").symlink_to(executable)
        yield
    finally:
        shutil.rmtree(DATA)


def build_wheel(wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None) -> str:
    """Builds the wheel, and returns its name."""
    with _executable_as_data(config_settings):
        return str(maturin.build_wheel(wheel_directory, config_settings, metadata_directory))


def build_editable(wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None) -> str:
    """Builds the wheel of `pip install --editable`, and returns its name."""
    with _executable_as_data(config_settings):
        return str(maturin.build_editable(wheel_directory, config_settings, metadata_directory))
