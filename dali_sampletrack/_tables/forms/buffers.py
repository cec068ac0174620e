"""The bytes of a large array, which a table and its states share until the table changes.

A state is plain data and cannot say when it is dropped, so reference counts tell who still has
what. An array refers to its buffer, and a view to its array.
"""

from __future__ import annotations

import ctypes
import math
import mmap
import pickle
import sys
from functools import partial
from typing import Any, NoReturn, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ..._base.interrupts import Action, as_one

# A bytearray's own methods write to all that they add, which makes it resident.
_resize = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_ssize_t)(
    ("PyByteArray_Resize", ctypes.pythonapi)
)
_advise = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)(
    ("madvise", ctypes.CDLL(None))
)
_LEAST_FOR_HUGE_PAGES = 4 << 20


class LargeBuffer(bytearray):
    """It is pickled as a plain bytearray, except that `torch.save` writes it as a uint8 tensor.

    That uses pickle's protocol 2, where bytes become text. The text takes several times their
    memory, and cannot be longer than 4 GiB.
    """

    def _refuse(self, *_: Any) -> NoReturn:
        raise TypeError("these bytes may be a table's own; change a copy.deepcopy() of the state")

    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse
    append = clear = extend = insert = pop = remove = resize = reverse = _refuse

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        if int(protocol) <= 2 and self and (torch := sys.modules.get("torch")):
            return torch.frombuffer(self, dtype=torch.uint8).__reduce_ex__(protocol)
        if not self:
            return bytearray, ()
        return bytearray, (pickle.PickleBuffer(self) if int(protocol) >= 5 else bytes(self),)


def empty(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """In a `LargeBuffer`. As NumPy's own, it has huge pages, which speed up random access."""
    _resize(buffer := LargeBuffer(), math.prod(shape) * np.dtype(dtype).itemsize)
    array: NDArray[Any] = np.ndarray(shape, dtype, buffer)
    if len(buffer) >= _LEAST_FOR_HUGE_PAGES:
        lead = array.ctypes.data % mmap.PAGESIZE
        _advise(array.ctypes.data - lead, lead + len(buffer), mmap.MADV_HUGEPAGE)
    return array


def full(shape: tuple[int, ...], values: Any, dtype: DTypeLike) -> NDArray[Any]:
    array = empty(shape, dtype)
    array[...] = values
    return array


def is_in_one(array: Any) -> bool:
    return isinstance(array.base, LargeBuffer)


def share(array: NDArray[Any]) -> NDArray[Any]:
    """Another array in its buffer."""
    return np.ndarray(array.shape, array.dtype, array.base)


def is_shared(array: Any) -> bool:
    return is_in_one(array) and sys.getrefcount(array.base) > 2  # The call has one too.


def is_only_in(holder: dict[str, Any], name: str) -> bool:
    """Whether nothing else refers to that entry, not even a variable of the caller's."""
    return sys.getrefcount(holder[name]) == 2


def resizing(holder: dict[str, Any], name: str, rows: int) -> Action:
    """Returns the action that changes an array's length with no copy.

    Its memory may move, so nothing else may refer to the array or to its buffer.
    """
    old = holder[name]
    shape = rows, *old.shape[1:]
    array_in: Any = np.ndarray
    new = map(array_in, [shape], [old.dtype], [old.base])
    resize = partial(_resize, old.base, math.prod(shape) * old.itemsize)
    return as_one([resize, partial(holder.update, zip([name], new, strict=False))])


def bytes_of(saved: Any) -> Any:
    """Takes a buffer, or the tensor that `torch.load` gives for one, on whatever device."""
    return saved.cpu().numpy() if hasattr(saved, "cpu") else saved
