"""Has PyTorch's CPU build pose as a CUDA build.

Tensors stay on the host, and remember the GPU that they claim to be on. An operation sees what is
queued on PyTorch's current stream, and nothing else. The Python half of DLPack, which checks the
device and orders the streams, is PyTorch's own.
"""

import contextlib
import threading
import weakref
from unittest import mock

import cupy
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from gpu_double import loans

_homes = weakref.WeakKeyDictionary()  # each storage's GPU


class State(threading.local):
    """PyTorch does not return to a GPU that it has never used: it only notes that it should."""

    def __init__(self):
        self.used, self.noted, self.streams = set(), None, {}


state = State()


def current_device():
    return cupy.cuda.runtime.getDevice() if state.noted is None else state.noted


def _ordinal(place):
    index = place if place is None or isinstance(place, int) else torch.device(place).index
    return current_device() if index is None else index


def set_device(place):
    gpu, state.noted = _ordinal(place), None
    state.used.add(gpu)
    cupy.cuda.runtime.setDevice(gpu)


@contextlib.contextmanager
def device(place):
    before = current_device()
    set_device(place)
    try:
        yield
    finally:
        if before in state.used:
            set_device(before)
        else:
            state.noted = before


class Stream:
    def __init__(self, device=None, pointer=None):
        self.gpu = _ordinal(device)
        with cupy.cuda.Device(self.gpu):
            self.real = cupy.cuda.Stream(non_blocking=True) if pointer is None else _Handle(pointer)
        self.ptr = self.cuda_stream = self.real.ptr

    def __eq__(self, other):
        return (self.gpu, self.ptr) == (other.gpu, other.ptr)

    def synchronize(self):
        with device(self.gpu):
            cupy.cuda.runtime.streamSynchronize(self.ptr)

    def wait_event(self, event):
        with device(self.gpu):
            cupy.cuda.runtime.streamWaitEvent(self.ptr, event.real.ptr)


class _Handle(cupy.cuda.stream._BaseStream):
    def __init__(self, pointer):
        super().__init__(pointer, -1)


class Event:
    def record(self, stream):
        with device(stream.gpu):
            self.real = cupy.cuda.Event(disable_timing=True)
            self.real.record(stream.real)


def default_stream(device=None):
    return Stream(device, 0)


def current_stream(device=None):
    return state.streams.get(_ordinal(device)) or default_stream(device)


@contextlib.contextmanager
def stream(chosen):
    with device(chosen.gpu), mock.patch.dict(state.streams, {chosen.gpu: chosen}):
        yield


def synchronize(place=None):
    with device(place):
        cupy.cuda.runtime.deviceSynchronize()


def _home(tensor):
    with torch._C.DisableTorchFunction():
        return _homes.get(tensor.untyped_storage())


def _settle(result, gpu):
    with torch._C.DisableTorchFunction():
        for tensor in _tensors(result):
            _homes[tensor.untyped_storage()] = gpu
    return result


def _tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


_PROPERTIES = {
    "device": lambda gpu: torch.device("cuda", gpu),
    "is_cuda": lambda gpu: True,
    "is_cpu": lambda gpu: False,
    "__dlpack_device__": lambda gpu: (loans.CUDA, gpu),
}
_WAITING = {"item", "tolist", "__bool__", "__int__", "__float__", "__index__", "__repr__"}


class _OnGpus(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        name = function.__name__
        if name == "__get__":
            name = getattr(function.__self__, "__name__", "")
        tensors = _tensors((args, kwargs))
        homes = {_home(tensor) for tensor in tensors}
        gpu = next((home for home in homes if home is not None), None)
        if name == "pin_memory":
            return args[0].clone()
        if name in ("to", "cuda", "cpu"):
            return self._move(name, gpu, *args, **kwargs)
        if torch.device(kwargs.get("device") or "cpu").type == "cuda" and name != "_parse_to":
            return _move_to(function(*args, **{**kwargs, "device": "cpu"}), kwargs["device"])
        if gpu is None:
            return function(*args, **kwargs)
        if name in _PROPERTIES:
            return _PROPERTIES[name](gpu)
        if name == "__dlpack__":
            return self._export(args[0], gpu, kwargs)
        if name in ("numpy", "__array__") and not kwargs.get("force"):
            raise TypeError(f"can't convert cuda:{gpu} device type tensor to numpy")
        if name not in ("copy_", "__set__", "__getitem__", "_has_compatible_shallow_copy_type"):
            assert all(_home(one) == gpu or one.ndim == 0 for one in tensors), (
                f"{name}: expected all tensors to be on the same device"
            )
        if name in _WAITING or name == "numpy":
            current_stream(gpu).synchronize()
        loans.catch_up(gpu, current_stream(gpu))
        result = function(*args, **kwargs)
        return result if name == "copy_" else _settle(result, gpu)

    def _move(self, name, gpu, tensor, *args, **kwargs):
        if name == "to":
            place, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)
        else:
            place, dtype = torch.device(name, _ordinal(*args or [None])), None
        target = gpu if place is None else None if place.type == "cpu" else _ordinal(place)
        if gpu is not None:
            loans.catch_up(gpu, current_stream(gpu))
            if target is None:
                current_stream(gpu).synchronize()
        moved = tensor.to(dtype or tensor.dtype, copy=target != gpu)
        if target is None or moved is tensor:
            return moved
        return _move_to(moved, target)

    def _export(self, tensor, gpu, options):
        own = current_stream(gpu)
        loans.catch_up(gpu, own)
        array = loans.lend(tensor.detach().numpy(), gpu, own.real, tensor, frees_in_order=True)
        with self, mock.patch("torch._tensor.has_torch_function_unary", lambda tensor: False):
            torch.Tensor.__dlpack__(tensor, stream=options.get("stream"))
        return array.__dlpack__(stream=-1, max_version=options.get("max_version"))


def _move_to(tensor, place):
    with device(place):
        return _settle(tensor, _ordinal(place))


def install():
    on_host = torch._C._from_dlpack

    def from_dlpack(capsule):
        gpu = loans.move_to_host(capsule)
        return on_host(capsule) if gpu is None else _settle(on_host(capsule), gpu)

    torch._C._from_dlpack = from_dlpack
    torch.cuda.is_available = lambda: True
    torch.cuda.device_count = cupy.cuda.runtime.getDeviceCount
    torch.cuda.ExternalStream = lambda pointer: Stream(None, pointer)
    for part in (current_device, set_device, device, synchronize, Event):
        setattr(torch.cuda, part.__name__, part)
    for part in (Stream, current_stream, default_stream, stream):
        setattr(torch.cuda, part.__name__, part)
    _OnGpus().__enter__()
