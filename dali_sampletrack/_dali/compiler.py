"""Compiles the operator, which is all that depends on DALI's release, from the shipped sources."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from .._base.binding import library_folder, native
from .release import Release, pip_install, prebuilt_for

# A header that DALI's own include, and the wheel that has it for CUDA 12 and for later ones.
_CUDA_HEADERS = {
    "cuda_runtime_api.h": ("nvidia-cuda-runtime-cu12", "nvidia-cuda-runtime"),
    "crt/host_config.h": ("nvidia-cuda-nvcc-cu12", "nvidia-cuda-crt"),
}


def sources() -> Path:
    return library_folder() / "sources"


def compile_operator(dali: Release, target: Path) -> None:
    """Raises ImportError with the cause. `target`'s folder takes the compiler's files too."""
    from nvidia.dali import sysconfig

    abi = f"-D_GLIBCXX_USE_CXX11_ABI={native.cxx11_abi}"
    if abi not in sysconfig.get_compile_flags():
        raise ImportError(
            f"{dali} uses another C++ library ABI than dali_sampletrack was built with; install it "
            "again from source, with pip's --no-build-isolation"
        )
    dali_headers = Path(sysconfig.get_include_dir())
    if not (dali_headers / "dali/pipeline/operator/operator.h").is_file():
        raise ImportError(f"DALI's headers are missing from {dali_headers}; install it with pip")
    system = [dali_headers, *_cuda_folders(dali), sources() / "cccl"]
    command = [
        *_compiler(),
        *("-std=c++20", "-O2", "-DNDEBUG", "-fPIC", "-shared", "-pipe", "-w"),
        abi,
        f"-I{sources()}",
        *(f"-isystem{folder}" for folder in system),
        *("-x", "c++", "-", "-x", "none", "-o", str(target)),
        *(f"-L{folder}" for folder in (library_folder(), sysconfig.get_lib_dir())),
        *("-lsampletrack", "-ldali", "-ldali_core"),
        *("-Xlinker", "-rpath", "-Xlinker", str(library_folder())),
    ]
    # As one unit, since parsing DALI's headers takes most of the time.
    names = sorted(path.name for path in sources().glob("operator/*.cc"))
    unit = "".join(f'#include "operator/{name}"\n' for name in names)
    environment = {**os.environ, "TMPDIR": str(target.parent), "LC_ALL": "C"}
    done = subprocess.run(
        command, input=unit, capture_output=True, text=True, errors="replace", env=environment
    )
    if done.returncode or not target.is_file():
        raise ImportError(_failure(dali, command, done.stderr, done.returncode))


def _compiler() -> list[str]:
    chosen = shlex.split(os.environ.get("CXX", ""))
    for command in [chosen] if chosen else [["g++"], ["c++"]]:
        if shutil.which(command[0]):
            return command
    problem = f"CXX names {chosen[0]}, which is not a program" if chosen else "there is no g++"
    raise ImportError(
        f"{problem}. Install a C++20 compiler (apt-get install g++), or run `sampletrack build` "
        f"where there is one, or go back to {prebuilt_for()}"
    )


def _cuda_folders(dali: Release) -> list[Path]:
    wheels = ["cuda_runtime", "cuda_nvcc"]
    wheels.insert(0 if dali.cuda > 12 else 2, f"cu{max(dali.cuda, 13)}")
    homes = [Path(entry, "nvidia", wheel) for wheel in wheels for entry in sys.path]
    homes += map(Path, filter(None, map(os.environ.get, ("CUDA_HOME", "CUDA_PATH"))))
    folders = [home / "include" for home in (*homes, Path("/usr/local/cuda"))]
    found = []
    for header, (cuda12, later) in _CUDA_HEADERS.items():
        if not (having := [folder for folder in folders if (folder / header).is_file()]):
            wheel = cuda12 if dali.cuda == 12 else f"{later}=={dali.cuda}.*"
            raise ImportError(
                f"the CUDA header {header} is missing. Set CUDA_HOME to a toolkit, or run:\n"
                f"  {pip_install(wheel)}"
            )
        found.append(having[0])
    return list(dict.fromkeys(found))


def _failure(dali: Release, command: list[str], output: str, status: int) -> str:
    lines = output.strip().splitlines()
    errors = [line for line in lines if re.search(r"\berror\b", line)][:5] or lines[-5:]
    if "c++20" in output:
        cause = f"{command[0]} does not know C++20; set CXX to g++ 12 or later"
    elif "No such file or directory" in output:
        cause = "a header or a library is missing"
    elif status < 0 or "Killed" in output:
        cause = "the compiler was killed, perhaps for want of memory"
    else:
        cause = (
            f"it does not compile against {dali}. Upgrade dali-sampletrack, or go back to "
            f"{prebuilt_for()}"
        )
    return "\n  ".join([f"{cause}. The compiler said:", *errors])
