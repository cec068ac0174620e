"""A strict stand-in for CuPy, on host memory.

    cupy = cupy_double.install(monkeypatch)     # `import cupy` now gives the double
    with cupy.double.never_waits():             # fails on a copy to the host or a synchronisation
        ...
    cupy.double.launches                        # (name, device, stream pointer) of each operation

It has only what has been checked against CuPy's sources, and refuses what CuPy would get wrong
silently: an array on a device that is not current, and an access from one stream that is not
ordered after another's. Like CuPy, it wraps out-of-range indices and refuses NumPy operands.
Work never completes by itself: an event is done only after a synchronisation.
"""

import contextlib
import itertools
import operator
import sys
import types
from collections import Counter, namedtuple
from unittest import mock

import numpy as np

CUDA = 2  # DLPack's device type

Launch = namedtuple("Launch", "name device stream")


class Violation(AssertionError):
    """The code under test would stall or race on a real GPU."""


class Machine:
    """The state of the pretend GPUs. A clock maps each stream to how much of its work is past."""

    def __init__(self, devices):
        self.devices = devices
        self.device = 0
        self.streams = {}
        self.clocks = {}
        self.finished = Counter()
        self.launches = []
        self.guarded = False
        self.pointers = itertools.count(0x1000, 0x10)

    @contextlib.contextmanager
    def never_waits(self):
        before, self.guarded = self.guarded, True
        try:
            yield
        finally:
            self.guarded = before

    def stream(self):
        return self.streams.get(self.device, Stream.null)

    def clock(self, pointer):
        return self.clocks.setdefault((self.device, pointer), Counter())

    def wait(self, why, clocks):
        if self.guarded:
            raise Violation(f"{why} makes the host wait for the GPU")
        for clock in clocks:
            self.finished |= clock

    def launch(self, name, reads=(), writes=(), atomics=()):
        pointer = self.stream().ptr
        clock, me = self.clock(pointer), (self.device, pointer)
        clock[me] += 1
        past = clock | self.finished
        for kind, arrays in (("read", reads), ("atomic", atomics), ("write", writes)):
            for array in arrays:
                if array.device.id != self.device:
                    raise Violation(
                        f"{name} on GPU {self.device} uses an array on GPU {array.device.id}"
                    )
                for (other_kind, stream), time in array._accesses.items():
                    if (kind != other_kind or kind == "write") and past[stream] < time:
                        raise Violation(f"{name}'s {kind} races with a {other_kind} on {stream}")
                array._accesses[kind, me] = clock[me]
        self.launches.append(Launch(name, self.device, pointer))


machine = Machine(0)


class Device:
    def __init__(self, device=None):
        self.id = machine.device if device is None else operator.index(device)
        self._before = []

    def __enter__(self):
        if not 0 <= self.id < machine.devices:
            raise RuntimeError("cudaErrorInvalidDevice: invalid device ordinal")
        self._before.append(machine.device)
        machine.device = self.id
        return self

    def __exit__(self, *_):
        machine.device = self._before.pop()

    def synchronize(self):
        clocks = [clock for (device, _), clock in machine.clocks.items() if device == self.id]
        machine.wait("Device.synchronize", clocks)


class Event:
    def __init__(self):
        self._clock = Counter()

    @property
    def done(self):
        return self._clock <= machine.finished


class Stream:
    def __init__(self, null=False, non_blocking=False):
        self.ptr = 0 if null else next(machine.pointers)
        self._before = []

    @classmethod
    def from_external(cls, obj):
        stream = cls(null=True)
        _, stream.ptr = obj.__cuda_stream__()
        return stream

    def __enter__(self):
        self._before.append((machine.device, machine.stream()))
        machine.streams[machine.device] = self
        return self

    def __exit__(self, *_):
        device, stream = self._before.pop()
        machine.streams[device] = stream

    def record(self):
        event = Event()
        event._clock = machine.clock(self.ptr).copy()
        return event

    def wait_event(self, event):
        clock = machine.clock(self.ptr)
        clock |= event._clock

    def synchronize(self):
        machine.wait("Stream.synchronize", [machine.clock(self.ptr)])


Stream.null = Stream(null=True)


