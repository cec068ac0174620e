"""Makes CuPy's kernels run: whatever NVRTC compiles is also compiled for the host."""

import ctypes
import fcntl
import hashlib
import re
import subprocess
from functools import cache
from pathlib import Path

import cupy
import nvidia
from cupy.cuda import compiler

from gpu_double.driver import library
from gpu_double.machines import BUILD, REPOSITORY

_TESTS = REPOSITORY / "native/tests"
_PRELUDE = _TESTS / "double/hosted/cuda_on_host.h"


def install():
    with_nvrtc = compiler._compile_with_cache_cuda

    def compile_twice(source, *arguments, **options):
        module = with_nvrtc(source, *arguments, **options)
        library.gpu_double_attach(ctypes.c_void_p(module.ptr), ctypes.c_void_p(_load(source)))
        return module

    compiler._compile_with_cache_cuda = compile_twice


@cache
def _load(source):
    # No test needs complex numbers or CuPy's atomics, whose headers assume NVIDIA's compiler.
    source = re.sub(r"#include <cupy/(complex|atomics)\.cuh>", "", source)
    names = re.findall(r'extern "C" __global__\s+void (\w+)', source)
    source += "".join(f"\nHOST_KERNEL({name}, {int('__syncthreads' in source)})" for name in names)
    # Precompiled, so that its headers are not parsed again for each kernel.
    prelude = _compiled(_PRELUDE.read_text(), ".h.gch", "-xc++-header")
    path = _compiled(source, ".so", "-shared", "-include", str(prelude.with_suffix("")), "-xc++")
    return ctypes.CDLL(str(path))._handle


def _compiled(source, suffix, *options):
    includes = [
        _TESTS,
        Path(cupy.__file__).parent / "_core/include",
        *(Path(nvidia.__path__[0], f"cuda_{x}/include") for x in ("runtime", "nvcc", "cccl")),
    ]
    command = ["g++", "-std=c++17", "-fPIC", "-w", *(f"-I{one}" for one in includes), *options]
    digest = hashlib.sha256(repr((cupy.__version__, command, source)).encode()).hexdigest()
    path = BUILD / "kernels" / (digest + suffix)
    with path.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            text, part = path.with_suffix(""), path.with_suffix(".part")
            text.write_text(source)
            done = subprocess.run([*command, text, "-o", part], text=True, capture_output=True)
            assert done.returncode == 0, done.stderr
            part.rename(path)
    return path
