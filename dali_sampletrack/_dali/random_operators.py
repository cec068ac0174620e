"""Sets a pipeline's random operators to where they stand after some number of samples.

Each has a Philox generator, whose key is its seed and whose sequence counts the samples for which
it has drawn. So one count restores every shard, whichever of them saved it.
"""

from __future__ import annotations

import ctypes
import hashlib
import re
import secrets
from functools import cache
from typing import Any

from .._data.batch_source import Draws
from .plugin import library_path

_STATE = re.compile(rb"Philox_([0-9A-F]{16})_([0-9A-F]{16}):0{16}_0")


class RandomOperators:
    def __init__(self, pipeline: Any, shard_id: int) -> None:
        self._pipeline = pipeline
        self._shard_id = shard_id
        #: By the operators' names.
        self.keys: dict[bytes, int] = {}
        count = 0
        has_seed = _operators_of(pipeline)
        for name in has_seed:
            if (text := self._state(name)) is None:
                continue
            if not (found := _STATE.fullmatch(text)):
                raise RuntimeError(
                    f"the operator {name.decode()} has a random state of an unknown form, "
                    f"{text!r}, so a run could not be resumed with it; upgrade dali-sampletrack"
                )
            self.keys[name], count = int(found[1], 16), max(count, int(found[2], 16))
        # DALI took their keys from the clock. Those that share a key are meant to draw alike.
        numbers: dict[int, int] = {}
        self._unseeded = {
            name: numbers.setdefault(key, len(numbers))
            for name, key in self.keys.items()
            if not has_seed[name] and not pipeline.is_restored_from_checkpoint
        }
        self.start = Draws(secrets.randbits(62) + 1 if self._unseeded else 0, count)

    @property
    def seeds(self) -> str:
        """A digest of those that the user chose."""
        chosen = [key for name, key in self.keys.items() if name not in self._unseeded]
        return f"{_hashed(chosen):016x}"

    def move_to(self, draws: Draws) -> None:
        """No run may be in flight."""
        for name, key in self.keys.items():
            if name in self._unseeded:
                key = _hashed((draws.entropy, self._shard_id, self._unseeded[name]))
            text = b"Philox_%016X_%016X:%016X_0" % (key, draws.samples % (1 << 64), 0)
            if self._state(name, text) != text:
                raise RuntimeError(f"DALI did not take the random state of {name.decode()}")

    def _state(self, name: bytes, replacement: bytes | None = None) -> bytes | None:
        # A pybind11 object starts with the address of what it wraps, after Python's own header.
        address = ctypes.c_void_p.from_address(id(self._pipeline._pipe) + object.__basicsize__)
        text: bytes | None = _random_state()(address, name, replacement)
        return text


def _hashed(value: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(value).encode(), digest_size=8).digest(), "little")


@cache
def _random_state() -> Any:
    """From native/operator/random_state.cc."""
    function = ctypes.CDLL(str(library_path())).sampletrack_random_state
    function.argtypes = ctypes.c_void_p, ctypes.c_char_p, ctypes.c_char_p
    function.restype = ctypes.c_char_p
    return function


def _operators_of(pipeline: Any) -> dict[bytes, bool]:
    """The names of those that may be random, and whether the user's program fixes their seeds."""
    if operators := getattr(pipeline, "_ops", None):
        return {
            one.name.encode(): pipeline.seed is not None or "\n    seed: " in str(one.spec)
            for one in operators
            if one._op.schema.HasArgument("seed") and "sampletrack" not in one._op.schema.Name()
        }
    # A deserialized pipeline has its seed and no Python graph. In its message, an operator's name
    # is field 5 and comes before field 6. Anything else that looks so is no operator's name.
    message = pipeline._pipe.SerializeToProtobuf()
    starts = ((found.end(), found[1][0]) for found in re.finditer(rb"\*(?=([\x01-\x7f]))", message))
    return {
        message[start + 1 : start + 1 + size]: True
        for start, size in starts
        if message.startswith(b"0", start + 1 + size)
    }