def _unwrap(name, value):
    if isinstance(value, ndarray):
        return value._data
    if isinstance(value, np.ndarray | list):
        raise TypeError(f"{name}: unsupported type {type(value)}")
    return value


def _arrays(*values):
    return [value for value in values if isinstance(value, ndarray)]


def _kernel(function, name=None):
    """Makes a NumPy function into one that takes and gives device arrays."""
    name = name or function.__name__

    def launch(*args, out=None, **kwargs):
        with np.errstate(all="ignore"):
            result = np.array(function(*[_unwrap(name, arg) for arg in args], **kwargs))
        if out is None:
            out = ndarray(result)
        else:
            np.copyto(out._data, result)
        machine.launch(name, reads=_arrays(*args), writes=[out])
        return out

    return launch


def _scatter(ufunc):
    def at(array, indices, values):
        if indices.dtype.kind != "i" or array.dtype not in (np.int32, np.float32, np.float64):
            raise TypeError(f"{ufunc.__name__}.at: {array.dtype} at {indices.dtype}")
        machine.launch(f"{ufunc.__name__}.at", reads=_arrays(indices, values), atomics=[array])
        with np.errstate(all="ignore"):
            ufunc.at(array._data, indices._data % len(array), _unwrap("at", values))

    function = _kernel(ufunc)
    function.at = at
    return function


class ndarray:
    __array_ufunc__ = None

    def __init__(self, data, base=None):
        self._data = data
        self.device = Device() if base is None else base.device
        self._accesses = {} if base is None else base._accesses

    shape = property(lambda self: self._data.shape)
    dtype = property(lambda self: self._data.dtype)
    ndim = property(lambda self: self._data.ndim)
    size = property(lambda self: self._data.size)

    copy = _kernel(np.copy)
    max = _kernel(np.max, "max")
    sum = _kernel(np.sum)
    argmax = _kernel(np.argmax)
    take = _kernel(lambda array, indices: array.take(indices % array.size), "take")
    __invert__ = _kernel(np.invert)

    def __len__(self):
        return len(self._data)

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __getitem__(self, key):
        return ndarray(self._data[_basic(key)], self)

    def __setitem__(self, key, value):
        machine.launch("assign", reads=_arrays(value), writes=[self])
        self._data[_basic(key)] = _unwrap("assign", value)

    def __ior__(self, other):
        return _kernel(np.bitwise_or)(self, other, out=self)

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def __dlpack_device__(self):
        return CUDA, self.device.id

    def __dlpack__(self, *, stream=None, **_):
        if stream != -1:
            consumer = machine.clock(0 if stream in (None, 1) else stream)
            consumer |= machine.clock(machine.stream().ptr)
        return self._data.__dlpack__()

    def astype(self, dtype, copy=True):
        if not copy and self.dtype == dtype:
            return self
        return _kernel(np.ndarray.astype)(self, dtype)

    def reshape(self, *shape):
        data = self._data.reshape(*shape)
        if data.size and not np.may_share_memory(data, self._data):
            return self.copy().reshape(*shape)
        return ndarray(data, self)

    def fill(self, value):
        self[...] = value

    def get(self):
        with self.device:
            machine.launch("get", reads=[self])
            machine.wait("a copy to the host", [machine.clock(machine.stream().ptr)])
        return self._data.copy()

    def set(self, arr):
        if (arr.shape, arr.dtype) != (self.shape, self.dtype):
            raise ValueError("set: the shape or dtype differs")
        machine.launch("set", writes=[self])
        machine.wait("a blocking upload", [machine.clock(machine.stream().ptr)])
        self._data[...] = arr

    def tolist(self):
        return self.get().tolist()


for _name in ("add", "sub", "mul", "truediv", "and", "or", "lt", "le", "gt", "ge", "eq", "ne"):
    _operation = getattr(operator, f"__{_name}__")
    setattr(ndarray, f"__{_name}__", _kernel(_operation))
    if _name in ("add", "sub", "mul", "truediv"):
        setattr(ndarray, f"__r{_name}__", _kernel(lambda a, b, op=_operation: op(b, a), _name))


def _basic(key):
    """Allows only indexing that gives a view. A mask would make the host wait for its count."""
    key = key if isinstance(key, tuple) else (key,)
    if not all(part is Ellipsis or isinstance(part, int | np.integer | slice) for part in key):
        raise Violation(f"indexing with {[type(part).__name__ for part in key]} is not modelled")
    return key if Ellipsis in key else (*key, Ellipsis)


