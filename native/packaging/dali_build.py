"""What the build knows of the DALI that it compiles against.

scikit-build-core calls `dynamic_metadata` for the wheel's dependencies, and CMake runs this file
for its paths.
"""

from __future__ import annotations

import os
import re
import site
import sys
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Any


def _cuda_major() -> int:
    from nvidia import dali

    return int(dali.__cuda_version__) // 1000


def _users_dali() -> tuple[str, int] | None:
    """The name and CUDA version of the DALI in the environment that pip is installing into.

    An isolated build has that environment's interpreter, with its packages taken off the path.
    """
    folders = [site.getusersitepackages(), *site.getsitepackages()]
    if sys.prefix != sys.base_prefix:
        folders = [*site.getsitepackages(), *folders[: bool(site.ENABLE_USER_SITE)]]
    for distribution in metadata.distributions(path=folders):
        name = (distribution.metadata["Name"] or "").replace("_", "-")
        if found := re.fullmatch(r"nvidia-dali-(?:nightly-|weekly-)?cuda(\d+)0", name):
            return name, int(found[1])
    return None


def dynamic_metadata(settings: Mapping[str, Any], project: Mapping[str, Any]) -> dict[str, Any]:
    """Any DALI 2.x will do, of the CUDA version that is asked for or installed."""
    name, cuda = _users_dali() or ("nvidia-dali-cuda120", 12)
    if cuda not in (12, 13):
        raise ValueError(
            f"{name} is installed, but dali-sampletrack needs DALI 2.x for CUDA 12 or 13; "
            f"run `pip uninstall {name}` first"
        )
    if (asked := os.environ.get("SAMPLETRACK_CUDA") or str(cuda)) not in ("12", "13"):
        raise ValueError(f"SAMPLETRACK_CUDA must be 12 or 13, not {asked!r}")
    if int(asked) != cuda:
        name, cuda = f"nvidia-dali-cuda{asked}0", int(asked)
    # CuPy compiles its kernels with NVRTC and the runtime's headers. The operator needs the last.
    parts = ["nvrtc", "runtime", "nvcc" if cuda == 12 else "crt"]
    suffix = "-cu12" if cuda == 12 else f"=={cuda}.*"
    own = [f"{name}>=2.0,<3", f"cupy-cuda{cuda}x", *(f"nvidia-cuda-{x}{suffix}" for x in parts)]
    return {"dependencies": [*own, *settings["others"]]}


def dynamic_wheel(settings: Mapping[str, Any]) -> dict[str, bool]:
    return {"dependencies": True}


def _wheel_folders(*names: str) -> str:
    folders = (Path(entry, "nvidia", name) for entry in sys.path for name in names)
    return ";".join(str(folder) for folder in folders if folder.is_dir())


def _dali_settings() -> dict[str, object]:
    from nvidia import dali
    from nvidia.dali import backend, sysconfig

    return {
        "DALI_INCLUDE": sysconfig.get_include_dir(),
        "DALI_LIB": sysconfig.get_lib_dir(),
        "DALI_ABI": int(backend.GetCxx11AbiFlag()),
        "DALI_VERSION": dali.__version__,
        "DALI_CUDA": _cuda_major(),
    }


def main() -> None:
    wheels = ("cuda_runtime", "cuda_nvcc", "cuda_cccl", "cufile")
    settings = {
        "CUDA_INCLUDES": _wheel_folders(*(f"{wheel}/include" for wheel in wheels)),
        "CUDA_WHEELS": _wheel_folders("cufile", "cu13"),
        **(_dali_settings() if sys.argv[1:] else {"DALI_VERSION": "none", "DALI_CUDA": 0}),
    }
    for name, value in settings.items():
        print(f"set({name} [==[{value}]==])")


if __name__ == "__main__":
    main()
