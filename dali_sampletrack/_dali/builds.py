"""Finds the operator that fits the installed DALI, and has it compiled once if there is none."""

from __future__ import annotations

import fcntl
import hashlib
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .._base.binding import library_folder
from . import compiler
from .release import Release, prebuilt_for

_LIBRARY = "libdali_sampletrack.so"


def cache_home() -> Path:
    given = os.environ.get("XDG_CACHE_HOME", "")
    home = given if os.path.isabs(given) else os.path.expanduser("~/.cache")
    return Path(home, "dali-sampletrack")


def installation_home() -> Path:
    """Every user of the installation finds what is here, whatever their own home."""
    return library_folder() / "built"


def _name(dali: Release) -> str:
    """It covers all that the compiled file depends on, the path of our own library too."""
    from nvidia import dali as module

    digest = hashlib.sha256(os.fsencode(library_folder()))
    digest.update(f"{getattr(module, '__git_sha__', '')} {os.uname().machine}".encode())
    for path in sorted(compiler.sources().rglob("*.[hc]*")):
        digest.update(path.read_bytes())
    return f"dali-{dali.version}-cuda{dali.cuda}-{digest.hexdigest()[:16]}"


def existing(dali: Release) -> Path | None:
    if dali == prebuilt_for():
        return library_folder() / _LIBRARY
    name = _name(dali)
    paths = (home / name / _LIBRARY for home in (installation_home(), cache_home()))
    return next(filter(os.path.isfile, paths), None)


def build(dali: Release, home: Path) -> Path:
    """Of processes that ask at once, one compiles and the others wait for it."""
    path = home / _name(dali) / _LIBRARY
    try:
        if not home.is_absolute():
            raise OSError(0, "this user has no home folder")
        path.parent.mkdir(parents=True, exist_ok=True)
        with _lock(path.with_name("lock")):
            if not path.is_file():
                _compile(dali, path)
    except OSError as error:
        raise ImportError(
            f"dali_sampletrack must compile its operator for {dali}, but cannot write to {home}: "
            f"{error.strerror}. Set XDG_CACHE_HOME to a folder that can be written, or run "
            "`sampletrack build` as the user who installed it"
        ) from None
    except ImportError as error:
        raise ImportError(
            f"dali_sampletrack must compile its operator for {dali}, but {error}"
        ) from None
    return path


def _compile(dali: Release, path: Path) -> None:
    print(
        f"sampletrack: compiling the operator for {dali}, once, into {path.parent}",
        file=sys.stderr,
        flush=True,
    )
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        compiler.compile_operator(dali, partial := Path(scratch, _LIBRARY))
        with partial.open("rb") as file:
            os.fsync(file.fileno())
        partial.replace(path)


@contextmanager
def _lock(path: Path) -> Iterator[None]:
    """Where the file system has no locks each process compiles, and the rename keeps that safe."""
    with path.open("a") as file:
        with suppress(OSError):
            fcntl.flock(file, fcntl.LOCK_EX)
        yield