def _created(name, data):
    array = ndarray(data)
    machine.launch(name, writes=[array])
    return array


def asarray(a, dtype=None):
    """An upload goes through a pinned buffer, and does not wait."""
    if isinstance(a, ndarray):
        return a if dtype is None else a.astype(dtype, copy=False)
    return _created("upload", np.array(a, dtype))


def zeros(shape, dtype=float):
    return _created("zeros", np.zeros(shape, dtype))


def arange(start):
    return _created("arange", np.arange(start))


def copyto(dst, src, where=None):
    machine.launch("copyto", reads=_arrays(src, where), writes=[dst])
    mask = True if where is None else _unwrap("copyto", where)
    np.copyto(dst._data, _unwrap("copyto", src), where=mask)


class HostView:
    """Shows a pretend GPU array's capsule to NumPy, PyTorch or JAX as the host memory it is."""

    def __init__(self, capsule):
        self._capsule = capsule

    def __dlpack_device__(self):
        return 1, 0

    def __dlpack__(self, **_):
        return self._capsule


def from_dlpack(array):
    device_type, ordinal = array.__dlpack_device__()
    if device_type != CUDA:
        raise TypeError("CPU arrays cannot be directly imported to CuPy")
    with Device(ordinal):
        capsule = array.__dlpack__(stream=machine.stream().ptr or 1)
        machine.launch("from_dlpack")
        base = array if isinstance(array, ndarray) else None
        return ndarray(np.from_dlpack(HostView(capsule)), base)


class Foreign:
    """Another library's GPU array, which notes the streams that it was asked to be ready on."""

    def __init__(self, array, device=0):
        self._data = np.array(array)
        self._device = device
        self.consumer_streams = []

    def __dlpack_device__(self):
        return CUDA, self._device

    def __dlpack__(self, *, stream=None, **_):
        if stream is None:
            machine.wait("__dlpack__ without a stream", [])
        self.consumer_streams.append(stream)
        return self._data.__dlpack__()


@contextlib.contextmanager
def jax_on_gpus(cupy, ordinal):
    """Presents each of JAX's CPU devices to the tables as the GPU `ordinal(device)`."""
    import jax.dlpack

    from dali_sampletrack import _arrays

    def to_cupy(array):
        (device,) = array.devices()
        return from_dlpack(Foreign(array, ordinal(device)))

    def to_jax(array):
        (device,) = (device for device in jax.local_devices() if ordinal(device) == array.device.id)
        return jax.device_put(np.from_dlpack(HostView(array.__dlpack__())).copy(), device)

    with (
        mock.patch.object(_arrays._Jax, "_ordinal", staticmethod(ordinal)),
        mock.patch.object(jax.dlpack, "from_dlpack", to_jax),
        mock.patch.object(cupy, "from_dlpack", to_cupy),
    ):
        yield


def _device_count():
    if not machine.devices:
        raise RuntimeError("cudaErrorNoDevice: no CUDA-capable device is detected")
    return machine.devices


def build(devices=2):
    """Returns a fresh `cupy` module. It retires the arrays of the previous one."""
    global machine
    machine = Machine(devices)
    cupy = types.ModuleType("cupy")
    cupy.double = machine
    cupy.cuda = types.SimpleNamespace(
        Device=Device,
        Event=Event,
        Stream=Stream,
        get_current_stream=machine.stream,
        runtime=types.SimpleNamespace(getDeviceCount=_device_count),
    )
    for item in (ndarray, asarray, zeros, arange, copyto, from_dlpack):
        setattr(cupy, item.__name__, item)
    for name in ("abs", "exp", "isfinite", "minimum", "sqrt"):
        setattr(cupy, name, _kernel(getattr(np, name)))
    # With one argument, where() would wait for the GPU.
    cupy.where = _kernel(lambda condition, x, y: np.where(condition, x, y), "where")
    cupy.add, cupy.maximum = _scatter(np.add), _scatter(np.maximum)
    return cupy


def install(monkeypatch, devices=2):
    """Makes `import cupy` give a fresh double for the rest of the test, and returns it."""
    cupy = build(devices)
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    return cupy
