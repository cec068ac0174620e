"""What the posing frameworks share: their arrays are on the host, and DLPack must say otherwise."""

import ctypes
import weakref

import cupy

from gpu_double import driver

CPU, CUDA = 1, 2
_FREED = 0xDD

_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def move_to_host(capsule):
    """Relabels a DLPack capsule, and returns the GPU that it named, or None."""
    tensor = _pointer(capsule, _name(capsule)) + (32 if b"versioned" in _name(capsule) else 0)
    device = (ctypes.c_int * 2).from_address(tensor + 8)
    gpu = device[1] if device[0] == CUDA else None
    device[:] = CPU, 0
    return gpu


def catch_up(gpu, stream):
    with cupy.cuda.Device(gpu):
        driver.look_ahead(stream.ptr)


def _reuse(pointer, size, gpu, stream, in_order):
    with cupy.cuda.Device(gpu):
        if in_order:
            cupy.cuda.runtime.memsetAsync(pointer, _FREED, size, stream.ptr)
        else:
            driver.look_ahead(stream.ptr)
            ctypes.memset(pointer, _FREED, size)


class _Loan:
    def __init__(self, owner):
        self.owner = owner


def lend(contents, gpu, stream, owner, *, frees_in_order):
    """Returns a CuPy array that `stream` has yet to fill with the NumPy array `contents`.

    It keeps `owner` alive. When the borrower lets go, the framework reuses the memory: on its own
    stream if it `frees_in_order`, and otherwise at once.
    """
    contents = contents.copy(order="C")
    with cupy.cuda.Device(gpu):
        pointer = cupy.cuda.runtime.malloc(contents.nbytes + 1)  # Never freed: that would wait.
        loan = _Loan(owner)
        end = weakref.finalize(loan, _reuse, pointer, contents.nbytes, gpu, stream, frees_in_order)
        end.atexit = False
        memory = cupy.cuda.UnownedMemory(pointer, contents.nbytes, loan, gpu)
        array = cupy.ndarray(contents.shape, contents.dtype, cupy.cuda.MemoryPointer(memory, 0))
        array.data.copy_from_host_async(contents.ctypes.data, contents.nbytes, stream)
    return array
