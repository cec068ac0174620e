"""Points each library at the double as it is imported. Only this process's memory changes."""

import ctypes
import importlib
import importlib.machinery
import os
import re
import subprocess
import sys
from pathlib import Path

from gpu_double.driver import library


def install():
    actions = {
        "nvidia.dali": _redirect_dali,
        "cuda.bindings.cyruntime": _repoint_capsules,
        "cupy": lambda: importlib.import_module("gpu_double.kernels").install(),
    }
    for name in os.environ["GPU_DOUBLE_POSE"].split():
        actions[name] = lambda name=name: importlib.import_module(
            f"gpu_double.{name}_pose"
        ).install()
    sys.modules.update(dict.fromkeys(os.environ.get("GPU_DOUBLE_HIDE", "").split()))
    sys.meta_path.insert(0, _AfterImport(actions))


class _AfterImport:
    def __init__(self, actions):
        self._actions = actions

    def find_spec(self, name, path, target=None):
        if name not in self._actions:
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module

        def execute_then_act(module):
            execute(module)
            self._actions[name]()

        spec.loader.exec_module = execute_then_act
        return spec


def _redirect_dali():
    """Each of DALI's libraries has its own copy of the CUDA runtime, with its symbols."""
    # The reader shares its threads' descriptors under a preloaded library, which users seldom
    # have. Children that are given os.environ still inherit it.
    os.unsetenv("LD_PRELOAD")
    pattern = r"^(\w+)-\w+ \S+ 0+ \S+ \S+ +(\S*/nvidia/dali/[^/\n]+)$"
    mappings = re.findall(pattern, Path("/proc/self/maps").read_text(), re.MULTILINE)
    for base, path in mappings:
        symbols = subprocess.check_output(["nm", "--no-sort", "--defined-only", path])
        for offset, name in re.findall(rb"\n(\w+) [tT] (cuda[A-Z]\w+)(?=\n)", symbols):
            address = ctypes.c_void_p(int(base, 16) + int(offset, 16))
            assert library.gpu_double_redirect(address, name), "the double needs x86-64"


def _repoint_capsules():
    """CuPy's modules copy these pointers as they are imported."""
    repoint = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)(
        ("PyCapsule_SetPointer", ctypes.pythonapi)
    )
    for name, capsule in sys.modules["cuda.bindings.cyruntime"].__pyx_capi__.items():
        if name.startswith("cuda"):
            repoint(capsule, library.gpu_double_function(name.encode()))
