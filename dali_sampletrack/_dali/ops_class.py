"""`ops.sampletrack.NumpyReader`, which supplies a fixed seed where the function insists on one."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any

from nvidia.dali.pipeline import Pipeline, do_not_convert

from .._data.spec import ARRAY_ARGUMENTS, DatasetSpec
from .._reader.arguments import FIXED_SEED, shuffles, with_plain_options
from . import fork
from .arguments import escaped


def install(ops: Any) -> None:
    ops.sampletrack.NumpyReader = _guarded(ops.sampletrack.NumpyReader)


def _guarded(generated: Any) -> Any:
    class NumpyReader(generated):  # type: ignore[misc]
        __doc__ = generated.__doc__

        @do_not_convert  # type: ignore[untyped-decorator]
        def __init__(self, **arguments: Any) -> None:
            if arguments.get("seed") == -1:  # DALI's way to leave it out
                del arguments["seed"]
            super().__init__(**_with_plain_names(arguments))

        @do_not_convert  # type: ignore[untyped-decorator]
        def __call__(self, *inputs: Any, **arguments: Any) -> Any:
            given = {**arguments, **self._init_args}
            seeds = given.get("seed"), given.get("shuffle_after_epoch_seed")
            if all(seed in (None, -1) for seed in seeds):
                arguments["seed"] = FIXED_SEED
                if shuffles(given):
                    if given.get("shuffle") is None:  # The seed is then in no doubt.
                        arguments["shuffle"] = True
                    warnings.warn(
                        f"ops.sampletrack.NumpyReader has no seed, so it uses seed={FIXED_SEED}, "
                        "which keeps readers paired and shards apart but shuffles every run alike; "
                        "pass a seed that is the same on every reader and shard",
                        stacklevel=2,
                    )
            fork.guard(Pipeline.current())
            return super().__call__(*inputs, **_with_plain_names(arguments))

    NumpyReader.__module__ = generated.__module__
    NumpyReader.__qualname__ = generated.__name__
    return NumpyReader


def _with_plain_names(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the arguments with those that describe data in the form that the operator takes."""
    data = {name: arguments[name] for name in ARRAY_ARGUMENTS if name in arguments}
    hidden = ("dtype", "row_shape", "labels", "columns")
    known = {name: value for name, value in arguments.items() if name not in hidden}
    return {**with_plain_options(known, escaped), **DatasetSpec.of(**data).arguments(escaped)}
