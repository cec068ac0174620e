"""The double's own functions."""

import ctypes

from gpu_double.machines import DRIVER

library = ctypes.CDLL(str(DRIVER))
library.gpu_double_function.restype = ctypes.c_void_p
library.gpu_double_redirect.restype = ctypes.c_bool
library.gpu_double_take_violations.restype = ctypes.c_char_p
library.gpu_double_take_launches.restype = ctypes.c_char_p


def take_violations():
    return library.gpu_double_take_violations().decode().splitlines()


def take_launches():
    """Returns (GPU, stream) for each kernel since the last call."""
    lines = library.gpu_double_take_launches().splitlines()
    return [tuple(map(int, line.split())) for line in lines]


def look_ahead(stream):
    """Computes what is queued on a stream of the current GPU. To the host, it stays unfinished."""
    assert library.gpu_double_look_ahead(ctypes.c_void_p(stream)) == 0
