"""What the build knows of the DALI that it compiles against.

scikit-build-core calls `dynamic_metadata` for the wheel's dependencies, and CMake runs this file
for its paths.
"""

from __future__ import annotations

import sys
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Any


def _cuda_major() -> int:
    from nvidia import dali

    return int(dali.__cuda_version__) // 1000


def _distribution() -> metadata.Distribution | None:
    """The installed DALI, or None where it is not a pip package (a build from source)."""
    cuda = f"cuda{_cuda_major()}0"
    for flavour in ("", "nightly-", "weekly-"):
        try:
            return metadata.distribution(f"nvidia-dali-{flavour}{cuda}")
        except metadata.PackageNotFoundError:
            continue
    return None


def dynamic_metadata(settings: Mapping[str, Any], project: Mapping[str, Any]) -> dict[str, Any]:
    """DALI's symbols are versioned, so the wheel needs exactly the release that built it."""
    dali = _distribution()
    exact = [f"{dali.name.replace('_', '-')}=={dali.version}"] if dali else []
    # CuPy compiles its kernels at run time, with NVRTC and the runtime's headers.
    cuda = _cuda_major()
    parts = ("nvidia-cuda-nvrtc", "nvidia-cuda-runtime")
    compiler = [f"{part}-cu12" if cuda == 12 else f"{part}=={cuda}.*" for part in parts]
    return {"dependencies": [*exact, f"cupy-cuda{cuda}x", *compiler, *settings["others"]]}


def dynamic_wheel(settings: Mapping[str, Any]) -> dict[str, bool]:
    return {"dependencies": True}


def _wheel_folders(*names: str) -> str:
    folders = (Path(entry, "nvidia", name) for entry in sys.path for name in names)
    return ";".join(str(folder) for folder in folders if folder.is_dir())


def _dali_settings() -> dict[str, object]:
    from nvidia import dali
    from nvidia.dali import backend, sysconfig

    distribution = _distribution()
    return {
        "DALI_INCLUDE": sysconfig.get_include_dir(),
        "DALI_LIB": sysconfig.get_lib_dir(),
        "DALI_ABI": int(backend.GetCxx11AbiFlag()),
        "DALI_VERSION": dali.__version__,
        "DALI_CUDA": _cuda_major(),
        "DALI_DISTRIBUTION": distribution.name.replace("_", "-") if distribution else "nvidia-dali",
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
