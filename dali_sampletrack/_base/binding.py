"""Finds and loads the compiled part of the package, on first use."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import sys
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

__all__ = ["library_folder", "native"]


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


@cache
def _load() -> ModuleType:
    name = "dali_sampletrack._native"
    loader = importlib.machinery.ExtensionFileLoader(name, str(_extension()))
    module = importlib.util.module_from_spec(
        importlib.machinery.ModuleSpec(name, loader, origin=loader.path)
    )
    loader.exec_module(module)
    return module


class _Lazy:
    def __getattr__(self, name: str) -> Any:
        return getattr(_load(), name)


# The C++ binding. It needs neither DALI nor CUDA, and _native.pyi has its types.
if TYPE_CHECKING:
    from . import _native as native
else:
    native = _Lazy()
