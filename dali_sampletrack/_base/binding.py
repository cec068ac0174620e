"""Finds and loads the compiled part of the package, on first use."""

from __future__ import annotations

import atexit
import importlib.machinery
import importlib.util
import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from . import notices
from .signatures import SIGNATURES

__all__ = ["is_loaded", "library_folder", "native"]


@cache
def _extension() -> Path:
    # Inside a checkout, the sources hide the installed package, which has the compiled files.
    packages = [Path(__file__).parents[1], *(Path(entry, "dali_sampletrack") for entry in sys.path)]
    for package in packages:
        for suffix in importlib.machinery.EXTENSION_SUFFIXES:
            if (path := package / "_lib" / f"_native{suffix}").is_file():
                return path.resolve()
    raise ImportError(
        f"dali_sampletrack is not built for this Python ({sys.executable}): there is no "
        f"{packages[0] / '_lib'}, nor one on sys.path. Run `pip install .` in its checkout."
    )


def library_folder() -> Path:
    return _extension().parent


def _cloud_command() -> list[str]:
    """It finds what this process would, and imports `_cloud` alone, which spares it NumPy."""
    code = "import sys; sys.path[:] = sys.argv[1:]; from _cloud.server import main; main()"
    paths = [os.path.abspath(entry) for entry in sys.path if isinstance(entry, str)]
    return [sys.executable or "python3", "-c", code, *paths, str(Path(__file__).parents[1])]


@cache
def _load() -> ModuleType:
    name = "dali_sampletrack._native"
    loader = importlib.machinery.ExtensionFileLoader(name, str(_extension()))
    module = importlib.util.module_from_spec(
        importlib.machinery.ModuleSpec(name, loader, origin=loader.path)
    )
    loader.exec_module(module)
    sys.modules[name] = module  # Its errors can then be pickled.
    # libcurl would otherwise load the system's OpenSSL, which may be too old for Python's.
    with suppress(ImportError):
        importlib.import_module("ssl")
    module.set_cloud_command([os.fsencode(word) for word in _cloud_command()])
    module.set_signatures(SIGNATURES)
    notices.listen_to(module)
    atexit.register(module.stop_decoders)
    return module


def is_loaded() -> bool:
    return _load.cache_info().currsize > 0


class _Lazy:
    def __getattr__(self, name: str) -> Any:
        return getattr(_load(), name)


# The C++ binding. It needs neither DALI nor CUDA, and `make lint` writes its types.
if TYPE_CHECKING:
    from . import _native as native
else:
    native = _Lazy()
