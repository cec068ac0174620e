"""One DALI pipeline, and what its graph holds."""

from __future__ import annotations

from typing import Any

from .. import _fork
from .._binding import reader_of
from ._runs import Runs


class Feed:
    def __init__(self, pipeline: Any, reader_name: str | None) -> None:
        if not hasattr(pipeline, "schedule_run"):
            hint = "; call the pipeline function first" if callable(pipeline) else ""
            raise TypeError(f"expected a DALI pipeline or a list of them, not {pipeline!r}{hint}")
        pipeline.build()
        _fork.guard(pipeline)
        self.pipeline = pipeline
        self.batch_size: int = pipeline.max_batch_size

        readers = {name: reader_of(pipeline, name) for name in pipeline.reader_meta()}
        self.name = _choose(readers, reader_name)
        #: The native reader, or None for one of DALI's own.
        self.reader = readers[self.name]
        self.meta: dict[str, int] = pipeline.reader_meta(self.name)
        self.reorders = self._has("PermuteBatch")
        #: The native readers that seek together, the followed one first.
        self.readers = [self.reader] if self.reader else []
        #: What would fall out of step if batches were dropped.
        self.other_sources = []
        for name, reader in readers.items():
            if name == self.name:
                continue
            if reader and self.reader and _order_of(reader) == _order_of(self.reader):
                self.readers.append(reader)
            else:
                self.other_sources.append(f"the reader {name!r}")
        if self._has("ExternalSource") or self._has("inputs__"):
            self.other_sources.append("an external source")
        self.runs = Runs(pipeline, self.readers)

    def take_over(self) -> None:
        if self.pipeline._api_type is not None:
            raise ValueError("the pipeline has been run already; give the iterator a new one")
        if not all(reader.keep_steps() for reader in self.readers):
            raise ValueError("the pipeline has an iterator already; give this one a new pipeline")

    def _has(self, schema: str) -> bool:
        operators = getattr(self.pipeline, "_ops", None)
        if not operators:  # A deserialized pipeline has no Python graph.
            return schema.encode() in self.pipeline._pipe.SerializeToProtobuf()
        return any(schema in operator._op.schema.Name() for operator in operators)

    def reader_argument(self, name: str) -> Any:
        for operator in getattr(self.pipeline, "_ops", None) or []:
            if operator.name == self.name:
                return operator._op._init_args.get(name)
        return None


def _order_of(reader: Any) -> tuple[Any, ...]:
    """What two readers must share to give the same indices at every step."""
    seed, size, _, epoch, position = reader.checkpoint()
    return seed, size, epoch, position, reader.schedule().sharding


def _choose(readers: dict[str, Any], name: str | None) -> str:
    if name is not None:
        if name not in readers:
            raise ValueError(f"no reader is named {name!r}; the pipeline has {list(readers)}")
        return name
    candidates = [name for name, reader in readers.items() if reader] or list(readers)
    if not candidates:
        raise ValueError("the pipeline has no reader; its outputs must depend on one")
    if len(candidates) > 1:
        raise ValueError(
            f"the pipeline has several readers, {candidates}; say which one with reader_name, or "
            "read all the arrays with one reader and fields=[...]"
        )
    return candidates[0]
